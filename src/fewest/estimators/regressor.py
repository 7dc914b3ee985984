from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from fewest._arrays import Floats
from fewest.estimators.base import Response, parameters
from fewest.estimators.online import OnlineModel, online
from fewest.losses import Cox, Loss, Poisson
from fewest.penalties import Penalty
from fewest.tables import as_frame
from fewest.vectors import fetched, read_outputs


class LinearRegressor(RegressorMixin, OnlineModel):  # type: ignore[misc]
    @staticmethod
    def _takes(loss: type[Loss]) -> bool:
        return not (loss.classifies or issubclass(loss, Cox))

    @online  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, forgetting: float = 0.0
    ) -> Self:
        """Learn from one more batch of rows. Each row multiplies earlier rows' weights by 1 − `forgetting`.

        Under the squared loss, with up to 2,000 columns, the result is that of `fit` on all the rows so far.
        Otherwise it takes one pass of stochastic steps over the batch.
        """
        return self._learn(X, y, sample_weight, offset, forgetting)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor, or under the Poisson loss its exponential, the expected count."""
        return self._loss().predict(self._linear_predictor(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of the predictions."""
        from sklearn.metrics import r2_score  # Fitting need not wait for this import.

        return float(r2_score(fetched(y), self.predict(X, offset), sample_weight=fetched(sample_weight)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson" or isinstance(self.loss, Poisson)
        tags.target_tags.multi_output = self.solver == "auto" and not tags.target_tags.positive_only
        return tags

    def _response(self, y: Any, weights: Floats, classes: Any) -> Response:
        response = read_outputs("y", y, len(weights))
        if 0 < np.abs(response).max() < 1e-130:
            raise ValueError("y has values too small to square. Change its units.")
        frame = as_frame(y) if response.ndim == 2 else None
        return Response(response, None, None if frame is None else np.array(frame.names, dtype=object))


@parameters
class SparseRegressor(LinearRegressor):
    """A linear model that minimises the weighted mean loss + ridge/2 ‖w‖² + penalty(w).

    A y with several columns is a multi-task fit, in which a feature enters for all tasks or none.

    Parameters
    ----------
    penalty : an object from `fewest.penalties`, or your own. The default is `L1(0.01)`.
    loss : "squared", "huber", "quantile" or "poisson", or an object from `fewest.losses`, or your own.
    ridge : the strength of the ridge, or "auto" for 1 / the sum of the weights.
    solver : "auto", a name, or an object from `fewest.solvers`.
    fit_intercept : whether to fit an intercept, which is never penalised.
    standardize : whether ridge and penalty act on the coefficients of unit-variance columns.
    keep : features, by index or name, that the penalty leaves free and that do not count towards k.
    bounds : (lower, upper) for the coefficients, such as (0, None).
    missing : "error", or "impute" to fill gaps with the training rows' mean, or most frequent level.
    refit : whether to refit the chosen features without the penalty.
    tol : a fit is "optimal" when its gap is at most this share of the intercept-only model's objective.
    max_iter, time_limit : stop after this many iterations, or seconds, with the best model so far.
    warm_start : whether to start from the previous fit.
    random_state : the seed of the search's escapes.
    verbose : whether to print each iteration's objective to standard error.

    Attributes
    ----------
    coef_, intercept_ : the model, in the caller's units. `coef_names_` names the coefficients.
    support_, selected_features_ : the features with non-zero coefficients, as a mask and by name.
    certificate_ : the objective, a lower bound on the best possible one, their gap, and a status.
    n_iter_ : the solver's number of iterations.
    task_names_ : the columns of y, if it is a data frame with several.
    k_ : under `TopK`, the size allowed.
    pieces_ : under `Fused` and `Segments`, the features of each set that shares one value.
    penalty_weights_ : under `Adaptive`, the factor on each feature's term.
    subsets_ : under `Exact(n_best=m)`, the m best subsets.
    history_ : under `IHT`, each step's objective and thresholding margin.
    """

    penalty: Penalty | None = None
