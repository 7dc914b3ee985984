"""A fitted model as plain text."""

from collections.abc import Sequence

from fewest._arrays import Floats
from fewest.problem import Certificate

_MEANINGS = {
    "optimal": "proved best, to within the tolerance",
    "local": "the search found no better model, and any that exists is better by at most the gap",
    "unproved": "the solver settled, with no bound to show that it is best",
    "stopped": "a limit ended the search",
}


def format_summary(
    title: str, names: Sequence[str], coefs: Floats, intercept: float, certificate: Certificate
) -> str:
    # A name must not be able to move the cursor or start a new line.
    labels = [name if name.isprintable() else repr(name) for name in names]
    rows = [("feature", "coefficient")]
    rows += [(label, f"{coef:.6g}") for label, coef in zip(labels, coefs, strict=True)]
    rows.append(("(intercept)", f"{intercept:.6g}"))
    width = max(len(label) for label, _ in rows)
    return "\n".join(
        [
            title,
            "",
            *(f"  {label:<{width}}  {value:>12}" for label, value in rows),
            "",
            "Certificate",
            f"  objective    {certificate.objective:.6g}",
            f"  lower bound  {certificate.lower_bound:.6g}",
            f"  gap          {certificate.gap:.3g}",
            f"  status       {certificate.status}: {_MEANINGS[certificate.status]}",
        ]
    )
