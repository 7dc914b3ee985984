"""A problem with its solver and limits, and the way from its solutions back to the caller's units."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fewest._arrays import Array, Floats, Indices
from fewest.criteria import Criterion, largest_size, model_sizes, n_choices
from fewest.losses.own import Own
from fewest.paths import Path, read_grid
from fewest.penalties import TopK
from fewest.penalties.own import Own as OwnPenalty
from fewest.penalties.separable import Separable
from fewest.problem import Certificate, Problem, Rows, Solution
from fewest.solvers.base import Settings, Solver
from fewest.solvers.refit import refit_on
from fewest.solvers.separation import is_separated
from fewest.solvers.spans import span_of
from fewest.solvers.strength import largest_strength
from fewest.structures import Box, Features
from fewest.tables import Encoding

# On smaller tables the interpreter takes most of the time, and threads only queue for it.
_WORTH_THREADS = 500_000


def worth_threads(matrix: Any) -> bool:
    # A caller's operator has no size, and need not be safe to share among threads.
    return bool(getattr(matrix, "size", 0) >= _WORTH_THREADS)


@dataclass(frozen=True, eq=False)
class Subset:
    """One of the best subsets: its features' names, and its `coefs`, which lie at `indices` in `coef_`."""

    features: list[str]
    indices: Indices
    coefs: Floats
    intercept: float
    objective: float


