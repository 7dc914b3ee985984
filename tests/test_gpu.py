"""CuPy arrays and PyTorch tensors on a GPU. These skip without one."""

import tracemalloc

import numpy as np
import pytest
from contract import check_contract, small_integers
from fits import OTHERS, assert_same_fit, table, target
from numpy.testing import assert_allclose
from sklearn.base import clone

import fewest
from fewest.partitioned import OnDevice, as_partitioned


@pytest.fixture(params=["cupy", "torch"])
def send(request):
    library = pytest.importorskip(request.param)
    if not library.cuda.is_available():
        pytest.skip("There is no GPU")
    return (
        library.asarray
        if request.param == "cupy"
        else lambda values: library.as_tensor(values, device="cuda")
    )


@pytest.mark.parametrize("room", [0, 1 << 20])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int8, np.bool_])
@pytest.mark.parametrize("order", "CF")
def test_contract(send, order, dtype, room, tiny_blocks):
    tiny_blocks(block=640, room=room)
    X = np.asarray(small_integers((41, 12)), dtype, order)
    matrix = as_partitioned(send(X))
    assert isinstance(matrix, OnDevice)
    check_contract(matrix, X.astype(np.float64), True, True)


@pytest.mark.parametrize("room", [0, 1 << 20])
@pytest.mark.parametrize("shape", [(400, 18), (120, 150)])
@pytest.mark.parametrize("name", OTHERS)
def test_same_model(send, name, shape, room, tiny_blocks):
    tiny_blocks(block=60_000, room=room)
    X, y = table(shape)
    model, X = OTHERS[name](shape[1]), X.astype(np.float32)
    found = clone(model).fit(send(X), send(y := target(model, y)))
    assert_same_fit(found, model.fit(X, y))
    assert found.score(send(X), send(y)) == pytest.approx(model.score(X, y), abs=1e-5)
    assert type(found.transform(send(X))) is type(send(X))


def test_selectors_graphs_gaps_and_collinear_columns(send):
    X, y = table((300, 12))
    X[:, 0] = X[:, 1] + 1e9
    for model in (fewest.PathCV(fewest.Lasso(), 3, "1se"), fewest.PathIC(fewest.BestSubsetRegressor(6))):
        assert_allclose(clone(model).fit(send(X), y).predict(send(X)), model.fit(X, y).predict(X), atol=1e-2)
    graph = fewest.GraphicalLasso(0.1)
    assert_allclose(
        clone(graph).fit(send(X)).precision_.toarray(), graph.fit(X).precision_.toarray(), atol=1e-5
    )
    X[70, 5] = np.nan
    with pytest.raises(ValueError, match="NaN in column 5, row 70"):
        fewest.Lasso().fit(send(X), y)
    model = fewest.Lasso(0.1, missing="impute")
    assert_same_fit(clone(model).fit(send(X[:, 1:]), y), model.fit(X[:, 1:], y))


def test_X_stays_on_the_device(send):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 10_000), dtype=np.float32)
    stored, y = send(X), X[:, :5].sum(axis=1) > rng.logistic(size=5000)
    expected = fewest.BestSubsetClassifier(5).fit(X, y)
    clone(expected).fit(stored, y)
    tracemalloc.start()
    found = clone(expected).fit(stored, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_fit(found, expected)
    assert peak < X.nbytes / 4
