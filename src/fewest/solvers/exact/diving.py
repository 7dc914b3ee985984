"""The compiled depth-first search below one least-squares node.

Level d has d units in. Its candidates are a row of `units`, of which those before HEADS are each tried in
turn with the ones after them, and NEXT is the first that has not been.
"""

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import helper, kernel
from fewest.solvers.exact.pruning import RULED_OUT, TAIL, grow_tail, rate, relax, scan_pairs
from fewest.solvers.exact.schur import (
    EDGES,
    IDS,
    LEFT,
    PATH,
    PULL,
    SCORE,
    eliminate,
    gather,
    is_dependent,
    residual,
)

# The rows of `levels`. CHOSEN is the unit that the level took in, and N_ROWS the factor's rows with it. The
# level is bounded again once the arithmetic passes DUE.
CHOSEN, COUNT, NEXT, HEADS, N_ROWS, DUE, N_LEVELS = range(7)
# The entries of `ledger`. The first FORCED units are in. RELAXES and SINGLES, for no groups, are flags.
SIZE, FORCED, BUDGET, MOST_NODES, RELAXES, SINGLES, N_NODES, SPENT = range(8)
# Under this many columns, scanning all pairs costs less than a bound.
_FEW = 150


@kernel
def dive(
    gram: Floats,
    columns: Floats,
    facts: Floats,
    starts: Indices,
    ledger: Indices,
    slack: Floats,
    best: Floats,
    found: Indices,
    units: Indices,
    scores: Floats,
    levels: Indices,
    bounds: Floats,
    stored: Floats,
    guess: Floats,
    indices: Indices,
    rows: Floats,
    lines: Floats,
    basis: Floats,
) -> int:
    """Search until the budget ends, and return the deepest open level, or −1.

    A model that beats the worst of `best` takes its place, with its units in `found`. The cutoff is
    `slack[0]` × that value − `slack[1]`.
    """
    size, forced = ledger[SIZE], ledger[FORCED]
    # A literal 0 would have the callees compiled a second time.
    level: int = size - size
    while level >= 0:
        cutoff = slack[0] * best[_worst(best)] - slack[1]
        if levels[NEXT, level] >= levels[HEADS, level] or bounds[level] >= cutoff:
            level -= 1
            continue
        if ledger[SPENT] >= levels[DUE, level]:
            room, before = size - level, ledger[SPENT]
            relaxed = _narrow(
                gram,
                columns,
                facts,
                starts,
                ledger,
                level,
                cutoff,
                units,
                scores,
                levels,
                bounds,
                stored,
                guess,
                indices,
                rows,
                lines,
                basis,
            )
            count, n_rows = levels[COUNT, level], levels[N_ROWS, level]
            levels[HEADS, level], width = level < forced, indices[EDGES, count]
            if level >= forced:
                ledger[N_NODES] += 1
                if bounds[level] >= cutoff:
                    continue
                if count == 0 or (room == 1 and ledger[SINGLES]):
                    _try_models(
                        columns, facts, ledger, level, best, found, units, levels, indices, lines, basis
                    )
                    continue
                for place in range(count):
                    lines[SCORE, place] = 0.0
                rate(facts, count, indices, lines)
                if room == 2 and ledger[SINGLES]:
                    scan_pairs(gram, count, n_rows, best[_worst(best)], indices, rows, lines)
                    ledger[SPENT] += width * width * (n_rows + 12) // 16
                # Beside the relaxation, a long tail repays its cost only at the root.
                elif room > 1 and width < (_FEW if relaxed and level > 0 else 3 * columns.shape[1]):
                    bound, cost = grow_tail(
                        gram,
                        columns,
                        facts,
                        count,
                        n_rows,
                        cutoff,
                        level == forced,
                        indices,
                        rows,
                        lines,
                        basis,
                    )
                    bounds[level] = bound if bound > bounds[level] else bounds[level]
                    ledger[SPENT] += cost
                if not _arrange(level, room, relaxed, units, scores, levels, lines):
                    continue
            # What is left of a level is bounded again once its branches have cost as much as that does.
            levels[DUE, level] = 2 * ledger[SPENT] - before if room > 2 else 1 << 60
        _descend(level, size, level >= forced, units, scores, levels, bounds)
        level += 1
        if level > forced and (ledger[SPENT] > ledger[BUDGET] or ledger[N_NODES] >= ledger[MOST_NODES]):
            break
    return level


@helper
def _narrow(
    gram: Floats,
    columns: Floats,
    facts: Floats,
    starts: Indices,
    ledger: Indices,
    level: int,
    cutoff: float,
    units: Indices,
    scores: Floats,
    levels: Indices,
    bounds: Floats,
    stored: Floats,
    guess: Floats,
    indices: Indices,
    rows: Floats,
    lines: Floats,
    basis: Floats,
) -> bool:
    """Enter a level, and drop the candidates that are tried, dependent or ruled out by the relaxation.

    Say whether that was solved, and has left its `scores`.
    """
    first, room, relaxed = levels[NEXT, level], ledger[SIZE] - level, False
    count = levels[COUNT, level] - first
    for place in range(count):
        units[level, place] = units[level, first + place]
    while True:
        n_rows = _enter(
            gram, columns, facts, starts, level, count, units, levels, stored, indices, rows, lines, basis
        )
        width, n_dependent = indices[EDGES, count], 0
        ledger[SPENT] += (n_rows + 6) * (width + 8)
        if level < ledger[FORCED]:
            break
        for place in range(count):
            a = indices[EDGES, place]
            dependent = ledger[SINGLES] > 0 and is_dependent(columns, facts, a, n_rows, indices, lines, basis)
            lines[SCORE, place], n_dependent = RULED_OUT if dependent else 0.0, n_dependent + dependent
        ledger[SPENT] += n_dependent * (n_rows + 1) ** 2 * basis.shape[1] // 4
        if (
            ledger[RELAXES]
            and not (relaxed or n_dependent)
            and count > room > 1
            and (room > 2 or width > _FEW)
        ):
            bound, cost = relax(gram, count, room, n_rows, cutoff, guess, indices, rows, lines)
            bounds[level], relaxed = bound if bound > bounds[level] else bounds[level], True
            ledger[SPENT] += cost
            for place in range(count):
                scores[level, place] = lines[SCORE, place]
        kept = 0
        for place in range(count):
            units[level, kept], scores[level, kept] = units[level, place], scores[level, place]
            kept += lines[SCORE, place] != RULED_OUT
        if kept == count or bounds[level] >= cutoff:
            break
        count = kept
    levels[COUNT, level], levels[NEXT, level] = count, 0
    return relaxed


