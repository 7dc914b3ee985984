"""A separable penalty's units and their weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewest._arrays import Array, Floats, Indices
from fewest.norms import GroupNorm
from fewest.structures import Features, Groups


@dataclass(frozen=True, eq=False)
class Terms:
    """The units are the `groups`, or without groups the features. Arrays here have an entry for each unit."""

    #: 0 leaves a unit free, and ∞ leaves it out.
    weights: Floats
    groups: Groups | None = None
    #: The weight on the length of each of a unit's features. It is 0 in a unit of one feature.
    own_weights: Floats | None = None
    #: The share of α that is a ridge.
    ridge_shares: Floats | None = None

    def over_levels(self, features: Features, power: float) -> Terms:
        """From terms with no groups, those in which all the coefficients of a feature form one unit."""
        if features.sizes is None:
            return self
        sources = features.sources
        # Solvers take a unit with no weight as so many single coefficients.
        units = Groups.from_labels(
            np.where(self.weights[sources] > 0, features.firsts[sources], np.arange(len(sources)))
        )
        owners = sources[units.members[units.starts[:-1]]]
        shares = None if self.ridge_shares is None else self.ridge_shares[owners]
        return Terms(
            self.weights[owners] * units.sizes**power, units if units.sizes.max() > 1 else None, None, shares
        )

    def take(self, units: Indices) -> Groups:
        return Groups.singles(units) if self.groups is None else self.groups.take(units)

    def sums(self, values: Floats) -> Floats:
        """Each unit's sum of values that the features have along the last axis."""
        return values if self.groups is None else self.groups.sums(values)

    def lengths(self, magnitudes: Floats) -> Floats:
        return magnitudes if self.groups is None else np.sqrt(self.sums(magnitudes * magnitudes))

    def spread(self, values: Array) -> Array:
        """For each feature, the value that its unit has along the last axis."""
        return values if self.groups is None else values[..., self._owners]

    @cached_property
    def inverse_weights(self) -> Floats:
        """0 for a unit that is free or left out, since neither enters at any strength."""
        return 1 / np.where(self.weights > 0, self.weights, np.inf)

    def excess(self, magnitudes: Floats, alphas: Floats) -> Floats:
        """How far each unit's gradient lies outside the set that a norm of strength α can balance."""
        if self.own_weights is not None:
            magnitudes = np.maximum(magnitudes - self.spread(alphas * self.own_weights), 0.0)
        allowed = self.weights < np.inf
        return np.maximum(self.lengths(magnitudes) - alphas * np.where(allowed, self.weights, 0), 0) * allowed

    def dual_lengths(self, magnitudes: Floats) -> Floats:
        """The least α at which the excess is 0, or barely more."""
        if self.own_weights is None:
            return self.lengths(magnitudes) * self.inverse_weights
        weights = np.where(self.inverse_weights > 0, self.weights, np.inf)
        alphas = self.lengths(magnitudes) / (
            weights + self.own_weights * np.sqrt(self.sums(np.ones(len(self._owners))))
        )
        # The excess is convex and falling, so Newton's method climbs to its root.
        for _ in range(50):
            excess = self.excess(magnitudes, alphas)
            if not (excess * self.inverse_weights > 1e-13 * alphas).any():
                break
            rest = np.maximum(magnitudes - self.spread(alphas * self.own_weights), 0.0)
            alphas += excess / (weights + self.own_weights * self.sums(rest) / (self.lengths(rest) + 1e-300))
        return alphas + excess * self.inverse_weights

    def as_norm(self) -> GroupNorm:
        """The same convex penalty, for the solvers of structured ones."""
        groups = self.take(np.arange(len(self.weights)))
        norm = GroupNorm.of(len(groups.members), groups, self.weights)
        if self.own_weights is not None:
            norm = norm.with_singles(self.spread(self.own_weights))
        return (
            norm if self.ridge_shares is None else norm.with_singles(self.spread(self.ridge_shares) / 2, 2.0)
        )

    @cached_property
    def _owners(self) -> Indices:
        assert self.groups is not None
        owners = np.empty_like(self.groups.members)
        owners[self.groups.members] = self.groups.owners
        return owners
