"""Penalties on differences between coefficients."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from fewest._arrays import Indices
from fewest._checks import share
from fewest.norms import GraphNorm, MatrixNorm
from fewest.penalties.separable import unit_weights
from fewest.penalties.structured import Structured
from fewest.structures import Features, Graph


class Fused(Structured):
    """α (r ‖w‖₁ + (1 − r) Σ ω |wᵢ − wⱼ|) over a graph's edges, where r is `l1_ratio`.

    `graph` is None for a chain, rows (i, j) or (i, j, ω), an adjacency matrix, a NetworkX graph, or the
    result of `fewest.structures.chain` or `grid`. A negative ω stands for |ω| |wᵢ + wⱼ|.
    """

    joins_levels = False

    def __init__(self, alpha: float = 1.0, graph: Any = None, l1_ratio: float = 0.0) -> None:
        self.alpha = alpha
        self.graph = graph
        self.l1_ratio = l1_ratio

    def build(self, features: Features, keep: Indices) -> GraphNorm:
        ratio, penalised = share("l1_ratio", self.l1_ratio), unit_weights(features, keep)
        if self.graph is None:
            graph = Graph.path(features.count, penalised.nonzero()[0])
        else:
            graph = Graph.parse(self.graph, features).without(keep)
        graph = graph if features.sizes is None else graph.renumbered(features.n_coefs, features.firsts)
        return GraphNorm.of(graph, ratio * penalised[features.sources], 1 - ratio)

    @property
    def degree(self) -> float:
        # The first cut is paid for by a whole piece's gradient, and the last by a few features'.
        return 1.0 if self.l1_ratio else 1.5


class Generalized(Structured):
    """α (r ‖w‖₁ + (1 − r) ‖F w‖₁), where F is `matrix`, dense or sparse, and r is `l1_ratio`."""

    joins_levels = False

    def __init__(self, alpha: float = 1.0, matrix: Any = None, l1_ratio: float = 0.0) -> None:
        self.alpha = alpha
        self.matrix = matrix
        self.l1_ratio = l1_ratio

    def build(self, features: Features, keep: Indices) -> MatrixNorm:
        ratio, matrix = share("l1_ratio", self.l1_ratio), self._read_matrix(features)
        weights = np.concatenate([np.full(matrix.shape[0], 1 - ratio), np.full(features.count, ratio)])
        matrix = sparse.vstack([matrix, sparse.eye_array(features.count)], "csr")
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        live = (weights > 0) & (np.diff(matrix.indptr) > 0) & (np.diff(matrix[:, keep].indptr) == 0)
        matrix = (
            matrix[live] if features.sizes is None else matrix[live][:, features.sources].sorted_indices()
        )
        return MatrixNorm(features.n_coefs, weights[live], matrix)

    def bind(self, features: Features, keep: Indices) -> Self:
        bound = super().bind(features, keep)
        assert isinstance(bound.structure, MatrixNorm)
        return bound.with_norm(bound.structure.simplified())

    @property
    def degree(self) -> float:
        return 1.0 if self.l1_ratio else 2.5 if isinstance(self.structure, MatrixNorm) else 1.5

    def _read_matrix(self, features: Features) -> Any:
        given = self.matrix if sparse.issparse(self.matrix) else np.asarray(self.matrix)
        if given.ndim != 2 or given.shape[1] != features.count or given.dtype.kind not in "fiub":
            raise ValueError(
                f"Generalized's matrix must be numbers, in a column for each of {features.count} features, "
                f"but has the shape {given.shape} and the type {given.dtype}."
            )
        matrix = sparse.csr_array(given, dtype=np.float64)
        if not np.isfinite(matrix.data).all():
            raise ValueError("Generalized's matrix holds NaN or infinity.")
        names = list(getattr(self.matrix, "columns", ()))
        if features.names is not None and any(isinstance(name, str) for name in names):
            return matrix[:, features.align(dict(zip(names, range(len(names)), strict=True)), "matrix")]
        return matrix
