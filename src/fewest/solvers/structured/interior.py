"""An interior-point start for the augmented Lagrangian method, where every term is an absolute value.

Newton steps on such terms find the kinks a few at a time, which can take thousands. Mehrotra's method comes
near them all in about twenty. Each term, bound or row of a kinked loss is max(low · s, high · s) for some
linear s = above − below, and its dual lies between low and high.
"""

from collections.abc import Callable

import numpy as np

from fewest._arrays import Floats
from fewest.losses.base import Point
from fewest.losses.kinked import Kinked
from fewest.proximal.curvature import Stiffness, System
from fewest.proximal.lagrangian import Lagrangian
from fewest.proximal.splitting import BlockPart, BoxPart, Projection, Splitting
from fewest.solvers.base import Settings
from fewest.solvers.restricted import Restricted

_MOST_STEPS = 60
#: Newton steps get this many tries from the last solution, and then this many from the interior point.
_WARM_STEPS, _FINAL_STEPS = 20, 60


def newton_method(smooth: Restricted, splitting: Splitting, settings: Settings) -> Lagrangian:
    part = splitting.parts[0]
    assert isinstance(part, BlockPart)
    scalar = part.matrix.shape[0] == len(part.blocks.weights) and part.blocks.unusual_powers is None
    has_kinks = smooth.is_kinked or splitting.matrix.shape[0] > 0
    suitable = scalar and has_kinks and (smooth.is_dense or not smooth.is_kinked)
    return (Interior if suitable else Lagrangian)(smooth, splitting, settings.pulse)


class Interior(Lagrangian):
    smooth: Restricted
    #: The strength that the interior point was last found for, and how many warm starts to skip.
    _alpha: float | None = None
    _skips = 0

    def minimize(self, x: Floats, alpha: float, precision: float, most: int = _FINAL_STEPS) -> Floats:
        if alpha == self._alpha:
            return super().minimize(x, alpha, precision, 5 * most)
        if self.duals is not None and not self._skips:
            x = super().minimize(x, alpha, precision, _WARM_STEPS)
            if self.settled:
                return x
            self._skips = 4
        self._alpha, self._skips = alpha, max(self._skips - 1, 0)
        if (near := self._approach(x, alpha, min(0.01 * precision, 1e-8))) is None:
            self.smooth.move(x)
            return super().minimize(x, alpha, precision, 20 * most)
        self.sharpness = 1e5
        return super().minimize(near, alpha, precision, most)

    def _approach(self, x: Floats, alpha: float, precision: float) -> Floats | None:
        """A point near the minimum, whose duals it keeps. None if it does not get there."""
        smooth, terms = self.smooth, _Terms(self.smooth, self.splitting, alpha)
        spans = terms.high - terms.low
        duals = np.clip(0.0, terms.low + 0.1 * spans, terms.high - 0.1 * spans)
        values, inset = terms.image(x) - terms.kinks, 2 * smooth.scale / (len(spans) * spans)
        # Each primal slack is paired with the dual's distance from one end.
        slacks = np.array([np.maximum(values, 0) + inset, np.maximum(-values, 0) + inset])
        rooms, signs = np.array([terms.high - duals, duals - terms.low]), np.array([[-1.0], [1.0]])
        for _ in range(_MOST_STEPS):
            gap, gradient = float(np.vdot(slacks, rooms)), terms.gradient(x, duals)
            residual = float(gradient @ (gradient / smooth.diagonal))
            if (
                gap + residual <= precision * smooth.scale
                or gap <= 1e-14 * smooth.scale
                or self.out_of_time()
            ):
                break
            # A loss with flat stretches would otherwise allow steps of any length.
            damping = 1e-13 + 0.01 * min(residual / smooth.scale, 1.0) * (
                not (smooth.is_quadratic or smooth.is_kinked)
            )
            stiffness = 1 / ((slacks / rooms).sum(axis=0) + terms.least_give)
            solve, values, wanted = (
                terms.inverse(stiffness, damping, self.out_of_time),
                terms.image(x) - terms.kinks,
                0 * slacks,
            )
            for correcting in (False, True):
                error = values + (signs * wanted / rooms).sum(axis=0)
                direction = solve(right := -gradient - terms.pull_back(stiffness * error))
                change = stiffness * (terms.image(direction) + error)
                moves = (wanted - slacks * signs * change) / rooms - slacks
                length = 1 / max(-(moves / slacks).min(), -(signs * change / rooms).min(), 1.0)
                if not correcting:
                    foreseen = float(np.vdot(slacks + length * moves, rooms + length * signs * change))
                    wanted = (foreseen / gap) ** 3 * gap / slacks.size - moves * signs * change
            length *= 0.99
            if not (smooth.is_quadratic or smooth.is_kinked):
                length = _trusted(smooth.slope_along(direction), float(direction @ right), length)
            if not length > 0:
                break
            x, duals, slacks = x + length * direction, duals + length * change, slacks + length * moves
            rooms, self.n_steps = rooms + length * signs * change, self.n_steps + 1
        if not gap + residual <= 1e-4 * smooth.scale:
            return None
        terms.gradient(x, duals)
        self.duals = terms.of_rows(duals)
        return x


