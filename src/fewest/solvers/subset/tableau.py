"""Compiled search over subsets of a quadratic model, with every move scored exactly.

The model is −descent · Δ + ½ Δᵀ G Δ, where Δ is the change from the coefficients `origin`. Measuring from
the present fit, and not from zero, keeps the precision relative to the loss that is left.

Columns enter and leave in *units*: single features, or groups. For the columns S in the model, let
H = (G_SS)⁻¹. The tableau holds these rows of G swept on S:

    row            at a column j outside S                          at a column j in S
    CORRELATION    cⱼ, its correlation with the residual            wⱼ, its coefficient
    SCHUR          dⱼ, its squared norm outside the span of S       −Hⱼⱼ
    MEMBER + r     Bᵢⱼ = (H G_Sj)ᵢ, for i the r-th column of S      −Hᵢⱼ

In twice the objective, adding j gains cⱼ²/dⱼ and dropping i costs wᵢ²/Hᵢᵢ. After that drop, adding j gains
(cⱼ + Bᵢⱼ wᵢ/Hᵢᵢ)² / (dⱼ + Bᵢⱼ²/Hᵢᵢ). A move is one sweep, which is a rank-one update of these rows.
"""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import helper, kernel

# Rows of the tableau. It has one column more than G, where the first row holds the model's value.
CORRELATION, SCHUR, MEMBER = 0, 1, 2
# Entries of `members`: the number of columns and of free units, then the column of each member row.
N_COLUMNS, N_UNITS = 0, 1
# Rows of `scratch`.
PIVOT, SCORE, SLOT, FLOOR, BARRED, HELD, QUEUE = 0, 1, 2, 3, 4, 5, 6
N_SCRATCH = 7
# Rows of `blocks`: each group's triangle of G and of the Schur complement, and two Cholesky factors.
_GRAM, _PRESENT, _PRESENT_ROOT, _SWAPPED_ROOT = 0, 1, 2, 3

#: A column is collinear with the model when this share of its squared norm, or less, lies outside it.
COLLINEAR = 1e-13
# Dropping a column with a variance inflation above this costs enough digits to call for a fresh tableau.
_SHAKY = 1e5
# A swap must win back this much more than the drop costs, or the difference may be rounding.
_PREMIUM = 1.0 + 1e-11
_NEVER = -np.inf


def group_workspace(width: int, longest: int) -> Floats:
    """The buffer `work`, for scoring `width` columns in groups of up to `longest`."""
    return np.empty((longest + 1, width + 1 + longest))


def group_blocks(triangles: Floats) -> Floats:
    """The buffer `blocks`, from the groups' triangles of G."""
    return np.tile(triangles, (4, 1))


@helper
def _drop_group(
    table: Floats, members: Indices, owners: Indices, slot: int, work: Floats
) -> tuple[int, float]:
    """What dropping the unit `slot` would do: its number of columns, and its cost.

    With H_gg = LLᵀ and [M, u] = L⁻¹ [B_g, w_g], the drop adds MᵀM to the Schur complement and Mᵀu to c.
    The first rows of `work` receive [M, u, L], and its last row the new c.
    """
    width = table.shape[1] - 1
    factor, last = width + 1, len(work) - 1
    for column in range(width):
        work[last, column] = table[CORRELATION, column]
    n_rows, cost = 0, 0.0
    for row in range(MEMBER, MEMBER + members[N_COLUMNS]):
        if owners[members[row]] != slot:
            continue
        for column in range(width):
            work[n_rows, column] = table[row, column]
        work[n_rows, width] = table[CORRELATION, members[row]]
        head = -table[row, members[row]]
        earlier = 0
        for other in range(MEMBER, row):
            if owners[members[other]] == slot:
                entry = -table[row, members[other]]
                for inner in range(earlier):
                    entry -= work[n_rows, factor + inner] * work[earlier, factor + inner]
                entry *= work[earlier, factor + earlier]
                work[n_rows, factor + earlier] = entry
                head -= entry * entry
                for column in range(width + 1):
                    work[n_rows, column] -= entry * work[earlier, column]
                earlier += 1
        inverse_root = 1.0 / math.sqrt(head) if head > 0 else 0.0
        work[n_rows, factor + n_rows] = inverse_root
        pull = work[n_rows, width] = work[n_rows, width] * inverse_root
        for column in range(width):
            work[n_rows, column] *= inverse_root
            work[last, column] += pull * work[n_rows, column]
        cost += pull * pull * _PREMIUM
        n_rows += 1
    return n_rows, cost


