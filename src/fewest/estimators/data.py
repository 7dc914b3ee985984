"""The caller's data, read once for a fit and all its resamples."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._memory import require_memory
from fewest.structures import Features
from fewest.tables import Encoding, Named, fill_gaps
from fewest.tables.frames import Frame
from fewest.vectors import fetched, read_weights


def require_room(shape: tuple[int, int], n_outputs: int = 1) -> None:
    """A fit holds about twenty vectors over the rows, and as many over the columns, for each output."""
    outputs = f", with {n_outputs:,} outputs," * (n_outputs > 1)
    require_memory(160 * n_outputs * sum(shape), f"A fit to {shape[0]:,} × {shape[1]:,} values{outputs}")


class Data(NamedTuple):
    """`counts` are the sample weights."""

    matrix: Any
    encoding: Encoding
    y: Any
    counts: Floats
    offset: Any
    #: X as it was given.
    source: Any
    row_groups: Any = None
    #: In a resample, the rows that the fit may use. The others have no weight.
    within: Indices | None = None
    #: The matrix before its gaps were filled, if it had any.
    unfilled: Any = None

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, offset: Any, row_groups: Any = None, estimator: Any = None
    ) -> Data:
        """As the `estimator` asks."""
        missing = getattr(estimator, "missing", "error")
        if not isinstance(missing, str) or missing not in ("error", "impute"):
            raise ValueError(f"missing must be 'error' or 'impute', got {missing!r}.")
        table, n_rows = Encoding.open(X)
        if not isinstance(table, Frame | Named):
            require_room(table.shape)
        counts = read_weights(sample_weight, n_rows)
        encoding, matrix = Encoding.learn(
            table, counts, impute=missing == "impute", intercept=getattr(estimator, "_is_centred", True)
        )
        data = cls(matrix, encoding, fetched(y), counts, fetched(offset), X, fetched(row_groups))
        return data._filled(matrix) if missing == "impute" else data

    @classmethod
    def read_more(
        cls, X: Any, y: Any, sample_weight: Any, offset: Any, known: Encoding, owner: str
    ) -> tuple[Data, Indices]:
        """A later batch, and where the matrix's earlier columns lie among its own, as levels may be new."""
        table, n_rows = Encoding.open(X)
        encoding, places = known.extended(table, owner)
        counts = read_weights(sample_weight, n_rows, may_vanish=True)
        return cls(encoding.of_table(table, owner), encoding, fetched(y), counts, fetched(offset), X), places

    @property
    def features(self) -> Features:
        """The matrix's columns."""
        return self.encoding.terms

    def only(self, rows: Indices) -> Data:
        """Some rows, which may repeat. Others get no weight, so X is copied only to fill its gaps afresh."""
        times = np.bincount(rows, minlength=len(self.counts))
        data = self._replace(counts=self.counts * times, within=times.nonzero()[0])
        return data._filled(self.unfilled) if self.unfilled is not None and data.counts.any() else data

    def _filled(self, unfilled: Any) -> Data:
        matrix, fills, had_gaps = fill_gaps(unfilled, self.counts)
        return self._replace(
            matrix=matrix,
            encoding=replace(self.encoding, fills=fills),
            unfilled=unfilled if had_gaps else None,
        )
