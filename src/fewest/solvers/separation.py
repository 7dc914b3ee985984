"""Telling when a fit has no finite minimiser."""

from fewest.penalties import L1
from fewest.problem import Problem, Solution
from fewest.solvers.newton import Normalized


def is_separated(problem: Problem, solution: Solution) -> bool:
    """Whether the model's unpenalised features tell some rows' classes perfectly."""
    if problem.ridge > 0 or not problem.rows.loss.classifies:
        return False
    features, coefs = solution.features, solution.coefs
    if isinstance(problem.penalty, L1):
        free = problem.penalty.thresholds(problem.design.n_features)[features] == 0
        features, coefs = features[free], coefs[free]
    if len(features) == 0:
        return False
    space = Normalized(problem)
    return space.restrict(features).minimize(space.pack(features, coefs, solution.intercept), 1e-10).diverges
