"""Reading a table from a file."""

import difflib
from pathlib import Path

import polars as pl


def read_table(path: Path, target: str) -> tuple[pl.DataFrame, pl.Series]:
    """The features and the target in a CSV file with a header row and no gaps."""
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    try:
        header = pl.read_csv(path, has_header=False, n_rows=1, infer_schema=False, glob=False).row(0)
        _check_header(header, target)
        table = pl.read_csv(path, infer_schema_length=None, glob=False)
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"{path.name} cannot be read as comma-separated UTF-8 text: {reason}") from None
    # A blank line holds no data.
    blank = table.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if blank.all():
        raise ValueError(f"{path.name} has no rows below its header.")
    rows = (~blank).arg_true() + 2
    table = table.filter(~blank) if blank.any() else table
    for column in table:
        _check_column(column, rows, must_be_numbers=column.name != target)
    if table.width == 1:
        raise ValueError(f"{path.name} has no column beside the target.")
    return table.select(table.get_column(name) for name in table.columns if name != target), table[target]


def _check_header(header: tuple[str | None, ...], target: str) -> None:
    names = [name for name in header if name]
    if target not in names:
        if len(names) == 1:
            raise ValueError(
                f"The first line must name the columns, separated by commas, but it is {names[0][:60]!r}."
            )
        by_case = {name.strip().lower(): name for name in names}
        close = [by_case[name] for name in difflib.get_close_matches(target.lower(), by_case)]
        hint = f"Did you mean {close[0]!r}?" if close else f"The first columns are {names[:8]}."
        raise ValueError(f"There is no column {target!r}. {hint}")
    if len(names) < len(header):
        position = [bool(name) for name in header].index(False) + 1
        raise ValueError(f"Column {position} has no name. If it holds row names, remove it.")
    if len(set(names)) < len(names):
        repeated = pl.Series(names).filter(pl.Series(names).is_duplicated())[0]
        raise ValueError(f"Two columns are named {repeated!r}.")


def _check_column(column: pl.Series, rows: pl.Series, *, must_be_numbers: bool) -> None:
    """`rows` numbers each value as a spreadsheet would, with the header as row 1."""
    if column.has_nulls():
        raise ValueError(f"Column {column.name!r} is empty in row {rows[column.is_null().arg_true()[0]]}.")
    if column.dtype == pl.Boolean:
        return
    bad = ~column.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    # A target of words is a list of classes, but one word among numbers is a slip.
    if bad.any() and (must_be_numbers or not bad.all()):
        first = bad.arg_true()[0]
        raise ValueError(
            f"Column {column.name!r} holds {column[first]!r} in row {rows[first]}, not a finite number."
        )
