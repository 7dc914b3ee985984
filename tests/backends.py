"""A NumPy array in each form that lies outside memory. Each takes the array and a folder to write in."""

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import zarr
from scipy import sparse


def mapped(X, folder, order="C"):
    np.save(folder / "X.npy", np.asarray(X, order=order))
    return np.load(folder / "X.npy", mmap_mode="r")


def zarr_array(X, folder, chunks):
    return zarr.create_array(folder / "X.zarr", data=X, chunks=chunks)


def frame(X):
    return pd.DataFrame(X, columns=[f"x{index}" for index in range(X.shape[1])])


def parquet(X, folder):
    frame(X).to_parquet(folder / "X.parquet", row_group_size=len(X) // 3)
    return pl.scan_parquet(folder / "X.parquet")


def strict(X):
    """On a device from which NumPy may not read."""
    return array_api_strict.asarray(X, device=array_api_strict.Device("device1"))


def thirds(length):
    return length // 3 + 1


BACKENDS = {
    "memory map": mapped,
    "memory map by columns": lambda X, folder: mapped(X, folder, "F"),
    "zarr": lambda X, folder: zarr_array(X, folder, (thirds(len(X)), thirds(X.shape[1]))),
    "parquet": parquet,
    "dask by rows": lambda X, _: da.from_array(X, chunks=(thirds(len(X)), -1)),
    "dask by columns": lambda X, _: da.from_array(X, chunks=(-1, thirds(X.shape[1]))),
    "dask sparse grid": lambda X, _: da.from_array(X, chunks=tuple(map(thirds, X.shape))).map_blocks(
        sparse.csr_array
    ),
    "dask frame": lambda X, _: dd.from_pandas(frame(X), npartitions=3),
    "array API": lambda X, _: strict(X),
}
