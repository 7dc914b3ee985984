"""From a model to plain JSON values. Anything that JSON lacks becomes an object with a "type"."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fewest._arrays import Array
from fewest.designs.summary import Summary
from fewest.storage.types import FITTED, MODELS, NETWORKS, SPLITTERS, names_by_type

# An array with this many entries, most of them 0, is kept as the others and their places.
_LONG = 100


def encode_model(model: Any) -> Any:
    if type(model) not in MODELS.values():
        raise ValueError(f"save takes an estimator or selector from fewest, got {type(model).__name__}.")
    if not hasattr(model, "certificate_"):
        raise ValueError(f"This {type(model).__name__} is not fitted, so there is no model to save.")
    return _encode(model)


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "value": str(value)}
    value = value.without_rows() if isinstance(value, Summary) else value
    if (name := names_by_type().get(type(value))) is not None:
        return {"type": name, "parameters": _arguments(value)} | (_fitted(value) if name in MODELS else {})
    if isinstance(value, list):
        return list(map(_encode, value))
    if isinstance(value, tuple | set | frozenset | range):
        return {
            "type": "set" if isinstance(value, set | frozenset) else "tuple",
            "items": list(map(_encode, value)),
        }
    if isinstance(value, Mapping):
        return {"type": "dict", "items": [list(map(_encode, pair)) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        return _array(value)
    if sparse.issparse(value):
        # Sorting the entries would change the order of sums, and so the last digits of results.
        matrix = sparse.csr_array(value)
        parts = {name: _array(getattr(matrix, name)) for name in ("data", "indices", "indptr")}
        return {"type": "sparse", "shape": list(map(int, matrix.shape)), **parts}
    return _foreign(value)


def _arguments(value: Any) -> dict[str, Any]:
    shared = getattr(value, "cvargs", {})
    names = inspect.signature(type(value)).parameters
    return {name: _encode(shared[name] if name in shared else getattr(value, name)) for name in names}


def _fitted(model: Any) -> dict[str, Any]:
    if not hasattr(model, "certificate_"):
        return {}
    # A selector gets its model's attributes back from the model.
    shared = vars(model.best_estimator_) if hasattr(model, "best_estimator_") else {}
    own = {
        key: name
        for key, name in FITTED.items()
        if name in vars(model) and (name not in shared or name == "k_")
    }
    return {"fitted": {key: _encode(getattr(model, name)) for key, name in own.items()}}


def _array(array: Array) -> Any:
    flat, kind = np.asarray(array).ravel(), array.dtype.kind
    if kind not in "biufUSOMm":
        raise ValueError(f"An array of {array.dtype} cannot be saved.")
    result: dict[str, Any] = {
        "type": "array",
        "dtype": array.dtype.newbyteorder("=").str[1:],
        "shape": list(array.shape),
    }
    if kind in "biuf" and flat.size >= _LONG and 3 * np.count_nonzero(flat) < flat.size:
        result["places"], flat = flat.nonzero()[0].tolist(), flat[flat != 0]
    if kind == "O":
        values = list(map(_encode, flat))
    elif kind == "f" and not np.isfinite(flat).all():
        values = [one if math.isfinite(one) else str(one) for one in flat.tolist()]
    else:
        values = (
            flat.astype(np.int64)
            if kind in "Mm"
            else np.char.decode(flat, "latin-1")
            if kind == "S"
            else flat
        ).tolist()
    return result | {"values": values}


def _foreign(value: Any) -> Any:
    """Arguments from other libraries."""
    name, home = type(value).__name__, type(value).__module__
    if home.startswith("sklearn.model_selection") and name in SPLITTERS:
        return {"type": "splitter", "name": name, "parameters": _arguments(value)}
    if isinstance(value, np.random.RandomState):
        return {"type": "random_state", "state": _encode(value.get_state(legacy=False))}
    if isinstance(value, np.random.Generator):
        return {"type": "generator", "state": _encode(value.bit_generator.state)}
    if home.startswith("networkx") and name in NETWORKS:
        edges = [list(map(_encode, edge)) for edge in value.edges(data="weight", default=1)]
        return {"type": "network", "name": name, "nodes": _encode(list(value.nodes)), "edges": edges}
    if isinstance(frame := nw.from_native(value, pass_through=True, allow_series=True), nw.DataFrame):
        return {
            "type": "table",
            "columns": _encode({str(one.name): one.to_list() for one in frame.iter_columns()}),
        }
    if (
        hasattr(value, "items")
        and hasattr(value, "index")
        and any(isinstance(key, str) for key in value.index)
    ):
        return _encode(dict(value.items()))
    if isinstance(frame, nw.Series) or (home.startswith("pandas") and hasattr(value, "tolist")):
        return _encode(frame.to_list() if isinstance(frame, nw.Series) else value.tolist())
    if isinstance(value, type({}.keys()) | type({}.values())):
        return _encode(list(value))
    raise ValueError(
        f"The model holds a {name}, which cannot be saved as data. A file holds no code, so your own "
        "penalty, loss, "
        "splitter or scorer needs pickle. A selector's best_estimator_ has no splitter or scorer."
    )
