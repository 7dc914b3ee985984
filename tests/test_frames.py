"""Data frames as they are, against matrices that are encoded by hand."""

import datetime
import decimal
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import by_hand, clinic
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fewest
from fewest import penalties

FRAME, Y = clinic()
MATRIX, OWNERS = by_hand(FRAME)
FORMS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype(
        {"site": "category", "sex": pd.CategoricalDtype(["m", "?", "f"])}
    ),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars types": lambda frame: pl.from_pandas(frame).cast({"site": pl.Categorical, "visit": pl.Date}),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_library_gives_the_best_subset_of_columns(form):
    def least_squares(chosen):
        design = np.column_stack([np.ones(len(Y)), MATRIX[:, np.isin(OWNERS, chosen)]])
        return design @ np.linalg.lstsq(design, Y)[0]

    best = min(combinations(range(8), 3), key=lambda chosen: np.square(least_squares(chosen) - Y).sum())
    model = fewest.BestSubsetRegressor(3).fit(form(FRAME), Y)
    assert model.selected_features_.tolist() == FRAME.columns[list(best)].tolist()
    assert model.support_.nonzero()[0].tolist() == list(best)
    assert model.encode(form(FRAME)) == pytest.approx(MATRIX)
    assert model.coef_names_[:4].tolist() == ["age", "site=east", "site=süd", "site=west"]
    assert model.predict(form(FRAME)) == pytest.approx(least_squares(best))
    assert (
        model.predict(FRAME[FRAME.columns[::-1]].assign(extra=[[]] * 160)) == model.predict(form(FRAME))
    ).all()
    assert "site=north (reference)" in model.summary()


def norms(w, columns):
    return np.sqrt(np.isin(OWNERS, columns).sum()) * cp.norm(w[np.isin(OWNERS, columns)])


def lasso(w):
    return sum(norms(w, [j]) for j in range(8))


GROUPS = [["site", "age"], ["ward", "sex"]]
SINGLES = [0, 4, 5, 6, 7, 10]


@pytest.mark.parametrize(
    ("penalty", "formula"),
    [
        (penalties.L1(0.1), lasso),
        (
            penalties.L1(0.1, [1, 0, 1, 1, 1, 1, 2, 1]),
            lambda w: sum(norms(w, [j]) for j in (0, 2, 3, 4, 5, 6, 6, 7)),
        ),
        (penalties.L1L2(0.1, 0.5), lambda w: lasso(w) / 2 + cp.sum_squares(w) / 4),
        (
            penalties.Group(0.1, GROUPS),
            lambda w: sum(norms(w, one) for one in ([0, 1], [4, 6], [2], [3], [5], [7])),
        ),
        (
            penalties.Group(0.1, GROUPS, 0.5),
            lambda w: (lasso(w) + sum(norms(w, one) for one in ([0, 1], [4, 6], [2], [3], [5], [7]))) / 2,
        ),
        (penalties.LatentGroup(0.1, [["site"], ["ward"]]), lasso),
        (
            penalties.Tree(0.1, {"site": "dose"}),
            lambda w: sum(
                cp.norm(w[np.isin(OWNERS, one)]) for one in ([1, 2], [0], [1], [3], [4], [5], [6], [7])
            ),
        ),
        (
            penalties.Fused(0.1, l1_ratio=0.5),
            lambda w: (cp.norm1(w[SINGLES]) + cp.norm1(cp.diff(w[SINGLES]))) / 2,
        ),
        (penalties.Fused(0.1, [("dose", "income")]), lambda w: cp.abs(w[4] - w[10])),
        (penalties.Generalized(0.1, [[1, 0, -2, 0, 0, 0, 0, 1]]), lambda w: cp.abs(w[0] - 2 * w[4] + w[10])),
    ],
)
def test_convex_penalties_take_a_text_column_as_one_feature(penalty, formula):
    scaled, w = (MATRIX - MATRIX.mean(axis=0)) / MATRIX.std(axis=0), cp.Variable(11)
    least = cp.Problem(
        cp.Minimize(cp.sum_squares(scaled @ w - Y + Y.mean()) / 320 + 0.1 * formula(w))
    ).solve()
    model = fewest.SparseRegressor(penalty, standardize=True, tol=1e-9).fit(FRAME, Y)
    assert model.certificate_.objective == pytest.approx(least, rel=1e-6)
    assert model.coef_ * MATRIX.std(axis=0) == pytest.approx(w.value, abs=2e-3)


