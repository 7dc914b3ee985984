"""Best subset and a lasso path on 12 GB on disk, in a process that may allocate 2 GB. For Linux.

Usage: python benchmarks/scale/disk.py FOLDER [CASE ...]. Each case writes its matrix there, and removes it.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

LIMIT, SIZE = 2 * 10**9, 20
CASES = {
    "wide": ("npy", (30_000, 50_000), "float64"),
    "tall": ("npy", (1_500_000, 1000), "float64"),
    "genotypes": ("npy by columns", (60_000, 200_000), "int8"),
    "zarr": ("zarr", (60_000, 50_000), "float32"),
    "parquet": ("parquet", (1_500_000, 1000), "float64"),
}


def blocks(shape, dtype, height):
    """Neighbouring columns are correlated, by about 0.5."""
    rng = np.random.default_rng(0)
    for top in range(0, shape[0], height):
        size = min(height, shape[0] - top), shape[1] + 1
        noise = rng.integers(0, 2, size, dtype=np.int8) if dtype == "int8" else rng.random(size, dtype=dtype)
        yield top, noise[:, 1:] + noise[:, :-1]


def write(folder, kind, shape, dtype):
    signal, height = np.zeros(shape[0]), 50_000 if kind == "parquet" else 5000
    if kind == "zarr":
        import zarr

        stored = zarr.create_array(
            folder / "X", shape=shape, dtype=dtype, chunks=(5000, 1000), compressors=None
        )
    elif kind != "parquet":
        stored = np.lib.format.open_memmap(folder / "X", "w+", dtype, shape, kind != "npy")
    for top, block in blocks(shape, dtype, height):
        signal[top : top + height] = block[:, :: shape[1] // SIZE] @ np.linspace(0.5, 1.5, SIZE)
        if kind == "parquet":
            import polars as pl

            pl.from_numpy(block).write_parquet(folder / f"X{top:09}.parquet", compression="uncompressed")
        else:
            stored[top : top + height] = block
    np.save(
        folder / "y.npy", signal + 0.3 * signal.std() * np.random.default_rng(1).standard_normal(shape[0])
    )
    os.sync()


def files(folder):
    return [file for file in sorted(folder.rglob("*")) if file.is_file() and file.name != "y.npy"]


def evict(paths):
    for path in paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read():
    """From the disk itself, as the kernel counts them."""
    return int(
        dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())["read_bytes"]
    )


def bare_read(folder):
    evict(paths := files(folder))
    buffer, start = bytearray(1 << 24), time.perf_counter()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def fit(folder, kind, job):
    """The system's cache of the files is emptied every second, as on a machine with no room for them."""
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))
    import fewest

    if kind == "zarr":
        import zarr

        X = zarr.open_array(folder / "X", mode="r")
    elif kind == "parquet":
        import polars as pl

        X = pl.scan_parquet(folder / "X*.parquet")
    else:
        X = np.load(folder / "X", mmap_mode="r")
    y, paths = np.load(folder / "y.npy"), files(folder)

    fewest.fit_path(fewest.Lasso(), np.eye(9), np.arange(9))

    def keep_cold():
        while True:
            evict(paths)
            time.sleep(1)

    evict(paths)
    threading.Thread(target=keep_cold, daemon=True).start()
    before, start = bytes_read(), time.perf_counter()
    if job == "best subset":
        model = fewest.BestSubsetRegressor(SIZE).fit(X, y)
        found = model.support_.nonzero()[0]
        outcome = f"{np.count_nonzero(found % (model.n_features_in_ // SIZE) == 0)} of {SIZE} found"
    else:
        path = fewest.fit_path(fewest.Lasso(), X, y)
        proved = sum(one.status == "optimal" for one in path.certificates)
        outcome = f"{proved} of {len(path.grid)} optimal, up to {path.coefs[[-1]].nnz:,} features"
    seconds, passes = (
        time.perf_counter() - start,
        (bytes_read() - before) / sum(path.stat().st_size for path in paths),
    )
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    print(json.dumps([seconds, passes, int(peak.split()[1]) * 1024 / 1e9, outcome]))


def main(root, *names):
    print(
        "| Matrix | Job | Passes | Seconds | In bare reads | Peak memory, GB | Result |\n" + "|---" * 7 + "|"
    )
    for name in names or CASES:
        (kind, shape, dtype), folder = CASES[name], Path(root) / name
        folder.mkdir(parents=True)
        try:
            write(folder, kind, shape, dtype)
            bare = min(bare_read(folder), bare_read(folder))
            for job in ("best subset", "lasso path"):
                command = [sys.executable, __file__, "--fit", str(folder), kind, job]
                seconds, passes, peak, outcome = json.loads(subprocess.check_output(command))
                label = f"{shape[0]:,} × {shape[1]:,} {dtype}, {kind}"
                print(
                    f"| {label} | {job} | {passes:.1f} | {seconds:.0f} | {seconds / bare:.1f} of {bare:.1f} "
                    f"s | {peak:.2f} | {outcome} |",
                    flush=True,
                )
        finally:
            shutil.rmtree(folder)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--fit"]:
        fit(Path(sys.argv[2]), *sys.argv[3:])
    else:
        main(*sys.argv[1:])
