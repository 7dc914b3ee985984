"""The null space of a sparse matrix F, and solutions of Fᵀ z = r.

Rows that start in different columns form a triangle, which suits differences of any order. What it leaves
goes to a singular value decomposition.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from fewest._arrays import Floats, Indices
from fewest.structures import Basis

#: The most values in a dense array here.
MOST_VALUES = 20_000_000


class Elimination:
    def __init__(self, matrix: Any, pivots: Indices) -> None:
        """`pivots` are rows that start in different columns, in the order of those."""
        self.matrix, self.pivots, size = matrix, pivots, matrix.shape[1]
        self._leads = matrix.indices[matrix.indptr[pivots]]
        self._untouched = np.setdiff1d(np.arange(size), matrix.indices)
        loose = np.setdiff1d(np.arange(size), np.concatenate([self._leads, self._untouched]))
        self._others = np.setdiff1d(np.arange(matrix.shape[0]), pivots)
        if len(loose) * max(size, len(self._others)) > MOST_VALUES:
            raise MemoryError
        spanning = np.zeros((size, len(loose)))
        spanning[loose, np.arange(len(loose))] = 1.0
        if len(pivots):
            self._triangle = splu(
                sparse.csc_array(matrix[pivots][:, self._leads]), "NATURAL", diag_pivot_thresh=0.0
            )
            spanning[self._leads] = -self._triangle.solve(matrix[pivots][:, loose].toarray())
        #: How much the triangle magnifies rounding.
        self.growth = float(np.nan_to_num(np.abs(spanning).max(initial=1.0), nan=np.inf))
        self._spanning = spanning

    @classmethod
    def of(cls, matrix: Any) -> Elimination | None:
        """None if it would be too large or too inexact. No row may be empty."""
        leads, lengths = matrix.indices[matrix.indptr[:-1]], np.diff(matrix.indptr)
        order, size = np.lexsort((lengths, leads)), matrix.shape[1]
        pivots = order[np.unique(leads[order], return_index=True)[1]]
        for chosen in (pivots, pivots[lengths[pivots] == 1]):
            try:
                found = cls(matrix, chosen)
            except MemoryError:
                return None
            if found.growth < (1e6 if size <= 1000 else 1e13):
                found._decompose()
                return found
        return None

    def _decompose(self) -> None:
        self._spanning = spanning = np.linalg.qr(self._spanning)[0]
        others = self.matrix[self._others]
        product = others @ spanning
        left, singular, right = np.linalg.svd(product, full_matrices=len(product) < product.shape[1])
        rank = np.count_nonzero(singular > 1e-14 * self.growth * np.abs(others.data).max(initial=0.0) * 10)
        self._left, self._right = left[:, :rank] / singular[:rank], right[:rank]
        null = spanning @ right[rank:].T if rank else spanning
        units = Basis.of_rows(self.matrix.shape[1], self._untouched).matrix
        self.null_space = Basis.of_matrix(sparse.hstack([units, sparse.csc_array(null)]))

    def carry(self, target: Floats) -> Floats:
        """z, for a `target` that is orthogonal to the null space."""
        duals = np.zeros((self.matrix.shape[0], target.shape[1]))
        duals[self._others] = self._left @ (self._right @ (self._spanning.T @ target))
        if len(self.pivots):
            duals[self.pivots] = self._triangle.solve((target - self.matrix.T @ duals)[self._leads], "T")
        return duals
