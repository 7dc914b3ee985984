"""Graphs over the features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fewest._arrays import Array, Floats, Indices
from fewest._checks import whole_number
from fewest.structures.features import Features


@dataclass(frozen=True, eq=False)
class Graph:
    """Edge e joins `tails[e]` to the larger `heads[e]`. A negative weight asks for opposite values.

    Edges are sorted, and two join the same nodes only if their signs differ.
    """

    size: int
    tails: Indices
    heads: Indices
    weights: Floats
    #: For a grid, the lengths of its axes.
    shape: tuple[int, ...] = ()

    @classmethod
    def parse(cls, graph: Any, features: Features) -> Graph:
        """Read a `Graph`, a list of edges, an adjacency matrix or a NetworkX graph."""
        if isinstance(graph, Graph):
            if graph.size != features.count:
                raise ValueError(f"graph has {graph.size} nodes, but there are {features.count} features.")
            return graph
        if hasattr(graph, "adjacency"):
            features.positions(list(graph.nodes), "graph")
            graph, directed = list(graph.edges(data="weight", default=1)), graph.is_directed()
            if directed:
                tails, heads, weights = _read_edges(np.array(graph, object), features)
                graph = sparse.coo_array(
                    (weights * (tails != heads), (tails, heads)), shape=(features.count,) * 2
                )
            else:
                return cls.merge(features.count, *_read_edges(np.array(graph, object), features))
        if isinstance(graph, Iterator):
            raise ValueError("graph is an iterator, which only one fit could read. Make it a list.")
        if sparse.issparse(graph):
            return cls._from_adjacency(sparse.coo_array(graph), features)
        table = graph if isinstance(graph, np.ndarray) else np.array(graph, dtype=object)
        square = table.shape == (features.count,) * 2
        if square and (features.count > 3 or (features.count == 3 and (table == table.T).all())):
            order = np.arange(features.count)
            if features.names is not None and hasattr(graph, "columns"):
                order = features.positions(list(map(str, graph.columns)), "graph").argsort()
            return cls._from_adjacency(sparse.coo_array(_weights(table)[order][:, order]), features)
        return cls.merge(features.count, *_read_edges(table, features))

    @classmethod
    def merge(cls, size: int, tails: Indices, heads: Indices, weights: Floats) -> Graph:
        """Sum repeated edges, and drop loops and edges of no weight."""
        real = (tails != heads) & (weights != 0)
        keys = 2 * (np.minimum(tails, heads) * size + np.maximum(tails, heads)) + (weights < 0)
        keys, weights = keys[real], weights[real]
        if not (keys[1:] > keys[:-1]).all():
            keys, places = np.unique(keys, return_inverse=True)
            weights = np.bincount(places, weights).astype(np.float64)
        tails, heads = np.divmod(keys // 2, max(size, 1))
        return cls(size, tails, heads, weights)

    @classmethod
    def path(cls, size: int, nodes: Indices) -> Graph:
        """A chain through some nodes, which rise."""
        return cls(size, nodes[:-1], nodes[1:], np.ones(max(len(nodes) - 1, 0)))

    def without(self, removed: Indices) -> Graph:
        """The same nodes, with no edge at those removed."""
        stays = ~(np.isin(self.tails, removed) | np.isin(self.heads, removed))
        return Graph(self.size, self.tails[stays], self.heads[stays], self.weights[stays])

    def renumbered(self, size: int, places: Indices) -> Graph:
        """Once node j is `places[j]`. The places rise."""
        return Graph(size, places[self.tails], places[self.heads], self.weights)

    def __repr__(self) -> str:
        return f"Graph({self.size} nodes, {len(self.weights)} edges)"

    @classmethod
    def _from_adjacency(cls, matrix: Any, features: Features) -> Graph:
        size = features.count
        if matrix.shape != (size, size):
            raise ValueError(f"graph is a matrix of shape {matrix.shape}, but there are {size} features.")
        matrix = sparse.csr_array((_weights(matrix.data), matrix.coords), shape=matrix.shape)
        diagonal = matrix.diagonal()
        if (diagonal > 0).any() and (np.abs(matrix.sum(axis=1)) <= 1e-9 * diagonal).all():
            raise ValueError(
                "graph is a Laplacian, whose edges would count as negative. Give the adjacency matrix."
            )
        upper, lower = sparse.triu(matrix, 1, "csr"), sparse.triu(matrix.T, 1, "csr")
        mutual = (upper != 0).multiply(lower != 0)
        # A matrix computed in single precision is symmetric only to that.
        if len((odd := ((abs(upper - lower) > 1e-6 * abs(upper)).multiply(mutual)).nonzero())[0]):
            first, second = (features.describe(int(side[0])) for side in odd)
            raise ValueError(f"graph gives the edge between {first} and {second} two different weights.")
        edges = sparse.coo_array(upper + (lower - lower.multiply(mutual)))
        return cls.merge(size, edges.row.astype(np.intp), edges.col.astype(np.intp), edges.data)


def chain(positions: ArrayLike) -> Graph:
    """Join each feature to the next by position, with the weight 1 / their distance."""
    try:
        places = np.asarray(positions)
        places = places.astype(np.float64) if places.dtype.kind not in "mM" else np.array(np.nan)
    except TypeError, ValueError:
        places = np.array(np.nan)
    if places.ndim != 1 or not np.isfinite(places).all():
        raise ValueError("positions must be finite numbers, one a feature.")
    order = places.argsort(kind="stable")
    gaps = np.diff(places[order])
    if not (gaps > 1e-300).all():
        raise ValueError(f"positions must differ, but {places[order[gaps.argmin()]]:g} is there twice.")
    return Graph.merge(len(places), order[:-1], order[1:], 1 / gaps)


def grid(shape: Any) -> Graph:
    """Join neighbours along each axis of an array, whose entries are the features in C order."""
    lengths = [whole_number("Each length in shape", length, 1) for length in np.ravel(shape).tolist()]
    nodes = np.arange(math.prod(lengths)).reshape(lengths or 1)
    lines = [np.moveaxis(nodes, axis, 0) for axis in range(nodes.ndim)]
    tails = np.concatenate([line[:-1].ravel() for line in lines])
    heads = np.concatenate([line[1:].ravel() for line in lines])
    return replace(Graph.merge(nodes.size, tails, heads, np.ones(len(tails))), shape=nodes.shape)


def _read_edges(table: Array, features: Features) -> tuple[Indices, Indices, Floats]:
    table = table.reshape(0, 2) if table.size == 0 else table
    if table.ndim != 2 or table.shape[1] not in (2, 3):
        raise ValueError(
            "graph must be edges, as rows (i, j) or (i, j, weight), a square adjacency matrix or a "
            f"NetworkX graph, but has the shape {table.shape}."
        )
    tails, heads = (features.positions(table[:, side], "graph") for side in (0, 1))
    return tails, heads, _weights(table[:, 2]) if table.shape[1] == 3 else np.ones(len(table))


def _weights(values: Array) -> Floats:
    try:
        weights = values.astype(np.float64) if values.dtype.kind != "c" else np.array(np.nan)
    except TypeError, ValueError:
        weights = np.array(np.nan)
    if not np.isfinite(weights).all():
        raise ValueError(
            "graph has a weight that is not a finite number. An edge is (i, j) or (i, j, weight)."
        )
    return weights
