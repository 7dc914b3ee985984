"""What is asked of a file, and what comes of reading it."""

import difflib
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fewest._arrays import Indices, Mask

#: Among numbers, dates and booleans, these mark a gap.
GAP_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", ".", "-", "?", "\\n")
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def plain(name: str) -> str:
    """A name, without the differences that nobody means."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def plain_level(label: str) -> str:
    return plain(label).rstrip(".")


def match_name(wanted: str, names: Collection[str], what: str = "column") -> str:
    """The name itself, or the only one that differs from it in letter case or spaces."""
    if wanted in names:
        return wanted
    if len(alike := [name for name in names if plain(name) == plain(wanted)]) == 1:
        return alike[0]
    by_plain = {plain(name): name for name in names}
    close = alike or [by_plain[name] for name in difflib.get_close_matches(plain(wanted), by_plain, 1)]
    hint = (
        f"Did you mean {close[0]!r}?"
        if close
        else f"The first are {[name[:40] for name in list(names)[:8]]}."
    )
    raise ValueError(f"There is no {what} {wanted!r}. {hint}")


def list_names(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


@dataclass(frozen=True)
class Request:
    """Names here match in any letter case, and those that the file lacks are ignored."""

    notify: Callable[[str], None]
    #: Columns that the header is known to hold.
    landmarks: Collection[str] = ()
    #: The columns to read, those not to, and those to read as text whatever they hold.
    only: Collection[str] | None = None
    skip: Collection[str] = ()
    text: Collection[str] = ()
    #: Further texts that mark a gap.
    gaps: Collection[str] = ()
    #: The caller's answers, for files that leave doubt.
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    #: Whether large Parquet data may be left on disk, and whether a cluster's workers are to read them.
    may_stream: bool = False
    spread: bool = False

    def wanted(self, names: list[str]) -> list[str]:
        skipped, only = pick(self.skip, names), None if self.only is None else pick(self.only, names)
        return [name for name in names if name not in skipped and (only is None or name in only)]


def pick(wanted: Collection[str], names: list[str]) -> set[str]:
    exact = set(wanted).intersection(names)
    loose = {plain(name) for name in wanted if name not in exact}
    return exact | {name for name in names if plain(name) in loose} if loose else exact


@dataclass(eq=False)
class Table:
    """Columns with nulls in their gaps, and from some formats, a matrix of features beside them."""

    columns: dict[str, pl.Series]
    #: Each row's number in the file.
    rows: Indices
    #: Every column's name, read or not.
    names: list[str]
    matrix: Any = None
    matrix_names: list[str] = field(default_factory=list)
    #: Whether the file leaves out the columns that are all 0, as svmlight does.
    open_ended: bool = False
    #: For data that are left on disk, all their rows. `columns` then has only those that were asked for.
    scan: pl.LazyFrame | None = None

    def keep_rows(self, kept: Mask) -> None:
        if not kept.all():
            mask = pl.Series(kept)
            self.columns = {name: column.filter(mask) for name, column in self.columns.items()}
            self.rows, self.matrix = (
                self.rows[kept],
                None if self.matrix is None else self.matrix[np.flatnonzero(kept)],
            )

    def from_matrix(self, names: list[str]) -> Any:
        places = {name: place for place, name in enumerate(self.matrix_names)}
        return self.matrix if names == self.matrix_names else self.matrix[:, [places[name] for name in names]]

    def column(self, name: str) -> pl.Series:
        """Any column, which then joins `columns` if it was in the matrix."""
        if name not in self.columns and self.scan is not None:
            self.columns[name] = self.read(name)
        elif name not in self.columns:
            values = self.from_matrix([name])
            values = (values.toarray() if sparse.issparse(values) else values)[:, 0]
            self.columns[name] = pl.Series(values.astype(np.float64), nan_to_null=True)
        return self.columns[name]

    def read(self, name: str) -> pl.Series:
        """A column, which is not kept if it was on disk."""
        if self.scan is None or name in self.columns:
            return self.columns[name]
        try:
            column = self.scan.select(pl.nth(list(self.types).index(name))).collect().to_series()
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"Column {name!r} cannot be read: {error}") from None
        return (column.fill_nan(None) if column.dtype.is_float() else column).gather(self.rows - 1)

    @property
    def types(self) -> dict[str, Any]:
        """Those of the columns that were wanted."""
        if self.scan is not None:
            return dict(self.scan.collect_schema())
        return {name: column.dtype for name, column in self.columns.items()}

    def frame(self, names: Iterable[str]) -> pl.DataFrame:
        return pl.DataFrame([self.columns[name].alias(name) for name in names])

    def fault(self, name: str, where: Any, advice: str) -> ValueError:
        """An error about the first cell of a column in a mask."""
        row = int(np.asarray(where).argmax())
        value = self.columns[name][row]
        held = "is empty" if value is None else f"holds {value[:60] if isinstance(value, str) else value!r}"
        return ValueError(f"Column {name!r} {held} in row {self.rows[row]}{advice}")