@helper
def _try_models(
    columns: Floats,
    facts: Floats,
    ledger: Indices,
    level: int,
    best: Floats,
    found: Indices,
    units: Indices,
    levels: Indices,
    indices: Indices,
    lines: Floats,
    basis: Floats,
) -> None:
    """The model with each candidate, or alone if there is none. Hopeful ones are fitted on the columns."""
    count, n_rows, worst = levels[COUNT, level], levels[N_ROWS, level], _worst(best)
    for place in range(count if count else 1):
        a, spare = indices[EDGES, place], lines[LEFT, indices[EDGES, count]] - best[worst]
        if not (spare > 0 and (count == 0 or lines[LEFT, a] * spare > lines[PULL, a] * lines[PULL, a])):
            indices[PATH, n_rows] = indices[IDS, a]
            value = residual(columns, facts, indices[PATH], n_rows + (count > 0), len(columns) - 1, basis)
            ledger[SPENT] += (n_rows + 2) ** 2 * basis.shape[1] // 4
            worst = _offer(value, level, units[level, place] if count else -1, levels, best, worst, found)


@helper
def _enter(
    gram: Floats,
    columns: Floats,
    facts: Floats,
    starts: Indices,
    level: int,
    count: int,
    units: Indices,
    levels: Indices,
    stored: Floats,
    indices: Indices,
    rows: Floats,
    lines: Floats,
    basis: Floats,
) -> int:
    """Lay out the level's own unit and its candidates, take that unit in, and return the factor's rows."""
    width = level - level
    for place in range(-1 if level else 0, count):
        unit = units[level, place] if place >= 0 else levels[CHOSEN, level]
        for column in range(starts[unit], starts[unit + 1]):
            indices[IDS, width] = column
            width += 1
        indices[EDGES, place + 1] = width
    if not level:
        indices[EDGES, 0] = 0
    known: int = levels[N_ROWS, level - 1] if level else 0
    n_rows: int = known
    indices[IDS, width] = len(gram) - 1
    gather(facts, stored, n_rows, width, indices[IDS], rows, lines)
    for a in range(indices[EDGES, 0]):
        n_rows = eliminate(gram, columns, facts, a, n_rows, width, indices, rows, lines, basis)
    for row in range(known, n_rows):
        for x in range(np.uintp(width + 1)):
            stored[row, np.uintp(indices[IDS, x])] = rows[row, x]
    levels[N_ROWS, level] = n_rows
    return n_rows


@helper
def _arrange(
    level: int, room: int, relaxed: bool, units: Indices, scores: Floats, levels: Indices, lines: Floats
) -> bool:
    """Move the tail to the end, count the heads, and say whether there are any."""
    count, n_heads = levels[COUNT, level], 0
    for place in range(count):
        if lines[SCORE, place] != TAIL:
            scores[level, n_heads] = scores[level, place] if relaxed else lines[SCORE, place]
            units[level, n_heads], units[level, place] = units[level, place], units[level, n_heads]
            n_heads += 1
    for place in range(n_heads, count):
        scores[level, place] = TAIL
    # A smaller model is never better than a full one that holds it.
    most = count - room + 1 if count > room else 1
    levels[HEADS, level] = n_heads if n_heads < most else most
    return n_heads > 0


@helper
def _descend(
    level: int, size: int, free: bool, units: Indices, scores: Floats, levels: Indices, bounds: Floats
) -> None:
    """Open the next level with the best head, or with the first if the choice is not `free`."""
    first = top = levels[NEXT, level]
    for place in range(first, levels[COUNT, level] if free else first):
        top = place if scores[level, place] > scores[level, top] else top
    below, count = level + 1, levels[COUNT, level] - first - 1 if level + 1 < size else 0
    levels[CHOSEN, below] = units[level, top]
    units[level, top], scores[level, top] = units[level, first], scores[level, first]
    for place in range(count):
        units[below, place] = units[level, first + 1 + place]
    levels[NEXT, level], bounds[below] = first + 1, bounds[level]
    levels[COUNT, below], levels[NEXT, below], levels[HEADS, below], levels[DUE, below] = count, 0, 1, 0


@helper
def _worst(best: Floats) -> int:
    worst = 0
    for place in range(len(best)):
        worst = place if best[place] > best[worst] else worst
    return worst


@helper
def _offer(
    value: float, level: int, last: int, levels: Indices, best: Floats, worst: int, found: Indices
) -> int:
    """Keep a model that is good enough, and return the place of the worst. A short one must beat all."""
    short = level + (last >= 0) < found.shape[1]
    for place in range(len(best)):
        if not value < (1 - 1e-12) * best[place] and (short or place == worst):
            return worst
    best[worst] = value
    for place in range(found.shape[1]):
        found[worst, place] = levels[CHOSEN, place + 1] if place < level else last if place == level else -1
    return _worst(best)
