"""Non-convex fits are stationary."""

import cvxpy as cp
import numpy as np
import pytest
from models import KINDS, Sample, by_feature, formula
from scipy import sparse

import fewest
from fewest.penalties import L0, MCP, SCAD, CappedL1, LogSum, Lq

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
PENALTIES = [L0(0.02), Lq(0.04), LogSum(0.05, 0.5), CappedL1(0.08, 0.3), MCP(0.08), SCAD(0.08)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.sampled(5)
def test_fit_minimises_the_convex_problem_that_touches_it(kind, penalty, constrained):
    """A concave penalty lies under its tangent, and a point is stationary just when it minimises that."""
    p = 140 if constrained else 10
    sample = Sample.draw(kind, n=50, p=p)
    options = {"bounds": (0, 0.8), "keep": [3]} if constrained else {}
    model = sample.fit(penalty, sparse.csr_array(sample.X) if constrained else None, ridge=0.01, **options)
    w, counted = by_feature(model), np.arange(p) != (3 if constrained else -1)
    t = np.linalg.norm(w, axis=1)
    slopes = np.minimum((formula(penalty, t + 1e-8) - formula(penalty, t)) / 1e-8, 50) * counted

    def tangent(w):
        return slopes.clip(0) @ cp.norm(w, 2, axis=1) + 0.005 * cp.sum_squares(w)

    loss = sample.loss_at(model.coef_, model.intercept_)
    best = sample.minimum(tangent, lambda w: [w >= 0, w <= 0.8] * constrained)
    assert loss + tangent(cp.Constant(w)).value <= best + 5e-6
    assert model.support_.any()
    assert model.certificate_.status == "local"
    assert model.certificate_.objective == pytest.approx(
        loss + formula(penalty, t) @ counted + 0.005 * (t @ t)
    )


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_no_single_coefficient_can_improve_least_squares_along_a_path(penalty):
    sample = Sample.draw("squared", n=50, p=200)
    X, y, moves = sample.X - sample.X.mean(axis=0), sample.y, np.linspace(-4, 4, 401)[:, None]
    path = fewest.fit_path(fewest.SparseRegressor(penalty), X, y)
    for alpha, w, b in list(zip(path.grid, path.coefs.toarray(), path.intercepts, strict=True))[::9]:
        own, steps = penalty.at(alpha), np.vstack([moves - w, 1e-4 * moves + 0 * w])
        changes = steps * (X.T @ (X @ w + b - y) / 50) + steps**2 * X.var(axis=0) / 2
        assert (changes + formula(own, np.abs(w + steps)) - formula(own, np.abs(w))).min() > -1e-7
