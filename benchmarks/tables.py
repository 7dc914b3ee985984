"""What a data frame, or a file, costs beyond the fit to an array.

Usage: tables.py [frames] [files]
"""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import fewest

SHAPES = [(500, 50), (200, 20_000), (1000, 5000), (5000, 5000), (200_000, 100)]
JOBS = {
    "best 10": lambda X, y: fewest.BestSubsetRegressor(10).fit(X, y),
    "lasso path": lambda X, y: fewest.fit_path(fewest.Lasso(), X, y),
}
BY_HAND = """
import sys, fewest, polars
table = polars.read_csv(sys.argv[1])
fewest.BestSubsetRegressor(10).fit(table.drop("y").to_numpy(), table["y"].to_numpy())
"""


def simulate(n, p):
    rng = np.random.default_rng(n)
    X = rng.standard_normal((p, n)).T
    return X, X[:, :10] @ rng.normal(size=10) + rng.standard_normal(n)


def time_frames():
    print(
        "| Table | Job | Array | pandas, one block | pandas, by column | Polars | Arrow |\n|---|---"
        + "|--:" * 5
        + "|"
    )
    for n, p in SHAPES:
        X, y = simulate(n, p)
        columns = {f"g{index}": X[:, index].copy() for index in range(p)}
        tables = [
            X,
            pd.DataFrame(X, columns=list(columns), copy=False),
            pd.DataFrame(columns, copy=False),
            pl.DataFrame(columns),
        ]
        tables.append(tables[-1].to_arrow())
        for name, job in JOBS.items():
            rounds = [[timeit.timeit(lambda: job(table, y), number=1) for table in tables] for _ in range(7)]  # noqa: B023
            array, *frames = np.min(rounds, axis=0)
            cells = (
                f"{one / array:.2f}×" if one <= 1.3 * array else f"**{one / array:.2f}×**" for one in frames
            )
            print(f"| {n:,} × {p:,} | {name} | {1000 * array:.1f} ms | {' | '.join(cells)} |", flush=True)


def seconds(*command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start


def time_files():
    print("| File | Size | `fewest fit` | Polars and a fit, in a script | Ratio |\n|---" + "|--:" * 4 + "|")
    for n, p, decimals in [(1_050_000, 100, 6), (200, 50_000, 4)]:
        with tempfile.TemporaryDirectory() as folder:
            (X, y), path = simulate(n, p), Path(folder, "table.csv")
            pl.DataFrame(X).with_columns(y=y).write_csv(path, float_precision=decimals)
            del X
            commands = [("-m", "fewest", "fit", path, "--target", "y", "--k", 10), ("-c", BY_HAND, path)]
            ours, theirs = np.min([[seconds(*command) for command in commands] for _ in range(3)], axis=0)
            size = f"{path.stat().st_size / 1e6:,.0f} MB"
            print(
                f"| {n:,} × {p:,} | {size} | {ours:.1f} s | {theirs:.1f} s | {ours / theirs:.2f}× |",
                flush=True,
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["frames", "files"]:
        {"frames": time_frames, "files": time_files}[part]()
