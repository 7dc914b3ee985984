import math

import numpy as np

from fewest._arrays import Floats
from fewest.losses.base import Loss


class Squared(Loss):
    """½ (y − η)²."""

    name = "squared"
    quadratic = True
    smoothness = 1.0

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        slope = predictor - y
        value = slope * slope
        value *= 0.5
        return value, slope, np.ones_like(slope)

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return slope * (y + 0.5 * slope)

    def best_constant(self, y: Floats, weights: Floats) -> float:
        # Measuring from one of the values makes the mean of a constant response exact.
        anchor = y[weights.argmax()]
        return float(anchor + weights @ (y - anchor))

    def resolution(self, y: Floats, weights: Floats, null_loss: float) -> float:
        # Residuals carry the rounding of y itself, which its mean can dominate.
        return 1e-24 * null_loss + 1e-30 * float(weights @ (y * y))

    def deviance(self, mean_loss: float, sample_size: float) -> float:
        # The noise variance is unknown, so it is set to its best value.
        return sample_size * math.log(max(mean_loss, 5e-324))
