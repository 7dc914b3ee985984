"""Newton's method on many candidate subsets at once, dropping each as soon as it cannot win."""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import kernel
from fewest.solvers.newton import Restriction

_CACHE = 1 << 16


def race(restriction: Restriction, candidates: Floats, rivals: Indices, to_beat: Floats) -> Floats:
    """Refit each row of `candidates` in place on its non-zero columns, and return the objectives.

    Candidate i competes for `to_beat[rivals[i]]`. Only one that ends at or below that has converged.
    """
    rows, design, ridge = restriction.rows, restriction.design, restriction.ridge
    inside = candidates != 0
    inside[:, : restriction.problem.fit_intercept] = True
    used: Indices | slice = slice(None)
    if design.n_rows > _CACHE // design.n_features:
        # Products need not read the columns that no candidate holds.
        used = inside.any(axis=0).nonzero()[0]
        design, ridge, inside = design.take(used), ridge[used], inside[:, used]
    accepted = np.ascontiguousarray(candidates[:, used])
    objectives = np.full(len(candidates), np.inf)
    largest = int(inside.sum(axis=1).max())
    system = np.empty((largest + 1, largest + 1))
    to_beat, resolution = to_beat.copy(), restriction.problem.null.resolution
    # Small batches stay in the cache, and return to Python often enough for Ctrl-C.
    batch = max(1, min(_CACHE // design.n_rows, 2**30 // (design.n_rows * largest * largest + 1)))
    for first in range(0, len(candidates), batch):
        live = np.arange(first, min(first + batch, len(candidates)))
        trials, count = accepted[live], len(live)
        holders, members = inside[live].nonzero()
        members, starts = members.copy(), holders.searchsorted(np.arange(count + 1))
        for _ in range(200):
            values, slopes, curvatures = rows.derivatives(design.multiply(trials[:count]))
            slopes *= rows.weights
            curvatures *= rows.weights
            gradients = design.correlate(slopes)
            hessians = design.block_grams(members, starts[: count + 1], curvatures)
            count = _advance(
                values @ rows.weights, gradients, hessians, ridge, resolution,
                live, trials, members, starts, accepted, objectives, rivals, to_beat, system,
            )  # fmt: skip
            if count == 0:
                break
    candidates[:, used] = accepted
    return objectives


@kernel
def _advance(
    losses: Floats,
    gradients: Floats,
    hessians: Floats,
    ridge: Floats,
    resolution: float,
    live: Indices,
    trials: Floats,
    members: Indices,
    starts: Indices,
    accepted: Floats,
    objectives: Floats,
    rivals: Indices,
    to_beat: Floats,
    system: Floats,
) -> int:
    """Judge each live candidate's trial, and set its next. Pack those still live in front, and count them."""
    n_live = position = end = 0
    for trial in range(len(losses)):
        candidate, size, first = live[trial], starts[trial + 1] - end, starts[n_live]
        objective = losses[trial]
        # The Hessian's lower triangle, with minus the gradient as one more row.
        for a in range(size):
            column = members[first + a] = members[end + a]
            for b in range(a + 1):
                system[a, b] = hessians[position]
                position += 1
            system[a, a] += ridge[column]
            system[size, a] = -gradients[trial, column] - ridge[column] * trials[trial, column]
            objective += 0.5 * ridge[column] * trials[trial, column] * trials[trial, column]
        end += size
        tolerance = 1e-10 * objective
        fell = objective < objectives[candidate]
        for column in range(len(ridge)):
            # A step that went too far is halved.
            accepted[candidate, column] = trials[trial, column] if fell else accepted[candidate, column]
            trials[n_live, column] = 0.5 * (trials[trial, column] + accepted[candidate, column])
        live[n_live], starts[n_live + 1] = candidate, first + size
        if not fell:
            n_live += not objective <= objectives[candidate] + tolerance
            continue
        objectives[candidate] = objective
        if objective < to_beat[rivals[candidate]]:
            to_beat[rivals[candidate]] = objective

        # Cholesky, with reciprocals on the diagonal. A collinear column gets 0, and so stays where it is.
        gain = 0.0
        for b in range(size):
            floor = 1e-14 * system[b, b]
            for a in range(b, size + 1):
                entry = system[a, b]
                for inner in range(b):
                    entry -= system[a, inner] * system[b, inner]
                if a == b:
                    system[b, b] = 1.0 / math.sqrt(entry) if entry > floor else 0.0
                else:
                    system[a, b] = entry * system[b, b]
            gain += system[size, b] * system[size, b]
        # A quadratic falls by half of `gain`, and an exponential tail by all of it.
        if objective - 1.25 * gain > to_beat[rivals[candidate]] + tolerance or objective <= resolution:
            continue
        # No loss falls below 0, so a step that foresees more than that is too long.
        length = 2.0 * objective / gain if gain > 2.0 * objective else 1.0
        converged = gain <= tolerance
        for a in range(size - 1, -1, -1):
            system[size, a] *= system[a, a]
            for b in range(a):
                system[size, b] -= system[a, b] * system[size, a]
            column = members[first + a]
            trials[n_live, column] += length * system[size, a]
            if converged:
                accepted[candidate, column] = trials[n_live, column]
        n_live += not converged
    return n_live
