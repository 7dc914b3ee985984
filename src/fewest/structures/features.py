"""The features of a table, and how a caller refers to them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fewest._arrays import Indices


class Features:
    """How many features there are, and their names if the table had any."""

    def __init__(
        self, count: int, names: Sequence[str] | None = None, width: int = 1, sizes: Indices | None = None
    ) -> None:
        self.count = count
        self.names = names
        #: How many outputs there are: one for each task or class.
        self.width = width
        #: How many coefficients each has for one output, if any has several, as a text column may.
        self.sizes = sizes

    @cached_property
    def sources(self) -> Indices:
        """The feature of each coefficient."""
        return np.arange(self.count) if self.sizes is None else np.arange(self.count).repeat(self.sizes)

    @cached_property
    def firsts(self) -> Indices:
        """The first coefficient of each feature."""
        return self.sources if self.sizes is None else self.sizes.cumsum() - self.sizes

    @property
    def n_coefs(self) -> int:
        return self.count if self.sizes is None else len(self.sources)

    def spread(self, chosen: Indices) -> Indices:
        """The coefficients of some features, in their order."""
        if self.sizes is None:
            return chosen
        sizes = self.sizes[chosen]
        return np.asarray(
            np.arange(sizes.sum()) + (self.firsts[chosen] - sizes.cumsum() + sizes).repeat(sizes)
        )

    def names_of(self, indices: Indices) -> list[str]:
        names = self.names
        return [f"x{j}" for j in indices.tolist()] if names is None else [names[j] for j in indices.tolist()]

    def describe(self, index: int) -> str:
        return f"column {index}" if self.names is None else f"column {self.names[index]!r}"

    def locate(self, chosen: Any, argument: str) -> Indices:
        """Sorted positions of the features given by index, by name or as a mask."""
        items = as_list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != self.count:
                raise ValueError(f"{argument} is a mask of length {len(items)}, for {self.count} features.")
            return np.flatnonzero(self.align(chosen, argument))
        if len(items) == self.count > 2 and all(item in (0, 1) for item in items):
            raise ValueError(f"{argument} looks like a mask of 0 and 1. Give True and False, or indices.")
        return np.array(sorted({self._position(item, argument) for item in items}), dtype=np.intp)

    def positions(self, items: Any, argument: str) -> Indices:
        """The position of each feature in a list. Whole floats count, as from a table with weights."""
        if isinstance(items, np.ndarray) and items.dtype.kind in "iuf" and not self._has_numeric_names:
            with np.errstate(invalid="ignore"):
                places = items.astype(np.intp)
            if ((places == items) & (places >= 0) & (places < self.count)).all():
                return places
        whole = (
            int(item) if isinstance(item, float) and item.is_integer() else item for item in as_list(items)
        )
        return np.array([self._position(item, argument) for item in whole], dtype=np.intp)

    def align(self, values: Any, argument: str) -> list[Any]:
        """One value for each feature. A dict, or a pandas Series indexed by name, is matched by name."""
        if not hasattr(values, "items"):
            return as_list(values)
        pairs = list(values.items())
        if not isinstance(values, Mapping) and (
            self.names is None or not any(isinstance(key, str) for key, _ in pairs)
        ):
            return as_list(values)
        by_position = {self._position(key, argument): value for key, value in pairs}
        for index in range(self.count):
            if index not in by_position:
                raise ValueError(f"{argument} has no entry for {self.describe(index)}.")
        return [by_position[index] for index in range(self.count)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    @property
    def _has_numeric_names(self) -> bool:
        return any(name.isdigit() for name in self.names or ())

    def _position(self, item: Any, argument: str) -> int:
        if isinstance(item, str):
            if item in self._positions:
                return self._positions[item]
            reason = "X has no column names" if self.names is None else "X has no such column"
            raise ValueError(f"{argument} names {str(item)!r}, but {reason}.")
        if isinstance(item, int) and str(item) in self._positions and not 0 <= item < self.count:
            raise ValueError(
                f"{argument} holds {item}, but numbers are indices. Name that column as '{item}'."
            )
        if isinstance(item, bool) or not isinstance(item, int | np.integer) or not 0 <= item < self.count:
            raise ValueError(
                f"{argument} holds {item!r}, which is neither a column name "
                f"nor an index from 0 to {self.count - 1}."
            )
        if self._positions.get(str(item), item) != item:
            raise ValueError(
                f"{argument} holds {item}, which is one column's index and another's name. "
                f"Name the column as text, such as '{item}'."
            )
        return int(item)


def as_list(values: Any) -> list[Any]:
    """The items of a list, an array or a series, as Python objects."""
    for method in ("to_pylist", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)
