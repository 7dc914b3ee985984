"""How firmly a fit holds to its features, and to its losses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import Floats, Indices, Mask
from fewest._checks import real_number, whole_number
from fewest.estimators import SparseClassifier, SparseRegressor
from fewest.estimators.base import SparseModel
from fewest.estimators.data import Data
from fewest.losses import Cox
from fewest.penalties import TopK
from fewest.progress import Progress, in_parts
from fewest.selection.folds import strata_of
from fewest.selection.refitting import Refitter, predictor_on
from fewest.solvers import IHT


@dataclass(frozen=True, eq=False)
class Margins:
    """The thresholding margin of each step of IHT, and the coefficients after the last."""

    margins: Floats
    coef: Floats

    @property
    def value(self) -> float:
        """The least margin: the largest ε for which the run is IHT-stable."""
        return float(self.margins.min())


@dataclass(frozen=True, eq=False)
class Replacements:
    """For each trial: the row taken out, the largest change in any row's loss, and whether the features
    changed.
    """

    rows: Indices
    changes: Floats
    support_changed: Mask

    @property
    def value(self) -> float:
        """The largest change seen. Uniform stability is a worst case, so it is at least this."""
        return float(self.changes.max())


def thresholding_margin(w: ArrayLike, k: int) -> float:
    """Definition 3: the k-th largest magnitude less the next. A change under half of it keeps the top k."""
    w = _vector("w", w)
    if whole_number("k", k, 1) > len(w):
        raise ValueError(f"k must be at most the {len(w)} entries of w, got {k}.")
    return TopK(k).margin(w)


def iht_stability(
    X: Any,
    y: Any,
    k: int,
    *,
    n_iter: int = 100,
    step: float | None = None,
    start: ArrayLike | None = None,
    loss: str = "squared",
) -> Margins:
    """Definition 4 for the training risk, with no intercept. The default step is 2 / (3L)."""
    if loss not in ("squared", "logistic"):
        raise ValueError(f"loss must be 'squared' or 'logistic', got {loss!r}.")
    solver, kind = (
        IHT(step, n_iter, refit=False, start=start),
        SparseClassifier if loss == "logistic" else SparseRegressor,
    )
    model = kind(TopK(whole_number("k", k, 1)), loss=loss, solver=solver, fit_intercept=False)
    # A fixed number of steps has no minimum to miss, so this skips the fit's warning of separation.
    task = model._task(Data.read(X, y, None, None), model._settings(lambda share: None))
    if k > task.features.count:
        raise ValueError(f"k must be at most X's {task.features.count} columns, got {k}.")
    (solution,) = task.solve([k])
    assert solution.history is not None
    return Margins(solution.history.margin, task.problem.dense(solution))


def population_iht_stability(
    gradient: Callable[[Floats], ArrayLike], start: ArrayLike, k: int, *, step: float, n_iter: int = 100
) -> Margins:
    """Definition 4 for any function, given its gradient."""
    w, step, margins = _vector("start", start), real_number("step", step, positive=True), []
    for _ in range(whole_number("n_iter", n_iter, 1)):
        slope = _vector("The gradient, which may have diverged with this step,", gradient(w.copy()))
        if len(slope) != len(w):
            raise ValueError(f"The gradient has {len(slope)} entries, but start has {len(w)}.")
        margins.append(thresholding_margin(w - step * slope, k))
        w = TopK(k).prox(w - step * slope)
    return Margins(np.array(margins), w)


def replace_one_stability(
    estimator: Any, X: Any, y: Any, n_trials: int = 20, *, random_state: Any = 0, n_jobs: int | None = None
) -> Replacements:
    """Definition 2, from below: replace one row by a copy of another, refit, and compare all the losses.

    Half of the trials take out the rows of the largest loss and put in the next largest. The others are
    random.
    """
    refitter = Refitter("replace_one_stability", estimator, X, y, None, None, None)
    if not isinstance(refitter.base, SparseModel) or isinstance(refitter.base._loss(), Cox):
        raise ValueError("Uniform stability needs a regressor or a classifier, whose rows each have a loss.")
    rows, rng = refitter.base._rows(refitter.data)[0], np.random.default_rng(random_state)
    everyone, strata = np.arange(len(rows.weights)), strata_of(rows)
    if len(everyone) < 3:
        raise ValueError("Replacing a row needs at least 3 rows.")

    def losses(model: Any, data: Data) -> Floats:
        return rows.loss.by_row(rows.y, rows.weights, predictor_on(model, data, rows, everyone))

    with Progress("Replacing rows", verbose=refitter.base.verbose) as progress:
        first, rest = in_parts(progress, 2)
        whole = refitter.fit(first)
        before = losses(whole, refitter.data)
        worst = np.argsort(np.atleast_2d(rows.loss.floors(rows.y)).sum(axis=0) - before, kind="stable")
        # Taking out a class's only row would change the problem.
        worst = worst if strata is None else worst[np.bincount(strata)[strata[worst]] > 1]
        half = (whole_number("n_trials", n_trials, 1) + 1) // 2
        removed = np.concatenate([worst[:half], rng.permutation(worst[half:])])[:n_trials]
        added = np.roll(removed, -1) if len(removed) > 1 else worst[1:2]
        results = refitter.refit(
            [np.where(everyone == old, new, everyone) for old, new in zip(removed, added, strict=True)],
            lambda _, model, data: (
                np.abs(losses(model, data) - before).max(),
                (model.support_ != whole.support_).any(),
            ),
            rest,
            n_jobs,
        )
    changes, moved = zip(*results, strict=True)
    return Replacements(removed, np.array(changes), np.array(moved))


def _vector(name: str, values: ArrayLike) -> Floats:
    vector = np.array(values, dtype=np.float64)
    vector = vector[0] if vector.ndim == 2 and len(vector) == 1 else vector
    if vector.ndim != 1 or not (np.abs(vector) < 1e150).all():
        raise ValueError(f"{name} must be a vector of finite numbers.")
    return vector
