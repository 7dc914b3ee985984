"""Solvers that step on a few rows at a time."""

from fewest.solvers.stochastic.descent import SGD
from fewest.solvers.stochastic.svrg import SVRG

__all__ = ["SGD", "SVRG"]
