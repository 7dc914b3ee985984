"""A start from a sample of the rows, which spares a very tall table most of its Newton steps."""

import math
from dataclasses import replace

import numpy as np

from fewest._arrays import Floats
from fewest.designs import as_design
from fewest.losses import Cox
from fewest.losses.kinked import Kinked
from fewest.problem import Problem
from fewest.structures import Features

_LEAST_ROWS, _MOST_VALUES = 10_000, 1 << 21
_LEAST_STEP = 8


def on_sample(problem: Problem) -> tuple[Problem, Floats] | None:
    """The problem on every so many rows, and its columns' centre. None if that would not pay."""
    design, rows, alpha = problem.design, problem.rows, problem.penalty.level
    step = design.n_rows // max(_LEAST_ROWS, min(design.n_rows // 16, _MOST_VALUES // design.n_features))
    is_dense = design.stored and design.n_entries == design.n_rows * design.n_features
    if step < _LEAST_STEP or not is_dense or design.n_entries > 8 * step * _MOST_VALUES:
        return None
    y, weights = np.ascontiguousarray(rows.y[..., ::step]), rows.weights[::step]
    if rows.loss.quadratic or isinstance(rows.loss, Cox | Kinked) or not weights.any():
        return None
    if not np.ptp(y[..., weights > 0], axis=-1).all():
        return None
    offset = None if rows.offset is None else np.ascontiguousarray(rows.offset[..., ::step])
    rows = replace(rows, y=y, weights=weights / weights.sum(), offset=offset)
    null, values = rows.null_model(problem.fit_intercept), design.sample(np.arange(design.n_features), step)
    values -= design.center
    values *= design.inverse_scale
    features, slopes = Features(design.n_features), np.atleast_2d(null.slope * rows.weights)
    own = as_design(values, rows.weights, slopes[0], features, center=problem.fit_intercept, scale=False)[0]
    # Below the sample's own noise, the penalty would let in features that the whole table leaves out.
    noise = (
        2 * problem.slope_scale * math.sqrt(float(np.median(design.norms)) * (rows.weights @ rows.weights))
    )
    gradient = own.correlate(slopes).reshape(problem.null_gradient.shape)
    penalty = problem.penalty.at(max(alpha, noise))
    return replace(
        problem, design=own, rows=rows, null=null, null_gradient=gradient, penalty=penalty
    ), own.center
