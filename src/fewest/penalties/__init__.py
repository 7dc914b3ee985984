"""Penalties and constraints: functions of the coefficients, which never see data."""

from fewest.penalties.base import Penalty
from fewest.penalties.l1 import L1
from fewest.penalties.top_k import TopK

__all__ = ["L1", "Penalty", "TopK"]
