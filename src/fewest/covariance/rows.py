"""The state that the compiled sweeps work on: W, and each row's lasso."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array, Floats, Indices, row_indices
from fewest.covariance import sweeps
from fewest.covariance.correlations import Correlations
from fewest.covariance.problem import Radii
from fewest.covariance.regression import LANES, N_WORK
from fewest.solvers.base import Settings

# The arithmetic between two returns to Python.
_BUDGET = 2e8

Lassos = tuple[Indices, Indices, Floats]


class IndefiniteError(ArithmeticError):
    """W is not positive definite."""


class Rows:
    """`fitted` is W, which must lie in the box. `guess` is a precision matrix to start the lassos from."""

    def __init__(
        self, correlations: Correlations, radii: Radii, alpha: float, fitted: Array, guess: Any, diagonal: Any
    ) -> None:
        self.correlations, self.radii, self.fitted, size = correlations, radii, fitted, len(fitted)
        self._lines, self._ledger = np.empty((sweeps.N_LINES, size)), np.zeros(sweeps.N_LEDGER)
        self._lines[sweeps.FACTOR], self._lines[sweeps.PRECISION] = math.sqrt(alpha) * radii.factors, diagonal
        self._ledger[sweeps.BUDGET] = _BUDGET
        room = 16 * size + (0 if guess is None else 2 * guess.nnz)
        self._old, self._new = _lassos(size, room), _lassos(size, room)
        if guess is not None:
            rows = row_indices(guess)
            off = rows != guess.indices
            starts, members, values = self._old
            starts[:] = guess.indptr - np.arange(size + 1)
            members[: starts[-1]] = guess.indices[off]
            values[0, : starts[-1]] = -(guess.data / guess.diagonal()[rows])[off]
        self._buffers = _buffers(min(size, 96))
        #: The diagonal of Θ after the last whole sweep, if there was one.
        self.diagonal: Floats | None = None

    @property
    def work(self) -> int:
        """About the arithmetic of a sweep."""
        return len(self.fitted) * (int(self._old[0][-1]) + 8 * len(self.fitted))

    def sweep(self, allowed: float, overshoot: float, settings: Settings) -> float | None:
        """Update every row, and return how much W changed, or None if time ran out first."""
        ledger = self._ledger
        ledger[sweeps.ALLOWED], ledger[sweeps.CHANGE], ledger[sweeps.OVERSHOOT] = allowed, 0.0, overshoot
        for start, stop in self.correlations.spans():
            block, row = np.ascontiguousarray(self.correlations.rows(start, stop)), start
            while row < stop:
                if settings.pulse():
                    return None
                ledger[sweeps.SPENT] = ledger[sweeps.FAULT] = 0.0
                state = *self._old, *self._new, self._lines, *self._buffers, ledger
                row = sweeps.sweep(self.fitted, block[row - start :], row, self.radii.weights, *state)
                if ledger[sweeps.FAULT] == sweeps.INDEFINITE:
                    raise IndefiniteError
                if ledger[sweeps.FAULT]:
                    self._grow(row)
        self._old, self._new, self.diagonal = self._new, self._old, self._lines[sweeps.PRECISION].copy()
        return float(ledger[sweeps.CHANGE])

    def precision(self, share: float = 1.0) -> tuple[Any, float]:
        """Θ, as the mean of what the rows say of it, and tr(SΘ). Its edges are multiplied by `share`."""
        size, (starts, members, values) = len(self.fitted), self._old
        everyone = np.arange(size)
        if self.diagonal is None or share == 0:
            diagonal = 1 / self.fitted.diagonal().astype(np.float64)
            return sparse.csr_array((diagonal, everyone, np.arange(size + 1))), float(diagonal.sum())
        rows, columns = everyone.repeat(starts[1:] - starts[:-1]), members[: starts[-1]]
        halves = -0.5 * share * self.diagonal[rows] * values[0, : len(rows)]
        places = np.concatenate([rows, columns, everyone]), np.concatenate([columns, rows, everyone])
        matrix = sparse.csr_array(
            (np.concatenate([halves, halves, self.diagonal]), places), shape=(size, size)
        )
        matrix.eliminate_zeros()
        return matrix, float(self.diagonal.sum() + 2 * (halves * values[1, : len(rows)]).sum())

    def _grow(self, row: int) -> None:
        size, (starts, members, values) = len(self.fitted), self._new
        if len(members) - starts[row] < size:
            self._new = starts, np.tile(members, 2), np.tile(values, 2)
        else:
            self._buffers = _buffers(min(size, 2 * len(self._buffers[0])))


def _lassos(size: int, room: int) -> Lassos:
    return np.zeros(size + 1, np.intp), np.empty(room, np.intp), np.empty((2, room))


def _buffers(room: int) -> tuple[Floats, Floats, Floats, Indices]:
    """For one row's lasso on this many variables."""
    width = room + -room % LANES + LANES
    work, order = np.zeros((N_WORK, width)), np.empty((2, room), np.intp)
    return np.empty((room, width)), np.empty((room, width)), work, order
