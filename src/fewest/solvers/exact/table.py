"""A subset problem as dense columns, which is what a proof works on."""

from dataclasses import replace

import numpy as np

from fewest._arrays import Indices
from fewest.problem import Problem, Solution
from fewest.solvers.subset.space import Space
from fewest.structures import Features, Groups

#: A column of length 1 that lies within this distance of others counts as their combination.
DEPENDENT = 1e-12
# The Gram matrix of this many columns takes 0.8 GB, and this many values 2 GB.
_MOST_COLUMNS, _MOST_VALUES = 10_000, 250_000_000
# A proof needs more of the digits that an outlier costs than other fits do.
_WILDEST = 1e7


class OutOfTimeError(Exception):
    """Time ran out before the search could start."""


def check_table(problem: Problem) -> None:
    n_rows, n_features = problem.design.n_rows, problem.design.n_features
    if n_features > _MOST_COLUMNS or n_rows * n_features > _MOST_VALUES:
        raise ValueError(
            f"solver='exact' takes up to {_MOST_COLUMNS:,} columns and {_MOST_VALUES:,} values, but X has "
            f"the shape ({n_rows}, {n_features}). Screen the columns first, or use the default search."
        )
    if problem.rows.loss.fades:
        problem.design.refuse_outliers(problem.rows.weights, _WILDEST, Features(n_features))


class Table:
    """The columns have mean square 1. The fixed ones come first, and then each usable unit's together."""

    def __init__(self, problem: Problem) -> None:
        problem, self._origin = problem.centred()
        self.space = space = Space(problem)
        self._units, usable = space.usable.nonzero()[0], space.design.norms > 0
        members, sizes = self._units, np.ones(len(self._units), np.intp)
        if space.groups is not None:
            groups = space.groups.take(self._units)
            members, sizes = (
                groups.members[usable[groups.members]],
                groups.sums(usable.astype(np.float64)).astype(np.intp),
            )
        self._keep = problem.keep[usable[problem.keep]]
        self._members, self.starts = members, np.concatenate([[0], sizes.cumsum()])
        self._layout = Groups(np.arange(len(members)), self.starts)
        self.n_units, self.n_fixed = len(self._units), problem.fit_intercept + len(self._keep)
        features, rows = np.concatenate([self._keep, members]), problem.rows
        self.ridge = np.concatenate([np.zeros(int(problem.fit_intercept)), space.ridge[features]])
        counted = rows.weights > 0
        offset = None if rows.offset is None else rows.offset[counted]
        self.rows = replace(rows, y=rows.y[counted], weights=rows.weights[counted], offset=offset)
        self.columns = np.ones((len(self.ridge), len(self.rows.y)))
        step = max(1, 4_000_000 // len(counted))
        for start in range(0, len(features), step):
            block = space.design.columns(features[start : start + step])
            self.columns[problem.fit_intercept + start :][:step] = (
                block if counted.all() else block[:, counted]
            )

    def places(self, units: Indices) -> Indices:
        """Where the columns of some units are, after the fixed ones."""
        return self._layout.take(units).members

    def units_of(self, solution: Solution) -> tuple[int, ...]:
        return tuple(self._units.searchsorted(self.space.units_of(solution.features)).tolist())

    def fit(self, units: tuple[int, ...], like: Solution) -> tuple[float, Solution]:
        """The objective above the floor, and the model, whose certificate is left as in `like`."""
        features = np.sort(np.concatenate([self._keep, self._members[self.places(np.array(units, np.intp))]]))
        restriction = self.space.restrict(features)
        packed = self.space.pack(features, np.zeros(len(features)), self.space.problem.null.intercept)
        packed = restriction.minimize(packed).coefs if len(packed) else packed
        coefs, intercept = self.space.unpack(features, packed)
        solution = replace(
            like, features=features[coefs != 0], coefs=coefs[coefs != 0], intercept=intercept + self._origin
        )
        return float(restriction.evaluate(packed[None]).objectives[0]), solution
