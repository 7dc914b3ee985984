"""Exact bounds from rows that a model has not seen."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, rel_entr

from fewest._checks import chance, real_number
from fewest.theory.bound import INDEPENDENT, Bound, count
from fewest.vectors import read_labels, read_numbers

_UNSEEN = "These rows played no part in fitting, tuning or choosing the model."
# More terms of the binomial tail than this are bounded together.
_MOST_TERMS = 200_000


def binomial_limit(errors: int, n: int, log_delta: float) -> float:
    """The largest rate at which so few errors still have the chance δ, which may be too small for a float."""
    if errors == n:
        return 1.0
    counts = np.arange(max(0, errors - _MOST_TERMS), errors + 1)
    ways = gammaln(n + 1) - gammaln(counts + 1) - gammaln(n - counts + 1)
    # The terms left out are each below the first that is kept.
    ways[0] += math.log1p(counts[0])
    rounding = 1e-14 * n * math.log(n + 1)

    def plausible(rate: float) -> bool:
        return bool(
            logsumexp(ways + counts * math.log(rate) + (n - counts) * math.log1p(-rate)) + rounding
            > log_delta
        )

    return _last(plausible, errors / n)


def entropy_limit(mean: float, n: int, log_delta: float) -> float:
    """The same by Chernoff's bound, which holds for any loss from 0 to 1."""
    return _last(lambda rate: n * (rel_entr(mean, rate) + rel_entr(1 - mean, 1 - rate)) < -log_delta, mean)


def _last(plausible: Callable[[float], bool], low: float) -> float:
    """Bisect towards 1, and end on the safe side."""
    high = 1.0
    while high - low > 1e-12 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if plausible(middle) else (low, middle)
    return high


def binomial_bound(errors: int, n: int, delta: float = 0.05) -> Bound:
    """The Clopper–Pearson limit on a true error rate, after `errors` mistakes on n new rows."""
    if count("errors", errors, 0) > count("n", n):
        raise ValueError(f"errors must be at most n, {n}, got {errors}.")
    value = binomial_limit(int(errors), int(n), math.log(chance("delta", delta)))
    return Bound(
        value,
        "guarantee",
        "a bound on the true error rate",
        (INDEPENDENT, _UNSEEN),
        "exact binomial tail",
        delta,
    )


def holdout_error(classifier: Any, X: Any, y: Any, delta: float = 0.05) -> Bound:
    """`binomial_bound` for any fitted classifier, on rows that it has not seen."""
    if not hasattr(classifier, "classes_"):
        raise ValueError("holdout_error needs a fitted classifier.")
    predicted = np.asarray(classifier.predict(X))
    labels = read_labels(y, len(predicted))
    if not set(labels.tolist()) & set(np.asarray(classifier.classes_).tolist()):
        raise ValueError(f"y has none of the classifier's classes, {list(classifier.classes_)}.")
    return binomial_bound(int((predicted != labels).sum()), len(labels), delta)


def holdout_risk(losses: Any, loss_bound: float, delta: float = 0.05) -> Bound:
    """A bound on the true risk, from the losses of new rows. No row's loss can lie outside [0,
    `loss_bound`].
    """
    most = real_number("loss_bound", loss_bound, positive=True)
    if not np.size(losses):
        raise ValueError("losses is empty.")
    values = read_numbers("losses", losses, np.size(losses))
    if values.min() < 0 or values.max() > most:
        raise ValueError(
            f"losses must lie from 0 to {most:g}, but run from {values.min():g} to {values.max():g}."
        )
    value = most * entropy_limit(
        min(float(values.mean()) / most, 1.0), len(values), math.log(chance("delta", delta))
    )
    limited = (
        f"No row that could be drawn has a loss outside [0, {most:g}], a limit that was not read from "
        "these rows."
    )
    return Bound(
        value,
        "guarantee",
        "a bound on the true risk",
        (INDEPENDENT, _UNSEEN, limited),
        "Chernoff's bound",
        delta,
    )
