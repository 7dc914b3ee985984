"""Quadratic models of a curved loss, for proposing moves that are too long for its own Hessian."""

from dataclasses import dataclass

import numpy as np

from fewest._arrays import Floats
from fewest.losses import Logistic
from fewest.solvers.subset.models import Models
from fewest.solvers.subset.space import MANY_ROWS

# The rows that each member of a model needs before the Hessian counts for half, against even curvature.
_ROWS_PER_MEMBER = 4.0
# Below this share of even curvature there are rows enough to trust finer corrections.
_PLENTY = 0.2
# Curvatures whose shapes differ by less than this, in root mean square, share a Gram matrix.
_ALIKE = 0.3
# A column is unusual when the curvature on its rows is off the mean by this share.
_UNUSUAL = 0.45


@dataclass(frozen=True, eq=False)
class Curvature:
    hessian: Floats
    mean: float
    #: The share of even curvature in the blend.
    evenness: float
    #: Whether a member lives on rows of unusual curvature, so that others may be misjudged too.
    uneven: bool = False


class Curvatures:
    """Hessians on one working set."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self.restriction = models.working.restriction
        self._known: list[tuple[Floats, Floats]] = []

    def around(self, index: int) -> Curvature:
        models, restriction, rows = self.models, self.restriction, self.restriction.rows
        curvature = models.curvatures[index]
        if rows.loss.quadratic:
            return Curvature(restriction.hessian(curvature), 1.0, 0.0)
        # A row that is confidently wrong has no curvature, and would call for an endless step.
        squared_slope = models.slopes[index] ** 2
        if not isinstance(rows.loss, Logistic):
            # Only under that loss is a squared slope on the scale of the curvature already.
            squared_slope *= (curvature @ rows.weights) / (squared_slope @ rows.weights + 1e-300)
        curvature = np.maximum(curvature, 0.01 * squared_slope + 1e-100)
        # Near separation a few rows hold all the curvature, though a swap would move the others too.
        weighted = curvature * rows.weights
        mean = float(weighted.sum())
        scarcity = _ROWS_PER_MEMBER * int(models.sizes[index]) * float(weighted @ curvature) / mean / mean
        evenness = scarcity / (scarcity + rows.sample_size)
        if plenty := evenness < _PLENTY and mean > 1e-8 and models.working.space.n_rows >= MANY_ROWS:
            # Curvature fades as a well-predicted row improves, which the squared slope foretells.
            curvature = np.minimum(1.25 * curvature, (2 * curvature + squared_slope) / 3)
        shape = curvature * ((1 - evenness) / mean) + evenness
        hessian = self._gram(shape) * mean
        factors = self._calibration(index, hessian, shape) if plenty else None
        if factors is not None:
            hessian *= factors
            hessian *= factors[:, None]
        hessian.reshape(-1)[:: len(hessian) + 1] += restriction.ridge
        return Curvature(hessian, mean, evenness, factors is not None)

    def _gram(self, shape: Floats) -> Floats:
        weights = self.restriction.rows.weights
        for known_shape, gram in self._known:
            difference = shape - known_shape
            if (difference * difference) @ weights < _ALIKE * _ALIKE:
                return gram
        gram = self.restriction.design.gram(shape * weights)
        self._known = [(shape, gram), *self._known[:3]]
        return gram

    def _calibration(self, index: int, hessian: Floats, shape: Floats) -> Floats | None:
        """Factors for the members' rows and columns, so that dropping one costs what it really does.

        The Hessian can misjudge that cost many times over for a column that lives on rows of unusual
        curvature, such as a word that all but decides the class. Models with no such member are spared.
        """
        working, coefs = self.models.working, self.models.coefs[index]
        members = coefs.nonzero()[0]
        free = members[members >= working.space.n_fixed]
        weights = shape * self.restriction.rows.weights
        norms = self.restriction.design.block_grams(free, np.arange(len(free) + 1), weights[None])
        if not (np.abs(norms - 1) > _UNUSUAL).any():
            return None
        owners, units = working.owners[members], np.unique(working.owners[free])
        # The small addition keeps collinear kept columns from making this singular.
        diagonal = self.restriction.ridge[members] + 1e-10 * hessian.diagonal().max()
        inverse = np.linalg.inv(hessian[members][:, members] + np.diag(diagonal))
        held = units[:, None] == owners
        pulls = held * np.linalg.solve(inverse * (owners[:, None] == owners), coefs[members])
        dropped = np.zeros((len(units), len(coefs)))
        dropped[:, members] = np.where(held, 0.0, coefs[members] - pulls @ inverse)
        step = working.space.vectors_at_once
        reached = [
            self.restriction.evaluate(dropped[top : top + step]).objectives
            for top in range(0, len(units), step)
        ]
        ratios = (np.concatenate(reached) - self.models.objectives[index]) / (0.5 * pulls @ coefs[members])
        factors = np.ones(len(coefs))
        factors[members] += (np.sqrt(np.clip(ratios, 0.01, 100.0)) - 1) @ held
        return factors
