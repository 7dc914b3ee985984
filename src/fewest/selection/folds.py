"""Splitting the rows, and scoring a path on those held out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.utils import _safe_indexing

from fewest._arrays import Array, Floats, Indices
from fewest.estimators.base import Data
from fewest.losses import Cox
from fewest.problem import Rows
from fewest.solvers.base import Settings
from fewest.vectors import read_labels


def split_rows(cv: Any, data: Data, rows: Rows | None, row_groups: Any) -> list[tuple[Indices, Indices]]:
    """The training and test rows of each fold. A number of folds keeps classes and events in proportion."""
    from sklearn import model_selection  # Other fits need not wait for this import.

    n_rows, stratified, groups = len(data.counts), False, None
    if rows is None:
        strata = data.y
    elif stratified := rows.loss.classifies or isinstance(rows.loss, Cox):
        strata = (rows.y > 0) * 1 if rows.width == 1 else rows.y.argmax(axis=0)
    else:
        strata = rows.y.T
    if row_groups is not None:
        groups = np.unique(read_labels(row_groups, n_rows, "row_groups"), return_inverse=True)[1]
    if groups is not None and isinstance(cv, int | np.integer):
        cv = (model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold)(cv)
    splitter, everyone = model_selection.check_cv(cv, strata, classifier=stratified), np.arange(n_rows)
    try:
        splits = list(splitter.split(everyone[:, None], strata, groups))
    except ValueError as error:
        raise ValueError(str(error).replace("'groups'", "'row_groups'")) from None
    folds = [(everyone[train], everyone[test]) for train, test in splits]
    if groups is not None and any(np.isin(groups[test], groups[train]).any() for train, test in folds):
        raise ValueError(
            "cv splits a group of row_groups. Give a number of folds, or a splitter such as GroupKFold."
        )
    folds = [(train, test) for train, test in folds if data.counts[test].any()]
    if not folds:
        raise ValueError("cv gives no fold with weight on its held-out rows.")
    return folds


class Fold(ABC):
    """A path on the training rows. The others get no weight, so X is not copied and they shape nothing."""

    def __init__(self, estimator: Any, data: Data, whole: Any, train: Indices, test: Indices) -> None:
        self.estimator, self.data, self.whole, self.test = estimator, data, whole, test
        self._training = data._replace(counts=data.counts * np.bincount(train, minlength=len(data.counts)))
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

    def scores(
        self, strengths: list[Any], scorer: Callable[..., float] | None, X: Any, settings: Settings
    ) -> Floats:
        """Go on along the path, and score each model. Higher is better."""
        task = self.task(settings)
        solutions = task.solve(strengths, self._solutions[-1] if self._solutions else None)
        self._solutions += solutions
        if settings.cancelled.is_set():
            return np.zeros(len(strengths))
        return self._score(task, strengths, solutions, scorer, X)

    @property
    def _scorer_weights(self) -> dict[str, Floats]:
        counts = self.data.counts[self.test]
        return {} if counts.min() == counts.max() else {"sample_weight": counts}

    @abstractmethod
    def _build(self, settings: Settings) -> Any:
        """The task of the training rows."""

    @abstractmethod
    def _score(
        self, task: Any, strengths: list[Any], solutions: list[Any], scorer: Any, X: Any
    ) -> Floats: ...


def rows_of(table: Any, chosen: Array) -> Any:
    if isinstance(table, LinearOperator):
        return aslinearoperator(sparse.eye_array(table.shape[0], format="csr")[chosen]) @ table
    return _safe_indexing(table.tocsr() if sparse.issparse(table) else table, chosen)
