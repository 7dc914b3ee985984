"""Scoring a path of linear models on held-out rows."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.estimators.base import SparseModel
from fewest.losses import Cox
from fewest.problem import Solution
from fewest.selection.folds import Fold, rows_of
from fewest.solvers.base import Settings
from fewest.tables import products_on_rows
from fewest.tasks import Task


class LinearFold(Fold):
    estimator: SparseModel
    whole: Task

    def is_separated(self, index: int, strength: Any) -> bool:
        return self._task is not None and self._task.is_separated(self._solutions[index], strength)

    def _build(self, settings: Settings) -> Task:
        task = self.estimator._task(self._training, settings)
        if task.problem.rows.loss.classifies:
            assert self.whole.levels is not None
            assert task.levels is not None
            if len(lacking := np.setdiff1d(self.whole.levels, task.levels)):
                raise ValueError(f"They lack the class {lacking.tolist()[0]!r}.")
        return task

    def _score(self, task: Task, strengths: list[Any], solutions: list[Solution], scorer: Any) -> Floats:
        if scorer is None:
            return -self._losses(task, solutions)
        scores, held_out, y = [], self._held_out, rows_of(self.data.y, self.test)
        for strength, solution, predictor in zip(
            strengths, solutions, self._predictors(task, solutions, self.test), strict=True
        ):
            model = copy(self.estimator)._set_strength(strength)
            model._adopt(task, solution, strength)
            _answer_with(model, held_out, predictor[0] if len(predictor) == 1 else predictor.T)
            scores.append(scorer(model, held_out, y, **self._scorer_weights))
        return np.array(scores, dtype=np.float64)

    def _losses(self, task: Task, solutions: list[Solution]) -> Floats:
        """The mean loss on the held-out rows."""
        rows, test = self.whole.rows, self.test
        if isinstance(rows.loss, Cox):
            return self._partial_likelihoods(task, solutions)
        held_out = replace(
            rows, y=rows.y[..., test], weights=rows.weights[test] / rows.weights[test].sum(), offset=None
        )
        return held_out.evaluate(self._predictors(task, solutions, test)).values + held_out.floor

    def _partial_likelihoods(self, task: Task, solutions: list[Solution]) -> Floats:
        """What the held-out rows add to the training rows' loss, as alone their risk sets are too small."""
        counts = self._training.counts.copy()
        counts[self.test] += self.data.counts[self.test]
        predictors = self._predictors(task, solutions, np.arange(len(counts)))
        both, training = (
            rows.sample_size * (replace(rows, offset=None).evaluate(predictors).values + rows.floor)
            for rows in (self.estimator._rows(self.data._replace(counts=counts))[0], task.problem.rows)
        )
        losses: Floats = (both - training) / self.data.counts[self.test].sum()
        return losses

    def _predictors(self, task: Task, solutions: list[Solution], chosen: Indices) -> Floats:
        """For some rows, with their offsets, in the shape (models, outputs, rows)."""
        path = task.path(np.arange(len(solutions)), dict(enumerate(solutions)))
        coefs = path.coefs.reshape(-1, task.features.count).tocsr()
        predictors = products_on_rows(self._training.matrix, coefs, chosen)
        predictors += path.intercepts.reshape(-1, 1)
        offset = task.rows.offset
        shaped: Floats = predictors.reshape(len(solutions), -1, len(chosen))
        return shaped if offset is None else shaped + offset[..., chosen]


def _answer_with(model: SparseModel, held_out: Any, predictor: Floats) -> None:
    """Have a model give this predictor for the held-out rows, since a scorer cannot pass their offsets."""
    usual = copy(model)._linear_predictor
    model.__dict__["_linear_predictor"] = lambda X, offset: (
        predictor if X is held_out and offset is None else usual(X, offset)
    )
