"""Arrays, sparse and partitioned matrices, and linear operators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_array

from fewest._arrays import Floats, Indices, used_columns
from fewest.designs import pieces
from fewest.designs.base import View, bad_column_error
from fewest.designs.operator import products
from fewest.partitioned import Partitioned, as_partitioned
from fewest.partitioned.base import no_arguments, within
from fewest.partitioned.hosting import is_on_host, namespace, pick, to_host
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
    if type(X) is not np.ndarray and (partitioned := as_partitioned(X)) is not None:
        return partitioned
    X = to_host(X)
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
    if matrix.dtype.kind != "f" and not sparse.issparse(matrix):
        return matrix
    totals = (
        np.concatenate(matrix.total(_totals, no_arguments))
        if isinstance(matrix, Partitioned)
        else _totals(matrix)
    )
    if not (good := np.isfinite(totals)).all():
        raise bad_column_error(matrix, int(good.argmin()), features)
    return matrix


def _totals(block: Any) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        if is_on_host(block):
            return np.ravel(block.sum(axis=0, dtype=np.float64))
        xp = namespace(block)
        return np.asarray(to_host(xp.sum(block, axis=0, dtype=xp.float64)))


def linear_predictor(matrix: Any, coefs: Floats) -> Floats:
    """X · w, for a row of coefficients for each output. With one output, it is a vector."""
    if isinstance(matrix, LinearOperator):
        return np.asarray(products(matrix, coefs)[0] if len(coefs) == 1 else products(matrix, coefs).T)
    used = used_columns(coefs)
    if isinstance(matrix, Partitioned):
        predictors = _spread_products(matrix, coefs[:, used], used, np.arange(matrix.shape[0]))
        return predictors[0] if len(coefs) == 1 else predictors.T
    # One memory order gives one rounding, wherever the rows came from.
    columns = matrix[:, used] if sparse.issparse(matrix) else np.asfortranarray(matrix[:, used])
    return np.asarray(columns @ np.ascontiguousarray(coefs[0, used] if len(coefs) == 1 else coefs[:, used].T))


def products_on_rows(matrix: Any, coefs: Any, rows: Indices) -> Floats:
    """coefs Xᵀ for some rows of a matrix that is already checked. `coefs` is a CSR array."""
    used = np.unique(coefs.indices)
    if isinstance(matrix, LinearOperator):
        return products(matrix, coefs.toarray())[:, rows]
    if isinstance(matrix, Partitioned):
        distinct, places = np.unique(rows, return_inverse=True)
        found = _spread_products(matrix, coefs[:, used].toarray(), used, distinct)
        return found if np.array_equal(distinct, rows) else found[:, places]
    if sparse.issparse(matrix):
        return np.asarray((coefs[:, used] @ matrix[:, used][rows].T).toarray())
    dense, step = coefs[:, used].toarray(), max(1, _BLOCK // max(len(used), 1))
    return np.hstack(
        [dense @ matrix[rows[top : top + step, None], used].T for top in range(0, len(rows), step)]
    )


def _spread_products(matrix: Partitioned, coefs: Floats, used: Indices, chosen: Indices) -> Floats:
    """`coefs` are for the `used` columns, and the `chosen` rows rise."""
    found = np.zeros((len(coefs), len(chosen)))
    if len(used):
        for rows, _, part in matrix.near(used, refill=False).map(
            _products, lambda rows, columns: (own := within(chosen, rows)) and (*own, coefs[:, columns])
        ):
            found[:, slice(*chosen.searchsorted([rows.start, rows.stop]))] += part
    return found


def _products(block: Any, rows: Indices, coefs: Floats) -> Floats:
    ones = np.ones(block.shape[1])
    return pieces.multiply(
        block if len(rows) == block.shape[0] else pick(block, rows, axis=0), View(0 * ones, ones, ones), coefs
    )
