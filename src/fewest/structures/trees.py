"""Trees and forests over the features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from fewest._arrays import Indices
from fewest._checks import is_missing
from fewest.structures.features import Features, as_list


@dataclass(frozen=True, eq=False)
class Forest:
    """Node i has the parent `parents[i]`, and feature j lies in the node `owners[j]`. −1 means none."""

    parents: Indices
    owners: Indices

    @classmethod
    def parse(cls, parents: Any, nodes: Any, features: Features) -> Forest:
        """Read a `Forest`, or each node's parent. Without `nodes`, each feature is a node."""
        if isinstance(parents, Forest):
            if nodes is not None:
                raise ValueError(
                    "parents is a ready tree, which already places the features. Leave out nodes."
                )
            if len(parents.owners) != features.count:
                raise ValueError(f"The tree is over {len(parents.owners)} features, not {features.count}.")
            return parents
        if isinstance(parents, np.ndarray) and parents.ndim == 2 and parents.shape[1] == 4:
            raise ValueError("parents looks like a linkage matrix. Give structures.linkage_tree(linkage).")
        if parents is None or np.isscalar(parents) or hasattr(parents, "adjacency"):
            raise ValueError(f"parents must give each node's parent, with −1 for a root, got {parents!r}.")
        if nodes is None:
            return cls(_read_parents(parents, features), np.arange(features.count))
        links = _read_parents(parents, Features(len(parents)))
        return cls(links, _read_owners(nodes, len(links), features))

    def top_down(self) -> tuple[Forest, Indices]:
        """The same forest with every parent before its children, and each node's old number."""
        count = len(self.parents)
        order = np.arange(count)
        if (self.parents < order).all():
            return self, order
        links = sparse.csr_array((np.ones(count), (self.parents + 1, order + 1)), shape=(count + 1,) * 2)
        order = breadth_first_order(links, 0, return_predecessors=False)[1:].astype(np.intp) - 1
        places = np.full(count + 1, -1)
        places[order] = np.arange(len(order))
        if len(order) < count:
            raise ValueError(f"parents has a cycle: node {places.argmin()} never leads to a root.")
        return Forest(places[self.parents[order]], places[self.owners]), order

    def without(self, removed: Indices) -> Forest:
        owners = self.owners.copy()
        owners[removed] = -1
        return Forest(self.parents, owners)

    def __repr__(self) -> str:
        return f"Forest({len(self.parents)} nodes, {len(self.owners)} features)"


def _read_parents(parents: Any, nodes: Features) -> Indices:
    if isinstance(parents, Mapping):
        given: Any = [None] * nodes.count
        for place, parent in zip(nodes.positions(list(parents), "parents"), parents.values(), strict=True):
            given[place] = parent
    else:
        given = parents if isinstance(parents, np.ndarray) else nodes.align(parents, "parents")
    if not (isinstance(given, np.ndarray) and given.dtype.kind in "iuf"):
        given = np.fromiter((-1 if is_missing(parent) else parent for parent in given), object)
    if given.shape != (nodes.count,):
        raise ValueError(f"parents has the shape {given.shape}, but there are {nodes.count} features.")
    links, has_parent = np.full(nodes.count, -1), given != -1
    links[has_parent] = nodes.positions(given[has_parent], "parents")
    return links


def _read_owners(nodes: Any, n_nodes: int, features: Features) -> Indices:
    items = as_list(nodes) if np.iterable(nodes) and not isinstance(nodes, Mapping) else []
    if not any(np.iterable(item) and not isinstance(item, str) for item in items):
        if len(items) != features.count:
            raise ValueError(
                f"nodes must be the node of each of the {features.count} features, or each node's features."
            )
        return Features(n_nodes).positions(features.align(nodes, "nodes"), "nodes")
    if len(items) != n_nodes:
        raise ValueError(f"nodes has {len(items)} lists of features, but parents has {n_nodes} nodes.")
    owners = np.full(features.count, -1)
    for node, item in enumerate(items):
        members = features.locate(item, "nodes")
        if (taken := owners[members] >= 0).any():
            raise ValueError(f"nodes puts {features.describe(members[taken][0])} in two nodes.")
        owners[members] = node
    if (owners < 0).any():
        raise ValueError(f"nodes puts {features.describe(int(owners.argmin()))} in no node.")
    return owners
