"""How many passes the stochastic solvers take to come within 1% of the batch objective."""

import sys
import time

import numpy as np
from scipy import sparse
from sklearn.base import clone

import fewest
from fewest import penalties as P

ROWS, COLUMNS, BATCH, MOST_PASSES = 20_000, 500, 1000, 30


def simulate(seed, correlation, *, is_sparse=False):
    rng = np.random.default_rng(seed)
    if is_sparse:
        X = sparse.random_array((ROWS, 10 * COLUMNS), density=0.01, rng=rng, format="csr")
        return X, 6 * X[:, :100] @ np.tile([1, -1], 50), rng
    X = rng.standard_normal((ROWS, COLUMNS))
    for column in range(1, COLUMNS):
        X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    predictor = X[:, np.r_[10:15, 100:105, 200:205, 300:305]] @ np.repeat([1, -1, 0.5, -0.5], 5)
    return X + 1, 2 * predictor / predictor.std(), rng


def cases(seed, correlation):
    X, predictor, rng = simulate(seed, correlation)
    y, classes = predictor + rng.standard_normal(ROWS), predictor + rng.logistic(size=ROWS) > 0
    several = np.column_stack([predictor, -predictor, X[:, 50]]) + rng.gumbel(size=(ROWS, 3))
    groups, Regressor, Classifier = np.arange(COLUMNS) // 5, fewest.SparseRegressor, fewest.SparseClassifier
    yield "lasso", Regressor(P.L1(0.02)), X, y
    yield "ℓ1 logistic", Classifier(P.L1(0.005)), X, classes
    yield "ℓ1 multinomial", Classifier(P.L1(0.005)), X, several.argmax(axis=1)
    yield "ℓ1 Poisson", Regressor(P.L1(0.02), loss="poisson"), X, rng.poisson(np.exp(predictor / 3))
    yield "ℓ1 hinge", Classifier(P.L1(0.01), loss="hinge"), X, classes
    yield "ℓ1 quantile", Regressor(P.L1(0.01), loss="quantile"), X, y
    yield "group logistic", Classifier(P.Group(0.005, groups)), X, classes
    yield "fused", Regressor(P.Fused(0.03, l1_ratio=0.3)), X, y
    yield "MCP", Regressor(P.MCP(0.03)), X, y
    yield "best 20", Regressor(P.TopK(20)), X, y
    yield "best 20, logistic", Classifier(P.TopK(20)), X, classes
    edges = np.column_stack([np.tile(np.arange(COLUMNS - 2), 2), np.r_[1 : COLUMNS - 1, 2:COLUMNS]])
    yield "graph-guided", fewest.GraphGuidedClassifier(0.002, graph=edges), X, classes
    if not correlation:
        X, predictor, rng = simulate(seed, 0, is_sparse=True)
        yield "lasso, sparse", Regressor(P.L1(1e-3)), X, predictor + rng.standard_normal(ROWS)
        yield "ℓ1 logistic, sparse", Classifier(P.L1(3e-4)), X, predictor + rng.logistic(size=ROWS) > 0


def objective(model, X, y):
    """Scored here, from the coefficients alone."""
    coefs, eta = np.atleast_2d(model.coef_), X @ np.atleast_2d(model.coef_).T + model.intercept_
    if eta.shape[1] > 1:
        losses = np.logaddexp.reduce(eta, axis=1) - eta[np.arange(len(y)), y]
    else:
        eta = eta[:, 0]
        losses = {
            "squared": lambda: 0.5 * (y - eta) ** 2,
            "logistic": lambda: np.logaddexp(0, -(2 * y - 1) * eta),
            "hinge": lambda: np.maximum(0, 1 - (2 * y - 1) * eta),
            "quantile": lambda: 0.5 * np.abs(y - eta),
            "poisson": lambda: np.exp(eta) - y * eta - y + y * np.log(np.maximum(y, 1)),
        }[model.loss]()
    if isinstance(model, fewest.GraphGuidedClassifier):
        w = coefs[0] * X.std(axis=0)
        return losses.mean() + w @ w / (2 * len(y)) + P.Fused(model.alpha, model.graph).value(w)
    return losses.mean() + model.penalty.value(coefs.T)


def online(estimator, X, y, best):
    model, seconds = clone(estimator).set_params(solver="sgd"), 0.0
    for n_passes in range(1, MOST_PASSES + 1):
        start = time.perf_counter()
        for top in range(0, ROWS, BATCH):
            model.partial_fit(X[top : top + BATCH], y[top : top + BATCH])
        seconds += time.perf_counter() - start
        if (excess := objective(model, X, y) / best - 1) <= 0.01:
            return f"{n_passes} ({seconds / n_passes:.2f} s each)"
    return f"{excess:.1%} above after {MOST_PASSES}"


def variance_reduced(estimator, X, y, best):
    for n_iter in range(1, MOST_PASSES):
        try:
            model = clone(estimator).set_params(solver="svrg", max_iter=n_iter).fit(X, y)
        except ValueError:
            return ""
        if objective(model, X, y) <= 1.01 * best:
            return str(n_iter)
    return f"over {MOST_PASSES}"


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    print("| Model | Correlation | `partial_fit`: passes | SVRG: iterations |\n|---|---|---|---|")
    for correlation in (0.0, 0.5, 0.9):
        for name, estimator, X, y in cases(seed, correlation):
            best = objective(clone(estimator).fit(X, y), X, y)
            reduced = "" if name == "graph-guided" else variance_reduced(estimator, X, y, best)
            print(f"| {name} | {correlation} | {online(estimator, X, y, best)} | {reduced} |", flush=True)
