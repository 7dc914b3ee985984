"""A Parquet file or a folder of them. One that is too large for memory is left on disk."""

import io
import re
from pathlib import Path

import numpy as np
import polars as pl

from fewest.files.cells import gap_codes
from fewest.files.table import TEXT_TYPES, Request, Table, pick

SUFFIXES = (".parquet", ".pq")
_ROW_LABELS = ("__index_level_", "__null_dask_index__")
#: A table that takes more bytes than this as doubles is read a block at a time.
LARGEST_LOADED = 1 << 30


def read_parquet(source: Path | bytes, request: Request) -> Table:
    scan = _scan(source)
    # Pandas and Dask keep their row labels under these names.
    names = [name for name in scan.collect_schema().names() if not name.startswith(_ROW_LABELS)]
    n_rows, wanted = scan.select(pl.len()).collect().item(), request.wanted(names)
    table, schema = Table({}, 1 + np.arange(n_rows), names), scan.collect_schema()
    # Polars would read some names as patterns.
    places = {name: pl.nth(place) for place, name in enumerate(schema.names())}
    columns, as_text = {name: places[name] for name in wanted}, pick(request.text, wanted)
    for name in as_text:
        is_float = schema[name].is_float()
        text = (columns[name].fill_nan(None) if is_float else columns[name]).cast(pl.String)
        columns[name] = (text.str.strip_suffix(".0") if is_float else text).cast(pl.Categorical)
    if not (request.may_stream and (request.spread or 8 * n_rows * len(wanted) > LARGEST_LOADED)):
        loaded = scan.select(columns.values()).collect().get_columns()
        table.columns = {column.name: column for column in loaded}
        return table
    codes = gap_codes(request.gaps).to_list()
    for name, column in columns.items() if request.gaps else ():
        if name in as_text or schema[name] in TEXT_TYPES:
            columns[name] = pl.when(~column.cast(pl.String).is_in(list(request.gaps))).then(column)
        elif schema[name].is_numeric():
            columns[name] = pl.when(~column.cast(pl.Float64).is_in(codes)).then(column)
    table.scan = scan.select(columns.values())
    return table


def _scan(source: Path | bytes) -> pl.LazyFrame:
    if isinstance(source, bytes):
        return pl.read_parquet(io.BytesIO(source)).lazy()
    # The workers of a cluster may have another working folder.
    source = source.resolve()
    if not source.is_dir():
        return pl.scan_parquet(source, glob=False)
    files = [
        file
        for file in source.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        # Writers mark their notes and unfinished files like this.
        and not any(part.startswith(("_", ".")) for part in file.relative_to(source).parts)
    ]
    if not files:
        raise ValueError(f"{source.name} is a folder with no Parquet files in it.")
    # Part 10 comes after part 9.
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)))
    by_value = any("=" in part for part in files[0].relative_to(source).parts[:-1])
    return pl.scan_parquet(files, glob=False, hive_partitioning=by_value)
