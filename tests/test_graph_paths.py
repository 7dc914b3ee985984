"""Paths of graphs, the choice among them, and what a fitted graph gives."""

import graphs
import networkx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from graphs import covariance, sample
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GroupKFold, KFold

from fewest import GraphicalLasso, LatentGraphicalLasso, PathCV, PathIC, fit_path

MODELS = [GraphicalLasso(), GraphicalLasso(penalize_diagonal=True), LatentGraphicalLasso(rank_penalty=2)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(80, 12), (10, 25)])
def test_path_is_the_single_fits(model, shape):
    path = fit_path(model, X := sample(0, *shape, factors=1))
    assert len(path.grid) == 50
    if isinstance(model, GraphicalLasso):
        assert path.grid[0] == pytest.approx(np.abs(np.triu(covariance(X), 1)).max())
    assert path.n_edges[0] == 0 < path.n_edges[1 if isinstance(model, GraphicalLasso) else -1]
    assert all(certificate.status == "optimal" for certificate in path.certificates)
    for index in (1, 20, 49):
        single = clone(model).set_params(alpha=path.grid[index]).fit(X)
        assert path.certificates[index].lower_bound <= single.certificate_.objective + 1e-12
        assert_allclose(path.precisions[index].toarray(), single.precision_.toarray(), atol=5e-3)
        assert_array_equal(path.coefs[[index]].toarray()[0], path.precisions[index].toarray().ravel())


def test_components_merge_along_a_path_in_any_order():
    X, grid = sample(1, 100, 400), [0.3, 0.7, 0.62, 0.5, 0.7, 0.15]
    path, model = fit_path(GraphicalLasso(standardize=True), X, grid=grid), GraphicalLasso(standardize=True)
    for alpha, precision, certificate in zip(grid, path.precisions, path.certificates, strict=True):
        single = model.set_params(alpha=alpha).fit(X).certificate_
        model.precision_ = precision
        assert certificate.objective == pytest.approx(graphs.objective(model, covariance(X)), abs=1e-8)
        assert certificate.lower_bound <= single.objective + 1e-9
        assert certificate.status == "optimal"


@pytest.mark.parametrize("model", MODELS)
def test_a_path_out_of_time_keeps_true_bounds(model):
    X = sample(2, 30, 10)
    whole, stopped = fit_path(model, X), fit_path(clone(model).set_params(time_limit=0), X)
    assert stopped.certificates[-1].status == "stopped"
    for exact, rough in zip(whole.certificates, stopped.certificates, strict=True):
        assert -np.inf < rough.lower_bound <= exact.objective + 1e-12
        assert exact.lower_bound <= rough.objective


@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic"])
def test_criteria_follow_their_formulas(criterion):
    X = sample(3, 200, 10)
    model = PathIC(GraphicalLasso(), criterion).fit(X)
    price = {"aic": 2, "bic": np.log(200), "ebic": np.log(200) + 2 * np.log(45)}[criterion]
    matrices = [matrix.toarray() for matrix in model.path_.precisions]
    deviances = [200 * (np.vdot(covariance(X), one) - np.linalg.slogdet(one)[1]) for one in matrices]
    assert_allclose(model.criteria_, deviances + price * model.path_.n_edges)
    assert model.best_estimator_.alpha == model.alpha_ == model.path_.grid[model.criteria_.argmin()]
    assert model.precision_.diagonal(1).all()
    same = PathIC(GraphicalLasso(covariance="precomputed", sample_size=200), criterion).fit(covariance(X))
    assert_allclose(same.covariance_, model.covariance_, atol=1e-6)


def test_extended_bic_finds_no_edges_in_noise_and_finds_them_beside_large_columns():
    rng = np.random.default_rng(4)
    assert PathIC(GraphicalLasso()).fit(rng.standard_normal((40, 200))).n_edges_ == 0
    X = np.column_stack([1000 * rng.standard_normal((500, 3)), sample(4, 500, 9)])
    assert PathIC(GraphicalLasso()).fit(X).precision_.diagonal(1)[3:].all()


@pytest.mark.parametrize("model", [*MODELS, GraphicalLasso(covariance="rank")])
def test_cross_validation_is_a_loop_over_the_folds(model):
    X, counts = sample(5, 90, 8, factors=1), np.random.default_rng(5).integers(1, 4, 90)
    groups, model = np.arange(90) % 9, clone(model).set_params(tol=1e-11)
    chosen = PathCV(model, 3).fit(X, sample_weight=counts, row_groups=groups)
    for fold, (train, test) in enumerate(GroupKFold(3).split(X, groups=groups)):
        for index in (0, chosen.best_index_):
            single = (
                clone(model).set_params(alpha=chosen.path_.grid[index]).fit(X[train], None, counts[train])
            )
            assert chosen.scores_[fold, index] == pytest.approx(
                single.score(X[test], None, counts[test]), abs=1e-4
            )
    assert chosen.score(X) == chosen.best_estimator_.score(X)
    scorer = PathCV(model, 3, scoring=lambda fit, X, y: fit.score(X), n_jobs=2).fit(X)
    assert_allclose(scorer.scores_, PathCV(model, 3).fit(X).scores_)
    assert PathCV(model, 3, "1se").fit(X).alpha_ > scorer.alpha_


def test_a_criterion_is_followed_past_its_first_dip(data_folder):
    prices = np.load(data_folder / "sp500_prices.npz")["X"][:, :250]
    model = PathIC(GraphicalLasso(standardize=True)).fit(np.diff(np.log(prices), axis=0).clip(-0.1, 0.1))
    assert (np.diff(model.criteria_[: model.best_index_]) > 0).any()


