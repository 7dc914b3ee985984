"""X on disk, in Dask or on a device gives the model and certificate that it gives in memory."""

import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import BACKENDS, frame, mapped, parquet, strict, zarr_array
from fits import LINEAR, OTHERS, assert_same_fit, table, target
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

import fewest
from fewest import penalties
from fewest.partitioned import local

SHAPES = {"tall": (400, 18), "wide": (80, 240)}


@pytest.fixture(autouse=True)
def _small(tiny_blocks):
    tiny_blocks(room=200_000)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("backend", BACKENDS)
def test_same_model(backend, name, shape, tmp_path):
    X, y = table(SHAPES[shape])
    model, weights = LINEAR[name](X.shape[1]), np.random.default_rng(1).integers(0, 3, len(y))
    stored, y = BACKENDS[backend](X, tmp_path), target(model, y)
    found, expected = clone(model).fit(stored, y, weights), model.fit(X, y, weights)
    assert_same_fit(found, expected)
    predict = "decision_function" if name == "logistic" else "predict"
    assert_allclose(getattr(found, predict)(stored), getattr(found, predict)(X), atol=1e-12)


@pytest.mark.parametrize("shape", [(400, 18), (120, 150)], ids=SHAPES)
@pytest.mark.parametrize("name", OTHERS)
def test_with_no_room_for_a_working_set(name, shape, tiny_blocks, tmp_path):
    tiny_blocks(block=60_000, room=0)
    X, y = table(shape)
    model = OTHERS[name](X.shape[1])
    assert_same_fit(clone(model).fit(mapped(X, tmp_path), target(model, y)), model.fit(X, target(model, y)))


@pytest.mark.parametrize("room", [0, 200_000])
@pytest.mark.parametrize("backend", ["memory map", "array API"])
def test_several_outputs_and_survival(backend, room, tiny_blocks, tmp_path):
    tiny_blocks(room=room)
    X, y = table((300, 12))
    stored, offset = BACKENDS[backend](X, tmp_path), X[:, 0] / 4
    for model, response, shift in (
        (fewest.Lasso(0.1), np.column_stack([y, X[:, 2] + 1e6]), offset),
        (fewest.SparseClassifier(penalties.L1(0.03)), np.digitize(y, [-1, 1]), None),
        (fewest.SparseCox(penalties.L1(0.05)), np.column_stack([np.exp(-y), X[:, 0] > 1.5]), offset),
    ):
        assert_same_fit(
            clone(model).fit(stored, response, offset=shift), model.fit(X, response, offset=shift)
        )


@pytest.mark.parametrize("shape", [(300, 12), (80, 60)], ids=SHAPES)
@pytest.mark.parametrize("backend", ["memory map", "dask by columns", "dask frame", "array API"])
def test_paths_and_selectors(backend, shape, tmp_path):
    X, y = table(shape)
    stored, offset, grid = BACKENDS[backend](X, tmp_path), X[:, 9] / 3, np.geomspace(3, 0.003, 8)
    paths = [fewest.fit_path(fewest.Lasso(), one, y) for one in (stored, X)]
    assert_allclose(*([one.objective for one in path.certificates] for path in paths), atol=5e-6)
    for selector in (
        fewest.PathIC(fewest.Lasso()),
        fewest.PathCV(fewest.BestSubsetRegressor(6), 3, "1se"),
        fewest.PathCV(fewest.Lasso(), 3, "1se", "r2", grid=grid),
    ):
        found, expected = (clone(selector).fit(one, y, offset=offset) for one in (stored, X))
        assert found.best_index_ == expected.best_index_
        assert_allclose(found.coef_, expected.coef_, atol=2e-3)
        assert_allclose(getattr(found, "scores_", 0), getattr(expected, "scores_", 0), atol=2e-2)


def test_a_scorer_that_reads_the_rows(tmp_path):
    X, y = table((200, 12))
    selector = fewest.PathCV(
        fewest.BestSubsetRegressor(8),
        3,
        "1se",
        lambda model, X, y: r2_score(y, np.asarray(X) @ model.coef_ + model.intercept_),
    )
    assert_allclose(clone(selector).fit(mapped(X, tmp_path), y).scores_, selector.fit(X, y).scores_)


