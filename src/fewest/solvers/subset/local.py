"""Improving models within one working set: propose on a quadratic model, and confirm on the loss."""

import math

import numpy as np

from fewest._arrays import Floats, Mask
from fewest.solvers.subset.curvature import Curvature, Curvatures
from fewest.solvers.subset.models import Models
from fewest.solvers.subset.race import race
from fewest.solvers.subset.searcher import Searcher
from fewest.solvers.subset.space import MANY_ROWS, Space

# Gains below this share of the objective are not worth a move.
_NEGLIGIBLE = 1e-11
# The most single swaps, and the most other subsets, that are refitted beside a curved model's best.
_RIVALS = 6
_ESCAPE_WORK = 5e6


def improve(models: Models, pending: list[int], patience: int, searcher: Searcher) -> list[int]:
    """Improve the `pending` models until no proposal helps, and list those that changed."""
    restriction, problem = models.working.restriction, models.working.space.problem
    exact, curvatures = problem.rows.loss.quadratic, Curvatures(models)
    changed: set[int] = set()
    # Where rounding makes an exact model unreliable, it could go on finding tiny gains.
    for _ in range(20 if exact else 500):
        objectives = models.objectives[pending]
        tolerances = _NEGLIGIBLE * objectives + problem.null.resolution
        found, plausible = _propose(models, pending, patience, searcher, curvatures, tolerances)
        if not plausible.any():
            break
        proposals, foreseen = found[:, :, :-1], objectives[:, None] + found[:, :, -1]
        if not exact:
            candidates = proposals[plausible]
            foreseen.fill(np.inf)
            foreseen[plausible] = race(restriction, candidates, plausible.nonzero()[0], objectives)
            proposals[plausible] = candidates
        rows = (foreseen.min(axis=1) < objectives - tolerances).nonzero()[0]
        if len(rows) == 0:
            break

        best = foreseen[rows].argmin(axis=1)
        winners = proposals[rows, best]
        point = restriction.evaluate(winners)
        again = set()
        for position, row in enumerate(rows.tolist()):
            before, after = objectives[row], point.objectives[position]
            if after < before - tolerances[row]:
                models.replace(pending[row], winners, point, position)
                changed.add(pending[row])
                # An exact model leaves work undone only by rounding, or by a tolerance that is now too wide.
                if not exact or after < 1e-3 * before or abs(foreseen[row, 0] - after) > 1e-10 * after:
                    again.add(pending[row])
        raised = models.never_rise()
        changed.update(raised)
        pending = sorted(again.union(raised))
        if not pending or searcher.settings.out_of_time():
            break
    return sorted(changed)


def _propose(
    models: Models,
    pending: list[int],
    patience: int,
    searcher: Searcher,
    curvatures: Curvatures,
    tolerances: Floats,
) -> tuple[Floats, Mask]:
    """Each model's rows of `found` from the compiled search, and which of them could help."""
    working, space = models.working, models.working.space
    exact, origins = space.problem.rows.loss.quadratic, models.coefs[pending]
    descents = working.restriction.descent(origins, models.slopes[pending])
    n_rivals = 0 if exact else 2 * math.ceil(_RIVALS * max(space.effort, 1.0))
    found = np.zeros((len(pending), 1 + n_rivals, working.width + 1))
    found[:, :, -1] = np.inf
    # Escapes get a fixed amount of arithmetic, which only large models and long paths use up.
    affordable = _ESCAPE_WORK * space.effort / (len(pending) * max(working.width, 1) * working.longest**2)
    means, evenness = np.empty((2, len(pending), 1))
    for row, (index, tolerance) in enumerate(zip(pending, tolerances.tolist(), strict=True)):
        size, objective = int(models.sizes[index]), float(models.objectives[index])
        curvature = curvatures.around(index)
        means[row], evenness[row] = curvature.mean, curvature.evenness
        n_trials, n_others = (0, 0) if exact else _rival_counts(space, curvature, size, objective)
        searcher.search(
            curvature.hessian,
            descents[row],
            origins[row],
            found[row, : 1 + n_trials + n_others],
            size=size,
            patience=min(patience, math.ceil(patience * size / 5), int(affordable / max(size, 1))),
            n_trials=n_trials,
            tolerance=tolerance,
            # Only an exact model cannot fall by more than the objective.
            floor=tolerance - objective if exact else -np.inf,
        )
    values, margins = found[:, :, -1], tolerances[:, None]
    if exact:
        return found, values < -margins
    # The model's error grows with the length of the move, in its own metric.
    length = np.maximum(values + ((found[:, :, :-1] - origins[:, None]) @ descents[:, :, None])[:, :, 0], 0)
    error = 0.5 * np.minimum(np.sqrt(2 * length / means) + evenness, 2.0)
    plausible = (values < error * length) & (length > margins)
    # A rival with the best subset's value is that subset.
    plausible[:, 1:] &= (values[:, 1:] > values[:, :1] + margins) | (values[:, 1:] < values[:, :1] - margins)
    return found, plausible


def _rival_counts(space: Space, curvature: Curvature, size: int, objective: float) -> tuple[int, int]:
    """How many single swaps and other subsets to refit. With more rows they cost more, and win less often."""
    trials = others = _RIVALS
    if space.n_rows >= MANY_ROWS:
        if objective == space.problem.null.objective:
            return 0, 0
        cheap = space.n_rows < 5000 and size <= 30
        trials, others = (_RIVALS, 2) if cheap or curvature.uneven else (2, 1)
    return math.ceil(trials * max(space.effort, 1.0)), math.ceil(others * space.effort)