def test_the_latent_grid_reaches_the_edges_under_strong_factors():
    rng = np.random.default_rng(0)
    X = sample(0, 1000, 30) + 4 * rng.standard_normal((1000, 1))
    model = PathIC(LatentGraphicalLasso(rank_penalty=0.1, standardize=True), "bic").fit(X)
    assert model.path_.grid[0] < 0.3 * np.corrcoef(X.T)[0, 1:].max()
    assert np.count_nonzero(model.precision_.diagonal(1)) > 25


def test_a_column_that_is_constant_in_one_fold_has_no_edge_there():
    X = np.column_stack([sample(6), np.arange(60) == 3])
    assert np.isfinite(PathCV(GraphicalLasso(standardize=True)).fit(X).scores_).all()


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("selector", [PathCV, PathIC])
def test_raw_and_repeated_columns(selector):
    X = load_breast_cancer().data
    for table in (X, X[:, [0, 0, 1, 2, 5]]):
        model = selector(GraphicalLasso()).fit(table)
        assert model.certificate_.status == "optimal"
        assert model.n_edges_ >= table.shape[1]


def test_a_matrix_of_alphas_is_scaled_as_a_whole():
    X, alpha = sample(7, 200, 5), np.ones((5, 5))
    alpha[0, 1] = alpha[1, 0] = np.inf
    model = PathIC(GraphicalLasso(alpha), "bic").fit(X)
    assert_array_equal(model.best_estimator_.alpha, model.alpha_ * alpha)
    assert not any(precision[0, 1] for precision in model.path_.precisions)
    assert_allclose(clone(model.best_estimator_).fit(X).covariance_, model.covariance_, atol=1e-3)


def test_the_grid_starts_where_the_first_penalised_edge_enters():
    S, alpha = np.array([[1, 0.8, 0.02], [0.8, 1, 0.55], [0.02, 0.55, 1]]), np.eye(3, k=2) + np.eye(3, k=-2)
    path = fit_path(GraphicalLasso(alpha, "precomputed"), S)
    assert path.grid[0] == pytest.approx(0.8 * 0.55 - 0.02, rel=0.01)
    assert path.n_edges[:2].tolist() == [2, 3]
    latent = LatentGraphicalLasso(penalize_diagonal=True, standardize=True)
    assert fit_path(latent, load_breast_cancer().data[:, :12]).n_edges[0] == 0


def test_what_a_selector_cannot_do():
    S, model = covariance(X := sample(8)), GraphicalLasso(covariance="precomputed")
    with pytest.raises(ValueError, match="no rows to hold out"):
        PathCV(model, KFold(2)).fit(S)
    with pytest.raises(ValueError, match="sample_size"):
        PathIC(model).fit(S)
    with pytest.raises(ValueError, match="no offset"):
        fit_path(GraphicalLasso(), X, offset=np.ones(60))


NAMES = ["$a^$", "_b", "c\nd", "e", "alone"]


def named(frame):
    X = np.column_stack([sample(9, 300, 4), np.random.default_rng(0).standard_normal(300)])
    return X if frame is None else frame(dict(zip(NAMES, X.T, strict=True)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, None])
def test_edge_table_and_networkx(frame):
    model = PathIC(GraphicalLasso(standardize=True)).fit(X := named(frame))
    assert isinstance(model.edges(), type(X) if frame else pl.DataFrame)
    edges, graph, names = pl.DataFrame(model.edges()), model.to_networkx(), NAMES if frame else range(5)
    assert list(graph) == list(names)
    assert len(edges) == graph.number_of_edges() == model.n_edges_ >= 3
    assert edges["partial_correlation"].abs().is_sorted(descending=True)
    partial = model.partial_correlations_.toarray()
    assert_allclose(networkx.to_numpy_array(graph) + np.eye(5), partial)
    labels = NAMES if frame else [f"x{j}" for j in names]
    for source, target, value in edges.iter_rows():
        pair = [labels.index(source), labels.index(target)]
        # The correlation that is left after regressing the pair on the rest.
        left = np.linalg.inv(np.linalg.inv(model.covariance_)[pair][:, pair])
        assert value == pytest.approx(left[0, 1] / np.sqrt(left[0, 0] * left[1, 1]))
    assert f"{model.n_edges_} edges among 5" in model.summary()
    assert "c\nd" not in model.summary()
    assert pl.DataFrame(GraphicalLasso(100).fit(X).edges()).shape == (0, 3)


@pytest.mark.parametrize("alpha", [0.2, 100])
def test_plots_keep_names_as_text(alpha):
    model = GraphicalLasso(alpha).fit(X := named(pd.DataFrame))
    axes = model.plot(groups=dict(zip(NAMES, ["$x^$", "_y", "_y", "_y", 3], strict=True)))
    assert [text.get_text() for text in axes.texts] == [name.replace("\n", "\\n") for name in NAMES]
    assert len(axes.collections[0].get_segments()) == model.n_edges_
    assert {"$x^$", "_y", "3"} <= {text.get_text() for text in axes.get_legend().get_texts()}
    axes.figure.canvas.draw()
    axes = fit_path(model, X, grid=[200, alpha]).plot()
    assert len(axes.lines) == model.n_edges_
    axes.figure.canvas.draw()
    pyplot.close("all")
    with pytest.raises(ValueError, match="2 labels, for 5"):
        model.plot(groups=[1, 2])