@dataclass(frozen=True, eq=False)
class Task:
    """An estimator's arguments and its data, checked and ready to solve."""

    problem: Problem
    solver: Solver
    settings: Settings
    encoding: Encoding
    #: The classes, the tasks' names, or for survival the distinct times.
    levels: Array | None
    #: Whether the caller left the size of the subset to a criterion.
    open_size: bool
    #: Whether each model is refitted without its penalty.
    refits: bool
    #: The bounds in the caller's units.
    box: Box | None
    #: Under `Adaptive`, the factor on each feature's term.
    factors: Floats | None
    #: The caller's rows. The problem may have a summary of them, with X and y measured from `origins`.
    rows: Rows
    origins: tuple[Any, Any] = (0.0, 0.0)

    #: How often a selector may extend the default grid of α by a third.
    extensions: ClassVar[int] = 6

    @property
    def features(self) -> Features:
        """The design's columns."""
        return self.encoding.terms

    @cached_property
    def center(self) -> Floats:
        """The point, in the caller's units, at which a solution's intercept is its predictor."""
        return np.asarray(self.problem.design.center + self.origins[0])

    @property
    def strength(self) -> str:
        return self.problem.penalty.strength

    @property
    def counts_features(self) -> bool:
        return self.strength == "k"

    @property
    def worth_threads(self) -> bool:
        return worth_threads(self.problem.design.matrix)

    def grid(self, given: Any) -> Array:
        """The caller's strengths once checked, or the default ones."""
        problem, penalty = self.problem, self.problem.penalty
        if penalty.level is None:
            raise ValueError(
                "A path varies the penalty's strength, so your own needs the attribute alpha or k."
            )
        if given is None and self.counts_features:
            least = getattr(penalty, "least", 0)
            most = (
                largest_size(problem)
                if self.open_size
                else min(penalty.level, getattr(penalty, "most", self.encoding.count))
            )
            return np.arange(least, 1 + max(most, least))
        if given is None:
            depth = 1e-3 if problem.rows.sample_size > 10 * self.features.count else 1e-2
            return largest_strength(problem, self.settings) * np.geomspace(
                1, depth**penalty.degree, penalty.n_points
            )
        return read_grid(given, penalty.strength)

    def first_stage(self, planned: list[Any]) -> int:
        """How much of the default grid a selector fits before it asks whether to go on."""
        return 11 if self.open_size else len(planned)

    def criterion(self, name: str) -> Callable[[list[Any], list[Solution]], Floats]:
        """An information criterion, as a function of some strengths and their models."""
        criterion = Criterion(self.problem, name)
        if self.counts_features or self.refits:
            return lambda _, solutions: np.array(list(map(criterion.of_subset, solutions)))
        return criterion.of_path

    def is_empty(self, solution: Solution) -> bool:
        return model_sizes(self.problem, solution)[1] <= 0

    def is_weakest(self, strength: Any) -> bool:
        return bool(strength >= n_choices(self.problem) if self.counts_features else strength == 0)

    def sparsest_first(self, grid: Array) -> list[Any]:
        strengths, problem = sorted(set(grid.tolist())), self.problem
        falling = not self.counts_features
        if isinstance(problem.penalty, OwnPenalty):
            # A point far beyond any model, on which every constraint binds.
            step = 1 / (problem.curvature_scale * float(problem.design.norms.mean()) or 1.0)
            probe = -1e3 * step * problem.null_gradient.T
            falling = problem.penalty.grows_with(strengths[0], strengths[-1], probe, step)
        return strengths[::-1] if falling else strengths

    def solve(self, strengths: Sequence[Any], start: Solution | None = None) -> list[Solution]:
        """The models at some strengths, of which the sparsest comes first."""
        solutions = self._solve(strengths, start)
        if isinstance(self.problem.rows.loss, Own) or isinstance(self.problem.penalty, OwnPenalty):
            return [
                replace(
                    one,
                    certificate=Certificate.unbounded(
                        one.certificate.objective, stopped=one.certificate.status == "stopped"
                    ),
                )
                for one in solutions
            ]
        return solutions

    def _solve(self, strengths: Sequence[Any], start: Solution | None) -> list[Solution]:
        if not self.refits:
            return self.solver.solve_path(self.problem, strengths, self.settings, start)
        report = self.settings.progress
        halved = replace(self.settings, progress=lambda share: report(share and share / 2))
        solutions = self.solver.solve_path(self.problem, strengths, halved, start)
        refitted: list[Solution] = []
        last = None
        for solution in solutions:
            basis = span_of(self.problem, solution)
            if last != (last := (basis.members.tobytes(), basis.starts.tobytes(), basis.values.tobytes())):
                model = refit_on(self.problem, basis, self.settings.quietly(), solution)
            if solution.certificate.status == "stopped":
                model = replace(model, certificate=replace(model.certificate, status="stopped"))
            refitted.append(
                replace(model, n_iter=solution.n_iter, history=solution.history, subsets=solution.subsets)
            )
            report(0.5 + 0.5 * len(refitted) / len(solutions))
        return refitted

    def to_caller_units(self, solutions: Sequence[Solution]) -> tuple[Floats, Floats]:
        """The models' coefficients side by side, with a row for each output, and their intercepts."""
        design, width = self.problem.design, self.problem.rows.width
        features = np.concatenate([solution.features for solution in solutions])
        coefs = np.concatenate([solution.coefs for solution in solutions], axis=-1).reshape(width, -1)
        plain, factors = isinstance(self.problem.penalty, Separable | TopK), design.inverse_scale[features]
        # A constant column's coefficient is 0, unless the penalty ties it to others.
        coefs *= factors if plain else factors + (factors == 0)
        if self.problem.rows.loss.coupled and width > 1 and self.box is None and plain:
            # Moving every class's coefficient alike changes no prediction.
            coefs -= coefs.mean(axis=0)
        if self.box is not None:
            coefs = coefs.clip(self.box.lower[features], self.box.upper[features])
        intercepts = np.array([solution.intercept for solution in solutions]).reshape(-1, width)
        if self.problem.fit_intercept:
            intercepts = intercepts + self.origins[1]
            owners = np.arange(len(solutions)).repeat([len(solution.features) for solution in solutions])
            for output, shifts in enumerate(coefs * self.center[features]):
                intercepts[:, output] -= np.bincount(owners, shifts, len(solutions))
            if self.problem.rows.loss.coupled:
                intercepts -= intercepts.mean(axis=1, keepdims=True)
        return coefs, intercepts

    def subset(self, solution: Solution) -> Subset:
        (coefs,), ((intercept,),) = self.to_caller_units([solution])
        names = self.encoding.columns.names_of(np.unique(self.encoding.columns.sources[solution.features]))
        return Subset(names, solution.features, coefs, float(intercept), solution.certificate.objective)

    def path(self, grid: Array, solved: dict[Any, Solution]) -> Path:
        solutions, count = [solved[value] for value in grid.tolist()], self.features.count
        coefs, intercepts = self.to_caller_units(solutions)
        columns = np.concatenate([solution.features for solution in solutions])
        starts = np.cumsum([0, *(len(solution.features) for solution in solutions)])
        blocks = [sparse.csr_array((own, columns, starts), shape=(len(grid), count)) for own in coefs]
        matrix = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        matrix.eliminate_zeros()
        certificates = [solution.certificate for solution in solutions]
        intercepts = intercepts[:, 0] if len(blocks) == 1 else intercepts
        return Path(grid, matrix, intercepts, certificates, self.strength, self.features.names)

    def is_separated(self, solution: Solution, strength: Any) -> bool:
        problem = replace(self.problem, penalty=self.problem.penalty.at(strength))
        return is_separated(problem, solution, penalised=not self.refits)

    def warn_if_separated(self, solution: Solution, strength: Any) -> None:
        if self.is_separated(solution, strength):
            warnings.warn(
                "Separation: the chosen features predict some or all rows perfectly, so the loss "
                "has no minimum and the coefficients' sizes mean nothing. Set ridge='auto' or above 0.",
                ConvergenceWarning,
                stacklevel=4,
            )
