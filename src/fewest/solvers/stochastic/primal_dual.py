"""The dual half of the primal-dual hybrid gradient method, for penalties whose prox is costly."""

import numpy as np

from fewest._arrays import Floats
from fewest.penalties.structured import Structured
from fewest.problem import Problem
from fewest.proximal.splitting import BlockPart, Splitting
from fewest.solvers.scaled_prox import ScaledProx, column_lengths

_SWEEPS = 2
_FINAL_SWEEPS = 100


class DualSteps:
    """For α h(F w). In place of the prox it moves the duals, which carry over from one batch to the next."""

    def __init__(self, problem: Problem, penalty: Structured, duals: Floats) -> None:
        self._norm, self._alpha, self._width = penalty.structure, penalty.alpha or 1e-300, problem.rows.width
        self._lengths = column_lengths(problem)
        self._metric = (1 / self._lengths).repeat(self._width)
        self._part = BlockPart(self._norm.blocks, len(self._metric))
        self._splitting = Splitting([self._part])
        # Row sums bound the eigenvalues, so these steps are safe.
        sizes = abs(self._splitting.matrix)
        self._sigmas = 1 / self._part.even_out(sizes @ (self._metric * sizes.sum(axis=0)))
        self.duals = duals if len(duals) == len(self._sigmas) else np.zeros(len(self._sigmas))
        self.scaled = ScaledProx(
            1 / self._lengths, self._approach, lambda coefs: penalty.value(coefs.T), problem.ridge
        )

    def finish(self, moved: Floats, size: float) -> Floats:
        """Nearly the prox, with exact zeros and ties. The duals stay as they were."""
        duals = self.duals
        coefs, self.duals = self._approach(moved, size, _FINAL_SWEEPS), duals
        rows = np.ascontiguousarray(np.atleast_2d(coefs).T)
        return self._norm.snap(rows, self._flat[:: self._part.depth], self._lengths).T.reshape(moved.shape)

    def _approach(self, moved: Floats, size: float, sweeps: int = _SWEEPS) -> Floats:
        splitting, target, sigmas = self._splitting, moved.T.ravel(), self._sigmas / size
        for _ in range(sweeps):
            point = target - size * self._metric * (splitting.transposed @ self.duals)
            found = splitting.project(self.duals + sigmas * (splitting.matrix @ point), sigmas, self._alpha)
            self.duals, self._flat = found.duals, found.flat
        point = target - size * self._metric * (splitting.transposed @ self.duals)
        return np.asarray(point.reshape(moved.shape[::-1]).T)
