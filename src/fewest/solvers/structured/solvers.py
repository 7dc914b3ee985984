"""The solvers of convex structured penalties, and of the concave ones that reweight them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from fewest._arrays import Floats
from fewest.norms import Norm
from fewest.penalties import Concave, Penalty
from fewest.penalties.own import Own
from fewest.penalties.separable import Separable
from fewest.penalties.structured import Structured
from fewest.problem import Certificate, Problem, Solution
from fewest.proximal.splitting import ProxPart, Splitting
from fewest.solvers.base import PathSolver, Settings, Solver
from fewest.solvers.refit import loss_bound, refit_on
from fewest.solvers.restricted import Restricted
from fewest.solvers.structured.alternating import Alternating
from fewest.solvers.structured.bounds import on_features
from fewest.solvers.structured.descent import MethodMaker
from fewest.solvers.structured.walk import Walk
from fewest.structures import Basis

_MOST_REWEIGHTINGS = 500
_DEFAULT_LIMIT = 200_000


def norm_of(penalty: Penalty) -> Norm:
    if isinstance(penalty, Separable):
        return penalty.terms.as_norm()
    assert isinstance(penalty, Structured | Concave)
    return penalty.structure


class _Walker(PathSolver):
    def _method(self) -> MethodMaker | None:
        return None

    def solve_path(
        self, problem: Problem, strengths: Sequence[float], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        penalty, norm = problem.penalty, norm_of(problem.penalty)
        solutions: list[Solution] = []
        if isinstance(penalty, Concave):
            norm = norm.reweighted(norm.weights * penalty.first_slope)
        walk = Walk(
            problem, norm, settings, start, method=self._method(), proving=not isinstance(penalty, Concave)
        )
        for alpha in strengths:
            if alpha == 0:
                solution = _unpenalised(problem, norm, settings)
            elif solutions and settings.out_of_time():
                solution = _stand_in(problem, solutions[-1], alpha)
            elif isinstance(penalty, Concave):
                solution = self._reweight(
                    replace(problem, penalty=penalty.at(alpha)), walk.solve(alpha), settings
                )
            else:
                solution = walk.solve(alpha, thorough=len(strengths) == 1)
                if solution.certificate.status == "unproved":
                    solution = _prove_by_loss(problem, solution, settings)
            solutions.append(solution)
            settings.progress(len(solutions) / len(strengths))
        return solutions

    def _reweight(self, problem: Problem, solution: Solution, settings: Settings) -> Solution:
        """From the convex fit, refit under the concave penalty's tangent until that settles."""
        penalty = problem.penalty
        assert isinstance(penalty, Concave)
        used = penalty.tangent(problem.by_feature(solution))[1]
        norm = penalty.structure.reweighted(used)
        walk = Walk(problem, norm, settings.quietly(), solution, method=self._method(), proving=False)
        n_iter, settled = 0, False
        while not settled and not (n_iter and settings.exhausted(n_iter, _MOST_REWEIGHTINGS)):
            solution, n_iter = walk.solve(penalty.alpha), n_iter + 1
            cost, weights = penalty.tangent(problem.by_feature(solution))
            objective = _smooth_part(problem, solution) + cost
            settings.report(n_iter, objective + problem.rows.floor)
            changed = weights != used
            settled = bool(
                (
                    np.abs(weights[changed] - used[changed])
                    <= (100 * settings.tol + 1e-9) * penalty.structure.weights[changed]
                ).all()
            )
            if not settled:
                walk.reweigh(used := weights)
        local = settled and solution.certificate.status != "stopped"
        certificate = problem.certify(objective, 0.0, settings.tol, "local" if local else "stopped")
        return replace(solution, certificate=certificate, n_iter=n_iter)


class SubspaceNewton(_Walker):
    """Newton's method on merged or chosen columns, which are refined until a duality gap closes."""


