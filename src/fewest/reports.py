"""One self-contained page about a model."""

import base64
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fewest._checks import optional
from fewest.assessment import Assessment
from fewest.documents import Document, markup
from fewest.estimators.summary import selected_terms
from fewest.selection.base import Selector
from fewest.selection.path import check_estimator
from fewest.selection.refitting import chosen_model
from fewest.writing import spare_data, write_text

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff; overflow-wrap: break-word }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #cbd5e0 }
.fewest { overflow-x: auto }
table { border-collapse: collapse; margin: 1.2rem 0; min-width: min(26rem, 100%) }
th, td { padding: 0.15rem 0.7rem; font-variant-numeric: tabular-nums }
th { border-bottom: 2px solid #a0aec0 }
tbody tr:nth-child(even) { background: #f4f6f9 }
figure { margin: 1.5rem 0 }
figcaption { color: #4a5568; font-size: 0.9rem }
img { max-width: 100% }
"""
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""


def write_report(
    subject: Any,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    notes: list[str] | None = None,
    fits: Any = None,
) -> None:
    """Write a page with a fitted model, its certificate and its plots, and for an `Assessment`, its findings.

    `notes` are paragraphs about the data. `fits` is a `Path` to draw, for a model that is not a selector.
    """
    spare_data(Path(path))
    model = subject.model if isinstance(subject, Assessment) else subject
    check_estimator("write_report", model.estimator if isinstance(model, Selector) else model)
    parts = ["<h2>Data</h2>", Document(list(notes)).html()] if notes else []
    parts += [
        "<h2>Model</h2>",
        model._describe().html(),
        *_model_figures(model, getattr(model, "path_", fits)),
    ]
    if isinstance(subject, Assessment):
        parts += [
            "<h2>On new data</h2>",
            subject._describe().html(),
            _figure(subject.plot_risk, 3.5, "The loss on the training rows and on new ones."),
        ]
        if subject.choices:
            height = 1.2 + 0.22 * len(subject._shown())
            parts.append(
                _figure(subject.plot_selection, height, "How steady the choice is when the rows change.")
            )
    write_text(
        Path(path),
        _PAGE.format(
            policy=_POLICY, style=_STYLE, title=markup(title or type(model).__name__), body="\n".join(parts)
        ),
    )


def _model_figures(model: Any, path: Any) -> Iterator[str]:
    if hasattr(model, "precision_"):
        yield _figure(model.plot, 5.5, "The graph. Thicker edges have larger partial correlations.")
    elif model.support_.any():
        height = min(1.8 + 0.22 * len(selected_terms(chosen_model(model))), 10)
        yield _figure(model.plot, max(height, 3), "The coefficients, in the data's units.")
    if isinstance(model, Selector):
        yield _figure(model.plot_tuning, 3.5, "How the strength was chosen.")
    if path is not None and len(path.grid) > 1:
        yield _figure(path.plot, 4, "The path: the model at each strength.")


def _figure(draw: Callable[[Any], Any], height: float, caption: str) -> str:
    figure, picture = (
        optional("matplotlib.figure", "Matplotlib", "plots").Figure((8, height), layout="constrained"),
        io.BytesIO(),
    )
    draw(figure.subplots())
    figure.savefig(picture, format="png", dpi=130, metadata={"Software": None})
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'