@pytest.mark.parametrize("backend", ["memory map", "dask by rows", "dask by columns", "array API"])
def test_graphs_and_assessment(backend, tmp_path):
    X, y = table((200, 9))
    stored = BACKENDS[backend](X, tmp_path)
    for model in (fewest.GraphicalLasso(0.1), fewest.PathCV(fewest.GraphicalLasso(), 3)):
        found, expected = clone(model).fit(stored), model.fit(X)
        assert_allclose(found.precision_.toarray(), expected.precision_.toarray(), atol=1e-6)
        assert found.score(stored) == pytest.approx(expected.score(X))
    found, expected = (fewest.assess(fewest.BestSubsetClassifier(2), one, y > 0, cv=3) for one in (stored, X))
    assert found.risk == pytest.approx(expected.risk)
    assert found.guarantee.value == pytest.approx(expected.guarantee.value)


def mixed_frame():
    X, y = table((300, 7))
    rng, data = np.random.default_rng(2), frame(X)
    # One level is only in the last rows.
    data["town"] = np.where(
        np.arange(300) > 280, "late", rng.choice(["a", "b", "None"], 300, p=[0.2, 0.5, 0.3])
    )
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 400, 300), "D")
    data.loc[[5, 250], "x4"], data.loc[7, "town"] = np.nan, None
    return data, y + 3 * (data["town"] == "late").to_numpy()


@pytest.mark.parametrize("library", ["dask", "polars"])
def test_text_dates_and_gaps(library):
    data, y = mixed_frame()
    lazy = (
        (lambda one: dd.from_pandas(one, npartitions=4))
        if library == "dask"
        else lambda one: pl.from_pandas(one).lazy()
    )
    for model in (fewest.BestSubsetRegressor(5), fewest.SparseClassifier(standardize=True)):
        model.set_params(missing="impute")
        found = clone(model).fit(lazy(data), target(model, y))
        assert_same_fit(found, model.fit(data, target(model, y)))
        assert_array_equal(found.coef_names_, model.coef_names_)
        assert_allclose(found.predict(lazy(data.iloc[:, ::-1])), model.predict(data), atol=1e-6)
    chosen = found.transform(lazy(data))
    assert list((chosen.compute() if library == "dask" else chosen.collect()).columns) == list(
        found.selected_features_
    )
    with pytest.raises(ValueError, match="gap in column 'town', row 7"):
        fewest.Lasso().fit(lazy(data), y)
    with pytest.warns(UserWarning, match="did not see"):
        found.predict(lazy(data.assign(town="elsewhere")))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_gaps_are_named_or_filled(backend, shape, tmp_path):
    X, y = table(SHAPES[shape])
    X[70, 5] = np.nan
    stored = BACKENDS[backend](X, tmp_path)
    with pytest.raises(ValueError, match=r"NaN in column ('x5'|5), row 70"):
        fewest.Lasso().fit(stored, y)
    model = fewest.Lasso(0.1, missing="impute")
    assert_same_fit(clone(model).fit(stored, y), model.fit(X, y))
    with pytest.raises(ValueError, match="row 70"):
        fewest.Lasso().fit(np.nan_to_num(X), y).predict(stored)


@pytest.mark.parametrize("backend", ["memory map", "dask by rows", "array API"])
def test_a_summary_keeps_its_digits(backend, tmp_path):
    """Constant, repeated, distant and nearly collinear columns, with a response that needs the last."""
    X, y = table((400, 10))
    X[:, 0], X[:, 1], X[:, 2] = 7.0, X[:, 3], X[:, 4] + 1e12
    X[:, 9] = X[:, 8] + 1e-8 * np.random.default_rng(3).standard_normal(400)
    y = y + 1e8 * (X[:, 9] - X[:, 8])
    stored, centred = BACKENDS[backend](X, tmp_path), np.column_stack([np.ones(400), X - X[0]])
    least = 0.5 * np.mean((y - centred @ np.linalg.lstsq(centred, y, rcond=1e-13)[0]) ** 2)
    assert 0 < fewest.BestSubsetRegressor(10).fit(stored, y).certificate_.lower_bound <= least * (1 + 1e-6)
    model = fewest.Lasso(0.05, standardize=True)
    found = clone(model).fit(stored, y)
    assert found.coef_[0] == 0
    assert found.certificate_.objective == pytest.approx(
        model.fit(X - X[0], y).certificate_.objective, rel=1e-6
    )
    assert fewest.BestSubsetRegressor().fit(stored, X[:, 5] - X[:, 7]).support_.nonzero()[0].tolist() == [
        5,
        7,
    ]


def test_everything_may_be_lazy_or_on_the_device():
    X, y = table((200, 9))
    weights, expected = 1.0 + (y > 1), fewest.Lasso(0.1)
    expected.fit(X, y, weights)
    data = dd.from_pandas(frame(X).assign(y=y, weight=weights), npartitions=3)
    for arguments in (
        map(strict, (X, y, weights)),
        (data.drop(columns=["y", "weight"]), data["y"], data["weight"]),
        (data.iloc[:, :9].to_dask_array(), da.from_array(y), da.from_array(weights)),
    ):
        stored, *others = arguments
        found = clone(expected).fit(stored, *others)
        assert_same_fit(found, expected)
        assert found.score(stored, *others) == pytest.approx(expected.score(X, y, weights))
        assert type(found.transform(stored)) is type(stored)


