"""Σ weight · ‖w_g‖_q^power over groups that may overlap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices, Mask
from fewest.norms.base import AbsoluteNorm, Stepper, even_metric
from fewest.proximal import shrinking
from fewest.proximal.blocks import Blocks, block_norms, magnitudes
from fewest.structures import Basis, Features, Groups


@dataclass(frozen=True, eq=False)
class GroupNorm(AbsoluteNorm):
    groups: Groups
    norms: Floats
    powers: Floats

    @classmethod
    def of(
        cls, size: int, groups: Groups, weights: Floats, norms: Floats | float = 2.0, power: float = 1.0
    ) -> Self:
        sizes = groups.sizes
        return cls(size, weights, groups, np.where(sizes > 1, norms, 2.0), np.full(len(sizes), power))

    def with_singles(self, weights: Floats, power: float = 1.0, features: Features | None = None) -> Self:
        """With a term for each variable or feature with a weight. They go first, as in an exact prox."""
        rows = weights.nonzero()[0]
        units = Groups.singles(rows) if features is None else Groups.singles(rows).spread(features)
        starts = np.append(units.starts[:-1], units.starts[-1] + self.groups.starts)
        return replace(
            self,
            weights=np.append(weights[rows] * np.sqrt(units.sizes), self.weights),
            groups=Groups(np.append(units.members, self.groups.members), starts),
            norms=np.append(np.full(len(rows), 2.0), self.norms),
            powers=np.append(np.full(len(rows), power), self.powers),
        )

    def lengths(self, w: Floats) -> Floats:
        lengths = block_norms(magnitudes(w)[self.groups.members], self.groups.starts, self.norms)
        return lengths if self.is_homogeneous else lengths**self.powers

    @cached_property
    def is_homogeneous(self) -> bool:
        return bool((self.powers == 1).all())

    @cached_property
    def blocks(self) -> Blocks:
        live = self.weights.nonzero()[0]
        groups = self.groups if len(live) == len(self.weights) else self.groups.take(live)
        count = len(groups.members)
        matrix = sparse.csr_array(
            (np.ones(count), groups.members, np.arange(count + 1)), shape=(count, self.size)
        )
        return Blocks(matrix, groups.starts, self.weights[live], self.norms[live], self.powers[live])

    def subspace(self, vanishing: Mask) -> Basis:
        allowed = np.ones(self.size, dtype=bool)
        allowed[self.groups.members[vanishing.repeat(self.groups.sizes)]] = False
        return Basis.of_rows(self.size, allowed.nonzero()[0])

    def count(self, w: Floats) -> int:
        return min(super().count(w), int(np.count_nonzero((self.lengths(w) > 0) & (self.weights > 0))))

    def restricted(self, basis: Basis) -> Self:
        places = np.full(self.size, -1)
        places[basis.members] = np.arange(len(basis))
        groups, stays = self.groups.renumbered(places)
        return replace(
            self, size=len(basis), weights=self.weights[stays], groups=groups, norms=self.norms[stays],
            powers=self.powers[stays],
        )  # fmt: skip

    def stepper(self, diagonal: Floats, width: int, passes: int) -> Stepper:
        blocks, metric = self.blocks, even_metric(diagonal)
        members, inverse = blocks.matrix.indices.astype(np.intp), 1 / float(metric.max(initial=1e-300))
        table = np.empty((shrinking.N_ROWS, blocks.sizes.max(initial=0)))
        duals, flat = np.zeros((len(members), width)), np.zeros(len(members), dtype=bool)
        layout = members, blocks.starts, blocks.weights, blocks.norms, blocks.unusual_powers

        def prox(v: Floats, step: float, alpha: float, result: Floats) -> None:
            shrinking.share_out(
                *layout, alpha, passes, table, duals, flat, v.reshape(-1, width), step * inverse,
                result.reshape(-1, width),
            )  # fmt: skip

        return Stepper(prox, metric, duals, flat)

    def _carry(self, leftover: Floats) -> Floats:
        duals = np.zeros((self.blocks.matrix.shape[0], leftover.shape[1]))
        duals[self._roomiest] = leftover[self.blocks.matrix.indices[self._roomiest]]
        return duals

    @cached_property
    def _roomiest(self) -> Indices:
        """For each variable, its row in the block that can take the most."""
        blocks = self.blocks
        order = np.lexsort((blocks.weights.repeat(blocks.sizes), (blocks.powers > 1).repeat(blocks.sizes)))[
            ::-1
        ]
        return order[np.unique(blocks.matrix.indices[order], return_index=True)[1]]
