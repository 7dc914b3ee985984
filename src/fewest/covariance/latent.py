"""Sparse minus low rank. L is always the best for P, and P moves by quasi-Newton steps.

Those crawl where P is ill-conditioned, so a slow fit also takes steps that each solve a graphical lasso.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fewest._arrays import Floats
from fewest._memory import require_memory
from fewest.covariance.ascent import SINGULAR, floor
from fewest.covariance.components import entry_strengths
from fewest.covariance.correlations import Stored
from fewest.covariance.hidden import Hidden, Point
from fewest.covariance.lasso import GraphSolver
from fewest.covariance.orthants import Descent, Triangle
from fewest.covariance.problem import Estimate, GraphProblem, NoSolutionError
from fewest.solvers.base import Settings

#: The model takes about 250 bytes for each entry of S.
MOST_VARIABLES = 5000
_MOST_STEPS = 5000
# After this many steps, every fourth solves a graphical lasso.
_SLOW = 30


class LatentSolver:
    """Each call goes on from the last."""

    def __init__(self, problem: GraphProblem, rank_penalty: float) -> None:
        require_memory(250 * problem.size**2, f"A latent graph of {problem.size:,} variables")
        self.problem, self._triangle = problem, Triangle(problem.size)
        correlations = np.vstack([problem.correlations.rows(*span) for span in problem.correlations.spans()])
        np.fill_diagonal(correlations, 1.0)
        with np.errstate(over="ignore"):
            self._prices = (rank_penalty * problem.radii.factors**2).clip(1e-300, 1e300)
        # A higher price would drown the eigenvalues that matter. The certificate uses the true one.
        self._hidden = Hidden(correlations, self._prices.clip(max=1e9))
        self._point: Point | None = None
        self._caution = 1.0

    def solve(self, alphas: Sequence[float], settings: Settings, *, goes_on: bool = True) -> list[Estimate]:
        estimates: list[Estimate] = []
        for alpha in alphas:
            radii = self.problem.radii.at(alpha, self._triangle.rows, self._triangle.columns)
            if estimates and settings.out_of_time():
                estimates.append(self._reuse(estimates[-1], alpha, radii, settings))
                continue
            descent = Descent(self._hidden, self._triangle, radii, self._start(alpha, radii, settings))
            estimates.append(self._descend(descent, alpha, settings))
            self._point = descent.point
            settings.progress(len(estimates) / len(alphas))
        return estimates

    def entries(self, settings: Settings) -> tuple[float, float]:
        """As for the graphical lasso, from the correlations that the factors alone leave."""
        triangle, start = self._triangle, self._hidden.at(np.eye(self.problem.size))
        assert start is not None
        # Only the entries that no α holds back may move.
        free = (self.problem.radii.at(1.0, triangle.rows, triangle.columns) == 0) | (
            triangle.rows == triangle.columns
        )
        descent = Descent(self._hidden, triangle, np.where(free, 0, np.inf), start)
        for _ in range(300):
            proposal = descent.propose()
            if proposal.gain < 1e-14 or settings.pulse() or (moved := descent.search(proposal)) is None:
                break
            descent.move_to(moved)
        left = Stored(triangle.spread(descent.gradient), from_data=False)
        top, usual = entry_strengths(left, self.problem.radii, settings)
        if self.problem.radii.on_diagonal:
            # A penalty on the diagonal weakens the factors, and leaves more to the edges.
            top = max(top, entry_strengths(self.problem.correlations, self.problem.radii, settings)[0])
        # That fit is not exact.
        return 1.01 * top, usual

    def _start(self, alpha: float, radii: Floats, settings: Settings) -> Point:
        # Where the graphical lasso raises for want of a solution, this model has none either.
        doubtful = self._share(radii) < 1e-6 or not self.problem.correlations.semidefinite
        point = self._plain(alpha, settings) if doubtful else self._point
        point = point or self._hidden.at(np.diag(1 / self.problem.radii.variances(alpha)))
        assert point is not None
        return point

    def _plain(self, alpha: float, settings: Settings) -> Point | None:
        """The graphical lasso's P, which is the answer if no factor is worth its price."""
        exact = settings.quietly(tol=1e-4 * settings.tol, max_iter=200)
        return self._hidden.at(
            GraphSolver(self.problem).solve([alpha], exact, goes_on=False)[0].precision.toarray()
        )

    def _descend(self, descent: Descent, alpha: float, settings: Settings) -> Estimate:
        size, n_steps, patience, least = self.problem.size, 0, 0, math.inf
        # A small problem can afford to settle its entries.
        due = settings.tol * size * (1e-3 if size > 20 else 1e-7)
        while not (stopped := settings.exhausted(n_steps, _MOST_STEPS)) and patience < 200:
            proposal = descent.propose()
            if proposal.gain <= due or n_steps % 50 == 49:
                estimate = self._certify(descent, n_steps, settings, stopped=False)
                if estimate.certificate.status == "optimal":
                    return estimate
                # The bound is of first order in the slope, and the gain of second.
                shortfall = settings.tol * size / estimate.certificate.gap
                due = min(due, proposal.gain * min(max(shortfall, 1e-2) ** 2, 0.5))
            moved = None
            if n_steps == _SLOW and (plain := self._plain(alpha, settings)):
                moved = plain if descent.objective(plain) < descent.objective(descent.point) else None
            elif n_steps > _SLOW and n_steps % 4 == 0:
                moved = self._lasso_step(descent, alpha, settings)
            if (moved := moved or descent.search(proposal)) is None:
                if not descent.memory:
                    break
                descent.memory.clear()
                continue
            descent.move_to(moved)
            n_steps, objective = n_steps + 1, descent.objective(moved)
            least, patience = (objective, 0) if objective < least - 1e-13 * size else (least, patience + 1)
            settings.report(n_steps, objective + self.problem.shift)
            if descent.entries.max() > 100 / SINGULAR:
                raise NoSolutionError.along_least(-moved.sparse, alpha)
        return self._certify(descent, n_steps, settings, stopped=stopped)

    def _lasso_step(self, descent: Descent, alpha: float, settings: Settings) -> Point | None:
        """Minimise the model with the objective's gradient and the curvature of −caution · log det P."""
        point, triangle, before = descent.point, self._triangle, descent.objective(descent.point)
        inverse = lapack.dpotri(lapack.dpotrf(point.sparse.T)[0])[0].T.take(triangle.places)
        caution, self._caution = self._caution, min(2 * self._caution, 1e6)
        target = triangle.spread(inverse + descent.gradient / caution)
        if not (target.diagonal() > 0).all():
            return None
        scales = np.sqrt(target.diagonal())
        squares, radii = np.outer(scales, scales), self.problem.radii
        model = GraphProblem(
            Stored(target / squares, from_data=False), replace(radii, factors=radii.factors / scales), scales
        )
        brief = settings.quietly(tol=1e-4 * settings.tol, max_iter=50)
        try:
            goal = (
                GraphSolver(model).solve([alpha / caution], brief, goes_on=False)[0].precision.toarray()
                / squares
            )
        except NoSolutionError:
            return None
        for halvings in range(10):
            moved = self._hidden.at(
                goal if not halvings else point.sparse + (goal - point.sparse) / 2**halvings
            )
            if moved is not None and descent.objective(moved) <= before + 1e-13 * self.problem.size:
                self._caution = self._caution if halvings else max(caution / 1.5, 1.0)
                return moved
        return None

    def _certify(self, descent: Descent, n_steps: int, settings: Settings, *, stopped: bool) -> Estimate:
        point, entries, radii = descent.point, descent.entries, descent.radii
        determinant, trace = self._hidden.loss(point)
        moves = np.where(entries, np.copysign(radii, entries), -descent.gradient.clip(-radii, radii))
        bound = -math.inf
        # The dual takes as long as a step, which for many variables is too long once time is out.
        if self.problem.size < 1000 or not settings.out_of_time():
            bound = self._hidden.dual(self._triangle.spread(moves)) - 1e-15 * float(
                np.abs(point.sparse).sum()
            )
        objective = trace - determinant + descent.objective(point) - point.value + self._price(point.loadings)
        gap = objective - max(bound, self._floor(radii))
        certificate = self.problem.certify(objective, gap, settings.tol, "stopped" if stopped else "unproved")
        precision = sparse.csr_array(point.sparse)
        return Estimate(
            precision, point.loadings, determinant, trace - determinant, certificate, max(n_steps, 1)
        )

    def _price(self, loadings: Floats) -> float:
        return float((self._prices[:, None] * loadings**2).sum())

    def _share(self, radii: Floats) -> float:
        """The largest t for which (1 − t) S + t I is in the box."""
        sizes = np.abs(self._hidden.correlations.take(self._triangle.places)) * (self._triangle.counts - 1)
        return float((radii[sizes > 0] / sizes[sizes > 0]).min(initial=1.0))

    def _floor(self, radii: Floats) -> float:
        # That matrix is at most t p below S in any direction.
        return floor(
            self.problem.correlations, min(self._share(radii), self._prices.min() / self.problem.size)
        )

    def _reuse(self, estimate: Estimate, alpha: float, radii: Floats, settings: Settings) -> Estimate:
        """The last model, for an α that there is no time to solve."""
        objective = (
            estimate.loss
            + self.problem.radii.cost(alpha, estimate.precision)
            + self._price(estimate.loadings)
        )
        certificate = self.problem.certify(objective, objective - self._floor(radii), settings.tol, "stopped")
        return replace(estimate, certificate=certificate)
