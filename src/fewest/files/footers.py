"""The rows of a file that are not data: blank ones, and totals and notes below the table."""

import re
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import polars as pl

from fewest._arrays import Mask
from fewest.files.layout import NUMBER
from fewest.files.table import Table

_TOTAL = re.compile(r"(grand |sub-?)?totals?\b.*|sum:?", re.IGNORECASE)
# These could be a level too.
_STATISTIC = re.compile(
    r"(mean|average|median|s\.?[de]\.?|std|stdev|n|count|min|max)(imum)?:?", re.IGNORECASE
)
_MOST_ROWS, _MOST_SUMS = 10, 20


def is_blank(field: pl.Series) -> Mask:
    return (
        field.fill_null("").str.strip_chars() == "" if field.dtype == pl.String else field.is_null()
    ).to_numpy()


def find_data(fields: list[pl.Series], first_line: int, notify: Callable[[str], None]) -> Mask:
    blank = np.ones(len(fields[0]), dtype=bool)
    for field in sorted(fields, key=lambda one: one.dtype == pl.String):
        if not (blank := blank & is_blank(field)).any():
            break
    rows = np.flatnonzero(~blank)
    if len(fields) == 1:
        blank[: rows[-1]] = False
    for row in rows[: -_MOST_ROWS - 1 : -1].tolist():
        if (label := _footer_label(fields, row, int(rows[0]))) is None:
            break
        notify(f"Row {first_line + row}, {label[:40]!r}, is set aside as a total or a note.")
        blank[row] = True
    return ~blank


def _footer_label(fields: list[pl.Series], row: int, first_row: int) -> str | None:
    cells = _filled_cells(fields, row)
    place, cell = next(cells)
    field = fields[place]
    if not isinstance(cell, str) or (field == cell).sum() > 1 or NUMBER.fullmatch(cell := cell.strip()):
        return None
    among_numbers = bool(NUMBER.fullmatch((field[first_row] or "").strip().replace(",", ".")))
    if _TOTAL.fullmatch(cell) or (
        _STATISTIC.fullmatch(cell) and (among_numbers or 2 * field.n_unique() > len(field))
    ):
        return cell
    is_alone = not place and len(fields) > 2 and next(cells, None) is None
    return (
        cell
        if is_alone and not cell[0].isdigit() and (among_numbers or (" " in cell and ":" in cell))
        else None
    )


def _filled_cells(fields: list[pl.Series], row: int) -> Iterator[tuple[int, object]]:
    for place, field in enumerate(fields):
        if (cell := field[row]) is not None and str(cell).strip():
            yield place, cell


def drop_sums(table: Table, notify: Callable[[str], None]) -> None:
    """A last row with no label is a total if its numbers are the sums of those above."""
    filled = (one for one in table.columns.values() if one.dtype.is_float() and len(one) > 4 and one[-1])
    matches = [
        (column[:-1] != 0).sum() > 3 and abs(column[:-1].sum() - column[-1]) <= 1e-3 * abs(column[-1])
        for column in islice(filled, _MOST_SUMS)
    ]
    # One column alone could match by chance, unless the others are left empty.
    if any(matches) and (
        sum(matches) > 1 or (len(matches) == 1 and any(one[-1] is None for one in table.columns.values()))
    ):
        notify(f"Row {table.rows[-1]} holds the sums of the rows above, so it is set aside.")
        table.keep_rows(table.rows < table.rows[-1])
