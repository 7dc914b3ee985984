"""`fewest denoise`."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewest._arrays import Floats
from fewest.cli.console import say
from fewest.cli.inputs import complete_column, find_columns, loose_names, make_request
from fewest.cli.options import Reading
from fewest.cli.outputs import check_outputs, print_json, write_csv
from fewest.cli.structure_files import read_pairs, read_weight
from fewest.denoising import choose_alpha, denoise
from fewest.files import Table, match_name, read_file
from fewest.structures import Graph
from fewest.writing import write_bytes


def run_denoise(
    path: Path, wanted: list[str] | None, alpha: float | None, by: str | None, edges: Path | None,
    reading: Reading, out: Path | None, *, grid: bool, as_json: bool,
) -> None:  # fmt: skip
    if grid + (by is not None) + (edges is not None) > 1:
        raise ValueError("Give only one of --grid, --by and --graph.")
    check_outputs([path, edges], table=out)
    labels = [by] if by is not None else []
    request = make_request(
        reading, say, landmarks=labels, only=[*loose_names(wanted), *labels] if wanted else None, text=labels
    )
    table = read_file(path, request)
    by = None if by is None else match_name(by, table.names)
    numeric = table.matrix_names or [
        name for name, column in table.columns.items() if column.dtype.is_numeric()
    ]
    names = find_columns(wanted, table.names) or numeric
    if not names or (not wanted and not grid and len(names) > 1):
        raise ValueError(
            f"{path.name} has {len(names)} columns of numbers, {names[:6]}. Choose with --column, or "
            "give --grid for an image."
        )
    values = np.column_stack([_signal(table, name) for name in names])
    if gaps := int(np.isnan(values).sum()):
        say(f"{gaps:,} gap{'s are' if gaps > 1 else ' is'} filled from the neighbours.")
    graph = (
        _read_graph(edges, len(values)) if edges is not None else None if by is None else _chains(table, by)
    )
    signals, results, alphas = [values] if grid else list(values.T), [], []
    for name, signal in zip(["the image"] if grid else map(repr, names), signals, strict=True):
        alphas.append(choose_alpha(signal, graph) if alpha is None else alpha)
        if alpha is None:
            say(f"BIC chose alpha = {alphas[-1]:.6g} for {name}.")
        results.append(denoise(signal, alphas[-1], graph=graph))
    result = np.column_stack(results)
    shaped = result[:, 0] if len(names) == 1 else result
    if out is not None and out.suffix.lower() == ".npy":
        np.save(content := io.BytesIO(), shaped)
        write_bytes(out, content.getvalue())
    elif out is not None or not as_json:
        write_csv(
            [*([] if by is None else [(by, table.columns[by])]), *zip(names, result.T, strict=True)], out
        )
    if as_json:
        print_json(
            {
                "columns": names,
                "alpha": alphas[0] if len(alphas) == 1 else alphas,
                "denoised": shaped.tolist(),
            }
        )


def _signal(table: Table, name: str) -> Floats:
    column = table.column(name)
    if not column.dtype.is_numeric():
        raise table.fault(name, column.is_not_null(), ", but must hold numbers.")
    return column.cast(pl.Float64).to_numpy()


def _chains(table: Table, by: str) -> Graph:
    labels = complete_column(table, by, numeric=False)
    order = labels.argsort(kind="stable")
    joined = labels[order[1:]] == labels[order[:-1]]
    return Graph.merge(len(labels), order[:-1][joined], order[1:][joined], np.ones(joined.sum()))


def _read_graph(path: Path, size: int) -> Graph:
    edges: list[Any] = []
    for row in read_pairs(path, say, str.isdigit):
        if not all(end.isdigit() and int(end) < size for end in row[:2]):
            raise ValueError(
                f"{path.name} joins {row[0]!r} and {row[1]!r}, but the rows are numbered from 0 to "
                f"{size - 1}."
            )
        edges.append((int(row[0]), int(row[1]), read_weight(path, row)))
    return Graph.merge(size, *map(np.array, zip(*edges, strict=True)))
