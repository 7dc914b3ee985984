"""Best subsets under every loss, with bounds, against brute force."""

from itertools import combinations

import numpy as np
import pytest
from models import KINDS, Sample
from oracles import Objective, simulate
from scipy import sparse
from scipy.optimize import nnls

import fewest
from fewest.penalties import L1, TopK

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", ["plain", "bounds and keep", "groups"])
def test_every_loss_finds_the_best_pair(kind, case):
    labels = np.array([0, 1, 2, 0, 3, 1, 1]) if case == "groups" else np.arange(5)
    sample, bounded = Sample.draw(kind, n=45, p=len(labels)), case == "bounds and keep"
    options = {"bounds": (0, 1), "keep": [4]} if bounded else {}

    def least(chosen):
        out = np.isin(labels, [*chosen, *options.get("keep", [])], invert=True)
        return sample.minimum(constraints=lambda w: [w[out] == 0] + [w >= 0, w <= 1] * bounded)

    best = min(map(least, combinations(range(4 if case != "plain" else 5), 2)))
    for X in (sample.X, sparse.csr_array(sample.X)):
        model = sample.fit(TopK(2, labels), X, solver="exchange", **options)
        assert model.certificate_.objective == pytest.approx(best, abs=1e-5)
        assert model.certificate_.objective == pytest.approx(sample.loss_at(model.coef_, model.intercept_))
        assert model.certificate_.lower_bound <= best + 2e-8


@pytest.mark.parametrize("seed", range(6))
def test_non_negative_subset_on_positive_correlated_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((60, 1)) + 0.2 * rng.random((60, 12))
    y = X[:, :6] @ rng.random(6) + 0.05 * rng.normal(size=60)
    model = fewest.BestSubsetRegressor(4, bounds=(0, None), fit_intercept=False).fit(X, y)
    best = min(nnls(X[:, chosen], y)[1] for chosen in combinations(range(12), 4)) ** 2 / 120
    assert (model.coef_ > 0).sum() == model.support_.sum() == 4
    assert model.certificate_.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_path_matches_brute_force(loss):
    X, y = simulate(1, loss, p=9, correlation=0.8)
    preset = fewest.BestSubsetRegressor if loss == "squared" else fewest.BestSubsetClassifier
    path = fewest.fit_path(preset(9, solver="exchange"), X, y)
    for k, certificate in enumerate(path.certificates):
        assert certificate.objective == pytest.approx(Objective(loss, X, y).brute_force(k), rel=1e-6)
    assert path.certificates[0].status == path.certificates[-1].status == "optimal"


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_wide_table_with_outliers(loss):
    X, y = simulate(0, n=150, p=1500, k=4, noise=0.3)
    truth = fewest.BestSubsetRegressor(4).fit(X, y).support_
    y[:8] += 60
    assert (fewest.BestSubsetRegressor(4, loss=loss).fit(X, y).support_ == truth).all()


def test_repeated_column_takes_one_place():
    sample = Sample.draw("multinomial", p=4, uneven=False)
    model = sample.fit(TopK(3), np.tile(sample.X, 2), ridge=1.0)
    assert len(set(np.flatnonzero(model.support_) % 4)) == 3


@pytest.mark.parametrize("kind", ["huber", "poisson", "squared_hinge"])
@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_the_search_takes_other_smooth_losses(kind, ridge):
    sample = Sample.draw(kind, n=80, p=6)
    if kind == "huber":
        sample.y = sample.y / 3
    model = sample.fit(TopK(2), solver="search", ridge=ridge)
    fits = (
        sample.fit(L1(0), sample.X[:, pair], ridge=ridge, tol=1e-10) for pair in combinations(range(6), 2)
    )
    best = min(one.certificate_.objective for one in fits)
    assert model.certificate_.objective == pytest.approx(best, abs=1e-8)
    whole = sample.fit(L1(0), ridge=ridge).certificate_.objective
    assert whole - 0.01 <= model.certificate_.lower_bound <= best + 1e-10
