"""A Dask array. Tasks run on the current client's workers, or with none, on local threads."""

import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cached_property, partial, reduce
from itertools import product
from operator import add
from typing import Any

import numpy as np

from fewest._arrays import Array, Indices
from fewest._checks import optional
from fewest.partitioned import limits
from fewest.partitioned.base import Arguments, Partitioned, no_arguments
from fewest.partitioned.hosting import as_dense, is_on_device, is_on_host, pick
from fewest.partitioned.local import Local, kept

# How many results one task merges.
_FAN_IN = 8
# Arguments of more bytes than this go to the workers apart from the graph.
_LARGEST_GRAPH = 1 << 17
_RETRIES = 3


class _Job:
    """A task on one block. Dask would search a tuple or a dataclass for keys."""

    def __init__(
        self, task: Callable[..., Any], arguments: tuple[Any, ...], block: Any, rows: slice, columns: slice
    ) -> None:
        self.task, self.arguments, self.block, self.rows, self.columns = task, arguments, block, rows, columns
        parts = (part for one in arguments for part in (one if isinstance(one, tuple) else [one]))
        self.n_bytes = sum(getattr(part, "nbytes", 0) for part in parts)

    def run(self, block: Any) -> Any:
        if block.shape != (
            shape := (self.rows.stop - self.rows.start, self.columns.stop - self.columns.start)
        ):
            raise ValueError(f"A block of X has the shape {block.shape}, but its chunks say {shape}.")
        if not (is_on_host(block) or is_on_device(block)):
            block = block.tocsc() if hasattr(block, "tocsc") else np.asarray(block)
        return self.task(block, *self.arguments)


