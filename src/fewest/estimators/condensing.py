"""Least squares on many rows, as the same problem on a few that stand for them."""

from dataclasses import replace
from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest.designs.summary import Summary
from fewest.estimators.data import Data
from fewest.partitioned import Partitioned
from fewest.penalties import Penalty
from fewest.problem import Rows

#: A summary takes p operations for each value of X. At this many columns that is a few passes from disk.
MOST_COLUMNS = 2000


def is_worth_summarising(matrix: Any, rows: Rows, penalty: Penalty) -> bool:
    if not (isinstance(matrix, Partitioned) and rows.loss.quadratic):
        return False
    # A subset takes few passes anyway, but a path on a tall table ends with most of the columns in it.
    n_rows, count = matrix.shape
    return count <= MOST_COLUMNS * (1 if penalty.strength == "k" else 2) and n_rows > 4 * count


def summarise(data: Data, rows: Rows) -> Summary:
    y = rows.y if rows.offset is None else rows.y - rows.offset
    return Summary.of(data.matrix, np.atleast_2d(y), data.counts, data.features)


def stand_in_rows(summary: Summary, given: Rows, *, centred: bool) -> tuple[Floats, Rows, tuple[Any, Any]]:
    """A matrix, its rows, and the origins that the two are measured from. Only an intercept allows any."""
    values, count = summary.rows(), len(summary.shift) - given.width
    if not centred:
        values += summary.shift
    y, size = np.ascontiguousarray(values[:, count:].T), summary.weight
    rows = replace(
        given, y=y[0] if given.y.ndim == 1 else y, weights=np.full(len(values), 1 / len(values)),
        sample_size=size, effective_size=size, offset=None, summarises=summary.n_rows,
    )  # fmt: skip
    origin = summary.shift * centred
    return np.ascontiguousarray(values[:, :count]), rows, (origin[:count], origin[count:])
