"""The usual metrics, on held-out rows."""

import math

import numpy as np
from scipy.special import softmax

from fewest._arrays import Floats, Mask
from fewest.assessment.held_out import HeldOut, Trial
from fewest.losses import Cox, Logistic, Poisson
from fewest.losses.multinomial import Multinomial
from fewest.metrics import count_pairs
from fewest.problem import Rows


def linear_scores(rows: Rows, trials: list[Trial], held: HeldOut, weights: Floats) -> dict[str, float]:
    """`weights` sum to 1, and leave class weights out. A metric that the rows cannot define is left out."""
    y, outputs = rows.y[..., held.rows], np.hstack([one.outputs for one in trials])
    baseline = np.hstack([one.baseline for one in trials])
    if isinstance(rows.loss, Cox):
        scores = {"concordance": _concordance(np.abs(y), y > 0, outputs, weights, held)}
    elif rows.loss.classifies:
        scores = _classification(rows, y, outputs, weights, held)
    else:
        if isinstance(rows.loss, Poisson):
            outputs, baseline = np.exp(np.minimum(outputs, 300.0)), np.exp(np.minimum(baseline, 300.0))
        errors, spreads = (np.atleast_2d(np.square(y - one)) @ weights for one in (outputs, baseline))
        scores = {
            "r2": float(np.mean(1 - errors / spreads)) if spreads.all() else math.nan,
            "rmse": math.sqrt(errors.mean()),
            "mae": float(np.mean(np.abs(y - outputs) @ weights)),
        }
    return {name: value for name, value in scores.items() if not math.isnan(value)}


def _classification(
    rows: Rows, y: Floats, outputs: Floats, weights: Floats, held: HeldOut
) -> dict[str, float]:
    own, by_class = (
        (y > 0, outputs) if rows.width > 1 else (np.array([y < 0, y > 0]), np.array([0 * y, outputs]))
    )
    right, shares = own[by_class.argmax(axis=0), np.arange(len(weights))], own @ weights
    scores = {
        "accuracy": float(weights @ right),
        "balanced_accuracy": float(np.mean(((own & right) @ weights)[shares > 0] / shares[shares > 0])),
    }
    if rows.width == 1:
        # The area is the concordance of events at time 0 with rows that outlast them.
        scores["roc_auc"] = _concordance(-y, y > 0, outputs, weights, held)
    if isinstance(rows.loss, Logistic | Multinomial):
        scores["log_loss"] = float(weights @ held.losses)
        misses = np.square(softmax(by_class, axis=0) - own).sum(axis=0)
        scores["brier"] = float(weights @ misses) / (2 if rows.width == 1 else 1)
    return scores


def _concordance(times: Floats, events: Mask, risks: Floats, weights: Floats, held: HeldOut) -> float:
    """Pairs are compared within a resample, since two models' scales differ, or else across them."""
    arrays, ends = (times, events, risks, weights), np.diff(held.resamples).nonzero()[0] + 1
    parts = zip(*(np.split(one, ends) for one in arrays), strict=True)
    agreeing, total = np.sum([count_pairs(*part) for part in parts], axis=0)
    if not total:
        agreeing, total = count_pairs(*arrays)
    return float(agreeing / total) if total else math.nan
