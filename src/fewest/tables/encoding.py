"""From the caller's columns to those of a matrix, in the same way for training and for prediction."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices, Mask
from fewest._memory import require_memory
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import pick
from fewest.structures import Features
from fewest.tables.frames import Column, Frame, Kind
from fewest.tables.gaps import replace_gaps
from fewest.tables.lazy import Lazy, open_frame
from fewest.tables.levels import add_levels, as_text, learn_levels, place_levels
from fewest.tables.matrices import Named, as_matrix, finite

# A matrix of more entries than this is sparse if its levels outnumber the table's columns this many times.
_LARGE, _MANY_LEVELS = 20_000_000, 4


@dataclass(frozen=True, eq=False)
class Encoding:
    """A text column becomes an indicator for each level but its first. Any other stays one column."""

    count: int
    names: list[str] | None = None
    #: By index, the columns that do not hold numbers, and the levels of those that hold text.
    kinds: dict[int, Kind] = field(default_factory=dict)
    levels: dict[int, list[str]] = field(default_factory=dict)
    #: For each of the matrix's columns, what fills a gap. With None, a gap is an error.
    fills: Floats | None = None
    #: How many levels have no indicator: the reference, unless there is no intercept to stand for it.
    implied: int = 1

    @classmethod
    def learn(cls, table: Any, counts: Floats, *, impute: bool, intercept: bool = True) -> tuple[Self, Any]:
        """The encoding of a result of `open`, and its matrix, with NaN in the gaps among numbers."""
        if isinstance(table, Named):
            return cls(len(table.names), table.names), table.matrix
        if not isinstance(table, Frame):
            return cls(table.shape[1]), table
        others: dict[int, Column] = {}
        encoding = cls(len(table.names), table.names, {}, {}, None, int(intercept))
        for index in table.others():
            if (column := table.column(index)).kind != "numbers":
                encoding.kinds[index] = column.kind
            if column.kind == "text":
                encoding.levels[index] = learn_levels(column, table.names[index], counts)
            if not isinstance(table, Lazy):
                others[index] = column
            elif column.kind == "text":
                encoding._codes(column, index, table.names[index], impute, False)
        if isinstance(table, Lazy):
            return encoding, encoding._partition(table, impute)
        return encoding, encoding._assemble(table, others, impute, np.zeros(encoding.count, dtype=bool))

    @staticmethod
    def open(X: Any) -> tuple[Any, int]:
        """X as a `Frame`, a `Named` matrix or a matrix, and its number of rows."""
        if isinstance(X, Named):
            return Named(as_matrix(X.matrix), X.names), X.matrix.shape[0]
        if (frame := open_frame(X)) is not None:
            return frame, frame.n_rows
        matrix = as_matrix(X)
        return matrix, matrix.shape[0]

    @cached_property
    def columns(self) -> Features:
        """The caller's columns."""
        sizes = np.ones(self.count, dtype=np.intp)
        sizes[list(self.levels)] = [max(len(levels) - self.implied, 1) for levels in self.levels.values()]
        return Features(self.count, self.names, sizes=sizes if self.levels and sizes.max() > 1 else None)

    @cached_property
    def terms(self) -> Features:
        """The matrix's columns."""
        if not self.levels:
            return self.columns
        assert self.names is not None
        names = [
            term
            for index, name in enumerate(self.names)
            for term in [f"{name}={level}" for level in self.levels.get(index, [])[self.implied :]] or [name]
        ]
        return Features(len(names), names)

    def used(self, coefs: Floats) -> Mask:
        """Which of the caller's columns have any coefficient."""
        mask = np.zeros(self.count, dtype=bool)
        mask[self.columns.sources[np.atleast_2d(coefs).any(axis=0)]] = True
        return mask

    def take(self, columns: Indices) -> Self:
        """The encoding of some of the columns, which rise."""
        places = {old: new for new, old in enumerate(columns.tolist())}
        return type(self)(
            len(columns),
            self.columns.names_of(columns),
            {places[old]: kind for old, kind in self.kinds.items() if old in places},
            {places[old]: levels for old, levels in self.levels.items() if old in places},
            None if self.fills is None else self.fills[self.columns.spread(columns)],
            self.implied,
        )

    def extended(self, table: Any, owner: str) -> tuple[Self, Indices]:
        """With the new levels in an opened table after the known ones, and the known terms' new places."""
        levels, sources = dict(self.levels), self.columns.sources
        if levels and isinstance(table, Frame):
            frame = table if (order := self.locate(table, owner)) is None else table.take(order)
            for index, known in self.levels.items():
                column = self._read(frame, index)
                levels[index] = add_levels(column, known, frame.names[index])
        if levels == self.levels:
            return self, np.arange(len(sources))
        wider = replace(self, levels=levels)
        places = wider.columns.firsts[sources] + np.arange(len(sources)) - self.columns.firsts[sources]
        if self.fills is not None:
            wider = replace(
                wider, fills=np.bincount(places, self.fills, wider.terms.count).astype(np.float64)
            )
        return wider, places

    def locate(self, table: Any, owner: str) -> list[int] | None:
        """Where these columns lie in an opened table, or None if it has just them, in order."""
        present = table.names if isinstance(table, Frame | Named) else None
        if present is not None and self.names is not None:
            if present == self.names:
                return None
            if absent := sorted(set(self.names).difference(present)):
                raise ValueError(
                    f"X lacks {len(absent)} of the columns seen in fit, among them {absent[:5]}."
                )
            positions = {name: index for index, name in enumerate(present)}
            return [positions[name] for name in self.names]
        if (found := table.shape[1] if present is None else len(present)) != self.count:
            raise ValueError(
                f"X has {found} features, but {owner} is expecting {self.count} features as input."
            )
        return None

    def apply(self, X: Any, owner: str, used: Mask | None = None) -> Any:
        """The checked matrix of new rows. An unseen level warns if its column is `used`."""
        return self.of_table(self.open(X)[0], owner, used)

    def of_table(self, table: Any, owner: str, used: Mask | None = None) -> Any:
        """The same for a result of `open`."""
        if self.kinds and not isinstance(table, Named | Frame):
            raise ValueError(
                f"{owner} was fitted to a data frame with {next(iter(self.kinds.values()))}, so X must "
                "be a data frame."
            )
        places = self.locate(table, owner)
        if isinstance(table, Frame):
            frame = table if places is None else table.take(places)
            impute, watched = self.fills is not None, np.ones(self.count, bool) if used is None else used
            if isinstance(frame, Lazy):
                for index in self.levels:
                    self._codes(
                        self._read(frame, index), index, frame.names[index], impute, bool(watched[index])
                    )
                matrix = self._partition(frame, impute)
            else:
                matrix = self._assemble(frame, self._others(frame), impute, watched)
        elif isinstance(table, Named):
            if self.kinds:
                raise ValueError(f"{owner} was fitted to text or dates, which a matrix cannot hold.")
            matrix = table.matrix
            if places is not None:
                matrix = (sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix)[:, places]
        else:
            matrix = table
        named = (
            Features(self.count, table.names)
            if self.names is None and isinstance(table, Frame)
            else self.terms
        )
        return finite(matrix if self.fills is None else replace_gaps(matrix, self.fills), named)

    def _partition(self, frame: Lazy, impute: bool) -> Partitioned:
        """A lazy frame whose text is already checked."""
        dtype = np.float64 if self.kinds or frame.others() else frame.number_type
        # A gap needs a floating-point type, though a block with none stays as it is.
        dtype = np.result_type(dtype, np.float32) if impute else dtype
        return frame.partitioned(partial(self._block, dtype), self.terms.count, dtype)

    def _block(self, dtype: Any, read: Callable[[Indices], Frame], top: int, columns: Indices | slice) -> Any:
        wanted = np.arange(self.terms.count)[columns]
        sources = np.unique(self.columns.sources[wanted])
        own, frame = self if len(sources) == self.count else self.take(sources), read(sources)
        block = own._assemble(frame, own._others(frame), True, np.zeros(len(sources), dtype=bool))
        if block.shape[1] > len(wanted):
            block = pick(block, self.columns.spread(sources).searchsorted(wanted))
        if not np.can_cast(block.dtype, dtype):
            if not len(gaps := np.argwhere(np.isnan(block))):
                raise ValueError(
                    f"X's type is given as {np.dtype(dtype)}, but the rows from {top} on hold "
                    f"{block.dtype}. Convert it with astype(float)."
                )
            raise ValueError(
                f"X contains NaN in {self.terms.describe(int(wanted[gaps[0, 1]]))}, row {top + gaps[0, 0]}. "
                "missing='impute' fills gaps."
            )
        return block

    def _others(self, frame: Frame) -> dict[int, Column]:
        return {index: self._read(frame, index) for index in sorted({*frame.others(), *self.kinds})}

    def _read(self, frame: Frame, index: int) -> Column:
        column, wanted = frame.column(index), self.kinds.get(index, "numbers")
        if wanted == "text" and column.kind in ("text", "numbers"):
            return as_text(column)
        # A column with nothing in it has whatever type its library guessed.
        if (column.values < 0 if column.kind == "text" else np.isnan(column.values)).all():
            return Column(wanted, np.full(frame.n_rows, -1 if wanted == "text" else np.nan))
        if column.kind != wanted:
            raise ValueError(
                f"Column {frame.names[index]!r} holds {column.kind}, but in fit it held {wanted}."
            )
        return column

    def _assemble(self, frame: Frame, others: dict[int, Column], impute: bool, watched: Mask) -> Any:
        if not others:
            return frame.numbers()
        firsts, n_rows, width = self.columns.firsts, frame.n_rows, self.terms.count
        plain = np.setdiff1d(np.arange(self.count), list(others))
        is_sparse = n_rows * width > _LARGE and width > _MANY_LEVELS * self.count
        # A sparse matrix is made from a dense one with the numbers in the caller's places, and the
        # indicators.
        places = np.arange(self.count) if is_sparse else firsts
        require_memory(
            8 * n_rows * (self.count if is_sparse else width), f"X as {width:,} columns of numbers"
        )
        matrix, marks = np.zeros((n_rows, self.count if is_sparse else width), order="F"), []
        if len(plain):
            matrix[:, places[plain]] = frame.numbers(plain)
        for index, column in others.items():
            if column.kind != "text":
                matrix[:, places[index]] = column.values
                continue
            codes = self._codes(column, index, frame.names[index], impute, bool(watched[index]))
            codes = np.maximum(codes, 0) - self.implied
            rows = (codes >= 0).nonzero()[0]
            marks.append((rows, firsts[index] + codes[rows]))
        if not is_sparse:
            for mark in marks:
                matrix[mark] = 1.0
            return matrix
        rows, columns = matrix.nonzero()
        values = np.append(matrix[rows, columns], np.ones(sum(len(own) for own, _ in marks)))
        coordinates = tuple(map(np.concatenate, zip((rows, firsts[columns]), *marks, strict=True)))
        return sparse.csc_array((values, coordinates), shape=(n_rows, width))

    def _codes(self, column: Column, index: int, name: str, impute: bool, watched: bool) -> Indices:
        codes = place_levels(column, self.levels[index])
        if not impute and (gaps := codes == -1).any():
            raise ValueError(
                f"X has a gap in column {name!r}, row {gaps.argmax()}. missing='impute' fills gaps."
            )
        if watched and self.levels[index] and (unseen := codes == -2).any():
            warnings.warn(
                f"Column {name!r} has a level that the fit did not see, such as "
                f"{column.labels[column.values[unseen.argmax()]]!r}, "
                f"in {unseen.sum():,} of its rows. It counts as the most frequent level, "
                f"{self.levels[index][0]!r}.",
                stacklevel=7,
            )
        return codes
