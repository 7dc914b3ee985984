"""The problems that the entrants race on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_breast_cancer


@dataclass(frozen=True)
class Case:
    name: str
    loss: str
    k: int
    #: Gives X, y (0 or 1 for the logistic loss) and the group of each feature or None.
    load: Callable[[], tuple]


def simulate(seed, loss, n, p, k, correlation, layout):
    """Gaussian columns whose neighbours are correlated, and k true features of equal size."""
    rng = np.random.default_rng([seed, n, p, int(100 * correlation)])
    groups = None
    if layout == "sparse":
        X = sparse.random_array(
            (n, p), density=400 / p, format="csc", rng=rng, data_sampler=rng.standard_normal
        )
    else:
        columns = rng.standard_normal((p, n))
        for j in range(1, p):
            columns[j] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * columns[j]
        X = np.asarray(columns.T, np.float32 if layout == "float32" else float, "F" if layout == "F" else "C")
    true = rng.choice(p, k, replace=False)
    if layout == "groups":
        groups = np.arange(p) // 5
        true = np.flatnonzero(np.isin(groups, rng.choice(p // 5, k, replace=False)))
    signal = X[:, true] @ rng.choice([-1.0, 1.0], len(true))
    signal /= signal.std()
    if loss == "squared":
        return X, signal + 0.5 * rng.standard_normal(n), groups
    return X, (3 * signal + rng.logistic(size=n) > 0) * 1.0, groups


def from_file(name, positive=None):
    path = Path(os.environ["FEWEST_DATA"]) / name
    if path.suffix == ".csv":
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        return table[:, :-1].copy(), table[:, -1].copy(), None
    data = np.load(path)
    X = data["X"] if "X" in data else sparse.csc_array(sparse.load_npz(path), dtype=float)
    y = data["y"] if positive is None else np.isin(data["y"], positive)
    return X, y.astype(float), data.get("groups")


def breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return X, y.astype(float), None


def all_cases(seed):
    shapes = [
        (70, 4000, 5, 0.0, "C"),
        (70, 4000, 5, 0.9, "F"),
        (600, 3000, 10, 0.3, "C"),
        (600, 3000, 10, 0.95, "F"),
        (1000, 5000, 6, 0.5, "groups"),
        (2000, 20_000, 20, 0.0, "C"),
        (2000, 20_000, 20, 0.6, "float32"),
        (2000, 20_000, 20, 0.95, "F"),
        (100_000, 500, 15, 0.2, "F"),
        (100_000, 500, 15, 0.9, "C"),
        (50_000, 500_000, 20, 0.0, "sparse"),
    ]
    # Each seed has shapes of its own, so that nothing is tuned to them.
    stretch = np.random.default_rng(seed).uniform(0.9, 1.1, (len(shapes), 2))
    shapes = [
        (int(float(f"{n * a:.2g}")), int(float(f"{p * b:.2g}")), *rest)
        for (n, p, *rest), (a, b) in zip(shapes, stretch, strict=True)
    ]
    cases = [
        Case(
            f"{n:,} × {p:,}, ρ {rho:g}, {layout}",
            loss,
            k,
            partial(simulate, seed, loss, n, p, k, rho, layout),
        )
        for loss in ("squared", "logistic")
        for n, p, k, rho, layout in shapes
    ]
    cases.append(Case("breast cancer", "logistic", 5, breast_cancer))
    tables = [
        ("diabetes64.csv", "squared", 8, None),
        ("eyedata.npz", "squared", 8, None),
        ("gasoline_nir.npz", "squared", 5, None),
        ("bardet.npz", "squared", 4, None),
        ("riboflavin.npz", "squared", 8, None),
        ("we8there.npz", "squared", 30, None),
        ("colon_alon.npz", "logistic", 5, None),
        ("leukemia_golub.npz", "logistic", 5, None),
        ("prostate_singh.npz", "logistic", 8, None),
        ("news20_w100.npz", "logistic", 15, [0]),
        ("we8there.npz", "logistic", 30, [4, 5]),
    ]
    if "FEWEST_DATA" in os.environ:
        for name, loss, k, positive in tables:
            cases.append(Case(Path(name).stem, loss, k, partial(from_file, name, positive)))
    return sorted(cases, key=lambda case: case.loss, reverse=True)
