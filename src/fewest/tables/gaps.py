"""Filling gaps with the means of the training rows."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from fewest._arrays import Floats
from fewest.designs import pieces
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import as_dense, beside, is_on_device, namespace, pick


def fill_gaps(matrix: Any, counts: Floats) -> tuple[Any, Floats, bool]:
    """The matrix with each NaN replaced by its column's weighted mean, the means, and whether any was."""
    if isinstance(matrix, LinearOperator):
        raise ValueError("missing='impute' needs X's values, which a LinearOperator does not give.")
    shares = counts / counts.sum()
    if isinstance(matrix, Partitioned):
        stripes = matrix.total(_block_means, lambda rows, _: (shares[rows],), _merge_means)
        means, _, gaps = np.hstack(stripes)
        return (replace_gaps(matrix, means) if gaps.any() else matrix), means, bool(gaps.any())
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
    if is_on_device(matrix):
        xp = namespace(matrix)
        return xp.where(xp.isnan(matrix), xp.astype(beside(matrix, fills), matrix.dtype), matrix)
    if isinstance(matrix, LinearOperator) or matrix.dtype.kind != "f":
        return matrix
    if isinstance(matrix, Partitioned):
        return matrix.each(replace_gaps, fills)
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


def _block_means(block: Any, shares: Floats) -> Floats:
    """Each column's mean of the known values, their weight, and whether it has gaps."""
    ones, total = np.ones(block.shape[1]), float(shares.sum())
    with np.errstate(invalid="ignore", over="ignore"):
        found = pieces.moments(block, shares / (total or 1.0), shares)
        table = np.array([found.shift + found.sums, total * ones, np.isnan(found.sums)])
        gapped, step = np.flatnonzero(table[2]), max(1, (1 << 20) // len(shares))
        for first in range(0, len(gapped), step):
            values = as_dense(pick(block, columns := gapped[first : first + step]))
            table[:2, columns] = _known_means(values, shares), shares @ np.isfinite(values)
    return table


def _merge_means(first: Floats, second: Floats) -> Floats:
    weights = first[1] + second[1]
    with np.errstate(invalid="ignore", over="ignore"):
        means = first[0] + (second[0] - first[0]) * (second[1] / np.maximum(weights, 1e-300))
    return np.array([np.where(first[1] > 0, means, second[0]), weights, first[2] + second[2]])
