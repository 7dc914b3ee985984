"""From a file and the roles of its columns to the arguments of a fit."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fewest._arrays import Array
from fewest.cli.options import Reading, Roles
from fewest.files import Request, Table, match_name, read_file
from fewest.files.table import TEXT_TYPES, list_names
from fewest.tables import Named
from fewest.tables.lazy import Scan
from fewest.tables.levels import is_identifier, refuse_stray_words

Notify = Callable[[str], None]
_GAP_LABELS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "?", "."]


class Inputs(NamedTuple):
    X: Any
    features: list[str]
    #: The names of all the file's columns, and of the targets.
    names: list[str]
    targets: list[str]
    y: Any
    #: `sample_weight`, `offset` and `row_groups`, where given.
    extras: dict[str, Any]
    n_rows: int


def make_request(reading: Reading, notify: Notify, **wishes: Any) -> Request:
    separator = "\t" if reading.separator in ("tab", "\\t") else reading.separator
    if separator is not None and len(separator.encode()) != 1:
        raise ValueError(f"--separator must be one character, or 'tab', got {separator!r}.")
    return Request(
        notify, gaps=reading.missing or (), decimal=reading.decimal, date_order=reading.dates,
        encoding=reading.encoding, separator=separator, sheet=reading.sheet, **wishes,
    )  # fmt: skip


def loose_names(given: list[str] | None) -> list[str]:
    """All that an option may name, before the file's names are known."""
    return [part for item in given or [] for part in (item, *item.split(","))]


def find_columns(given: list[str] | None, names: list[str]) -> list[str]:
    """A comma parts names, unless it is within one."""
    known = set(names)
    parts = (
        part
        for item in given or []
        for part in ([item] if item in known else item.split(","))
        if part.strip()
    )
    return list(dict.fromkeys(match_name(part, known if part in known else names) for part in parts))


def read_inputs(
    path: Path,
    roles: Roles,
    reading: Reading,
    notify: Notify,
    *,
    supervised: bool = True,
    spread: bool = False,
) -> Inputs:
    request = make_request(
        reading,
        notify,
        landmarks=(roles.target or [])[:1],
        skip=loose_names(roles.drop),
        text=[*loose_names(roles.categorical), *filter(None, [roles.row_groups])],
        may_stream=True,
        spread=spread,
    )
    table = read_file(path, request)
    if supervised and not roles.target and "y" not in (table.columns if table.matrix is not None else ()):
        raise ValueError(f"Name the column to predict with --target. The first are {table.names[:8]}.")
    targets = find_columns(roles.target or ["y"], table.names) if supervised else []
    optional = {
        "event": roles.event,
        "sample_weight": roles.weights,
        "offset": roles.offset,
        "row_groups": roles.row_groups,
    }
    special = {role: match_name(name, table.names) for role, name in optional.items() if name is not None}
    dropped, kept = find_columns(roles.drop, table.names), find_columns(roles.keep, table.names)
    declared, taken = find_columns(roles.categorical, table.names), [*targets, *special.values()]
    if twice := [name for name, count in Counter([*taken, *dropped, *kept]).items() if count > 1]:
        raise ValueError(f"Column {twice[0]!r} is given two roles. Name it in one option only.")
    if table.matrix is not None and declared:
        raise ValueError("--categorical needs a table of columns, which NPZ and svmlight files are not.")
    outcome = [*targets, *filter(None, [special.pop("event", None)])]
    _drop_unlabelled(table, outcome, declared, notify)
    extras = {
        role: complete_column(table, name, numeric=role != "row_groups") for role, name in special.items()
    }
    if "sample_weight" in extras and (negative := extras["sample_weight"] < 0).any():
        raise table.fault(special["sample_weight"], negative, ", but a weight cannot be negative.")
    unwanted = {*taken, *dropped}
    if table.matrix is None:
        features = _usable(
            table,
            [name for name in table.types if name not in unwanted],
            {*kept, *declared},
            notify,
            text=supervised,
        )
    else:
        features = [name for name in table.matrix_names if name not in unwanted]
    if not features:
        raise ValueError(
            f"{path.name} has no column {'beside the target' if supervised else 'of numbers'} to use."
        )
    X: Any
    if table.scan is not None:
        places = {name: place for place, name in enumerate(table.types)}
        X = Scan(table.scan, table.rows - 1, spread=spread).take([places[name] for name in features])
    else:
        X = table.frame(features) if table.matrix is None else Named(table.from_matrix(features), features)
    if isinstance(X, Named) and X.matrix.dtype.kind == "f" and np.isnan(X.matrix.sum()):
        notify("Gaps are filled with the column's mean.")
    return Inputs(
        X,
        features,
        table.names,
        targets,
        _read_outcome(table, outcome, survival=roles.event is not None),
        extras,
        len(table.rows),
    )


