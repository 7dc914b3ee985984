"""Products with the Hessian of a quadratic model, one variable at a time.

The Hessian is given as `gram` or as `columns`, and the other is None. A `state` sums the moves so far.

`gram` is a matrix and a stride: with a stride of q, one matrix serves q outputs. The state is the change in
the gradient.

`columns` is a packed design whose rows are multiplied by the roots of their curvatures, as unit vectors and
their lengths. Single precision halves the traffic, and errs only in proportion to a step. If the outputs'
curvatures differ, `ratios` holds the root of each one's share, and `couplings` what links them, on the same
scale. The state is the change in each output's scaled predictor, and then in their coupled sum.
"""

import math

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest._kernels import helper, inlined, kernel

type Gram = tuple[Floats, int] | None
type Columns = tuple[Indices, Array, Array, Floats, Floats, Floats, int] | None


@inlined
def push(gram: Gram, columns: Columns, k: int, change: float, state: Floats) -> None:
    """Record that variable k moves."""
    if gram is not None:
        matrix, stride = gram
        if stride == 1:
            for other in range(len(state)):
                state[other] += change * matrix[k, other]
        else:
            for other in range(len(state) // stride):
                state[other * stride + k % stride] += change * matrix[k // stride, other]
    if columns is not None:
        starts, rows, values, lengths, ratios, couplings, width = columns
        column, output = (k, 0) if width == 1 else (k // width, k % width)
        # Unsigned positions spare the test for negative indices.
        first, stop = np.uintp(starts[column]), np.uintp(starts[column + 1])
        top, change = np.uintp(output * ratios.shape[1]), change * lengths[column]
        if len(ratios):
            for entry in range(first, stop):
                place = np.uintp(rows[entry]) if len(rows) else entry - first
                state[top + place] += change * values[entry] * ratios[output, place]
                if len(couplings):
                    state[np.uintp(ratios.size) + place] += change * values[entry] * couplings[output, place]
        elif len(rows):
            for entry in range(first, stop):
                state[top + rows[entry]] += change * values[entry]
        else:
            for row in range(stop - first):
                state[top + row] += change * values[first + row]


@inlined
def pull(gram: Gram, columns: Columns, k: int, state: Floats) -> float:
    """How much the recorded moves change the gradient of variable k."""
    total = 0.0
    if gram is not None:
        total = state[k]
    if columns is not None:
        starts, rows, values, lengths, ratios, couplings, width = columns
        column, output = (k, 0) if width == 1 else (k // width, k % width)
        first, stop = np.uintp(starts[column]), np.uintp(starts[column + 1])
        top = np.uintp(output * ratios.shape[1])
        if len(ratios):
            for entry in range(first, stop):
                place = np.uintp(rows[entry]) if len(rows) else entry - first
                total += values[entry] * ratios[output, place] * state[top + place]
                if len(couplings):
                    total -= values[entry] * couplings[output, place] * state[np.uintp(ratios.size) + place]
        elif len(rows):
            for entry in range(first, stop):
                total += values[entry] * state[top + rows[entry]]
        else:
            for row in range(stop - first):
                total += values[first + row] * state[top + row]
        total *= lengths[column]
    return total


@helper
def energy(gram: Gram, columns: Columns, moves: Floats, state: Floats) -> float:
    """Half the square of the recorded `moves`, in the Hessian's metric."""
    total = 0.0
    if gram is not None:
        for k in range(len(moves)):
            total += moves[k] * state[k]
    if columns is not None:
        coupled = columns[4].shape[1] * columns[6]
        for place in range(len(state)):
            total += state[place] * (state[place] if place < coupled else -state[place])
    return 0.5 * total


@kernel
def scale_columns(
    starts: Indices, rows: Array, values: Floats, roots: Floats, scaled: Array, lengths: Floats
) -> None:
    """Multiply the rows by `roots`, and split each column into a unit vector and its length."""
    for column in range(len(lengths)):
        first, stop, total = np.uintp(starts[column]), np.uintp(starts[column + 1]), 0.0
        for entry in range(first, stop):
            value = values[entry] * roots[np.uintp(rows[entry]) if len(rows) else entry - first]
            total += value * value
        lengths[column] = math.sqrt(total)
        factor = 1 / lengths[column] if total else 0.0
        for entry in range(first, stop):
            scaled[entry] = (
                factor * values[entry] * roots[np.uintp(rows[entry]) if len(rows) else entry - first]
            )
