"""How large a row's loss and gradient can be, over the models in a ball."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._checks import flag, real_number, whole_number
from fewest.designs import Design, as_design
from fewest.estimators import SparseClassifier, SparseRegressor
from fewest.estimators.data import Data
from fewest.losses import Loss, built_in
from fewest.tables import read_numeric
from fewest.theory.bound import Bound

_BLOCK = 1 << 21


def view_table(X: Any, standardize: bool) -> Design:
    matrix, features = read_numeric(X, "The theory")
    weights, standardize = np.full(matrix.shape[0], 1 / matrix.shape[0]), flag("standardize", standardize)
    return as_design(matrix, weights, weights, features, center=standardize, scale=standardize)[0]


def column_blocks(design: Design) -> Iterator[tuple[Indices, Floats]]:
    step = max(16, _BLOCK // max(design.n_rows, design.n_features))
    for first in range(0, design.n_features, step):
        features = np.arange(first, min(first + step, design.n_features))
        yield features, design.columns(features)


def row_lengths(design: Design, k: int | None = None) -> tuple[Floats, Floats]:
    """The length of each row, and of its k largest entries."""
    total, largest = np.zeros(design.n_rows), np.empty((0, design.n_rows))
    for _, block in column_blocks(design):
        block *= block
        total += block.sum(axis=0)
        if k is not None and k < design.n_features:
            largest = np.vstack([largest, block])
            largest = np.partition(largest, -k, axis=0)[-k:] if len(largest) > k else largest
    return np.sqrt(total), np.sqrt(largest.sum(axis=0) if len(largest) else total)


def loss_bound(
    X: Any,
    y: Any,
    radius: float,
    k: int | None = None,
    *,
    loss: str | Loss = "squared",
    standardize: bool = False,
) -> Bound:
    """M, the largest loss above its least value, of any row under any model in the ball with up to k
    features.
    """
    return _largest(X, y, radius, k, loss, standardize, gradient=False)


def lipschitz_bound(
    X: Any,
    y: Any,
    radius: float,
    k: int | None = None,
    *,
    loss: str | Loss = "squared",
    standardize: bool = False,
) -> Bound:
    """G, the largest length of the gradient of such a loss."""
    return _largest(X, y, radius, k, loss, standardize, gradient=True)


def _largest(
    X: Any, y: Any, radius: float, k: int | None, loss: str | Loss, standardize: bool, *, gradient: bool
) -> Bound:
    if not isinstance(loss, str | Loss):
        raise ValueError("loss must be a built-in one, since the bound rests on its convexity.")
    classifies = (
        loss.classifies
        if isinstance(loss, Loss)
        else any(kind.classifies for kind in built_in() if kind.name == loss)
    )
    data = Data.read(X, y, None, None)
    rows = (SparseClassifier if classifies else SparseRegressor)(loss=loss)._rows(data)[0]
    if rows.width > 1:
        raise ValueError("y must be one response, or two classes.")
    lengths, reach = row_lengths(view_table(X, standardize), None if k is None else whole_number("k", k, 1))
    reach *= real_number("radius", radius)
    # A convex loss and the size of its slope are largest at an end of the predictor's range.
    values, slopes, _ = rows.derivatives(np.stack([reach, -reach]))
    value = float((np.abs(slopes) * lengths).max() if gradient else values.max())
    assumptions = (
        f"Models have no intercept, a length of at most {radius:g} and at most "
        f"{k or data.features.count} features.",
        "Only the rows given count. A theorem needs the same of every row that could be drawn.",
    )
    quantity = "length of a row's gradient" if gradient else "loss of a row"
    # The Poisson loss is cut off where it would overflow.
    value = value if reach.max() < 300 or rows.loss.name != "poisson" else np.inf
    return Bound(value, "guarantee", f"the largest {quantity}", assumptions, "convexity of the loss")
