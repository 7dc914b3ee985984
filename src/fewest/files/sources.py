"""One reader for each format."""

import bz2
import csv
import difflib
import gzip
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fewest.files.cells import settle_gaps
from fewest.files.delimited import read_delimited
from fewest.files.layout import Source, as_utf8, find_separator, read_rows, read_source
from fewest.files.parquet import SUFFIXES, read_parquet
from fewest.files.table import Request, Table
from fewest.files.workbooks import sheet_as_csv

_BROKEN = (
    pl.exceptions.PolarsError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    csv.Error,
)
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (
    ".dta", ".feather", ".h5", ".json", ".mat", ".pickle", ".pkl", ".rdata", ".rds", ".sas7bdat", ".sav",
    ".zst",
)  # fmt: skip


def read_file(path: Path, request: Request) -> Table:
    try:
        if path.is_dir() or (path.suffix.lower() in SUFFIXES and path.is_file() and path.stat().st_size):
            table = read_parquet(path, request)
        else:
            content, suffix = _unpack(path)
            if request.spread:
                raise ValueError(
                    "--scheduler needs a Parquet file or a folder of them, which the workers can read."
                )
            table = (
                _READERS[suffix](read_source(content), request)
                if suffix in _READERS
                else read_delimited(content, request)
            )
    except _BROKEN as error:
        raise ValueError(f"{path.name} cannot be read: {str(error).strip().splitlines()[0]}") from None
    if not len(table.rows):
        raise ValueError(f"{path.name} has no rows below its header.")
    settle_gaps(table, request.gaps)
    return table


def read_cells(path: Path, request: Request) -> list[list[str]]:
    """The rows of a small file that are not blank, as text."""
    try:
        content, suffix = _unpack(path)
        content = (
            sheet_as_csv(read_source(content), request)
            if suffix in _EXCEL
            else as_utf8(content, request.encoding)
        )
        return [row.cells for row in read_rows(content, "," if suffix in _EXCEL else find_separator(content))]
    except _BROKEN as error:
        raise ValueError(f"{path.name} cannot be read: {error}") from None


def _unpack(path: Path) -> tuple[Source, str]:
    """The file's content, and the suffix that tells its format."""
    if not path.exists() or path.is_dir():
        siblings = (
            [one.name for one in path.parent.iterdir() if one.is_file()] if path.parent.is_dir() else []
        )
        close = difflib.get_close_matches(path.name, siblings, 1)
        raise ValueError(
            f"There is no file {str(path)!r}." + "".join(f" Did you mean {name!r}?" for name in close)
        )
    # A pipe can be read only once.
    content: Source = path if path.is_file() else path.read_bytes()
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(io.BytesIO(read_source(content))) as archive:
            members = [
                name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))
            ]
            if len(members) != 1:
                raise ValueError(f"{path.name} holds {len(members)} files. Unpack the one with the table.")
            content, suffix = archive.read(members[0]), Path(members[0]).suffix.lower()
    elif module := {".gz": gzip, ".bz2": bz2, ".xz": lzma}.get(suffix):
        content, suffix = module.decompress(read_source(content)), Path(path.stem).suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(
            f"{path.name} is not in a format that fewest reads. Save it as CSV, Parquet or Excel."
        )
    if not read_source(content, 0, 1 << 16).strip():
        raise ValueError(f"{path.name} is empty.")
    return content, suffix


def _read_excel(content: bytes, request: Request) -> Table:
    own = replace(request, separator=",", encoding="utf-8")
    return read_delimited(sheet_as_csv(content, request), own, from_sheet=True)


def _read_numpy(content: bytes, request: Request) -> Table:
    """X, or a SciPy sparse matrix, with any `feature_names`. Each array with an entry a row is a column."""
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError:
        raise ValueError(
            "The file is not NumPy arrays of numbers or text. Pickled objects are not read."
        ) from None
    if {"format", "shape", "data"} <= set(arrays):
        matrix = sparse.load_npz(io.BytesIO(content))
        if hasattr(matrix, "check_format"):
            # Compiled code trusts the indices.
            matrix.check_format(full_check=True)
        matrix = sparse.csr_array(matrix)
        arrays = {
            name: one
            for name, one in arrays.items()
            if name not in ("data", "indices", "indptr", "row", "col", "shape")
        }
    else:
        tables = (
            [name for name in ("X", "x") if name in arrays]
            or [name for name, one in arrays.items() if one.ndim == 2]
            or list(arrays)
        )
        if len(tables) != 1:
            raise ValueError(f"The file holds the arrays {list(arrays)}. Name the features X.")
        matrix = arrays.pop(tables[0])
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"X must be a matrix of numbers, not of shape {matrix.shape} and type {matrix.dtype}."
        )
    names = arrays.pop("feature_names", np.empty(0)).astype(str).ravel().tolist()
    if len(names) not in (0, matrix.shape[1]):
        raise ValueError(f"The file has {len(names)} feature_names, for {matrix.shape[1]} columns.")
    if repeated := {name for name, count in Counter(names).items() if count > 1}:
        request.notify(f"Names that repeat, such as {min(repeated)!r}, have their column's number added.")
        names = [f"{name} ({index})" if name in repeated else name for index, name in enumerate(names)]
    columns = {
        name: one.ravel()
        for name, one in arrays.items()
        if one.shape in ((matrix.shape[0],), (matrix.shape[0], 1))
    }
    return _with_matrix(matrix, names, columns)


def _read_svmlight(content: bytes, request: Request) -> Table:
    from sklearn.datasets import load_svmlight_file

    # A guess at the first index could differ between two files, so the column xj is always index j.
    try:
        matrix, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"The file is not in the svmlight format, 'label index:value ...': {error}"
        ) from None
    return replace(_with_matrix(sparse.csr_array(matrix), [], {"y": y}), open_ended=True)


def _with_matrix(matrix: Any, names: list[str], arrays: dict[str, Any]) -> Table:
    columns = {
        name: pl.Series(one.astype(str) if one.dtype.kind == "S" else one) for name, one in arrays.items()
    }
    names = names or [f"x{index}" for index in range(matrix.shape[1])]
    return Table(columns, 1 + np.arange(matrix.shape[0]), [*columns, *names], matrix, names)


_READERS: dict[str, Callable[[bytes, Request], Table]] = {
    **dict.fromkeys(SUFFIXES, read_parquet),
    **dict.fromkeys(_EXCEL, _read_excel),
    **dict.fromkeys((".npz", ".npy"), _read_numpy),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), _read_svmlight),
}
