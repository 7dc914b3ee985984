"""Choosing where segments meet, as a best subset of the columns' running sums."""

from dataclasses import replace

import numpy as np

from fewest._arrays import Floats, Indices, used_columns
from fewest.designs import DenseDesign
from fewest.penalties import Segments, TopK
from fewest.problem import Certificate, Problem, Solution
from fewest.solvers.base import Settings
from fewest.solvers.exchange import search_for
from fewest.structures import Features

# The most values in the running sums, and the most pieces for which the search is quick.
_MOST_VALUES = 5_000_000
_MOST_PIECES = 100


def best_edges(problem: Problem, penalty: Segments, w: Floats, settings: Settings) -> Indices:
    """A proposal that starts from w's pieces. It knows nothing of the ridge and the bounds."""
    edges, rows, length = penalty.edges(w), problem.rows, penalty.most
    room = _MOST_VALUES // problem.design.n_rows
    if penalty.k > min(_MOST_PIECES, room / 4):
        return edges
    candidates = np.arange(length + 1)
    if length > room:
        nearby = (edges[:, None] + np.arange(-(room // (4 * len(edges))), room // (4 * len(edges)) + 1)).clip(
            0, length
        )
        candidates = np.union1d(nearby, np.linspace(0, length, room // 2).astype(np.intp))
    basis, count = penalty.cut_at(candidates), len(candidates) - 1
    columns = problem.design.combine(basis, rows.weights).columns(np.arange(len(basis)))
    columns[:count] = columns[:count][::-1].cumsum(axis=0)[::-1]
    norms = np.square(columns) @ rows.weights
    # Rows that all have the same total leave only rounding in the first sum.
    columns[0] *= norms[0] > 1e-24 * norms[:count].max()
    norms[0] *= columns[0].any()
    design, keep = DenseDesign.holding(columns, norms), np.append(0, np.arange(count, len(basis)))
    gradient = design.correlate(np.atleast_2d(problem.null.slope * rows.weights)).reshape(
        *rows.y.shape[:-1], -1
    )
    subsets = replace(
        problem,
        design=DenseDesign(design.matrix, design.center, np.sign(norms), norms),
        keep=keep,
        box=None,
        penalty=TopK(penalty.k - 1).bind(Features(len(basis)), keep),
        null_gradient=gradient,
        ridge=1e-7 * problem.curvature_scale * float(np.median(problem.design.norms)) * rows.loss.fades,
    )
    jumps = basis.coordinates(w)
    jumps[1:count] = np.diff(w[penalty.line[candidates[:-1]]], axis=0)
    features = used_columns(jumps.T)
    coefs = jumps[features].T.reshape(*rows.y.shape[:-1], -1)
    start = Solution(features, coefs, problem.null.intercept, Certificate.unbounded(0.0, stopped=True), 0)
    chosen = search_for(subsets).solve(subsets, settings.quietly(), start).features
    return np.union1d([0, length], candidates[chosen[chosen < count]])
