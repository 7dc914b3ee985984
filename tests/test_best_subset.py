"""The default search, against brute force."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import LOSSES, PRESETS, Objective, simulate
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fewest
from fewest.solvers import SubsetSearch

each_loss = pytest.mark.parametrize("loss", LOSSES)


@each_loss
def test_matches_brute_force_on_hard_problems(loss):
    matches = 0
    for seed in range(100):
        k = 3 + seed % 3
        X, y = simulate(seed, loss, n=60, p=15, k=5, correlation=0.9)
        objective, model = Objective(loss, X, y), PRESETS[loss](k).fit(X, y)
        best = objective.brute_force(k)
        assert model.support_.sum() == k
        assert model.certificate_.objective == pytest.approx(objective.of(model), rel=1e-12)
        assert 0 < model.certificate_.lower_bound <= best
        matches += objective.of(model) <= best * (1 + 1e-9)
    assert matches >= 98


@each_loss
@pytest.mark.parametrize("seed", range(48))
def test_every_option_together(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = simulate(seed, loss, n=70, p=10, noise=2.0)
    X = X * rng.uniform(0.2, 5, 10) + rng.normal(size=10)
    grouped, weighted, shifted, kept, as_sparse, intercept, standardize = rng.random(7) < 0.5
    groups, keep = rng.integers(0, 6, 10) if grouped else None, [1, 4] if kept else []
    weights, offset = rng.uniform(0, 2, 70) if weighted else None, rng.normal(size=70) * shifted
    ridge, k = rng.choice([0, 0.02, 1.0]), int(rng.integers(0, 4))
    model = PRESETS[loss](k, groups, keep=keep, ridge=ridge, fit_intercept=intercept, standardize=standardize)
    model.fit(sparse.csr_array(X) if as_sparse else X, y, weights, offset if shifted else None)
    objective = Objective(
        loss, X, y, weights=weights, offset=offset, ridge=ridge, standardize=standardize, intercept=intercept
    )
    best = objective.brute_force(k, keep, groups) if k or kept or intercept else objective.at(np.zeros(10), 0)
    assert objective.of(model) == pytest.approx(best, rel=1e-9)
    assert model.certificate_.objective == pytest.approx(best, rel=1e-9)
    assert model.certificate_.lower_bound <= best * (1 + 1e-14)
    assert model.support_[keep].all()
    assert k > 0 or model.certificate_.status == "optimal"


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("grouping", [None, "in order", "shuffled"])
@pytest.mark.parametrize("effort", [0, 1])
@pytest.mark.sampled(5)
def test_no_swap_over_all_features_helps(storage, grouping, effort):
    X, y = simulate(3, n=90, p=900, k=6, correlation=0.8, noise=2)
    labels = np.arange(900) if grouping is None else np.sort(np.random.default_rng(0).integers(0, 400, 900))
    if grouping == "shuffled":
        labels = np.random.default_rng(1).permutation(labels)
    weights = np.random.default_rng(2).uniform(0.5, 2, 90)
    model = fewest.BestSubsetRegressor(
        4, grouping and labels, keep=[5], ridge=0.01, solver=SubsetSearch(effort)
    )
    model.fit(storage(X), y, weights)
    objective, free = Objective("squared", X, y, weights=weights, ridge=0.01), np.arange(900) != 5
    chosen = set(labels[model.support_ & free])
    assert len(chosen) == 4
    for leaving in chosen:
        for entering in set(labels) - chosen:
            support = np.flatnonzero(np.isin(labels, list(chosen - {leaving} | {entering})) | ~free)
            assert objective.least([support])[0] >= objective.of(model) * (1 - 1e-9)


@each_loss
@pytest.mark.parametrize("ridge", [0.1, 1.0, 100.0])
def test_bound_holds_on_wide_problems(loss, ridge):
    for seed in range(4):
        X, y = simulate(seed, loss, n=30, p=130, correlation=0.7)
        certificate = PRESETS[loss](2, ridge=ridge).fit(X, y).certificate_
        assert 0 < certificate.lower_bound <= Objective(loss, X, y, ridge=ridge).brute_force(2)


@each_loss
def test_strong_ridge_proves_optimality(loss):
    X, y = simulate(0, loss, n=200, p=300, correlation=0.0)
    assert PRESETS[loss](3, ridge=20.0).fit(X, y).certificate_.status == "optimal"


@pytest.mark.parametrize("distance", [1e-2, 1e-4, 1e-6])
def test_signal_in_the_difference_of_two_close_columns(distance):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 8))
    hidden = rng.standard_normal(100)
    X[:, 1] = X[:, 0] + distance * hidden
    y = 3 * X[:, 0] + hidden + X[:, 5] + 0.01 * rng.standard_normal(100)
    model = fewest.BestSubsetRegressor(3).fit(X, y)
    solution, residual = np.linalg.lstsq(np.column_stack([X[:, [0, 1, 5]], np.ones(100)]), y)[:2]
    assert_allclose(model.coef_[[0, 1, 5]], solution[:3], rtol=1e-6)
    assert model.certificate_.objective == pytest.approx(residual[0] / 200, rel=1e-8)


@pytest.mark.parametrize("distance", [1e-7, 1e-9, 1e-12])
def test_columns_too_close_to_separate_are_not_called_optimal(distance):
    rng = np.random.default_rng(0)
    first, hidden = rng.standard_normal((2, 100))
    X, y = (
        np.column_stack([first, first + distance * hidden]),
        first + hidden + 0.1 * rng.standard_normal(100),
    )
    best = Objective("squared", np.column_stack([first, (X[:, 1] - first) / distance]), y).brute_force(2)
    assert fewest.BestSubsetRegressor(2).fit(X, y).certificate_.lower_bound <= best


def test_polynomial_basis():
    t = np.linspace(0, 1, 200)
    X, y = (
        t[:, None] ** np.arange(1, 13),
        np.sin(7 * t) + 0.01 * np.random.default_rng(0).standard_normal(200),
    )
    for k in range(2, 7):
        columns = np.column_stack([np.ones(200), X])
        best = min(np.linalg.lstsq(columns[:, [0, *s]], y)[1][0] for s in combinations(range(1, 13), k)) / 400
        certificate = fewest.BestSubsetRegressor(k).fit(X, y).certificate_
        assert certificate.objective == pytest.approx(best, rel=1e-7)
        assert certificate.lower_bound <= best


def test_weak_feature_beside_a_huge_one():
    X = np.random.default_rng(0).standard_normal((100, 400))
    model = fewest.BestSubsetRegressor(2).fit(X, 1e9 * X[:, 3] + X[:, 200])
    assert_allclose(model.coef_[[3, 200]], [1e9, 1], rtol=1e-6)


def test_logistic_coefficients_match_scikit_learn():
    X, y = simulate(0, "logistic", n=300, p=200)
    model = fewest.BestSubsetClassifier(4, standardize=False).fit(X, y)
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X[:, model.support_], y)
    assert_allclose(model.coef_[:, model.support_], reference.coef_, rtol=1e-6)
    assert_allclose(model.predict_proba(X), reference.predict_proba(X[:, model.support_]), atol=1e-7)


@each_loss
def test_is_deterministic(loss):
    X, y = simulate(0, loss, n=60, p=2000, k=8, correlation=0.9)
    assert_array_equal(PRESETS[loss](8).fit(X, y).coef_, PRESETS[loss](8).fit(X, y).coef_)


def test_escapes_improve_on_swaps():
    gains = []
    for seed in range(10):
        X, y = simulate(seed, n=60, p=80, k=10, correlation=0.9)
        plain, escaped = (fewest.BestSubsetRegressor(8, solver=SubsetSearch(e)).fit(X, y) for e in (0, 1))
        gains.append(plain.certificate_.objective - escaped.certificate_.objective)
    assert min(gains) > -1e-12
    assert max(gains) > 1e-3


@pytest.mark.parametrize(
    "groups",
    [
        ["b", "a", "b", "c", "a", "z"],
        [7.5, 2, 7.5, -1, 2, 0],
        [(0, "b"), (0, "a"), (0, "b"), (1, "a"), (0, "a"), (2, "z")],
        [[0, 2], [4, 1]],
        {"u": 0, "t": "a", "s": 1, "r": "b", "q": "a", "p": "b"},
        pd.Series({"u": 0, "t": 5, "s": 1, "r": 2, "q": 5, "p": 2}),
        {"first": ["p", "r"], "second": ["q", 4], "third": ["s"]},
    ],
)
def test_ways_to_give_groups(groups):
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((50, 6)), columns=list("pqrstu"))
    model = fewest.BestSubsetRegressor(2, groups).fit(X, 3 * X.q + 2 * X.u + 0.5 * X.p)
    assert model.selected_features_.tolist() == ["q", "t", "u"]


@each_loss
def test_group_of_dummies_that_sum_to_one(loss):
    X, y = simulate(1, loss, n=150, p=6, noise=2.0)
    levels = np.digitize(X[:, :3], [-0.5, 0.5])
    X = np.column_stack([np.eye(3)[levels].reshape(150, 9), X[:, 3:]])
    groups = [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4, 5]
    model = PRESETS[loss](3, groups, ridge=0.0).fit(X, y)
    best = Objective(loss, X, y, ridge=0.0).brute_force(3, groups=groups)
    assert model.certificate_.objective == pytest.approx(best, rel=1e-9)


@each_loss
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 0.0}])
def test_a_limit_stops_with_a_model(loss, limit):
    X, y = simulate(0, loss, n=80, p=3000, k=8, correlation=0.9)
    model = PRESETS[loss](8, **limit).fit(X, y)
    assert model.certificate_.status == "stopped"
    assert model.support_.sum() == 8
    assert model.certificate_.objective == pytest.approx(Objective(loss, X, y).of(model))


@each_loss
@pytest.mark.parametrize("p", [20, 600])
def test_warm_start_respects_k_and_never_loses_ground(loss, p):
    X, y = simulate(0, loss, p=p, k=6, correlation=0.9)
    model = PRESETS[loss](6, warm_start=True, solver=SubsetSearch(5)).fit(X * 3 + 1, y)
    first = model.certificate_.objective
    assert model.set_params(solver=SubsetSearch(0)).fit(X * 3 + 1, y).certificate_.objective <= first + 1e-12
    assert model.set_params(k=2).fit(X, y).support_.sum() == 2


@pytest.mark.parametrize("mean", [3, 300, 9000])
@pytest.mark.parametrize("seed", range(8))
def test_sparse_close_columns_away_from_zero(mean, seed):
    first, hidden, noise, other = np.random.default_rng(seed).normal(size=(4, 80))
    X = np.column_stack([first, first + 1e-5 * hidden, other]) + mean
    y = hidden + 0.3 * noise + 30 * first
    best = Objective("squared", np.column_stack([X[:, 0] - mean, (X[:, 1] - X[:, 0]) * 1e5]), y).brute_force(
        2
    )
    certificate = fewest.BestSubsetRegressor(2).fit(sparse.csc_array(X), y).certificate_
    assert certificate.objective == pytest.approx(best, rel=1e-7)
    assert certificate.lower_bound <= best


@pytest.mark.parametrize("mean", [1e9, 1e11, 1e13])
@pytest.mark.parametrize("k", [1, 8])
def test_bound_holds_for_a_response_far_from_zero(mean, k):
    for seed in range(10):
        X, y = simulate(seed, p=8)
        best = Objective("squared", X, (y + mean) - mean).brute_force(k)
        assert fewest.BestSubsetRegressor(k).fit(X, y + mean).certificate_.lower_bound <= best


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_one_feature_is_proved_best(ridge):
    X, y = simulate(0, p=500)
    certificate = fewest.BestSubsetRegressor(1, ridge=ridge, standardize=False).fit(3 * X, y).certificate_
    assert certificate.status == "optimal"
    assert certificate.lower_bound <= Objective(
        "squared", 3 * X, y, ridge=ridge, standardize=False
    ).brute_force(1)


@pytest.mark.parametrize("seed", range(20))
def test_warm_start_from_other_data_does_no_harm(seed):
    X, y = simulate(seed, "logistic", n=60, p=8, noise=0.5)
    model, best = fewest.BestSubsetClassifier(8, warm_start=True), Objective("logistic", X, y).brute_force(8)
    for table, labels in [(X, y), (100 * X, y), (X, 1 - y)]:
        assert model.fit(table, labels).certificate_.objective == pytest.approx(best, rel=1e-8)


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("ridge", [0.0, 0.01])
@pytest.mark.parametrize("seed", range(20))
def test_offsets_that_saturate_the_loss(ridge, seed):
    X, y = simulate(seed, "logistic", n=60, p=6)
    offset = 100 * np.random.default_rng(seed).standard_normal(60)
    model = fewest.BestSubsetClassifier(6, ridge=ridge).fit(X, y, offset=offset)
    w, b = cp.Variable(6), cp.Variable()
    losses = cp.logistic(cp.multiply(1 - 2 * y, X / X.std(axis=0) @ w + b + offset))
    best = cp.Problem(cp.Minimize(cp.sum(losses) / 60 + ridge / 2 * cp.sum_squares(w))).solve(
        solver="CLARABEL"
    )
    assert model.certificate_.objective == pytest.approx(best, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("solver", ["auto", "iht"])
def test_nothing_to_fit(solver):
    X, y = simulate(0)
    for k, table in [(2, np.zeros_like(X)), (0, X)]:
        model = fewest.BestSubsetRegressor(k, solver=solver, fit_intercept=False).fit(table, y, np.arange(80))
        assert model.certificate_.objective == pytest.approx(np.average(y**2, weights=np.arange(80)) / 2)
