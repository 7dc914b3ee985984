"""Penalties that are a convex one with other weights on its terms."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import NOTHING, Floats, Indices
from fewest._checks import real_number
from fewest.norms import GroupNorm, Norm
from fewest.penalties import shrinkage
from fewest.penalties.base import Penalty
from fewest.penalties.concave import MCP, SCAD, CappedL1, LogSum
from fewest.penalties.fused import Generalized
from fewest.penalties.group import LatentGroup
from fewest.penalties.own import is_own
from fewest.penalties.separable import Separable
from fewest.penalties.structured import Structured, as_rows, features_of
from fewest.structures import Features

_SHAPES: dict[str, type[Separable]] = {"mcp": MCP, "scad": SCAD, "log": LogSum, "capped": CappedL1}


class Reweighted(Penalty):
    """Its strength is that of `base`."""

    base: Penalty

    @property
    def alpha(self) -> float:
        alpha: float = self.base.alpha
        return alpha

    @property
    def degree(self) -> float:
        return self.base.degree

    @property
    def joins_levels(self) -> bool:  # type: ignore[override]
        return getattr(self.base, "joins_levels", True)

    def set_params(self, **params: Any) -> Self:
        if "alpha" in params:
            params["base__alpha"] = params.pop("alpha")
        super().set_params(**params)
        return self

    def at(self, strength: float) -> Self:
        other = copy(self)
        other.base = self.base.at(strength)
        return other

    def _bind_base(self, features: Features, keep: Indices) -> Penalty:
        base, name = self.base, type(self).__name__
        convex = isinstance(base, Structured) or (isinstance(base, Separable) and base.convex)
        if not convex or isinstance(base, LatentGroup) or is_own(base):
            raise ValueError(
                f"{name}'s base must be L1, L1L2, Group, Fused, Generalized or Tree, got {base!r}."
            )
        return base.bind(features, keep)


class Concave(Reweighted):
    """`base`, with each term α v t replaced by a concave function of t that starts with the same slope.

    t is the length of a group, subtree, difference or feature, and v its weight. `shape` is "mcp", "scad",
    "log" or "capped", or a penalty such as `MCP(gamma=2)`, whose own α gives way to α v.
    """

    #: Set by `bind`.
    structure: Norm
    _shape: Separable

    def __init__(self, base: Penalty, shape: Any = "mcp") -> None:
        self.base = base
        self.shape = shape

    def bind(self, features: Features, keep: Indices) -> Self:
        shape = _SHAPES[self.shape]() if isinstance(self.shape, str) and self.shape in _SHAPES else self.shape
        if not isinstance(shape, MCP | SCAD | LogSum | CappedL1):
            raise ValueError(
                f"shape must be one of {list(_SHAPES)}, or the penalty itself, got {self.shape!r}."
            )
        shape.bind(Features(1), NOTHING)
        base = self._bind_base(features, keep)
        bound = type(self)(base, self.shape)
        bound._shape, bound.structure = (
            shape,
            base.terms.as_norm() if isinstance(base, Separable) else base.structure,
        )
        # Binding may merge and rescale a matrix's rows, which only a convex sum allows.
        if isinstance(base, Generalized):
            bound.structure = base.build(features, keep)
        if isinstance(bound.structure, GroupNorm) and not bound.structure.is_homogeneous:
            raise ValueError("Concave's base must have no power above 1, and no ridge part.")
        return bound

    def tangent(self, w: Floats) -> tuple[float, Floats]:
        """The value at w, and the weights of the convex penalty that touches this one there."""
        norm = self.structure
        lengths, weights = norm.lengths(w), norm.weights.copy()
        if np.isinf(weights[used := (lengths > 0) & (weights > 0)]).any():
            return np.inf, weights
        values, slopes = np.empty((2, np.count_nonzero(used)))
        shrinkage.profiles(lengths[used], self._shape.pieces(self.alpha * weights[used]), values, slopes)
        weights[weights < np.inf] *= self.first_slope
        weights[used] = np.maximum(slopes, 0.0) / (self.alpha or 1.0)
        return float(values.sum()), weights

    @property
    def first_slope(self) -> float:
        """The slope at 0, for a strength of 1."""
        return 1 / self._shape.theta if isinstance(self._shape, LogSum) else 1.0

    def value(self, w: ArrayLike) -> float:
        rows = as_rows(w)
        return self._bound_for(rows).tangent(rows)[0]

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        """A stationary point, from the convex prox by reweighting until it settles."""
        rows = as_rows(v)
        bound, step, w = self._bound_for(rows), real_number("step", step) * self.alpha, 0 * rows
        for _ in range(1000 if step else 0):
            previous, w = w, bound.structure.reweighted(bound.tangent(w)[1]).prox(rows, step)
            if np.abs(w - previous).max() <= 1e-11 * np.abs(rows).max():
                break
        return (w if step else rows.copy()).reshape(np.shape(v))

    def _bound_for(self, rows: Floats) -> Self:
        return self if hasattr(self, "structure") else self.bind(features_of(rows), NOTHING)
