"""Correlation matrices of real tables and of simulated graphs, with the strengths to fit them at."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy import linalg
from sklearn.datasets import load_breast_cancer


def real(name, most=None):
    """A table's correlations, or those of its `most` variable columns."""
    data = np.load(Path(os.environ["FEWEST_DATA"]) / f"{name}.npz")
    X = data["X"]
    if name == "sp500_prices":
        # The prices are not adjusted for splits.
        X = np.diff(np.log(X), axis=0).clip(-0.1, 0.1)
    return np.corrcoef(X[:, np.argsort(-X.var(axis=0))[:most]] if most else X, rowvar=False)


def breast_cancer():
    return np.corrcoef(load_breast_cancer().data, rowvar=False)


def simulate(seed, shape, n, p, n_factors=0):
    rng, nodes = np.random.default_rng([seed, n, p]), np.arange(p)
    tails, heads = {
        "chain": (nodes[1:], nodes[:-1]),
        "band": (np.r_[nodes[1:], nodes[2:], nodes[3:]], np.r_[nodes[:-1], nodes[:-2], nodes[:-3]]),
        "hubs": (nodes, nodes - nodes % 20),
        "random": rng.integers(p, size=(2, 2 * p)),
    }[shape]
    precision = np.zeros((p, p))
    precision[tails, heads] = rng.uniform(0.5, 1, len(tails)) * rng.choice([-1, 1], len(tails))
    np.fill_diagonal(precision, 0)
    precision += precision.T
    precision += (0.2 - linalg.eigvalsh(precision)[0]) * np.eye(p)
    X = linalg.solve_triangular(linalg.cholesky(precision), rng.standard_normal((p, n))).T
    X += rng.standard_normal((n, n_factors)) @ rng.normal(0, 0.4, (n_factors, p))
    return np.corrcoef(X, rowvar=False)


def all_cases(seed):
    """Each has a name, a loader, α, and the rank penalty or None."""
    rng = np.random.default_rng(seed)

    def simulated(shape, n, p, n_factors=0):
        n, p = (int(size * rng.uniform(0.9, 1)) for size in (n, p))
        name = f"{shape}{f' and {n_factors} factors' * bool(n_factors)}, {n:,} × {p:,}"
        return name, partial(simulate, seed, shape, n, p, n_factors)

    stocks = ("stocks, 1,257 × 452", partial(real, "sp500_prices"))
    cancer, eyes = (
        ("breast cancer, 569 × 30", breast_cancer),
        ("eyedata, 120 × 200", partial(real, "eyedata")),
    )
    sparse = [
        (*stocks, [0.5, 0.3, 0.1, 0.05]),
        (*cancer, [0.1, 0.01]),
        ("gasoline_nir, 60 × 401", partial(real, "gasoline_nir"), [0.5, 0.1]),
        (*eyes, [0.5, 0.1]),
        ("riboflavin, 71 × 1,000", partial(real, "riboflavin", 1000), [0.8, 0.5, 0.2]),
        ("colon_alon, 62 × 2,000", partial(real, "colon_alon"), [0.9, 0.7]),
        ("srbct_khan, 83 × 2,308", partial(real, "srbct_khan"), [0.7, 0.5]),
        (*simulated("random", 200, 100), [0.2, 0.05]),
        (*simulated("band", 300, 500), [0.2, 0.05]),
        (*simulated("hubs", 500, 1000), [0.3, 0.1]),
        (*simulated("chain", 1000, 2100), [0.3, 0.1]),
        (*simulated("random", 1000, 2100), [0.15, 0.08, 0.04]),
    ]
    latent = [
        (*stocks, [(0.2, 5), (0.05, 1)]),
        (*cancer, [(0.1, 0.5)]),
        (*eyes, [(0.1, 2)]),
        (*simulated("chain", 1000, 100, 3), [(0.1, 1), (0.05, 0.2)]),
        (*simulated("random", 2000, 600, 8), [(0.08, 2)]),
    ]
    cases = [(name, load, alpha, None) for name, load, alphas in sparse for alpha in alphas]
    cases += [(name, load, *pair) for name, load, pairs in latent for pair in pairs]
    return [
        case for case in cases if "FEWEST_DATA" in os.environ or getattr(case[1], "func", None) is not real
    ]
