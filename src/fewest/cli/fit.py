"""`fewest fit` and `fewest assess`."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import fewest
from fewest.cli.console import Notices
from fewest.cli.inputs import read_inputs
from fewest.cli.models import build_estimator, infer_task, name_penalty, report_choice
from fewest.cli.options import Modelling, Reading, Roles
from fewest.cli.outputs import check_outputs, describe_coefficients, describe_model, print_json
from fewest.selection import PathCV
from fewest.selection.refitting import chosen_model


def run_fit(
    path: Path, roles: Roles, options: Modelling, reading: Reading, out: Path | None, report: Path | None, *,
    as_json: bool, spread: bool, delta: float | None = None,
) -> None:  # fmt: skip
    """With a `delta`, it is the assessment that is printed."""
    name_penalty(options)
    if roles.time_ordered and roles.row_groups:
        raise ValueError("Give --time-ordered or --row-groups, but not both.")
    check_outputs([path, options.groups, options.graph, options.tree, options.matrix], model=out, page=report)
    notify = Notices()
    inputs = read_inputs(path, roles, reading, notify, spread=spread)
    estimator = build_estimator(
        inputs, roles, options, infer_task(inputs, roles, options.loss, notify), notify
    )
    extras = {key: one for key, one in inputs.extras.items() if key != "row_groups"}

    def assess() -> fewest.Assessment:
        from sklearn.model_selection import TimeSeriesSplit

        n_folds = options.folds or 10
        cv = (
            TimeSeriesSplit(n_folds, test_size=max(1, len(inputs.y) // (2 * n_folds)))
            if roles.time_ordered
            else options.folds
        )
        return fewest.assess(
            estimator, inputs.X, inputs.y, cv, 0.05 if delta is None else delta, **inputs.extras
        )

    assessment = None if delta is None else assess()
    model = (
        estimator.fit(inputs.X, inputs.y, **(inputs.extras if isinstance(estimator, PathCV) else extras))
        if assessment is None
        else assessment.model
    )
    choice, chosen = report_choice(model, notify), chosen_model(model)
    if as_json:
        print_json(describe_model(chosen) | choice | ({} if assessment is None else _describe(assessment)))
    else:
        print("\n\n".join(one.summary() for one in (chosen, assessment) if one is not None))
    if out is not None:
        fewest.save(model, out)
    if report is not None:
        try:
            subject = assessment or assess()
        except ValueError as error:
            notify(f"The report has no assessment. {error}")
            subject = model
        fits = None if hasattr(model, "path_") else _path_to(model, inputs.X, inputs.y, extras)
        fewest.write_report(
            subject, report, title=f"{' and '.join(inputs.targets)} in {path.name}", notes=notify, fits=fits
        )


def _path_to(model: Any, X: Any, y: Any, extras: dict[str, Any]) -> Any:
    """The models from the sparsest to this one."""
    # A proof of every smaller size is more than a picture needs.
    estimator = clone(model).set_params(solver="auto")
    if hasattr(model, "k_"):
        return fewest.fit_path(estimator._set_strength(model.k_), X, y, **extras)
    alpha = model._penalty()[0].level
    return fewest.fit_path(estimator, X, y, alpha * np.geomspace(100, 1, 25), **extras) if alpha else None


def _describe(found: fewest.Assessment) -> dict[str, Any]:
    names = ("train_risk", "risk", "risk_interval", "gap", "baseline_risk", "has_skill", "metrics", "delta")
    guarantee = found.guarantee
    return {name: getattr(found, name) for name in names} | {
        "selection_frequency": {one.name: one.frequency for one in found.choices},
        "stand_ins": {name: [one._asdict() for one in others] for name, others in found.stand_ins.items()},
        "guarantee": guarantee
        and {
            "value": guarantee.value,
            "assumptions": guarantee.assumptions,
            "model": describe_coefficients(guarantee.model),
        },
    }
