import numpy as np

from fewest._arrays import Floats
from fewest._checks import real_number
from fewest.losses.base import Loss, ResidualLoss


class Huber(ResidualLoss):
    """With r = y − η: r²/2 up to |r| = `delta`, which is in y's units, and linear beyond."""

    name = "huber"
    smoothness = 1.0

    def __init__(self, delta: float = 1.35) -> None:
        self.delta = delta

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Loss:
        return Huber(real_number("delta", self.delta, positive=True))

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        error = predictor - y
        slope = np.clip(error, -self.delta, self.delta)
        return slope * (error - 0.5 * slope), slope, (slope == error) * 1.0

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return np.where(np.abs(slope) <= self.delta, slope * (y + 0.5 * slope), np.inf)

    def bracket(self, y: Floats, weights: Floats) -> tuple[float, float]:
        return float(y[weights > 0].min()), float(y[weights > 0].max())
