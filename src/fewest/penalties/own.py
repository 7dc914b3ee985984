"""A caller's own penalty: any object with `value(w)` and `prox(v, step)`."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import Floats, Indices
from fewest.penalties.base import Penalty
from fewest.structures import Features


def is_own(penalty: Any) -> bool:
    """Whether its `value` or `prox` is the caller's, as also in a subclass of a built-in penalty."""
    methods = [getattr(penalty, name, None) for name in ("value", "prox")]
    return all(map(callable, methods)) and not all(
        str(getattr(method, "__module__", "")).startswith("fewest.") for method in methods
    )


def as_penalty(given: Any) -> Penalty:
    if not isinstance(given, type) and is_own(given):
        return Own(given)
    if not isinstance(given, Penalty):
        raise ValueError(
            "penalty must be an object from fewest.penalties, or one with the methods value(w) and "
            f"prox(v, step), got {given!r}."
        )
    return given


def changed(given: Any, attributes: dict[str, Any]) -> Any:
    """A copy of the caller's object with other values."""
    other = copy(given)
    for name, value in attributes.items():
        if not hasattr(given, name):
            raise ValueError(f"{type(given).__name__} has no attribute {name!r}.")
        # This reaches a frozen dataclass too.
        object.__setattr__(other, name, value)
    return other


class Own(Penalty):
    """Shows the caller's object only the features that are not in `keep`, and checks what it gives back."""

    #: The first k of a path.
    least = 1
    joins_levels = False
    _penalised: Any = slice(None)

    def __init__(self, given: Any) -> None:
        self.given = given

    @property
    def strength(self) -> str:  # type: ignore[override]
        named = getattr(self.given, "strength", None)
        if isinstance(named, str) and hasattr(self.given, named):
            return named
        return "k" if hasattr(self.given, "k") and not hasattr(self.given, "alpha") else "alpha"

    @property
    def level(self) -> Any:
        return getattr(self.given, self.strength, None)

    def at(self, strength: Any) -> Self:
        other = copy(self)
        if strength is not self.level:
            other.given = changed(self.given, {self.strength: strength})
        return other

    def bind(self, features: Features, keep: Indices) -> Self:
        bound = copy(self)
        bound._penalised = features.spread(np.setdiff1d(np.arange(features.count), keep))
        return bound

    def value(self, w: ArrayLike) -> float:
        value = np.asarray(self.given.value(np.array(np.asarray(w)[self._penalised], dtype=np.float64)))
        if value.size != 1 or value.dtype.kind not in "fiub" or not value.item() > -np.inf:
            raise ValueError(f"{type(self.given).__name__}.value must return one number, but gave {value!r}.")
        return float(value.item())

    def value_of_prox(self, w: Floats) -> float:
        # A projection can miss its own constraint by rounding.
        if (value := self.value(w)) == np.inf:
            value = self.value(w * (1 - 1e-12))
        return value if value < np.inf or not np.isfinite(w).all() else 0.0

    def grows_with(self, low: Any, high: Any, probe: Floats, step: float) -> bool:
        """Whether the higher strength is the stronger, unlike a size or a radius."""
        weak, strong = (np.linalg.norm(self.at(level).prox(probe, step) - probe) for level in (low, high))
        return bool(strong > weak or (strong == weak and self.strength != "k"))

    def degrees_of_freedom(self, w: Floats) -> float:
        part = w[self._penalised]
        return float(self.given.degrees_of_freedom(part) + w.size - part.size)

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        w = np.array(v, dtype=np.float64)
        if not np.isfinite(w).all():
            return w
        part, name = w[self._penalised].copy(), type(self.given).__name__
        result = np.asarray(self.given.prox(part, float(step)), dtype=np.float64)
        if result.shape != part.shape:
            raise ValueError(
                f"{name}.prox must return the shape that it is given, {part.shape}, not {result.shape}."
            )
        if not np.isfinite(result).all():
            raise ValueError(f"{name}.prox returned NaN or infinity for finite input.")
        w[self._penalised] = result + 0.0
        return w
