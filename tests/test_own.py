"""A caller's own penalty, loss and function."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from models import KINDS, Sample, by_feature
from scipy.optimize import minimize, rosen, rosen_der
from sklearn.model_selection import GridSearchCV
from structures import NAMES, draw

import fewest
from fewest import penalties


@dataclass(frozen=True)
class Soft:
    alpha: float = 0.1

    def value(self, w):
        return self.alpha * np.linalg.norm(w.reshape(len(w), -1), axis=1).sum()

    def prox(self, v, step):
        lengths = np.linalg.norm(v.reshape(len(v), -1), axis=1)
        return (v.T * np.maximum(1 - step * self.alpha / np.maximum(lengths, 1e-300), 0)).T


class Largest(penalties.Penalty):
    strength = "k"

    def __init__(self, k):
        self.k = k

    def value(self, w):
        return 0 if np.count_nonzero(w) <= self.k else np.inf

    def prox(self, v, step=1.0):
        v[np.argsort(-np.abs(v))[self.k :]] = 0
        return v


class Simplex:
    def value(self, w):
        return 0.0 if w.min() >= 0 and abs(w.sum() - 1) < 1e-9 else np.inf

    def prox(self, v, step):
        return np.maximum(v - ((np.sort(v)[::-1].cumsum() - 1) / np.arange(1, len(v) + 1)).max(), 0)


class OwnLoss:
    def __init__(self, value, gradient):
        self.value, self.gradient = value, gradient


LOSSES = {
    "squared": OwnLoss(lambda y, eta: (y - eta) ** 2 / 2, lambda y, eta: eta - y),
    "poisson": OwnLoss(lambda y, eta: np.exp(eta) - y * eta, lambda y, eta: np.exp(eta) - y),
    "logistic": OwnLoss(lambda y, eta: np.logaddexp(0, -y * eta), lambda y, eta: -y / (1 + np.exp(y * eta))),
    "3-class squared_hinge": OwnLoss(
        lambda y, eta: np.maximum(1 - y * eta, 0) ** 2, lambda y, eta: -2 * y * np.maximum(1 - y * eta, 0)
    ),
}


@pytest.mark.parametrize("options", [{}, {"keep": [4], "ridge": 0.1}, {"bounds": (0, 0.5)}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_own_penalty_matches_the_built_in_one(kind, options):
    sample = Sample.draw(kind)
    model, expected = sample.fit(Soft(), **options), sample.fit(penalties.L1(0.1), **options)
    assert (model.certificate_.status, model.certificate_.lower_bound) == ("unproved", -np.inf)
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, abs=1e-5)
    np.testing.assert_array_equal(model.support_, expected.support_)


@pytest.mark.parametrize("solver", ["auto", "admm", "primal_dual"])
def test_own_constraint_with_no_strength(solver):
    sample = Sample.draw("squared")
    model = sample.fit(Simplex(), solver=solver)
    assert Simplex().value(model.coef_) == 0
    assert model.certificate_.objective == pytest.approx(
        sample.minimum(constraints=lambda w: [w >= 0, cp.sum(w) == 1]), abs=1e-6
    )
    with pytest.raises(ValueError, match="alpha or k"):
        fewest.fit_path(sample.estimator(Simplex()), sample.X, sample.y)


@pytest.mark.parametrize("select", [fewest.PathCV, fewest.PathIC])
def test_own_penalty_in_selectors(select):
    sample = Sample.draw("squared", n=80, uneven=False)
    model, expected = (
        select(sample.estimator(penalty)).fit(sample.X, sample.y) for penalty in (Soft(), penalties.L1())
    )
    assert model.alpha_ == pytest.approx(expected.alpha_, rel=1e-5)
    assert model.best_estimator_.penalty == Soft(model.alpha_)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-3)
    model = select(sample.estimator(Largest(8))).fit(sample.X, sample.y)
    assert model.support_.sum() == model.k_ < 8


def test_own_penalty_in_a_grid_search():
    sample = Sample.draw("squared", uneven=False)
    search = GridSearchCV(sample.estimator(Soft()), {"penalty__alpha": [100, 0.1]}).fit(sample.X, sample.y)
    assert search.best_estimator_.penalty == Soft(0.1)


def test_a_subclass_that_changes_the_prox_is_followed():
    class Positive(penalties.L1):
        def prox(self, v, step=1.0):
            return np.maximum(super().prox(v, step), 0)

    sample = Sample.draw("squared")
    assert sample.fit(penalties.L1(0.01)).coef_.min() < 0
    np.testing.assert_allclose(
        sample.fit(Positive(0.01)).coef_, sample.fit(penalties.L1(0.01), bounds=(0, None)).coef_, atol=1e-4
    )


@pytest.mark.parametrize(
    "penalty",
    [
        penalties.L1(0.05),
        penalties.MCP(0.1, 30),
        penalties.TopK(2),
        penalties.Fused(0.05),
        penalties.Segments(2),
        Soft(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("kind", LOSSES)
def test_own_loss_matches_the_built_in_one(kind, penalty):
    sample = Sample.draw(kind, n=80)
    model = sample.estimator(penalty).set_params(loss=LOSSES[kind]).fit(sample.X, sample.y, **sample.extras)
    expected = sample.fit(penalty)
    assert (model.certificate_.status, model.certificate_.lower_bound) == ("unproved", -np.inf)
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, abs=1e-6)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-3)


@pytest.mark.parametrize("select", [fewest.PathCV, fewest.PathIC])
@pytest.mark.parametrize("penalty", [penalties.L1(), penalties.Fused(l1_ratio=0.5)], ids=repr)
def test_own_loss_in_selectors(select, penalty):
    sample = Sample.draw("logistic", n=150, uneven=False)
    model, expected = (
        select(fewest.SparseClassifier(penalty, loss=loss)).fit(sample.X, sample.y)
        for loss in (LOSSES["logistic"], "logistic")
    )
    assert model.alpha_ == pytest.approx(expected.alpha_, rel=1e-5)
    np.testing.assert_array_equal(model.predict(sample.X), expected.predict(sample.X))


@pytest.mark.parametrize("penalty", [penalties.L1(0.01), penalties.Fused(0.01), penalties.TopK(3)], ids=repr)
def test_a_loss_that_is_not_convex_ignores_outliers(penalty):
    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((200, 6)), np.array([1.0, 1, 1, 0, 0, 0])
    y = X @ w + 0.1 * rng.standard_normal(200) + 50 * (rng.random(200) < 0.2)
    cauchy = OwnLoss(
        lambda y, eta: np.log1p((y - eta) ** 2), lambda y, eta: 2 * (eta - y) / (1 + (y - eta) ** 2)
    )
    np.testing.assert_allclose(fewest.SparseRegressor(penalty, loss=cauchy).fit(X, y).coef_, w, atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": OwnLoss(lambda y, eta: (y - eta) ** 2, lambda y, eta: eta - y)}, "not the derivative"),
        ({"loss": OwnLoss(lambda y, eta: (y - eta) ** 2 / 2, lambda y, eta: y - eta)}, "OwnLoss"),
        ({"loss": OwnLoss(lambda y, eta: np.mean((y - eta) ** 2), lambda y, eta: eta - y)}, "for each row"),
        ({"loss": OwnLoss(lambda y, eta: -y * eta, lambda y, eta: -y)}, "no least value"),
        (
            {"penalty": type("Short", (Soft,), {"prox": lambda self, v, step: v[1:]})()},
            "Short.prox must return the shape",
        ),
        (
            {"penalty": type("Lost", (Soft,), {"prox": lambda self, v, step: v * np.nan})()},
            "Lost.prox returned NaN",
        ),
        (
            {"penalty": type("Many", (Soft,), {"value": lambda self, w: w})()},
            "Many.value must return one number",
        ),
        ({"penalty": Soft}, "penalty must be"),
    ],
)
def test_faulty_objects_are_named(options, message):
    sample = Sample.draw("squared")
    with pytest.raises(ValueError, match=message):
        fewest.SparseRegressor(**options).fit(sample.X, sample.y)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.sampled(2)
def test_minimize_agrees_with_a_fit(name):
    sample, (penalty, _) = Sample.draw("squared", uneven=False), draw(name, 9, 0.2)

    def least_squares(w):
        residuals = sample.X @ w - sample.y
        return residuals @ residuals / 80, residuals @ sample.X / 40

    found, model = (
        fewest.minimize(least_squares, np.ones(9), penalty),
        sample.fit(penalty, fit_intercept=False),
    )
    assert found.certificate.status == "unproved"
    assert found.certificate.objective == pytest.approx(model.certificate_.objective, rel=1e-6)
    np.testing.assert_allclose(found, by_feature(model)[:, 0], atol=1e-4)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_minimize_on_a_function_that_is_not_convex(scale):
    found = fewest.minimize(
        lambda x: (scale * rosen(x), scale * rosen_der(x)), [-1.2, 1], penalties.L1(0.5 * scale)
    )
    expected = minimize(lambda x: rosen(x) + 0.5 * x.sum(), [1, 1], method="Nelder-Mead", tol=1e-12)
    np.testing.assert_allclose(found.x, expected.x, atol=1e-3)


def test_minimize_keeps_to_the_domain_and_the_constraint():
    def barrier(x):
        return np.sum([5, 0.1, 2] * x - np.log(x)), [5, 0.1, 2] - 1 / x

    np.testing.assert_allclose(
        fewest.minimize(barrier, [9, 9, 9], penalties.L1(1)).x, 1 / np.array([6, 1.1, 3]), atol=1e-4
    )
    target = np.array([3.0, -1, 0.5, 2])
    found = fewest.minimize(
        lambda x: (np.sum((x - target) ** 2), 2 * (x - target)), target, penalties.TopK(1), keep=[2]
    )
    np.testing.assert_allclose(found.x, [3, 0, 0.5, 0], atol=1e-6)
    assert fewest.minimize(barrier, [9, 9, 9], penalties.L1(1), max_iter=2).certificate.status == "stopped"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x @ x, "a number and a gradient"),
        (lambda x: (np.nan, x), "NaN or infinity at start"),
        (lambda x: (x @ x, -2 * x), "gradient's sign"),
        (lambda x: (-(x @ x), -2 * x), "no minimum"),
    ],
)
def test_minimize_names_a_faulty_function(function, message):
    with pytest.raises(ValueError, match=message):
        fewest.minimize(function, np.ones(3), penalties.L1(0.1))


@pytest.mark.parametrize("start", [0, 30, 300])
def test_minimize_does_not_depend_on_a_steep_start(start):
    found = fewest.minimize(
        lambda x: (np.sum(np.exp(x) - 3 * x), np.exp(x) - 3), [start, 1, 0], penalties.L1(0.1)
    )
    np.testing.assert_allclose(found.x, np.log(2.9), atol=1e-5)


def test_minimize_reaches_a_minimum_of_zero():
    for target in (0, 2):
        found = fewest.minimize(
            lambda x, t=target: (np.sum((x - t) ** 2), 2 * (x - t)), [5.0, -3], penalties.L1(0)
        )
        assert found.certificate.status == "unproved"
        np.testing.assert_allclose(found.x, target, atol=1e-9)


class Ball:
    strength = "radius"

    def __init__(self, radius):
        self.radius = radius

    def value(self, w):
        return 0.0 if np.linalg.norm(w) <= self.radius else np.inf

    def prox(self, v, step):
        return v * min(1, self.radius / max(np.linalg.norm(v), 1e-300))


def test_a_ball_that_rounding_oversteps():
    sample = Sample.draw("squared", uneven=False)
    for radius in np.arange(0.1, 1.5, 0.2):
        best = sample.minimum(constraints=lambda w, radius=radius: [cp.norm(w) <= radius])
        assert sample.fit(Ball(radius)).certificate_.objective == pytest.approx(best, abs=1e-6)
    model = fewest.PathCV(sample.estimator(Ball(1)), rule="1se", grid=[0.01, 50, 100, 200]).fit(
        sample.X, sample.X.sum(axis=1) + sample.y
    )
    assert model.radius_ == 50


def test_own_penalty_on_unscaled_columns():
    sample = Sample.draw("squared", uneven=False)
    X = sample.X.cumsum(axis=1) * np.geomspace(1, 1e4, 9)
    model, expected = sample.fit(Soft(), X), sample.fit(penalties.L1(0.1), X)
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=1e-6)


def test_a_value_that_disagrees_with_its_prox_is_named():
    forgetful = type("Forgetful", (Soft,), {"value": lambda self, w: np.abs(w).sum()})()
    with pytest.raises(ValueError, match="value and prox disagree"):
        Sample.draw("squared").fit(forgetful)


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_a_criterion_ignores_the_scale_of_an_own_loss(kind):
    sample, loss = Sample.draw(kind, n=150, uneven=False), LOSSES[kind]
    scaled = OwnLoss(lambda y, eta: 50 * loss.value(y, eta), lambda y, eta: 50 * loss.gradient(y, eta))
    model, expected = (
        fewest.PathIC(sample.estimator().set_params(loss=own)).fit(sample.X, sample.y)
        for own in (scaled, kind)
    )
    assert model.best_index_ == expected.best_index_ > 0
    assert model.estimator.set_params(loss__value=None).loss.value is None is not scaled.value
