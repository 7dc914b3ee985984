"""Reading a table from a file."""

import difflib
import sys
from pathlib import Path

import numpy as np
import polars as pl


def read_table(path: Path, target: str) -> tuple[pl.DataFrame, pl.Series]:
    """The features and the target in a CSV file with a header row and no gaps."""
    if not path.exists():
        raise ValueError(f"There is no file {str(path)!r}.")
    content = path.read_bytes()
    try:
        first_line = pl.read_csv(
            content, has_header=False, n_rows=1, infer_schema=False, truncate_ragged_lines=True
        )
        header = [name or "" for name in first_line.row(0)]
        _check_header(header, target)
        # Numbered columns keep the file's names out of Polars' patterns, in which "*" means all columns.
        numbers = [str(position) for position in range(len(header))]
        text = pl.read_csv(content, infer_schema=False, new_columns=numbers)
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"{path.name} cannot be read. It must be comma-separated UTF-8 text, with no row longer than "
            f"the header: {str(error).splitlines()[0]}"
        ) from None
    # A blank line holds no data.
    blank = text.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if blank.all():
        raise ValueError(f"{path.name} has no rows below its header.")
    rows = (~blank).arg_true() + 2
    if not header[0]:
        print("The first column has no name, so it is set aside as row names.", file=sys.stderr)
    text = text.filter(~blank) if blank.any() else text
    parsed = text.select(pl.all().cast(pl.Float64, strict=False))
    plain = np.isfinite(parsed.to_numpy()).all(axis=0)
    columns = {}
    for position, (name, column) in enumerate(zip(header, parsed, strict=True)):
        if name == target or (name and not plain[position]):
            column = _as_values(text.to_series(position), name, rows, may_be_words=name == target)
        if name:
            columns[name] = column.alias(name)
    response = columns.pop(target)
    if not columns:
        raise ValueError(f"{path.name} has no column beside the target.")
    return pl.DataFrame(list(columns.values())), response


def _check_header(header: list[str], target: str) -> None:
    if len(header) == 1 and header != [target]:
        raise ValueError(
            f"The first line must name the columns, separated by commas, but it is {header[0][:60]!r}."
        )
    if not target or target not in header:
        by_case = {name.strip().lower(): name for name in header}
        close = [by_case[name] for name in difflib.get_close_matches(target.lower(), by_case)]
        hint = f"Did you mean {close[0]!r}?" if close else f"The first columns are {header[:8]}."
        raise ValueError(f"There is no column {target!r}. {hint}")
    if "" in header[1:]:
        raise ValueError(f"Column {header.index('', 1) + 1} has no name.")
    names = pl.Series(header)
    if names.is_duplicated().any():
        raise ValueError(f"Two columns are named {names.filter(names.is_duplicated())[0]!r}.")


def _as_values(text: pl.Series, name: str, rows: pl.Series, *, may_be_words: bool) -> pl.Series:
    """The text as numbers, booleans or words. `rows` numbers its values, with the header as row 1."""
    if text.has_nulls():
        raise ValueError(f"Column {name!r} is empty in row {rows[text.is_null().arg_true()[0]]}.")
    text = text.str.strip_chars()
    if text.str.to_lowercase().is_in(["true", "false"]).all():
        return text.str.to_lowercase() == "true"
    if not (integers := text.cast(pl.Int64, strict=False)).has_nulls():
        return integers
    numbers = text.cast(pl.Float64, strict=False)
    bad = ~numbers.is_finite().fill_null(False)
    # A target of words is a list of classes, but one word among numbers is a slip.
    if may_be_words and bad.all():
        return text
    if bad.any():
        first = bad.arg_true()[0]
        raise ValueError(f"Column {name!r} holds {text[first]!r} in row {rows[first]}, not a finite number.")
    return numbers
