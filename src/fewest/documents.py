"""Paragraphs and tables, as text for a terminal and as HTML. Whatever the caller named stays text in both."""

import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any

#: Rows of cells under a row of headings. The first column holds labels, and the others values.
type Table = list[list[str]]

_WIDTH = 110
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Document:
    blocks: list[str | Table]

    def text(self) -> str:
        return "\n\n".join(
            textwrap.fill(printable(block), _WIDTH, break_long_words=False, break_on_hyphens=False)
            if isinstance(block, str)
            else "\n".join(_align(block))
            for block in self.blocks
        )

    def html(self) -> str:
        parts = (
            f"<p>{markup(block)}</p>" if isinstance(block, str) else _tabulate(block) for block in self.blocks
        )
        # The second and third classes keep a notebook from reading dollar signs as mathematics.
        return '<div class="fewest tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


class Displayed:
    """Shows `_describe` in a notebook once there is something to describe."""

    def _describe(self) -> Document:
        raise NotImplementedError

    @property
    def _repr_html_(self) -> Any:
        return self._describe().html if self._is_ready else super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if not self._is_ready:
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {"text/plain": repr(self), "text/html": self._describe().html()}

    @property
    def _is_ready(self) -> bool:
        return hasattr(self, "certificate_") or not hasattr(self, "fit")


def printable(text: str) -> str:
    """A name must not be able to move the cursor or start a new line."""
    return (
        text
        if text.isprintable()
        else "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    )


def format_number(value: float, digits: int) -> str:
    """To so many significant digits, with thousands written out."""
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def markup(text: str) -> str:
    return escape(printable(text))


def short_label(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"


def label_rows(axes: Any, names: list[str]) -> None:
    """Name the rows of a chart, from the top."""
    axes.set_yticks(range(len(names)), list(map(short_label, names)), parse_math=False)


def side_legend(axes: Any, handles: Any, labels: list[str]) -> Any:
    """Name what is drawn, if there are any labels, and return the axes."""
    if labels:
        legend = axes.legend(
            handles, [""] * len(labels), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
        )
        # Matplotlib would hide a label that starts with an underscore, and typeset one with dollar signs.
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=short_label(label), parse_math=False)
    return axes


def _align(rows: Table) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    widths = [max(width, 12) for width in widths]
    return [
        "  ".join(["", label.ljust(first), *map(str.rjust, cells, widths, strict=False)]).rstrip()
        for label, *cells in rows
    ]


def _tabulate(rows: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ["left"] + ["right"] * (len(cells) - 1)
        inner = (
            f'<{tag} style="text-align:{side}">{markup(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(inner)}</tr>"

    body = "\n".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>\n{body}\n</tbody></table>"
