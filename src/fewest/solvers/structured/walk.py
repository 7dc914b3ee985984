"""The outer loop: minimise on a subspace, check against every feature, and refine the subspace."""

import math

import numpy as np

from fewest._arrays import Floats
from fewest.norms import Norm
from fewest.problem import Problem, Solution, Status
from fewest.solvers.base import Settings
from fewest.solvers.restricted import Restricted
from fewest.solvers.structured.bounds import Plane, Prover, on_features
from fewest.solvers.structured.descent import Descent, MethodMaker
from fewest.solvers.structured.interior import newton_method
from fewest.solvers.structured.refining import PASSES, Refiner
from fewest.structures import Basis

_DEFAULT_LIMIT = 1000
_STEPS_PER_ROUND = 200
_FINEST = 1e-14
_MOST_RETRIES = 8
# With no more variables than this, one subspace holds them all.
_NARROW = 40


class Walk:
    """The solver's state, which carries over from one strength or set of weights to the next.

    With a `method` it uses that alone, on all the variables, and counts its steps in place of rounds.
    """

    descent: Descent
    #: The loss and ridge of the last solution.
    _loss: float
    _basis: Basis
    #: Whether the last strength needed a slower method than is usual.
    _forced = False
    #: The model in the subspace, before its zeros and ties are made exact.
    _x: Floats

    def __init__(
        self, problem: Problem, norm: Norm, settings: Settings, start: Solution | None = None, *,
        method: MethodMaker | None = None, proving: bool = True,
    ) -> None:  # fmt: skip
        intercept, width = (start or problem.null).intercept, problem.rows.width
        self.problem, self._origin = problem.centred()
        self.settings, self.norm, self._method = settings, norm, method
        self._prover, self._precision = (
            Prover(self.problem, norm, proving=proving),
            max(settings.tol, _FINEST),
        )
        #: The model, with a row for each of the norm's variables, and minus the gradient there if it is
        #: known.
        self.w = np.zeros((norm.size, width)) if start is None else norm.lift(problem.by_feature(start))
        self._pull: Floats | None = None
        if start is None:
            self._pull = -np.atleast_2d(problem.null_gradient).T[
                slice(None) if norm.sources is None else norm.sources
            ]
        self._trail: list[tuple[float, Floats]] = []
        self._intercepts = np.reshape(intercept - self._origin, -1)[: problem.fit_intercept * width]
        self._stepper = norm.stepper(np.ones(norm.size), width, PASSES)
        # Bounds on fused coefficients share out their pressure in a way that only the whole problem shows.
        tied_bounds = problem.box is not None and not norm.absolute
        whole = bool(method or tied_bounds or norm.size * width <= _NARROW or not self._stepper)
        self._enter(None if whole else norm.span(self.w), None)

    def reweigh(self, weights: Floats) -> None:
        self.norm = self.norm.reweighted(weights)
        self._stepper = self.norm.stepper(np.ones(self.norm.size), self.problem.rows.width, PASSES)
        self._descend_on(self.descent.smooth, self.descent)

    def solve(self, alpha: float, *, thorough: bool = False) -> Solution:
        """A `thorough` fit settles its coefficients as well as its objective."""
        problem, settings = self.problem, self.settings
        if self._forced:
            self.descent.hard = self._forced = False
            self._enter(self.norm.span(self.w), self.descent)
        allowed, bound, n_rounds, n_retries = settings.tol * problem.null.objective, 0.0, 0, 0
        first_step, lacking = self._count_steps(), self._grow(alpha, ahead=not thorough)
        self._extrapolate(alpha)
        status: Status = "unproved"
        # A fit that fails still gives the best model that it met.
        empty = np.zeros((problem.design.n_features, problem.rows.width))
        best = problem.null.objective, empty, np.reshape(problem.null.intercept, -1)
        while True:
            # While the subspace is far from complete, a rough fit shows what it lacks.
            rough = lacking > 0.1 and (thorough or n_rounds > 1)
            precision = max(self._precision * (0.03 if thorough and not self._method else 1), _FINEST)
            self._x, snapped = self.descent.minimize(self._x, alpha, precision, 0.02 * rough)
            plane = self._check(snapped)
            objective, n_rounds = self._loss + alpha * self.norm.value(self.w), n_rounds + 1
            if objective < best[0]:
                best = objective, self._coefs, self._intercepts
            n_iter = self._count_steps() - first_step if self._method else n_rounds
            settings.report(n_iter, objective + problem.rows.floor)
            exhausted = settings.exhausted(n_iter, _DEFAULT_LIMIT * (_STEPS_PER_ROUND if self._method else 1))
            if exhausted or not rough:
                bound = max(bound, self._bound(plane, alpha, objective - allowed, n_retries or exhausted))
                if objective - bound <= allowed or objective <= problem.null.resolution:
                    self._precision *= (
                        2 if objective - bound < 0.05 * allowed and self._precision < 1e-3 else 1
                    )
                    break
            if exhausted:
                status = "stopped"
                break
            if (lacking := self._grow(alpha)) or rough:
                continue
            if self._prover.free is None and (not self._method or self.descent.method.settled):
                break
            if self._widen(alpha, n_retries) or (self._method and not self.descent.method.settled):
                n_retries = max(n_retries, 1)
            elif self._precision <= _FINEST or (n_retries := n_retries + 1) > _MOST_RETRIES:
                self._precision = max(settings.tol, _FINEST)
                break
            else:
                self._precision *= min(max(0.3 * allowed / (objective - bound), 0.01), 0.3)
        room = (
            0.3 * allowed
            if self._prover.free is None
            else min(0.9 * (allowed - objective + bound), 0.3 * allowed)
        )
        if (pruned := self.descent.prune(snapped, alpha, max(room, 0.0))) is not snapped:
            self._adopt(pruned, self.descent.smooth.objective(pruned))
        if self.norm.sources is not None and objective - bound > allowed:
            # Short of the optimum, latent variables may cost more than their sum needs to.
            self.w = self.norm.lift(self._coefs)
        objective = self._loss + alpha * self.norm.value(self.w)
        if objective <= best[0] + allowed:
            best = objective, self._coefs, self._intercepts
        self._trail = [*self._trail[-1:], (alpha, self.w)]
        certificate = problem.certify(best[0], bound, settings.tol, status)
        return problem.solution(best[1], best[2], self._origin, certificate, n_iter)

    def _extrapolate(self, alpha: float) -> None:
        """Start from where the last two models point, which spares momentum many of its steps."""
        if len(self._trail) == 2 and not self.descent.hard:
            (earlier, before), (latest, w) = self._trail
            if 0 < latest - alpha < 2 * (earlier - latest):
                guess = w + (latest - alpha) / (earlier - latest) * (w - before) * (w != 0)
                self._x = np.append(self._intercepts, self._basis.coordinates(guess))

    def _check(self, snapped: Floats) -> Plane:
        """Adopt a model, and return the plane at the point that it was snapped from."""
        smooth, descent = self.descent.smooth, self.descent
        smooth.move(self._x)
        same = snapped is self._x and not smooth.is_kinked
        self._adopt(
            snapped,
            float(smooth.point.values[0]) + smooth.ridge_cost(snapped) if same else smooth.objective(snapped),
        )
        plane = self._prover.plane(smooth.rows, smooth.predictor, smooth.point, self._coefs, descent.pressure)
        self._pull = plane.pull
        if descent.duals is not None and not self._whole:
            self._refiner().adopt_duals(descent.duals)
        return plane

    def _adopt(self, x: Floats, loss: float) -> None:
        smooth, self._loss = self.descent.smooth, loss
        self._intercepts, self._coefs = x[: smooth.n_free], smooth.basis.expand(smooth.coordinates(x))
        self.w = self._coefs if self.norm.sources is None else self._basis.expand(smooth.coordinates(x))

    def _bound(self, plane: Plane, alpha: float, wanted: float, effort: int) -> float:
        if not math.isfinite(plane.constant):
            return 0.0
        exact = self._stepper is not None and self._stepper.duals is None
        reach = np.empty(0) if exact else self._prover.reach(self._coefs)
        if self._whole and not exact and self.descent.duals is not None:
            return plane.bound(alpha, *self.norm.price(plane.pull, alpha, self.descent.duals, reach))
        return self._refiner().bound(plane, alpha, wanted, reach, effort, self.settings.pulse)

    def _grow(self, alpha: float, *, ahead: bool = False) -> float:
        if self._whole or self._pull is None:
            return 0.0
        basis, lacking = self._refiner().grow(alpha, ahead=ahead)
        if lacking:
            self._enter(basis, self.descent)
        return lacking

    def _widen(self, alpha: float, n_retries: int) -> bool:
        """If an inexact prox shows nothing lacking but the gap stays open, give the subspace its work."""
        if self._whole or self._stepper is None or self._stepper.duals is None:
            return False
        if len(basis := self._refiner().with_neighbours(alpha)) > len(self._basis):
            self._enter(basis, self.descent)
            return True
        if n_retries < 2 or (self.descent.hard and n_retries < 4):
            return False
        # Newton's method finds the duals at once, first on the subspace and then on everything.
        whole, self.descent.hard, self._forced = self.descent.hard, True, True
        self._precision = max(self.settings.tol, _FINEST)
        self._enter(None if whole else self._basis, self.descent)
        return True

    def _refiner(self) -> Refiner:
        assert self._stepper is not None
        assert self._pull is not None
        smooth = self.descent.smooth
        stiffness = float(smooth.diagonal[smooth.n_free :].max(initial=0.0)) or 1.0
        return Refiner(self.norm, self._stepper, self._basis, self.w, self._pull, stiffness)

    def _enter(self, basis: Basis | None, old: Descent | None) -> None:
        """None stands for all the variables."""
        self._whole, size = basis is None, self.norm.size
        self._basis = Basis.of_rows(size, np.arange(size)) if basis is None else basis
        self._x = np.append(self._intercepts, self._basis.coordinates(self.w))
        features = on_features(self.norm, self._basis, self.problem.design.n_features)
        self._descend_on(Restricted(self.problem, features, None if old is None else old.smooth), old)

    def _descend_on(self, smooth: Restricted, old: Descent | None) -> None:
        norm = self.norm if self._whole else self.norm.restricted(self._basis)
        hard = self._method is not None or (old is not None and old.hard)
        self.descent = Descent(smooth, norm, self.settings, self._method or newton_method, hard=hard)
        if old is not None:
            self.descent.step_size = old.step_size

    def _count_steps(self) -> int:
        return self.descent.method.n_steps if self._method else 0