class _Splitter(_Walker):
    linearised: ClassVar[bool]

    def _method(self) -> MethodMaker:
        return partial(Alternating, linearised=self.linearised)

    def solve_path(
        self, problem: Problem, strengths: Sequence[float], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        family = Solver if isinstance(problem.penalty, Own) else _Walker
        return family.solve_path(self, problem, strengths, settings, start)

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        if not isinstance(penalty := problem.penalty, Own):
            return super().solve(problem, settings, start)
        intercepts, shape = np.reshape((start or problem.null).intercept, -1), problem.null_gradient.T.shape
        problem, origin = problem.centred()
        smooth = Restricted(problem, Basis.of_rows(shape[0], np.arange(shape[0])))
        coefs: Floats = np.zeros(shape) if start is None else problem.dense(start).T
        part = ProxPart(lambda v, step: penalty.prox(v.reshape(shape), step).ravel(), coefs.size)
        splitting = Splitting([part, *smooth.box_parts()], smooth.n_free)
        method = Alternating(smooth, splitting, settings, linearised=self.linearised)
        x = np.append((intercepts - origin)[: smooth.n_free], coefs)
        while not method.settled and not (
            method.n_steps and settings.exhausted(method.n_steps, _DEFAULT_LIMIT)
        ):
            x = method.minimize(x, 1.0, max(0.1 * settings.tol, 1e-13))
        coefs = part.latest.reshape(shape[0], -1)
        cost = penalty.value_of_prox(part.latest.reshape(shape))
        if len(splitting.parts) > 1:
            # The prox and a bound may share the work of holding a zero, and then neither gives it exactly.
            effects = smooth.coordinates(smooth.diagonal) * coefs * coefs
            coefs = np.where(effects > settings.tol**2 * smooth.scale, coefs, 0.0)
            coefs = smooth.onto_bounds(coefs, smooth.pressure(splitting.divide(method.projection.duals)[1]))
        x = np.append(x[: smooth.n_free], coefs)
        objective = smooth.objective(x) + cost
        certificate = Certificate.unbounded(objective + problem.rows.floor, stopped=not method.settled)
        return problem.solution(
            smooth.coordinates(x), x[: smooth.n_free], origin, certificate, method.n_steps
        )


class ADMM(_Splitter):
    """The alternating direction method of multipliers, or split Bregman. It tunes its own step."""

    linearised = False


class PrimalDual(_Splitter):
    """A linearised primal-dual method, which needs only products with X and F. It tunes its own steps."""

    linearised = True


def _unpenalised(problem: Problem, norm: Norm, settings: Settings) -> Solution:
    """An infinite weight still leaves its features out."""
    count, allowed = problem.design.n_features, np.arange(problem.design.n_features)
    if np.isinf(norm.weights).any():
        allowed = np.unique(on_features(norm, norm.subspace(np.isinf(norm.weights)), count).members)
    return refit_on(problem, Basis.of_rows(count, allowed), settings)


def _prove_by_loss(problem: Problem, solution: Solution, settings: Settings) -> Solution:
    """A penalty that is lost in rounding gives no bound, but then the loss alone does."""
    old, floor = solution.certificate, problem.rows.floor
    bound = max(old.lower_bound, loss_bound(problem, settings, most=2000) + floor)
    return replace(
        solution, certificate=problem.certify(old.objective - floor, bound - floor, settings.tol, old.status)
    )


def _smooth_part(problem: Problem, solution: Solution) -> float:
    return problem.loss_of(solution) + 0.5 * problem.ridge * float(np.vdot(solution.coefs, solution.coefs))


def _stand_in(problem: Problem, solution: Solution, alpha: float) -> Solution:
    """A model from a stronger penalty, when no time is left to fit one."""
    objective = _smooth_part(problem, solution) + problem.penalty.at(alpha).value(problem.dense(solution).T)
    return replace(solution, certificate=problem.certify(objective, 0.0, 0.0, "stopped"), n_iter=0)
