"""From the options to an estimator."""

import inspect
import re
from typing import Any

import numpy as np

from fewest import estimators, losses, penalties
from fewest.cli.inputs import Inputs, Notify, find_columns
from fewest.cli.options import Modelling, Roles
from fewest.cli.structure_files import Structures
from fewest.selection import PathCV, PathIC

_ALIASES = {"TopK": "subset", "L1": "lasso", "L1L2": "elastic-net", "TreeTopK": "tree-subset"}
#: The others go by their class's name, as in "capped-l1".
_PENALTIES: dict[str, Any] = {
    _ALIASES.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower(): getattr(penalties, name)
    for name in penalties.__all__
    if name not in ("Penalty", "Adaptive", "Concave")
}
_LOSSES = {kind.name: kind for kind in losses.built_in()}
# The options that are a penalty's arguments, and the names of those.
_FILES = {"groups": "groups", "graph": "graph", "tree": "parents", "matrix": "matrix"}
_ARGUMENTS = _FILES | {name: name for name in ("k", "alpha", "l1_ratio", "gamma", "theta", "q")}
_REWEIGHTED = ("lasso", "elastic-net", "group", "fused", "generalized", "tree")
_CLASS_LOSSES = tuple(name for name, kind in _LOSSES.items() if kind.classifies)
# The largest size tried for a tree or for segments.
_LARGEST_PATTERN = 30


def name_penalty(options: Modelling) -> str:
    """The penalty that is named or implied, once the options are checked to go together."""
    for flag, given, known in (("--penalty", options.penalty, _PENALTIES), ("--loss", options.loss, _LOSSES)):
        if given is not None and given not in known:
            raise ValueError(f"{flag} must be one of {', '.join(sorted(known))}, not {given!r}.")
    implied = {
        "fused": options.graph,
        "generalized": options.matrix,
        "tree" if options.k is None else "tree-subset": options.tree,
        "group": options.groups and options.alpha is not None,
    }
    usual = next((name for name, given in implied.items() if given), "subset")
    name = usual if options.penalty is None else options.penalty
    takes = {other: inspect.signature(kind).parameters for other, kind in _PENALTIES.items()}
    for option, argument in _ARGUMENTS.items():
        flag = "--" + option.replace("_", "-")
        if getattr(options, option) is not None and argument not in takes[name]:
            fitting = [other for other in _PENALTIES if argument in takes[other]]
            strength = f", whose strength is --{_PENALTIES[name].strength}" * (option in ("k", "alpha"))
            raise ValueError(
                f"{flag} does not go with {name}{strength}. It goes with --penalty {', '.join(fitting)}."
            )
        if (
            getattr(options, option) is None
            and option in _FILES
            and argument in takes[name]
            and name not in ("subset", "fused")
        ):
            raise ValueError(f"--penalty {name} needs {flag} FILE.")
    if options.exact and name != "subset":
        raise ValueError(f"--exact proves a best subset, so it does not go with --penalty {name}.")
    if options.tune and (options.k is not None or options.alpha is not None):
        raise ValueError("--tune chooses the strength, so leave out --k and --alpha.")
    if (options.adaptive or options.concave) and name not in _REWEIGHTED:
        raise ValueError(
            f"--adaptive and --concave go with --penalty {', '.join(_REWEIGHTED)}, and not with {name}."
        )
    if options.adaptive and options.concave:
        raise ValueError("Give --adaptive or --concave, but not both.")
    return name


def infer_task(inputs: Inputs, roles: Roles, loss: str | None, notify: Notify) -> str:
    """One of "survival", "classification" and "regression"."""
    y, target = inputs.y, " and ".join(map(repr, inputs.targets))
    size = f"on {len(y):,} rows and {len(inputs.features):,} features"
    if roles.event is not None or loss == "cox":
        if roles.event is None or loss not in (None, "cox"):
            raise ValueError("Survival needs the time as --target, --event COLUMN, and no loss but cox.")
        notify(f"Survival until {target}, with {y[:, 1].sum():,.0f} events, {size}.")
        return "survival"
    if len(inputs.targets) > 1:
        if loss in _CLASS_LOSSES:
            raise ValueError(
                f"Several targets make a multi-task regression, which the {loss} loss does not fit."
            )
        notify(f"Regression of {target} together, {size}.")
        return "regression"
    is_text = y.dtype == object
    values = list(dict.fromkeys(y.tolist())) if is_text else np.unique(y)
    # Text that is nearly all distinct is an identifier, or numbers in another spelling.
    if is_text and not 2 <= len(values) <= max(2, min(50, len(y) / 4)):
        raise ValueError(
            f"The target {target} must hold numbers or a few classes, but has {len(values)} distinct "
            f"values, such as {values[:4]}."
        )
    if is_text and loss not in (None, *_CLASS_LOSSES):
        raise ValueError(
            f"The target {target} holds text, which the {loss} loss cannot fit. Leave out --loss."
        )
    task = (
        "classification" if (loss in _CLASS_LOSSES if loss else is_text or len(values) == 2) else "regression"
    )
    hint = ""
    if task == "regression" and loss is None and y.dtype.kind == "i" and len(values) > 2:
        is_count = y.min() == 0 and len(values) > 5
        hint = " For counts, give --loss poisson." * int(is_count) + " For classes, give --loss logistic." * (
            len(values) <= 10
        )
    notify(f"{task.capitalize()} of {target}, which has {len(values):,} distinct values, {size}.{hint}")
    return task


