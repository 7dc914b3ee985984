"""Ordinary input that breaks solvers, and changes that must not matter, for every estimator they apply to.

Each gives the clean input's answer, or a ValueError that names the cause.
"""

import numpy as np
import pandas as pd
import pytest
from everyone import ENTRANTS, TIED, assert_same, assert_sound, entrants, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

import fewest
from fewest import estimators
from fewest import penalties as P

everyone, linear = entrants(), entrants(but=["graph"])


def test_no_estimator_is_left_out():
    made = {type(one.make(TIED)).__name__ for one in ENTRANTS.values()}
    assert made == {*estimators.__all__, "PathCV", "PathIC"}


@everyone
def test_constant_columns(entrant):
    X, y = entrant.draw()
    wider = np.column_stack([X, np.zeros(60), np.full(60, 0.1)])
    if entrant.has("graph"):
        with pytest.raises(ValueError, match="column 6 is constant"):
            entrant.fit(wider, y)
        return
    assert_same(found := entrant.fit(wider, y), entrant.fit(X, y), slice(TIED))
    assert not weights_of(found)[:, TIED:].any()


@entrants(but=["online", "criterion", "selects"])
def test_a_column_that_is_constant_in_one_fold(entrant):
    X, y = entrant.draw()
    X[20:, 5] = 0.0
    estimator = entrant.make(TIED, standardize=True)
    folds = [(np.arange(20, 60), np.arange(20)), (np.arange(40), np.arange(40, 60))]
    is_size = hasattr(estimator, "k") or hasattr(getattr(estimator, "penalty", None), "k")
    with pytest.warns(ConvergenceWarning, match="end of the grid"):
        search = fewest.PathCV(
            estimator, folds, grid=[0, 1] if is_size else [50, 0.03 if entrant.has("classifies") else 0.2]
        ).fit(X, y)
    assert np.isfinite(search.scores_).all()


@everyone
def test_repeated_and_collinear_columns(entrant):
    X, y = entrant.draw()
    found, plain = entrant.fit(np.column_stack([X, X[:, 0], -2 * X[:, 1]]), y), entrant.fit(X, y)
    assert_sound(found)
    if entrant.has("subset") or entrant.has("l1"):
        assert found.certificate_.objective == pytest.approx(plain.certificate_.objective, abs=1e-5)
    if entrant.has("subset"):
        assert not (found.support_[:2] & found.support_[TIED:]).any()


