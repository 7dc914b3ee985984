"""The latent model as a smooth function of P alone, and its duality gap.

With B the diagonal of rank penalties, let (S − B) P z = λ z and zᵀ P z = 1. The best L for that P is the sum
of (1 − 1/λ) P z zᵀ P over the λ above 1. All linear algebra here is SciPy's, for its partial spectra.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigh, lapack

from fewest._arrays import Floats
from fewest.covariance.determinants import log_determinant


class Point(NamedTuple):
    """P, with what it implies. `value` is the objective but for P's own penalty."""

    sparse: Floats
    loadings: Floats
    value: float
    #: S − (P − L)⁻¹, the gradient of `value`. Only its lower triangle is set.
    gradient: Floats


class Hidden:
    def __init__(self, correlations: Floats, prices: Floats) -> None:
        self.correlations, self.prices = correlations, prices
        self._excess = np.asfortranarray(correlations - np.diag(prices))

    def at(self, sparse: Floats) -> Point | None:
        """None if P is not positive definite."""
        factor, fault = lapack.dpotrf(sparse.T, clean=False)
        if fault or not np.isfinite(factor.diagonal()).all():
            return None
        whitened = lapack.dsygst(self._excess, factor, itype=2)[0]
        values, vectors = eigh(
            whitened, lower=False, subset_by_value=(1.0, np.inf), overwrite_a=True, check_finite=False
        )
        value = np.einsum("ij,ij", self.correlations, sparse) - 2 * np.log(factor.diagonal()).sum()
        value += (np.log(values) + 1 - values).sum()
        loadings, inverse = vectors, lapack.dpotri(factor)[0]
        if len(values):
            loadings = blas.dtrmm(1.0, factor, vectors * np.sqrt(1 - 1 / values), trans_a=True)
            common = blas.dtrsm(1.0, factor, vectors * np.sqrt(values - 1))
            inverse = blas.dsyrk(1.0, common, 1.0, inverse, overwrite_c=True)
        return Point(sparse, loadings[:, ::-1], float(value), self.correlations - inverse.T)

    def loss(self, point: Point) -> tuple[float, float]:
        """log det Θ and tr(SΘ), straight from the model."""
        precision = point.sparse.copy()
        if point.loadings.size:
            precision -= blas.dgemm(1.0, point.loadings, point.loadings, trans_b=True).T
        trace = float(np.einsum("ij,ij", self.correlations, precision))
        return log_determinant(precision), trace

    def dual(self, moves: Floats) -> float:
        """A lower bound from W = S + t · moves, for `moves` in the box and the largest t with W − S ⪰ −B."""
        roots, size = np.sqrt(self.prices), len(moves)
        scaled = moves / roots / roots[:, None]
        reach = 1e-15 * size * float(np.abs(scaled).max())
        reach -= eigh(scaled.T, eigvals_only=True, subset_by_index=(0, 0), overwrite_a=True)[0]
        return (
            size + log_determinant(self.correlations + moves / max(reach, 1.0))
            if reach < math.inf
            else -math.inf
        )
