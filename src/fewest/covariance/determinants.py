"""Logarithms of determinants, which are −∞ for a matrix that is not positive definite."""

import math
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from fewest._arrays import Floats


def log_determinant(matrix: Floats) -> float:
    """Of a symmetric matrix, which is overwritten."""
    # NumPy's Cholesky takes half as long again, for its copies.
    factor, fault = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    value = -math.inf if fault else 2 * float(np.log(factor.diagonal()).sum())
    return value if math.isfinite(value) else -math.inf


def sparse_log_determinant(matrix: Any) -> float:
    """Of a symmetric CSR array with a positive diagonal.

    Variables with fewer neighbours than any of those have are eliminated together, until the rest is dense.
    """
    total, generator = 0.0, None
    while (size := matrix.shape[0]) > 600 and 40 * matrix.nnz < size * size:
        generator = generator or np.random.default_rng(0)
        pivots, degrees = matrix.diagonal(), np.diff(matrix.indptr) * size + generator.permutation(size)
        if not (pivots > 0).all():
            return -math.inf
        chosen = np.minimum.reduceat(degrees[matrix.indices], matrix.indptr[:-1]) == degrees
        total += float(np.log(pivots[chosen]).sum())
        if chosen.all():
            return total
        rest = matrix[~chosen]
        links = rest[:, chosen]
        links.data /= np.sqrt(pivots[chosen])[links.indices]
        matrix = rest[:, ~chosen] - links @ links.T
    return total + log_determinant(matrix.toarray())
