"""What every partitioned matrix offers."""

import mmap
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from fewest._arrays import NOTHING, Array, Indices
from fewest.partitioned import limits
from fewest.partitioned.hosting import as_dense, pick

#: From a block's rows and columns, what its task takes after the block. None skips the block.
type Arguments = Callable[[slice, slice], tuple[Any, ...] | None]


def no_arguments(rows: slice, columns: slice) -> tuple[()]:
    return ()


class Partitioned(ABC):
    """A grid of blocks. Tasks must not change a block, and must pickle. Derived matrices are lazy."""

    ndim = 2
    #: Whether reading a few columns costs about as much as reading them all.
    reads_ahead = True

    def __init__(self, row_edges: Indices, column_edges: Indices, dtype: Any) -> None:
        self.row_parts = [slice(*ends) for ends in pairwise(row_edges.tolist())]
        self.column_parts = [slice(*ends) for ends in pairwise(column_edges.tolist())]
        self.shape, self.dtype = (int(row_edges[-1]), int(column_edges[-1])), np.dtype(dtype)
        self._shelf: tuple[Indices, Partitioned] | None = None

    @abstractmethod
    def map(
        self, task: Callable[..., Any], arguments: Arguments = no_arguments
    ) -> Iterator[tuple[slice, slice, Any]]:
        """Each block's rows and columns, with `task(block, *arguments(rows, columns))`, in a fixed order."""

    @abstractmethod
    def part(self, columns: Indices | slice) -> Partitioned:
        """Some columns, which rise."""

    @abstractmethod
    def whole_rows(self) -> Partitioned:
        """The same matrix, in blocks that have every column."""

    @abstractmethod
    def mix(self, function: Callable[[Any], Any], width: int, dtype: Any) -> Partitioned:
        """The matrix of `width` columns that a function makes of each block of whole rows."""

    @abstractmethod
    def each(self, function: Callable[[Any, Any], Any], by_column: Array) -> Partitioned:
        """The matrix of `function(block, by_column[columns])`, which keeps a block's shape and type."""

    @abstractmethod
    def keep(self) -> Partitioned:
        """A copy that is quick to read again and again."""

    @property
    def n_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * int(self.dtype.itemsize)

    @property
    def room(self) -> int:
        """How many bytes of columns this process may hold."""
        return min(max(self.n_bytes // 8, limits.LEAST_GATHERED), limits.MOST_GATHERED)

    def total(
        self, task: Callable[..., Any], arguments: Arguments, merge: Callable[[Any, Any], Any] = add
    ) -> list[Any]:
        """For each range of columns, the results of its blocks, merged."""
        totals: dict[int, Any] = {}
        for _, columns, result in self.map(task, arguments):
            first = columns.start
            totals[first] = merge(totals[first], result) if first in totals else result
        return [totals[first] for first in sorted(totals)]

    def select(self, columns: Indices) -> Partitioned:
        """Columns in any order, as whole rows. The index −1 gives a column of zeros."""
        distinct = np.unique(columns.clip(0))
        part = self if len(distinct) == self.shape[1] else self.part(distinct)
        if np.array_equal(distinct, columns):
            return part.whole_rows()
        places = np.where(columns < 0, -1, distinct.searchsorted(columns))
        return part.mix(partial(pick, places=places), len(columns), self.dtype)

    def near(self, columns: Indices, likely: Indices = NOTHING, *, refill: bool = True) -> Partitioned:
        """`select`, from a shelf of columns that one pass refills, with those `likely` to be wanted next."""
        if not self.reads_ahead:
            return self.select(columns)
        shelf = self._shelf
        if shelf is None or not np.isin(columns[columns >= 0], shelf[0]).all():
            if not refill:
                return self.select(columns)
            self._shelf = shelf = None
            wanted = np.union1d(columns.clip(0), likely)
            self._shelf = shelf = wanted, self.select(wanted).keep()
        return shelf[1].select(np.where(columns < 0, -1, shelf[0].searchsorted(columns)))

    def rows(self, chosen: Indices) -> Array:
        """Some rows, in memory."""
        chosen, places = np.unique(chosen, return_inverse=True)
        found = np.empty((len(chosen), self.shape[1]), self.dtype)
        for rows, columns, block in self.map(_dense_rows, lambda rows, _: within(chosen, rows)):
            found[slice(*chosen.searchsorted([rows.start, rows.stop])), columns] = block
        return found[places]

    def collect(self, *, spill: bool = False) -> Array:
        """All of it as an array, by columns. With `spill`, a large one is mapped to a temporary file."""
        found: Array
        if spill and self.n_bytes > limits.MOST_GATHERED:
            # Through a map, a full disk would be a crash and not an error.
            if shutil.disk_usage(folder := tempfile.gettempdir()).free < self.n_bytes:
                raise OSError(
                    f"{self.shape[1]:,} columns of X need {self.n_bytes / 1e9:.3g} GB in {folder}. Free it, "
                    "or set TMPDIR."
                )
            with tempfile.TemporaryFile() as file:
                found = np.memmap(file, self.dtype, "r+", shape=self.shape, order="F")
        else:
            found = np.empty(self.shape, self.dtype, order="F")
        for rows, columns, block in self.map(as_dense):
            found[rows, columns] = block
            release(found)
        return found

    def in_memory(self, purpose: str) -> Array:
        if self.n_bytes > limits.IN_MEMORY:
            raise ValueError(
                f"{purpose} needs X in memory, where it would take {self.n_bytes / 1e9:.3g} GB. Load it "
                "first."
            )
        return self.collect()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.collect(), dtype)


def within(chosen: Indices, rows: slice) -> tuple[Indices] | None:
    """Where in a range those of some rising rows lie that it holds, as a task's arguments."""
    own = chosen[slice(*chosen.searchsorted([rows.start, rows.stop]))] - rows.start
    return (own,) if len(own) else None


def release(array: Any) -> None:
    """Let go of a memory map's pages, so that a pass does not leave them all in this process."""
    # The pages of a copy-on-write map hold the caller's changes.
    if isinstance(array, np.memmap) and array.mode in ("r", "r+", "w+") and hasattr(mmap, "MADV_DONTNEED"):
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        owner.madvise(mmap.MADV_DONTNEED)


def _dense_rows(block: Any, places: Indices) -> Array:
    return as_dense(pick(block, places, axis=0))
