"""Arrays, sparse matrices and linear operators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_array

from fewest._arrays import Floats, Indices, used_columns
from fewest.designs.base import bad_column_error
from fewest.designs.operator import products
from fewest.structures import Features

_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class Named:
    """A matrix with a name for each column, as a file may hold."""

    matrix: Any
    names: list[str]


def as_matrix(X: Any) -> Any:
    """Copied only if need be. Values are not checked."""
    if isinstance(X, LinearOperator):
        if X.dtype.kind == "c" or 0 in X.shape:
            raise ValueError(f"A LinearOperator X must be real and not empty, unlike {X!r}.")
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
        X = check_array(X, accept_sparse=["csc", "csr", "coo"], ensure_all_finite=False, input_name="X")
    if X.dtype.kind not in "fiubO":
        raise ValueError(f"X must hold numbers, not values of type {X.dtype}.")
    # Kernels read every other type in place.
    return X if X.dtype.isnative and X.dtype.char not in "egO" else X.astype(np.float64)


def finite(matrix: Any, features: Features) -> Any:
    """The matrix, as CSC if it is sparse, once its values are checked."""
    if isinstance(matrix, LinearOperator):
        return matrix
    if sparse.issparse(matrix):
        matrix = sparse.csc_array(matrix)
    with np.errstate(over="ignore", invalid="ignore"):
        totals = matrix.sum(axis=0, dtype=np.float64)
    if not (good := np.isfinite(totals)).all():
        raise bad_column_error(matrix, int(good.argmin()), features)
    return matrix


def linear_predictor(matrix: Any, coefs: Floats) -> Floats:
    """X · w, for a row of coefficients for each output. With one output, it is a vector."""
    if isinstance(matrix, LinearOperator):
        return np.asarray(products(matrix, coefs)[0] if len(coefs) == 1 else products(matrix, coefs).T)
    used = used_columns(coefs)
    # One memory order gives one rounding, wherever the rows came from.
    columns = matrix[:, used] if sparse.issparse(matrix) else np.asfortranarray(matrix[:, used])
    return np.asarray(columns @ np.ascontiguousarray(coefs[0, used] if len(coefs) == 1 else coefs[:, used].T))


def products_on_rows(matrix: Any, coefs: Any, rows: Indices) -> Floats:
    """coefs Xᵀ for some rows of a matrix that is already checked. `coefs` is a CSR array."""
    used = np.unique(coefs.indices)
    if isinstance(matrix, LinearOperator):
        return products(matrix, coefs.toarray())[:, rows]
    if sparse.issparse(matrix):
        return np.asarray((coefs[:, used] @ matrix[:, used][rows].T).toarray())
    dense, step = coefs[:, used].toarray(), max(1, _BLOCK // max(len(used), 1))
    return np.hstack(
        [dense @ matrix[rows[top : top + step, None], used].T for top in range(0, len(rows), step)]
    )
