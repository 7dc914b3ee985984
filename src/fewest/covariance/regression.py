"""The compiled lasso of one variable on a few others, from their Gram matrix.

Sweeps come first. Once they have cost as much as a Cholesky factor, Newton's steps finish exactly.
"""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import helper, inlined
from fewest.solvers.working.cholesky import append, delete, solve_lower, solve_upper

# The rows of `work`, which has a column for each variable of the lasso. Minus the gradient of its quadratic
# is PULL − LATER, where LATER is what the later variables account for. METRIC weighs the squares of what is
# left of optimality.
COEF, TARGET, DIAGONAL, RADIUS, METRIC, PULL, LATER, FLOOR, ABSENT, STEP, N_WORK = range(11)
#: `gram` holds only what is left of the diagonal, and zeros up to a multiple of this, for the vector units.
LANES = 8
_MOST_ROUNDS = 30


@helper
def regress(gram: Floats, count: int, allowed: float, work: Floats, factor: Floats, order: Indices) -> int:
    """Lower the weighted squared residual of optimality to `allowed`, and return the arithmetic spent."""
    # A literal 0 would have the callees compiled a second time.
    size, spent, free_sweeps = count - count, 0, 4 + count // 8
    for turn in range(free_sweeps + _MOST_ROUNDS):
        if turn >= free_sweeps:
            spent += (count - size + 4) * count * count // 4
            size = _solve_signed(gram, count, work, factor, order, size)
        spent += count * count
        if _sweep(gram, count, work, turn >= 0) <= allowed:
            break
    return spent


@inlined
def padded(length: int) -> np.uintp:
    return np.uintp((length + LANES - 1) & -LANES)


@inlined
def pass_back(gram: Floats, k: int, work: Floats) -> None:
    """Add variable k's share to LATER."""
    coef, work[LATER, k] = work[COEF, k], 0.0
    if coef:
        for other in range(padded(k)):
            work[LATER, other] += coef * gram[k, other]


@helper
def _sweep(gram: Floats, count: int, work: Floats, moves: bool) -> float:
    """Renew the gradient, minimising over each variable in turn if it `moves`. Return the residual."""
    for k in range(count):
        pull = work[TARGET, k]
        for other in range(padded(k)):
            pull -= gram[k, other] * work[COEF, other]
        if moves:
            force = pull - work[LATER, k]
            excess = abs(force) - work[RADIUS, k]
            work[COEF, k] = math.copysign(excess / work[DIAGONAL, k], force) if excess > 0 else 0.0
        work[PULL, k] = pull - work[DIAGONAL, k] * work[COEF, k]
        pass_back(gram, k, work)
    total = 0.0
    for k in range(np.uintp(count)):
        coef, pull = work[COEF, k], work[PULL, k] - work[LATER, k]
        excess = (pull if coef > 0 else -pull if coef < 0 else abs(pull)) - work[RADIUS, k]
        total += excess * excess * work[METRIC, k] if (coef != 0) | (excess > 0) else 0.0
    return total


@inlined
def _solve_signed(gram: Floats, count: int, work: Floats, factor: Floats, order: Indices, size: int) -> int:
    """Minimise with the signs fixed, dropping each variable that reaches 0. Return the factor's size."""
    held, step = order[0], work[STEP]
    for _ in range(count):
        size = _update_factor(gram, count, work, factor, order, size)
        for place in range(size):
            k = held[place]
            step[place] = work[PULL, k] - work[LATER, k] - math.copysign(work[RADIUS, k], work[COEF, k])
        # Literal arguments would have these compiled a second time.
        solve_lower(factor, size, work, len(work) - 1, len(work))
        solve_upper(factor, size, step)
        distance, leaving = 1.0, -1
        for place in range(size):
            coef = work[COEF, held[place]]
            if work[RADIUS, held[place]] and coef * (coef + distance * step[place]) < 0:
                distance, leaving = -coef / step[place], place
        for place in range(size):
            k = held[place]
            work[COEF, k] = 0.0 if place == leaving else work[COEF, k] + distance * step[place]
        _sweep(gram, count, work, size < 0)
        if leaving < 0:
            break
    return size


@inlined
def _update_factor(gram: Floats, count: int, work: Floats, factor: Floats, order: Indices, size: int) -> int:
    """Make the factor hold the variables that are not 0."""
    held, places, n_kept = order[0], order[1], size - size
    for k in range(count):
        work[ABSENT, k] = work[COEF, k]
    for place in range(size):
        k = held[place]
        if work[COEF, k]:
            work[ABSENT, k], held[n_kept], places[n_kept] = 0.0, k, place
            n_kept += 1
        else:
            places[size - 1 - place + n_kept] = place
    if n_kept < size:
        delete(factor, size, places, n_kept)
    size = stop = n_kept
    for k in range(count):
        if work[ABSENT, k]:
            held[stop], work[FLOOR, stop] = k, 1e-16 * work[DIAGONAL, k]
            for place in range(stop):
                factor[stop, place] = gram[k, held[place]] if held[place] < k else gram[held[place], k]
            factor[stop, stop] = work[DIAGONAL, k]
            stop += 1
        if stop - size == 16 or (stop > size and k == count - 1):
            append(factor, size, stop, work[FLOOR])
            size = stop
    return size
