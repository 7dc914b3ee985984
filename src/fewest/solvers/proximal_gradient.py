"""The proximal gradient iteration, which hard thresholding and FISTA share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from fewest._arrays import Floats
from fewest.problem import Problem, Solution


@dataclass(frozen=True, eq=False)
class Iterate:
    coefs: Floats
    intercept: float
    predictor: Floats
    #: Loss plus ridge, without the penalty.
    smooth: float
    slope: Floats


@dataclass(frozen=True, eq=False)
class Step:
    iterate: Iterate
    #: The vector that the prox was applied to.
    moved: Floats
    size: float


def iterate_at(problem: Problem, coefs: Floats, intercept: float, predictor: Floats | None = None) -> Iterate:
    # A diverging run is reported by its caller, from the objective.
    with np.errstate(over="ignore", invalid="ignore"):
        if predictor is None:
            features = coefs.nonzero()[0]
            predictor = problem.predictor(features, coefs[features], intercept)
        values, slope, _ = problem.rows.derivatives(predictor)
        smooth = float(problem.rows.weights @ values) + 0.5 * float((problem.ridge * coefs) @ coefs)
    return Iterate(coefs, intercept, predictor, smooth, slope)


def first_iterate(problem: Problem, start: Solution | None) -> Iterate:
    coefs = np.zeros(problem.design.n_features)
    if start is None:
        return iterate_at(problem, coefs, problem.null.intercept)
    coefs[start.features] = start.coefs
    return iterate_at(problem, coefs, start.intercept)


def smoothness(problem: Problem) -> float:
    """L, the Lipschitz constant of the gradient in the coefficients."""
    design, weights = problem.design, problem.rows.weights
    largest = float(design.norms.max())
    if design.n_features <= 64:
        largest = float(np.linalg.eigvalsh(design.gram(weights))[-1])
    elif largest > 0:
        scale = largest

        def product(vector: Floats) -> Floats:
            return design.correlate(design.multiply(vector.reshape(1, -1)) * (weights / scale))

        operator = LinearOperator((design.n_features,) * 2, product, dtype=np.float64)
        start = np.random.default_rng(0).standard_normal(design.n_features)
        largest *= float(eigsh(operator, k=1, v0=start, tol=1e-9, return_eigenvectors=False)[0])
    return (problem.rows.loss.smoothness * largest + problem.ridge) or 1.0


def proximal_gradient(
    problem: Problem,
    prox: Callable[[Floats, float], Floats],
    start: Iterate,
    size: float,
    *,
    line_search: bool = False,
    accelerate: bool = False,
) -> Iterator[Step]:
    """Yield w ← prox(w − size · gradient, size) for ever.

    Centred columns are orthogonal to the intercept, so it takes a safe step of its own. A line search
    doubles the size at each step, then halves it until the quadratic upper bound holds.
    """
    weights, curvature = problem.rows.weights, problem.rows.loss.smoothness
    current = base = start
    momentum = 1.0
    while True:
        weighted = base.slope * weights
        gradient = problem.design.correlate(weighted[None])[0] + problem.ridge * base.coefs
        shift = -float(weighted.sum()) / curvature if problem.fit_intercept else 0.0
        for _ in range(200):
            moved = base.coefs - size * gradient
            after = iterate_at(problem, prox(moved, size), base.intercept + shift)
            change = after.coefs - base.coefs
            if not line_search:
                break
            ceiling = gradient @ change + change @ change / (2 * size) - 0.5 * curvature * shift * shift
            if after.smooth <= base.smooth + ceiling + 1e-14 * base.smooth:
                break
            size /= 2
        yield Step(after, moved, size)
        if line_search and change.any():
            size *= 2
        base = after
        if accelerate:
            # Start the momentum afresh when it points uphill.
            previous = 1.0 if change @ (after.coefs - current.coefs) < 0 else momentum
            momentum = (1 + math.sqrt(1 + 4 * previous * previous)) / 2
            ratio = (previous - 1) / momentum
            base = iterate_at(
                problem,
                after.coefs + ratio * (after.coefs - current.coefs),
                after.intercept + ratio * (after.intercept - current.intercept),
                after.predictor + ratio * (after.predictor - current.predictor),
            )
        current = after
