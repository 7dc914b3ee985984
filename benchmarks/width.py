"""Every loss with every penalty, beside the lasso: single fits, paths, cross-validation and the command line.

Usage: python benchmarks/width.py SIZE JOB [SEED [LOSS ...]]. SIZE is small, large, tall or sparse, and JOB is
fit, path, cv or command. A cell is a multiple of the lasso's time at that job, or ">" at the limit.
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone

import fewest
from fewest import penalties as P

SHAPES = {"small": (200, 100), "large": (2000, 2000), "tall": (20_000, 2000), "sparse": (5000, 10_000)}
LOSSES = [
    "squared",
    "huber",
    "quantile",
    "poisson",
    "logistic",
    "multinomial",
    "hinge",
    "squared_hinge",
    "cox",
]
#: A job is stopped at this many times the lasso's time, or half a second if that is longer.
PATIENCE = 50
#: A single fit has this share of the least α that empties the model.
SHARE = 0.2


def penalties(p):
    groups, parents = np.arange(p) // 5, (np.arange(p) - 1) // 4
    windows = [list(range(first, min(first + 7, p))) for first in range(0, p, 5)]
    return {
        "lasso": P.L1(), "elastic-net": P.L1L2(), "group": P.Group(1, groups), "mcp": P.MCP(),
        "scad": P.SCAD(), "l0": P.L0(), "lq": P.Lq(), "log-sum": P.LogSum(), "capped-l1": P.CappedL1(),
        "subset": P.TopK(10), "segments": P.Segments(5),
        "fused": P.Fused(1, l1_ratio=0.5), "tree": P.Tree(1, parents), "overlap": P.Group(1, windows),
        "latent-group": P.LatentGroup(1, windows), "tree-subset": P.TreeTopK(10, parents),
        "generalized": P.Generalized(1, sparse.eye_array(p - 1, p, k=1) - sparse.eye_array(p - 1, p), 0.5),
    }  # fmt: skip


def simulate(size, seed):
    """Ten features in two runs carry the signal. Dense neighbours have the correlation 0.5."""
    rng, (n, p) = np.random.default_rng(seed), SHAPES[size]
    if size == "sparse":
        X = sparse.random_array((n, p), density=0.01, rng=rng, data_sampler=rng.standard_normal, format="csc")
    else:
        X = rng.standard_normal((n, p))
        for column in range(1, p):
            X[:, column] = 0.5 * X[:, column - 1] + 0.75**0.5 * X[:, column]
    signal = X[:, :10] @ np.repeat([1.0, -1.0], 5)
    signal *= 2 / signal.std()
    noisy, lifetimes = signal + rng.standard_normal(n), rng.exponential(np.exp(-(signal / 2).clip(-4, 4)))
    responses = dict.fromkeys(["squared", "huber", "quantile"], noisy)
    responses |= dict.fromkeys(["logistic", "hinge", "squared_hinge"], signal > rng.logistic(size=n))
    responses["poisson"] = rng.poisson(np.exp((signal / 3).clip(-3, 3)))
    responses["multinomial"] = np.digitize(noisy, [-1, 1])
    responses["cox"] = np.column_stack([lifetimes, rng.random(n) < 0.7])
    return X, responses


def estimator(loss, penalty):
    if loss == "cox":
        return fewest.SparseCox(penalty)
    kind = fewest.SparseRegressor if LOSSES.index(loss) < 4 else fewest.SparseClassifier
    return kind(penalty, loss=loss.replace("multinomial", "logistic"))


def prepare(job, loss, name, penalty, X, y, folder):
    """A function of the time limit that does the job."""
    model = estimator(loss, clone(penalty))
    if job in ("fit", "command") and penalty.strength == "alpha":
        top = fewest.fit_path(clone(model).set_params(time_limit=0), X, y).grid[0]
        model.set_params(penalty__alpha=top * SHARE**penalty.degree)
    if job == "command":
        return _command(model, name, X, y, folder)
    run = {
        "fit": lambda one: one.fit(X, y),
        "path": lambda one: fewest.fit_path(one, X, y),
        "cv": lambda one: fewest.PathCV(one).fit(X, y),
    }[job]
    return lambda limit: run(clone(model).set_params(time_limit=limit))


def _command(model, name, X, y, folder):
    """In this process, so that it is the reading, the fit and the report that are timed."""
    from fewest.cli import app

    outcome = {"y": y[:, 0], "event": y[:, 1]} if y.ndim == 2 else {"y": y}
    parts = (
        {"format": "csc", "shape": X.shape, "data": X.data, "indices": X.indices, "indptr": X.indptr}
        if sparse.issparse(X)
        else {"X": X}
    )
    np.savez(folder / "table.npz", **parts, **outcome)
    penalty, words = (
        model.penalty,
        ["fit", str(folder / "table.npz"), "--loss", model.loss, "--no-standardize"],
    )
    words += ["--penalty", name.replace("overlap", "group"), f"--{penalty.strength}", str(penalty.level)]
    words += ["--event", "event"] * (y.ndim == 2) + ["--l1-ratio", "0.5"] * (name in ("fused", "generalized"))
    if hasattr(penalty, "parents"):
        rows = [f"x{child},{f'x{parent}' * int(parent >= 0)}" for child, parent in enumerate(penalty.parents)]
        words += ["--tree", str(folder / "structure.csv")]
    elif getattr(penalty, "groups", None) is not None:
        lists = penalty.groups if isinstance(penalty.groups, list) else np.arange(X.shape[1]).reshape(-1, 5)
        rows = [f"x{feature},g{label}" for label, members in enumerate(lists) for feature in members]
        words += ["--groups", str(folder / "structure.csv")]
    elif name == "generalized":
        rows = [",".join(f"x{index}" for index in range(X.shape[1]))]
        rows += [",".join(map(str, row)) for row in penalty.matrix.toarray().astype(int).tolist()]
        words += ["--matrix", str(folder / "structure.csv")]
    else:
        rows = []
    (folder / "structure.csv").write_text("\n".join(rows))

    def run(limit):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert not app([*words, "--time-limit", str(limit)], standalone_mode=False)

    return run


def least_time(run, limit):
    times = []
    while len(times) < 5 and sum(times) < 0.1:
        start = time.perf_counter()
        run(limit)
        times.append(time.perf_counter() - start)
    return min(times)


def main(size, job, seed=0, *chosen):
    X, responses = simulate(size, int(seed))
    losses = chosen or LOSSES
    kinds = penalties(X.shape[1])
    with tempfile.TemporaryDirectory() as folder:

        def timed(loss, name, limit):
            return least_time(prepare(job, loss, name, kinds[name], X, responses[loss], Path(folder)), limit)

        lasso = min(timed("squared", "lasso", 60) for _ in range(3))
        limit = max(PATIENCE * lasso, 0.5)
        print(f"{size}, {X.shape[0]:,} × {X.shape[1]:,}, {job}: the lasso takes {1e3 * lasso:.3g} ms.\n")
        print(f"| | {' | '.join(losses)} |\n|---" + "|--:" * len(losses) + "|")
        for name in kinds:
            seconds = [timed(loss, name, limit) for loss in losses]
            cells = (
                f">{limit / lasso:.0f}" if one >= limit else f"{one / lasso:.{int(one < 10 * lasso)}f}"
                for one in seconds
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
