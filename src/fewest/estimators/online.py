"""Learning from one batch of rows after another, in memory that does not grow with them."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.utils.metaestimators import available_if

from fewest._arrays import Array, Floats, Indices
from fewest._checks import flag, real_number
from fewest.designs import Design, as_design
from fewest.designs.base import scaled_view
from fewest.designs.summary import Summary
from fewest.estimators.base import SparseModel, require_counts
from fewest.estimators.condensing import MOST_COLUMNS, summarise
from fewest.estimators.data import Data
from fewest.penalties import Adaptive, Concave, LatentGroup, Penalty
from fewest.problem import Problem, Rows
from fewest.progress import Progress
from fewest.solvers.base import Settings
from fewest.solvers.choice import choose_solver
from fewest.solvers.stochastic import SGD
from fewest.solvers.stochastic.descent import Course
from fewest.structures import Box
from fewest.tables.gaps import fill_gaps, replace_gaps
from fewest.tasks import Task


@dataclass(frozen=True, eq=False)
class Trail:
    """A stochastic fit so far: the rows' weight and number, the columns' moments, and the solver."""

    weight: float
    n_rows: float
    means: Floats
    variances: Floats
    course: Course
    #: Tells whether the penalty and bounds are still those that the course carries slopes for.
    mark: str

    def widened(self, places: Indices, count: int) -> Trail:
        means, variances = np.zeros((2, count))
        means[places], variances[places] = self.means, self.variances
        return Trail(
            self.weight, self.n_rows, means, variances, self.course.widened(places, count), self.mark
        )


def can_go_on(model: Any) -> bool:
    if hasattr(model, "coef_") and not hasattr(model, "_stream"):
        raise AttributeError(
            "partial_fit cannot go on from fit, which keeps nothing of its rows. Give every batch, the first "
            "too, to partial_fit of a new estimator."
        )
    if (
        getattr(model, "k", 0) is None
        and model.loss != "squared"
        and not getattr(model.loss, "quadratic", False)
    ):
        raise AttributeError("partial_fit can choose the size only under the squared loss. Give k.")
    return True


online = available_if(can_go_on)


class OnlineModel(SparseModel):
    _stream: Summary | Trail

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, forgetting: Any, classes: Any = None
    ) -> Self:
        """Nothing changes until the batch is fitted, so one that is refused costs nothing."""
        if (fading := 1 - real_number("forgetting", forgetting)) <= 0:
            raise ValueError(f"forgetting must be below 1, got {forgetting!r}.")
        stream = getattr(self, "_stream", None)
        if stream is None:
            data = Data.read(X, y, sample_weight, offset, estimator=self)
            _require_known_values(data)
        else:
            data, places = Data.read_more(X, y, sample_weight, offset, self._encoding, type(self).__name__)
            stream = (
                stream if len(places) == data.features.count else stream.widened(places, data.features.count)
            )
        if isinstance(data.matrix, LinearOperator):
            raise ValueError("partial_fit needs X's rows, which a LinearOperator does not give.")
        if not data.counts.any():
            return self
        if stream is not None and (data.offset is not None) != self._has_offset:
            raise ValueError("Give an offset with every batch, or with none.")
        with Progress("Fitting", verbose=self.verbose) as progress:
            settings, count = self._settings(progress), int(np.count_nonzero(data.counts))
            choice = self._penalty_for(data, settings) if stream is None else self._penalty_again()
            if not (is_stochastic := self._is_stochastic(stream, data)):
                data = data._replace(counts=data.counts * fading ** (count - np.cumsum(data.counts > 0)))
            rows, levels = self._rows(data, classes)
            if stream is not None and hasattr(self, "task_names_"):
                rows, levels = _in_order(rows, levels, self.task_names_), self.task_names_
            if stream is not None and rows.width != len(np.atleast_2d(self.coef_)):
                raise ValueError(
                    f"y has {rows.width} columns, but had {len(np.atleast_2d(self.coef_))} before."
                )
            if is_stochastic:
                assert not isinstance(stream, Summary)
                stream = self._descend(stream, data, rows, levels, choice, settings, fading)
            else:
                summary = summarise(data, rows)
                stream = (
                    stream.followed_by(summary, fading**count) if isinstance(stream, Summary) else summary
                )
                if (choice[1] or self._has_automatic_ridge) and stream.n_rows > 2:
                    require_counts(np.full(3, stream.weight / 3))
                self._solve(self._task_on(stream, data.encoding, rows, levels, choice, settings), warm=True)
        self._stream = stream
        return self

    def _penalty_again(self) -> tuple[Penalty, bool]:
        """The penalty, with any structure that the first batch gave it."""
        return self._penalty()

    def _is_stochastic(self, stream: Summary | Trail | None, data: Data) -> bool:
        if isinstance(stream, Summary) and not self._loss().quadratic:
            raise ValueError("The earlier batches were kept for the squared loss, so the loss cannot change.")
        if stream is not None:
            return isinstance(stream, Trail)
        asked = self.solver == "sgd" or isinstance(self.solver, SGD)
        return asked or not self._loss().quadratic or data.features.count > MOST_COLUMNS

    def _descend(
        self, trail: Trail | None, data: Data, rows: Rows, levels: Any, choice: tuple[Penalty, bool],
        settings: Settings, fading: float,
    ) -> Trail:  # fmt: skip
        if choice[1] or flag("refit", self.refit):
            raise ValueError(
                f"{'k=None' if choice[1] else 'refit=True'} needs all the rows, which partial_fit keeps "
                "only under the squared "
                f"loss, for up to {MOST_COLUMNS:,} columns."
            )
        if isinstance(choice[0], Adaptive | Concave | LatentGroup):
            raise ValueError(
                f"{type(choice[0]).__name__} takes no stochastic steps, which partial_fit needs here."
            )
        own = as_design(data.matrix, rows.weights, rows.weights, data.features, center=True, scale=False)[0]
        count, added = np.count_nonzero(rows.weights), rows.sample_size
        earlier = 0.0 if trail is None else trail.weight * fading**count
        means, variances = own.center, own.norms
        if trail is not None:
            share, apart = added / (earlier + added), own.center - trail.means
            means = trail.means + share * apart
            variances = (1 - share) * (trail.variances + share * apart * apart) + share * own.norms
        design, columns = self._viewed(own, means, variances), data.encoding.columns
        (penalty, keep), box = self._bind(choice[0], columns, rows.width), Box.parse(self.bounds, columns)
        # A batch may hold one class only, or counts that are all 0, and so have no best intercept.
        null = rows.null_model(
            self._is_centred and not rows.loss.classifies and bool(np.all(rows.y @ rows.weights))
        )
        problem = Problem(
            design, rows, penalty, self._ridge(earlier + added), keep, self._is_centred, null,
            np.zeros((*rows.y.shape[:-1], design.n_features)), box and box.scaled(design.inverse_scale),
        )  # fmt: skip
        solver = choose_solver("sgd" if self.solver == "auto" else self.solver, self._loss(), problem)
        if not isinstance(solver, SGD):
            raise ValueError(
                "partial_fit takes stochastic steps here, so solver must be 'auto' or 'sgd', not "
                f"{self.solver!r}."
            )
        course = (
            Course.start(problem)
            if trail is None
            else _carried(trail.course, self._viewed(own, trail.means, trail.variances), design)
        )
        mark = f"{_measure(problem, box)} {self.ridge} {self.standardize}"
        n_rows = count + (0.0 if trail is None else trail.n_rows * fading**count)
        course = course if trail is None or trail.mark == mark else course.restarted()
        descender = solver.descender(problem, course, settings)
        finished = descender.sweep(n_rows * added / (earlier + added), fading)
        solution = descender.conclude(getattr(self, "n_iter_", 0) + 1, stopped=not finished)
        task = Task(problem, solver, settings, data.encoding, levels, False, False, box, None, rows)
        self._adopt(task, solution, penalty.level)
        return Trail(earlier + added, n_rows, means, variances, course, mark)

    def _viewed(self, design: Design, means: Floats, variances: Floats) -> Design:
        view = scaled_view(
            means, variances, center=self._is_centred, scale=flag("standardize", self.standardize)
        )
        return type(design)(design.matrix, *view)


def _require_known_values(data: Data) -> None:
    """The first batch settles what fills each column's gaps."""
    if data.unfilled is not None and (fills := data.encoding.fills) is not None:
        others = fill_gaps(replace_gaps(data.unfilled, fills + 1), data.counts)[1]
        if (empty := (fills == 0) & (np.abs(others - 1) < 1e-12)).any():
            column = data.features.describe(int(empty.argmax()))
            raise ValueError(
                f"The first batch has only gaps in {column}, so nothing can fill them. Start with more rows."
            )


