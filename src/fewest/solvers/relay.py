"""The default for a caller's own penalty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fewest.problem import Problem, Solution
from fewest.solvers.base import PathSolver, Settings
from fewest.solvers.fista import FISTA
from fewest.solvers.restricted import LARGEST_HESSIAN
from fewest.solvers.structured import ADMM

_FIRST_STEPS = 150
_SECOND_STEPS = 3000


class Relay(PathSolver):
    """Proximal gradient, which is safe under any penalty, with help from ADMM where ill conditioning slows
    it.

    ADMM's model is kept only if its objective is lower.
    """

    def solve_path(
        self, problem: Problem, strengths: Sequence[Any], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        if (
            settings.max_iter is not None
            or problem.null_gradient.size > LARGEST_HESSIAN
            or not problem.design.stored
        ):
            return FISTA().solve_path(problem, strengths, settings, start)
        solutions, helped = [], False
        for strength in strengths:
            own = replace(problem, penalty=problem.penalty.at(strength))
            start = FISTA().solve(own, replace(settings, max_iter=3 if helped else _FIRST_STEPS), start)
            if start.certificate.status == "stopped" and not settings.out_of_time():
                rival = ADMM().solve(own, replace(settings, max_iter=_SECOND_STEPS), start)
                better = (
                    rival.certificate.objective
                    <= start.certificate.objective + 1e-12 * problem.null.objective
                )
                helped, start = better and rival.certificate.status != "stopped", rival if better else start
                start = start if helped else FISTA().solve(own, settings, start)
            solutions.append(start)
            settings.progress(len(solutions) / len(strengths))
        return solutions
