"""Normal scores, whose correlations no rising transformation of a column can change."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fewest._arrays import Floats

_MOST_KNOTS = 1000


@dataclass(frozen=True, eq=False)
class Margins:
    """Each column's map from values to the normal quantiles of their ranks. Ties share their mean rank.

    The scores are shifted so that 0 stays 0, which keeps a sparse matrix sparse.
    """

    #: For each column, some values and their scores.
    knots: list[tuple[Floats, Floats]]

    @classmethod
    def measure(cls, matrix: Any, weights: Floats) -> Margins:
        knots, counted = [], weights > 0
        for index in range(matrix.shape[1]):
            if sparse.issparse(matrix):
                stored = slice(*matrix.indptr[index : index + 2])
                rows = matrix.indices[stored]
                live = counted[rows]
                column, shares = matrix.data[stored][live], weights[rows][live]
                if len(column) < np.count_nonzero(counted):
                    column, shares = np.append(column, 0), np.append(shares, max(1 - shares.sum(), 0.0))
            else:
                column, shares = matrix[:, index][counted], weights[counted]
            values, places = np.unique(column.astype(np.float64), return_inverse=True)
            totals = np.bincount(places, shares)
            scores = ndtri((totals.cumsum() - totals / 2).clip(1e-15, 1 - 1e-15))
            knots.append((values, scores - np.interp(0.0, values, scores)))
        return cls(knots)

    def scores(self, matrix: Any) -> Any:
        """Of an array or a CSC array. New values are interpolated, and stop at the ends of those seen."""
        if sparse.issparse(matrix):
            scores = matrix.astype(np.float64, copy=True)
            columns = np.split(scores.data, scores.indptr[1:-1])
        else:
            scores = np.array(matrix, dtype=np.float64, order="F")
            columns = list(scores.T)
        for column, knots in zip(columns, self.knots, strict=True):
            column[:] = np.interp(column, *knots)
        return scores

    def thin(self) -> None:
        """Keep only so many knots as a fitted model should carry."""
        for index, (values, scores) in enumerate(self.knots):
            if len(values) > _MOST_KNOTS:
                # Even steps in the score keep the tails, where the map bends most.
                steps = np.linspace(scores[0], scores[-1], _MOST_KNOTS)
                kept = np.unique(scores.searchsorted(steps).clip(max=len(scores) - 1))
                self.knots[index] = values[kept], scores[kept]
