"""A graphical lasso with its solver and limits, which the selectors walk as they do a `Task`."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fewest._arrays import Array, Floats, row_indices
from fewest.covariance import Estimate, GraphProblem, GraphSolver, LatentSolver, NoSolutionError, Units
from fewest.criteria import prices
from fewest.paths import GraphPath, read_grid
from fewest.solvers.base import Settings
from fewest.structures import Features
from fewest.tables import Encoding

_GRID_POINTS = 50


@dataclass(frozen=True, eq=False)
class GraphTask:
    problem: GraphProblem
    solver: GraphSolver | LatentSolver
    settings: Settings
    encoding: Encoding
    units: Units
    #: None for a covariance matrix of unknown origin.
    sample_size: float | None
    #: Whose data frames the caller uses.
    library: str

    strength: ClassVar[str] = "alpha"
    counts_features: ClassVar[bool] = False
    #: With repeated columns the likelihood rises without end as α falls.
    extensions: ClassVar[int] = 4

    @property
    def features(self) -> Features:
        return self.encoding.columns

    @property
    def worth_threads(self) -> bool:
        # The latent model's time is in LAPACK, which keeps the GIL and has threads of its own.
        return self.problem.size >= 100 and isinstance(self.solver, GraphSolver)

    def grid(self, given: Any) -> Array:
        if given is not None:
            return read_grid(given, self.strength)
        wide = self.sample_size is not None and self.sample_size <= self.problem.size
        top, usual = self._entries
        return np.geomspace(top * (1 + 1e-12), usual * (0.1 if wide else 0.01), _GRID_POINTS)

    def first_stage(self, planned: list[Any]) -> int:
        """Dense graphs are slow, so a selector goes on from here only while they get better."""
        return max(11, sum(alpha > 0.5 * self._entries[1] for alpha in planned))

    def sparsest_first(self, grid: Array) -> list[Any]:
        return sorted(set(grid.tolist()), reverse=True)

    def solve(
        self, strengths: Sequence[Any], start: Estimate | None = None, *, goes_on: bool = True
    ) -> list[Estimate]:
        """The solver itself remembers where it stands, and needs no `start`."""
        with self._explained():
            estimates = self.solver.solve(strengths, self.settings, goes_on=goes_on)
        gap = max(
            (one.certificate.gap for one in estimates if one.certificate.status == "unproved"), default=0.0
        )
        if gap > 1e-3 * self.problem.size:
            message = (
                f"The problem is too ill-conditioned to solve, and a gap of {gap:.3g} is left. Raise alpha."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return estimates

    def criterion(self, name: str) -> Callable[[list[Any], list[Estimate]], Floats]:
        if (n := self.sample_size) is None:
            raise ValueError(
                "A criterion needs the number of rows behind the covariance matrix. Give sample_size."
            )
        size = self.problem.size
        per_freedom, per_choice = prices(name, n, size * (size - 1) // 2)

        def value(estimate: Estimate) -> float:
            rank, deviance = estimate.loadings.shape[1], n * (estimate.loss + self.problem.shift)
            freedom = estimate.n_edges + size * rank - rank * (rank - 1) // 2
            return float(deviance + freedom * per_freedom + estimate.n_edges * per_choice)

        return lambda _, estimates: np.array(list(map(value, estimates)))

    def is_empty(self, estimate: Estimate) -> bool:
        return estimate.n_edges == 0

    def is_weakest(self, strength: Any) -> bool:
        return bool(strength == 0)

    def warn_if_separated(self, estimate: Estimate, strength: Any) -> None:
        """There are no classes to separate."""

    def precision(self, estimate: Estimate) -> Any:
        """In the caller's units."""
        matrix, scales = estimate.precision, self.problem.scales
        values = matrix.data / (scales[row_indices(matrix)] * scales[matrix.indices])
        return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)

    @property
    def location(self) -> Floats:
        return self.units.center.copy() if self.units.margins is None else np.zeros(self.problem.size)

    def path(self, grid: Array, solved: dict[Any, Estimate]) -> GraphPath:
        estimates, size = [solved[value] for value in grid.tolist()], self.problem.size
        matrices = list(map(self.precision, estimates))
        places = np.concatenate([row_indices(matrix) * size + matrix.indices for matrix in matrices])
        values, starts = (
            np.concatenate([one.data for one in matrices]),
            np.cumsum([0, *(one.nnz for one in matrices)]),
        )
        coefs = sparse.csr_array((values, places, starts), shape=(len(grid), size * size))
        means, certificates = np.tile(self.location, (len(grid), 1)), [one.certificate for one in estimates]
        return GraphPath(grid, coefs, means, certificates, self.strength, self.features.names)

    @cached_property
    def _entries(self) -> tuple[float, float]:
        with self._explained():
            return self.solver.entries(self.settings)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NoSolutionError as error:
            raise ValueError(self._explain(error)) from None

    def _explain(self, error: NoSolutionError) -> str:
        named = ", ".join(map(self.features.describe, sorted(error.members[:4].tolist())))
        named += f" and {more} more" if (more := len(error.members) - 4) > 0 else ""
        alpha = "this alpha" if self.problem.radii.weights.size else f"alpha = {error.alpha:g}"
        start = f"No solution exists at {alpha}"
        if not self.problem.correlations.semidefinite:
            return (
                f"{start}: the covariance matrix is not positive semidefinite, and the penalty is too weak "
                f"to mend that. See {named}."
            )
        few_rows = (self.sample_size or math.inf) <= self.problem.size
        cause = "there are no more rows than columns" if few_rows else f"{named} are collinear"
        if error.alpha == 0:
            return f"{start}: the covariance matrix is singular, as {cause}. Raise alpha."
        return (
            f"{start} that double precision can hold: the covariance matrix is singular, as {cause}, and the "
            f"penalty is next to nothing beside the variances of {named}. "
            "Raise alpha."
        )
