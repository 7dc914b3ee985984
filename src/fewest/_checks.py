"""Checks of single values and optional libraries. Those that raise name the cause."""

import math
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def real_number(name: str, value: Any, *, positive: bool = False) -> float:
    """A finite number that is not negative, or with `positive`, not zero either."""
    numeric = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not numeric or not math.isfinite(value) or value < 0 or (positive and value == 0):
        kind = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a finite number {kind}, got {value!r}.")
    return float(value)


def share(name: str, value: Any) -> float:
    """A number from 0 to 1."""
    if real_number(name, value) > 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value!r}.")
    return float(value)


def chance(name: str, value: Any) -> float:
    """A number strictly between 0 and 1."""
    if share(name, value) in (0, 1):
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {value!r}.")
    return float(value)


def numbers(name: str, given: Any, count: int, each: str, least: float = 0.0) -> NDArray[np.float64]:
    """A number for each of `count` things. Infinity is allowed."""
    try:
        values = np.array(given, dtype=np.float64)
    except TypeError, ValueError:
        values = np.array(np.nan)
    if values.shape != (count,) or not (values >= least).all():
        raise ValueError(f"{name} must be {count} numbers of at least {least:g}, one a {each}.")
    return values


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def optional(module: str, name: str, extra: str) -> Any:
    """Import a library that is installed only with an extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {name}, which comes with the extra '{extra}'. In the clone: pip install '.[{extra}]'"
        ) from error


def new_axes(axes: Any, **figure: Any) -> Any:
    """The caller's Matplotlib axes, or those of a new figure."""
    if axes is None:
        return optional("matplotlib.pyplot", "Matplotlib", "plots").subplots(layout="constrained", **figure)[
            1
        ]
    return axes


def is_missing(label: Any) -> bool:
    # Matching the text catches every library's missing value without importing the library.
    return not isinstance(label, (str, int)) and str(label) in ("None", "nan", "<NA>", "NaT")
