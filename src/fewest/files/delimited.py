"""Text files with a row on each line."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from fewest.files.cells import read_values
from fewest.files.footers import drop_sums, find_data, is_blank
from fewest.files.layout import NUMBER, Layout, Source, as_utf8, find_layout, read_rows, read_source
from fewest.files.numerals import Marks
from fewest.files.table import Request, Table, pick

# Types and the decimal mark are guessed from about this many cells.
_SAMPLE = 20_000


def read_delimited(source: Source, request: Request, *, from_sheet: bool = False) -> Table:
    source = as_utf8(source, request.encoding)
    layout = find_layout(source, request)
    names = ["" if name == "Unnamed: 0" and not place else name for place, name in enumerate(layout.names)]
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise ValueError(f"Two columns are named {repeated[0]!r}.")
    if not layout.head:
        return Table({}, np.empty(0, dtype=np.intp), names)
    layout = layout._replace(names=names)
    sample = [row.cells for row in layout.head[: 2 + _SAMPLE // len(names)] if len(row.cells) == len(names)]
    # Columns that are not wanted still show the decimal mark.
    marks = Marks.seen_in(list(chain(*sample)), request.decimal, layout.separator, from_sheet)
    # Columns that start with plain numbers are parsed as such, which is several times as fast.
    plain = set(request.wanted(names)) - pick(request.text, names) - {""} if marks.allow_plain else set()
    numeric = {
        name
        for name, cells in zip(names, zip(*sample, strict=True), strict=False)
        if name in plain and all(cell in ("", "NA") or NUMBER.fullmatch(cell) for cell in cells)
    }
    notices: list[str] = []
    table = _read_body(source, layout, numeric, marks, replace(request, notify=notices.append))
    if table is None:
        notices.clear()
        table = _read_body(source, layout, set(), marks, request)
    assert table is not None
    for notice in notices:
        request.notify(notice)
    return table


def _read_body(
    source: Source, layout: Layout, numeric: set[str], marks: Marks, request: Request
) -> Table | None:
    """None if the `numeric` columns turn out to need reading as text."""
    names, first_line = layout.names, layout.head[0].line
    if (fields := _parse(source, layout, numeric)) is None:
        return None
    if len(fields) == 1:
        # In a single column, a blank line is a gap.
        fields = [pl.concat([fields[0].clear(first_line - layout.line), fields[0]])]
        first_line = layout.line
    kept = find_data(fields, first_line, request.notify)
    for place, (name, field) in enumerate(zip(names, fields, strict=True)):
        if not name and not is_blank(field)[kept].all():
            if place:
                raise ValueError(f"Column {place + 1} has no name. Give it a heading, or delete it.")
            request.notify("The first column has no name, so it is set aside as row names.")
    named, by_name = list(filter(None, names)), dict(zip(names, fields, strict=True))
    table = Table(
        {name: by_name[name] for name in request.wanted(named)}, first_line + np.arange(len(kept)), named
    )
    table.keep_rows(kept)
    # What NA means in text depends on how the gaps among numbers were written.
    texts = (column for column in table.columns.values() if column.dtype == pl.String)
    if any(table.columns[name].has_nulls() for name in numeric) and any("NA" in column for column in texts):
        return None
    read_values(table, request, marks)
    if numeric and not marks.allow_plain:
        return None
    drop_sums(table, request.notify)
    return table


def _parse(source: Source, layout: Layout, numeric: set[str]) -> list[pl.Series] | None:
    names, first, separator = layout.names, layout.head[0], layout.separator
    # Numbered columns keep the file's names out of Polars' patterns, in which "*" means all columns.
    schema = {
        str(place): pl.Float64() if name in numeric else pl.String() for place, name in enumerate(names)
    }
    gaps = {str(place): "NA" for place, name in enumerate(names) if name in numeric} or None
    parse = partial(pl.read_csv, has_header=False, separator=separator, schema=schema, null_values=gaps)
    # Polars takes fields as they stand, so short rows and spaces between fields are tidied first.
    head = read_source(source, first.start, layout.head[-1].end - first.start)
    untidy = len(first.cells) != len(names) or f'{separator} "'.encode() in head
    untidy |= separator == " " and (b"  " in head or b"\n " in head or head.startswith(b" "))
    try:
        frame = (
            parse(_rewritten(source, layout))
            if untidy
            else parse(source, skip_lines=first.line - 1, glob=False)
        )
        fields = frame.get_columns()
        # A cell of several lines may be rows that an open quote swallowed.
        texts = [field for field in fields if field.dtype == pl.String]
        if untidy or not texts or not pl.concat(texts).str.contains("\n", literal=True).any():
            return fields
    except pl.exceptions.PolarsError:
        if numeric:
            return None
    # Python's reader allows a quote within a field, and finds the line of any fault.
    return parse(_rewritten(source, layout)).get_columns()


def _rewritten(source: Source, layout: Layout) -> bytes:
    """The rows in strict CSV, each on its own line as before, and all as wide as the header."""
    lines: list[str] = []
    width, first = len(layout.names), layout.head[0]
    next_line = first.line
    for row in read_rows(source, layout.separator, first.start, first.line):
        if any(row.cells[width:]):
            raise ValueError(
                f"Line {row.line} has {len(row.cells)} fields, but the header has {width}. "
                f"Put quotes around any value with {layout.separator!r} in it."
            )
        cells = ['"' + cell.replace('"', '""') + '"' if cell else "" for cell in row.cells[:width]]
        lines += [""] * (row.line - next_line) + [layout.separator.join(cells + [""] * (width - len(cells)))]
        next_line = row.line + 1 + sum(cell.count("\n") for cell in cells)
    return "\n".join(lines).encode()
