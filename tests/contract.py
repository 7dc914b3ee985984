"""The contract that every design meets, against the matrix formed outright."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from fewest.designs import as_design
from fewest.structures import Basis, Features


def check_contract(stored, X, center, scale):
    rng = np.random.default_rng(1)
    n, p = X.shape
    weights = rng.integers(0, 4, n) * 1.0
    weights /= weights.sum()
    shifted = X - X[0]
    deviations = shifted - weights @ shifted
    deviations[:, np.ptp(X[weights > 0], axis=0) == 0] = 0
    spread = np.sqrt(weights @ deviations**2)
    Z = (deviations if center else X) / (np.where(spread > 0, spread, 1) if scale else 1)
    probe = rng.standard_normal(n) * weights
    design, probed = as_design(stored, weights, probe, Features(p), center=center, scale=scale)

    def close(actual, expected):
        # A mean near 1e9 is itself known only to about 1e-7.
        assert_allclose(actual, expected, atol=(1e-6 if X.max() > 1e8 else 1e-11) * np.abs(expected).max())

    coefs, vectors, curvature = rng.standard_normal((3, p)), rng.standard_normal((3, n)), rng.random(n)
    close(design.norms, weights @ Z**2)
    close(design.multiply(coefs), coefs @ Z.T)
    close(design.correlate(vectors), vectors @ Z)
    grown = design.take(
        np.arange(p)[:-9:-1], intercept=True, grown=design.take(np.array([p - 1]), intercept=True)
    )
    expected = np.column_stack([np.ones(n), Z[:, :-9:-1]])
    close(grown.gram(curvature, 2), ((expected.T * curvature) @ expected)[2:])
    starts, rows, values, middle = grown.pack(intercept=True)
    rows = rows if len(rows) else np.arange(len(values)) % n
    close(sparse.csc_array((values, rows, starts), shape=expected.shape).toarray() - middle, expected)
    close(design.correlate(vectors[:1]), vectors[:1] @ Z)
    close(probed, probe @ Z)
    close(design.span(2, 7).correlate(vectors), vectors @ Z[:, 2:7])
    close(design.span(0, 9).gram(curvature), Z[:, :9].T * curvature @ Z[:, :9])
    blocks = [
        (Z[:, a:b].T * curvature @ Z[:, a:b])[np.tril_indices(b - a)] for a, b in [(0, 1), (1, 5), (5, 8)]
    ]
    starts = np.array([0, 1, 5, 8])
    close(design.block_grams(np.arange(8), starts, curvature[None]), np.concatenate(blocks))
    tripled = design.block_grams(np.arange(8), starts, np.outer([1, 1, 3], curvature))
    close(tripled, np.concatenate([*blocks[:2], 3 * blocks[2]]))

    if p >= 50:
        large = design.block_grams(np.arange(45), np.array([0, 45]), curvature[None])
        close(large, (Z[:, :45].T * curvature @ Z[:, :45])[np.tril_indices(45)])

    features = np.array([7, 0, 3, 1])
    close(design.sample(features, 3), X[::3, features])
    close(design.columns(features), Z[:, features].T)
    taken, part = design.take(features, intercept=True), np.column_stack([np.ones(n), Z[:, features]])
    close(taken.columns(np.arange(5)), part.T)
    close(taken.gram(curvature), part.T * curvature @ part)
    close(taken.multiply(coefs[:, :5]), coefs[:, :5] @ part.T)
    close(taken.correlate(vectors), vectors @ part)

    close(design.part(features).correlate(vectors), vectors @ Z[:, features])
    directions = sparse.csc_array((rng.random((p, 3)) < 0.3) * rng.standard_normal((p, 3)) + np.eye(p, 3, -4))
    combined = design.combine(Basis.of_matrix(directions), weights)
    close(combined.columns(np.arange(3)), (Z @ directions).T)
    close(combined.norms, weights @ (Z @ directions) ** 2)

    normalized, factors = design.normalized()
    close(normalized.columns(features), (Z * factors)[:, features].T)
    close(weights @ (Z * factors) ** 2, normalized.norms)


def small_integers(shape):
    rng = np.random.default_rng(0)
    X = rng.integers(-5, 9, shape) * (rng.random(shape) < 0.4) * 1.0
    X[:, 1], X[:, 2] = 0.0, 3.0
    return X
