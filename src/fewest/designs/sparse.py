"""A SciPy sparse matrix, centred without being made dense."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array, Floats, Indices
from fewest._kernels import in_parallel, kernel
from fewest._memory import require_memory
from fewest.designs.base import Design, Packed, StoredDesign, triangle_ends
from fewest.structures import Basis


class SparseDesign(StoredDesign):
    """Holds X by columns. CSC input with sorted, distinct indices is read in place; the rest is converted."""

    @staticmethod
    def _adopt(matrix: Any) -> Any:
        matrix = sparse.csc_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    @staticmethod
    def _row(matrix: Any, row: int) -> Floats:
        entries = np.flatnonzero(matrix.indices == row)
        values = np.zeros(matrix.shape[1])
        values[np.searchsorted(matrix.indptr, entries, side="right") - 1] = matrix.data[entries]
        return values

    @staticmethod
    def _moments(matrix: Any, weights: Floats, probe: Floats, shift: Floats) -> Floats:
        moments = np.empty((3, len(shift)))
        totals = float(weights.sum()), float(probe.sum()), int(np.count_nonzero(weights))
        task = partial(_column_moments, *_parts(matrix), weights, probe, *totals, shift, moments)
        in_parallel(task, len(shift), matrix.nnz * 4)
        return moments

    @property
    def n_entries(self) -> int:
        return int(self.matrix.nnz)

    @property
    def allowance(self) -> int:
        return max(1 << 20, self.n_entries // 2)

    def multiply(self, coefs: Floats) -> Floats:
        matrix, center = self._near_zero
        scaled = np.multiply(coefs, self.inverse_scale, order="C")
        products = (scaled @ -center)[:, None].repeat(self.n_rows, axis=1)
        _multiply(*_parts(matrix), scaled, products)
        return products

    def correlate(self, vectors: Floats) -> Floats:
        matrix, center = self._near_zero
        count = len(vectors)
        by_row = np.zeros((self.n_rows, 1 if count == 1 else count + -count % 4))
        by_row[:, :count] = vectors.T
        products = np.empty((count, self.n_features))
        task = partial(
            _correlate, *_parts(matrix), center, self.inverse_scale, by_row, vectors.sum(axis=1), products
        )
        in_parallel(task, self.n_features, matrix.nnz * (2 + len(vectors)))
        return products

    def gram(self, weights: Floats, first: int = 0) -> Floats:
        center, order = self._near_zero[1], self.n_features
        rows, gram = self._by_rows, np.zeros((order, order))
        sums = np.full(order, -0.5 * weights.sum()) * center
        _lower_gram(*_parts(rows), np.ascontiguousarray(weights), first, sums, gram)
        gram = (gram + np.tril(gram, -1).T)[first:]
        gram -= np.outer(center[first:], sums) + np.outer(sums[first:], center)
        gram *= np.outer(self.inverse_scale[first:], self.inverse_scale)
        return gram

    def block_grams(self, members: Indices, starts: Indices, weights: Floats) -> Floats:
        matrix, center = self._near_zero
        blocks, sums, scratch = (
            np.empty(triangle_ends(starts)[-1]),
            np.empty(len(members)),
            np.zeros(self.n_rows),
        )
        view = *_parts(matrix), center, self.inverse_scale
        _block_grams(*view, members, starts, weights, weights.sum(axis=1), sums, scratch, blocks)
        return blocks

    def _small_steps(self) -> Floats:
        if not self.matrix.nnz:
            return super()._small_steps()
        # Each column's first and last stored values, against 0.
        ends = (
            self.matrix.data.take(end, mode="clip")
            for end in (self.matrix.indptr[:-1], self.matrix.indptr[1:] - 1)
        )
        return np.asarray(np.minimum(*(np.abs(end, dtype=np.float64) for end in ends)))

    def sample(self, features: Indices, step: int) -> Floats:
        return np.asarray(self.matrix[:, features][::step].toarray(), dtype=np.float64)

    def columns(self, features: Indices) -> Floats:
        require_memory(8 * len(features) * self.n_rows, f"A dense copy of {len(features):,} columns")
        block: Floats = self.matrix[:, features].T.toarray().astype(np.float64, copy=False)
        block -= self.center[features, None]
        block *= self.inverse_scale[features, None]
        return block

    def take(self, features: Indices, *, intercept: bool = False, grown: Design | None = None) -> Design:
        # An empty column with its centre at −1 is a column of ones.
        part = self.matrix[:, features]
        indptr = np.concatenate([part.indptr[:intercept], part.indptr])
        shape = (self.n_rows, intercept + len(features))
        matrix = sparse.csc_array((part.data.astype(np.float64), part.indices, indptr), shape=shape)
        one = np.ones(int(intercept))
        return SparseDesign(
            matrix,
            np.concatenate([-one, self.center[features]]),
            np.concatenate([one, self.inverse_scale[features]]),
            np.concatenate([one, self.norms[features]]),
        )

    def _combine(
        self, basis: Basis, weights: Floats, floors: Floats, known: tuple[Design, Indices] | None
    ) -> Design:
        matrix, center = self._near_zero
        scaled = replace(basis, values=basis.values * self.inverse_scale[basis.members])
        combined, center = self._adopt(matrix @ scaled.matrix), scaled.reduce(center[:, None])[:, 0]
        norms = self._moments(combined, weights, weights, center)[1]
        return SparseDesign(combined, center, (norms > floors) * 1.0, norms * (norms > floors))

    def pack(self, *, intercept: bool) -> Packed:
        matrix, center = self._near_zero
        n_ones = intercept * self.n_rows
        starts = np.add(matrix.indptr, n_ones, dtype=np.intp)
        rows = np.concatenate([np.arange(n_ones), matrix.indices], dtype=np.uint32, casting="unsafe")
        values = np.concatenate(
            [np.ones(n_ones), matrix.data * self.inverse_scale.repeat(np.diff(matrix.indptr))]
        )
        center = center * self.inverse_scale
        starts[0] = center[:intercept] = 0
        return Packed(starts, rows, values, center)

    @cached_property
    def _by_rows(self) -> Any:
        return self._near_zero[0].tocsr()

    @cached_property
    def _near_zero(self) -> tuple[Any, Floats]:
        """The matrix and its centres, with distant columns centred outright.

        A Gram matrix would lose digits on them that tell close columns apart, and they are all but full.
        """
        shift = self.center * self._distant_columns(2.0)
        if not shift.any():
            return self.matrix, self.center
        ones = sparse.csc_array(np.ones((self.n_rows, 1)))
        return self.matrix - ones @ sparse.csc_array(shift[None]), self.center - shift


def _parts(matrix: Any) -> tuple[Array, Array, Array]:
    return matrix.indptr, matrix.indices, matrix.data


@kernel
def _column_moments(
    indptr: Array,
    indices: Array,
    data: Array,
    weights: Floats,
    probe: Floats,
    total_weight: float,
    total_probe: float,
    n_weighted: int,
    shift: Floats,
    moments: Floats,
    start: int,
    stop: int,
) -> None:
    """The probe must be 0 wherever the weight is."""
    for column in range(start, stop):
        total = square = product = stored_weight = stored_probe = 0.0
        n_stored = 0
        for entry in range(indptr[column], indptr[column + 1]):
            row, value = indices[entry], data[entry] - shift[column]
            total += weights[row] * value
            square += weights[row] * value * value
            product += probe[row] * value
            stored_weight += weights[row]
            stored_probe += probe[row]
            n_stored += weights[row] > 0
        # Counting tells a full column exactly, where subtracting weights would leave rounding behind.
        if n_stored < n_weighted:
            total -= (total_weight - stored_weight) * shift[column]
            square += abs(total_weight - stored_weight) * shift[column] * shift[column]
            product -= (total_probe - stored_probe) * shift[column]
        moments[0, column], moments[1, column], moments[2, column] = total, square, product


@kernel
def _multiply(indptr: Array, indices: Array, data: Array, coefs: Floats, products: Floats) -> None:
    for model in range(len(coefs)):
        for column in range(coefs.shape[1]):
            if coefs[model, column] != 0:
                coef = coefs[model, column]
                for entry in range(np.uintp(indptr[column]), np.uintp(indptr[column + 1])):
                    products[model, np.uintp(indices[entry])] += coef * data[entry]


@kernel
def _correlate(
    indptr: Array,
    indices: Array,
    data: Array,
    center: Floats,
    inverse_scale: Floats,
    by_row: Floats,
    totals: Floats,
    products: Floats,
    start: int,
    stop: int,
) -> None:
    # Four sums at a time stay in registers. Unsigned positions spare the test for negative indices.
    for column in range(start, stop):
        entries = range(np.uintp(indptr[column]), np.uintp(indptr[column + 1]))
        for vector in range(0, len(totals), 4):
            first = second = third = fourth = 0.0
            for entry in entries:
                row, value = np.uintp(indices[entry]), data[entry]
                first += value * by_row[row, np.uintp(vector)]
                if len(totals) > 1:
                    second += value * by_row[row, np.uintp(vector + 1)]
                    third += value * by_row[row, np.uintp(vector + 2)]
                    fourth += value * by_row[row, np.uintp(vector + 3)]
            for place, total in enumerate((first, second, third, fourth)):
                if vector + place < len(totals):
                    total -= center[column] * totals[vector + place]
                    products[vector + place, column] = total * inverse_scale[column]


@kernel
def _lower_gram(
    indptr: Array, indices: Array, data: Array, weights: Floats, first: int, sums: Floats, gram: Floats
) -> None:
    """From a matrix held by rows, add the lower triangle's rows from `first` on, and the columns' sums."""
    for row in range(len(weights)):
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            column, value = np.uintp(indices[entry]), weights[row] * data[entry]
            sums[column] += value
            if column >= first:
                for other in range(np.uintp(indptr[row]), entry + np.uintp(1)):
                    gram[column, np.uintp(indices[other])] += value * data[other]


@kernel
def _block_grams(
    indptr: Array,
    indices: Array,
    data: Array,
    center: Floats,
    inverse_scale: Floats,
    members: Indices,
    starts: Indices,
    weights: Floats,
    totals: Floats,
    sums: Floats,
    scratch: Floats,
    blocks: Floats,
) -> None:
    position = 0
    for block in range(len(starts) - 1):
        own = block % len(weights)
        for a in range(starts[block], starts[block + 1]):
            left = members[a]
            # Each column's sum carries half of the term in which both centres meet.
            sums[a] = -0.5 * center[left] * totals[own]
            for entry in range(indptr[left], indptr[left + 1]):
                scratch[indices[entry]] = weights[own, indices[entry]] * data[entry]
                sums[a] += scratch[indices[entry]]
            for b in range(starts[block], a + 1):
                right = members[b]
                total = -center[left] * sums[b] - center[right] * sums[a]
                for entry in range(indptr[right], indptr[right + 1]):
                    total += scratch[indices[entry]] * data[entry]
                blocks[position] = total * inverse_scale[left] * inverse_scale[right]
                position += 1
            for entry in range(indptr[left], indptr[left + 1]):
                scratch[indices[entry]] = 0.0
