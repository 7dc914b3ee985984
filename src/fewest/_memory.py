"""Refusing work that cannot fit in memory, before it starts."""

from functools import cache

# Smaller needs are not worth the import, nor asking the system.
_NEGLIGIBLE = 1 << 28


def free_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().available + psutil.swap_memory().free)


@cache
def total_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def require_memory(n_bytes: float, purpose: str, advice: str = "") -> None:
    """An allocation that the system grants can still get the process killed once it is filled."""
    if n_bytes > _NEGLIGIBLE and n_bytes > (free := free_memory()):
        amounts = f"about {n_bytes / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB is free"
        raise MemoryError(f"{purpose} needs {amounts}. {advice}".strip())
