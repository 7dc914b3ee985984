"""Solvers. Pass one as `solver=`, by name or as an object with its own settings."""

from fewest.solvers.base import Solver
from fewest.solvers.exact import Exact
from fewest.solvers.exchange import Exchange
from fewest.solvers.fista import FISTA
from fewest.solvers.iht import IHT
from fewest.solvers.relay import Relay
from fewest.solvers.stochastic import SGD, SVRG
from fewest.solvers.structured import ADMM, PrimalDual, Pursuit, SubspaceNewton
from fewest.solvers.subset import SubsetSearch
from fewest.solvers.working import ProximalNewton

__all__ = [
    "ADMM",
    "FISTA",
    "IHT",
    "SGD",
    "SVRG",
    "Exact",
    "Exchange",
    "PrimalDual",
    "ProximalNewton",
    "Pursuit",
    "Relay",
    "Solver",
    "SubsetSearch",
    "SubspaceNewton",
]
