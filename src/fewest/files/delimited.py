"""Text files with a row on each line."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fewest._arrays import Mask
from fewest.files.cells import is_blank, read_values
from fewest.files.layout import NUMBER, Layout, Source, as_utf8, find_layout, read_rows, read_source
from fewest.files.table import Request, Table, pick

_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_MOST_NOTES = 10


def read_delimited(source: Source, request: Request) -> Table:
    source = as_utf8(source, request.encoding)
    layout = find_layout(source, request)
    names = ["" if name == "Unnamed: 0" and not place else name for place, name in enumerate(layout.names)]
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise ValueError(f"Two columns are named {repeated[0]!r}.")
    if not layout.head:
        return Table({}, np.empty(0, dtype=np.intp), names)
    wanted, text = set(request.wanted(names)), pick(request.text, names)
    # Columns that start with plain numbers are parsed as such, which is several times as fast.
    samples = zip(
        *(row.cells for row in layout.head[: 2 + 20_000 // len(names)] if len(row.cells) == len(names)),
        strict=True,
    )
    numeric = {
        name
        for name, cells in zip(names, samples, strict=False)
        if name
        and name in wanted
        and name not in text
        and all(cell in ("", "NA") or NUMBER.fullmatch(cell) for cell in cells)
    }
    notices: list[str] = []
    for parsed in ([numeric] if numeric and request.decimal != "comma" and not request.gaps else []) + [
        set()
    ]:
        notices.clear()
        if (
            table := _read_body(
                source, layout._replace(names=names), parsed, replace(request, notify=notices.append)
            )
        ) is not None:
            break
    assert table is not None
    for notice in notices:
        request.notify(notice)
    return table


def _read_body(source: Source, layout: Layout, numeric: set[str], request: Request) -> Table | None:
    """None if the `numeric` columns turn out to need reading as text."""
    names, first = layout.names, layout.head[0]
    # Numbered columns keep the file's names out of Polars' patterns, in which "*" means all columns.
    schema = {
        str(place): pl.Float64() if name in numeric else pl.String() for place, name in enumerate(names)
    }
    # Polars takes fields as they stand, so short rows and spaces between fields are tidied first.
    head, separator = read_source(source, first.start, layout.head[-1].end - first.start), layout.separator
    untidy = len(first.cells) != len(names) or f'{separator} "'.encode() in head
    untidy |= separator == " " and (b"  " in head or b"\n " in head or head.startswith(b" "))
    gaps = {place: "NA" for place, kind in schema.items() if kind == pl.Float64} or None
    parse = partial(
        pl.read_csv, has_header=False, separator=layout.separator, schema=schema, null_values=gaps
    )
    try:
        fields = (
            parse(_rewritten(source, layout))
            if untidy
            else parse(source, skip_lines=first.line - 1, glob=False)
        ).get_columns()
    except pl.exceptions.PolarsError:
        if numeric:
            return None
        # Python's reader allows stray quotes, and finds the line of any other fault.
        fields = parse(_rewritten(source, layout)).get_columns()
    kept = _find_data(fields, first.line, request)
    for place, (name, field) in enumerate(zip(names, fields, strict=True)):
        if not name and not is_blank(field)[kept].all():
            if place:
                raise ValueError(f"Column {place + 1} has no name. Give it a heading, or delete it.")
            request.notify("The first column has no name, so it is set aside as row names.")
    named = [name for name in names if name]
    by_name = dict(zip(names, fields, strict=True))
    table = Table(
        {name: by_name[name] for name in request.wanted(named)}, first.line + np.arange(len(kept)), named
    )
    table.keep_rows(kept)
    writes_na = any(
        layout.names[place] in numeric
        for row in layout.head
        for place, cell in enumerate(row.cells[: len(names)])
        if cell == "NA"
    )
    has_commas = read_values(table, request, writes_na=writes_na)
    # With decimal commas, 1.234 is over a thousand.
    return None if has_commas and numeric else table


def _rewritten(source: Source, layout: Layout) -> bytes:
    """The rows in strict CSV, each on its own line as before, and all as wide as the header."""
    lines: list[str] = []
    width, first = len(layout.names), layout.head[0]
    for row in read_rows(source, layout.separator, first.start, first.line):
        if any(row.cells[width:]):
            raise ValueError(
                f"Line {row.line} has {len(row.cells)} fields, but the header has {width}. "
                f"Put quotes around any value with {layout.separator!r} in it."
            )
        cells = ['"' + cell.replace('"', '""') + '"' if cell else "" for cell in row.cells[:width]]
        lines += [""] * (row.line - first.line - len(lines)) + [
            layout.separator.join(cells + [""] * (width - len(cells)))
        ]
    return "\n".join(lines).encode()


def _find_data(fields: list[pl.Series], first_line: int, request: Request) -> Mask:
    """The rows that are not blank, or totals or notes below the table."""
    blank = np.ones(len(fields[0]), dtype=bool)
    for field in sorted(fields, key=lambda one: one.dtype == pl.String):
        if not (blank := blank & is_blank(field)).any():
            break
    for row in np.flatnonzero(~blank)[: -_MOST_NOTES - 1 : -1].tolist():
        filled = _filled_cells(fields, row)
        place, cell = next(filled)
        if not isinstance(cell, str) or NUMBER.fullmatch(cell.strip()) or (fields[place] == cell).sum() > 1:
            break
        is_note = not place and len(fields) > 2 and next(filled, None) is None
        if not (is_note or _TOTAL.fullmatch(cell.strip())):
            break
        request.notify(f"Row {first_line + row}, {cell[:40]!r}, is set aside as a total or a note.")
        blank[row] = True
    return ~blank


def _filled_cells(fields: list[pl.Series], row: int) -> Iterator[tuple[int, object]]:
    for place, field in enumerate(fields):
        if (cell := field[row]) is not None and str(cell).strip():
            yield place, cell
