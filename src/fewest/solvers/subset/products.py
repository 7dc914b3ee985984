"""The products of a few vectors with every column, in runs that hold whole units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.subset.space import Space

# A tableau of this many entries stays in the cache while it is swept from one model to the next.
_TABLEAU = 100_000


@dataclass(frozen=True, eq=False)
class Run:
    """The units from `first` on: their columns' products with the vectors, and their own Gram entries."""

    first: int
    starts: Indices
    products: Floats
    diagonal: Floats
    blocks: Floats | None


def runs(space: Space, vectors: Floats, curvature: float, n_basis: int) -> Iterator[Run]:
    """Multiply X in pieces that bound the memory, and hand them on in shorter runs that fit the cache."""
    design, groups = space.design, space.groups
    piece_width = max(2048, design.allowance // len(vectors))
    in_order = groups is None or np.array_equal(groups.members, np.arange(design.n_features))
    if not in_order and design.in_memory:
        piece_width = min(piece_width, max(16, design.allowance * design.n_features // design.n_entries))
    all_starts = np.arange(design.n_features + 1) if groups is None else groups.starts
    for first, last in _ranges(all_starts, piece_width):
        begin, end = int(all_starts[first]), int(all_starts[last])
        starts = all_starts[first : last + 1] - begin
        features = slice(begin, end) if groups is None else groups.members[begin:end]
        piece = design.span(begin, end) if in_order else design.part(np.asarray(features))
        products, ridge = piece.correlate(vectors), space.ridge[features] / curvature
        diagonal = piece.norms + ridge
        if groups is not None:
            blocks = space.block_grams(piece, first, last)
            # Column j's row of its block ends, with the diagonal entry, just before ends[j + 1].
            row_lengths = np.arange(1, end - begin + 1) - starts[:-1].repeat(np.diff(starts))
            ends = np.append(0, np.cumsum(row_lengths))
            blocks[ends[1:] - 1] += ridge
        for low, high in _ranges(starts, max(_TABLEAU // (n_basis + 8), 4 * n_basis)):
            left, right = starts[low], starts[high]
            run_blocks = None if groups is None else blocks[ends[left] : ends[right]]
            # A view would keep this piece's products alive beside the next one's.
            run_starts, run_products = starts[low : high + 1] - left, products[:, left:right].copy()
            yield Run(first + low, run_starts, run_products, diagonal[left:right], run_blocks)
        del products


def _ranges(starts: Indices, width: int) -> Iterator[tuple[int, int]]:
    """Split units into runs of at most `width` columns, or of one unit."""
    first = 0
    while first < len(starts) - 1:
        last = max(first + 1, int(starts.searchsorted(starts[first] + width, "right")) - 1)
        yield first, last
        first = last
