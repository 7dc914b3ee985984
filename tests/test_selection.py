"""Paths over α, and the choice among them."""

import _thread
import threading

import numpy as np
import pytest
from matplotlib.figure import Figure
from models import KINDS, SMOOTH, Sample
from numpy.testing import assert_allclose
from oracles import simulate
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

import fewest
from fewest.penalties import L0, L1, L1L2, MCP, SCAD, Adaptive, CappedL1, Group, LogSum, Lq, TopK

LABELS = np.arange(12) % 5
CONVEX = [L1(), L1L2(), Group(1, LABELS), Group(1, LABELS, 0.5), Adaptive(L1())]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("penalty", CONVEX, ids=lambda penalty: type(penalty).__name__)
@pytest.mark.sampled(7)
def test_path_starts_where_the_model_empties(kind, penalty):
    sample = Sample.draw(kind, n=60, p=12, uneven=kind in SMOOTH)
    options = {"keep": [0], "bounds": (-9, [9, 0] * 6)} if isinstance(penalty, L1L2) else {}
    path = fewest.fit_path(sample.estimator(penalty, **options), sample.X, sample.y, **sample.extras)
    sizes = np.count_nonzero(
        path.coefs.toarray().reshape(100, -1, 12)[:, :, len(options) // 2 :], axis=(1, 2)
    )
    assert sizes[0] == 0 < sizes[1]
    assert (
        sample.fit(penalty.at(0.99 * path.grid[0]), tol=1e-8, **options).support_[len(options) // 2 :].any()
    )
    assert {certificate.status for certificate in path.certificates} == {"optimal"}
    for index in (30, 99):
        alone = sample.fit(penalty.at(path.grid[index]), **options).certificate_
        assert path.certificates[index].objective == pytest.approx(alone.objective, abs=1e-5)
        assert path.certificates[index].lower_bound <= alone.objective


@pytest.mark.parametrize("kind", ["squared", "logistic", "multi-task"])
@pytest.mark.parametrize("penalty", [L0(), Lq(), LogSum(), CappedL1(), MCP(), SCAD()], ids=repr)
def test_concave_path_starts_where_the_model_empties(kind, penalty):
    sample = Sample.draw(kind, n=60, p=12, uneven=False)
    sizes = np.diff(fewest.fit_path(sample.estimator(penalty), sample.X, sample.y).coefs.indptr)
    assert sizes[0] == 0 < sizes[1]


@pytest.mark.parametrize("kind", ["logistic", "poisson", "multinomial"])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("options", [{}, {"keep": [1, 2]}, {"bounds": (0, 0.5), "ridge": 0.01}], ids=str)
def test_bounds_from_foreseen_slopes_stay_under_the_optimum(kind, tol, options):
    sample = Sample.draw(kind, n=60, p=150)
    rough, exact = (
        fewest.fit_path(sample.estimator(tol=own, **options), sample.X, sample.y, **sample.extras)
        for own in (tol, 1e-11)
    )
    for loose, tight in zip(rough.certificates, exact.certificates, strict=True):
        assert loose.lower_bound <= tight.objective + 1e-13
        assert loose.status == "optimal"


@pytest.mark.parametrize(("n", "p"), [(60, 900), (5000, 200), (300, 60)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_lasso_path_is_scikit_learns(n, p, storage):
    X, y = simulate(0, n=n, p=p, k=8)
    path = fewest.fit_path(fewest.Lasso(), storage(X + 1), y)
    expected = lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=path.grid, tol=1e-11, max_iter=10**6)[1].T
    assert_allclose(path.coefs.toarray(), expected, atol=1e-4)
    losses = ((y - path.coefs @ (X + 1).T - path.intercepts[:, None]) ** 2).mean(axis=1) / 2
    objectives = [certificate.objective for certificate in path.certificates]
    assert_allclose(objectives, losses + path.grid * np.abs(path.coefs).sum(axis=1), rtol=1e-10)


def test_path_with_classes_has_flattened_rows_and_plots():
    sample = Sample.draw("multinomial", uneven=False)
    path = fewest.fit_path(sample.estimator(), sample.X, sample.y, [0.05, 0.2])
    model = sample.fit(L1(0.05))
    assert_allclose(path.coefs.toarray()[0], model.coef_.ravel(), atol=5e-3)
    assert_allclose(path.intercepts[0], model.intercept_, atol=5e-3)
    assert len(path.plot(Figure().subplots()).lines) == model.support_.sum()


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_cross_validation_is_lasso_cvs(n_jobs):
    X, y = simulate(0, p=200, noise=2)
    ours = fewest.PathCV(fewest.Lasso(), n_jobs=n_jobs).fit(X, y)
    theirs = LassoCV(alphas=ours.path_.grid, tol=1e-10, max_iter=10**6).fit(X, y)
    assert_allclose(-2 * ours.scores_, theirs.mse_path_.T, rtol=1e-3)
    assert ours.alpha_ == ours.best_estimator_.alpha == theirs.alpha_
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "penalty", "scoring"),
    [
        ("squared", Adaptive(L1()), "r2"),
        ("multi-task", Group(1, LABELS), "neg_mean_absolute_error"),
        ("logistic", L1L2(), "roc_auc"),
        ("multinomial", L1(), "neg_log_loss"),
        ("huber", TopK(3), "r2"),
        ("cox", L1(), lambda model, X, y: model.score(X, y)),
    ],
)
@pytest.mark.filterwarnings("ignore:The best")
def test_scores_are_those_of_fits_on_copied_folds(kind, penalty, scoring):
    sample, patients = Sample.draw(kind, n=90, p=12), np.arange(90) // 3
    # If a held-out row reached the scaling, this one would show.
    sample.X[0, 0] = 40
    grid = [1, 2, 3] if isinstance(penalty, TopK) else [0.01, 0.1, 0.03]
    estimator = sample.estimator(penalty, standardize=True, tol=1e-10)
    search = fewest.PathCV(estimator, GroupKFold(3), scoring=scoring, grid=grid)
    search.fit(sample.X, sample.y, row_groups=patients)
    for strength, scores in zip(grid, search.scores_.T, strict=True):
        model = clone(estimator).set_params(penalty=penalty.at(strength))
        assert_allclose(
            scores,
            cross_val_score(model, sample.X, sample.y, groups=patients, cv=GroupKFold(3), scoring=scoring),
            atol=1e-4,
        )


@pytest.mark.parametrize("kind", [*SMOOTH, "quantile"])
@pytest.mark.filterwarnings("ignore:The best")
def test_default_score_is_the_held_out_loss(kind):
    sample, folds = Sample.draw(kind, n=60), list(KFold(2).split(range(60)))
    search = fewest.PathCV(sample.estimator(tol=1e-9), folds, grid=[0.05]).fit(
        sample.X, sample.y, **sample.extras
    )
    for (train, test), score in zip(folds, search.scores_[:, 0], strict=True):
        training, held_out = (
            Sample(kind, sample.X[rows], sample.y[rows], sample.weights[rows], sample.offset[rows])
            for rows in (train, test)
        )
        model = training.fit(L1(0.05), tol=1e-9)
        totals = [
            part.loss_at(model.coef_, model.intercept_) * part.weights.sum()
            for part in (held_out, sample, training)
        ]
        expected = totals[1] - totals[2] if kind == "cox" else totals[0]
        assert -score == pytest.approx(expected / held_out.weights.sum(), abs=1e-3)


def test_a_scorer_sees_the_offsets_and_weights():
    sample = Sample.draw("poisson", n=90)
    search = fewest.PathCV(sample.estimator(), 3, scoring="neg_mean_poisson_deviance")
    search.fit(sample.X, sample.y, **sample.extras)
    model = clone(search.best_estimator_).fit(
        sample.X[30:], sample.y[30:], sample.weights[30:], sample.offset[30:]
    )
    expected = mean_poisson_deviance(
        sample.y[:30], model.predict(sample.X[:30], sample.offset[:30]), sample_weight=sample.weights[:30]
    )
    assert -search.scores_[0, search.best_index_] == pytest.approx(expected, rel=1e-3)


def test_one_standard_error_rule():
    X, y = simulate(0, p=50, noise=2)
    search = fewest.PathCV(fewest.Lasso(), rule="1se").fit(X, y)
    means, best = search.scores_.mean(axis=0), search.scores_.mean(axis=0).argmax()
    assert (
        search.alpha_
        == search.path_.grid[means >= means[best] - search.scores_[:, best].std(ddof=1) / 5**0.5].max()
    )
    assert search.best_index_ < best


def test_row_groups_stay_together():
    rng = np.random.default_rng(0)
    patients = np.tile(np.arange(30), 5)
    X, y = rng.normal(size=(30, 200))[patients], rng.normal(size=30)[patients]
    assert (
        fewest.PathCV(fewest.Lasso(), rule="1se").fit(X, y, row_groups=patients.astype(str)).support_.sum()
        < 3
    )
    with pytest.raises(ValueError, match="splits a group"), pytest.warns(UserWarning, match="ignored"):
        fewest.PathCV(fewest.Lasso(), KFold(3)).fit(X, y, row_groups=patients)


@pytest.mark.parametrize("selector", [fewest.PathCV, fewest.PathIC])
def test_best_point_at_the_end_of_the_grid(selector):
    X, y = simulate(0, n=200, noise=0.1)
    search = selector(fewest.Lasso()).fit(X, y + 1e4 * X[:, 0])
    assert search.alpha_ < 1e-4 * search.path_.grid[0]
    with pytest.warns(ConvergenceWarning, match="end of the grid"):
        selector(fewest.Lasso(), grid=[1.0, 0.5]).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="end of the grid"):
        selector(fewest.BestSubsetRegressor(2)).fit(X, y)


