"""Newton's method on the rows' slopes, for a graph penalty beside a ridge.

The ridge and a damping make the model a prox of the slopes θ: w(θ) minimises θ · Z w plus the rest. The dual
of the loss's quadratic model is then smooth in θ, and its Hessian needs only w's pieces. A few minimum cuts
do what takes momentum hundreds.
"""

from collections.abc import Callable

import numpy as np

from fewest._arrays import Floats
from fewest.norms import Norm
from fewest.solvers.restricted import LARGEST_HESSIAN, Restricted

_MOST_STEPS = 60


class SlopeNewton:
    def __init__(self, smooth: Restricted, norm: Norm) -> None:
        self.smooth, self.norm = smooth, norm
        #: A pull towards the current model, as a share of the usual curvature, keeps Newton's steps whole.
        self.damping = 0.1

    @staticmethod
    def suits(smooth: Restricted) -> bool:
        problem = smooth.problem
        small = min(len(smooth.basis), smooth.design.n_rows) <= LARGEST_HESSIAN
        # The prox magnifies the slopes' rounding by the inverse of the ridge.
        firm = problem.ridge > 1e-8 * problem.curvature_scale * smooth.design.norms.max(initial=0.0)
        return bool(small and firm and smooth.width == 1 and not problem.rows.loss.coupled)

    def minimize(
        self, alpha: float, goal: float, out_of_time: Callable[[], bool]
    ) -> tuple[Floats, float] | None:
        """A damped step from where `smooth` stands, and about the gradient that it leaves, or None."""
        smooth, weights = self.smooth, self.smooth.problem.rows.weights
        slopes, predictor = smooth.point.slopes[0, 0], smooth.predictor[0, 0]
        curvatures = np.maximum(
            smooth.point.curvatures[0, 0], 1e-9 * smooth.problem.curvature_scale * weights
        )
        # With an intercept, this takes a vector's weighted mean.
        shares = curvatures / curvatures.sum() * smooth.n_free
        start, pull = smooth.x[smooth.n_free :], self.damping * smooth.diagonal[smooth.n_free :]
        self._masses = smooth.problem.ridge * smooth.basis.squares + pull
        stepper = self.norm.stepper(self._masses, 1, 1)
        assert stepper is not None

        def dual(change: Floats) -> tuple[float, Floats]:
            """At the slopes that this change of the predictor would give."""
            own, w = slopes + curvatures * change, np.empty(len(self._masses))
            stepper.prox((pull * start - smooth.design.correlate(own[None])[0]) / self._masses, 1.0, alpha, w)
            return float(0.5 * (curvatures @ change**2 + self._masses @ w**2) + own @ predictor), w

        change = np.full(len(slopes), -smooth.n_free * slopes.sum() / curvatures.sum())
        value, w = dual(change)
        for n_steps in range(_MOST_STEPS):
            misfit = smooth.design.multiply(w[None])[0] - predictor - change
            misfit -= (mean := float(shares @ misfit))
            error, length = np.sqrt(curvatures @ misfit**2), np.sqrt(curvatures @ change**2)
            drag = np.sqrt(self.damping * pull @ (w - start) ** 2)
            if error <= max(0.3 * goal, 0.1 * drag, 0.05 * length * (not smooth.is_quadratic)):
                self.damping *= 0.1 if n_steps <= 3 else 0.5 if n_steps <= 8 else 2.0
                left = (
                    error + drag + length * min(length / smooth.scale**0.5, 1.0) * (not smooth.is_quadratic)
                )
                return np.append([-mean][: smooth.n_free], w), float(left)
            step, distance = self._unexplained(w, misfit, curvatures, shares), 1.0
            promise = float(curvatures @ (step * misfit))
            while not (trial := dual(change + distance * step))[
                0
            ] <= value - 1e-4 * distance * promise + 1e-14 * abs(value):
                distance *= 0.3
                if distance < 1e-9:
                    return None
            change, (value, w) = change + distance * step, trial
            if out_of_time():
                break
        return None

    def _unexplained(self, w: Floats, misfit: Floats, curvatures: Floats, shares: Floats) -> Floats:
        """What a ridge regression on the pieces of w leaves of the misfit."""
        pieces = self.norm.span(w[:, None])
        if not len(pieces):
            return misfit
        design = self.smooth.design.combine(pieces, self.smooth.problem.rows.weights)
        masses, means = pieces.sums(self._masses[pieces.members]), design.correlate(shares[None])[0]
        if len(pieces) > design.n_rows:
            columns = (design.columns(np.arange(len(pieces))) - means[:, None]) / np.sqrt(masses)[:, None]
            system = (columns.T @ columns) * curvatures + np.eye(design.n_rows)
            return np.asarray(np.linalg.solve(system, misfit))
        system = design.gram(curvatures) - curvatures.sum() * np.outer(means, means) + np.diag(masses)
        coefs = np.linalg.solve(system, design.correlate((curvatures * misfit)[None])[0])
        left: Floats = misfit - design.multiply(coefs[None])[0] + means @ coefs
        return left