def build_estimator(inputs: Inputs, roles: Roles, options: Modelling, task: str, notify: Notify) -> Any:
    name, structures = name_penalty(options), Structures(inputs, notify)
    kind, arguments = _PENALTIES[name], {}
    for option, argument in _ARGUMENTS.items():
        if (given := getattr(options, option)) is not None:
            arguments[argument] = getattr(structures, option)(given) if option in _FILES else given
    shared: dict[str, Any] = {
        # Comparing coefficients only makes sense in the caller's units.
        "standardize": kind.joins_levels if options.standardize is None else options.standardize,
        "keep": find_columns(roles.keep, inputs.features) or None,
        "missing": "impute",
        "solver": "exact" if options.exact else "auto",
        "time_limit": options.time_limit,
        **_loss(options),
        **({} if options.ridge is None else {"ridge": options.ridge}),
    }
    is_open = kind.strength not in arguments
    if name == "subset" and task != "survival":
        preset = estimators.BestSubsetRegressor if task == "regression" else estimators.BestSubsetClassifier
        estimator = preset(**arguments, **shared)
        if options.tune in (None, "ebic"):
            return estimator
    else:
        largest = min(_LARGEST_PATTERN, max(1, int(len(inputs.y) / np.log(len(inputs.y) + 1))))
        penalty = kind(**({"k": largest} if kind.strength == "k" else {}) | arguments)
        penalty = penalties.Adaptive(penalty) if options.adaptive else penalty
        penalty = penalties.Concave(penalty, str(options.concave)) if options.concave else penalty
        general = {"regression": estimators.SparseRegressor, "classification": estimators.SparseClassifier}
        estimator = general.get(task, estimators.SparseCox)(penalty, **shared)
    if not is_open:
        return estimator
    return tuned(
        estimator,
        options.tune or ("ebic" if kind.strength == "k" else "cv"),
        make_folds(inputs, roles, options.folds, task),
    )


def tuned(estimator: Any, method: str, cv: Any) -> Any:
    if method.startswith("cv"):
        return PathCV(estimator, cv, "1se" if method == "cv-1se" else "min")
    return PathIC(estimator, str(method))


def report_choice(model: Any, notify: Notify) -> dict[str, Any]:
    """Say what tuning chose, if there was any."""
    if isinstance(model, PathCV | PathIC):
        name, method = (
            model.path_.strength,
            "Cross-validation" if isinstance(model, PathCV) else model.criterion.upper(),
        )
    elif getattr(model, "k", 0) is None:
        name, method = "k", "EBIC"
    else:
        return {}
    strength = getattr(model, f"{name}_")
    notify(f"{method.replace('EBIC', 'Extended BIC')} chose {name} = {strength:.6g}.")
    return {name: strength}


def _loss(options: Modelling) -> dict[str, Any]:
    for name, flag, value, kind in (
        ("quantile", "--tau", options.tau, losses.Quantile),
        ("huber", "--huber-delta", options.huber_delta, losses.Huber),
    ):
        if value is not None:
            if options.loss != name:
                raise ValueError(f"{flag} goes with --loss {name}.")
            return {"loss": kind(value)}
    return {"loss": str(options.loss)} if options.loss else {}


def make_folds(inputs: Inputs, roles: Roles, count: int | None, task: str) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

    groups = inputs.extras.get("row_groups")
    most = inputs.n_rows if groups is None else len(np.unique(groups))
    if count is not None and count > most:
        raise ValueError(
            f"--folds can be at most {most:,}, the number of {'rows' if groups is None else 'groups'}."
        )
    # An assessment holds out a group before it tunes.
    count = count or max(2, min(5, most - 1))
    if roles.time_ordered:
        return TimeSeriesSplit(count)
    # Files are often sorted, which would make consecutive folds unlike each other.
    return (
        count
        if roles.row_groups
        else (KFold if task == "regression" else StratifiedKFold)(count, shuffle=True, random_state=0)
    )
