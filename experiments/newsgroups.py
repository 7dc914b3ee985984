"""Section 7.5 of "A systematic review of structured sparse learning": graph-guided classification."""

import warnings

import numpy as np
import polars as pl
from bench import draw_means, panels
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fewest
from fewest import penalties

RIDGES = np.geomspace(1e-1, 1e-5, 9)
STRENGTHS = np.geomspace(3e-2, 3e-6, 9)


def load(path):
    """The words, and whether each message is about computers."""
    archive = np.load(path)
    return sparse.load_npz(path).astype(np.float64), archive["y"] == 0, archive["feature_names"].tolist()


def trial(path, n_train, seed, quick):
    X, y, _ = load(path)
    order = np.random.default_rng(seed).permutation(len(y))
    test, train = order[: len(y) // 5], order[len(y) // 5 :][:n_train]
    rows, every = (X[train], y[train]), slice(None, None, 4 if quick else 1)

    def tune(estimator, grid):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return fewest.PathCV(estimator, cv=3, grid=grid[every], n_jobs=1).fit(*rows)

    ridge = tune(fewest.SparseClassifier(penalties.L1L2(l1_ratio=0)), RIDGES)
    # The graph-guided model takes the better of the tuned ridge and a tenth of it, as its penalty shrinks
    # too.
    guided = [
        tune(fewest.GraphGuidedClassifier(ridge=share * ridge.alpha_, standardize=False), STRENGTHS)
        for share in (1, 0.1)
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        plain = clone(ridge.estimator).set_params(penalty__alpha=1e-8).fit(*rows)
    models = {
        "no penalty": plain,
        "ridge": ridge,
        "lasso": tune(fewest.SparseClassifier(), STRENGTHS),
        "graph-guided": max(guided, key=lambda model: model.mean_scores_.max()),
    }
    return [
        {
            "model": name,
            "training rows": len(train),
            "seed": seed,
            "accuracy": model.score(X[test], y[test]),
            "log loss": np.logaddexp(0, (1 - 2 * y[test]) * model.decision_function(X[test])).mean(),
        }
        for name, model in models.items()
    ]


def newsgroups(bench):
    sizes = (200, 400) if bench.quick else (100, 300, 1000, 3000, None)
    table = bench.table(
        trial, [(bench.news, size, seed, bench.quick) for size in sizes for seed in bench.seeds]
    )
    X, y, words = load(bench.news)
    figure, (left, right) = panels(1, 2, width=6.5, height=6, width_ratios=(3, 2))
    alpha = fewest.GraphGuidedClassifier().fit(X, y).graph_alpha_
    graph = fewest.GraphicalLasso(alpha, standardize=True).fit(pl.DataFrame(X.toarray(), schema=words))
    graph.plot(left, max_edges=45).set_title(f"the 45 strongest of {graph.n_edges_} edges", fontsize="medium")
    left.get_legend().remove()
    for (name,), own in table.group_by("model", maintain_order=True):
        draw_means(right, own, "training rows", "accuracy", label=name, marker=".")
    right.set(xscale="log", xlabel="training rows", ylabel="test accuracy")
    right.legend()
    return figure, table
