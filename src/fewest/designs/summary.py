"""Sufficient statistics for least squares, held as a few rows that stand for many."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices
from fewest.designs.base import bad_column_error, first_bad_column
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import beside, deviations, is_on_host, namespace, to_host
from fewest.partitioned.local import on_disk
from fewest.structures import Features

# A Gram matrix squares the condition number. With no eigenvalue below this, on a unit diagonal, it still
# gives every sum of squares to about nine digits.
_LEAST_EIGENVALUE = 1e-6


@dataclass(frozen=True, eq=False)
class Summary:
    """With A = [1, X − shift, y − shift] and the weights W, `factor`ᵀ `factor` = Aᵀ W A.

    The shift is one of the rows, which keeps the digits of a column far from 0, and a constant column 0.
    """

    factor: Floats
    shift: Floats
    n_rows: int

    @classmethod
    def of(cls, matrix: Any, y: Floats, counts: Floats, features: Features) -> Summary:
        """From one pass over X, or two if it is ill-conditioned. y has a row for each output."""
        blocks = (
            matrix
            if isinstance(matrix, Partitioned)
            else on_disk(sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix)
        )
        blocks, heaviest, total = blocks.whole_rows(), int(counts.argmax()), float(counts.sum())
        shift = np.append(blocks.rows(np.array([heaviest]))[0].astype(np.float64), y[:, heaviest])
        roots, count = np.sqrt(counts / total), matrix.shape[1]
        others = np.vstack([roots, (y - shift[count:, None]) * roots])

        def arguments(rows: slice, _: slice) -> tuple[Floats, Floats]:
            return shift[:count], others[:, rows]

        factor: Any
        with np.errstate(invalid="ignore", over="ignore"):
            if len(counts) <= len(shift):
                factor = np.vstack([part for _, _, part in blocks.map(_weighted_here, arguments)])[counts > 0]
                sums, squares = factor[:, 0] @ factor, np.einsum("ij,ij->j", factor, factor)
            else:
                gram = blocks.total(_gram, arguments)[0]
                sums, squares, factor = gram[0], gram.diagonal(), _root(gram)
        if (bad := first_bad_column(shift[:count], sums[1 : count + 1], squares[1 : count + 1])) is not None:
            raise bad_column_error(matrix, bad, features)
        if factor is None:
            factor = _compact(blocks.total(_triangle, arguments, _stack)[0])
        return cls(factor * math.sqrt(total), shift, len(counts))

    @property
    def weight(self) -> float:
        return float(self.factor[:, 0] @ self.factor[:, 0])

    def followed_by(self, later: Summary, fading: float) -> Summary:
        """The rows of both, with the weights of these multiplied by `fading`."""
        earlier = self.factor * math.sqrt(fading)
        earlier[:, 1:] += np.outer(earlier[:, 0], self.shift - later.shift)
        factor = np.vstack([earlier, later.factor])
        # A column that has been constant for long fades until it could no longer be squared.
        factor[:, np.abs(factor).max(axis=0) < 1e-130 * math.sqrt(later.weight)] = 0.0
        # The slack spreads the cost of compacting over many small batches.
        if len(factor) > 9 * factor.shape[1] // 8:
            root = _root(factor.T @ factor)
            factor = _compact(factor) if root is None else root
        return Summary(factor, later.shift, self.n_rows + later.n_rows)

    def without_rows(self) -> Summary:
        """The same from means and products alone. Otherwise the shift and the latest rows are the data's."""
        factor = _compact(self.factor)
        means = self.shift + factor[0, 1:] / factor[0, 0]
        factor[0, 1:] += factor[0, 0] * (self.shift - means)
        return Summary(factor * np.where(factor.diagonal() < 0, -1, 1)[:, None], means, self.n_rows)

    def widened(self, places: Indices, count: int) -> Summary:
        """With X's columns at these places among `count`, of which the others were 0 in every row."""
        places = np.append(places, np.arange(count, count + len(self.shift) - len(places)))
        factor, shift = np.zeros((len(self.factor), places[-1] + 2)), np.zeros(places[-1] + 1)
        factor[:, np.append(0, places + 1)], shift[places] = self.factor, self.shift
        return Summary(factor, shift, self.n_rows)

    def rows(self) -> Floats:
        """Rows of [X, y] − shift that, with equal weights, have the means and covariances of them all."""
        ones, even = self.factor[:, 0] / math.sqrt(self.weight), 1 / math.sqrt(len(self.factor))
        # A reflection changes no product, and this one makes the first column constant.
        mirror = ones + even
        rows = np.outer(mirror, mirror @ self.factor[:, 1:] / (mirror @ ones))
        rows -= self.factor[:, 1:]
        rows /= even * math.sqrt(self.weight)
        return rows


def _root(gram: Floats) -> Floats | None:
    """Cholesky's factor, or None if it would be inaccurate."""
    live = np.flatnonzero(gram.diagonal())
    sizes = np.sqrt(gram.diagonal()[live])
    unit = gram[np.ix_(live, live)] / sizes / sizes[:, None]
    try:
        np.fill_diagonal(unit, 1 - _LEAST_EIGENVALUE)
        np.linalg.cholesky(unit)
    except np.linalg.LinAlgError:
        return None
    np.fill_diagonal(unit, 1.0)
    factor = np.zeros((len(live), len(gram)))
    factor[:, live] = np.linalg.cholesky(unit, upper=True) * sizes
    return factor


def _compact(rows: Any) -> Floats:
    """The triangle of a QR decomposition, with its first entry positive."""
    triangle: Any = (
        np.linalg.qr(rows, mode="r")
        if isinstance(rows, np.ndarray)
        else to_host(namespace(rows).linalg.qr(rows)[1])
    )
    return np.asarray(triangle * math.copysign(1.0, triangle[0, 0]))


def _stack(first: Floats, second: Floats) -> Floats:
    rows = np.vstack([first, second])
    return _compact(rows) if 2 * len(rows) > 3 * rows.shape[1] else rows


def _weighted(block: Any, shift: Floats, others: Floats) -> Any:
    """A block's rows of √W A. `others` holds the columns that are not X's."""
    values = deviations(block, shift)
    xp, own = np if isinstance(values, np.ndarray) else namespace(values), beside(values, others).mT
    values *= own[:, :1]
    return xp.concat([own[:, :1], values, own[:, 1:]], axis=1)


def _weighted_here(block: Any, shift: Floats, others: Floats) -> Floats:
    return np.asarray(to_host(_weighted(block, shift, others)))


def _in_tiles(block: Any, shift: Floats, others: Floats) -> Iterator[Any]:
    """Bytes would take eight times their room as doubles."""
    block = sparse.csr_array(block) if sparse.issparse(block) else block
    step = max(2048, (1 << 20) // len(shift)) if is_on_host(block) else block.shape[0]
    for top in range(0, block.shape[0], step):
        rows = slice(top, min(top + step, block.shape[0]))
        yield _weighted(block[rows, :], shift, others[:, rows])


def _gram(block: Any, shift: Floats, others: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(reduce(iadd, (to_host(rows.mT @ rows) for rows in _in_tiles(block, shift, others))))


def _triangle(block: Any, shift: Floats, others: Floats) -> Floats:
    tiles = _in_tiles(block, shift, others)
    return reduce(_stack, (rows if isinstance(rows, np.ndarray) else _compact(rows) for rows in tiles))
