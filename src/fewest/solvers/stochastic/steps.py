"""What the stochastic methods share: a batch's slopes, and a step size that follows the curvature."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewest._arrays import Floats
from fewest.designs.batches import Batch
from fewest.problem import Problem

# A step is tried again if it is this many times the inverse of the curvature along it.
_STABLE = 1.5


class Model(NamedTuple):
    """With a row of coefficients, and an intercept, for each output."""

    coefs: Floats
    intercepts: Floats


class Sample:
    """The loss on one batch. The row weights are multiplied by `factor`."""

    def __init__(self, problem: Problem, batch: Batch, factor: float) -> None:
        rows = problem.rows
        self.batch, self._loss, self.weights = batch, rows.loss, rows.weights[batch.rows] * factor
        self._y, self._offset = (
            rows.y[..., batch.rows],
            0.0 if rows.offset is None else rows.offset[..., batch.rows],
        )

    def at(self, model: Model) -> tuple[Floats, Floats]:
        """The predictors and the weighted slopes."""
        predictor = self.batch.multiply(model.coefs) + model.intercepts[:, None] + self._offset
        with np.errstate(over="ignore", invalid="ignore"):
            return predictor, self._loss.evaluate(self._y, self.weights, predictor[None]).slopes[0]

    def longest_stride(self, predictor: Floats) -> float:
        """The most that a step may change the predictor, in root mean square.

        Most losses flatten out, so that curvature alone would allow wild steps.
        """
        if self._loss.classifies or self._loss.exponential:
            return 1.0
        if self._loss.quadratic or not self._loss.shifts:
            return math.inf
        squares = np.square(self._y - predictor).sum(axis=0) @ self.weights
        return math.sqrt(squares / self.weights.sum()) or math.inf


@dataclass(eq=False)
class Pace:
    #: Recent means of the objective's curvature along the steps, and of the loss's own in the predictor.
    curvature: float
    loss_curvature: float

    def step(
        self, sample: Sample, model: Model, known: tuple[Floats, Floats], move: Callable[[float], Model],
        share: float, metric: Floats, ridge: float,
    ) -> Model:  # fmt: skip
        """`move(size)` for `share` of the longest stable size. `known` is `sample.at(model)`.

        The last call of `move` is the one that counts.
        """
        size, mass = share / self.curvature, float(sample.weights.sum())
        longest = sample.longest_stride(known[0])
        for attempt in range(100):
            moved = move(size)
            change, shift = moved.coefs - model.coefs, moved.intercepts - model.intercepts
            if not (length := float(np.vdot(change / metric, change) + shift @ shift)) > 0:
                break
            predictor, slopes = sample.at(moved)
            predictor -= known[0]
            turn = float(np.vdot(slopes - known[1], predictor))
            square = float((predictor * predictor).sum(axis=0) @ sample.weights)
            seen = (turn + ridge * float(np.vdot(change, change))) / length
            seen = seen if math.isfinite(seen) else math.inf
            if attempt == 0:
                # A short batch counts for less, and no one batch for much.
                rate = 0.1 * min(mass, 1.0)
                self.curvature += rate * (min(seen / mass, 8 * self.curvature) - self.curvature)
                own = turn / (square or math.inf)
                own = own if own < 8 * self.loss_curvature else 8 * self.loss_curvature
                self.loss_curvature += 0.3 * rate * (own - self.loss_curvature)
                self.curvature, self.loss_curvature = (
                    max(self.curvature, 1e-200),
                    max(self.loss_curvature, 1e-200),
                )
            stride = math.sqrt(square / mass) / longest
            if seen * size <= _STABLE and stride <= 1:
                break
            size /= min(max(seen * size, 1.2 * stride), 16)
        return moved
