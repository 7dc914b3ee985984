"""Compiled bounds for a least-squares node with `room` places left, in sums of squares.

Each sets a SCORE for the candidates, of which the highest is tried first. A score of −1 puts one in the tail:
no model under the cutoff has only such candidates. −2 rules it out of every such model.
"""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import helper
from fewest.solvers.exact.schur import (
    COEF,
    DOUBTFUL,
    EDGES,
    IDS,
    LEFT,
    MARK,
    PULL,
    ROW,
    SCORE,
    SLOPE,
    SLOT,
    TERM,
    TOP,
    eliminate,
    fetch,
)

TAIL, RULED_OUT = -1.0, -2.0
_MOST_PASSES = 50


@helper
def rate(facts: Floats, count: int, indices: Indices, lines: Floats) -> int:
    """Score the candidates outside the tail by their columns' gains, and return the weakest."""
    weakest = -1
    for unit in range(count):
        if lines[SCORE, unit] != TAIL:
            gain = 0.0
            for a in range(indices[EDGES, unit], indices[EDGES, unit + 1]):
                gain += (
                    lines[PULL, a] * lines[PULL, a] / (abs(lines[LEFT, a]) + facts[DOUBTFUL, indices[IDS, a]])
                )
            lines[SCORE, unit] = gain if gain >= 0 else 0.0
            weakest = unit if weakest < 0 or gain < lines[SCORE, weakest] else weakest
    return weakest


@helper
def grow_tail(
    gram: Floats,
    columns: Floats,
    facts: Floats,
    count: int,
    n_rows: int,
    cutoff: float,
    thorough: bool,
    indices: Indices,
    rows: Floats,
    lines: Floats,
    basis: Floats,
) -> tuple[float, int]:
    """Fit the weakest candidates all together, for as long as that stays above the cutoff.

    Return the arithmetic, after a bound from fitting them all, which only a `thorough` call goes on to.
    """
    width, first_row, reached = indices[EDGES, count], n_rows, 0
    for unit in range(count):
        indices[MARK, unit] = 0
    for turn in range(count):
        above = lines[LEFT, width] >= cutoff
        unit = rate(facts, count, indices, lines) if above else 0
        while indices[MARK, unit]:
            unit += 1
        start, stop = indices[EDGES, unit], indices[EDGES, unit + 1]
        if n_rows + stop - start >= len(rows) or not (above or (thorough and lines[LEFT, width] > 0)):
            break
        for a in range(start, stop):
            n_rows = eliminate(gram, columns, facts, a, n_rows, width, indices, rows, lines, basis)
        lines[SCORE, unit] = TAIL if lines[LEFT, width] >= cutoff else lines[SCORE, unit]
        indices[MARK, unit], reached = 1, turn + 1
    return lines[LEFT, width] if reached == count else 0.0, (n_rows - first_row + 1) * (width + 16) * (
        n_rows + 40
    ) // 8


@helper
def scan_pairs(
    gram: Floats, count: int, n_rows: int, cutoff: float, indices: Indices, rows: Floats, lines: Floats
) -> None:
    """With two places for single columns, put those in the tail that no later one takes under the cutoff."""
    first, width = indices[EDGES, 0], indices[EDGES, count]
    for a in range(first, width):
        fetch(gram, rows, n_rows, indices[IDS], a, a + 1, width, lines[ROW])
        inverse, n_safe = 1 / lines[LEFT, a], 0
        coef = lines[PULL, a] * inverse
        spare = lines[LEFT, width] - coef * lines[PULL, a] - cutoff
        for x in range(np.uintp(a + 1), np.uintp(width)):
            pull = lines[PULL, x] - coef * lines[ROW, x]
            n_safe += (lines[LEFT, x] - inverse * lines[ROW, x] * lines[ROW, x]) * spare > pull * pull
        safe = n_safe == width - a - 1 and spare > 0 and inverse > 0
        lines[SCORE, a - first] = TAIL if safe else lines[SCORE, a - first]


