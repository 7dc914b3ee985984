"""The results as functions: their formulas, their side conditions, and simulations where their assumptions
hold.
"""

import inspect
from itertools import combinations
from math import e, exp, log, sqrt

import numpy as np
import pytest

import fewest
from fewest import theory
from fewest.datasets import make_sparse_regression
from fewest.solvers import IHT

SIZES = {"n": 10**6, "p": 1000, "k": 200}
WHITE = SIZES | {"noise": 3.0, "convexity": 0.5, "smoothness": 1.0}
BLACK = SIZES | {"lipschitz": 4.0, "loss_bound": 16.0, "convexity": 1 / 16}
STRONG = BLACK | {"signal": 50.0}
STABLE = BLACK | {"margin": 2.0, "n_iter": 50, "smoothness": 1 / 8}
SQUARE = 9 * (72 + 16 * log(1000)) / 1e6
SAMPLING = 16 * sqrt(log(20) / 1e6)
TOLERANCE = 200 * 9 * log(40_000) / 5e5


def stability(choices):
    return 8 * 2 * 8 * sqrt(log(1e6) * (log(2e7) + choices) / 1e6)


RESULTS = [
    (theory.gradient_noise, {"n": 50, "p": 10, "noise": 2}, "guarantee", 2 * sqrt(log(400) / 25)),
    (theory.coefficient_error, {"size": 9, "gradient": 2, "convexity": 0.5, "tolerance": 1}, "guarantee", 26),
    (theory.expected_coefficient_error, SIZES | {"noise": 3, "convexity": 0.5}, "guarantee", 12_801 * SQUARE),
    (
        theory.expected_coefficient_error,
        SIZES | {"noise": 3, "convexity": 0.5, "tolerance": 1},
        "guarantee",
        25_601 * SQUARE + 8,
    ),
    (theory.white_box, WHITE, "guarantee", 32 * 1800 * log(40_000) / 1e6),
    (
        theory.white_box,
        WHITE | {"of": "gap", "loss_bound": 7},
        "guarantee",
        104 * 1800 * log(80_000) / 1e6 + 7 * sqrt(log(40) / 2e6),
    ),
    (theory.white_box, WHITE | {"of": "gap", "expected": True}, "guarantee", 20_001.5 * SQUARE),
    (theory.white_box, WHITE | {"expected": True}, "guarantee", 6400.5 * SQUARE),
    (
        theory.linear_regression,
        SIZES | {"noise": 3, "least_eigenvalue": 0.5},
        "rate",
        7200 * log(20_000) / 1e6,
    ),
    (
        theory.logistic_regression,
        SIZES | {"noise": 3, "radius": 2, "expected": True},
        "rate",
        1800 * exp(8) * log(1000) / 1e6,
    ),
    (
        theory.uniform_gap,
        SIZES | {"lipschitz": 2, "radius": 3},
        "rate",
        6 * sqrt(200 * log(1000) + log(20)) / 1e3,
    ),
    (theory.dense_gap, {"n": 100, "p": 7, "lipschitz": 2, "radius": 3}, "rate", 0.6 * sqrt(7 + log(20))),
    (theory.ridge_gap, {"n": 100, "ridge": 0.5, "lipschitz": 3, "expected": True}, "guarantee", 0.72),
    (
        theory.ridge_gap,
        {"n": 100, "ridge": 0.5, "lipschitz": 3, "loss_bound": 2},
        "rate",
        0.18 * log(100) * log(2000) + 0.2 * sqrt(log(20)),
    ),
    (theory.black_box, BLACK | {"of": "gap"}, "rate", stability(200 * log(5 * e))),
    (theory.black_box, BLACK, "rate", stability(200 * log(5 * e)) + SAMPLING),
    (
        theory.signal_needed,
        SIZES | {"lipschitz": 4, "convexity": 0.5, "gradient": 1},
        "guarantee",
        80 * (1 + 4 * sqrt(2 * log(40_000)) / 1e3),
    ),
    (theory.strong_signal, STRONG | {"expected": True, "delta": 1e-4}, "guarantee", 1024 / 1e6 + 32e-4),
    (theory.strong_signal, STRONG, "rate", stability(0) + SAMPLING),
    (theory.iht_step, {"smoothness": 4}, "guarantee", 1 / 6),
    (theory.iht_size, {"true_size": 5, "convexity": 0.5, "smoothness": 1.5}, "guarantee", 1440),
    (
        theory.iht_iterations,
        {"convexity": 0.5, "smoothness": 5, "start_risk": 1, "accuracy": 0.01},
        "rate",
        47,
    ),
    (theory.iht_white_box, WHITE | {"true_size": 1}, "guarantee", 36 * TOLERANCE),
    (
        theory.iht_white_box,
        WHITE | {"true_size": 1, "expected": True, "of": "gap"},
        "guarantee",
        (48.25 * 800 + 1.5) * SQUARE + 12 * TOLERANCE,
    ),
    (
        theory.iht_black_box,
        BLACK | {"true_size": 1, "smoothness": 1 / 8},
        "rate",
        stability(200 * log(5)) + SAMPLING,
    ),
    (
        theory.iht_stable_rows,
        {"p": 1000, "margin": 2, "n_iter": 50, "lipschitz": 4, "convexity": 1, "smoothness": 2},
        "guarantee",
        np.ceil(8 * 16 * 9 * log(2e6) / 16),
    ),
    (theory.iht_stable, STABLE | {"n": 10**6}, "rate", stability(0)),
    (theory.iht_stable, STABLE | {"of": "excess", "true_size": 1}, "rate", stability(0) + SAMPLING),
]


