"""The simulations of the two papers that `experiments/` reproduces."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest._checks import flag, real_number, whole_number
from fewest.datasets.populations import LinearPopulation, LogisticPopulation, Population, ProbitPopulation


@dataclass(frozen=True, eq=False)
class Sample[Kind: Population | None]:
    """Rows with the true `coef`, the `population` that they came from, and any `groups` of features."""

    X: Floats
    y: Array
    coef: Floats
    population: Kind
    groups: Indices | None = None

    @staticmethod
    def of(population: Any, n: int, rng: np.random.Generator, groups: Indices | None = None) -> Sample[Any]:
        X, y = population.draw(n, rng)
        return Sample(X, y, population.coef, population, groups)


def make_sparse_regression(
    n: int, p: int, k: int, *, noise: float = 1.0, signal: float = 1.0, tail: float = 0.0,
    equal: bool = False, correlation: float = 0.0, bounded: bool = False, random_state: Any = None,
) -> Sample[LinearPopulation]:  # fmt: skip
    """A linear model with k of p coefficients drawn from N(0, signal²), or if `equal` from ±signal.

    `tail` adds N(0, tail²) to every coefficient, so that the model is only nearly sparse. One seed gives the
    same coefficients for every n. `LinearPopulation` describes the other arguments.
    """
    rng = np.random.default_rng(random_state)
    population = LinearPopulation(
        coef=_sparse_vector(rng, p, k, signal, tail, equal),
        correlation=_correlation(correlation),
        noise=real_number("noise", noise),
        bounded=flag("bounded", bounded),
    )
    return Sample.of(population, n, rng)


def make_sparse_classification(
    n: int, p: int, k: int, *, signal: float = 1.0, tail: float = 0.0, equal: bool = False,
    correlation: float = 0.0, random_state: Any = None,
) -> Sample[LogisticPopulation]:  # fmt: skip
    """Labels ±1 with the log odds x · coef, for coefficients as in `make_sparse_regression`."""
    rng = np.random.default_rng(random_state)
    coef = _sparse_vector(rng, p, k, signal, tail, equal)
    return Sample.of(LogisticPopulation(coef=coef, correlation=_correlation(correlation)), n, rng)


def make_fused_signs(
    n: int = 500, p: int = 1000, *, noise: float = math.sqrt(0.05), random_state: Any = None
) -> Sample[ProbitPopulation]:
    """The signs of a noisy linear model. The 1st, 3rd, 5th and 7th tenths of coef each hold one U(0, 1)
    value.
    """
    rng, levels = np.random.default_rng(random_state), np.zeros(10)
    levels[0:8:2] = rng.random(4)
    coef = levels[np.arange(whole_number("p", p, 10)) * 10 // p]
    return Sample.of(ProbitPopulation(coef=coef, noise=real_number("noise", noise, positive=True)), n, rng)


def make_grouped_signal(
    n: int = 256, n_groups: int = 128, group_size: int = 8, n_active: int = 13, *, noise: float = 0.5,
    random_state: Any = None,
) -> Sample[LinearPopulation]:  # fmt: skip
    """A linear model whose N(0, 1) coefficients fill `n_active` groups of neighbouring features."""
    rng = np.random.default_rng(random_state)
    groups = np.arange(whole_number("n_groups", n_groups, 1)).repeat(
        whole_number("group_size", group_size, 1)
    )
    if whole_number("n_active", n_active) > n_groups:
        raise ValueError(f"n_active must be at most n_groups, {n_groups}, got {n_active}.")
    active = np.isin(groups, rng.choice(n_groups, n_active, replace=False))
    coef = np.where(active, rng.standard_normal(len(groups)), 0.0)
    return Sample.of(LinearPopulation(coef=coef, noise=real_number("noise", noise)), n, rng, groups)


def make_gaussian_bumps(n: int = 500, *, noise: float = 0.02, random_state: Any = None) -> Sample[None]:
    """Three of six Gaussian densities, summed and sampled with noise at n even steps from 0 to 50.

    The design is fixed, so there is no population: the risk of w is ½ (mean of (X (w − coef))² + noise²).
    """
    means, variances = np.array([3, 4, 10, 30, 35, 40]), np.array([1, 3, 3, 4, 2, 4])
    places, coef = np.linspace(0, 50, whole_number("n", n, 1)), np.array([0.0, 1, 3, 2, 0, 0])
    X = np.exp(-((places[:, None] - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
    errors = np.random.default_rng(random_state).normal(0, real_number("noise", noise), n)
    return Sample(X, X @ coef + errors, coef, None)


def make_rectangles(side: int = 64, n_rectangles: int = 5, *, random_state: Any = None) -> Floats:
    """A square image that is the sum of rectangles with heights from U(0.5, 1)."""
    rng, image = np.random.default_rng(random_state), np.zeros((whole_number("side", side, 8),) * 2)
    for _ in range(whole_number("n_rectangles", n_rectangles)):
        height, width = rng.integers(side // 8, side // 2, 2)
        top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
        image[top : top + height, left : left + width] += rng.uniform(0.5, 1)
    return image


def _sparse_vector(
    rng: np.random.Generator, p: int, k: int, signal: float, tail: float, equal: bool
) -> Floats:
    if whole_number("k", k) > whole_number("p", p, 1):
        raise ValueError(f"k must be at most p, {p}, got {k}.")
    coef, values = np.zeros(p), rng.standard_normal(k)
    values = np.sign(values) if flag("equal", equal) else values
    coef[rng.choice(p, k, replace=False)] = real_number("signal", signal) * values
    return coef + rng.normal(0, real_number("tail", tail), p)


def _correlation(value: Any) -> float:
    if real_number("correlation", value) >= 1:
        raise ValueError(f"correlation must be below 1, got {value!r}.")
    return float(value)
