from typing import Any

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._checks import numbers
from fewest.norms import TreeNorm
from fewest.penalties.structured import Structured
from fewest.structures import Features, Forest


class Tree(Structured):
    """α Σ over nodes of weight × the ℓ2 or ℓ∞ norm of the node with its descendants.

    `parents` gives each node's parent, with −1 for a root, or is a tree from `fewest.structures`. Each
    feature is a node, unless `nodes` gives each feature's node or each node's features. With `over="tasks"`
    the tree holds the tasks in place of the features, and applies to each feature's coefficients.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        parents: Any = None,
        norm: float = 2,
        weights: Any = None,
        *,
        nodes: Any = None,
        over: str = "features",
    ) -> None:
        self.alpha = alpha
        self.parents = parents
        self.norm = norm
        self.weights = weights
        self.nodes = nodes
        self.over = over

    def build(self, features: Features, keep: Indices) -> TreeNorm:
        if not np.isscalar(self.norm) or self.norm not in (2, np.inf):
            raise ValueError(f"Tree's norm must be 2 or np.inf, got {self.norm!r}. Group takes any other.")
        if self.over not in ("features", "tasks"):
            raise ValueError(f"over must be 'features' or 'tasks', got {self.over!r}.")
        if self.over == "features":
            forest, weights = self._read(features)
            owners = forest.without(keep).owners[features.sources]
            return TreeNorm(features.n_coefs, weights, forest.parents, owners, float(self.norm))
        try:
            forest, weights = self._read(Features(features.width))
        except ValueError as error:
            raise ValueError(str(error).replace("feature", "task").replace("column", "task")) from None
        shifts = len(weights) * np.arange(features.count)[:, None]
        parents, owners = np.where(forest.parents < 0, -1, forest.parents + shifts), forest.owners + shifts
        owners[keep] = -1
        weights = np.tile(weights, features.count)
        return TreeNorm(
            features.n_coefs, weights, parents.ravel(), owners[features.sources].ravel(), float(self.norm)
        )

    def _read(self, held: Features) -> tuple[Forest, Floats]:
        forest, order = Forest.parse(self.parents, self.nodes, held).top_down()
        if (weights := self.weights) is None:
            return forest, np.ones(len(order))
        if hasattr(weights, "items"):
            named = self.nodes is None and len(order) == held.count
            weights = (held if named else Features(len(order))).align(weights, "weights")
        return forest, numbers("Tree's weights", weights, len(order), "node")[order]
