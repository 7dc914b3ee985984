"""Bounds for the best subset when the truth is sparse. docs/theory.md defines the arguments."""

import math

from fewest.theory.bound import (
    INDEPENDENT,
    NAMES,
    Bound,
    ConditionError,
    Quantity,
    checked,
    convex,
    needed,
    require_rows,
)

EXACT = "The model is an exact minimiser of the training risk among those with at most k features."


def sparse_truth(noise: float, size: str = "k") -> str:
    return (
        f"The true model is allowed and has at most {size} features. There, each entry of a row's "
        "gradient has "
        f"mean 0 and is sub-Gaussian with scale {noise:g}."
    )


def smooth(smoothness: float) -> str:
    return f"Each row's loss is convex, and {smoothness:g}-smooth along those differences."


def mean_square_gradient(n: int, p: int, noise: float) -> float:
    """A bound on the mean square of the largest entry of the training gradient at the truth."""
    return noise**2 * (72 + 16 * math.log(p)) / n


def rare_failure(square: float, failure: float, radius: float | None) -> tuple[str, ...]:
    """The assumption that keeps samples without strong convexity from spoiling an expectation."""
    if not failure:
        return ()
    radius = needed("radius", radius, "An expectation with convexity_failure above 0")
    if failure > (most := min(0.5, square / (4 * radius**2))):
        raise ConditionError(
            f"convexity_failure must be at most {most:.3g} at this n, but is {failure:g}.", True
        )
    return (f"Every model has a length of at most {radius:g}.",)


@checked
def gradient_noise(n: int, p: int, *, noise: float, delta: float = 0.05) -> Bound:
    """Lemma 4: the largest entry of the training gradient at the true model."""
    value = noise * math.sqrt(2 * math.log(2 * p / delta) / n)
    statement = "a bound on every entry of the training gradient at the true model"
    return Bound(value, "guarantee", statement, (INDEPENDENT, sparse_truth(noise, "p")), "Lemma 4", delta)


@checked
def coefficient_error(size: int, *, gradient: float, convexity: float, tolerance: float = 0.0) -> Bound:
    """Lemma 2: the distance from a reference model to any that fits as well, to within `tolerance`."""
    assumptions = (
        f"The two models differ in at most {size} features.",
        convex(str(size), convexity),
        f"No entry of its gradient at the reference exceeds {gradient:g} in size.",
        f"The model's training risk is at most {tolerance:g} above the reference's.",
    )
    value = 2 * math.sqrt(size) * gradient / convexity + math.sqrt(2 * tolerance / convexity)
    return Bound(
        value, "guarantee", "a bound on the distance between the coefficients", assumptions, "Lemma 2"
    )


@checked
def expected_coefficient_error(
    n: int, p: int, k: int, *, noise: float, convexity: float, tolerance: float = 0.0,
    convexity_failure: float = 0.0, radius: float | None = None,
) -> Bound:  # fmt: skip
    """Lemma 5: the expected squared distance from the true coefficients."""
    square = mean_square_gradient(n, p, noise)
    assumptions = (
        INDEPENDENT,
        f"The model has at most k features, and a training risk at most {tolerance:g} above the truth's.",
        sparse_truth(noise),
        convex("2k", convexity, convexity_failure),
        *rare_failure(square, convexity_failure, radius),
    )
    value = ((32 if tolerance else 16) * k / convexity**2 + 1) * square + 4 * tolerance / convexity
    statement = "a bound on the expected squared distance from the true coefficients"
    return Bound(value, "guarantee", statement, assumptions, "Lemma 5")


@checked
def white_box(
    n: int, p: int, k: int, *, noise: float, convexity: float, smoothness: float, of: Quantity = "excess",
    expected: bool = False, delta: float = 0.05, loss_bound: float | None = None,
    convexity_failure: float = 0.0, radius: float | None = None,
) -> Bound:  # fmt: skip
    """Theorem 1. The gap needs `loss_bound`, unless it is `expected`."""
    assumptions = (
        INDEPENDENT,
        EXACT,
        sparse_truth(noise),
        convex("2k", convexity, convexity_failure),
        smooth(smoothness),
    )
    factor, statement = smoothness * k / convexity**2, describe(of, expected)
    if expected:
        square = mean_square_gradient(n, p, noise)
        value = (25 * factor + 1.5 * smoothness if of == "gap" else 8 * factor + smoothness / 2) * square
        return Bound(
            value,
            "guarantee",
            statement,
            assumptions + rare_failure(square, convexity_failure, radius),
            "Theorem 1",
        )
    if of == "excess":
        value = 8 * factor * noise**2 * math.log(2 * p / delta) / n
        return Bound(value, "guarantee", statement, assumptions, "Theorem 1", delta + convexity_failure)
    most = needed("loss_bound", loss_bound, "The gap")
    value = 26 * factor * noise**2 * math.log(4 * p / delta) / n + most * math.sqrt(
        math.log(2 / delta) / (2 * n)
    )
    return Bound(
        value, "guarantee", statement, (*assumptions, bounded(most)), "Theorem 1", delta + convexity_failure
    )


@checked
def linear_regression(
    n: int,
    p: int,
    k: int,
    *,
    noise: float,
    least_eigenvalue: float = 1.0,
    expected: bool = False,
    delta: float = 0.05,
) -> Bound:
    """Corollary 1: the excess risk of the best subset under the squared loss."""
    truth = f"y is a linear function of at most k features, plus sub-Gaussian noise of scale {noise:g}."
    return _example(n, p, k, noise**2, least_eigenvalue, None if expected else delta, truth, "Corollary 1")


@checked
def logistic_regression(
    n: int, p: int, k: int, *, noise: float, radius: float, least_eigenvalue: float = 1.0,
    expected: bool = False, delta: float = 0.05,
) -> Bound:  # fmt: skip
    """Corollary 2, for the loss log(1 + exp(−yη)). `noise` is the sub-Gaussian scale of a feature."""
    truth = (
        "The log odds are a linear function of at most k features, and every model has a length of at most "
        f"{radius:g}."
    )
    # The proof gives exp(8R) for a loss of 2yη, whose coefficients are half as large as ours.
    scale = noise**2 * (math.exp(4 * radius) if radius < 170 else math.inf)
    return _example(n, p, k, scale, least_eigenvalue, None if expected else delta, truth, "Corollary 2")


def _example(
    n: int, p: int, k: int, scale: float, eigenvalue: float, delta: float | None, truth: str, source: str
) -> Bound:
    require_rows(n, 4 * k * math.log(p) / eigenvalue, source)
    rows = (
        "Rows are sub-Gaussian, with mean 0, length at most 1 and a covariance whose eigenvalues are at "
        f"least {eigenvalue:g}."
    )
    value = k * scale * math.log(max(p, 2) / (delta or 1)) / (n * eigenvalue**2)
    return Bound(
        value,
        "rate",
        describe("excess", delta is None),
        (INDEPENDENT, EXACT, truth, rows),
        source,
        delta or 0.0,
    )


def describe(of: Quantity, expected: bool = False) -> str:
    return f"a bound on {'the expectation of ' * expected}{NAMES[of]}"


def bounded(loss_bound: float) -> str:
    return f"Each row's loss lies between 0 and {loss_bound:g}, for every allowed model."
