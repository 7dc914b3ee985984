"""What every linear estimator shares: from the caller's arguments to a problem, and back to a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fewest._arrays import NOTHING, Array, Floats, Indices, used_columns
from fewest._checks import flag, real_number
from fewest.designs import as_design
from fewest.designs.summary import Summary
from fewest.documents import Displayed, Document
from fewest.estimators.columns import ColumnSelector
from fewest.estimators.condensing import is_worth_summarising, stand_in_rows, summarise
from fewest.estimators.data import Data, require_room
from fewest.estimators.pictures import draw_coefficients
from fewest.estimators.summary import describe_linear
from fewest.losses import Cox, Logistic, Loss, built_in
from fewest.losses import own as own_loss
from fewest.paths import choose_size
from fewest.penalties import L1, Adaptive, Penalty
from fewest.penalties.own import Own, as_penalty, changed, is_own
from fewest.problem import Problem, Rows, Solution
from fewest.progress import Progress
from fewest.solvers.base import Settings, Solver
from fewest.solvers.choice import choose_solver, default_seconds
from fewest.solvers.spans import pieces_of
from fewest.solvers.strength import pilot_coefs
from fewest.structures import Box, Features
from fewest.tables import Encoding, linear_predictor
from fewest.tasks import Task
from fewest.vectors import read_offset

# From about a hundred times this, an outlier makes lower bounds false.
_WILDEST = 1e10


@dataclass_transform(eq_default=False)
def parameters[Class: type](cls: Class) -> Class:
    """Write the constructor that scikit-learn reads, from the annotations of a class and its bases."""
    dataclass(eq=False, repr=False)(cls)
    return cls


class Response(NamedTuple):
    #: As the loss takes it.
    y: Floats
    #: Each row's class weight.
    factors: Floats | None = None
    #: The classes, the tasks' names, or for survival the distinct times.
    levels: Array | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class SparseModel(Displayed, ColumnSelector, BaseEstimator):  # type: ignore[misc]
    """The base of the estimators. `SparseRegressor` describes the parameters."""

    loss: str | Loss = "squared"
    ridge: float | str = 0.0
    solver: str | Solver = "auto"
    fit_intercept: bool = True
    standardize: bool = False
    keep: Any = None
    bounds: Any = None
    missing: str = "error"
    refit: bool = False
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, a SciPy sparse matrix or a data frame.

        An integer `sample_weight` equals repeating the row. `offset` is added to the linear predictor.
        """
        with Progress("Fitting", verbose=self.verbose) as progress:
            settings = self._settings(progress)
            return self._fit(Data.read(X, y, sample_weight, offset, estimator=self), settings)

    def summary(self) -> str:
        """The chosen features, their coefficients and the certificate, as text to print."""
        return self._describe().text()

    def plot(self, axes: Any = None) -> Any:
        """Draw the coefficients in the way that suits the penalty's structure, and return the axes."""
        check_is_fitted(self)
        return draw_coefficients(self, axes)

    @property
    def coef_names_(self) -> Array:
        """A name for each column of `coef_`: a feature's, or "feature=level"."""
        check_is_fitted(self)
        return np.array(self._encoding.terms.names_of(np.arange(self.coef_.shape[-1])), dtype=object)

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `penalty__alpha` reaches the default penalty too."""
        if getattr(self, "penalty", ...) is None and any(key.startswith("penalty__") for key in params):
            params = {"penalty": self._penalty()[0], **params}
        for name, is_plain in (("penalty", is_own), ("loss", own_loss.is_own)):
            given, prefix = params.get(name, getattr(self, name, None)), f"{name}__"
            if is_plain(given) and not hasattr(given, "set_params"):
                own = {
                    key.removeprefix(prefix): params.pop(key)
                    for key in list(params)
                    if key.startswith(prefix)
                }
                params |= {name: changed(given, own)} if own else {}
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "impute"
        return tags

    def _fit(self, data: Data, settings: Settings) -> Self:
        return self._solve(self._task(data, settings), warm=flag("warm_start", self.warm_start))

    def _solve(self, task: Task, *, warm: bool) -> Self:
        if task.open_size:
            strength, solution = choose_size(task.problem, task.solver, task.settings)
        else:
            strength = task.problem.penalty.level
            solution = task.solve([strength], self._warm_start(task) if warm else None)[0]
        task.warn_if_separated(solution, strength)
        self._adopt(task, solution, strength)
        return self

    @property
    def _is_centred(self) -> bool:
        # The Cox loss has no use for an intercept, and no objection to centred columns.
        return flag("fit_intercept", self.fit_intercept) or self._takes(Cox)

    def _penalty(self) -> tuple[Penalty, bool]:
        """The penalty, and whether its size is left to a criterion."""
        return L1(0.01) if self.penalty is None else as_penalty(self.penalty), False

    def _penalty_for(self, data: Data, settings: Settings) -> tuple[Penalty, bool]:
        """The same, with any structure that it learns from the training rows."""
        return self._penalty()

    def _set_strength(self, strength: Any) -> Self:
        penalty = self._penalty()[0]
        if hasattr(self, penalty.strength):
            setattr(self, penalty.strength, strength)
        else:
            penalty = penalty.at(strength)
            self.penalty: Any = penalty.given if isinstance(penalty, Own) else penalty
        return self

    def _response(self, y: Any, weights: Floats, classes: Any) -> Response:
        raise NotImplementedError

    def _describe(self) -> Document:
        check_is_fitted(self)
        return describe_linear(self)

    def _describe_loss(self) -> str:
        return f"{self._loss().name} loss"

    def _name_outputs(self) -> list[str]:
        return list(getattr(self, "task_names_", [f"task {index}" for index in range(len(self.coef_))]))

    @staticmethod
    def _takes(loss: type[Loss]) -> bool:
        raise NotImplementedError

    def _loss(self) -> Loss:
        if own_loss.is_own(self.loss) and not self._takes(Cox):
            return own_loss.Own(self.loss, self._takes(Logistic))
        if isinstance(self.loss, Loss) and self._takes(type(self.loss)):
            return self.loss
        named = {loss.name: loss for loss in built_in() if self._takes(loss)}
        if isinstance(self.loss, str) and self.loss in named:
            return named[self.loss]()
        own = ", or an object with value(y, predictor) and gradient(y, predictor)" * (not self._takes(Cox))
        raise ValueError(f"loss must be one of {list(named)}{own}, got {self.loss!r}.")

    def _settings(self, progress: Callable[[float | None], None]) -> Settings:
        seed = self.random_state
        if isinstance(seed, np.random.Generator):
            seed = seed.integers(2**31)
        elif not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31)
        return Settings.read(
            self.tol,
            self.max_iter,
            self.time_limit,
            default_seconds(self.solver),
            seed=int(seed) % 2**31,
            verbose=bool(self.verbose),
            progress=progress,
        )

    def _rows(self, data: Data, classes: Any = None) -> tuple[Rows, Array | None]:
        loss, (y, factors, levels) = self._loss(), self._response(data.y, data.counts, classes)
        weights = data.counts if factors is None else data.counts * factors
        sample_size = effective_size = float(weights.sum())
        if factors is not None:
            effective_size *= sample_size / float(weights @ factors)
        offset = (
            None if data.offset is None else read_offset(data.offset, y.shape, shared=not loss.classifies)
        )
        weights = weights / sample_size
        return Rows(
            loss.prepare(y, weights, sample_size), y, weights, sample_size, effective_size, offset
        ), levels

    def _task(self, data: Data, settings: Settings) -> Task:
        (rows, levels), (penalty, open_size) = self._rows(data), self._penalty_for(data, settings)
        if open_size or self._has_automatic_ridge:
            require_counts(data.counts)
        summary = None
        if is_worth_summarising(data.matrix, rows, penalty):
            summary = summarise(data, rows)
        return self._task_on(
            summary or data.matrix, data.encoding, rows, levels, (penalty, open_size), settings
        )

    def _task_on(
        self,
        matrix: Any,
        encoding: Encoding,
        given: Rows,
        levels: Array | None,
        choice: tuple[Penalty, bool],
        settings: Settings,
    ) -> Task:
        """`matrix` may be a `Summary`, which then stands for the rows."""
        (penalty, open_size), features, columns = choice, encoding.terms, encoding.columns
        rows, origins = given, (0.0, 0.0)
        if isinstance(matrix, Summary):
            matrix, rows, origins = stand_in_rows(matrix, given, centred=self._is_centred)
        require_room(matrix.shape, rows.width)
        box = Box.parse(self.bounds, columns)
        centre = self._is_centred
        fit_intercept, standardize = (
            centre and not isinstance(rows.loss, Cox),
            flag("standardize", self.standardize),
        )
        ridge, (penalty, keep) = self._ridge(rows.sample_size), self._bind(penalty, columns, rows.width)
        null = rows.null_model(fit_intercept)
        slopes = null.slope * rows.weights
        probe = slopes if rows.width == 1 else slopes[0]
        design, gradient = as_design(matrix, rows.weights, probe, features, center=centre, scale=standardize)
        if rows.loss.fades or rows.loss.classifies:
            design.refuse_outliers(rows.weights, _WILDEST, features)
        gradient = gradient if rows.width == 1 else design.correlate(slopes)
        scaled = box and box.scaled(design.inverse_scale)
        problem, factors = (
            Problem(design, rows, penalty, ridge, keep, fit_intercept, null, gradient, scaled),
            None,
        )
        solver = choose_solver(self.solver, self._loss(), problem)
        if isinstance(penalty, Adaptive):
            pilot = pilot_coefs(replace(problem, penalty=penalty.base), penalty.pilot, settings)
            reweighted, factors = penalty.reweigh(pilot)
            problem = replace(problem, penalty=reweighted)
        return Task(
            problem,
            solver,
            settings,
            encoding,
            levels,
            open_size,
            flag("refit", self.refit),
            box,
            factors,
            given,
            origins,
        )

    @property
    def _has_automatic_ridge(self) -> bool:
        return isinstance(self.ridge, str) and self.ridge == "auto"

    def _ridge(self, sample_size: float) -> float:
        return 1 / sample_size if self._has_automatic_ridge else real_number("ridge", self.ridge)

    def _bind(self, penalty: Penalty, columns: Features, width: int) -> tuple[Penalty, Indices]:
        """The penalty on the matrix's columns, and those of them that it leaves free."""
        keep = NOTHING if self.keep is None else columns.locate(self.keep, "keep")
        if columns.sizes is not None and not penalty.joins_levels:
            keep = np.union1d(keep, (columns.sizes > 1).nonzero()[0])
        return penalty.bind(
            Features(columns.count, columns.names, width, columns.sizes), keep
        ), columns.spread(keep)

    def _warm_start(self, task: Task) -> Solution | None:
        problem, design = task.problem, task.problem.design
        if not hasattr(self, "coef_"):
            return None
        if np.atleast_2d(self.coef_).shape != (problem.rows.width, design.n_features):
            return None
        coefs = self.coef_.reshape(problem.null_gradient.shape)
        scaled = design.to_design_units(coefs)
        features = used_columns(scaled)
        intercept = (
            np.reshape(self.intercept_, coefs.shape[:-1]) + coefs @ task.center - np.squeeze(task.origins[1])
        ) * problem.fit_intercept
        return Solution(features, scaled[..., features], intercept, self.certificate_, 0)

    def _adopt(self, task: Task, solution: Solution, strength: Any) -> None:
        rows = task.problem.rows
        coefs = np.zeros((rows.width, task.features.count))
        coefs[:, solution.features], (intercepts,) = task.to_caller_units([solution])
        flat = rows.width == 1 and not rows.loss.classifies
        self.coef_: Floats = coefs[0] if flat else coefs
        self.intercept_: Any = float(intercepts[0]) if flat else intercepts
        self._name_columns(task.encoding)
        self.certificate_ = solution.certificate
        self.n_iter_, self._has_offset = solution.n_iter, task.rows.offset is not None
        set_optional(
            self,
            classes_=task.levels if rows.loss.classifies else None,
            task_names_=task.levels if rows.width > 1 and not rows.loss.classifies else None,
            k_=strength if task.counts_features else None,
            pieces_=pieces_of(task.problem, solution),
            subsets_=[task.subset(one) for one in solution.subsets] or None,
            history_=solution.history,
            penalty_weights_=task.factors,
            _stream=None,
        )

    def _name_columns(self, encoding: Encoding) -> None:
        remember_columns(self, encoding)
        self.support_ = encoding.used(self.coef_)
        self.selected_features_ = np.array(
            encoding.columns.names_of(self.support_.nonzero()[0]), dtype=object
        )

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        """Of shape (n,), or (n, q) with several outputs."""
        predictor = linear_predictor(self.encode(X), np.atleast_2d(self.coef_))
        predictor += self.intercept_
        if offset is not None:
            predictor += read_offset(offset, predictor.T.shape, shared=not hasattr(self, "classes_")).T
        return predictor


def set_optional(model: Any, **attributes: Any) -> None:
    """Set the attributes that this fit has, and remove those that only an earlier one had."""
    for name, value in attributes.items():
        if value is None:
            model.__dict__.pop(name, None)
        else:
            setattr(model, name, value)


def remember_columns(model: Any, encoding: Encoding) -> None:
    names = None if encoding.names is None else np.array(encoding.names, dtype=object)
    set_optional(model, _encoding=encoding, n_features_in_=encoding.count, feature_names_in_=names)


def require_counts(counts: Floats) -> None:
    if counts.sum() < min(2, int(np.count_nonzero(counts))):
        raise ValueError(
            f"The weights sum to {counts.sum():.3g}, but weights count rows, and information criteria, "
            "k=None and ridge='auto' need the sample size. Rescale them to sum to the number of rows: "
            "sample_weight * len(sample_weight) / sample_weight.sum()."
        )