@pytest.mark.parametrize(("result", "arguments", "kind", "value"), RESULTS)
def test_formula_kind_and_assumptions(result, arguments, kind, value):
    bound = result(**arguments)
    assert (bound.value, bound.kind) == (pytest.approx(value, rel=1e-12), kind)
    assert bound.assumptions
    assert bound.source in " ".join(str(bound).split())


@pytest.mark.parametrize(("result", "arguments"), [case[:2] for case in RESULTS])
def test_bad_arguments_are_named(result, arguments):
    for name in inspect.signature(result).parameters:
        for bad in (-1, np.nan, "3"):
            with pytest.raises(ValueError, match=name):
                result(**arguments | {name: bad})


@pytest.mark.parametrize(("result", "arguments"), [case[:2] for case in RESULTS if "n" in case[1]])
def test_rows_needed_is_the_least_n(result, arguments):
    target, others = result(**arguments).value * (1 + 1e-13), {k: v for k, v in arguments.items() if k != "n"}
    rows = theory.rows_needed(result, target, **others)
    assert (rows.value, rows.kind) == (arguments["n"], result(**arguments).kind)


def test_rows_needed_meets_the_side_conditions():
    options = {"p": 1000, "k": 10, "noise": 1e-3}
    assert theory.rows_needed(theory.linear_regression, 1.0, **options).value == np.ceil(40 * log(1000))
    with pytest.raises(theory.ConditionError, match="out of reach"):
        theory.rows_needed(theory.uniform_gap, 1e-4, p=100, k=2, lipschitz=1, radius=1)
    with pytest.raises(theory.ConditionError, match=r"levels off near 1\.6"):
        theory.rows_needed(
            theory.strong_signal, 0.1, **{k: v for k, v in STRONG.items() if k != "n"}, expected=True
        )


