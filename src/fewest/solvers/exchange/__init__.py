"""The search over subsets for any loss, with bounds and several outputs."""

from fewest.solvers.exchange.solver import Exchange, search_for

__all__ = ["Exchange", "search_for"]
