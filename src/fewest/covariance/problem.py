"""The graphical lasso's objective, and what its solvers give back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewest._arrays import Floats, Indices, row_indices
from fewest.covariance.correlations import Correlations, square_of
from fewest.problem import Certificate, Status

NO_WEIGHTS: Floats = np.empty((0, 0))


class NoSolutionError(ValueError):
    """No positive definite matrix is within the penalty's reach of S, so the objective has no minimum."""

    def __init__(self, members: Indices, alpha: float) -> None:
        super().__init__(members, alpha)
        #: The variables most to blame, with the worst first.
        self.members, self.alpha = members, alpha

    @classmethod
    def along_least(cls, matrix: Floats, alpha: float) -> NoSolutionError:
        """Blame the variables in the direction of a matrix's least eigenvalue."""
        sizes = np.abs(np.linalg.eigh(np.nan_to_num(matrix))[1][:, 0])
        return cls((-sizes).argsort()[: np.count_nonzero(sizes > 1e-4)], alpha)


@dataclass(frozen=True, eq=False)
class Radii:
    """The penalty on |Θᵢⱼ| is α · factors[i] · factors[j] · weights[i, j]. Wᵢⱼ may move as far from S."""

    factors: Floats
    #: Empty if all are 1.
    weights: Floats
    on_diagonal: bool

    def among(self, members: Indices) -> Radii:
        whole = len(members) == len(self.factors) or not self.weights.size
        return Radii(
            self.factors[members],
            self.weights if whole else square_of(self.weights, members),
            self.on_diagonal,
        )

    def at(self, alpha: float, rows: Indices, columns: Indices) -> Floats:
        """At some entries. An infinite weight stays so at α = 0."""
        radii: Floats = alpha * self.factors[rows] * self.factors[columns]
        if self.weights.size:
            weights = self.weights[rows, columns]
            with np.errstate(invalid="ignore"):
                radii = np.where(weights == np.inf, np.inf, radii * weights)
        return radii if self.on_diagonal else np.where(rows == columns, 0.0, radii)

    def variances(self, alpha: float) -> Floats:
        """The diagonal of the best W."""
        everyone = np.arange(len(self.factors))
        return 1 + self.at(alpha, everyone, everyone)

    def cost(self, alpha: float, precision: Any) -> float:
        """The penalty of a CSR array that holds no zeros."""
        return float(
            (self.at(alpha, row_indices(precision), precision.indices) * np.abs(precision.data)).sum()
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """Θ = precision − loadings · loadingsᵀ, with `precision` a CSR array that holds no zeros."""

    precision: Any
    loadings: Floats
    log_determinant: float
    #: −log det Θ + tr(SΘ).
    loss: float
    certificate: Certificate
    n_iter: int

    @property
    def n_edges(self) -> int:
        return int(self.precision.nnz - self.precision.shape[0]) // 2


@dataclass(frozen=True, eq=False)
class GraphProblem:
    """Minimise −log det Θ + tr(SΘ) + the penalty. `scales` are the standard deviations."""

    correlations: Correlations
    radii: Radii
    scales: Floats

    @property
    def size(self) -> int:
        return len(self.scales)

    @property
    def shift(self) -> float:
        """What the caller's units add to the objective."""
        return 2 * float(np.log(self.scales).sum())

    def certify(self, objective: float, gap: float, tol: float, otherwise: Status) -> Certificate:
        gap, objective = max(float(gap), 0.0) if gap < math.inf else math.inf, float(objective) + self.shift
        return Certificate(
            objective, objective - gap, gap, "optimal" if gap <= tol * self.size else otherwise
        )
