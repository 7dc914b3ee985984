"""Total variation denoising."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewest._arrays import Floats
from fewest._checks import real_number
from fewest.norms import GraphNorm
from fewest.progress import Progress
from fewest.proximal import chain
from fewest.proximal.grid import smooth_grid
from fewest.structures import Features, Graph, grid

# Up to this many samples, the exact method takes a few milliseconds.
_SMALL_GRID = 2500


def denoise(
    signal: Any, alpha: float, *, graph: Any = None, weights: ArrayLike | None = None, tol: float = 1e-6
) -> Floats:
    """The u that minimises ½ Σ weight · (u − signal)² + α Σ |differences along each axis|.

    With `graph`, which is as for `penalties.Fused`, the differences are along its edges, and its nodes are
    the samples in C order. A sample that is NaN, masked or of weight 0 is missing, and is filled in.

    The result is exact, except on a large grid with nothing missing. There its objective is within `tol` ×
    that of the best constant, and `tol=0` makes it exact too.
    """
    alpha, tol, values = real_number("alpha", alpha), real_number("tol", tol), _read("signal", signal)
    flat, masses = values.reshape(-1), _read_masses(weights, values)
    if not (complete := masses is None or bool(masses.all())):
        assert masses is not None
        flat = np.where(masses > 0, flat, flat[masses.argmax()])
    is_line = values.size == max(values.shape)
    if graph is None and is_line and (masses is None or chain.can_weigh(masses)):
        return chain.smooth_chain(flat, chain.ONES if masses is None else masses, chain.ONES, alpha).reshape(
            values.shape
        )
    if graph is None and not is_line and complete and values.size > _SMALL_GRID and tol >= 1e-8 and alpha:
        shape = values.squeeze().shape
        with Progress("Denoising", verbose=False) as progress:
            result = smooth_grid(flat.reshape(shape), masses, alpha, tol, progress)
        if result is not None:
            return result.reshape(values.shape)
    names = [str(name) for name in signal.index] if hasattr(signal, "iloc") and values.ndim == 1 else None
    edges = grid(values.shape) if graph is None else Graph.parse(graph, Features(values.size, names))
    norm, result = GraphNorm.of(edges, np.zeros(values.size)), np.empty(values.size)
    norm.smoother(np.ones(values.size) if masses is None else masses)(flat, alpha, result)
    return result.reshape(values.shape)


def choose_alpha(signal: Floats, graph: Graph | None = None) -> float:
    """The α of least BIC, with the noise measured from the differences between neighbours."""
    edges, flat = grid(signal.shape) if graph is None else graph, signal.ravel()
    steps = np.abs(flat[edges.tails] - np.sign(edges.weights) * flat[edges.heads])
    # Half of a Gaussian's differences are under 0.954 standard deviations. Rounded values can tie more often.
    known, steps = ~np.isnan(flat), steps[~np.isnan(steps)]
    if not steps.any():
        return 0.0
    noise = float(np.median(steps) / 0.954 or steps.mean())
    best, least, size = 0.0, np.inf, int(known.sum())
    for alpha in noise / np.abs(edges.weights).mean() * np.geomspace(0.25, 4 * np.sqrt(size), 20):
        fitted = denoise(signal, alpha, graph=graph).ravel()[known]
        pieces = np.unique(np.abs(fitted) if (edges.weights < 0).any() else fitted)
        if (
            criterion := np.square((fitted - flat[known]) / noise).sum() + np.log(size) * len(pieces)
        ) < least:
            best, least = float(alpha), criterion
        elif alpha > 4 * best:
            break
    return best


def _read(name: str, given: Any) -> Floats:
    values = np.asanyarray(given)
    if values.dtype.kind not in "fiubO" or values.ndim == 0 or values.size == 0:
        raise ValueError(f"{name} must be real numbers, not of shape {values.shape} and type {values.dtype}.")
    try:
        return np.require(
            np.ma.filled(values.astype(np.float64, copy=False), np.nan), requirements=["C", "W", "E"]
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def _read_masses(weights: Any, values: Floats) -> Floats | None:
    """Each sample's weight, which is 0 where it is missing, or None if all are 1."""
    flat = values.reshape(-1)
    with np.errstate(over="ignore", invalid="ignore"):
        if weights is None and np.vdot(flat, flat) < 1e280:
            return None
    masses = np.ones(values.shape) if weights is None else _read("weights", weights)
    if masses.shape != values.shape or not ((masses >= 0) & (masses < 1e140)).all():
        raise ValueError(
            f"weights must be finite numbers of at least 0, in the signal's shape, {values.shape}."
        )
    masses = masses.reshape(-1) * ~np.isnan(flat)
    if (huge := (np.abs(flat) > 1e140) & (masses > 0)).any():
        place = ", ".join(map(str, np.unravel_index(huge.argmax(), values.shape)))
        raise ValueError(
            f"signal contains infinity or too large a value at [{place}]. NaN marks a missing sample."
        )
    if not masses.any():
        raise ValueError("Every sample of signal is missing or has no weight.")
    return masses
