"""Fitting an estimator at many strengths of its penalty."""

from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array
from fewest._checks import real_number, whole_number
from fewest.estimators.base import SparseModel, Task
from fewest.paths import Path, largest_size
from fewest.penalties import TopK


def fit_path(
    estimator: SparseModel, X: Any, y: Any, grid: Any = None, *, sample_weight: Any = None, offset: Any = None
) -> Path:
    """Fit `estimator` at each strength in `grid`, sharing the work. The estimator itself is not changed.

    Under `TopK` the default grid is every size from 0 to k, and the objective never rises with the size.
    With `k=None` it ends at the largest size that extended BIC may choose.
    """
    if not isinstance(estimator, SparseModel):
        raise ValueError(f"fit_path needs an estimator from fewest, got {estimator!r}.")
    task = estimator._task(X, y, sample_weight, offset)
    penalty = task.problem.penalty
    grid = _checked_grid(task, grid)
    # The sparsest model comes first.
    strengths = sorted(set(grid.tolist()), reverse=not isinstance(penalty, TopK))
    solved = task.solver.solve_path(task.problem, [penalty.at(value) for value in strengths], task.settings)
    task.warn_if_separated(solved[-1])
    by_strength = dict(zip(strengths, solved, strict=True))
    solutions = [by_strength[value] for value in grid.tolist()]
    values, intercepts = zip(*map(task.to_caller_units, solutions), strict=True)
    columns = np.concatenate([solution.features for solution in solutions])
    starts = np.cumsum([0, *map(len, values)])
    coefs = sparse.csr_array(
        (np.concatenate(values), columns, starts), shape=(len(grid), task.features.count)
    )
    certificates = [solution.certificate for solution in solutions]
    return Path(grid, coefs, np.array(intercepts), certificates, penalty.strength, task.features.names)


def _checked_grid(task: Task, grid: Any) -> Array:
    penalty = task.problem.penalty
    if grid is None:
        if not isinstance(penalty, TopK):
            raise ValueError(
                f"fit_path needs a grid of {penalty.strength} values for {type(penalty).__name__}."
            )
        return np.arange(
            1 + (largest_size(task.problem) if task.open_size else min(penalty.k, task.features.count))
        )
    if np.ndim(grid) != 1 or len(grid) == 0:
        raise ValueError(f"grid must be a list of one or more values of {penalty.strength}, got {grid!r}.")
    check = whole_number if isinstance(penalty, TopK) else real_number
    return np.array([check("Each value in grid", value) for value in grid])
