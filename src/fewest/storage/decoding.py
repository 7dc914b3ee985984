"""From plain JSON values to a model. Only the types that `types` lists are ever made."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fewest._arrays import Array
from fewest._checks import optional
from fewest.estimators.base import SparseModel
from fewest.selection.base import Selector
from fewest.storage.types import BIT_GENERATORS, FITTED, MODELS, NETWORKS, PARTS, RECORDS, SPLITTERS

_DTYPE = re.compile(r"[biuf]\d\d?|[US]\d{1,6}|O|[Mm]8\[\w+\]")


def decode_model(content: Any) -> Any:
    if content["type"] not in MODELS or "fitted" not in content:
        raise ValueError("it holds no fitted model")
    return _decode(content)


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decode, value))
    if not isinstance(value, dict):
        return value
    if (name := value["type"]) in _VALUES:
        return _VALUES[name](value)
    if (kind := MODELS.get(name) or RECORDS.get(name) or PARTS.get(name)) is None:
        raise ValueError(f"it names the unknown type {name!r}")
    made = kind(**_arguments(value))
    return _restore(made, value["fitted"]) if name in MODELS and "fitted" in value else made


def _arguments(value: Any) -> dict[str, Any]:
    return {name: _decode(one) for name, one in value["parameters"].items()}


def _restore(model: Any, fitted: Any) -> Any:
    for name, value in fitted.items():
        setattr(model, FITTED[name], _decode(value))
    if isinstance(model, Selector):
        model._share(model.best_estimator_)
        return model
    linear, width = isinstance(model, SparseModel), model._encoding.terms.count
    if (model.coef_ if linear else model.precision_).shape[-1] != width or not hasattr(model, "certificate_"):
        raise ValueError("its coefficients do not match its columns")
    model._name_columns(model._encoding)
    return model


def _array(value: Any) -> Array:
    if not _DTYPE.fullmatch(value["dtype"]):
        raise ValueError(f"it names the unknown type {value['dtype']!r}")
    dtype, values = np.dtype(value["dtype"]), value["values"]
    if dtype.kind == "O":
        flat = np.fromiter(map(_decode, values), object, len(values))
    elif dtype.kind == "S":
        flat = np.array([one.encode("latin-1") for one in values], dtype)
    else:
        flat = np.array(list(map(float, values)) if dtype.kind == "f" else values, dtype)
    if "places" in value:
        flat, stored = np.zeros(math.prod(value["shape"]), dtype), flat
        flat[np.array(value["places"], dtype=np.intp)] = stored
    return flat.reshape(value["shape"])


def _sparse(value: Any) -> Any:
    matrix = sparse.csr_array(
        tuple(_array(value[name]) for name in ("data", "indices", "indptr")), tuple(value["shape"])
    )
    # Compiled code trusts the indices.
    matrix.check_format(full_check=True)
    return matrix


def _among(library: Any, name: str, allowed: tuple[str, ...]) -> Any:
    if name not in allowed:
        raise ValueError(f"it names the unknown type {name!r}")
    return getattr(library, name)


def _splitter(value: Any) -> Any:
    from sklearn import model_selection

    return _among(model_selection, value["name"], SPLITTERS)(**_arguments(value))


def _bits(value: Any) -> tuple[Any, Any]:
    state = _decode(value["state"])
    bits = _among(np.random, state["bit_generator"], BIT_GENERATORS)(0)
    # NumPy does not check the place in a generator's buffer.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("its random state is not valid")
    bits.state = state
    return bits, state


def _random_state(value: Any) -> Any:
    bits, state = _bits(value)
    made = np.random.RandomState(bits)
    made.set_state(state)
    return made


def _network(value: Any) -> Any:
    graph = _among(optional("networkx", "NetworkX", "plots"), value["name"], NETWORKS)()
    graph.add_nodes_from(_decode(value["nodes"]))
    graph.add_weighted_edges_from(_decode(value["edges"]))
    return graph


def _table(value: Any) -> Any:
    import polars as pl

    return pl.DataFrame(_decode(value["columns"]), strict=False)


_VALUES: dict[str, Callable[[Any], Any]] = {
    "float": lambda value: float(value["value"]),
    "tuple": lambda value: tuple(_decode(value["items"])),
    "set": lambda value: set(_decode(value["items"])),
    "dict": lambda value: dict(_decode(value["items"])),
    "array": _array,
    "sparse": _sparse,
    "splitter": _splitter,
    "random_state": _random_state,
    "generator": lambda value: np.random.Generator(_bits(value)[0]),
    "network": _network,
    "table": _table,
}
