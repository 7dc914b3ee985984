"""The outer loop: solve a batch of strengths on the working set, and check them all in one pass over X."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewest._arrays import NOTHING, Floats, Mask
from fewest.losses.kinked import Kinked
from fewest.penalties import shrinkage
from fewest.penalties.separable import Separable
from fewest.problem import Problem, Solution, Status
from fewest.solvers.base import PathSolver, Settings
from fewest.solvers.working.checks import Batch, Checker
from fewest.solvers.working.members import Members
from fewest.solvers.working.newton_steps import Fits, Stepper
from fewest.solvers.working.pilot import on_sample
from fewest.solvers.working.planner import Planner
from fewest.solvers.working.smoothing import Smoothing

_DEFAULT_LIMIT = 1000
_FINEST = 1e-14
_MOST_RETRIES = 5
# A problem with no more features than this is one working set.
_NARROW = 128


class ProximalNewton(PathSolver):
    """Proximal Newton steps on a growing working set, for penalties on features or disjoint groups.

    A loss with a kink is smoothed, by the augmented Lagrangian method.
    """

    def solve_path(
        self, problem: Problem, strengths: Sequence[float], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        assert isinstance(problem.penalty, Separable)
        if problem.null.objective == 0:
            # Nothing beats an exact fit, and steps would only chase rounding.
            certificate = problem.certify(0.0, 0.0, settings.tol, "unproved")
            return [
                Solution(NOTHING, problem.null_gradient[..., :0], problem.null.intercept, certificate, 1)
            ] * len(strengths)
        if start is None and len(strengths) == 1 and problem.penalty.convex:
            start = self._pilot(replace(problem, penalty=problem.penalty.at(strengths[0])), settings)
        return Homotopy(problem, settings, start).follow(np.array(strengths, dtype=np.float64))

    def _pilot(self, problem: Problem, settings: Settings) -> Solution | None:
        if (found := on_sample(problem)) is None:
            return None
        sample, center = found
        fit = Homotopy(sample, settings.quietly(tol=1e-4, max_iter=20)).follow(
            np.array([sample.penalty.level])
        )[0]
        # The sample may be separable where the whole table is not.
        if fit.certificate.status != "optimal" or sample.loss_of(fit) < 0.05 * sample.null.objective:
            return None
        return replace(fit, intercept=fit.intercept - fit.coefs @ center[fit.features])


class Homotopy:
    """The state of the solver as it moves from strong penalties to weak ones."""

    def __init__(self, problem: Problem, settings: Settings, start: Solution | None = None) -> None:
        assert isinstance(problem.penalty, Separable)
        self.convex, terms = problem.penalty.convex, problem.penalty.terms
        intercept = (start or problem.null).intercept
        problem, self._origin = problem.centred()
        self.problem, self.settings = problem, settings
        self._usable = (terms.sums(problem.design.norms) > 0) & (terms.weights < np.inf)
        held = terms.weights == 0
        if start is not None:
            held |= terms.sums(np.abs(dense := np.atleast_2d(problem.dense(start))).sum(axis=0)) > 0
        self.members = members = Members(problem, np.flatnonzero(self._usable & held))
        first = np.zeros((1, members.size))
        members.by_output(first)[0, :, : problem.fit_intercept] = np.reshape(
            intercept - self._origin, (-1, 1)
        )
        if start is not None:
            members.by_output(first)[0, :, problem.fit_intercept :] = dense[:, members.layout.features]
        self.stepper = Stepper(members, problem.rows, settings, members.layout.project(first))
        self.checker = Checker(self.stepper)
        self._smoothing = Smoothing(self.stepper) if isinstance(problem.rows.loss, Kinked) else None
        at_null = start is None and len(members.layout.units) == 0
        self.planner = Planner(members, self._null_entries() if at_null else self._first_entries())
        #: What the gap is about the precision times: the objective, or under least squares the penalty.
        self._exposure = problem.null.objective
        self._tightening, self._n_rounds, self._n_retries, self._stationary = 1.0, 0, 0, True

    def follow(self, wanted: Floats) -> list[Solution]:
        """The models at these strengths, which fall."""
        problem, settings, design = self.problem, self.settings, self.problem.design
        narrow = design.n_features <= _NARROW and design.n_entries < 500_000
        if narrow and (self.convex or problem.rows.loss.quadratic):
            self.members.add(np.flatnonzero(self._usable & ~self.members.inside))
        alphas = wanted if narrow and self.convex else self.planner.ladder(wanted)
        shown = np.ones(len(alphas), dtype=bool) if alphas is wanted else np.isin(alphas, wanted)
        solutions: list[Solution] = []
        n_alphas = len(alphas)
        while len(alphas):
            # A lone model is worth the few steps that settle its coefficients as well as its objective.
            batch, n_good = self._advance(alphas, shown, thorough=len(wanted) == 1)
            if n_good:
                solutions += self._conclude(
                    batch, shown[:n_good], "local" if self._stationary and not self.convex else "unproved"
                )
                self._n_rounds *= not shown[:n_good].any()
                alphas, shown = alphas[n_good:], shown[n_good:]
                settings.progress(1 - len(alphas) / n_alphas)
            if len(alphas) and settings.exhausted(self._n_rounds, _DEFAULT_LIMIT):
                # The latest model stands in for the next strength, or at the deadline for all of them.
                count = len(alphas) if settings.out_of_time() else 1 + int(shown.argmax())
                solutions += self._give_up(
                    batch.coefs[min(n_good, len(batch.coefs) - 1)], alphas[:count][shown[:count]]
                )
                alphas, shown, self._n_rounds = alphas[count:], shown[count:], 0
        return solutions

    def _advance(self, alphas: Floats, shown: Mask, *, thorough: bool) -> tuple[Batch, int]:
        """One round: a batch of models, and how many of them, from the first, are finished."""
        problem, settings, stepper = self.problem, self.settings, self.stepper
        alphas, from_products = self._plan(alphas)
        shown = shown[: len(alphas)]
        precision, slack = self._targets(shown=bool(shown.any()), thorough=thorough)
        fits = stepper.solve(alphas, precision, slack)
        batch, good = self._judge(
            self.checker.check(alphas, fits, from_products=from_products), fits, shown, precision
        )
        n_good = 0 if settings.out_of_time() else len(alphas) if good.all() else int(good.argmin())
        self._n_rounds += 1
        settings.report(self._n_rounds, batch.objectives[max(n_good - 1, 0)] + problem.rows.floor)
        self.planner.learn(alphas, batch.entries, n_good, generous=from_products)
        models = [(alphas[i], batch.coefs[i : i + 1]) for i in range(max(n_good - 2, 0), max(n_good, 1))]
        stepper.trail = [*stepper.trail, *models][-2:] if n_good else models
        if n_good:
            spared = batch.losses[n_good - 1] if problem.rows.loss.quadratic and not thorough else 0.0
            self._exposure = batch.objectives[n_good - 1] - spared
            self._tightening, self._n_retries = min(1.0, 30 * self._tightening), 0
            if self._smoothing is not None:
                self._smoothing.relax()
        return batch, n_good

    def _targets(self, *, shown: bool, thorough: bool) -> tuple[float, float]:
        """The precision and the slack to ask of the stepper."""
        tol, null = self.settings.tol, self.problem.null.objective
        precision = min(10 * tol, 1e-3)
        if self.convex or thorough:
            precision = min(precision, 0.5 * tol * null / max(self._exposure, 1e-300))
        slack = 0.0 if self._tightening < 1 or (thorough and shown) else null * (0.5 * tol if shown else 1e-4)
        return max(self._tightening * precision, _FINEST), slack

    def _judge(self, batch: Batch, fits: Fits, shown: Mask, precision: float) -> tuple[Batch, Mask]:
        """Mark the models that are finished, and if the first is not, prepare to do better."""
        smoothing, tolerance = self._smoothing, self.settings.tol * self.problem.null.objective
        complete = batch.entries.max(axis=1, initial=0.0) <= batch.alphas * (1 + precision)
        complete |= batch.objectives <= self.problem.null.resolution
        if self.convex:
            good = complete & ((batch.objectives - batch.lower_bounds <= tolerance) | ~shown)
        else:
            self._n_retries += not self.stepper.settled
            good = complete & (self.stepper.settled or self._n_retries > _MOST_RETRIES)
        if smoothing is not None:
            misfit = smoothing.update(fits, tolerance, complete=bool(complete[0]))
            good &= self.convex or misfit <= tolerance * (0.5 if shown[0] else 1e3)
            good |= complete & smoothing.exhausted
            if good[0] and self.problem.null.objective > 0:
                batch = smoothing.prune(batch, tolerance)
            elif complete[0] and misfit <= 0.3 * tolerance:
                self._tightening = max(self._tightening / 3, 1e-5)
        elif self.convex and complete[0] and not good[0]:
            good[0], self._tightening = precision <= _FINEST, self._tightening / 30
        self._stationary = self.stepper.settled and not (smoothing and smoothing.exhausted)
        return batch, good

    def _plan(self, alphas: Floats) -> tuple[Floats, bool]:
        """The strengths of the next batch, and whether Gram matrices are to check them."""
        problem, design, checker = self.problem, self.problem.design, self.checker
        from_products = self._tightening == 1 and self.settings.tol > 1e-9 and checker.skips_rows(alphas)
        longest = design.n_features if from_products else max(design.n_rows, design.n_features)
        most = max(design.allowance // (problem.rows.width * longest), 1)
        if self._smoothing is not None or not (self.convex or problem.rows.loss.quadratic):
            most = 1
        # A batch shares one set of free coefficients, which bounds make differ from model to model.
        if problem.box is not None and checker.duality.free(float(alphas[0])) is not None:
            most = 1
        count = self.planner.plan(alphas, most, generous=from_products)
        return alphas[:count], from_products and self.stepper.hessian.has_gram

    def _null_entries(self) -> Floats:
        problem, box = self.problem, self.problem.box
        gradient = problem.null_gradient.reshape(1, problem.rows.width, -1)
        if box is not None:
            gradient = gradient * np.where(gradient < 0, box.upper > 0, box.lower < 0)
        entries: Floats = self.checker.duality.entries(gradient)[0]
        return entries

    def _first_entries(self) -> Floats:
        """The entry strengths at the start, after fitting it if all its features are free."""
        alphas, fits = np.ones(1), Fits(self.stepper.trail[-1][1])
        if self._usable[~self.members.inside].any():
            if not self.members.layout.table[[shrinkage.WEIGHT, shrinkage.RIDGE_SHARE]].any():
                fits = self.stepper.solve(alphas, 1e-11)
                self.stepper.trail = [(np.inf, fits.coefs)]
            entries: Floats = self.checker.check(alphas, fits).entries[0]
            return entries
        return np.zeros(len(self._usable))

    def _give_up(self, coefs: Floats, alphas: Floats) -> list[Solution]:
        """One model at every strength. It is checked at the first, whose bound holds for no weaker one."""
        members, padded = self.members, self.members.pad(coefs[None])
        batch = self.checker.check(alphas[:1], Fits(padded))
        repeated, bounds = padded.repeat(len(alphas), axis=0), np.zeros(len(alphas))
        costs, bounds[0] = members.layout.costs(repeated, alphas), batch.lower_bounds[0]
        objectives = np.maximum(batch.objectives[0] + (costs - costs[0]), 0.0)
        return self._conclude(
            Batch(alphas, repeated, objectives - costs, objectives, bounds, bounds), alphas >= 0, "stopped"
        )

    def _conclude(self, batch: Batch, shown: Mask, status: Status) -> list[Solution]:
        problem, members, chosen = self.problem, self.members, shown.nonzero()[0]
        coefs = members.by_output(members.pad(batch.coefs[chosen]))
        intercepts = coefs[:, :, 0] + self._origin if problem.fit_intercept else np.zeros(coefs.shape[:2])
        order = members.layout.features.argsort()
        coefs = coefs[:, :, order + problem.fit_intercept]
        points, places = np.nonzero(coefs.any(axis=1))
        features, values = members.layout.features[order][places], coefs[points, :, places].T
        edges = points.searchsorted(np.arange(len(chosen) + 1)).tolist()
        if problem.rows.y.ndim == 1:
            values, intercepts = values[0], intercepts[:, 0].tolist()
        objectives, bounds, tol = (
            batch.objectives[chosen].tolist(),
            batch.lower_bounds[chosen].tolist(),
            self.settings.tol,
        )
        return [
            Solution(
                features[edges[i] : edges[i + 1]],
                values[..., edges[i] : edges[i + 1]],
                intercepts[i],
                problem.certify(objectives[i], bounds[i], tol, status),
                max(self._n_rounds, 1),
            )
            for i in range(len(chosen))
        ]
