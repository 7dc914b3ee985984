import math

import numpy as np
from scipy.special import entr

from fewest._arrays import Floats, Mask
from fewest.losses.base import Loss

# A mean of exp(300) is beyond any count, and its square is finite. Past it the loss goes on in a line.
_LARGEST = 300.0
# Counts that are truly Poisson have a mean deviance under this.
_USUAL_DEVIANCE = 1.25


class Poisson(Loss):
    """exp(η) − yη, for y of at least 0."""

    name = "poisson"
    fades = True
    exponential = True

    def predict(self, predictor: Floats) -> Floats:
        return np.exp(predictor)

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Loss:
        if y.min() < 0:
            raise ValueError(
                f"The Poisson loss needs y of at least 0, unlike row {np.nonzero(y < 0)[-1][0]}."
            )
        if y.max() > 1e100:
            raise ValueError("The Poisson loss needs y of at most 1e100. Change its units.")
        return self

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        capped = np.minimum(predictor, _LARGEST)
        mean = np.exp(capped)
        slope = mean - y
        value = np.log(y + (y == 0)) - predictor
        value *= y
        value += slope
        if predictor.max() > _LARGEST:
            value += mean * (predictor - capped)
        return np.maximum(value, 0.0, out=value), slope, mean

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        return np.asarray(entr(y) - entr(y + slope) - slope)

    def strays(self, y: Floats, slopes: Floats, changes: Floats) -> Mask:
        return ~(changes >= -1)

    def bracket(self, y: Floats, weights: Floats) -> tuple[float, float]:
        if not (mean := float(weights @ y)) > 0:
            raise ValueError("y is 0 in every row with weight, so the Poisson loss has no minimum.")
        return math.log(mean), math.log(mean)

    def best_constant(self, y: Floats, weights: Floats, offset: Floats | None = None) -> float:
        log_mean = self.bracket(y, weights)[0]
        if offset is None:
            return log_mean
        offset, weights = offset[weights > 0], weights[weights > 0]
        return log_mean - float(offset.max()) - math.log(weights @ np.exp(offset - offset.max()))

    def floors(self, y: Floats) -> Floats:
        return np.asarray(y + entr(y))

    def deviance(self, mean_loss: float, sample_size: float, n_outputs: int) -> float:
        # Real counts vary more than Poisson's, which would make noise look significant. Past what chance
        # allows, the dispersion is set to its best value, as a variance is.
        dispersion = max(2 * mean_loss / (_USUAL_DEVIANCE * n_outputs), 1.0)
        return sample_size * (2 * mean_loss / dispersion + _USUAL_DEVIANCE * n_outputs * math.log(dispersion))

    def resolution(self, y: Floats, weights: Floats, null_loss: float) -> float:
        return 1e-11 * null_loss + 1e-14 * float((y @ weights).sum())
