"""The smooth convex problem on a few columns, solved by Newton's method and bounded by duality."""

from dataclasses import dataclass

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.designs import Design
from fewest.problem import Problem

# Beyond this many entries, nearly collinear columns are not made dense for a singular value decomposition.
LARGEST_DECOMPOSITION = 50_000_000


class Normalized:
    """A problem in units where every column has mean square 1, so that precision is the same for all."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.design, self.factors = problem.design.normalized()
        self.ridge = problem.ridge * self.factors * self.factors

    def restrict(self, features: Indices) -> Restriction:
        intercept = self.problem.fit_intercept
        ridge = np.zeros(intercept + len(features))
        ridge[intercept:] = self.ridge[features]
        return Restriction(self.problem, self.design.take(features, intercept=intercept), ridge)

    def pack(self, features: Indices, coefs: Floats, intercept: float) -> Floats:
        """A model in the problem's units, as coefficients for `restrict(features)`."""
        packed = coefs / self.factors[features]
        return np.concatenate([[intercept], packed]) if self.problem.fit_intercept else packed

    def unpack(self, features: Indices, packed: Floats) -> tuple[Floats, float]:
        if self.problem.fit_intercept:
            return packed[1:] * self.factors[features], float(packed[0])
        return packed * self.factors[features], 0.0


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One row for each of several models. Slopes and curvatures are by data row, and unweighted."""

    objectives: Floats
    slopes: Floats
    curvatures: Floats


@dataclass(frozen=True, eq=False)
class ConvexFit:
    coefs: Floats
    lower_bound: float


class Restriction:
    """Loss and ridge on a few columns. The intercept, if any, is the coefficient of the first."""

    def __init__(self, problem: Problem, design: Design, ridge: Floats) -> None:
        self.problem = problem
        self.rows = problem.rows
        self.design = design
        self.ridge = ridge
        self._constant_hessian: Floats | None = None

    def evaluate(self, coefs: Floats) -> Evaluation:
        values, slopes, curvatures = self.rows.derivatives(self.design.multiply(coefs))
        objectives = values @ self.rows.weights
        if self.ridge.any():
            objectives += 0.5 * ((coefs * self.ridge) * coefs).sum(axis=1)
        return Evaluation(objectives, slopes, curvatures)

    def descent(self, coefs: Floats, slopes: Floats) -> Floats:
        """Minus the gradient of the objective, for each model."""
        return np.subtract(-self.ridge * coefs, self.design.correlate(slopes * self.rows.weights), order="C")

    def hessian(self, curvature: Floats) -> Floats:
        if self._constant_hessian is not None:
            return self._constant_hessian
        hessian = self.design.gram(curvature * self.rows.weights)
        hessian.reshape(-1)[:: len(hessian) + 1] += self.ridge
        if self.rows.loss.quadratic:
            self._constant_hessian = hessian
        return hessian

    def minimize(self, coefs: Floats, precision: float = 1e-14) -> ConvexFit:
        """Newton's method, until the gain that it foresees is below `precision` × the objective."""
        resolution = self.problem.null.resolution
        coefs = coefs[None]
        point = self.evaluate(coefs)
        for _ in range(200):
            objective, slope, curvature = float(point.objectives[0]), point.slopes[0], point.curvatures[0]
            descent = self.descent(coefs, point.slopes)[0]
            step, reliable = self.newton_step(coefs[0], descent, slope, curvature)
            gain = float(descent @ step)
            settled = gain <= precision * objective or objective <= resolution
            if settled or (self.rows.loss.quadratic and precision > 1e-6):
                break
            # No loss falls below 0, so a step that foresees more than that is too long.
            length = min(1.0, 2.0 * objective / gain)
            for _ in range(40):
                trial = self.evaluate(coefs + length * step)
                if trial.objectives[0] < objective:
                    break
                length /= 2
            else:
                break
            coefs, point = coefs + length * step, trial

        # The slopes that the quadratic model expects after the step meet the optimality conditions exactly,
        # so they are a dual point. What rounding leaves of those conditions is charged against the bound.
        change = self.design.multiply(step[None])[0]
        target, dual_slope = coefs[0] + step, slope + curvature * change
        bound = 0.0
        if reliable:
            violation = np.abs(self.descent(target[None], dual_slope[None])[0]) @ np.abs(target)
            bound = self.rows.dual(dual_slope) - 0.5 * float((self.ridge * target) @ target)
            bound -= 4.0 * float(violation) + 1e-13 * objective
        return ConvexFit(coefs[0], bound)

    def newton_step(
        self, coefs: Floats, descent: Floats, slope: Floats, curvature: Floats
    ) -> tuple[Floats, bool]:
        """The step, and whether it accounts for every direction that float64 can tell from zero."""
        hessian = self.hessian(curvature)
        shifted = hessian.copy()
        shifted.reshape(-1)[:: len(hessian) + 1] *= 1 - 1e-9
        try:
            # This succeeds just when the least eigenvalue, on a unit diagonal, is above 1e-9.
            np.linalg.cholesky(shifted)
            return np.asarray(np.linalg.solve(hessian, descent), dtype=np.float64), True
        except np.linalg.LinAlgError:
            diagonal = np.sqrt(hessian.diagonal() + (hessian.diagonal() == 0))
        if len(hessian) * self.design.n_rows > LARGEST_DECOMPOSITION:
            step = np.linalg.lstsq(hessian / np.outer(diagonal, diagonal), descent / diagonal)[0]
            return np.asarray(step / diagonal, dtype=np.float64), False
        # The Hessian squares the condition number, so work on the columns themselves.
        roots, ridge_roots = np.sqrt(curvature * self.rows.weights), np.sqrt(self.ridge)
        stacked = np.vstack([(self.design.columns(np.arange(len(hessian))) * roots).T, np.diag(ridge_roots)])
        residual = np.divide(slope * self.rows.weights, roots, out=np.zeros_like(roots), where=roots > 0)
        right_side = -np.concatenate([residual, ridge_roots * coefs])
        step, _, rank, singular = np.linalg.lstsq(stacked / diagonal, right_side, rcond=1e-14)
        # Between a clear direction and a clear zero lies a band where rounding decides the answer.
        reliable = rank == 0 or singular[rank - 1] > 1e-11 * singular[0]
        return np.asarray(step / diagonal, dtype=np.float64), bool(reliable)
