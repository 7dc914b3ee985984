"""Local search in which a quadratic model proposes each move, and a refit on the loss decides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewest._arrays import Indices, used_columns
from fewest._checks import real_number
from fewest.losses.kinked import Kinked
from fewest.penalties import TopK
from fewest.problem import Problem, Solution
from fewest.solvers.base import PathSolver, Settings
from fewest.solvers.exchange.moves import Moves
from fewest.solvers.refit import NARROW, refit
from fewest.solvers.restricted import Restricted
from fewest.solvers.subset import SubsetSearch
from fewest.structures import Basis, Groups

# The most moves that are refitted before a model counts as a local optimum, and the escapes that must fail.
_TRIALS = 6
_PATIENCE = 4


class Exchange(PathSolver):
    """Additions, swaps and escapes over subsets. `effort` scales the moves and escapes that are tried."""

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    def solve_path(
        self, problem: Problem, strengths: Sequence[int], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        search = _Search(problem, settings, real_number("effort", self.effort))
        search.alone = len(strengths) == 1
        model = search.fit(np.empty(0, dtype=np.intp), None)
        if start is not None:
            kept = problem.penalty.at(strengths[0]).prox(problem.dense(start).T)
            model = search.fit(search.units_of(used_columns(kept.T)), None)
        solutions = []
        for size in strengths:
            model = search.improve(model, size, _PATIENCE if search.alone else _PATIENCE // 2)
            solutions.append(search.conclude(model, size))
            settings.progress(len(solutions) / len(strengths))
        return solutions


def search_for(problem: Problem) -> PathSolver:
    """The quicker of the two searches that takes a subset problem."""
    return SubsetSearch() if SubsetSearch.takes(problem) else Exchange()


@dataclass(frozen=True, eq=False)
class _Model:
    #: The units with a coefficient that is not 0.
    held: Indices
    solution: Solution
    objective: float


class _Search:
    def __init__(self, problem: Problem, settings: Settings, effort: float) -> None:
        assert isinstance(problem.penalty, TopK)
        self.problem, self.settings, self.effort = problem, settings, effort
        alone = Groups.from_labels(np.arange(problem.design.n_features)).without(problem.keep)
        self.units: Groups = problem.penalty.groups or alone
        self.usable = self.units.sums(problem.design.norms) > 0
        self._centred = problem.centred()
        self._random = np.random.default_rng(settings.seed)
        self._fits: dict[tuple[bytes, bool], _Model] = {}
        self._optima: set[tuple[bytes, int]] = set()
        self._n_moves, self._stopped = 0, False
        #: Whether there is one size to fit, so that its growth is the only measure of progress.
        self.alone = False

    def units_of(self, features: Indices) -> Indices:
        marks = np.zeros(self.problem.design.n_features)
        marks[features] = 1.0
        return np.flatnonzero((self.units.sums(marks) > 0) & self.usable)

    def fit(self, units: Indices, start: _Model | None) -> _Model:
        """Only a fit with no `start` is sure to have a lower bound, so the two kinds are kept apart."""
        units = np.sort(units)
        if (key := (units.tobytes(), start is None)) not in self._fits:
            features = np.union1d(self.problem.keep, self.units.take(units).members)
            solution = start and self._step_from(start.solution, features)
            solution = solution or refit(
                self.problem, features, self.settings.quietly(), start.solution if start else None
            )
            objective = solution.certificate.objective - self.problem.rows.floor
            self._fits[key] = _Model(self.units_of(solution.features), solution, objective)
        return self._fits[key]

    def _step_from(self, start: Solution, features: Indices) -> Solution | None:
        """A refit with no bound, which is all that a trial needs."""
        (problem, origin), count = self._centred, self.problem.design.n_features
        if problem.box is not None or isinstance(problem.rows.loss, Kinked) or not len(features):
            return None
        smooth = Restricted(problem, Basis.of_rows(count, features))
        x = np.append(
            np.reshape(start.intercept - origin, -1)[: smooth.n_free], problem.by_feature(start)[features]
        )
        if (found := smooth.newton(x, self.settings.tol)) is None:
            return None
        certificate = problem.certify(smooth.objective(found), 0.0, 0.0, "unproved")
        return problem.solution(
            smooth.basis.expand(smooth.coordinates(found)), found[: smooth.n_free], origin, certificate, 1
        )

    def improve(self, model: _Model, size: int, patience: int) -> _Model:
        self._n_moves, self._stopped = 0, self.settings.out_of_time()
        if size >= self.usable.sum() and not self._is_wide:
            return self._descend(model, size, model.held[:0]) if self.problem.ridge else self._whole
        model, failures = self._descend(model, size, model.held[:0]), 0
        while (
            failures < patience * self.effort
            and len(model.held)
            and not self._stopped
            and not self._exact(model)
        ):
            count = min(len(model.held), int(self._random.integers(1, 4)))
            barred = self._random.choice(model.held, count, replace=False)
            rival = self._descend(self.fit(np.setdiff1d(model.held, barred), model), size, barred)
            rival = self._descend(rival, size, barred[:0])
            model, failures = (rival, 0) if self._beats(rival, model) else (model, failures + 1)
        return model

    def conclude(self, model: _Model, size: int) -> Solution:
        problem, bound = self.problem, 0.0
        if size == 0 or not self._is_wide:
            bound = (
                model if size == 0 else self._whole
            ).solution.certificate.lower_bound - problem.rows.floor
        certificate = problem.certify(
            model.objective, bound, self.settings.tol, "stopped" if self._stopped else "local"
        )
        return replace(model.solution, certificate=certificate, n_iter=max(self._n_moves, 1))

    @property
    def _is_wide(self) -> bool:
        design = self.problem.design
        return design.n_features * self.problem.rows.width > NARROW or design.n_features >= design.n_rows

    @property
    def _whole(self) -> _Model:
        return self.fit(self.usable.nonzero()[0], None)

    def _exact(self, model: _Model) -> bool:
        return model.objective <= self.problem.null.resolution

    def _beats(self, rival: _Model, model: _Model) -> bool:
        return rival.objective < model.objective * (1 - 1e-7) - self.problem.null.resolution

    def _descend(self, model: _Model, size: int, barred: Indices) -> _Model:
        while (
            size
            and not self._stopped
            and not self._exact(model)
            and (model.held.tobytes(), size) not in self._optima
        ):
            better = self._move(model, barred, swapping=False) if len(model.held) < size else None
            if better is None and len(model.held):
                better = self._move(model, barred, swapping=True)
            if better is None:
                if not len(barred):
                    self._optima.add((model.held.tobytes(), size))
                break
            model, self._n_moves = better, self._n_moves + 1
            self.settings.report(self._n_moves, model.solution.certificate.objective)
            if self.alone:
                self.settings.progress(0.5 * len(model.held) / size)
            self._stopped = self.settings.exhausted(self._n_moves)
        return model

    def _move(self, model: _Model, barred: Indices, *, swapping: bool) -> _Model | None:
        """The first move that helps, among those that the quadratic model rates best."""
        candidates = self.usable.copy()
        candidates[model.held] = candidates[barred] = False
        if not candidates.any():
            return None
        moves = Moves(self.problem, self.units, model.held, model.solution)
        block = int(self.units.sizes.max()) * self.problem.rows.width
        outsiders = moves.shortlist(candidates, max(4, int(120 * max(self.effort, 1.0) ** 0.5) // block))
        changes, gains = moves.rate(outsiders, swapping=swapping)
        # The model's error grows with the length of the move.
        exact = self.problem.rows.loss.quadratic and self.problem.box is None
        hopes = changes - (0.0 if exact else 0.5) * gains
        ranking = np.argsort(changes, axis=None)
        ranking = ranking[hopes.ravel()[ranking] < -1e-9 * model.objective]
        for move in ranking[: math.ceil(_TRIALS * max(self.effort, 1.0))].tolist():
            dropped, added = divmod(move, len(outsiders))
            rest = np.delete(model.held, dropped) if swapping else model.held
            if self._beats(rival := self.fit(np.append(rest, outsiders[added]), model), model):
                return rival
            if self.settings.out_of_time():
                self._stopped = True
                break
        return None