@pytest.mark.parametrize("selector", [fewest.PathIC, lambda model: fewest.PathCV(model, rule="1se")])
def test_both_serve_best_subset(selector):
    X, y = simulate(0, n=400, p=300, k=14, noise=0.5)
    search = selector(fewest.BestSubsetRegressor()).fit(X, y)
    assert search.k_ == search.best_estimator_.k == search.support_.sum() == 14
    assert "chose k = 14" in search.summary()


@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic"])
@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_criteria(criterion, ratio):
    X, y = simulate(0, n=100)
    search, centred = fewest.PathIC(fewest.ElasticNet(1, ratio), criterion).fit(X, y), X - X.mean(axis=0)
    expected = []
    for alpha, w, b in zip(
        search.path_.grid, search.path_.coefs.toarray(), search.path_.intercepts, strict=True
    ):
        squares = np.linalg.svd(centred[:, w != 0], compute_uv=False) ** 2 / 100
        price = (squares / (squares + alpha * (1 - ratio))).sum() * (2 if criterion == "aic" else np.log(100))
        price += 2 * np.log(12) * len(squares) * (criterion == "ebic")
        expected.append(100 * np.log(np.mean((y - X @ w - b) ** 2) / 2) + price)
    assert_allclose(search.criteria_, expected, atol=1e-5)
    assert search.best_index_ == np.argmin(expected)


