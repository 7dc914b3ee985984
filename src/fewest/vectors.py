"""Checks of the arguments that have one entry a row: y, `sample_weight` and `offset`."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from fewest._arrays import Array, Floats, Mask
from fewest._checks import is_missing
from fewest.partitioned.hosting import library_of, to_host


def fetched(values: Any) -> Any:
    """In this process's memory, if they were on a device, on a cluster or in a lazy frame."""
    if library_of(values) == "dask":
        return values.compute()
    if library_of(values) == "polars" and hasattr(values, "collect"):
        return frame.to_series() if (frame := values.collect()).width == 1 else frame
    return values[...] if library_of(values) == "zarr" else to_host(values)


def read_vector(name: str, values: Any, n_rows: int) -> Array:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} is masked in row {values.mask.argmax()}.")
    vector = np.asarray(fetched(values))
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = column_or_1d(vector, warn=name == "y")
    if vector.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one entry for each of X's {n_rows} rows, but has shape {vector.shape}."
        )
    if vector.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    return vector


def read_numbers(name: str, values: Any, n_rows: int) -> Floats:
    vector = read_vector(name, values, n_rows)
    if vector.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not dates or durations.")
    try:
        numbers = np.ascontiguousarray(vector, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    largest = np.abs(numbers).max()
    if not largest < 1e140:
        row = int(np.argmin(np.abs(numbers) < 1e140))
        kind = (
            "NaN" if np.isnan(numbers[row]) else "infinity" if np.isinf(numbers[row]) else "too large a value"
        )
        raise ValueError(f"{name} contains {kind} in row {row}.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int, *, may_vanish: bool = False) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_numbers("sample_weight", sample_weight, n_rows)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    if not (may_vanish or weights.any()):
        raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
    return weights


def read_labels(y: Any, n_rows: int, name: str = "y") -> Array:
    labels = read_vector(name, y, n_rows)
    if labels.dtype.kind == "f":
        read_numbers(name, labels, n_rows)
    # NumPy turns a NaN in a list of strings into the string "nan", so look at a list itself.
    elif labels.dtype == object or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        items = np.asarray(y, dtype=object).ravel()
        for row, item in enumerate(items):
            if is_missing(item):
                raise ValueError(f"{name} has no label in row {row}: it is {item}.")
        if len({isinstance(item, str) for item in items}) > 1:
            raise ValueError(f"{name} mixes text labels with other kinds.")
        if not isinstance(items[0], str):
            return np.array(items.tolist())
    return labels


def read_outputs(name: str, values: Any, n_rows: int) -> Floats:
    """Numbers of shape (n,), or from a table with several columns, (columns, n)."""
    table = np.asanyarray(values := fetched(values))
    if table.ndim != 2 or table.shape[1] < 2:
        return read_numbers(name, values, n_rows)
    return np.array(
        [read_numbers(f"Column {index} of {name}", own, n_rows) for index, own in enumerate(table.T)]
    )


def read_offset(offset: Any, shape: tuple[int, ...], *, shared: bool) -> Floats:
    """An offset for predictors of this shape. If `shared`, one column may serve every output."""
    values = read_outputs("offset", offset, shape[-1])
    if values.shape != shape and not (shared and values.ndim == 1):
        raise ValueError(f"offset must have the shape {shape[::-1]}, but has the shape {values.shape[::-1]}.")
    return values if values.shape == shape else np.tile(values, (shape[0], 1))


def read_survival(y: Any, n_rows: int) -> tuple[Floats, Mask]:
    """Each row's time and whether it ended in the event, from two columns or scikit-survival's records."""
    table = np.asarray(fetched(y))
    if table.dtype.names is not None and len(table.dtype.names) == 2:
        events, times = (table[name] for name in table.dtype.names)
        if times.dtype == bool or (events.dtype != bool and np.isin(times, (0, 1)).all()):
            events, times = times, events
    elif table.ndim == 2 and table.shape[1] == 2:
        times, events = table.T
    else:
        raise ValueError(f"y must have two columns, the time and the event, but has the shape {table.shape}.")
    times, events = read_numbers("y's time", times, n_rows), read_numbers("y's event", events, n_rows)
    if (odd := (events != 0) & (events != 1)).any():
        raise ValueError(
            f"y's columns must be the time and then the event, as 1 or 0, but row {odd.argmax()} has the "
            f"event {events[odd.argmax()]:g}."
        )
    return times, events == 1
