"""`fewest predict`."""

from collections import Counter
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fewest.cli.console import say
from fewest.cli.inputs import complete_column, make_request, report_gaps
from fewest.cli.options import Reading
from fewest.cli.outputs import check_outputs, print_json, write_csv
from fewest.files import Table, match_name, read_file
from fewest.files.table import plain, plain_level
from fewest.selection.refitting import chosen_model
from fewest.storage import load
from fewest.tables import Named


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
    check_outputs([saved, path], table=out)
    if not saved.is_file():
        raise ValueError(f"There is no file {str(saved)!r}. The model comes first, and then the data.")
    whole = chosen_model(load(saved))
    if not hasattr(whole, "coef_"):
        raise ValueError(f"{saved.name} holds a graph, which predicts nothing.")
    if whole._has_offset and offset is None:
        raise ValueError("The model was fitted with an offset, so give --offset COLUMN.")
    model = _on_own_columns(whole)
    names, by_name = model._encoding.names, whole._encoding.names is not None
    others = [name for name in (identifier, offset) if name is not None]
    text = [names[index] for index in model._encoding.levels]
    # An identifier is copied as it is written, unless the model needs its values.
    text += [identifier] if identifier and plain(identifier) not in map(plain, names) else []
    only = [*names, *others] if by_name else None
    table = read_file(path, make_request(reading, say, landmarks=names[:3] * by_name, only=only, text=text))
    ids, offsets = (None if name is None else match_name(name, table.names) for name in (identifier, offset))
    columns = [name for name in table.names if name not in (ids, offsets)]
    if not by_name and table.matrix is None and not set(names) <= set(table.names):
        if len(columns) != whole.n_features_in_:
            raise ValueError(
                f"The model has no column names, so {path.name} needs its {whole.n_features_in_} "
                f"columns in order, but has {len(columns)}."
            )
        names = [columns[index] for index in whole.support_.nonzero()[0]] or columns[:1]
    X, shift = _gather(table, names, model), None if offsets is None else complete_column(table, offsets)
    labels = [] if ids is None else [(ids, table.column(ids))]
    predicted = model.predict(X, shift)
    record = {"predictions": predicted} | ({"ids": labels[0][1]} if labels else {})
    if predicted.ndim == 1:
        results = [("prediction", np.array(predicted.tolist()) if predicted.dtype == object else predicted)]
    else:
        results = [
            (f"prediction of {name}", own)
            for name, own in zip(model._name_outputs(), predicted.T, strict=True)
        ]
    if hasattr(model, "predict_proba"):
        record |= {"classes": model.classes_, "probabilities": (chances := model.predict_proba(X, shift))}
        results += zip(
            (f"probability of {label}" for label in model.classes_.tolist()), chances.T, strict=True
        )
    if out is not None or not as_json:
        write_csv([*labels, *results], out)
    if as_json:
        print_json({key: np.asarray(values).tolist() for key, values in record.items()})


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
    present = dict.fromkeys(table.names if table.matrix is None else table.matrix_names)
    absent = [name for name in names if name not in present and name[:1] == "x" and name[1:].isdigit()]
    if table.open_ended and absent:
        table.matrix = sparse.hstack([table.matrix, sparse.csr_array((len(table.rows), len(absent)))], "csr")
        table.matrix_names = [*table.matrix_names, *absent]
        present |= dict.fromkeys(absent)
    try:
        found = [match_name(name, present) for name in names]
    except ValueError as error:
        raise ValueError(f"The data lack a column that the model needs. {error}") from None
    if table.matrix is not None:
        return Named(table.from_matrix(found), encoding.names)
    for name in found:
        if encoding.fills is None and table.columns[name].has_nulls():
            raise table.fault(
                name, table.columns[name].is_null(), ", and the model was not fitted to fill gaps."
            )
    report_gaps(table, found, say)
    columns = [table.columns[name].alias(own) for name, own in zip(found, encoding.names, strict=True)]
    for index, levels in encoding.levels.items():
        columns[index] = _respelt(columns[index].cast(pl.String), levels)
    return pl.DataFrame(columns)


def _respelt(cells: pl.Series, levels: list[str]) -> pl.Series:
    """With the slips and the marks of gaps that a fit would have cleaned."""
    spellings: dict[str, str | None] = {"na": None} | {plain_level(level): level for level in levels}
    ambiguous = {word for word, count in Counter(map(plain_level, levels)).items() if count > 1}
    words = {label: plain_level(label) for label in set(cells.drop_nulls().unique()) - set(levels)}
    clear = spellings.keys() - ambiguous
    known = {label: spellings[word] for label, word in words.items() if word in clear}
    return cells.replace(known) if known else cells
