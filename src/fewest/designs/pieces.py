"""The tasks that a partitioned design sends to each block. Each takes and returns NumPy arrays."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices
from fewest.designs.base import StoredDesign, View
from fewest.designs.dense import DenseDesign
from fewest.designs.sparse import SparseDesign
from fewest.partitioned.hosting import as_dense, beside, deviations, pick, to_host
from fewest.structures import Basis


class Moments(NamedTuple):
    """As `StoredDesign._moments`, measured from the row of greatest weight, which is `heaviest`."""

    heaviest: float
    #: The sums of the weights and of the probe.
    weight: float
    probe: float
    shift: Floats
    sums: Floats
    squares: Floats
    products: Floats
    small_steps: Floats


def moments(block: Any, weights: Floats, probe: Floats) -> Moments:
    ones, heaviest = np.ones(block.shape[1]), int(weights.argmax())
    design = _design(block, View(0 * ones, ones, ones))
    shift = design._row(design.matrix, heaviest)
    found = design._moments(design.matrix, weights, probe, shift)
    return Moments(weights[heaviest], weights.sum(), probe.sum(), shift, *found, design._small_steps())  # type: ignore[call-arg]


def merge_moments(first: Moments, second: Moments) -> Moments:
    base, other = (first, second) if first.heaviest >= second.heaviest else (second, first)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = other.shift - base.shift
        return base._replace(
            weight=base.weight + other.weight,
            probe=base.probe + other.probe,
            sums=base.sums + other.sums + other.weight * apart,
            squares=base.squares + other.squares + apart * (2 * other.sums + other.weight * apart),
            products=base.products + other.products + other.probe * apart,
            small_steps=np.where(
                (base.small_steps > 0) & (base.small_steps < np.inf), base.small_steps, other.small_steps
            ),
        )


def multiply(block: Any, view: View, coefs: Floats) -> Floats:
    return _design(block, view).multiply(coefs)


def correlate(block: Any, view: View, vectors: Floats) -> Floats:
    return _design(block, view).correlate(np.ascontiguousarray(vectors))


def gram(block: Any, view: View, weights: Floats, first: int) -> Floats:
    return _design(block, view).gram(weights, first)


def block_grams(block: Any, view: View, starts: Indices, weights: Floats) -> Floats:
    return _design(block, view).block_grams(np.arange(starts[-1]), starts, np.ascontiguousarray(weights))


def combine(block: Any, view: View, matrix: Any) -> Any:
    """The centred and scaled block times a sparse matrix with no empty column, on the block's device."""
    design = _design(block, view)
    if isinstance(design, _OnDevice):
        return design.centred() @ beside(block, matrix.toarray() * view.inverse_scale[:, None])
    basis = Basis.of_matrix(matrix)
    combined = design._combine(basis, np.ones(block.shape[0]), np.zeros(len(basis)), None)
    return combined.matrix if isinstance(combined, DenseDesign) else combined.columns(np.arange(len(basis))).T


def combine_here(block: Any, view: View, matrix: Any) -> Floats:
    return np.asarray(to_host(combine(block, view, matrix)))


def _design(block: Any, view: View) -> StoredDesign | _OnDevice:
    if sparse.issparse(block):
        return SparseDesign(SparseDesign._adopt(block), *view)
    if not isinstance(block, np.ndarray):
        return _OnDevice(block, view)
    readable = block.dtype.isnative and block.dtype.char not in "eg"
    return DenseDesign(DenseDesign._adopt(np.asarray(block, None if readable else np.float64)), *view)


class _OnDevice:
    """A design's products in the array API. They are taken in double precision, after centring."""

    def __init__(self, block: Any, view: View) -> None:
        self.matrix, self.view = block, view

    def centred(self) -> Any:
        return deviations(self.matrix, self.view.center)

    def multiply(self, coefs: Floats) -> Floats:
        return np.asarray(to_host(beside(self.matrix, coefs * self.view.inverse_scale) @ self.centred().mT))

    def correlate(self, vectors: Floats) -> Floats:
        return np.asarray(to_host(beside(self.matrix, vectors) @ self.centred()) * self.view.inverse_scale)

    def gram(self, weights: Floats, first: int) -> Floats:
        columns = self._scaled()
        return np.asarray(to_host((columns[:, first:].mT * beside(columns, weights)) @ columns))

    def block_grams(self, members: Indices, starts: Indices, weights: Floats) -> Floats:
        columns, weights, blocks = self._scaled(), beside(self.matrix, weights), []
        for index, (start, stop) in enumerate(pairwise(starts.tolist())):
            own = columns[:, start:stop]
            square = (own.mT * weights[index % weights.shape[0], :]) @ own
            blocks.append(to_host(square)[np.tri(stop - start, dtype=bool)])
        return np.concatenate(blocks)

    @staticmethod
    def _row(block: Any, row: int) -> Floats:
        return np.asarray(to_host(block[row, :]), dtype=np.float64)

    @staticmethod
    def _moments(block: Any, weights: Floats, probe: Floats, shift: Floats) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            values, vectors = deviations(block, shift), beside(block, np.array([weights, probe]))
            sums, products = to_host(vectors @ values)
            values *= values
            return np.array([sums, to_host(vectors[0, :] @ values), products])

    def _small_steps(self) -> Floats:
        rows = as_dense(
            pick(self.matrix, np.arange(0, self.matrix.shape[0], max(1, self.matrix.shape[0] // 4)), axis=0)
        )
        return DenseDesign(rows, *self.view)._small_steps()

    def _scaled(self) -> Any:
        columns = self.centred()
        columns *= beside(columns, self.view.inverse_scale)
        return columns
