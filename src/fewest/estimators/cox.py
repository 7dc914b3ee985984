from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest._memory import require_memory
from fewest.estimators.base import Response, SparseModel, parameters
from fewest.losses import Cox, Loss
from fewest.metrics import concordance
from fewest.penalties import Penalty
from fewest.problem import Solution
from fewest.tasks import Task
from fewest.vectors import read_numbers, read_survival


@parameters
class SparseCox(SparseModel):
    """Cox's proportional hazards model, with Efron's treatment of tied times.

    y is two columns, the time and whether it ended in the event, or scikit-survival's structured array.
    The parameters and attributes are those of `SparseRegressor`, except that the baseline hazard takes the
    intercept's place. `event_times_` holds the distinct times of the events in training.
    """

    penalty: Penalty | None = None
    _: KW_ONLY
    loss: str | Loss = "cox"

    @staticmethod
    def _takes(loss: type[Loss]) -> bool:
        return issubclass(loss, Cox)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The log of the relative hazard. A higher value means an earlier event."""
        return self._linear_predictor(X, offset)

    def predict_survival(self, X: Any, times: Any = None, offset: Any = None) -> Floats:
        """Each row's chance of lasting past each of `times`, which default to `event_times_`."""
        risks, logarithms = self.predict(X, offset), self.log_baseline_hazard_
        if times is not None:
            times = read_numbers("times", np.atleast_1d(times), np.size(times))
            logarithms = np.r_[-np.inf, logarithms][self.event_times_.searchsorted(times, side="right")]
        require_memory(
            16 * len(risks) * len(logarithms),
            f"A curve of {len(logarithms):,} times for each row",
            "Give fewer times.",
        )
        survival: Floats = np.exp(-np.exp(np.minimum(risks[:, None] + logarithms, 700.0)))
        return survival

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Harrell's concordance."""
        return concordance(y, self.predict(X, offset), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _response(self, y: Any, weights: Floats, classes: Any) -> Response:
        times, events = read_survival(y, len(weights))
        levels, ranks = np.unique(times, return_inverse=True)
        return Response((ranks + 1.0) * np.where(events, 1, -1), None, levels)

    def _adopt(self, task: Task, solution: Solution, strength: Any) -> None:
        super()._adopt(task, solution, strength)
        problem, rows = task.problem, task.problem.rows
        assert isinstance(rows.loss, Cox)
        assert task.levels is not None
        failures, logarithms = rows.loss.baseline(
            rows.shifted(problem.predictor(solution.features, solution.coefs, 0.0))
        )
        self.event_times_ = task.levels[np.abs(rows.y[failures]).astype(np.intp) - 1]
        self.log_baseline_hazard_ = logarithms - problem.design.center @ self.coef_
