"""Restricted strong convexity and smoothness of the training risk. They are NP-hard, so each is bracketed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from fewest._arrays import Indices
from fewest._checks import real_number, whole_number
from fewest.theory.eigenvalues import SparseSpectrum
from fewest.theory.ranges import row_lengths, view_table

_LARGEST_CURVATURE = {"squared": 1.0, "logistic": 0.25}


@dataclass(frozen=True, eq=False)
class Bracket:
    """The constant lies from `lower` to `upper`.

    `proved` is the end that is safe to put in a bound. `searched` is the other, which the columns `support`
    reach.
    """

    proved: float
    searched: float
    support: Indices

    @property
    def lower(self) -> float:
        return min(self.proved, self.searched)

    @property
    def upper(self) -> float:
        return max(self.proved, self.searched)

    @property
    def exact(self) -> bool:
        """Whether the ends agree but for rounding."""
        return math.isclose(self.proved, self.searched, rel_tol=1e-6)


def restricted_smoothness(
    X: Any, size: int, *, loss: str = "squared", ridge: float = 0.0, standardize: bool = False
) -> Bracket:
    """L, the training risk's largest curvature along any direction with at most `size` features."""
    return _Curvature(X, size, loss, ridge, standardize).largest()


def restricted_convexity(
    X: Any,
    size: int,
    *,
    loss: str = "squared",
    ridge: float = 0.0,
    standardize: bool = False,
    radius: float | None = None,
) -> Bracket:
    """μ, the least such curvature. Under the logistic loss, that is over the models of length up to
    `radius`.
    """
    return _Curvature(X, size, loss, ridge, standardize).least(radius)


def restricted_condition_number(
    X: Any,
    size: int,
    *,
    loss: str = "squared",
    ridge: float = 0.0,
    standardize: bool = False,
    radius: float | None = None,
) -> Bracket:
    """L / μ. `support` is that of the least curvature found."""
    curvature = _Curvature(X, size, loss, ridge, standardize)
    low, high = curvature.least(radius), curvature.largest()
    proved, searched = (
        top / bottom if bottom else math.inf
        for top, bottom in ((high.proved, low.proved), (high.searched, low.searched))
    )
    return Bracket(proved, searched, low.support)


class _Curvature:
    """Both ends come from one reading of the table."""

    def __init__(self, X: Any, size: int, loss: str, ridge: float, standardize: bool) -> None:
        if not isinstance(loss, str) or loss not in _LARGEST_CURVATURE:
            raise ValueError(f"loss must be 'squared' or 'logistic', got {loss!r}.")
        design = view_table(X, standardize)
        self.size = whole_number("size", size, 1)
        self.spectrum = SparseSpectrum(design, np.full(design.n_rows, 1 / design.n_rows), self.size)
        self.loss, self.factor, self.ridge = loss, _LARGEST_CURVATURE[loss], real_number("ridge", ridge)

    def largest(self) -> Bracket:
        proved, searched, support = self.spectrum.extreme(1)
        return Bracket(self.factor * proved + self.ridge, self.factor * searched + self.ridge, support)

    def least(self, radius: float | None) -> Bracket:
        flattest = self._flattest(radius) if self.loss == "logistic" else None
        proved, searched, support = self.spectrum.extreme(-1)
        if flattest is not None:
            proved = flattest.extreme(-1)[0]
        return Bracket(proved + self.ridge, self.factor * searched + self.ridge, support)

    def _flattest(self, radius: float | None) -> SparseSpectrum:
        """With each row at the least logistic curvature that a model in the ball can give it."""
        if radius is None:
            raise ValueError(
                "The logistic loss flattens as the coefficients grow, so its convexity needs a radius."
            )
        design = self.spectrum.design
        reach = real_number("radius", radius) * row_lengths(design)[0]
        return SparseSpectrum(design, expit(reach) * expit(-reach) / len(reach), self.size)
