"""The graph falls into the connected components of |S| > radii, which are solved apart."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import inlined, kernel
from fewest.covariance.correlations import Correlations
from fewest.covariance.problem import GraphProblem, Radii
from fewest.solvers.base import Settings

# Small components are solved together up to this size, since each call costs the same.
_BUNDLE = 128


def find_components(
    problem: GraphProblem, alphas: Sequence[float], settings: Settings
) -> tuple[Indices, Floats]:
    """From one pass over S, a row of labels for each of the falling `alphas`, and each variable's peak.

    The peak is the largest |S| / radius, at α = 1, in its pairs with later variables.
    """
    size, radii = problem.size, problem.radii
    labels, peaks = np.arange(size)[None].repeat(len(alphas), axis=0), np.zeros(size)
    levels, inverses, ratios = np.array(alphas, dtype=np.float64), 1 / radii.factors, np.empty(size)
    for start, stop in problem.correlations.spans():
        settings.progress(None)
        # Whole rows cost nothing where S is held, and need no copy.
        block = problem.correlations.rows(start, stop, 0 if problem.correlations.held else start)
        _join(np.ascontiguousarray(block), start, inverses, radii.weights, levels, labels, peaks, ratios)
    return labels, peaks


def entry_strengths(correlations: Correlations, radii: Radii, settings: Settings) -> tuple[float, float]:
    """The α under which some penalised pair has |S| > radius, and a typical variable's closest pair has."""
    top = 0.0
    closest: list[float] = []
    for start, stop, sizes in correlations.magnitudes():
        settings.progress(None)
        ratios = sizes / (radii.factors * radii.factors[start:stop, None])
        if radii.weights.size:
            ratios /= np.where(radii.weights[start:stop] > 0, radii.weights[start:stop], np.inf)
            sizes *= ratios > 0
        own = ratios[np.arange(stop - start), sizes.argmax(axis=1)]
        top, closest = max(top, float(ratios.max())), closest + own[own > 0].tolist()
    return (top, float(np.median(closest))) if closest else (1.0, 1.0)


def bundles(labels: Indices) -> Iterator[Indices]:
    """The variables that have an edge, sorted, in sets of whole components."""
    sizes = np.bincount(labels)[labels]
    order = np.lexsort((labels, sizes))[np.count_nonzero(sizes == 1) :]
    edges, ordered = [0], labels[order]
    for start, stop in pairwise([0, *((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist(), len(order)]):
        if stop - edges[-1] > _BUNDLE and start > edges[-1]:
            edges.append(start)
    return (np.sort(order[start:stop]) for start, stop in pairwise([*edges, len(order)]) if stop > start)


@kernel
def _join(
    block: Floats,
    start: int,
    inverses: Floats,
    weights: Floats,
    alphas: Floats,
    labels: Indices,
    peaks: Floats,
    ratios: Floats,
) -> None:
    """Join the ends of each edge in some rows of S, of which `block` holds the last columns."""
    size, lowest = len(inverses), alphas[len(alphas) - 1]
    skipped = np.uintp(size - block.shape[1])
    for j in range(start, start + len(block)):
        later = range(np.uintp(j + 1), np.uintp(size))
        for i in later:
            ratios[i] = abs(block[j - start, i - skipped]) * inverses[i] * inverses[j]
        for i in range(np.uintp(j + 1), np.uintp(weights.shape[1])):
            ratios[i] /= weights[j, i]
        # Nothing under both the peak and the last α matters, and that is nearly everything.
        floor = 0.0
        for i in later:
            ratio = ratios[i]
            if ratio > floor:
                peaks[j] = ratio if ratio > peaks[j] else peaks[j]
                floor, level = peaks[j] if peaks[j] < lowest else lowest, len(alphas)
                while level and ratio > alphas[level - 1]:
                    level -= 1
                # Ends that are joined at one α are joined at all the weaker ones.
                while level < len(alphas):
                    first, second = _root(labels, level, j), _root(labels, level, labels[level, i])
                    labels[level, first if first > second else second] = first if first < second else second
                    level = len(alphas) if first == second else level + 1
    if start + len(block) == size:
        for level in range(len(alphas)):
            for j in range(size):
                labels[level, j] = labels[level, labels[level, j]]


@inlined
def _root(parents: Indices, level: int, node: int) -> int:
    while parents[level, node] != node:
        parents[level, node] = parents[level, parents[level, node]]
        node = parents[level, node]
    return node
