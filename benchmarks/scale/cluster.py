"""ℓ1 logistic regression on a Dask cluster of two processes, against dask-glm. It also counts the traffic."""

import sys
import time
import tracemalloc
import warnings

import dask.array as da
import numpy as np
from dask_glm import algorithms, regularizers
from distributed import Client, wait

import fewest
from fewest.partitioned import cluster

#: The shape, the correlation of neighbouring columns, and α as a share of the least that empties the model.
CASES = [((200_000, 100), 0.0, 0.02), ((1_000_000, 100), 0.5, 0.02), ((100_000, 1000), 0.5, 0.05)]
BLOCKS = 8
#: A method is given up once it has taken this many times as long as fewest, and as many seconds.
PATIENCE = 7


class AllButIntercept(regularizers.L1):
    """dask-glm would penalise the last column, which is the intercept's."""

    def f(self, beta):
        return np.abs(beta[:-1]).sum()

    def proximal_operator(self, beta, t):
        return np.append(super().proximal_operator(beta[:-1], t), beta[-1])


def simulate(shape, correlation, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    for column in range(1, shape[1]):
        X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    return X, X[:, :: shape[1] // 10] @ np.linspace(-1, 1, 10) + 0.3 > rng.logistic(size=shape[0])


def spread(client, array):
    parts = np.split(array, BLOCKS)
    blocks = (da.from_delayed(one, parts[0].shape, array.dtype) for one in client.scatter(parts, hash=False))
    wait(stored := client.persist(da.concatenate(list(blocks))))
    return stored


def peer_times(ones, labels, alpha, patience, excess):
    """For each method, the time of its fewest iterations that are accurate enough, or of its last try."""
    for name in ("proximal_grad", "admm"):
        exact = (
            {"tol": 0}
            if name == "proximal_grad"
            else {"abstol": 0, "reltol": 0, "rho": 0.05 * len(ones) / BLOCKS}
        )
        for n_iter in (3, 5, 7, 10, 14, 20, 30, 45, 70, 100):
            start = time.perf_counter()
            found = getattr(algorithms, name)(
                ones, labels, AllButIntercept(), alpha * len(ones), max_iter=n_iter, **exact
            )
            seconds, left = time.perf_counter() - start, excess(np.asarray(found))
            if left <= 1e-6 or seconds > patience:
                break
        yield seconds, f"{seconds:.1f}" + f" (still {left:.0e} off)" * bool(left > 1e-6)


def measure(fit):
    """The rounds with the workers, the bytes of their arguments and results, and the peak memory."""
    run, counts = cluster.OnCluster._run, [0, 0]

    def counted(matrix, groups, merge):
        results = run(matrix, groups, merge)
        counts[0] += 1
        counts[1] += sum(job.n_bytes for group in groups for job in group) + sum(
            getattr(one, "nbytes", 0) for one in results
        )
        return results

    cluster.OnCluster._run = counted
    tracemalloc.start()
    fit()
    peak, cluster.OnCluster._run = tracemalloc.get_traced_memory()[1], run
    tracemalloc.stop()
    return f"{counts[0]} | {counts[1] / 1e6:.0f} | {peak / 1e6:.0f}"


def race(client, shape, correlation, share, seed):
    X, y = simulate(shape, correlation, seed)
    alpha = share * np.abs((y - y.mean()) @ X).max() / len(y)
    model = fewest.SparseClassifier(fewest.penalties.L1(alpha))

    def objective(coefs):
        return (
            np.logaddexp(0, -(2 * y - 1) * (X @ coefs[:-1] + coefs[-1])).mean()
            + alpha * np.abs(coefs[:-1]).sum()
        )

    best = objective(np.append(model.set_params(tol=1e-10).fit(X, y).coef_, model.intercept_))
    null, stored, labels = (
        objective(np.append(0 * X[0], np.log(y.mean() / (1 - y.mean())))),
        spread(client, X),
        spread(client, 1.0 * y),
    )
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        model.set_params(tol=1e-6).fit(stored, labels)
        seconds.append(time.perf_counter() - start)
    assert objective(np.append(model.coef_, model.intercept_)) - best <= 1e-6 * null
    counts = measure(lambda: model.fit(stored, labels))
    ones = spread(client, np.column_stack([X, np.ones(len(X))]))
    times, cells = zip(
        *peer_times(
            ones,
            labels,
            alpha,
            PATIENCE * max(min(seconds), 1),
            lambda coefs: (objective(coefs) - best) / null,
        ),
        strict=True,
    )
    ratio = "over " * ("still" in cells[np.argmin(times)]) + f"{min(times) / min(seconds):.1f}×"
    own = f"{shape[0]:,} × {shape[1]:,} | {correlation} | {model.support_.sum()} | {min(seconds):.2f}"
    print(f"| {own} | {' | '.join(cells)} | {ratio} | {counts} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        "| Shape | Correlation | Features | fewest, s | Proximal gradient | ADMM | Ratio | Rounds | "
        "Traffic, MB | Driver, MB |"
    )
    print("|---" * 10 + "|")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as connected:
        for case in CASES:
            race(connected, *case, int(sys.argv[1]) if len(sys.argv) > 1 else 0)
