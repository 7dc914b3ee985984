"""Lower bounds for a convex loss under a convex separable penalty.

The loss lies above its tangent plane c + g·w, and above 0, so also above s times that plane for s in [0, 1].
With s small enough that the penalty outweighs s·g, the objective is at least s·c. A ridge pays for any
excess instead. A coefficient with neither must have no gradient at all, so the plane is taken at a point
where those are polished to rounding.
"""

from dataclasses import dataclass

import numpy as np

from fewest._arrays import Floats, Mask
from fewest.losses.base import Point
from fewest.penalties.separable import Separable
from fewest.problem import Problem, Rows
from fewest.solvers.polishing import Polisher

# A threshold under this share of its gradient's scale is lost in rounding, so the bound does without it.
# Those up to a hundred times as large go with it, since polishing would disturb them.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Tangents:
    """One row for each of several models."""

    #: Each unit's entry strength: the α below which a unit that is at 0 should come in.
    entries: Floats
    lower_bounds: Floats


class Duality:
    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.penalty, Separable)
        self.problem, self.penalty, self.terms = problem, problem.penalty, problem.penalty.terms
        norms, terms = problem.design.norms, self.terms
        self._scales = problem.slope_scale * np.sqrt(terms.sums(norms))
        self._shares = np.zeros(len(terms.weights)) if terms.ridge_shares is None else terms.ridge_shares
        self._has_ridge = problem.ridge > 0 or terms.ridge_shares is not None
        counted = (self._scales > 0) & (terms.weights < np.inf)
        #: Each unit's threshold at α = 1, as a share of its gradient's scale.
        self._thresholds = np.where(counted, terms.weights, np.inf) / np.where(counted, self._scales, 1.0)
        self._has_unpenalised = not self._thresholds.all()
        self._least_threshold = float(self._thresholds.min(where=self._thresholds > 0, initial=np.inf))
        self._plain = terms.groups is None and bool((terms.weights == 1).all())
        self._polisher: Polisher | None = None
        if not self.penalty.convex:
            curvature = (
                float((problem.null.curvature @ problem.rows.weights).max()) or problem.curvature_scale
            )
            # The levels of a text column are nearly orthogonal, so they have about their mean curvature.
            means = terms.sums(norms) / terms.sums(np.ones(len(norms)))
            self._curvatures = curvature * means + problem.ridge + (means == 0)
            self._curvatures *= terms.inverse_weights + (terms.inverse_weights == 0)

    def entries(self, gradients: Floats) -> Floats:
        """The entry strengths, for gradients of shape (models, outputs, features) with no blocked part."""
        entries = _magnitudes(gradients)
        entries = entries if self._plain else self.terms.dual_lengths(entries)
        return entries if self.penalty.convex else self.penalty.entry(entries, self._curvatures)

    def tangents(
        self, rows: Rows, alphas: Floats, predictor: Floats, point: Point, coefs: Floats | None,
        foreseen: Floats | None = None,
    ) -> Tangents:  # fmt: skip
        """`coefs` has the shape (models, outputs, features), and is needed only if there are bounds.

        With both bounds and free coefficients, there may be only one model.

        Under an exponential loss, the plane may take the slopes `foreseen` by a quadratic model. They meet
        the conditions of optimality exactly, and their error costs the bound only its square.
        """
        free, box = self.free(float(alphas[0])) if self.penalty.convex else None, self.problem.box
        loose = np.zeros((1, 0), dtype=bool) if free is None else self.terms.spread(free)[None]
        resting = np.zeros(1, dtype=bool)
        if box is not None and coefs is not None and free is not None:
            resting = loose & ((coefs[0] <= box.lower) | (coefs[0] >= box.upper))
        while True:
            losses, constants, gradients = self._planes(rows, predictor, point, foreseen, loose & ~resting)
            if coefs is not None:
                balanced = self._within_box(gradients, coefs, alphas, free)
                constants += np.einsum("mop,mop->m", gradients - balanced, coefs)
                gradients = balanced
            # A free coefficient that rests on a bound must be pressed against it, or be polished too.
            if not resting.any() or not (released := resting & (gradients[0] != 0)).any():
                return self.from_planes(alphas, losses, constants, gradients)
            resting &= ~released

    def _planes(
        self, rows: Rows, predictor: Floats, point: Point, foreseen: Floats | None, loose: Mask
    ) -> tuple[Floats, Floats, Floats]:
        """The losses, and the planes' constants and gradients, with no slope along the `loose` features."""
        design, constants = self.problem.design, np.zeros(len(predictor))
        if self.penalty.convex:
            if self._polisher is None or not np.array_equal(loose, self._polisher.loose):
                self._polisher = Polisher(self.problem, loose)
            polished = self._polisher.polish(rows, predictor, point, foreseen)
            point, constants = polished.point, polished.constants(rows)
        gradients = design.correlate(point.slopes.reshape(-1, design.n_rows))
        return point.values, constants, gradients.reshape(len(predictor), rows.width, -1)

    def from_planes(self, alphas: Floats, losses: Floats, constants: Floats, gradients: Floats) -> Tangents:
        """For planes with no slope along any free coefficient."""
        entries = self.entries(gradients)
        if not self.penalty.convex:
            return Tangents(entries, np.zeros(len(alphas)))
        squares, free = losses * self.problem.rows.loss.quadratic, self.free(float(alphas[0]))
        return Tangents(entries, self._bounds(alphas, constants, squares, gradients, entries, free))

    def free(self, alpha: float) -> Mask | None:
        """The units that neither the penalty nor a ridge holds, if there are any."""
        faint = alpha == 0 or alpha * self._least_threshold < _NEGLIGIBLE
        if self.problem.ridge > 0 or not (faint or self._has_unpenalised):
            return None
        limit = 0.0 if not faint else 100 * _NEGLIGIBLE / alpha if alpha > 1e-300 else 1e308
        free = (self._thresholds <= limit) & (alpha * self._shares == 0)
        return free if free.any() else None

    def _bounds(
        self,
        alphas: Floats,
        constants: Floats,
        squares: Floats,
        gradients: Floats,
        entries: Floats,
        free: Mask | None,
    ) -> Floats:
        largest = (entries if free is None else entries * ~free).max(axis=1, initial=0.0)
        scaled = np.divide(alphas, largest, out=np.ones(len(alphas)), where=largest > alphas)
        bounds = np.zeros(len(alphas))
        for shares in (scaled, np.ones(len(alphas)))[: 1 + self._has_ridge]:
            # A quadratic loss lies above its scaled tangent by a known margin.
            with np.errstate(invalid="ignore"):
                bound = shares * (constants + (1 - shares) * squares)
            if self._has_ridge and (shares is not scaled or self._has_unpenalised):
                excess = self.terms.excess(_magnitudes(gradients) * shares[:, None], alphas[:, None])
                ridges = self.problem.ridge + alphas[:, None] * self._shares
                if free is not None:
                    excess *= ~free
                if shares is scaled:
                    excess *= self.terms.weights == 0
                with np.errstate(over="ignore"):
                    bound -= 0.5 * (excess / (ridges + 1e-300) * excess).sum(axis=1)
            bounds = np.fmax(bounds, bound)
        return bounds * (1 - 1e-13)

    def _within_box(self, gradients: Floats, coefs: Floats, alphas: Floats, free: Mask | None) -> Floats:
        """The gradients, less the part that presses a coefficient against its bound."""
        box, terms, alphas = self.problem.box, self.terms, alphas[:, None]
        assert box is not None
        magnitudes = _magnitudes(coefs)
        lengths = terms.lengths(magnitudes)
        rates = np.divide(alphas * np.where(lengths > 0, terms.weights, 0), lengths + (lengths == 0))
        rates = terms.spread(rates + self.problem.ridge + alphas * self._shares)
        if terms.own_weights is not None:
            rates += terms.spread(alphas * terms.own_weights) / (magnitudes + (magnitudes == 0))
        if free is not None:
            rates *= ~terms.spread(free)
        balance = -rates[:, None] * coefs
        gradients = np.where(coefs >= box.upper, np.maximum(gradients, balance), gradients)
        return np.where(coefs <= box.lower, np.minimum(gradients, balance), gradients)


def _magnitudes(by_output: Floats) -> Floats:
    if by_output.shape[1] == 1:
        return np.abs(by_output[:, 0])
    lengths: Floats = np.sqrt(np.einsum("mop,mop->mp", by_output, by_output))
    return lengths
