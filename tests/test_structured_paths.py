"""Paths, selectors and linear operators under structured penalties."""

import numpy as np
import pytest
from models import Sample, by_feature, largest_strength
from scipy.fft import dct, idct
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from structures import NAMES, draw

import fewest
from fewest import penalties

NORMS = [name for name in NAMES if name not in ("power", "exclusive")]


@pytest.mark.parametrize("kind", ["squared", "logistic", "quantile"])
@pytest.mark.parametrize("name", NORMS)
def test_path_starts_where_the_penalty_first_gives_way(name, kind):
    sample, (penalty, _) = Sample.draw(kind, 0, 90, 12), draw(name, 12, 1.0)
    top = largest_strength(sample, penalty)
    costs = [
        penalty.value(by_feature(sample.fit(clone(penalty).set_params(alpha=alpha))))
        for alpha in (top, 0.98 * top)
    ]
    assert costs[0] <= 1e-9 < 1e-5 < costs[1]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.sampled(2)
def test_path_agrees_with_single_fits(name):
    sample, (penalty, _) = (
        Sample.draw(["squared", "poisson"][NAMES.index(name) % 2], 1, 50, 60),
        draw(name, 60, 1.0),
    )
    path = fewest.fit_path(sample.estimator(penalty), sample.X, sample.y, **sample.extras)
    assert {certificate.status for certificate in path.certificates} == {"optimal"}
    for place in (0, 30, 99):
        single = sample.fit(clone(penalty).set_params(alpha=path.grid[place])).certificate_
        assert path.certificates[place].lower_bound <= single.objective
        assert single.lower_bound <= path.certificates[place].objective


@pytest.mark.parametrize("name", ["sparse chain", "trend", "tree", "latent"])
def test_cross_validation_agrees_with_scikit_learn(name):
    sample, (penalty, _) = Sample.draw("squared", 2, 50, 45, uneven=False), draw(name, 45, 1.0)
    model = fewest.PathCV(sample.estimator(penalty, tol=1e-9), cv=3).fit(sample.X, sample.y)
    scores = cross_val_score(
        model.best_estimator_, sample.X, sample.y, cv=3, scoring="neg_mean_squared_error"
    )
    np.testing.assert_allclose(2 * model.scores_[:, model.best_index_], scores, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize(
    ("name", "kind", "ridge"),
    [(name, "squared", ridge) for name in NAMES for ridge in (0, 0.3)]
    + [(name, "multi-task", 0) for name in ["chain", "grid", "trend", "tree", "overlap", "latent"]],
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(name, kind, ridge):
    sample = Sample.draw(kind, 3, 24, 9, uneven=False)
    X, y = sample.X, sample.y
    estimator = sample.estimator(draw(name, 9, 0.15)[0], ridge=ridge, tol=1e-11, fit_intercept=False)
    model = fewest.PathIC(estimator, "aic", grid=[0.15]).fit(X, y)
    fitted = model.predict(X)
    freedom = (model.criteria_[0] - y.size * np.log(np.square(y - fitted).sum() / 48)) / 2
    # The fit depends on y only through its part in X's span.
    units = [
        np.outer(column, task).reshape(y.shape)
        for column in np.linalg.qr(X)[0].T
        for task in np.eye(y.size // 24)
    ]
    divergence = (
        sum(np.vdot(estimator.fit(X, y + 1e-4 * unit).predict(X) - fitted, unit) for unit in units) / 1e-4
    )
    assert freedom == pytest.approx(divergence, abs=0.02)


@pytest.mark.parametrize("select", [fewest.PathIC, fewest.PathCV])
@pytest.mark.parametrize("penalty", [penalties.Segments(8), penalties.Concave(penalties.Fused())], ids=repr)
def test_selectors_find_the_pieces(penalty, select):
    rng = np.random.default_rng(1)
    X, w = rng.standard_normal((100, 60)), np.repeat([0.0, 1, -1], 20)
    options = {"rule": "1se", "cv": 3} if select is fewest.PathCV else {}
    model = select(fewest.SparseRegressor(penalty), **options).fit(X, X @ w + 0.5 * rng.standard_normal(100))
    assert [len(piece) for piece in model.pieces_] == [20, 20, 20]


def test_sizes_of_a_tree_path():
    sample, parents = Sample.draw("squared", 0, 60, 15), (np.arange(15) - 1) // 2
    path = fewest.fit_path(sample.estimator(penalties.TreeTopK(99, parents)), sample.X, sample.y)
    assert np.diff(path.coefs.indptr).tolist() == path.grid.tolist() == list(range(16))
    assert (np.diff([certificate.objective for certificate in path.certificates]) < 0).all()
    assert path.certificates[0].status == path.certificates[-1].status == "optimal"


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", ["squared", "hinge", "multi-task"])
@pytest.mark.parametrize(
    "penalty",
    [
        penalties.L1(0.1),
        penalties.MCP(0.3),
        penalties.TopK(2),
        penalties.Fused(0.1),
        penalties.Segments(2),
        draw("tree", 45, 0.1)[0],
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_operator_is_the_same_as_its_matrix(penalty, kind, standardize):
    sample = Sample.draw(kind, 0, 50, 45)
    operator = LinearOperator(sample.X.shape, sample.X.dot, sample.X.T.dot)
    model, expected = (sample.fit(penalty, X, standardize=standardize) for X in (operator, sample.X))
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=1e-5)
    np.testing.assert_allclose(model.predict(operator), model.predict(sample.X))


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_operator_in_cross_validation(scoring):
    sample = Sample.draw("squared")
    model, expected = (
        fewest.PathCV(fewest.FusedLasso(), 3, scoring=scoring).fit(X, sample.y)
        for X in (aslinearoperator(sample.X), sample.X)
    )
    np.testing.assert_allclose(model.scores_, expected.scores_, atol=1e-4)


@pytest.mark.parametrize("name", ["L1", "Fused", "Tree", "TreeTopK", "TopK"])
def test_compressed_sensing(name):
    rng, count = np.random.default_rng(0), 4096
    chosen, signs, parents = (
        rng.choice(count, 700, replace=False),
        rng.choice([-1, 1], count),
        (np.arange(count) - 1) // 2,
    )
    operator = LinearOperator(
        (700, count),
        lambda w: dct(signs * w, norm="ortho")[chosen],
        lambda v: signs * idct(np.bincount(chosen, v, count), norm="ortho"),
    )
    w = (
        np.repeat(rng.normal(size=8), 512)
        if name == "Fused"
        else (np.arange(count) < 30) * rng.uniform(1, 2, count)
    )
    penalty = getattr(penalties, name)(30 if "Top" in name else 1e-7, *[parents] * ("Tree" in name))
    model = fewest.SparseRegressor(penalty, fit_intercept=False).fit(operator, operator @ w)
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.coef_, w, atol=0.02)


def test_faulty_operators_are_refused():
    X, y = Sample.draw("squared").X, np.arange(40.0)
    for operator, message in [
        (LinearOperator(X.shape, X.dot), "rmatvec"),
        (LinearOperator(X.shape, X.dot, (2 * X.T).dot), "not the transpose"),
        (aslinearoperator(X * np.nan), "NaN"),
        (aslinearoperator(X * 1j), "real"),
    ]:
        with pytest.raises(ValueError, match=message):
            fewest.Lasso().fit(operator, y)
