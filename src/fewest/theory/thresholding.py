"""Bounds for iterative hard thresholding. docs/theory.md defines the arguments."""

import math
from fractions import Fraction

from fewest.theory.any_model import count_supports, lipschitz_loss, stability_rate
from fewest.theory.bound import INDEPENDENT, Bound, ConditionError, Quantity, checked, convex, require_rows
from fewest.theory.sparse_model import (
    bounded,
    describe,
    mean_square_gradient,
    rare_failure,
    smooth,
    sparse_truth,
)


def _smooth_risk(smoothness: float) -> str:
    return (
        f"The training risk is convex and {smoothness:g}-smooth, and IHT takes steps of "
        f"{2 / (3 * smoothness):.4g}."
    )


@checked
def iht_step(smoothness: float) -> Bound:
    """Lemma 1: the step 2 / (3L)."""
    statement = "a step at which IHT never raises the training risk"
    return Bound(2 / (3 * smoothness), "guarantee", statement, (_smooth_risk(smoothness),), "Lemma 1")


@checked
def iht_size(true_size: int, *, convexity: float, smoothness: float) -> Bound:
    """Lemma 1: the relaxed size k = 32 (L/μ)² × `true_size`."""
    size = math.ceil(32 * (Fraction(smoothness) / Fraction(convexity)) ** 2 * true_size)
    statement = f"a size k at which IHT comes to fit as well as any model of {true_size} features"
    return Bound(size, "guarantee", statement, (_smooth_risk(smoothness), convex("3k", convexity)), "Lemma 1")


@checked
def iht_iterations(*, convexity: float, smoothness: float, start_risk: float, accuracy: float) -> Bound:
    """Lemma 1: the steps from a training risk of `start_risk` to within `accuracy` of that goal."""
    steps = max(1, math.ceil(smoothness / convexity * math.log(start_risk / accuracy)))
    assumptions = (_smooth_risk(smoothness), convex("3k", convexity), "k is at least `iht_size`.")
    return Bound(
        steps, "rate", f"the number of steps that brings IHT within {accuracy:g}", assumptions, "Lemma 1"
    )


def _require_relaxed(k: int, true_size: int, convexity: float, smoothness: float) -> None:
    if k < (least := iht_size(true_size, convexity=convexity, smoothness=smoothness).value):
        raise ConditionError(
            f"To compete with {true_size} features, k must be at least {least:,}, but is {k}."
        )


def _run_long(true_size: int) -> str:
    return (
        "IHT has run as long as `iht_iterations` asks, and the excess is over the best model of "
        f"{true_size} features."
    )


@checked
def iht_white_box(
    n: int, p: int, k: int, *, true_size: int, noise: float, convexity: float, smoothness: float,
    of: Quantity = "excess", expected: bool = False, delta: float = 0.05, convexity_failure: float = 0.0,
    radius: float | None = None,
) -> Bound:  # fmt: skip
    """Corollary 3. It bounds the gap only if `expected`."""
    _require_relaxed(k, true_size, convexity, smoothness)
    tolerance = k * noise**2 * math.log(2 * p / delta) / (convexity * n)
    assumptions = (
        INDEPENDENT,
        sparse_truth(noise, str(true_size)),
        convex("3k", convexity, convexity_failure),
        smooth(smoothness),
        f"IHT has run until its training risk is at most {tolerance:.4g} above the true model's, as in "
        "time it does.",
    )
    ratio, statement = smoothness / convexity, describe(of, expected)
    if not expected:
        if of == "gap":
            raise ValueError("Corollary 3 bounds the gap only in expectation. Set expected=True.")
        return Bound(
            18 * ratio * tolerance,
            "guarantee",
            statement,
            assumptions,
            "Corollary 3",
            delta + convexity_failure,
        )
    square = mean_square_gradient(n, p, noise)
    value = smoothness / 2 * (32 * k / convexity**2 + 1) * square + 2 * ratio * tolerance
    value = 3 * value + k * square / smoothness if of == "gap" else value
    return Bound(
        value,
        "guarantee",
        statement,
        assumptions + rare_failure(square, convexity_failure, radius),
        "Corollary 3",
    )


