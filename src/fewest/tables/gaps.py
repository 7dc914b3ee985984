"""Filling gaps with the means of the training rows."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from fewest._arrays import Floats


def fill_gaps(matrix: Any, counts: Floats) -> tuple[Any, Floats, bool]:
    """The matrix with each NaN replaced by its column's weighted mean, the means, and whether any was."""
    if isinstance(matrix, LinearOperator):
        raise ValueError("missing='impute' needs X's values, which a LinearOperator does not give.")
    shares = counts / counts.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        if sparse.issparse(matrix):
            matrix = sparse.csc_array(matrix)
        fast = sparse.issparse(matrix) or matrix.dtype == np.float64
        means = shares @ matrix if fast else np.einsum("i,ij->j", shares, matrix)
        if not len(gapped := np.isnan(means).nonzero()[0]):
            return matrix, means, False
        step = max(1, (1 << 20) // len(counts))
        for columns in np.split(gapped, range(step, len(gapped), step)):
            block = matrix[:, columns]
            means[columns] = _known_means(block.toarray() if sparse.issparse(block) else block, shares)
    return replace_gaps(matrix, means), means, True


def replace_gaps(matrix: Any, fills: Floats) -> Any:
    if isinstance(matrix, LinearOperator) or matrix.dtype.kind != "f":
        return matrix
    if sparse.issparse(matrix):
        matrix = sparse.csc_array(matrix, copy=True)
        matrix.sum_duplicates()
        places = np.isnan(matrix.data).nonzero()[0]
        matrix.data[places] = fills[matrix.indptr.searchsorted(places, side="right") - 1]
    elif (gaps := np.isnan(matrix)).any():
        matrix = matrix.copy(order="K")
        np.copyto(matrix, fills, casting="same_kind", where=gaps)
    return matrix


def _known_means(block: Floats, shares: Floats) -> Floats:
    """A column with no known value gets 0. Infinities are left for the design to report."""
    known = np.isfinite(block) & (shares > 0)[:, None]
    # Measuring from one of the values keeps a constant column exactly constant.
    anchors = np.where(known.any(axis=0), block[known.argmax(axis=0), np.arange(block.shape[1])], 0.0).astype(
        np.float64
    )
    return np.asarray(
        anchors + shares @ np.where(known, block - anchors, 0.0) / np.maximum(shares @ known, 1e-300)
    )
