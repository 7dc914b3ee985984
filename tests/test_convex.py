"""Every convex loss and penalty, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from models import KINDS, SMOOTH, Sample, by_feature
from numpy.testing import assert_allclose
from oracles import simulate, spread
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone

import fewest
from fewest.penalties import L1, L1L2, Adaptive, Group

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
ALPHA = 0.04
NAMES = ["L1", "L1L2", "Group", "sparse Group"]


def make_penalty(name, p, free=()):
    """The penalty, its formula, and the features that it leaves out."""
    rng = np.random.default_rng(p)
    counted = np.isin(np.arange(p), free, invert=True)

    def lengths(w, weights):
        return (weights * counted) @ cp.norm(w, 2, axis=1)

    if name == "L1":
        weights = rng.uniform(0.5, 2, p)
        weights[0] = 0
        return (
            L1(ALPHA, np.where(np.arange(p) == 1, np.inf, weights)),
            lambda w: ALPHA * lengths(w, weights),
            [1],
        )
    if name == "L1L2":
        return L1L2(ALPHA, 0.7), lambda w: ALPHA * (lengths(w, 0.7) + 0.15 * cp.sum_squares(w[counted])), []
    labels, ratio = rng.integers(0, p // 3, p), 0.4 * (name != "Group")
    groups = [members for label in set(labels) if (members := (labels == label) & counted).any()]

    def formula(w):
        norms = sum(np.sqrt(members.sum()) * cp.norm(w[members], "fro") for members in groups)
        return ALPHA * (lengths(w, ratio) + (1 - ratio) * norms)

    return Group(ALPHA, labels, ratio), formula, []


def check(sample, model, formula, best, status="optimal"):
    certificate = model.certificate_
    objective = sample.loss_at(model.coef_, model.intercept_) + formula(cp.Constant(by_feature(model))).value
    assert certificate.objective == pytest.approx(objective, rel=1e-10)
    assert certificate.lower_bound <= best + 2e-8
    assert certificate.status == status
    if status == "optimal":
        assert certificate.objective == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("n", "p"), [(60, 9), (25, 70)])
def test_every_pair_reaches_the_optimum_and_bounds_it(kind, name, n, p):
    sample = Sample.draw(kind, n=n, p=p)
    sample.X[np.random.default_rng(0).random((n, p)) < 0.4] = 0
    penalty, formula, barred = make_penalty(name, p)
    best = sample.minimum(formula, lambda w: [w[barred] == 0] * len(barred))
    for X in (sample.X, sparse.csr_array(sample.X)):
        model = sample.fit(penalty, X)
        check(sample, model, formula, best)
        assert not model.support_[barred].any()
    if kind in SMOOTH:
        check(sample, sample.fit(penalty, solver="fista"), formula, best)
        check(sample, sample.fit(penalty, solver="fista", max_iter=4), formula, best, "stopped")
    if kind not in ("squared", "multi-task"):
        check(sample, sample.fit(penalty, time_limit=0), formula, best, "stopped")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", range(3))
@pytest.mark.sampled(5)
def test_bounds_keep_ridge_and_scaling(kind, name, case):
    p = [9, 70, 12][case]
    sample = Sample.draw(kind, seed=case, n=[60, 30, 50][case], p=p)
    lower, upper = [(0, np.inf), (-0.1, 0.3), (np.resize([0, -9, -0.05], p), np.resize([0.1, 0, 9, 9], p))][
        case
    ]
    ridge, standardize, intercept = [(0, False, True), (0.1, True, True), (0, True, False)][case]
    penalty, plain, barred = make_penalty(name, p, free=[2, 4])
    scales = np.diag(spread(sample.X, sample.weights) if standardize else np.ones(p))

    def formula(w):
        return plain(scales @ w) + ridge / 2 * cp.sum_squares(scales @ w)

    low, high = (np.broadcast_to(side, p)[:, None].clip(-1e3, 1e3) for side in (lower, upper))
    best = sample.minimum(
        formula, lambda w: [w >= low, w <= high] + [w[barred] == 0] * len(barred), intercept
    )
    options = {"bounds": (lower, upper), "keep": [2, 4], "ridge": ridge, "standardize": standardize}
    for solver in ["newton", "fista"] if kind in SMOOTH else ["newton"]:
        model = sample.fit(penalty, solver=solver, fit_intercept=intercept, **options)
        check(sample, model, formula, best)
        assert ((low <= by_feature(model)) & (by_feature(model) <= high)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_working_sets_too_large_for_a_gram_matrix(kind, name, storage, monkeypatch):
    sample = Sample.draw(kind, n=30, p=70)
    sample.X[np.random.default_rng(0).random((30, 70)) < 0.6] = 0
    expected = sample.fit(make_penalty(name, 70)[0]).certificate_
    monkeypatch.setattr("fewest.solvers.working.hessian.Hessian.has_gram", False)
    found = sample.fit(make_penalty(name, 70)[0], storage(sample.X)).certificate_
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, abs=1e-5)


@pytest.mark.parametrize("kind", ["squared", "logistic", "multi-task", "cox"])
@pytest.mark.parametrize("grouped", [False, True])
def test_adaptive_solves_the_reweighted_problem(kind, grouped):
    sample, labels = Sample.draw(kind, n=80, p=12), np.arange(12) // (3 if grouped else 1)
    base = Group(0.01, labels) if grouped else L1(0.01)
    model = sample.fit(Adaptive(base, pilot=0.1), standardize=True)
    top = fewest.fit_path(sample.estimator(base, standardize=True), sample.X, sample.y, **sample.extras).grid[
        0
    ]
    scales = spread(sample.X, sample.weights)[:, None]
    pilot = by_feature(sample.fit(base.at(0.1 * top), standardize=True)) * scales
    lengths = np.sqrt(np.bincount(labels, (pilot**2).sum(axis=1)))
    assert_allclose(1 / model.penalty_weights_, lengths[labels], rtol=1e-3, atol=1e-6)
    groups, factors = [labels == label for label in np.flatnonzero(lengths)], model.penalty_weights_

    def formula(w):
        scaled = cp.multiply(scales, w)
        return 0.01 * sum(
            np.sqrt(own.sum()) * factors[own][0] * cp.norm(scaled[own], "fro") for own in groups
        )

    barred = np.isinf(factors)
    check(sample, model, formula, sample.minimum(formula, lambda w: [w[barred] == 0] * int(barred.any())))


@pytest.mark.parametrize("p", [12, 300])
def test_presets_give_scikit_learns_answers(p):
    X, y = simulate(0, p=p)
    weights, exact = np.arange(80) % 3, {"tol": 1e-13, "max_iter": 100_000}
    for ours, theirs in [
        (fewest.Lasso(0.1), linear_model.Lasso(0.1, **exact)),
        (fewest.SparseRegressor(), linear_model.Lasso(0.01, **exact)),
        (fewest.Lasso(0.1, bounds=(0, None)), linear_model.Lasso(0.1, positive=True, **exact)),
        (fewest.ElasticNet(0.1, 0.3), linear_model.ElasticNet(0.1, l1_ratio=0.3, **exact)),
        (fewest.GroupLasso(0.1, np.arange(p) // 4, 1.0), linear_model.Lasso(0.1, **exact)),
    ]:
        assert_allclose(ours.fit(X, y, weights).coef_, theirs.fit(X, y, weights).coef_, atol=1e-5)
        assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-5)
    tasks = np.column_stack([y, X[:, 0] - y])
    ours, theirs = fewest.Lasso(0.1).fit(X, tasks), linear_model.MultiTaskLasso(0.1, **exact).fit(X, tasks)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_refit_is_the_unpenalised_fit_on_the_support(kind):
    sample = Sample.draw(kind, n=90)
    support = sample.fit(L1(0.1)).support_
    model = sample.fit(L1(0.1), refit=True)
    best = sample.minimum(constraints=lambda w: [w[~support] == 0] * int(not support.all()))
    assert (model.support_ == support).all()
    check(sample, model, lambda w: cp.Constant(0), best)


@pytest.mark.parametrize("kind", KINDS)
def test_warm_start_reaches_the_same_optimum(kind):
    sample = Sample.draw(kind, p=80)
    model = sample.fit(L1(0.02), warm_start=True)
    for alpha in (0.2, 0.05):
        found = model.set_params(penalty__alpha=alpha).fit(sample.X, sample.y, **sample.extras).certificate_
        assert found.status == "optimal"
        assert found.objective == pytest.approx(sample.fit(L1(alpha)).certificate_.objective, abs=1e-5)


@pytest.mark.parametrize("kind", ["usual", "rare class", "three classes", "counts"])
def test_a_very_tall_table_starts_from_a_sample(kind, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((90_000, 6)) + 5
    signal = X[:, 0] - X[:, 1] + rng.logistic(size=len(X))
    y = {
        "usual": signal > 0,
        "rare class": np.arange(len(X)) % 9000 == 1,
        "three classes": np.digitize(signal, [-1, 1]),
        "counts": rng.poisson(np.exp(X[:, 0] - 5)),
    }[kind]
    model = fewest.Lasso(1e-3, loss="poisson") if kind == "counts" else fewest.SparseClassifier(L1(1e-4))
    found = clone(model).fit(X, y, weights := rng.integers(0, 3, len(X))).certificate_
    monkeypatch.setattr("fewest.solvers.working.solver.on_sample", lambda problem: None)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(model.fit(X, y, weights).certificate_.objective, abs=1e-6)
