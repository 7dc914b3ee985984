"""Information criteria."""

import math
from collections.abc import Sequence

import numpy as np

from fewest._arrays import Floats
from fewest.freedom import Freedom, count_freedom
from fewest.penalties import TopK
from fewest.penalties.own import Own
from fewest.penalties.patterns import Patterned
from fewest.penalties.separable import Separable
from fewest.problem import Problem, Solution
from fewest.solvers.spans import span_of, structure_of

CRITERIA = ("aic", "bic", "ebic")


def prices(name: str, sample_size: float, candidates: int) -> tuple[float, float]:
    """What a criterion charges for a degree of freedom, and for each choice among the candidates."""
    per_choice = 2 * math.log(max(candidates, 1)) if name == "ebic" else 0.0
    return 2.0 if name == "aic" else math.log(sample_size), per_choice


def n_choices(problem: Problem) -> int:
    """How many features or groups a model is chosen from. Constant columns do not count."""
    penalty, norms = problem.penalty, problem.design.norms
    if isinstance(penalty, TopK):
        return penalty.count(norms)
    if isinstance(penalty, Separable):
        return int(np.count_nonzero(penalty.terms.sums(norms) * penalty.terms.inverse_weights))
    if isinstance(penalty, Patterned):
        return penalty.most
    count, norm = int(np.count_nonzero(np.delete(norms, problem.keep))), structure_of(problem)
    return min(count, int(np.count_nonzero(norm.weights))) if norm is not None else count


def largest_size(problem: Problem) -> int:
    """The largest size that a criterion may choose: n / log n, with a degree of freedom left over."""
    n = problem.rows.effective_size
    if n <= 2:
        return 0
    # However large the weights, more features than rows add nothing.
    most = min(int(n) - 2 - len(problem.keep), problem.rows.count, n_choices(problem))
    return max(0, min(int(n / math.log(n)), most))


def model_sizes(problem: Problem, solution: Solution) -> tuple[int, int]:
    """How many features the penalty let in, and how many features or groups it chose."""
    penalty, features = problem.penalty, solution.features
    if (norm := structure_of(problem)) is not None:
        size = norm.count(norm.lift(problem.by_feature(solution)))
        return len(features) - len(norm.free or ()) if norm.absolute else size, size
    if isinstance(penalty, Patterned):
        size = penalty.count(problem.by_feature(solution)) - penalty.least
        return len(span_of(problem, solution)) - len(problem.keep) - penalty.least, size
    if isinstance(penalty, Own):
        size = max(round(count_freedom(problem, solution) / problem.rows.width) - len(problem.keep), 0)
        return size, size
    marks = np.zeros(problem.design.n_features)
    marks[features] = 1.0
    if isinstance(penalty, TopK):
        marks[problem.keep] = 0.0
        return int(marks.sum()), penalty.count(marks)
    counts = penalty.terms.sums(marks) * (penalty.terms.weights > 0)
    return int(counts.sum()), int(np.count_nonzero(counts))


class Criterion:
    """The deviance, plus a price for each degree of freedom, and for each feature or group chosen."""

    def __init__(self, problem: Problem, name: str) -> None:
        self.problem, rows = problem, problem.rows
        self.per_freedom, self.per_choice = prices(name, rows.effective_size, n_choices(problem))
        #: The deviance of an exact fit.
        self.perfect = rows.loss.deviance(100 * problem.null.resolution, rows.effective_size, rows.width)
        # Where there are features enough to fit noise exactly, only small models may be chosen.
        wide = 2 * np.count_nonzero(problem.design.norms) > min(rows.effective_size, problem.rows.count)
        self._largest = largest_size(problem) if wide else math.inf

    def of_subset(self, solution: Solution) -> float:
        """For a model with no shrinkage, whose objective is its loss and its ridge."""
        problem = self.problem
        ridge = 0.5 * float(np.vdot(problem.ridge * solution.coefs, solution.coefs))
        loss = solution.certificate.objective - problem.rows.floor - ridge
        if (size := self._allowed_size(solution)) is None:
            return math.inf
        return self._value(loss, count_freedom(problem, solution), size)

    def of_path(self, alphas: Sequence[float], solutions: Sequence[Solution]) -> Floats:
        """For penalised models."""
        values = np.full(len(solutions), np.inf)
        sizes = enumerate(map(self._allowed_size, solutions))
        allowed = {index: size for index, size in sizes if size is not None}
        freedom = Freedom(self.problem, [solutions[index] for index in allowed])
        for index, size in allowed.items():
            solution = solutions[index]
            values[index] = self._value(
                self.problem.loss_of(solution), freedom.of(alphas[index], solution), size
            )
        return values

    def _allowed_size(self, solution: Solution) -> int | None:
        """How many choices the model made, or None if it is too large to be judged."""
        n_features, size = model_sizes(self.problem, solution)
        # Large groups could fit noise exactly with few choices.
        few_features = n_features == size or 2 * n_features <= self.problem.rows.effective_size
        return size if size <= self._largest and few_features else None

    def _value(self, loss: float, freedom: float, size: int) -> float:
        rows = self.problem.rows
        deviance = max(rows.loss.deviance(loss, rows.effective_size, rows.width), self.perfect)
        return deviance + freedom * self.per_freedom + size * self.per_choice
