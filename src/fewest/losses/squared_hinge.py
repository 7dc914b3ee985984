import numpy as np

from fewest._arrays import Floats
from fewest.losses.base import Loss


class SquaredHinge(Loss):
    """max(0, 1 − yη)², with y = ±1. Three or more classes are each set against the rest."""

    name = "squared_hinge"
    classifies = True
    smoothness = 2.0

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        shortfall = np.maximum(1.0 - y * predictor, 0.0)
        return shortfall * shortfall, shortfall * (-2.0 * y), np.where(shortfall > 0, 2.0, 0.0)

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return np.where(slope * y <= 0, slope * (y + 0.25 * slope), np.inf)

    def bracket(self, y: Floats, weights: Floats) -> tuple[float, float]:
        return float(weights @ y), float(weights @ y)
