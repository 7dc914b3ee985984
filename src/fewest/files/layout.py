"""Where the table lies in a text file: its encoding, its separator and its header."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import charset_normalizer

from fewest.files.table import GAP_WORDS, Request, plain

#: A file on disk, which is never held whole, or its content once unpacked or converted.
type Source = Path | bytes

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be"]
_BLOCK = 1 << 20
# The layout is judged from this many rows, or fewer if they hold this many cells.
_HEAD_ROWS, _HEAD_CELLS = 200, 500_000


class Row(NamedTuple):
    cells: list[str]
    #: Its first line's number, and where in the file it starts and ends.
    line: int
    start: int
    end: int

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Layout(NamedTuple):
    separator: str
    #: A name for each field of a row. That of row names, or of a column with no heading, is empty.
    names: list[str]
    #: The line below the header, and the first rows from there.
    line: int
    head: list[Row]


def open_source(source: Source) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def read_source(source: Source, start: int = 0, length: int = -1) -> bytes:
    with open_source(source) as stream:
        stream.seek(start)
        return stream.read(length)


def as_utf8(source: Source, encoding: str | None) -> Source:
    """With Unix or Windows line ends, and no byte-order mark."""
    first = read_source(source, 0, _BLOCK)
    if encoding is None:
        with open_source(source) as stream:
            blocks = iter(lambda: stream.read(_BLOCK) + stream.readline(), b"")
            sample = next((block for block in blocks if not block.isascii()), first)
        # A cut after a line's end can part the two bytes of a UTF-16 character.
        sample = sample.removesuffix(b"\n") if len(sample) % 2 else sample
        # Almost any bytes can pass for UTF-16, but a table's separators and line ends give it zeros.
        candidates = _NARROW + _WIDE * (sample.count(0) > sample.count(b"\n"))
        found = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=10).best()
        encoding = "utf_8" if found is None else found.encoding
    is_utf8, has_mac_ends = encoding in ("utf_8", "utf-8"), b"\r" in first and b"\n" not in first
    if is_utf8 and not has_mac_ends and not first.startswith(BOM_UTF8):
        return source
    try:
        content = read_source(source) if is_utf8 else read_source(source).decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file is not {encoding} text: {error}. Give its --encoding.") from None
    return (content.replace(b"\r", b"\n") if has_mac_ends and b"\n" not in content else content).removeprefix(
        BOM_UTF8
    )


def find_separator(source: Source) -> str:
    lines = []
    with open_source(source) as stream:
        for line in islice(filter(bytes.strip, stream), 60):
            text = line[:1000].decode(errors="ignore").replace("\0", "").rstrip("\r\n")
            # A long line is cut outside its quotes.
            lines.append(text.rpartition('"')[0] if len(line) > 1000 and text.count('"') % 2 else text)
    marks = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in lines) >= len(lines)]
    if len(marks) == 1:
        return marks[0]
    import clevercsv  # Most files need not wait for this import.

    # Text often holds spaces, so they separate only if nothing else could.
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=marks or [" "])
    return str(dialect.delimiter if dialect and dialect.delimiter else (marks or [","])[0])


def read_rows(source: Source, separator: str, start: int = 0, line: int = 1) -> Iterator[Row]:
    """Those that are not blank, from a place in the file that has this line number."""
    above = line - 1
    with open_source(source) as stream:
        stream.seek(start)
        reader = csv.reader(map(bytes.decode, stream), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if above + reader.line_num > line:
                    _require_closed(read_source(source, start, stream.tell() - start), separator, line)
                if any(cells := list(map(str.strip, cells))):
                    yield Row(cells, line, start, stream.tell())
                start, line = stream.tell(), above + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"Line {line} cannot be read: {error}. Does it have a quote that is never closed?"
            ) from None
        except UnicodeError:
            raise ValueError(
                f"Line {line} is not text in UTF-8, UTF-16 or Windows-1252. Give the file's --encoding."
            ) from None


def _require_closed(row: bytes, separator: str, line: int) -> None:
    try:
        list(
            csv.reader(
                map(bytes.decode, io.BytesIO(row)), delimiter=separator, skipinitialspace=True, strict=True
            )
        )
    except csv.Error:
        raise ValueError(
            f"Line {line} has a quote that is never closed, and would swallow the rows below it."
        ) from None


def find_layout(source: Source, request: Request, separator: str | None = None) -> Layout:
    separator, rows, n_cells = separator or request.separator or find_separator(source), [], 0
    for row in islice(read_rows(source, separator), _HEAD_ROWS):
        rows.append(row)
        if (n_cells := n_cells + len(row.cells)) > _HEAD_CELLS and len(rows) > 10:
            break
    if not rows:
        raise ValueError("The file has no table in it.")
    width = Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    place, is_header = _find_header(rows, width, request)
    header, below = rows[place], rows[place + is_header :]
    if (
        request.separator is None
        and separator in ", "
        and (len(header.cells), width) in ((1, 2), (len(header.cells), 1))
        and len(header.cells) != width
    ):
        # There is one column, with a decimal comma in its numbers or a separator in its name.
        return find_layout(source, request, ";")
    if place:
        request.notify(f"The table starts on line {header.line}, and what is above it is set aside.")
    if not is_header:
        request.notify("There is no header, so the columns are named x0, x1 and so on.")
        return Layout(separator, [f"x{index}" for index in range(width)], header.line, below)
    names = header.cells
    if len(names) == width - 1:
        # R gives row names no heading. Otherwise each row ends in a separator.
        names = (
            ["", *names] if any(row.cells[-1] for row in below if len(row.cells) == width) else [*names, ""]
        )
    return Layout(separator, names, header.line + 1, below)


def _find_header(rows: list[Row], width: int, request: Request) -> tuple[int, bool]:
    """The table's first row, and whether it holds names. Titles and notes fill fewer cells."""
    fullest = max(row.filled for row in rows if len(row.cells) <= width + 1)
    marks = set(map(plain, request.landmarks))
    for place, row in enumerate(rows[:50] if marks else []):
        if row.filled > min(fullest / 2, fullest - 2) and marks <= set(map(plain, row.cells)):
            return place, True
    # The heading of row names is empty.
    counts = (row.filled + (not row.cells[0]) for row in rows)
    place = next(place for place, count in enumerate(counts) if count >= max(fullest - 1, min(fullest, 2)))
    cells = [cell for cell in rows[place].cells if cell and cell.lower() not in GAP_WORDS]
    # Numbered columns count upwards.
    counted = (
        len(cells) > 1 and all(map(str.isdigit, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))
    )
    return place, counted or not cells or not all(NUMBER.fullmatch(cell.replace(",", ".")) for cell in cells)
