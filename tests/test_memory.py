"""Fits read X in place."""

import tracemalloc

import numpy as np
import pytest
from oracles import LOSSES, PRESETS
from scipy import sparse

import fewest
from fewest.penalties import L1


def peak_bytes(call):
    call()  # Compiling allocates too.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def response(X, loss):
    y = X[:, :5] @ np.ones(5) + np.random.default_rng(1).standard_normal(X.shape[0])
    return y if loss == "squared" else y > 0


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
@pytest.mark.parametrize("shape", [(200, 100_000), (2000, 10_000), (20_000, 2000)])
@pytest.mark.sampled(5)
def test_dense_fit_adds_under_a_quarter_of_x(loss, dtype, order, shape):
    X = np.asarray(np.random.default_rng(0).standard_normal(shape, dtype), order=order)
    y = response(X, loss)
    assert peak_bytes(lambda: PRESETS[loss](10).fit(X, y)) < X.nbytes / 4
    assert peak_bytes(lambda: fewest.fit_path(PRESETS[loss](10), X, y)) < X.nbytes / 4


@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_x_is_never_made_dense(loss):
    X = sparse.random_array((20_000, 100_000), density=5e-4, format="csr", rng=0)
    y = response(X, loss)
    assert peak_bytes(lambda: PRESETS[loss](10).fit(X, y)) < 100e6


@pytest.mark.parametrize("shape", [(200, 100_000), (2000, 10_000), (20_000, 2000)])
@pytest.mark.parametrize("estimator", [fewest.Lasso(0.1), fewest.SparseClassifier(L1(0.05))], ids=repr)
def test_penalised_fit_adds_under_a_quarter_of_x(estimator, shape):
    X = np.random.default_rng(0).standard_normal(shape)
    y = response(X, estimator.loss)
    assert peak_bytes(lambda: estimator.fit(X, y)) < X.nbytes / 4


def test_lasso_path_keeps_sparse_x_sparse():
    X = sparse.random_array((20_000, 100_000), density=5e-4, format="csr", rng=0)
    assert (
        peak_bytes(
            lambda: fewest.fit_path(fewest.Lasso(), X, response(X, "squared"), np.geomspace(1e-3, 1e-4, 20))
        )
        < 150e6
    )


@pytest.mark.parametrize(("small", "large"), [((100_000,), (1_000_000,)), ((150, 150), (450, 500))])
def test_denoising_takes_memory_in_proportion(small, large):
    signals = [np.random.default_rng(0).standard_normal(shape) for shape in (small, large)]
    shares = [
        peak_bytes(lambda signal=signal: fewest.denoise(signal, 0.5)) / signal.nbytes for signal in signals
    ]
    assert shares[1] < 1.2 * shares[0] < 25
