"""Splitting the rows, and scoring a path on those held out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.utils import _safe_indexing

from fewest._arrays import Array, Floats, Indices
from fewest.estimators.data import Data
from fewest.losses import Cox
from fewest.partitioned import Partitioned
from fewest.problem import Rows
from fewest.solvers.base import Settings
from fewest.vectors import fetched, read_labels

_EXCHANGEABLE = (
    "KFold", "StratifiedKFold", "RepeatedKFold", "RepeatedStratifiedKFold", "ShuffleSplit",
    "StratifiedShuffleSplit", "LeaveOneOut", "LeavePOut",
)  # fmt: skip


def is_exchangeable(cv: Any) -> bool:
    """Whether it treats all rows alike. Any other may stand for groups, or for an order in time."""
    return isinstance(cv, int | np.integer | None) or type(cv).__name__ in _EXCHANGEABLE


def strata_of(rows: Rows | None) -> Indices | None:
    """Each row's class, or whether it is an event."""
    if rows is None or not (rows.loss.classifies or isinstance(rows.loss, Cox)):
        return None
    return np.asarray((rows.y > 0) * 1 if rows.width == 1 else rows.y.argmax(axis=0))


def groups_of(data: Data) -> Indices | None:
    if data.row_groups is None:
        return None
    return np.unique(read_labels(data.row_groups, len(data.counts), "row_groups"), return_inverse=True)[1]


def split_rows(cv: Any, data: Data, rows: Rows | None) -> list[tuple[Indices, Indices]]:
    """The training and test rows of each fold. A number of folds keeps classes and events in proportion."""
    from sklearn import model_selection  # Other fits need not wait for this import.

    everyone, groups, strata = np.arange(len(data.counts)), groups_of(data), strata_of(rows)
    stratified, usable = strata is not None, everyone if data.within is None else data.within
    response = strata if stratified else data.y if rows is None else rows.y.T
    if groups is not None and isinstance(cv, int | np.integer):
        cv = (model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold)(cv)
    splitter = model_selection.check_cv(cv, response, classifier=stratified)
    # Splits that were listed beforehand number the rows of the whole table.
    listed = isinstance(cv, model_selection.PredefinedSplit | Iterable)
    among = everyone if listed else usable
    try:
        labels = (None if one is None else np.asarray(one)[among] for one in (response, groups))
        folds = [(among[train], among[test]) for train, test in splitter.split(among[:, None], *labels)]
    except ValueError as error:
        whose = "" if data.within is None else " That is the selector's own cv."
        raise ValueError(str(error).replace("'groups'", "'row_groups'") + whose) from None
    except IndexError:
        raise ValueError(f"cv must list rows by whole numbers below {len(everyone)}.") from None
    if len(among) > len(usable):
        folds = [(train[np.isin(train, usable)], test[np.isin(test, usable)]) for train, test in folds]
    if groups is not None and any(np.isin(groups[test], groups[train]).any() for train, test in folds):
        raise ValueError(
            "cv splits a group of row_groups. Give a number of folds, or a splitter such as GroupKFold."
        )
    folds = [(train, test) for train, test in folds if data.counts[test].any()]
    if not folds:
        raise ValueError("cv gives no fold with weight on its held-out rows.")
    return folds


class Fold(ABC):
    """A path on the training rows."""

    def __init__(self, estimator: Any, data: Data, whole: Any, train: Indices, test: Indices) -> None:
        self.estimator, self.data, self.whole, self.test = estimator, data, whole, test
        self._training = data.only(train)
        self._task: Any = None
        self._solutions: list[Any] = []

    def task(self, settings: Settings) -> Any:
        try:
            if not self._training.counts.any():
                raise ValueError("They have no weight.")
            self._task = replace(self._task, settings=settings) if self._task else self._build(settings)
        except ValueError as error:
            raise ValueError(f"A fold's training rows cannot be fitted. {error}") from None
        return self._task

    def is_separated(self, index: int, strength: Any) -> bool:
        return False

    def scores(self, strengths: list[Any], scorer: Callable[..., float] | None, settings: Settings) -> Floats:
        """Go on along the path, and score each model. Higher is better."""
        task = self.task(settings)
        solutions = task.solve(strengths, self._solutions[-1] if self._solutions else None)
        self._solutions += solutions
        if settings.cancelled.is_set():
            return np.zeros(len(strengths))
        return self._score(task, strengths, solutions, scorer)

    @property
    def _held_out(self) -> Any:
        """The rows of X that a scorer is given."""
        if isinstance(matrix := self.data.matrix, Partitioned):
            return _Unread(matrix, self.test)
        return rows_of(fetched(self.data.source), self.test)

    @property
    def _scorer_weights(self) -> dict[str, Floats]:
        counts = self.data.counts[self.test]
        return {} if counts.min() == counts.max() else {"sample_weight": counts}

    @abstractmethod
    def _build(self, settings: Settings) -> Any:
        """The task of the training rows."""

    @abstractmethod
    def _score(self, task: Any, strengths: list[Any], solutions: list[Any], scorer: Any) -> Floats: ...


class _Unread:
    """Rows of a partitioned matrix, which come into memory only if a scorer asks for their values."""

    def __init__(self, matrix: Partitioned, rows: Indices) -> None:
        self._matrix, self._rows, self.shape = matrix, rows, (len(rows), matrix.shape[1])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self._matrix.rows(self._rows), dtype)


def rows_of(table: Any, chosen: Array) -> Any:
    if isinstance(table, LinearOperator):
        return aslinearoperator(sparse.eye_array(table.shape[0], format="csr")[chosen]) @ table
    return _safe_indexing(table.tocsr() if sparse.issparse(table) else table, chosen)
