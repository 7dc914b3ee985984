"""Fitting an estimator or a selector afresh on several resamples of one table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from fewest._arrays import Floats, Indices
from fewest.estimators.data import Data
from fewest.problem import Rows
from fewest.progress import Report
from fewest.selection.base import Selector
from fewest.selection.crew import Crew, count_threads
from fewest.selection.path import check_estimator
from fewest.solvers.base import Settings
from fewest.tables import products_on_rows
from fewest.tasks import worth_threads


class Refitter:
    """An estimator with its data. Each fit is of a clone, and has the estimator's own limits."""

    def __init__(self, caller: str, estimator: Any, *arguments: Any) -> None:
        """The `arguments` are X, y, the weights, the offsets and the groups of rows."""
        self.estimator = estimator
        #: The estimator itself, or the one that a selector tunes.
        self.base = estimator.estimator if isinstance(estimator, Selector) else estimator
        check_estimator(caller, self.base)
        X, y, sample_weight, offset, row_groups = arguments
        data = Data.read(X, y, sample_weight, offset, row_groups, self.base)
        # A sparse matrix is converted once, for all the fits.
        self.data = data._replace(matrix=data.matrix.tocsc()) if sparse.issparse(data.matrix) else data

    def fit(self, progress: Report) -> Any:
        return self._fit(self.data, replace(self.base._settings(progress), verbose=False))

    def refit(
        self,
        resamples: Sequence[Indices],
        keep: Callable[[int, Any, Data], Any],
        progress: Report,
        n_jobs: Any = None,
    ) -> list[Any]:
        """`keep(index, model, data)` for the model of each resample. The models themselves are let go."""

        def job(index: int, shared: Settings) -> Any:
            own = self.base._settings(shared.progress)
            own = replace(own, seed=seed, verbose=False, cancelled=shared.cancelled, crowded=shared.crowded)
            try:
                model = self._fit(data := self.data.only(resamples[index]), own)
            except ValueError as error:
                raise ValueError(f"A resample's rows cannot be fitted. {error}") from None
            shared.progress(1.0)
            return keep(index, model, data)

        # Drawn here, so that the order of the threads does not matter.
        seed, settings = self.base._settings(progress).seed, Settings(progress=progress)
        crew = Crew(count_threads(n_jobs, settings, worth=worth_threads(self.data.matrix)), settings)
        return crew.run([partial(job, index) for index in range(len(resamples))])

    def _fit(self, data: Data, settings: Settings) -> Any:
        return clone(self.estimator)._fit(data, settings)


def predictor_on(model: Any, data: Data, rows: Rows, chosen: Indices) -> Floats:
    """A linear model's predictor on some rows, offset included, shaped like `rows.y[..., chosen]`."""
    coefs = sparse.csr_array(np.atleast_2d(model.coef_))
    values = products_on_rows(data.matrix, coefs, chosen) + np.reshape(model.intercept_, (-1, 1))
    values = values[0] if rows.width == 1 else values
    return np.asarray(values if rows.offset is None else values + rows.offset[..., chosen])


def chosen_model(model: Any) -> Any:
    return model.best_estimator_ if isinstance(model, Selector) else model
