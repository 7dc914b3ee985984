"""A progress bar that appears only once a job has shown itself to be long."""

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

#: Told the share of some work that is done, or None as a sign of life.
type Report = Callable[[float | None], None]

_DELAY = 2.0


class Progress:
    """One bar on standard error. Unless `verbose`, it shows only on a terminal or in a notebook."""

    def __init__(self, label: str, *, verbose: bool) -> None:
        self._label, self._verbose, self._share = label, verbose, 0.0
        self._due, self._lock = time.monotonic() + _DELAY, threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Report:
        return self._update

    def __exit__(self, *_: object) -> None:
        self._due = float("inf")
        if self._bar is not None:
            self._bar.close()

    def _update(self, share: float | None) -> None:
        if share is not None:
            self._share = share
        if time.monotonic() < self._due:
            return
        with self._lock:
            if self._bar is None:
                from tqdm import tqdm  # Most fits end before they need it.

                self._bar = tqdm(
                    desc=self._label,
                    total=100,
                    bar_format="{l_bar}{bar}| {elapsed}",
                    leave=False,
                    miniters=0,
                    disable=False if self._verbose or "ipykernel" in sys.modules else None,
                )
            self._bar.update(int(100 * self._share) - self._bar.n)


def in_parts(report: Report, n_parts: int) -> list[Report]:
    """A report for each of several equal parts of some work."""
    shares = [0.0] * n_parts

    def update(index: int, share: float | None) -> None:
        if share is not None:
            shares[index] = share
        report(None if share is None else sum(shares) / n_parts)

    return [partial(update, index) for index in range(n_parts)]
