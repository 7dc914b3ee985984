"""A NumPy array of any order and numeric type, read in place."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest._kernels import in_parallel, kernel
from fewest._memory import require_memory
from fewest.designs.base import Design, Packed, StoredDesign, triangle_ends
from fewest.structures import Basis

_TILE = 1 << 17
_RUN = 256
# From about this many columns a block repays the copy that BLAS needs.
_LARGE_BLOCK = 32


class DenseDesign(StoredDesign):
    matrix: Array
    #: Set by `take`, whose copy is already centred and scaled.
    _gathered = False
    #: Room for that copy to grow in.
    _storage: Floats

    @staticmethod
    def _adopt(matrix: Array) -> Array:
        # Numba compiles anew for read-only arrays, so make them all read-only.
        matrix = matrix.view()
        matrix.flags.writeable = False
        return matrix

    @staticmethod
    def _row(matrix: Array, row: int) -> Floats:
        return np.array(matrix[row], dtype=np.float64)

    @staticmethod
    def _moments(matrix: Array, weights: Floats, probe: Floats, shift: Floats) -> Floats:
        n_rows, n_features = matrix.shape
        if not _is_row_major(matrix):
            moments = np.empty((3, n_features))
            in_parallel(
                partial(_column_moments, matrix.T, weights, probe, shift, moments), n_features, matrix.size
            )
            return moments
        # A fixed split of the rows keeps the rounding the same for any number of threads.
        parts = np.zeros((1 if matrix.size < 4_000_000 else min(8, 1 + n_rows // 256), 3, n_features))
        in_parallel(partial(_row_moments, matrix, weights, probe, shift, parts), len(parts), matrix.size)
        total: Floats = parts[0] if len(parts) == 1 else parts.sum(axis=0)
        return total

    @property
    def n_entries(self) -> int:
        return self.matrix.size

    @property
    def allowance(self) -> int:
        # A few arrays of this size, and the vectors with one entry a column, stay under a quarter of X.
        return max(_TILE, self.matrix.nbytes // 256)

    def multiply(self, coefs: Floats) -> Floats:
        if self._gathered:
            return coefs @ self.matrix.T
        scaled = coefs * self.inverse_scale
        if self._suits_blas:
            products = scaled @ self.matrix.T
        else:
            products = np.zeros((len(coefs), self.n_rows))
            for rows, columns, tile in self._tiles():
                products[:, rows] += scaled[:, columns] @ tile.T
        if not self._far_from_zero:
            products -= (scaled @ self.center)[:, None]
        return products

    def correlate(self, vectors: Floats) -> Floats:
        if self._gathered:
            return _product(vectors, self.matrix)
        if len(vectors) == 1 and not self._suits_blas:
            return self._moments(self.matrix, vectors[0], vectors[0], self.center)[:1] * self.inverse_scale
        if self._suits_blas:
            products = _product(vectors, self.matrix)
        else:
            products = np.zeros((len(vectors), self.n_features))
            for rows, columns, tile in self._tiles():
                products[:, columns] += vectors[:, rows] @ tile
        if not self._far_from_zero:
            totals = vectors.sum(axis=1)
            # Slopes that sum to 0 but for rounding need no centring, unless that rounding would be magnified.
            if self._off_centre or (np.abs(totals) > 1e-14 * np.abs(vectors).sum(axis=1)).any():
                products -= totals[:, None] * self.center
        if self._scaled:
            products *= self.inverse_scale
        return products

    def gram(self, weights: Floats, first: int = 0) -> Floats:
        step = max(1024, 2 * _TILE // max(self.n_features, 1))
        tops, block = range(0, self.n_rows, step), self.matrix.T
        if self._gathered and weights.min() == weights.max():
            return np.asarray((block[first:] @ block.T) * weights[0])
        if self._gathered and first:
            return np.asarray((block[first:] * weights) @ block.T)
        pieces = (self._weighted_rows(slice(top, top + step), weights) for top in tops)
        gram: Floats = reduce(iadd, (piece[:, first:].T @ piece for piece in pieces))
        return gram

    def _weighted_rows(self, rows: slice, weights: Floats) -> Floats:
        roots = np.sqrt(weights[rows, None])
        if self._gathered:
            return np.asarray(self.matrix[rows] * roots)
        piece: Floats = self.matrix[rows] - self.center
        piece *= self.inverse_scale
        piece *= roots
        return piece

    def block_grams(self, members: Indices, starts: Indices, weights: Floats) -> Floats:
        ends = triangle_ends(starts)
        blocks, run = np.zeros(ends[-1]), np.empty(self.n_rows)
        if len(members) > _LARGE_BLOCK * (len(starts) - 1):
            for block, (start, stop) in enumerate(pairwise(starts)):
                columns = self.columns(members[start:stop])
                columns *= np.sqrt(weights[block % len(weights)])
                blocks[ends[block] : ends[block + 1]] = (columns @ columns.T)[
                    np.tri(stop - start, dtype=bool)
                ]
            return blocks
        if self._gathered:
            _block_grams(self.matrix.T, members, starts, weights, run, blocks)
            return blocks
        step = max(1, _TILE // (self.n_rows * int(np.diff(starts).max())))
        for first in range(0, len(starts) - 1, step):
            edges = starts[first : first + step + 1]
            columns = self.columns(members[edges[0] : edges[-1]])
            own_weights = weights if len(weights) == 1 else weights[first : first + step]
            _block_grams(
                columns, np.arange(len(columns)), edges - edges[0], own_weights, run, blocks[ends[first] :]
            )
        return blocks

    def _small_steps(self) -> Floats:
        rows, least = self.matrix[:: max(1, self.n_rows // 4)][:4], np.full(self.n_features, np.inf)
        for row, other in pairwise(rows):
            steps = np.abs(np.subtract(row, other, dtype=np.float64))
            steps[steps == 0] = np.inf
            np.minimum(least, steps, out=least)
        return least

    def sample(self, features: Indices, step: int) -> Floats:
        return self.matrix[::step][:, features].astype(np.float64)

    def columns(self, features: Indices) -> Floats:
        return self._gather(features, np.empty((len(features), self.n_rows)))

    def take(self, features: Indices, *, intercept: bool = False, grown: Design | None = None) -> Design:
        return gathered(self._gather, self, features, intercept, grown)

    @classmethod
    def holding(cls, storage: Floats, norms: Floats) -> DenseDesign:
        """The design whose columns are the first rows of `storage`, as they are."""
        taken = cls(storage[: len(norms)].T, np.zeros(len(norms)), np.ones(len(norms)), norms)
        taken._gathered, taken._storage = True, storage
        return taken

    def _combine(
        self, basis: Basis, weights: Floats, floors: Floats, known: tuple[Design, Indices] | None
    ) -> Design:
        if known is not None and known[0].n_features:
            new = (known[1] < 0).nonzero()[0]
            storage, norms = known[0].columns(known[1]), known[0].norms[known[1]]
        else:
            new, storage, norms = (
                np.arange(len(basis)),
                np.empty((len(basis), self.n_rows)),
                np.empty(len(basis)),
            )
        entries = (
            basis.members,
            basis.starts,
            self.center[basis.members],
            basis.values * self.inverse_scale[basis.members],
        )
        counts, firsts = basis.starts[new + 1] - basis.starts[new], basis.members[basis.starts[new]]
        # BLAS reads a long run of columns at the full speed of memory.
        runs = (
            (counts > 3)
            & (counts * self.n_rows > 20_000)
            & (basis.members[basis.starts[new + 1] - 1] - firsts == counts - 1)
        )
        runs &= self._suits_blas and not self._off_centre
        for column, first, count in zip(
            new[runs].tolist(), firsts[runs].tolist(), counts[runs].tolist(), strict=True
        ):
            factors = entries[3][basis.starts[column] :][:count]
            np.matmul(self.matrix[:, first : first + count], factors, out=storage[column])
            storage[column] -= self.center[first : first + count] @ factors
        task = partial(_combine, self.matrix, _is_row_major(self.matrix), *entries, new[~runs], storage)
        in_parallel(
            task,
            self.n_rows,
            int(counts[~runs].sum()) * self.n_rows // (1 if _is_row_major(self.matrix) else 4),
        )
        _measure(storage, weights, floors, new, norms)
        return DenseDesign.holding(storage, norms)

    def pack(self, *, intercept: bool) -> Packed:
        starts = np.arange(self.n_features + 1) * self.n_rows
        return Packed(starts, np.empty(0, np.uint32), self.matrix.T.reshape(-1), self.center)

    def _gather(self, features: Indices, block: Floats) -> Floats:
        if self._gathered:
            return self.matrix.T.take(features, axis=0, out=block, mode="clip")
        task = partial(_gather, self.matrix, features, self.center, self.inverse_scale, block)
        in_parallel(task, self.n_rows, block.size * 4)
        return block

    @cached_property
    def _far_from_zero(self) -> bool:
        """Whether centring after a product, and not before it, would cost over four digits."""
        return bool(self._distant_columns(1e4).any())

    @cached_property
    def _scaled(self) -> bool:
        return bool((self.inverse_scale != 1).any())

    @cached_property
    def _off_centre(self) -> bool:
        return bool(self._distant_columns(30.0).any())

    @cached_property
    def _suits_blas(self) -> bool:
        unit_stride = 8 in self.matrix.strides and min(self.matrix.strides) > 0 and self.matrix.flags.aligned
        return self.matrix.dtype == np.float64 and unit_stride and not self._far_from_zero

    def _tiles(self) -> Iterator[tuple[slice, slice, Floats]]:
        """Float64 copies of pieces that fit in the cache, already centred if they are far from zero."""
        # Long reads in the order of storage let the processor fetch ahead.
        by_rows = _is_row_major(self.matrix)
        along, across = self.matrix.shape[::-1] if by_rows else self.matrix.shape
        length = min(along, max(4096, _TILE // across))
        count = min(across, _TILE // length)
        height, width = (count, length) if by_rows else (length, count)
        buffer = np.empty((height, width), order="C" if by_rows else "F")
        for top in range(0, self.n_rows, height):
            for left in range(0, self.n_features, width):
                rows, columns = slice(top, top + height), slice(left, left + width)
                piece = self.matrix[rows, columns]
                tile = buffer[: piece.shape[0], : piece.shape[1]]
                tile[...] = piece
                if self._far_from_zero:
                    tile -= self.center[columns]
                yield rows, columns, tile


def gathered(
    gather: Callable[[Indices, Floats], Floats],
    design: Design,
    features: Indices,
    intercept: bool,
    grown: Design | None,
) -> DenseDesign:
    """`Design.take`, given a function that writes columns into the rows of an array."""
    width, known = intercept + len(features), 0
    require_memory(
        8 * (width - (grown.n_features if grown else 0)) * design.n_rows,
        f"A working set of {width:,} columns",
    )
    if isinstance(grown, DenseDesign):
        storage, known = grown._storage, grown.n_features
        if len(storage) < width:
            storage = np.empty((min(2 * width, intercept + design.n_features), design.n_rows))
            storage[:known] = grown.matrix.T
    else:
        storage = np.empty((width, design.n_rows))
    storage[known:intercept] = 1.0
    known = max(known, intercept)
    gather(features[known - intercept :], storage[known:width])
    norms = np.ones(width)
    norms[intercept:] = design.norms[features]
    return DenseDesign.holding(storage, norms)


def _product(vectors: Floats, matrix: Array) -> Floats:
    # With a few long vectors, BLAS is up to half as fast again the other way round.
    if 2 < len(vectors) < 24 and len(matrix) > 300:
        return np.ascontiguousarray((matrix.T @ vectors.T).T)
    return vectors @ matrix


def _is_row_major(matrix: Array) -> bool:
    return abs(matrix.strides[1]) <= abs(matrix.strides[0])


@kernel
def _row_moments(
    matrix: Array,
    weights: Floats,
    probe: Floats,
    shift: Floats,
    parts: Floats,
    first_part: int,
    last_part: int,
) -> None:
    for part in range(first_part, last_part):
        stop = len(weights) * (part + 1) // len(parts)
        # Two rows at a time halve the traffic on the totals. A lone last row pairs with itself, unweighted.
        for row in range(len(weights) * part // len(parts), stop, 2):
            other = row + 1 if row + 1 < stop else row
            weight, other_weight = weights[row], weights[other] * (other - row)
            factor, other_factor = probe[row], probe[other] * (other - row)
            for column in range(len(shift)):
                first, second = matrix[row, column] - shift[column], matrix[other, column] - shift[column]
                parts[part, 0, column] += weight * first + other_weight * second
                parts[part, 1, column] += weight * first * first + other_weight * second * second
                parts[part, 2, column] += factor * first + other_factor * second


@kernel
def _column_moments(
    columns: Array, weights: Floats, probe: Floats, shift: Floats, moments: Floats, start: int, stop: int
) -> None:
    for column in range(start, stop):
        total = square = product = 0.0
        for row in range(len(weights)):
            value = columns[column, row] - shift[column]
            total += weights[row] * value
            square += weights[row] * value * value
            product += probe[row] * value
        moments[0, column], moments[1, column], moments[2, column] = total, square, product


@kernel
def _gather(
    matrix: Array,
    features: Indices,
    center: Floats,
    inverse_scale: Floats,
    block: Floats,
    start: int,
    stop: int,
) -> None:
    # Unsigned rows spare the test for negative indices, which would stop the loop from vectorising.
    # Short runs of rows keep the cache lines of a row-major matrix alive from one column to the next.
    for top in range(start, stop, 64):
        rows = range(np.uintp(top), np.uintp(top + 64 if top + 64 < stop else stop))
        for position in range(len(features)):
            feature = features[position]
            middle, factor = center[feature], inverse_scale[feature]
            for row in rows:
                block[position, row] = (matrix[row, feature] - middle) * factor


@kernel
def _combine(
    matrix: Array, row_major: bool, members: Indices, starts: Indices, centers: Floats, factors: Floats,
    wanted: Indices, block: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    run = 32 if row_major else 2048
    for top in range(start, stop, run):
        rows = range(np.uintp(top), np.uintp(top + run if top + run < stop else stop))
        for column in wanted:
            first, count = starts[column], starts[column + 1] - starts[column]
            if row_major and count >= 8 and members[first + count - 1] - members[first] == count - 1:
                for row in rows:
                    total = 0.0
                    for k in range(count):
                        own = np.uintp(first + k)
                        total += (matrix[row, np.uintp(members[first] + k)] - centers[own]) * factors[own]
                    block[column, row] = total
                continue
            for row in rows:
                block[column, row] = 0.0
            for entry in range(np.uintp(first), np.uintp(first + count)):
                feature, middle, factor = members[entry], centers[entry], factors[entry]
                for row in rows:
                    block[column, row] += (matrix[row, feature] - middle) * factor


@kernel
def _measure(columns: Floats, weights: Floats, floors: Floats, wanted: Indices, norms: Floats) -> None:
    """The mean squares of some columns. One that is not above its floor is set to zero."""
    for column in wanted:
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * columns[column, row] * columns[column, row]
        norms[column] = total if total > floors[column] else 0.0
        if not norms[column]:
            for row in range(len(weights)):
                columns[column, row] = 0.0


@kernel
def _block_grams(
    columns: Floats, members: Indices, starts: Indices, weights: Floats, weighted: Floats, blocks: Floats
) -> None:
    n_rows = columns.shape[1]
    position = 0
    for block in range(len(starts) - 1):
        first, own = position, block if len(weights) > 1 else 0
        # Short runs of rows stay in the cache while every pair of columns is multiplied.
        for top in range(0, n_rows, _RUN):
            rows = range(np.uintp(top), np.uintp(top + _RUN if top + _RUN < n_rows else n_rows))
            position = first
            for a in range(starts[block], starts[block + 1]):
                left = members[a]
                for row in rows:
                    weighted[row] = columns[left, row] * weights[own, row]
                for b in range(starts[block], a + 1):
                    right, total = members[b], 0.0
                    for row in rows:
                        total += weighted[row] * columns[right, row]
                    blocks[position] += total
                    position += 1