@helper
def _score_groups(
    table: Floats,
    members: Indices,
    gram: Floats,
    starts: Indices,
    owners: Indices,
    n_fixed: int,
    scratch: Floats,
    blocks: Floats,
    work: Floats,
    swap: bool,
    relative: bool,
) -> None:
    """`score` for groups. A group's gain is ‖K⁻¹c‖², where KKᵀ is its block of the Schur complement."""
    end, last = MEMBER + members[N_COLUMNS], len(work) - 1
    position = 0
    for unit in range(len(starts) - 1):
        for a in range(starts[unit], starts[unit + 1]):
            for b in range(starts[unit], a + 1):
                entry = blocks[_GRAM, position]
                for row in range(MEMBER, end):
                    entry -= table[row, a] * gram[members[row], b]
                blocks[_PRESENT, position] = entry
                position += 1

    # The first turn drops nothing. It scores additions, and leaves each group's present K.
    for row in range(MEMBER - 1, end if swap else MEMBER):
        slot = owners[members[row]] if row >= MEMBER else -1
        seen = 0 <= slot < n_fixed
        for other in range(MEMBER, row):
            seen |= owners[members[other]] == slot
        if seen:
            continue
        n_rows, cost = _drop_group(table, members, owners, slot, work)
        subtract, divide = (0.0, 1.0 / cost) if relative and cost > 0 else (cost, 1.0)
        begin = 0
        for unit in range(len(starts) - 1):
            first, size = starts[unit], starts[unit + 1] - starts[unit]
            # A drop only enlarges the block, so the present K bounds the gain, and rules most swaps out.
            for attempt in range(0 if slot >= 0 else 1, 2):
                kind = _SWAPPED_ROOT if attempt == 1 and slot >= 0 else _PRESENT_ROOT
                gain, here, collinear = 0.0, begin, False
                for a in range(size):
                    correlation, there = work[last, first + a], begin
                    for b in range(a + 1):
                        if attempt == 1:
                            entry = blocks[_PRESENT, here + b]
                            for inner in range(n_rows):
                                entry += work[inner, first + a] * work[inner, first + b]
                            for inner in range(b):
                                entry -= blocks[kind, here + inner] * blocks[kind, there + inner]
                            # The diagonal holds reciprocals, and 0 for a collinear column.
                            if b < a:
                                blocks[kind, here + b] = entry * blocks[kind, there + b]
                            elif entry > scratch[FLOOR, first + a]:
                                blocks[kind, here + a] = 1.0 / math.sqrt(entry)
                            else:
                                blocks[kind, here + a] = 0.0
                            there += b + 1
                        if b < a:
                            correlation -= blocks[kind, here + b] * scratch[PIVOT, b]
                    scratch[PIVOT, a] = correlation * blocks[kind, here + a]
                    gain += scratch[PIVOT, a] * scratch[PIVOT, a]
                    collinear |= blocks[kind, here + a] == 0
                    here += a + 1
                value = (gain - subtract) * divide
                if not value > scratch[SCORE, unit] and not collinear:
                    break
                if attempt == 1 and swap == (slot >= 0) and value > scratch[SCORE, unit]:
                    scratch[SCORE, unit], scratch[SLOT, unit] = value, slot
            begin += size * (size + 1) // 2


