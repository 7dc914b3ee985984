"""Stochastic proximal gradient, hard thresholding and primal-dual steps, as one iteration.

A plain proximal step lets every batch's noise through the threshold. Here the penalty's slope is carried
from step to step, so the threshold acts on the mean of many gradients (extended dual averaging). The
answer is a running mean of the iterates, put through the prox once more to make its zeros and ties exact.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._checks import whole_number
from fewest.designs.batches import Batches
from fewest.norms import GraphNorm
from fewest.penalties.separable import Separable
from fewest.penalties.structured import Structured
from fewest.problem import Certificate, Problem, Solution
from fewest.solvers.base import Settings, Solver
from fewest.solvers.scaled_prox import scaled_prox
from fewest.solvers.stochastic.primal_dual import DualSteps
from fewest.solvers.stochastic.steps import Model, Pace, Sample

# The running means weigh a batch by about the rows before it, to this power less 1.
_RECENCY = 4.0
# After this many rows, steps shorten by this power of the rows.
_SETTLING, _FADING = 2000.0, 0.25
# Times k log p, the rows that a hard threshold needs.
_EVIDENCE = 4.0
# How far a predictor that is a margin or a logarithm may have to go. It sets AdaGrad's step.
_RADIUS = 4.0
_LEAST_BATCH, _MOST_BATCH = 16, 1024


@dataclass(eq=False)
class Course:
    """The method's whole state, in the design's units. Of each pair, the second is the running mean."""

    #: Of the shapes (2, outputs, features), twice, and (2, outputs).
    coefs: Floats
    penalty_slopes: Floats
    intercepts: Floats
    pace: Pace
    #: The step of the prox, which sums those of the gradients that are still remembered.
    reach: float = 0.0
    #: The rows seen, and the same with the forgotten ones discounted.
    n_rows: int = 0
    memory: float = 0.0
    #: The sum of the gradients' squared lengths, over the features in the model.
    energy: float = 0.0
    duals: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def start(cls, problem: Problem, start: Solution | None = None) -> Course:
        coefs = np.zeros((2, problem.rows.width, problem.design.n_features))
        intercepts = np.zeros(coefs.shape[:2]) + (start or problem.null).intercept
        if start is not None:
            coefs += problem.dense(start)
        return cls(coefs, 0 * coefs, intercepts, Pace(problem.curvature_scale, problem.curvature_scale))

    def restarted(self) -> Course:
        """From the same model, for another penalty."""
        return Course(
            self.coefs[[1, 1]], 0 * self.coefs, self.intercepts[[1, 1]], self.pace, n_rows=self.n_rows
        )

    def widened(self, places: Indices, count: int) -> Course:
        """With its features at these places among `count`."""
        coefs, slopes = np.zeros((2, *self.coefs.shape[:2], count))
        coefs[..., places], slopes[..., places] = self.coefs, self.penalty_slopes
        return replace(deepcopy(self), coefs=coefs, penalty_slopes=slopes)


class Descender:
    """Moves a `Course` over a problem's rows."""

    def __init__(
        self, problem: Problem, course: Course, settings: Settings, batch_size: int | None = None
    ) -> None:
        self.problem, self.course, self.settings, self._size = problem, course, settings, batch_size
        penalty, self._batches = problem.penalty, Batches(problem.design)
        self._dual = (
            DualSteps(problem, penalty, course.duals)
            if isinstance(penalty, Structured) and _is_costly(problem, penalty)
            else None
        )
        self._scaled = scaled_prox(problem) if self._dual is None else self._dual.scaled
        self._saturates, self._fading = problem.rows.loss.classifies or problem.rows.loss.exponential, 1.0
        self._convex = isinstance(penalty, Structured) or (isinstance(penalty, Separable) and penalty.convex)

    def sweep(self, factor: float, fading: float = 1.0) -> bool:
        """One pass, unless time runs out. `factor` makes a usual row's weight 1."""
        course, weights, self._fading = self.course, self.problem.rows.weights, fading
        random, pace = (
            np.random.default_rng([self.settings.seed, course.n_rows]),
            math.sqrt(course.memory + len(weights)),
        )
        size = self._size or max(self._batches.least_size, min(max(int(pace / 4), _LEAST_BATCH), _MOST_BATCH))
        for batch in self._batches.shuffled(size, weights, random):
            count = len(batch.rows)
            course.n_rows, course.memory = course.n_rows + count, course.memory * fading**count + count
            self._step(Sample(self.problem, batch, factor / max(size, count)), count)
            if self.settings.pulse():
                return False
        return True

    def conclude(self, n_iter: int, *, stopped: bool) -> Solution:
        """The certificate has the objective on the problem's rows, and no bound but the loss's floor."""
        problem, course, scaled = self.problem, self.course, self._scaled
        reach = course.reach or 1 / course.pace.curvature
        moved = self._shaped(course.coefs[1] + reach * scaled.metric * course.penalty_slopes[1])
        coefs = (scaled.prox if self._dual is None else self._dual.finish)(moved, reach)
        floor = problem.rows.floor
        certificate = Certificate(floor, floor, 0.0, "stopped" if stopped else "unproved")
        solution = problem.solution(np.atleast_2d(coefs).T, course.intercepts[1], 0.0, certificate, n_iter)
        objective = (
            problem.loss_of(solution) + scaled.cost(coefs) + 0.5 * scaled.ridge * float(np.vdot(coefs, coefs))
        )
        return replace(solution, certificate=replace(certificate, objective=objective + floor, gap=objective))

    def _step(self, sample: Sample, count: int) -> None:
        course, scaled, mass = self.course, self._scaled, float(sample.weights.sum())
        model = Model(course.coefs[0], course.intercepts[0])
        known = sample.at(model)
        gradient = sample.batch.correlate(known[1]) + mass * scaled.ridge * model.coefs
        pull, mix = (
            known[1].sum(axis=1) * self.problem.fit_intercept,
            min(1.0, _RECENCY * count / course.memory),
        )
        last: dict[str, Any] = {}

        def move(size: float) -> Model:
            # Under a non-convex penalty the prox's step decides what enters, so it is held near the inverse
            # of the curvature along one feature.
            leak = mix if self._convex else min(1.0, mass * size * course.pace.loss_curvature)
            carried = (1 - leak) * course.reach
            moved = model.coefs + scaled.metric * (carried * course.penalty_slopes[0] - size * gradient)
            last.update(moved=moved, reach=carried + mass * size)
            return Model(
                np.atleast_2d(scaled.prox(self._shaped(moved), last["reach"])), model.intercepts - size * pull
            )

        share = (1 + course.memory / _SETTLING) ** -_FADING
        if self._saturates:
            # Such a loss flattens where a model is confidently wrong, so noise must limit the step too.
            moving = (gradient * gradient * scaled.metric)[model.coefs != 0].sum() + pull @ pull
            course.energy = course.energy * self._fading**count + float(moving)
            share = min(share, _RADIUS * course.pace.curvature / math.sqrt(course.energy + 1e-300))
        if not self._convex:
            # A threshold tells signal from noise only on the mean of about this many rows' gradients.
            needed = _EVIDENCE * max(int(np.count_nonzero(model.coefs)), 5) * math.log(1 + len(scaled.metric))
            share *= min(1.0, count / mass / needed * course.pace.curvature / course.pace.loss_curvature)
        model = course.pace.step(sample, model, known, move, share, scaled.metric, mass * scaled.ridge)
        course.reach, course.duals = last["reach"], course.duals if self._dual is None else self._dual.duals
        slopes = (last["moved"] - model.coefs) / (course.reach * scaled.metric)
        for pair, value in zip(
            (course.coefs, course.intercepts, course.penalty_slopes), (*model, slopes), strict=True
        ):
            pair[0] = value
            pair[1] += mix * (value - pair[1])

    def _shaped(self, by_output: Floats) -> Floats:
        return by_output.reshape(self.problem.null_gradient.shape)


