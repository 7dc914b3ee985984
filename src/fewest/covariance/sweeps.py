"""A compiled sweep of block ascent on log det W, over the box |W − S| ≤ radii.

The best row j of W is W β, where β is the lasso of variable j on the rest with W as their Gram matrix. Row j
of the precision matrix is then −β over the variance that is left, and 1 over it on the diagonal.
"""

import math

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest._kernels import helper, inlined, kernel
from fewest.covariance.regression import (
    COEF,
    DIAGONAL,
    LANES,
    METRIC,
    RADIUS,
    TARGET,
    padded,
    pass_back,
    regress,
)

# The rows of `lines`, which has a column for each variable. PRECISION is the precision matrix's diagonal.
FACTOR, PRECISION, RADII, FITTED, EXCESS, N_LINES = range(6)
# The entries of `ledger`. CHANGE sums the weighted squares of W's moves, and ALLOWED is the same measure of
# how inexact one row may be. OVERSHOOT lengthens each move by a share. A sweep returns early once it has
# SPENT its BUDGET, or sets FAULT.
ALLOWED, CHANGE, OVERSHOOT, BUDGET, SPENT, FAULT, N_LEDGER = range(7)
NO_ROOM, INDEFINITE = 1, 2
# Writing a column touches a line of the cache for each entry, so this many are written together.
_TILE = 16
_MOST_ROUNDS = 60
# A W in single precision keeps this far inside the box, so that rounding cannot take it out.
_SINGLE_ROUNDING = 6.1e-8


@kernel
def sweep(
    fitted: Array,
    block: Floats,
    first: int,
    weights: Floats,
    old_starts: Indices,
    old_members: Indices,
    old_values: Floats,
    starts: Indices,
    members: Indices,
    values: Floats,
    lines: Floats,
    gram: Floats,
    factor: Floats,
    work: Floats,
    order: Indices,
    ledger: Floats,
) -> int:
    """Update the rows of W from `first` on whose rows of S are `block`, and return the first not done.

    The lassos are sparse rows, old and new. `values` holds each coefficient, and under it its entry of S.
    """
    size, pending, j = len(fitted), first, first
    while j < first + len(block) and ledger[SPENT] <= ledger[BUDGET]:
        count, own = old_starts[j + 1] - old_starts[j], members[starts[j] :]
        if len(own) < size or count > len(gram):
            ledger[FAULT] = NO_ROOM
            break
        for k in range(count):
            own[k], work[COEF, k] = old_members[old_starts[j] + k], old_values[0, old_starts[j] + k]
        _fill_radii(fitted, block[j - first], j, weights, lines[FACTOR], lines[RADII])
        covariances = block[j - first]
        count = _solve_row(
            fitted, covariances, j, pending, own, count, lines, gram, factor, work, order, ledger
        )
        if ledger[FAULT]:
            break
        starts[j + 1] = starts[j]
        for k in range(count):
            if work[COEF, k]:
                place = starts[j + 1]
                members[place], values[0, place], values[1, place] = (
                    own[k],
                    work[COEF, k],
                    covariances[own[k]],
                )
                starts[j + 1] += 1
        for i in range(pending, j):
            fitted[i, j] = fitted[j, i]
        j += 1
        if j % _TILE == 0:
            _write_columns(fitted, pending, j)
            pending = j
    _write_columns(fitted, pending, j)
    return j


@kernel
def shrink(fitted: Array, block: Floats, first: int, weights: Floats, factors: Floats, radii: Floats) -> int:
    """Set some rows of W to the point of the box that is nearest 0, and count the entries that are not 0."""
    count = 0
    for j in range(first, first + len(block)):
        _fill_radii(fitted, block[j - first], j, weights, factors, radii)
        for i in range(np.uintp(len(radii))):
            excess = abs(block[j - first, i]) - radii[i]
            fitted[j, i] = math.copysign(excess, block[j - first, i]) if excess > 0 else 0.0
            count += excess > 0
    return count


@inlined
def _fill_radii(
    fitted: Array, covariances: Floats, j: int, weights: Floats, factors: Floats, radii: Floats
) -> None:
    own, margin = factors[j], _SINGLE_ROUNDING if fitted.itemsize == 4 else 0.0
    for i in range(np.uintp(len(radii))):
        radii[i] = factors[i] * own * (1 - margin)
    for i in range(np.uintp(weights.shape[1])):
        radii[i] = radii[i] * weights[j, i] if weights[j, i] < math.inf else math.inf
    if margin:
        for i in range(np.uintp(len(radii))):
            radii[i] -= margin * abs(covariances[i])


@helper
def _write_columns(fitted: Array, start: int, stop: int) -> None:
    for i in range(np.uintp(len(fitted))):
        if not start <= i < stop:
            for j in range(np.uintp(start), np.uintp(stop)):
                fitted[i, j] = fitted[j, i]