@kernel
def score(
    table: Floats,
    members: Indices,
    gram: Floats,
    starts: Indices,
    owners: Indices,
    n_fixed: int,
    scratch: Floats,
    blocks: Floats | None,
    work: Floats,
    swap: bool,
    relative: bool,
) -> None:
    """Score each outside unit by its best swap, or by adding it. `blocks` is None without groups.

    A score is twice the fall in the objective or, if `relative`, the share of the member's worth won back.
    """
    for unit in range(len(starts) - 1):
        scratch[SCORE, unit] = _NEVER
    n_turns = members[N_COLUMNS] if swap else 1
    if blocks is not None:
        _score_groups(table, members, gram, starts, owners, n_fixed, scratch, blocks, work, swap, relative)
        n_turns = 0
    for row in range(MEMBER, MEMBER + n_turns):
        slot = owners[members[row]] if swap else -1
        if swap and slot < n_fixed:
            continue
        # Adding is swapping for a member that is worth nothing and explains nothing.
        source = row if swap else SCHUR
        inverse = -1.0 / table[SCHUR, members[row]] if swap else 0.0
        coef = table[CORRELATION, members[row]] if swap else 0.0
        cost = coef * inverse * coef * _PREMIUM
        subtract, divide = (0.0, 1.0 / cost) if relative and cost > 0 else (cost, 1.0)
        for column in range(gram.shape[1]):
            share = table[source, column] * inverse
            correlation = table[CORRELATION, column] + share * coef
            schur = table[SCHUR, column] + share * table[source, column]
            value = (correlation * correlation / schur - subtract) * divide
            # Loading both before the test is what lets the compiler vectorise this loop.
            old_value, old_slot = scratch[SCORE, column], scratch[SLOT, column]
            better = (value > old_value) & (schur > scratch[FLOOR, column])
            scratch[SCORE, column] = value if better else old_value
            scratch[SLOT, column] = slot * 1.0 if better else old_slot
    for row in range(MEMBER, MEMBER + members[N_COLUMNS]):
        scratch[SCORE, owners[members[row]]] = _NEVER


@kernel
def move(
    table: Floats,
    members: Indices,
    gram: Floats,
    starts: Indices,
    n_fixed: int,
    scratch: Floats,
    unit: int,
    enter: bool,
) -> bool:
    """Sweep a unit's columns in or out, passing over collinear ones. Says whether one was nearly so."""
    width = gram.shape[1]
    shaky = False
    before = members[N_COLUMNS]
    for column in range(starts[unit], starts[unit + 1]):
        end = MEMBER + members[N_COLUMNS]
        head = table[SCHUR, column]
        if enter:
            if not head > scratch[FLOOR, column]:
                continue
            for j in range(width):
                scratch[PIVOT, j] = gram[column, j]
            for row in range(MEMBER, end):
                entry = gram[column, members[row]]
                for j in range(width):
                    scratch[PIVOT, j] -= entry * table[row, j]
            for row in range(MEMBER, end):
                scratch[PIVOT, members[row]] = table[row, column]
            members[end] = column
            members[N_COLUMNS] += 1
        else:
            found = MEMBER
            while found < end and members[found] != column:
                found += 1
            if found == end:
                continue
            end -= 1
            for j in range(width):
                scratch[PIVOT, j] = table[found, j]
                table[found, j] = table[end, j]
            members[found] = members[end]
            members[N_COLUMNS] -= 1
        inverse = 1.0 / head
        shaky |= not 0 < (inverse if enter else -head) * gram[column, column] < _SHAKY
        table[CORRELATION, width] -= 0.5 * table[CORRELATION, column] * inverse * table[CORRELATION, column]
        for row in range(end):
            if row != SCHUR:
                ratio = table[row, column] * inverse
                for j in range(width):
                    table[row, j] -= ratio * scratch[PIVOT, j]
                table[row, column] = ratio if enter else -ratio
        # After a drop, row `end` is spare.
        for j in range(width):
            table[end, j] = scratch[PIVOT, j] * inverse
            table[SCHUR, j] -= scratch[PIVOT, j] * table[end, j]
        table[SCHUR, column] = table[end, column] = -inverse
    if unit >= n_fixed and members[N_COLUMNS] != before:
        members[N_UNITS] += 1 if enter else -1
    return shaky


