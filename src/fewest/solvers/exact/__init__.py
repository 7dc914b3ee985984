"""Branch and bound, which proves that no other subset does better."""

from fewest.solvers.exact.solver import Exact

__all__ = ["Exact"]
