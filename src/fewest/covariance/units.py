"""From the caller's rows to the standard units in which the graph is fitted, and their likelihood there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices, row_indices
from fewest.covariance.correlations import Correlations
from fewest.covariance.problem import Estimate
from fewest.covariance.ranks import Margins
from fewest.designs import as_design
from fewest.partitioned import Partitioned
from fewest.structures import Features


@dataclass(frozen=True, eq=False)
class Units:
    """A column is mapped through `margins`, if there are any, less `center`, over `spreads`."""

    center: Floats
    #: 0 for a constant column.
    spreads: Floats
    margins: Margins | None = None

    @classmethod
    def measure(
        cls, matrix: Any, counts: Floats, features: Features, *, by_rank: bool = False
    ) -> tuple[Units, Correlations]:
        """A constant column gets no correlation with any other."""
        weights, margins = counts / counts.sum(), None
        if by_rank and isinstance(matrix, Partitioned):
            matrix = matrix.in_memory("covariance='rank'")
        design = as_design(matrix, weights, weights, features, center=True, scale=True)[0]
        if by_rank:
            margins = Margins.measure(design.matrix, weights)
            design = as_design(
                margins.scores(design.matrix), weights, weights, features, center=True, scale=True
            )[0]
            margins.thin()
        spreads = (design.inverse_scale > 0) / (design.inverse_scale + (design.inverse_scale == 0))
        return cls(design.center, spreads, margins), Correlations.of(design, weights)

    @property
    def scales(self) -> Floats:
        """The standard deviations of the variables that the model describes."""
        return self.spreads if self.margins is None else np.ones(len(self.spreads))

    def likelihoods(
        self, matrix: Any, rows: Indices, counts: Floats, estimates: Sequence[Estimate]
    ) -> Floats:
        """Each model's mean Gaussian log-likelihood of some rows, which have these weights."""
        size, squares = len(self.center), np.zeros(len(estimates))
        blocks = self._blocks(matrix, rows, np.sqrt(counts / counts.sum()))
        if sum(one.precision.nnz + one.loadings.size for one in estimates) > size * size / 16:
            gram = reduce(np.add, (block.T @ block for block in blocks))
            for index, one in enumerate(estimates):
                squares[index] = (
                    gram[row_indices(one.precision), one.precision.indices] * one.precision.data
                ).sum()
                squares[index] -= np.vdot(gram @ one.loadings, one.loadings)
        else:
            for block in blocks:
                columns = np.ascontiguousarray(block.T)
                squares += [
                    np.vdot(one.precision @ columns, columns) - np.square(block @ one.loadings).sum()
                    for one in estimates
                ]
        values: Floats = 0.5 * (
            np.array([one.log_determinant for one in estimates]) - squares - self._constant
        )
        return values

    def row_losses(self, matrix: Any, rows: Indices, estimate: Estimate) -> Floats:
        """Minus each row's log-likelihood."""
        squares = [
            ((estimate.precision @ block.T) * block.T).sum(axis=0)
            - np.square(block @ estimate.loadings).sum(axis=1)
            for block in self._blocks(matrix, rows, np.ones(len(rows)))
        ]
        return np.asarray(0.5 * (np.concatenate(squares) + self._constant - estimate.log_determinant))

    @property
    def _constant(self) -> float:
        return len(self.center) * math.log(2 * math.pi) + 2 * float(np.log(self.scales).sum())

    def _blocks(self, matrix: Any, rows: Indices, roots: Floats) -> Iterator[Floats]:
        matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
        step = max(64, (1 << (24 if isinstance(matrix, Partitioned) else 21)) // len(self.center))
        for top in range(0, len(rows), step):
            own = rows[top : top + step]
            block: Any = matrix.rows(own) if isinstance(matrix, Partitioned) else matrix[own]
            block = block.toarray() if sparse.issparse(block) else block
            block = block if self.margins is None else self.margins.scores(block)
            yield (block - self.center) / self.spreads * roots[top : top + step, None]
