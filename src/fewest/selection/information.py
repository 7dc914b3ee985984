from typing import Any, Self

import numpy as np

from fewest._arrays import Floats
from fewest.criteria import CRITERIA
from fewest.estimators.base import require_counts
from fewest.estimators.data import Data
from fewest.graph_tasks import GraphTask
from fewest.selection.base import Selector
from fewest.solvers.base import Settings
from fewest.tasks import Task


class PathIC(Selector):
    """Choose the strength of an estimator's penalty by an information criterion.

    Parameters
    ----------
    estimator : any estimator from fewest. Its own α is ignored, and its k is the largest size tried.
    criterion : "aic", "bic" or "ebic".
    grid : the strengths to try. The default is that of `fit_path`, extended while its end is the best.

    Attributes
    ----------
    best_estimator_ : the chosen model, whose attributes and methods this estimator shares.
    path_, best_index_ : the models on all the rows, and the chosen one's place among them.
    alpha_ or k_ : the chosen strength.
    criteria_ : the criterion at each point of the path. It is infinite for a model too large to be judged.
    """

    def __init__(self, estimator: Any, criterion: str = "ebic", *, grid: Any = None) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.grid = grid

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        return self._run("Fitting a path", X, y, sample_weight, offset)

    def _fit(self, data: Data, settings: Settings) -> Self:
        if self.criterion not in CRITERIA:
            raise ValueError(f"criterion must be one of {list(CRITERIA)}, got {self.criterion!r}.")
        require_counts(data.counts)
        solutions: list[Any] = []
        task = self.estimator._task(data, settings)
        criterion = task.criterion(self.criterion)

        def criteria_at(strengths: list[Any]) -> Floats:
            solutions.extend(task.solve(strengths, solutions[-1] if solutions else None))
            criteria: Floats = criterion(strengths, solutions[-len(strengths) :])
            return criteria

        grid, strengths, criteria = self._explore(task, task.grid(self.grid), criteria_at)
        if not np.isfinite(criteria).any():
            raise ValueError(
                "Every model on the grid has too many features for a criterion. Add stronger penalties."
            )
        places = self._adopt(task, grid, strengths, solutions, criteria, int(criteria.argmin()))
        self.criteria_ = criteria[places]
        return self

    def _may_improve(self, task: Task | GraphTask, costs: Floats, left: int) -> bool:
        if super()._may_improve(task, costs, left):
            return True
        # Edges come in long before they lose their shrinkage, so a graph's criterion can rise and fall again.
        return isinstance(task, GraphTask) and bool(
            costs[-1] < costs[0] or costs[-1] + left * (costs[-1] - costs[-3]) < costs.min()
        )
