"""ADMM and the linearised primal-dual method, which differ only in the matrix M of one iteration:

    z⁺ = prox of σ h* at z + σ F x,    x⁺ = x − M⁻¹ (∇f(x) + Fᵀ (2 z⁺ − z))

ADMM has M = c H + Fᵀ σ F, and the other a diagonal above that. A loss with a kink joins h, with its slopes as
duals. Iterates are drawn towards an anchor (Halpern's scheme), and each new anchor retunes σ and c.
"""

import math
from collections.abc import Callable

import numpy as np

from fewest._arrays import Floats
from fewest.proximal.curvature import Curvature, Stiffness, System
from fewest.proximal.splitting import Projection, Splitting
from fewest.solvers.base import Settings
from fewest.solvers.restricted import Restricted

_RELAXATION = 1.5
#: The most steps between two checks of the duality gap.
_STEPS_PER_CALL = 5000


class Alternating:
    projection: Projection

    def __init__(
        self, smooth: Restricted, splitting: Splitting, settings: Settings, *, linearised: bool
    ) -> None:
        self.smooth, self.splitting, self.settings, self._linearised = smooth, splitting, settings, linearised
        self._natural, self.n_steps, self._n_before = splitting.natural_sigmas(smooth.diagonal), 0, 0
        slopes = smooth.problem.null.slope.ravel() if smooth.is_kinked else np.empty(0)
        #: The duals of h, and then of a kinked loss.
        self._duals = np.concatenate([np.zeros(len(self._natural)), slopes])
        weights = np.resize(smooth.rows.weights, len(slopes))
        self._dual_metric = np.concatenate([1 / self._natural, weights / smooth.problem.curvature_scale])
        self._sigma = self._bend = 1.0
        self.settled = False

    def relax(self) -> None:
        self._n_before = self.n_steps

    def minimize(self, x: Floats, alpha: float, precision: float) -> Floats:
        smooth, size, first_step = self.smooth, len(x), self.n_steps
        last_step = self._n_before + (self.settings.max_iter or math.inf)
        point, goal = np.concatenate([x, self._duals]), precision**2 * smooth.scale
        while True:
            anchor, first, previous, largest, inverse = point, 0.0, None, 0.0, self._invert()
            for count in range(1, 1 + max(20, (self.n_steps - self._n_before) // 3)):
                after, residual, probe = self._step(point, size, alpha, inverse)
                self.n_steps += 1
                ratio = (
                    0.0
                    if previous is None
                    else self._bend_between(previous[0][:size], point[:size], previous[2], probe)
                )
                if previous is not None and not ratio <= 1.01 * self._bend:
                    after, largest = (
                        previous[1],
                        min(1.3 * ratio, 10 * self._bend) if ratio == ratio else 10 * self._bend,
                    )
                    residual = math.inf
                    break
                previous, first, largest = (point, after, probe), first or residual, max(largest, ratio)
                if residual <= max(goal, 0.02 * first) or self.n_steps >= last_step or self.settings.pulse():
                    break
                point = (anchor + count * (point + _RELAXATION * (after - point))) / (count + 1)
            point, self._duals, self.settled = after, after[size:], residual <= goal
            if (
                self.settled
                or self.n_steps >= min(last_step, first_step + _STEPS_PER_CALL)
                or self.settings.pulse()
            ):
                return point[:size]
            self._bend = largest if residual == math.inf else max(1.2 * largest, 0.7 * self._bend)
            if residual < math.inf:
                self._retune(point - anchor, size)

    def _step(
        self, point: Floats, size: int, alpha: float, inverse: Callable[[Floats], Floats]
    ) -> tuple[Floats, float, Floats]:
        """The next point, its squared distance, and the gradient or for a kinked loss the predictor."""
        smooth, splitting, sigmas = self.smooth, self.splitting, self._sigma * self._natural
        x, duals, slopes = point[:size], point[size : size + len(sigmas)], point[size + len(sigmas) :]
        self.projection = splitting.project(duals + sigmas * (splitting.matrix @ x), sigmas, alpha)
        if smooth.is_kinked:
            center = slopes.reshape(smooth.rows.y.shape)
            smooth.envelop(center, self._sigma)
            smooth.move(x)
            gradient = smooth.pull_back(2 * smooth.point.slopes - center * smooth.rows.weights, x)
            slopes, probe = smooth.unweighted_slopes().ravel(), smooth.predictor
        else:
            gradient = probe = smooth.gradient(x)
        gradient = gradient + splitting.transposed @ (2 * self.projection.duals - duals)
        change = inverse(gradient)
        after = np.concatenate([x - change, self.projection.duals, slopes])
        moved = float(self._dual_metric @ np.square(after[size:] - point[size:])) / self._sigma
        return after, float(change @ gradient) + moved, probe

    def _bend_between(self, before: Floats, after: Floats, old: Floats, new: Floats) -> float:
        """The smooth part's curvature between two points, as a multiple of H's."""
        change, smooth = after - before, self.smooth
        room = float(change @ self._curvature.apply(change))
        if room <= 1e-22 * float(smooth.diagonal @ (after * after)):
            return 0.0
        if not smooth.is_kinked:
            return float(change @ (new - old)) / room
        bend = (
            self._sigma
            * smooth.problem.curvature_scale
            * float((np.square(new - old) @ smooth.rows.weights).sum())
        )
        return (bend + 2 * smooth.ridge_cost(change)) / room

    @property
    def _curvature(self) -> Curvature:
        smooth = self.smooth
        if smooth.is_dense and not self._linearised:
            return smooth.typical
        return Curvature(smooth.diagonal.__mul__, smooth.diagonal)

    def _invert(self) -> Callable[[Floats], Floats]:
        curvature, sigmas, splitting = self._curvature, self._sigma * self._natural, self.splitting
        if self._linearised:
            return (1 / (self._bend * curvature.diagonal + self._sigma * self._stiffness())).__mul__
        matrix = None if curvature.matrix is None else self._bend * curvature.matrix
        scaled, ones = (
            Curvature(curvature.apply, self._bend * curvature.diagonal, matrix),
            np.ones(len(sigmas)),
        )
        return System(
            scaled, 1e-10 * scaled.diagonal, Stiffness(splitting, sigmas, Projection(ones, ones > 0, ones))
        ).factor()

    def _stiffness(self) -> Floats:
        """A diagonal above Fᵀ σ F, for the natural σ."""
        absolute, roots = abs(self.splitting.matrix), np.sqrt(self.smooth.diagonal)
        return np.asarray(roots * (absolute.T @ (self._natural * (absolute @ (1 / roots)))))

    def _retune(self, moved: Floats, size: int) -> None:
        """Move σ towards the value at which the primal and dual distances travelled count alike."""
        x, smooth = moved[:size], self.smooth
        primal = float(
            self._stiffness() @ (x * x)
            if self._linearised
            else self._natural @ (self.splitting.matrix @ x) ** 2
        )
        if smooth.is_kinked:
            primal += self._bend / self._sigma * float(x @ self._curvature.apply(x))
        if primal > 0 and (dual := float(self._dual_metric @ np.square(moved[size:]))) > 0:
            wanted = min(max(math.sqrt(dual / primal), 1e-6), 1e9)
            factor = min(max(math.sqrt(wanted / self._sigma), 0.1), 10.0)
            self._sigma, self._bend = self._sigma * factor, self._bend * (factor if smooth.is_kinked else 1)
