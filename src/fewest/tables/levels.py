"""The levels of a text column, and the columns that only look categorical."""

import re
from decimal import Decimal

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.tables.frames import Column, label_of

_MOST_LEVELS = 5000
# Whole numbers written as text are taken for codes if there are no more than this.
_MOST_CODES = 50
_ADVICE = "Convert it to numbers, or to a categorical type if these are levels."
_NUMERAL = re.compile(r"\s*[-+−]?[$€£]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?\s*")


def is_identifier(n_levels: int, n_rows: int) -> bool:
    """Whether levels are so many that they would fit the rows one by one."""
    return n_levels > max(n_rows / 2, 10) or n_levels == n_rows > 4 or n_levels > _MOST_LEVELS


def is_mostly_numbers(rows: tuple[float, float], distinct: tuple[int, int]) -> bool:
    """Each pair counts a column's numbers, and then its words."""
    return rows[0] >= rows[1] or distinct[0] > max(distinct[1], 4)


def learn_levels(column: Column, name: str, counts: Floats) -> list[str]:
    """The levels with weight: first the most frequent, which is the reference, and then the others in
    order.
    """
    known = (column.values >= 0) & (counts > 0)
    totals: dict[str, float] = {}
    weights = np.bincount(column.values[known], counts[known], len(column.labels))
    for label, weight in zip(column.labels, weights.tolist(), strict=True):
        if weight:
            totals[label] = totals.get(label, 0.0) + weight
    if not column.declared:
        _refuse_numerals(totals, name)
    if is_identifier(len(totals), int(known.sum())):
        raise ValueError(
            f"Column {name!r} has {len(totals):,} levels in {known.sum():,} rows, so it looks like an "
            "identifier and "
            f"would fit any y. Leave it out, or merge its levels, to at most {_MOST_LEVELS:,} and half "
            "the rows."
        )
    reference = min(totals, key=lambda level: (-totals[level], level), default="")
    return sorted(totals, key=lambda level: (level != reference, level))


def add_levels(column: Column, known: list[str], name: str) -> list[str]:
    """The known levels, and then the column's others in order."""
    unseen = np.unique(column.values[place_levels(column, known) == -2])
    if len(levels := known + sorted({column.labels[index] for index in unseen})) > _MOST_LEVELS:
        raise ValueError(
            f"Column {name!r} has reached {len(levels):,} levels, past the limit of {_MOST_LEVELS:,}."
        )
    return levels


def refuse_stray_words(totals: dict[str, float], name: str) -> None:
    """`totals` has the weight of each label."""
    words = [label for label in totals if not _NUMERAL.fullmatch(label)]
    in_words = sum(map(totals.__getitem__, words))
    if words and is_mostly_numbers(
        (sum(totals.values()) - in_words, in_words), (len(totals) - len(words), len(words))
    ):
        raise ValueError(f"Column {name!r} holds numbers as text, and also {min(words)!r}. {_ADVICE}")


def _refuse_numerals(totals: dict[str, float], name: str) -> None:
    refuse_stray_words(totals, name)
    are_codes = len(totals) <= _MOST_CODES and all(label.strip("+- ").isdigit() for label in totals)
    if not are_codes and all(map(_NUMERAL.fullmatch, totals)):
        raise ValueError(f"Column {name!r} holds numbers as text, such as {max(totals)!r}. {_ADVICE}")


def as_text(column: Column) -> Column:
    """Numbers as the levels that they name."""
    if column.kind == "text":
        return column
    values, codes = np.unique(column.values, return_inverse=True)
    return Column("text", np.where(np.isnan(column.values), -1, codes), list(map(label_of, values.tolist())))


def place_levels(column: Column, levels: list[str]) -> Indices:
    """Each row's place among the levels, with −1 for a gap and −2 for any other label."""
    places = {level: place for place, level in enumerate(levels)}
    by_value = {_value_of(level): place for level, place in places.items()}
    by_value = by_value if len(by_value) == len(places) else {}
    found = [places.get(label, by_value.get(_value_of(label), -2)) for label in column.labels]
    return np.array([*found, -1], dtype=np.intp)[column.values]


def _value_of(label: str) -> Decimal | str:
    """A number is the same level however it is written, and booleans may arrive as numbers."""
    label = {"false": "0", "true": "1"}.get(label.lower(), label)
    return Decimal(label) if re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", label) else label
