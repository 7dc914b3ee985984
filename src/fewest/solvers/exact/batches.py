"""Newton's method on many small logistic or Poisson models at once, with a bound at every step.

The slopes that a Newton step foresees meet the dual's constraints. While they stay in the loss's range, the
objective is at most the step's gain above its minimum.
"""

from collections.abc import Callable

import numpy as np

from fewest._arrays import Floats, Indices, Mask
from fewest.solvers.exact.table import DEPENDENT, Table

_MOST_STEPS = 100


class Batch:
    """A row of `places` lists one model's columns in the table, and may be padded with −1."""

    def __init__(self, table: Table, places: Indices, coefs: Floats) -> None:
        self.rows, real = table.rows, places >= 0
        self.columns, self.coefs = table.columns[places], coefs * real
        self.columns[~real] = 0.0
        #: The ridge's Hessian is this times its transpose.
        self.roots = np.sqrt(table.ridge[places] * real)[:, :, None] * np.eye(places.shape[1])
        self.weights = np.tile(self.rows.weights, (len(places), 1))
        #: Whether some model's columns are no longer the table's.
        self.turned = False

    def solve(self, cutoff: float, margin: float, out_of_time: Callable[[], bool]) -> tuple[Floats, Floats]:
        """Each model's objective and bound. One is left alone once its bound reaches the cutoff."""
        count, size = self.coefs.shape
        values, bounds, live = np.full(count, np.inf), np.zeros(count), np.arange(count)
        whole, lengths, steps = np.ones(count, dtype=bool), np.zeros(count), np.zeros((count, size))
        current = np.full(count, np.inf)
        for _ in range(_MOST_STEPS):
            trial, ridge = self.coefs + lengths[:, None] * steps, self.roots @ self.roots.mT
            losses, slopes, curvatures = self.rows.derivatives((trial[:, None] @ self.columns)[:, 0])
            pull, curvatures = (ridge @ trial[:, :, None])[:, :, 0], curvatures * self.weights
            value = np.einsum("mi,mi->m", losses, self.weights) + 0.5 * (pull * trial).sum(axis=1)
            gradient = pull + (self.columns @ (slopes * self.weights)[:, :, None])[:, :, 0]
            hessian = (self.columns * curvatures[:, None]) @ self.columns.mT + ridge
            step, better = newton_steps(hessian, gradient), value <= current
            gain, change = -(gradient * step).sum(axis=1), (step[:, None] @ self.columns)[:, 0]
            strays = self.rows.loss.strays(self.rows.y, slopes, change) & (self.weights > 0)
            sound = _are_sound(hessian)
            valid = sound & ~strays.any(axis=1)
            bounds[live] = np.fmax(bounds[live], np.where(valid, value - 1.001 * gain, 0.0))
            values[live] = np.fmin(values[live], np.where(whole, value, np.inf))
            self.coefs[better], steps[better], current[better] = trial[better], step[better], value[better]
            # No loss falls below 0, so a step that foresees more than that is too long.
            lengths = np.where(better, np.minimum(1.0, 2 * value / np.maximum(gain, 1e-200)), lengths / 4)
            # Rows on their way to a perfect fit never come into range. Leaving them out only lowers the
            # bound.
            if (fading := better & sound & ~valid & (gain <= margin)).any():
                self.weights[fading] *= ~strays[fading]
                whole[fading], lengths[fading], current[fading] = False, 0.0, np.inf
            if (odd := better & ~sound).any():
                self._turn(odd, curvatures[odd])
                lengths[odd], current[odd] = 0.0, np.inf
            going = (bounds[live] < cutoff) & ~(valid & (gain <= margin)) & (values[live] > margin)
            if not going.any() or out_of_time():
                break
            if not going.all():
                live, whole = live[going], whole[going]
                lengths, steps, current = lengths[going], steps[going], current[going]
                self.columns, self.coefs, self.roots, self.weights = (
                    one[going] for one in (self.columns, self.coefs, self.roots, self.weights)
                )
        return values, bounds

    def _turn(self, odd: Mask, curvatures: Floats) -> None:
        """Make nearly dependent columns orthogonal, since a Hessian loses their difference."""
        columns, roots = self.columns[odd], self.roots[odd]
        stacked = np.concatenate([columns * np.sqrt(curvatures)[:, None], roots], axis=2)
        turns = np.linalg.svd(stacked, full_matrices=False)[0].mT
        columns, roots = turns @ columns, turns @ roots
        real = ((columns**2 * self.weights[odd, None]).sum(axis=2) + (roots**2).sum(axis=2) > DEPENDENT**2)[
            ..., None
        ]
        self.columns[odd], self.roots[odd], self.turned = columns * real, roots * real, True
        self.coefs[odd] = (turns @ self.coefs[odd, :, None] * real)[..., 0]


def _are_sound(hessians: Floats) -> Mask:
    """Whether rounding leaves each Newton step as good as exact."""
    scales = np.einsum("mii->mi", hessians) ** -0.5
    shifted = hessians * scales[:, None] * scales[:, :, None] - 1e-10 * np.eye(hessians.shape[1])
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.eigvalsh(np.nan_to_num(shifted))[:, 0] > 0)
    return np.ones(len(hessians), dtype=bool)


def newton_steps(hessians: Floats, gradients: Floats) -> Floats:
    """For one model or a stack. The Hessians are changed. A column of zeros gets no step."""
    diagonals = np.einsum("...ii->...i", hessians)
    diagonals += 1e-14 * diagonals + (diagonals == 0)
    return np.asarray(-np.linalg.solve(hessians, gradients[..., None])[..., 0])
