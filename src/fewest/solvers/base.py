"""What estimators and paths need from a solver."""

import math
import sys
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from fewest.penalties import Penalty
from fewest.problem import Problem, Solution


@dataclass(frozen=True)
class Settings:
    """The caller's limits. `deadline` is a reading of `time.monotonic`."""

    tol: float = 1e-6
    max_iter: int | None = None
    deadline: float = math.inf
    seed: int = 0
    verbose: bool = False

    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def report(self, n_iter: int, objective: float) -> None:
        if self.verbose:
            print(f"iteration {n_iter}: objective {objective:.10g}", file=sys.stderr)

    def exhausted(self, n_iter: int, default: float = math.inf) -> bool:
        """Whether a limit is reached. The solver's `default` stands in for `max_iter`, and warns."""
        if self.max_iter is None and n_iter >= default:
            message = f"The solver stopped at its limit of {n_iter} iterations. Raise max_iter to go on."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            return True
        return n_iter == self.max_iter or self.out_of_time()


class Solver(BaseEstimator, ABC):  # type: ignore[misc]
    @abstractmethod
    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        """Minimise the objective, from `start` if given, which need not satisfy the constraint."""

    def solve_path(
        self,
        problem: Problem,
        penalties: Sequence[Penalty],
        settings: Settings,
        start: Solution | None = None,
    ) -> list[Solution]:
        """Solve for each penalty in turn. They differ in strength alone, and come strongest first."""
        solutions = []
        for penalty in penalties:
            start = self.solve(replace(problem, penalty=penalty), settings, start)
            solutions.append(start)
        return solutions
