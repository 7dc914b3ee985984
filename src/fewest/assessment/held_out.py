"""The losses of the resamples' models on the rows that each was not fitted to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fewest._arrays import Floats, Indices
from fewest.assessment.splits import Plan
from fewest.covariance import Estimate
from fewest.estimators.data import Data
from fewest.losses import Cox
from fewest.networks import strongest_first
from fewest.problem import Rows
from fewest.selection.refitting import Refitter, chosen_model, predictor_on


class Trial(NamedTuple):
    """What is kept of one resample's model."""

    #: Its features, or its edges as flat indices.
    selected: Indices
    #: On its test rows: the predictors, or for a graph the losses, and those of the baseline.
    outputs: Floats
    baseline: Floats
    status: str


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Arrays have an entry for each time that a row was tested. A row's entries share its weight."""

    rows: Indices
    resamples: Indices
    #: They sum to 1, and include any class weights.
    weights: Floats
    losses: Floats
    baseline_losses: Floats
    #: The losses of the model that was fitted to all the rows, on each of the table's rows, and their
    #: weights.
    train_losses: Floats
    train_weights: Floats
    #: How far the resamples' models lie from that one, in units of the loss.
    instability: float
    #: The least risk that any model can have.
    least: float

    @property
    def risk(self) -> float:
        return float(self.weights @ self.losses)

    @property
    def train_risk(self) -> float:
        return float(self.train_weights @ self.train_losses)

    def count_draws(self, plan: Plan) -> int:
        return len(np.unique(plan.units[self.rows]))


def share_weights(plan: Plan, weights: Floats) -> tuple[Indices, Indices, Floats]:
    """The first three fields of `HeldOut`."""
    tests = [test for _, test in plan.splits]
    rows = np.concatenate(tests)
    shares = weights[rows] / np.bincount(rows)[rows]
    return rows, np.arange(len(tests)).repeat(list(map(len, tests))), shares / shares.sum()


class LinearJudge:
    def __init__(self, refitter: Refitter, plan: Plan, rows: Rows, model: Any) -> None:
        self.refitter, self.plan, self.rows, self.model = refitter, plan, rows, model
        self.everyone = np.arange(len(rows.weights))

    def trial(self, index: int, model: Any, data: Data) -> Trial:
        test, rows, base = self.plan.splits[index][1], self.rows, self.refitter.base
        if rows.loss.classifies and len(lacking := np.setdiff1d(self.model.classes_, model.classes_)):
            raise ValueError(
                f"A resample's training rows lack the class {lacking.tolist()[0]!r}. "
                "A class needs two rows or groups, or in time, some early rows. Merge it, or drop it."
            )
        training = base._rows(data)[0]
        outputs = self._predictor(model, data, training, test)
        intercept = training.null_model(base.fit_intercept and not isinstance(rows.loss, Cox)).intercept
        baseline = np.zeros(outputs.shape) + np.asarray(intercept)[..., None]
        baseline += 0.0 if rows.offset is None else rows.offset[..., test]
        return Trial(model.support_.nonzero()[0], outputs, baseline, model.certificate_.status)

    def pool(self, trials: list[Trial]) -> HeldOut:
        whole = self.rows
        tested, resamples, weights = share_weights(self.plan, whole.weights)
        y, final = (
            np.ascontiguousarray(whole.y[..., tested]),
            self._predictor(self.model, self.refitter.data, whole, self.everyone),
        )
        # Under the Cox loss the tested rows form risk sets together, scaled to the size of the whole table.
        loss = (
            whole.loss.prepare(y, weights, whole.sample_size) if isinstance(whole.loss, Cox) else whole.loss
        )
        outputs, baseline = (
            np.hstack([one.outputs for one in trials]),
            np.hstack([one.baseline for one in trials]),
        )
        both = np.stack([outputs, final[..., tested]]).reshape(2, whole.width, -1)
        slopes = loss.evaluate(y, weights, both).slopes
        return HeldOut(
            tested,
            resamples,
            weights,
            loss.by_row(y, weights, outputs),
            loss.by_row(y, weights, baseline),
            whole.loss.by_row(whole.y, whole.weights, final),
            whole.weights,
            # The mean of the two Bregman divergences between the predictors.
            max(0.5 * float(np.vdot(slopes[0] - slopes[1], both[0] - both[1])), 0.0),
            -np.inf if isinstance(loss, Cox) or loss.floors(y).any() else 0.0,
        )

    def _predictor(self, model: Any, data: Data, training: Rows, chosen: Indices) -> Floats:
        if not isinstance(self.rows.loss, Cox):
            return predictor_on(model, data, self.rows, chosen)
        # A Cox model has no intercept, so give every model's predictor the same origin.
        values = predictor_on(model, data, self.rows, self.everyone)
        origin = training.weights @ (values if self.rows.offset is None else values - self.rows.offset)
        return np.asarray(values[chosen] - origin)


class GraphJudge:
    """The loss is minus the log-likelihood, and the baseline has independent variables."""

    def __init__(self, refitter: Refitter, plan: Plan, model: Any) -> None:
        self.data, self.plan, self.model = refitter.data, plan, chosen_model(model)

    def trial(self, index: int, model: Any, data: Data) -> Trial:
        model, test = chosen_model(model), self.plan.splits[index][1]
        size, estimate = model.n_features_in_, model._estimate
        empty = Estimate(sparse.eye_array(size), np.empty((size, 0)), 0.0, size, estimate.certificate, 0)
        outputs, baseline = (model._units.row_losses(data.matrix, test, one) for one in (estimate, empty))
        return Trial(edges_of(model), outputs, baseline, model.certificate_.status)

    def pool(self, trials: list[Trial]) -> HeldOut:
        counts = self.data.counts
        tested, resamples, weights = share_weights(self.plan, counts)
        losses = np.concatenate([one.outputs for one in trials])
        final = self.model._units.row_losses(self.data.matrix, np.arange(len(counts)), self.model._estimate)
        # Half the variance of a log-likelihood ratio is about the divergence between the two models.
        ratios = losses - final[tested]
        instability = 0.5 * float(weights @ np.square(ratios - weights @ ratios))
        baseline = np.concatenate([one.baseline for one in trials])
        return HeldOut(
            tested, resamples, weights, losses, baseline, final, counts / counts.sum(), instability, -np.inf
        )


def edges_of(model: Any) -> Indices:
    sources, targets, _ = strongest_first(model.precision_)
    return np.asarray(sources.astype(np.intp) * model.n_features_in_ + targets)