def _in_order(rows: Rows, names: Array | None, known: Array) -> Rows:
    """With the tasks, if they have names, in the order of the first batch."""
    if names is None:
        return rows
    if sorted(names) != sorted(known):
        raise ValueError(f"y has the columns {names.tolist()}, but had {known.tolist()} before.")
    order = [names.tolist().index(name) for name in known]
    return replace(rows, y=rows.y[order], offset=None if rows.offset is None else rows.offset[order])


def _measure(problem: Problem, box: Box | None) -> str:
    """A few numbers that any change in the penalty or the bounds would change."""
    probe = np.sin(np.arange(1.0, 1 + problem.design.n_features))
    value = problem.penalty.value((probe + problem.null_gradient).T)
    ends = [] if box is None else [np.arctan(end) @ probe for end in (box.lower, box.upper)]
    return " ".join(f"{number:.9g}" for number in (problem.penalty.level or 0, value, *ends))


def _carried(course: Course, old: Design, new: Design) -> Course:
    """A copy that makes the same predictions in the new design's units."""
    course, (before, after) = (
        deepcopy(course),
        (one.inverse_scale + (one.inverse_scale == 0) for one in (old, new)),
    )
    coefs = course.coefs * before
    return replace(
        course, coefs=coefs / after, intercepts=course.intercepts + coefs @ (new.center - old.center)
    )
