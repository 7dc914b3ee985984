"""A matrix that this process reads a block at a time: a memory map, a Zarr array or a scan of files."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product, starmap
from typing import Any, Self

import numpy as np

from fewest._arrays import Array, Indices
from fewest._kernels import count_cores, sharing_cores
from fewest.partitioned import limits
from fewest.partitioned.base import Arguments, Partitioned, no_arguments, release
from fewest.partitioned.hosting import library_of, pick

# Thinner blocks would spend more on their results than on their values.
_LEAST_DEPTH = 128
_WORTH_THREADS, _MOST_THREADS = 1 << 20, 4


@dataclass(frozen=True, eq=False)
class Source:
    #: The block in a range of rows, and a range or a rising list of columns.
    read: Callable[[slice, Indices | slice], Any]
    shape: tuple[int, int]
    dtype: Any
    #: The rows and columns that are stored together.
    chunk: tuple[int, int] = (1, 1)
    by_columns: bool = False
    #: Whether several blocks may be read and worked on at once.
    threaded: bool = True
    #: The most rows to read at once, where a block is made from a wider one.
    tallest: int = sys.maxsize


class Local(Partitioned):
    def __init__(self, source: Source, *, whole_rows: bool = False) -> None:
        self.source, (n_rows, n_columns) = source, source.shape
        entries = self._block_entries(np.dtype(source.dtype).itemsize)
        if whole_rows:
            height, width = max(entries // n_columns, 1), n_columns
            # Beyond this, it is better to decode a chunk more than once.
            height = _multiple(height, source.chunk[0]) if source.chunk[0] <= 4 * height else 4 * height
        elif source.by_columns:
            width, height = _block_shape(entries, n_rows, source.chunk[::-1])
        else:
            height, width = _block_shape(entries, n_columns, source.chunk)
        height = min(height, source.tallest)
        super().__init__(np.r_[0:n_rows:height, n_rows], np.r_[0:n_columns:width, n_columns], source.dtype)

    def map(
        self, task: Callable[..., Any], arguments: Arguments = no_arguments
    ) -> Iterator[tuple[slice, slice, Any]]:
        places = list(product(self.row_parts, self.column_parts))
        if self.source.by_columns:
            places.sort(key=lambda place: place[1].start)
        jobs = [(*place, own) for place in places if (own := arguments(*place)) is not None]

        def run(rows: slice, columns: slice, own: tuple[Any, ...]) -> tuple[slice, slice, Any]:
            return rows, columns, task(self.source.read(rows, columns), *own)

        if len(jobs) < 2 or not self.source.threaded or self.n_bytes < _WORTH_THREADS:
            yield from starmap(run, jobs)
            return
        # One thread more than there are cores keeps them busy while it waits for the disk.
        n_threads = min(count_cores() + 1, _MOST_THREADS)
        with sharing_cores(n_threads), ThreadPoolExecutor(n_threads) as pool:
            running = deque(pool.submit(run, *job) for job in jobs[:n_threads])
            for job in jobs[n_threads:]:
                yield running.popleft().result()
                running.append(pool.submit(run, *job))
            while running:
                yield running.popleft().result()

    def part(self, columns: Indices | slice) -> Self:
        indices, source = np.arange(self.shape[1])[columns], self.source
        width = max(1, source.chunk[1] * len(indices) // int(indices[-1] - indices[0] + 1))
        read = partial(_read_part, source.read, indices)
        return type(self)(
            replace(source, read=read, shape=(self.shape[0], len(indices)), chunk=(source.chunk[0], width))
        )

    def whole_rows(self) -> Self:
        return self if len(self.column_parts) == 1 else type(self)(self.source, whole_rows=True)

    def mix(self, function: Callable[[Any], Any], width: int, dtype: Any) -> Self:
        read, height = (
            partial(_read_mixed, self.source.read, self.shape[1], function),
            self.whole_rows().row_parts[0].stop,
        )
        source = replace(self.source, read=read, shape=(self.shape[0], width), dtype=dtype, tallest=height)
        return type(self)(replace(source, chunk=(source.chunk[0], width), by_columns=False), whole_rows=True)

    def each(self, function: Callable[[Any, Any], Any], by_column: Array) -> Self:
        return type(self)(
            replace(self.source, read=partial(_read_each, self.source.read, function, by_column))
        )

    def keep(self) -> Partitioned:
        return kept(self)

    @staticmethod
    def _block_entries(itemsize: int) -> int:
        return limits.BLOCK // itemsize


def kept(matrix: Partitioned) -> Local:
    """A copy in memory, or if it is large, in a temporary file."""
    copy = on_disk(matrix.collect(spill=True))
    copy.reads_ahead = False
    return copy


def is_on_disk(X: Any) -> bool:
    stored = isinstance(X, np.memmap) or (library_of(X) == "zarr" and hasattr(X, "chunks"))
    return stored and X.nbytes > limits.IN_MEMORY


def on_disk(array: Any) -> Local:
    """A Zarr array or a memory map. An array or a CSR matrix in memory serves too."""
    if library_of(array) == "zarr":
        return Local(Source(partial(_read_indexed, array), array.shape, array.dtype, array.chunks))
    by_columns = isinstance(array, np.ndarray) and abs(array.strides[0]) < abs(array.strides[1])
    read = partial(_read_mapped if isinstance(array, np.memmap) else _read_indexed, array)
    return Local(Source(read, array.shape, array.dtype, by_columns=by_columns))


def _multiple(length: int, unit: int) -> int:
    return max(length // unit, 1) * unit


def _block_shape(entries: int, length: int, chunk: tuple[int, ...]) -> tuple[int, int]:
    """A block's extent across the order of storage, and along it."""
    along = min(length, _multiple(entries // max(chunk[0], min(_LEAST_DEPTH, int(entries**0.5))), chunk[1]))
    return _multiple(entries // along, chunk[0]), along


def _read_indexed(array: Any, rows: slice, columns: Indices | slice) -> Any:
    return array[rows, columns]


def _read_mapped(array: Any, rows: slice, columns: Indices | slice) -> Array:
    plain = np.asarray(array)[rows]
    if isinstance(columns, slice):
        release(array)
        return plain[:, columns]
    block = np.empty((len(plain), len(columns)), plain.dtype, order="F")
    step = max(1, limits.BLOCK // max(abs(plain.strides[0]), 1))
    for top in range(0, len(plain), step):
        block[top : top + step] = plain[top : top + step, columns]
        release(array)
    return block


def _read_part(read: Callable[..., Any], indices: Indices, rows: slice, columns: Indices | slice) -> Any:
    own = indices[columns]
    return read(rows, slice(int(own[0]), int(own[-1]) + 1) if own[-1] - own[0] == len(own) - 1 else own)


def _read_mixed(
    read: Callable[..., Any],
    length: int,
    function: Callable[[Any], Any],
    rows: slice,
    columns: Indices | slice,
) -> Any:
    block = function(read(rows, slice(0, length)))
    return block[:, columns] if isinstance(columns, slice) else pick(block, columns)


def _read_each(
    read: Callable[..., Any],
    function: Callable[[Any, Any], Any],
    by_column: Array,
    rows: slice,
    columns: Indices | slice,
) -> Any:
    return function(read(rows, columns), by_column[columns])