class SGD(Solver):
    """Stochastic proximal gradient, hard thresholding or primal-dual steps, as the penalty needs.

    It makes `n_passes` over the rows, and proves nothing. The default `batch_size` grows with the rows seen.
    """

    def __init__(self, n_passes: int = 20, batch_size: int | None = None) -> None:
        self.n_passes = n_passes
        self.batch_size = batch_size

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        n_passes, descender = (
            whole_number("n_passes", self.n_passes, 1),
            self.descender(problem, Course.start(problem, start), settings),
        )
        for n_iter in range(1, n_passes + 1):
            finished = descender.sweep(int(np.count_nonzero(problem.rows.weights)))
            if stopped := not finished or (n_iter < n_passes and settings.exhausted(n_iter)):
                break
            if settings.verbose:
                settings.report(n_iter, descender.conclude(n_iter, stopped=False).certificate.objective)
        return descender.conclude(n_iter, stopped=stopped)

    def descender(self, problem: Problem, course: Course, settings: Settings) -> Descender:
        size = None if self.batch_size is None else whole_number("batch_size", self.batch_size, 1)
        return Descender(problem, course, settings, size)


def _is_costly(problem: Problem, penalty: Structured) -> bool:
    """Whether its exact prox would take far longer than a batch's gradient."""
    norm = penalty.structure
    if isinstance(norm, GraphNorm) and not ((np.abs(norm.heads - norm.tails) == 1) & (norm.signs > 0)).all():
        return True
    stepper = norm.stepper(np.ones(norm.size), problem.rows.width, 1)
    return stepper is None or stepper.duals is not None
