"""Models to fit both in memory and outside it, and the comparison of the two."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fewest
from fewest import penalties

LINEAR = {
    "subset": lambda p: fewest.BestSubsetRegressor(4),
    "lasso": lambda p: fewest.Lasso(0.1),
    "logistic": lambda p: fewest.SparseClassifier(penalties.L1(0.03)),
    "group": lambda p: fewest.GroupLasso(0.1, np.arange(p) % (p // 3)),
    "fused": lambda p: fewest.FusedLasso(0.3, l1_ratio=0.5),
}
OTHERS = {
    **LINEAR,
    "logistic subset": lambda p: fewest.BestSubsetClassifier(3),
    "open size": lambda p: fewest.BestSubsetRegressor(),
    "group subset": lambda p: fewest.BestSubsetRegressor(2, np.arange(p) % (p // 3)),
    "exact": lambda p: fewest.BestSubsetRegressor(2, solver="exact"),
    "no intercept": lambda p: fewest.ElasticNet(0.2, fit_intercept=False, standardize=True),
    "bounded refit": lambda p: fewest.Lasso(0.2, bounds=(0, None), keep=[0], refit=True),
    "huber MCP": lambda p: fewest.SparseRegressor(penalties.MCP(0.3), loss="huber"),
    "tree": lambda p: fewest.SparseRegressor(penalties.Tree(0.05, (np.arange(p) - 1) // 2)),
    "segments": lambda p: fewest.SparseRegressor(penalties.Segments(4)),
    "guided": lambda p: fewest.GraphGuidedClassifier(0.05, 0.42, ridge=0.1),
}


def table(shape, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    X[:, 1:] += 0.5 * X[:, :-1]
    return X + 2, X[:, 3:7] @ [1.5, 1.5, -1, -1] + rng.standard_normal(len(X))


def target(model, y):
    return y > 0 if "Classifier" in repr(model) else y


def assert_same_fit(found, expected):
    assert_array_equal(found.support_, expected.support_)
    assert_allclose(found.coef_, expected.coef_, atol=2e-5)
    assert_allclose(found.intercept_, expected.intercept_, atol=2e-4)
    ours, theirs = found.certificate_, expected.certificate_
    assert ours.status == theirs.status
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-7)
    assert ours.lower_bound == pytest.approx(theirs.lower_bound, abs=5e-6)
    assert ours.lower_bound <= theirs.objective + 1e-12
