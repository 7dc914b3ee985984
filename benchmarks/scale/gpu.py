"""The same fits on a GPU and on this machine's processors. It needs CuPy or PyTorch, and a GPU."""

import importlib.util
import time

import numpy as np

import fewest
from fewest import penalties

SHAPES = {"small": (2000, 5000), "wide": (20_000, 100_000), "tall": (2_000_000, 500)}


def jobs(count):
    groups = np.arange(count) // 5
    yield "best subset", lambda X, y: fewest.BestSubsetRegressor(20).fit(X, y).certificate_
    yield (
        "lasso path",
        lambda X, y: fewest.fit_path(fewest.Lasso(), X, y, np.geomspace(1, 0.02, 100)).certificates[-1],
    )
    yield "logistic subset", lambda X, y: fewest.BestSubsetClassifier(20).fit(X, y > 0).certificate_
    yield "ℓ1 logistic", lambda X, y: fewest.SparseClassifier(penalties.L1(0.01)).fit(X, y > 0).certificate_
    yield "group lasso", lambda X, y: fewest.GroupLasso(0.05, groups).fit(X, y).certificate_


def senders():
    if importlib.util.find_spec("cupy"):
        import cupy

        yield "CuPy", cupy.asarray
    if importlib.util.find_spec("torch"):
        import torch

        yield "PyTorch", lambda X: torch.as_tensor(X, device="cuda")


def least_time(job, X, y):
    """Every fit ends by bringing its answer to the host, so no work is still queued on the device."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        certificate = job(X, y)
        seconds.append(time.perf_counter() - start)
    return min(seconds), certificate.objective


def main():
    libraries = dict(senders())
    print(f"| Problem | Job | CPU, s | {' | '.join(libraries)} | Objectives differ by |")
    print("|---" * (4 + len(libraries)) + "|")
    for name, (n_rows, count) in SHAPES.items():
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n_rows, count), dtype=np.float32)
        y = X[:, :: count // 20] @ np.ones(20) + 2 * rng.standard_normal(n_rows)
        copies = [send(X) for send in libraries.values()]
        for label, job in jobs(count):
            (seconds, objective), found = least_time(job, X, y), [least_time(job, copy, y) for copy in copies]
            cells = " | ".join(f"{own:.3g} ({seconds / own:.1f}×)" for own, _ in found)
            error = max(abs(own / objective - 1) for _, own in found)
            print(
                f"| {name}, {n_rows:,} × {count:,} | {label} | {seconds:.3g} | {cells} | {error:.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
