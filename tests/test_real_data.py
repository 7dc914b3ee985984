"""Published answers on public data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import PRESETS, Objective
from scipy import sparse

import fewest

# Residual sums of squares from exhaustive search, for sizes 1 to 8.
DIABETES = [1719581.81, 1416694.11, 1362707.67, 1321682.21, 1287878.73, 1251706.05, 1221328.33, 1205933.48]


@pytest.mark.parametrize("seed", range(10))
def test_diabetes_matches_exhaustive_search(data_folder, seed):
    X = pd.read_csv(data_folder / "diabetes64.csv")
    y = X.pop("y")
    models = [fewest.BestSubsetRegressor(k, random_state=seed).fit(X, y) for k in range(1, 9)]
    assert_allclose([((y - model.predict(X)) ** 2).sum() for model in models], DIABETES, atol=0.006, rtol=0)
    path = fewest.fit_path(models[-1], X, y)
    assert_allclose([2 * len(y) * c.objective for c in path.certificates[1:]], DIABETES, atol=0.006, rtol=0)


def test_prostate(data_folder):
    table = pd.read_csv(data_folder / "prostate_esl.csv")
    train, y = table.pop("train"), table.pop("lpsa")
    X, y = ((table - table.mean()) / table.std())[train], y[train]
    assert fewest.BestSubsetRegressor(2).fit(X, y).selected_features_.tolist() == ["lcavol", "lweight"]
    full = fewest.BestSubsetRegressor(8).fit(X, y)
    assert_allclose(
        np.r_[full.intercept_, full.coef_].round(2), [2.46, 0.68, 0.26, -0.14, 0.21, 0.31, -0.29, -0.02, 0.27]
    )


def test_hitters(data_folder):
    X = pd.get_dummies(pd.read_csv(data_folder / "hitters.csv").dropna(), drop_first=True)
    y = X.pop("Salary")
    chosen = [fewest.BestSubsetRegressor(k).fit(X, y).selected_features_.tolist() for k in (1, 2, 3)]
    assert chosen == [["CRBI"], ["Hits", "CRBI"], ["Hits", "CRBI", "PutOuts"]]


@pytest.mark.parametrize(("loss", "target"), [("squared", "bwt"), ("logistic", "low")])
def test_birth_weight_groups(data_folder, loss, target):
    table, groups = pd.read_csv(data_folder / "birthwt.csv"), pd.read_csv(data_folder / "birthwt_groups.csv")
    X, y = table[groups.feature], table[target]
    objective = Objective(loss, X.to_numpy(float), y.to_numpy())
    for k, certificate in enumerate(fewest.fit_path(PRESETS[loss](8, groups.group), X, y).certificates):
        assert certificate.objective == pytest.approx(objective.brute_force(k, groups=groups.group), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "loss"), [("riboflavin", "squared"), ("leukemia_golub", "logistic"), ("colon_alon", "logistic")]
)
def test_no_swap_improves_a_gene_expression_model(data_folder, name, loss):
    data = np.load(data_folder / f"{name}.npz")
    X, y = data["X"], data["y"]
    objective = Objective(loss, X, y)
    for k in range(1, 5):
        model = PRESETS[loss](k).fit(X, y)
        chosen, others = set(np.flatnonzero(model.support_)), np.flatnonzero(~model.support_)
        assert len(chosen) == k
        for leaving in chosen:
            swapped = objective.least([[*chosen - {leaving}, j] for j in others])
            assert objective.of(model) <= swapped.min() * (1 + 1e-9)


@pytest.mark.parametrize("loss", PRESETS)
def test_sparse_reviews_match_their_dense_copy(data_folder, loss):
    X, ratings = sparse.load_npz(data_folder / "we8there.npz"), np.load(data_folder / "we8there.npz")["y"]
    y = ratings if loss == "squared" else ratings > 3
    model = PRESETS[loss](15).fit(X, y)
    assert model.support_.sum() == 15
    assert_allclose(model.coef_, PRESETS[loss](15).fit(X.toarray(), y).coef_, rtol=1e-5)
