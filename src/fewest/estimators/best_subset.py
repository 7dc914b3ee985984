"""Presets for the best k features."""

from typing import Any

from fewest.estimators.classifier import SparseClassifier
from fewest.estimators.regressor import SparseRegressor
from fewest.losses import Loss
from fewest.penalties import Penalty, TopK
from fewest.solvers import Solver


class _BestSubset:
    k: int | None
    groups: Any

    def _penalty(self) -> tuple[Penalty, bool]:
        return TopK(0 if self.k is None else self.k, self.groups), self.k is None


class BestSubsetRegressor(_BestSubset, SparseRegressor):
    """The best linear model on at most `k` features, or on at most `k` of the `groups`.

    `k=None` chooses the size by extended BIC, and `k_` reports it. `groups` is one label per feature, or a
    list or dict of feature lists. The other parameters and attributes are those of `SparseRegressor`.
    """

    def __init__(
        self,
        k: int | None = None,
        groups: Any = None,
        *,
        loss: str | Loss = "squared",
        ridge: float | str = 0.0,
        solver: str | Solver = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        keep: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self._store(locals())


class BestSubsetClassifier(_BestSubset, SparseClassifier):
    """The best logistic model on at most `k` features, or on at most `k` of the `groups`.

    See `BestSubsetRegressor` and `SparseClassifier`. The default ridge keeps the coefficients finite when
    the classes are separable.
    """

    def __init__(
        self,
        k: int | None = None,
        groups: Any = None,
        *,
        loss: str | Loss = "logistic",
        ridge: float | str = "auto",
        solver: str | Solver = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        keep: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
        class_weight: Any = None,
    ) -> None:
        self._store(locals())
