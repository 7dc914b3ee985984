"""Constraints that allow a union of subspaces, and find the nearest exactly."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import NOTHING, Floats, Indices, Mask, used_rows
from fewest._checks import whole_number
from fewest.penalties.base import Penalty
from fewest.penalties.separable import unit_weights
from fewest.penalties.structured import as_rows, features_of
from fewest.proximal import trees
from fewest.proximal.blocks import magnitudes
from fewest.proximal.segments import best_segments
from fewest.structures import Basis, Features, Forest

# Both projections hold a table of k × the features.
_LARGEST_TABLE = 1_000_000_000


class Patterned(Penalty):
    """Methods other than `value` and `prox` need a bound copy, and take w with a column for each output."""

    strength = "k"
    least: ClassVar[int] = 0
    k: int
    #: Set by `bind`: the k that allows everything.
    most: int

    @abstractmethod
    def _lay_out(self, features: Features, keep: Indices) -> None: ...

    @abstractmethod
    def _nearest(self, v: Floats, masses: Floats, k: int) -> Basis: ...

    @abstractmethod
    def span(self, w: Floats) -> Basis:
        """The least subspace of this kind that holds w."""

    @abstractmethod
    def count(self, w: Floats) -> int:
        """The least k that allows w."""

    def bind(self, features: Features, keep: Indices) -> Self:
        bound = self.at(whole_number("k", self.k, self.least))
        bound._lay_out(features, keep)
        return bound

    def nearest(self, v: Floats, masses: Floats) -> Basis:
        """The allowed subspace nearest to v, with these weights on the rows' squared distances."""
        k = min(whole_number("k", self.k, self.least), self.most)
        if k * self.most > _LARGEST_TABLE:
            raise ValueError(
                f"k × the number of features is {k * self.most:,}, past the limit of {_LARGEST_TABLE:,}."
            )
        return self._nearest(v / (float(np.abs(v).max()) or 1.0), masses, k)

    def project(self, v: Floats, masses: Floats) -> Floats:
        basis = self.nearest(v, masses)
        # Measuring from a member keeps a value that is already constant exact.
        anchors = v[basis.members[basis.starts[:-1]]]
        rest = basis.reduce((v - basis.expand(anchors)) * masses[:, None]) / basis.reduce(masses[:, None])
        return basis.expand(anchors + rest)

    def value(self, w: ArrayLike) -> float:
        rows = as_rows(w)
        return 0.0 if self._bound_for(rows).count(rows) <= self.k else np.inf

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        rows = as_rows(v)
        return self._bound_for(rows).project(rows, np.ones(len(rows))).reshape(np.shape(v))

    def _bound_for(self, rows: Floats) -> Self:
        return self if hasattr(self, "most") else self.bind(features_of(rows), NOTHING)


class TreeTopK(Patterned):
    """The constraint that the non-zero coefficients lie in at most `k` nodes, each with its ancestors.

    `parents` and `nodes` are as for `Tree`. A node that holds only features in `keep` does not count.
    """

    def __init__(self, k: int, parents: Any = None, *, nodes: Any = None) -> None:
        self.k = k
        self.parents = parents
        self.nodes = nodes

    def _lay_out(self, features: Features, keep: Indices) -> None:
        whole = Forest.parse(self.parents, self.nodes, features).top_down()[0]
        owners, count = whole.without(keep).owners, len(whole.parents)
        stays = np.isin(np.arange(count), owners) | ~np.isin(np.arange(count), whole.owners)
        # A node that goes hands its children to the nearest ancestor that stays.
        places = np.append(np.where(stays, stays.cumsum() - 1, -1), -1)
        trees.inherit(whole.parents, places)
        self._forest, self.most = (
            Forest(places[whole.parents[stays]], places[owners[features.sources]]),
            int(stays.sum()),
        )

    def _nearest(self, v: Floats, masses: Floats, k: int) -> Basis:
        gains = np.zeros(self.most + 1)
        np.add.at(gains, self._forest.owners, masses * magnitudes(v) ** 2)
        return self._basis(trees.best_subtree(self._forest.parents, gains, k))

    def span(self, w: Floats) -> Basis:
        return self._basis(self._needed(w))

    def count(self, w: Floats) -> int:
        return int(self._needed(w)[:-1].sum())

    def _needed(self, w: Floats) -> Mask:
        marks = np.zeros(self.most + 1)
        marks[self._forest.owners[w.any(axis=1)]] = 1.0
        trees.accumulate(self._forest.parents, True, marks)
        return marks > 0

    def _basis(self, chosen: Mask) -> Basis:
        owners = self._forest.owners
        return Basis.of_rows(len(owners), np.flatnonzero(chosen[owners] | (owners < 0)))


class Segments(Patterned):
    """The constraint that the coefficients, in order, form at most `k` constant pieces."""

    least = 1
    joins_levels = False

    def __init__(self, k: int) -> None:
        self.k = k

    def _lay_out(self, features: Features, keep: Indices) -> None:
        self.line, self._keep = features.firsts[unit_weights(features, keep) > 0], features.spread(keep)
        self.most = len(self.line)

    def _nearest(self, v: Floats, masses: Floats, k: int) -> Basis:
        return self.cut_at(best_segments(v[self.line], masses[self.line], k))

    def span(self, w: Floats) -> Basis:
        return self.cut_at(self.edges(w))

    def count(self, w: Floats) -> int:
        return len(self.edges(w)) - 1

    def edges(self, w: Floats) -> Indices:
        """Where along the line each piece starts, and then its end."""
        return np.unique([0, *(1 + used_rows(np.diff(w[self.line], axis=0)).nonzero()[0]), self.most])

    def cut_at(self, edges: Indices) -> Basis:
        """The pieces, and then each feature in `keep`."""
        members = np.concatenate([self.line, self._keep])
        starts = np.append(edges, self.most + 1 + np.arange(len(self._keep)))
        return Basis(len(members), members, starts, np.ones(len(members)))
