"""The graph that guides a linear model: an edge for each partial correlation, with its sign."""

import math

import numpy as np
from scipy import sparse

from fewest.covariance.correlations import Correlations
from fewest.covariance.lasso import GraphSolver
from fewest.covariance.problem import NO_WEIGHTS, GraphProblem, NoSolutionError, Radii
from fewest.solvers.base import Settings
from fewest.structures import Graph

_NEIGHBOURS = 5


def usual_alpha(correlations: Correlations, sample_size: float, settings: Settings) -> float:
    """An α that leaves the typical variable a few neighbours, and is above the correlations of noise."""
    rank, strengths = max(1, min(_NEIGHBOURS, correlations.size // 3)), []
    for _, _, sizes in correlations.magnitudes():
        settings.progress(None)
        sizes.partition(-rank, axis=1)
        strengths += sizes[sizes[:, -rank] > 0, -rank].tolist()
    # Just under the median, so that ties such as repeated columns count.
    typical = 0.99 * float(np.median(strengths or [1.0]))
    return max(typical, math.sqrt(2 * math.log(correlations.size + 1) / sample_size))


def learn_graph(correlations: Correlations, alpha: float, settings: Settings) -> Graph:
    ones = np.ones(correlations.size)
    solver = GraphSolver(GraphProblem(correlations, Radii(ones, NO_WEIGHTS, on_diagonal=False), ones))
    try:
        upper = sparse.triu(solver.solve([alpha], settings, goes_on=False)[0].precision, 1)
    except NoSolutionError:
        raise ValueError(f"graph_alpha = {alpha:g} is too small, since X's columns are collinear.") from None
    return Graph.merge(len(ones), upper.row.astype(np.intp), upper.col.astype(np.intp), -np.sign(upper.data))
