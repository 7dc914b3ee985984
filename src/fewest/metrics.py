"""Scores that scikit-learn lacks."""

from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import Floats, Indices, Mask
from fewest._checks import whole_number
from fewest._kernels import kernel
from fewest.vectors import read_numbers, read_survival, read_weights

__all__ = ["SupportRecovery", "concordance", "parsimony_ratio", "support_recovery"]


class SupportRecovery(NamedTuple):
    """How the features of a model compare with the true ones."""

    #: The share of the model's features that are true, or 1 if it has none.
    precision: float
    #: The share of the true features that are in the model, or 1 if there are none.
    recall: float
    f1: float
    exact: bool


def parsimony_ratio(model: Any, n_original: int | None = None) -> float:
    """The number of features in a model over `n_original`, which defaults to the number on offer.

    `model` is a fitted estimator, its coefficients or a mask.
    """
    support = _support("model", model)
    return int(support.sum()) / (
        len(support) if n_original is None else whole_number("n_original", n_original, 1)
    )


def support_recovery(truth: Any, model: Any) -> SupportRecovery:
    """Each argument is a fitted estimator, its coefficients or a mask, with an entry for every feature."""
    true, found = _support("truth", truth), _support("model", model)
    if len(true) != len(found):
        raise ValueError(
            f"truth has {len(true)} features and model has {len(found)}. Give masks, not indices."
        )
    shared, n_true, n_found = (int(mask.sum()) for mask in (true & found, true, found))
    return SupportRecovery(
        shared / n_found if n_found else 1.0,
        shared / n_true if n_true else 1.0,
        2 * shared / (n_true + n_found) if n_true + n_found else 1.0,
        shared == n_true == n_found,
    )


def _support(name: str, model: Any) -> Mask:
    coefs = np.asarray(getattr(model, "coef_", model))
    if coefs.dtype.kind not in "biuf" or coefs.ndim not in (1, 2) or not coefs.size or np.isnan(coefs).any():
        raise ValueError(f"{name} must be a fitted linear model, its coefficients or a mask.")
    if (
        coefs.dtype.kind in "iu"
        and coefs.ndim == 1
        and coefs.min() >= 0
        and len(set(coefs.tolist())) == len(coefs) <= coefs.max()
    ):
        raise ValueError(
            f"{name} looks like a list of features. Give masks, not indices, or coefficients as floats."
        )
    return np.asarray(np.atleast_2d(coefs).any(axis=0))


def concordance(y: Any, risk: Any, sample_weight: Any = None) -> float:
    """Harrell's C: the share of comparable pairs in which the row that fails first has the higher risk.

    `y` is as for `SparseCox`. An event is comparable with every later time, and with a censoring at the
    same time. Equal risks count for a half, and a pair's weight is the product of its rows' weights.
    """
    risk = read_numbers("risk", risk, len(risk))
    times, events = read_survival(y, len(risk))
    agreeing, total = count_pairs(times, events, risk, read_weights(sample_weight, len(risk)))
    if total == 0:
        raise ValueError("Concordance needs an event and a row that outlasts it, but y has no such pair.")
    return agreeing / total


def count_pairs(times: Floats, events: Mask, risk: Floats, weights: Floats) -> tuple[float, float]:
    """The weight of the comparable pairs that the risks put in order, and of all of them."""
    ranks = np.unique(risk, return_inverse=True)[1] + 1
    order = np.lexsort((events, -times))
    starts = np.flatnonzero(np.r_[True, (np.diff(times[order]) != 0) | np.diff(events[order]), True])
    tree = np.zeros(len(risk) + 1)
    return _count_pairs(starts, ranks[order], (weights * events)[order], weights[order], tree)


@kernel
def _count_pairs(
    starts: Indices, ranks: Indices, failing: Floats, weights: Floats, tree: Floats
) -> tuple[float, float]:
    """Rows come latest first, in runs that cannot be compared. `tree` is a Fenwick tree of weight by rank."""
    agreeing = total = outlasting = 0.0
    for run in range(len(starts) - 1):
        for row in range(starts[run], starts[run + 1]):
            total += failing[row] * outlasting
            # The mean of the weight below this risk, and the weight up to it.
            for top in range(ranks[row] - 1, ranks[row] + 1):
                node = top
                while node:
                    agreeing += 0.5 * failing[row] * tree[node]
                    node -= node & -node
        for row in range(starts[run], starts[run + 1]):
            outlasting += weights[row]
            node = ranks[row]
            while node < len(tree):
                tree[node] += weights[row]
                node += node & -node
    return agreeing, total