def complete_column(table: Table, name: str, *, numeric: bool = True) -> Array:
    column = table.column(name)
    if column.has_nulls():
        raise table.fault(name, column.is_null(), ", and its gaps cannot be filled.")
    if numeric and not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise table.fault(name, column.is_not_null(), ", but must hold numbers.")
    return (
        column.cast(pl.Float64)
        if numeric
        else column.rank("dense")
        if column.dtype not in TEXT_TYPES
        else column.cast(pl.String).rank("dense")
    ).to_numpy()


def report_gaps(table: Table, names: list[str], notify: Notify) -> None:
    if gapped := [f"{name} ({count:,})" for name in names if (count := table.columns[name].null_count())]:
        notify(
            f"Gaps are filled with the training rows' mean, or most frequent level, in {list_names(gapped)}."
        )


def _drop_unlabelled(table: Table, outcome: list[str], declared: list[str], notify: Notify) -> None:
    for name in outcome:
        column = table.column(name)
        may_hide_gaps = column.dtype in TEXT_TYPES and name not in declared
        if may_hide_gaps and (doubtful := column.cast(pl.String).is_in(_GAP_LABELS).fill_null(False)).any():
            advice = (
                ". If that is a gap, give --missing with it. If it is a class, give --categorical with "
                "the column."
            )
            raise table.fault(name, doubtful, advice)
        if (count := column.null_count()) == len(column):
            raise ValueError(f"Column {name!r} has no values.")
        if count:
            notify(
                f"{count:,} row{'s' * (count > 1)} with no {name!r} {'are' if count > 1 else 'is'} dropped."
            )
            table.keep_rows(column.is_not_null().to_numpy())


def _usable(table: Table, names: list[str], named: set[str], notify: Notify, *, text: bool) -> list[str]:
    """Without the columns that are empty or look like identifiers, unless the caller `named` them."""
    aside: dict[str, list[str]] = {"as empty": [], "as identifiers": [], "as text": []}
    usable, levels, types = [], [], table.types
    for name in names:
        if table.scan is not None and types[name].base_type() not in TEXT_TYPES:
            usable.append(name)
            continue
        column = table.read(name)
        n_known, is_text = len(column) - column.null_count(), column.dtype.base_type() in TEXT_TYPES
        # Only Parquet leaves text unchecked.
        if column.dtype == pl.String and name not in named:
            refuse_stray_words(dict(column.drop_nulls().alias("label").value_counts().iter_rows()), name)
        n_levels = column.drop_nulls().n_unique() if is_text else 0
        if name not in named and (
            not n_known or (is_text and (not text or is_identifier(n_levels, n_known)))
        ):
            aside["as empty" if not n_known else "as identifiers" if text else "as text"].append(name)
            continue
        usable.append(name)
        levels += [f"{name} ({n_levels})"] * is_text
    for reason, found in aside.items():
        if found:
            notify(f"Set aside {reason}: {list_names(found, 12)}.")
    if levels:
        notify(f"Each text column counts as one feature, with its levels: {list_names(levels)}.")
    if table.scan is None:
        report_gaps(table, usable, notify)
    else:
        notify(
            "The data are read a block at a time. Any gaps are filled with the training rows' mean, or "
            "most frequent level."
        )
    return usable


def _read_outcome(table: Table, names: list[str], *, survival: bool) -> Any:
    if not names:
        return None
    if survival:
        if len(names) > 2:
            raise ValueError("--event goes with one --target, the time.")
        events = table.columns[names[1]]
        if events.dtype in TEXT_TYPES and set(events.cast(pl.String).str.to_lowercase().unique()) <= {
            "yes",
            "no",
        }:
            table.columns[names[1]] = events.cast(pl.String).str.to_lowercase() == "yes"
        if (odd := ~np.isin(complete_column(table, names[1]), (0, 1))).any():
            raise table.fault(names[1], odd, ", but an event is 1 or 0, true or false, or yes or no.")
    if len(names) > 1:
        columns = {name: complete_column(table, name) for name in names}
        return np.column_stack(list(columns.values())) if survival else pl.DataFrame(columns)
    column = table.columns[names[0]]
    if column.dtype in TEXT_TYPES or column.dtype == pl.Boolean:
        return column.to_numpy() if column.dtype == pl.Boolean else column.cast(pl.String).to_numpy()
    values = complete_column(table, names[0])
    return values.astype(np.int64) if np.abs(values).max() < 2**53 and not (values % 1).any() else values