@pytest.mark.parametrize("kind", ["squared", "multi-task", "logistic", "multinomial", "cox"])
@pytest.mark.parametrize(
    "penalty",
    [
        penalties.TopK(3),
        penalties.TopK(2, GROUPS),
        penalties.L1(),
        penalties.L0(),
        penalties.Lq(),
        penalties.MCP(),
        penalties.SCAD(),
        penalties.LogSum(),
        penalties.CappedL1(),
        penalties.Adaptive(penalties.L1()),
        penalties.Concave(penalties.L1()),
        penalties.TreeTopK(4, {"site": "dose"}),
        penalties.Segments(3),
    ],
    ids=repr,
)
def test_levels_enter_together_along_every_path(penalty, kind):
    estimator, y = {
        "squared": (fewest.SparseRegressor, Y),
        "multi-task": (fewest.SparseRegressor, np.column_stack([Y, FRAME.dose])),
        "logistic": (fewest.SparseClassifier, Y > 1),
        "multinomial": (fewest.SparseClassifier, np.digitize(Y, [0, 3])),
        "cox": (fewest.SparseCox, np.column_stack([np.exp(-Y), np.ones(160)])),
    }[kind]
    grid = None if penalty.strength == "k" else [3, 0.3, 0.1, 0.03, 0.003]
    path = fewest.fit_path(estimator(penalty, standardize=True, ridge=0.01), FRAME, y, grid)
    used = (path.coefs.toarray().reshape(len(path.grid), -1, 11) != 0).any(axis=1)
    assert (used == used[:, np.searchsorted(OWNERS, OWNERS)]).all()
    assert used[:, 1].any()
    assert path.feature_names[1] == "site=east"


def test_mcp_on_levels_is_a_stationary_point_of_its_formula():
    scaled, sizes = (MATRIX - MATRIX.mean(axis=0)) / MATRIX.std(axis=0), np.bincount(OWNERS)

    def objective(w):
        lengths = np.minimum(np.sqrt(np.bincount(OWNERS, w * w)), 3 * 0.3)
        return np.square(Y - Y.mean() - scaled @ w).mean() / 2 + np.sqrt(sizes) @ (
            0.3 * lengths - lengths**2 / 6
        )

    model = fewest.SparseRegressor(penalties.MCP(0.3), standardize=True).fit(FRAME, Y)
    w, moves = model.coef_ * MATRIX.std(axis=0), np.random.default_rng(0).normal(0, 1e-3, (200, 11))
    assert (model.certificate_.objective, model.certificate_.status) == (pytest.approx(objective(w)), "local")
    assert "site" in model.selected_features_
    assert min(objective(w + move * mask) for move in moves for mask in (1, w != 0, OWNERS == 6)) > objective(
        w
    )


def test_l0_charges_a_text_column_once_and_exact_proves_over_columns():
    model = fewest.SparseRegressor(penalties.L0(0.05), standardize=True).fit(FRAME, Y)
    loss = np.square(Y - model.predict(FRAME)).mean() / 2
    assert "site" in model.selected_features_
    assert model.certificate_.objective == pytest.approx(loss + 0.05 * model.support_.sum())
    proved = fewest.BestSubsetRegressor(2, solver=fewest.solvers.Exact(n_best=2)).fit(FRAME, Y)
    assert (proved.certificate_.status, proved.subsets_[0].features) == ("optimal", ["site", "dose"])


def test_keep_and_bounds_name_the_callers_columns():
    model = fewest.BestSubsetRegressor(2, keep=["ward", 0], bounds=({"site": 0}, None)).fit(FRAME, Y)
    assert model.selected_features_.tolist() == ["age", "site", "dose", "ward"]
    assert model.coef_[2] == 0 < model.coef_[1]
    assert "site" in fewest.GraphGuidedClassifier(0.01).fit(FRAME, Y > 1).selected_features_


def test_renaming_levels_changes_no_prediction():
    renamed = FRAME.assign(site=FRAME.site.map({"east": "z", "north": "None", "süd": "NA", "west": "a"}))
    first, second = (fewest.Lasso(0.05, tol=1e-12).fit(one, Y).predict(one) for one in (FRAME, renamed))
    assert first == pytest.approx(second, abs=1e-5)


