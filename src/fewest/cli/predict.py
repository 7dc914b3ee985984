"""`fewest predict`."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fewest.cli.console import say
from fewest.cli.inputs import complete_column, make_request, matrix_columns, report_gaps
from fewest.cli.options import Reading
from fewest.cli.outputs import check_outputs, print_json, write_csv
from fewest.files import Table, match_name, read_file
from fewest.files.layout import NUMBER
from fewest.files.table import plain
from fewest.selection.refitting import chosen_model
from fewest.storage import load
from fewest.tables import Named
from fewest.tables.frames import label_of


def run_predict(
    saved: Path,
    path: Path,
    identifier: str | None,
    offset: str | None,
    reading: Reading,
    out: Path | None,
    *,
    as_json: bool,
) -> None:
    check_outputs([out], [saved, path])
    if not saved.is_file():
        raise ValueError(f"There is no file {str(saved)!r}. The model comes first, and then the data.")
    whole = chosen_model(load(saved))
    if not hasattr(whole, "coef_"):
        raise ValueError(f"{saved.name} holds a graph, which predicts nothing.")
    if whole._has_offset and offset is None:
        raise ValueError("The model was fitted with an offset, so give --offset COLUMN.")
    model = _on_own_columns(whole)
    names, levels = model._encoding.names, model._encoding.levels
    others = [name for name in (identifier, offset) if name is not None]
    text = [names[index] for index in levels] + (
        [identifier] if identifier and identifier not in names else []
    )
    by_name = whole._encoding.names is not None
    request = make_request(
        reading, say, landmarks=names[:3] * by_name, only=[*names, *others] if by_name else None, text=text
    )
    table = read_file(path, request)
    ids, offsets = (None if name is None else match_name(name, table.names) for name in (identifier, offset))
    if not by_name and table.matrix is None:
        columns = [name for name in table.names if name not in (ids, offsets)]
        if not set(names) <= set(columns):
            if len(columns) != whole.n_features_in_:
                raise ValueError(
                    f"The model has no column names, so {path.name} needs its {whole.n_features_in_} "
                    f"columns in order, but has {len(columns)}."
                )
            names = [columns[index] for index in whole.support_.nonzero()[0]] or columns[:1]
    X, shift = _gather(table, names, model), None if offsets is None else complete_column(table, offsets)
    predicted = model.predict(X, shift)
    chances = model.predict_proba(X, shift) if hasattr(model, "predict_proba") else None
    predicted = np.array(predicted.tolist()) if predicted.dtype == object else predicted
    results: list[tuple[str, Any]] = [] if ids is None else [(ids, table.columns[ids])]
    results += (
        [("prediction", predicted)]
        if predicted.ndim == 1
        else [(f"prediction {index}", own) for index, own in enumerate(predicted.T)]
    )
    results += (
        []
        if chances is None
        else [
            (f"probability of {label}", own)
            for label, own in zip(model.classes_.tolist(), chances.T, strict=True)
        ]
    )
    if out is not None or not as_json:
        write_csv(results, out)
    if as_json:
        extra = (
            {} if chances is None else {"classes": model.classes_.tolist(), "probabilities": chances.tolist()}
        )
        print_json(
            {"predictions": predicted.tolist()}
            | extra
            | ({} if ids is None else {"ids": table.columns[ids].to_list()})
        )


def _on_own_columns(whole: Any) -> Any:
    """The same model, for a table of only its selected columns, or if it has none, the first."""
    model, chosen = (
        copy(whole),
        whole.support_.nonzero()[0] if whole.support_.any() else np.zeros(1, dtype=np.intp),
    )
    model.coef_ = whole.coef_[..., whole._encoding.columns.spread(chosen)]
    model._name_columns(whole._encoding.take(chosen))
    return model


def _gather(table: Table, names: list[str], model: Any) -> Any:
    """The file's columns of these names, under the model's names and with its spelling of levels."""
    encoding = model._encoding
    if table.open_ended and (
        absent := [
            name
            for name in names
            if name not in set(table.matrix_names) and name[:1] == "x" and name[1:].isdigit()
        ]
    ):
        table.matrix = sparse.hstack([table.matrix, sparse.csr_array((len(table.rows), len(absent)))], "csr")
        table.matrix_names = [*table.matrix_names, *absent]
    present = dict.fromkeys(table.names if table.matrix is None else table.matrix_names)
    try:
        found = [match_name(name, present) for name in names]
    except ValueError as error:
        raise ValueError(f"The data lack a column that the model needs. {error}") from None
    if table.matrix is not None:
        return Named(matrix_columns(table, found), encoding.names)
    for name in found:
        if encoding.fills is None and table.columns[name].has_nulls():
            raise table.fault(
                name, table.columns[name].is_null(), ", and the model was not fitted to fill gaps."
            )
    report_gaps(table, found, say)
    columns = [table.columns[name].alias(own) for name, own in zip(found, encoding.names, strict=True)]
    for index, levels in encoding.levels.items():
        cells, spellings = columns[index].cast(pl.String), {plain(level): level for level in levels}
        strange = set(cells.drop_nulls().unique()) - set(levels)
        keys = {
            label: label_of(float(label)) if NUMBER.fullmatch(label) else plain(label) for label in strange
        }
        known = {
            label: spellings[key]
            for label, key in keys.items()
            if key in spellings and len(spellings) == len(levels)
        }
        columns[index] = cells.replace(known) if known else cells
    return pl.DataFrame(columns)
