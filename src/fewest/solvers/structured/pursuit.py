"""Hard thresholding pursuit: a gradient step, an exact projection, and a refit on the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewest._arrays import NOTHING, Floats
from fewest.norms import GroupNorm
from fewest.penalties.patterns import Patterned, Segments
from fewest.problem import Problem, Solution
from fewest.solvers.base import PathSolver, Settings
from fewest.solvers.refit import loss_bound
from fewest.solvers.restricted import Restricted
from fewest.solvers.structured.breakpoints import best_edges
from fewest.solvers.structured.descent import Descent
from fewest.solvers.structured.interior import newton_method
from fewest.structures import Basis, Groups

# Multiples of the step that is best for the gradient's own projection.
_STEPS = (1.0, 3.0, 10.0, 30.0, 0.3)
_ESCAPES = 6


class Pursuit(PathSolver):
    """Hard thresholding pursuit, with steps of several lengths, and moves through other sizes."""

    def solve_path(
        self, problem: Problem, strengths: Sequence[int], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        search, solutions = _Search(problem, settings), []
        w = np.zeros((problem.design.n_features, problem.rows.width))
        w = w if start is None else problem.by_feature(start)
        for size in strengths:
            model = search.improve(w, size, _ESCAPES if len(strengths) == 1 else 1)
            solutions.append(search.conclude(model, size))
            w = model.w
            settings.progress(len(solutions) / len(strengths))
        return solutions


@dataclass(frozen=True, eq=False)
class _Model:
    smooth: Restricted
    x: Floats
    w: Floats
    objective: float


class _Search:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        assert isinstance(problem.penalty, Patterned)
        self.penalty, self.settings, self._given = problem.penalty, settings, problem
        self.problem, self._origin = problem.centred()
        masses = problem.curvature_scale * problem.design.norms + problem.ridge
        self.masses: Floats = np.maximum(
            masses, 1e-6 * masses.min(where=masses > 0, initial=problem.curvature_scale)
        )
        self._random = np.random.default_rng(settings.seed)
        self._tried: set[int] = set()
        self._n_moves, self._stopped = 0, False
        self._bound: float | None = None

    def improve(self, w: Floats, size: int, n_escapes: int) -> _Model:
        self._n_moves, self._stopped, self._tried, penalty = 0, False, set(), self.penalty.at(size)
        if self._is_orthogonal:
            target = -np.atleast_2d(self.problem.null_gradient).T / self.masses[:, None]
            return self._fit(penalty.nearest(target, self.masses), target, None)
        model = self._descend(self._fit(penalty.nearest(w, self.masses), w, None), penalty)
        if isinstance(penalty, Segments):
            while not self._is_done(model) and 1 < size < penalty.most:
                edges = best_edges(self.problem, penalty, model.w, self.settings)
                if not self._beats(rival := self._fit(penalty.cut_at(edges), model.w, model), model):
                    break
                model = self._descend(rival, penalty)
            return model
        for _ in range(n_escapes if size < penalty.most else 0):
            if not self._is_done(model) and model.w.any():
                # Lose a random part of the model, and keep that part out for one step.
                barred = model.w.any(axis=1) & (self._random.random(len(w)) < self._random.uniform(0.1, 0.7))
                moved = (model.w - self._step(model, penalty)) * ~barred[:, None]
                rival = self._descend(self._fit(penalty.nearest(moved, self.masses), model.w, model), penalty)
                model = rival if self._beats(rival, model) else model
        return model

    def conclude(self, model: _Model, size: int) -> Solution:
        problem, settings = self._given, self.settings
        if size <= self.penalty.least or size >= self.penalty.most:
            bound = loss_bound(problem, settings, model.smooth.basis if size <= self.penalty.least else None)
        else:
            bound = self._bound = loss_bound(problem, settings) if self._bound is None else self._bound
        certificate = problem.certify(
            model.objective, bound, settings.tol, "stopped" if self._stopped else "local"
        )
        return problem.solution(
            model.w, model.x[: model.smooth.n_free], self._origin, certificate, self._n_moves
        )

    @cached_property
    def _is_orthogonal(self) -> bool:
        """Whether the objective is a weighted distance, so that one projection is enough."""
        problem, design = self.problem, self.problem.design
        if not problem.rows.loss.quadratic or problem.box is not None:
            return False
        probe = np.random.default_rng(0).standard_normal((1, design.n_features)) / np.sqrt(self.masses)
        error = design.correlate(design.multiply(probe) * problem.rows.weights) - probe * design.norms
        return bool(np.abs(error / np.sqrt(self.masses)).max() < 1e-10)

    def _descend(self, model: _Model, penalty: Patterned) -> _Model:
        while not self._is_done(model):
            for basis in self._proposals(model, penalty):
                if (key := hash((basis.members.tobytes(), basis.starts.tobytes()))) not in self._tried:
                    self._tried.add(key)
                    if self._beats(rival := self._fit(basis, model.w, model), model):
                        break
                if self.settings.pulse():
                    self._stopped = True
                    return model
            else:
                break
            model, self._n_moves = rival, self._n_moves + 1
            self.settings.report(self._n_moves, model.objective + self.problem.rows.floor)
            self._stopped = self.settings.exhausted(self._n_moves)
        return model

    def _proposals(self, model: _Model, penalty: Patterned) -> Iterator[Basis]:
        step = self._step(model, penalty)
        for factor in _STEPS:
            yield penalty.nearest(self._clip(model.w - factor * step), self.masses)
        # Correlated columns hide what a newcomer would replace, which a fit with both shows.
        for extra in sorted({1, 2, 1 + penalty.k // 4, penalty.k}):
            basis = penalty.at(penalty.k + extra).nearest(self._clip(model.w - 0.3 * step), self.masses)
            if len(basis) < self.problem.design.n_rows:
                larger = self._fit(basis, model.w, model)
                yield penalty.nearest(larger.w, self._worths(larger))

    def _step(self, model: _Model, penalty: Patterned) -> Floats:
        """The scaled gradient, at the length that is best along its own projection."""
        problem, rows = self.problem, self.problem.rows
        gradient = problem.design.correlate(model.smooth.point.slopes[0]).T + problem.ridge * model.w
        step: Floats = gradient / self.masses[:, None]
        along = penalty.project(step, self.masses)
        bend = problem.curvature_scale * float(
            (np.square(problem.design.multiply(along.T)) @ rows.weights).sum()
        )
        bend += problem.ridge * float(np.vdot(along, along))
        return step * (float(np.vdot(gradient, along)) / bend if bend > 0 else 1.0)

    def _worths(self, model: _Model) -> Floats:
        """Masses under which a coefficient's square tells what it adds to all the others."""
        smooth, masses = model.smooth, self.masses.copy()
        if smooth.is_dense and len(smooth.basis) == len(smooth.basis.members):
            hessian = self.problem.curvature_scale * smooth.gram
            hessian += np.diag(self.problem.ridge + 1e-9 * masses[smooth.basis.members])
            masses[smooth.basis.members] = 1 / np.abs(np.linalg.inv(hessian).diagonal())
        return masses

    def _fit(self, basis: Basis, w: Floats, near: _Model | None) -> _Model:
        smooth = Restricted(self.problem, basis, None if near is None else near.smooth)
        intercepts = np.reshape(self.problem.null.intercept, -1) if near is None else near.x
        x = np.append(intercepts[: smooth.n_free], basis.coordinates(w))
        if (snapped := smooth.newton(x, self.settings.tol)) is None:
            nothing = GroupNorm.of(len(basis), Groups(NOTHING, np.zeros(1, dtype=np.intp)), np.empty(0))
            descent = Descent(smooth, nothing, self.settings, newton_method, hard=smooth.is_dense)
            x, snapped = descent.minimize(x, 1.0, max(0.1 * self.settings.tol, 1e-13), 0.0)
        else:
            x = snapped
        smooth.move(x)
        return _Model(smooth, snapped, basis.expand(smooth.coordinates(snapped)), smooth.objective(snapped))

    def _clip(self, v: Floats) -> Floats:
        box = self.problem.box
        return v if box is None else v.clip(box.lower[:, None], box.upper[:, None])

    def _is_done(self, model: _Model) -> bool:
        self._stopped |= self.settings.out_of_time()
        return self._stopped or model.objective <= max(
            self.problem.null.resolution, 1e-3 * self.settings.tol * self.problem.null.objective
        )

    def _beats(self, rival: _Model, model: _Model) -> bool:
        return rival.objective < model.objective * (1 - 1e-7) - self.problem.null.resolution
