"""From the text in a file's cells to numbers, dates, booleans and levels."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl
from scipy import sparse

from fewest._arrays import Floats, Mask
from fewest.files.dates import read_dates, read_spans
from fewest.files.numerals import Marks, read_numerals
from fewest.files.table import GAP_WORDS, TEXT_TYPES, Request, Table, list_names, pick, plain_level
from fewest.tables.levels import is_mostly_numbers

_BATCH = 2_000_000


def read_values(table: Table, request: Request, marks: Marks) -> None:
    """Give each column of strings its type, and add to the `marks`."""
    names = [name for name, column in table.columns.items() if column.dtype == pl.String]
    declared, words = pick(request.text, names), []
    doubtful: dict[str, Floats] = {}
    writes_na = has_empty = False
    for name, cells, empty, known, values, percent in _scan(table, names, request):
        has_empty |= bool(empty.any())
        fits = np.asarray(~(np.isnan(values) & known).any(axis=1))
        table.columns[name] = cells
        if name in declared or not fits.any():
            table.columns[name] = cells.scatter(empty.nonzero()[0], None) if empty.any() else cells
            if name not in declared:
                _refuse_stray_words(table, name, known, values)
                words.append(name)
            continue
        if percent.any() and (bare := known & ~percent & (values[int(not fits[0])] != 0)).any():
            raise table.fault(name, bare, ", among percentages. Write its numbers in one way.")
        writes_na = writes_na or (not (known | empty).all() and "NA" in cells)
        if fits.all() and not np.array_equal(values[0], values[1], equal_nan=True):
            doubtful[name] = values
            continue
        marks.seen |= set() if fits.all() else {"point" if fits[0] else "comma"}
        table.columns[name] = pl.Series(values[int(not fits[0])], nan_to_null=True)
    for name, values in doubtful.items():
        if (
            decimal := marks.decide(has_comma=table.columns[name].str.contains(",", literal=True).any())
        ) is None:
            advice = ", which could be decimals or thousands. Give --decimal comma or --decimal point."
            raise table.fault(name, np.abs(values[0] - values[1]) > 0, advice)
        table.columns[name] = pl.Series(values[int(decimal == "comma")], nan_to_null=True)
    for name in words:
        # R writes NA in every gap. Beside empty cells, it is a level.
        table.columns[name] = _read_words(table, name, request, na_is_gap=writes_na and not has_empty)
    for name in declared:
        table.columns[name] = table.columns[name].str.normalize("NFC").cast(pl.Categorical)


def gap_codes(gaps: Collection[str]) -> pl.Series:
    """The numbers among the marks of a gap."""
    return (
        pl.Series(list(gaps), dtype=pl.String)
        .str.replace(",", ".")
        .cast(pl.Float64, strict=False)
        .drop_nulls()
    )


def settle_gaps(table: Table, gaps: Collection[str]) -> None:
    """NaN and the caller's marks of a gap become null, or NaN in a matrix. Infinity is an error."""
    codes = gap_codes(gaps)
    for name, column in table.columns.items():
        is_text = bool(gaps) and column.dtype in TEXT_TYPES
        if is_text or (len(codes) and column.dtype.is_numeric()):
            marked = (
                column.cast(pl.String).is_in(list(gaps))
                if is_text
                else column.cast(pl.Float64).is_in(codes.to_list())
            )
            table.columns[name] = column = column.clear(len(column)).zip_with(marked.fill_null(False), column)
        if column.dtype.is_float() and not math.isfinite(column.sum()):
            if (infinite := column.is_infinite().fill_null(False)).any():
                raise table.fault(name, infinite, ", not a finite number. Correct it, or give --missing inf.")
            table.columns[name] = column.fill_nan(None)
    if len(codes) and table.matrix is not None:
        table.matrix = table.matrix.astype(np.float64)
        values = table.matrix.data if sparse.issparse(table.matrix) else table.matrix
        values[np.isin(values, codes.to_numpy())] = np.nan


