"""Lower bounds on the least objective that any subset of a given size can reach."""

import numpy as np

from fewest._arrays import Floats
from fewest.solvers.subset.models import Models

# A bound is not worth a pass over X unless it could reach this share of the objective.
_WORTHWHILE = 0.05


def lower_bounds(models: Models) -> Floats:
    """A bound for each of the increasing `sizes`, given a good model of each."""
    working, coefs, sizes = models.working, models.coefs, models.sizes
    space, problem = working.space, working.space.problem
    bounds = np.zeros(len(sizes))
    if sizes[0] == 0:
        # With no free feature the problem is convex.
        bounds[sizes == 0] = problem.null.objective
        if len(problem.keep):
            bounds[sizes == 0] = space.restrict(problem.keep).minimize(coefs[0, : space.n_fixed]).lower_bound
    if sizes[-1] > 0 and len(working.units) == space.n_usable:
        # No subset does better than all the features together.
        unconstrained = sizes[-1] >= space.n_usable
        if unconstrained or problem.ridge > 0 or working.width < problem.design.n_rows:
            whole = working.restriction.minimize(coefs[-1], 1e-14 if unconstrained else 1e-3)
            bounds = np.fmax(bounds, whole.lower_bound)
    if 1 in sizes and problem.rows.loss.quadratic and space.groups is None and not len(problem.keep):
        # Each feature's gain on its own is known in closed form.
        gradient = problem.null_gradient * space.factors
        gain = float((gradient / (1 + space.ridge) * gradient).max()) / 2
        rounding = 1e-9 * problem.null.objective + 10 * np.sqrt(problem.null.resolution) * np.sqrt(gain)
        bounds[sizes == 1] = problem.null.objective - gain - rounding
    if problem.ridge > 0:
        bounds = np.fmax(bounds, _ridge_bounds(models, bounds))
    return bounds


def _ridge_bounds(models: Models, known: Floats) -> Floats:
    """Weak duality: any slopes θ with mean 0 give dual(θ) − Σ (zⱼ·θ)² / 2λⱼ, over the k largest terms."""
    working, space, problem = models.working, models.working.space, models.working.space.problem
    weights, slopes, bounds = problem.rows.weights, models.slopes, np.zeros(len(models.sizes))
    # The working set's terms show, without a pass over X, whether the bound could be worth one.
    terms = working.restriction.design.correlate(slopes * weights)[:, space.n_fixed :] ** 2
    terms /= 2 * working.restriction.ridge[space.n_fixed :]
    terms.sort(axis=1)
    promising = [
        index
        for index, (size, objective) in enumerate(
            zip(models.sizes.tolist(), models.objectives.tolist(), strict=True)
        )
        if size
        and _shrunk(objective, terms[index, -size:].sum()) > max(known[index], _WORTHWHILE * objective)
    ]
    for first in range(0, len(promising), space.vectors_at_once):
        chosen = promising[first : first + space.vectors_at_once]
        duals, curvatures = slopes[chosen], models.curvatures[chosen]
        if problem.fit_intercept:
            duals -= curvatures * ((duals @ weights) / (curvatures @ weights))[:, None]
        for index, dual, gradient in zip(
            chosen, duals, problem.design.correlate(duals * weights), strict=True
        ):
            terms = gradient / (2 * problem.ridge) * gradient
            penalty = terms[problem.keep].sum()
            terms[problem.keep] = 0.0
            terms = terms if space.groups is None else space.groups.sums(terms)
            if (size := min(models.sizes[index], len(terms))) > 0:
                penalty += np.partition(terms, -size)[-size:].sum()
            bounds[index] = _shrunk(problem.rows.dual(dual), penalty) * (1 - 1e-10)
    return bounds


def _shrunk(dual: float, penalty: float) -> float:
    """The most of t · dual − t² · penalty for t ≤ 1, which t · θ achieves as the dual is concave, from 0."""
    if not dual > 0:
        return 0.0
    return dual - penalty if dual >= 2 * penalty else dual / (4 * penalty) * dual
