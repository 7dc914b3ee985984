"""Newton's method on many small logistic or Poisson models at once, with a bound at every step.

The slopes that a Newton step foresees meet the dual's constraints. While they stay in the loss's range, the
objective is at most the step's gain above its minimum.
"""

from collections.abc import Callable

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.exact.table import DEPENDENT, Table

_MOST_STEPS = 100


class Batch:
    """A row of `places` lists one model's columns in the table, and may be padded with −1."""

    def __init__(self, table: Table, places: Indices, coefs: Floats, *, collinear: bool) -> None:
        self.rows, real = table.rows, places >= 0
        self.columns, self.coefs = table.columns[places], coefs * real
        self.columns[~real] = 0.0
        self.ridge = (table.ridge[places] * real)[:, :, None] * np.eye(places.shape[1])
        self.weights = np.tile(self.rows.weights, (len(places), 1))
        if collinear:
            self._straighten()

    def solve(self, cutoff: float, margin: float, out_of_time: Callable[[], bool]) -> tuple[Floats, Floats]:
        """Each model's objective and bound. One is left alone once its bound reaches the cutoff."""
        count, size = self.coefs.shape
        values, bounds, live = np.full(count, np.inf), np.zeros(count), np.arange(count)
        whole, lengths, steps = np.ones(count, dtype=bool), np.zeros(count), np.zeros((count, size))
        current = np.full(count, np.inf)
        for _ in range(_MOST_STEPS):
            trial = self.coefs + lengths[:, None] * steps
            losses, slopes, curvatures = self.rows.derivatives((trial[:, None] @ self.columns)[:, 0])
            pull = (self.ridge @ trial[:, :, None])[:, :, 0]
            value = np.einsum("mi,mi->m", losses, self.weights) + 0.5 * (pull * trial).sum(axis=1)
            gradient = pull + (self.columns @ (slopes * self.weights)[:, :, None])[:, :, 0]
            hessian = (self.columns * (curvatures * self.weights)[:, None]) @ self.columns.mT + self.ridge
            step = newton_steps(hessian, gradient)
            gain, change = -(gradient * step).sum(axis=1), (step[:, None] @ self.columns)[:, 0]
            strays = self.rows.loss.strays(self.rows.y, slopes, change) & (self.weights > 0)
            valid, better = ~strays.any(axis=1), value <= current
            bounds[live] = np.fmax(bounds[live], np.where(valid, value - 1.001 * gain, 0.0))
            values[live] = np.fmin(values[live], np.where(whole, value, np.inf))
            self.coefs[better], steps[better], current[better] = trial[better], step[better], value[better]
            # No loss falls below 0, so a step that foresees more than that is too long.
            lengths = np.where(better, np.minimum(1.0, 2 * value / np.maximum(gain, 1e-300)), lengths / 4)
            # Rows on their way to a perfect fit never come into range. Leaving them out only lowers the
            # bound.
            if (fading := better & ~valid & (gain <= margin)).any():
                self.weights[fading] *= ~strays[fading]
                whole[fading], lengths[fading], current[fading] = False, 0.0, np.inf
            going = (bounds[live] < cutoff) & ~(valid & (gain <= margin)) & (values[live] > margin)
            if not going.any() or out_of_time():
                break
            if not going.all():
                live, whole, lengths, steps, current = (
                    one[going] for one in (live, whole, lengths, steps, current)
                )
                self.columns, self.coefs, self.ridge, self.weights = (
                    one[going] for one in (self.columns, self.coefs, self.ridge, self.weights)
                )
        return values, bounds

    def _straighten(self) -> None:
        """Give nearly dependent columns an orthogonal basis, since a Hessian would lose their difference."""
        roots = np.sqrt(self.rows.weights)
        scaled, size = self.columns * roots, self.coefs.shape[1]
        gram = scaled @ scaled.mT + self.ridge
        gram += np.eye(size) * (gram == 0)
        if not (odd := np.linalg.eigvalsh(gram)[:, 0] < 1e-8).any():
            return
        stacked = np.concatenate([scaled[odd], np.sqrt(self.ridge[odd])], axis=2)
        mixes, lengths, directions = np.linalg.svd(stacked, full_matrices=False)
        directions *= (lengths > DEPENDENT)[:, :, None]
        self.columns[odd], ridge_roots = (
            directions[:, :, : len(roots)] / roots,
            directions[:, :, len(roots) :],
        )
        self.ridge[odd] = ridge_roots @ ridge_roots.mT
        self.coefs[odd] = (self.coefs[odd][:, None] @ mixes)[:, 0] * lengths


def newton_steps(hessians: Floats, gradients: Floats) -> Floats:
    """For one model or a stack. The Hessians are changed. A column of zeros gets no step."""
    diagonals = np.einsum("...ii->...i", hessians)
    diagonals += 1e-14 * diagonals + (diagonals == 0)
    return np.asarray(-np.linalg.solve(hessians, gradients[..., None])[..., 0])
