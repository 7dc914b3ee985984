"""The graphical lasso and its latent form, against CVXPY and closed forms."""

import tracemalloc

import graphs
import numpy as np
import pandas as pd
import pytest
from graphs import assert_optimal, covariance, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_breast_cancer

from fewest import GraphicalLasso, LatentGraphicalLasso, fit_path
from fewest.covariance import correlations
from fewest.covariance.determinants import sparse_log_determinant

MODELS = [GraphicalLasso, LatentGraphicalLasso]


def entrywise(rng, p, alpha):
    weights = np.triu(rng.choice([0, 1, 2, np.inf], (p, p), p=[0.1, 0.5, 0.2, 0.2]), 1)
    return alpha * (weights + weights.T + np.eye(p))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_cvxpy_and_every_stop_has_a_true_bound(kind, seed):
    rng = np.random.default_rng(seed)
    X = sample(seed, n=[40, 5, 100][seed % 3], p=7, factors=seed % 2)
    alpha = rng.choice([0.05, 0.15, 0.4])
    alpha = entrywise(rng, 7, alpha) if seed % 4 == 1 else alpha
    model = kind(alpha, penalize_diagonal=seed % 5 == 0, standardize=seed % 8 > 3)
    if kind is LatentGraphicalLasso:
        model.set_params(rank_penalty=rng.choice([0.1, 0.3]))
    least, precision, low_rank = graphs.solve(model, S := covariance(X))
    assert_optimal(model.fit(X), S)
    assert model.certificate_.lower_bound - 1e-8 <= least <= model.certificate_.objective + 1e-8
    assert_allclose(model.precision_.toarray(), precision, atol=1e-4 * precision.max())
    assert_allclose(getattr(model, "low_rank_", 0), low_rank, atol=1e-4 * precision.max())
    assert not model.precision_.toarray()[np.abs(precision) < 1e-9].any()
    for limit in ({"max_iter": 1}, {"max_iter": 2}, {"max_iter": None, "time_limit": 0}):
        certificate = model.set_params(**limit).fit(X).certificate_
        assert certificate.lower_bound - 1e-8 <= least <= certificate.objective + 1e-8
        assert certificate.objective == pytest.approx(graphs.objective(model, S), abs=1e-9)
        assert certificate.status == ("optimal" if certificate.gap <= 7e-6 else "stopped")


def test_two_variables_have_a_closed_form():
    model = GraphicalLasso(0.5, "precomputed", True).fit([[2.0, -1.5], [-1.5, 3.0]])
    assert_allclose(model.covariance_, [[2.5, -1.0], [-1.0, 3.5]])
    assert_allclose(model.partial_correlations_.toarray()[0], [1, -1 / np.sqrt(2.5 * 3.5)])


@pytest.mark.parametrize("kind", MODELS)
def test_no_penalty_is_the_inverse(kind):
    model = kind(0).fit(X := sample(0))
    assert_optimal(model, covariance(X))
    assert_allclose(model.precision_.toarray(), np.linalg.inv(covariance(X)), rtol=1e-7)
    assert_allclose(model.location_, X.mean(axis=0))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("alpha", [1.0, 0.1, 0.01])
@pytest.mark.parametrize("standardize", [False, True])
def test_breast_cancer(kind, alpha, standardize):
    X = load_breast_cancer().data
    assert_optimal(model := kind(alpha, standardize=standardize).fit(X), covariance(X))
    if kind is GraphicalLasso:
        assert graphs.gap(model.set_params(tol=1e-10).fit(X), covariance(X)) < 1e-6


@pytest.mark.parametrize(("alpha", "standardize"), [(0.5, True), (0.01, True), (1e-5, False), (1e-6, False)])
def test_gasoline_spectra(data_folder, alpha, standardize):
    X = np.load(data_folder / "gasoline_nir.npz")["X"]
    assert_optimal(GraphicalLasso(alpha, standardize=standardize).fit(X), covariance(X))


