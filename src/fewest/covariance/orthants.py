"""Steps of limited-memory BFGS for the latent model, on the entries of P that are free to move.

The first guess at the inverse Hessian is P ⊗ P, which is exact when L is 0 and every entry is free.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from fewest._arrays import Floats, Indices
from fewest.covariance.hidden import Hidden, Point


class Triangle:
    """A symmetric matrix as the vector of its lower triangle."""

    def __init__(self, size: int) -> None:
        self.size, (self.rows, self.columns) = size, np.tril_indices(size)
        self.places, self.counts = self.rows * size + self.columns, 2.0 - (self.rows == self.columns)

    def spread(self, values: Floats, chosen: Indices | slice = slice(None)) -> Floats:
        matrix, rows, columns = np.zeros((self.size, self.size)), self.rows[chosen], self.columns[chosen]
        matrix[rows, columns] = matrix[columns, rows] = values
        return matrix


class Proposal(NamedTuple):
    """A step on the `free` entries, each of which keeps its sign or stops at 0."""

    free: Indices
    #: The penalty's gradient, and the whole objective's.
    pulls: Floats
    slope: Floats
    step: Floats
    #: Twice the fall that the step promises.
    gain: float


class Descent:
    def __init__(self, hidden: Hidden, triangle: Triangle, radii: Floats, start: Point) -> None:
        self.hidden, self.triangle, self.radii = hidden, triangle, radii
        self.memory: deque[tuple[Floats, Floats]] = deque(maxlen=40 if triangle.size <= 200 else 10)
        self.point = start
        self.entries, self.gradient = start.sparse.take(triangle.places), start.gradient.take(triangle.places)

    def objective(self, point: Point) -> float:
        entries = point.sparse.take(self.triangle.places)
        used = entries.nonzero()[0]
        return point.value + float(
            (self.triangle.counts[used] * self.radii[used] * np.abs(entries[used])).sum()
        )

    def move_to(self, point: Point) -> None:
        entries, gradient = point.sparse.take(self.triangle.places), point.gradient.take(self.triangle.places)
        self.memory.append((entries - self.entries, gradient - self.gradient))
        self.point, self.entries, self.gradient = point, entries, gradient

    def propose(self) -> Proposal:
        """By the two-loop recursion."""
        free = np.flatnonzero((self.entries != 0) | (np.abs(self.gradient) > self.radii))
        entries, gradient, counts = self.entries[free], self.gradient[free], self.triangle.counts[free]
        pulls = np.copysign(self.radii[free], np.where(entries, entries, -gradient))
        vector, pairs = (slope := gradient + pulls).copy(), []
        for whole_move, whole_turn in reversed(self.memory):
            move, turn = whole_move[free], whole_turn[free]
            if (curvature := _dot(counts, move, turn)) > 0:
                share = _dot(counts, move, vector) / curvature
                vector -= share * turn
                pairs.append((move, turn, curvature, share))
        vector = _sandwich(self.point.sparse, self.triangle.spread(vector, free)).take(
            self.triangle.places[free]
        )
        for move, turn, curvature, share in reversed(pairs):
            vector += (share - _dot(counts, turn, vector) / curvature) * move
        return Proposal(free, pulls, slope, -vector, _dot(counts, vector, slope))

    def search(self, proposal: Proposal) -> Point | None:
        """Shorten the step until the objective falls."""
        free, pulls, slope, step, _ = proposal
        entries, counts, value = self.entries[free], self.triangle.counts[free], self.point.value
        for halvings in range(40):
            trial = entries + step / 2**halvings
            trial[trial * pulls < 0] = 0.0
            move = trial - entries
            if not (promise := _dot(counts, slope, move)) < 0:
                continue
            if (moved := self.hidden.at(self.triangle.spread(trial, free))) is None:
                continue
            change = moved.value - value + _dot(counts, pulls, move)
            # Near the end the change is lost in rounding, while the mean of the two slopes still shows it.
            if abs(change) < 1e-9 * (abs(value) + self.triangle.size):
                change = 0.5 * (
                    promise + _dot(counts, moved.gradient.take(self.triangle.places[free]) + pulls, move)
                )
            if change <= 1e-4 * promise:
                return moved
        return None


def _dot(counts: Floats, left: Floats, right: Floats) -> float:
    # NumPy's BLAS would compete with SciPy's for the cores.
    return float(np.einsum("i,i,i", counts, left, right))


def _sandwich(outer: Floats, inner: Floats) -> Floats:
    product: Floats
    if len(outer) > 150 and 40 * np.count_nonzero(outer) < outer.size:
        thin = sparse.csr_array(outer)
        product = thin @ (thin @ inner).T
    else:
        product = blas.dgemm(1.0, outer.T, blas.dgemm(1.0, inner.T, outer.T)).T
    return product
