"""A few directions among the coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Basis:
    """A matrix of `size` rows, whose column j has `values` in the rows `members[starts[j]:starts[j + 1]]`.

    No column is empty, and rows rise within each. Vectors have a column for each output. Building and
    applying a SciPy matrix would take longer than a small fit.
    """

    size: int
    members: Indices
    starts: Indices
    values: Floats

    @classmethod
    def of_rows(cls, size: int, rows: Indices) -> Basis:
        return cls(size, rows, np.arange(len(rows) + 1), np.ones(len(rows)))

    @classmethod
    def of_labels(cls, labels: Indices, values: Floats) -> Basis:
        """A column for each label from 0 on. Rows with the label −1 are in none."""
        sizes = np.bincount(labels + 1, minlength=1)
        members = labels.argsort(kind="stable")[sizes[0] :]
        return cls(len(labels), members, sizes.cumsum() - sizes[0], values[members])

    @classmethod
    def of_matrix(cls, matrix: Any) -> Basis:
        matrix = sparse.csc_array(matrix).sorted_indices()
        return cls(
            matrix.shape[0], matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp), matrix.data
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def owners(self) -> Indices:
        """The column of each entry."""
        return np.arange(len(self)).repeat(self.starts[1:] - self.starts[:-1])

    @cached_property
    def matrix(self) -> Any:
        return sparse.csc_array((self.values, self.members, self.starts), shape=(self.size, len(self)))

    @cached_property
    def squares(self) -> Floats:
        """Each column's squared length."""
        return self.sums(self.values * self.values)

    def sums(self, by_entry: Floats) -> Floats:
        """Each column's sum of a value that every entry has."""
        return by_entry if len(self) == len(self.members) else np.add.reduceat(by_entry, self.starts[:-1])

    def expand(self, coordinates: Floats) -> Floats:
        """The matrix times some vectors."""
        result = np.empty((self.size, coordinates.shape[1]))
        for output, own in enumerate(coordinates.T):
            result[:, output] = np.bincount(self.members, own[self.owners] * self.values, self.size)
        return result

    def reduce(self, vectors: Floats) -> Floats:
        """Its transpose times some vectors."""
        return self.sums(vectors[self.members] * self.values[:, None])

    def coordinates(self, vectors: Floats) -> Floats:
        """Those of the nearest point, if the columns are orthogonal."""
        return self.reduce(vectors) / self.squares[:, None]

    def project(self, vectors: Floats) -> Floats:
        return self.expand(self.coordinates(vectors))

    def normalized(self) -> Basis:
        return Basis(self.size, self.members, self.starts, self.values / np.sqrt(self.squares)[self.owners])
