"""One component's graphical lasso, by block ascent on its dual."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fewest._arrays import Array, Floats
from fewest._memory import require_memory
from fewest.covariance.bounds import bound_by_factor, gap_by_residual
from fewest.covariance.correlations import Correlations
from fewest.covariance.determinants import sparse_log_determinant
from fewest.covariance.problem import NoSolutionError, Radii
from fewest.covariance.rows import IndefiniteError, Rows
from fewest.covariance.sweeps import shrink
from fewest.solvers.base import Settings

_MOST_SWEEPS, _JAMMED = 5000, 300
# A row's lasso is solved to this share of a row's expected change.
_FORCING, _CAREFUL = 1e-2, 1e-9
# Moves that are longer by this share save up to half of the sweeps.
_OVERSHOOT = 0.4
# A start stays this far inside the box, where rounding cannot take it out.
_INSIDE = 0.999
# An eigenvalue of W under this counts as 0.
SINGULAR = 1e-11
# A fit that has spent less arithmetic than this goes on past its tolerance, to settle the entries.
_CHEAP = 3e5


class Part(NamedTuple):
    """A component's Θ, with its objective's terms."""

    precision: Any
    log_determinant: float
    trace: float
    objective: float
    gap: float
    n_iter: int = 0
    stopped: bool = False


class Ascent:
    """`share` is the largest t for which (1 − t) S + t I is in the box."""

    def __init__(
        self, correlations: Correlations, radii: Radii, alpha: float, share: float, settings: Settings
    ) -> None:
        self.correlations, self.radii, self.alpha, self.share = correlations, radii, alpha, share
        self.settings, self.size, self.n_sweeps = settings, correlations.size, 0
        self.fitted: Array

    def solve(self, earlier: Array | None = None, share: float = 0.0, guess: Any = None) -> Part:
        """Start from (1 − share) S + share · `earlier`, which is overwritten, and the lassos of `guess`."""
        # Sweeps wait for memory, so single precision halves their time where it is exact enough.
        single = self.share > 1e-3 and (
            not self.correlations.held or (self.size > 250 and self.settings.tol > 3e-7)
        )
        kind = np.float32 if single else np.float64
        require_memory(
            (8 if single else 24) * self.size**2,
            f"A graph that joins {self.size:,} variables",
            "A larger alpha splits it.",
        )
        self.fitted = (
            np.empty((self.size,) * 2, kind) if earlier is None else earlier.astype(kind, copy=False)
        )
        # The quick way trusts that W is positive definite and that inexact rows keep it so.
        if self.share > SINGULAR or not self.correlations.held:
            if not (near := earlier is None and self._shrink()):
                self._mix(None if earlier is None else share)
            with suppress(IndefiniteError):
                first = 0.01 if near or earlier is not None else 1.0
                return self._run(self._rows(guess), first, careful=False)
        if self.correlations.held:
            self.fitted = np.empty((self.size,) * 2)
        self._mix(None)
        try:
            if self.correlations.held and not self._make_definite():
                return self._diagonal()._replace(stopped=True)
            return self._run(self._rows(None), 1.0, careful=True)
        except IndefiniteError:
            if self.correlations.held:
                raise NoSolutionError.along_least(self.fitted, self.alpha) from None
            raise NoSolutionError(np.arange(self.size), self.alpha) from None

    def _rows(self, guess: Any) -> Rows:
        own = 1 / max(self.share, 1e-3) / self.fitted.diagonal() if guess is None else guess.diagonal()
        return Rows(self.correlations, self.radii, self.alpha, self.fitted, guess, own)

    def _shrink(self) -> bool:
        """Start from S less its radii, and say whether that is sparse enough to be near the answer."""
        factors, radii, count = math.sqrt(self.alpha) * self.radii.factors, np.empty(self.size), -self.size
        for start, stop in self.correlations.spans():
            block = np.ascontiguousarray(self.correlations.rows(start, stop))
            count += shrink(self.fitted, block, start, self.radii.weights, factors, radii)
            if self.settings.pulse() or 12 * count > self.size * self.size:
                return False
        self._set_diagonal()
        return True

    def _mix(self, share: float | None) -> None:
        """Start from S and a share of W, or with None from (1 − t) S + t I."""
        for start, stop in self.correlations.spans():
            block, own = self.correlations.rows(start, stop), self.fitted[start:stop]
            if share is None:
                np.multiply(block, 1 - _INSIDE * self.share, out=own)
            else:
                # Measured from S, so that an entry whose radius is 0 stays exact.
                np.add(block, _INSIDE * share * (own - block), out=own)
        self._set_diagonal()

    def _set_diagonal(self) -> None:
        exact = self.radii.variances(self.alpha)
        rounded = exact.astype(self.fitted.dtype)
        np.fill_diagonal(self.fitted, np.where(rounded > exact, np.nextafter(rounded, 0), rounded))

    def _make_definite(self) -> bool:
        """Lift W's diagonal, then lower it by as much as each new W can spare. False if time runs out."""
        variances = self.fitted.diagonal().copy()
        scales = np.outer(variances, variances) ** -0.5
        if (spare := np.linalg.eigvalsh(self.fitted * scales)[0]) > 1e-3:
            return True
        lift, rows = 0.1 - spare, self._rows(None)
        for _ in range(_MOST_SWEEPS):
            np.fill_diagonal(self.fitted, variances * (1 + lift))
            for _ in range(100):
                if (change := rows.sweep(_CAREFUL, 0.0, self.settings)) is None:
                    return False
                if change < 1e-3:
                    break
            if (spare := np.linalg.eigvalsh(self.fitted * scales)[0]) < SINGULAR:
                break
            if (lift := lift - 0.7 * spare) <= 0:
                np.fill_diagonal(self.fitted, variances)
                return True
        raise IndefiniteError

    def _run(self, rows: Rows, first: float, *, careful: bool) -> Part:
        """`first` is the change that the first sweep is expected to make in a row."""
        forcing, overshoot = (_CAREFUL, 0.0) if careful else (_FORCING, _OVERSHOOT)
        # From a start that is nearly singular the sweeps can jam, which the careful way avoids.
        may_jam = not careful and self.correlations.held and self.share < 1e-4
        settings, target, size = self.settings, self.settings.tol * self.size, self.size
        last, least, expected, patience, trust, spent = math.inf, math.inf, first, 0, 0.04, 0
        while not settings.exhausted(self.n_sweeps, _MOST_SWEEPS):
            aim = target if spent + rows.work > _CHEAP else 1e-8 * target
            allowed = max(forcing * min(expected + 5 * aim / size, 1.0), 1e-26)
            if (change := rows.sweep(allowed, overshoot * (self.n_sweeps > 1), settings)) is None:
                break
            self.n_sweeps, spent, rate = self.n_sweeps + 1, spent + rows.work, min(change / last, 1.0)
            least, patience = (change, 0) if change < least else (least, patience + 1)
            # Slow progress often comes from inexact rows, and a step back from overshooting.
            forcing, overshoot = forcing * (0.3 if rate > 0.7 else 1.0), overshoot / (1 + (rate == 1))
            expected, last = change / size * (max(rate, 0.03) if rate else 0.003), max(change, 1e-300)
            if may_jam and self.n_sweeps > _JAMMED:
                raise IndefiniteError
            single = self.fitted.itemsize == 4
            idle = (
                patience > (5 if single else 300 if careful else 50)
                or change <= (1e-9 if single else 1e-26) * size
            )
            settled = idle and (single or allowed < 1e-20)
            # A check costs as much as a sweep, so wait until the gap is likely to be small enough.
            if idle or trust * (likely := last * (rate or 1.0) ** 0.2) <= aim:
                part = self._check(rows, math.inf if settled else target)
                settings.report(self.n_sweeps, part.objective)
                if part.gap <= target:
                    return part
                if not settled:
                    # What is left may lie in the rows' lassos, which W's moves do not show.
                    forcing, patience = forcing * (1e-6 if idle else 0.3), patience * (not idle)
                    trust = min(part.gap / likely, 100 * trust) if not idle else trust
                elif single and self.correlations.held:
                    rows.fitted = self.fitted = self.fitted.astype(np.float64)
                    self._set_diagonal()
                    patience = 0
                elif part.gap == math.inf and not careful:
                    raise IndefiniteError
                else:
                    return self._best_effort(rows)
        return self._best_effort(rows)._replace(stopped=True)

    def _check(self, rows: Rows, wanted: float, share: float = 1.0) -> Part:
        """A gap that is plainly above `wanted` comes without the objective, which costs more."""
        precision, trace = rows.precision(share)
        linear, gap, held = trace + self.radii.cost(self.alpha, precision), math.inf, self.correlations.held
        if not held or self.size**3 > 15 * rows.work:
            gap = gap_by_residual(self.fitted, precision, linear)
            # Far above that, the residual may only show that W is ill-conditioned.
            if wanted < gap < 30 * wanted and self.n_sweeps < 20:
                return Part(precision, -math.inf, trace, math.inf, gap)
        determinant = sparse_log_determinant(precision)
        gap = gap if determinant > -math.inf else math.inf
        if held and gap > self.settings.tol * self.size:
            if (bound := bound_by_factor(self.fitted, precision)) == -math.inf and wanted < math.inf:
                raise IndefiniteError
            gap = linear - determinant - bound
        return Part(precision, determinant, trace, linear - determinant, gap, self.n_sweeps)

    def _best_effort(self, rows: Rows) -> Part:
        """Weaken the edges until Θ is positive definite."""
        for share in (1.0, 0.99, 0.9, 0.5, 0.0):
            if (part := self._check(rows, math.inf, share)).objective < math.inf:
                break
        alone = self._diagonal()
        bound = max(part.objective - part.gap, alone.objective - alone.gap)
        part = min(part, alone, key=lambda one: one.objective)
        return part._replace(gap=part.objective - bound, n_iter=self.n_sweeps)

    def _diagonal(self) -> Part:
        part = isolated(self.radii.variances(self.alpha))
        return part._replace(gap=part.objective - floor(self.correlations, self.share))


def isolated(variances: Floats) -> Part:
    """Variables with no edge."""
    size, determinant = len(variances), -float(np.log(variances).sum())
    precision = sparse.csr_array((1 / variances, np.arange(size), np.arange(size + 1)), shape=(size, size))
    return Part(precision, determinant, float(precision.data.sum()), size - determinant, 0.0)


def floor(correlations: Correlations, share: float) -> float:
    """A bound that needs no work: (1 − t) S + t I has no eigenvalue under t."""
    usable = share > SINGULAR and correlations.semidefinite
    return correlations.size * (1 + math.log(share - 0.2 * SINGULAR)) if usable else -math.inf
