"""The one objective that every solver minimises, and what a solver gives back."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.designs import Design
from fewest.losses import Loss
from fewest.penalties import Penalty

Status = Literal["optimal", "local", "unproved", "stopped"]


@dataclass(frozen=True)
class Certificate:
    """How close a fit is to the best possible one: the least objective lies in [lower_bound, objective].

    `status` is "optimal" if the gap is within the tolerance, "local" if a non-convex search ended at a
    point that it cannot improve, "unproved" if a solver settled with no bound to show it, and "stopped" if
    a limit ended it.
    """

    objective: float
    lower_bound: float
    gap: float
    status: Status


@dataclass(frozen=True, eq=False)
class History:
    """One entry for each step of iterative hard thresholding.

    `objective` is taken after the step. `margin` is the distance between the k-th and (k + 1)-th largest
    magnitudes of the vector that the step thresholded. `step` is the step size.
    """

    objective: Floats
    margin: Floats
    step: Floats


@dataclass(frozen=True, eq=False)
class Solution:
    """A model in the design's units: non-zero `coefs` for the sorted `features`, and an intercept."""

    features: Indices
    coefs: Floats
    intercept: float
    certificate: Certificate
    n_iter: int
    history: History | None = None


@dataclass(frozen=True, eq=False)
class NullModel:
    """The intercept-only model, whose objective sets the scale of every tolerance."""

    intercept: float
    objective: float
    #: Differences in the objective below this are rounding.
    resolution: float
    slope: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Rows:
    """The loss as a function of the predictor. `weights` sum to 1, and stand for `sample_size` rows."""

    loss: Loss
    y: Floats
    weights: Floats
    sample_size: float
    #: The sample size in criteria. Unlike sample weights, class weights add no information.
    effective_size: float
    offset: Floats | None = None

    def derivatives(self, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's unweighted loss, slope and curvature, at a predictor that lacks the offset."""
        return self.loss.derivatives(self.y, predictor if self.offset is None else predictor + self.offset)

    def dual(self, slope: Floats) -> float:
        """The least value over all predictors η of the mean of loss(η) − slope · η."""
        values = -self.loss.conjugate(self.y, slope)
        if self.offset is not None:
            values += slope * self.offset
        weighted = self.weights > 0
        weights, values = self.weights[weighted], values[weighted]
        # A response far from 0 makes large terms that cancel, so allow for their rounding.
        return float(weights @ values) - 1e-15 * float(weights @ np.abs(values))

    def null_model(self, fit_intercept: bool) -> NullModel:
        intercept = self._best_intercept() if fit_intercept else 0.0
        values, slope, curvature = self.derivatives(np.full(len(self.y), intercept))
        objective = float(self.weights @ values)
        resolution = self.loss.resolution(self.y, self.weights, objective)
        return NullModel(intercept, objective, resolution, slope, curvature)

    def _best_intercept(self) -> float:
        intercept = self.loss.best_constant(self.y, self.weights)
        if self.offset is None:
            return intercept
        # The mean slope rises with the intercept, so Newton's method is safe inside a shrinking bracket.
        low, high = intercept - float(self.offset.max()), intercept - float(self.offset.min())
        intercept -= float(self.weights @ self.offset)
        for _ in range(200):
            _, slopes, curvatures = self.derivatives(np.full(len(self.y), intercept))
            slope, curvature = float(self.weights @ slopes), float(self.weights @ curvatures)
            low, high = (low, intercept) if slope > 0 else (intercept, high)
            target = intercept - slope / max(curvature, 1e-300)
            if self.loss.quadratic or abs(target - intercept) <= 1e-13 * (1 + abs(intercept)):
                return target
            intercept = target if low < target < high else (low + high) / 2
        return intercept


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the mean loss of (design · w + intercept + offset), plus ridge/2 ‖w‖² and penalty(w)."""

    design: Design
    rows: Rows
    penalty: Penalty
    ridge: float
    keep: Indices
    fit_intercept: bool
    null: NullModel
    #: The gradient in w at the null model.
    null_gradient: Floats

    def predictor(self, features: Indices, coefs: Floats, intercept: float) -> Floats:
        """The linear predictor without the offset."""
        if 16 * len(features) < self.design.n_features:
            return intercept + self.design.take(features).multiply(coefs[None]).ravel()
        dense = np.zeros((1, self.design.n_features))
        dense[0, features] = coefs
        return intercept + self.design.multiply(dense).ravel()

    def certify(self, objective: float, lower_bound: float, tol: float, otherwise: Status) -> Certificate:
        """A certificate that is "optimal" if the gap allows it, and has the status `otherwise` if not."""
        lower_bound = 0.0 if math.isnan(lower_bound) else min(max(float(lower_bound), 0.0), objective)
        gap = float(objective - lower_bound)
        status = "optimal" if gap <= tol * self.null.objective else otherwise
        return Certificate(float(objective), float(lower_bound), gap, status)
