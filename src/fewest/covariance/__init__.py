"""Sparse inverse covariance matrices. Everything here is in the units of the correlation matrix."""

from fewest.covariance.correlations import Correlations, Stored
from fewest.covariance.lasso import GraphSolver
from fewest.covariance.latent import LatentSolver
from fewest.covariance.problem import Estimate, GraphProblem, NoSolutionError, Radii
from fewest.covariance.units import Units

__all__ = [
    "Correlations",
    "Estimate",
    "GraphProblem",
    "GraphSolver",
    "LatentSolver",
    "NoSolutionError",
    "Radii",
    "Stored",
    "Units",
]
