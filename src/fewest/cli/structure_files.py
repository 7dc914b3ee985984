"""Groups, graphs, trees and matrices in small files."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from fewest.cli.inputs import Inputs, Notify, complete_column
from fewest.files import Request, match_name, read_cells, read_file
from fewest.files.layout import NUMBER
from fewest.files.table import plain


def read_pairs(
    path: Path, notify: Notify, is_known: Callable[[str], bool], *, labelled: bool = False
) -> list[list[str]]:
    """The rows below any title and header. A header holds nothing that is known, and if `labelled`, no
    label.
    """
    rows = read_cells(path, Request(notify))
    first = next((place for place, row in enumerate(rows) if is_known(row[0])), len(rows))
    labels = {row[1] for row in rows[first:] if len(row) > 1}
    while (
        first
        and len(above := rows[first - 1]) > 1
        and (above[1] in labels if labelled else is_known(above[1]))
    ):
        first -= 1
    if first == len(rows) or max(len(row) for row in rows[first:]) < 2:
        raise ValueError(
            f"{path.name} must have rows of two or more fields, of which the first names a feature."
        )
    if first:
        notify(f"The header of {path.name} is {rows[first - 1][:3]}.")
    return [[*row, ""] for row in rows[first:]]


def read_weight(path: Path, row: list[str]) -> float:
    text = row[2].replace(",", ".") if len(row) > 2 and row[2] else "1"
    if not NUMBER.fullmatch(text):
        raise ValueError(
            f"{path.name} gives the edge {row[0]!r}, {row[1]!r} the weight {row[2]!r}, which is not a number."
        )
    return float(text)


def _named_in(path: Path, name: str, names: Collection[str]) -> str:
    try:
        return match_name(name, names)
    except ValueError as error:
        raise ValueError(f"{path.name} does not fit the data. {error}") from None


class Structures:
    """A file may name columns that are not among the features, and they are passed over."""

    def __init__(self, inputs: Inputs, notify: Notify) -> None:
        self.features, self.notify, self.order = set(inputs.features), notify, inputs.features
        self.names: Collection[str] = dict.fromkeys(inputs.names)

    def groups(self, path: Path) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for feature, group, *_ in self._rows(path, labelled=True):
            if group and (name := self._find(path, feature)) in self.features:
                groups.setdefault(group, []).append(name)
        return groups

    def graph(self, path: Path) -> list[tuple[str, str, float]]:
        edges = [
            (self._find(path, row[0]), self._find(path, row[1]), read_weight(path, row))
            for row in self._rows(path)
        ]
        return [edge for edge in edges if edge[0] in self.features and edge[1] in self.features]

    def tree(self, path: Path) -> dict[str, str]:
        links = [
            (self._find(path, child), self._find(path, parent))
            for child, parent, *_ in self._rows(path)
            if parent not in ("", "-1", "NA", "None") or parent in self.names
        ]
        if twice := [
            child for child, count in Counter(child for child, _ in set(links)).items() if count > 1
        ]:
            raise ValueError(
                f"{path.name} gives {twice[0]!r} two parents. Each row is a feature and then its parent."
            )
        return {child: parent for child, parent in links if {child, parent} <= self.features}

    def matrix(self, path: Path) -> Any:
        table = read_file(path, Request(self.notify))
        if table.matrix is not None:
            return table.matrix
        matrix, places = (
            np.zeros((len(table.rows), len(self.order))),
            {name: place for place, name in enumerate(self.order)},
        )
        passed = np.zeros(len(matrix), dtype=bool)
        for name in table.columns:
            values = complete_column(table, name)
            if (own := self._find(path, name)) in places:
                matrix[:, places[own]] = values
            else:
                passed |= values != 0
        return matrix[~passed]

    def _rows(self, path: Path, *, labelled: bool = False) -> list[list[str]]:
        known = set(map(plain, self.names))
        return read_pairs(path, self.notify, lambda name: plain(name) in known, labelled=labelled)

    def _find(self, path: Path, name: str) -> str:
        return _named_in(path, name, self.names)
