"""The conversions in docs/migrating.md."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import covariance, datasets, linear_model

import fewest
from fewest.losses import Quantile
from fewest.penalties import L1, L1L2

#: Six of the diabetes table's columns, in their own units.
X, Y = (part.astype(np.float64) for part in datasets.load_diabetes(return_X_y=True, scaled=False))
X = X[:, [0, 1, 2, 3, 6, 8]]
N, Z = len(Y), (X - X.mean(axis=0)) / X.std(axis=0)
RESPONSES = {
    "gaussian": Y,
    "binomial": 1 * (Y > 140),
    "poisson": Y,
    "multinomial": np.digitize(Y, [100, 200]),
    "cox": np.column_stack([Y + np.arange(N) / 1000, np.arange(N) % 3 > 0]),
}
FACTORS, WEIGHTS, OFFSET = np.array([0, 1, 2, 1, 3, 1]), 1 + np.arange(N) % 3, X[:, 0] / 2
PRECISE = {"tol": 1e-12, "max_iter": 10**6}


def scikit_learn_pairs():
    tasks, grid = np.column_stack([Y, X[:, 2] ** 2]), [30, 3, 0.3, 1e-3]
    yield linear_model.Lasso(3, **PRECISE), fewest.Lasso(3), Y
    yield linear_model.MultiTaskLasso(9, **PRECISE), fewest.Lasso(9), tasks
    yield linear_model.ElasticNet(3, l1_ratio=0.7, **PRECISE), fewest.ElasticNet(3, 0.7), Y
    yield linear_model.Lasso(1, positive=True, **PRECISE), fewest.Lasso(1, bounds=(0, None)), Y
    yield linear_model.Ridge(90), fewest.Lasso(0, ridge=90 / N), Y
    logistic = linear_model.LogisticRegression(alpha=20, l1_ratio=0.7, solver="saga", **PRECISE)
    yield logistic, fewest.SparseClassifier(L1L2(20 / N, 0.7)), Y > 140
    yield (
        linear_model.PoissonRegressor(alpha=9, solver="newton-cholesky", tol=1e-10),
        fewest.Lasso(0, loss="poisson", ridge=9),
        Y,
    )
    yield (
        linear_model.QuantileRegressor(quantile=0.3, alpha=0.05),
        fewest.Lasso(0.05, loss=Quantile(0.3), tol=1e-10),
        Y,
    )
    yield linear_model.LassoCV(alphas=grid, cv=4, **PRECISE), fewest.PathCV(fewest.Lasso(), 4, grid=grid), Y


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize(("theirs", "ours", "y"), list(scikit_learn_pairs()))
def test_scikit_learn(theirs, ours, y):
    assert_allclose(ours.fit(Z, y).coef_, theirs.fit(Z, y).coef_, atol=1e-4 * np.abs(theirs.coef_).max())
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-3)


def test_scikit_learn_graphs_and_paths():
    theirs = covariance.GraphicalLasso(0.1, tol=1e-10, enet_tol=1e-12).fit(Z).precision_
    assert_allclose(fewest.GraphicalLasso(0.1).fit(Z).precision_.toarray(), theirs, atol=1e-4)
    path = fewest.fit_path(fewest.Lasso(fit_intercept=False), Z, Y, grid := [30, 3, 0.3])
    assert_allclose(
        path.coefs.toarray().T, linear_model.lasso_path(Z, Y, alphas=grid, tol=1e-12)[1], atol=1e-2
    )


#: From a call of glmnet 5.0 or abess 0.4.11, whose coefficients are in peer_answers.json,
#: to the family of y and the same model here.
RECORDED = {
    "glmnet(lambda = 3)": ("gaussian", fewest.Lasso(3)),
    "glmnet(lambda = 30, alpha = 0.2)": ("gaussian", fewest.Lasso(30 * 0.2, ridge=30 * 0.8 / Y.std())),
    "glmnet(lambda = 0.05, alpha = 0.4, family = 'binomial')": (
        "binomial",
        fewest.SparseClassifier(L1L2(0.05, 0.4)),
    ),
    "glmnet(lambda = 9, alpha = 0.4, family = 'poisson')": (
        "poisson",
        fewest.ElasticNet(9, 0.4, loss="poisson"),
    ),
    "glmnet(lambda = 0.05, family = 'multinomial', type.multinomial = 'grouped')": (
        "multinomial",
        fewest.SparseClassifier(L1(0.05)),
    ),
    "glmnet(lambda = 0.05, family = 'cox')": ("cox", fewest.SparseCox(L1(0.05))),
    "glmnet(lambda = 3, penalty.factor = FACTORS)": (
        "gaussian",
        fewest.SparseRegressor(L1(3, FACTORS * 6 / FACTORS.sum())),
    ),
    "glmnet(lambda = 1, lower.limits = -2, upper.limits = 20)": (
        "gaussian",
        fewest.Lasso(1, bounds=(-2, 20)),
    ),
    "glmnet(lambda = 3, weights = WEIGHTS, offset = OFFSET)": ("gaussian", fewest.Lasso(3)),
    "abess.LinearRegression(support_size=3)": ("gaussian", fewest.BestSubsetRegressor(3)),
    "abess.LinearRegression(support_size=3, alpha=0.1)": (
        "gaussian",
        fewest.BestSubsetRegressor(3, ridge=0.2 / N),
    ),
    "abess.LogisticRegression(support_size=2)": ("binomial", fewest.BestSubsetClassifier(2, ridge=0)),
    "abess.LinearRegression(support_size=2, group=[0, 0, 1, 1, 2, 2])": (
        "gaussian",
        fewest.BestSubsetRegressor(2, [0, 0, 1, 1, 2, 2]),
    ),
    "abess.LinearRegression(support_size=3, always_select=[0])": (
        "gaussian",
        fewest.BestSubsetRegressor(2, keep=[0]),
    ),
}


@pytest.mark.parametrize("call", RECORDED)
def test_recorded_answers(call):
    theirs = np.array(json.loads(Path(__file__).with_name("peer_answers.json").read_text())[call])
    (family, model), extras = RECORDED[call], (WEIGHTS, OFFSET) if "WEIGHTS" in call else ()
    ours = model.set_params(standardize=True).fit(X, RESPONSES[family], *extras).coef_.ravel()
    assert_allclose(ours, theirs, rtol=2e-3, atol=1e-5)
