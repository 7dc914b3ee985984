"""A network as a picture."""

import math
from collections import Counter
from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from fewest._arrays import Floats
from fewest._checks import new_axes, optional
from fewest.documents import short_label, side_legend
from fewest.networks import strongest_first

_POSITIVE, _NEGATIVE = "#2b6cb0", "#c53030"
# More names than this would cover each other.
_MOST_NAMED = 60
_MOST_COLOURS = 20
_MOST_SPACED = 1200


def draw_network(precision: Any, names: list[str], axes: Any, groups: list[Any] | None, most: int) -> Any:
    axes, matplotlib = new_axes(axes, figsize=(9, 5.5)), optional("matplotlib", "Matplotlib", "plots")
    sources, targets, values = strongest_first(precision)
    n_edges, (sources, targets, values) = len(values), (part[:most] for part in (sources, targets, values))
    shown = (
        np.arange(len(names)) if len(names) <= _MOST_NAMED or not n_edges else np.union1d(sources, targets)
    )
    ends, sizes = shown.searchsorted(np.column_stack([sources, targets])), np.abs(values)
    sizes = sizes / sizes.max(initial=0.0)
    places, few = _lay_out(len(shown), ends, sizes), len(shown) <= _MOST_NAMED
    colours = matplotlib.colors.to_rgba_array([_POSITIVE, _NEGATIVE])[(values < 0) * 1]
    colours[:, 3] = 0.3 + 0.6 * sizes
    widths = (0.6 + 3.4 * sizes) * (1.0 if few else 0.45)
    axes.add_collection(
        matplotlib.collections.LineCollection(places[ends], colors=colours, linewidths=widths)
    )
    handles = [
        axes.plot([], [], color=colour, label=f"{word} partial correlation")[0]
        for colour, word, sign in ((_POSITIVE, "positive", 1), (_NEGATIVE, "negative", -1))
        if (values * sign > 0).any()
    ]
    style = {
        "s": 120 if few else max(6, min(45, 12_000 / len(shown))),
        "edgecolors": "white",
        "linewidths": 0.5,
    }
    labels = [None] * len(shown) if groups is None else [str(groups[node]) for node in shown.tolist()]
    commonest = [label for label, _ in Counter(labels).most_common(_MOST_COLOURS) if label is not None]
    palette = matplotlib.colormaps["tab10" if len(commonest) <= 10 else "tab20"].colors
    axes.scatter(*places.T, color="0.45", zorder=2, **style)
    for label, colour in zip(sorted(commonest), palette, strict=False):
        own = np.array([other == label for other in labels])
        handles.append(axes.scatter(*places[own].T, color=colour, label=label, zorder=3, **style))
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.75}
    for node, place in zip(shown.tolist() if few else [], places, strict=False):
        position = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
        axes.annotate(
            short_label(names[node]), place, bbox=backing, fontsize=9, parse_math=False, zorder=4, **position
        )
    side_legend(axes, handles, [handle.get_label() for handle in handles])
    title = f"{n_edges:,} edge{'s' * (n_edges != 1)}"
    title = title if n_edges == len(values) else f"The strongest {len(values):,} of {title}"
    axes.set_title(f"{title}, {len(shown):,} of {len(names):,} variables")
    axes.margins(0.1 if few else 0.02)
    axes.set_axis_off()
    return axes


def _lay_out(count: int, ends: Any, sizes: Floats) -> Floats:
    """Each component gets a square in proportion to its size, on shelves with the largest first."""
    networkx = optional("networkx", "NetworkX", "plots")
    graph = networkx.empty_graph(count)
    graph.add_weighted_edges_from(zip(*ends.T.tolist(), sizes.tolist(), strict=True))
    components = sorted(map(sorted, networkx.connected_components(graph)), key=len, reverse=True)
    boxes = []
    for nodes in components:
        own = _arrange(networkx, graph.subgraph(nodes), nodes)
        boxes.append((own - own.min(axis=0)) * (math.sqrt(len(nodes)) - 1) / (np.ptp(own, axis=0).max() or 1))
    extents = np.array([box.max(axis=0) + 0.8 for box in boxes])
    width = max(extents[:, 0].max(), 1.2 * math.sqrt(extents.prod(axis=1).sum()))
    places, left, top, height = np.empty((count, 2)), 0.0, 0.0, 0.0
    for nodes, box, (across, down) in zip(components, boxes, extents, strict=True):
        if left and left + across > width:
            left, top, height = 0.0, top + height, 0.0
        places[nodes] = (box + np.array([left, top])) * [1, -1]
        left, height = left + across, max(height, down)
    return places


def _arrange(networkx: Any, graph: Any, nodes: list[int]) -> Floats:
    if len(nodes) <= 2:
        return np.array([[0.0, 0.0], [1.0, 0.0]])[: len(nodes)]
    if len(nodes) <= _MOST_SPACED:
        # Distances along the graph keep nodes apart, where springs would pull strong edges into knots.
        lengths = networkx.to_scipy_sparse_array(graph, nodes)
        lengths.data = 1 / (0.5 + np.sqrt(lengths.data))
        places = _match_distances(shortest_path(lengths))
    else:
        positions = networkx.spring_layout(graph, seed=0)
        places = np.array([positions[node] for node in nodes])
    # The long side lies along the page.
    turned: Floats = places @ np.linalg.eigh(np.cov(places.T))[1][:, ::-1]
    return turned


def _match_distances(distances: Floats) -> Floats:
    """Stress majorisation, from classical scaling. NetworkX's takes minutes on a long chain."""
    count, squares = len(distances), distances**2
    squares = squares - squares.mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    places: Floats = vectors[:, -2:] * np.sqrt(np.abs(values[-2:]) / 2)
    # Nodes that play the same part would otherwise stay on one spot.
    places += np.random.default_rng(0).normal(0, 0.05, places.shape)
    inverses = (1 - np.eye(count)) / (distances + np.eye(count))
    solver = np.linalg.inv(np.diag((inverses**2).sum(axis=1)) - inverses**2 + 1 / count)
    for _ in range(min(300, 100_000_000 // count**2)):
        pulls = inverses / np.maximum(cdist(places, places), 1e-9)
        places = solver @ (pulls.sum(axis=1, keepdims=True) * places - pulls @ places)
    return places
