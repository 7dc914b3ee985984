"""Any penalty on any differentiable function."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fewest._arrays import NOTHING, Floats
from fewest.penalties import Adaptive
from fewest.penalties.own import Own, as_penalty
from fewest.problem import Certificate
from fewest.progress import Progress
from fewest.solvers.base import Settings
from fewest.solvers.proximal_gradient import Iterate
from fewest.solvers.settling import settle
from fewest.structures import Features


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where `minimize` ended. NumPy takes it as the array `x`."""

    x: Floats
    certificate: Certificate
    n_iter: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.x, dtype=dtype, copy=copy)


def minimize(
    value_and_gradient: Callable[[Floats], tuple[float, ArrayLike]], start: ArrayLike, penalty: Any, *,
    keep: Any = None, tol: float = 1e-6, max_iter: int | None = None, time_limit: float | None = None,
    verbose: bool = False,
) -> Minimum:  # fmt: skip
    """Descend on f(x) + penalty(x) from `start`, to a stationary point. f need not be convex.

    `value_and_gradient(x)` returns f(x) and its gradient. Outside f's domain it may return NaN or infinity. A
    built-in penalty takes a vector, or a matrix whose rows enter or leave whole. The entries or rows in
    `keep` are free. The limits are as for the estimators.
    """
    x, penalty = np.array(start, dtype=np.float64), as_penalty(penalty)
    if not (x.size and np.isfinite(x).all() and x.ndim and (x.ndim <= 2 or isinstance(penalty, Own))):
        raise ValueError(
            f"start must be a vector or a matrix of finite numbers, but has the shape {x.shape}."
        )
    if isinstance(penalty, Adaptive):
        raise ValueError("Adaptive needs a pilot fit. Give its base with weights of your own.")
    features = Features(len(x), None, x.size // len(x))
    penalty = penalty.bind(features, NOTHING if keep is None else features.locate(keep, "keep"))
    with Progress("Minimising", verbose=verbose) as progress:
        settings = Settings.read(tol, max_iter, time_limit, verbose=verbose, progress=progress)
        surface = _Function(value_and_gradient)
        first = surface.at(x, 0.0)
        if not math.isfinite(first.smooth):
            raise ValueError("value_and_gradient gives NaN or infinity at start.")
        found = settle(surface, penalty, first, surface.first_size(first), settings)
    if not math.isfinite(found.objective):
        raise ValueError("No point near start both satisfies the penalty and has a finite value.")
    if found.end == "blocked":
        message = (
            "minimize stopped where even very short steps raise the objective. The function has a kink "
            "there, or its gradient does not match its value, or the penalty's prox does not match its value."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    certificate = Certificate.unbounded(found.objective, stopped=found.end != "settled")
    return Minimum(found.last.coefs, certificate, found.n_iter)


class _Function:
    """A `Surface` whose predictor is x itself."""

    scale = ridge = 0.0
    smoothness = math.inf

    def __init__(self, value_and_gradient: Callable[[Floats], tuple[float, ArrayLike]]) -> None:
        self._call = value_and_gradient

    def at(self, coefs: Floats, intercept: Any, predictor: Floats | None = None) -> Iterate:
        with np.errstate(all="ignore"):
            pair: Any = self._call(coefs.copy())
        if (
            not isinstance(pair, tuple | list)
            or len(pair) != 2
            or np.size(pair[0]) != 1
            or np.shape(pair[1]) != coefs.shape
        ):
            raise ValueError(
                f"value_and_gradient must return a number and a gradient of the shape {coefs.shape}."
            )
        value, gradient = np.asarray(pair[0], dtype=np.float64).item(), np.array(pair[1], dtype=np.float64)
        if value < -1e200:
            raise ValueError("The function falls without end, so it has no minimum.")
        valid = math.isfinite(value) and np.isfinite(gradient).all()
        return Iterate(
            coefs, 0.0, coefs, value if valid else math.inf, gradient if valid else gradient * math.nan
        )

    def gradient(self, iterate: Iterate) -> tuple[Floats, Any]:
        return iterate.slope, 0.0

    def first_size(self, first: Iterate) -> float:
        """One over the curvature along the gradient. It also checks the gradient against the values."""
        direction = first.slope if first.slope.any() else first.coefs + (first.coefs == 0)
        change = -direction / np.abs(direction).max() * 1e-4 * (np.abs(first.coefs).max() or 1.0)
        near = self.at(first.coefs + change, 0.0)
        turn = float(np.abs(near.slope - first.slope).max())
        foreseen, rounding = (
            max(np.vdot(first.slope, change), np.vdot(near.slope, change)),
            1e-6 * abs(first.smooth),
        )
        if foreseen < -rounding and math.inf > near.smooth > first.smooth + rounding:
            raise ValueError(
                "value_and_gradient's value rises against its gradient. Check the gradient's sign."
            )
        return float(np.abs(change).max()) / turn if turn > 0 else 1.0