@kernel
def search(
    gram: Floats,
    descent: Floats,
    origin: Floats,
    starts: Indices,
    owners: Indices,
    n_fixed: int,
    barred: Floats,
    size: int,
    patience: int,
    n_trials: int,
    seed: int,
    tolerance: float,
    floor: float,
    tables: Floats,
    memberships: Indices,
    scratch: Floats,
    blocks: Floats | None,
    work: Floats,
    stop: Indices,
    found: Floats,
) -> None:
    """Minimise the model over subsets of at most `size` free units, beside the first `n_fixed` units.

    From the origin's subset, add and swap units while that helps. Then escape: drop a few units, regrow
    without them, and descend again. End when `patience` escapes in a row fail, when five times as many
    have been made, or when the value is down to `floor`.

    Each row of `found` receives coefficients and then their value: first the best subset, then the origin's
    `n_trials` best swaps whether they help or not, then the best other subsets met on the way.

    It is one loop that calls each helper once, because every call site is compiled anew.
    """
    width, n_units = len(gram), len(starts) - 1
    table, members = tables[0], memberships[0]
    end = MEMBER
    for column in range(width):
        scratch[FLOOR, column] = COLLINEAR * gram[column, column]
        scratch[BARRED, column] = 0.0
        if column < n_fixed or origin[column] != 0:
            members[end] = column
            end += 1
    members[N_COLUMNS] = end - MEMBER
    best, swing, trust = np.inf, 0.0, 1e-6
    stale, fresh = True, False  # The tableau must be rebuilt from G. It has not moved since it was.
    tried = tried_slot = -1  # The trial swap that is in place.
    to_drop = n_tried = failures = escapes = moves = 0
    ban = 1  # Units whose BARRED entry equals this may not enter, so raising it frees them all.
    banned = wild = False
    random = seed % 2147483646 + 1
    for _ in range(4 * (size + n_trials) + (5 * patience + 1) * (50 * size + 200)):
        value = table[CORRELATION, width]
        full = members[N_UNITS] >= size
        leaving = entering = report = -1
        n_entering = 0
        settled = False
        if stale:
            n_entering = _reset(table, members, gram, descent, origin, owners, scratch)
        elif tried >= 0:
            leaving, entering, report, tried = tried, tried_slot, n_tried, -1
        elif to_drop > 0 and members[N_UNITS] > 0:
            to_drop -= 1
            random = random * 48271 % 2147483647
            leaving = owners[_weaker_of_two(table, members, n_fixed, random)]
            scratch[BARRED, leaving], banned = ban, True
        elif (
            stop[0] == 0
            and moves < 20 * size + 100
            and value > floor
            and (fresh or math.fabs(value - best) > tolerance)
        ):
            relative = size < 0  # Never, but a literal False would compile `score` a second time.
            score(table, members, gram, starts, owners, n_fixed, scratch, blocks, work, full, relative)
            trying = full and n_tried < n_trials
            top = _NEVER if trying else 2.0 * tolerance
            for unit in range(n_fixed, n_units):
                if scratch[SCORE, unit] > top and scratch[BARRED, unit] != ban and barred[unit] == 0:
                    # Scores that differ only by rounding are ties, and go to the first unit.
                    entering, top = unit, scratch[SCORE, unit]
                    top += 1e-9 * math.fabs(top) + tolerance
            if wild and not full:
                random = random * 48271 % 2147483647
                unit = n_fixed + random % (n_units - n_fixed)
                if scratch[SCORE, unit] > 0 and scratch[BARRED, unit] != ban and barred[unit] == 0:
                    entering = unit
                wild = False
            if trying:
                n_tried += 1
            elif full:
                report = _place_among_others(found, n_trials + 1, value, tolerance)
            if entering < 0:
                settled = not trying
            else:
                leaving = int(scratch[SLOT, entering])
                if trying:
                    tried, tried_slot, scratch[BARRED, entering], banned = entering, leaving, ban, True
                else:
                    moves += 1
        else:
            settled = True

        # Rounding grows with the largest value passed through, and without bound near collinearity.
        # A gain that it could explain needs a rebuild.
        swing = math.fabs(value) if fresh or math.fabs(value) > swing else swing
        improved = settled and not banned and value < best - tolerance
        trusted = fresh or value < best - trust * swing
        if improved and trusted:
            report = 0
        if report >= 0:
            for column in range(width):
                found[report, column] = 0.0
            for row in range(MEMBER, MEMBER + members[N_COLUMNS]):
                found[report, members[row]] = table[CORRELATION, members[row]]
            found[report, width] = value

        if not settled:
            if entering >= 0:
                scratch[QUEUE, 0], n_entering = entering, 1
            fresh, stale = stale, False
            for position in range(-1 if leaving >= 0 else 0, n_entering):
                unit = leaving if position < 0 else int(scratch[QUEUE, position])
                if move(table, members, gram, starts, n_fixed, scratch, unit, position >= 0):
                    stale, trust = stale or position < 0, np.inf
            if fresh:
                stale = _add_origin(table, members, scratch)
        elif banned:
            ban, banned = ban + 1, False
        elif improved and not trusted:
            stale = True
        else:
            # Save the tableau if it is the best, and otherwise go back to the best.
            best, failures, source = (value, 0, 0) if improved else (best, failures + 1, 1)
            for row in range(MEMBER + memberships[source, N_COLUMNS]):
                memberships[1 - source, row] = memberships[source, row]
                for column in range(width + 1):
                    tables[1 - source, row, column] = tables[source, row, column]
            escapes += 1
            if failures >= patience or escapes > 5 * patience or best <= floor:
                return
            if members[N_UNITS] == 0 or stop[0] != 0:
                return
            random = random * 48271 % 2147483647
            # Greedy regrowth has few outcomes, so every other escape starts it from a random unit.
            wild = escapes % 2 == 0
            deepest = 4 + size // 8 if size < 48 else 10
            to_drop, moves = 1 + random % (members[N_UNITS] if members[N_UNITS] < deepest else deepest), 0


