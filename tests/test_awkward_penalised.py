"""Ordinary input that breaks solvers, for the penalised models."""

import numpy as np
import pandas as pd
import pytest
from models import KINDS, SMOOTH, Sample
from numpy.testing import assert_allclose, assert_array_equal
from oracles import simulate
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fewest
from fewest import losses
from fewest.penalties import L1, L1L2, MCP, SCAD, Adaptive, Group, LogSum, Lq, TopK

each_kind = pytest.mark.parametrize("kind", KINDS)
each_storage = pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
each_penalty = pytest.mark.parametrize("penalty", [L1(0.05), L1L2(0.05), MCP(0.1), TopK(2)], ids=repr)


def same_objective(model, other):
    assert model.certificate_.objective == pytest.approx(other.certificate_.objective, abs=1e-5)
    assert model.certificate_.status in ("optimal", "local")


@each_kind
@each_penalty
@each_storage
@pytest.mark.sampled(5)
def test_constant_columns(kind, penalty, storage):
    sample = Sample.draw(kind, n=70, p=5)
    extra = np.column_stack([np.zeros(70), np.full(70, 0.1), np.where(sample.weights > 0, 1e9, 5.0)])
    model = sample.fit(penalty, storage(np.hstack([extra, sample.X])), standardize=True, keep=[1])
    assert not model.support_[:3].any()
    same_objective(model, sample.fit(penalty, standardize=True))


