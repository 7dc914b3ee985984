"""The theory's constants and measures of stability, against brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import fewest
from fewest import theory
from fewest.datasets import make_sparse_classification, make_sparse_regression


def extremes(gram, size):
    subsets = np.array(list(combinations(range(len(gram)), size)))
    values = np.linalg.eigvalsh(gram[subsets[:, :, None], subsets[:, None]])
    return values.min(), values.max()


def table(seed, n, p):
    rng = np.random.default_rng(seed)
    X = make_sparse_regression(n, p, 0, correlation=0.3 * (seed % 4), random_state=seed).X
    return X * rng.uniform(0.7, 1.5, p) * (rng.random((n, p)) < 0.8)


@pytest.mark.parametrize("searched", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_brackets_hold_the_true_constants(seed, searched, monkeypatch):
    if searched:
        monkeypatch.setattr("fewest.theory.eigenvalues._MOST_ENTRIES", 0)
    X, size = table(seed, (8, 40, 400)[seed % 3], 13), 1 + seed % 5
    gram, given = X.T @ X / len(X), sparse.csr_array(X) if seed % 2 else X
    least, most = extremes(gram, size)
    low, high = theory.restricted_convexity(given, size), theory.restricted_smoothness(given, size)
    assert low.proved <= least <= low.searched * (1 + 1e-9)
    assert high.searched * (1 - 1e-9) <= most <= high.proved
    assert np.linalg.eigvalsh(gram[np.ix_(low.support, low.support)])[0] == pytest.approx(low.searched)
    assert np.linalg.eigvalsh(gram[np.ix_(high.support, high.support)])[-1] == pytest.approx(high.searched)
    assert len(low.support) == len(high.support) == size
    assert high.searched > 0.95 * most
    ratio = theory.restricted_condition_number(given, size)
    assert ratio.lower * (1 - 1e-9) <= most / least <= ratio.upper
    assert searched or (low.exact and high.exact and ratio.exact)


def test_search_finds_a_planted_pair_and_more_features_than_rows_have_no_convexity():
    X = np.random.default_rng(0).standard_normal((60, 1500))
    X[:, 700] = X[:, 3]
    low = theory.restricted_convexity(X, 5)
    assert low.upper < 1e-12
    assert {3, 700} <= set(low.support)
    assert theory.restricted_convexity(X, 61, ridge=0.5).upper == 0.5
    assert theory.restricted_condition_number(X, 61).lower == np.inf
    assert theory.restricted_smoothness(X, 100).upper <= np.linalg.norm(X, 2) ** 2 / 60 * (1 + 1e-6)


def test_standardised_constants_ignore_units():
    X = table(1, 50, 6)
    moved = theory.restricted_smoothness(X * np.geomspace(1e-6, 1e6, 6) + 5, 3, standardize=True)
    assert moved.searched == pytest.approx(extremes(np.corrcoef(X.T), 3)[1])


def test_logistic_brackets_hold_the_hessians_in_the_ball():
    X, rng = table(0, 200, 6), np.random.default_rng(0)
    low = theory.restricted_convexity(X, 2, loss="logistic", radius=1.5)
    high = theory.restricted_smoothness(X, 2, loss="logistic")
    for w in rng.standard_normal((50, 6)):
        chances = expit(X @ w * 1.5 / np.linalg.norm(w))
        least, most = extremes(X.T * (chances * (1 - chances)) @ X / 200, 2)
        assert 0 < low.proved <= least < most <= high.proved
    assert high.searched == pytest.approx(extremes(X.T @ X / 800, 2)[1])
    with pytest.raises(ValueError, match="radius"):
        theory.restricted_convexity(X, 2, loss="logistic")


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_loss_and_lipschitz_bounds_are_reached(loss, k):
    X = table(2, 12, 5)
    y = X[:, 0] - 1 if loss == "squared" else np.resize([1, -1], 12)
    directions = np.array(
        [
            sign * row * np.isin(range(5), kept)
            for row in X
            for kept in combinations(range(5), k or 5)
            for sign in (1, -1)
        ]
    )
    predictors = 2 * directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300) @ X.T
    if loss == "squared":
        values, slopes = (predictors - y) ** 2 / 2, np.abs(predictors - y)
    else:
        values, slopes = np.logaddexp(0, -y * predictors), expit(-y * predictors)
    assert theory.loss_bound(X, y, 2, k, loss=loss).value == pytest.approx(values.max())
    assert theory.lipschitz_bound(X, y, 2, k, loss=loss).value == pytest.approx(
        (slopes * np.linalg.norm(X, axis=1)).max()
    )


def test_margin():
    assert theory.thresholding_margin([0.5, -3, 2, 0], 2) == 1.5
    assert theory.thresholding_margin([1, -1, 0], 1) == 0
    assert theory.thresholding_margin([1, -2], 2) == 1
    for w, k in (([1, np.nan], 1), ([1, 2], 3), ([1, 2], 0)):
        with pytest.raises(ValueError, match="must be"):
            theory.thresholding_margin(w, k)


def test_population_margins_have_the_closed_form():
    sample = make_sparse_regression(1, 50, 5, random_state=0)
    run = theory.population_iht_stability(sample.population.gradient, np.zeros(50), 5, step=0.3, n_iter=20)
    least = np.abs(sample.coef[sample.coef != 0]).min()
    assert run.margins == pytest.approx((1 - 0.7 ** np.arange(1, 21)) * least)
    assert run.value == pytest.approx(0.3 * least)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sample_margins_are_those_of_the_training_gradient(loss):
    sample = make_sparse_classification(80, 30, 3, random_state=1)
    X, y = sample.X, sample.y

    def gradient(w):
        return (X @ w - y if loss == "squared" else -y * expit(-y * (X @ w))) @ X / 80

    expected = theory.population_iht_stability(gradient, np.zeros(30), 4, step=0.4, n_iter=25)
    run = theory.iht_stability(X, y, 4, step=0.4, n_iter=25, loss=loss)
    assert run.margins == pytest.approx(expected.margins)
    assert run.coef == pytest.approx(expected.coef)


def test_replace_one_is_a_loop_over_replaced_tables():
    sample = make_sparse_regression(30, 8, 2, signal=0.3, random_state=3)
    X, y, estimator = sample.X, sample.y, fewest.BestSubsetRegressor(2)
    found = theory.replace_one_stability(estimator, X, y, 8)
    before, support = (y - estimator.fit(X, y).predict(X)) ** 2 / 2, estimator.support_
    assert found.rows[0] == before.argmax()
    for trial, (old, new) in enumerate(zip(found.rows, np.roll(found.rows, -1), strict=True)):
        rows = np.where(np.arange(30) == old, new, np.arange(30))
        after = (y - estimator.fit(X[rows], y[rows]).predict(X)) ** 2 / 2
        assert found.changes[trial] == pytest.approx(np.abs(after - before).max())
        assert found.support_changed[trial] == (estimator.support_ != support).any()


def test_replace_one_stays_under_the_proved_stability_of_a_ridge():
    sample = make_sparse_classification(200, 5, 2, random_state=0)
    estimator = fewest.SparseClassifier(fewest.penalties.L1(0), ridge=0.5, fit_intercept=False)
    lipschitz = np.linalg.norm(sample.X, axis=1).max()
    proved = theory.ridge_gap(200, ridge=0.5, lipschitz=lipschitz, expected=True).value
    assert 0.01 * proved < theory.replace_one_stability(estimator, sample.X, sample.y).value <= proved
