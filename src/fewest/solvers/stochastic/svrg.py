"""Proximal stochastic gradient with reduced variance."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from fewest._arrays import Floats
from fewest._checks import whole_number
from fewest.designs.batches import Batches
from fewest.problem import Problem, Solution
from fewest.solvers.base import Settings, Solver
from fewest.solvers.fista import prove
from fewest.solvers.proximal_gradient import Fitting, Iterate
from fewest.solvers.scaled_prox import ScaledProx
from fewest.solvers.stochastic.steps import Model, Pace, Sample

_DEFAULT_LIMIT = 5000


class SVRG(Solver):
    """Proximal SVRG, for a smooth loss and a cheap prox. It stops on a duality gap.

    An iteration takes the gradient on all the rows, and then makes one pass of steps on batches, each of
    which corrects that gradient by what has changed on its own rows.
    """

    def __init__(self, batch_size: int | None = None) -> None:
        self.batch_size = batch_size

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        return prove(problem, settings, start, partial(self._epochs, settings), 1, _DEFAULT_LIMIT)

    def _epochs(
        self, settings: Settings, surface: Fitting, scaled: ScaledProx, anchor: Iterate
    ) -> Iterator[Iterate]:
        problem, random = surface.problem, np.random.default_rng(settings.seed)
        batches, count = Batches(problem.design), int(np.count_nonzero(problem.rows.weights))
        size = max(batches.least_size, int(math.sqrt(count)), 1)
        size = size if self.batch_size is None else whole_number("batch_size", self.batch_size, 1)
        pace, share = Pace(problem.curvature_scale, problem.curvature_scale), 0.5
        least = anchor.smooth + scaled.cost(anchor.coefs)
        while True:
            whole, pull = surface.gradient(anchor)
            whole = np.atleast_2d(whole - scaled.ridge * anchor.coefs)
            model = Model(np.atleast_2d(anchor.coefs), np.reshape(anchor.intercept, -1))
            for batch in batches.shuffled(size, problem.rows.weights, random):
                sample = Sample(problem, batch, factor := count / len(batch.rows))
                known = sample.at(model)
                changes = known[1] - factor * anchor.slope[:, batch.rows]
                gradient = whole + batch.correlate(changes) + scaled.ridge * model.coefs
                move = partial(
                    _move,
                    scaled,
                    anchor.coefs.shape,
                    model,
                    gradient,
                    (pull - changes.sum(axis=1)) * problem.fit_intercept,
                )
                model = pace.step(sample, model, known, move, share, scaled.metric, scaled.ridge)
                if settings.pulse():
                    break
            reached = surface.at(
                model.coefs.reshape(anchor.coefs.shape), model.intercepts.reshape(np.shape(anchor.intercept))
            )
            # Steps that are stable one by one can still let the noise grow over a pass.
            if (objective := reached.smooth + scaled.cost(reached.coefs)) <= least + 1e-14 * surface.scale:
                anchor, least, share = reached, objective, min(1.1 * share, 0.8)
            else:
                share /= 2
            yield anchor


def _move(
    scaled: ScaledProx, shape: tuple[int, ...], model: Model, gradient: Floats, pull: Floats, size: float
) -> Model:
    moved = (model.coefs - size * scaled.metric * gradient).reshape(shape)
    return Model(np.atleast_2d(scaled.prox(moved, size)), model.intercepts + size * pull)
