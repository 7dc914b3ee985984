"""The graphical lasso along a path: split into components, solve each, and put them together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array, Floats, Indices, row_indices
from fewest.covariance.ascent import Ascent, Part, floor, isolated
from fewest.covariance.components import bundles, entry_strengths, find_components
from fewest.covariance.correlations import Stored
from fewest.covariance.problem import Estimate, GraphProblem, NoSolutionError, Radii
from fewest.covariance.unpenalised import invert
from fewest.problem import Status
from fewest.solvers.base import Settings


class GraphSolver:
    """Each call goes on from the last, so α must fall from one to the next."""

    def __init__(self, problem: GraphProblem) -> None:
        self.problem = problem
        self._last: tuple[float, Estimate] | None = None
        #: The last α's sets of variables, with their W.
        self._fitted: list[tuple[Indices, Array]] = []

    def solve(self, alphas: Sequence[float], settings: Settings, *, goes_on: bool = True) -> list[Estimate]:
        """Without `goes_on` there is no next call, and the last W need not be kept."""
        all_labels, peaks = find_components(self.problem, alphas, settings)
        estimates: list[Estimate] = []
        for alpha, labels in zip(alphas, all_labels, strict=True):
            if self._last is not None and settings.out_of_time():
                estimates.append(self._reuse(self._last[1], alpha, float(peaks.max()), settings))
                continue
            keep = goes_on or len(estimates) < len(alphas) - 1
            estimates.append(self._solve_at(alpha, labels, peaks, settings, keep=keep))
            self._last = alpha, estimates[-1]
            settings.progress(len(estimates) / len(alphas))
        return estimates

    def entries(self, settings: Settings) -> tuple[float, float]:
        """The α at which the first edge comes in, and about that at which a typical variable's best does."""
        correlations, radii = self.problem.correlations, self.problem.radii
        if np.count_nonzero(radii.weights == 0) > np.count_nonzero(radii.weights.diagonal() == 0):
            # The free edges already explain a part of the other correlations.
            only_free = Radii(radii.factors, np.where(radii.weights > 0, np.inf, 0.0), on_diagonal=False)
            fit = GraphSolver(replace(self.problem, radii=only_free)).solve(
                [1.0], settings.quietly(tol=1e-12)
            )[0]
            left = correlations.rows(0, correlations.size) - np.linalg.inv(fit.precision.toarray())
            top, usual = entry_strengths(Stored(left, from_data=False), radii, settings)
            return 1.001 * top, usual
        return entry_strengths(correlations, radii, settings)

    def _solve_at(
        self, alpha: float, labels: Indices, peaks: Floats, settings: Settings, *, keep: bool
    ) -> Estimate:
        problem, alone = self.problem, np.flatnonzero(np.bincount(labels)[labels] == 1)
        parts = [(alone, isolated(problem.radii.variances(alpha)[alone]))] if len(alone) else []
        fitted = []
        for members in bundles(labels):
            correlations, radii, own = (
                problem.correlations.among(members),
                problem.radii.among(members),
                labels[members],
            )
            if isinstance(correlations, Stored) and (own != own[0]).any():
                # Between components the answer is 0, and this makes it exactly so.
                correlations = correlations.blocks(own)
            ascent = Ascent(correlations, radii, alpha, alpha / float(peaks[members].max()), settings)
            try:
                if alpha == 0 and isinstance(correlations, Stored) and radii.weights.max(initial=0) < np.inf:
                    parts.append((members, invert(correlations.matrix)))
                    continue
                parts.append((members, ascent.solve(*self._inherit(members, alpha))))
            except NoSolutionError as error:
                raise NoSolutionError(members[error.members], alpha) from None
            fitted += [(members, ascent.fitted)] if keep and not parts[-1][1].stopped else []
        self._fitted = fitted
        return self._assemble(parts, settings)

    def _inherit(self, members: Indices, alpha: float) -> tuple[Any, ...]:
        """The last α's W and Θ for some variables, and the share of that W in a start for this α."""
        if self._last is None or self._last[1].certificate.status == "stopped":
            return ()
        (previous, estimate), earlier = self._last, None
        for others, fitted in self._fitted:
            _, here, there = np.intersect1d(members, others, assume_unique=True, return_indices=True)
            if len(here) == len(members) == len(others):
                earlier = fitted
            elif len(here):
                if earlier is None:
                    earlier = np.eye(len(members), dtype=fitted.dtype)
                for place, row in zip(here.tolist(), there.tolist(), strict=True):
                    earlier[place, here] = fitted[row, there]
        if earlier is None:
            return ()
        whole = len(members) == self.problem.size
        return (
            earlier,
            alpha / previous,
            estimate.precision if whole else estimate.precision[members][:, members],
        )

    def _assemble(self, parts: list[tuple[Indices, Part]], settings: Settings) -> Estimate:
        size, precision = self.problem.size, parts[0][1].precision
        if len(parts) > 1:
            lengths = np.zeros(size + 1, np.intp)
            for members, part in parts:
                lengths[members + 1] = np.diff(part.precision.indptr)
            order = np.concatenate([members[row_indices(part.precision)] for members, part in parts]).argsort(
                kind="stable"
            )
            columns = np.concatenate([members[part.precision.indices] for members, part in parts])[order]
            values = np.concatenate([part.precision.data for _, part in parts])[order]
            precision = sparse.csr_array((values, columns, lengths.cumsum()), shape=(size, size))
        _, determinants, traces, objectives, gaps, n_iters, stops = zip(
            *(part for _, part in parts), strict=True
        )
        status: Status = "stopped" if any(stops) else "unproved"
        certificate = self.problem.certify(sum(objectives), sum(gaps), settings.tol, status)
        determinant = sum(determinants)
        return Estimate(
            precision,
            np.zeros((size, 0)),
            determinant,
            sum(traces) - determinant,
            certificate,
            max(1, *n_iters),
        )

    def _reuse(self, estimate: Estimate, alpha: float, peak: float, settings: Settings) -> Estimate:
        """The last model, for an α that there is no time to solve."""
        objective = estimate.loss + self.problem.radii.cost(alpha, estimate.precision)
        gap = objective - floor(self.problem.correlations, min(1.0, alpha / peak) if peak else 1.0)
        return replace(estimate, certificate=self.problem.certify(objective, gap, settings.tol, "stopped"))
