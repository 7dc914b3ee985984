from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import Floats, Indices
from fewest._checks import real_number
from fewest.penalties.base import Penalty
from fewest.structures import Features


class L1(Penalty):
    """α Σ vⱼ |wⱼ|, where v is `weights`. A weight of 0 leaves a feature free, and ∞ leaves it out."""

    def __init__(self, alpha: float = 1.0, weights: ArrayLike | None = None) -> None:
        self.alpha = alpha
        self.weights = weights

    def bind(self, features: Features, keep: Indices) -> Self:
        weights = np.ones(features.count)
        if self.weights is not None:
            weights = np.array(
                [] if np.isscalar(self.weights) else features.align(self.weights, "weights"), float
            )
        if weights.shape != (features.count,) or not (weights >= 0).all():
            raise ValueError(f"L1's weights must be {features.count} numbers of at least 0, one a feature.")
        weights[keep] = 0.0
        return type(self)(real_number("alpha", self.alpha), weights)

    def thresholds(self, n_features: int) -> Floats:
        """α vⱼ for each feature, which an infinite weight makes infinite at any α."""
        weights = np.ones(n_features) if self.weights is None else np.asarray(self.weights, np.float64)
        thresholds = np.full(n_features, np.inf)
        np.multiply(self.alpha, weights, out=thresholds, where=weights < np.inf)
        return thresholds

    def value(self, w: ArrayLike) -> float:
        magnitudes = np.abs(np.asarray(w, dtype=np.float64))
        used = magnitudes > 0
        return float(self.thresholds(len(magnitudes))[used] @ magnitudes[used])

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        v = np.asarray(v, dtype=np.float64)
        limits = step * self.thresholds(len(v))
        shrunk: Floats = v - np.clip(v, -limits, limits)
        return shrunk
