"""The compiled algebra of a least-squares node: its candidates, given the columns that are in.

The Gram matrix has a slightly lowered diagonal, which outweighs rounding, so every sum of squares from it is
a lower bound. What it cannot resolve turns to NaN, fails every test, and is settled on the columns
themselves.
"""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import helper

# The rows of `lines` and `indices`, with a column for each of the node's columns, and one for y at the end.
# LEFT is a column's sum of squares outside the model, and PULL its product with the residual.
LEFT, PULL, ROW, COEF, SLOPE, TERM, SCORE, TOP, N_LINES = range(9)
# IDS are the columns' places in the Gram matrix, EDGES where each candidate starts, and PATH the model's
# columns.
IDS, EDGES, PATH, SLOT, MARK, N_INDICES = range(6)
# The rows of `facts`, with a column for each of the Gram matrix's. A column is dependent if no more than
# NEGLIGIBLE of its sum of squares lies outside the model, and under DOUBTFUL the Gram matrix cannot tell.
DIAGONAL, TARGET, RIDGE_ROOT, NEGLIGIBLE, DOUBTFUL, N_FACTS = range(6)


@helper
def gather(
    facts: Floats, stored: Floats, n_rows: int, width: int, ids: Indices, rows: Floats, lines: Floats
) -> None:
    """Copy the Cholesky factor's rows for the columns `ids[:width]`, and for y."""
    for x in range(np.uintp(width + 1)):
        own = np.uintp(ids[x])
        lines[LEFT, x], lines[PULL, x] = facts[DIAGONAL, own], facts[TARGET, own]
    for row in range(n_rows):
        for x in range(np.uintp(width + 1)):
            rows[row, x] = stored[row, np.uintp(ids[x])]
        _absorb(rows, row, width, lines)


@helper
def _absorb(rows: Floats, row: int, width: int, lines: Floats) -> None:
    response = rows[row, width]
    for x in range(np.uintp(width + 1)):
        lines[LEFT, x] -= rows[row, x] * rows[row, x]
        lines[PULL, x] -= rows[row, x] * response


@helper
def fetch(
    gram: Floats, rows: Floats, n_rows: int, ids: Indices, a: int, first: int, stop: int, result: Floats
) -> None:
    """Column a's products with a range of others, outside the model."""
    own, others = np.uintp(ids[a]), range(np.uintp(first), np.uintp(stop))
    for x in others:
        result[x] = gram[own, np.uintp(ids[x])]
    for row in range(0, n_rows, 2):
        other = row + 1 if row + 1 < n_rows else row
        factor, other_factor = rows[row, a], rows[other, a] if other > row else 0.0
        for x in others:
            result[x] -= factor * rows[row, x] + other_factor * rows[other, x]


@helper
def eliminate(
    gram: Floats,
    columns: Floats,
    facts: Floats,
    a: int,
    n_rows: int,
    width: int,
    indices: Indices,
    rows: Floats,
    lines: Floats,
    basis: Floats,
) -> int:
    """Put column a in the model, and return the number of the factor's rows. A dependent one adds none."""
    if is_dependent(columns, facts, a, n_rows, indices, lines, basis):
        return n_rows
    indices[PATH, n_rows], inverse = indices[IDS, a], 1 / math.sqrt(lines[LEFT, a])
    fetch(gram, rows, n_rows, indices[IDS], a, a - a, width + 1, rows[n_rows])
    for x in range(np.uintp(width + 1)):
        rows[n_rows, x] *= inverse
    _absorb(rows, n_rows, width, lines)
    return n_rows + 1


@helper
def is_dependent(
    columns: Floats, facts: Floats, a: int, n_rows: int, indices: Indices, lines: Floats, basis: Floats
) -> bool:
    own = indices[IDS, a]
    if lines[LEFT, a] > facts[DOUBTFUL, own]:
        return False
    return bool(residual(columns, facts, indices[PATH], n_rows, own, basis) <= facts[NEGLIGIBLE, own])


@helper
def residual(columns: Floats, facts: Floats, path: Indices, count: int, last: int, basis: Floats) -> float:
    """The sum of squares of the column `last` outside `path[:count]`, by modified Gram-Schmidt."""
    length, total = columns.shape[1], 0.0
    entries = range(np.uintp(length + count + 1))
    for place in range(count + 1):
        own = path[place] if place < count else last
        for i in entries:
            basis[place, i] = columns[own, i] if i < length else 0.0
        basis[place, length + place] = facts[RIDGE_ROOT, own]
        for earlier in range(place + 1):
            total = 0.0
            for i in entries:
                total += basis[earlier, i] * basis[place, i]
            # The last turn scales the column to length 1, or drops it if it is dependent.
            keep = 1.0 if earlier < place else 1 / math.sqrt(total) if total > facts[NEGLIGIBLE, own] else 0.0
            share = total if earlier < place else 0.0
            for i in entries:
                basis[place, i] = keep * basis[place, i] - share * basis[earlier, i]
    return total
