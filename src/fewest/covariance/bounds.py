"""How far a precision matrix Θ is from optimal. Any positive definite W in the box gives log det W + p."""

import math
from functools import partial
from typing import Any

import numpy as np

from fewest._arrays import Array, Floats, Indices, row_indices
from fewest._kernels import in_parallel, kernel
from fewest.covariance.determinants import log_determinant
from fewest.covariance.sweeps import combine


def rounding(fitted: Array, precision: Any) -> tuple[float, float]:
    """What rounding in double precision can add to tr(WΘ), and to the norm of WΘ."""
    roots = np.sqrt(fitted.diagonal(), dtype=np.float64)
    sums = roots * np.bincount(row_indices(precision), np.abs(precision.data) * roots[precision.indices])
    return 1e-15 * float(sums.sum()), 1e-15 * len(roots) * float(sums.max())


def bound_by_factor(fitted: Array, precision: Any) -> float:
    """−∞ if W is not positive definite."""
    return log_determinant(fitted.astype(np.float64)) + len(fitted) - rounding(fitted, precision)[0]


def gap_by_residual(fitted: Array, precision: Any, linear: float) -> float:
    """With no factor of W, for a positive definite Θ whose objective is `linear` − log det Θ.

    The gap is linear − tr(WΘ) + Σ (μ − log(1 + μ)), over the eigenvalues μ of WΘ − I, which are real. If the
    Frobenius norm δ of that matrix is under 1, W is positive definite and the sum is at most −δ − log(1 − δ).
    """
    size = len(fitted)
    sums, parts = np.empty((2, size)), (precision.indptr.astype(np.intp), precision.indices.astype(np.intp))
    task = partial(_residuals, fitted, *parts, precision.data, precision.diagonal(), sums)
    in_parallel(lambda start, stop: task(np.empty(size), start, stop), size, size * precision.nnz // 2)
    in_trace, in_norm = rounding(fitted, precision)
    norm = math.sqrt(sums[1].sum()) + in_norm
    return linear - float(sums[0].sum()) + in_trace - norm - math.log1p(-norm) if norm < 1 else math.inf


@kernel
def _residuals(
    fitted: Array,
    starts: Indices,
    members: Indices,
    values: Floats,
    diagonal: Floats,
    sums: Floats,
    row: Floats,
    start: int,
    stop: int,
) -> None:
    """Each row's entry of ΘW's diagonal, and its squares in a matrix with the eigenvalues of ΘW − I."""
    for j in range(start, stop):
        combine(fitted, members[starts[j] :], values[starts[j] :], starts[j + 1] - starts[j], row)
        sums[0, j], total = row[j], 0.0
        row[j] -= 1.0
        for i in range(np.uintp(len(row))):
            total += row[i] * row[i] * diagonal[i]
        sums[1, j] = total / diagonal[j]
