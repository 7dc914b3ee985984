"""Data frames of pandas, Polars and Arrow, as a block of plain numbers and the other columns."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fewest._arrays import Array, Indices

type Kind = Literal["numbers", "dates", "durations", "times", "text"]

_DAY = 86_400


class Column(NamedTuple):
    """Numbers with NaN in the gaps, or for text each row's place among the `labels`, with −1 in the gaps.

    Dates count days from 1970 in UTC, durations count days, and times count hours from midnight.
    """

    kind: Kind
    values: Array
    labels: list[str] = []  # noqa: RUF012 (It is never changed.)
    #: Whether its type says that it is categorical.
    declared: bool = False


class Frame(ABC):
    def __init__(self, native: Any, labels: list[Any], n_rows: int | None = None) -> None:
        self.native, self.n_rows = native, len(native) if n_rows is None else n_rows
        self.names: list[str] = list(map(str, labels))
        if len(set(self.names)) < len(self.names):
            repeated = next(name for place, name in enumerate(self.names) if name in self.names[:place])
            raise ValueError(
                f"Two of X's columns are named {repeated!r}, or have names that read the same as text."
            )
        if not self.names or not self.n_rows:
            raise ValueError(f"X has no {'rows' if self.names else 'columns'}.")

    @abstractmethod
    def others(self) -> list[int]:
        """The columns that are not plain numbers."""

    @abstractmethod
    def numbers(self, columns: Indices | None = None) -> Array:
        """Some columns of plain numbers, or all, copied only if need be."""

    @abstractmethod
    def column(self, index: int) -> Column: ...

    @abstractmethod
    def take(self, columns: list[int]) -> Frame: ...

    def _refuse(self, index: int, held: Any) -> ValueError:
        return ValueError(
            f"Column {self.names[index]!r} holds {held} values, which are not numbers, dates or text. "
            "Convert it or leave it out."
        )


class PandasFrame(Frame):
    def __init__(self, native: Any) -> None:
        super().__init__(native, native.columns.tolist())
        self.types = native.dtypes.tolist()

    def others(self) -> list[int]:
        odd = {one for one in set(self.types) if one.kind not in "fiub"}
        return [index for index, one in enumerate(self.types) if one in odd] if odd else []

    def numbers(self, columns: Indices | None = None) -> Array:
        part = self.native if columns is None else self.native.iloc[:, columns]
        types = set(self.types if columns is None else part.dtypes.tolist())
        if len(types) == 1 and isinstance(next(iter(types)), np.dtype):
            return np.asarray(part.to_numpy())
        plain = all(isinstance(one, np.dtype) for one in types)
        return np.asarray(part.to_numpy(np.float64, **({} if plain else {"na_value": np.nan})))

    def column(self, index: int) -> Column:
        import pandas as pd  # It is there, since X came from it.

        series = self.native.iloc[:, index]
        declared = isinstance(series.dtype, pd.CategoricalDtype)
        held = "categorical" if declared else pd.api.types.infer_dtype(series)
        if held in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
            return Column("numbers", series.to_numpy(np.float64, na_value=np.nan))
        if held in ("datetime64", "datetime", "date", "period"):
            stamps = (
                pd.PeriodIndex(series).to_timestamp()
                if held == "period"
                else pd.to_datetime(series, utc=True)
            )
            return Column("dates", _days(pd.DatetimeIndex(stamps).tz_localize(None).to_numpy()))
        if held in ("timedelta64", "timedelta"):
            return Column("durations", _days(pd.TimedeltaIndex(series).to_numpy()))
        if held == "time":
            return Column(
                "times", 24 * _days(pd.TimedeltaIndex(series.map(str, na_action="ignore")).to_numpy())
            )
        try:
            codes, labels = series.factorize()
        except TypeError:
            raise self._refuse(index, held) from None
        if not (declared or all(isinstance(one, str | int | float | np.number | np.bool_) for one in labels)):
            raise self._refuse(index, held)
        return Column("text", codes, list(map(label_of, labels.tolist())), declared)

    def take(self, columns: list[int]) -> Frame:
        return PandasFrame(self.native.iloc[:, columns])


class PolarsFrame(Frame):
    def __init__(self, native: Any) -> None:
        super().__init__(native, native.columns)
        self.types = native.dtypes

    def others(self) -> list[int]:
        plain = {type(one): one for one in self.types}
        odd = {
            kind
            for kind, one in plain.items()
            if not (one.is_float() or one.is_integer()) or "128" in kind.__name__
        }
        return [index for index, one in enumerate(self.types) if type(one) in odd] if odd else []

    def numbers(self, columns: Indices | None = None) -> Array:
        import polars as pl

        part = self.native if columns is None else self.take(columns.tolist()).native
        # Mixed types would meet in single precision, where large integers lose digits.
        mixed = {type(one) for one in self.types} >= {pl.Float32} and len(set(map(type, self.types))) > 1
        return np.asarray((part.cast(pl.Float64) if mixed else part).to_numpy())

    def column(self, index: int) -> Column:
        import polars as pl

        series = self.native.to_series(index)
        held = series.dtype
        if held.is_numeric() or held in (pl.Boolean, pl.Null):
            return Column("numbers", series.cast(pl.Float64).to_numpy())
        if held in (pl.Date, pl.Datetime, pl.Duration):
            return Column("durations" if held == pl.Duration else "dates", _days(series.to_numpy()))
        if held == pl.Time:
            return Column("times", 24 * _days(series.cast(pl.Duration("ns")).to_numpy()))
        if held not in (pl.String, pl.Categorical, pl.Enum):
            raise self._refuse(index, held)
        text = series.cast(pl.String)
        labels = text.drop_nulls().unique()
        codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int64).fill_null(-1)
        return Column("text", codes.to_numpy(), labels.to_list(), held != pl.String)

    def take(self, columns: list[int]) -> Frame:
        import polars as pl

        # Polars would read some names as patterns.
        series = self.native.get_columns()
        return PolarsFrame(pl.DataFrame([series[index] for index in columns]))


class _Arrow(Frame):
    """One batch of floats, whose conversion to Polars would take longer than a fit."""

    def __init__(self, native: Any) -> None:
        super().__init__(native, native.column_names)

    def others(self) -> list[int]:
        return []

    def numbers(self, columns: Indices | None = None) -> Array:
        matrix = np.asarray(self.native.to_tensor(null_to_nan=True, row_major=False))
        return matrix if columns is None else matrix[:, columns]

    def column(self, index: int) -> Column:
        return Column("numbers", self.native.column(index).to_numpy(zero_copy_only=False))

    def take(self, columns: list[int]) -> Frame:
        return _Arrow(self.native.select(columns))


def as_frame(X: Any) -> Frame | None:
    if nw.dependencies.is_pandas_like_dataframe(X):
        return PandasFrame(X)
    if nw.dependencies.is_polars_dataframe(X):
        return PolarsFrame(X)
    if nw.dependencies.is_pyarrow_table(X):
        batches, types = X.to_batches(), X.schema.types
        if (
            len(batches) == 1
            and types
            and types.count(types[0]) == len(types)
            and str(types[0]) in ("double", "float")
        ):
            return _Arrow(batches[0])
    frame = None if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            "This lazy frame cannot be read in parts, as those of Polars and Dask can. Collect it first."
        )
    return PolarsFrame(frame.to_polars()) if isinstance(frame, nw.DataFrame) else None


def frame_library(X: Any) -> str:
    """The library in which to give tables back to the caller of X."""
    if nw.dependencies.is_dask_dataframe(X):
        return "pandas"
    frame = None if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    return str(frame.implementation) if isinstance(frame, nw.DataFrame) else "polars"


def dates_of(X: Any) -> Any:
    """The dates in the index of a pandas frame, or None."""
    index = X.index if nw.dependencies.is_pandas_dataframe(X) else None
    levels = [] if index is None else map(index.get_level_values, range(index.nlevels))
    kinds = ("datetime64", "datetime", "date", "period")
    return next((level for level in levels if level.inferred_type in kinds), None)


def label_of(value: Any) -> str:
    """A level's name. 2.0 is "2", since a gap turns a column of integers into floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _days(stamps: Array) -> Array:
    """Whole seconds are taken apart, so that every unit gives the same number."""
    spans = stamps - np.datetime64(0, "D") if stamps.dtype.kind == "M" else stamps
    seconds = spans.astype("m8[s]")
    second = np.timedelta64(1, "s")
    return np.asarray((seconds / second + (spans - seconds) / second) / _DAY)
