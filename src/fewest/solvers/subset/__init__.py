"""The default solver for `TopK`: a working-set search with exactly scored swaps."""

from fewest.solvers.subset.solver import SubsetSearch

__all__ = ["SubsetSearch"]
