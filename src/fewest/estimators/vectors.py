"""Checks of the arguments that have one entry a row: y, `sample_weight` and `offset`."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from fewest._arrays import Array, Floats
from fewest._checks import is_missing


def read_vector(name: str, values: Any, n_rows: int) -> Array:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} is masked in row {values.mask.argmax()}.")
    vector = np.asarray(values)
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


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_numbers("sample_weight", sample_weight, n_rows)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
    return weights


def read_labels(y: Any, n_rows: int) -> Array:
    labels = read_vector("y", y, n_rows)
    if labels.dtype.kind == "f":
        read_numbers("y", labels, n_rows)
    # NumPy turns a NaN in a list of strings into the string "nan", so look at a list itself.
    elif labels.dtype == object or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        items = np.asarray(y, dtype=object).ravel()
        for row, item in enumerate(items):
            if is_missing(item):
                raise ValueError(f"y has no label in row {row}: it is {item}.")
        if len({isinstance(item, str) for item in items}) > 1:
            raise ValueError("y mixes text labels with other kinds.")
        if not isinstance(items[0], str):
            return np.array(items.tolist())
    return labels
