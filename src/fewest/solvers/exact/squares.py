"""Least squares for the compiled search: a small copy of the table, its Gram matrix, and the buffers."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest.solvers.base import Settings
from fewest.solvers.exact import diving, schur
from fewest.solvers.exact.table import DEPENDENT, OutOfTimeError, Table
from fewest.solvers.exact.tree import Brancher, Node, Outcome, Tree

# The share by which the Gram matrix's diagonal is lowered.
_SHIFT = 1e-13
# With no eigenvalue under this, that moves no objective by more than 1e-6 of itself.
_CLEAR = 1e-7
# The perspective bound is not worth its cost with less than this to move into the ridge.
_USEFUL_RIDGE = 5e-3
# Rows of the factor beyond a model's own, for the tail or the relaxation.
_SPARE_ROWS = 320
# The arithmetic of one dive, at about a nanosecond each.
_BUDGET = 3_000_000


class Squares(Brancher):
    at_once = 32

    def __init__(self, table: Table, largest: int, settings: Settings) -> None:
        self.starts, self._local, n_fixed = table.starts, threading.local(), table.n_fixed
        whole, ridge = _compress(table, settings), table.ridge[n_fixed:]
        if n_fixed:
            # The fixed columns' ridge becomes rows of data, and the rest lose their part along those columns.
            whole = np.hstack([whole, np.eye(len(whole), n_fixed) * np.sqrt(table.ridge[:n_fixed])])
            _, lengths, directions = np.linalg.svd(whole[:n_fixed], full_matrices=False)
            directions, whole = directions[lengths > DEPENDENT], whole[n_fixed:]
            for _ in range(2):
                whole -= (whole @ directions.T) @ directions
        gram = np.empty((len(whole),) * 2)
        for rows in _ranges(len(whole), whole.size, settings):
            np.matmul(whole[rows], whole.T, out=gram[rows])
        movable = ridge * (1 - 1e-9) + _least_eigenvalue(gram[:-1, :-1], whole.shape[1]) - 3 * _SHIFT
        self.relaxes = bool(movable.min() > 1e-9 and np.median(movable) > _USEFUL_RIDGE)
        # In these units the relaxation's ridge is 1 on every column.
        scales, ridge = (
            np.append(movable**-0.5 if self.relaxes else 1 + 0 * ridge, 1.0),
            np.append(ridge, 0.0),
        )
        sizes = np.append(np.ones(len(movable)), gram[-1, -1])
        np.fill_diagonal(gram, (gram.diagonal() + ridge) * (1 - 1e-15) - _SHIFT * sizes)
        for rows in _ranges(len(whole), 50 * len(whole), settings) if self.relaxes else ():
            gram[rows] *= scales * scales[rows, None]
        self.gram, self.columns = gram, np.ascontiguousarray(whole * scales[:, None])
        self.facts = facts = np.empty((schur.N_FACTS, len(gram)))
        facts[schur.DIAGONAL], facts[schur.TARGET] = gram.diagonal(), gram[-1]
        facts[schur.RIDGE_ROOT] = np.sqrt(ridge) * scales
        facts[schur.NEGLIGIBLE], facts[schur.DOUBTFUL] = (DEPENDENT * scales) ** 2, 1e-9 * scales**2
        self._largest, self._singles = largest, len(self.starts) == len(gram)

    def explore(self, node: Node, tree: Tree, most_nodes: int) -> Outcome:
        units, scores, levels, bounds, *rest = self._buffers()
        depth, count = len(node.chosen), len(node.chosen) + len(node.candidates)
        units[0, :depth], units[0, depth:count], levels[:, 0] = node.chosen, node.candidates, 0
        levels[diving.COUNT, 0], levels[diving.HEADS, 0], bounds[0] = count, 1, 2 * node.bound
        # Dives start short, so that the threads soon have work and a small problem is soon done.
        budget = min(_BUDGET, 100_000 + 2000 * tree.n_nodes)
        ledger = np.array(
            [tree.size, depth, budget, most_nodes, self.relaxes, self._singles, 0, 0], dtype=np.intp
        )
        best, found = np.full(tree.n_best, np.inf), np.full((tree.n_best, tree.size), -2, dtype=np.intp)
        best[: len(tree.models)] = [2 * value for value, _ in tree.models]
        # What a dive does must not depend on which thread had the last one.
        rest[1][:] = 0.0
        deepest = diving.dive(
            self.gram,
            self.columns,
            self.facts,
            self.starts,
            ledger,
            np.array([1 - tree.share, 2 * tree.margin]),
            best,
            found,
            units,
            scores,
            levels,
            bounds,
            *rest,
        )
        chosen, counts, firsts, heads = levels[: diving.HEADS + 1]
        nodes = []
        for level in range(depth, deepest + 1):
            left, n_heads = slice(firsts[level], counts[level]), heads[level] - firsts[level]
            node = Node(bounds[level] / 2, chosen[1 : level + 1].copy(), units[level, left].astype(np.int32))
            # The threads need many nodes, but splitting one forgoes the relaxation's next try at it.
            if tree.n_open < self.at_once and n_heads > 1 and (tree.size - level <= 3 or not self.relaxes):
                order = node.candidates[np.argsort(-scores[level, left], kind="stable")]
                for place in range(n_split := min(n_heads - 1, self.at_once // 2)):
                    nodes.append(Node(node.bound, np.append(node.chosen, order[place]), order[place + 1 :]))
                node = node._replace(candidates=order[n_split:])
            nodes += [node] if n_heads > 0 else []
        new = np.flatnonzero(found[:, 0] > -2)
        models = [(float(best[i]) / 2, tuple(sorted(found[i][found[i] >= 0].tolist()))) for i in new]
        return Outcome(nodes, models, int(ledger[diving.N_NODES]))

    def _buffers(self) -> tuple[Any, ...]:
        if not hasattr(self._local, "buffers"):
            width, depth, n_units = len(self.gram) + 1, self._largest + 1, len(self.starts) - 1
            own = int(np.sort(np.diff(self.starts))[-self._largest :].sum()) + 1
            n_rows = own + min(width, _SPARE_ROWS)
            self._local.buffers = (
                np.empty((depth, n_units), np.intp),
                np.zeros((depth, n_units)),
                np.zeros((diving.N_LEVELS, depth), np.intp),
                np.empty(depth),
                np.empty((own, width)),
                np.empty(width),
                np.empty((schur.N_INDICES, width), np.intp),
                np.empty((n_rows, width)),
                np.empty((schur.N_LINES, width)),
                np.empty((n_rows + 1, self.columns.shape[1] + n_rows + 1)),
            )
        buffers: tuple[Any, ...] = self._local.buffers
        return buffers


def _compress(table: Table, settings: Settings) -> Floats:
    """The weighted columns and then y, as rows. A tall table gives way to its triangular factor."""
    width, roots = len(table.columns) + 1, np.sqrt(table.rows.weights)
    response = table.rows.y - table.rows.shifted(np.zeros(len(roots)))
    if len(roots) <= max(2 * width, 200) or width > 1200:
        return np.asarray(np.vstack([table.columns, response]) * roots)

    def blocks(cost: int) -> Iterator[Floats]:
        for rows in _ranges(len(roots), max(cost * width * width, 1000 * width), settings, least=2 * width):
            block = np.vstack([table.columns[:, rows], response[rows]])
            block *= roots[rows]
            yield block

    # The Gram matrix's factor is several times quicker, and serves if no column is near the others' span.
    gram = reduce(np.add, (block @ block.T for block in blocks(1)))
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(gram - np.diag(_CLEAR * gram.diagonal()))
        return np.asarray(np.linalg.cholesky(gram - np.diag(0.2 * _SHIFT * gram.diagonal())), np.float64)
    triangle = np.empty((width, 0))
    for block in blocks(10):
        triangle = np.transpose(np.linalg.qr(np.hstack([triangle, block]).T, "r"))
    return triangle


def _ranges(length: int, cost: int, settings: Settings, least: int = 16) -> Iterator[slice]:
    """Slices that each take a moment, at this arithmetic for an item."""
    step = max(least, 2_000_000_000 // cost)
    for start in range(0, length, step):
        if settings.pulse():
            raise OutOfTimeError
        yield slice(start, start + step)


def _least_eigenvalue(gram: Floats, n_rows: int) -> float:
    """Rounded down, or 0 if it would take long."""
    if len(gram) > min(n_rows, 1500):
        return 0.0
    return max(float(np.linalg.eigvalsh(gram)[0]) - 1e-13 * len(gram), 0.0)
