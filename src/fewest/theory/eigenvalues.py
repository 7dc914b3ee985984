"""The extreme eigenvalues of a Gram matrix's principal blocks of one size."""

import math
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.designs import Design
from fewest.theory.ranges import column_blocks

# Limits on the work, each about a second's: entries of all blocks, a dense matrix's side, and products.
_MOST_ENTRIES = 5_000_000
_LARGEST_SIDE = 2500
_MOST_PRODUCTS = 1e11
_N_STARTS = 6
_MOST_SWAPS = 50


class SparseSpectrum:
    """For Zᵀ diag(weights) Z. A `sign` of 1 asks for the largest eigenvalue, and −1 for the least."""

    def __init__(self, design: Design, weights: Floats, size: int) -> None:
        self.design, self.weights, self.size = design, weights, min(size, design.n_features)
        if self.size > _LARGEST_SIDE:
            raise ValueError(f"size is {size:,}, past the limit of {_LARGEST_SIDE:,}.")
        self.diagonal = np.concatenate([np.square(block) @ weights for _, block in column_blocks(design)])

    def extreme(self, sign: int) -> tuple[float, float, Indices]:
        """A value that no block passes, one that a block reaches, and that block's features."""
        if sign < 0 and self.size > self.design.n_rows:
            return 0.0, 0.0, np.arange(self.size)
        n_features, size = self.design.n_features, self.size
        if size in (1, n_features) or math.comb(n_features, size) * size**2 <= _MOST_ENTRIES:
            found, support = self._try_all(sign)
            proved = found
        else:
            proved, starts = self._prove(sign)
            found, support = max((self._climb(start, sign) for start in starts), key=lambda pair: pair[0])
        # Forming a Gram matrix, and finding its eigenvalues, each err by a multiple of its trace.
        trace = float(np.sort(self.diagonal)[-self.size :].sum())
        rounding = 4e-16 * (self.design.n_rows + self.size) * trace
        return max(sign * (max(proved, found) + rounding), 0.0), max(sign * found, 0.0), np.sort(support)

    def _try_all(self, sign: int) -> tuple[float, Indices]:
        if self.size == 1:
            return float((sign * self.diagonal).max()), (sign * self.diagonal).argmax(keepdims=True)
        subsets, gram = combinations(range(self.design.n_features), self.size), sign * self._gram
        best: tuple[float, Indices] = -math.inf, np.arange(self.size)
        while len(batch := np.array(list(islice(subsets, 20_000)))):
            values = np.linalg.eigvalsh(gram[batch[:, :, None], batch[:, None, :]])[:, -1]
            best = max(best, (float(values.max()), batch[values.argmax()]), key=lambda pair: pair[0])
        return best

    @cached_property
    def _gram(self) -> Floats:
        return self.design.gram(self.weights)

    def _prove(self, sign: int) -> tuple[float, list[Indices]]:
        """The best of the trace's, Gershgorin's and the interlacing bound, with starts for the search."""
        design, size, (n, p) = self.design, self.size, self.design.matrix.shape
        ceiling = float(np.sort(self.diagonal)[-size:].sum()) if sign > 0 else 0.0
        promise, starts = sign * self.diagonal, []
        if design.n_entries * p <= _MOST_PRODUCTS:
            radii, nearest = np.empty(p), np.empty(p)
            for features, block in column_blocks(design):
                rows = np.abs(design.correlate(block * self.weights))
                rows[np.arange(len(features)), features] = 0.0
                largest = np.partition(rows, p - size + 1, axis=1)[:, p - size + 1 :]
                radii[features], nearest[features] = largest.sum(axis=1), largest.max(axis=1)
            starts += list((promise + nearest).argsort()[-_N_STARTS:, None])
            promise = promise + radii
            ceiling = min(ceiling, float(promise.max()))
        starts += list(promise.argsort()[-_N_STARTS:, None])
        slack = 4e-16 * (n + p) * float(self.diagonal.sum())
        if p <= min(n, _LARGEST_SIDE):
            values, vectors = np.linalg.eigh(sign * self._gram)
            ceiling = min(ceiling, float(values[-1]) + slack)
            starts.append(np.abs(vectors[:, -1]).argsort()[-size:])
        elif sign > 0 and n <= _LARGEST_SIDE:
            outer = sum(block.T @ block for _, block in column_blocks(design))
            roots = np.sqrt(self.weights)
            ceiling = min(ceiling, float(np.linalg.eigvalsh(outer * np.outer(roots, roots))[-1]) + slack)
        return ceiling, starts

    def _climb(self, support: Indices, sign: int) -> tuple[float, Indices]:
        """Add the columns that move the eigenvalue most, and at full size swap out the least used."""
        best: tuple[float, Indices] = -math.inf, support
        swaps, n_swapped = 0, 1 + self.size // 10
        while swaps < _MOST_SWAPS:
            value, vector, columns = self._eigenpair(support, sign)
            if len(support) == self.size:
                swaps += 1
                if value > best[0] + 1e-9 * abs(value):
                    best = value, support
                elif n_swapped == 1:
                    break
                else:
                    n_swapped //= 2
            links = self.design.correlate((vector @ columns * self.weights)[None])[0]
            # The eigenvalue on the plane of this vector and each column.
            gains = sign * self.diagonal / 2 + np.hypot((value - sign * self.diagonal) / 2, links)
            gains[support] = -np.inf
            room = self.size - len(support)
            count = min(1 + len(support) // 4, room) if room else min(n_swapped, len(gains) - self.size)
            support = np.concatenate([support, gains.argsort()[-count:]])
            if not room:
                support = support[np.abs(self._eigenpair(support, sign)[1]).argsort()[-self.size :]]
        return best

    def _eigenpair(self, support: Indices, sign: int) -> tuple[float, Floats, Floats]:
        columns = self.design.columns(support)
        values, vectors = np.linalg.eigh(sign * (columns * self.weights) @ columns.T)
        return float(values[-1]), vectors[:, -1], columns
