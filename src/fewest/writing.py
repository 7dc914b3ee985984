"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

_DATA_SUFFIXES = (
    ".csv", ".libsvm", ".npy", ".npz", ".ods", ".parquet", ".svm", ".svmlight", ".tsv", ".xls", ".xlsx",
)  # fmt: skip


def spare_data(path: Path) -> None:
    """For a model or a page, which nobody means to write over a table."""
    if path.exists() and any(suffix.lower() in _DATA_SUFFIXES for suffix in path.suffixes):
        raise ValueError(f"{path.name} is a file of data, which must not be replaced. Choose another name.")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():
        # A pipe or a device is written to, and never replaced.
        path.write_bytes(content)
        return
    # A link stays a link.
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to write {path.name} in.")
    draft = path.with_name(f".fewest-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