def test_latent_model_of_spectra(data_folder):
    X = np.load(data_folder / "gasoline_nir.npz")["X"][:, ::8]
    for pair in [(0.1, 1.0), (0.01, 0.3), (0.1, 5.0)]:
        assert_optimal(LatentGraphicalLasso(*pair, standardize=True).fit(X), covariance(X))


@pytest.mark.parametrize("seed", range(40))
def test_hard_tables_end_optimal(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([2, 5, 30, 200]), rng.choice([1, 2, 3, 12, 40])
    X = rng.standard_normal((n, p))
    X = [X.cumsum(axis=1), X[:, rng.integers(p, size=p)], X + 100 * X[:, :1], np.exp(2 * X)][seed % 4]
    model = GraphicalLasso(10 ** rng.uniform(-3, 0), penalize_diagonal=seed % 3 == 0, standardize=True)
    assert_optimal(model.fit(X), covariance(X))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("scale", [1e-6, 3.0, 1e6, 1e-100, 1e100])
def test_units_change_nothing(kind, scale):
    X, extra = sample(1, 20, 30, factors=1), {"rank_penalty": 2.0} if kind is LatentGraphicalLasso else {}
    plain = kind(0.3, **extra).fit(X)
    scaled = kind(0.3 * scale**2, **{key: value * scale**2 for key, value in extra.items()}).fit(X * scale)
    assert scaled.certificate_.status == "optimal"
    assert_array_equal(scaled.precision_.indices, plain.precision_.indices)
    assert_allclose(scaled.precision_.data * scale**2, plain.precision_.data, atol=1e-6)


@pytest.mark.parametrize("alpha", [0.6, 0.45, 0.15])
def test_large_problems_in_single_precision_agree_with_tight_ones(alpha):
    X = sample(2, 150, 700)
    model, tight = (GraphicalLasso(alpha, standardize=True, tol=tol).fit(X) for tol in (1e-6, 1e-11))
    assert_optimal(model, S := covariance(X))
    assert graphs.gap(tight, S) < 1e-9
    assert model.certificate_.lower_bound <= tight.certificate_.objective
    # The components are those of the thresholded correlations.
    labels = connected_components(sparse.csr_array(np.abs(np.corrcoef(X.T)) > alpha))[1]
    assert_array_equal(connected_components(model.precision_)[1], labels)
    assert_allclose(model.covariance_ @ model.precision_, np.eye(700), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_correlations_that_are_not_held(form, monkeypatch):
    X, model = sample(3, 200, 150), GraphicalLasso(0.25, standardize=True)
    held = fit_path(model, X, grid=[0.6, 0.4, 0.25])
    for name, value in [("_WHOLE", 10), ("_LARGEST_HELD", 60), ("_BLOCK", 5000)]:
        monkeypatch.setattr(correlations, name, value)
    assert_optimal(model.fit(form(X)), covariance(X))
    streamed = fit_path(model, form(X), grid=held.grid)
    for ours, theirs in zip(streamed.certificates, held.certificates, strict=True):
        assert ours.status == "optimal"
        assert max(ours.lower_bound, theirs.lower_bound) <= min(ours.objective, theirs.objective)
    stopped = model.set_params(max_iter=1).fit(form(X)).certificate_
    assert -np.inf < stopped.lower_bound <= held.certificates[-1].objective


def test_many_variables_need_no_dense_matrix():
    X = sample(4, 100, 12_000)
    GraphicalLasso(0.6, standardize=True).fit(X[:, :4100])
    tracemalloc.start()
    model = GraphicalLasso(0.6, standardize=True).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.certificate_.status == "optimal"
    assert model.n_edges_ > 5000
    assert peak < 8 * 12_000**2 / 8


def test_sparse_determinant():
    links = sparse.random_array((1500, 1500), density=0.001, rng=0)
    matrix = sparse.csr_array(links + links.T + 5 * sparse.eye_array(1500))
    assert sparse_log_determinant(matrix) == pytest.approx(np.linalg.slogdet(matrix.toarray())[1], rel=1e-12)
    assert sparse_log_determinant(sparse.csr_array(matrix - 4 * sparse.eye_array(1500))) == -np.inf


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("method", [None, "rank"])
def test_forms_of_input_agree(kind, method):
    rng = np.random.default_rng(5)
    X, counts = np.round(sample(5)).clip(-1, 6), rng.integers(0, 4, 60)
    model = kind(0.1, covariance=method, tol=1e-10)
    expected, given = model.fit(X.repeat(counts, axis=0)).precision_.toarray(), X.copy()
    forms = [np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.coo_array, np.float32, np.int16]
    for form in [*forms, lambda X: X + 1e9]:
        assert_allclose(model.fit(form(X), sample_weight=counts).precision_.toarray(), expected, atol=1e-6)
    order = rng.permutation(8)
    shuffled = model.fit(X[:, order], sample_weight=counts).precision_.toarray()
    assert_allclose(shuffled, expected[order][:, order], atol=1e-6)
    assert_array_equal(X, given)


def test_ranks_give_the_correlation_of_normal_scores():
    X = np.round(sample(6), 1)
    scores = stats.norm.ppf((stats.rankdata(X, axis=0) - 0.5) / len(X))
    model = GraphicalLasso(0.1, "rank").fit(np.exp(X))
    assert_optimal(model, np.corrcoef(scores.T))
    expected = stats.multivariate_normal(cov=model.covariance_).logpdf(stats.zscore(scores)).mean()
    assert model.score(np.exp(X)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", MODELS)
def test_score_is_the_mean_log_likelihood(kind):
    for p in (6, 90):
        X = sample(7, 80, p, factors=int(p < 10))
        model = kind(0.6, standardize=True).fit(X[:60])
        expected = stats.multivariate_normal(model.location_, model.covariance_).logpdf(X[60:])
        assert model.score(X[60:]) == pytest.approx(expected.mean())
        weights = np.arange(20)
        assert model.score(X[60:], None, weights) == pytest.approx(np.average(expected, weights=weights))


def test_hidden_factors_are_found_and_leave_the_chain():
    model = LatentGraphicalLasso(0.05, 0.8, standardize=True).fit(X := sample(8, 3000, 60, factors=2))
    assert_optimal(model, covariance(X))
    found = np.triu(model.precision_.toarray(), 1) != 0
    assert model.rank_ == np.linalg.matrix_rank(model.low_rank_) == 2
    assert found.diagonal(1).mean() > 0.9
    assert GraphicalLasso(0.05, standardize=True).fit(X).n_edges_ > 3 * model.n_edges_


def test_a_forbidden_edge_with_no_other_penalty_is_the_likelihood_s_maximum():
    S, alpha = (
        covariance(sample(9, 4, 10)),
        np.where(np.abs(np.subtract.outer(*[range(10)] * 2)) > 1, np.inf, 0),
    )
    model = GraphicalLasso(alpha, "precomputed").fit(S)
    assert_optimal(model, S)
    assert model.n_edges_ == 9
    assert_allclose(model.covariance_[alpha == 0], S[alpha == 0], rtol=1e-5)


@pytest.mark.parametrize("kind", MODELS)
def test_an_indefinite_matrix_is_fitted_while_a_solution_exists(kind):
    S = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    # The three correlations must shrink to under 0.5.
    model = kind(0.45, covariance="precomputed").fit(S)
    assert_optimal(model, S)
    assert model.certificate_.objective == pytest.approx(graphs.solve(model, S)[0], abs=1e-5)
    for alpha in (0.39, 0.0):
        with pytest.raises(ValueError, match=r"No solution exists.*not positive semidefinite"):
            kind(alpha, covariance="precomputed").fit(S)


def test_a_frame_of_alphas_is_matched_by_name():
    X, alpha = (
        pd.DataFrame(sample(10, p=4), columns=list("abcd")),
        entrywise(np.random.default_rng(1), 4, 0.2),
    )
    named = pd.DataFrame(alpha, X.columns, X.columns).loc[list("cadb"), list("cadb")]
    assert_allclose(GraphicalLasso(named).fit(X).covariance_, GraphicalLasso(alpha).fit(X).covariance_)


TABLE = pd.DataFrame(sample(11, 30, 3), columns=list("abc"))
SQUARE = covariance(TABLE)
PRECOMPUTED = {"covariance": "precomputed"}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("arguments", "X", "message"),
    [
        ({}, TABLE.assign(b=0.1), "column 'b' is constant"),
        ({"covariance": "rank"}, TABLE.assign(b=0), "column 'b' is constant"),
        ({"covariance": "rank"}, TABLE.assign(c=np.nan), "NaN in column 'c'"),
        (
            {"alpha": 0},
            TABLE.assign(d=TABLE.a - TABLE.c),
            "singular, as column 'a', column 'c', column 'd' are",
        ),
        ({"alpha": 0}, TABLE[:3], "alpha = 0.*singular, as there are no more rows"),
        ({"alpha": 1e-14}, TABLE.assign(d=TABLE.a), "double precision.*column 'a', column 'd'"),
        ({"alpha": np.zeros((4, 4))}, TABLE.assign(d=TABLE.a), "this alpha.*column 'a', column 'd'"),
        ({"alpha": -1}, TABLE, "alpha must be"),
        ({"alpha": "auto"}, TABLE, "alpha must be"),
        ({"alpha": [0.1, 0.2]}, TABLE, "square matrix"),
        ({"alpha": np.ones((2, 2))}, TABLE, r"shape \(2, 2\)"),
        ({"alpha": np.tri(3)}, TABLE, "not symmetric.*column 'a' and column 'b'"),
        ({"alpha": -np.ones((3, 3))}, TABLE, "negative"),
        ({"alpha": np.full((3, 3), np.inf), "penalize_diagonal": True}, TABLE, "infinite on the diagonal"),
        ({"covariance": "spearman"}, TABLE, "covariance must be"),
        ({"covariance": SQUARE}, TABLE, "give the matrix to fit"),
        ({"sample_size": 30}, TABLE, "only for covariance='precomputed'"),
        (PRECOMPUTED, TABLE, "must be square"),
        (PRECOMPUTED, np.empty((0, 0)), "0 sample"),
        (PRECOMPUTED, SQUARE + 0.01 * np.eye(3, k=2), "not symmetric.*column 0 and column 2"),
        (PRECOMPUTED, SQUARE * [[1, np.nan, 1], [np.nan, 1, 1], [1, 1, 1]], "NaN or infinity"),
        (PRECOMPUTED, SQUARE + np.where(np.eye(3), 0, np.inf), "NaN or infinity"),
        (PRECOMPUTED, np.diag([1.0, 0, 1]), "column 1 the variance 0"),
    ],
)
def test_bad_input_is_named(kind, arguments, X, message):
    with pytest.raises(ValueError, match=message):
        kind(**arguments).fit(X)


def test_the_latent_model_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match="limit of 5,000"):
        LatentGraphicalLasso().fit(np.eye(3, 5001))
    with pytest.raises(ValueError, match="rank_penalty"):
        LatentGraphicalLasso(0.1, 0).fit(TABLE)


@pytest.mark.parametrize("weak", [0, 1e-8, 1e-6])
def test_nearly_free_edges_on_a_singular_covariance(weak):
    X = np.random.default_rng(31).normal(size=(4, 8))
    free = np.isin(np.abs(np.subtract.outer(range(8), range(8))), [1, 2, 6, 7])
    assert_optimal(GraphicalLasso(np.where(free, weak, 0.5), standardize=True).fit(X), covariance(X))
