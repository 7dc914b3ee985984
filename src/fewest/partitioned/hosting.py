"""Blocks may be NumPy arrays, SciPy sparse matrices, or arrays on a device. These take any of them."""

from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array, Floats, Indices


def library_of(value: Any) -> str:
    """Tells another library's objects without importing it."""
    return type(value).__module__.partition(".")[0]


def is_on_host(block: Any) -> bool:
    return isinstance(block, np.ndarray) or sparse.issparse(block)


def is_on_device(value: Any) -> bool:
    """Whether it is an array that is worked on where it lies, through the array API."""
    if hasattr(value, "is_cuda"):
        return bool(value.is_cuda)
    # JAX would round to single precision without a word.
    plain = isinstance(value, np.ndarray | np.generic) or library_of(value) in ("jax", "jaxlib", "sparse")
    return library_of(value) == "cupy" or (not plain and hasattr(value, "__array_namespace__"))


def namespace(array: Any) -> Any:
    from array_api_compat import array_namespace  # Only arrays on a device need it.

    return array_namespace(array)


def to_host(value: Any) -> Any:
    """A tensor or an array on a device as a NumPy array. Anything else stays as it is."""
    if hasattr(value, "is_cuda"):
        return value.detach().cpu().numpy()
    if not is_on_device(value):
        return value
    if library_of(value) == "cupy":
        return value.get(order="A")
    xp = namespace(value)
    return np.asarray(xp.asarray(value, device=xp.__array_namespace_info__().default_device()))


def beside(block: Any, values: Array) -> Any:
    """A NumPy array, on the block's device."""
    if isinstance(block, np.ndarray):
        return values
    return namespace(block).asarray(np.require(values, requirements=["C", "W"]), device=block.device)


def as_dense(block: Any) -> Array:
    return np.asarray(block.toarray() if sparse.issparse(block) else to_host(block))


def pick(block: Any, places: Indices, axis: int = 1) -> Any:
    """Some columns or rows of a block. The place −1 gives a column of zeros."""
    if sparse.issparse(block):
        block = sparse.csc_array(block) if axis else sparse.csr_array(block)
    if is_on_host(block):
        picked = block[:, places] if axis else block[places]
    else:
        picked = namespace(block).take(block, beside(block, np.maximum(places, 0)), axis=axis)
    if sparse.issparse(picked):
        return picked @ sparse.diags_array((places >= 0).astype(picked.dtype), dtype=None) if axis else picked
    for place in np.flatnonzero(places < 0).tolist():
        picked[:, place] = namespace(picked).zeros_like(picked[:, place])
    return picked


def deviations(block: Any, center: Floats) -> Any:
    """A dense float64 copy of a block, less `center`, on the same device."""
    if is_on_host(block):
        return np.subtract(as_dense(block), center, dtype=np.float64)
    xp = namespace(block)
    copy = xp.astype(block, xp.float64)
    copy -= beside(block, center)
    return copy
