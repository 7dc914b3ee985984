"""Which rows each resample holds out, and which rows err together."""

import math
from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import Indices
from fewest._checks import whole_number
from fewest.estimators.base import Data
from fewest.problem import Rows
from fewest.selection.folds import groups_of, split_rows, strata_of
from fewest.tables import dates_of

_FOLDS = 10
# The folds are drawn again until about this many rows have been held out, or this often.
_ENOUGH_ROWS = 300
_MOST_ROUNDS = 3
_LEAST_ROWS = 4


class Plan(NamedTuple):
    #: The training and the test rows of each resample. All have weight.
    splits: list[tuple[Indices, Indices]]
    #: A label for each row. Rows with different labels are taken to be independent.
    units: Indices
    description: str


def plan_splits(cv: Any, data: Data, rows: Rows | None, seed: int) -> Plan:
    used, groups = data.counts.nonzero()[0], groups_of(data)
    units = np.arange(len(data.counts)) if groups is None else groups
    if len(used) < _LEAST_ROWS:
        raise ValueError(f"assess needs at least {_LEAST_ROWS} rows with weight, but has {len(used)}.")
    if cv is None and groups is None and (dates := dates_of(data.source)) is not None:
        if dates.isna().any():
            raise ValueError("X's index has a missing date, so its rows have no order. Give cv.")
        units = dates.factorize(sort=True)[0]
        splits = _forward(units, used)
        description = "each tested on later dates than it was fitted to"
    elif cv is None or isinstance(cv, int | np.integer):
        n_folds = min(_FOLDS, len(np.unique(units[used]))) if cv is None else whole_number("cv", cv, 2)
        n_rounds = min(_MOST_ROUNDS, math.ceil(_ENOUGH_ROWS / len(used))) if cv is None else 1
        splits = _shuffled(units, used, strata_of(rows), n_folds, n_rounds, np.random.default_rng(seed))
        description = f"in {n_folds} random folds" + " of whole groups" * (groups is not None)
    else:
        splits = [
            (train[data.counts[train] > 0], test[data.counts[test] > 0])
            for train, test in split_rows(cv, data, rows)
        ]
        description = "from the splits in cv"
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            "cv has a split that tests rows that it also trains on, which would flatter the model."
        )
    tested = np.unique(units[np.concatenate([test for _, test in splits])])
    if len(tested) < 2:
        raise ValueError("cv holds out only one row, group or date, and an interval needs two.")
    if groups is None and all(
        len(train) and units[train].max() < units[test].min() for train, test in splits
    ):
        # Errors that are close in time are alike, so only runs of rows count as independent.
        units = tested.searchsorted(units) * max(2, round(len(tested) ** 0.5)) // len(tested)
    return Plan(splits, units, description)


def _shuffled(
    units: Indices,
    used: Indices,
    strata: Indices | None,
    n_folds: int,
    n_rounds: int,
    rng: np.random.Generator,
) -> list[tuple[Indices, Indices]]:
    """Deal whole units to the folds, one class after another, so that each fold gets its share."""
    labels, members = np.unique(units[used], return_inverse=True)
    if not 2 <= n_folds <= len(labels):
        raise ValueError(f"{max(n_folds, 2)} folds need as many rows or groups, but there are {len(labels)}.")
    kinds = np.zeros(len(labels), dtype=np.intp)
    if strata is not None:
        # A group goes by the rarest class in it.
        np.maximum.at(kinds, members, (-np.bincount(strata[used])).argsort().argsort()[strata[used]])
    splits = []
    for _ in range(1 if n_folds == len(labels) else n_rounds):
        folds = np.lexsort((rng.random(len(labels)), kinds)).argsort()[members] % n_folds
        splits += [(used[folds != fold], used[folds == fold]) for fold in range(n_folds)]
    return splits


def _forward(dates: Indices, used: Indices) -> list[tuple[Indices, Indices]]:
    """Test each part of the later half of the dates, after training on all that came before it."""
    distinct = np.unique(dates[used])
    if len(distinct) < _LEAST_ROWS:
        raise ValueError(f"X's index has only {len(distinct)} dates, too few to test on later ones. Give cv.")
    later = distinct[len(distinct) // 2 :]
    return [
        (used[dates[used] < part[0]], used[np.isin(dates[used], part)])
        for part in np.array_split(later, min(_FOLDS, len(later)))
    ]
