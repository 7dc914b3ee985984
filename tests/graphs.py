"""Gaussian graphical models from their definitions, sharing no code with the package."""

import cvxpy as cp
import numpy as np


def sample(seed, n=60, p=8, factors=0):
    """Rows from a chain with unequal scales, and some common factors."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] += rng.choice([-0.7, 0.7]) * X[:, j - 1]
    X += rng.standard_normal((n, factors)) @ rng.standard_normal((factors, p))
    return X * rng.uniform(0.5, 2, p) + rng.normal(0, 3, p)


def covariance(X):
    return np.atleast_2d(np.cov(X, rowvar=False, bias=True))


def penalties_of(model, S):
    """The weights on |P| and on L's diagonal."""
    weights, prices = model.alpha * np.ones(S.shape), np.full(len(S), getattr(model, "rank_penalty", 0.0))
    if not model.penalize_diagonal:
        np.fill_diagonal(weights, 0)
    if model.standardize:
        return weights * np.sqrt(np.outer(S.diagonal(), S.diagonal())), prices * S.diagonal()
    return weights, prices


def objective(model, S):
    """It raises unless Θ is positive definite."""
    (weights, prices), sparse = penalties_of(model, S), model.precision_.toarray()
    low_rank, scales = getattr(model, "low_rank_", 0 * S), np.sqrt(S.diagonal())
    roots = np.linalg.cholesky((sparse - low_rank) * np.outer(scales, scales)).diagonal() / scales
    penalty = np.abs(sparse[sparse != 0]) @ weights[sparse != 0] + prices @ low_rank.diagonal()
    return np.vdot(S, sparse - low_rank) - 2 * np.log(roots).sum() + penalty


def solve(model, S):
    """CVXPY's least objective, P and L."""
    (weights, prices), sparse = penalties_of(model, S), cp.Variable(S.shape, symmetric=True)
    low_rank = cp.Variable(S.shape, PSD=True) if prices.any() else cp.Constant(0 * S)
    barred = np.isinf(weights)
    value = cp.trace(S @ (sparse - low_rank)) - cp.log_det(sparse - low_rank) + prices @ cp.diag(low_rank)
    value += cp.sum(cp.multiply(np.where(barred, 0, weights), cp.abs(sparse)))
    problem = cp.Problem(cp.Minimize(value), [sparse[barred] == 0] if barred.any() else [])
    problem.solve(cp.SCS, eps=1e-10)
    return problem.value, sparse.value, low_rank.value


def gap(model, S):
    """The graphical lasso's gap for each variable, from the point of the box that its Θ suggests."""
    weights, precision = penalties_of(model, S)[0], model.precision_.toarray()
    scales = np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    moves = (np.linalg.inv(precision * scales) * scales - S).clip(-weights, weights)
    moves[precision != 0] = (np.sign(precision)[precision != 0]) * weights[precision != 0]
    bound = 2 * np.log(np.linalg.cholesky((S + moves) / scales).diagonal()).sum() + np.log(S.diagonal()).sum()
    return (objective(model, S) - bound) / len(S) - 1


def assert_optimal(model, S):
    certificate, precision = model.certificate_, model.precision_
    assert certificate.status == "optimal"
    assert 0 <= certificate.gap <= model.tol * len(S)
    assert abs(certificate.objective - objective(model, S)) <= 1e-9 * len(S)
    assert (precision != precision.T).nnz == 0
    assert precision.data.all()
