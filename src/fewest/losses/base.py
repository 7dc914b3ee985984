"""What solvers need from a loss."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fewest._arrays import Floats, Mask


class Point(NamedTuple):
    """The mean loss of several models, and its derivatives in predictors of shape (models, outputs, rows)."""

    values: Floats
    slopes: Floats
    curvatures: Floats


class Loss(BaseEstimator):  # type: ignore[misc]
    """A convex loss, measured from its least value.

    `y` has shape (n,), or (q, n) for q tasks or classes. Weights sum to 1. A loss that is a sum over rows
    and outputs defines `derivatives` and `bracket`. Any other defines `evaluate` and `coupling`.
    """

    name: ClassVar[str]
    #: Whether y holds classes, coded −1 and +1.
    classifies: ClassVar[bool] = False
    #: Whether the second derivative is 1 everywhere.
    quadratic: ClassVar[bool] = False
    #: Whether the Hessian in the predictor has entries off its diagonal.
    coupled: ClassVar[bool] = False
    #: Whether adding one number to y and the predictor leaves the loss as it is.
    shifts: ClassVar[bool] = False
    #: Whether the loss can go on falling as a predictor grows without end.
    fades: ClassVar[bool] = False
    #: Whether slopes that are off by d, within the loss's range, cost the dual at most d² / curvature.
    exponential: ClassVar[bool] = False
    #: The largest second derivative.
    smoothness: ClassVar[float] = math.inf

    def predict(self, predictor: Floats) -> Floats:
        """What a regressor predicts."""
        return predictor

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Loss:
        """Check the arguments and y, and return the loss that solvers are to use on these rows."""
        return self

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's loss, and its first and second derivatives. `predictor` may stack several models."""
        raise NotImplementedError

    def evaluate(self, y: Floats, weights: Floats, predictor: Floats) -> Point:
        values, slopes, curvatures = self.derivatives(y, predictor)
        slopes *= weights
        curvatures *= weights
        return Point((values @ weights).sum(axis=1), slopes, curvatures)

    def by_row(self, y: Floats, weights: Floats, predictor: Floats) -> Floats:
        """Terms whose weighted sum is the documented mean loss, floor included, for one model."""
        return np.asarray(np.atleast_2d(self.derivatives(y, predictor)[0] + self.floors(y)).sum(axis=0))

    def coupling(self, y: Floats, weights: Floats, predictor: Floats, columns: Floats) -> Floats:
        """F, such that one model's Hessian on `columns` is the Gram matrix under its curvatures, less F Fᵀ.

        F has a row for each column and output, with the outputs of one column together.
        """
        raise NotImplementedError

    def respond(self, curvatures: Floats, changes: Floats) -> Floats:
        """The change in the slopes for small changes in the predictors. Only an exponential loss needs it."""
        return curvatures * changes

    def strays(self, y: Floats, slopes: Floats, changes: Floats) -> Mask:
        """Where slope + curvature · change leaves the range of the slopes. Only a proof asks for it."""
        raise NotImplementedError

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        """Each row's supremum over η of slope · η − loss(y, η). Only the subset solvers ask for it."""
        raise NotImplementedError

    def bracket(self, y: Floats, weights: Floats) -> tuple[float, float]:
        """An interval that holds the best constant predictor of one output."""
        raise NotImplementedError

    def best_constant(self, y: Floats, weights: Floats, offset: Floats | None = None) -> float:
        """The intercept of least loss, for one output."""
        low, high = self.bracket(y, weights)
        if offset is None and low == high:
            return low
        offset = np.zeros(len(y)) if offset is None else offset
        # The mean slope rises with the intercept, so Newton's method is safe inside a shrinking bracket.
        intercept = (low + high) / 2 - float(weights @ offset)
        low, high = low - float(offset.max()), high - float(offset.min())
        width = high - low
        for _ in range(500):
            _, slopes, curvatures = self.derivatives(y, intercept + offset)
            slope, curvature = float(weights @ slopes), float(weights @ curvatures)
            low, high = (low, intercept) if slope > 0 else (intercept, high)
            target = intercept - slope / max(curvature, 1e-300)
            if self.quadratic or abs(target - intercept) <= 1e-15 * (width + abs(intercept)):
                return target
            intercept = target if low < target < high else (low + high) / 2
        return intercept

    def best_constants(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        """The intercepts of least loss, for y and offset of shape (q, n)."""
        offsets = [None] * len(y) if offset is None else list(offset)
        return np.array(
            [self.best_constant(own, weights, shift) for own, shift in zip(y, offsets, strict=True)]
        )

    def floor(self, y: Floats, weights: Floats) -> float:
        """The least value of the documented mean loss, which the other methods leave out."""
        return float((self.floors(y) @ weights).sum())

    def floors(self, y: Floats) -> Floats:
        """The least loss of each entry of y."""
        return np.zeros(y.shape)

    def resolution(self, y: Floats, weights: Floats, null_loss: float) -> float:
        """The mean loss below which a fit counts as exact."""
        # Separable classes approach 0 without reaching it.
        return 1e-11 * null_loss

    def deviance(self, mean_loss: float, sample_size: float, n_outputs: int) -> float:
        """−2 × the log-likelihood, up to a constant."""
        return 2.0 * sample_size * mean_loss


class ResidualLoss(Loss):
    """A loss of the residual y − η, whose noise has an unknown scale."""

    shifts = True
    #: The power of the residual that the loss is near 0.
    degree: ClassVar[int] = 2

    def resolution(self, y: Floats, weights: Floats, null_loss: float) -> float:
        # Residuals carry the rounding of y itself, which its mean can dominate.
        rounding = 1e-30 * float(((y * y) @ weights).sum())
        return 1e-24 * null_loss + rounding if self.degree == 2 else 1e-12 * null_loss + math.sqrt(rounding)

    def deviance(self, mean_loss: float, sample_size: float, n_outputs: int) -> float:
        # The scale of the noise is set to its best value.
        return 2 / self.degree * sample_size * n_outputs * math.log(max(mean_loss, 5e-324))
