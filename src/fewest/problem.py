"""The one objective that every solver minimises, and what a solver gives back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fewest._arrays import Floats, Indices, used_columns
from fewest.designs import Design
from fewest.losses import Loss
from fewest.losses.base import Point
from fewest.losses.kinked import Kinked
from fewest.penalties import Penalty
from fewest.structures import Box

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

    @classmethod
    def unbounded(cls, objective: float, *, stopped: bool) -> Certificate:
        """For a caller's own function. A bound needs convexity, which nothing shows of it."""
        return cls(float(objective), -math.inf, math.inf, "stopped" if stopped else "unproved")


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
    """A model in the design's units: non-zero `coefs` for the sorted `features`, and an intercept.

    With q outputs, `coefs` has shape (q, features) and `intercept` (q,).
    """

    features: Indices
    coefs: Floats
    intercept: Any
    certificate: Certificate
    n_iter: int
    history: History | None = None
    #: The best subsets of its size, if more than one was asked for.
    subsets: tuple[Solution, ...] = ()


@dataclass(frozen=True, eq=False)
class NullModel:
    """The intercept-only model, whose objective sets the scale of every tolerance.

    Its arrays have y's shape, and are not weighted. With q outputs, `intercept` has shape (q,).
    """

    intercept: Any
    objective: float
    #: Differences in the objective below this are rounding.
    resolution: float
    slope: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Rows:
    """The loss as a function of the predictor. `weights` sum to 1, and stand for `sample_size` rows.

    `y` and `offset` have shape (n,), or (q, n) with q outputs. Values are measured from the loss's floor.
    """

    loss: Loss
    y: Floats
    weights: Floats
    sample_size: float
    #: The sample size in criteria. Unlike sample weights, class weights add no information.
    effective_size: float
    offset: Floats | None = None
    #: If these rows are a summary, how many they stand for.
    summarises: int = 0

    @property
    def count(self) -> int:
        return self.summarises or len(self.weights)

    def derivatives(self, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's unweighted loss, slope and curvature, at a predictor that lacks the offset."""
        return self.loss.derivatives(self.y, self.shifted(predictor))

    @property
    def width(self) -> int:
        """The number of outputs."""
        return 1 if self.y.ndim == 1 else len(self.y)

    @cached_property
    def floor(self) -> float:
        return self.loss.floor(self.y, self.weights)

    def shifted(self, predictor: Floats) -> Floats:
        return predictor if self.offset is None else predictor + self.offset

    def evaluate(self, predictor: Floats) -> Point:
        """The mean loss, at predictors of shape (models, outputs, rows) that lack the offset."""
        return self.loss.evaluate(self.y, self.weights, self.shifted(predictor))

    def hessian(self, columns: Floats, predictor: Floats, curvatures: Floats) -> Floats:
        """One model's Hessian on some dense columns, with the outputs of each column together."""
        width = self.width
        hessian = np.zeros((len(columns) * width,) * 2)
        for output in range(width):
            scaled = columns * np.sqrt(curvatures[output % len(curvatures)])
            hessian[output::width, output::width] = scaled @ scaled.T
        if self.loss.coupled:
            coupling = self.coupling(columns, predictor)
            hessian -= coupling @ coupling.T
        return hessian

    def coupling(self, columns: Floats, predictor: Floats) -> Floats:
        return self.loss.coupling(self.y, self.weights, self.shifted(predictor), columns)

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
        y, weights = self.y.reshape(self.width, -1), self.weights
        intercepts = np.zeros(self.width)
        if fit_intercept:
            offset = None if self.offset is None else self.offset.reshape(y.shape)
            intercepts = self.loss.best_constants(y, weights, offset)
        predictor = intercepts.repeat(y.shape[1]).reshape(y.shape)
        if self.loss.coupled:
            point = self.evaluate(predictor[None])
            objective, safe = float(point.values[0]), weights + (weights == 0)
            slope, curvature = point.slopes[0] / safe, point.curvatures[0] / safe
        else:
            values, slope, curvature = self.derivatives(predictor)
            objective = float((values @ weights).sum())
        if isinstance(self.loss, Kinked):
            slope = self._balance(slope, self.shifted(predictor), fit_intercept)
        resolution = self.loss.resolution(self.y, weights, objective)
        if self.y.ndim == 1:
            return NullModel(float(intercepts[0]), objective, resolution, slope[0], curvature[0])
        return NullModel(intercepts, objective, resolution, slope, curvature)

    def _balance(self, slope: Floats, predictor: Floats, fit_intercept: bool) -> Floats:
        """Give the rows at their kinks equal shares of the slope that brings the mean to 0."""
        assert isinstance(self.loss, Kinked)
        tied = np.abs(predictor - self.y) <= 4e-16 * (np.abs(self.y) + np.abs(predictor))
        slope = np.where(tied, self.loss.least_slope(self.y), slope)
        shares = -(slope @ self.weights) / np.maximum(tied @ self.weights, 1e-300)
        balanced: Floats = slope + tied * shares.clip(0, 1)[:, None] if fit_intercept else slope * ~tied
        return balanced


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
    #: The gradient in w at the null model, of shape (p,) or (q, p).
    null_gradient: Floats
    #: Bounds, in the design's units.
    box: Box | None = None

    @cached_property
    def slope_scale(self) -> float:
        """The root mean square of the null model's slopes."""
        return math.sqrt((np.square(self.null.slope) @ self.rows.weights).sum()) or 1e-150

    @cached_property
    def curvature_scale(self) -> float:
        """The curvature of a parabola with the null model's loss and slopes."""
        return self.slope_scale / (2 * self.null.objective) * self.slope_scale if self.null.objective else 1.0

    def centred(self) -> tuple[Problem, Any]:
        """The same problem with y measured from an origin, which keeps the digits of a y far from 0."""
        origin = self.null.intercept * self.rows.loss.shifts
        if not self.rows.loss.shifts:
            return self, origin
        rows = replace(self.rows, y=self.rows.y - np.asarray(origin)[..., None])
        return replace(self, rows=rows, null=replace(self.null, intercept=0 * origin)), origin

    def dense(self, solution: Solution) -> Floats:
        """A model's coefficients for all the features, in the shape of `null_gradient`."""
        coefs = np.zeros(self.null_gradient.shape)
        coefs[..., solution.features] = solution.coefs
        return coefs

    def by_feature(self, solution: Solution) -> Floats:
        """The same with a row for each feature and a column for each output."""
        return np.ascontiguousarray(np.atleast_2d(self.dense(solution)).T)

    def loss_of(self, solution: Solution) -> float:
        """A model's mean loss above the floor."""
        predictor = self.predictor(solution.features, solution.coefs, solution.intercept)
        return float(self.rows.evaluate(predictor.reshape(1, self.rows.width, -1)).values[0])

    def predictor(self, features: Indices, coefs: Floats, intercept: Any) -> Floats:
        """The linear predictor without the offset, in y's shape."""
        coefs = np.atleast_2d(coefs)
        if 16 * len(features) < self.design.n_features and self.design.stored:
            products = self.design.take(features).multiply(coefs)
        else:
            dense = np.zeros((len(coefs), self.design.n_features))
            dense[:, features] = coefs
            products = self.design.multiply(dense)
        products += np.reshape(intercept, (-1, 1))
        return products.reshape(self.rows.y.shape)

    def solution(
        self, w: Floats, intercepts: Any, origin: Any, certificate: Certificate, n_iter: int
    ) -> Solution:
        """From a row of coefficients for each feature, and intercepts that are measured from `origin`."""
        intercept = origin + (np.reshape(intercepts, -1) if self.fit_intercept else np.zeros(self.rows.width))
        if self.box is not None:
            w = w.clip(self.box.lower[:, None], self.box.upper[:, None])
        features = used_columns(w.T)
        if self.rows.y.ndim == 1:
            return Solution(features, w[features, 0], float(intercept[0]), certificate, max(n_iter, 1))
        return Solution(features, w[features].T, intercept, certificate, max(n_iter, 1))

    def certify(self, objective: float, lower_bound: float, tol: float, otherwise: Status) -> Certificate:
        """A certificate that is "optimal" if the gap allows it, and has the status `otherwise` if not."""
        # A bound that is NaN fails the comparison.
        lower_bound = min(lower_bound, objective) if lower_bound > 0 else 0.0
        gap, floor = float(objective - lower_bound), self.rows.floor
        status = "optimal" if gap <= tol * self.null.objective else otherwise
        return Certificate(float(objective) + floor, float(lower_bound) + floor, gap, status)
