"""The best model found so far for each size."""

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.newton import Evaluation, Restriction
from fewest.solvers.subset.shortlist import best_units
from fewest.solvers.subset.working_set import WorkingSet


class Models:
    """Row i of each array is about the model of at most `sizes[i]` units. The sizes increase."""

    def __init__(self, working: WorkingSet, sizes: Indices, coefs: Floats, point: Evaluation) -> None:
        """Start every size from one model."""
        self.working = working
        self.sizes = sizes
        self.coefs = coefs.repeat(len(sizes), axis=0)
        self.objectives = point.objectives.repeat(len(sizes))
        self.slopes = point.slopes.repeat(len(sizes), axis=0)
        self.curvatures = point.curvatures.repeat(len(sizes), axis=0)

    def replace(self, index: int, coefs: Floats, source: Evaluation | Models, row: int) -> None:
        self.coefs[index], self.objectives[index] = coefs[row], source.objectives[row]
        self.slopes[index], self.curvatures[index] = source.slopes[row], source.curvatures[row]

    def never_rise(self) -> list[int]:
        """Replace each model by the one before it where that is better, and list those replaced."""
        replaced = []
        for index in range(1, len(self.sizes)):
            if self.objectives[index] > self.objectives[index - 1]:
                self.replace(index, self.coefs, self, index - 1)
                replaced.append(index)
        return replaced

    def polish(self) -> None:
        """Refit with care any model that is not yet at the minimum over its own columns."""
        restriction = self.working.restriction
        inside = self.coefs != 0
        inside[:, : self.working.space.n_fixed] = True
        descents = np.abs(restriction.descent(self.coefs, self.slopes)) * inside
        for index in np.flatnonzero(descents.max(axis=1, initial=0.0) > 1e-6).tolist():
            columns = np.flatnonzero(inside[index])
            own = Restriction(
                restriction.problem, restriction.design.take(columns), restriction.ridge[columns]
            )
            coefs = np.zeros((1, self.working.width))
            coefs[0, columns] = own.minimize(self.coefs[index, columns]).coefs
            self.replace(index, coefs, restriction.evaluate(coefs), 0)
        self.never_rise()

    def shortlist(self, priorities: Floats, length: int) -> None:
        """Move to a working set of the models' own units, and the `length` others of highest priority."""
        working, n_fixed = self.working, self.working.space.n_fixed
        positions = working.free_units(self.coefs)
        held = working.units[positions]
        priorities[held] = 0.0
        carried = np.zeros(n_fixed + len(working.units), dtype=bool)
        carried[:n_fixed] = carried[n_fixed + positions] = True
        coefs = self.coefs[:, carried[working.owners]]
        # Release the old columns before gathering the new.
        del working.restriction
        self.working = WorkingSet(working.space, np.concatenate([held, best_units(priorities, length)]))
        self.coefs = np.zeros((len(coefs), self.working.width))
        self.coefs[:, : coefs.shape[1]] = coefs
