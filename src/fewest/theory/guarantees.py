"""A bound on a sparse classifier's true error, from its training rows alone."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.base import clone, is_classifier

from fewest._arrays import Floats, Indices, used_columns
from fewest._checks import chance
from fewest.designs.base import columns_of
from fewest.selection.folds import is_exchangeable
from fewest.selection.refitting import chosen_model
from fewest.tables import Encoding, dates_of
from fewest.theory.bound import INDEPENDENT, Bound, ConditionError
from fewest.theory.holdout import binomial_limit
from fewest.theory.rounding import (
    MOST_DIGITS,
    RoundedClassifier,
    code_length,
    neighbours,
    round_to,
    support_length,
)
from fewest.vectors import read_labels, read_weights

# Neighbouring roundings are tried while a round of them takes up to this many products.
_MOST_PRODUCTS = 2e7
_MOST_ROUNDS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class ErrorGuarantee(Bound):
    """`value` bounds the true error of `model`, a rounded copy of the classifier, and not of the original."""

    model: RoundedClassifier
    #: The rounded model's error on the rows, the share of them where it agrees with the original, and its
    #: length.
    train_error: float
    agreement: float
    bits: float


def error_guarantee(
    classifier: Any, X: Any, y: Any, delta: float = 0.05, *, sample_weight: Any = None, offset: Any = None,
    row_groups: Any = None, cv: Any = None,
) -> ErrorGuarantee:  # fmt: skip
    """Bound the true error of a rounded copy of a linear classifier, which is first fitted if need be.

    The bound holds for all models of the code at once, so it does not matter how this one was chosen. The
    keywords describe the rows as for `assess`, and it refuses those that are not plain independent draws.
    """
    delta = chance("delta", delta)
    if not (hasattr(classifier, "get_params") and is_classifier(classifier)):
        raise ValueError(f"error_guarantee needs a linear classifier, got {classifier!r}.")
    require_plain_rows(classifier, X, sample_weight, offset, row_groups, cv)
    if not hasattr(classifier, "classes_"):
        classifier = clone(classifier).fit(X, y)
    if not isinstance(getattr(classifier, "coef_", None), np.ndarray):
        raise ValueError(
            "error_guarantee needs a classifier that is linear in X's own columns, with a coef_."
        )
    if len(classifier.classes_) > 2 and hasattr(classifier, "support_vectors_"):
        raise ValueError(
            "error_guarantee needs a predictor for each class, and not for each pair. Use LinearSVC."
        )
    encoding, owner = getattr(chosen_model(classifier), "_encoding", None), type(classifier).__name__
    if encoding is None:
        names = getattr(classifier, "feature_names_in_", None)
        encoding = Encoding(classifier.coef_.shape[1], None if names is None else names.tolist())
    return guarantee_on(classifier, encoding, _strict(encoding, classifier.coef_).apply(X, owner), y, delta)


def _strict(encoding: Encoding, coefs: Floats) -> Encoding:
    """Means from the data would cost bits, so gaps among the model's own numbers are an error."""
    if encoding.fills is None:
        return encoding
    return replace(encoding, fills=np.where(coefs.any(axis=0), np.nan, 0.0))


def require_plain_rows(
    estimator: Any, X: Any, sample_weight: Any, offset: Any, row_groups: Any, cv: Any
) -> None:
    splitters = (cv, getattr(estimator, "cv", None))
    weights = None if sample_weight is None else read_weights(sample_weight, np.size(sample_weight))
    faults = {
        "they have weights": weights is not None and (weights != 1).any(),
        "they come in groups": row_groups is not None,
        "they have offsets": offset is not None,
        "they are ordered in time, by X's index": dates_of(X) is not None,
        "cv suggests that they are grouped or ordered in time": not all(map(is_exchangeable, splitters)),
    }
    for fault, found in faults.items():
        if found:
            raise ConditionError(f"The guarantee needs plain, independent rows, but {fault}.")
    if isinstance(X, LinearOperator):
        raise ConditionError("The guarantee needs X's values, which a LinearOperator does not give.")


