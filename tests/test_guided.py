"""The graph-guided classifier, against CVXPY."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from graphs import sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fewest
from fewest import GraphGuidedClassifier


def labelled(seed, n, p, n_classes=2):
    rng, X = np.random.default_rng(seed), sample(seed, n, p)
    scores = (X - X.mean(axis=0)) @ rng.normal(0, 2 / p**0.5, (p, n_classes)) + rng.gumbel(
        size=(n, n_classes)
    )
    return X, scores.argmax(axis=1)


def least_objective(X, y, adjacency, alpha, ridge):
    Z, n_classes, upper = (X - X.mean(axis=0)) / X.std(axis=0), y.max() + 1, sparse.triu(adjacency, 1)
    w, b = cp.Variable((X.shape[1], width := 1 if n_classes == 2 else n_classes)), cp.Variable((1, width))
    predictor = Z @ w + np.ones((len(y), 1)) @ b
    if width == 1:
        loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * y, predictor[:, 0])))
    else:
        loss = cp.sum(cp.log_sum_exp(predictor, axis=1)) - cp.sum(cp.multiply(np.eye(width)[y], predictor))
    F = np.eye(X.shape[1])[upper.row] - upper.data[:, None] * np.eye(X.shape[1])[upper.col]
    value = loss / len(y) + ridge / 2 * cp.sum_squares(w) + alpha * cp.sum(cp.norm(F @ w, axis=1))
    return cp.Problem(cp.Minimize(value)).solve(cp.CLARABEL)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "p", "n_classes"), [(80, 10, 2), (30, 90, 2), (400, 50, 2), (90, 12, 3)])
@pytest.mark.parametrize("alpha", [0.02, 0.001])
def test_it_minimises_the_objective_on_the_graphical_lasso_s_graph(form, n, p, n_classes, alpha):
    X, y = labelled(n, n, p, n_classes)
    model = GraphGuidedClassifier(alpha, 0.3).fit(form(X), y)
    partial = fewest.GraphicalLasso(0.3, standardize=True).fit(X).partial_correlations_.toarray()
    assert_array_equal(model.graph_.toarray(), np.sign(partial) - np.eye(p))
    least, certificate = least_objective(X, y, model.graph_, alpha, 1 / n), model.certificate_
    assert certificate.status == "optimal"
    assert certificate.lower_bound - 1e-7 <= least <= certificate.objective + 1e-7


def test_several_classes_on_very_sparse_and_on_wide_tables():
    X, y = labelled(0, 300, 30, 3)
    X *= np.random.default_rng(0).random(X.shape) < 0.08
    wide, edges = labelled(1, 25, 300, 3), [(j, j + step) for step in (1, 3) for j in range(27)]
    for table, labels, graph in [(sparse.csc_array(X), y, edges), (*wide, None)]:
        model = GraphGuidedClassifier(0.003, graph=graph).fit(table, labels)
        least = least_objective(
            sparse.csr_array(table).toarray(), labels, model.graph_, 0.003, 1 / len(labels)
        )
        assert model.certificate_.status == "optimal"
        assert model.certificate_.lower_bound - 1e-7 <= least <= model.certificate_.objective + 1e-7


def test_a_given_graph_is_the_fused_penalty():
    X, y = labelled(2, 100, 4)
    X, edges = pd.DataFrame(X, columns=list("abcd")), [("a", "b", 1), ("b", "d", -2)]
    model = GraphGuidedClassifier(0.02, graph=edges).fit(X, y)
    fused = fewest.SparseClassifier(fewest.penalties.Fused(0.02, edges), ridge="auto", standardize=True)
    assert_allclose(model.coef_, fused.fit(X, y).coef_)
    assert model.graph_[3, 1] == -2
    assert not hasattr(model, "graph_alpha_")
    with pytest.raises(ValueError, match="not both"):
        GraphGuidedClassifier(0.02, 0.1, edges).fit(X, y)
    with pytest.raises(ValueError, match="graph_alpha = 0 is too small"):
        GraphGuidedClassifier(0.02, 0).fit(X.assign(e=X.a), y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_fold_learns_its_own_graph(n_classes):
    X, y = labelled(3, 90, 15, n_classes)
    model = fewest.PathCV(GraphGuidedClassifier(tol=1e-10), 3).fit(X, y)
    graphs = set()
    for fold, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        single = clone(model.best_estimator_).fit(X[train], y[train])
        expected = -log_loss(y[test], single.predict_proba(X[test]))
        assert model.scores_[fold, model.best_index_] == pytest.approx(expected, abs=1e-4)
        graphs.add(single.graph_.indices.tobytes())
    assert len(graphs) > 1
    assert (model.graph_ != clone(model.best_estimator_).fit(X, y).graph_).nnz == 0


def test_constant_columns_and_units_change_nothing():
    X, y = labelled(4, 100, 9)
    plain = GraphGuidedClassifier(0.01, 0.3).fit(X, y)
    odd = np.column_stack([X * np.logspace(-8, 8, 9) * [1, -1, 1, 1, 1, -1, 1, 1, 1], np.full(100, 7.0)])
    model = GraphGuidedClassifier(0.01, 0.3).fit(odd, y)
    assert model.coef_[0, -1] == 0
    assert_allclose(model.decision_function(odd), plain.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_defaults_do_well_on_raw_tables(load):
    assert cross_val_score(GraphGuidedClassifier(), *load(return_X_y=True)).mean() > 0.97


def test_the_graph_helps_on_few_documents(data_folder):
    path = data_folder / "news20_w100.npz"
    X, y, few = sparse.load_npz(path), np.load(path)["y"], np.arange(16_242) % 40 == 0
    guided, plain = (GraphGuidedClassifier(alpha).fit(X[few], y[few]) for alpha in (0.001, 0))
    assert log_loss(y[~few], guided.predict_proba(X[~few])) < log_loss(y[~few], plain.predict_proba(X[~few]))
