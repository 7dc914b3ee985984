"""Minimising the objective on one subspace."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from fewest._arrays import Floats, Mask
from fewest.norms import GraphNorm, Norm, Stepper, TreeNorm
from fewest.proximal import momentum
from fewest.proximal.curvature import Curvature
from fewest.proximal.splitting import BlockPart, Projection, Splitting
from fewest.solvers.base import Settings
from fewest.solvers.restricted import LARGEST_HESSIAN, Restricted
from fewest.solvers.structured.slopes import SlopeNewton

# Momentum gets about as long as the augmented Lagrangian method would take.
_MOST_STEPS = 1500
_MOST_CUTS = 600
# With more rows, the systems of Newton's method on the slopes usually cost more than momentum's cuts.
_FEW_ROWS = 300


class Method(Protocol):
    """A splitting method, such as `Lagrangian`."""

    projection: Projection
    n_steps: int
    #: Whether the last call ended within its precision.
    settled: bool

    def minimize(self, x: Floats, alpha: float, precision: float) -> Floats: ...

    def relax(self) -> None: ...


MethodMaker = Callable[[Restricted, Splitting, Settings], Method]


class Descent:
    """Proximal Newton steps by momentum or on the slopes where that is quick, or else a splitting method.

    `norm` acts on the subspace's coordinates.
    """

    def __init__(
        self, smooth: Restricted, norm: Norm, settings: Settings, make: MethodMaker, *, hard: bool
    ) -> None:
        self.smooth, self.norm, self.settings, self._make = smooth, norm, settings, make
        #: Whether momentum cannot be used, or has proved too slow.
        self.hard = hard or smooth.is_kinked or smooth.problem.box is not None or self._stepper is None
        #: The blocks' duals, if the method has any, and the bounds', with a row for each feature.
        self.duals: Floats | None = None
        self.pressure: Floats | None = None
        self.step_size = 0.5
        self._curvature: Curvature | None = None
        self._alpha, self._prefers_slopes = 0.0, smooth.design.n_rows <= _FEW_ROWS

    def minimize(self, x: Floats, alpha: float, precision: float, share: float) -> tuple[Floats, Floats]:
        """The minimiser, and it with exact zeros and ties. A `share` of the first residual is enough."""
        if not len(x):
            return x, x
        goal = precision * self.smooth.scale**0.5
        if not self.hard and self._prefers_slopes and (found := self._by_slopes(x, alpha, goal)) is not None:
            return found, found
        if not self.hard:
            if self._curvature is None:
                self.smooth.choose_form(1.2)
            x = self._by_momentum(x, alpha, goal, share)
            if self.hard and (found := self._by_slopes(x, alpha, goal)) is not None:
                self.hard, self._prefers_slopes = False, True
                return found, found
        if not self.hard:
            assert self._stepper is not None
            x = x if self._stepper.flat is None else self._snap(x, self._stepper.flat)
            self.duals = self._stepper.duals
            return x, x
        if alpha != self._alpha:
            self.method.relax()
        self._alpha, x = alpha, self.method.minimize(x, alpha, max(precision, 0.01 * share))
        splitting, projection = self._splitting, self.method.projection
        part = splitting.parts[0]
        assert isinstance(part, BlockPart)
        self.duals, *pressure = splitting.divide(projection.duals)
        snapped = self._snap(x, splitting.divide(projection.flat)[0][:: part.depth])
        if self.smooth.problem.box is not None:
            self.pressure = self.smooth.pressure(pressure[0] if pressure else np.empty(0))
            self._press(self.smooth.coordinates(snapped))
        return x, snapped

    def prune(self, x: Floats, alpha: float, allowance: float) -> Floats:
        """Zero the tiny terms that an inexact method only approaches, if that costs at most `allowance`."""
        smooth, problem = self.smooth, self.smooth.problem
        if not len(smooth.basis) or not (self.hard or (self._stepper and self._stepper.duals is not None)):
            return x
        natural = (
            problem.slope_scale / problem.curvature_scale / (math.sqrt(smooth.design.norms.max()) or 1.0)
        )
        coordinates, ceiling = smooth.coordinates(x), None
        for share, room in ((1e-3, 0.0), (1e-5, allowance), (1e-7, allowance)):
            if (
                pruned := self.norm.prune(
                    coordinates, share * max(natural, np.abs(coordinates).max()), self._masses
                )
            ) is None:
                break
            ceiling = self._objective(x, alpha) if ceiling is None else ceiling
            if problem.box is not None:
                self._press(pruned)
            if self._objective(trial := np.append(x[: smooth.n_free], pruned), alpha) <= ceiling + room:
                return trial
        return x

    def _objective(self, x: Floats, alpha: float) -> float:
        return self.smooth.objective(x) + alpha * self.norm.value(self.smooth.coordinates(x))

    @cached_property
    def method(self) -> Method:
        self.smooth.choose_form(30.0)
        return self._make(self.smooth, self._splitting, self.settings)

    @cached_property
    def _splitting(self) -> Splitting:
        smooth = self.smooth
        return Splitting(
            [BlockPart(self.norm.blocks, smooth.size - smooth.n_free), *smooth.box_parts()], smooth.n_free
        )

    @cached_property
    def _stepper(self) -> Stepper | None:
        return self.norm.stepper(self._masses, self.smooth.width, 3)

    @cached_property
    def _masses(self) -> Floats:
        return self.smooth.diagonal[self.smooth.n_free :: self.smooth.width].copy()

    def _snap(self, x: Floats, flat: Mask) -> Floats:
        return np.append(
            x[: self.smooth.n_free], self.norm.snap(self.smooth.coordinates(x), flat, self._masses)
        )

    def _press(self, coordinates: Floats) -> None:
        """Put coefficients on the bounds that they press on, along with all that is tied to them."""
        assert self.pressure is not None
        basis, coefs = self.smooth.basis, self.smooth.basis.expand(coordinates)
        moved = (targets := self.smooth.onto_bounds(coefs, self.pressure)) != coefs
        factors = np.where(moved, targets / np.where(moved, coefs, 1.0), 1.0)
        if not self.norm.absolute:
            sizes, owners = np.unique(np.abs(coefs), return_inverse=True)
            shared = np.full(len(sizes), np.inf)
            np.minimum.at(shared, owners.reshape(coefs.shape)[moved], factors[moved])
            factors = np.where(np.isinf(shared), 1.0, shared)[owners.reshape(coefs.shape)]
        if len(basis):
            coordinates *= np.minimum.reduceat(factors[basis.members], basis.starts[:-1])

    @cached_property
    def _slope_newton(self) -> SlopeNewton | None:
        return (
            SlopeNewton(self.smooth, self.norm)
            if self._needs_cuts and SlopeNewton.suits(self.smooth)
            else None
        )

    @property
    def _needs_cuts(self) -> bool:
        return isinstance(self.norm, GraphNorm) and not self.norm.is_chain

    def _by_slopes(self, x: Floats, alpha: float, goal: float) -> Floats | None:
        """None if that method does not suit, or fails."""
        if self._slope_newton is None:
            return None
        self._slope_newton.damping = min(max(100 * self._slope_newton.damping, 1e-3), 0.1)
        for _ in range(50):
            self.smooth.move(x)
            if (found := self._slope_newton.minimize(alpha, goal, self.settings.pulse)) is None:
                break
            if found[1] <= goal:
                return found[0]
            x, length = self._search(x, found[0], alpha)
            if not length:
                break
        self._slope_newton = None
        return None

    def _by_momentum(self, x: Floats, alpha: float, goal: float, share: float) -> Floats:
        smooth, stepper = self.smooth, self._stepper
        assert stepper is not None
        metric = np.concatenate([smooth.diagonal[: smooth.n_free], stepper.metric.repeat(smooth.width)])
        budget, previous = self._budget(), np.inf
        for count in range(100):
            gradient = smooth.gradient(x)
            if self._curvature is None or not (smooth.is_dense or smooth.is_quadratic):
                self._curvature = smooth.curvature()
            target, self.step_size, n_steps, first = momentum.descend(
                self._curvature, gradient, x, metric, self.step_size,
                lambda v, step, result: stepper.prox(v, step, alpha, result), smooth.n_free,
                goal=goal, share=share if smooth.is_quadratic else max(share, 0.03), budget=budget,
                out_of_time=self.settings.pulse,
            )  # fmt: skip
            self.hard, goal = n_steps >= budget or count == 99, goal if count else max(goal, share * first)
            if smooth.is_quadratic:
                return target
            x, length = self._search(x, target, alpha)
            if (length == 1 and first <= goal) or self.hard or self.settings.out_of_time():
                break
            if length < 1 or first > 0.15 * previous:
                self._curvature = None
            previous = first
        return x

    def _search(self, x: Floats, target: Floats, alpha: float) -> tuple[Floats, float]:
        """Halve the step until the objective does not rise."""
        smooth, change = self.smooth, self.smooth.predict(target - x)

        def cost(point: Floats) -> float:
            return smooth.ridge_cost(point) + alpha * self.norm.value(smooth.coordinates(point))

        ceiling, length = (smooth.point.values[0] + cost(x)) * (1 + 1e-11), 1.0
        while (
            not smooth.rows.evaluate(smooth.predictor + length * change).values[0] + cost(target) <= ceiling
        ):
            if (length := length / 2) < 1e-12:
                self.hard = True
                return x, 0.0
            target = (x + target) / 2
        return target, length

    def _budget(self) -> int:
        if isinstance(self.norm, TreeNorm) and self.norm.n_entries > 200 * max(self.norm.size, 1000):
            return 1_000_000
        return (_MOST_CUTS if self._needs_cuts else _MOST_STEPS) * (
            1 if self.smooth.size <= LARGEST_HESSIAN else 10
        )
