"""A real cluster of worker processes on loopback, and the command line on folders of Parquet files."""

import os
import signal
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from fits import LINEAR, assert_same_fit, table, target
from frames import clinic, run, run_json
from numpy.testing import assert_allclose
from sklearn.base import clone

import fewest
from fewest.files import parquet

pytestmark = [
    # Dask leaves the sockets to a killed worker for the collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": "2GB"}
    with LocalCluster(n_workers=2, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def count_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@pytest.mark.parametrize(
    ("shape", "chunks"), [((400, 18), (150, 18)), ((80, 240), (80, 100))], ids=["rows", "columns"]
)
@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.sampled(3)
def test_same_model(name, shape, chunks, client):
    X, y = table(shape)
    model, before = LINEAR[name](shape[1]), count_tasks(client)
    found = clone(model).fit(da.from_array(X, chunks=chunks), target(model, y))
    assert_same_fit(found, model.fit(X, target(model, y)))
    assert count_tasks(client) > before


def test_the_driver_never_holds_X(client, tiny_blocks):
    tiny_blocks(block=1 << 22, room=0)
    X = da.random.default_rng(0).standard_normal((20_000, 300), chunks=(5000, 300)).persist()
    y = (X.sum(axis=1).compute() + 9 * np.random.default_rng(0).standard_normal(20_000)) > 0
    model = fewest.SparseClassifier(fewest.penalties.L1(1e-3))
    expected = clone(model).fit(X.compute(), y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.support_.sum() > 290
    assert_same_fit(model, expected)
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(
    "largest_graph", [0, 1 << 30], ids=["vectors on the workers", "vectors in the graph"]
)
def test_killing_a_worker_leaves_the_answer_unchanged(largest_graph, client, tiny_blocks, monkeypatch):
    tiny_blocks(room=0)
    monkeypatch.setattr("fewest.partitioned.cluster._LARGEST_GRAPH", largest_graph)
    X, y = table((600, 30))
    stored, model = da.from_array(X, chunks=(100, 30)).persist(), fewest.SparseClassifier()
    expected, send, calls = clone(model).fit(stored, y > 0), client.get, []
    victim = min(client.run(os.getpid).values())

    def get(graph, keys):
        calls.append(keys)
        # By now the workers hold X, a working set and perhaps this product's vectors.
        if len(calls) == 9:
            os.kill(victim, signal.SIGKILL if hasattr(signal, "SIGKILL") else signal.SIGTERM)
        return send(graph, keys)

    monkeypatch.setattr(client, "get", _bound(client, get))
    model.fit(stored, y > 0)
    assert len(calls) > 12
    assert victim not in client.run(os.getpid).values()
    # A block that has moved may lie differently in memory, which changes BLAS's rounding.
    assert_allclose(model.coef_, expected.coef_, rtol=1e-11)
    assert vars(model.certificate_) == pytest.approx(vars(expected.certificate_), abs=1e-14)


def _bound(client, function):
    return (lambda _, *arguments: function(*arguments)).__get__(client)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Twelve files, with gaps, a code for them, and rows that lack the target."""
    monkeypatch.chdir(tmp_path)
    frame, y = clinic()
    frame = frame.assign(y=y, id=[f"P{index}" for index in range(len(y))])
    frame.loc[[3, 50], "y"], frame.loc[9, "dose"], frame.loc[70, "income"] = np.nan, np.nan, -999
    frame.to_parquet("whole.parquet")
    dd.from_pandas(frame, npartitions=12).to_parquet("parts")
    (tmp_path / "parts" / "_SUCCESS").touch()
    return frame


@pytest.mark.parametrize(
    "options", ["fit --k 3", "fit --penalty lasso --loss huber --alpha 0.1", "assess --k 2 --folds 3"]
)
def test_command_line(options, folder, cluster, monkeypatch):
    command, *rest = *options.split(), "--target", "y", "--missing", "-999"
    expected, found = run_json(command, "whole.parquet", *rest), [run_json(command, "parts", *rest)]
    with Client(cluster, set_as_default=False) as watcher:
        before = count_tasks(watcher)
        found.append(run_json(command, "parts", *rest, "--scheduler", cluster.scheduler_address))
        assert count_tasks(watcher) > before
    monkeypatch.setattr(parquet, "LARGEST_LOADED", 0)
    for one in (*found, run_json(command, "parts", *rest)):
        assert one["features"] == expected["features"]
        assert_allclose(one["intercept"], expected["intercept"], rtol=1e-5)
        assert one["certificate"] == pytest.approx(expected["certificate"], abs=1e-6)
        assert one.get("risk") == pytest.approx(expected.get("risk"))


def test_other_commands_take_a_folder(folder, monkeypatch):
    monkeypatch.setattr(parquet, "LARGEST_LOADED", 0)
    folder.to_parquet("by site", partition_cols=["site"])
    assert (
        "site" in run_json("fit", "by site", "--target", "y", "--k", "4", "--out", "model.json")["features"]
    )
    assert run_json("predict", "model.json", "parts") == run_json("predict", "model.json", "whole.parquet")
    assert run_json("graph", "parts", "--alpha", "0.1")["edges"]
    folder.assign(age="old").to_parquet("parts/part.99.parquet")
    assert "cannot be read" in run("fit", "parts", "--target", "y").stderr
    os.mkdir("empty")
    assert "no Parquet files" in run("fit", "empty", "--target", "y").stderr


def test_a_cluster_needs_parquet(folder, cluster):
    folder.to_csv("table.csv")
    assert (
        "needs a Parquet"
        in run("fit", "table.csv", "--target", "y", "--scheduler", cluster.scheduler_address).stderr
    )
