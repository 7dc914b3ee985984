"""Penalties on groups of features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import NOTHING, Floats, Indices
from fewest._checks import real_number, share
from fewest.norms import GroupNorm, LatentNorm
from fewest.penalties.base import Penalty
from fewest.penalties.separable import Separable, unit_weights
from fewest.penalties.structured import Normed, Structured, as_rows, features_of
from fewest.penalties.terms import Terms
from fewest.structures import Features, Groups
from fewest.structures.groups import read_groups


class Group(Separable):
    """α (r ‖w‖₁ + (1 − r) Σ v_g ‖w_g‖_norm^power), where r is `l1_ratio`.

    `groups` is one label per feature, or a list or dict of feature lists, which may overlap. v is `weights`:
    a dict by label or name, or a list in the order of the sorted labels or of the lists. It defaults to the
    root of a group's size. A weight of ∞ leaves a group out. `norm` is from 1 to ∞, and may be given for
    each group in the same way.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        groups: Any = None,
        l1_ratio: float = 0.0,
        weights: Any = None,
        norm: Any = 2,
        power: float = 1,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.l1_ratio = l1_ratio
        self.weights = weights
        self.norm = norm
        self.power = power

    def bind(self, features: Features, keep: Indices) -> Penalty:
        alpha, ratio = real_number("alpha", self.alpha), share("l1_ratio", self.l1_ratio)
        if real_number("power", self.power) < 1:
            raise ValueError(f"power must be at least 1, got {self.power!r}. Concave(Group(...)) goes below.")
        groups, weights, norms = _read(self.groups, self.weights, self.norm, features, keep)
        weights[weights < np.inf] *= 1 - ratio
        norm, free = (
            GroupNorm.of(features.n_coefs, groups, weights, norms, float(self.power)),
            features.spread(keep),
        )
        plain = self.power == 1 and (norm.norms == 2).all() and (features.sizes is None or not ratio)
        if plain and len(groups.members) + len(free) == features.n_coefs:
            return self.at(alpha).with_terms(_disjoint_terms(norm, ratio, free))
        return Normed(alpha, norm.with_singles(ratio * unit_weights(features, keep), features=features))

    def value(self, w: ArrayLike) -> float:
        return (
            super().value(w)
            if hasattr(self, "terms")
            else self.bind(features_of(as_rows(w)), NOTHING).value(w)
        )

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        if hasattr(self, "terms"):
            return super().prox(v, step)
        return self.bind(features_of(as_rows(v)), NOTHING).prox(v, step)


class LatentGroup(Structured):
    """α × the least Σ v_g ‖u_g‖₂ over ways to write w as a sum of vectors u_g, each within its group.

    Its support is a union of groups. `groups` and `weights` are as for `Group`, but weights are above 0.
    """

    def __init__(self, alpha: float = 1.0, groups: Any = None, weights: Any = None) -> None:
        self.alpha = alpha
        self.groups = groups
        self.weights = weights

    def build(self, features: Features, keep: Indices) -> LatentNorm:
        groups, weights, _ = _read(self.groups, self.weights, 2, features, keep)
        if not ((weights > 0) & (weights < np.inf)).all():
            raise ValueError("LatentGroup's weights must be finite and above 0. keep leaves features free.")
        keep = features.spread(keep)
        sources, count = np.concatenate([groups.members, keep]), len(weights) + len(keep)
        copies = Groups(
            np.arange(len(sources)), np.append(groups.starts, groups.starts[-1] + 1 + np.arange(len(keep)))
        )
        weights = np.append(weights, np.zeros(len(keep)))
        return LatentNorm(len(sources), weights, copies, np.full(count, 2.0), np.ones(count), sources)


def _read(
    given: Any, weights: Any, norm: Any, features: Features, keep: Indices
) -> tuple[Groups, Floats, Floats]:
    """The groups of coefficients without the features in `keep`, their weights and their norms."""
    listing = read_groups(np.arange(features.count) if given is None else given, features)
    places = np.arange(features.count)
    places[keep] = -1
    groups, stays = listing.groups.renumbered(places)
    groups = groups.spread(features)
    if np.iterable(norm) and not isinstance(norm, str):
        norms = listing.per_group(norm, "norm", 1.0, 2.0)[stays]
    elif norm == np.inf or real_number("norm", norm) >= 1:
        norms = np.full(len(groups), float(norm))
    else:
        raise ValueError(f"norm must be at least 1, got {norm!r}.")
    if weights is None:
        return groups, np.sqrt(groups.sizes), norms
    return groups, listing.per_group(weights, "weights", 0.0, 1.0)[stays], norms


def _disjoint_terms(norm: GroupNorm, ratio: float, keep: Indices) -> Terms:
    weights = np.zeros(norm.size)
    weights[norm.groups.members] = norm.weights[norm.groups.owners]
    # A group with no weight of its own is so many features.
    units = Groups.from_labels(
        np.where(weights == 0, np.arange(norm.size), norm.groups.first_members(norm.size))
    )
    firsts, alone = units.members[units.starts[:-1]], units.sizes == 1
    weights = np.where(np.isin(firsts, keep), 0.0, weights[firsts] + ratio * alone)
    return Terms(weights) if alone.all() else Terms(weights, units, ratio * ~alone if ratio else None)
