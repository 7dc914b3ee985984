"""Bounds that assume nothing about a true model. docs/theory.md defines the arguments."""

import math

from fewest.theory.bound import (
    INDEPENDENT,
    Bound,
    ConditionError,
    Quantity,
    checked,
    convex,
    needed,
    require_rows,
)
from fewest.theory.sparse_model import EXACT, bounded, describe


def lipschitz_loss(lipschitz: float) -> str:
    return (
        "The allowed models form a convex set, on which each row's loss is convex with a gradient of "
        f"length at most {lipschitz:g}."
    )


def stability_rate(
    n: int,
    choices: float,
    lipschitz: float,
    loss_bound: float,
    convexity: float,
    delta: float,
    *,
    sampling: bool,
) -> float:
    """The rate of a fit on one of exp(`choices`) supports, and if `sampling`, of one fixed model's loss
    too.
    """
    scale = lipschitz**1.5 * loss_bound**0.25 / convexity**0.75
    rate = float(scale) * math.sqrt(math.log(n) * (math.log(n / delta) + choices) / n)
    return rate + sampling * loss_bound * math.sqrt(math.log(1 / delta) / n)


def count_supports(p: int, k: int, delta: float, convexity_failure: float) -> float:
    """A bound on the logarithm of their number. Strong convexity must survive a union over them."""
    choices = k * math.log(math.e * p / k)
    if convexity_failure > (most := delta / 2 * math.exp(-choices)):
        raise ConditionError(
            f"convexity_failure must be at most {most:.3g} here, but is {convexity_failure:g}."
        )
    return choices


def _ball(lipschitz: float, radius: float) -> tuple[str, ...]:
    return (
        INDEPENDENT,
        f"Models have a length of at most {radius:g}, and each row's loss is {lipschitz:g}-Lipschitz "
        "in them.",
    )


@checked
def uniform_gap(n: int, p: int, k: int, *, lipschitz: float, radius: float, delta: float = 0.05) -> Bound:
    """Theorem 2: the gap of every model with at most k features at once, however it was found."""
    # The side conditions, with the same correction of scale as the rate.
    cover = math.log(1 / delta) + 10 * k * math.log(k)
    if k < 2:
        raise ValueError(
            "Theorem 2's side conditions leave no n at k = 1. Its bound at k = 2 covers those models too."
        )
    if n > k**10 * cover:
        raise ConditionError(
            f"Theorem 2 covers n up to {math.floor(k**10 * cover):,} at k = {k}, but n is {n:,}.", True
        )
    require_rows(n, 4 * cover, "Theorem 2")
    value = lipschitz * radius * math.sqrt((k * math.log(p) + math.log(1 / delta)) / n)
    statement = "a bound on the size of the gap, for all models of at most k features"
    return Bound(value, "rate", statement, _ball(lipschitz, radius), "Theorem 2", delta)


@checked
def dense_gap(n: int, p: int, *, lipschitz: float, radius: float, delta: float = 0.05) -> Bound:
    """The gap of every model on all p features at once, to compare with `uniform_gap`."""
    value = lipschitz * radius * math.sqrt((p + math.log(1 / delta)) / n)
    statement = "a bound on the size of the gap, for all models"
    return Bound(value, "rate", statement, _ball(lipschitz, radius), "section 3.2.1", delta)


@checked
def ridge_gap(
    n: int,
    *,
    ridge: float,
    lipschitz: float,
    expected: bool = False,
    delta: float = 0.05,
    loss_bound: float | None = None,
) -> Bound:
    """The gap of a dense model with the penalty ridge/2 ‖w‖². Unless `expected`, it needs `loss_bound`."""
    fitted = (
        f"The model minimises the training risk plus {ridge:g}/2 times its squared length, intercept "
        "included."
    )
    assumptions, stability = (INDEPENDENT, fitted, lipschitz_loss(lipschitz)), lipschitz**2 / (ridge * n)
    if expected:
        return Bound(4 * stability, "guarantee", describe("gap", True), assumptions, "section 3.1.3")
    most = needed("loss_bound", loss_bound, "The gap")
    value = stability * math.log(n) * math.log(n / delta) + most * math.sqrt(math.log(1 / delta) / n)
    return Bound(value, "rate", describe("gap"), (*assumptions, bounded(most)), "section 3.1.3", delta)


@checked
def black_box(
    n: int, p: int, k: int, *, lipschitz: float, loss_bound: float, convexity: float, of: Quantity = "excess",
    delta: float = 0.05, convexity_failure: float = 0.0,
) -> Bound:  # fmt: skip
    """Proposition 1: the best subset, by the stability of each support's fit."""
    choices = count_supports(p, k, delta, convexity_failure)
    value = stability_rate(n, choices, lipschitz, loss_bound, convexity, delta, sampling=of == "excess")
    assumptions = (
        INDEPENDENT,
        EXACT,
        lipschitz_loss(lipschitz),
        bounded(loss_bound),
        convex("k", convexity, convexity_failure),
    )
    return Bound(value, "rate", describe(of), assumptions, "Proposition 1", delta)


@checked
def signal_needed(
    n: int, p: int, k: int, *, lipschitz: float, convexity: float, gradient: float = 0.0, delta: float = 0.05,
    convexity_failure: float = 0.0,
) -> Bound:  # fmt: skip
    """Lemma 10: if each of a reference model's k coefficients exceeds this, the best subset has its
    features.
    """
    deviation = lipschitz * math.sqrt(2 * math.log(2 * p / delta) / n)
    assumptions = (
        INDEPENDENT,
        EXACT,
        "An allowed reference model has k features, and no entry of the true risk's gradient there "
        f"exceeds {gradient:g}.",
        lipschitz_loss(lipschitz),
        convex("2k", convexity, convexity_failure),
    )
    value = 2 * math.sqrt(2 * k) * (gradient + deviation) / convexity
    statement = (
        "a size that the reference's coefficients need only exceed for exactly its features to be chosen"
    )
    return Bound(value, "guarantee", statement, assumptions, "Lemma 10", delta + convexity_failure)


@checked
def strong_signal(
    n: int, p: int, k: int, *, signal: float, lipschitz: float, loss_bound: float, convexity: float,
    gradient: float = 0.0, of: Quantity = "excess", expected: bool = False, delta: float = 0.05,
    convexity_failure: float = 0.0,
) -> Bound:  # fmt: skip
    """Theorem 3: bounds free of k, when the reference's least coefficient, `signal`, fixes the support."""
    least = signal_needed(
        n, p, k, lipschitz=lipschitz, convexity=convexity, gradient=gradient, delta=delta / 2,
        convexity_failure=convexity_failure,
    )  # fmt: skip
    if signal <= least.value:
        raise ConditionError(
            f"Theorem 3 needs a signal above {least.value:.4g} at n = {n:,}, but it is {signal:g}."
        )
    assumptions = (
        *least.assumptions,
        f"The reference's coefficients are at least {signal:g} in size.",
        bounded(loss_bound),
    )
    if expected:
        value = 4 * lipschitz**2 / (convexity * n) + 2 * loss_bound * (delta + 2 * convexity_failure)
        return Bound(value, "guarantee", describe(of, True), assumptions, "Theorem 3")
    value = stability_rate(n, 0.0, lipschitz, loss_bound, convexity, delta, sampling=True)
    return Bound(value, "rate", describe(of), assumptions, "Theorem 3", delta + convexity_failure)
