"""Iterative hard thresholding, against the iteration written out."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import LOSSES, PRESETS, Objective, simulate
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

import fewest
from fewest.solvers import IHT

each_loss = pytest.mark.parametrize("loss", LOSSES)


def plain(loss, k, solver, ridge=0.0):
    return PRESETS[loss](k, solver=solver, ridge=ridge, fit_intercept=False, standardize=False)


@each_loss
@pytest.mark.parametrize("p", [30, 150])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("step", "from_zero", "radius"), [(None, True, None), (0.1, False, None), (None, False, 0.5)]
)
def test_follows_the_iteration_exactly(loss, p, storage, step, from_zero, radius):
    X, y = simulate(0, loss, p=p, k=5)
    start = None if from_zero else np.random.default_rng(1).standard_normal(p)
    solver = IHT(step, 12, refit=False, start=start, radius=radius)
    model = plain(loss, 5, solver, ridge=0.05).fit(storage(X), y)

    lipschitz = np.linalg.eigvalsh(X.T @ X / 80)[-1] * (1 if loss == "squared" else 0.25) + 0.05
    objective = Objective(loss, X, y, ridge=0.05, standardize=False)
    w, objectives, margins = np.zeros(p) if from_zero else start, [], []
    for _ in range(12):
        mean = X @ w if loss == "squared" else expit(X @ w)
        w = w - (step or 2 / (3 * lipschitz)) * (X.T @ (mean - y) / 80 + 0.05 * w)
        order = np.argsort(-np.abs(w), kind="stable")
        margins.append(abs(w[order[4]]) - abs(w[order[5]]))
        w[order[5:]] = 0
        w *= min(1, (radius or np.inf) / np.linalg.norm(w))
        objectives.append(objective.at(w, 0))
    assert_allclose(model.coef_.ravel(), w, rtol=1e-9)
    assert_allclose(model.history_.objective, objectives, rtol=1e-9)
    assert_allclose(model.history_.margin, margins, atol=1e-10)
    assert model.n_iter_ == 12


def test_ties_go_to_the_first_index():
    model = plain("squared", 2, IHT(1.0, 1, refit=False)).fit(np.eye(4), [1.0, 2, -2, 2])
    assert model.support_.tolist() == [False, True, True, False]
    assert model.history_.margin.tolist() == [0]


@each_loss
def test_refit_minimises_over_the_final_support(loss):
    X, y = simulate(0, loss, p=100)
    rough, refitted = (
        PRESETS[loss](4, solver=IHT(n_iter=3, refit=refit)).fit(X, y) for refit in (False, True)
    )
    objective = Objective(loss, X, y)
    assert (rough.support_ == refitted.support_).all()
    assert objective.of(refitted) == pytest.approx(
        objective.least([np.flatnonzero(rough.support_)])[0], rel=1e-11
    )
    assert objective.of(refitted) < objective.of(rough)


@each_loss
def test_refit_stays_in_the_ball(loss):
    X, y = simulate(0, loss)
    model = PRESETS[loss](3, ridge=0.0, standardize=False, solver=IHT(radius=0.8)).fit(X, y)
    w, b = cp.Variable(3), cp.Variable()
    predictor = X[:, model.support_] @ w + b
    losses = (
        cp.square(y - predictor) / 2 if loss == "squared" else cp.logistic(cp.multiply(1 - 2 * y, predictor))
    )
    best = cp.Problem(cp.Minimize(cp.sum(losses) / 80), [cp.norm(w) <= 0.8]).solve()
    assert np.linalg.norm(model.coef_) <= 0.8 * (1 + 1e-12)
    assert model.certificate_.objective == pytest.approx(best, rel=1e-6)


@each_loss
def test_line_search_descends_in_fewer_steps(loss):
    X, y = simulate(0, loss, n=200, p=1000, k=5, correlation=0.0)
    fixed, searched = (PRESETS[loss](5, solver=IHT(line_search=on)).fit(X, y) for on in (False, True))
    assert searched.n_iter_ < fixed.n_iter_ / 3
    assert (np.diff(searched.history_.objective) <= 1e-13).all()
    assert searched.certificate_.objective <= fixed.certificate_.objective * (1 + 1e-9)
    assert searched.certificate_.status == fixed.certificate_.status == "local"


@pytest.mark.parametrize(("step", "n_iter"), [(0.5, None), (0.5, 30), (1e200, 5)])
def test_divergence_is_an_error(step, n_iter):
    X, y = simulate(0, n=100, p=400, k=20)
    with pytest.raises(ValueError, match="diverged with step"):
        plain("squared", 80, IHT(step, n_iter)).fit(X, y)


@each_loss
def test_groups_keep_and_a_true_bound(loss):
    X, y = simulate(0, loss)
    groups = np.arange(12) % 4
    model = PRESETS[loss](1, groups, keep=[0], solver="iht").fit(X, y)
    assert model.support_[0]
    assert len(set(groups[1:][model.support_[1:]])) == 1
    assert 0 < model.certificate_.lower_bound <= Objective(loss, X, y).brute_force(1, [0], groups)


def test_only_a_limit_that_the_caller_did_not_set_warns():
    X, y = simulate(0, p=3)
    assert fewest.BestSubsetRegressor(2, solver="iht", max_iter=2).fit(X, y).certificate_.status == "stopped"
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fewest.BestSubsetRegressor(2, solver=IHT(step=2e-5)).fit(X, y)
    assert model.certificate_.status == "stopped"
