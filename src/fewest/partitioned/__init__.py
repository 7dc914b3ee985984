"""Matrices that lie outside this process's memory, as grids of blocks that tasks are sent to."""

from typing import Any

from fewest.partitioned.base import Partitioned
from fewest.partitioned.cluster import OnCluster
from fewest.partitioned.device import OnDevice
from fewest.partitioned.hosting import is_on_device, library_of
from fewest.partitioned.local import Local, is_on_disk, on_disk

__all__ = ["Local", "OnCluster", "OnDevice", "Partitioned", "as_partitioned"]


def as_partitioned(X: Any) -> Partitioned | None:
    """None for anything that is in memory, or is small enough to be read into it."""
    if isinstance(X, Partitioned):
        return X
    opener = (
        OnCluster.of
        if library_of(X) == "dask"
        else OnDevice.of
        if is_on_device(X)
        else is_on_disk(X) and on_disk
    )
    if not opener:
        return None
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"X must have rows and columns, but has the shape {tuple(X.shape)}.")
    matrix = opener(X)
    if matrix.dtype.kind not in "fiub":
        raise ValueError(f"X must hold real numbers, not values of type {matrix.dtype}.")
    return matrix
