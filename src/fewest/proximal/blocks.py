"""A penalty written out as Σ weight · ‖a block of rows of (matrix · x)‖_q^power."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewest._arrays import Array, Floats, Indices


def magnitudes(vectors: Floats) -> Floats:
    """The length of each row."""
    return (
        np.abs(vectors[:, 0]) if vectors.shape[1] == 1 else np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    )


def regroup(values: Array, n_rows: int) -> Array:
    """The same values in this many rows, which may be none."""
    return values.reshape(n_rows, -1 if n_rows else 1)


def block_norms(entries: Floats, starts: Indices, norms: Floats) -> Floats:
    """The ℓq norm of each block of magnitudes, for its own q."""
    if len(entries) == len(norms):
        return entries
    if (norms == 2).all():
        return np.sqrt(np.add.reduceat(entries * entries, starts[:-1]))
    largest, sizes = np.maximum.reduceat(entries, starts[:-1]), np.diff(starts)
    if np.isinf(norms).all():
        return largest
    shares = (entries / (largest + (largest == 0)).repeat(sizes)) ** norms.repeat(sizes)
    lengths: Floats = largest * np.add.reduceat(shares, starts[:-1]) ** (1 / norms)
    return lengths


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block g is the rows from `starts[g]` to `starts[g + 1]` of a sparse matrix. Weights are above 0."""

    matrix: Any
    starts: Indices
    weights: Floats
    norms: Floats
    powers: Floats

    @classmethod
    def of_rows(cls, matrix: Any, weights: Floats) -> Blocks:
        count = len(weights)
        return cls(matrix, np.arange(count + 1), weights, np.full(count, 2.0), np.ones(count))

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def unusual_powers(self) -> Floats | None:
        """The powers as kernels take them."""
        return None if ((self.powers == 1) & np.isin(self.norms, (2, np.inf))).all() else self.powers

    def price(self, duals: Floats, alpha: float) -> tuple[float, float]:
        """The least strength whose balls hold the duals, and the conjugate of the blocks with no ball."""
        with np.errstate(divide="ignore", over="ignore"):
            lengths = block_norms(magnitudes(duals), self.starts, 1 / (1 - 1 / self.norms))
            balls = (self.powers == 1) | np.isinf(self.weights)
            costs, powers = alpha * self.weights[~balls], self.powers[~balls]
            conjugates = (
                (powers - 1) * costs * (lengths[~balls] / (costs * powers)) ** (powers / (powers - 1))
            )
        return float((lengths / self.weights).max(where=balls, initial=0.0)), float(conjugates.sum())
