"""`partial_fit` and the stochastic solvers, against batch fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from backends import BACKENDS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.base import clone
from sklearn.linear_model import Lasso

import fewest
from fewest import penalties as P
from fewest.solvers import SGD

Regressor, Classifier = fewest.SparseRegressor, fewest.SparseClassifier


def table(n_rows=300, count=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, count))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X + 3, X[:, 3:7] @ [1, 1, -0.7, -0.7], rng


def stream(model, size, X, y, *others, **keywords):
    for top in range(0, len(y), size):
        rows = slice(top, top + size)
        named = {name: one[rows] for name, one in zip(("sample_weight", "offset"), others, strict=False)}
        model.partial_fit(X[rows], y[rows], **named, **keywords)
    return model


def assert_same_fit(found, expected, atol=1e-6):
    assert_allclose(found.coef_, expected.coef_, atol=atol)
    assert_allclose(found.intercept_, expected.intercept_, atol=20 * atol)
    assert found.certificate_.status == expected.certificate_.status
    assert found.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=1e-8)
    assert found.certificate_.lower_bound == pytest.approx(expected.certificate_.lower_bound, abs=1e-6)


EXACT = [
    fewest.Lasso(0.05),
    fewest.ElasticNet(0.05, standardize=True, fit_intercept=False),
    fewest.BestSubsetRegressor(3, ridge="auto"),
    fewest.BestSubsetRegressor(),
    fewest.BestSubsetRegressor(2, solver="exact"),
    fewest.GroupLasso(0.1, np.arange(12) // 3, refit=True),
    fewest.FusedLasso(0.1, l1_ratio=0.3),
    Regressor(P.Adaptive(P.L1(0.02)), bounds=(-0.5, None), keep=[0]),
]


@pytest.mark.parametrize("size", [7, 100])
@pytest.mark.parametrize("model", EXACT, ids=repr)
def test_squared_loss_equals_the_batch_fit(model, size):
    X, predictor, rng = table()
    arguments = X, predictor + rng.standard_normal(300), 1.0 + rng.integers(0, 3, 300), X[:, 0] / 2
    arguments[2][14:21] = 0
    model = clone(model).set_params(tol=1e-10)
    assert_same_fit(stream(clone(model), size, *arguments), model.fit(*arguments))


def test_row_by_row_against_scikit_learn():
    X, predictor, rng = table(40, 30)
    y, model = predictor + rng.standard_normal(40), fewest.Lasso(0.1, tol=1e-12)
    for count in range(1, 41):
        model.partial_fit(X[count - 1 : count], y[count - 1 : count])
        expected = Lasso(0.1, tol=1e-13, max_iter=10**6).fit(X[:count], y[:count])
        assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


def test_sparse_batches_tasks_and_distant_columns():
    X, predictor, rng = table()
    X[:, 0], X[:, 1], X[:100, 2] = 5, X[:, 3], 0
    y = np.column_stack([predictor, X[:, 8]]) + rng.standard_normal((300, 2))
    model = fewest.ElasticNet(0.05, tol=1e-12)
    assert_same_fit(stream(clone(model), 50, sparse.csr_array(X), y), model.fit(X, y))
    X, y = X.round(2), y.round(2)
    far = stream(clone(model), 50, 100 * X + 2.0**40, 100 * y + 2.0**40)
    assert_allclose(far.coef_, model.fit((100 * X).round(), (100 * y).round()).coef_, atol=1e-6)


@pytest.mark.parametrize("size", [1, 60])
def test_forgetting_is_a_batch_fit_with_falling_weights(size):
    X, predictor, rng = table(120)
    y, model = predictor + rng.standard_normal(120), fewest.Lasso(0.05, standardize=True, tol=1e-10)
    assert_same_fit(
        stream(clone(model), size, X, y, forgetting=0.02), model.fit(X, y, 0.98 ** np.arange(119, -1, -1))
    )


def test_a_column_that_falls_silent_is_forgotten():
    X, predictor, _ = table(6000)
    X[100:, 0] = 1.0
    model = stream(fewest.Lasso(0.01), 100, X, predictor, forgetting=0.2)
    assert model.coef_[0] == 0


@pytest.mark.parametrize(
    "model", [fewest.Lasso(0.05), Classifier(), fewest.BestSubsetClassifier(2)], ids=repr
)
def test_forgetting_follows_a_change(model):
    X, _, rng = table(16_000)
    y = np.where(np.arange(16_000) < 12_000, X[:, 0] - X[:, 1], X[:, 8] - X[:, 9]) * 2 + rng.standard_normal(
        16_000
    )
    model = stream(clone(model), 500, X, y if isinstance(model, fewest.Lasso) else y > 0, forgetting=2e-3)
    sizes = np.abs(model.coef_.ravel())
    assert sizes[[8, 9]].min() > 1 > 5 * sizes[[0, 1]].max()


@pytest.mark.parametrize(
    "model", [fewest.Lasso(0.05), Classifier(), fewest.GraphGuidedClassifier()], ids=repr
)
def test_memory_does_not_grow_and_a_saved_model_goes_on(model, tmp_path):
    X, predictor, rng = table(3000)
    y = predictor + rng.standard_normal(3000)
    y = y if isinstance(model, fewest.Lasso) else y > 0
    model = stream(clone(model), 100, X[:300], y[:300])
    fewest.save(model, tmp_path / "model.json")
    before = len(pickle.dumps(model._stream))
    for one in (model, loaded := fewest.load(tmp_path / "model.json")):
        stream(one, 100, X[300:], y[300:])
    assert len(pickle.dumps(model._stream)) < 1.1 * before
    assert_allclose(loaded.coef_, model.coef_, atol=1e-9)


def test_a_saved_summary_holds_none_of_the_rows(tmp_path):
    X, y, _ = table()
    fewest.save(model := stream(fewest.Lasso(), 299, X, y), tmp_path / "model.json")
    saved = fewest.load(tmp_path / "model.json")._stream
    assert_array_equal(model._stream.shift[:12], X[-1])
    assert_allclose(saved.shift[:12], X.mean(axis=0))
    assert_array_equal(saved.factor, np.triu(saved.factor))


def test_later_batches_may_bring_new_levels_and_another_order():
    X, predictor, rng = table(3000)
    town = np.where(np.arange(3000) < 100, "a", rng.choice(["a", "b", "c"], 3000, p=[0.6, 0.2, 0.2]))
    town[:20] = "b"
    data = pd.DataFrame(X, columns=list("abcdefghijkl")).assign(town=town)[["a", "town", *"bcdefghijkl"]]
    y = predictor + 2 * (town == "c") + rng.standard_normal(3000)
    for model, atol in ((fewest.Lasso(0.02, tol=1e-12), 1e-7), (fewest.Lasso(0.02, loss="huber"), 0.15)):
        online = clone(model).partial_fit(data[:100], y[:100])
        stream(online, 500, data[100:].iloc[:, ::-1], y[100:])
        assert_array_equal(online.coef_names_, model.fit(data, y).coef_names_)
        assert_allclose(online.coef_, model.coef_, atol=atol)


GRAPH = np.column_stack([np.tile(np.arange(38), 2), np.r_[1:39, 2:40]])
STOCHASTIC = {
    "lasso": fewest.Lasso(0.05),
    "logistic": Classifier(P.L1(0.01)),
    "multinomial": Classifier(P.L1(0.01), standardize=True),
    "hinge": Classifier(P.L1(0.01), loss="hinge"),
    "quantile": Regressor(P.L1(0.02), loss="quantile"),
    "poisson": Regressor(P.L1L2(0.05), loss="poisson"),
    "group": Classifier(P.Group(0.01, np.arange(40) // 4)),
    "fused": fewest.FusedLasso(0.05, l1_ratio=0.3, ridge=0.1),
    "tree": Regressor(P.Tree(0.02, (np.arange(40) - 1) // 2)),
    "overlap": Regressor(P.Group(0.03, [list(range(first, first + 7)) for first in range(0, 34, 3)])),
    "guided": fewest.GraphGuidedClassifier(0.005, graph=GRAPH, l1_ratio=0.3),
    "bounded": fewest.Lasso(0.05, bounds=(0, None), fit_intercept=False, keep=[0]),
    "MCP": Regressor(P.MCP(0.1), standardize=True),
    "subset": fewest.BestSubsetRegressor(4),
    "logistic subset": fewest.BestSubsetClassifier(4),
    "segments": Regressor(P.Segments(4)),
}


def response(name, predictor, rng):
    noisy = predictor + rng.standard_normal(len(predictor))
    if name in ("poisson", "multinomial"):
        return rng.poisson(np.exp(predictor / 3)) if name == "poisson" else np.digitize(noisy, [-1, 1])
    return noisy > 0 if "Classifier" in repr(STOCHASTIC[name]) else noisy


def objective(model, X, y):
    """From the documented formulas."""
    coefs = np.atleast_2d(model.coef_)
    eta, signs = X @ coefs.T + model.intercept_, 2.0 * y - 1
    if len(coefs) > 1:
        losses = np.logaddexp.reduce(eta, axis=1) - eta[np.arange(len(y)), y]
    else:
        losses = {
            "squared": lambda eta: 0.5 * (y - eta) ** 2,
            "quantile": lambda eta: 0.5 * np.abs(y - eta),
            "poisson": lambda eta: np.exp(eta) - y * eta,
            "logistic": lambda eta: np.logaddexp(0, -signs * eta),
            "hinge": lambda eta: np.maximum(0, 1 - signs * eta),
        }[model.loss](eta[:, 0])
    w, ridge = (
        (coefs * (X.std(axis=0) if model.standardize else 1)).T,
        1 / len(y) if model.ridge == "auto" else model.ridge,
    )
    return (
        losses.mean()
        + ridge / 2 * np.vdot(w, w)
        + model._penalty()[0].value(w if len(coefs) > 1 else w[:, 0])
    )


@pytest.mark.parametrize("name", STOCHASTIC)
def test_three_passes_come_within_one_percent(name):
    X, predictor, rng = table(4000, 40)
    X = X - 3 * (name == "bounded")
    y, model = response(name, predictor, rng), STOCHASTIC[name]
    batch, online = clone(model).fit(X, y), clone(model).set_params(solver="sgd")
    for _ in range(3):
        stream(online, 800, X, y)
    assert objective(batch, X, y) == pytest.approx(batch.certificate_.objective)
    for found in (online, whole := clone(model).set_params(solver=SGD(3)).fit(X, y)):
        assert objective(found, X, y) <= 1.01 * batch.certificate_.objective
        assert found.certificate_.status == "unproved"
        assert (found.coef_ == 0).sum() >= 0.7 * (batch.coef_ == 0).sum()
    assert whole.certificate_.objective == pytest.approx(objective(whole, X, y))
    assert whole.certificate_.lower_bound <= batch.certificate_.objective


@pytest.mark.parametrize("name", ["logistic", "quantile", "poisson"])
def test_steps_tune_themselves_to_any_units_and_batch(name):
    X, predictor, rng = table(3000, 10)
    y = response(name, predictor, rng) * (1e6 if name == "quantile" else 1)
    X = X * np.logspace(-6, 6, 10) + 1e9 * (np.arange(10) == 9)
    model = clone(STOCHASTIC[name]).set_params(standardize=True)
    classes = {"classes": [0, 1]} if name == "logistic" else {}
    online = stream(clone(model), 1, X[:300], y[:300], **classes)
    for _ in range(3):
        stream(online, 150, X, y, np.full(3000, 1.0))
    assert objective(online, X, y) <= 1.01 * model.fit(X, y).certificate_.objective


def test_wide_sparse_least_squares_is_stochastic():
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 2500), density=0.02, rng=rng, format="csr")
    y = X[:, :10] @ np.full(10, 5.0) + rng.standard_normal(6000)
    model = fewest.Lasso(0.005)
    for _ in range(3):
        stream(model, 1000, X, y)
    assert model.certificate_.status == "unproved"
    found = 0.5 * np.mean((y - model.predict(X)) ** 2) + 0.005 * np.abs(model.coef_).sum()
    assert found <= 1.01 * fewest.Lasso(0.005).fit(X, y).certificate_.objective


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("name", ["lasso", "logistic", "multinomial", "poisson", "group", "fused", "tree"])
def test_svrg_proves_the_optimum(name, storage):
    X, predictor, rng = table(600, 40)
    X, y, weights = storage(X - 3), response(name, predictor, rng), rng.integers(0, 3, 600)
    expected = clone(STOCHASTIC[name]).fit(X, y, weights).certificate_
    found = clone(STOCHASTIC[name]).set_params(solver="svrg").fit(X, y, weights)
    assert found.certificate_.status == "optimal"
    assert found.certificate_.objective == pytest.approx(expected.objective, abs=3e-6)
    assert found.certificate_.lower_bound <= expected.objective
    assert found.n_iter_ < 150


@pytest.mark.parametrize("backend", ["memory map", "dask by columns", "array API"])
def test_on_partitioned_matrices(backend, tiny_blocks, tmp_path):
    tiny_blocks(block=100_000)
    X, predictor, rng = table(3000)
    y, stored = predictor + rng.standard_normal(3000), BACKENDS[backend](X, tmp_path)
    best = Classifier().fit(X, y > 0).certificate_.objective
    for solver in ("svrg", SGD(3)):
        assert (
            best - 1e-6
            <= Classifier(solver=solver, tol=1e-3).fit(stored, y > 0).certificate_.objective
            <= 1.01 * best
        )
    assert_same_fit(
        fewest.Lasso(0.1, tol=1e-10).partial_fit(stored, y), fewest.Lasso(0.1, tol=1e-10).fit(X, y)
    )


@pytest.mark.parametrize("model", [fewest.Lasso(0.05), Classifier()], ids=repr)
def test_a_refused_batch_changes_nothing(model):
    X, predictor, _ = table()
    y, model = predictor if isinstance(model, fewest.Lasso) else 1.0 * (predictor > 0), clone(model)
    before, gapped = pickle.dumps(model.partial_fit(X, y)), X.copy()
    gapped[17, 2] = np.nan
    for message, arguments, keywords in (
        ("NaN in column 2, row 17", (gapped, y), {}),
        ("NaN in column 2, row 1", (gapped[16:19], y[:3]), {}),
        ("11 features", (X[:, 1:], y), {}),
        ("offset with every batch", (X, y), {"offset": y}),
        ("below 1", (X, y), {"forgetting": 1}),
        ("columns|label 2.0", (X, np.column_stack([y, y]) if isinstance(model, fewest.Lasso) else y + 1), {}),
    ):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments, **keywords)
    assert pickle.dumps(model) == before


def test_what_cannot_be_learned_online_says_why():
    X, y, _ = table()
    for model in (fewest.Lasso().fit(X, y), fewest.BestSubsetClassifier(), fewest.SparseCox()):
        assert not hasattr(model, "partial_fit")
    assert not hasattr(fewest.Lasso().partial_fit(X, y).fit(X, y), "partial_fit")
    for model, message in (
        (Classifier(class_weight="balanced"), "as a dict"),
        (Classifier(refit=True), "refit=True needs all the rows"),
        (Classifier(solver="newton"), "stochastic steps"),
        (Classifier(P.Adaptive(P.L1())), "Adaptive"),
        (Classifier(P.LatentGroup(0.1, [range(8), range(5, 12)])), "LatentGroup"),
    ):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y > 0)
    with pytest.raises(ValueError, match="classes="):
        Classifier().partial_fit(X, y > 99)
    with pytest.raises(ValueError, match="LinearOperator"):
        fewest.Lasso().partial_fit(aslinearoperator(X), y)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"alpha": 5}, {"alpha": 0.01}),
        ({"alpha": 0.01}, {"alpha": 0.5}),
        ({"bounds": (0, 0.1)}, {"bounds": None}),
    ],
)
def test_a_change_of_penalty_between_batches(first, later):
    X, predictor, rng = table(4000)
    y, model = predictor + rng.standard_normal(4000), fewest.Lasso(0.05, solver="sgd").set_params(**first)
    stream(model.partial_fit(X, y).set_params(**later), 100, X[:600], y[:600])
    assert (
        objective(model, X, y) < 1.1 * clone(model).set_params(solver="auto").fit(X, y).certificate_.objective
    )


def test_tasks_are_matched_by_name():
    X, y, _ = table()
    tasks = pd.DataFrame({"up": y, "down": -y})
    model = fewest.Lasso(0.1).partial_fit(X, tasks).partial_fit(X, tasks[["down", "up"]])
    assert_same_fit(model, fewest.Lasso(0.1).fit(X, tasks), atol=1e-3)
    with pytest.raises(ValueError, match="but had"):
        model.partial_fit(X, tasks.rename(columns={"up": "other"}))


def test_rows_with_no_weight_forget_nothing():
    X, y, _ = table()
    y, weights, model = (
        y * np.repeat([1, 1, -1], 100),
        np.repeat([1, 0, 1], 100),
        fewest.Lasso(0.1, tol=1e-10),
    )
    assert_same_fit(*(stream(clone(model), size, X, y, weights, forgetting=0.01) for size in (100, 300)))


def test_a_first_batch_with_nothing_in_a_column_is_refused():
    X, y, _ = table()
    X[:, 1], X[0, 1], X[:100, 4] = 0, np.nan, np.nan
    assert fewest.Lasso(0.1, missing="impute").partial_fit(X, y).support_[4]
    with pytest.raises(ValueError, match="only gaps in column 4"):
        fewest.Lasso(missing="impute").partial_fit(X[:100], y[:100])
