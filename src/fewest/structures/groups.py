"""Groups of features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import Floats, Indices, Mask
from fewest._checks import is_missing, numbers
from fewest.structures.features import Features, as_list


@dataclass(frozen=True, eq=False)
class Groups:
    """Group g holds the features `members[starts[g]:starts[g + 1]]`. No group is empty."""

    members: Indices
    starts: Indices

    @classmethod
    def parse(cls, groups: Any, features: Features) -> Groups:
        """Read groups that do not overlap, as `read_groups` does, and order them by their first feature."""
        if isinstance(groups, Groups):
            return groups
        found = read_groups(groups, features).groups
        if len(found.members) > features.count:
            shared = features.describe(int(np.bincount(found.members).argmax()))
            raise ValueError(f"groups must not overlap, but {shared} is in two of them.")
        return cls.from_labels(found.first_members(features.count))

    @classmethod
    def from_labels(cls, labels: Indices) -> Groups:
        return cls._from_sizes(np.argsort(labels, kind="stable"), np.bincount(labels))

    @classmethod
    def singles(cls, members: Indices) -> Groups:
        return cls(members, np.arange(len(members) + 1))

    @classmethod
    def _from_sizes(cls, members: Indices, sizes: Indices) -> Groups:
        return cls(members, np.concatenate([[0], np.cumsum(sizes[sizes > 0])]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Indices:
        """The group of each entry of `members`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def sums(self, values: Floats) -> Floats:
        """Each group's sum of a value that every feature has, along the last axis."""
        return np.add.reduceat(values.take(self.members, axis=-1), self.starts[:-1], axis=-1)

    def take(self, chosen: Indices) -> Groups:
        """The chosen groups, in that order."""
        sizes = self.sizes[chosen]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        positions = np.arange(starts[-1]) + np.repeat(self.starts[chosen] - starts[:-1], sizes)
        return Groups(self.members[positions], starts)

    def spread(self, features: Features) -> Groups:
        """The groups of these features' coefficients."""
        if features.sizes is None:
            return self
        return Groups(
            features.spread(self.members), np.append(0, features.sizes[self.members].cumsum())[self.starts]
        )

    def first_members(self, count: int) -> Indices:
        """For each of `count` features, the first in its group, or itself if it is in none."""
        firsts = np.arange(count)
        firsts[self.members] = self.members[self.starts[self.owners]]
        return firsts

    def without(self, removed: Indices) -> Groups:
        """The same groups less some features."""
        places = np.arange(self.members.max(initial=removed.max(initial=0)) + 1)
        places[removed] = -1
        return self.renumbered(places)[0]

    def renumbered(self, places: Indices) -> tuple[Groups, Mask]:
        """The groups once feature j is `places[j]`, or gone if that is −1, and which remain."""
        members = places[self.members]
        inside = members >= 0
        sizes = np.bincount(self.owners[inside], minlength=len(self))
        return self._from_sizes(members[inside], sizes), sizes > 0


class Listing(NamedTuple):
    """The caller's groups, which may overlap or be empty, and then one for each feature in none."""

    groups: Groups
    #: The label, name or place of each of the caller's.
    keys: list[Any]
    #: Whether a list of values follows the sorted keys.
    by_label: bool

    def per_group(self, given: Any, argument: str, least: float, rest: float) -> Floats:
        """One number for each group, from a dict by key, or a list. Features in no group get `rest`."""
        if hasattr(given, "items"):
            given = dict(given.items())
            if odd := set(given).symmetric_difference(self.keys):
                raise ValueError(
                    f"{argument} must have one entry for each group, unlike {min(map(repr, odd))}."
                )
            given = [given[key] for key in self.keys]
        elif self.by_label and np.shape(given) == (len(self.keys),):
            try:
                by_key = dict(zip(sorted(self.keys), given, strict=True))
            except TypeError:
                raise ValueError(
                    f"The labels in groups have no order, so give {argument} as a dict."
                ) from None
            given = [by_key[key] for key in self.keys]
        return np.append(
            numbers(f"Group's {argument}", given, len(self.keys), "group", least),
            np.full(len(self.groups) - len(self.keys), rest),
        )


def read_groups(groups: Any, features: Features) -> Listing:
    """Read one label per feature, or a list or dict of feature lists."""
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise ValueError(f"groups must be one label per feature, or lists of features, got {groups!r}.")
    items = list(groups.values()) if isinstance(groups, Mapping) else as_list(groups)
    if not _are_lists(items, features):
        values = features.align(groups, "groups")
        found = Groups.from_labels(_labels_from_values(values, features))
        return Listing(found, [values[first] for first in found.members[found.starts[:-1]].tolist()], True)
    members, sizes = _members_of(items, features)
    alone = np.flatnonzero(np.bincount(members, minlength=features.count) == 0)
    starts = np.concatenate([[0], sizes, np.ones_like(alone)]).cumsum()
    keys = list(groups if isinstance(groups, Mapping) else range(len(items)))
    return Listing(Groups(np.concatenate([members, alone]), starts), keys, False)


def _are_lists(items: list[Any], features: Features) -> bool:
    kinds = set(map(type, items))
    if len(items) == features.count and kinds == {tuple}:
        # Tuples can be labels too, and only labels repeat.
        return len(set(items)) == len(items) and all(len(item) == 1 for item in items)
    return not items or any(
        issubclass(kind, Iterable) and not issubclass(kind, str | bytes) for kind in kinds
    )


def _members_of(lists: list[Any], features: Features) -> tuple[Indices, Indices]:
    """The lists' distinct features in order, end to end, and how many each has."""
    # A list as long as the features may be a mask.
    if all(isinstance(group, list | range | np.ndarray) and len(group) != features.count for group in lists):
        sizes = np.fromiter(map(len, lists), np.intp)
        flat = list(
            chain.from_iterable(group.tolist() if isinstance(group, np.ndarray) else group for group in lists)
        )
        if set(map(type, flat)) == {int}:
            keys = np.arange(len(lists)).repeat(sizes) * features.count + features.positions(
                np.array(flat), "groups"
            )
            owners, members = np.divmod(
                keys if (keys[1:] > keys[:-1]).all() else np.unique(keys), features.count
            )
            return members, np.bincount(owners, minlength=len(lists))
    found = [features.locate(group, "groups") for group in lists]
    return np.concatenate([np.empty(0, dtype=np.intp), *found]), np.fromiter(map(len, found), np.intp)


def _labels_from_values(values: list[Any], features: Features) -> Indices:
    if len(values) != features.count:
        raise ValueError(f"groups has {len(values)} labels, but there are {features.count} features.")
    first: dict[Any, int] = {}
    labels = np.fromiter(map(first.setdefault, values, range(len(values)), strict=True), np.intp)
    for value, index in first.items():
        if is_missing(value):
            raise ValueError(f"groups has no label for {features.describe(index)}.")
    return labels