def guarantee_on(classifier: Any, encoding: Encoding, matrix: Any, y: Any, delta: float) -> ErrorGuarantee:
    """`matrix` has the classifier's columns. Its only fault can be gaps."""
    classes, labels = np.asarray(classifier.classes_), read_labels(y, matrix.shape[0])
    if unknown := set(labels.tolist()) - set(classes.tolist()):
        raise ValueError(f"y has the label {unknown.pop()!r}, which is not among the classifier's classes.")
    if encoding.levels and not encoding.implied:
        raise ConditionError("The guarantee covers text columns only in a model with an intercept.")
    coefs = np.asarray(classifier.coef_, dtype=np.float64)
    intercepts = np.zeros(len(coefs)) + classifier.intercept_
    if len(coefs) > 1:
        coefs, intercepts = coefs[1:] - coefs[0], intercepts[1:] - intercepts[0]
    used = used_columns(coefs)
    order, columns, chosen = classes.argsort(), columns_of(matrix, used), support_length(encoding, used)
    if len(gapped := used[np.isnan(np.asarray(columns.sum(axis=0), np.float64).ravel())]):
        raise ConditionError(
            f"The guarantee cannot cover filled gaps, as in {encoding.terms.describe(gapped[0])}."
        )
    search = _Search(columns, order[classes.searchsorted(labels, sorter=order)], chosen, delta)
    unit = abs(coefs[coefs != 0][0]) if len(used) else np.abs(intercepts).max() or 1.0
    best = search.run(coefs[:, used] / unit, intercepts / unit)
    # A power of two brings back roughly the original's scale, and changes no digit.
    scale, several = 2.0 ** round(math.log2(unit)), len(classes) > 2
    rounded = np.zeros((len(coefs) + several, encoding.terms.count))
    rounded[several:, used] = scale * best.coefs
    model = RoundedClassifier(
        rounded, scale * np.r_[[0.0] * several, best.intercepts], classes, _strict(encoding, rounded)
    )
    predicted, n = model._labels(model._values(matrix)), len(labels)
    errors = int((predicted != labels).sum())
    original = classes[_decide(search.products(coefs[:, used]), intercepts)]
    assumptions = (
        INDEPENDENT,
        "The columns, their units and the list of classes were settled without looking at these rows.",
        "Predictions come from the rounded model, `.model`, and not from the original.",
        *["A row with a gap in one of its numbers counts as an error."] * (encoding.fills is not None),
    )
    return ErrorGuarantee(
        binomial_limit(errors, n, math.log(delta) - best.bits * math.log(2)),
        "guarantee",
        "a bound on the true error rate of the rounded model",
        assumptions,
        f"a union bound over a code of {best.bits:.1f} bits, with an exact binomial tail",
        delta,
        model=model,
        train_error=errors / n,
        agreement=float((predicted == original).mean()),
        bits=best.bits,
    )


class _Candidate(NamedTuple):
    #: About the bound that it would get.
    cost: float
    bits: float
    coefs: Floats
    intercepts: Floats


class _Search:
    """Looks among the roundings of a model for one with few errors and a short code."""

    def __init__(self, columns: Any, codes: Indices, support_bits: float, delta: float) -> None:
        self.columns = columns if sparse.issparse(columns) else np.asarray(columns, dtype=np.float64)
        self.codes, self.support_bits, self.delta = codes, support_bits, delta
        self.means = np.asarray(self.columns.mean(axis=0)).ravel() if columns.shape[1] else np.empty(0)

    def products(self, coefs: Floats) -> Floats:
        return np.asarray(self.columns @ coefs.T)

    def run(self, coefs: Floats, intercepts: Floats) -> _Candidate:
        at_mean, fixed = intercepts + coefs @ self.means, int(np.argmax(coefs != 0)) if coefs.size else None
        plain = self._rate(_decide(self.products(coefs), intercepts))
        cheap = 2 * coefs.size * len(coefs) * (self.columns.size + 10 * len(self.codes)) <= _MOST_PRODUCTS
        best = self._place(round_to(coefs, 0), at_mean, intercepts)
        for digits in range(MOST_DIGITS + 1):
            # From here on, the digits alone would cost more than the best has in all.
            if digits and (
                coefs.size < 2 or self._cost(plain, digits * int(np.count_nonzero(coefs) - 1)) >= best.cost
            ):
                break
            here = self._place(round_to(coefs, digits), at_mean, intercepts)
            for _ in range(_MOST_ROUNDS if cheap and digits < 4 else 0):
                moved = (
                    self._place(one, at_mean, intercepts) for one in neighbours(here.coefs, digits, fixed)
                )
                if here is (here := min([here, *moved], key=lambda one: one.cost)):
                    break
            best = min(best, here, key=lambda one: one.cost)
            if self._cost(plain, here.bits) >= here.cost:
                break
        return best

    def _place(self, coefs: Floats, at_mean: Floats, original: Floats) -> _Candidate:
        """Round the intercepts, after moving them to keep the predictors at the columns' means."""
        products, wanted = self.products(coefs), np.where(original.any(), at_mean - coefs @ self.means, 0.0)
        # Finer digits than a small share of the predictors' spread change nothing.
        fineness = np.abs(wanted).max() / (float(products.std(axis=0).min()) or math.inf)
        last = int(np.clip(math.log2(fineness or 1.0) + 6, 6, MOST_DIGITS))
        options = {tuple(round_to(wanted, digits)) for digits in (0, *range(max(1, last - 8), last + 1))}
        candidates = []
        for option in map(np.array, sorted(options)):
            bits = self.support_bits + code_length(coefs, option)
            candidates.append(
                _Candidate(self._cost(self._rate(_decide(products, option)), bits), bits, coefs, option)
            )
        return min(candidates, key=lambda one: one.cost)

    def _rate(self, decisions: Indices) -> float:
        return float((decisions != self.codes).mean())

    def _cost(self, rate: float, bits: float) -> float:
        price = (bits * math.log(2) - math.log(self.delta)) / len(self.codes)
        return rate + math.sqrt(2 * rate * price) + price


def _decide(products: Floats, intercepts: Floats) -> Indices:
    """The first class has the predictor 0."""
    values = products + intercepts
    if len(intercepts) == 1:
        return np.asarray(values[:, 0] > 0, dtype=np.intp)
    return np.asarray((values.argmax(axis=1) + 1) * (values.max(axis=1) > 0))