def test_with_no_intercept_every_level_has_a_coefficient():
    model = fewest.BestSubsetRegressor(1, fit_intercept=False).fit(FRAME[["site"]], Y + 9)
    assert model.predict(FRAME) == pytest.approx(pd.Series(Y + 9).groupby(FRAME.site).transform("mean"))
    assert model.coef_names_[0] == "site=north"
    assert "reference" not in model.summary()


def test_unseen_level_counts_as_the_most_frequent():
    model = fewest.BestSubsetRegressor(2).fit(FRAME, Y)
    with pytest.warns(UserWarning, match="'site'.*'moon'.*'north'"):
        unseen = model.predict(FRAME.assign(site="moon"))
    assert (unseen == model.predict(FRAME.assign(site="north", ward="unseen, but not in the model"))).all()


def test_coded_categories_match_by_value():
    coded = pd.DataFrame(
        {"code": pd.Categorical(np.arange(60) % 3 * 10), "flag": pd.Categorical(np.arange(60) % 2 == 0)}
    )
    y = np.array([0, 5, 1.0])[np.arange(60) % 3] + np.arange(60) % 2
    model = fewest.BestSubsetRegressor(2).fit(coded, y)
    for table in (
        coded,
        coded.astype(str),
        pl.DataFrame({"code": [0.0, 10, 20] * 20, "flag": [True, False] * 30}),
    ):
        assert model.predict(table) == pytest.approx(y)


def test_dates_durations_times_and_decimals():
    moments = pd.Series(pd.to_datetime(["1970-01-02 12:00", "1969-12-31 00:00", "2000-01-01 06:00"]))
    frame = pd.DataFrame(
        {
            "zoned": moments.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
            "day": moments.dt.date,
            "span": pd.to_timedelta([36, 0, -12], "h"),
            "clock": [datetime.time(6, 30), datetime.time(0), datetime.time(23)],
            "money": list(map(decimal.Decimal, ["1.5", "2.0", "3.0"])),
        }
    )
    expected = [[1.5, 1, 1.5, 6.5, 1.5], [-1, -1, 0, 0, 2], [10957.25, 10957, -0.5, 23, 3]]
    model = fewest.Lasso().fit(frame, [1, 2, 3])
    for table in (frame, pl.from_pandas(frame)):
        assert model.encode(table) == pytest.approx(np.array(expected))
    with pytest.raises(ValueError, match="'day' holds numbers, but in fit it held dates"):
        model.predict(frame.assign(day=5))


def with_gaps(frame):
    rng = np.random.default_rng(1)
    return frame.assign(
        **{name: frame[name].mask(rng.random(len(frame)) < 0.2) for name in ("dose", "site", "visit")}
    )


def filled(frame, training):
    return frame.fillna(
        {"dose": training.dose.mean(), "site": "north", "visit": training.visit.astype("M8[us]").mean()}
    )


@pytest.mark.parametrize("form", [FORMS[name] for name in ("pandas", "nullable", "polars", "arrow")])
def test_gaps_are_named_or_filled_from_the_training_rows(form):
    gapped, estimator = with_gaps(FRAME).astype({"visit": "M8[us]"}), fewest.BestSubsetRegressor(8)
    for name in ("dose", "site", "visit"):
        with pytest.raises(ValueError, match=f"'{name}', row.*impute"):
            estimator.fit(form(FRAME.assign(**{name: gapped[name]})), Y)
    train, test = gapped[:100], gapped[100:]
    expected = estimator.fit(filled(train, train), Y[:100]).predict(filled(test, train))
    model = estimator.set_params(missing="impute").fit(form(train), Y[:100])
    assert model.predict(form(test)) == pytest.approx(expected)
    weighted = model.fit(form(gapped), Y, sample_weight=np.arange(160) < 100)
    assert weighted.predict(form(test)) == pytest.approx(expected)


def test_each_fold_fills_its_own_gaps():
    gapped, folds = with_gaps(FRAME), KFold(4)
    estimator = fewest.BestSubsetRegressor(2, missing="impute")
    losses = [
        np.square(
            clone(estimator).fit(gapped.iloc[train], Y[train]).predict(gapped.iloc[test]) - Y[test]
        ).mean()
        / 2
        for train, test in folds.split(Y)
    ]
    found = fewest.assess(estimator, gapped, Y, folds)
    assert found.resample_risks == pytest.approx(losses)
    assert found.selection_frequency.tolist() == [0, 1, 1, 0, 0, 0, 0, 0]
    tuned = fewest.PathCV(clone(estimator).set_params(k=8), folds).fit(gapped, Y)
    assert -tuned.scores_[:, 2] == pytest.approx(losses)


