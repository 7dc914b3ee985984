"""The general estimators' default penalty, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import LOSSES, simulate
from sklearn.linear_model import Lasso

import fewest
from fewest.penalties import L1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("p", [8, 90])
@pytest.mark.parametrize("ridge", [0.0, 0.1])
@pytest.mark.parametrize("max_iter", [None, 3])
def test_certificate_brackets_the_optimum(loss, p, ridge, max_iter):
    rng = np.random.default_rng(p)
    X, y = simulate(0, loss, n=60, p=p, noise=2.0)
    X = X * rng.uniform(0.1, 10, p) + 3
    weights, offset, strengths = rng.uniform(0, 2, 60), rng.normal(size=60), rng.uniform(0.5, 2, p)
    strengths[:2] = 0, np.inf
    estimator = fewest.SparseRegressor if loss == "squared" else fewest.SparseClassifier
    model = estimator(L1(0.05, strengths), ridge=ridge, keep=[2], max_iter=max_iter).fit(
        X, y, weights, offset
    )

    w, b = cp.Variable(p), cp.Variable()
    predictor = X @ w + b + offset
    losses = (
        cp.square(y - predictor) / 2 if loss == "squared" else cp.logistic(cp.multiply(1 - 2 * y, predictor))
    )
    objective = (
        weights @ losses / weights.sum()
        + ridge / 2 * cp.sum_squares(w)
        + 0.05 * strengths[3:] @ cp.abs(w[3:])
    )
    best = cp.Problem(cp.Minimize(objective), [w[1] == 0]).solve(solver="CLARABEL")
    w.value, b.value = model.coef_.ravel(), np.ravel(model.intercept_)[0]
    assert model.certificate_.objective == pytest.approx(objective.value, rel=1e-10)
    assert model.certificate_.lower_bound <= best + 1e-8
    assert model.certificate_.status == ("stopped" if max_iter else "optimal")
    assert max_iter or model.certificate_.objective == pytest.approx(best, rel=1e-5)
    assert not model.support_[1]


def test_default_penalty_is_the_lasso():
    X, y = simulate(0)
    expected = Lasso(0.01, tol=1e-12).fit(X, y).coef_
    assert_allclose(fewest.SparseRegressor(tol=1e-10).fit(X, y).coef_, expected, atol=1e-7)
    path = fewest.fit_path(fewest.SparseRegressor(tol=1e-10), X, y, [0.01, 100.0])
    assert_allclose(path.coefs.toarray(), [expected, np.zeros(12)], atol=1e-7)
