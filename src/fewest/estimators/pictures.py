"""A linear model's coefficients as a picture that suits their structure."""

from typing import Any

import numpy as np

from fewest._arrays import Floats
from fewest._checks import new_axes
from fewest.documents import format_number, label_rows, short_label, side_legend
from fewest.estimators.summary import Term, selected_terms
from fewest.penalties import Fused, Generalized, Segments
from fewest.structures import Forest, Graph
from fewest.structures.groups import read_groups

_MOST_BARS = 40
_MOST_NAMED = 25


def draw_coefficients(model: Any, axes: Any) -> Any:
    penalty, coefs = model._penalty()[0], np.atleast_2d(model.coef_)
    penalty = getattr(penalty, "base", penalty)
    outputs = [""] if len(coefs) == 1 else model._name_outputs()
    graph = getattr(model, "graph_", getattr(penalty, "graph", None))
    if isinstance(graph, Graph) and len(graph.shape) == 2 and graph.size == coefs.size:
        return _draw_image(new_axes(axes), coefs.reshape(graph.shape))
    is_chain = graph is None or (isinstance(graph, Graph) and (graph.heads - graph.tails == 1).all())
    if isinstance(penalty, Fused | Generalized | Segments) and is_chain:
        return _draw_line(new_axes(axes, figsize=(8, 4)), coefs, model.coef_names_, outputs)
    return _draw_bars(axes, selected_terms(model), _families(model, penalty), outputs)


def _draw_image(axes: Any, values: Floats) -> Any:
    largest = np.abs(values).max() or 1.0
    axes.figure.colorbar(axes.imshow(values, cmap="RdBu", vmin=-largest, vmax=largest), label="coefficient")
    return axes


def _draw_line(axes: Any, coefs: Floats, names: Any, outputs: list[str]) -> Any:
    axes.axhline(0, color="0.8", linewidth=1)
    lines = axes.plot(coefs.T, drawstyle="steps-mid")
    ticks = np.arange(0, len(names), -(-len(names) // _MOST_NAMED))
    axes.set_xticks(ticks, list(map(short_label, names[ticks])), rotation=90, parse_math=False)
    axes.set_ylabel("coefficient")
    return side_legend(axes, lines, outputs if len(outputs) > 1 else [])


def _draw_bars(axes: Any, terms: list[Term], families: dict[int, str], outputs: list[str]) -> Any:
    """A bar for each output. With one output, the features of a family lie together and share a colour."""
    title = f"The {_MOST_BARS} largest of {len(terms):,} coefficients" * (len(terms) > _MOST_BARS)
    largest = np.argsort([-np.abs(term.coefs).max() for term in terms], kind="stable")[:_MOST_BARS]
    terms = [terms[place] for place in np.sort(largest)]
    names = list(dict.fromkeys(families.get(term.feature) for term in terms))
    terms.sort(key=lambda term: (term.feature not in families, names.index(families.get(term.feature))))
    axes = new_axes(axes, figsize=(8, 1.2 + 0.22 * max(len(terms), 6)))
    values, places = np.reshape([term.coefs for term in terms], (-1, len(outputs))), np.arange(len(terms))
    if len(outputs) > 1:
        height, labels = 0.8 / len(outputs), outputs
        bars = [
            axes.barh(places - 0.4 + (index + 0.5) * height, own, height)
            for index, own in enumerate(values.T)
        ]
    else:
        labels, own = (
            [name for name in names if name is not None],
            np.array([families.get(term.feature) for term in terms]),
        )
        # Features differ in their units, so a short bar need not be a small effect.
        plain = axes.barh(places, values[:, 0], color="0.6" if labels else "C0")
        axes.bar_label(
            plain, [format_number(value, 3) for value in values[:, 0]], padding=3, fontsize="small"
        )
        axes.use_sticky_edges = False
        axes.margins(x=0.15)
        bars = [
            axes.barh(places[own == name], values[own == name, 0], color=f"C{index}")
            for index, name in enumerate(labels)
        ]
    label_rows(axes, [term.label for term in terms])
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set(
        ylim=(max(len(terms), 1) - 0.4, -0.6),
        xlabel="coefficient",
        title=title if terms else "No feature is selected",
    )
    # There are ten colours.
    return side_legend(axes, bars, labels if len(labels) <= 10 and terms else [])


def _families(model: Any, penalty: Any) -> dict[int, str]:
    """For the features in a group, a piece or a subtree, or with levels, its name."""
    columns = model._encoding.columns
    names = columns.names_of(np.arange(columns.count))
    families = {
        feature: names[feature] for feature, levels in model._encoding.levels.items() if len(levels) > 2
    }
    if getattr(penalty, "groups", None) is not None:
        groups, keys, _ = read_groups(penalty.groups, columns)
        pairs = zip(groups.members.tolist(), groups.owners.tolist(), strict=True)
        families |= {feature: f"group {keys[group]}" for feature, group in pairs if group < len(keys)}
    elif hasattr(penalty, "parents") and getattr(penalty, "over", "features") == "features":
        forest = Forest.parse(penalty.parents, penalty.nodes, columns).top_down()[0]
        depths = np.zeros(len(forest.parents) + 1, dtype=np.intp)
        for node, parent in enumerate(forest.parents.tolist()):
            depths[node] = depths[parent] + 1
        families = {
            feature: f"depth {depth - 1}" for feature, depth in enumerate(depths[forest.owners].tolist())
        }
    elif hasattr(model, "pieces_"):
        for number, piece in enumerate((one for one in model.pieces_ if len(one) > 1), 1):
            families |= dict.fromkeys(columns.sources[piece].tolist(), f"piece {number}")
    return families
