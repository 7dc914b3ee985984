"""A penalty's prox in a metric in which all columns are equally long, where gradient steps go far further."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewest._arrays import Floats
from fewest.penalties import TopK
from fewest.penalties.patterns import Patterned
from fewest.penalties.separable import Layout, Separable
from fewest.penalties.structured import Structured
from fewest.problem import Problem


class ScaledProx(NamedTuple):
    """Coefficients have the shape of the problem's `null_gradient`."""

    #: Each feature's factor on the gradient.
    metric: Floats
    prox: Callable[[Floats, float], Floats]
    cost: Callable[[Floats], float]
    #: The part of the ridge that `prox` and `cost` leave out.
    ridge: float


def column_lengths(problem: Problem) -> Floats:
    """The diagonal of the Hessian, in units of the loss's usual curvature."""
    diagonal = problem.design.norms + problem.ridge / problem.curvature_scale
    return np.where(problem.design.norms > 0, diagonal, diagonal.mean() or 1.0)


def scaled_prox(problem: Problem) -> ScaledProx:
    """A structured penalty must have a stepper."""
    penalty, lengths = problem.penalty, column_lengths(problem)
    if isinstance(penalty, Separable):
        return _separable(problem, penalty)
    if isinstance(penalty, Structured):
        stepper = penalty.structure.stepper(lengths, problem.rows.width, 1)
        assert stepper is not None
        lengths, alpha = stepper.metric, penalty.alpha or 1e-300
    elif not isinstance(penalty, TopK | Patterned):
        lengths = np.full(len(lengths), lengths.mean())
    roots = np.sqrt(lengths)

    def prox(moved: Floats, size: float) -> Floats:
        if isinstance(penalty, Structured):
            assert stepper is not None
            result = np.empty(moved.shape[::-1])
            stepper.prox(moved.T.flatten(), size, alpha, result.reshape(-1))
            return result.T
        if isinstance(penalty, TopK):
            return np.asarray(penalty.prox((moved * roots).T).T / roots)
        if isinstance(penalty, Patterned):
            return penalty.project(np.atleast_2d(moved).T, lengths).T.reshape(moved.shape)
        return penalty.prox(moved.T, size / float(lengths[0])).T

    return ScaledProx(1 / lengths, prox, lambda coefs: penalty.value_of_prox(coefs.T), problem.ridge)


def _separable(problem: Problem, penalty: Separable) -> ScaledProx:
    width, norms, terms, alphas = (
        problem.rows.width,
        problem.design.norms,
        penalty.terms,
        np.array([penalty.alpha]),
    )
    layout = Layout(
        penalty, np.flatnonzero(terms.weights < np.inf), width, ridge=problem.ridge, box=problem.box
    )
    lengths = terms.spread(terms.sums(norms) / terms.sums(np.ones(len(norms))))
    metric = 1 / (lengths + (lengths == 0))
    curvatures = (1 / metric[layout.features]).repeat(width)

    def flatten(coefs: Floats) -> Floats:
        return coefs[..., layout.features].T.ravel()

    def prox(moved: Floats, size: float) -> Floats:
        coefs = np.zeros(moved.shape)
        coefs.T[layout.features] = layout.prox(flatten(moved), curvatures / size).reshape(
            -1, *moved.shape[:-1]
        )
        return coefs

    # The metric makes the ridge uneven, so it joins the prox.
    return ScaledProx(metric, prox, lambda coefs: float(layout.costs(flatten(coefs)[None], alphas)[0]), 0.0)
