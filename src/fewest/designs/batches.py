"""A design's rows in small random batches, for stochastic methods."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices
from fewest.designs.base import Design
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import to_host


class Batch:
    """Some rows of a design, with its two products."""

    def __init__(self, design: Design, values: Any, rows: Indices) -> None:
        self.rows, self._factors = rows, design.inverse_scale
        self._center: Floats | None
        if sparse.issparse(values):
            self._values, self._center = values, design.center
        else:
            self._values, self._center = np.subtract(values, design.center, dtype=np.float64), None

    def multiply(self, coefs: Floats) -> Floats:
        scaled = (coefs * self._factors).T
        products: Floats = self._values @ scaled
        return products.T if self._center is None else (products - self._center @ scaled).T

    def correlate(self, vectors: Floats) -> Floats:
        products: Floats = vectors @ self._values
        if self._center is not None:
            products -= vectors.sum(axis=1)[:, None] * self._center
        return products * self._factors


class Batches:
    def __init__(self, design: Design) -> None:
        if not design.stored:
            raise ValueError("A stochastic solver needs X's rows, which a LinearOperator does not give.")
        self.design, self._matrix = design, _by_rows(design.matrix)
        #: A step costs something for every column, so a batch of sparse rows is at least this long.
        self.least_size = min(4096, design.n_features * design.n_rows // (8 * design.n_entries + 1))

    def shuffled(self, size: int, weights: Floats, random: np.random.Generator) -> Iterator[Batch]:
        """Each row with weight once. A partitioned matrix is shuffled by blocks, and within each."""
        matrix = self._matrix
        if not isinstance(matrix, Partitioned):
            yield from self._within(matrix, 0, size, weights, random)
            return
        matrix = matrix.whole_rows()
        for index in random.permutation(len(matrix.row_parts)).tolist():
            wanted = matrix.row_parts[index]
            for rows, _, block in matrix.map(to_host, lambda rows, _: () if rows == wanted else None):  # noqa: B023
                yield from self._within(_by_rows(block), rows.start, size, weights[rows], random)

    def _within(
        self, block: Any, top: int, size: int, weights: Floats, random: np.random.Generator
    ) -> Iterator[Batch]:
        if len(order := random.permutation(np.flatnonzero(weights))):
            for rows in np.array_split(order, max(1, len(order) // size)):
                yield Batch(self.design, block[rows], top + rows)


def _by_rows(matrix: Any) -> Any:
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
