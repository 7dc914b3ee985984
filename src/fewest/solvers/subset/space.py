"""The units that a search chooses among, and how much it may spend on them."""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.designs.base import Design, triangle_ends
from fewest.penalties import TopK
from fewest.problem import Problem
from fewest.solvers.newton import Normalized
from fewest.structures import Groups

#: From this many rows on, refitting a candidate costs more than refining the model that proposes it.
MANY_ROWS = 1000


class Space(Normalized):
    """A subset problem. Its units are its groups, or without groups its features.

    The intercept and the kept features are *fixed*: they are in every model, and fill none of its places.
    """

    def __init__(self, problem: Problem, effort: float = 1.0) -> None:
        super().__init__(problem)
        self.effort = effort
        if not isinstance(problem.penalty, TopK):
            raise ValueError(f"This solver needs the penalty TopK, got {type(problem.penalty).__name__}.")
        self.penalty = problem.penalty
        #: The rows that effort is budgeted for. Weights count, so that they give the search of repeated rows.
        self.n_rows = max(problem.rows.sample_size, problem.rows.count / 10)
        self.groups: Groups | None = problem.penalty.groups
        self.n_fixed = problem.fit_intercept + len(problem.keep)
        norms = self.design.norms
        self.usable = (norms if self.groups is None else self.groups.sums(norms)) > 0
        if self.groups is None:
            self.usable[problem.keep] = False
        self.n_usable = int(np.count_nonzero(self.usable))
        self._blocks: Floats | None = None
        self.vectors_at_once = max(
            1, self.design.allowance // max(self.design.n_rows, self.design.n_features)
        )

    def units_of(self, features: Indices) -> Indices:
        """The usable units that hold these features."""
        marks = np.zeros(self.design.n_features)
        marks[features] = 1.0
        return np.flatnonzero(((marks if self.groups is None else self.groups.sums(marks)) > 0) & self.usable)

    def block_grams(self, piece: Design, first: int, last: int) -> Floats:
        """A copy of the Gram blocks of the groups from `first` to `last`, whose columns are `piece`."""
        assert self.groups is not None
        if self._blocks is None:
            self._block_starts = triangle_ends(self.groups.starts)
            self._blocks = np.full(self._block_starts[-1], np.nan)
        blocks = self._blocks[self._block_starts[first] : self._block_starts[last]]
        if np.isnan(blocks).any():
            starts = self.groups.starts[first : last + 1]
            blocks[:] = piece.block_grams(
                np.arange(piece.n_features), starts - starts[0], self.problem.rows.weights[None]
            )
        return blocks.copy()

    def shortlist_length(self, size: int) -> int:
        """How many outside units to work on."""
        n_features, rows = self.design.n_features, self.problem.rows
        # The Gram matrix of this many columns costs about one pass over X.
        columns = max(40.0, 1.5 * math.sqrt(min(n_features, 40_000)))
        if rows.loss.quadratic and self.groups is None:
            # With few rows a larger one still costs less than the interpreter's time for a round.
            columns = max(columns, math.sqrt(1.5e6 / max(self.n_rows, 50)))
        units = max(2 * size, 8, columns * len(self.usable) / n_features)
        return int(units * math.sqrt(max(self.effort, 1.0)))

    def is_narrow(self, size: int) -> bool:
        """Whether one working set may as well hold every unit."""
        return self.n_usable <= 2 * self.shortlist_length(size)
