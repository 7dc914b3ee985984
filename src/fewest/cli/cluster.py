"""`--scheduler`."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Make a client of that scheduler the current one."""
    if address is None:
        yield
        return
    from fewest._checks import optional  # Help need not wait for NumPy.

    with optional("distributed", "Dask", "dask").Client(address, timeout=10) as client:
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError:
            raise ValueError(
                f"The scheduler at {address} has no workers. Start one with: dask worker {address}"
            ) from None
        yield
