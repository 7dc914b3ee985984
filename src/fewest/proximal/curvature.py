"""A smooth function's Hessian H, and systems in H + Fᵀ σ J F, where J is a projection's Jacobian."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv
from scipy.sparse.linalg import splu

from fewest._arrays import Floats, Indices
from fewest._kernels import kernel
from fewest.proximal.splitting import BlockPart, Projection, Splitting

_MOST_ITERATIONS = 300


@dataclass(frozen=True, eq=False)
class Curvature:
    apply: Callable[[Floats], Floats]
    #: An estimate, above 0.
    diagonal: Floats
    #: None if it is too large to hold.
    matrix: Floats | None = None


class Stiffness:
    """Fᵀ σ J F."""

    def __init__(self, splitting: Splitting, sigmas: Floats, projection: Projection) -> None:
        self.splitting, self.slopes = splitting, sigmas * projection.slopes
        self.corrections = [
            (starts, bends * sigmas[starts[:-1]], directions)
            for starts, bends, directions in projection.corrections
        ]

    def add_to(self, dense: Floats) -> Floats:
        matrix = self.splitting.matrix
        starts, indices = (
            matrix.indptr.astype(np.intp, copy=False),
            matrix.indices.astype(np.intp, copy=False),
        )
        _add_outer_products(starts, indices, matrix.data, self.slopes, dense)
        for edges, bends, directions in self.corrections:
            count = starts[edges[-1]]
            values = matrix.data[:count] * directions[self.splitting.entry_rows[:count]]
            _add_outer_products(starts[edges], indices, values, bends, dense)
        return dense

    def sparse_inverse(self, diagonal: Floats) -> Callable[[Floats], Floats]:
        """The inverse of this, with J's diagonal alone, plus a diagonal matrix."""
        splitting, part = self.splitting, self.splitting.parts[0]
        if len(splitting.parts) > 1 or not isinstance(part, BlockPart) or part.depth == 1:
            return _factor_weighted(splitting.matrix, self.slopes, diagonal)
        # Every output has the same system, so one factor serves them all.
        depth, n_free = part.depth, splitting.n_free
        shared = diagonal[n_free:].reshape(-1, depth).max(axis=1)
        inverse = _factor_weighted(part.blocks.matrix, self.slopes[::depth], shared)
        return lambda vector: np.append(
            vector[:n_free] / diagonal[:n_free], inverse(vector[n_free:].reshape(-1, depth))
        )

    def apply(self, vector: Floats) -> Floats:
        image = self.splitting.matrix @ vector
        stiff = self.slopes * image
        for starts, bends, directions in self.corrections:
            along = np.add.reduceat(directions * image[: starts[-1]], starts[:-1])
            stiff[: starts[-1]] += directions * (bends * along).repeat(np.diff(starts))
        product: Floats = self.splitting.transposed @ stiff
        return product


class System:
    """H + diag(damping) + a stiffness."""

    def __init__(self, curvature: Curvature, damping: Floats, stiffness: Stiffness) -> None:
        self.curvature, self.damping, self.stiffness = curvature, damping, stiffness

    def factor(self) -> Callable[[Floats], Floats]:
        """The inverse. Without a dense H, it is that of H's and J's diagonals."""
        if self.curvature.matrix is None:
            return self.stiffness.sparse_inverse(self.curvature.diagonal + self.damping)
        whole = self.stiffness.add_to(self.curvature.matrix.copy())
        diagonal = whole.reshape(-1)[:: len(whole) + 1]
        diagonal += self.damping
        for jitter in 10.0 ** np.arange(-15, 2):
            diagonal *= 1 + jitter
            try:
                upper = np.linalg.cholesky(whole).T
                break
            except np.linalg.LinAlgError:
                upper = np.diag(np.sqrt(self.curvature.diagonal))
        return lambda vector: dtrsv(upper, dtrsv(upper, vector, trans=1))

    def inverse(self, precision: float, out_of_time: Callable[[], bool]) -> Callable[[Floats], Floats]:
        factor = self.factor()
        return (
            factor
            if self.curvature.matrix is not None
            else partial(self._iterate, factor, precision, out_of_time)
        )

    def _iterate(
        self,
        inverse: Callable[[Floats], Floats],
        precision: float,
        out_of_time: Callable[[], bool],
        right: Floats,
    ) -> Floats:
        """Conjugate gradients, whose every iterate is a direction of descent."""
        solution, residual = np.zeros(len(right)), right.copy()
        direction = inverse(residual)
        size = first_size = float(residual @ direction)
        for _ in range(_MOST_ITERATIONS):
            image = (
                self.curvature.apply(direction) + self.damping * direction + self.stiffness.apply(direction)
            )
            if not (bend := float(direction @ image)) > 0:
                break
            solution += size / bend * direction
            residual -= size / bend * image
            scaled, previous = inverse(residual), size
            if (size := float(residual @ scaled)) <= precision**2 * first_size or out_of_time():
                break
            direction = scaled + size / previous * direction
        return solution


def _factor_weighted(matrix: Any, slopes: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    rows = matrix[slopes > 0]
    stiff = rows.T @ (sparse.diags_array(slopes[slopes > 0]) @ rows)
    return factor_sparse(stiff + sparse.diags_array(diagonal + 1e-15 * stiff.diagonal()))


def factor_sparse(matrix: Any) -> Callable[[Floats], Floats]:
    """The inverse of a sparse positive definite matrix."""
    matrix = sparse.csc_array(matrix)
    if matrix.nnz == matrix.shape[0]:
        diagonal = matrix.diagonal()
        return lambda vectors: (vectors.T / diagonal).T
    solve: Callable[[Floats], Floats] = splu(
        matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
    ).solve
    return solve


@kernel
def _add_outer_products(
    starts: Indices, indices: Indices, values: Floats, scales: Floats, result: Floats
) -> None:
    """Add scale · v vᵀ for the sparse vector v in each range of entries."""
    for block in range(len(scales)):
        if scales[block]:
            for left in range(starts[block], starts[block + 1]):
                row, factor = np.uintp(indices[left]), scales[block] * values[left]
                if factor:
                    for right in range(np.uintp(starts[block]), np.uintp(starts[block + 1])):
                        result[row, np.uintp(indices[right])] += factor * values[right]
