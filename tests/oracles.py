"""Slow, obvious answers that share no code with the package."""

from itertools import combinations

import numpy as np
from scipy.special import expit

import fewest

LOSSES = ["squared", "logistic"]
PRESETS = {"squared": fewest.BestSubsetRegressor, "logistic": fewest.BestSubsetClassifier}


def simulate(seed, loss="squared", n=80, p=12, k=3, correlation=0.5, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    signal = X[:, rng.choice(p, k, replace=False)] @ (rng.choice([-1, 1], k) * rng.uniform(1, 2, k))
    if loss == "squared":
        return X, signal + noise * rng.standard_normal(n)
    return X, (signal + noise * rng.logistic(size=n) > 0).astype(int)


def row_losses(loss, y, predictor):
    return (y - predictor) ** 2 / 2 if loss == "squared" else np.logaddexp(0, (1 - 2 * y) * predictor)


def spread(X, weights):
    return np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))


class Objective:
    """The documented objective, on a dense X."""

    def __init__(self, loss, X, y, *, weights=None, offset=0.0, ridge=None, standardize=True, intercept=True):
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        ridge = (loss == "logistic") / weights.sum() if ridge is None else ridge
        self.loss, self.X, self.y, self.offset, self.intercept = loss, X, y, offset, intercept
        self.weights = weights / weights.sum()
        self.ridge = ridge * (spread(X, weights) ** 2 if standardize else np.ones(X.shape[1]))

    def of(self, model):
        return self.at(model.coef_.ravel(), np.ravel(model.intercept_)[0])

    def at(self, coefs, intercept):
        losses = row_losses(self.loss, self.y, self.X @ coefs + intercept + self.offset)
        return self.weights @ losses + self.ridge @ coefs**2 / 2

    def least(self, supports):
        """The least objective on each of some supports of equal size, by damped Newton steps."""
        supports = np.array(supports, dtype=int).reshape(len(supports), -1)
        columns, ridge = self.X.T[supports], self.ridge[supports]
        if self.intercept:
            columns = np.concatenate([columns, np.ones((len(supports), 1, len(self.y)))], axis=1)
            ridge = np.pad(ridge, [(0, 0), (0, 1)])

        def evaluate(w):
            predictor = (w[:, None] @ columns)[:, 0] + self.offset
            return row_losses(self.loss, self.y, predictor) @ self.weights + (ridge * w**2).sum(
                1
            ) / 2, predictor

        w = np.zeros(ridge.shape)
        value, predictor = evaluate(w)
        length = np.ones((len(w), 1))
        for _ in range(2 if self.loss == "squared" else 100):
            mean = predictor if self.loss == "squared" else expit(predictor)
            curvature = np.ones_like(mean) if self.loss == "squared" else mean * (1 - mean)
            gradient = (columns @ ((mean - self.y) * self.weights)[:, :, None])[:, :, 0] + ridge * w
            hessian = (columns * (curvature * self.weights)[:, None]) @ columns.transpose(0, 2, 1)
            diagonal = ridge + 1e-13 * np.einsum("sii->si", hessian) + 1e-300
            step = np.linalg.solve(hessian + diagonal[:, None] * np.eye(w.shape[1]), gradient[:, :, None])[
                :, :, 0
            ]
            if (gradient * step).sum(1).max() < 1e-15:
                break
            worse = (evaluate(w - length * step)[0] > value + 1e-15)[:, None]
            w, length = np.where(worse, w, w - length * step), np.where(worse, length / 2, 1.0)
            value, predictor = evaluate(w)
        return value

    def brute_force(self, k, keep=(), groups=None):
        labels = np.arange(self.X.shape[1]) if groups is None else np.asarray(groups)
        free = [j for j in range(len(labels)) if j not in keep]
        names = sorted(set(labels[free]))
        by_size = {}
        for chosen in combinations(names, min(k, len(names))):
            support = [*keep, *(chosen if groups is None else (j for j in free if labels[j] in chosen))]
            by_size.setdefault(len(support), []).append(support)
        return min(self.least(supports).min() for supports in by_size.values())
