"""X on disk, on a cluster or on a GPU. Products are taken where the blocks lie."""

from functools import partial
from typing import Any, Self

import numpy as np

from fewest._arrays import NOTHING, Array, Floats, Indices
from fewest._memory import require_memory, total_memory
from fewest.designs import pieces
from fewest.designs.base import Design, Packed, View, measured
from fewest.designs.dense import DenseDesign, gathered
from fewest.designs.pieces import Moments
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import as_dense
from fewest.structures import Basis, Features


class PartitionedDesign(Design):
    """A working set comes into memory if there is room for it, and otherwise is another of these."""

    matrix: Partitioned
    in_memory = False
    #: What the first pass found, and its probe.
    _first_pass: tuple[Moments, Floats] | None = None
    #: How strongly each column went with the last vectors, which foretells the next working set.
    _interest: Floats | None = None

    @classmethod
    def view(
        cls, matrix: Any, weights: Floats, probe: Floats, features: Features, *, center: bool, scale: bool
    ) -> tuple[Self, Floats]:
        found = _moments(matrix, weights, probe)
        moments = np.array([found.sums, found.squares, found.products])
        view, products = measured(matrix, found.shift, moments, probe, features, center=center, scale=scale)
        design = cls(matrix, *view)
        design._first_pass, design._interest = (found, probe), np.zeros(design.n_features)
        design._note(probe[None], products[None])
        return design, products

    @property
    def n_entries(self) -> int:
        return self.n_rows * self.n_features

    @property
    def allowance(self) -> int:
        # With millions of columns, a pass must still serve a batch of vectors, if memory allows.
        return max(1 << 23, min(24 * self.n_features, total_memory() // 256))

    def multiply(self, coefs: Floats) -> Floats:
        def arguments(rows: slice, columns: slice) -> Any:
            return (self._view(columns), coefs[:, columns]) if coefs[:, columns].any() else None

        products = np.zeros((len(coefs), self.n_rows))
        for rows, _, part in self.matrix.map(pieces.multiply, arguments):
            products[:, rows] += part
        return products

    def correlate(self, vectors: Floats) -> Floats:
        parts = self.matrix.total(
            pieces.correlate, lambda rows, columns: (self._view(columns), vectors[:, rows])
        )
        self._note(vectors, products := np.hstack(parts))
        return products

    def gram(self, weights: Floats, first: int = 0) -> Floats:
        totals = self.matrix.whole_rows().total(
            pieces.gram, lambda rows, columns: (self._view(columns), weights[rows], first)
        )
        return np.array(totals[0])

    def block_grams(self, members: Indices, starts: Indices, weights: Floats) -> Floats:
        view = self._view(members)
        totals = self.matrix.select(members).total(
            pieces.block_grams, lambda rows, _: (view, starts, weights[:, rows])
        )
        return np.array(totals[0])

    def sample(self, features: Indices, step: int) -> Floats:
        matrix = self.matrix.select(features) if len(features) == self.n_features else self._near(features)
        return matrix.rows(np.arange(0, self.n_rows, step)).astype(np.float64)

    def columns(self, features: Indices) -> Floats:
        require_memory(8 * len(features) * self.n_rows, f"Holding {len(features):,} columns of X")
        return self._gather(features, np.empty((len(features), self.n_rows)))

    def take(self, features: Indices, *, intercept: bool = False, grown: Design | None = None) -> Design:
        if self._has_room(len(features)):
            return gathered(partial(self._gather, held=features), self, features, intercept, grown)
        # A column of zeros with its centre at −1 is a column of ones.
        one, view = np.ones(int(intercept)), self._view(features)
        matrix = self._near(np.append(np.full(len(one), -1), features)).keep()
        if self.matrix.reads_ahead:
            self._check_unchanged(
                int(features[-1]), matrix.select(np.array([matrix.shape[1] - 1])).collect()[:, 0]
            )
        return PartitionedDesign(
            matrix, *(np.append(*pair) for pair in zip((-one, one, one), view, strict=True))
        )

    def part(self, features: Indices) -> Design:
        return PartitionedDesign(self.matrix.select(features), *self._view(features))

    def span(self, start: int, stop: int) -> Self:
        if stop - start == self.n_features:
            return self
        part = type(self)(self.matrix.part(slice(start, stop)), *self._view(slice(start, stop)))
        part._interest = None if self._interest is None else self._interest[start:stop]
        return part

    def normalized(self) -> tuple[Self, Floats]:
        design, factors = super().normalized()
        design._first_pass, design._interest = self._first_pass, self._interest
        return design, factors

    def pack(self, *, intercept: bool) -> Packed:
        return DenseDesign.holding(self.columns(np.arange(self.n_features)), self.norms).pack(
            intercept=intercept
        )

    def _combine(
        self, basis: Basis, weights: Floats, floors: Floats, known: tuple[Design, Indices] | None
    ) -> Design:
        if not self._has_room(len(basis)):
            used = np.unique(basis.members)
            mixing = partial(pieces.combine, view=self._view(used), matrix=basis.matrix[used])
            matrix = self.matrix.select(used).mix(mixing, len(basis), np.float64).keep()
            found = _moments(matrix, weights, weights)
            norms = found.squares + found.shift * (2 * found.sums + found.weight * found.shift)
            return PartitionedDesign(
                matrix, 0 * norms, np.where(norms > floors, 1.0, 0.0), norms * (norms > floors)
            )
        places = np.full(len(basis), -1) if known is None or not known[0].in_memory else known[1]
        storage, new = np.zeros((len(basis), self.n_rows)), np.flatnonzero(places < 0)
        if known is not None and len(new) < len(basis):
            storage[places >= 0] = known[0].columns(places[places >= 0])
        if len(new):
            self._add_images(basis.matrix[:, new].tocsr(), new, storage)
        norms = np.einsum("jn,jn,n->j", storage, storage, weights)
        storage[norms <= floors] = 0.0
        return DenseDesign.holding(storage, norms * (norms > floors))

    def _add_images(self, directions: Any, places: Indices, storage: Floats) -> None:
        used = np.flatnonzero(np.diff(directions.indptr))
        directions = directions[used]
        matrix = self._near(used) if self._has_room(len(used)) else self.matrix.part(used)

        def reached(columns: slice) -> Indices:
            return np.unique(directions[columns].indices)

        for rows, columns, images in matrix.map(
            pieces.combine_here,
            lambda _, columns: (self._view(used[columns]), directions[columns][:, reached(columns)]),
        ):
            storage[places[reached(columns)], rows] += images.T

    def _small_steps(self) -> Floats:
        return super()._small_steps() if self._first_pass is None else self._first_pass[0].small_steps

    def _view(self, columns: Indices | slice) -> View:
        return View(self.center[columns], self.inverse_scale[columns], self.norms[columns])

    def _has_room(self, count: int) -> bool:
        return count <= 1 or 8 * count * self.n_rows <= self.matrix.room

    def _gather(self, features: Indices, block: Floats, held: Indices = NOTHING) -> Floats:
        if len(features):
            for rows, _, values in self._near(features, held).map(as_dense):
                block[:, rows] = values.T
            self._check_unchanged(int(features[-1]), block[-1])
            block -= self.center[features, None]
            block *= self.inverse_scale[features, None]
        return block

    def _near(self, features: Indices, held: Indices = NOTHING) -> Partitioned:
        """A pass that fetches these also fills the room with the likeliest others, or doubles them."""
        likely, room = NOTHING, self.matrix.room // (self.n_rows * self.matrix.dtype.itemsize)
        spare = min(max(room - len(features), len(features)), self.n_features // 8)
        if self._interest is not None and spare:
            interest = self._interest.copy()
            interest[features] = interest[held] = 0.0
            likely = interest.argpartition(-spare)[-spare:]
        return self.matrix.near(features, likely)

    def _note(self, vectors: Floats, products: Floats) -> None:
        if self._interest is not None and self.matrix.reads_ahead and len(vectors):
            sizes = np.abs(products) / (np.abs(vectors).sum(axis=1)[:, None] + 1e-300)
            self._interest[:] = sizes.max(axis=0) / np.sqrt(self.norms + (self.norms == 0))

    def _check_unchanged(self, feature: int, values: Array) -> None:
        """A column must give the product that it gave in the first pass."""
        if self._first_pass is None:
            return
        first, probe = self._first_pass
        values = values - first.shift[feature]
        if not abs(probe @ values - first.products[feature]) <= 1e-8 * (np.abs(probe) @ np.abs(values)):
            raise ValueError(
                "X changed between two passes over it, or its rows came in another order. If it is computed "
                "lazily, persist it or write it to disk first."
            )


def _moments(matrix: Partitioned, weights: Floats, probe: Floats) -> Moments:
    stripes = matrix.total(pieces.moments, lambda rows, _: (weights[rows], probe[rows]), pieces.merge_moments)
    by_column = (np.concatenate(parts) for parts in list(zip(*stripes, strict=True))[3:])
    return Moments(*stripes[0][:3], *by_column)
