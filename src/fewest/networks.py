"""A precision matrix as a network: its partial correlations, edge table and NetworkX graph."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fewest._arrays import row_indices
from fewest._checks import optional


def partial_correlations(precision: Any) -> Any:
    """With ones on the diagonal."""
    roots, rows = np.sqrt(precision.diagonal()), row_indices(precision)
    values = np.where(
        rows == precision.indices, 1.0, -precision.data / (roots[rows] * roots[precision.indices])
    )
    return sparse.csr_array(
        (values, precision.indices.copy(), precision.indptr.copy()), shape=precision.shape
    )


def strongest_first(precision: Any) -> tuple[Any, Any, Any]:
    """Each edge's two ends and partial correlation."""
    upper = sparse.triu(partial_correlations(precision), 1, "coo")
    order = np.argsort(-np.abs(upper.data), kind="stable")
    return upper.row[order], upper.col[order], upper.data[order]


def edge_table(precision: Any, names: list[str], library: str) -> Any:
    sources, targets, values = strongest_first(precision)
    labels = np.array(names, dtype=object)
    columns = {
        "source": labels[sources].tolist(),
        "target": labels[targets].tolist(),
        "partial_correlation": values,
    }
    schema = {"source": nw.String(), "target": nw.String(), "partial_correlation": nw.Float64()}
    return nw.from_dict(columns, schema, backend=library).to_native()  # type: ignore[arg-type]


def as_networkx(precision: Any, names: list[Any]) -> Any:
    graph = optional("networkx", "NetworkX", "plots").Graph()
    graph.add_nodes_from(names)
    graph.add_edges_from(
        (
            names[source],
            names[target],
            {"partial_correlation": value, "weight": value, "strength": abs(value)},
        )
        for source, target, value in zip(*(part.tolist() for part in strongest_first(precision)), strict=True)
    )
    return graph