@linear
def test_constant_response(entrant):
    X, y = entrant.draw()
    y = np.ones_like(y)
    if entrant.has("classifies"):
        with pytest.raises(ValueError, match="one class"):
            entrant.fit(X, y)
        return
    assert_sound(found := entrant.fit(X, y))
    assert_allclose(found.predict(X), 0 if entrant.has("survival") else 1, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize(("n", "p"), [(60, 1), (2, TIED)])
@everyone
def test_one_feature_or_two_rows(entrant, n, p):
    X, y = entrant.draw(1, n, p)
    X[0] += 1 / 16
    assert_sound(found := entrant.fit(X, y))
    assert weights_of(found).shape[1] == p
    assert entrant.has("graph") or len(found.predict(X)) == n


@entrants(but=["online", "selects", "criterion"])
def test_a_path_of_one_point_and_one_down_to_nothing(entrant):
    X, y = entrant.draw()
    model = entrant.fit(X, y)
    strength = model.alpha if entrant.has("graph") else model._penalty()[0].level
    one = fewest.fit_path(model, X, y, [strength])
    assert one.coefs.shape[0] == 1
    assert one.certificates[0].objective == pytest.approx(model.certificate_.objective, abs=1e-5)
    if isinstance(strength, float):
        weak = fewest.fit_path(model, X, y, [strength, 1e-6, 1e-14]).certificates
        assert all(
            later.lower_bound <= min(one.objective for one in weak[: place + 1]) + 1e-12
            for place, later in enumerate(weak)
        )
        assert weak[-1].status != "optimal" or weak[-1].objective <= weak[1].objective + 1e-5


@entrants("subset")
def test_k_above_p_or_the_rank(entrant):
    X, y = entrant.draw()
    whole = entrant.fit(X, y, k=TIED)
    assert_same(entrant.fit(X, y, k=50), whole)
    if not entrant.has("ridged"):
        found = entrant.fit(np.column_stack([X, X @ np.tri(TIED)]), y, k=10)
        assert found.certificate_.objective == pytest.approx(whole.certificate_.objective)


@everyone
def test_timestamps(entrant):
    X, y = entrant.draw()
    assert_same(entrant.fit(X + np.array([1e9, 0, 0, -1e9, 0, 0]), y), entrant.fit(X, y))


@pytest.mark.parametrize("reach", [8, 100])
@everyone
def test_units(entrant, reach):
    X, y = entrant.draw()
    factors = np.logspace(-reach, reach, TIED)
    assert_same(found := entrant.fit(X * factors, y), expected := entrant.fit(X, y), factors=factors)
    assert_array_equal(weights_of(found) != 0, weights_of(expected) != 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@everyone
def test_extreme_units_end_without_standardising(entrant):
    X, y = entrant.draw()
    found = entrant.fit(X * np.logspace(-8, 8, TIED), y, standardize=False, max_iter=30)
    assert np.isfinite(weights_of(found)).all()
    assert found.certificate_.lower_bound <= found.certificate_.objective


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unsorted_and_repeated(X):
    """CSC with 64-bit indices that fall, each twice with half of its value."""
    rows = np.tile(np.arange(len(X))[::-1].repeat(2), X.shape[1])
    starts = np.arange(X.shape[1] + 1) * 2 * len(X)
    return sparse.csc_array((X[::-1].T.ravel().repeat(2) / 2, rows, starts), shape=X.shape)


def snapshot(X):
    return (
        [part.copy() for part in (X.data, X.indices)]
        if getattr(X, "format", "") in ("csr", "csc")
        else [X.copy() if isinstance(X, np.ndarray) else X.toarray()]
    )


@everyone
def test_storage(entrant, tmp_path):
    X, y = entrant.draw()
    X *= np.random.default_rng(0).random(X.shape) < 0.7
    np.save(tmp_path / "X.npy", X)
    expected, dense = (
        entrant.fit(X, y),
        [X.astype(np.float32), X.repeat(2, axis=1)[:, ::2], read_only(X), np.load(tmp_path / "X.npy", "r")],
    )
    for stored in (*dense, sparse.csr_array(X), sparse.coo_array(X), unsorted_and_repeated(X)):
        before, labels = snapshot(stored), None if y is None else read_only(y)
        assert_same(entrant.fit(stored, labels), expected)
        for old, new in zip(before, snapshot(stored), strict=True):
            assert_array_equal(old, new)
    assert_same(entrant.fit((8 * X).astype(np.int8), y), expected, factors=8)
    assert_same(entrant.fit(X > 0, y), entrant.fit(1.0 * (X > 0), y))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@everyone
def test_bad_values_are_located(entrant, value):
    X, y = entrant.draw()
    bad, weights = X.copy(), np.ones(60)
    bad[7, 2] = weights[7] = value
    faults = [
        ("column 2, row 7", (bad, y)),
        ("column 2, row 7", (sparse.csr_array(bad), y)),
        ("sample_weight.* row 7", (X, y, weights)),
    ]
    faults.append(("sample_weight is negative in row 7", (X, y, np.where(np.arange(60) == 7, -1, 1))))
    if y is not None:
        faults.append(("y.* row 7", (X, (y.T + (weights - 1)).T)))
    for message, arguments in faults:
        with np.errstate(invalid="ignore"), pytest.raises(ValueError, match=message):
            entrant.fit(*arguments)


@entrants("classifies")
def test_labels_come_back_whole(entrant):
    X, y = entrant.draw()
    expected = entrant.fit(X, y).predict(X)
    for names in (
        np.array(["a", "a rather long name", "ü"]),
        *[np.array([False, True])] * entrant.has("classes"),
    ):
        found = entrant.fit(X, names[y]).predict(X)
        assert_array_equal(found, names[expected])
        assert found.dtype.kind == names.dtype.kind


@entrants("classes")
def test_separable_classes(entrant):
    X = entrant.draw()[0]
    y = X[:, 0] > 0.01
    assert_sound(entrant.fit(X, y))
    if entrant.has("subset") or entrant.make(TIED).loss == "logistic" and entrant.has("l1"):  # noqa: RUF021
        with pytest.warns(ConvergenceWarning, match="Separation"):
            assert np.isfinite(entrant.fit(X, y, ridge=0.0, keep=[0]).coef_).all()


@entrants("counts")
def test_counts_in_the_millions(entrant):
    X, y = entrant.draw()
    assert_sound(found := entrant.fit(X, y * 1e6))
    assert found.predict(X).mean() == pytest.approx(1e6 * y.mean(), rel=1e-3)


@entrants(but=["resamples"])
def test_integer_weights_are_repeated_rows(entrant):
    X, y = entrant.draw()
    times = np.random.default_rng(1).integers(0, 4, 60)
    assert_same(
        entrant.fit(X, y, times), entrant.fit(X.repeat(times, 0), None if y is None else y.repeat(times, 0))
    )


@pytest.mark.parametrize("seed", range(3))
@entrants(but=["resamples"])
def test_the_order_of_rows_and_columns_does_not_matter(entrant, seed):
    (X, y), rng = entrant.draw(seed), np.random.default_rng(seed)
    rows, columns = rng.permutation(60), np.arange(TIED) if entrant.has("ordered") else rng.permutation(TIED)
    assert_same(
        entrant.fit(X[rows][:, columns], None if y is None else y[rows]), entrant.fit(X, y), columns.argsort()
    )


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("seed", range(3))
@entrants(but=["criterion", "selects"])
def test_no_lower_bound_exceeds_any_feasible_objective(entrant, seed):
    """Fits that were cut short or made very exact must all agree, on tall and on wide tables."""
    X, y = entrant.draw(seed, *[(60, TIED), (14, 20), (25, 9)][seed])
    limits = {"max_iter": 1}, {"max_iter": 3}, {"tol": 0.05}, {"tol": 1e-10}
    found = [entrant.fit(X, y, **options).certificate_ for options in limits]
    assert max(one.lower_bound for one in found) <= min(one.objective for one in found) + 1e-12


@entrants(but=["graph", "ordered", "online", "selects", "criterion", "subset"])
def test_groups_and_penalty_weights(entrant):
    """Under each loss: labels in any order and type, and weights that free a feature or leave it out."""
    X, y = entrant.draw(n=150)
    model = entrant.make(TIED)
    kind = (
        fewest.SparseCox
        if entrant.has("survival")
        else fewest.SparseClassifier
        if entrant.has("classifies")
        else fewest.SparseRegressor
    )

    def fit(penalty, table=X, **options):
        return kind(penalty, loss=model.loss, **options).fit(table, y)

    assert_same(fit(P.Group(0.05, list("zazmam"))), fit(P.Group(0.05, [[0, 2], [1, 4], [3, 5]])))
    assert_same(fit(P.L1(0.05, [0, 1, 1, 1, 1, np.inf])), fit(P.L1(0.05), X[:, :5], keep=[0]), slice(5))
    assert_same(fit(P.L1(9, np.zeros(TIED))), fit(P.L1(0)))
    assert not fit(P.L1(1e-3, np.full(TIED, np.inf))).support_.any()


@pytest.mark.parametrize("name", ["best subset", "Poisson subset"])
def test_non_negative_subset_reaches_k(name):
    rng = np.random.default_rng(0)
    X = rng.random((200, 12)) + rng.random((200, 1))
    y = X[:, :8].sum(axis=1) + rng.random(200)
    found = ENTRANTS[name].fit(X, y, k=5, bounds=(0, None))
    assert (found.coef_ > 0).sum() == found.support_.sum() == 5


@entrants("criterion")
def test_criteria(entrant):
    X, y = entrant.draw(2, 60, 400)
    noise = np.random.default_rng(9).standard_normal(X.shape)
    assert entrant.fit(noise, y).support_.sum() <= 1
    with pytest.raises(ValueError, match=r"weights count rows.*Rescale"):
        entrant.fit(X, y, np.full(60, 1 / 60))
    if entrant.has("numbers"):
        assert entrant.fit(X, X[:, 3] - 2 * X[:, 40]).support_.nonzero()[0].tolist() == [3, 40]


@entrants("graph")
def test_graphs_on_hard_tables(entrant):
    cancer = load_breast_cancer().data
    for X, standardize in (
        (cancer, False),
        (cancer, True),
        (cancer[:12], True),
        (cancer * 1e-6 / cancer.std(axis=0), False),
    ):
        found = entrant.fit(X, None, standardize=standardize)
        assert found.certificate_.status == "optimal"
        assert found.certificate_.gap >= 0
        scales = X.std(axis=0)
        assert np.linalg.eigvalsh(found.precision_.toarray() * np.outer(scales, scales))[0] > 0


@entrants("graph")
def test_covariances_that_have_no_graph(entrant):
    for matrix, message in (
        ([[1, 0.5], [0.1, 1]], "symmetric"),
        ([[1, 3], [3, 1]], "no solution|semidefinite|positive"),
        (np.empty((0, 0)), "0 sample"),
    ):
        with pytest.raises(ValueError, match=message):
            entrant.fit(np.array(matrix), None, covariance="precomputed")


@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_shortest_signals(length):
    signal = np.array([0, 4, 10])[:length]
    assert_allclose(fewest.denoise(signal, 1), [[0], [1, 3], [1, 4, 9]][length - 1])
    if length == 3:
        assert_allclose(
            fewest.denoise(signal, 1, graph=sparse.csr_array([[0, 1, 0], [0, 0, 2], [0, 0, 0]])), [1, 5, 8]
        )


@pytest.mark.parametrize("name", ["fused lasso", "graph-guided"])
def test_awkward_edges(name):
    X, y = ENTRANTS[name].draw()
    kind = type(ENTRANTS[name].make(TIED))
    doubled = sparse.coo_array(([2.0, 1.0], ([0, 3], [1, 4])), shape=(TIED, TIED))
    assert_same(
        kind(0.05, graph=np.array([[0, 1], [1, 0], [2, 2], [3, 4]])).fit(X, y),
        kind(0.05, graph=doubled).fit(X, y),
    )
    with pytest.raises(ValueError, match="graph"):
        kind(graph=np.array([[0, TIED]])).fit(X, y)


@pytest.mark.parametrize("kind", [P.Tree, P.TreeTopK])
def test_a_cycle_of_parents(kind):
    with pytest.raises(ValueError, match="cycle"):
        fewest.SparseRegressor(kind(1, [1, 2, 0, -1, 3, 3])).fit(*ENTRANTS["lasso"].draw())


@linear
def test_levels_and_names(entrant):
    X, y = entrant.draw()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame["f"] = np.where(X[:, 0] > 0.5, "None", np.where(X[:, 1] > 0, "NA", "brick"))
    frame.loc[3, "f"] = None
    model = entrant.fit(frame, y, missing="impute", keep=["f"], ridge=0.01)
    assert {"f=None", "f=NA", "f=brick"} > {name for name in model.coef_names_ if "=" in name} != set()
    assert len(model.coef_names_) == 7
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(frame))
    with pytest.warns(UserWarning, match="most frequent level"):
        assert_array_equal(
            model.predict(frame.assign(f="new")), model.predict(frame.assign(f=frame["f"].mode()[0]))
        )
