"""What estimators and paths need from a solver."""

import math
import sys
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from fewest._checks import real_number, whole_number
from fewest.problem import Problem, Solution


@dataclass(frozen=True)
class Settings:
    """The caller's limits. `deadline` is a reading of `time.monotonic`."""

    tol: float = 1e-6
    max_iter: int | None = None
    deadline: float = math.inf
    #: Whether the deadline is the solver's own, and not the caller's.
    default_limit: bool = False
    seed: int = 0
    verbose: bool = False
    #: Told the share of the work that is done, or None as a sign of life.
    progress: Callable[[float | None], None] = lambda share: None
    #: Whether other fits are using the other cores.
    crowded: bool = False
    #: Set to end a fit that runs on another thread.
    cancelled: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def read(
        cls, tol: Any, max_iter: Any, time_limit: Any, default_seconds: float = math.inf, **others: Any
    ) -> Settings:
        """From the caller's arguments. The time runs from now."""
        limit = default_seconds if time_limit is None else real_number("time_limit", time_limit)
        max_iter = None if max_iter is None else whole_number("max_iter", max_iter, 1)
        return cls(real_number("tol", tol), max_iter, time.monotonic() + limit, time_limit is None, **others)

    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline or self.cancelled.is_set()

    def pulse(self) -> bool:
        """Give a sign of life from an inner loop, and say whether time is out."""
        self.progress(None)
        return self.out_of_time()

    def quietly(self, **changes: Any) -> Settings:
        """For a fit that is only a step towards the one that the caller asked for."""
        quiet = replace(self, max_iter=None, verbose=False, progress=lambda share: self.progress(None))
        return replace(quiet, **changes)

    def report(self, n_iter: int, objective: float) -> None:
        self.progress(None)
        if self.verbose:
            print(f"iteration {n_iter}: objective {objective:.10g}", file=sys.stderr)

    def exhausted(self, n_iter: int, default: float = math.inf) -> bool:
        """Whether a limit is reached. The solver's `default` stands in for `max_iter`, and warns."""
        if self.max_iter is None and n_iter >= default:
            message = f"The solver stopped at its limit of {n_iter} iterations. Raise max_iter to go on."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            return True
        return n_iter >= (self.max_iter or math.inf) or self.out_of_time()


class Solver(BaseEstimator, ABC):  # type: ignore[misc]
    #: The time that a whole fit, path or selector gets if the caller sets no limit.
    default_seconds = math.inf

    @abstractmethod
    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        """Minimise the objective, from `start` if given, which need not satisfy the constraint."""

    def solve_path(
        self, problem: Problem, strengths: Sequence[Any], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        """Solve at each strength of the problem's penalty. The sparsest model comes first."""
        solutions = []
        for strength in strengths:
            start = self.solve(replace(problem, penalty=problem.penalty.at(strength)), settings, start)
            solutions.append(start)
            settings.progress(len(solutions) / len(strengths))
        return solutions


class PathSolver(Solver):
    """A solver that shares work along a path, for which a single fit is a path of one point."""

    def solve(self, problem: Problem, settings: Settings, start: Solution | None = None) -> Solution:
        return self.solve_path(problem, [problem.penalty.level], settings, start)[0]

    @abstractmethod
    def solve_path(
        self, problem: Problem, strengths: Sequence[Any], settings: Settings, start: Solution | None = None
    ) -> list[Solution]: ...
