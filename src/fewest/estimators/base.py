"""What every linear estimator shares: from the caller's arguments to a problem, and back to a model."""

import math
import time
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fewest._arrays import Array, Floats
from fewest._checks import flag, real_number, whole_number
from fewest.designs import as_design
from fewest.estimators.summary import format_summary
from fewest.estimators.vectors import read_numbers, read_weights
from fewest.losses import Loss
from fewest.paths import choose_size
from fewest.penalties import L1, Penalty
from fewest.problem import Problem, Rows, Solution
from fewest.solvers.base import Settings, Solver
from fewest.solvers.choice import choose_solver
from fewest.solvers.separation import is_separated
from fewest.structures import Features
from fewest.tables import linear_predictor, read_matrix


@dataclass(frozen=True, eq=False)
class Task:
    """An estimator's arguments and its data, checked and ready to solve."""

    problem: Problem
    solver: Solver
    settings: Settings
    features: Features
    classes: Array | None
    #: Whether the caller left the size of the subset to a criterion.
    open_size: bool

    def to_caller_units(self, solution: Solution) -> tuple[Floats, float]:
        design = self.problem.design
        coefs = solution.coefs * design.inverse_scale[solution.features]
        return coefs, solution.intercept - float(design.center[solution.features] @ coefs)

    def warn_if_separated(self, solution: Solution) -> None:
        if is_separated(self.problem, solution):
            warnings.warn(
                "Separation: the chosen features tell the classes of some or all rows perfectly, so the loss "
                "has no minimum and the coefficients' sizes mean nothing. Set ridge='auto' or above 0.",
                ConvergenceWarning,
                stacklevel=3,
            )


