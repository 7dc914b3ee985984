"""What commands write: JSON, CSV, and the check that no output replaces an input."""

import json
import math
import sys
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewest._checks import optional
from fewest.documents import printable
from fewest.estimators.summary import selected_terms
from fewest.files.layout import NUMBER
from fewest.files.table import TEXT_TYPES
from fewest.writing import spare_data, write_text

_NOT_TEXT = (".bz2", ".gz", ".npz", ".ods", ".parquet", ".xls", ".xlsx", ".xz", ".zip")


def check_outputs(
    inputs: list[Path | None],
    *,
    table: Path | None = None,
    model: Path | None = None,
    page: Path | None = None,
) -> None:
    """Before any work, so that none is lost."""
    wanted = [path for path in (table, model, page) if path is not None]
    for path in wanted:
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(
                f"{str(path)!r} cannot be written: "
                f"{'it is a folder' if path.is_dir() else 'its folder does not exist'}."
            )
        if path.exists() and any(
            other is not None and other.exists() and path.samefile(other) for other in inputs
        ):
            raise ValueError(
                f"{str(path)!r} is an input, which an output must not replace. Choose another name."
            )
    for first, second in combinations(wanted, 2):
        if first.resolve() == second.resolve():
            raise ValueError(f"Two outputs would go to {str(first)!r}. Give each its own name.")
    for path in filter(None, (model, page)):
        spare_data(path)
    if table is not None and table.suffix.lower() in _NOT_TEXT:
        raise ValueError(f"Tables are written as text, so {table.name} should end in .csv or .tsv.")
    if page is not None:
        optional("matplotlib", "Matplotlib", "plots")


def print_json(value: Any) -> None:
    print(json.dumps(_strict(value), allow_nan=False, default=str))


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def describe_model(model: Any) -> dict[str, Any]:
    return describe_coefficients(model) | {"certificate": asdict(model.certificate_)}


def describe_coefficients(model: Any) -> dict[str, Any]:
    """A text column's entry in the coefficients maps each level to its own."""
    intercepts = np.ravel(model.intercept_).tolist()
    outputs: list[dict[int, Any]] = [{} for _ in intercepts]
    for term in selected_terms(model):
        for coefs, value in zip(outputs, term.coefs.tolist(), strict=True):
            if term.level is None:
                coefs[term.feature] = value
            else:
                coefs.setdefault(term.feature, {})[term.level] = value
    coefficients = [list(coefs.values()) for coefs in outputs]
    result = {
        "features": model.selected_features_.tolist(),
        "coefficients": coefficients[0] if len(outputs) == 1 else coefficients,
        "intercept": intercepts[0] if len(outputs) == 1 else intercepts,
    }
    return result | ({"classes": model.classes_.tolist()} if hasattr(model, "classes_") else {})


def write_csv(columns: list[tuple[str, Any]], path: Path | None) -> None:
    """To a file, or to standard output."""

    def as_text(text: str) -> str:
        # A spreadsheet would run such a cell as a formula.
        text = (
            "'" + text
            if text.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(text)
            else text
        )
        return text if path is not None else printable(text)

    fields = []
    for place, (_, values) in enumerate(columns):
        field = pl.Series(str(place), values)
        if field.dtype in TEXT_TYPES:
            labels = field.cast(pl.String).drop_nulls().unique().to_list()
            field = field.cast(pl.String).replace(labels, list(map(as_text, labels)))
        fields.append(field)
    header = pl.DataFrame([pl.Series(str(place), [as_text(name)]) for place, (name, _) in enumerate(columns)])
    separator = "\t" if path is not None and path.suffix.lower() == ".tsv" else ","
    text = "".join(
        part.write_csv(include_header=False, separator=separator) for part in (header, pl.DataFrame(fields))
    )
    if path is None:
        sys.stdout.write(text)
    else:
        write_text(path, text)
