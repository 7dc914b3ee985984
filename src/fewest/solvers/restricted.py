"""The loss and the ridge on a subspace of the coefficients.

A model is one flat vector: the intercepts, and then each coordinate's outputs together.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.losses.base import Point
from fewest.losses.kinked import Envelope, Kinked
from fewest.problem import Problem, Rows
from fewest.proximal.curvature import Curvature
from fewest.proximal.splitting import BoxPart, Part
from fewest.structures import Basis

#: The most variables whose Hessian is held.
LARGEST_HESSIAN = 2500


class Restricted:
    """`problem` is centred. A loss with a kink is replaced in `rows` by an envelope."""

    predictor: Floats
    point: Point

    def __init__(self, problem: Problem, basis: Basis, previous: Restricted | None = None) -> None:
        self.problem, self.basis, self.width = problem, basis, problem.rows.width
        self.n_free, whole = problem.fit_intercept * self.width, problem.design
        self.size, self.scale = self.n_free + len(basis) * self.width, problem.null.objective or 1.0
        self.is_kinked = isinstance(problem.rows.loss, Kinked)
        self.rows: Rows = problem.rows if previous is None else previous.rows
        if self.is_kinked and previous is None:
            self.envelop(problem.null.slope, 1.0)
        self._coupled: tuple[Floats, Curvature] | None = None
        self._known: tuple[Floats, Indices] | None = None
        in_order = len(basis) == len(basis.members) == basis.size and (np.diff(basis.members) == 1).all()
        if in_order and self.size > LARGEST_HESSIAN and (basis.values == 1).all():
            self.design = whole
        elif previous is None or previous.design is whole:
            self.design = whole.combine(basis, problem.rows.weights)
        else:
            places = previous._places_of(self._keys)
            self.design = whole.combine(basis, problem.rows.weights, (previous.design, places))
            if "gram" in vars(previous) and 2 * np.count_nonzero(places < 0) < len(places):
                self._known = previous.gram, places
        self.choose_form(30.0)
        self.is_quadratic = problem.rows.loss.quadratic

    def choose_form(self, worth: float) -> None:
        """Hold the Hessian only if it has under `worth` times the design's entries."""
        count, design = len(self.basis), self.design
        self.is_dense = (
            self.size <= LARGEST_HESSIAN
            and design.stored
            and (count < 150 or (count * self.width) ** 2 < worth * design.n_entries)
        )
        vars(self).pop("typical", None)

    @cached_property
    def diagonal(self) -> Floats:
        norms = self.problem.curvature_scale * self.design.norms + self.problem.ridge * self.basis.squares
        if not norms.all():
            norms[norms == 0] = np.median(norms[norms > 0]) if norms.any() else self.problem.curvature_scale
        return np.concatenate([np.full(self.n_free, self.problem.curvature_scale), norms.repeat(self.width)])

    def coordinates(self, x: Floats) -> Floats:
        """A view, with a column for each output."""
        return x[self.n_free :].reshape(-1, self.width)

    def predict(self, x: Floats) -> Floats:
        predictor = self.design.multiply(self.coordinates(x).T)
        if self.n_free:
            predictor += x[: self.n_free, None]
        return predictor[None]

    def pull_back(self, slopes: Floats, x: Floats) -> Floats:
        """The gradient for these slopes, of shape (1, outputs, rows), with the ridge's at x."""
        products = self.design.correlate(slopes[0]).T
        if self.problem.ridge:
            products = products + self.problem.ridge * self.basis.reduce(
                self.basis.expand(self.coordinates(x))
            )
        return np.concatenate([slopes[0].sum(axis=1)[: self.n_free], products.ravel()])

    def ridge_cost(self, x: Floats) -> float:
        if not self.problem.ridge:
            return 0.0
        return 0.5 * self.problem.ridge * float(np.square(self.basis.expand(self.coordinates(x))).sum())

    def objective(self, x: Floats) -> float:
        """The loss itself, and not an envelope, with the ridge."""
        return float(self.problem.rows.evaluate(self.predict(x)).values[0]) + self.ridge_cost(x)

    def move(self, x: Floats) -> None:
        self.x, self.predictor = x, self.predict(x)
        self.point = self.rows.evaluate(self.predictor)

    def gradient(self, x: Floats) -> Floats:
        if self.is_quadratic and self.is_dense:
            self._gradient = self._null_gradient + self.typical.apply(x)
        else:
            self.move(x)
            self._gradient = self.pull_back(self.point.slopes, x)
        return self._gradient

    def slope_along(self, direction: Floats) -> Callable[[float], float]:
        slope = float(self._gradient @ direction)
        if self.is_quadratic:
            bend = float(direction @ self.typical.apply(direction))
            return lambda length: slope + length * bend
        change, bend = self.predict(direction), 2 * self.ridge_cost(direction)

        def slope_at(length: float) -> float:
            turn = self.rows.evaluate(self.predictor + length * change).slopes - self.point.slopes
            return slope + length * bend + float(np.vdot(turn, change))

        return slope_at

    def curvature(self) -> Curvature:
        if self.is_quadratic:
            return self.typical
        rows, predictor, point = self.rows, self.predictor, self.point
        if self.is_dense and rows.loss.coupled:
            # While the predictor stays this close, the last Hessian gives nearly as good a step.
            if self._coupled is None or np.abs(predictor - self._coupled[0]).max() > 0.5:
                self._coupled = predictor, self._dense(self._coupled_hessian())
            return self._coupled[1]
        if self.is_dense:
            return self._dense(self._interleave([(self._gram(own), own) for own in point.curvatures[0]]))

        def apply(vector: Floats) -> Floats:
            if not rows.loss.coupled:
                return self._apply(point.curvatures[0], vector)
            change = self.predict(vector)
            step = 1e-6 / (float(np.abs(change).max()) or 1.0)
            return self.pull_back(
                (rows.evaluate(predictor + step * change).slopes - point.slopes) / step, vector
            )

        share = float(point.curvatures.sum()) / (self.width * self.problem.curvature_scale)
        return Curvature(apply, self.diagonal * max(share, 1e-8))

    def _coupled_hessian(self) -> Floats:
        design, width, curvatures = self.design, self.width, self.point.curvatures[0]
        first = int(self.problem.fit_intercept)
        if width == 1 or 8 * design.n_entries >= len(self.basis) * design.n_rows:
            columns = np.ones((self.size // width, design.n_rows))
            columns[first:] = design.columns(np.arange(len(self.basis)))
            return self.rows.hessian(columns, self.predictor[0], curvatures)
        # Sparse columns stay so, with a Gram matrix for each pair of classes.
        hessian = np.empty((self.size, self.size))
        for output in range(width):
            responses = self.rows.loss.respond(curvatures, np.eye(width)[:, [output]])
            for other in range(output + 1):
                own = hessian[output::width, other::width]
                self._fill(own, self._gram(responses[other]), responses[other])
                hessian[other::width, output::width] = own
        return hessian

    @cached_property
    def typical(self) -> Curvature:
        """The Hessian if every row had the usual curvature."""
        scale = 1.0 if self.is_quadratic else self.problem.curvature_scale
        weights = scale * self.problem.rows.weights
        if self.is_dense:
            return self._dense(self._interleave([(scale * self.gram, weights)] * self.width))
        return Curvature(partial(self._apply, weights[None]), self.diagonal)

    def _apply(self, curvatures: Floats, vector: Floats) -> Floats:
        if self.width > 1 or self.problem.ridge:
            return self.pull_back(curvatures * self.predict(vector), vector)
        # The same in fewer calls, since this is the innermost loop.
        slopes, product = self.design.multiply(vector[None, self.n_free :]), np.empty(len(vector))
        if self.n_free:
            slopes += vector[0]
            product[0] = np.vdot(slopes, curvatures)
        product[self.n_free :] = self.design.correlate(slopes * curvatures)[0]
        return product

    @cached_property
    def gram(self) -> Floats:
        weights = self.problem.rows.weights
        if self._known is None or self.design.n_entries < len(self.basis) * self.design.n_rows:
            return self._gram(weights)
        (old, places), self._known = self._known, None
        gram, new = old.take(places, axis=0).take(places, axis=1), (places < 0).nonzero()[0]
        gram[new] = self.design.correlate(self.design.columns(new) * weights)
        gram[:, new] = gram[new].T
        return gram

    def newton(self, x: Floats, tol: float) -> Floats | None:
        """The minimum, by plain Newton steps, with none of a solver's overhead. None if they do not suit."""
        if self.is_kinked or not self.is_dense or self.problem.box is not None or not len(x):
            return None
        self.move(x)
        objective = float(self.point.values[0]) + self.ridge_cost(x)
        for _ in range(12):
            gradient, self._coupled = self.pull_back(self.point.slopes, x), None
            hessian = self.curvature().matrix
            assert hessian is not None
            # Moving every class's coefficient alike changes nothing, and nor does trading repeated columns.
            step = np.linalg.solve(hessian + np.diag(1e-11 * self.diagonal), gradient)
            if not 0 <= (gain := float(step @ gradient)) < 4 * self.scale:
                return None
            if gain <= max(0.01 * tol, 1e-15) * self.scale:
                return np.asarray(x - step)
            for length in (1.0, 0.5, 0.2):
                self.move(trial := x - length * step)
                if (reached := float(self.point.values[0]) + self.ridge_cost(trial)) < objective:
                    break
            else:
                return None
            x, objective = trial, reached
        return None

    def envelop(self, center: Floats, sharpness: float) -> None:
        """`center` holds unweighted slopes."""
        rows = self.problem.rows
        assert isinstance(rows.loss, Kinked)
        envelope = Envelope(rows.loss.least_slope(rows.y), center, sharpness * self.problem.curvature_scale)
        self.rows = replace(rows, loss=envelope)

    def unweighted_slopes(self) -> Floats:
        weights = self.rows.weights
        return np.reshape(self.point.slopes[0] / (weights + (weights == 0)), self.rows.y.shape)

    def recentre(self, sharpness: float) -> None:
        if self.is_kinked:
            center = self.unweighted_slopes() if hasattr(self, "point") else self.rows.loss.center
            self.envelop(center, min(3 * sharpness, 1e6))

    def drift(self) -> tuple[float, float]:
        if not self.is_kinked:
            return 0.0, 0.0
        envelope, weights = self.rows.loss, self.rows.weights
        change = np.abs(self.unweighted_slopes() - envelope.center)
        square, total = float((change * change @ weights).sum()), float((change @ weights).sum())
        return square / envelope.sharpness, total / envelope.sharpness

    def box_parts(self) -> list[Part]:
        """The bounds on the features that the subspace reaches."""
        if (box := self.problem.box) is None or not len(rows := self.bounded):
            return []
        return [BoxPart(self.basis.matrix.tocsr()[rows], box.lower[rows], box.upper[rows], self.width)]

    def pressure(self, duals: Floats) -> Floats:
        """The bounds' duals with a row for each feature, which is NaN outside the subspace."""
        pressure = np.full((self.basis.size, self.width), np.nan)
        pressure[self.basis.members] = 0.0
        pressure[self.bounded] = duals.reshape(-1, self.width)
        return pressure

    def onto_bounds(self, coefs: Floats, pressure: Floats) -> Floats:
        """Move what presses on a bound, or lies past it, onto it."""
        assert self.problem.box is not None
        lower, upper = self.problem.box.lower[:, None], self.problem.box.upper[:, None]
        pressed = np.where(pressure > 0, upper, np.where(pressure < 0, lower, coefs.clip(lower, upper)))
        return np.where(coefs == 0, 0.0, pressed)

    @cached_property
    def bounded(self) -> Indices:
        box, reached = self.problem.box, np.unique(self.basis.members)
        assert box is not None
        return reached.compress(np.isfinite(box.lower[reached]) | np.isfinite(box.upper[reached]))

    def _gram(self, weights: Floats) -> Floats:
        return self.design.gram(weights) if len(self.basis) else np.empty((0, 0))

    def _interleave(self, by_output: list[tuple[Floats, Floats]]) -> Floats:
        """The Hessian from each output's Gram matrix and row weights."""
        hessian = np.zeros((self.size, self.size))
        for output, (gram, weights) in enumerate(by_output):
            self._fill(hessian[output :: self.width, output :: self.width], gram, weights)
        return hessian

    def _fill(self, block: Floats, gram: Floats, weights: Floats) -> None:
        """Border a Gram matrix with the intercept's row and column."""
        first = int(self.problem.fit_intercept)
        block[first:, first:] = gram
        if first:
            block[0, 0] = weights.sum()
            # Centred columns are orthogonal to the intercept under the rows' own weights.
            block[0, 1:] = block[1:, 0] = (
                0.0 if self.is_quadratic else self.design.correlate(weights[None])[0]
            )

    def _dense(self, hessian: Floats) -> Curvature:
        if self.problem.ridge:
            overlaps = self.problem.ridge * (self.basis.matrix.T @ self.basis.matrix).toarray()
            for first in range(self.n_free, self.n_free + self.width):
                hessian[first :: self.width, first :: self.width] += overlaps
        return Curvature(hessian.dot, self.diagonal, hessian)

    @cached_property
    def _null_gradient(self) -> Floats:
        """The gradient at x = 0, from that of the null model, whose intercept centring has made 0."""
        gradient = (
            self.basis.reduce(np.atleast_2d(self.problem.null_gradient).T) * (self.design.norms > 0)[:, None]
        )
        return np.concatenate([np.zeros(self.n_free), gradient.ravel()])

    @cached_property
    def _keys(self) -> Indices:
        """For each column, a hash of its features and signs."""
        marks = _marks(self.basis.size)[self.basis.members] * self.basis.values.astype(np.int64)
        return np.add.reduceat(marks, self.basis.starts[:-1]) if len(marks) else marks

    def _places_of(self, keys: Indices) -> Indices:
        if not len(order := self._keys.argsort()):
            return np.full(len(keys), -1)
        places = order[self._keys.searchsorted(keys, sorter=order) % len(order)]
        return np.where(self._keys[places] == keys, places, -1)


@lru_cache(maxsize=1)
def _marks(count: int) -> Indices:
    return np.random.default_rng(0).integers(-(2**63), 2**63 - 1, count)
