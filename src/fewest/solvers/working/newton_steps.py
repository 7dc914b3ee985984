"""Proximal Newton steps on the working set."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewest._arrays import Floats
from fewest.losses.base import Point
from fewest.penalties import shrinkage
from fewest.problem import Rows
from fewest.solvers.base import Settings
from fewest.solvers.polishing import misfits
from fewest.solvers.working.hessian import Hessian
from fewest.solvers.working.members import Members
from fewest.solvers.working.quadratic import Quadratic

_MOST_STEPS = 200
_LEAST_DAMPING = 1e-14
# How many shares of a failed step are tried at once.
_SHARES = 5


@dataclass(frozen=True, eq=False)
class Fits:
    """Models at several strengths, with what is already known of them."""

    coefs: Floats
    predictor: Floats | None = None
    point: Point | None = None
    #: The slopes that the last quadratic model foresaw.
    foreseen: Floats | None = None


@dataclass(frozen=True, eq=False)
class _Iterate:
    coefs: Floats
    objectives: Floats
    predictor: Floats
    point: Point

    def __getitem__(self, part: slice) -> _Iterate:
        point = Point(self.point.values[part], self.point.slopes[part], self.point.curvatures[part])
        return _Iterate(self.coefs[part], self.objectives[part], self.predictor[part], point)


class Stepper:
    """Minimises the objective over the working set, at strengths that fall along a path.

    A Hessian serves for as long as that is cheaper than a new one. While the model is small, several
    strengths share it and step together, which spreads the interpreter's time and the passes.
    """

    def __init__(self, members: Members, rows: Rows, settings: Settings, first: Floats) -> None:
        self.members, self.rows, self.settings = members, rows, settings
        self.hessian = Hessian(members)
        self.model = Quadratic(self.hessian, settings)
        #: The last two strengths solved, and their models, from which the next are extrapolated.
        self.trail: list[tuple[float, Floats]] = [(np.inf, first)]
        self._together, self._damping = 8, _LEAST_DAMPING
        #: The steps that a fresh Hessian would have saved.
        self.debt = np.inf
        #: Whether the last call to `solve` met its precision, and did not give up.
        self.settled = True
        if rows.loss.quadratic:
            self.hessian.move_to(rows, rows.y, rows.weights[None])

    def solve(self, alphas: Floats, precision: float, slack: float = 0.0) -> Fits:
        """Meet the conditions of optimality to `precision`, or with `slack`, get a misfit below that."""
        members, pieces = self.members, self.members.penalty.pieces(alphas)
        if self.rows.loss.quadratic and self.hessian.has_gram:
            coefs, gradients = np.empty((2, len(alphas), members.size))
            coefs[:1] = members.pad(self.trail[-1][1])
            gradients[:1] = self._least_squares_gradient(coefs[:1], precision)
            self.settled = self.model.minimize(alphas, pieces, coefs, gradients, precision, chained=True)
            return Fits(coefs)
        slack *= self.rows.loss.exponential and members.penalty.convex
        trail, done, self.settled = self.trail, 0, True
        parts: list[tuple[Floats, ...]] = []
        while done < len(alphas):
            part = slice(done, done + self._count(trail[-1][1]))
            start = self._evaluate(self._extrapolate(trail, alphas[part]), alphas[part], pieces[part])
            for solved in self._settle(alphas[part], pieces[part], start, precision, slack):
                parts.append(solved)
                trail = [*trail, *zip(alphas[done:], solved[0][:, None], strict=False)][-2:]
                done += len(solved[0])
        coefs, *known = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return (
            Fits(coefs, known[0], Point(*known[1:4]), known[4] if slack else None) if known else Fits(coefs)
        )

    def _least_squares_gradient(self, coefs: Floats, precision: float) -> Floats:
        members = self.members
        # The Gram matrix spares two passes over the rows, but only residuals can mend its rounding.
        if precision < 1e-8:
            return members.correlate(self.rows.evaluate(members.predict(coefs)).slopes)
        return members.null_gradient + self.hessian.multiply(coefs)

    def _count(self, coefs: Floats) -> int:
        """How many strengths step together. Each pass takes the factor through all their supports."""
        if not self.members.penalty.convex or self.rows.loss.quadratic:
            return 1
        affordable = (3e4 + self.members.design.n_entries / 8) / (1 + np.count_nonzero(coefs)) ** 2
        return max(1, min(self._together, int(affordable))) if self.hessian.has_gram else 1

    def _extrapolate(self, trail: list[tuple[float, Floats]], alphas: Floats) -> Floats:
        members, (alpha, last) = self.members, trail[-1]
        last = members.pad(last)
        if len(trail) == 1 or not members.penalty.convex or not np.inf > trail[0][0] > alpha > alphas[-1] > 0:
            return last.repeat(len(alphas), axis=0)
        # Least squares moves in step with α. Other losses flatten out, and move in step with its logarithm.
        scale = (lambda value: value) if self.rows.loss.quadratic else np.log
        reach = (scale(alphas) - scale(alpha)) / (scale(alpha) - scale(trail[0][0]))
        guesses = last + np.minimum(reach, 20.0)[:, None] * (last - members.pad(trail[0][1]))
        return members.layout.project(guesses * (guesses * last > 0))

    def _evaluate(self, coefs: Floats, alphas: Floats, pieces: Floats) -> _Iterate:
        predictor = self.members.predict(coefs)
        point = self.rows.evaluate(predictor)
        return _Iterate(
            coefs, point.values + self.members.layout.costs(coefs, alphas, pieces), predictor, point
        )

    def _refresh(self, current: _Iterate) -> None:
        middle = len(current.coefs) // 2
        # Where the loss is straight, some even curvature keeps the step finite.
        problem = self.members.problem
        fading = current.objectives[middle] / (problem.null.objective or 1.0) if self.rows.loss.fades else 1.0
        floor = self._damping * fading * problem.curvature_scale * self.rows.weights
        self.hessian.move_to(self.rows, current.predictor[middle], current.point.curvatures[middle] + floor)
        self.debt = 0.0
        if self.hessian.has_gram:
            self.model.drop_factor()

    def _build_cost(self) -> float:
        """The cost of a new Hessian, in steps."""
        members = self.members
        if not self.hessian.has_gram:
            return 0.0
        size, entries, held = members.size, members.design.n_entries, self.model.factor_size
        per_row = entries / members.design.n_rows
        build = entries * (per_row * members.width**2 / 20 + 10) + held**3 / 10
        # Outside memory a step waits for two passes, beside which a Hessian's arithmetic counts for less.
        waiting = 5e5 if members.design.in_memory else 3e7 + 4 * entries
        return float(build / (waiting + 2 * entries + 2 * held * size))

    def _settle(
        self, alphas: Floats, pieces: Floats, current: _Iterate, precision: float, slack: float
    ) -> Iterator[tuple[Floats, ...]]:
        """Yield the minima for the first one or more of the strengths, as the arrays of `Fits`."""
        members, model, loss = self.members, self.model, self.rows.loss
        gradients = members.correlate(current.point.slopes)
        if loss.quadratic:
            self.settled &= model.minimize(alphas, pieces, current.coefs, gradients, precision)
            yield (current.coefs,)
            return
        rounding = 1e-13 * (members.problem.null.objective + current.objectives[0])
        error, caution, has_failed, stale = np.inf, 1.0, False, self.debt >= self._build_cost()
        for n_steps in range(_MOST_STEPS):
            if stale:
                self._refresh(current)
            # Early steps need not be solved exactly, unless any step may be the last.
            inner = 0.5 * precision * (1 if slack else min(max(0.02 * error, 1), max(0.01 / precision, 1)))
            coefs, expected = current.coefs.copy(), gradients.copy()
            settled = model.minimize(alphas, pieces, coefs, expected, inner, caution=caution)
            trial = self._evaluate(coefs, alphas, pieces)
            reach = self._reach(current.coefs, coefs)
            if reach < 1 or not (trial.objectives <= current.objectives + rounding).all():
                if len(alphas) > 1:
                    self._together = len(alphas) // 2
                    alphas, pieces, current = alphas[:1], pieces[:1], current[:1]
                elif self.debt == 0 or has_failed:
                    self._damping, caution = min(max(5 * self._damping, 0.05), 1e6), 2 * caution
                has_failed = True
                current = self._backtrack(current, trial[:1], min(reach, 0.7), alphas, pieces)
                stale, error = True, np.inf
                gradients = members.correlate(current.point.slopes)
                continue
            if slack:
                foreseen = current.point.slopes + loss.respond(
                    self.hessian.curvatures, trial.predictor - current.predictor
                )
                errors = np.sqrt(misfits(trial.point, foreseen) / slack)
            else:
                foreseen, gradients = trial.objectives, members.correlate(trial.point.slopes)
                errors = np.maximum(
                    self._violations(gradients - expected, pieces, precision), inner / precision
                )
            current, previous, error = trial, error, float(errors.max())
            n_done = len(alphas) if error <= 1 or self.settings.out_of_time() else int((errors <= 1).argmin())
            if n_done:
                yield (
                    coefs[:n_done],
                    current.predictor[:n_done],
                    *(part[:n_done] for part in current.point),
                    foreseen[:n_done],
                )
            if n_done == len(alphas):
                self.settled &= settled
                self._together += n_steps < 4 and self._together < 12
                return
            slow = error > 0.3 * previous
            part = slice(n_done, n_done + 1 if slow and n_steps > 3 else None)
            if slow and n_steps > 3 and len(alphas) > 1:
                self._together = len(alphas) // 2
            alphas, pieces, current = alphas[part], pieces[part], current[part]
            gradients = members.correlate(current.point.slopes) if slack else gradients[part]
            self._damping = max(self._damping / 2.5, _LEAST_DAMPING)
            self.debt += len(alphas) ** 0.5 if n_steps > (not slack) else 1e-9
            stale = error > 0.03 * previous and self.debt * (1 + 4 * slow) >= self._build_cost()
        current, self.settled = current[:1], False
        yield (
            current.coefs,
            current.predictor,
            *current.point,
            current.point.slopes if slack else current.objectives,
        )

    def _violations(self, errors: Floats, pieces: Floats, precision: float) -> Floats:
        """Each model's largest error in the gradient, as a multiple of what is allowed."""
        scales = self.members.gradient_scales
        thresholds = pieces[:, 0, shrinkage.SLOPE, None] * self.members.layout.table[shrinkage.WEIGHT]
        allowed = (
            precision * np.where((thresholds > 0) & (thresholds < scales), thresholds, scales)
            + 4e-15 * scales
        )
        violations: Floats = (np.abs(errors) / allowed).max(axis=1, initial=0.0)
        return violations

    def _reach(self, coefs: Floats, moved: Floats) -> float:
        """The share of a step that may be taken. Where the loss turns flat, nothing else would limit it."""
        problem, scales = self.members.problem, self.members.gradient_scales
        size = 2 * problem.null.objective + np.abs(coefs * scales).max(initial=0.0)
        return (
            float(size / (np.abs((moved - coefs) * scales).max(initial=0.0) / 20 + 1e-9 * size + 1e-300))
            if size
            else 1.0
        )

    def _backtrack(
        self, current: _Iterate, trial: _Iterate, share: float, alphas: Floats, pieces: Floats
    ) -> _Iterate:
        """The best of some shares of the step, from this one down, for one model."""
        # Under a concave penalty, part of a jump is no better than the jump.
        for _ in range(6 * self.members.penalty.convex):
            shares = share * 0.45 ** np.arange(_SHARES)
            coefs = current.coefs + shares[:, None] * (trial.coefs - current.coefs)
            predictor = current.predictor + shares[:, None, None] * (trial.predictor - current.predictor)
            costs = self.members.layout.costs(coefs, alphas.repeat(_SHARES), pieces.repeat(_SHARES, axis=0))
            point = self.rows.evaluate(predictor)
            # Of equal ones, the shortest.
            best = _SHARES - 1 - int((point.values + costs)[::-1].argmin())
            if point.values[best] + costs[best] < current.objectives[0]:
                return _Iterate(coefs, point.values + costs, predictor, point)[best : best + 1]
            share *= 0.45**_SHARES
        return current