@inlined
def _solve_row(
    fitted: Array,
    covariances: Floats,
    j: int,
    pending: int,
    own: Indices,
    count: int,
    lines: Floats,
    gram: Floats,
    factor: Floats,
    work: Floats,
    order: Indices,
    ledger: Floats,
) -> int:
    """Grow the lasso's variables `own` until no other matters, write the row, and return their number."""
    size, known, left = len(fitted), 0, 1.0
    for _ in range(_MOST_ROUNDS):
        for k in range(known, count):
            i = own[k]
            # The columns that wait to be written are stale in this row.
            if not pending <= i < j:
                for column in range(np.uintp(pending), np.uintp(j)):
                    fitted[i, column] = fitted[column, i]
            for other in range(np.uintp(k & -LANES), padded(k)):
                gram[k, other] = 0.0
            for other in range(np.uintp(k)):
                gram[k, other] = fitted[i, np.uintp(own[other])]
            work[TARGET, k], work[DIAGONAL, k] = covariances[i], fitted[i, i]
            work[RADIUS, k], work[METRIC, k] = lines[RADII, i], lines[PRECISION, i]
            pass_back(gram, k, work)
        allowed = ledger[ALLOWED] / lines[PRECISION, j]
        ledger[SPENT] += regress(gram, count, allowed, work, factor, order) + (count + 8) * size
        combine(fitted, own, work[COEF], count, lines[FITTED])
        left = fitted[j, j]
        for k in range(count):
            left -= work[COEF, k] * lines[FITTED, own[k]]
        known, count = count, _admit(covariances, j, own, count, allowed, lines, work, len(gram))
        if count <= known:
            break
    if count < 0 or not left > 0:
        ledger[FAULT] = NO_ROOM if count < 0 else INDEFINITE
        return 0
    # Exactly on the box's face, so that the gap is of second order in what is left to do.
    for k in range(count):
        if work[COEF, k]:
            lines[FITTED, own[k]] = covariances[own[k]] - math.copysign(work[RADIUS, k], work[COEF, k])
    change, overshoot, diagonal = 0.0, ledger[OVERSHOOT], fitted[j, j]
    lines[FITTED, j], lines[RADII, j], lines[PRECISION, j] = diagonal, math.inf, 1 / left
    for i in range(np.uintp(size)):
        low, high = covariances[i] - lines[RADII, i], covariances[i] + lines[RADII, i]
        move = lines[FITTED, i] - fitted[j, i]
        change += move * move * lines[PRECISION, i]
        value = lines[FITTED, i] + overshoot * move
        # Entries fade with distance along the graph, and some processors are slow on subnormal numbers.
        value = value if abs(value) > 1e-30 else 0.0
        fitted[j, i] = low if value < low else high if value > high else value
    ledger[CHANGE] += change / left
    return count


@inlined
def combine(fitted: Array, members: Indices, coefs: Floats, count: int, row: Floats) -> None:
    """row ← a combination of W's rows. Four at a time save three stores in four."""
    for i in range(np.uintp(len(row))):
        row[i] = 0.0
    for k in range(0, count, 4):
        a, first = members[k], coefs[k]
        b, second = (members[k + 1], coefs[k + 1]) if k + 1 < count else (a, 0.0)
        c, third = (members[k + 2], coefs[k + 2]) if k + 2 < count else (a, 0.0)
        d, fourth = (members[k + 3], coefs[k + 3]) if k + 3 < count else (a, 0.0)
        for i in range(np.uintp(len(row))):
            row[i] += (
                first * fitted[a, i] + second * fitted[b, i] + third * fitted[c, i] + fourth * fitted[d, i]
            )


@inlined
def _admit(
    covariances: Floats,
    j: int,
    own: Indices,
    count: int,
    allowed: float,
    lines: Floats,
    work: Floats,
    room: int,
) -> int:
    """Add the variables furthest outside the box, if they matter. The new count is −1 if there is no room."""
    size, excesses = len(covariances), lines[EXCESS]
    for i in range(np.uintp(size)):
        excess = abs(lines[FITTED, i] - covariances[i]) - lines[RADII, i]
        excesses[i] = excess * excess * lines[PRECISION, i] if excess > 0 else 0.0
    excesses[j] = 0.0
    for k in range(count):
        excesses[own[k]] = 0.0
    total = 0.0
    for i in range(np.uintp(size)):
        total += excesses[i]
    if not total > allowed:
        return count
    stop, most = count, count + max(count, 16)
    for i in range(np.uintp(size)):
        own[stop] = i
        stop += excesses[i] > 0
    # Keep those above the mean, until few enough are left.
    while stop > most:
        mean, total, kept = total / (stop - count), 0.0, count
        for k in range(count, stop):
            own[kept], excess = own[k], excesses[own[k]]
            kept += excess > mean
            total += excess if excess > mean else 0.0
        stop = kept if count < kept < stop else most
    if stop > room:
        return -1
    for k in range(count, stop):
        work[COEF, k] = 0.0
    return stop
