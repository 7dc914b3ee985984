from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import NOTHING, Floats, Indices
from fewest._checks import whole_number
from fewest.penalties.base import Penalty
from fewest.structures import Features, Groups


class TopK(Penalty):
    """The constraint that at most `k` features, or `k` groups, have non-zero coefficients.

    `groups` is one label per feature, or a list or dict of feature lists that do not overlap.
    """

    strength = "k"
    _keep: Indices = NOTHING

    def __init__(self, k: int, groups: Any = None) -> None:
        self.k = k
        self.groups = groups

    def bind(self, features: Features, keep: Indices) -> Self:
        groups = None if self.groups is None else Groups.parse(self.groups, features)
        if groups is None and features.sizes is not None:
            groups = Groups.singles(np.arange(features.count))
        groups = None if groups is None else groups.without(keep).spread(features)
        if groups is not None and len(groups) == len(groups.members):
            groups = None
        bound = type(self)(whole_number("k", self.k), groups)
        bound._keep = features.spread(keep)
        return bound

    def value(self, w: ArrayLike) -> float:
        return 0.0 if self.count(w) <= self.k else np.inf

    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        """Hard thresholding: keep the k largest in magnitude, and of equal ones those that come first."""
        v = np.asarray(v, dtype=np.float64)
        magnitudes, groups = self._magnitudes(v)
        cut = self._largest(magnitudes, whole_number("k", self.k))
        chosen = magnitudes > cut
        chosen[np.flatnonzero(magnitudes == cut)[: self.k - chosen.sum()]] = True
        kept = np.flatnonzero(chosen) if groups is None else groups.members[chosen[groups.owners]]
        w = np.zeros_like(v)
        w[kept], w[self._keep] = v[kept], v[self._keep]
        return w

    def count(self, w: ArrayLike) -> int:
        """How many of the k places w fills."""
        return int(np.count_nonzero(self._magnitudes((np.asarray(w) != 0) * 1.0)[0]))

    def margin(self, v: ArrayLike) -> float:
        """How far the k-th largest magnitude lies above the next. A tie gives 0."""
        magnitudes, _ = self._magnitudes(np.asarray(v, dtype=np.float64))
        return self._largest(magnitudes, self.k) - self._largest(magnitudes, self.k + 1)

    def _magnitudes(self, v: Floats) -> tuple[Floats, Groups | None]:
        magnitudes = np.abs(v) if v.ndim == 1 else np.linalg.norm(v, axis=1)
        magnitudes[self._keep] = 0.0
        if self.groups is None:
            return magnitudes, None
        groups = Groups.parse(self.groups, Features(len(v)))
        return np.sqrt(groups.sums(magnitudes * magnitudes)), groups

    @staticmethod
    def _largest(magnitudes: Floats, rank: int) -> float:
        if rank == 0:
            return np.inf
        return 0.0 if rank > len(magnitudes) else float(np.partition(magnitudes, -rank)[-rank])
