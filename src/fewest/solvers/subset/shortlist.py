"""Choosing the units of a working set."""

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.subset.space import Space


def best_units(priorities: Floats, length: int) -> Indices:
    """In order, at most `length` units of the highest priority. Those with none are left out."""
    length = min(length, len(priorities))
    units = priorities.argpartition(-length)[-length:]
    units.sort()
    return units[priorities[units] > 0]


def first_shortlist(space: Space, length: int) -> Indices:
    """The units most correlated with the null model's residual."""
    design, gradient = space.design, np.abs(space.problem.null_gradient * space.factors)
    priorities = gradient if space.groups is None else space.groups.sums(gradient * gradient)
    priorities *= space.usable
    if space.groups is not None or design.n_rows * design.n_features < 4_000_000 or length > 400:
        return best_units(priorities, length)
    # Near copies of the strongest features would crowd out the rest, at the price of more passes over X.
    # A sample of rows is enough to mark each down by its likeness to a stronger one.
    leaders = best_units(priorities, min(400 + length, 600))
    if len(leaders) <= length:
        return leaders
    leaders = leaders[np.argsort(-priorities[leaders])]
    sample = design.sample(leaders, 1 + design.n_rows // 200)
    sample -= sample.mean(axis=0)
    sample /= np.linalg.norm(sample, axis=0) + 1e-300
    # It says nothing of a column that only a few of its rows carry.
    sample *= np.square(sample * sample).sum(axis=0) < 0.1
    correlations = sample.T @ sample
    stronger = np.tri(len(leaders), k=-1, dtype=bool)
    likeness = np.square(correlations, out=correlations).max(axis=1, where=stronger, initial=0.0)
    chosen: Indices = leaders[best_units(priorities[leaders] * np.maximum(1 - likeness, 0.01), length)]
    return np.sort(chosen)