def test_constant_column_in_a_group_or_in_one_fold():
    X, y = simulate(0)
    X[:, 1], X[16:, 2] = 3.0, 0.0
    search = fewest.PathCV(fewest.GroupLasso(1, np.arange(12) // 6, standardize=True)).fit(X, y)
    assert search.support_[:3].tolist() == [True, False, True]
    assert np.isfinite(search.scores_).all()


@each_kind
@pytest.mark.parametrize("keep", [None, [0, 9]])
def test_repeated_columns(kind, keep):
    sample = Sample.draw(kind, n=60)
    same_objective(
        sample.fit(L1(0.02), np.tile(sample.X, 3), keep=keep), sample.fit(L1(0.02), keep=keep and [0])
    )


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile", "poisson"])
@each_penalty
def test_constant_response(loss, penalty):
    X, y = simulate(0)[0], np.full(80, 0.3)
    model = fewest.SparseRegressor(penalty, loss=loss)
    for fitted in (model.fit(X, y), fewest.PathCV(model).fit(X, y), fewest.PathIC(model).fit(X, y)):
        assert not fitted.support_.any()
        assert_allclose(fitted.predict(X), y)
        assert fitted.certificate_.status == "optimal"


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("kind", ["squared", "huber", "quantile", "poisson", "logistic", "hinge", "cox"])
@each_penalty
@pytest.mark.parametrize("p", [1, 200])
def test_two_rows_and_a_path_of_one_point(kind, penalty, p):
    X, y = (
        np.random.default_rng(0).normal(size=(2, p)),
        np.array([[1, 1], [2, 0]] if kind == "cox" else [0, 1]),
    )
    estimator = Sample(kind, X, y, None, None).estimator(penalty)
    assert np.isfinite(estimator.fit(X, y).coef_).all()
    assert fewest.fit_path(estimator, X, y, [1]).coefs.shape == (1, p)


@each_kind
@each_storage
def test_timestamps(kind, storage):
    sample = Sample.draw(kind, n=60)
    shifted = sample.X + 1e9 * (np.arange(9) < 4)
    model = sample.fit(L1(0.02), storage(shifted))
    same_objective(model, sample.fit(L1(0.02)))


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
@pytest.mark.parametrize("solver", ["newton", "fista"])
def test_response_far_from_zero(loss, solver):
    X, y = simulate(0)
    model = fewest.SparseRegressor(loss=loss, solver="auto" if loss == "quantile" else solver)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(X, y + 1e9).coef_, expected, atol=1e-4)
    assert model.certificate_.status == "optimal"


@each_kind
@pytest.mark.parametrize("power", [8, 100])
@pytest.mark.sampled(5)
def test_columns_in_extreme_units(kind, power):
    sample = Sample.draw(kind, n=90)
    X = sample.X * np.logspace(-power, power, 9)
    assert_array_equal(*(sample.fit(L1(0.05), own, standardize=True).support_ for own in (X, None)))
    for penalty in (L1(0.05), Group(0.05, np.arange(9) // 3), MCP(0.05)):
        model = sample.fit(penalty, X)
        assert np.isfinite(model.coef_).all()
        assert model.certificate_.status != "stopped"


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_response_in_extreme_units(unit):
    X, y = simulate(0, p=200)
    scaled, plain = (fewest.fit_path(fewest.Lasso(), X, own) for own in (y * unit, y))
    assert_allclose(scaled.coefs.toarray() / unit, plain.coefs.toarray(), atol=1e-4)


@pytest.mark.parametrize("kind", ["squared", "multinomial", "cox"])
@pytest.mark.parametrize(
    "form", [np.float32, np.int8, bool, sparse.coo_array, sparse.csr_matrix, np.asfortranarray]
)
def test_storage_does_not_matter_and_is_not_changed(kind, form):
    sample = Sample.draw(kind, n=60, p=150)
    sample.X = (sample.X > 1) * 1.0
    stored, y = (
        sample.X.astype(form) if form in (np.float32, np.int8, bool) else form(sample.X),
        sample.y.copy(),
    )
    for array in (sample.y, sample.weights, sample.offset):
        array.flags.writeable = False
    same_objective(sample.fit(L1(0.02), stored), sample.fit(L1(0.02)))
    assert_array_equal(sparse.csr_array(stored).toarray(), sample.X)
    assert_array_equal(sample.y, y)


@pytest.mark.parametrize("kind", ["multi-task", "cox"])
def test_bad_value_in_a_response_of_several_columns(kind):
    sample = Sample.draw(kind)
    sample.y[7, 0] = np.nan
    with pytest.raises(ValueError, match=r"y.* contains NaN in row 7"):
        sample.fit(L1())


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
def test_text_labels_of_three_classes(loss):
    X = simulate(0, n=200)[0]
    y = np.array(["b", "a much longer label", "NA"])[X[:, :3].argmax(axis=1)]
    model = fewest.SparseClassifier(loss=loss, class_weight="balanced").fit(X, y)
    assert model.coef_.shape == (3, 12)
    assert (model.predict(X) == y).mean() > 0.9
    assert "a much longer label" in model.summary()
    assert hasattr(model, "predict_proba") == (loss == "logistic")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{"penalty": L1(0)}, {"penalty": MCP(0.02)}, {"refit": True}, {"keep": [0, 1, 2]}]
)
def test_separable_classes(n_classes, options):
    X = simulate(0)[0]
    y = X[:, :n_classes].argmax(axis=1)
    with pytest.warns(ConvergenceWarning, match="Separation"):
        model = fewest.SparseClassifier(**options).fit(X, y)
    assert model.score(X, y) == 1
    assert fewest.SparseClassifier(L1(1e-4)).fit(X, y).certificate_.status == "optimal"


@pytest.mark.parametrize("penalty", [L1(1e4), TopK(3)], ids=repr)
def test_poisson_counts_in_the_millions(penalty):
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(200, 20)), rng.uniform(1e6, 1e8, 200)
    y = rng.poisson(exposure * np.exp(X[:, :3] @ [1, -2, 0.5]))
    model = fewest.SparseRegressor(penalty, loss="poisson").fit(X, y, offset=np.log(exposure))
    assert_allclose(model.coef_, [1, -2, 0.5] + [0] * 17, atol=1e-3)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("kind", SMOOTH)
def test_integer_weights_are_repeated_rows_in_the_grid_and_criteria(kind):
    sample, counts = Sample.draw(kind, n=90), np.arange(90) % 3
    search, rows = (
        fewest.PathIC(sample.estimator(standardize=True, tol=1e-10), "bic"),
        np.repeat(np.arange(90), counts),
    )
    grid, criteria = search.fit(sample.X, sample.y, counts).path_.grid, search.criteria_
    assert_allclose(search.fit(sample.X[rows], sample.y[rows]).path_.grid, grid)
    assert_allclose(search.criteria_, criteria, atol=1e-2)


def test_group_labels_unsorted_interleaved_or_text():
    X, y = simulate(0, p=6)
    table = pd.DataFrame(X, columns=list("abcdef"))
    expected = (
        fewest.GroupLasso(0.3, [0, 0, 1, 1, 1, 2])
        .fit(X[:, [0, 3, 1, 2, 5, 4]], y)
        .predict(X[:, [0, 3, 1, 2, 5, 4]])
    )
    for groups in (
        ["z", "k", "k", "z", "m", "k"],
        [9, -1, -1, 9, 4, -1],
        {"one": ["d", "a"], "two": ["f", "b", "c"]},
    ):
        assert_allclose(fewest.GroupLasso(0.3, groups).fit(table, y).predict(table), expected, atol=1e-5)