def _scan(
    table: Table, names: list[str], request: Request
) -> Iterator[tuple[str, pl.Series, Mask, Mask, Floats, Mask]]:
    """Each column's trimmed cells, the empty ones, those with a value, its two readings, and percentages.

    Columns are joined end to end, since a wide table has too many to treat one by one.
    """
    n_rows = len(table.rows)
    step = max(1, _BATCH // max(n_rows, 1))
    for first in range(0, len(names), step):
        batch = names[first : first + step]
        cells = (
            pl.concat([table.columns[name] for name in batch], rechunk=True)
            .fill_null("")
            .str.strip_chars()
            .str.strip_chars("\0")
        )
        empty = cells.is_in(["", *request.gaps]).to_numpy()
        values = read_numerals(cells)
        values[:, empty] = np.nan
        known, unread = ~empty, (np.isnan(values).all(axis=0) & ~empty).nonzero()[0]
        known[unread] = ~cells.gather(unread).str.to_lowercase().is_in(GAP_WORDS).to_numpy()
        percent = cells.str.ends_with("%").to_numpy()
        for place, name in enumerate(batch):
            part = slice(place * n_rows, (place + 1) * n_rows)
            yield (
                name,
                cells.slice(part.start, n_rows),
                empty[part],
                known[part],
                values[:, part],
                percent[part],
            )


def _refuse_stray_words(table: Table, name: str, known: Mask, values: Floats) -> None:
    numeric, cells = ~(np.isnan(values[0]) & np.isnan(values[1])), table.columns[name]
    if not (stray := known & ~numeric).any():
        advice = ", but has decimal points in other rows. Write its numbers in one way."
        raise table.fault(name, known & np.isnan(values[0]), advice)
    if numeric.any() and is_mostly_numbers(
        (int(numeric.sum()), int(stray.sum())),
        (cells.filter(numeric).n_unique(), cells.filter(stray).n_unique()),
    ):
        advice = (
            ", among numbers. Correct it, or give --missing with that text, or --categorical or --drop "
            "with the column."
        )
        raise table.fault(name, stray, advice)


def _read_words(table: Table, name: str, request: Request, *, na_is_gap: bool) -> pl.Series:
    cells = table.columns[name]
    counted = (
        cells.drop_nulls().alias("label").value_counts().sort(["count", "label"], descending=[True, False])
    )
    labels, counts = counted["label"].to_list(), counted["count"].to_list()
    real = [label for label in labels if label.lower() not in GAP_WORDS]
    if all(label.lower() in ("true", "false") for label in real):
        return cells.replace_strict(
            real, [label.lower() == "true" for label in real], default=None, return_dtype=pl.Boolean
        )
    if spans := read_spans(real):
        return cells.replace_strict(real, pl.Series(spans, dtype=pl.Duration("us")), default=None)
    dates = read_dates(real, name, request.date_order)
    if 2 * dates.count(None) <= len(dates):
        if None in dates:
            raise table.fault(
                name,
                (cells == real[dates.index(None)]).fill_null(False),
                ", among dates. Correct it, or give --missing with that text.",
            )
        return cells.replace_strict(real, pl.Series(dates, dtype=pl.Datetime("us")), default=None)
    spellings: dict[str, str | None] = (
        {} if 2 * len(labels) > sum(counts) > 20 else _respell(labels, name, request)
    )
    spellings |= {"NA": None} if na_is_gap and "NA" in labels else {}
    return (cells.replace(spellings) if spellings else cells).cast(pl.Categorical)


def _respell(labels: list[str], name: str, request: Request) -> dict[str, str | None]:
    """Take slips of case, accents and full stops for the most frequent spelling, which comes first."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for label in labels:
        word = plain_level(label)
        # Short codes and mixed cases, such as the genotypes Aa and AaBb, differ on purpose.
        alike[word if len(word) > 2 or word == "no" else unicodedata.normalize("NFC", label) + "\0"].append(
            label
        )
    spellings: dict[str, str | None] = {}
    for group in alike.values():
        usual = all(
            label in (label.lower(), label.upper(), label.title(), label.capitalize()) for label in group
        )
        for label in group:
            if label != (spelling := unicodedata.normalize("NFC", group[0] if usual else label)):
                spellings[label] = spelling
    if merged := [
        f"{old!r} as {new!r}" for old, new in spellings.items() if unicodedata.normalize("NFC", old) != new
    ]:
        request.notify(f"Column {name!r} reads {list_names(merged, 3)}. --categorical keeps them apart.")
    return spellings
