"""The estimator protocol, data frames and arguments."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import LOSSES, PRESETS, simulate
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import fewest
from fewest.penalties import L1, MCP, TopK


@pytest.mark.filterwarnings("ignore:Separation", "ignore:The best")
@parametrize_with_checks(
    [
        fewest.SparseRegressor(),
        fewest.SparseClassifier(),
        fewest.SparseRegressor(TopK(3)),
        fewest.SparseClassifier(TopK(3), ridge=0.01),
        fewest.BestSubsetRegressor(),
        fewest.BestSubsetClassifier(),
        fewest.BestSubsetRegressor(3, solver="iht"),
        fewest.BestSubsetClassifier(2),
        fewest.Lasso(0.01),
        fewest.ElasticNet(0.01),
        fewest.GroupLasso(0.01),
        fewest.SparseRegressor(MCP(0.01), loss="huber"),
        fewest.SparseRegressor(loss="poisson"),
        fewest.SparseClassifier(loss="squared_hinge"),
        fewest.GraphicalLasso(),
        fewest.GraphicalLasso(0.1, "rank"),
        fewest.LatentGraphicalLasso(0.1),
        fewest.GraphGuidedClassifier(tol=1e-12),
        fewest.PathIC(fewest.GraphicalLasso(standardize=True)),
        fewest.PathIC(fewest.Lasso(), "bic"),
        fewest.PathCV(fewest.Lasso(), cv=3),
        fewest.PathCV(fewest.SparseClassifier(tol=1e-12), cv=3, grid=[0.1, 0.01]),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def columns(X):
    return {f"gene {j}": X[:, j] for j in range(X.shape[1])}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("loss", LOSSES)
def test_frames_give_names_and_are_matched_by_name(frame, loss):
    X, y = simulate(0, loss)
    plain = PRESETS[loss](3, keep=[11]).fit(X, y)
    model = PRESETS[loss](3, keep=["gene 11"]).fit(frame(columns(X)), y)
    assert_allclose(model.coef_, plain.coef_)
    assert model.selected_features_.tolist() == [f"gene {j}" for j in np.flatnonzero(plain.support_)]
    assert plain.selected_features_.tolist() == [f"x{j}" for j in np.flatnonzero(plain.support_)]
    shuffled = frame({"note": ["text"] * 80, **dict(reversed(columns(X).items()))})
    assert_allclose(model.predict(shuffled), plain.predict(X))
    with pytest.raises(ValueError, match="gene 11"):
        model.predict(frame(columns(X[:, :11])))
    assert not hasattr(model.set_params(keep=None).fit(X, y), "feature_names_in_")


def test_frame_of_mixed_types():
    X, y = simulate(0, p=3)
    frame = pd.DataFrame({"a": X[:, 0] > 0, "b": pd.array(X[:, 1].round(), dtype="Int64"), "c": X[:, 2]})
    expected = fewest.BestSubsetRegressor(3).fit(frame.to_numpy(float), y).coef_
    assert_allclose(fewest.BestSubsetRegressor(3).fit(frame, y).coef_, expected)
    frame.loc[4, "b"] = pd.NA
    with pytest.raises(ValueError, match="NaN in column 'b', row 4"):
        fewest.BestSubsetRegressor(3).fit(frame, y)
    with pytest.raises(ValueError, match="Column 'b' holds"):
        fewest.BestSubsetRegressor(3).fit(frame.assign(b="1.5"), y)


def test_summary_shows_the_model_and_its_certificate():
    X, y = simulate(0, p=2, k=2)
    model = fewest.BestSubsetRegressor(2).fit(pd.DataFrame(X, columns=["dose", "\x1b[2Jage"]), y)
    text = model.summary()
    for part in [
        "dose",
        f"{model.coef_[0]:.6g}",
        f"{model.certificate_.objective:.6g}",
        "optimal",
        r"\x1b[2Jage",
    ]:
        assert part in text
    assert "\x1b" not in text


def test_offset_at_prediction():
    X, y = simulate(0, "logistic")
    model, offset = fewest.BestSubsetClassifier(2).fit(X, y), np.linspace(-3, 3, 80)
    assert_allclose(model.decision_function(X, offset), X @ model.coef_[0] + model.intercept_ + offset)
    assert_array_equal(model.predict(X, offset), model.predict_proba(X, offset)[:, 1] > 0.5)


def test_class_weight_multiplies_sample_weight():
    X, y = simulate(0, "logistic")
    for class_weight, factors in [({1: 3}, np.array([1, 3])), ("balanced", 40 / np.bincount(y))]:
        model = fewest.BestSubsetClassifier(3, class_weight=class_weight).fit(X, y)
        assert_allclose(model.coef_, fewest.BestSubsetClassifier(3).fit(X, y, factors[y]).coef_)


def test_grid_search_reaches_the_penalty():
    X, y = simulate(0, n=200, noise=0.1)
    search = GridSearchCV(fewest.SparseRegressor(TopK(1)), {"penalty__k": [1, 2, 3]}).fit(X, y)
    assert pickle.loads(pickle.dumps(search.best_estimator_)).support_.sum() == 3


def test_fits_from_several_threads():
    X, y = simulate(0, "logistic", p=500)
    with ThreadPoolExecutor(4) as pool:
        coefs = list(pool.map(lambda _: fewest.BestSubsetClassifier(4).fit(X, y).coef_, range(8)))
    assert_allclose(coefs, [fewest.BestSubsetClassifier(4).fit(X, y).coef_] * 8)


def test_verbose_goes_to_standard_error(capsys):
    fewest.BestSubsetRegressor(2, verbose=True).fit(*simulate(0))
    captured = capsys.readouterr()
    assert "objective" in captured.err
    assert not captured.out


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("k", value) for value in (-1, 2.5, "3", True)],
        *[("ridge", value) for value in (-1, np.nan, "big")],
        *[("keep", value) for value in ([12], [-1], ["age"], [True, False], [0.5])],
        *[("groups", value) for value in ([0, 1], [[0, 1], [1, 2]], [[99]], 5, [None] * 12)],
        ("loss", "logistic"),
        ("solver", "fista"),
        ("tol", -1),
        ("max_iter", 0),
        ("time_limit", -1),
        ("standardize", "yes"),
    ],
)
def test_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        fewest.BestSubsetRegressor(2).set_params(**{name: value}).fit(*simulate(0))


@pytest.mark.parametrize(
    ("penalty", "solver", "message"),
    [
        ("l1", "auto", "penalty"),
        (L1(-1), "auto", "alpha"),
        (L1(1, [1]), "auto", "weights"),
        (L1(), fewest.solvers.IHT(), "solver must be"),
    ],
)
def test_bad_penalty_is_named(penalty, solver, message):
    with pytest.raises(ValueError, match=message):
        fewest.SparseRegressor(penalty, solver=solver).fit(*simulate(0))


def test_series_are_matched_by_name():
    X, y = simulate(0, p=3, k=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    keep, weights = pd.Series({"c": True, "a": False, "b": False}), pd.Series({"c": 0.0, "a": 1.0, "b": 1.0})
    assert fewest.BestSubsetRegressor(0, keep=keep).fit(frame, y).selected_features_.tolist() == ["c"]
    assert fewest.SparseRegressor(L1(100.0, weights)).fit(frame, y).selected_features_.tolist() == ["c"]
    with pytest.raises(ValueError, match="no entry for column 'b'"):
        fewest.SparseRegressor(L1(1.0, weights[:2])).fit(frame, y)
    with pytest.raises(ValueError, match="looks like a mask"):
        fewest.BestSubsetRegressor(0, keep=[0, 0, 1]).fit(frame, y)


@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 2, 3], ["a", 1, 2.5]])
def test_columns_labelled_by_numbers_are_matched_too(labels):
    X, y = simulate(0, p=3)
    frame = pd.DataFrame(X, columns=labels)
    model = fewest.BestSubsetRegressor(3).fit(frame, y)
    assert_allclose(model.predict(frame[labels[::-1]]), model.predict(X))


def test_index_that_is_another_columns_name_is_refused():
    X, y = simulate(0, p=3)
    with pytest.raises(ValueError, match="one column's index and another's name"):
        fewest.BestSubsetRegressor(1, keep=[2]).fit(pd.DataFrame(X, columns=[1, 2, 3]), y)


def test_sparse_pandas_columns():
    X, y = simulate(0, p=3)
    frame = pd.get_dummies(pd.Series(np.digitize(X[:, 0], [-1, 0, 1])), sparse=True).assign(other=X[:, 1])
    expected = fewest.BestSubsetRegressor(3).fit(frame.to_numpy(float), y).coef_
    assert_allclose(fewest.BestSubsetRegressor(3).fit(frame, y).coef_, expected)


def test_balancing_classes_does_not_make_noise_significant():
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(500, 50)), rng.random(500) < 0.05
        sizes.append(fewest.BestSubsetClassifier(class_weight="balanced").fit(X, y).k_)
    assert sum(sizes) <= 2


def test_score_takes_the_offset():
    X, y = simulate(0, noise=0.0)
    offset = np.arange(80.0)
    model = fewest.BestSubsetRegressor(3).fit(X, y + offset, offset=offset)
    assert model.score(X, y + offset, offset=offset) == pytest.approx(1)