@checked
def iht_black_box(
    n: int, p: int, k: int, *, true_size: int, lipschitz: float, loss_bound: float, convexity: float,
    smoothness: float, of: Quantity = "excess", delta: float = 0.05, convexity_failure: float = 0.0,
) -> Bound:  # fmt: skip
    """Corollary 4: IHT with a refit on its last support."""
    _require_relaxed(k, true_size, convexity, smoothness)
    choices = count_supports(p, k, delta, convexity_failure) - k
    assumptions = (
        INDEPENDENT,
        lipschitz_loss(lipschitz),
        bounded(loss_bound),
        convex("3k", convexity, convexity_failure),
        _smooth_risk(smoothness),
        _run_long(true_size),
    )
    value = stability_rate(n, choices, lipschitz, loss_bound, convexity, delta, sampling=True)
    return Bound(value, "rate", describe(of), assumptions, "Corollary 4", delta)


@checked
def iht_stable_rows(
    p: int, *, margin: float, n_iter: int, lipschitz: float, convexity: float, smoothness: float,
    delta: float = 0.05, convexity_failure: float = 0.0,
) -> Bound:  # fmt: skip
    """Theorem 4's condition: from this n, IHT on a sample picks the features that it does on the
    population.
    """
    # The proof needs the gradient's error in length. The first term covers that, and the second each entry.
    deviation = max((1 + math.sqrt(2 * math.log(n_iter / delta))) ** 2, 2 * math.log(2 * p * n_iter / delta))
    allowed = smoothness * convexity * margin / (2 * (smoothness + convexity))
    assumptions = (
        INDEPENDENT,
        lipschitz_loss(lipschitz),
        "The start has at most k features, and it and every step on the true risk are allowed models.",
        convex("4k", convexity, convexity_failure),
        _smooth_risk(smoothness),
        f"On the true risk, from the same fixed start, each of {n_iter} steps has a margin of at least "
        f"{margin:g}.",
    )
    statement = (
        "a number of rows at which every step of IHT keeps the features that it would on the true risk"
    )
    rows = math.ceil(deviation * (lipschitz / allowed) ** 2)
    return Bound(rows, "guarantee", statement, assumptions, "Theorem 4", delta + convexity_failure)


@checked
def iht_stable(
    n: int, p: int, k: int, *, margin: float, n_iter: int, lipschitz: float, loss_bound: float,
    convexity: float, smoothness: float, of: Quantity = "gap", true_size: int | None = None,
    delta: float = 0.05, convexity_failure: float = 0.0,
) -> Bound:  # fmt: skip
    """Theorem 4: IHT with a refit, when the true risk is IHT-stable. The excess needs `true_size`."""
    rows = iht_stable_rows(
        p, margin=margin, n_iter=n_iter, lipschitz=lipschitz, convexity=convexity, smoothness=smoothness,
        delta=delta, convexity_failure=convexity_failure,
    )  # fmt: skip
    require_rows(n, rows.value, "Theorem 4")
    assumptions = (*rows.assumptions, bounded(loss_bound))
    if of == "excess":
        if true_size is None:
            raise ValueError("The excess needs true_size.")
        _require_relaxed(k, true_size, convexity, smoothness)
        if n_iter < (steps := smoothness / convexity * math.log(n / math.log(1 / delta))):
            raise ConditionError(
                f"The excess needs n_iter of at least {math.ceil(steps)} at n = {n:,}.", True
            )
        assumptions += (_run_long(true_size),)
    value = stability_rate(n, 0.0, lipschitz, loss_bound, convexity, delta, sampling=of == "excess")
    return Bound(value, "rate", describe(of), assumptions, "Theorem 4", rows.failure)
