"""Every storage of X meets the contract."""

import numpy as np
import pytest
from backends import BACKENDS
from contract import check_contract, small_integers
from scipy import sparse

from fewest.designs import as_design
from fewest.structures import Features
from fewest.tables import Encoding


def strided(X):
    return np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]


STORAGES = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32 C": lambda X: X.astype(np.float32),
    "float32 F": lambda X: np.asfortranarray(X, np.float32),
    "int8": lambda X: X.astype(np.int8),
    "strided": strided,
    "reversed": lambda X: X[::-1].copy()[::-1],
    "CSC": sparse.csc_array,
    "CSR float32": lambda X: sparse.csr_matrix(X.astype(np.float32)),
    "COO": sparse.coo_array,
}


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("storage", STORAGES)
def test_small(storage, center, scale):
    X = small_integers((41, 12))
    check_contract(STORAGES[storage](X), X, center, scale)


@pytest.mark.parametrize("room", [0, 1 << 20], ids=["working sets stay away", "working sets come here"])
@pytest.mark.parametrize(
    ("center", "scale", "shift"), [(False, False, 0), (False, True, 0), (True, True, 0), (True, False, 1e9)]
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_partitioned(backend, center, scale, shift, room, tiny_blocks, tmp_path):
    X = small_integers((41, 12))
    X[:, 3] += shift
    tiny_blocks(block=640, room=room)
    table = Encoding.open(BACKENDS[backend](X, tmp_path))[0]
    matrix = Encoding.learn(table, np.ones(41), impute=False)[1]
    assert len(matrix.row_parts) * len(matrix.column_parts) > 1
    check_contract(matrix, X, center, scale)


@pytest.mark.parametrize("shape", [(301, 15_000), (90_001, 50)])
@pytest.mark.parametrize("storage", ["C", "F", "float32 C", "float32 F", "CSC"])
def test_large_enough_for_tiles_and_threads(storage, shape):
    X = small_integers(shape)
    check_contract(STORAGES[storage](X), X, True, True)


@pytest.mark.parametrize("storage", ["C", "F", "CSC"])
def test_column_far_from_zero(storage):
    X = small_integers((41, 12))
    X[:, 3] += 1e9
    check_contract(STORAGES[storage](X), X, True, True)


@pytest.mark.parametrize("storage", ["C", "F", "float32 C", "CSC"])
def test_reads_in_place(storage):
    stored = STORAGES[storage](small_integers((41, 12)))
    design, _ = as_design(stored, np.full(41, 1 / 41), np.zeros(41), Features(12), center=True, scale=True)
    assert np.shares_memory(
        *((design.matrix.data, stored.data) if storage == "CSC" else (design.matrix, stored))
    )
