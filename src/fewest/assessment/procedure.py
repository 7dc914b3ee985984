"""`assess`."""

from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Indices
from fewest._checks import chance, whole_number
from fewest.assessment.held_out import GraphJudge, LinearJudge, Trial, edges_of, share_weights
from fewest.assessment.interval import beats_baseline, risk_interval
from fewest.assessment.result import Assessment, Choice
from fewest.assessment.scores import linear_scores
from fewest.assessment.splits import plan_splits
from fewest.assessment.stand_ins import find_stand_ins
from fewest.estimators.base import SparseModel
from fewest.progress import Progress
from fewest.selection.refitting import Refitter
from fewest.structures import Features
from fewest.theory import ConditionError, ErrorGuarantee
from fewest.theory.guarantees import guarantee_on, require_plain_rows

# A model's own features are all listed, and at most this many others.
_MOST_OTHERS = 100


def assess(
    estimator: Any, X: Any, y: Any = None, cv: Any = None, delta: float = 0.05, *, sample_weight: Any = None,
    offset: Any = None, row_groups: Any = None, random_state: int | None = 0, n_jobs: int | None = None,
) -> Assessment:  # fmt: skip
    """Say how an estimator or selector, fitted to these rows, will do on new ones.

    The whole fit, with its tuning and its choice of features, is repeated in each resample. The estimator
    itself is not changed.

    Parameters
    ----------
    cv : a number of random folds, a scikit-learn splitter, or a list of (train, test) rows. The default is
        ten folds, drawn up to three times for a small table, or forward splits if X has a pandas index of
        dates.
    delta : the chance that the interval, or the guarantee, may be wrong.
    row_groups : a label for each row. Rows that share one are held out together, and count as one draw.
    random_state : the seed of the folds.
    n_jobs : the number of threads for the resamples, as in `PathCV`.
    """
    delta, seed = (
        chance("delta", delta),
        None if random_state is None else whole_number("random_state", random_state),
    )
    refitter = Refitter("assess", estimator, X, y, sample_weight, offset, row_groups)
    base, data = refitter.base, refitter.data
    rows = base._rows(data)[0] if isinstance(base, SparseModel) else None
    if rows is None and base.covariance == "precomputed":
        raise ValueError("A precomputed covariance matrix has no rows to hold out. Give the table.")
    plan = plan_splits(cv, data, rows, seed, getattr(estimator, "cv", None))
    with Progress("Assessing", verbose=base.verbose) as progress:
        first = 1 / (len(plan.splits) + 1)
        model = refitter.fit(lambda share: progress(share and share * first))
        judge = (
            GraphJudge(refitter, plan, model) if rows is None else LinearJudge(refitter, plan, rows, model)
        )
        trials: list[Trial] = refitter.refit(
            [train for train, _ in plan.splits],
            judge.trial,
            lambda share: progress(share and first + share * (1 - first)),
            n_jobs,
        )
    held, selections = judge.pool(trials), [one.selected for one in trials]
    chosen = edges_of(model) if rows is None else model.support_.nonzero()[0]
    frequency, choices = _tally(chosen, selections, data.encoding.columns, edges=rows is None)
    guarantee: ErrorGuarantee | None = None
    refusal = None
    if rows is None:
        metrics = {"log_likelihood": -held.risk}
    else:
        metrics = linear_scores(rows, trials, held, share_weights(plan, data.counts)[2])
        if rows.loss.classifies:
            try:
                require_plain_rows(estimator, X, sample_weight, offset, row_groups, cv)
                guarantee = guarantee_on(
                    model, data.encoding, data.matrix if data.unfilled is None else data.unfilled, y, delta
                )
            except ConditionError as error:
                refusal = str(error)
    return Assessment(
        model=model,
        loss="Gaussian" if rows is None else rows.loss.name,
        train_risk=held.train_risk,
        risk=held.risk,
        risk_interval=risk_interval(held, plan, delta),
        baseline_risk=float(held.weights @ held.baseline_losses),
        has_skill=beats_baseline(held, plan, delta),
        instability=held.instability,
        metrics=metrics,
        selection_frequency=frequency,
        choices=choices,
        stand_ins={} if rows is None else find_stand_ins(data, chosen, selections),
        guarantee=guarantee,
        no_guarantee=refusal,
        delta=delta,
        resample_risks=np.bincount(held.resamples, held.weights * held.losses)
        / np.bincount(held.resamples, held.weights),
        n_rows=int(np.count_nonzero(data.counts)),
        n_draws=held.count_draws(plan),
        n_stopped=sum(one.status == "stopped" for one in trials),
        method=plan.description,
    )


def _tally(
    chosen: Indices, selections: list[Indices], features: Features, *, edges: bool
) -> tuple[Any, list[Choice]]:
    """`selection_frequency` and `choices`."""
    seen, counts = np.unique(np.concatenate([chosen, *selections]), return_counts=True)
    in_model, size = np.isin(seen, chosen), features.count
    shares = (counts - in_model) / len(selections)
    listed = np.lexsort((-shares, ~in_model))[: len(chosen) + _MOST_OTHERS]
    if edges:
        upper = sparse.csr_array((shares, np.divmod(seen, size)), shape=(size, size))
        ends = zip(*map(features.names_of, np.divmod(seen[listed], size)), strict=True)
        frequency, names = upper + upper.T, list(map(" – ".join, ends))
    else:
        frequency, names = np.bincount(seen, shares, size).astype(np.float64), features.names_of(seen[listed])
    return frequency, list(
        map(Choice, names, shares[listed].tolist(), in_model[listed].tolist(), strict=True)
    )
