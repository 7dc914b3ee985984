"""The few units that a search works on at a time."""

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.subset.space import Space


class WorkingSet:
    """The fixed columns, then the columns of `units`. A model on it is one coefficient for each column."""

    def __init__(self, space: Space, units: Indices) -> None:
        self.space = space
        self.units = units
        n_fixed = space.n_fixed
        chosen = None if space.groups is None else space.groups.take(units)
        self.features = np.concatenate([space.problem.keep, units if chosen is None else chosen.members])
        self.restriction = space.restrict(self.features)
        self.width = self.restriction.design.n_features
        # Each fixed column is a unit of its own, here.
        self.starts = np.arange(self.width + 1)
        self.owners = self.starts[:-1]
        self.longest = 1
        if chosen is not None:
            self.starts = np.concatenate([self.starts[:n_fixed], n_fixed + chosen.starts])
            self.owners = np.concatenate([self.owners[:n_fixed], n_fixed + chosen.owners])
            self.longest = int(chosen.sizes.max(initial=1))

    def free_units(self, coefs: Floats) -> Indices:
        """The positions in `units` that any of the models uses."""
        used = np.flatnonzero(coefs[:, self.space.n_fixed :].any(axis=0))
        if self.longest == 1:
            return used
        return np.unique(self.owners[self.space.n_fixed + used]) - self.space.n_fixed


def block_entries(owners: Indices) -> tuple[Indices, ...]:
    """The rows and columns of a Gram matrix's blocks, in the order of `Design.block_grams`."""
    return np.nonzero(np.tril(owners[:, None] == owners))