class SparseModel(BaseEstimator):  # type: ignore[misc]
    """The base of the regressors and classifiers. Each lists its own arguments, as scikit-learn requires."""

    _losses: ClassVar[tuple[type[Loss], ...]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, a SciPy sparse matrix or a data frame of numbers.

        An integer `sample_weight` equals repeating the row. `offset` is added to the linear predictor.
        """
        task = self._task(X, y, sample_weight, offset)
        problem = task.problem
        size: int | None
        if task.open_size:
            size, solution = choose_size(problem, task.solver, task.settings)
        else:
            size = getattr(problem.penalty, "k", None)
            solution = task.solver.solve(problem, task.settings, self._warm_start(task))
        task.warn_if_separated(solution)
        self._adopt(task, solution, size)
        return self

    def summary(self) -> str:
        """The chosen features, their coefficients and the certificate, as text to print."""
        check_is_fitted(self)
        names = self.selected_features_.tolist()
        title = (
            f"{type(self).__name__}: {len(names)} of {self.n_features_in_} features, {self._describe_loss()}"
        )
        coefs = self.coef_.ravel()[self.support_]
        return format_summary(title, names, coefs, float(np.ravel(self.intercept_)[0]), self.certificate_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, unchanged, as attributes."""
        self.__dict__.update(arguments)
        del self.self

    def _penalty(self) -> tuple[Penalty, bool]:
        """The penalty, and whether its size is left to a criterion."""
        if self.penalty is not None and not isinstance(self.penalty, Penalty):
            raise ValueError(f"penalty must be an object from fewest.penalties, got {self.penalty!r}.")
        return L1(0.01) if self.penalty is None else self.penalty, False

    def _response(self, y: Any, weights: Floats) -> tuple[Floats, Floats | None, Array | None]:
        """y as the loss takes it, each row's class weight if there are any, and the classes."""
        raise NotImplementedError

    def _describe_loss(self) -> str:
        return f"{self._loss().name} loss"

    def _loss(self) -> Loss:
        if isinstance(self.loss, self._losses):
            return self.loss
        for loss in self._losses:
            if self.loss == loss.name:
                return loss()
        raise ValueError(f"loss must be one of {[loss.name for loss in self._losses]}, got {self.loss!r}.")

    def _settings(self) -> Settings:
        limit = math.inf if self.time_limit is None else real_number("time_limit", self.time_limit)
        seed = self.random_state
        if isinstance(seed, np.random.Generator):
            seed = seed.integers(2**31)
        elif not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31)
        return Settings(
            tol=real_number("tol", self.tol),
            max_iter=None if self.max_iter is None else whole_number("max_iter", self.max_iter, 1),
            deadline=time.monotonic() + limit,
            seed=int(seed) % 2**31,
            verbose=bool(self.verbose),
        )

    def _task(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Task:
        settings, loss, (penalty, open_size) = self._settings(), self._loss(), self._penalty()
        solver = choose_solver(self.solver, penalty)
        fit_intercept, standardize = (
            flag("fit_intercept", self.fit_intercept),
            flag("standardize", self.standardize),
        )
        matrix, features = read_matrix(X)
        n_rows = matrix.shape[0]
        counts = read_weights(sample_weight, n_rows)
        response, factors, classes = self._response(y, counts)
        weights = counts if factors is None else counts * factors
        sample_size = effective_size = float(weights.sum())
        if factors is not None:
            effective_size *= sample_size / float(weights @ factors)
        automatic_ridge = isinstance(self.ridge, str) and self.ridge == "auto"
        if (open_size or automatic_ridge) and counts.sum() < min(2, int(np.count_nonzero(counts))):
            raise ValueError(
                f"The weights sum to {counts.sum():.3g}, but weights count rows, and k=None and ridge='auto' "
                "need the sample size. Rescale them to sum to the number of rows: "
                "sample_weight * len(sample_weight) / sample_weight.sum()."
            )
        ridge = 1 / sample_size if automatic_ridge else real_number("ridge", self.ridge)
        offsets = None if offset is None else read_numbers("offset", offset, n_rows)
        rows = Rows(loss, response, weights / sample_size, sample_size, effective_size, offsets)
        keep = np.empty(0, dtype=np.intp) if self.keep is None else features.locate(self.keep, "keep")
        penalty = penalty.bind(features, keep)
        null = rows.null_model(fit_intercept)
        design, gradient = as_design(
            matrix, rows.weights, null.slope * rows.weights, features, center=fit_intercept, scale=standardize
        )
        problem = Problem(design, rows, penalty, ridge, keep, fit_intercept, null, gradient)
        return Task(problem, solver, settings, features, classes, open_size)

    def _warm_start(self, task: Task) -> Solution | None:
        if (
            not flag("warm_start", self.warm_start)
            or getattr(self, "n_features_in_", 0) != task.features.count
        ):
            return None
        design, coefs = task.problem.design, self.coef_.ravel()
        scaled = design.to_design_units(coefs)
        features = scaled.nonzero()[0]
        intercept = float(np.ravel(self.intercept_)[0] + design.center @ coefs) * task.problem.fit_intercept
        return Solution(features, scaled[features], intercept, self.certificate_, 0)

    def _adopt(self, task: Task, solution: Solution, size: int | None) -> None:
        features = task.features
        coefs = np.zeros(features.count)
        coefs[solution.features], intercept = task.to_caller_units(solution)
        self.coef_: Floats = coefs if task.classes is None else coefs[None]
        self.intercept_: Any = intercept if task.classes is None else np.array([intercept])
        self.support_ = coefs != 0
        self.selected_features_ = np.array(
            [features.name(j) for j in solution.features.tolist()], dtype=object
        )
        self.certificate_ = solution.certificate
        self.n_iter_ = solution.n_iter
        self.n_features_in_ = features.count
        names = None if features.names is None else np.array(features.names, dtype=object)
        optional = {
            "feature_names_in_": names,
            "classes_": task.classes,
            "k_": size,
            "history_": solution.history,
        }
        for name, value in optional.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        check_is_fitted(self)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        coefs = self.coef_.ravel()
        support = coefs.nonzero()[0]
        features = Features(self.n_features_in_, names)
        predictor = linear_predictor(X, features, support, coefs[support], type(self).__name__)
        predictor += self.intercept_
        return predictor if offset is None else predictor + read_numbers("offset", offset, len(predictor))