@pytest.mark.parametrize(
    ("result", "arguments", "cause"),
    [
        (theory.linear_regression, SIZES | {"n": 5000, "noise": 1}, "at least 5,527"),
        (theory.uniform_gap, SIZES | {"n": 100, "lipschitz": 1, "radius": 1}, "at least 42,399"),
        (theory.uniform_gap, SIZES | {"k": 2, "lipschitz": 1, "radius": 1}, "up to 17,263"),
        (
            theory.white_box,
            WHITE | {"expected": True, "convexity_failure": 0.01, "radius": 1},
            "at most 0.00041",
        ),
        (theory.white_box, WHITE | {"convexity_failure": 0.96}, "sum to less than 1"),
        (theory.black_box, BLACK | {"convexity_failure": 1e-20}, "convexity_failure"),
        (theory.strong_signal, STRONG | {"signal": 1}, "signal above 12.16"),
        (theory.iht_white_box, WHITE | {"true_size": 2}, "at least 256"),
        (theory.iht_stable, STABLE | {"n": 1000}, "n of at least"),
        (theory.iht_stable, STABLE | {"n_iter": 5, "of": "excess", "true_size": 1}, "n_iter of at least 26"),
    ],
)
def test_side_conditions(result, arguments, cause):
    with pytest.raises(theory.ConditionError, match=cause):
        result(**arguments)


def test_rates_scale_with_the_loss():
    """Ten times the loss has ten times the constants, and must have ten times the bound."""
    scaled = {"noise", "convexity", "smoothness", "lipschitz", "loss_bound", "ridge"}
    for result, arguments, *_ in RESULTS:
        if result in (
            theory.uniform_gap,
            theory.dense_gap,
            theory.ridge_gap,
            theory.black_box,
            theory.strong_signal,
        ):
            larger = {name: 10 * value if name in scaled else value for name, value in arguments.items()}
            assert result(**larger).value == pytest.approx(10 * result(**arguments).value)


def best_subset(X, y, k):
    fits = []
    for support in map(list, combinations(range(X.shape[1]), k)):
        w = np.zeros(X.shape[1])
        w[support] = np.linalg.solve(X[:, support].T @ X[:, support], y @ X[:, support])
        fits.append((np.mean((y - X @ w) ** 2) / 2, w))
    return min(fits, key=lambda fit: fit[0])


def test_gradient_noise_fails_less_often_than_delta_and_is_not_idle():
    gradients = np.random.default_rng(0).normal(0, 1 / sqrt(40), (20_000, 1))
    failures = np.mean(np.abs(gradients) > theory.gradient_noise(40, 1, noise=1, delta=0.9).value)
    assert 0.1 < failures <= 0.9
    # With log(p/δ), a δ near 1 would give a bound near 0.
    assert theory.gradient_noise(40, 1, noise=1, delta=0.999).value > np.median(np.abs(gradients))


def test_lemma_2_is_reached_by_a_quadratic():
    convexity, slope = 0.7, np.full(4, 0.3)
    w = -2 * slope / convexity
    assert convexity / 2 * w @ w + slope @ w == pytest.approx(0, abs=1e-15)
    assert theory.coefficient_error(4, gradient=0.3, convexity=convexity).value == pytest.approx(
        np.linalg.norm(w)
    )


def test_guarantees_for_the_best_subset_hold_on_bounded_rows():
    """Signs make each gradient entry ±noise, and a row's curvature along 2k features at most 2k."""
    n, p, k, delta, noise, convexity = 400, 6, 2, 0.2, 0.5, 0.6
    known = {"n": n, "p": p, "k": k, "convexity": convexity}
    white, records = known | {"noise": noise, "smoothness": 2 * k}, []
    for seed in range(150):
        sample = make_sparse_regression(n, p, k, noise=noise, signal=0.03, bounded=True, random_state=seed)
        assert theory.restricted_convexity(sample.X, 2 * k).proved > convexity
        training, w = best_subset(sample.X, sample.y, k)
        population = sample.population
        records.append(
            [population.excess_risk(w), population.risk(w) - training, np.sum((w - sample.coef) ** 2)]
        )
    excess, gap, squares = np.transpose(records)
    assert np.mean(excess > theory.white_box(**white, delta=delta).value) <= delta
    assert np.mean(gap > theory.white_box(**white, of="gap", loss_bound=1, delta=delta).value) <= delta
    assert 0 < excess.mean() <= theory.white_box(**white, expected=True).value
    assert 0 < gap.mean() <= theory.white_box(**white, of="gap", expected=True).value
    assert squares.mean() <= theory.expected_coefficient_error(**known, noise=noise).value