@pytest.mark.parametrize("weight", [0, np.inf])
def test_penalty_weights_of_zero_or_infinity_for_all(weight):
    X, y = simulate(0)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(80)]), y)[0][:12] * (weight == 0)
    for penalty in (L1(1, [weight] * 12), Group(1, np.arange(12) // 4, weights=[weight] * 3)):
        for model in (fewest.SparseRegressor(penalty), fewest.PathCV(fewest.SparseRegressor(penalty))):
            assert_allclose(model.fit(X, y).coef_, expected, atol=1e-7)
            assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("estimator", [fewest.Lasso(refit=True), fewest.SparseRegressor(MCP())], ids=repr)
def test_noise_free_response_gets_the_smallest_exact_fit(estimator):
    X, y = simulate(0, p=200, noise=0.0, correlation=0.2)
    assert fewest.PathIC(estimator).fit(X, y).support_.sum() == 3


@pytest.mark.parametrize("penalty", [L1(), MCP(), Group(1, np.arange(2000) // 4)], ids=["L1", "MCP", "Group"])
def test_pure_noise_gets_nearly_no_features(penalty):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2000)), rng.normal(size=60)
    assert fewest.PathIC(fewest.SparseRegressor(penalty)).fit(X, y).support_.sum() <= 1


def test_weights_that_sum_to_one():
    with pytest.raises(ValueError, match="weights count rows"):
        fewest.PathIC(fewest.Lasso()).fit(*simulate(0), np.full(80, 1 / 80))


@each_kind
@pytest.mark.parametrize("p", [9, 150])
@pytest.mark.filterwarnings("ignore:Separation")
def test_path_down_to_a_very_weak_penalty(kind, p):
    sample = Sample.draw(kind, p=p)
    path = fewest.fit_path(
        sample.estimator(), sample.X, sample.y, [*np.geomspace(1, 1e-14, 15), 0], **sample.extras
    )
    assert np.isfinite(path.coefs.data).all()
    assert {certificate.status for certificate in path.certificates} == {"optimal"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": L1L2(1, 2)}, "l1_ratio"),
        ({"penalty": Lq(1, 0)}, "q must"),
        ({"penalty": SCAD(1, 1)}, "gamma"),
        ({"penalty": LogSum(1, 0)}, "theta"),
        ({"penalty": Adaptive(MCP())}, "base"),
        ({"penalty": Group(1, np.arange(12) // 4, weights=[1, 2])}, "weights"),
        ({"penalty": Group(1, np.arange(12) // 4, weights={0: 1, 1: 1})}, "weights"),
        ({"penalty": MCP(), "solver": "fista"}, "solver"),
        ({"loss": losses.Huber(0)}, "delta"),
        ({"loss": losses.Quantile(1)}, "tau"),
        ({"loss": "poisson"}, "at least 0"),
        *[
            ({"bounds": bounds}, "bounds")
            for bounds in (0, (1, 2), (0, np.nan), ([0, 0], 1), ({"age": 0}, None))
        ],
    ],
)
def test_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fewest.SparseRegressor(**options).fit(*simulate(0))


def test_bounds_by_name():
    X, y = simulate(0, p=3)
    table = pd.DataFrame(X, columns=list("abc"))
    by_name = fewest.Lasso(0.01, bounds=({"b": 0, "c": -0.1}, {"c": 0.1})).fit(table, y)
    assert_allclose(
        by_name.coef_, fewest.Lasso(0.01, bounds=([None, 0, -0.1], [None, None, 0.1])).fit(X, y).coef_
    )
    assert abs(by_name.coef_[2]) == 0.1


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("seed", range(8))
def test_free_rare_columns_do_not_run_away_where_the_loss_is_flat(loss, seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((60, 10)) < 0.05) * 1.0
    y = X[:, :3].sum(axis=1) + rng.normal(size=60) > 0.3
    model = fewest.SparseClassifier(L1(0.02), loss=loss, keep=[0, 1, 2]).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert np.abs(model.coef_).max() < 1e4


def test_faint_penalty_against_a_bound():
    assert fewest.Lasso(1e-10, bounds=(-0.3, 0.3)).fit(*simulate(0)).certificate_.status == "optimal"


def test_overdispersed_noise_gets_nearly_no_features():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 50)), rng.negative_binomial(1, 0.02, 300)
    assert fewest.BestSubsetRegressor(loss="poisson").fit(X, y).k_ <= 1
    assert fewest.PathIC(fewest.SparseRegressor(loss="poisson")).fit(X, y).support_.sum() <= 1