class OnCluster(Partitioned):
    def __init__(self, array: Any) -> None:
        self.array = array
        heights, widths = (np.cumsum([0, *chunks]) for chunks in array.chunks)
        super().__init__(heights, widths, array.dtype)
        # A graph with nothing in it but the blocks stands for data that are already in memory.
        self.reads_ahead = len(array.__dask_graph__()) > array.npartitions

    @classmethod
    def of(cls, array: Any) -> OnCluster:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        if 0 in array.shape:
            raise ValueError(f"X must have rows and columns, but has the shape {array.shape}.")
        if isinstance(array._meta, np.ma.MaskedArray):
            array = _dask().array.ma.filled(array.astype(np.float64), np.nan)
        return cls(array)

    @classmethod
    def of_parts(cls, parts: list[list[Any]], heights: list[int], widths: list[int], dtype: Any) -> OnCluster:
        """From a delayed block for each range of rows and of columns."""
        arrays, meta = _dask().array, np.empty((0, 0), dtype)
        grid = [
            [
                arrays.from_delayed(part, (height, width), meta=meta)
                for part, width in zip(row, widths, strict=True)
            ]
            for row, height in zip(parts, heights, strict=True)
        ]
        return cls(arrays.block(grid))

    @classmethod
    def reading(cls, matrix: Local) -> OnCluster:
        """The workers read the blocks, and hold on to them if they take under half of their memory."""
        read = _dask().delayed(matrix.source.read, traverse=False)
        parts = [[read(rows, columns) for columns in matrix.column_parts] for rows in matrix.row_parts]
        sizes = (
            [part.stop - part.start for part in parts] for parts in (matrix.row_parts, matrix.column_parts)
        )
        spread = cls.of_parts(parts, *sizes, matrix.dtype)  # type: ignore[call-arg]
        return spread._persisted() or spread

    def map(
        self, task: Callable[..., Any], arguments: Arguments = no_arguments
    ) -> Iterator[tuple[slice, slice, Any]]:
        jobs = self._jobs(task, arguments)
        # If the results are the blocks themselves, only a few may be here at once.
        step = max(1, len(jobs) * limits.MOST_GATHERED // self.n_bytes if task is as_dense else len(jobs))
        for first in range(0, len(jobs), step):
            some = jobs[first : first + step]
            for job, result in zip(some, self._run([[job] for job in some], add), strict=True):
                yield job.rows, job.columns, result

    def total(
        self, task: Callable[..., Any], arguments: Arguments, merge: Callable[[Any, Any], Any] = add
    ) -> list[Any]:
        stripes: dict[int, list[_Job]] = {}
        for job in self._jobs(task, arguments):
            stripes.setdefault(job.columns.start, []).append(job)
        return self._run([stripes[first] for first in sorted(stripes)], merge)

    def part(self, columns: Indices | slice) -> OnCluster:
        if isinstance(columns, slice) or len(self.column_parts) > 1:
            return OnCluster(self.array[:, columns])
        return self.mix(partial(pick, places=columns), len(columns), self.dtype)

    def whole_rows(self) -> OnCluster:
        if len(self.column_parts) == 1:
            return self
        height = max(1, 2 * limits.BLOCK // (self.shape[1] * self.dtype.itemsize))
        return OnCluster(self.array.rechunk({0: min(height, max(self.array.chunks[0])), 1: -1}))

    def mix(self, function: Callable[[Any], Any], width: int, dtype: Any) -> OnCluster:
        array = self.whole_rows().array
        return OnCluster(_map_blocks(function, array, chunks=(array.chunks[0], (width,)), dtype=dtype))

    def each(self, function: Callable[[Any, Any], Any], by_column: Array) -> OnCluster:
        values = _dask().array.from_array(by_column[None], chunks=((1,), self.array.chunks[1]))
        return OnCluster(_map_blocks(partial(_with_row, function), self.array, values, dtype=self.dtype))

    def keep(self) -> Partitioned:
        if _client() is None or self.n_bytes <= limits.LEAST_GATHERED:
            return kept(self)
        return self._persisted() or self

    def _persisted(self) -> OnCluster | None:
        if (client := _client()) is None:
            return None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        memory = sum(worker["memory_limit"] or np.inf for worker in workers)
        return OnCluster(client.persist(self.array)) if 2 * self.n_bytes < memory else None

    def _jobs(self, task: Callable[..., Any], arguments: Arguments) -> list[_Job]:
        return [
            _Job(task, own, (self.array.name, i, j), rows, columns)
            for (i, rows), (j, columns) in product(enumerate(self.row_parts), enumerate(self.column_parts))
            if rows.stop > rows.start
            and columns.stop > columns.start
            and (own := arguments(rows, columns)) is not None
        ]

    def _run(self, groups: list[list[_Job]], merge: Callable[[Any, Any], Any]) -> list[Any]:
        """Each group's merged results."""
        for _ in range(_RETRIES):
            # Dask computes a lost block again, but cannot bring back the vectors that a lost worker held.
            with suppress(CancelledError):
                return self._attempt(groups, merge)
        return self._attempt(groups, merge)

    def _attempt(self, groups: list[list[_Job]], merge: Callable[[Any, Any], Any]) -> list[Any]:
        from dask.optimization import cull

        jobs, client = [job for group in groups for job in group], _client()
        # The scheduler would keep large arguments in its log.
        is_heavy = client is not None and sum(job.n_bytes for job in jobs) > _LARGEST_GRAPH
        sent = iter(client.scatter(jobs, hash=False) if is_heavy else jobs)
        name, roots, tasks = f"fewest-{uuid.uuid4().hex}", [], dict[Any, Any]()

        def enter(*task: Any) -> Any:
            tasks[key := (name, len(tasks))] = task
            return key

        # The tree is fixed, so the order of the sums does not depend on which worker is first, or is lost.
        for group in groups:
            keys = [enter(_Job.run, next(sent), job.block) for job in group]
            while len(keys) > 1:
                keys = [
                    enter(partial(reduce, merge), keys[first : first + _FAN_IN])
                    for first in range(0, len(keys), _FAN_IN)
                ]
            roots += keys
        graph = self._graph | tasks
        return list(_dask().base.get_scheduler(collections=[self.array])(cull(graph, roots)[0], roots))

    @cached_property
    def _graph(self) -> dict[Any, Any]:
        return dict(self.array.__dask_graph__())


def _dask() -> Any:
    optional("dask.array", "Dask", "dask")
    return sys.modules["dask"]


def _client() -> Any:
    """The client that computations go to, if there is one."""
    client = getattr(_dask().base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "persist") else None


def _map_blocks(function: Callable[..., Any], *arrays: Any, dtype: Any, **layout: Any) -> Any:
    name = f"fewest-block-{uuid.uuid4().hex}"
    return _dask().array.map_blocks(function, *arrays, name=name, meta=np.empty((0, 0), dtype), **layout)


def _with_row(function: Callable[[Any, Any], Any], block: Any, values: Array) -> Any:
    return function(block, values[0])
