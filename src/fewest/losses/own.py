"""A caller's own loss: any object with `value(y, predictor)` and `gradient(y, predictor)`."""

from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest.losses.base import Loss
from fewest.losses.logistic import Logistic
from fewest.losses.squared import Squared

# The search for each row's least loss doubles its reach this often.
_MOST_DOUBLINGS = 60


def is_own(loss: Any) -> bool:
    return not isinstance(loss, type) and all(
        callable(getattr(loss, name, None)) for name in ("value", "gradient")
    )


class Own(Loss):
    """Solvers measure a loss from its least value, so this finds one for each distinct y."""

    #: Set by `prepare`: the distinct values of y, the least loss of each, and the predictor that gives it.
    _levels: Floats
    _floors: Floats
    _best: Floats
    _spread: float
    #: For classes, the loss as a multiple of the logistic loss, on the intercept-only model.
    _unit = 1.0

    def __init__(self, given: Any, classes: bool) -> None:
        self.given = given
        self.classes = classes

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.given).__name__

    @property
    def classifies(self) -> bool:  # type: ignore[override]
        return self.classes

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Own:
        prepared = Own(self.given, self.classes)
        prepared._levels = levels = np.unique(y)
        prepared._best = self._minimisers(levels)
        prepared._floors = self._call("value", levels, prepared._best)
        nearly = self._call("value", levels, prepared._best * (1 - 1e-3))
        start = self._call("value", levels, 0 * levels)
        if not np.isfinite(prepared._floors).all():
            raise ValueError(f"{self.name}.value is NaN or infinite for some y, even at its best predictor.")
        if (nearly - prepared._floors > 1e-4 * (start - prepared._floors))[
            np.abs(prepared._best) > 1e17 * (1 + np.abs(levels))
        ].any():
            raise ValueError(f"{self.name} has no least value for some y. Check its gradient's sign.")
        prepared._spread = float(np.ptp(prepared._best.clip(-1 - np.abs(levels), 1 + np.abs(levels)))) or 1.0
        prepared._check_gradient()
        if self.classes:
            prepared._unit = _null_loss(prepared, y, weights) / _null_loss(Logistic(), y, weights) or 1.0
        return prepared

    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        values, slopes = self._call("value", y, predictor), self._call("gradient", y, predictor)
        if hasattr(self.given, "curvature"):
            curvatures = self._call("curvature", y, predictor)
        else:
            step = 1e-6 * self._spread + 1e-9 * np.abs(predictor)
            curvatures = (self._call("gradient", y, predictor + step) - slopes) / step
        values = np.nan_to_num(values - self.floors(y), nan=1e200, posinf=1e200)
        # Where the loss bends downwards, a flat model still gives a direction of descent.
        return (
            np.maximum(values, 0.0),
            np.nan_to_num(slopes, posinf=1e100, neginf=-1e100),
            np.fmin(np.fmax(curvatures, 0.0), 1e100),
        )

    def bracket(self, y: Floats, weights: Floats) -> tuple[float, float]:
        # A loss that fades has no best predictor, so widen the bracket only as far as the mean slope needs.
        middle = float(np.median(self._best.clip(-1 - np.abs(self._levels), 1 + np.abs(self._levels))))
        reach = self._spread
        for _ in range(_MOST_DOUBLINGS):
            low, high = (
                self.derivatives(y, np.full(len(y), middle + side))[1] @ weights for side in (-reach, reach)
            )
            if low <= 0 <= high:
                break
            reach *= 2
        return middle - reach, middle + reach

    def deviance(self, mean_loss: float, sample_size: float, n_outputs: int) -> float:
        """The unknown scale is estimated as a variance is, or for classes matched to a likelihood."""
        return (Logistic() if self.classes else Squared()).deviance(
            mean_loss / self._unit, sample_size, n_outputs
        )

    def floors(self, y: Floats) -> Floats:
        return self._floors[self._levels.searchsorted(y)]

    def _minimisers(self, levels: Floats) -> Floats:
        """Walk downhill from 0 in doubling steps until the slope turns, and then bisect."""
        downhill = -np.sign(np.nan_to_num(self._call("gradient", levels, 0 * levels)))
        near, far = 0 * levels, downhill * (1 + np.abs(levels)) / 64
        for _ in range(_MOST_DOUBLINGS + 8):
            if not (falling := self._call("gradient", levels, far) * downhill < 0).any():
                break
            near, far = np.where(falling, far, near), np.where(falling, 2 * far, far)
        for _ in range(55):
            middle = (near + far) / 2
            falling = self._call("gradient", levels, middle) * downhill < 0
            near, far = np.where(falling, middle, near), np.where(falling, far, middle)
        if self.classes:
            return near
        # A loss that is flat far from y, as a redescending one is, gives that walk no start.
        return np.where(self._call("value", levels, levels) < self._call("value", levels, near), levels, near)

    def _check_gradient(self) -> None:
        """A wrong gradient would give a wrong model in silence."""
        levels = np.resize(self._levels[:: 1 + len(self._levels) // 50], 100)
        best = self._best[self._levels.searchsorted(levels)].clip(-1 - np.abs(levels), 1 + np.abs(levels))
        points = best + self._spread * np.random.default_rng(0).normal(size=100) * np.geomspace(0.01, 1, 100)
        step = 1e-6 * self._spread + 1e-9 * np.abs(points)
        above, below = self._call("value", levels, points + step), self._call("value", levels, points - step)
        slopes, rounding = self._call("gradient", levels, points), 1e-14 * np.abs(above) / step
        with np.errstate(invalid="ignore", over="ignore"):
            wrong = np.abs((above - below) / (2 * step) - slopes) > 1e-2 * np.abs(slopes) + rounding
        if wrong.mean() > 0.1:
            raise ValueError(f"{self.name}.gradient is not the derivative of its value in the predictor.")

    def _call(self, method: str, y: Floats, predictor: Floats) -> Floats:
        """The caller's method sees two flat copies of one length."""
        y, predictor = np.broadcast_arrays(y, predictor)
        with np.errstate(all="ignore"):
            result = np.array(getattr(self.given, method)(y.flatten(), predictor.flatten()), dtype=np.float64)
        if result.shape != (y.size,):
            raise ValueError(
                f"{self.name}.{method} must return one number for each row, not the shape {result.shape}."
            )
        return result.reshape(y.shape)


def _null_loss(loss: Loss, y: Floats, weights: Floats) -> float:
    constants = ((own, np.full(len(weights), loss.best_constant(own, weights))) for own in np.atleast_2d(y))
    return sum(float(loss.derivatives(*pair)[0] @ weights) for pair in constants)
