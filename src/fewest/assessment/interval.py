"""An interval for the true risk of the model that was fitted to all the rows.

The held-out losses measure other models, fitted to fewer rows. So the interval allows for the noise in those
losses, and for how far those models lie from this one. If this one were the best there is, it would beat them
by exactly that distance. It can also be worse than they are, by about the geometric mean of the distance and
the noise.
"""

import math

import numpy as np
from scipy.special import stdtrit

from fewest._arrays import Floats, Indices
from fewest.assessment.held_out import HeldOut


def risk_interval(held: HeldOut, units: Indices, delta: float) -> tuple[float, float]:
    risk, train_risk = float(held.weights @ held.losses), float(held.train_weights @ held.train_losses)
    below, above = margins(held.losses, held.weights, units[held.rows], delta)
    # Fitting flatters a model, so its true risk is not below the training risk, but for noise.
    flattered = min(risk, train_risk) - max(
        below, margins(held.train_losses, held.train_weights, units, delta)[0]
    )
    lower = max(risk - below - _widening(delta) * held.instability, flattered, held.least)
    return lower, risk + above + math.sqrt(above * held.instability)


def beats_baseline(held: HeldOut, units: Indices, delta: float) -> bool:
    differences = held.losses - held.baseline_losses
    above = margins(differences, held.weights, units[held.rows], delta)[1]
    # Two fits of the intercept alone differ by rounding.
    rounding = 1e-6 * float(held.weights @ np.abs(held.baseline_losses - held.weights @ held.baseline_losses))
    rounding += 1e-12 * float(held.weights @ np.abs(held.baseline_losses))
    return bool(held.weights @ differences + math.hypot(above, held.instability / 2) + rounding < 0)


def margins(values: Floats, weights: Floats, units: Indices, delta: float) -> tuple[float, float]:
    """How far the true mean may lie below and above the weighted one. A unit counts as one draw."""
    errors, shares = (np.bincount(units, terms) for terms in (weights * (values - weights @ values), weights))
    if not (largest := float(np.abs(errors).max())):
        return 0.0, 0.0
    scaled = errors / largest
    count, length = max(1 / float(shares @ shares), 2.0), math.sqrt(scaled @ scaled)
    error, quantile = largest * length * math.sqrt(count / (count - 1)), -float(stdtrit(count - 1, delta / 2))
    # Samples that lack the rare large losses look both better and surer. This is Cornish and Fisher's term
    # for it.
    skew = float((scaled**3).sum()) / length**3 * min(2 * quantile**2 + 1, 6 * quantile) / 6
    return error * (quantile + max(-skew, 0.0)), error * (quantile + max(skew, 0.0))


def _widening(delta: float) -> float:
    return max(float(stdtrit(math.inf, delta / 2) / stdtrit(math.inf, 0.025)), 1.0)
