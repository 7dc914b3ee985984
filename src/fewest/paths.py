"""Fits at many strengths of one penalty, and the choice of a subset's size among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewest._arrays import Array, Floats
from fewest.penalties import TopK
from fewest.problem import Certificate, Problem, Solution
from fewest.solvers.base import Settings, Solver

# Larger sizes are given up once the criterion exceeds its best by the price of this many features.
_HOPELESS = 5


@dataclass(frozen=True, eq=False)
class Path:
    """One model for each point of `grid`, which holds values of the penalty's argument `strength`.

    Row i of `coefs`, a SciPy sparse array, is the flattened `coef_` at `grid[i]`.
    """

    grid: Array
    coefs: Any
    intercepts: Floats
    certificates: list[Certificate]
    strength: str
    feature_names: Sequence[str] | None

    def plot(self, axes: Any = None) -> Any:
        """Draw each coefficient against the grid with Matplotlib, and return the axes."""
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need Matplotlib: pip install matplotlib") from error
        if axes is None:
            axes = pyplot.subplots(layout="constrained")[1]
        order, used = np.argsort(self.grid), np.unique(self.coefs.indices)
        coefs = self.coefs[:, used].toarray()[order]
        # The features that stay longest get a colour and a name.
        ranking = np.argsort(-np.count_nonzero(coefs, axis=0), kind="stable")
        named, others = ranking[:10], ranking[10:]
        axes.plot(self.grid[order], coefs[:, others], color="0.8", linewidth=1)
        lines = axes.plot(self.grid[order], coefs[:, named], marker=".")
        names = [f"x{j}" if self.feature_names is None else self.feature_names[j] for j in used[named]]
        legend = axes.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5))
        for text in legend.get_texts():
            text.set_parse_math(False)
        axes.set(xlabel=self.strength, ylabel="coefficient")
        if self.grid.dtype.kind == "i":
            axes.locator_params(axis="x", integer=True)
        elif self.grid.min() > 0:
            axes.set_xscale("log")
        return axes


def largest_size(problem: Problem) -> int:
    """The largest size that a criterion may choose: n / log n, with a degree of freedom left over."""
    n = problem.rows.effective_size
    if n <= 2:
        return 0
    # However large the weights, more features than rows add nothing.
    most = min(int(n) - 2 - len(problem.keep), problem.design.n_rows, _n_choices(problem))
    return max(0, min(int(n / math.log(n)), most))


def choose_size(problem: Problem, solver: Solver, settings: Settings) -> tuple[int, Solution]:
    """The size of least extended BIC, with γ = 1, and its model.

    The criterion is the deviance, plus log n for each coefficient and 2 log p for each choice among p.
    """
    rows, cap = problem.rows, largest_size(problem)
    per_coefficient, per_choice = math.log(rows.effective_size), 2 * math.log(max(_n_choices(problem), 1))
    perfect = rows.loss.deviance(100 * problem.null.resolution, rows.effective_size)
    solutions: list[Solution] = []
    criteria: list[float] = []
    while len(solutions) <= cap:
        # Sizes in one stage share their passes over X. Stages grow while the criterion is still falling.
        falling = not criteria or min(criteria[-2:]) == min(criteria)
        last = max(10, 3 * len(solutions) // 2) if falling else len(solutions) + 5
        sizes = range(len(solutions), min(cap, last) + 1)
        start = solutions[-1] if solutions else None
        solutions += solver.solve_path(problem, [problem.penalty.at(k) for k in sizes], settings, start)
        for size in sizes:
            solution = solutions[size]
            loss = solution.certificate.objective - 0.5 * (problem.ridge * solution.coefs) @ solution.coefs
            n_coefs = np.isin(solution.features, problem.keep, invert=True).sum()
            price = n_coefs * per_coefficient + size * per_choice
            # Large groups could fit noise exactly with few choices.
            allowed = n_coefs == size or 2 * n_coefs <= rows.effective_size
            deviance = max(rows.loss.deviance(float(loss), rows.effective_size), perfect)
            criteria.append(deviance + price if allowed else math.inf)
        hopeless = criteria[-1] > min(criteria) + _HOPELESS * (per_coefficient + per_choice)
        if hopeless or perfect + price >= min(criteria) or settings.out_of_time():
            break
    best = int(np.argmin(criteria))
    solution = solutions[best]
    if settings.out_of_time():
        solution = replace(solution, certificate=replace(solution.certificate, status="stopped"))
    return best, solution


def _n_choices(problem: Problem) -> int:
    """How many features or groups a subset is chosen from. Constant columns do not count."""
    assert isinstance(problem.penalty, TopK)
    return problem.penalty.count(problem.design.norms)
