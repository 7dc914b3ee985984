"""The non-smooth part of an objective as h(F x), with the step in h's dual that splitting methods take.

x is flat: some free entries, then each variable's outputs together.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices, Mask, row_indices
from fewest.proximal import shrinking
from fewest.proximal.blocks import Blocks, magnitudes


@dataclass(frozen=True, eq=False)
class Projection:
    """The prox of σ h* at u. Then (u − duals) / σ is the prox of h / σ at u / σ."""

    duals: Floats
    #: The rows where the second is 0, or on a bound.
    flat: Mask
    #: The Jacobian is diag(slopes), plus for each (starts, bends, directions) a rank-one term on each range.
    slopes: Floats
    corrections: list[tuple[Indices, Floats, Floats]] = field(default_factory=list)


class Part(ABC):
    """Some rows of F, with their function."""

    matrix: Any
    #: The size of its duals at a strength of 1, if that is known.
    usual_slope = 0.0

    @abstractmethod
    def project(self, u: Floats, sigmas: Floats, alpha: float) -> Projection: ...

    def even_out(self, values: Floats) -> Floats:
        """Give rows that must share one σ their mean."""
        return values


class BlockPart(Part):
    def __init__(self, blocks: Blocks, n_variables: int) -> None:
        self.blocks, self.depth = blocks, n_variables // max(blocks.matrix.shape[1], 1) or 1
        self.matrix = widen(blocks.matrix, self.depth)
        self._starts = blocks.starts * self.depth
        if len(finite := blocks.weights[blocks.weights < np.inf]):
            self.usual_slope = float(np.median(finite))

    def even_out(self, values: Floats) -> Floats:
        sizes = np.diff(self._starts)
        return (np.add.reduceat(values, self._starts[:-1]) / sizes).repeat(sizes) if len(sizes) else values

    def project(self, u: Floats, sigmas: Floats, alpha: float) -> Projection:
        blocks, depth = self.blocks, self.depth
        table, bends = np.empty((shrinking.N_ROWS, len(u) // depth)), np.empty(len(blocks.weights))
        table[shrinking.GIVEN] = given = magnitudes(u.reshape(-1, depth))
        costs = alpha * blocks.weights
        if blocks.unusual_powers is not None:
            costs *= sigmas[self._starts[:-1]] ** (1 - blocks.powers)
        shrinking.shrink_blocks(table, blocks.starts, costs, blocks.norms, blocks.unusual_powers, bends)
        _, kept, removed, slopes, directions = table
        if depth == 1:
            signs = np.sign(u)
            corrections = [(self._starts, bends, directions * signs)] if bends.any() else []
            return Projection(removed * signs, kept == 0, slopes, corrections)
        inverse = 1 / (given + (given == 0))
        units, across = u * inverse.repeat(depth), np.where(given > 0, removed * inverse, slopes)
        corrections = [
            (np.arange(0, len(u) + 1, depth), slopes - across, units),
            (self._starts, bends, directions.repeat(depth) * units),
        ]
        return Projection(
            removed.repeat(depth) * units, (kept == 0).repeat(depth), across.repeat(depth), corrections
        )


class BoxPart(Part):
    def __init__(self, matrix: Any, lower: Floats, upper: Floats, width: int) -> None:
        self.matrix, self.lower, self.upper = widen(matrix, width), lower.repeat(width), upper.repeat(width)

    def project(self, u: Floats, sigmas: Floats, alpha: float) -> Projection:
        duals = u - u.clip(sigmas * self.lower, sigmas * self.upper)
        return Projection(duals, duals != 0, (duals != 0) * 1.0)


class ProxPart(Part):
    """A function known only by its prox, at a strength of its own. It has no Jacobian."""

    def __init__(self, prox: Callable[[Floats, float], Floats], n_variables: int) -> None:
        self.matrix, self.prox = sparse.eye_array(n_variables, format="csr"), prox
        #: What the prox last gave.
        self.latest = np.zeros(n_variables)

    def even_out(self, values: Floats) -> Floats:
        return np.full(len(values), np.median(values))

    def project(self, u: Floats, sigmas: Floats, alpha: float) -> Projection:
        self.latest = self.prox(u / sigmas, 1 / float(sigmas[0]))
        return Projection(u - sigmas * self.latest, self.latest == 0, np.ones(len(u)))


class Splitting:
    """Parts stacked into one F, which has `n_free` columns of zeros first."""

    def __init__(self, parts: list[Part], n_free: int = 0) -> None:
        self.parts, self.edges = parts, np.cumsum([0, *(part.matrix.shape[0] for part in parts)])
        stacked = (
            parts[0].matrix if len(parts) == 1 else sparse.vstack([part.matrix for part in parts], "csr")
        )
        arrays = stacked.data, stacked.indices.astype(np.intp) + n_free, stacked.indptr.astype(np.intp)
        self.matrix = sparse.csr_array(arrays, shape=(stacked.shape[0], stacked.shape[1] + n_free))
        self.transposed, self.n_free = self.matrix.T, n_free

    def divide(self, by_row: Any) -> list[Any]:
        """A vector's share for each part."""
        return [by_row[self.edges[index] : self.edges[index + 1]] for index in range(len(self.parts))]

    def natural_sigmas(self, diagonal: Floats) -> Floats:
        """The σ at which each row is about as stiff as a smooth part with this Hessian diagonal."""
        squares = self.matrix.data**2 / diagonal[self.matrix.indices]
        give = np.bincount(self.entry_rows, squares, self.matrix.shape[0])
        return 1 / np.concatenate(
            [part.even_out(own) for part, own in zip(self.parts, self.divide(give), strict=True)]
        )

    def project(self, u: Floats, sigmas: Floats, alpha: float) -> Projection:
        if len(self.parts) == 1:
            return self.parts[0].project(u, sigmas, alpha)
        found = [
            part.project(own, steps, alpha)
            for part, own, steps in zip(self.parts, self.divide(u), self.divide(sigmas), strict=True)
        ]
        # Only the first part may have corrections.
        return Projection(
            np.concatenate([one.duals for one in found]),
            np.concatenate([one.flat for one in found]),
            np.concatenate([one.slopes for one in found]),
            found[0].corrections,
        )

    @cached_property
    def entry_rows(self) -> Indices:
        return row_indices(self.matrix)


def widen(matrix: Any, width: int) -> Any:
    """The matrix that acts on each output alike."""
    return sparse.csr_array(matrix if width == 1 else sparse.kron(matrix, sparse.eye_array(width), "csr"))
