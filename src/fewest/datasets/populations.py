"""Distributions of rows, with the risk of any linear model in closed form or by quadrature."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.integrate import quad
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from fewest._arrays import Array, Floats
from fewest._checks import whole_number


@dataclass(frozen=True, eq=False, kw_only=True)
class Population(ABC):
    """Rows x of mean 0 and unit variances, and a response that depends on x · `coef`.

    Columns i and j have the correlation `correlation` ** |i − j|. A `model` is a fitted estimator, or a
    vector of coefficients with no intercept.
    """

    coef: Floats
    correlation: float = 0.0

    def draw(self, n: int, random_state: Any = None) -> tuple[Floats, Array]:
        """New rows, and their responses."""
        rng = np.random.default_rng(random_state)
        X = self._innovations(rng, (whole_number("n", n, 1), len(self.coef)))
        if self.correlation:
            X[:, 1:] *= math.sqrt(1 - self.correlation**2)
            X = lfilter([1.0], [1.0, -self.correlation], X)
        return X, self._respond(rng, X @ self.coef)

    @abstractmethod
    def risk(self, model: Any) -> float:
        """The expected loss on a new row."""

    @abstractmethod
    def _respond(self, rng: np.random.Generator, signal: Floats) -> Array: ...

    def _innovations(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_normal(shape)

    def _times_covariance(self, w: Floats) -> Floats:
        forward, backward = (lfilter([1.0], [1.0, -self.correlation], side) for side in (w, w[::-1]))
        return np.asarray(forward + backward[::-1] - w)

    def _read(self, model: Any) -> tuple[Floats, float]:
        w = np.asarray(getattr(model, "coef_", model), dtype=np.float64).ravel()
        if len(w) != len(self.coef):
            raise ValueError(f"model must have {len(self.coef)} coefficients, but has {len(w)}.")
        return w, float(np.ravel(getattr(model, "intercept_", 0.0))[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPopulation(Population):
    """y = x · `coef` + noise of standard deviation `noise`, under the loss ½ (y − η)².

    If `bounded`, x and the noise are made of random signs and not of Gaussians.
    """

    noise: float = 1.0
    bounded: bool = False

    def risk(self, model: Any) -> float:
        w, intercept = self._read(model)
        return 0.5 * (float((w - self.coef) @ self.gradient(w)) + intercept**2 + self.noise**2)

    def gradient(self, model: Any) -> Floats:
        """Of the risk, in the coefficients."""
        return self._times_covariance(self._read(model)[0] - self.coef)

    def excess_risk(self, model: Any, k: int | None = None) -> float:
        """The risk, less the least that any model has, or any with at most k features."""
        best = self.coef.copy()
        if k is not None and whole_number("k", k) < np.count_nonzero(best):
            if self.correlation:
                raise ValueError("The best model of k features is known only for uncorrelated columns.")
            best[np.argsort(-np.abs(best))[k:]] = 0.0
        return self.risk(model) - self.risk(best)

    def _innovations(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.choice(np.array([-1.0, 1.0]), shape) if self.bounded else rng.standard_normal(shape)

    def _respond(self, rng: np.random.Generator, signal: Floats) -> Array:
        return signal + self.noise * self._innovations(rng, signal.shape)


class _Labels(Population):
    """Gaussian rows with the labels ±1, under the loss log(1 + exp(−yη))."""

    def risk(self, model: Any) -> float:
        intercept, spread, along, _ = self._moments(model)
        # The loss is log(1 + exp(η)) − η [y = 1].
        first = _expect(lambda z: np.logaddexp(0.0, intercept + spread * z), (-intercept, spread))
        return first - _expect(
            lambda z: (intercept + along * z) * self._chance(self._spread * z), self._steepest
        )

    def error(self, model: Any) -> float:
        """The chance that the sign of the predictor is wrong on a new row."""
        intercept, _, along, across = self._moments(model)

        def wrong(z: float) -> float:
            mean, chance = intercept + along * z, self._chance(self._spread * z)
            says_yes = ndtr(mean / across) if across else float(mean > 0)
            return float(chance + says_yes * (1 - 2 * chance))

        return _expect(
            wrong, self._steepest, (-intercept, along), (-intercept / (across or 1), along / (across or 1))
        )

    @abstractmethod
    def _chance(self, signal: Any) -> Any:
        """Of the label 1."""

    @property
    def _spread(self) -> float:
        return math.sqrt(self.coef @ self._times_covariance(self.coef))

    @property
    def _steepest(self) -> tuple[float, float]:
        return 0.0, self._spread

    def _moments(self, model: Any) -> tuple[float, float, float, float]:
        """The predictor's mean and spread, and the parts of that spread along and across the signal."""
        w, intercept = self._read(model)
        product = self._times_covariance(w)
        variance, along = max(float(w @ product), 0.0), float(self.coef @ product) / (self._spread or 1.0)
        return intercept, math.sqrt(variance), along, math.sqrt(max(variance - along**2, 0.0))

    def _respond(self, rng: np.random.Generator, signal: Floats) -> Array:
        return np.where(rng.random(len(signal)) < self._chance(signal), 1, -1)


class LogisticPopulation(_Labels):
    """The label 1 has the log odds x · `coef`."""

    def excess_risk(self, model: Any) -> float:
        """The risk, less that of `coef`, which is the least."""
        return self.risk(model) - self.risk(self.coef)

    def _chance(self, signal: Any) -> Any:
        return expit(signal)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbitPopulation(_Labels):
    """The label is the sign of x · `coef` plus Gaussian noise of standard deviation `noise`."""

    noise: float = 1.0

    @property
    def _steepest(self) -> tuple[float, float]:
        return 0.0, self._spread / self.noise

    def _chance(self, signal: Any) -> Any:
        return ndtr(signal / self.noise)


def _expect(function: Callable[[float], Any], *bends: tuple[float, float]) -> float:
    """The mean over a standard Gaussian z. For each (a, b) in `bends`, the function turns where bz is near
    a.
    """
    points = {(at + side) / rate for at, rate in bends if rate for side in (-30, -3, 0, 3, 30)}
    inside = sorted({round(point, 13) for point in points if abs(point) < 10} | {0.0})
    total = quad(lambda z: function(z) * math.exp(-z * z / 2), -10, 10, points=inside, limit=200)[0]
    return float(total) / math.sqrt(2 * math.pi)
