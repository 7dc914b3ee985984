"""Which rows each resample holds out, and which rows err together."""

import math
from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import Indices
from fewest._checks import whole_number
from fewest.estimators.data import Data
from fewest.problem import Rows
from fewest.selection.folds import groups_of, is_exchangeable, split_rows, strata_of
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
    #: Whether every split tests later rows than it trains on. The units are then runs, in order.
    ordered: bool
    description: str


def plan_splits(cv: Any, data: Data, rows: Rows | None, seed: int | None, inner: Any = None) -> Plan:
    """`inner` is a selector's own cv, which shows what its caller knows of the rows."""
    used, groups, dates = data.counts.nonzero()[0], groups_of(data), dates_of(data.source)
    units = np.arange(len(data.counts)) if groups is None else groups
    if len(used) < _LEAST_ROWS:
        raise ValueError(f"assess needs at least {_LEAST_ROWS} rows with weight, but has {len(used)}.")
    if dates is not None and dates.isna().any():
        raise ValueError(
            "X's index has a missing date, so its rows have no order. Mend it, or drop the index."
        )
    in_time = dates is not None or type(inner).__name__ == "TimeSeriesSplit"
    if groups is None and dates is not None:
        units = dates.factorize(sort=True)[0]
    if not (cv is None or isinstance(cv, int | np.integer)):
        splits = [
            (train[data.counts[train] > 0], test[data.counts[test] > 0])
            for train, test in split_rows(cv, data, rows)
        ]
        description = "from the splits in cv"
    elif groups is None and in_time:
        splits = _forward(units, used, _FOLDS if cv is None else whole_number("cv", cv, 2))
        description = "each tested on later rows than it was fitted to"
    elif in_time and cv is None:
        raise ValueError(
            "The rows are both grouped and ordered in time. To judge later times, leave out row_groups. "
            "To judge new groups at the same times, give a number of folds as cv."
        )
    elif groups is None and not is_exchangeable(inner):
        raise ValueError(
            "The selector's own cv suggests that rows are grouped or ordered. Give assess row_groups, "
            "or such a cv too."
        )
    else:
        n_folds = min(_FOLDS, len(np.unique(units[used]))) if cv is None else whole_number("cv", cv, 2)
        n_rounds = min(_MOST_ROUNDS, math.ceil(_ENOUGH_ROWS / len(used))) if cv is None else 1
        splits = _shuffled(units, used, strata_of(rows), n_folds, n_rounds, np.random.default_rng(seed))
        description = (
            f"in {n_folds} random folds"
            + " of whole groups" * (groups is not None)
            + ", at the same times" * in_time
        )
    if any(not len(train) or np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv has a split with no training rows, or that tests rows that it also trains on.")
    tested = np.unique(units[np.concatenate([test for _, test in splits])])
    if len(tested) < 2:
        raise ValueError("cv holds out only one row, group or date, and an interval needs two.")
    if ordered := groups is None and all(units[train].max() <= units[test].min() for train, test in splits):
        # Errors that are close in time are alike, so only runs of rows count as independent.
        units = tested.searchsorted(units) * max(2, round(len(tested) ** 0.5)) // len(tested)
    return Plan(splits, units, ordered, description)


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


def _forward(dates: Indices, used: Indices, n_parts: int) -> list[tuple[Indices, Indices]]:
    """Test each part of the later half of the dates, after training on all that came before it."""
    distinct = np.unique(dates[used])
    if len(distinct) < _LEAST_ROWS:
        raise ValueError(f"X's index has only {len(distinct)} dates, too few to test on later ones. Give cv.")
    later = distinct[len(distinct) // 2 :]
    return [
        (used[dates[used] < part[0]], used[np.isin(dates[used], part)])
        for part in np.array_split(later, min(n_parts, len(later)))
    ]
