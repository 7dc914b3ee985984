"""The caller's X, as a matrix that a design can read and the names of its columns."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_array

from fewest._arrays import Floats, Indices
from fewest.designs.base import bad_column_error
from fewest.designs.operator import products
from fewest.structures import Features

_BLOCK = 1 << 18


def read_matrix(X: Any) -> tuple[Any, Features]:
    """An array, sparse matrix or linear operator, copied only if need be. Values are not checked."""
    if (frame := _as_frame(X)) is not None:
        return _as_matrix(_frame_values(frame)), Features(len(frame.columns), _names(frame))
    if isinstance(X, LinearOperator) and (X.dtype.kind == "c" or 0 in X.shape):
        raise ValueError(f"A LinearOperator X must be real and not empty, unlike {X!r}.")
    matrix = X if isinstance(X, LinearOperator) else _as_matrix(X)
    return matrix, Features(matrix.shape[1])


def frame_library(X: Any) -> str:
    """The library in which to give tables back to the caller of X."""
    frame = _as_frame(X)
    return "polars" if frame is None else str(frame.implementation)


def read_new_rows(X: Any, features: Features, owner: str) -> Any:
    """X for a fitted model, with its values checked. A frame's columns are matched to `features` by name."""
    frame = _as_frame(X)
    if frame is not None and features.names is not None and (present := _names(frame)) != features.names:
        if absent := sorted(set(features.names).difference(present)):
            raise ValueError(f"X lacks {len(absent)} of the columns seen in fit, among them {absent[:5]}.")
        positions = {name: index for index, name in enumerate(present)}
        X = frame[:, [positions[name] for name in features.names]]
    matrix, found = read_matrix(X)
    if found.count != features.count:
        raise ValueError(
            f"X has {found.count} features, but {owner} is expecting {features.count} features as input."
        )
    if isinstance(matrix, LinearOperator):
        return matrix
    if sparse.issparse(matrix):
        matrix = sparse.csc_array(matrix)
    with np.errstate(over="ignore", invalid="ignore"):
        totals = matrix.sum(axis=0, dtype=np.float64)
    if not (finite := np.isfinite(totals)).all():
        raise bad_column_error(matrix, int(finite.argmin()), found)
    return matrix


def linear_predictor(X: Any, features: Features, support: Indices, coefs: Floats, owner: str) -> Floats:
    """X · w for new rows."""
    matrix = read_new_rows(X, features, owner)
    if isinstance(matrix, LinearOperator):
        dense = np.zeros((*coefs.shape[:-1], features.count))
        dense[..., support] = coefs
        return products(matrix, np.atleast_2d(dense)).T.reshape(-1, *coefs.shape[:-1])
    predictor: Floats = matrix[:, support] @ coefs.T
    return predictor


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


def dates_of(X: Any) -> Any:
    """The dates in the index of a pandas frame, or None."""
    frame = _as_frame(X)
    index = None if frame is None else nw.maybe_get_index(frame)
    levels = [] if index is None else map(index.get_level_values, range(index.nlevels))
    kinds = ("datetime64", "datetime", "date", "period")
    return next((level for level in levels if level.inferred_type in kinds), None)


def read_square(given: Any, features: Features, argument: str) -> Floats:
    """A number for each pair of features. A frame's rows go with its columns, which are matched by name."""
    try:
        matrix, own = read_matrix(given)
    except ValueError:
        raise ValueError(f"{argument} must be a number, or a square matrix of numbers.") from None
    if matrix.shape != (features.count,) * 2:
        raise ValueError(f"{argument} has the shape {matrix.shape}, but X has {features.count} columns.")
    values = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)
    if features.names is None or own.names is None or all(map(str.isdigit, own.names)):
        return values
    order = features.positions(own.names, argument).argsort()
    return values[order][:, order]


def _as_frame(X: Any) -> nw.DataFrame[Any] | None:
    frame = None if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _names(frame: nw.DataFrame[Any]) -> list[str]:
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise ValueError("Two of X's columns have names that read the same as text.")
    return names


def _frame_values(frame: nw.DataFrame[Any]) -> Any:
    dtypes = frame.schema
    for name, dtype in dtypes.items():
        # Sparse pandas columns are of unknown type, and show what they hold when converted.
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown)):
            raise ValueError(f"Column {name!r} holds {dtype} values, not numbers. Encode it or leave it out.")
    if not dtypes:
        raise ValueError("X has no columns.")
    values = frame.to_numpy()
    if values.dtype != object:
        return values
    # Mixed and nullable types come out as objects.
    return np.column_stack([column.cast(nw.Float64).to_numpy() for column in frame.iter_columns()])


def _as_matrix(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
        X = check_array(X, accept_sparse=["csc", "csr", "coo"], ensure_all_finite=False, input_name="X")
    if X.dtype.kind not in "fiubO":
        raise ValueError(f"X must hold numbers, not values of type {X.dtype}.")
    # Kernels read every other type in place.
    return X if X.dtype.isnative and X.dtype.char not in "egO" else X.astype(np.float64)
