"""Tables that may hold only numbers."""

from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Floats
from fewest.structures import Features
from fewest.tables.encoding import Encoding


def require_numbers(encoding: Encoding, purpose: str) -> None:
    if encoding.levels:
        column = encoding.columns.describe(next(iter(encoding.levels)))
        raise ValueError(f"{purpose} needs numbers, but {column} holds text. Leave it out.")


def read_numeric(X: Any, purpose: str) -> tuple[Any, Features]:
    """A table with no text. Values are not checked."""
    table, n_rows = Encoding.open(X)
    encoding, matrix = Encoding.learn(table, np.ones(n_rows), impute=False)
    require_numbers(encoding, purpose)
    return matrix, encoding.columns


def read_square(given: Any, features: Features, argument: str) -> Floats:
    """A number for each pair of features. A frame's rows go with its columns, which are matched by name."""
    try:
        matrix, own = read_numeric(given, argument)
    except ValueError:
        raise ValueError(f"{argument} must be a number, or a square matrix of numbers.") from None
    if matrix.shape != (features.count,) * 2:
        raise ValueError(f"{argument} has the shape {matrix.shape}, but X has {features.count} columns.")
    values = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)
    if features.names is None or own.names is None or all(map(str.isdigit, own.names)):
        return values
    order = features.positions(own.names, argument).argsort()
    return values[order][:, order]
