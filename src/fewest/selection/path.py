from typing import Any

from fewest.estimators.base import SparseModel
from fewest.estimators.data import Data
from fewest.estimators.graphical import GraphModel
from fewest.paths import Path
from fewest.progress import Progress


def fit_path(
    estimator: Any, X: Any, y: Any = None, grid: Any = None, *, sample_weight: Any = None, offset: Any = None
) -> Path:
    """Fit `estimator` at each strength in `grid`, sharing the work. The estimator itself is not changed.

    The default grid has 100 values of α, from the least that empties the model down to a thousandth of it,
    or a hundredth with up to ten rows a feature. Under `TopK` it is every size from 0 to k, and
    with `k=None` it ends at the largest size that extended BIC may choose. A graph has 50 values.
    """
    check_estimator("fit_path", estimator)
    with Progress("Fitting a path", verbose=estimator.verbose) as progress:
        settings = estimator._settings(progress)
        task = estimator._task(Data.read(X, y, sample_weight, offset, estimator=estimator), settings)
        grid = task.grid(grid)
        strengths = task.sparsest_first(grid)
        solutions = task.solve(strengths)
    task.warn_if_separated(solutions[-1], strengths[-1])
    path: Path = task.path(grid, dict(zip(strengths, solutions, strict=True)))
    return path


def check_estimator(caller: str, estimator: Any) -> None:
    if not isinstance(estimator, SparseModel | GraphModel):
        raise ValueError(f"{caller} needs an estimator from fewest, got {estimator!r}.")
