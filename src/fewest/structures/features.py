"""The features of a table, and how a caller refers to them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fewest._arrays import Indices


class Features:
    """How many features there are, and their names if the table had any."""

    def __init__(self, count: int, names: Sequence[str] | None = None) -> None:
        self.count = count
        self.names = names

    def name(self, index: int) -> str:
        return f"x{index}" if self.names is None else self.names[index]

    def describe(self, index: int) -> str:
        return f"column {index}" if self.names is None else f"column {self.names[index]!r}"

    def locate(self, chosen: Any, argument: str) -> Indices:
        """Sorted positions of the features given by index, by name or as a mask."""
        items = list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != self.count:
                raise ValueError(f"{argument} is a mask of length {len(items)}, for {self.count} features.")
            return np.flatnonzero(items)
        return np.array(sorted({self._position(item, argument) for item in items}), dtype=np.intp)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    def _position(self, item: Any, argument: str) -> int:
        if isinstance(item, str):
            if item in self._positions:
                return self._positions[item]
            reason = "X has no column names" if self.names is None else "X has no such column"
            raise ValueError(f"{argument} names {str(item)!r}, but {reason}.")
        if isinstance(item, bool) or not isinstance(item, int | np.integer) or not 0 <= item < self.count:
            raise ValueError(
                f"{argument} holds {item!r}, which is neither a column name "
                f"nor an index from 0 to {self.count - 1}."
            )
        return int(item)
