"""Iterative hard thresholding."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import Floats, Indices
from fewest._checks import flag, real_number, whole_number
from fewest.penalties import TopK
from fewest.penalties.patterns import Patterned
from fewest.problem import History, Problem, Solution, Status
from fewest.solvers.base import Settings, Solver
from fewest.solvers.newton import Normalized, Restriction
from fewest.solvers.proximal_gradient import Fitting, Iterate, proximal_gradient, smoothness
from fewest.solvers.refit import loss_bound, refit_on
from fewest.solvers.subset.bounds import lower_bounds
from fewest.solvers.subset.models import Models
from fewest.solvers.subset.searcher import repeated_columns
from fewest.solvers.subset.space import Space
from fewest.solvers.subset.working_set import WorkingSet

_DEFAULT_LIMIT = 20_000


class IHT(Solver):
    """w ← H_k(w − step · ∇F(w)), where H_k keeps the k largest entries, and of equal ones the first.

    With `standardize=True`, w holds the coefficients of the unit-variance columns.

    Parameters
    ----------
    step : the step size. The default is 2 / (3L), where L is the Lipschitz constant of ∇F.
    n_iter : take exactly this many steps. The default is to run until w settles with no column held twice.
    refit : whether to minimise the objective over the final support.
    start : the first w, in the units of `coef_`. The default is zero.
    radius : confine w to the Euclidean ball of this radius.
    line_search : lengthen each step as far as the objective allows, starting from `step`.
    """

    def __init__(
        self,
        step: float | None = None,
        n_iter: int | None = None,
        refit: bool = True,
        *,
        start: ArrayLike | None = None,
        radius: float | None = None,
        line_search: bool = False,
    ) -> None:
        self.step = step
        self.n_iter = n_iter
        self.refit = refit
        self.start = start
        self.radius = radius
        self.line_search = line_search

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        penalty, surface = problem.penalty, Fitting(problem)
        space = Space(problem) if isinstance(penalty, TopK) else None
        if space is None and self.radius is not None:
            raise ValueError("IHT takes a radius only under TopK.")
        radius = np.inf if self.radius is None else real_number("radius", self.radius, positive=True)
        n_iter = None if self.n_iter is None else whole_number("n_iter", self.n_iter, 1)
        line_search = flag("line_search", self.line_search)
        if self.step is not None:
            size = real_number("step", self.step, positive=True)
        elif line_search:
            size = 1 / (problem.rows.loss.smoothness * problem.design.norms.max() + problem.ridge or 1.0)
        else:
            size = 2 / (3 * smoothness(problem))

        allowed = np.ones(problem.design.n_features)

        def project(moved: Floats, _: float) -> Floats:
            return _into_ball(penalty.prox(moved * allowed), radius)

        current = surface.first(start) if start or self.start is None else self._given_start(problem)
        # A given start need not be sparse, so thresholding it may raise the objective.
        ceiling = 1e6 * max(problem.null.objective, current.smooth) + problem.null.resolution
        records = []
        status: Status = "stopped"
        for step in proximal_gradient(surface, project, current, size, line_search=line_search):
            previous, current = current, step.iterate
            margin = space.penalty.margin(step.moved * allowed) if space else np.nan
            records.append((current.smooth, margin, step.size))
            if not current.smooth <= ceiling:
                raise _divergence(problem, size, len(records))
            settings.report(len(records), current.smooth)
            status = "local" if _settled(problem, previous, current, settings.tol) else "stopped"
            if (
                status == "local"
                and n_iter is None
                and space
                and len(repeats := _repeats(space, current.coefs))
            ):
                # Equal columns rise and fall together, so thresholding alone would keep them all.
                allowed[repeats], status = 0.0, "stopped"
            done = status == "local" if n_iter is None else len(records) == n_iter
            if done or settings.exhausted(len(records), _DEFAULT_LIMIT if n_iter is None else np.inf):
                break
        history = History(*np.array(records).T)
        if status == "stopped" and _ran_away(problem, history):
            raise _divergence(problem, size, len(records))

        if space is None:
            return replace(
                self._conclude_pattern(problem, current, status, settings),
                n_iter=len(records),
                history=history,
            )
        # All the features of a narrow problem together give a bound. Otherwise the support is enough.
        narrow = space.is_narrow(penalty.k)
        support = np.union1d(current.coefs.nonzero()[0], problem.keep)
        if flag("refit", self.refit):
            current = _refit(space, support, current, radius)
        working = WorkingSet(space, space.usable.nonzero()[0] if narrow else space.units_of(support))
        packed = space.pack(working.features, current.coefs[working.features], current.intercept)[None]
        sizes = np.array([min(penalty.k, space.n_usable)])
        bound = lower_bounds(Models(working, sizes, packed, working.restriction.evaluate(packed)))[0]
        certificate = problem.certify(current.smooth, bound, settings.tol, status)
        features = current.coefs.nonzero()[0]
        return Solution(
            features, current.coefs[features], float(current.intercept), certificate, len(records), history
        )

    def _conclude_pattern(
        self, problem: Problem, last: Iterate, status: Status, settings: Settings
    ) -> Solution:
        assert isinstance(problem.penalty, Patterned)
        bound = loss_bound(problem, settings)
        certificate = problem.certify(last.smooth, bound, settings.tol, status)
        solution = problem.solution(last.coefs[:, None], last.intercept, 0.0, certificate, 0)
        if not flag("refit", self.refit):
            return solution
        solution = refit_on(problem, problem.penalty.span(last.coefs[:, None]), settings.quietly(), solution)
        return replace(
            solution, certificate=problem.certify(solution.certificate.objective, bound, settings.tol, status)
        )

    def _given_start(self, problem: Problem) -> Iterate:
        coefs = np.asarray(self.start, dtype=np.float64).ravel()
        if len(coefs) != problem.design.n_features or not np.isfinite(coefs).all():
            raise ValueError(f"start must be {problem.design.n_features} finite numbers, one a feature.")
        return Fitting(problem).at(problem.design.to_design_units(coefs), problem.null.intercept)


def _into_ball(coefs: Floats, radius: float) -> Floats:
    length = 0.0 if radius == np.inf else float(np.linalg.norm(coefs))
    return coefs * (radius / length) if length > radius else coefs


def _repeats(space: Space, coefs: Floats) -> Indices:
    """The free features in the model that repeat an earlier one."""
    keep = space.problem.keep
    features = np.concatenate([keep, np.setdiff1d(coefs.nonzero()[0], keep)])
    if space.groups is not None or len(features) == 0:
        return features[:0]
    gram = space.design.take(features).gram(space.problem.rows.weights)
    return features[len(keep) :][repeated_columns(gram, np.zeros(len(features)))[len(keep) :]]


def _settled(problem: Problem, previous: Iterate, current: Iterate, tol: float) -> bool:
    """Whether the support held, and the step moved the predictor by under `tol` of its scale."""
    if not np.array_equal(previous.coefs != 0, current.coefs != 0):
        return False
    change = current.predictor - previous.predictor
    moved = problem.rows.loss.smoothness * float(problem.rows.weights @ (change * change))
    return moved <= tol * tol * problem.null.objective + problem.null.resolution * problem.rows.loss.quadratic


def _ran_away(problem: Problem, history: History) -> bool:
    """Whether a run that did not settle ends worse than both its first step and the null model."""
    return bool(history.objective[-1] > 1.001 * max(history.objective[0], problem.null.objective))


def _divergence(problem: Problem, size: float, n_steps: int) -> ValueError:
    return ValueError(
        f"Iterative hard thresholding diverged with step={size:g}: the objective grew by step {n_steps}. "
        f"Leave step=None, which is {2 / (3 * smoothness(problem)):.3g} here, or set line_search=True."
    )


def _refit(space: Normalized, support: Indices, current: Iterate, radius: float) -> Iterate:
    """Minimise the objective over the support, within the ball."""
    problem = space.problem
    plain = space.restrict(support)
    packed = space.pack(support, current.coefs[support], current.intercept)
    unit_ridge = np.concatenate([np.zeros(int(problem.fit_intercept)), space.factors[support] ** 2])

    def fit(multiplier: float) -> tuple[Floats, float]:
        restriction = Restriction(problem, plain.design, plain.ridge + multiplier * unit_ridge)
        return space.unpack(support, restriction.minimize(packed).coefs)

    def excess(multiplier: float) -> float:
        return float(np.linalg.norm(fit(multiplier)[0])) - radius

    values, intercept = fit(0.0)
    if np.linalg.norm(values) > radius:
        # On the sphere the constraint acts as more ridge. The null model shows that this much is enough.
        enough = 2 * problem.null.objective / radius**2
        from scipy.optimize import brentq  # Other fits need not wait for this import.

        values, intercept = fit(brentq(excess, 0.0, enough, xtol=1e-300, rtol=1e-12, maxiter=500, disp=False))
    coefs = np.zeros_like(current.coefs)
    coefs[support] = _into_ball(values, radius)
    return Fitting(problem).at(coefs, intercept)
