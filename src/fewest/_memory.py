"""Refusing work that cannot fit in memory, before it starts."""

import psutil


def require_memory(n_bytes: float, purpose: str, advice: str = "") -> None:
    """An allocation that the system grants can still get the process killed once it is filled."""
    if n_bytes > 1 << 28 and n_bytes > (
        free := psutil.virtual_memory().available + psutil.swap_memory().free
    ):
        amounts = f"about {n_bytes / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB is free"
        raise MemoryError(f"{purpose} needs {amounts}. {advice}".strip())
