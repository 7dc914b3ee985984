"""Fits at many strengths of one penalty, and the choice of a subset's size among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array, Floats, Indices
from fewest._checks import new_axes, real_number, whole_number
from fewest.criteria import Criterion, largest_size
from fewest.documents import side_legend
from fewest.networks import partial_correlations, strongest_first
from fewest.problem import Certificate, Problem, Solution
from fewest.solvers.base import Settings, Solver
from fewest.structures.features import as_list

# Larger sizes are given up once the criterion exceeds its best by the price of this many features.
HOPELESS = 5
_MOST_CURVES = 200


@dataclass(frozen=True, eq=False)
class Path:
    """One model for each point of `grid`, which holds values of the penalty's argument `strength`.

    Row i of `coefs`, a SciPy sparse array, is the flattened `coef_` at `grid[i]`. With several tasks or
    classes, `intercepts` has a column for each.
    """

    grid: Array
    coefs: Any
    intercepts: Floats
    certificates: list[Certificate]
    strength: str
    feature_names: Sequence[str] | None

    def plot(self, axes: Any = None) -> Any:
        """Draw each coefficient, or each feature's length over the outputs, and return the axes."""
        axes, order = new_axes(axes), np.argsort(self.grid)
        quantity, used, coefs = self._curves()
        coefs = coefs[order]
        # The features that stay longest get a colour and a name.
        ranking = np.argsort(-np.count_nonzero(coefs, axis=0), kind="stable")
        named, others = ranking[:10], ranking[10:]
        axes.plot(self.grid[order], coefs[:, others], color="0.8", linewidth=1)
        lines = axes.plot(self.grid[order], coefs[:, named], marker=".")
        side_legend(axes, lines, list(map(self._label, used[named].tolist())))
        axes.set_ylabel(quantity)
        return self._mark_strengths(axes)

    def _mark_strengths(self, axes: Any) -> Any:
        axes.set_xlabel(self.strength)
        if self.grid.dtype.kind == "i":
            axes.locator_params(axis="x", integer=True)
        elif self.grid.min() > 0:
            axes.set_xscale("log")
        return axes

    def _curves(self) -> tuple[str, Indices, Floats]:
        """What is drawn, for which columns of `coefs`, and a column of values for each."""
        coefs = self.coefs
        if self.intercepts.ndim == 2:
            count = coefs.shape[1] // self.intercepts.shape[1]
            squares = [coefs[:, first : first + count] ** 2 for first in range(0, coefs.shape[1], count)]
            coefs = sum(squares[1:], squares[0]).sqrt()
        used = np.unique(coefs.indices)
        return "coefficient", used, coefs[:, used].toarray()

    def _label(self, column: int) -> str:
        return f"x{column}" if self.feature_names is None else self.feature_names[column]


class GraphPath(Path):
    """A path of graphs. A row of `coefs` is a flattened `precision_`, and a row of `intercepts` the means.

    `plot` draws the partial correlations of the 200 edges that grow strongest.
    """

    @property
    def precisions(self) -> list[Any]:
        """The `precision_` at each point."""
        size, coefs = self.intercepts.shape[1], self.coefs
        return [
            sparse.csr_array((coefs.data[a:b], np.divmod(coefs.indices[a:b], size)), shape=(size, size))
            for a, b in pairwise(coefs.indptr)
        ]

    @property
    def n_edges(self) -> Indices:
        """The number of edges at each point."""
        counts: Indices = (np.diff(self.coefs.indptr) - self.intercepts.shape[1]) // 2
        return counts

    def _curves(self) -> tuple[str, Indices, Floats]:
        size, matrices = self.intercepts.shape[1], self.precisions
        edges = [[part[:_MOST_CURVES] for part in strongest_first(matrix)] for matrix in matrices]
        sources, targets, values = map(np.concatenate, zip(*edges, strict=True))
        places = (sources.astype(np.intp) * size + targets)[np.argsort(-np.abs(values), kind="stable")]
        used = places[np.sort(np.unique(places, return_index=True)[1])[:_MOST_CURVES]]
        curves = [partial_correlations(matrix)[np.divmod(used, size)] for matrix in matrices if len(used)]
        return "partial correlation", used, np.reshape(curves, (len(matrices), len(used)))

    def _label(self, column: int) -> str:
        return " – ".join(map(super()._label, divmod(column, self.intercepts.shape[1])))


def read_grid(given: Any, strength: str) -> Array:
    """The caller's values of α or k."""
    if np.ndim(given) != 1 or len(given) == 0:
        raise ValueError(f"grid must be a list of one or more values of {strength}, got {given!r}.")
    check = whole_number if strength == "k" else real_number
    return np.array([check("Each value in grid", value) for value in as_list(given)])


def choose_size(problem: Problem, solver: Solver, settings: Settings) -> tuple[int, Solution]:
    """The size of least extended BIC, with γ = 1, and its model."""
    cap, criterion = largest_size(problem), Criterion(problem, "ebic")
    price = criterion.per_freedom + criterion.per_choice
    solutions: list[Solution] = []
    criteria: list[float] = []
    while len(solutions) <= cap:
        # Sizes in one stage share their passes over X. Stages grow while the criterion is still falling.
        falling = not criteria or min(criteria[-2:]) == min(criteria)
        last = max(10, 3 * len(solutions) // 2) if falling else len(solutions) + 5
        sizes = range(len(solutions), min(cap, last) + 1)
        solutions += solver.solve_path(problem, sizes, settings, solutions[-1] if solutions else None)
        criteria += map(criterion.of_subset, solutions[sizes[0] :])
        hopeless = criteria[-1] > min(criteria) + HOPELESS * price
        if hopeless or criterion.perfect + sizes[-1] * price >= min(criteria) or settings.out_of_time():
            break
    best = int(np.argmin(criteria))
    solution = solutions[best]
    if settings.out_of_time():
        solution = replace(solution, certificate=replace(solution.certificate, status="stopped"))
    return best, solution