def _trusted(slope_at: Callable[[float], float], bend: float, length: float) -> float:
    """Shorten a step until the loss bends little more along it than the whole quadratic model does."""
    slope = slope_at(0.0)
    while length > 1e-20 and not slope_at(length) - slope <= 1.5 * bend * min(length + 0.1, 1.0):
        length /= 2
    return length


class _Terms:
    """The penalty's rows, then each finite bound as a steep wall, then the rows of a kinked loss."""

    def __init__(self, smooth: Restricted, splitting: Splitting, alpha: float) -> None:
        self.smooth, self.splitting, part = smooth, splitting, splitting.parts[0]
        assert isinstance(part, BlockPart)
        natural = splitting.natural_sigmas(smooth.diagonal)
        usual, count = np.sqrt(natural * smooth.scale), len(part.blocks.weights)
        caps = np.minimum(alpha * part.blocks.weights, 1e12 * usual[:count])
        columns = [np.array([np.arange(count), -caps, caps, 0 * caps])]
        for box in splitting.parts[1:]:
            assert isinstance(box, BoxPart)
            walls, rows = (
                10 * usual[count:] + 10 * np.median(caps if count else 0.0),
                np.arange(count, len(usual)),
            )
            columns.append(np.array([rows, -walls, 0 * walls, box.lower])[:, np.isfinite(box.lower)])
            columns.append(np.array([rows, 0 * walls, walls, box.upper])[:, np.isfinite(box.upper)])
        self._rows = np.hstack(columns)[0].astype(np.intp)
        self.least_give = 1e-13 / natural[self._rows]
        if isinstance(loss := (data := smooth.problem.rows).loss, Kinked):
            weights = np.resize(np.maximum(data.weights, 1e-12 * data.weights.max()), data.y.size)
            low, kinks = loss.least_slope(data.y).ravel() * weights, -data.shifted(-data.y).ravel()
            columns.append(np.array([low, low, low + weights, kinks]))
            self.least_give = np.append(self.least_give, 1e-13 / (weights * smooth.problem.curvature_scale))
        _, self.low, self.high, self.kinks = np.hstack(columns)

    def image(self, x: Floats) -> Floats:
        image = (self.splitting.matrix @ x)[self._rows]
        return np.append(image, self.smooth.predict(x)) if self.smooth.is_kinked else image

    def pull_back(self, duals: Floats) -> Floats:
        pulled: Floats = self.splitting.transposed @ self.of_rows(duals)
        if self.smooth.is_kinked:
            pulled += self.smooth.pull_back(self._of_data(duals), 0 * pulled)
        return pulled

    def gradient(self, x: Floats, duals: Floats) -> Floats:
        """It also moves the smooth part to x, with a kinked loss's duals as its slopes."""
        smooth = self.smooth
        if not smooth.is_kinked:
            return smooth.gradient(x) + self.pull_back(duals)
        smooth.predictor, slopes = smooth.predict(x), self._of_data(duals) * (smooth.rows.weights > 0)
        smooth.point = Point(np.zeros(1), slopes, slopes)
        return np.asarray(smooth.pull_back(slopes, x) + self.splitting.transposed @ self.of_rows(duals))

    def inverse(
        self, stiffness: Floats, damping: float, out_of_time: Callable[[], bool]
    ) -> Callable[[Floats], Floats]:
        smooth, sigmas = self.smooth, self.of_rows(stiffness)
        if smooth.is_kinked:
            smooth.point = smooth.point._replace(curvatures=self._of_data(stiffness))
        stiff = Stiffness(self.splitting, sigmas, Projection(sigmas, sigmas > 0, np.ones(len(sigmas))))
        return System(smooth.curvature(), damping * smooth.diagonal, stiff).inverse(1e-5, out_of_time)

    def of_rows(self, values: Floats) -> Floats:
        return np.bincount(self._rows, values[: len(self._rows)], self.splitting.matrix.shape[0]).astype(
            np.float64
        )

    def _of_data(self, values: Floats) -> Floats:
        return values[len(self._rows) :].reshape(1, self.smooth.width, -1)
