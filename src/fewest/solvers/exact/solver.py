"""From the default search's models to a proof, or to the best bound that the time allows."""

import sys
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from fewest._checks import whole_number
from fewest._kernels import count_cores
from fewest.problem import Problem, Solution, Status
from fewest.solvers.base import PathSolver, Settings
from fewest.solvers.exact.likelihoods import Likelihoods
from fewest.solvers.exact.squares import Squares
from fewest.solvers.exact.table import OutOfTimeError, Table, check_table
from fewest.solvers.exact.tree import Brancher, Node, Outcome, Tree
from fewest.solvers.exchange import search_for

_MOST_BEST = 10_000


class Exact(PathSolver):
    """Branch and bound over subsets. With no `time_limit` it stops after 60 seconds, and warns.

    With `n_best` above 1 it finds that many best subsets of each size, which a model holds as `subsets_`.
    """

    default_seconds = 60.0

    def __init__(self, n_best: int = 1) -> None:
        self.n_best = n_best

    def solve_path(
        self, problem: Problem, strengths: Sequence[int], settings: Settings, start: Solution | None = None
    ) -> list[Solution]:
        """Small sizes go first, since they are the soonest proved."""
        if (n_best := whole_number("n_best", self.n_best, 1)) > _MOST_BEST:
            raise ValueError(f"n_best is {n_best:,}, past the limit of {_MOST_BEST:,}.")
        check_table(problem)
        # The proof finds better models too, so the search gets only a part of the time.
        early = (2 * time.monotonic() + settings.deadline) / 3
        solutions = search_for(problem).solve_path(
            problem, strengths, settings.quietly(deadline=early), start
        )
        table = Table(problem)
        trees = [
            _plant(table, *pair, n_best, settings.tol) for pair in zip(strengths, solutions, strict=True)
        ]
        if any(tree.is_open for tree in trees):
            with suppress(OutOfTimeError), ThreadPoolExecutor(count_cores()) as pool:
                quadratic = problem.rows.loss.quadratic
                brancher = (
                    Squares(table, trees[-1].size, settings) if quadratic else Likelihoods(table, settings)
                )
                _Prover(brancher, trees, problem, settings, pool).run()
        if (
            settings.default_limit
            and any(tree.is_open for tree in trees)
            and time.monotonic() >= settings.deadline
        ):
            message = (
                f"The proof stopped at its default limit of {self.default_seconds:g} seconds. The model "
                "is the best found, and the certificate shows the gap. Set time_limit to go on."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return _conclude(problem, table, trees, solutions, settings)


class _Prover:
    """A round takes a few nodes, explores them against the same cutoff and merges the results in order.

    So the search does not depend on the threads' timing.
    """

    def __init__(
        self, brancher: Brancher, trees: list[Tree], problem: Problem, settings: Settings, pool: Any
    ) -> None:
        self.brancher, self.trees, self.settings, self.pool = brancher, trees, settings, pool
        self._floor, self._due = problem.rows.floor, 0.0

    def run(self) -> None:
        # Each size gets a first bound, before any takes the rest of the time.
        for tree in self.trees:
            if self._goes_on(tree):
                self._round(tree)
        for index, tree in enumerate(self.trees):
            first_gap = _gap(tree)
            while self._goes_on(tree):
                self._round(tree)
                self.settings.progress((index + 1 - _gap(tree) / (first_gap or 1.0)) / len(self.trees))
                self._report(tree)
            self._report(tree, last=True)
            for larger in self.trees[index + 1 :] if tree.n_best == 1 else []:
                larger.absorb(Outcome([], tree.models, 0))

    def _goes_on(self, tree: Tree) -> bool:
        return tree.is_open and not self.settings.exhausted(tree.n_nodes)

    def _round(self, tree: Tree) -> None:
        left = (self.settings.max_iter or 1 << 60) - tree.n_nodes
        nodes = tree.pop(min(self.brancher.at_once, left))
        explore = partial(self._explore, tree, max(1, left // max(len(nodes), 1)))
        threaded = len(nodes) > 1 and tree.n_nodes > 100
        for outcome in list(self.pool.map(explore, nodes) if threaded else map(explore, nodes)):
            tree.absorb(outcome)

    def _explore(self, tree: Tree, most_nodes: int, node: Node) -> Outcome:
        return (
            Outcome([node], [], 0)
            if self.settings.out_of_time()
            else self.brancher.explore(node, tree, most_nodes)
        )

    def _report(self, tree: Tree, *, last: bool = False) -> None:
        if self.settings.verbose and tree.models and (last or time.monotonic() >= self._due):
            self._due, objective = time.monotonic() + 1.0, tree.models[0][0] + self._floor
            print(
                f"k = {tree.size}, {tree.n_nodes:,} nodes: objective {objective:.10g}, "
                f"lower bound {objective - _gap(tree):.10g}, gap {_gap(tree):.3g}",
                file=sys.stderr,
            )


def _gap(tree: Tree) -> float:
    return max(tree.models[0][0] - tree.lower_bound, 0.0) if tree.models else 0.0


def _plant(table: Table, k: int, solution: Solution, n_best: int, tol: float) -> Tree:
    problem = table.space.problem
    share = 1e-13 if problem.rows.loss.quadratic else max(min(1e-10, 0.1 * tol), 1e-13)
    margin = share * problem.null.objective + problem.null.resolution
    tree = Tree(min(k, table.n_units), table.n_units, n_best, 0.5 * min(tol, 1.0), margin)
    tree.known = solution.certificate.lower_bound - problem.rows.floor
    # A list of the best starts empty, so that the search meets each of them once.
    if n_best == 1 or tree.size == 0:
        tree.n_best, tree.models = (
            1,
            [(solution.certificate.objective - problem.rows.floor, table.units_of(solution))],
        )
    if tree.size == 0:
        tree.pop(1)
    return tree


def _conclude(
    problem: Problem, table: Table, trees: list[Tree], solutions: list[Solution], settings: Settings
) -> list[Solution]:
    results: list[Solution] = []
    best: tuple[float, Solution] | None = None
    for index, (tree, first) in enumerate(zip(trees, solutions, strict=True)):
        own, known = table.units_of(first), (first.certificate.objective - problem.rows.floor, first)
        fits = {own: known}
        for value, units in tree.models:
            if units != own or value < known[0] - tree.margin:
                fits[units] = table.fit(units, first)
        # A model with places to spare is no rival of the full ones that beat it.
        least = min(value for value, _ in fits.values())
        ranked = [fit for units, fit in fits.items() if len(units) == tree.size or fit[0] == least]
        ranked.sort(key=lambda pair: pair[0])
        best = min([ranked[0], *([best] if best else [])], key=lambda pair: pair[0])
        # No model of this size beats the best of a larger one.
        bound = max(larger.lower_bound for larger in trees[index:]) if tree.size else tree.known
        status: Status = "stopped" if tree.is_open else "unproved"
        certificate = problem.certify(best[0], bound, settings.tol, status)
        if tree.is_open or (tree.n_best > 1 and not tree.is_complete):
            certificate = replace(certificate, status=status)
        subsets: tuple[Solution, ...] = ()
        if tree.n_best > 1:
            subsets = tuple(
                replace(one, certificate=problem.certify(value, bound, settings.tol, status))
                for value, one in ranked[: tree.n_best]
            )
        results.append(
            replace(best[1], certificate=certificate, n_iter=max(tree.n_nodes, 1), subsets=subsets)
        )
    return results
