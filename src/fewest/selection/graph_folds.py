"""Scoring a path of graphs on held-out rows."""

from copy import copy
from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest.covariance import Estimate
from fewest.graph_tasks import GraphTask
from fewest.selection.folds import Fold
from fewest.solvers.base import Settings


class GraphFold(Fold):
    def _build(self, settings: Settings) -> GraphTask:
        task: GraphTask = self.estimator._task(self._training, settings, self.whole.units)
        return task

    def _score(self, task: GraphTask, strengths: list[Any], estimates: list[Estimate], scorer: Any) -> Floats:
        if scorer is None:
            return task.units.likelihoods(
                self._training.matrix, self.test, self.data.counts[self.test], estimates
            )
        scores, held_out = [], self._held_out
        for strength, estimate in zip(strengths, estimates, strict=True):
            model = copy(self.estimator)._set_strength(strength)
            model._adopt(task, estimate, strength)
            scores.append(scorer(model, held_out, None, **self._scorer_weights))
        return np.array(scores, dtype=np.float64)
