"""Paths over sizes, and the choice of a size."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracles import LOSSES, PRESETS, Objective, simulate
from scipy import sparse

import fewest
from fewest import penalties

each_loss = pytest.mark.parametrize("loss", LOSSES)


@each_loss
@pytest.mark.parametrize("solver", ["auto", "iht"])
@pytest.mark.parametrize("p", [14, 500])
def test_every_size_once_and_the_loss_never_rises(loss, solver, p):
    X, y = simulate(0, loss, n=90, p=p, k=5, correlation=0.9)
    X = 2 * X + 5
    path = fewest.fit_path(PRESETS[loss](9, solver=solver), X, y)
    objectives = [certificate.objective for certificate in path.certificates]
    assert sparse.issparse(path.coefs)
    assert path.grid.tolist() == np.count_nonzero(path.coefs.toarray(), axis=1).tolist() == list(range(10))
    assert (np.diff(objectives) < 0).all()
    assert_allclose(
        objectives, list(map(Objective(loss, X, y).at, path.coefs.toarray(), path.intercepts, strict=True))
    )


@each_loss
@pytest.mark.parametrize("seed", range(5))
def test_path_matches_brute_force(loss, seed):
    X, y = simulate(seed, loss, p=10, correlation=0.9)
    weights, offset = np.arange(80) % 3, np.sin(np.arange(80))
    path = fewest.fit_path(PRESETS[loss](9, keep=[2]), X, y, sample_weight=weights, offset=offset)
    objective = Objective(loss, X, y, weights=weights, offset=offset)
    for k, certificate in enumerate(path.certificates):
        best = objective.brute_force(k, [2])
        assert certificate.objective == pytest.approx(best, rel=1e-9)
        assert certificate.lower_bound <= best * (1 + 1e-14)
    assert path.certificates[0].status == path.certificates[-1].status == "optimal"


def test_grid_in_the_callers_order():
    X, y = simulate(0)
    estimator = fewest.SparseRegressor(penalties.TopK(1))
    path = fewest.fit_path(estimator, X, y, [4, 1, 50, 4])
    assert np.count_nonzero(path.coefs.toarray(), axis=1).tolist() == [4, 1, 12, 4]
    assert not hasattr(estimator, "coef_")
    assert estimator.penalty.k == 1


@pytest.mark.parametrize("grid", [[], [1.5], [-1], 3])
def test_bad_grid(grid):
    with pytest.raises(ValueError, match="grid"):
        fewest.fit_path(fewest.BestSubsetRegressor(3), *simulate(0), grid)


def test_plot_draws_each_feature_under_its_own_name():
    X, y = simulate(0, p=3)
    names = ["$a^$", "_b", "c"]
    figure = Figure()
    axes = fewest.fit_path(fewest.BestSubsetRegressor(3), pd.DataFrame(X, columns=names), y).plot(
        figure.subplots()
    )
    figure.draw_without_rendering()
    assert len(axes.lines) == 3
    assert sorted(text.get_text() for text in axes.get_legend().get_texts()) == names


@each_loss
@pytest.mark.parametrize("seed", range(6))
def test_size_minimises_extended_bic(loss, seed):
    n, p = 120, 9
    X, y = simulate(seed, loss, n=n, p=p, k=5, noise=2 + seed)
    objective = Objective(loss, X, y, ridge=0.0)
    losses = np.array([objective.brute_force(k) for k in range(p + 1)])
    deviances = n * np.log(losses) if loss == "squared" else 2 * n * losses
    expected = np.argmin(deviances + np.arange(p + 1) * (np.log(n) + 2 * np.log(p)))
    model = PRESETS[loss](ridge=0.0).fit(X, y)
    assert model.k_ == model.support_.sum() == expected


@pytest.mark.parametrize(
    ("loss", "n", "k"), [("squared", 300, 4), ("squared", 600, 45), ("logistic", 1500, 13)]
)
def test_finds_the_true_size(loss, n, k):
    X, y = simulate(0, loss, n=n, p=1000, k=k, correlation=0.3)
    assert PRESETS[loss]().fit(X, y).k_ == k


def test_size_counts_groups():
    X, _ = simulate(0, n=200, p=300)
    y = X[:, :3].sum(axis=1) + X[:, 30:33].sum(axis=1) + np.random.default_rng(1).standard_normal(200)
    model = fewest.BestSubsetRegressor(groups=np.arange(300) // 3).fit(X, y)
    assert model.k_ == 2
    assert np.flatnonzero(model.support_).tolist() == [0, 1, 2, 30, 31, 32]


def test_huge_weights_do_not_allow_more_features_than_rows():
    X, y = simulate(0, n=8, p=700)
    path = fewest.fit_path(fewest.BestSubsetRegressor(ridge=1e-6), X, y, sample_weight=np.full(8, 1e4))
    assert path.grid.max() == 8
