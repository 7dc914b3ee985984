import math

import numpy as np
from scipy.special import entr

from fewest._arrays import Floats, Mask
from fewest._kernels import kernel
from fewest.losses.base import Loss, Point
from fewest.losses.multinomial import Multinomial

# Taylor's series for exp(r) with |r| ≤ 0.35, and for artanh(s) / s in s², with s ≤ 1/3. Highest power first.
_EXP = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])
_ARTANH = 1 / np.arange(31.0, 0, -2)


class Logistic(Loss):
    """log(1 + exp(−yη)), with y = ±1. Three or more classes get the multinomial loss."""

    name = "logistic"
    classifies = True
    fades = True
    exponential = True
    smoothness = 0.25

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        return _weighted_derivatives(y, np.ones(y.shape[-1]), predictor)

    def evaluate(self, y: Floats, weights: Floats, predictor: Floats) -> Point:
        values, slopes, curvatures = _weighted_derivatives(y, weights, predictor)
        return Point(values.sum(axis=(1, 2)), slopes, curvatures)

    def strays(self, y: Floats, slopes: Floats, changes: Floats) -> Mask:
        return ~((changes * slopes <= 1) & (changes * (y + slopes) <= 1))

    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        wrong = -y * slope
        entropy: Floats = entr(wrong) + entr(1.0 - wrong)
        return -entropy

    def bracket(self, y: Floats, weights: Floats) -> tuple[float, float]:
        log_odds = math.log(float(weights @ (y > 0)) / float(weights @ (y < 0)))
        return log_odds, log_odds

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Loss:
        return self if y.ndim == 1 else Multinomial()


def _weighted_derivatives(y: Floats, weights: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
    shape, n_rows = predictor.shape, len(weights)
    values, slopes, curvatures = np.empty(shape), np.empty(shape), np.empty(shape)
    _derivatives(
        y.ravel(), weights, np.ascontiguousarray(predictor).reshape(-1, n_rows),
        values.reshape(-1, n_rows), slopes.reshape(-1, n_rows), curvatures.reshape(-1, n_rows),
    )  # fmt: skip
    return values, slopes, curvatures


@kernel
def _derivatives(
    y: Floats, weights: Floats, predictors: Floats, values: Floats, slopes: Floats, curvatures: Floats
) -> None:
    """The exponential and logarithm are spelt out, since calls would stop the loop from vectorising."""
    for model in range(len(predictors)):
        for row in range(len(weights)):
            label, weight = y[row], weights[row]
            error = -label * predictors[model, row]
            halvings = np.rint(abs(error) * (1 / math.log(2)))
            rest, odds = halvings * math.log(2) - abs(error), 0.0
            for power in range(len(_EXP)):
                odds = odds * rest + _EXP[power]
            # Adding 2⁵² leaves an integer in the low bits, and shifting them makes it an exponent.
            scale = np.int64(np.float64(2.0**52 + 1023 - halvings).view(np.int64) << 52).view(np.float64)
            odds = 0.0 if halvings > 1000 else odds * scale
            ratio, series, right = odds / (2 + odds), 0.0, 1 / (1 + odds)
            for power in range(len(_ARTANH)):
                series = series * (ratio * ratio) + _ARTANH[power]
            values[model, row] = weight * (2 * ratio * series + (error if error > 0 else 0.0))
            slopes[model, row] = -label * weight * (right if error > 0 else odds * right)
            curvatures[model, row] = weight * odds * right * right
