"""What the search for one size knows: its open nodes and its best models."""

import heapq
import itertools
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import NOTHING, Indices

# Past this many bytes of open nodes, the search goes depth first.
_MOST_BYTES = 200_000_000

Model = tuple[float, tuple[int, ...]]


class Node(NamedTuple):
    """The models with all the units `chosen`, and the rest from `candidates`. None is under `bound`."""

    bound: float
    chosen: Indices
    candidates: Indices
    #: A start for its relaxation.
    guess: Any = None


class Outcome(NamedTuple):
    """What became of a node. `floor` bounds any part of it that could be neither solved nor ruled out."""

    open: list[Node]
    models: list[Model]
    n_nodes: int
    floor: float = math.inf


class Tree:
    """Models within `share` × their objective + `margin` of the last of the best are not looked for."""

    def __init__(self, size: int, n_units: int, n_best: int, share: float, margin: float) -> None:
        self.size, self.n_best, self.share, self.margin = size, n_best, share, margin
        self.models: list[Model] = []
        #: A bound on every model, from outside the search, and one on the nodes that it had to give up.
        self.known, self._floor = 0.0, math.inf
        self.n_nodes = self._bytes = 0
        self._heap: list[tuple[float, int, Node]] = []
        self._stack: list[Node] = []
        self._clock = itertools.count(0, -1)
        self.push(Node(0.0, NOTHING, np.arange(n_units, dtype=np.int32)))

    @property
    def worst(self) -> float:
        """The objective that a model must beat to be among the best."""
        return self.models[-1][0] if len(self.models) == self.n_best else math.inf

    @property
    def cutoff(self) -> float:
        return (1 - self.share) * self.worst - self.margin

    @property
    def n_open(self) -> int:
        return len(self._heap) + len(self._stack)

    @property
    def is_open(self) -> bool:
        return self._least_open() < self.cutoff and self.known < self.cutoff

    @property
    def lower_bound(self) -> float:
        first = self.models[0][0] if self.models else math.inf
        return max(self.known, min(self._least_open(), self._floor, self.cutoff, first - self.margin))

    @property
    def is_complete(self) -> bool:
        return not self.is_open and self._floor >= self.cutoff

    def push(self, node: Node) -> None:
        if self._bytes > _MOST_BYTES:
            self._stack.append(node)
        else:
            self._bytes += _weight(node)
            # Of equal bounds the latest goes first, which soon leads to whole models.
            heapq.heappush(self._heap, (node.bound, next(self._clock), node))

    def pop(self, most: int) -> list[Node]:
        nodes: list[Node] = []
        while len(nodes) < most and (self._stack or self._heap):
            if self._stack:
                node = self._stack.pop()
            else:
                node = heapq.heappop(self._heap)[2]
                self._bytes -= _weight(node)
            if node.bound < self.cutoff:
                nodes.append(node)
        return nodes

    def absorb(self, outcome: Outcome) -> None:
        self.n_nodes, self._floor = self.n_nodes + outcome.n_nodes, min(self._floor, outcome.floor)
        if outcome.models:
            self.models = sorted(self.models + outcome.models)[: self.n_best]
        for node in outcome.open:
            self.push(node)

    def _least_open(self) -> float:
        return min([self._heap[0][0] if self._heap else math.inf, *(node.bound for node in self._stack)])


class Brancher(ABC):
    """Bounds and splits the nodes of one problem. Units are counted from 0."""

    #: How many nodes go in one round, which may run on threads.
    at_once = 1

    @abstractmethod
    def explore(self, node: Node, tree: Tree, most_nodes: int) -> Outcome:
        """A few milliseconds of work on a node. It does not change the tree."""


def _weight(node: Node) -> int:
    return 500 + node.candidates.nbytes + getattr(node.guess, "nbytes", 0)
