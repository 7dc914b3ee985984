"""Accelerated proximal gradient, stopped by a duality gap."""

from dataclasses import replace

import numpy as np

from fewest._arrays import Floats
from fewest.penalties import L1
from fewest.problem import Problem, Solution
from fewest.solvers.base import Settings, Solver
from fewest.solvers.newton import Normalized, Restriction
from fewest.solvers.proximal_gradient import Iterate, first_iterate, proximal_gradient, smoothness

_DEFAULT_LIMIT = 100_000
_STEPS_PER_CHECK = 10


class FISTA(Solver):
    """Proximal gradient with Nesterov's momentum and restarts, for the `L1` penalty."""

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        if not isinstance(problem.penalty, L1):
            raise ValueError(f"This solver needs the penalty L1, got {type(problem.penalty).__name__}.")
        # Columns of equal length need far fewer steps. The ridge is then uneven, so it joins the prox.
        space = Normalized(problem)
        lasso = L1(1.0, problem.penalty.thresholds(len(space.factors)) * space.factors)
        thresholds = lasso.thresholds(len(space.factors))
        scaled = replace(
            problem, design=space.design, ridge=0.0, null_gradient=problem.null_gradient * space.factors
        )
        free = space.restrict(np.flatnonzero((thresholds == 0) & (space.ridge == 0)))
        if start is not None:
            start = replace(start, coefs=start.coefs / space.factors[start.features])

        def prox(moved: Floats, size: float) -> Floats:
            return lasso.prox(moved, size) / (1 + size * space.ridge)

        bound, size = 0.0, 1 / smoothness(scaled)
        steps = proximal_gradient(scaled, prox, first_iterate(scaled, start), size, accelerate=True)
        for n_iter, step in enumerate(steps, 1):
            point, exhausted = step.iterate, settings.exhausted(n_iter, _DEFAULT_LIMIT)
            if exhausted or n_iter % _STEPS_PER_CHECK == 1:
                objective = (
                    point.smooth + lasso.value(point.coefs) + 0.5 * (space.ridge * point.coefs) @ point.coefs
                )
                bound = max(bound, _lower_bound(space, free, thresholds, point))
                certificate = problem.certify(float(objective), bound, settings.tol, "stopped")
                settings.report(n_iter, certificate.objective)
                if exhausted or certificate.status == "optimal":
                    break
        features = point.coefs.nonzero()[0]
        return Solution(
            features, (point.coefs * space.factors)[features], point.intercept, certificate, n_iter
        )


def _lower_bound(space: Normalized, free: Restriction, thresholds: Floats, point: Iterate) -> float:
    """The dual objective at the slopes, once they are orthogonal to the unpenalised columns and feasible."""
    rows = space.problem.rows
    _, slope, curvature = rows.derivatives(point.predictor)
    if free.design.n_features:
        zero = np.zeros((1, free.design.n_features))
        step, reliable = free.newton_step(zero[0], free.descent(zero, slope[None])[0], slope, curvature)
        if not reliable:
            return 0.0
        slope = slope + curvature * free.design.multiply(step[None])[0]
    gradient = np.abs(space.design.correlate((slope * rows.weights)[None])[0])
    if space.problem.ridge > 0:
        excess = np.maximum(gradient - thresholds, 0.0)
        bound = rows.dual(slope) - 0.5 * float((excess / space.ridge) @ excess)
    else:
        penalised = thresholds > 0
        bound = rows.dual(slope / np.max(gradient[penalised] / thresholds[penalised], initial=1.0))
    return bound * (1 - 1e-12)
