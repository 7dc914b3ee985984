"""Bounds on the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest.structures.features import Features


@dataclass(frozen=True, eq=False)
class Box:
    """Each feature's coefficients lie from `lower` to `upper`, which hold 0 between them."""

    lower: Floats
    upper: Floats

    @classmethod
    def parse(cls, bounds: Any, features: Features) -> Box | None:
        """Read (lower, upper). Each is None, a number, a number for each feature, or a dict for some."""
        if bounds is None:
            return None
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper), such as (0, None), got {bounds!r}.")
        if all(isinstance(side, tuple) and len(side) == 2 for side in bounds):
            raise ValueError(
                "bounds is (lower, upper), not a pair for each feature. Give each side as a list."
            )
        lower, upper = _side(bounds[0], -np.inf, features), _side(bounds[1], np.inf, features)
        if not (fits := (lower <= 0) & (upper >= 0)).all():
            index = int(fits.argmin())
            raise ValueError(
                f"bounds must allow 0, so that a feature can be left out, but {features.describe(index)} "
                f"is held from {lower[index]:g} to {upper[index]:g}."
            )
        bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
        return cls(lower[features.sources], upper[features.sources]) if bounded else None

    def scaled(self, factors: Floats) -> Box:
        """The bounds once the columns are multiplied by these factors. A column of zeros keeps its own."""
        factors = factors + (factors == 0)
        return Box(self.lower / factors, self.upper / factors)


def _side(given: Any, absent: float, features: Features) -> Floats:
    if isinstance(given, Mapping):
        given = dict.fromkeys(features.names or range(features.count)) | {
            (features.names or range(features.count))[features.locate([key], "bounds")[0]]: value
            for key, value in given.items()
        }
    values = (
        [given] if np.ndim(given) == 0 and not hasattr(given, "items") else features.align(given, "bounds")
    )
    try:
        numbers = np.array([absent if value is None else value for value in values], dtype=np.float64)
        return np.broadcast_to(numbers, features.count).copy()
    except TypeError, ValueError:
        raise ValueError(
            f"Each side of bounds must be None, a number, or {features.count} numbers, one a feature."
        ) from None
