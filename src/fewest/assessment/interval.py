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
from fewest.assessment.splits import Plan

# The skewness of a squared Gaussian, rounded up, and the most that heavier tails may multiply its allowance.
_USUAL_SKEW, _MOST_FOR_TAILS = 3.0, 6.0
FEW_DRAWS = 10


def risk_interval(held: HeldOut, plan: Plan, delta: float) -> tuple[float, float]:
    risk, train_risk = held.risk, held.train_risk
    below, above = margins(held.losses, held.weights, plan.units[held.rows], delta, ordered=plan.ordered)
    # Fitting flatters a model, so its true risk is not below the training risk, but for noise.
    noise = margins(held.train_losses, held.train_weights, plan.units, delta, ordered=False)[0]
    flattered = min(risk, train_risk) - max(below, noise)
    lower = max(risk - below - _widening(delta) * held.instability, flattered, held.least)
    if held.least == 0 and risk > 0 and held.count_draws(plan) < FEW_DRAWS:
        # So few draws cannot show their skewness, and a positive mean errs by a factor.
        above *= 1 + above / risk
    return lower, risk + above + math.sqrt(above) * math.sqrt(held.instability)


def beats_baseline(held: HeldOut, plan: Plan, delta: float) -> bool:
    differences, baseline = held.losses - held.baseline_losses, held.baseline_losses
    above = margins(differences, held.weights, plan.units[held.rows], delta, ordered=plan.ordered)[1]
    # Two fits of the intercept alone differ by rounding.
    rounding = held.weights @ (1e-6 * np.abs(baseline - held.weights @ baseline) + 1e-12 * np.abs(baseline))
    return bool(held.weights @ differences + math.hypot(above, held.instability / 2) + rounding < 0)


def margins(
    values: Floats, weights: Floats, units: Indices, delta: float, *, ordered: bool
) -> tuple[float, float]:
    """How far the true mean may lie below and above the weighted one. A unit counts as one draw."""
    errors, shares = (np.bincount(units, terms) for terms in (weights * (values - weights @ values), weights))
    if not (largest := float(np.abs(errors).max())):
        return 0.0, 0.0
    scaled = errors[shares > 0] / largest
    count, length = max(1 / float(shares @ shares), 2.0), math.sqrt(scaled @ scaled)
    error = largest * length * math.sqrt(count / (count - 1))
    if ordered:
        # Runs that still resemble their neighbours are worth fewer draws. A sample's correlation is too low.
        memory = float(np.clip(scaled[1:] @ scaled[:-1] / length**2 + 1 / count, 0.0, 0.8))
        error, count = (
            error * math.sqrt((1 + memory) / (1 - memory)),
            max(count * (1 - memory), min(count, 4)),
        )
    quantile, skew = -float(stdtrit(count - 1, delta / 2)), float((scaled**3).sum()) / length**3
    # Samples that lack the rare large losses look both better and surer. This is Cornish and Fisher's term
    # for that, raised where the tail is heavy, since a sample then shows only a part of the skewness.
    tails = float(np.clip(1 + abs(skew) * math.sqrt(count) - _USUAL_SKEW, 1, _MOST_FOR_TAILS))
    allowance = skew * tails * min(2 * quantile**2 + 1, 6 * quantile) / 6
    return error * (quantile + max(-allowance, 0.0)), error * (quantile + max(allowance, 0.0))


def _widening(delta: float) -> float:
    return max(float(stdtrit(math.inf, delta / 2) / stdtrit(math.inf, 0.025)), 1.0)
