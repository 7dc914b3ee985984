"""The generators' population risks against large samples, and the metrics of a support."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from fewest import datasets, metrics


def close_to_mean(value, draws):
    return abs(value - draws.mean()) < 4 * draws.std() / np.sqrt(len(draws))


def nearby(sample, scale=1.0):
    noise = np.random.default_rng(1).normal(0, 0.4, len(sample.coef))
    return SimpleNamespace(coef_=scale * (sample.coef + noise), intercept_=0.3 * scale)


@pytest.mark.parametrize(
    "options", [{}, {"correlation": 0.8, "noise": 2}, {"bounded": True, "correlation": 0.5, "tail": 0.2}]
)
def test_linear_risk(options):
    sample = datasets.make_sparse_regression(200_000, 8, 3, random_state=0, **options)
    model = nearby(sample)
    residuals = sample.X @ model.coef_ + model.intercept_ - sample.y
    assert close_to_mean(sample.population.risk(model), residuals**2 / 2)
    assert close_to_mean(sample.population.gradient(model)[2], residuals * sample.X[:, 2])
    assert sample.X.std(axis=0) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("scale", [0, 1, 200])
@pytest.mark.parametrize(
    "sample",
    [
        lambda: datasets.make_sparse_classification(200_000, 8, 3, correlation=0.6, random_state=0),
        lambda: datasets.make_sparse_classification(200_000, 8, 3, signal=30, random_state=0),
        lambda: datasets.make_sparse_classification(200_000, 8, 0, random_state=0),
        lambda: datasets.make_fused_signs(200_000, 10, random_state=0),
    ],
)
def test_classification_risk_and_error(sample, scale):
    sample = sample()
    model = nearby(sample, scale)
    predictor = sample.X @ model.coef_ + model.intercept_
    losses = np.logaddexp(0, -sample.y * predictor)
    assert (
        close_to_mean(sample.population.risk(model), losses)
        if scale
        else sample.population.risk(model) == pytest.approx(np.log(2))
    )
    assert close_to_mean(sample.population.error(model), (predictor > 0) != (sample.y > 0))


def test_probit_error_is_an_angle():
    sample = datasets.make_fused_signs(1, 100, noise=0.5, random_state=0)
    for w in (sample.coef, nearby(sample).coef_):
        cosine = w @ sample.coef / np.linalg.norm(w) / np.sqrt(sample.coef @ sample.coef + 0.25)
        assert sample.population.error(w) == pytest.approx(np.arccos(cosine) / np.pi, rel=1e-7)


def test_excess_risk_is_over_the_best_model_of_its_size():
    population = datasets.LinearPopulation(coef=np.array([3.0, -2, 1]))
    assert population.excess_risk([3, 0, 0]) == 2.5
    assert population.excess_risk([3, 0, 0], 2) == 2
    logistic = datasets.make_sparse_classification(1, 5, 2, random_state=0)
    assert min(logistic.population.excess_risk(factor * logistic.coef) for factor in (0.5, 0.99, 1.01, 2)) > 0


def test_structures_of_the_generators():
    fused = datasets.make_fused_signs(random_state=0)
    assert (np.diff(fused.coef).nonzero()[0] + 1).tolist() == list(range(100, 800, 100))
    grouped = datasets.make_grouped_signal(random_state=0)
    assert np.bincount(np.bincount(grouped.groups, grouped.coef != 0).astype(int)).tolist() == [
        115,
        *[0] * 7,
        13,
    ]
    bumps = datasets.make_gaussian_bumps(51, noise=0)
    assert bumps.X[:, 3] == pytest.approx(stats.norm.pdf(np.arange(51), 30, 2))
    assert len(np.unique(datasets.make_rectangles(32, 1, random_state=0))) == 2
    first, second = (datasets.make_sparse_regression(n, 20, 4, random_state=5).coef for n in (3, 30))
    assert (first == second).all()
    assert np.count_nonzero(first) == 4


def test_support_metrics():
    assert metrics.support_recovery([1, 0, 2, 0, 3], [0.1, 4, 0, 0, 0]) == (0.5, 1 / 3, 0.4, False)
    assert metrics.support_recovery(np.zeros(3), np.zeros((2, 3))) == (1, 1, 1, True)
    assert metrics.parsimony_ratio(SimpleNamespace(coef_=np.array([[1, 0, 0, 0], [0, 0, 2, 0]]))) == 0.5
    assert metrics.parsimony_ratio(np.ones(1152, bool), 4096) == 0.28125
    for truth, found in (([0, 1], [1, 0, 1]), ([0, 3, 5], [1, 4, 7])):
        with pytest.raises(ValueError, match="masks, not indices"):
            metrics.support_recovery(truth, found)
