"""Tables with centred columns of variance 1 and a centred response, so that all have one objective."""

import os
from functools import partial

import numpy as np
from cases import from_file, simulate


def standardised(load):
    X, y, _ = load()
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), y - y.mean()


def simulated(seed, n, p, k, correlation):
    """The signal's variance is four times the noise's."""
    return standardised(partial(simulate, seed, "squared", n, p, k, correlation, "C"))


def all_cases(seed):
    """Each has a name, a loader, k and the ridge. leaps takes those without, and OKRidge the rest."""
    rng, cases = np.random.default_rng(seed), []
    if "FEWEST_DATA" in os.environ:
        diabetes = partial(standardised, partial(from_file, "diabetes64.csv"))
        sizes = [(3, 0), (5, 0), (8, 0), (9, 0), (5, 0.1), (8, 0.1), (5, 0.001)]
        cases += [("diabetes64, 442 × 64", diabetes, k, ridge) for k, ridge in sizes]
    for n, p, true, correlation, k, ridge in [
        (200, 30, 5, 0.5, 10, 0),
        (500, 45, 8, 0.9, 12, 0),
        (1000, 100, 4, 0.5, 6, 0),
        (300, 200, 4, 0.9, 4, 0),
        (20_000, 50, 10, 0.9, 10, 0),
        (500, 100, 8, 0.5, 8, 0.1),
        (500, 100, 8, 0.9, 8, 0.001),
        (1000, 500, 10, 0.7, 10, 0.01),
        (5000, 1000, 10, 0.9, 10, 0.001),
        (50_000, 500, 10, 0.5, 10, 1e-5),
    ]:
        n, p = (round(size * rng.uniform(0.95, 1.05)) for size in (n, p))
        name = f"{n:,} × {p:,}, {true} true, correlation {correlation}"
        cases.append((name, partial(simulated, seed, n, p, true, correlation), k, ridge))
    return cases
