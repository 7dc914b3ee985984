"""Losses made of two straight lines that meet at η = y, and the smooth losses that stand in for them."""

import numpy as np

from fewest._arrays import Floats
from fewest._checks import chance
from fewest.losses.base import Loss, Point, ResidualLoss


class Kinked(Loss):
    """max(θ (η − y)) over the slopes θ of an interval of length 1 around 0."""

    def least_slope(self, y: Floats) -> Floats:
        raise NotImplementedError

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        error = predictor - y
        slope = self.least_slope(y) + (error > 0)
        return slope * error, slope, np.zeros_like(error)

    def best_constant(self, y: Floats, weights: Floats, offset: Floats | None = None) -> float:
        kinks = (y if offset is None else y - offset)[weights > 0]
        order = kinks.argsort()
        # The mean slope rises by each row's weight at its kink.
        rises = weights[weights > 0][order].cumsum()
        return float(
            kinks[order[min(int(rises.searchsorted(-weights @ self.least_slope(y))), len(order) - 1)]]
        )


class Hinge(Kinked):
    """max(0, 1 − yη), with y = ±1. Three or more classes are each set against the rest."""

    name = "hinge"
    classifies = True

    def least_slope(self, y: Floats) -> Floats:
        return np.where(y > 0, -1.0, 0.0)


class Quantile(Kinked, ResidualLoss):
    """With r = y − η: max(τr, (τ − 1)r), which is least at the quantile `tau`."""

    name = "quantile"
    degree = 1

    def __init__(self, tau: float = 0.5) -> None:
        self.tau = tau

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Loss:
        return Quantile(chance("tau", self.tau))

    def least_slope(self, y: Floats) -> Floats:
        return np.full(y.shape, -self.tau)


class Envelope(Loss):
    """A kinked loss with its corner rounded: max(θ (η − y) − (θ − center)² / (2 · sharpness)) over θ.

    Minimising this and moving `center` to the slopes found is the augmented Lagrangian method.
    """

    name = "envelope"

    def __init__(self, least: Floats, center: Floats, sharpness: float) -> None:
        self.least = least
        self.center = center
        self.sharpness = sharpness

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        wanted = self.center + self.sharpness * (predictor - y)
        slope = np.minimum(np.maximum(wanted, self.least), self.least + 1.0)
        return slope * (wanted - 0.5 * slope) / self.sharpness, slope, (slope == wanted) * self.sharpness

    def tangent_values(self, y: Floats, predictor: Floats, point: Point) -> Floats:
        """The values at `predictor` of the planes with these slopes that lie under the kinked loss."""
        values: Floats = (point.slopes * (predictor - y)).sum(axis=(1, 2))
        return values
