"""The outer loop: search a working set, score all features against the result, and repeat."""

import math
from collections.abc import Sequence

import numpy as np

from fewest._arrays import Indices
from fewest._checks import real_number
from fewest.losses import Logistic, Loss, Squared
from fewest.penalties import Penalty
from fewest.problem import Problem, Solution, Status
from fewest.solvers.base import PathSolver, Settings
from fewest.solvers.newton import Evaluation
from fewest.solvers.subset.bounds import lower_bounds
from fewest.solvers.subset.local import improve
from fewest.solvers.subset.models import Models
from fewest.solvers.subset.screening import screen
from fewest.solvers.subset.searcher import Searcher
from fewest.solvers.subset.shortlist import first_shortlist
from fewest.solvers.subset.space import Space
from fewest.solvers.subset.working_set import WorkingSet

# A model is left alone when no unit beyond the working set could win back this share of a member's worth.
_CLEAR_CUT = 0.5
# The escapes that must fail in a row. Paths and groups halve it: sizes help each other, and groups are few.
_PATIENCE = 20
# A model that fits noise can be improved almost without end. After this many rounds only swaps go on.
_ROUNDS_OF_ESCAPES = 6
_PLENTY = 500


class SubsetSearch(PathSolver):
    """Local search over subsets with exactly scored swaps, and escapes from local optima.

    `effort` scales the number of escapes that must fail before the search ends. 0 leaves only the swaps.
    Above 1 it also widens the working set.
    """

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    @staticmethod
    def takes_loss(kind: type) -> bool:
        """Its bounds need the conjugate."""
        return getattr(kind, "conjugate", None) is not Loss.conjugate

    @classmethod
    def takes(cls, problem: Problem) -> bool:
        rows, design = problem.rows, problem.design
        if problem.box is not None or rows.width > 1 or not cls.takes_loss(type(rows.loss)):
            return False
        if isinstance(rows.loss, Squared | Logistic):
            return True
        # Under other losses, its quadratic models find as good subsets as refits only if rows are plenty.
        plenty = rows.sample_size >= min(_PLENTY, 2 * design.n_features)
        return plenty and float((problem.null.curvature > 0) @ rows.weights) > 0.25

    def solve_path(
        self, problem: Problem, strengths: Sequence[int], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        """All sizes advance together, so that each pass over X serves them all."""
        space = Space(problem, real_number("effort", self.effort))
        sizes = np.array([min(k, space.n_usable) for k in strengths])
        narrow, length = space.is_narrow(int(sizes[-1])), space.shortlist_length(int(sizes[-1]))
        patience = math.ceil(
            space.effort * _PATIENCE / (1 if len(sizes) == 1 else 2) / (1 if space.groups is None else 2)
        )
        models = _first_models(space, sizes, start, problem.penalty.at(strengths[0]))
        pending = list(range(len(sizes)))
        n_rounds = 0
        while True:
            n_rounds += 1
            searcher = Searcher(models.working, int(sizes[-1]), settings, settings.seed + 104729 * n_rounds)
            changed = improve(models, pending, patience, searcher)
            settings.report(n_rounds, models.objectives[-1] + problem.rows.floor)
            # Every model is rated at least once, and after that only when it changes.
            pending = pending if n_rounds == 1 else changed
            pending = [i for i in pending if sizes[i] > 0 and models.objectives[i] > problem.null.resolution]
            stopped = settings.out_of_time()
            if narrow or not pending or stopped:
                break
            if n_rounds >= _ROUNDS_OF_ESCAPES * max(space.effort, 1.0):
                patience = 0
            priorities, best = screen(models, pending)
            # With very many rows a round is dear, and by the second the near misses have been tried.
            cut = _CLEAR_CUT if n_rounds == 1 or space.n_rows < 20_000 else 0.9
            pending = [i for i, top in zip(pending, best, strict=True) if top > (cut if patience else 1)]
            if not pending or (stopped := settings.exhausted(n_rounds)):
                break
            models.shortlist(priorities, length)
        return _conclude(models, settings, n_rounds, "stopped" if stopped else "local")


def _first_models(space: Space, sizes: Indices, start: Solution | None, penalty: Penalty) -> Models:
    """The start, on a working set of its own units and those most correlated with the response."""
    problem, null, largest = space.problem, space.problem.null, int(sizes[-1])
    if start is not None:
        coefs = np.zeros(problem.design.n_features)
        coefs[start.features] = start.coefs * (problem.design.norms[start.features] > 0)
        coefs = penalty.prox(coefs)
    if space.is_narrow(largest):
        units = space.usable.nonzero()[0]
    else:
        units = first_shortlist(space, space.shortlist_length(largest))
        if start is not None:
            units = np.union1d(units, space.units_of(coefs.nonzero()[0]))
    working = WorkingSet(space, units)
    if start is not None:
        packed = space.pack(working.features, coefs[working.features], start.intercept)[None]
        point = working.restriction.evaluate(packed)
        # A start from other data can be worse than none.
        if point.objectives[0] < null.objective:
            return Models(working, sizes, packed, point)
    packed = np.zeros((1, working.width))
    packed[:, : problem.fit_intercept] = null.intercept
    point = Evaluation(np.array([null.objective]), null.slope[None], null.curvature[None])
    return Models(working, sizes, packed, point)


def _conclude(models: Models, settings: Settings, n_iter: int, status: Status) -> list[Solution]:
    working, space, problem = models.working, models.working.space, models.working.space.problem
    resolution = problem.null.resolution
    if problem.rows.loss.quadratic and models.objectives[-1] <= resolution:
        # An exact fit may hold features that it no longer needs, with coefficients that are only rounding.
        free = models.coefs[:, space.n_fixed :]
        free[free * free < resolution] = 0.0
    if not problem.rows.loss.quadratic and status != "stopped":
        models.polish()
    bounds = lower_bounds(models)
    order = working.features.argsort()
    solutions = []
    for packed, objective, bound in zip(
        models.coefs, models.objectives.tolist(), bounds.tolist(), strict=True
    ):
        values, intercept = space.unpack(working.features, packed)
        inside = order[values[order] != 0]
        certificate = problem.certify(objective, bound, settings.tol, status)
        solutions.append(Solution(working.features[inside], values[inside], intercept, certificate, n_iter))
    return solutions
