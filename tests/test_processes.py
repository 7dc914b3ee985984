"""Threads, processes, a read-only install, Ctrl-C, and problems that no memory would hold."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from everyone import ENTRANTS, weights_of
from numpy.testing import assert_allclose
from scipy import sparse
from threadpoolctl import threadpool_info

import fewest
from fewest import penalties as P

on_unix = pytest.mark.skipif(os.name == "nt", reason="It needs fork or signals")


def fit(name):
    return weights_of(ENTRANTS[name].fit(*ENTRANTS[name].draw()))


def cross_validate(_=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 900))
    return (
        fewest.PathCV(fewest.BestSubsetRegressor(8), 2, n_jobs=2)
        .fit(X, X[:, 0] + rng.standard_normal(600))
        .coef_
    )


@pytest.mark.filterwarnings("ignore:The best")
def test_threads():
    before, names = threadpool_info(), [*ENTRANTS] * 2
    expected = {name: fit(name) for name in ENTRANTS}
    with ThreadPoolExecutor(4) as pool:
        for name, found in zip(names, pool.map(fit, names), strict=True):
            assert_allclose(found, expected[name], atol=1e-9)
        for found in pool.map(cross_validate, range(4)):
            assert_allclose(found, cross_validate())
    assert threadpool_info()[: len(before)] == before


def test_joblib_processes():
    X, y = ENTRANTS["lasso"].draw()
    models = [fewest.Lasso(0.1), fewest.BestSubsetRegressor(2)]
    # With max_nbytes, the workers get read-only memory maps.
    found = joblib.Parallel(2, max_nbytes=1)(joblib.delayed(model.fit)(X, y) for model in models)
    for fitted, model in zip(found, models, strict=True):
        assert_allclose(fitted.coef_, model.fit(X, y).coef_)


@on_unix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_fits_with_threads():
    expected = cross_validate(), [fit(name) for name in ENTRANTS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(cross_validate).get(60), expected[0])
        for found, own in zip(pool.map_async(fit, ENTRANTS).get(60), expected[1], strict=True):
            assert_allclose(found, own, atol=1e-9)


def test_an_install_with_nowhere_to_write(tmp_path):
    """Permissions do not stop an administrator, but a file where each cache folder would go does."""
    source = Path(fewest.__file__).parent
    for file in source.rglob("*.py"):
        (copy := tmp_path / "fewest" / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
        (copy.parent / "__pycache__").touch()
    (blocked := tmp_path / "home").touch()
    places = {
        name: str(blocked / "cache") for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LOCALAPPDATA")
    }
    code = "import fewest; print(fewest.__file__, fewest.denoise([0, 4, 10], 1))"
    printed = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", code], cwd=tmp_path, env=os.environ | places, text=True
    )
    assert printed.startswith(str(tmp_path))
    assert printed.strip().endswith("[1. 4. 9.]")
    assert not list(tmp_path.rglob("*.nbi"))


LONG_JOBS = {
    "subset": lambda X, y: fewest.BestSubsetRegressor(150, solver=fewest.solvers.SubsetSearch(1e4)).fit(X, y),
    "proof": lambda X, y: fewest.BestSubsetRegressor(20, solver="exact").fit(X, y),
    "cross-validation": lambda X, y: fewest.PathCV(
        fewest.SparseRegressor(P.TopK(40), loss="quantile"), n_jobs=2
    ).fit(X, y),
    "structure": lambda X, y: fewest.fit_path(
        fewest.FusedLasso(loss="quantile"), X, y, np.geomspace(0.1, 1e-4, 9999)
    ),
    "graph": lambda X, y: fewest.fit_path(fewest.GraphicalLasso(), X, grid=np.geomspace(0.1, 1e-3, 9999)),
    "stochastic": lambda X, y: fewest.Lasso(0.01, solver=fewest.solvers.SGD(10**6)).fit(X, y),
}


@on_unix
@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_ends_a_long_job_and_all_its_threads(name):
    rng, before = np.random.default_rng(0), set(threading.enumerate())
    X, y = rng.standard_normal((400, 500)), rng.standard_normal(400)

    def interrupt(*_):
        # Numba's compiler may swallow one, as it would a user's.
        signal.setitimer(signal.ITIMER_REAL, 0 if isinstance(sys.exception(), KeyboardInterrupt) else 2)
        raise KeyboardInterrupt

    usual = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_JOBS[name](X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
    assert not [thread for thread in set(threading.enumerate()) - before if not thread.daemon]
    assert fewest.Lasso(0.1).fit(X, y).certificate_.status == "optimal"


def test_too_large_a_problem_is_refused_with_its_needs():
    X = sparse.coo_array(([1.0, 2.0], ([0, 1], [0, 10**11])), shape=(3, 10**11 + 1))
    with pytest.raises(MemoryError, match=r"3 × 100,000,000,001 values needs about 16,000.0 GB of memory"):
        fewest.Lasso().fit(X, [1, 2, 3])


def test_refusals_when_little_memory_is_free(monkeypatch):
    monkeypatch.setattr("fewest._memory.free_memory", lambda: 10**8)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 4500))
    cox = fewest.SparseCox().fit(X[:, :2], np.column_stack([np.arange(20), np.ones(20)]))
    for message, job in {
        "latent graph of 4,500": lambda: fewest.LatentGraphicalLasso().fit(X),
        "covariance matrix of 4,500": lambda: fewest.GraphicalLasso(9).fit(X).covariance_,
        "graph that joins 4,500": lambda: fewest.GraphicalLasso(0.1, tol=1e-9).fit(X),
        "Give fewer times": lambda: cox.predict_survival(np.zeros((9000, 2)), np.arange(9000)),
    }.items():
        with pytest.raises(MemoryError, match=message):
            job()