def test_group_degrees_of_freedom_are_the_divergence_of_the_fit():
    X, y = simulate(0, n=40)
    model = fewest.GroupLasso(0.2, LABELS, 0.3, tol=1e-13)
    fitted = clone(model).fit(X, y).predict(X)
    divergence = (
        sum(clone(model).fit(X, y + 1e-5 * row).predict(X) @ row - fitted @ row for row in np.eye(40)) / 1e-5
    )
    value = fewest.PathIC(model, "aic", grid=[0.2]).fit(X, y).criteria_[0]
    assert (value - 40 * np.log(np.mean((y - fitted) ** 2) / 2)) / 2 == pytest.approx(
        divergence - 1, abs=1e-2
    )


def test_a_class_missing_from_a_fold_is_named():
    with pytest.raises(ValueError, match="lack the class 'rare'"):
        fewest.PathCV(fewest.SparseClassifier(), KFold(2)).fit(simulate(0)[0], ["a", "b"] * 39 + ["rare"] * 2)


def test_ctrl_c_ends_every_fold():
    X, y = simulate(0, n=200)
    calls = []

    def scorer(model, X, y):
        calls.append(threading.current_thread())
        if len(calls) == 1:
            _thread.interrupt_main()
        return model.score(X, y)

    with pytest.raises(KeyboardInterrupt):
        fewest.PathCV(fewest.Lasso(), cv=100, scoring=scorer, n_jobs=2).fit(X, y)
    assert len(calls) < 100 * 100
    assert not any(thread.is_alive() for thread in calls)


@pytest.mark.parametrize("verbose", [False, True])
def test_progress_bar_shows_when_asked_and_stays_out_of_logs(verbose, capsys, monkeypatch):
    monkeypatch.setattr("fewest.progress._DELAY", 0.0)
    fewest.PathCV(fewest.Lasso(verbose=verbose)).fit(*simulate(0))
    assert ("Cross-validating" in capsys.readouterr().err) == verbose


def test_separation_in_the_folds_is_told_and_the_empty_model_is_tried():
    X = simulate(0, n=40, p=30)[0]
    y = X[:, 0] > 0
    y[np.abs(X[:, 0]).argmax()] ^= True
    with pytest.warns(ConvergenceWarning, match="Separation"):
        search = fewest.PathCV(fewest.SparseClassifier(MCP())).fit(X, y)
    assert search.mean_scores_[0] == pytest.approx(-np.log(2), abs=0.05)


def test_repeating_the_folds_does_not_shrink_the_standard_error():
    X, y = simulate(0)
    folds = list(KFold(4).split(X))
    once, often = (
        fewest.PathCV(fewest.Lasso(), folds * count).fit(X, y).standard_errors_ for count in (1, 10)
    )
    assert_allclose(often, once * np.sqrt(0.75 * 40 / 39))


def test_no_time_gives_a_stopped_choice():
    X, y = simulate(0, "logistic", p=300)
    assert fewest.PathCV(fewest.SparseClassifier(time_limit=0)).fit(X, y).certificate_.status == "stopped"


def test_grid_search_reaches_the_default_penalty():
    assert fewest.SparseRegressor().set_params(penalty__alpha=0.3).penalty.alpha == 0.3
