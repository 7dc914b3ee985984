"""Fitted models as files of strict JSON. docs/saving.md describes the format."""

import hashlib
import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fewest.storage.decoding import decode_model
from fewest.storage.encoding import encode_model
from fewest.writing import spare_data, write_text

__all__ = ["load", "save"]

_FORMAT = "fewest model"
# Version 2 only adds names, so a file of version 1 is read as it is.
_VERSION = 2


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator or selector. The file appears whole or not at all."""
    spare_data(path := Path(path))
    content = encode_model(model)
    header = {"format": _FORMAT, "format_version": _VERSION, "written_by": f"fewest {version('fewest')}"}
    write_text(
        path, json.dumps(header | {"sha256": _checksum(content), "model": content}, allow_nan=False) + "\n"
    )


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is run."""
    path = Path(path)
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path.name} is damaged, or is not a saved model: it is not JSON ({error})."
        ) from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError(f"{path.name} is not a model that fewest saved.")
    found = document.get("format_version")
    if type(found) is int and found > _VERSION:
        raise ValueError(
            f"{path.name} has format version {found}, newer than the {_VERSION} that this release "
            "reads. Upgrade fewest."
        )
    try:
        if type(found) is not int or found < 1:
            raise ValueError("it has no valid format version")
        if _checksum(document["model"]) != document["sha256"]:
            raise ValueError("its content does not match its checksum")
        return decode_model(document["model"])
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        MemoryError,
        RecursionError,
    ) as error:
        cause = f"it lacks or misnames {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path.name} is damaged: {cause}.") from None


def _checksum(content: Any) -> str:
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    ).hexdigest()