@helper
def relax(
    gram: Floats,
    count: int,
    room: int,
    n_rows: int,
    cutoff: float,
    guess: Floats,
    indices: Indices,
    rows: Floats,
    lines: Floats,
) -> tuple[float, int]:
    """The perspective bound and its arithmetic, where the candidates' Gram matrix is Q + I with Q ⪰ 0.

    For any w and g = PULL − Q w, it is the node's value − wᵀQw − the `room` largest of the candidates' ‖g‖².
    Coordinate descent on the relaxed problem makes it tight, from `guess`, which it updates.
    """
    first, width, n_cached, spent = indices[EDGES, 0], indices[EDGES, count], n_rows, 0
    for a in range(first, width):
        lines[COEF, a], lines[SLOPE, a], indices[SLOT, a] = 0.0, lines[PULL, a], -1
    for unit in range(count):
        lines[SCORE, unit], indices[MARK, unit] = 0.0, 0
    # A candidate that fills a place pays ‖w‖². The rest share the places left, and pay (Σ ‖w‖)² / those.
    shared, places, bound = 0.0, room, -math.inf
    for turn in range(_MOST_PASSES):
        for unit in range(count):
            start, stop = indices[EDGES, unit], indices[EDGES, unit + 1]
            bend = force = 0.0
            for a in range(start, stop):
                bend += lines[LEFT, a] - 1
            for a in range(start, stop):
                lines[ROW, a] = lines[SLOPE, a] + bend * lines[COEF, a] if turn else guess[indices[IDS, a]]
                force += lines[ROW, a] * lines[ROW, a]
            if not lines[SCORE, unit]:
                full = indices[SLOT, start] < 0 and n_cached + stop - start > len(rows)
                if full or not force * places * places > (shared * shared if turn else 0.0):
                    continue
            places += indices[MARK, unit]
            shared, force = shared - (0.0 if indices[MARK, unit] else lines[SCORE, unit]), math.sqrt(force)
            size = (force - shared / places) / (bend + 1 / places) if turn else force
            fills = turn > 0 and size * (places - 1) > shared
            size = force / (bend + 1) if fills else size if size > 0 else 0.0
            lines[SCORE, unit], indices[MARK, unit] = size, fills
            shared, places = shared + (0.0 if fills else size), places - fills
            for a in range(start, stop):
                if indices[SLOT, a] < 0:
                    fetch(gram, rows, n_rows, indices[IDS], a, first, width, rows[n_cached])
                    rows[n_cached, a] -= 1.0
                    indices[SLOT, a], n_cached, spent = n_cached, n_cached + 1, spent + 2 * width
                coef, slot = lines[ROW, a] * size / force if size else 0.0, indices[SLOT, a]
                change, lines[COEF, a], spent = coef - lines[COEF, a], coef, spent + 20 + width // 6
                for x in range(np.uintp(first), np.uintp(width)):
                    lines[SLOPE, x] -= change * rows[slot, x]
        bound, value = _dual(count, room, indices, lines)
        value, spent = value + shared * shared / places, spent + 6 * width
        if not bound < cutoff or (turn > 1 and value < cutoff and value - bound < 0.2 * (cutoff - bound)):
            break
    for a in range(first, width):
        guess[indices[IDS, a]] = lines[COEF, a] if bound > -math.inf else 0.0
    for unit in range(count):
        # Forcing a candidate in puts its term in place of the least that counts.
        out = bound + lines[TOP, room - 1] - lines[TERM, unit] >= cutoff
        score = lines[SCORE, unit] + 1e-9 * math.sqrt(lines[TERM, unit])
        lines[SCORE, unit] = RULED_OUT if out else score if score >= 0 else 0.0
    return bound, spent


@helper
def _dual(count: int, room: int, indices: Indices, lines: Floats) -> tuple[float, float]:
    """The bound, and the relaxed objective but for the shared places."""
    bound = value = lines[LEFT, indices[EDGES, count]]
    for place in range(room):
        lines[TOP, place] = 0.0
    for unit in range(count):
        term = 0.0
        for a in range(indices[EDGES, unit], indices[EDGES, unit + 1]):
            term += lines[SLOPE, a] * lines[SLOPE, a]
            bound -= lines[COEF, a] * (lines[PULL, a] - lines[SLOPE, a])
            value -= lines[COEF, a] * (
                lines[PULL, a] + lines[SLOPE, a] - indices[MARK, unit] * lines[COEF, a]
            )
        lines[TERM, unit], place = term, room
        while place and term > lines[TOP, place - 1]:
            lines[TOP, place], place = lines[TOP, place - 1], place - 1
        lines[TOP, place] = term
    for place in range(room):
        bound -= lines[TOP, place]
    return bound, value
