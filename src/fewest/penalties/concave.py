"""Penalties that are concave in each feature's magnitude t, and so shrink large coefficients less."""

from collections.abc import Sequence

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._checks import real_number, share
from fewest.penalties.separable import Piece, Separable, unit_weights
from fewest.penalties.terms import Terms
from fewest.structures import Features


class _Concave(Separable):
    convex = False

    def _terms(self, features: Features, keep: Indices) -> Terms:
        self._check()
        return Terms(unit_weights(features, keep))

    def _check(self) -> None:
        pass


class L0(_Concave):
    """α for each feature that is not 0."""

    size_power = 0.0

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        return [(0, alpha)]

    @property
    def degree(self) -> float:
        return 2.0

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        return pull / (2 * curvature) * pull


class Lq(_Concave):
    """α t^q, for 0 < q ≤ 1."""

    def __init__(self, alpha: float = 1.0, q: float = 0.5) -> None:
        self.alpha = alpha
        self.q = q

    def _check(self) -> None:
        if share("q", self.q) == 0:
            raise ValueError("q must be above 0. The penalty L0 is the limit at 0.")

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        return [(0, 0, 0, 0, alpha * self.q, 0, self.q)]

    @property
    def degree(self) -> float:
        return 2.0 - self.q

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        jump = 2 * (1 - self.q) / (2 - self.q) * pull / curvature
        return jump ** (1 - self.q) * pull / (2 - self.q)


class LogSum(_Concave):
    """α log(1 + t/θ)."""

    def __init__(self, alpha: float = 1.0, theta: float = 1.0) -> None:
        self.alpha = alpha
        self.theta = theta

    def _check(self) -> None:
        real_number("theta", self.theta, positive=True)

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        return [(0, 0, 0, 0, alpha, self.theta)]

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        # In units of θ this is the most of (a x − x²/2) / log(1 + x), which is at 0 unless a > 1.
        reach = pull / (curvature * self.theta)
        a = np.minimum(reach[reach > 1], 1e150)
        x = (a - 1) / 2
        for _ in range(12):
            ratio = x * (a - x / 2) / np.log1p(x)
            x = (a - 1 + np.sqrt(np.maximum((a - 1) ** 2 - 4 * (ratio - a), 0.0))) / 2
        alphas = pull * self.theta
        alphas[reach > 1] *= np.maximum(ratio / a, 1.0)
        return alphas


class CappedL1(_Concave):
    """α min(t, θ)."""

    def __init__(self, alpha: float = 1.0, theta: float = 1.0) -> None:
        self.alpha = alpha
        self.theta = theta

    def _check(self) -> None:
        real_number("theta", self.theta, positive=True)

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        return [(0, 0, alpha), (self.theta, alpha * self.theta)]

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        return pull * np.maximum(pull / (2 * self.theta * curvature), 1.0)


class MCP(_Concave):
    """The minimax concave penalty: 0 at 0, with slope (α − t/γ)₊."""

    def __init__(self, alpha: float = 1.0, gamma: float = 3.0) -> None:
        self.alpha = alpha
        self.gamma = gamma

    def _check(self) -> None:
        real_number("gamma", self.gamma, positive=True)

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        return [(0, 0, alpha, -1 / self.gamma), (self.gamma * alpha, self.gamma * alpha * alpha / 2)]

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        return pull * np.maximum(1 / np.sqrt(self.gamma * curvature), 1.0)


class SCAD(_Concave):
    """Smoothly clipped absolute deviation: 0 at 0, with slope α up to α, then (γα − t)₊ / (γ − 1)."""

    def __init__(self, alpha: float = 1.0, gamma: float = 3.7) -> None:
        self.alpha = alpha
        self.gamma = gamma

    def _check(self) -> None:
        if real_number("gamma", self.gamma) <= 1:
            raise ValueError(f"SCAD's gamma must be above 1, got {self.gamma!r}.")

    def _pieces(self, alpha: Floats) -> Sequence[Piece]:
        gamma, bend, half_square = self.gamma, 1 / (1 - self.gamma), alpha * alpha / 2
        middle = (alpha, bend * half_square, -bend * gamma * alpha, bend)
        return [(0, 0, alpha), middle, (gamma * alpha, (gamma + 1) * half_square)]

    def entry(self, pull: Floats, curvature: Floats) -> Floats:
        return pull * np.maximum(1 / np.sqrt((self.gamma + 1) * curvature), 1.0)