@helper
def _reset(
    table: Floats,
    members: Indices,
    gram: Floats,
    descent: Floats,
    origin: Floats,
    owners: Indices,
    scratch: Floats,
) -> int:
    """Empty the tableau, queue its members to enter again, and count them."""
    count: int = members[N_COLUMNS]
    width = len(gram)
    table[CORRELATION, width] = 0.0
    for column in range(width):
        table[CORRELATION, column], table[SCHUR, column] = descent[column], gram[column, column]
        scratch[HELD, column] = 0.0
    for position in range(count):
        member = members[MEMBER + position]
        scratch[HELD, member], scratch[QUEUE, position] = origin[member], owners[member]
    # Move the origin's other coefficients to zero.
    for column in range(width):
        coef = origin[column] - scratch[HELD, column]
        if coef != 0:
            table[CORRELATION, width] += coef * (
                table[CORRELATION, column] + 0.5 * coef * gram[column, column]
            )
            for j in range(width):
                table[CORRELATION, j] += coef * gram[column, j]
    members[N_COLUMNS] = members[N_UNITS] = 0
    return count


@helper
def _add_origin(table: Floats, members: Indices, scratch: Floats) -> bool:
    """Turn changes into coefficients. Says whether a column of the origin was lost as collinear."""
    for row in range(MEMBER, MEMBER + members[N_COLUMNS]):
        table[CORRELATION, members[row]] += scratch[HELD, members[row]]
        scratch[HELD, members[row]] = 0.0
    lost = False
    for column in range(scratch.shape[1]):
        lost |= scratch[HELD, column] != 0
    return lost


@helper
def _weaker_of_two(table: Floats, members: Indices, n_fixed: int, random: int) -> int:
    """Of two free member columns drawn at random, the one that costs less to drop."""
    weaker, least, draws = 0, np.inf, 0
    while draws < 2:
        random = random * 16807 % 2147483647
        member = members[MEMBER + random % members[N_COLUMNS]]
        if member >= n_fixed:
            draws += 1
            cost = -table[CORRELATION, member] / table[SCHUR, member] * table[CORRELATION, member]
            if not cost >= least:
                weaker, least = member, cost
    return weaker


@helper
def _place_among_others(found: Floats, first: int, value: float, tolerance: float) -> int:
    """The row from `first` on that a subset should replace, or −1. Subsets are told apart by their value."""
    place, worst = -1, value
    for row in range(1, len(found)):
        if math.fabs(found[row, -1] - value) <= tolerance:
            return -1
        if row >= first and found[row, -1] > worst:
            place, worst = row, found[row, -1]
    return place
