"""Accelerated proximal gradient, stopped by a duality gap if the penalty gives one."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fewest._arrays import Floats
from fewest.losses.base import Point
from fewest.norms.base import dual_norm
from fewest.penalties.separable import Separable
from fewest.penalties.structured import Structured
from fewest.problem import Certificate, Problem, Solution
from fewest.solvers.base import Settings, Solver
from fewest.solvers.duality import Duality
from fewest.solvers.proximal_gradient import Fitting, Iterate, proximal_gradient
from fewest.solvers.refit import loss_bound
from fewest.solvers.scaled_prox import ScaledProx, scaled_prox
from fewest.solvers.settling import settle
from fewest.solvers.structured.bounds import Prover

_DEFAULT_LIMIT = 100_000
_STEPS_PER_CHECK = 10


#: From the smooth part, the prox and a start, the iterates of some method.
Method = Callable[[Fitting, ScaledProx, Iterate], Iterator[Iterate]]


class FISTA(Solver):
    """Proximal gradient with Nesterov's momentum and restarts, for a smooth loss and a cheap prox."""

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        if isinstance(problem.penalty, Separable | Structured):
            return prove(problem, settings, start, _accelerated, _STEPS_PER_CHECK, _DEFAULT_LIMIT)
        problem, origin = problem.centred()
        last, certificate, n_iter = _settle(
            problem, settings, start and replace(start, intercept=start.intercept - origin)
        )
        return problem.solution(np.atleast_2d(last.coefs).T, last.intercept, origin, certificate, n_iter)


def prove(
    problem: Problem, settings: Settings, start: Solution | None, method: Method, period: int, limit: int
) -> Solution:
    """Run a method until the gap, which is taken once in a `period` of its iterates, is closed."""
    problem, origin = problem.centred()
    scaled, bound_at, bound = scaled_prox(problem), _bounder(problem, settings), 0.0
    surface = Fitting(replace(problem, ridge=scaled.ridge))
    first = surface.first(start and replace(start, intercept=start.intercept - origin))
    for n_iter, current in enumerate(method(surface, scaled, first), 1):
        if (exhausted := settings.exhausted(n_iter, limit)) or (n_iter - 1) % period == 0:
            predictor = current.predictor.reshape(1, problem.rows.width, -1)
            bound = max(bound, bound_at(current.coefs, predictor, problem.rows.evaluate(predictor)))
            certificate = problem.certify(
                current.smooth + scaled.cost(current.coefs), bound, settings.tol, "stopped"
            )
            settings.report(n_iter, certificate.objective)
            if exhausted or certificate.status == "optimal":
                break
    return problem.solution(np.atleast_2d(current.coefs).T, current.intercept, origin, certificate, n_iter)


def _accelerated(surface: Fitting, scaled: ScaledProx, first: Iterate) -> Iterator[Iterate]:
    size = 1 / surface.problem.curvature_scale
    steps = proximal_gradient(surface, scaled.prox, first, size, accelerate=True, metric=scaled.metric)
    return (step.iterate for step in steps)


def _bounder(problem: Problem, settings: Settings) -> Callable[[Floats, Floats, Point], float]:
    """A lower bound, from a model's coefficients, its predictor and the loss there."""
    penalty = problem.penalty
    if isinstance(penalty, Separable):
        alphas, duality = np.array([penalty.alpha]), Duality(problem)

        def separable(coefs: Floats, predictor: Floats, point: Point) -> float:
            bounded = None if problem.box is None else coefs.reshape(1, problem.rows.width, -1)
            return float(duality.tangents(problem.rows, alphas, predictor, point, bounded).lower_bounds[0])

        return separable
    assert isinstance(penalty, Structured)
    norm, alpha, prover = penalty.structure, penalty.alpha, Prover(problem, penalty.structure, proving=True)
    unpenalised = loss_bound(problem, settings) if alpha == 0 else 0.0

    def structured(coefs: Floats, predictor: Floats, point: Point) -> float:
        plane = prover.plane(problem.rows, predictor, point, np.atleast_2d(coefs).T, None)
        level = dual_norm(norm, norm.prox, plane.pull, alpha or 1e-300, np.inf)
        return max(plane.bound(alpha, level, 0.0), unpenalised)

    return structured


def _settle(problem: Problem, settings: Settings, start: Solution | None) -> tuple[Iterate, Certificate, int]:
    penalty, surface, norms = problem.penalty, Fitting(problem), problem.design.norms
    stiffness = problem.curvature_scale * np.where(norms > 0, norms, norms.mean() or 1.0) + problem.ridge
    found = settle(surface, penalty, surface.first(start), 1 / problem.curvature_scale, settings, stiffness)
    if found.end == "blocked":
        raise ValueError(
            "The penalty's value and prox disagree, since its steps raise the objective. prox(v, step) must "
            "minimise ½ ‖w − v‖² + step · value(w), with the same strength in both."
        )
    certificate = Certificate.unbounded(found.objective + problem.rows.floor, stopped=found.end != "settled")
    return found.last, certificate, found.n_iter
