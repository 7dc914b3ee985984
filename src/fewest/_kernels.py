"""How loops are compiled and run.

Kernels are serial and release the GIL. They allocate nothing: the caller passes in every buffer.
"""

import gc
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from numba.core import caching, event
from numba.extending import register_jitable
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

# Full fastmath would delete the tests for NaN and infinity. Without allocation there is nothing to
# reference-count, and leaving that out shortens both compiling and every call to a helper.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_HELPERS: set[Callable[..., Any]] = set()


class _PauseCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes so many objects that collecting them as it goes would add a fifth to its time."""

    _paused_by: Any = None

    def on_start(self, compiling: Any) -> None:
        dispatcher = compiling.data["dispatcher"]
        if gc.isenabled() and str(getattr(dispatcher, "__module__", "")).startswith("fewest."):
            self._paused_by = dispatcher
            gc.disable()

    def on_end(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] is self._paused_by:
            self._paused_by = None
            gc.enable()


event.register("numba:compile", _PauseCollector())


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba would first set up its whole compiler, for longer than most fits take.

    Kernels need none of that to run, since they allocate nothing and call only each other and C's maths.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _helper_files(function: Callable[..., Any]) -> set[str]:
    """The other files whose helpers this function's module imports, directly or not."""
    files = set()
    for value in function.__globals__.values():
        if isinstance(value, FunctionType) and value in _HELPERS and value.__module__ != function.__module__:
            files |= {value.__code__.co_filename, *_helper_files(value)}
    return files


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, on first use."""
    # Numba's cache watches only the kernel's own file, and is filed under this name.
    for file in sorted(_helper_files(function)):
        function.__qualname__ += f"_{zlib.crc32(Path(file).read_bytes()):x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # With no folder that can hold the cache, as in a read-only install, it is compiled in each process.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    _HELPERS.add(function)
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper for the innermost loops, where passing its arrays would cost as much as its work."""
    _HELPERS.add(function)
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Sharing:
    """BLAS has one limit on threads for the process, so the first to ask sets it and the last lifts it."""

    lock, n_users, limit = threading.Lock(), 0, cast(Any, None)


@contextmanager
def sharing_cores(n_threads: int) -> Iterator[None]:
    """Give each of so many threads its share of BLAS's."""
    with _Sharing.lock:
        if not _Sharing.n_users:
            _Sharing.limit = _thread_pools().limit(limits=max(1, count_cores() // n_threads))
        _Sharing.n_users += 1
    try:
        yield
    finally:
        with _Sharing.lock:
            _Sharing.n_users -= 1
            if not _Sharing.n_users:
                _Sharing.limit.restore_original_limits()


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def in_parallel(task: Callable[[int, int], object], length: int, work: int) -> None:
    """Call `task(start, stop)` on ranges that cover `length`, on threads if `work` entries repay them."""
    if work < 4_000_000:
        task(0, length)
        return
    threads = min(count_cores(), work // 2_000_000, length)
    edges = [length * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(task, edges[:-1], edges[1:]))


def interruptibly(call: Callable[[], object], stop: NDArray[Any], out_of_time: Callable[[], bool]) -> None:
    """Run a long kernel that polls `stop[0]`, and set that to 1 when time is out or on Ctrl-C."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        try:
            while not running.done() and not out_of_time():
                wait([running], timeout=0.05)
        finally:
            stop[0] = not running.done()
        running.result()
