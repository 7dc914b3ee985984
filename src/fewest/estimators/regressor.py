from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fewest._arrays import Floats
from fewest.estimators.base import SparseModel
from fewest.estimators.vectors import read_numbers
from fewest.losses import Loss, Squared
from fewest.penalties import Penalty
from fewest.solvers import Solver


class SparseRegressor(RegressorMixin, SparseModel):  # type: ignore[misc]
    """A linear model that minimises the weighted mean loss + ridge/2 ‖w‖² + penalty(w).

    Parameters
    ----------
    penalty : an object from `fewest.penalties`. The default is `L1(0.01)`.
    loss : a name, or an object from `fewest.losses`.
    ridge : the strength of the ridge, or "auto" for 1 / the sum of the weights.
    solver : "auto", a name, or an object from `fewest.solvers`.
    fit_intercept : whether to fit an intercept, which is never penalised.
    standardize : whether ridge and penalty act on the coefficients of unit-variance columns.
    keep : features, by index or name, that the penalty leaves free and that do not count towards k.
    tol : a fit is "optimal" when its gap is at most this share of the intercept-only model's objective.
    max_iter, time_limit : stop after this many iterations, or seconds, with the best model so far.
    warm_start : whether to start from the previous fit.
    random_state : the seed of the search's escapes.
    verbose : whether to print each iteration's objective to standard error.

    Attributes
    ----------
    coef_, intercept_ : the model, in the caller's units.
    support_, selected_features_ : the features with non-zero coefficients, as a mask and by name.
    certificate_ : the objective, a lower bound on the best possible one, their gap, and a status.
    n_iter_ : the solver's number of iterations.
    k_ : under `TopK`, the size allowed.
    history_ : under `IHT`, each step's objective and thresholding margin.
    """

    _losses = (Squared,)

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        loss: str | Loss = "squared",
        ridge: float | str = 0.0,
        solver: str | Solver = "auto",
        fit_intercept: bool = True,
        standardize: bool = False,
        keep: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self._store(locals())

    def predict(self, X: Any, offset: Any = None) -> Floats:
        return self._linear_predictor(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of the predictions."""
        from sklearn.metrics import r2_score  # Fitting need not wait for this import.

        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def _response(self, y: Any, weights: Floats) -> tuple[Floats, None, None]:
        response = read_numbers("y", y, len(weights))
        if 0 < np.abs(response).max() < 1e-130:
            raise ValueError("y has values too small to square. Change its units.")
        return response, None, None
