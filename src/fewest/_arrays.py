"""The array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Array = NDArray[Any]

NOTHING: Indices = np.empty(0, dtype=np.intp)


def used_columns(coefs: Floats) -> Indices:
    """The features with a coefficient that is not 0, in a vector or in any row of a matrix."""
    return np.flatnonzero(coefs if coefs.ndim == 1 else coefs.any(axis=0))


def used_rows(matrix: Array) -> Mask:
    """Which rows hold anything but 0."""
    return np.asarray(matrix.T.copy().any(axis=0))


def row_indices(matrix: Any) -> Indices:
    """The row of each entry of a CSR array."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])
