import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fewest._arrays import Array, Floats, Indices
from fewest.estimators.data import Data
from fewest.graph_tasks import GraphTask
from fewest.metrics import concordance
from fewest.penalties.separable import Separable
from fewest.selection.base import Selector
from fewest.selection.crew import Crew, count_threads
from fewest.selection.folds import Fold, split_rows
from fewest.selection.graph_folds import GraphFold
from fewest.selection.linear_folds import LinearFold
from fewest.solvers.base import Settings
from fewest.tasks import Task


class PathCV(Selector):
    """Choose the strength of an estimator's penalty by cross-validation.

    Parameters
    ----------
    estimator : any estimator from fewest. Its own α is ignored, and its k is the largest size tried.
    cv : a number of folds, a scikit-learn splitter, or a list of (train, test) rows.
    rule : "min" for the best mean score, or "1se" for the sparsest model within a standard error of it.
    scoring : the name of a scikit-learn scorer, "concordance", or a callable. The default is minus the loss,
        or for a graph the log-likelihood.
    grid : the strengths to try. The default is that of `fit_path`, extended while its end is the best.
    n_jobs : the number of threads for the folds. The default, None or −1, is one for each core.

    Attributes
    ----------
    best_estimator_ : the chosen model, whose attributes and methods this estimator shares.
    path_, best_index_ : the models on all the rows, and the chosen one's place among them.
    alpha_ or k_ : the chosen strength.
    scores_ : a row for each fold and a column for each point of the path. Higher is better.
    mean_scores_, standard_errors_ : their means over the folds, and those means' standard errors.
    """

    def __init__(
        self,
        estimator: Any,
        cv: Any = 5,
        rule: str = "min",
        scoring: Any = None,
        *,
        grid: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.rule = rule
        self.scoring = scoring
        self.grid = grid
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, row_groups: Any = None
    ) -> Self:
        """Rows with the same label in `row_groups` are held out together."""
        return self._run("Cross-validating", X, y, sample_weight, offset, row_groups)

    def _fit(self, data: Data, settings: Settings) -> Self:
        if self.rule not in ("min", "1se"):
            raise ValueError(f"rule must be 'min' or '1se', got {self.rule!r}.")
        scorer, task = (
            self._scorer(),
            self.estimator._task(data, settings.quietly(max_iter=settings.max_iter)),
        )
        folds = _folds(self.cv, self.estimator, data, task)
        if self.rule == "1se" and len(folds) == 1:
            raise ValueError("rule='1se' needs at least two folds, to measure a standard error.")
        solutions: list[Any] = []
        stages: list[Floats] = []
        crew = Crew(count_threads(self.n_jobs, settings, worth=task.worth_threads), settings)

        def costs_at(strengths: list[Any]) -> Floats:
            def whole(own: Settings) -> Any:
                return replace(task, settings=own).solve(strengths, solutions[-1] if solutions else None)

            new, *scores = crew.run([whole, *(partial(fold.scores, strengths, scorer) for fold in folds)])
            solutions.extend(new)
            stages.append(np.array(scores))
            costs: Floats = np.nan_to_num(-stages[-1].mean(axis=0), nan=np.inf, posinf=np.inf)
            return costs

        grid, strengths, costs = self._explore(task, self._grid(task, folds), costs_at)
        if not np.isfinite(costs).any():
            raise ValueError(
                "No strength has a finite score in every fold. Use larger folds or another scoring."
            )
        scores = np.hstack(stages)
        errors = _standard_errors(scores, [fold.test for fold in folds])
        chosen = int(
            (costs <= costs.min() + (errors[costs.argmin()] if self.rule == "1se" else 0.0)).argmax()
        )
        if crew.cut_short:
            # The choice is in doubt even where the model is not.
            solutions = [
                replace(one, certificate=replace(one.certificate, status="stopped")) for one in solutions
            ]
        places = self._adopt(task, grid, strengths, solutions, costs, chosen)
        rival = min(int(costs.argmin()) + 1, len(costs) - 1)
        if any(fold.is_separated(rival, strengths[rival]) for fold in folds):
            warnings.warn(
                "Separation in a fold, at or next to the best strength: its scores are too poor to show "
                "what the features are worth. Set ridge='auto' or above 0.",
                ConvergenceWarning,
                stacklevel=4,
            )
        self.scores_, self.mean_scores_, self.standard_errors_ = (
            scores[:, places],
            -costs[places],
            errors[places],
        )
        return self

    def _grid(self, task: Task | GraphTask, folds: list[Fold]) -> Array:
        grid, penalty = task.grid(self.grid), task.problem.penalty if isinstance(task, Task) else None
        if self.grid is None and isinstance(penalty, Separable) and not penalty.convex:
            # A fold's first feature can jump in at full size, so the empty model needs a strength of its own.
            top = max(fold.task(task.settings).grid(None)[0] for fold in folds)
            return np.append(top, grid) if top > grid[0] else grid
        return grid

    def _scorer(self) -> Callable[..., float] | None:
        if self.scoring is None:
            return None
        if self.scoring == "concordance":
            return lambda model, X, y, sample_weight=None: concordance(y, model.predict(X), sample_weight)
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be a scorer's name or a callable, got {self.scoring!r}.")
        from sklearn.metrics import check_scoring  # The default need not wait for this import.

        scorer: Callable[..., float] = check_scoring(self.estimator, self.scoring)
        return scorer


def _folds(cv: Any, estimator: Any, data: Data, task: Task | GraphTask) -> list[Fold]:
    if isinstance(task, Task):
        # A sparse matrix is converted once, for all the folds.
        data = data._replace(matrix=task.problem.design.matrix) if sparse.issparse(data.matrix) else data
        splits = split_rows(cv, data, task.rows)
        return [LinearFold(estimator, data, task, *rows) for rows in splits]
    if estimator.covariance == "precomputed":
        raise ValueError(
            "A precomputed covariance matrix has no rows to hold out. Use PathIC, or give the table."
        )
    return [GraphFold(estimator, data, task, *rows) for rows in split_rows(cv, data, None)]


def _standard_errors(scores: Floats, tests: list[Indices]) -> Floats:
    """Folds that hold out the same rows again are no new evidence, so count how many could be disjoint."""
    held_out = np.concatenate(tests)
    n_independent = len(tests) * len(np.unique(held_out)) / len(held_out)
    with np.errstate(invalid="ignore"):
        errors: Floats = scores.std(axis=0, ddof=int(len(tests) > 1)) / np.sqrt(n_independent)
    return errors
