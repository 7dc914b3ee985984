"""What the selectors share: a grid that grows to hold the best point, and the chosen model's methods."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fewest._arrays import Array, Floats
from fewest.documents import Displayed, Document
from fewest.estimators.data import Data
from fewest.graph_tasks import GraphTask
from fewest.paths import HOPELESS
from fewest.progress import Progress
from fewest.selection.curves import draw_tuning
from fewest.selection.path import check_estimator
from fewest.solvers.base import Settings
from fewest.tasks import Task

# Costs within this share of their range are level.
_LEVEL = 1e-4
_COPIED = (
    "coef_", "intercept_", "support_", "selected_features_", "certificate_", "n_iter_", "n_features_in_",
    "feature_names_in_", "classes_", "event_times_", "pieces_", "subsets_", "task_names_",
    "graph_", "graph_alpha_", "precision_",
    "location_", "n_edges_", "loadings_", "rank_",
)  # fmt: skip


def _delegated(name: str) -> Any:
    def method(self: Selector, *arguments: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*arguments, **keywords)

    method.__name__, method.__doc__ = name, f"`best_estimator_.{name}`."
    return available_if(lambda self: hasattr(self.estimator, name))(method)


def _computed(name: str) -> Any:
    return property(lambda self: getattr(self.best_estimator_, name), doc=f"`best_estimator_.{name}`.")


class Selector(Displayed, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    estimator: Any
    grid: Any

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    predict_survival = _delegated("predict_survival")
    decision_function = _delegated("decision_function")
    transform = _delegated("transform")
    get_support = _delegated("get_support")
    get_feature_names_out = _delegated("get_feature_names_out")
    encode = _delegated("encode")
    coef_names_ = _computed("coef_names_")
    edges = _delegated("edges")
    to_networkx = _delegated("to_networkx")
    plot = _delegated("plot")
    covariance_ = _computed("covariance_")
    partial_correlations_ = _computed("partial_correlations_")
    low_rank_ = _computed("low_rank_")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """`best_estimator_.score`."""
        check_is_fitted(self)
        offsets = {} if offset is None else {"offset": offset}
        return float(self.best_estimator_.score(X, y, sample_weight, **offsets))

    def summary(self) -> str:
        """The chosen strength and its model, as text to print."""
        return self._describe().text()

    @available_if(lambda self: hasattr(self.estimator, "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> Any:
        return self.fit(X, y, **arguments).transform(X)

    @available_if(lambda self: hasattr(self.estimator, "transform"))  # type: ignore[untyped-decorator]
    def set_output(self, *, transform: Any = None) -> Self:
        """As in scikit-learn."""
        self.estimator = clone(self.estimator).set_output(transform=transform)
        if hasattr(self, "best_estimator_"):
            self.best_estimator_.set_output(transform=transform)
        return self

    def plot_tuning(self, axes: Any = None) -> Any:
        """Draw the score, or the criterion, at each strength, and return the axes."""
        check_is_fitted(self)
        return draw_tuning(self, axes)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def _describe(self) -> Document:
        check_is_fitted(self)
        choice = f"{self.path_.strength} = {self.path_.grid[self.best_index_]:.6g}"
        heading = f"{type(self).__name__} chose {choice} among {len(self.path_.grid)} values."
        return Document([heading, *self.best_estimator_._describe().blocks])

    def _run(
        self, label: str, X: Any, y: Any, sample_weight: Any, offset: Any, row_groups: Any = None
    ) -> Self:
        check_estimator(type(self).__name__, self.estimator)
        with Progress(label, verbose=self.estimator.verbose) as progress:
            settings = self.estimator._settings(progress)
            return self._fit(Data.read(X, y, sample_weight, offset, row_groups, self.estimator), settings)

    def _share(self, model: Any) -> None:
        """Take the attributes of the chosen model."""
        self.best_estimator_ = model
        self.__dict__.update({key: getattr(model, key) for key in _COPIED if hasattr(model, key)})

    def _fit(self, data: Data, settings: Settings) -> Self:
        raise NotImplementedError

    def _explore(
        self, task: Task | GraphTask, grid: Array, costs_at: Callable[[list[Any]], Floats]
    ) -> tuple[Array, list[Any], Floats]:
        """The grid, its strengths with the sparsest first, and their costs, which are asked for in stages."""
        planned = task.sparsest_first(grid)
        strengths = planned[: task.first_stage(planned)] if self.grid is None else planned
        costs, third = costs_at(strengths), len(planned) // 3
        while self.grid is None and not task.settings.out_of_time():
            if (left := len(planned) - len(strengths)) > 0 and self._may_improve(task, costs, left):
                more = planned[len(strengths) : 3 * len(strengths) // 2]
            elif (
                not task.counts_features
                and _still_falls(costs)
                and len(costs) < len(planned) + third * task.extensions
            ):
                more = (strengths[-1] * (planned[-1] / planned[-2]) ** np.arange(1, third + 1)).tolist()
            else:
                break
            strengths, costs = strengths + more, np.concatenate([costs, costs_at(more)])
        return np.array(strengths) if self.grid is None else grid, strengths, costs

    def _may_improve(self, task: Task | GraphTask, costs: Floats, left: int) -> bool:
        """Whether the `left` points that remain of the default grid are worth fitting."""
        return bool(costs.argmin() >= len(costs) - HOPELESS)

    def _adopt(
        self,
        task: Task | GraphTask,
        grid: Array,
        strengths: list[Any],
        solutions: list[Any],
        costs: Floats,
        chosen: int,
    ) -> Array:
        """Keep the model at `strengths[chosen]`, and return each grid point's place in `strengths`."""
        strength, solution, name = strengths[chosen], solutions[chosen], task.strength
        at_weak_end = not task.is_weakest(strengths[-1]) and (
            _still_falls(costs) or (self.grid is not None and costs.argmin() == len(costs) - 1)
        )
        at_strong_end = self.grid is not None and chosen == 0 and not task.is_empty(solution)
        if len(costs) > 1 and chosen in (0, len(costs) - 1) and (at_weak_end or at_strong_end):
            message = (
                f"The best {name}, {strength:.6g}, is at the end of the grid. A better one may lie beyond it."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        task.warn_if_separated(solution, strength)
        for attribute in [key for key in vars(self) if key.endswith("_")]:
            delattr(self, attribute)
        model = clone(self.estimator)._set_strength(strength)
        model._adopt(task, solution, strength)
        self.path_ = task.path(grid, dict(zip(strengths, solutions, strict=True)))
        self.best_index_ = grid.tolist().index(strength)
        self._share(model)
        setattr(self, f"{name}_", strength)
        places = {value: place for place, value in enumerate(strengths)}
        return np.array([places[value] for value in grid.tolist()])


def _still_falls(costs: Floats) -> bool:
    """Whether the last cost is the least, and has not levelled off."""
    finite = costs[np.isfinite(costs)]
    if len(finite) < 2 or costs.argmin() < len(costs) - 1:
        return False
    return bool(finite[-min(len(finite), 5)] - finite[-1] > _LEVEL * min(np.ptp(finite), abs(finite[-1])))
