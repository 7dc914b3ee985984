"""A fitted model in words and tables."""

from typing import Any, NamedTuple

import numpy as np

from fewest import networks
from fewest._arrays import Floats, Indices
from fewest.documents import Document, Table
from fewest.problem import Certificate

_SHOWN_EDGES = 20
_MEANINGS = {
    "optimal": "The model is proved best, to within the tolerance.",
    "local": "The search found no better model, and any that exists is better by at most the gap.",
    "unproved": "The solver settled, with no bound to show that the model is best.",
    "stopped": "A limit ended the search.",
}
_UNITS = {"dates": " (per day)", "durations": " (per day)", "times": " (per hour)"}


class Term(NamedTuple):
    """A selected feature, or one of its levels, with a coefficient for each output."""

    feature: int
    level: str | None
    label: str
    coefs: Floats


def selected_terms(model: Any) -> list[Term]:
    """A text column has a term for each level, and the first is its reference."""
    encoding, coefs, terms = model._encoding, np.atleast_2d(model.coef_).T, []
    for feature, name in zip(model.support_.nonzero()[0].tolist(), model.selected_features_, strict=True):
        first = encoding.columns.firsts[feature]
        if len(levels := encoding.levels.get(feature, [])) < 2:
            terms.append(
                Term(feature, None, name + _UNITS.get(encoding.kinds.get(feature), ""), coefs[first])
            )
            continue
        if encoding.implied:
            terms.append(
                Term(feature, levels[0], f"{name}={levels[0]} (reference)", 0 * np.abs(coefs[first]))
            )
        own = enumerate(levels[encoding.implied :], first)
        terms += [Term(feature, level, f"{name}={level}", coefs[place]) for place, level in own]
    return terms


def describe_linear(model: Any) -> Document:
    title = (
        f"{type(model).__name__}: {model.support_.sum()} of {model.n_features_in_} features, "
        f"{model._describe_loss()}"
    )
    lines = [(term.label, term.coefs) for term in selected_terms(model)]
    if hasattr(model, "pieces_"):
        title += f", {len(model.pieces_)} piece{'s' * (len(model.pieces_) > 1)}"
        lines = (
            _merge_pieces(model.coef_names_.tolist(), np.atleast_2d(model.coef_).T, model.pieces_) or lines
        )
    if not hasattr(model, "event_times_"):
        lines.append(("(intercept)", np.ravel(model.intercept_)))
    headings = ["coefficient"] if np.size(model.intercept_) == 1 else model._name_outputs()
    table = [
        ["feature", *headings],
        *([name, *(f"{value:.6g}" for value in values)] for name, values in lines),
    ]
    return Document([title, table, *_describe_certificate(model.certificate_)])


def describe_graph(model: Any) -> Document:
    title = f"{type(model).__name__}: {model.n_edges_:,} edge{'s' * (model.n_edges_ != 1)}"
    title += f" among {model.n_features_in_:,} variables" + model._describe_rest()
    names, edges = model._names, (part[:_SHOWN_EDGES] for part in networks.strongest_first(model.precision_))
    rows = [[f"{names[i]} – {names[j]}", f"{value:.4f}"] for i, j, value in zip(*edges, strict=True)]
    rows += [[f"and {model.n_edges_ - len(rows):,} weaker ones", ""]] * (model.n_edges_ > len(rows))
    return Document(
        [title, [["edge", "partial correlation"], *rows], *_describe_certificate(model.certificate_)]
    )


def _merge_pieces(names: list[str], coefs: Floats, pieces: list[Indices]) -> list[tuple[str, Floats]]:
    """A line for each piece that is not 0, or none if a piece's coefficients differ in the caller's units."""
    if not all((coefs[piece] == coefs[piece[0]]).all() for piece in pieces):
        return []
    return [
        (
            ", ".join(names[j] for j in piece)
            if len(piece) < 3
            else f"{names[piece[0]]} … {names[piece[-1]]} ({len(piece)})",
            coefs[piece[0]],
        )
        for piece in pieces
        if coefs[piece[0]].any()
    ]


def _describe_certificate(certificate: Certificate) -> list[str | Table]:
    table = [
        ["Certificate", ""],
        ["objective", f"{certificate.objective:.6g}"],
        ["lower bound", f"{certificate.lower_bound:.6g}"],
        ["gap", f"{certificate.gap:.3g}"],
        ["status", certificate.status],
    ]
    return [table, _MEANINGS[certificate.status]]
