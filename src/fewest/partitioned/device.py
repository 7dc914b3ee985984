"""An array on a GPU, or on any device that the array API reaches."""

from functools import partial
from typing import Any

from fewest._arrays import Indices
from fewest.partitioned import limits
from fewest.partitioned.base import Partitioned
from fewest.partitioned.hosting import namespace, pick, to_host
from fewest.partitioned.local import Local, Source


class OnDevice(Local):
    """Blocks are views, so that a copy in double precision is never of the whole array."""

    reads_ahead = False

    @classmethod
    def of(cls, array: Any) -> OnDevice:
        xp, array = namespace(array), array.detach() if hasattr(array, "detach") else array
        if str(getattr(array, "layout", "strided")).rpartition(".")[2] != "strided":
            raise ValueError("X is a sparse tensor. Give it as a SciPy sparse matrix.")
        # NumPy lacks some of the half-precision types, and single precision holds them all.
        narrow = xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits < 32
        corner = _read(array, narrow, slice(0, 1), slice(0, 1))
        shape = (array.shape[0], array.shape[1])
        return cls(Source(partial(_read, array, narrow), shape, to_host(corner).dtype, threaded=False))

    @property
    def room(self) -> int:
        # Products on any larger working set are quicker where it lies.
        return limits.LEAST_GATHERED

    def keep(self) -> Partitioned:
        blocks = [block for _, _, block in self.whole_rows().map(lambda block: block)]
        return self.of(blocks[0] if len(blocks) == 1 else namespace(blocks[0]).concat(blocks, axis=0))

    @staticmethod
    def _block_entries(itemsize: int) -> int:
        return limits.DEVICE_BLOCK // 8


def _read(array: Any, narrow: bool, rows: slice, columns: Indices | slice) -> Any:
    block = array[rows, columns] if isinstance(columns, slice) else pick(array[rows, :], columns)
    return namespace(block).astype(block, namespace(block).float32) if narrow else block
