"""`assess`, against plain loops over copied rows and against known risks."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from models import KINDS, Sample
from scipy import sparse, stats
from scipy.sparse.linalg import aslinearoperator
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut, PredefinedSplit, ShuffleSplit, TimeSeriesSplit

import fewest
from fewest import penalties
from fewest.assessment.splits import plan_splits
from fewest.datasets import make_sparse_classification, make_sparse_regression
from fewest.estimators.data import Data

FOLDS = KFold(4, shuffle=True, random_state=0)


def refits(estimator, X, y, cv=FOLDS):
    return [(clone(estimator).fit(X[train], y[train]), test) for train, test in cv.split(X)]


@pytest.mark.parametrize(
    "estimator",
    [
        fewest.BestSubsetRegressor(3),
        fewest.BestSubsetRegressor(),
        fewest.FusedLasso(0.1, l1_ratio=0.5, tol=1e-12),
        fewest.SparseRegressor(penalties.Adaptive(penalties.L1(0.05)), standardize=True, tol=1e-12),
        fewest.PathIC(fewest.Lasso(tol=1e-12)),
        fewest.PathCV(fewest.Lasso(tol=1e-12), cv=3),
        fewest.PathCV(fewest.BestSubsetRegressor(12), TimeSeriesSplit(3), scoring="neg_mean_absolute_error"),
    ],
)
def test_regression_is_a_loop_over_copied_rows(estimator):
    sample = make_sparse_regression(80, 12, 4, correlation=0.5, random_state=0)
    X, y, found = sample.X, sample.y, fewest.assess(estimator, sample.X, sample.y, FOLDS)
    fits, predicted = refits(estimator, X, y), np.empty(80)
    for model, test in fits:
        predicted[test] = model.predict(X[test])
    assert found.risk == pytest.approx(np.mean((y - predicted) ** 2) / 2, rel=1e-4)
    assert found.train_risk == pytest.approx(np.mean((y - clone(estimator).fit(X, y).predict(X)) ** 2) / 2)
    assert found.gap == found.risk - found.train_risk
    assert found.selection_frequency == pytest.approx(np.mean([model.support_ for model, _ in fits], axis=0))
    assert found.metrics["mae"] == pytest.approx(np.abs(y - predicted).mean(), rel=1e-4)
    baseline = np.mean([np.mean((y[test] - y[train].mean()) ** 2) / 2 for train, test in FOLDS.split(X)])
    assert (found.baseline_risk, found.metrics["r2"]) == pytest.approx((baseline, 1 - found.risk / baseline))
    assert found.risk_interval[0] < found.risk < found.risk_interval[1]
    assert found.guarantee is None
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_metrics_are_scikit_learns(n_classes):
    sample = make_sparse_regression(120, 6, 2, equal=True, random_state=1)
    X, y = sample.X, np.array(["low", "high", "top"])[np.digitize(sample.y, [0, 1][: n_classes - 1])]
    estimator = fewest.BestSubsetClassifier(2)
    found, fits = fewest.assess(estimator, X, y, FOLDS), refits(estimator, X, y)
    truth = np.concatenate([y[test] for _, test in fits])
    chances = np.vstack([model.predict_proba(X[test]) for model, test in fits])
    predicted = np.unique(y)[chances.argmax(axis=1)]
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "log_loss": metrics.log_loss(truth, chances),
        "brier": np.square(chances - (truth[:, None] == np.unique(y))).sum(axis=1).mean() / (4 - n_classes),
    }
    if n_classes == 2:
        areas = [metrics.roc_auc_score(y[test], model.decision_function(X[test])) for model, test in fits]
        pairs = [np.prod(np.unique(y[test], return_counts=True)[1]) for _, test in fits]
        expected["roc_auc"] = np.average(areas, weights=pairs)
    assert found.metrics == pytest.approx(expected, rel=1e-5)
    assert found.risk == pytest.approx(expected["log_loss"], rel=1e-5)
    assert found.guarantee.value == fewest.theory.error_guarantee(estimator, X, y).value


@pytest.mark.parametrize("kind", KINDS)
def test_every_loss_with_weights_and_offsets(kind):
    sample = Sample.draw(kind, n=120)
    estimator = sample.estimator(penalties.L1(0.02))
    found = fewest.assess(estimator, sample.X, sample.y, 3, **sample.extras)
    model = found.model
    penalty = 0.02 * np.linalg.norm(np.atleast_2d(model.coef_), axis=0).sum()
    assert found.train_risk == pytest.approx(model.certificate_.objective - penalty)
    assert found.train_risk < found.risk
    assert found.risk_interval[0] < found.risk < found.risk_interval[1]
    assert found.guarantee is None
    kept = sample.weights > 0
    extras = {name: values[kept] for name, values in sample.extras.items()}
    without = fewest.assess(estimator, sample.X[kept], sample.y[kept], 3, **extras)
    assert without.risk_interval == pytest.approx(found.risk_interval, rel=0.01)
    assert "interval" in str(found)


def test_cox_risk_is_the_partial_likelihood_of_the_held_out_predictors():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 5)) + 50
    y = np.column_stack([rng.exponential(np.exp(50 - X[:, 0])), rng.random(80) < 0.8])
    estimator, predictor = fewest.SparseCox(penalties.TopK(2)), np.empty(80)
    for model, test in refits(estimator, X, y):
        predictor[test] = model.predict(X[test]) - model.predict(np.delete(X, test, axis=0)).mean()
    terms = [
        np.log(np.exp(predictor[y[:, 0] >= time]).sum()) - own
        for (time, event), own in zip(y, predictor, strict=True)
        if event
    ]
    found = fewest.assess(estimator, X, y, FOLDS)
    assert found.risk == pytest.approx(sum(terms) / 80, rel=1e-5)
    assert 0.6 < found.metrics["concordance"] < 0.85


@pytest.mark.parametrize(
    "estimator",
    [
        fewest.GraphicalLasso(0.15),
        fewest.LatentGraphicalLasso(0.1, 0.2),
        fewest.PathIC(fewest.GraphicalLasso()),
    ],
)
def test_graphs(estimator):
    X = make_sparse_regression(100, 6, 0, correlation=0.7, random_state=0).X
    found, fits = fewest.assess(estimator, X, cv=FOLDS), refits(estimator, X, np.zeros(100))
    likelihoods = [
        stats.multivariate_normal(one.location_, one.covariance_).logpdf(X[test]) for one, test in fits
    ]
    assert found.risk == pytest.approx(-np.mean(likelihoods), rel=1e-4)
    assert found.train_risk == pytest.approx(-found.model.score(X))
    edges = np.mean([one.precision_.toarray() != 0 for one, _ in fits], axis=0) - np.eye(6)
    assert found.selection_frequency.toarray() == pytest.approx(edges)
    assert found.has_skill
    assert "x0 – x1" in str(found)


@pytest.mark.parametrize(
    ("n", "p", "k", "draws", "widest"),
    [(100, 60, 4, 60, 0.6), (100, 1000, 10, 20, 2.0), (2000, 20, 4, 40, 0.1)],
)
def test_interval_covers_the_true_risk(n, p, k, draws, widest):
    covered, widths = [], []
    for seed in range(draws):
        sample = make_sparse_regression(n, p, k, random_state=seed)
        found = fewest.assess(fewest.BestSubsetRegressor(k), sample.X, sample.y)
        covered.append(
            found.risk_interval[0] <= sample.population.risk(found.model) <= found.risk_interval[1]
        )
        widths.append(np.ptp(found.risk_interval))
    assert np.mean(covered) >= 0.9
    assert np.median(widths) < widest


def test_interval_of_a_model_with_nothing_to_fit_is_students():
    y = np.sqrt(np.linspace(1, 3, 30))
    found = fewest.assess(fewest.Lasso(1e9, fit_intercept=False), np.eye(30), y, delta=0.1)
    assert found.risk_interval == pytest.approx(stats.ttest_1samp(y**2 / 2, 0).confidence_interval(0.9))
    assert not found.has_skill


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "estimator",
    [fewest.BestSubsetRegressor(5), fewest.BestSubsetClassifier(5), fewest.BestSubsetClassifier()],
)
def test_pure_noise_has_no_skill(estimator, seed):
    sample = make_sparse_classification(60, 2000, 0, random_state=seed)
    found = fewest.assess(estimator, sample.X, sample.y, 5)
    assert not found.has_skill
    assert found.risk > 0.95 * found.baseline_risk
    assert "No skill" in str(found)
    assert found.guarantee is None or found.guarantee.value > 0.5


def test_groups_stop_a_leak_and_widen_the_interval():
    sample = make_sparse_regression(30, 200, 0, random_state=0)
    X, y, groups = sample.X.repeat(8, axis=0), sample.y.repeat(8), np.arange(30).repeat(8).astype(str)
    assert fewest.assess(fewest.Lasso(0.05), X, y).has_skill
    assert not fewest.assess(fewest.Lasso(0.05), X, y, row_groups=groups).has_skill
    empty = fewest.Lasso(1e9, fit_intercept=False)
    assert fewest.assess(empty, X, y, row_groups=groups).risk_interval == pytest.approx(
        fewest.assess(empty, sample.X, sample.y).risk_interval
    )
    with pytest.raises(ValueError, match="splits a group"):
        fewest.assess(empty, X, y, list(FOLDS.split(X)), row_groups=groups)


@pytest.mark.parametrize(
    "cv", [3, TimeSeriesSplit(2), PredefinedSplit(np.arange(60) % 3), list(KFold(3).split(range(60)))]
)
def test_held_out_rows_shape_nothing_in_a_selector(cv):
    sample, seen = make_sparse_regression(60, 5, 2, random_state=0), []

    def scorer(model, X, y):
        seen.extend(y)
        return model.score(X, y)

    y, tuned = sample.y.copy(), fewest.PathCV(fewest.BestSubsetRegressor(5), cv, scoring=scorer)
    tuned.fit(sample.X, y)
    whole, seen[:] = len(seen), []
    fewest.assess(tuned, sample.X, y, [(np.arange(50), np.arange(50, 60))])
    assert seen[whole:]
    assert set(seen[whole:]) <= set(y[:50])


def test_what_a_selector_or_an_index_knows_of_the_rows_is_not_lost():
    X, y = np.random.default_rng(0).standard_normal((2, 200, 8)).cumsum(axis=1)
    found = fewest.assess(fewest.PathCV(fewest.BestSubsetRegressor(8), TimeSeriesSplit(3)), X, y[:, 0])
    assert "later rows" in str(found)
    assert not found.has_skill
    with pytest.raises(ValueError, match="selector's own cv"):
        fewest.assess(fewest.PathCV(fewest.Lasso(), PredefinedSplit(np.arange(200) % 2)), X, y[:, 0])
    dated = pd.DataFrame(X, pd.date_range("2020", periods=200))
    assert "later rows" in str(fewest.assess(fewest.Lasso(), dated, y[:, 0], 3))
    with pytest.raises(ValueError, match="both grouped and ordered"):
        fewest.assess(fewest.Lasso(), dated, y[:, 0], row_groups=np.arange(200) % 20)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_interval_scales_with_the_response(unit):
    sample, estimator = make_sparse_regression(60, 20, 3, random_state=0), fewest.BestSubsetRegressor(4)
    plain, scaled = (
        fewest.assess(estimator, sample.X, y, 4).risk_interval for y in (sample.y, unit * sample.y)
    )
    assert np.divide(scaled, unit**2) == pytest.approx(plain)


def test_cox_risk_below_zero():
    X = np.random.default_rng(0).standard_normal((120, 3))
    y = np.column_stack([np.exp(X[:, 0] + X[:, 1]), np.ones(120)])
    found = fewest.assess(fewest.SparseCox(penalties.TopK(1)), X, y, sample_weight=np.full(120, 0.01))
    assert found.risk_interval[0] < found.risk < min(found.risk_interval[1], 0)
    assert "interval" in str(found)


def test_dated_rows_are_tested_on_later_dates():
    sample = make_sparse_classification(90, 3, 1, random_state=0)
    dates = np.random.default_rng(0).permutation(pd.date_range("2020", periods=30).repeat(3))
    frame = pd.DataFrame(sample.X, dates)
    plan = plan_splits(None, Data.read(frame, sample.y, None, None), None, 0)
    assert len(plan.splits) == 10
    assert all(dates[train].max() < dates[test].min() for train, test in plan.splits)
    found = fewest.assess(fewest.BestSubsetClassifier(1), frame, sample.y)
    assert found.guarantee is None
    assert "ordered in time" in found.no_guarantee


@pytest.mark.parametrize("cv", [LeaveOneOut(), ShuffleSplit(3, random_state=0), TimeSeriesSplit(3), 2, None])
def test_any_splitter(cv):
    sample = make_sparse_classification(50, 4, 1, signal=3, equal=True, random_state=0)
    found = fewest.assess(fewest.BestSubsetClassifier(1), sample.X, sample.y, cv)
    assert found.risk_interval[0] < sample.population.risk(found.model) < found.risk_interval[1]
    assert found.metrics["roc_auc"] > 0.7
    assert (found.guarantee is None) == isinstance(cv, TimeSeriesSplit)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.coo_matrix, aslinearoperator, pl.DataFrame, np.asfortranarray]
)
def test_storage_and_threads_change_nothing(form):
    sample, estimator = (
        make_sparse_regression(60, 20, 3, correlation=0.9, random_state=0),
        fewest.Lasso(0.1, tol=1e-12),
    )
    plain, other = (
        fewest.assess(estimator, sample.X, sample.y, 4),
        fewest.assess(estimator, form(sample.X), sample.y, 4, n_jobs=2),
    )
    assert other.risk_interval == pytest.approx(plain.risk_interval, rel=1e-4)
    assert (other.selection_frequency == plain.selection_frequency).all()
    assert len(other.stand_ins) == len(plain.stand_ins)


def test_stand_ins_are_named_and_drawn():
    rng = np.random.default_rng(2)
    cause, y = rng.standard_normal(100), rng.standard_normal(100)
    twins = {"$dose\n": cause + rng.normal(0, 0.05, 100), "level": rng.normal(0, 0.05, 100) - cause}
    frame = pd.DataFrame(twins | {"age": rng.standard_normal(100)})
    found = fewest.assess(
        fewest.BestSubsetRegressor(1), frame, y + 2 * cause, ShuffleSplit(20, test_size=0.7, random_state=0)
    )
    (chosen,) = found.model.selected_features_
    ((other, frequency, correlation),) = found.stand_ins[chosen]
    assert {chosen, other} == set(twins)
    assert correlation == pytest.approx(frame.corr().iloc[0, 1])
    assert 0 < frequency == pytest.approx(1 - found.selection_frequency[found.model.support_][0])
    assert "$dose\n" not in str(found)
    _, axes = found.plot()
    axes.figure.canvas.draw()
    assert [bar.get_width() for bar in axes.patches] == [one.frequency for one in found.choices]
    pyplot.close("all")


def test_constant_response_and_bad_input():
    X, y = np.random.default_rng(0).standard_normal((20, 3)), np.arange(20) % 2
    constant = fewest.assess(fewest.BestSubsetRegressor(1), X, np.ones(20))
    assert (constant.risk_interval, constant.has_skill) == ((0, 0), False)
    assert "nan" not in str(constant)
    lasso, classifier = fewest.Lasso(), fewest.BestSubsetClassifier(1)
    for cause, arguments in {
        "estimator from fewest": (object(), X, y),
        "at least 4 rows": (lasso, X[:3], y[:3]),
        "also trains on": (lasso, X, y, [(np.arange(20), np.arange(5))]),
        "only one row": (lasso, X, y, [(np.arange(19), [19])]),
        "30 folds": (lasso, X, y, 30),
        "delta": (lasso, X, y, None, 1.0),
        "lack the class 2": (classifier, X, np.r_[2, y[1:]]),
        "NaN in column 0, row 7": (lasso, np.where(np.arange(20)[:, None] == 7, np.nan, X), y),
        "no rows to hold out": (fewest.GraphicalLasso(covariance="precomputed"), np.eye(5)),
    }.items():
        with pytest.raises(ValueError, match=cause):
            fewest.assess(*arguments)
