"""Designs: the only code that touches X."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from fewest._arrays import Floats
from fewest.designs.base import Design, Packed
from fewest.designs.dense import DenseDesign
from fewest.designs.operator import OperatorDesign
from fewest.designs.partitioned import PartitionedDesign
from fewest.designs.sparse import SparseDesign
from fewest.partitioned import Partitioned
from fewest.structures import Features

__all__ = ["DenseDesign", "Design", "OperatorDesign", "Packed", "SparseDesign", "as_design"]


def as_design(
    matrix: Any, weights: Floats, probe: Floats, features: Features, *, center: bool, scale: bool
) -> tuple[Design, Floats]:
    """`Design.view` of an array, a partitioned matrix, or a SciPy sparse matrix or linear operator."""
    storage: type[Design] = DenseDesign if isinstance(matrix, np.ndarray) else SparseDesign
    storage = OperatorDesign if isinstance(matrix, LinearOperator) else storage
    storage = PartitionedDesign if isinstance(matrix, Partitioned) else storage
    return storage.view(matrix, weights, probe, features, center=center, scale=scale)
