"""Time a graph of 20,000 variables, with the peak memory. Argument: tens, chain or tree."""

import resource
import sys
import time

import numpy as np

import fewest


def main(shape):
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((20_000, 500))
    for j in range(1, len(columns)):
        if shape != "tens" or j % 10:
            columns[j] = 0.6 * columns[rng.integers(j) if shape == "tree" else j - 1] + 0.8 * columns[j]
    X = np.ascontiguousarray(columns.T)
    fewest.GraphicalLasso(0.3).fit(X[:, :400])  # Compiling is timed apart.
    started = time.perf_counter()
    status = fewest.GraphicalLasso(0.3).fit(X).certificate_.status
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{shape}: {status}, {time.perf_counter() - started:.1f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
