"""Ordinary input that breaks solvers gives the clean input's answer, or an error that names the cause."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import LOSSES, PRESETS, Objective, simulate
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fewest
from fewest.penalties import L1


class Setting:
    """An estimator and clean data for it."""

    def __init__(self, loss, solver, p):
        self.loss, self.solver = loss, solver
        self.X, self.y = simulate(0, loss, n=120, p=p, correlation=0.3)
        self.estimator = PRESETS[loss](3, solver=solver)

    def fit(self, X=None, y=None, weights=None, **parameters):
        estimator = clone(self.estimator).set_params(**parameters)
        return estimator.fit(self.X if X is None else X, self.y if y is None else y, weights)


@pytest.fixture(
    params=[(loss, solver, p) for loss in LOSSES for solver, p in [("auto", 10), ("auto", 300), ("iht", 10)]],
    ids=str,
)
def setting(request):
    return Setting(*request.param)


each_storage = pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
each_loss = pytest.mark.parametrize("loss", LOSSES)


@each_storage
@pytest.mark.parametrize("standardize", [True, False])
def test_constant_columns(setting, storage, standardize):
    weights = np.r_[0, np.ones(119)]
    # The last is constant among the rows with weight, as within one fold.
    extra = np.column_stack([np.zeros(120), np.full(120, 0.1), np.r_[5.0, np.full(119, 1e9 + 0.1)]])
    model = setting.fit(
        storage(np.hstack([extra, setting.X])), weights=weights, standardize=standardize, keep=[1]
    )
    assert not model.support_[:3].any()
    assert_allclose(
        model.coef_[..., 3:], setting.fit(weights=weights, standardize=standardize).coef_, rtol=1e-6
    )


@each_loss
@each_storage
@pytest.mark.parametrize("p", [10, 300])
@pytest.mark.parametrize("ridge", [0.0, "auto", 1.0])
def test_repeated_columns_take_one_place(loss, storage, p, ridge):
    X, y = simulate(0, loss, n=120, p=p, k=3, correlation=0.3)
    clean = PRESETS[loss](3, ridge=ridge).fit(X, y)
    model = PRESETS[loss](3, ridge=ridge).fit(storage(np.hstack([X, X, 1 - 3 * X])), y)
    assert model.certificate_.objective == pytest.approx(clean.certificate_.objective, rel=1e-9)
    assert sorted(np.flatnonzero(model.support_) % p) == np.flatnonzero(clean.support_).tolist()


@each_loss
def test_hard_thresholding_does_not_repeat_a_column(loss):
    X, y = simulate(0, loss, n=120, p=10, correlation=0.0)
    model = PRESETS[loss](3, solver="iht").fit(np.hstack([X, X]), y)
    assert len(set(np.flatnonzero(model.support_) % 10)) == 3


@each_loss
@pytest.mark.parametrize("keep", [None, [0, 1, 6]])
def test_collinear_columns_and_k_above_the_rank(loss, keep):
    X, y = simulate(0, loss, n=120, p=6, noise=2.0)
    model = PRESETS[loss](20, ridge=0.0, keep=keep).fit(
        np.column_stack([X, X[:, 0] + X[:, 1], X[:, 2:5].sum(1)]), y
    )
    assert model.certificate_.objective == pytest.approx(Objective(loss, X, y, ridge=0.0).brute_force(6))
    assert model.certificate_.status == "optimal"
    assert model.support_.sum() == 6


@pytest.mark.parametrize("p", [30, 3000])
def test_k_above_the_number_of_rows(p):
    X, y = simulate(0, n=12, p=p)
    model = fewest.BestSubsetRegressor(25).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-9)
    assert model.support_.sum() <= 11
    assert model.certificate_.status == "optimal"


def test_k_above_p(setting):
    model = setting.fit(setting.X[:, :4], k=9)
    best = Objective(setting.loss, setting.X[:, :4], setting.y).brute_force(4)
    assert model.certificate_.objective == pytest.approx(best)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("solver", ["auto", "iht"])
@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1])
def test_constant_response(k, solver, value):
    model = fewest.BestSubsetRegressor(k, solver=solver).fit(simulate(0, p=200)[0], np.full(80, value))
    assert not model.support_.any()
    assert model.intercept_ == value
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("k", [0, 1, 3, None])
def test_tiny_shapes(setting, k):
    rows = [setting.y.argmin(), setting.y.argmax()]
    for X, y in [
        (setting.X[:, :1], setting.y),
        (setting.X[rows], setting.y[rows]),
        (np.ones((120, 2)), setting.y),
    ]:
        for intercept in (True, False):
            model = setting.fit(X, y, k=k, fit_intercept=intercept)
            assert model.coef_.shape == ((X.shape[1],) if setting.loss == "squared" else (1, X.shape[1]))
            assert np.isfinite(model.predict(X)).all()


def test_path_of_one_point(setting):
    path = fewest.fit_path(setting.estimator, setting.X, setting.y, [3])
    assert_allclose(path.coefs.toarray(), np.atleast_2d(setting.fit().coef_))
    assert path.intercepts.shape == path.grid.shape == (1,)


@each_storage
def test_timestamps(setting, storage):
    X = (setting.X + 1e9) - 1e9
    clean, model = setting.fit(X), setting.fit(storage(X + 1e9))
    assert_allclose(model.coef_, clean.coef_, rtol=1e-6)
    assert model.certificate_.objective == pytest.approx(clean.certificate_.objective, rel=1e-9)


@each_storage
@pytest.mark.parametrize("power", [8, 100])
def test_columns_in_extreme_units(setting, storage, power):
    units = 10.0 ** np.random.default_rng(0).choice([-power, 0, power], setting.X.shape[1])
    assert_allclose(setting.fit(storage(setting.X * units)).coef_ * units, setting.fit().coef_, rtol=1e-6)


@pytest.mark.parametrize("p", [10, 300])
@pytest.mark.parametrize("x_unit", [1e-100, 1.0, 1e100])
@pytest.mark.parametrize("y_unit", [1e-100, 1e100])
def test_extreme_units_without_standardising(p, x_unit, y_unit):
    X, y = simulate(0, p=p)
    model = fewest.BestSubsetRegressor(standardize=False).fit(X * x_unit, y * y_unit)
    assert_allclose(model.coef_ * x_unit / y_unit, fewest.BestSubsetRegressor().fit(X, y).coef_)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_beyond_float64_are_refused(setting, unit):
    setting.X[:, 4] *= unit
    with pytest.raises(ValueError, match="column 4"):
        setting.fit()


def read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def untidy(X, _):
    """CSC with 64-bit indices, each stored twice and out of order."""
    n, p = X.shape
    indices = np.tile(np.arange(n)[::-1], 2 * p)
    matrix = sparse.csc_array((np.tile(X[::-1].T / 2, 2).ravel(), indices, 2 * n * np.arange(p + 1)), X.shape)
    assert matrix.indices.dtype == np.int64
    return matrix


FORMS = {
    **{
        name: lambda X, _, name=name: X.astype(name)
        for name in ["float32", "float16", "int64", "bool", ">f8", "object"]
    },
    "Fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "list": lambda X, _: X.tolist(),
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "CSR": lambda X, _: sparse.csr_matrix(X),
    "COO": lambda X, _: sparse.coo_array(X),
    "LIL": lambda X, _: sparse.lil_array(X),
    "sparse bool": lambda X, _: sparse.csc_array(X.astype(bool)),
    "untidy CSC": untidy,
}


@pytest.mark.parametrize("form", FORMS)
def test_storage_does_not_matter_and_is_not_changed(setting, form, tmp_path):
    X = (setting.X > 0) * 1.0
    stored = FORMS[form](X, tmp_path)
    arrays = (
        [stored.data, stored.indices]
        if form == "untidy CSC"
        else [stored]
        if hasattr(stored, "flags")
        else []
    )
    copies = [array.copy() for array in arrays]
    model, clean = setting.fit(stored), setting.fit(X)
    assert_allclose(model.coef_, clean.coef_, rtol=1e-7)
    assert_allclose(model.predict(stored), clean.predict(X), rtol=1e-7)
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 119])
def test_bad_value_in_x_is_located(storage, value, word, row):
    setting = Setting("squared", "auto", 10)
    model = setting.fit()
    setting.X[row, 7] = value
    for call in (setting.fit, model.predict):
        with pytest.raises(ValueError, match=f"{word} in column 7, row {row}"):
            call(storage(setting.X))


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_value_in_a_vector_is_located(setting, argument, value, word):
    vectors = {"y": setting.y * 1.0, "sample_weight": np.ones(120), "offset": np.zeros(120)}
    vectors[argument][9] = value
    with pytest.raises(ValueError, match=f"{argument} contains {word} in row 9"):
        setting.estimator.fit(setting.X, **vectors)


def test_negative_weight(setting):
    with pytest.raises(ValueError, match="sample_weight is negative in row 119"):
        setting.fit(weights=np.r_[np.ones(119), -1])


def test_bad_classes():
    setting = Setting("logistic", "auto", 10)
    for y, weights, message in [
        (np.ones(120), None, "one class"),
        (setting.y, setting.y, "one class"),
        (np.arange(120) / 7, None, "continuous"),
        (["a", "b", None] * 40, None, "no label in row 2"),
        (["a", np.nan] * 60, None, "no label in row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            setting.fit(y=y, weights=weights)


@pytest.mark.parametrize("classes", [["no", "yes, a much longer label"], [False, True], [-7, 2**60 + 1]])
def test_labels_are_predicted_whole(classes):
    setting, classes = Setting("logistic", "auto", 10), np.array(classes)
    predicted = setting.fit(y=classes[setting.y].tolist()).predict(setting.X)
    assert_array_equal(predicted, classes[setting.fit().predict(setting.X)], strict=True)


@pytest.mark.parametrize("p", [10, 300])
@pytest.mark.parametrize("complete", [True, False])
def test_separable_classes(p, complete):
    X, y = simulate(0, "logistic", n=120, p=p, noise=3.0)
    X[:, 4] = (y + np.abs(X[:, 4]) * (2 * y - 1)) if complete else y * (np.arange(120) % 3 > 0)
    assert fewest.BestSubsetClassifier(2).fit(X, y).support_[4]
    with pytest.warns(ConvergenceWarning, match="Separation"):
        model = fewest.BestSubsetClassifier(2, ridge=0.0).fit(X, y)
    assert model.support_[4]
    assert np.abs(model.coef_).max() < 1e4


@pytest.mark.parametrize("k", [3, None])
def test_integer_weights_are_repeated_rows(setting, k):
    weights = np.random.default_rng(0).integers(0, 3, 120)
    model = setting.fit(weights=weights, k=k)
    repeated = setting.fit(setting.X.repeat(weights, axis=0), setting.y.repeat(weights), k=k)
    assert_allclose(model.coef_, repeated.coef_, rtol=1e-6)
    assert model.certificate_.objective == pytest.approx(repeated.certificate_.objective)


def test_penalty_weights_of_zero_and_infinity():
    X, y = simulate(0)
    free = fewest.SparseRegressor(L1(1.0, np.zeros(12)), tol=1e-12).fit(X, y)
    assert_allclose(free.coef_, np.linalg.lstsq(X - X.mean(axis=0), y)[0], atol=1e-5)
    assert not fewest.SparseRegressor(L1(1.0, np.full(12, np.inf))).fit(X, y).support_.any()


@pytest.mark.parametrize("k", [None, 7])
@pytest.mark.parametrize("p", [12, 800])
@pytest.mark.parametrize("seed", range(5))
def test_noise_free_response_gets_the_smallest_exact_fit(k, p, seed):
    X, y = simulate(seed, p=p, k=4, correlation=0.8, noise=0.0)
    model = fewest.BestSubsetRegressor(k).fit(X, y + 1000)
    assert model.support_.sum() == 4
    assert model.certificate_.status == "optimal"


@each_loss
@pytest.mark.parametrize(("n", "p"), [(50, 2000), (100, 5000), (300, 3000)])
def test_pure_noise_gets_nearly_no_features(loss, n, p):
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = rng.standard_normal(n)
        sizes.append(PRESETS[loss]().fit(rng.standard_normal((n, p)), y if loss == "squared" else y > 0).k_)
    assert max(sizes) <= 2
    assert sum(sizes) <= 4


@pytest.mark.parametrize("estimator", [fewest.BestSubsetRegressor(), fewest.BestSubsetClassifier(3)])
def test_weights_that_sum_to_one(estimator):
    with pytest.raises(ValueError, match=r"weights count rows.*Rescale"):
        estimator.fit(*simulate(0, "logistic"), np.full(80, 1 / 80))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", [fewest.SparseClassifier(), fewest.SparseRegressor(loss="poisson")])
def test_a_fill_value_that_would_falsify_the_bound_is_refused(model, form):
    X, y = simulate(0, "logistic")
    X[5, 2] = 9.97e36
    with pytest.raises(ValueError, match=r"9.97e\+36 in column 2"):
        model.fit(form(X), y)
    others = np.arange(80) != 5
    least = model.fit(X[others], y[others]).certificate_.objective
    assert model.fit(form(X), y, sample_weight=others).certificate_.lower_bound <= least + 1e-9
    assert model.certificate_.objective == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_fill_value_in_a_rare_indicator_is_refused(form):
    X, y = simulate(0, "logistic")
    X[:, 2] = np.isin(np.arange(80), [7, 9, 11, 13, 15])
    X[[1, 79], 2] = 1e30
    with pytest.raises(ValueError, match=r"1e\+30 in column 2"):
        fewest.SparseClassifier().fit(form(X), y)