@pytest.mark.parametrize("form", [np.array, np.float32, sparse.csr_array])
def test_gaps_in_matrices(form):
    X = np.column_stack([MATRIX[:, 4], np.full(160, 0.1), np.full(160, np.nan)])
    X[::3, :2] = np.nan
    given, y = form(X), Y + 9 * np.isnan(X[:, 0])
    model = fewest.BestSubsetRegressor(3, missing="impute").fit(given, y)
    dose = np.nan_to_num(X[:, :1], nan=np.nanmean(X[:, 0]))
    assert model.predict(given) == pytest.approx(LinearRegression().fit(dose, y).predict(dose), rel=1e-5)
    assert np.isnan(given.sum())


def test_polars_frame_of_mixed_numbers():
    frame = pl.DataFrame(
        {"a": [2**30 + 1, None, 5], "b": pl.Series([0.5, 1, 2], dtype=pl.Float32), "c": [1.5, 0, 1]}
    )
    model, expected = (
        fewest.Lasso(missing="impute").fit(frame, [1, 2, 3]),
        [[2**30 + 1, 0.5, 1.5], [2**29 + 3, 1, 0], [5, 2, 1]],
    )
    assert model.encode(frame).tolist() == expected


def test_arrow_table_of_floats():
    table = pa.table({"a": [1.0, None, 4, 3], "b": [0.0, 1, 0, 2]})
    model = fewest.BestSubsetRegressor(2, missing="impute").fit(table, [1, 2, 3, 4])
    assert model.encode(table.select(["b", "a"])) == pytest.approx(
        np.array([[1, 0], [8 / 3, 1], [4, 0], [3, 2]])
    )


def test_many_levels_make_a_sparse_matrix(monkeypatch):
    frame = pd.DataFrame(
        {"dose": FRAME.dose, "town": [f"t{index % 40}" for index in range(160)], "age": FRAME.age}
    )
    dense = fewest.BestSubsetRegressor(2).fit(frame, Y).predict(frame)
    monkeypatch.setattr("fewest.tables.encoding._LARGE", 0)
    model = fewest.BestSubsetRegressor(2).fit(frame, Y)
    assert sparse.issparse(model.encode(frame))
    assert model.predict(frame) == pytest.approx(dense)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([f"patient {index}" for index in range(160)], "identifier"),
        (["low", *range(159)], "also 'low'"),
        (["<5"] * 100 + [str(index) for index in range(60)], "also '<5'"),
        (["1,5", "2,5"] * 80, "numbers as text"),
        ([[1]] * 160, "not numbers, dates or text"),
        ([1j] * 160, "not numbers, dates or text"),
    ],
)
def test_columns_that_are_not_features(values, cause):
    with pytest.raises(ValueError, match=f"'odd'.*{cause}"):
        fewest.Lasso().fit(FRAME.assign(odd=values), Y)


def test_a_graph_names_its_text_column_and_a_text_model_needs_a_frame():
    with pytest.raises(ValueError, match="'site' holds text"):
        fewest.GraphicalLasso().fit(FRAME)
    with pytest.raises(ValueError, match="must be a data frame"):
        fewest.Lasso().fit(FRAME, Y).predict(MATRIX)


@pytest.mark.parametrize(
    "selector", [fewest.BestSubsetRegressor(2), fewest.PathIC(fewest.BestSubsetRegressor())]
)
def test_selecting_features_in_a_pipeline(selector):
    frame = FRAME.drop(columns=["smoker", "income"])
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    pipeline = make_pipeline(clone(selector), encoder, LinearRegression()).fit(frame, Y)
    assert pipeline[:1].get_feature_names_out().tolist() == ["site", "dose"]
    assert pipeline.predict(frame) == pytest.approx(pipeline[0].predict(frame))
    assert pipeline[0].transform(pl.from_pandas(frame).select(frame.columns[::-1])).columns == [
        "site",
        "dose",
    ]
    assert pipeline[0].transform(FORMS["arrow"](frame)).column_names == ["site", "dose"]
    plain = make_pipeline(clone(selector), LinearRegression()).set_output(transform="pandas").fit(MATRIX, Y)
    assert plain[1].feature_names_in_.tolist() == plain[0].selected_features_.tolist()
    assert (plain[0].transform(MATRIX) == MATRIX[:, plain[0].get_support()]).all(axis=None)
