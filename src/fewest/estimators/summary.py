"""A fitted model as plain text."""

from collections.abc import Sequence

from fewest._arrays import Floats, Indices
from fewest.problem import Certificate

_MEANINGS = {
    "optimal": "proved best, to within the tolerance",
    "local": "the search found no better model, and any that exists is better by at most the gap",
    "unproved": "the solver settled, with no bound to show that it is best",
    "stopped": "a limit ended the search",
}


def merge_pieces(names: list[str], coefs: Floats, pieces: list[Indices]) -> tuple[list[str], Floats]:
    """One name and column for each piece, if its coefficients are the same in the caller's units."""
    if not all((coefs[:, piece] == coefs[:, piece[:1]]).all() for piece in pieces):
        return names, coefs
    labels = [
        ", ".join(names[j] for j in piece)
        if len(piece) < 3
        else f"{names[piece[0]]} … {names[piece[-1]]} ({len(piece)})"
        for piece in pieces
    ]
    return labels, coefs[:, [piece[0] for piece in pieces]]


def format_summary(
    title: str,
    names: Sequence[str],
    headings: Sequence[str],
    coefs: Floats,
    intercepts: Floats | None,
    certificate: Certificate,
) -> str:
    """`coefs` has a row for each of the `headings`, and a column for each of the `names`."""
    lines = list(zip(names, coefs.T, strict=True)) + (
        [] if intercepts is None else [("(intercept)", intercepts)]
    )
    rows = [
        ["feature", *headings],
        *([name, *(f"{value:.6g}" for value in values)] for name, values in lines),
    ]
    return "\n".join([title, "", *format_table(rows), "", *format_certificate(certificate)])


def printable(text: str) -> str:
    """A name must not be able to move the cursor or start a new line."""
    return text if text.isprintable() else repr(text)


def format_table(rows: list[list[str]]) -> list[str]:
    """Labels on the left, and numbers on the right."""
    rows = [list(map(printable, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join(
            ["", label.ljust(first), *map(str.rjust, cells, (max(width, 12) for width in widths))]
        ).rstrip()
        for label, *cells in rows
    ]


def format_certificate(certificate: Certificate) -> list[str]:
    return [
        "Certificate",
        f"  objective    {certificate.objective:.6g}",
        f"  lower bound  {certificate.lower_bound:.6g}",
        f"  gap          {certificate.gap:.3g}",
        f"  status       {certificate.status}: {_MEANINGS[certificate.status]}",
    ]