def test_empty_partitions():
    X, y = table((200, 9))
    data = dd.from_pandas(frame(X).assign(row=np.arange(200)), npartitions=5)
    later = data[data["row"] >= 90].drop(columns="row")
    for stored in (later, later.to_dask_array()):
        assert_same_fit(
            fewest.SparseClassifier().fit(stored, y[90:] > 0),
            fewest.SparseClassifier().fit(X[90:], y[90:] > 0),
        )


def test_rows_that_move_between_passes_are_refused():
    X, y = table((80, 240))
    rng = np.random.default_rng(0)
    shuffled = da.from_delayed(dask.delayed(lambda: rng.permutation(X))(), X.shape, X.dtype)
    with pytest.raises(ValueError, match="changed between two passes"):
        fewest.Lasso(0.1).fit(shuffled, y)


@pytest.mark.parametrize(
    "query",
    [
        lambda scan: scan.sort("x0"),
        lambda scan: scan.unique(),
        lambda scan: scan.filter(pl.col("x0") > -9),
        lambda scan: scan.group_by("x0").mean(),
        lambda scan: scan.join(scan, on="x0"),
    ],
)
def test_a_query_that_is_not_by_rows_is_refused(query, tmp_path):
    X, y = table((60, 8))
    with pytest.raises(ValueError, match="sink_parquet"):
        fewest.Lasso().fit(query(parquet(X, tmp_path)), y)


def test_bad_shapes_and_types():
    for X in (da.ones(5), da.ones((5, 0)), da.ones((5, 2), dtype=complex), strict(np.ones((5, 2, 2)))):
        with pytest.raises(ValueError, match="X must"):
            fewest.Lasso().fit(X, np.arange(5))


def test_changes_to_a_copy_on_write_map_are_kept(tmp_path):
    X, y = table((400, 18))
    mapped(0 * X, tmp_path)
    changed = np.load(tmp_path / "X.npy", mmap_mode="c")
    changed[:] = X
    assert_same_fit(fewest.Lasso(0.1).fit(changed, y), fewest.Lasso(0.1).fit(X, y))
    assert_array_equal(changed, X)


@pytest.mark.parametrize("backend", ["memory map", "memory map by columns", "zarr"])
def test_genotypes_stay_bytes_and_take_few_passes(backend, tiny_blocks, tmp_path, monkeypatch):
    tiny_blocks(block=1 << 20, room=4 << 20)
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (4000, 10_000), dtype=np.int8)
    y = X[:, :1000:100] @ np.ones(10) + 0.1 * rng.standard_normal(4000)
    stored = zarr_array(X, tmp_path, (100, 10_000)) if backend == "zarr" else BACKENDS[backend](X, tmp_path)
    name, reads = "_read_indexed" if backend == "zarr" else "_read_mapped", []
    reader = getattr(local, name)

    def counted(array, rows, columns):
        # Any of a row's columns are charged as the whole row.
        block = reader(array, rows, columns)
        reads.append(
            (array is stored)
            * len(block)
            * (block.shape[1] if isinstance(columns, slice) else 10_000)
            / X.size
        )
        assert block.dtype == np.int8
        return block

    monkeypatch.setattr(local, name, counted)
    expected = fewest.BestSubsetRegressor(10).fit(X, y)
    tracemalloc.start()
    found = fewest.BestSubsetRegressor(10).fit(stored, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_fit(found, expected)
    assert 2 <= sum(reads) <= 10
    assert peak < X.nbytes
    reads.clear()
    fewest.fit_path(fewest.Lasso(), stored, y)
    assert 2 <= sum(reads) <= 25


def test_a_null_among_bytes_is_a_gap(tmp_path):
    X = np.random.default_rng(0).integers(0, 3, (90, 4), dtype=np.int8)
    data = pl.from_numpy(X, list("abcd")).with_columns(pl.Series("c", X[:, 2]).scatter(80, None))
    with pytest.raises(ValueError, match="NaN in column 'c', row 80"):
        fewest.Lasso().fit(data.lazy(), X[:, 2])
    model = fewest.Lasso(0.1, missing="impute")
    assert_same_fit(clone(model).fit(data.lazy(), X[:, 2]), model.fit(data, X[:, 2]))
