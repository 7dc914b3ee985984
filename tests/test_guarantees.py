"""Bounds on a classifier's true error."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fewest
from fewest import theory
from fewest.datasets import make_sparse_classification
from fewest.theory.holdout import binomial_limit
from fewest.theory.rounding import code_length, support_length


@pytest.mark.parametrize(
    ("errors", "n"), [(0, 1), (0, 50), (3, 20), (19, 20), (400, 10_000), (300_000, 10**6)]
)
def test_binomial_bound_is_clopper_and_pearsons(errors, n):
    exact = stats.beta.isf(0.01, errors + 1, n - errors)
    assert exact <= theory.binomial_bound(errors, n, 0.01).value <= exact * (1 + 1e-8)


def test_binomial_tail_below_the_range_of_floats():
    rate = Fraction(binomial_limit(10, 3000, -2000 * math.log(2)))
    tail = sum(math.comb(3000, count) * rate**count * (1 - rate) ** (3000 - count) for count in range(11))
    assert 0.999 < tail * 2**2000 <= 1


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.5, 0.93])
def test_holdout_bounds_fail_at_most_delta_of_the_time(rate):
    chances = stats.binom.pmf(np.arange(61), 60, rate)
    binomial = np.array([theory.binomial_bound(errors, 60, 0.1).value for errors in range(61)])
    general = np.array(
        [theory.holdout_risk(3.0 * (np.arange(60) < errors), 3, 0.1).value for errors in range(61)]
    )
    assert chances[general / 3 < rate].sum() <= chances[binomial < rate].sum() <= 0.1
    assert (general / 3 <= np.arange(61) / 60 + np.sqrt(np.log(10) / 120) + 1e-9).all()


def test_holdout_error_counts_the_mistakes():
    X, y = load_breast_cancer(return_X_y=True)
    model = fewest.BestSubsetClassifier(2).fit(X[::2], y[::2])
    errors = int((model.predict(X[1::2]) != y[1::2]).sum())
    assert theory.holdout_error(model, X[1::2], y[1::2]).value == theory.binomial_bound(errors, 284).value
    with pytest.raises(ValueError, match="none of the classifier's classes"):
        theory.holdout_error(model, X, y.astype(str))
    with pytest.raises(ValueError, match="must lie from 0 to 1"):
        theory.holdout_risk([0.5, 2.0], 1)


def numbers(exponents, digits):
    magnitudes = [
        (1 + step / 2**digits) * 2.0**exponent for exponent in exponents for step in range(2**digits)
    ]
    return [0.0, *magnitudes, *(-one for one in magnitudes)]


def test_code_obeys_krafts_inequality():
    """Each size has the probability 1 / (size + 1)(size + 2), of which a finite list holds a part."""
    wide, narrow = numbers(range(-200, 200), 3), numbers(range(-8, 8), 1)

    def total(models):
        return sum(2 ** -code_length(np.array(coefs), np.array(intercepts)) for coefs, intercepts in models)

    assert 0.6 < 2 * total(([[]], [b]) for b in wide) <= 1
    assert 0.6 < 6 * total(([[w]], [b]) for w in (-1.0, 1.0) for b in wide) <= 1
    pairs = (([[w, v]], [b]) for w, v, b in product((-1.0, 1.0), narrow[1:], narrow))
    assert 0.1 < 12 * total(pairs) <= 1
    columns = [(w, v) for w in (-1.0, 1.0) for v in narrow] + [(0.0, -1.0), (0.0, 1.0)]
    alone = 2 ** -code_length(np.empty((2, 0)), np.zeros(2)) * 2
    assert 0.3 < 6 * total((([[w], [v]], [0.0, 0.0]) for w, v in columns)) / alone <= 1


def check_against_its_own_model(bound, X, y, delta=0.05):
    model = bound.model
    coefs, intercepts = (
        one[1:] if len(model.classes_) > 2 else one for one in (model.coef_, model.intercept_)
    )
    coefs = coefs[:, model.support_]
    unit = abs(coefs[coefs != 0][0])
    chosen = math.log2(math.comb(X.shape[1], coefs.shape[1]))
    assert chosen + code_length(coefs / unit, intercepts / unit) == pytest.approx(bound.bits)
    errors = (model.predict(X) != y).sum()
    assert bound.train_error == errors / len(y)
    assert bound.value == pytest.approx(stats.beta.isf(delta * 2**-bound.bits, errors + 1, len(y) - errors))


def test_three_features_of_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model = fewest.BestSubsetClassifier(3).fit(X, y)
    before, bound = model.coef_.copy(), theory.error_guarantee(model, X[X.columns[::-1]], y)
    assert bound.train_error < bound.value < 0.13
    assert bound.kind == "guarantee"
    assert "rounded" in str(bound)
    assert bound.model.selected_features_.tolist() == model.selected_features_.tolist()
    assert bound.agreement == (bound.model.predict(X) == model.predict(X)).mean() > 0.97
    assert (model.coef_ == before).all()
    check_against_its_own_model(bound, X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        fewest.BestSubsetClassifier(2),
        fewest.SparseClassifier(fewest.penalties.L1(0.05), loss="squared_hinge"),
        fewest.PathCV(fewest.SparseClassifier(), KFold(3, shuffle=True, random_state=0), rule="1se"),
        LogisticRegression(max_iter=1000),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
def test_several_classes_and_other_estimators(estimator, form):
    X, y = load_iris(return_X_y=True)
    y = np.array(["c", "a", "b"])[y]
    bound = theory.error_guarantee(estimator, form(X), y, 0.1)
    assert bound.value < 0.55
    assert not hasattr(estimator, "classes_")
    check_against_its_own_model(bound, form(X), y, 0.1)


def test_means_and_scales_cost_bits_but_not_accuracy():
    sample = make_sparse_classification(2000, 10, 2, signal=6, equal=True, random_state=0)
    plain = theory.error_guarantee(fewest.BestSubsetClassifier(2), sample.X, sample.y)
    X = sample.X * np.geomspace(1e-8, 1e3, 10) + 1e6 * np.geomspace(1e-8, 1e3, 10)
    moved = theory.error_guarantee(fewest.BestSubsetClassifier(2), X, sample.y)
    assert moved.bits > plain.bits + 15
    assert moved.train_error < plain.train_error + 0.01
    check_against_its_own_model(moved, X, sample.y)


@pytest.mark.parametrize(
    ("n", "p", "k", "signal"), [(40, 500, 3, 0), (60, 200, 1, 3), (500, 5, 1, 20), (300, 3, 0, 0)]
)
def test_guarantee_holds_against_the_known_error(n, p, k, signal):
    """Even at δ = 0.5, and where the search fits pure noise well."""
    failures = 0
    for seed in range(25):
        sample = make_sparse_classification(n, p, k, signal=signal, equal=True, random_state=seed)
        bound = theory.error_guarantee(fewest.BestSubsetClassifier(k), sample.X, sample.y, 0.5)
        failures += sample.population.error(bound.model) > bound.value
        assert signal < 20 or bound.value < 0.1
    assert failures <= 2


def test_rows_that_are_not_plain_are_refused():
    X, y = load_iris(return_X_y=True)
    model, dated = fewest.BestSubsetClassifier(1), pd.DataFrame(X, pd.date_range("2020", periods=150))
    for cause, classifier, table, options in [
        ("weights", model, X, {"sample_weight": np.full(150, 2)}),
        ("groups", model, X, {"row_groups": np.arange(150) // 2}),
        ("offsets", model, X, {"offset": np.zeros((150, 3))}),
        ("time", model, X, {"cv": TimeSeriesSplit()}),
        ("grouped", fewest.PathCV(model, GroupKFold()), X, {}),
        ("time", model, dated, {}),
        ("linear classifier", fewest.Lasso(), X, {}),
        ("own columns", make_pipeline(StandardScaler(), model), X, {}),
    ]:
        with pytest.raises(ValueError, match=cause):
            theory.error_guarantee(classifier, table, y, **options)


def test_levels_are_paid_for_and_filled_gaps_are_refused():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"site": rng.choice(["a", "a", "b", "cd"], 900), "dose": rng.normal(size=900), "other": 1.0}
    )
    frame.loc[0, "other"], y = np.nan, (frame.site == "b") | (frame.dose > 1)
    model = fewest.BestSubsetClassifier(2, missing="impute").fit(frame, y)
    bound = theory.error_guarantee(model, frame, y)
    assert bound.train_error == (bound.model.predict(frame) != y).mean() < bound.value < 0.2
    # Three terms among three columns, with names of one and two bytes.
    assert support_length(model._encoding, np.arange(3)) == pytest.approx(math.log2(27 / 6 * 6 * 12) + 24)
    frame.loc[5, "dose"] = np.nan
    with pytest.raises(ValueError, match="'dose'"):
        bound.model.predict(frame)
    assert "filled gaps" in fewest.assess(model, frame, y, 3).no_guarantee