def test_a_strong_signal_fixes_the_support_and_bounds_the_gap():
    """Models have one feature and a length up to 1.1, so residuals are at most 2.3."""
    n, p, lipschitz, gaps = 6000, 3, 2.3 * sqrt(3), []
    known = {"n": n, "p": p, "k": 1, "lipschitz": lipschitz, "convexity": 0.9}
    assert theory.signal_needed(**known).value < 1
    for seed in range(100):
        sample = make_sparse_regression(n, p, 1, noise=0.2, equal=True, bounded=True, random_state=seed)
        training, w = best_subset(sample.X, sample.y, 1)
        assert fewest.metrics.support_recovery(sample.coef, w).exact
        gaps.append(sample.population.risk(w) - training)
    bound = theory.strong_signal(**known, signal=1, loss_bound=2.65, of="gap", expected=True, delta=1e-3)
    assert 0 < np.mean(gaps) <= bound.value < 0.02


def test_ridge_gap_holds_in_expectation():
    """Rows have length 1 and |y| ≤ 1, so at this ridge the model has a length of at most 1 and G is 2."""
    n, p, gaps = 30, 16, []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        X, y = rng.choice([-0.25, 0.25], (n, p)), rng.choice([-1.0, 1.0], n)
        w = np.linalg.solve(X.T @ X / n + np.eye(p), y @ X / n)
        gaps.append((1 + w @ w / p) / 2 - np.mean((y - X @ w) ** 2) / 2)
    assert 0 < np.mean(gaps) <= theory.ridge_gap(n, ridge=1, lipschitz=2, expected=True).value


def test_iht_at_the_relaxed_size_matches_the_smaller_best_subset_and_meets_corollary_3():
    n, p, noise = 20_000, 90, 0.5
    for seed in range(3):
        sample = make_sparse_regression(n, p, 1, noise=noise, bounded=True, random_state=seed)
        convexity, smoothness = np.linalg.eigvalsh(sample.X.T @ sample.X / n)[[0, -1]]
        k = theory.iht_size(1, convexity=convexity, smoothness=smoothness).value
        solver = IHT(theory.iht_step(smoothness).value, 30, refit=False)
        model = fewest.BestSubsetRegressor(k, solver=solver, fit_intercept=False, standardize=False)
        objectives = model.fit(sample.X, sample.y).history_.objective
        assert k < p
        assert (np.diff(objectives) <= 1e-15).all()
        assert objectives[-1] <= best_subset(sample.X, sample.y, 1)[0]
        bound = theory.iht_white_box(
            n, p, k, true_size=1, noise=noise, convexity=convexity, smoothness=smoothness
        )
        assert sample.population.excess_risk(model) <= bound.value


def test_with_enough_rows_iht_follows_the_population():
    """Iterates keep residuals under 2.2, so G is 2.2 √3."""
    options = {"n_iter": 3, "lipschitz": 2.2 * sqrt(3), "convexity": 0.95, "smoothness": 1.05}
    step = theory.iht_step(1.05).value
    n = theory.iht_stable_rows(3, margin=step, **options).value
    for seed in range(10):
        sample = make_sparse_regression(n, 3, 1, noise=0.1, equal=True, bounded=True, random_state=seed)
        ideal = theory.population_iht_stability(
            sample.population.gradient, np.zeros(3), 1, step=step, n_iter=3
        )
        run = theory.iht_stability(sample.X, sample.y, 1, step=step, n_iter=3)
        assert ideal.value == pytest.approx(step)
        assert np.linalg.norm(run.coef - ideal.coef) < step / 2
