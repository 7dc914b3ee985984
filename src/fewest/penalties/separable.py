"""Penalties that are a sum over features or over disjoint groups."""

from collections.abc import Sequence
from copy import copy
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import NOTHING, Floats, Indices
from fewest._checks import real_number
from fewest.penalties import shrinkage
from fewest.penalties.base import Penalty
from fewest.penalties.terms import Terms
from fewest.structures import Box, Features

#: The leading entries of a row of the table of pieces that `shrinkage` describes.
Piece = Sequence[float | Floats]


class Separable(Penalty):
    """Σ weight · P(length of a unit). With several outputs, w has a row for each feature."""

    #: Whether P is α t. The others are concave.
    convex: ClassVar[bool] = True
    #: A text column's weight is multiplied by its number of coefficients, to this power.
    size_power: ClassVar[float] = 0.5
    alpha: float
    #: Set by `bind`.
    terms: Terms

    def _terms(self, features: Features, keep: Indices) -> Terms:
        """Check the arguments, and lay out the units."""
        raise NotImplementedError

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        return [(0, 0, alpha)]

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        """The least α at which 0 minimises curvature · t²/2 − pull · t + P(t)."""
        return pull

    def bind(self, features: Features, keep: Indices) -> Penalty:
        bound = self.at(real_number("alpha", self.alpha))
        bound.terms = self._terms(features, keep).over_levels(features, self.size_power)
        return bound

    def with_terms(self, terms: Terms) -> Self:
        other = copy(self)
        other.terms = terms
        return other

    def pieces(self, alphas: Floats) -> Floats:
        """The table of P at each strength."""
        pieces = self._pieces(alphas)
        tables = np.zeros((len(alphas), len(pieces), shrinkage.POWER + 1))
        for row, piece in enumerate(pieces):
            for column, entry in enumerate(piece):
                tables[:, row, column] = entry
        return tables

    def value(self, w: ArrayLike) -> float:
        w = np.asarray(w, dtype=np.float64)
        layout = self._layout(w)
        if np.count_nonzero(w) > np.count_nonzero(inside := w[layout.features]):
            return np.inf
        return float(layout.costs(inside.reshape(1, -1), np.array([self.alpha], dtype=np.float64))[0])

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        v = np.asarray(v, dtype=np.float64)
        if real_number("step", step) == 0:
            return v.copy()
        layout, w = self._layout(v), np.zeros(v.shape)
        inside = v[layout.features]
        w[layout.features] = layout.prox(inside.ravel(), np.full(inside.size, 1 / step)).reshape(inside.shape)
        return w

    def _layout(self, w: Floats) -> Layout:
        bound = self if hasattr(self, "terms") else self.bind(Features(len(w)), NOTHING)
        assert isinstance(bound, Separable)
        return Layout(bound, np.flatnonzero(bound.terms.weights < np.inf), 1 if w.ndim == 1 else w.shape[1])


class Layout:
    """Some units of a bound penalty as the flat arrays that kernels take, after a free intercept if any."""

    def __init__(
        self,
        penalty: Separable,
        units: Indices,
        width: int,
        *,
        ridge: float = 0.0,
        box: Box | None = None,
        intercept: bool = False,
    ) -> None:
        terms, groups = penalty.terms, penalty.terms.take(units)
        self.penalty, self.units, self.width, self.features = penalty, units, width, groups.members
        self.starts = np.concatenate([groups.starts[:intercept], groups.starts + intercept]) * width
        table = np.zeros((shrinkage.N_ROWS, intercept + len(self.features)))
        table[shrinkage.LOWER], table[shrinkage.UPPER] = -np.inf, np.inf
        own, owners = table[:, intercept:], units if terms.groups is None else units[groups.owners]
        own[shrinkage.WEIGHT], own[shrinkage.RIDGE] = terms.weights[owners], ridge
        if terms.own_weights is not None:
            own[shrinkage.OWN_WEIGHT] = terms.own_weights[owners]
        if terms.ridge_shares is not None:
            own[shrinkage.RIDGE_SHARE] = terms.ridge_shares[owners]
        if box is not None:
            own[shrinkage.LOWER], own[shrinkage.UPPER] = box.lower[self.features], box.upper[self.features]
        self.table = table if width == 1 else table.repeat(width, axis=1)

    def costs(self, coefs: Floats, alphas: Floats, pieces: Floats | None = None) -> Floats:
        """The penalty and the ridge of each row of `coefs`."""
        costs = np.empty(len(alphas))
        pieces = self.penalty.pieces(alphas) if pieces is None else pieces
        shrinkage.total_costs(coefs, self.starts, self.width, self.table, pieces, alphas, costs)
        return costs

    def prox(self, v: Floats, curvatures: Floats) -> Floats:
        """Minimise Σ curvature · (w − v)²/2 + the costs, within the box. A unit has one curvature."""
        alpha, result = float(self.penalty.alpha), np.empty(len(v))
        pieces = self.penalty.pieces(np.array([alpha]))[0]
        shrinkage.shrink_all(
            v * curvatures, curvatures, self.starts, self.width, self.table, pieces, alpha, result
        )
        return result

    def project(self, coefs: Floats) -> Floats:
        raised: Floats = np.maximum(coefs, self.table[shrinkage.LOWER])
        np.minimum(raised, self.table[shrinkage.UPPER], out=raised)
        return raised


def unit_weights(features: Features, keep: Indices) -> Floats:
    weights = np.ones(features.count)
    weights[keep] = 0.0
    return weights
