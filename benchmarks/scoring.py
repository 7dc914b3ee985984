"""One yardstick for all entrants: the least objective on the features that each chose."""

import numpy as np
from scipy import sparse
from scipy.special import expit


def refit_objective(X, y, loss, support):
    """Least squares, or logistic regression with a ridge of 1/n on unit-variance columns."""
    n = len(y)
    columns = X[:, list(support)]
    columns = np.asarray(columns.toarray() if sparse.issparse(X) else columns, dtype=float)
    spread = columns.std(axis=0)
    columns = np.column_stack(
        [np.ones(n), (columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1)]
    )
    if loss == "squared":
        return float(np.mean((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2) / 2)
    ridge = np.r_[0.0, np.full(len(support), 1 / n)]

    def objective(w):
        return np.logaddexp(0, (1 - 2 * y) * (columns @ w)).mean() + ridge @ w**2 / 2

    w = np.zeros(len(ridge))
    for _ in range(100):
        chance = expit(columns @ w)
        gradient = columns.T @ (chance - y) / n + ridge * w
        step = np.linalg.solve((columns.T * (chance * (1 - chance) / n)) @ columns + np.diag(ridge), gradient)
        if gradient @ step < 1e-14:
            break
        while objective(w - step) > objective(w):
            step /= 2
        w -= step
    return float(objective(w))


def objectives_by_size(X, y, groups, loss, k, supports):
    """For each size from 0 to k, the least objective among the supports that are no larger."""
    best = np.full(k + 1, refit_objective(X, y, loss, []))
    for support in {tuple(support) for support in supports}:
        size = len(support) if groups is None else len(set(groups[list(support)]))
        if size <= k:
            best[size:] = np.minimum(best[size:], refit_objective(X, y, loss, support))
    return best
