"""Spreadsheets. Python writes numbers with all their digits, so a sheet can go through CSV."""

import csv
import io
from datetime import timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from fewest.files.table import Request, match_name, plain


def sheet_as_csv(content: bytes, request: Request) -> bytes:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        names = names if request.sheet is None else [match_name(request.sheet, names, "sheet")]
        # The library cannot list the merged cells of an OpenDocument file.
        merges = b"opendocument" not in content[:200]
        sheets = {name: rows for name in names if (rows := _read_sheet(book, name, merges))}
    except CalamineError as error:
        raise ValueError(f"The workbook cannot be read: {error}") from None
    if not sheets:
        raise ValueError("The workbook is empty.")
    marks = set(map(plain, request.landmarks))
    fitting = [
        name
        for name, rows in sheets.items()
        if marks <= {plain(str(cell)) for row in rows[:50] for cell in row}
    ]
    if len(fitting := fitting or list(sheets)) > 1:
        raise ValueError(f"The workbook has the sheets {fitting}. Choose one with --sheet.")
    if len(sheets) > 1:
        request.notify(f"Reading the sheet {fitting[0]!r}.")
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(_spell, row) for row in sheets[fitting[0]]
    )
    return text.getvalue().encode()


def _read_sheet(book: CalamineWorkbook, name: str, merges: bool) -> list[list[Any]]:
    """A label that is merged down several rows belongs to each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in (merges and sheet.merged_cell_ranges) or []:
        for row in rows[top + 1 : bottom + 1] if left == right and top else []:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _spell(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
