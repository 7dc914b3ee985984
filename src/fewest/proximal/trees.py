"""Passes over a forest whose parents come before their children. An owner or parent of −1 means none.

Arrays over the nodes have a spare last entry, which that −1 reaches.
"""

import math

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest._kernels import helper, inlined, kernel


@kernel
def accumulate(parents: Indices, largest: bool, values: Floats) -> None:
    """Replace each node's value by the sum over its subtree, or the largest there."""
    for node in range(len(parents) - 1, -1, -1):
        above = values[parents[node]]
        values[parents[node]] = max(above, values[node]) if largest else above + values[node]


@kernel
def inherit(parents: Indices, marks: Indices) -> None:
    """Give each node whose mark is −1 that of its parent."""
    for node in range(len(parents)):
        if marks[node] < 0:
            marks[node] = marks[parents[node]]


@inlined
def _magnitude(vectors: Floats, row: int) -> float:
    total = 0.0
    for output in range(vectors.shape[1]):
        total += vectors[row, output] * vectors[row, output]
    return abs(vectors[row, 0]) if vectors.shape[1] == 1 else math.sqrt(total)


@kernel
def shrink_subtrees(
    parents: Indices,
    owners: Indices,
    weights: Floats,
    factors: Floats,
    v: Floats,
    step: float,
    result: Floats,
) -> None:
    """The prox under ℓ2 norms, which shrinks each subtree in turn from the leaves up."""
    for node in range(len(factors)):
        factors[node] = 0.0
    for row in range(len(v)):
        factors[owners[row]] += _magnitude(v, row) ** 2
    for node in range(len(parents) - 1, -1, -1):
        length = math.sqrt(factors[node])
        kept = max(length - step * weights[node], 0.0)
        factors[parents[node]] += kept * kept
        factors[node] = kept / length if kept > 0 else 0.0
    factors[-1] = 1.0
    for node in range(len(parents)):
        factors[node] *= factors[parents[node]]
    for row in range(len(v)):
        for output in range(v.shape[1]):
            result[row, output] = v[row, output] * factors[owners[row]] + 0.0


@helper
def _meld(keys: Floats, links: Indices, first: int, second: int) -> int:
    """Join two skew heaps, with the largest key on top."""
    if first < 0 or second < 0:
        return max(first, second)
    top, other = (first, second) if keys[first] >= keys[second] else (second, first)
    node = top
    while other >= 0:
        rest, links[node, 1] = links[node, 1], links[node, 0]
        if rest >= 0 and keys[rest] > keys[other]:
            rest, other = other, rest
        links[node, 0] = other
        node, other = other, rest
    return top


@kernel
def clip_subtrees(
    parents: Indices, owners: Indices, weights: Floats, levels: Floats, heaps: Indices, keys: Floats,
    links: Indices, v: Floats, step: float, result: Floats,
) -> None:  # fmt: skip
    """The prox under ℓ∞ norms, which clips each subtree in turn from the leaves up.

    A subtree's magnitudes wait in a heap, and those clipped together become one entry, so depth costs
    nothing. `links` holds each entry's two children and its count.
    """
    for node in range(len(heaps)):
        heaps[node] = -1
    for row in range(len(v)):
        keys[row], links[row, 0], links[row, 1], links[row, 2] = _magnitude(v, row), -1, -1, 1
        if keys[row] > 0 and owners[row] >= 0:
            heaps[owners[row]] = _meld(keys, links, heaps[owners[row]], row)
    for node in range(len(parents) - 1, -1, -1):
        top, taken, count, total, level = heaps[node], -1, 0, -step * weights[node], 0.0
        while top >= 0 and keys[top] > level:
            count, total, taken = count + links[top, 2], total + links[top, 2] * keys[top], top
            level, top = max(total / count, 0.0), _meld(keys, links, links[top, 0], links[top, 1])
        levels[node] = level
        if level > 0 and parents[node] >= 0:
            keys[taken], links[taken, 0], links[taken, 1], links[taken, 2] = level, top, -1, count
            heaps[parents[node]] = _meld(keys, links, heaps[parents[node]], taken)
    levels[-1] = math.inf
    for node in range(len(parents)):
        levels[node] = min(levels[node], levels[parents[node]])
    for row in range(len(v)):
        magnitude, level = _magnitude(v, row), levels[owners[row]]
        for output in range(v.shape[1]):
            own = v[row, output]
            result[row, output] = own if magnitude <= level else own / magnitude * level + 0.0


def best_subtree(parents: Indices, gains: Floats, k: int) -> Array:
    """A mask of at most k nodes that holds each one's parent, with the largest sum of gains."""
    count, k = len(parents), min(k, len(parents))
    sizes = np.ones(count + 1)
    accumulate(parents, False, sizes)
    order, depths = np.empty(count, dtype=np.intp), np.empty(count + 1, dtype=np.intp)
    _depth_first(parents, sizes.astype(np.intp), np.empty(count + 1, dtype=np.intp), depths, order)
    order = order[depths[order] < k]
    chosen = np.zeros(count + 1, dtype=bool)
    rows = np.zeros((min(int(depths.max()), k) + 4, k + 1))
    taken = np.zeros((len(order), k + 1), dtype=bool)
    _knapsack(order, depths, gains, rows, np.full(len(rows), -1), taken, chosen)
    return chosen


@kernel
def _depth_first(parents: Indices, sizes: Indices, vacant: Indices, depths: Indices, order: Indices) -> None:
    vacant[-1], depths[-1] = 0, -1
    for node in range(len(parents)):
        place = vacant[parents[node]]
        vacant[parents[node]] += sizes[node]
        order[place], vacant[node], depths[node] = node, place + 1, depths[parents[node]] + 1


@kernel
def _knapsack(
    order: Indices,
    depths: Indices,
    gains: Floats,
    rows: Floats,
    row_depths: Indices,
    taken: Array,
    chosen: Array,
) -> None:
    """In depth-first order a node is taken, or skipped with its subtree.

    Going backwards, a stack holds the best gain for each budget from the places that a skip can land on.
    """
    top, budget = 0, rows.shape[1] - 1
    for place in range(len(order) - 1, -1, -1):
        node, following = order[place], top
        while row_depths[top] > depths[node]:
            top -= 1
        skipped = top
        top += row_depths[top] < depths[node]
        for left in range(budget, 0, -1):
            gain = gains[node] + rows[following, left - 1]
            taken[place, left] = gain > rows[skipped, left]
            rows[top, left] = max(gain, rows[skipped, left])
        row_depths[top] = depths[node]
    deepest = 0
    for place in range(len(order)):
        node = order[place]
        if depths[node] <= deepest:
            chosen[node] = taken[place, budget]
            budget, deepest = budget - chosen[node], depths[node] + chosen[node]
