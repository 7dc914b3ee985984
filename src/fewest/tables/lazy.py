"""Data frames that are read a part at a time: Polars' lazy frames and Dask's."""

import re
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fewest._arrays import Array, Indices
from fewest._checks import optional
from fewest.partitioned import Local, OnCluster, Partitioned, limits
from fewest.partitioned.local import Source
from fewest.tables.frames import Column, Frame, PandasFrame, PolarsFrame, as_frame

#: From a frame, the number of its first row and which of the matrix's columns are wanted, their block.
Encoder = Callable[[Callable[[Indices], Frame], int, Indices | slice], Any]

# Steps of a query that would be run from the start for every block, and some of which can change their order.
_NOT_BY_ROWS = re.compile(
    r"^\s*(\w+ JOIN:|AGGREGATE|UNIQUE|SORT BY|FILTER|(?:Csv|NDJson) SCAN)", re.MULTILINE
)
# With fewer rows, a block would decode each page of a column several times.
_LEAST_ROWS = 8192
_MOST_VALUES = 1 << 25


class Lazy(Frame):
    """`column` reads one column whole."""

    def numbers(self, columns: Indices | None = None) -> Array:
        raise NotImplementedError

    @property
    @abstractmethod
    def number_type(self) -> Any:
        """The NumPy type that holds all the columns, if they are plain numbers."""

    @abstractmethod
    def partitioned(self, encode: Encoder, width: int, dtype: Any) -> Partitioned: ...


class Scan(Lazy, PolarsFrame):
    """Of all its rows, or those that are `kept`. With `spread`, the current Dask client's workers read it."""

    def __init__(self, native: Any, kept: Indices | range | None = None, *, spread: bool = False) -> None:
        import polars as pl

        schema, self.spread = native.collect_schema(), spread
        kept = range(native.select(pl.len()).collect().item()) if kept is None else kept
        self._kept = range(len(kept)) if len(kept) and kept[-1] == len(kept) - 1 else kept
        Frame.__init__(self, native, schema.names(), len(kept))
        self.types = schema.dtypes()

    @property
    def number_type(self) -> Any:
        return self._read(slice(0, 1), np.arange(len(self.names))).numbers().dtype

    def column(self, index: int) -> Column:
        return self._read(slice(0, self.n_rows), np.array([index])).column(0)

    def take(self, columns: list[int]) -> Frame:
        import polars as pl

        return Scan(self.native.select(pl.nth(columns)), self._kept, spread=self.spread)

    def partitioned(self, encode: Encoder, width: int, dtype: Any) -> Partitioned:
        # Polars has threads of its own.
        matrix = Local(
            Source(
                partial(self._block, encode), (self.n_rows, width), dtype, (_LEAST_ROWS, 1), threaded=False
            )
        )
        return OnCluster.reading(matrix) if self.spread else matrix

    def _read(self, rows: slice, columns: Indices) -> Frame:
        import polars as pl

        own = self._kept[rows]
        window, step = (
            self.native.slice(own[0], own[-1] + 1 - own[0]),
            max(1, _MOST_VALUES // min(self.n_rows, 1 << 18)),
        )
        # Polars holds a whole row group of each column that it reads, however few rows are wanted.
        parts = (
            window.select(pl.nth(columns[first : first + step].tolist()))
            for first in range(0, len(columns), step)
        )
        try:
            part = pl.DataFrame([column for some in parts for column in some.collect().get_columns()])
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"X cannot be read in rows {own[0]:,} to {own[-1]:,}: {error}") from None
        return PolarsFrame(part if len(part) == len(own) else part[np.subtract(own, own[0])])

    def _block(self, encode: Encoder, rows: slice, columns: Indices | slice) -> Any:
        return encode(partial(self._read, rows), rows.start, columns)


class _DaskFrame(Lazy, PandasFrame):
    def __init__(self, native: Any, known: tuple[list[Any], list[int], Indices] | None = None) -> None:
        self._dask = optional("dask", "Dask", "dask")
        if known is None:
            # Dask may split a query in another way for other columns, so all come from these same parts.
            parts = native.to_delayed()
            known = (
                parts,
                list(self._dask.compute(*map(self._dask.delayed(len), parts))),
                np.arange(len(native.columns)),
            )
        self._parts, self._lengths, self._places = known
        Frame.__init__(self, native, native.columns[self._places].tolist(), sum(self._lengths))
        self.types = native.dtypes.iloc[self._places].tolist()

    @property
    def number_type(self) -> Any:
        return (
            self.types[0] if len(set(self.types)) == 1 and isinstance(self.types[0], np.dtype) else np.float64
        )

    def column(self, index: int) -> Column:
        return PandasFrame(self.native.iloc[:, [int(self._places[index])]].compute()).column(0)

    def take(self, columns: list[int]) -> Frame:
        return _DaskFrame(self.native, (self._parts, self._lengths, self._places[columns]))

    def partitioned(self, encode: Encoder, width: int, dtype: Any) -> Partitioned:
        task = self._dask.delayed(partial(_encode_part, encode, self._places), traverse=False)
        tops = np.cumsum([0, *self._lengths]).tolist()
        parts = [
            [task(part, top)]
            for part, top, length in zip(self._parts, tops, self._lengths, strict=False)
            if length
        ]
        return OnCluster.of_parts(parts, list(filter(None, self._lengths)), [width], dtype)


def open_frame(X: Any) -> Frame | None:
    """Any data frame, lazy or not. A small lazy frame of Polars is collected."""
    if isinstance(X, Frame):
        return X
    if nw.dependencies.is_dask_dataframe(X):
        return _DaskFrame(X)
    if not nw.dependencies.is_polars_lazyframe(X):
        return as_frame(X)
    scan = Scan(X)
    if 8 * scan.n_rows * len(scan.names) <= limits.IN_MEMORY:
        return as_frame(X.collect())
    if step := _NOT_BY_ROWS.search(X.explain(optimized=False)):
        raise ValueError(
            f"X is a large lazy frame with the step {step[1].rstrip(':')}, which cannot be read a part at a "
            "time. "
            "Write it with sink_parquet, and give pl.scan_parquet of that."
        )
    return scan


def _encode_part(encode: Encoder, places: Indices, part: Any, top: int) -> Any:
    return encode(lambda columns: PandasFrame(part.iloc[:, places[columns]]), top, slice(None))
