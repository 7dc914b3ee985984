"""The correlation matrix S, either held or computed from the data a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest._kernels import kernel
from fewest.covariance.determinants import log_determinant
from fewest.designs import Design
from fewest.structures import Features

# Past this many variables, the components are found without holding S.
_WHOLE = 4000
# Past this many, S is not held for one component either.
_LARGEST_HELD = 8000
_BLOCK = 1 << 22


class Correlations(ABC):
    """Nothing reads its diagonal, which stands for ones."""

    size: int
    #: Whether it is positive semidefinite, as any that comes from data is.
    semidefinite: bool
    held: bool

    @abstractmethod
    def rows(self, start: int, stop: int, first: int = 0) -> Floats:
        """Some rows, from the column `first` on. They must not be changed."""

    @abstractmethod
    def among(self, members: Indices) -> Correlations:
        """For some variables, which rise."""

    def spans(self) -> Iterator[tuple[int, int]]:
        """Ranges of rows that are quick to compute and small to hold."""
        step = 16 * max(1, _BLOCK // self.size // 16)
        return ((start, min(start + step, self.size)) for start in range(0, self.size, step))

    def magnitudes(self) -> Iterator[tuple[int, int, Floats]]:
        """Each span with a copy of its rows of |S|, whose diagonal is 0."""
        for start, stop in self.spans():
            sizes = np.abs(self.rows(start, stop))
            np.fill_diagonal(sizes[:, start:], 0.0)
            yield start, stop, sizes

    @staticmethod
    def of(design: Design, weights: Floats) -> Correlations:
        """For a design that is centred and scaled under the row weights."""
        streamed = Streamed(design, weights)
        return streamed.stored() if design.n_features <= _WHOLE else streamed


class Stored(Correlations):
    held = True

    def __init__(self, matrix: Floats, *, from_data: bool) -> None:
        self.matrix, self.size, self._from_data = matrix, len(matrix), from_data

    @classmethod
    def read(cls, covariance: Array, features: Features) -> tuple[Stored, Floats]:
        """A caller's covariance matrix, once checked, and the standard deviations."""
        given = np.ascontiguousarray(
            covariance.T if covariance.flags.f_contiguous else covariance, float
        ).view()
        given.flags.writeable = False
        variances = given.diagonal()
        if not (usable := (variances > 1e-280) & (variances < 1e280)).all():
            index = int(usable.argmin())
            raise ValueError(
                f"The covariance matrix gives {features.describe(index)} the variance {variances[index]:g}. "
                "It must be above 0 and finite."
            )
        scales, matrix, size = np.sqrt(variances), np.empty(given.shape), len(given)
        # S v against vᵀ S shows symmetry without a walk down the columns.
        probe, products = 1.5 + np.sin(np.arange(size) ** 2.0), np.zeros((2, size))
        _scale(given, 1 / scales, probe, matrix, products)
        if not (np.isfinite(products).all() and np.abs(products[0] - products[1]).max() <= 1e-14 * size):
            finite = np.isfinite(matrix)
            odd = np.abs(matrix - matrix.T) if finite.all() else ~finite
            # A matrix computed in single precision is symmetric only to that.
            if odd.max() > 1e-6:
                first, second = (features.describe(int(side)) for side in divmod(odd.argmax(), size))
                fault = "is not symmetric" if finite.all() else "holds NaN or infinity"
                raise ValueError(f"The covariance matrix {fault}: see its entries for {first} and {second}.")
            matrix = 0.5 * (matrix + matrix.T)
        np.fill_diagonal(matrix, 1.0)
        return cls(matrix, from_data=False), scales

    @cached_property
    def semidefinite(self) -> bool:  # type: ignore[override]
        return self._from_data or log_determinant(self.matrix + 1e-12 * np.eye(self.size)) > -np.inf

    def rows(self, start: int, stop: int, first: int = 0) -> Floats:
        return self.matrix[start:stop, first:]

    def among(self, members: Indices) -> Stored:
        if len(members) == self.size:
            return self
        return Stored(square_of(self.matrix, members), from_data=self._from_data)

    def blocks(self, labels: Indices) -> Stored:
        """With 0 between variables of different labels."""
        return Stored(self.matrix * (labels[:, None] == labels), from_data=self._from_data)


class Streamed(Correlations):
    semidefinite, held = True, False

    def __init__(self, design: Design, weights: Floats) -> None:
        self.design, self.weights, self.size = design, weights, design.n_features

    def rows(self, start: int, stop: int, first: int = 0) -> Floats:
        columns = self.design.columns(np.arange(start, stop))
        return self.design.span(first, self.size).correlate(columns * self.weights)

    def among(self, members: Indices) -> Correlations:
        part = self if len(members) == self.size else Streamed(self.design.take(members), self.weights)
        return part.stored() if len(members) <= _LARGEST_HELD else part

    def stored(self) -> Stored:
        matrix = np.ascontiguousarray(self.design.gram(self.weights))
        np.fill_diagonal(matrix, 1.0)
        return Stored(matrix, from_data=True)


def square_of(matrix: Array, members: Indices) -> Any:
    """A copy of the rows and columns of some variables."""
    square = np.empty((len(members),) * 2, matrix.dtype)
    # A few rows at a time stay in the cache.
    step = max(1, (1 << 15) // len(matrix))
    for top in range(0, len(members), step):
        matrix[members[top : top + step]].take(members, axis=1, out=square[top : top + step], mode="clip")
    return square


@kernel
def _scale(covariance: Floats, inverses: Floats, probe: Floats, matrix: Floats, products: Floats) -> None:
    """The correlations, and their products with `probe` from either side."""
    for row in range(len(matrix)):
        total, inverse, own = 0.0, inverses[row], probe[row]
        for column in range(np.uintp(len(matrix))):
            matrix[row, column] = value = covariance[row, column] * inverse * inverses[column]
            total += value * probe[column]
            products[1, column] += value * own
        products[0, row] = total
