"""Scoring every swap over all the features, with one product for many models.

Under the squared loss the scores are exact. Under another they take the curvature to be the same in every
row, which lets all the models share one Gram matrix, and shortlists about as well as the true Hessian.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.subset import tableau
from fewest.solvers.subset.models import Models
from fewest.solvers.subset.products import Run, runs
from fewest.solvers.subset.space import Space
from fewest.solvers.subset.tableau import CORRELATION, FLOOR, MEMBER, N_COLUMNS, SCHUR, SCORE
from fewest.solvers.subset.working_set import block_entries


@dataclass(frozen=True, eq=False)
class _Basis:
    """The columns that any of the models holds, in units numbered from 0, and the models on them."""

    gram: Floats
    starts: Indices
    owners: Indices
    coefs: Floats
    units: list[set[int]]
    #: Whether each model has no place free, and its objective in the units of `gram`.
    full: list[bool]
    objectives: Floats


def screen(models: Models, chosen: list[int]) -> tuple[Floats, Floats]:
    """Each unit's best rating, and each chosen model's best rating of a unit beyond the working set.

    A full model rates a unit by the most of any member's worth that it would win back in that member's
    place, so above 1 the swap pays. One with a place free gives 1 plus the share of its objective that the
    unit would remove. Each model's best unit beyond the working set gets an infinite rating.
    """
    working, space = models.working, models.working.space
    vectors, basis, curvature = _prepare(models, chosen)
    ratings, beyond = np.zeros(len(space.usable)), space.usable.copy()
    beyond[working.units] = False
    best, best_units = np.zeros(len(chosen)), np.zeros(len(chosen), dtype=np.intp)
    for run in runs(space, vectors, curvature, len(basis.gram)):
        units = slice(run.first, run.first + len(run.starts) - 1)
        for index, scores in enumerate(_rate(space, basis, run)):
            np.maximum(ratings[units], scores, out=ratings[units])
            scores = np.where(beyond[units], scores, 0.0)
            top = scores.argmax()
            if scores[top] > best[index]:
                best[index], best_units[index] = scores[top], run.first + top
    ratings[~space.usable] = 0.0
    ratings[best_units[best > 0]] = np.inf
    return ratings, best


def _prepare(models: Models, chosen: list[int]) -> tuple[Floats, _Basis, float]:
    """The vectors to multiply X by (each model's residual, then the basis), and the typical curvature."""
    working, space = models.working, models.working.space
    weights, coefs = space.problem.rows.weights, models.coefs[chosen]
    inside = coefs != 0
    inside[:, : space.n_fixed] = True
    used = inside.any(axis=0).nonzero()[0]
    columns = working.restriction.design.columns(used)
    curvatures = (models.curvatures @ weights)[chosen] + 1e-300
    vectors = np.empty((len(chosen) + len(used), len(weights)))
    np.divide(models.slopes[chosen], -curvatures[:, None], out=vectors[: len(chosen)])
    vectors[len(chosen) :] = columns
    vectors *= weights
    gram = vectors[len(chosen) :] @ columns.T
    curvature = float(curvatures[len(chosen) // 2])
    gram.reshape(-1)[:: len(used) + 1] += working.restriction.ridge[used] / curvature
    starts = np.arange(len(used) + 1)
    owners = starts[:-1]
    if working.longest > 1:
        _, firsts, owners = np.unique(working.owners[used], return_index=True, return_inverse=True)
        starts = np.append(firsts, len(used))
    units = [set(owners[row].tolist()) for row in inside[:, used]]
    full = [
        len(held) - space.n_fixed >= size
        for held, size in zip(units, models.sizes[chosen].tolist(), strict=True)
    ]
    basis = _Basis(gram, starts, owners, coefs[:, used], units, full, models.objectives[chosen] / curvatures)
    return vectors, basis, curvature


def _rate(space: Space, basis: _Basis, run: Run) -> Iterator[Floats]:
    """Each model's ratings of the run's units, from a tableau over the basis and then the run."""
    n_basis, n_models, n_fixed = len(basis.gram), len(basis.units), space.n_fixed
    width = n_basis + len(run.diagonal)
    gram = np.concatenate([basis.gram, run.products[n_models:]], axis=1)
    diagonal = np.concatenate([basis.gram.diagonal(), run.diagonal])
    starts = np.concatenate([basis.starts, n_basis + run.starts[1:]])
    table = np.empty((MEMBER + n_basis + 1, width + 1))
    members = np.zeros(len(table), dtype=np.intp)
    scratch = np.empty((tableau.N_SCRATCH, width))
    np.multiply(diagonal, tableau.COLLINEAR, out=scratch[FLOOR])
    blocks, longest = None, 0
    if run.blocks is not None:
        blocks = tableau.group_blocks(np.concatenate([basis.gram[block_entries(basis.owners)], run.blocks]))
        longest = int(np.diff(starts).max())
    work = tableau.group_workspace(width, longest)
    held: set[int] = set()
    for index, units in enumerate(basis.units):
        leaving = held - units
        # Sweeping from the last model is cheaper than starting afresh, unless they share little.
        afresh = 2 * len(leaving) >= len(held)
        for unit in () if afresh else leaving:
            afresh |= tableau.move(table, members, gram, starts, n_fixed, scratch, unit, False)
        if afresh:
            table[CORRELATION], table[SCHUR, :width], members[N_COLUMNS], held = 0.0, diagonal, 0, set()
        for unit in sorted(units - held):
            tableau.move(table, members, gram, starts, n_fixed, scratch, unit, True)
        held, full = units, basis.full[index]
        table[CORRELATION, :n_basis] = basis.coefs[index]
        table[CORRELATION, n_basis:width] = run.products[index]
        tableau.score(table, members, gram, starts, basis.owners, n_fixed, scratch, blocks, work, full, full)
        scores = scratch[SCORE, len(basis.starts) - 1 : len(starts) - 1]
        yield scores if full else 1.0 + scores / (2 * basis.objectives[index])
