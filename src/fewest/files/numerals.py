"""Numbers as spreadsheets write them."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fewest._arrays import Floats

_GROUPED = {
    "point": r"^[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$",
    "comma": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}


@dataclass
class Marks:
    """What a file has shown of its decimal mark, for a number such as 1.234 that could have either."""

    given: str | None
    separator: str
    #: A spreadsheet's own numbers arrive with decimal points.
    from_sheet: bool
    seen: set[str] = field(default_factory=set)

    @classmethod
    def seen_in(cls, cells: list[str], given: str | None, separator: str, from_sheet: bool) -> Marks:
        marks = cls(given, separator, from_sheet)
        point, comma = ~np.isnan(read_numerals(pl.Series(cells, dtype=pl.String)))
        marks.seen = {
            name for name, alone in (("point", point & ~comma), ("comma", comma & ~point)) if alone.any()
        }
        return marks

    @property
    def allow_plain(self) -> bool:
        return self.decide(has_comma=False) == "point"

    def decide(self, *, has_comma: bool) -> str | None:
        """The mark of a column that both would read, or None if that is in doubt."""
        if self.from_sheet and not has_comma:
            return "point"
        if self.given is not None:
            return self.given
        if not self.seen:
            return None if has_comma or self.separator == ";" else "point"
        if "point" in self.seen and not has_comma:
            return "point" if len(self.seen) == 1 or self.separator == "," else None
        # Between commas, a quoted 2,5 may be a list.
        return min(self.seen) if len(self.seen) == 1 and (has_comma or self.separator != ",") else None


def read_numerals(cells: pl.Series) -> Floats:
    """Each cell's value with a decimal point, and in a second row with a decimal comma, or else NaN."""
    values = _both_ways(cells)
    # A superscript is a power or a footnote, and not a digit.
    dressed = (
        pl.Series(np.isnan(values[0]) & np.isnan(values[1])) & cells.str.contains(r"^\P{No}*\d\P{No}*$")
    ).arg_true()
    if len(dressed):
        text = cells.gather(dressed).str.normalize("NFKC").str.replace("−", "-", literal=True)
        text = text.str.replace(r"\s*[$€£¥]\s*", "").str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-${1}${2}")
        scales = np.where(text.str.ends_with("%").to_numpy(), 100.0, 1.0)
        text = text.str.replace(r"\s*%$", "")
        spaced = text.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$")
        values[:, dressed.to_numpy()] = (
            _both_ways(text.str.replace_all(r"[ '’]", "").zip_with(spaced, text)) / scales
        )
    return values


def _both_ways(text: pl.Series) -> Floats:
    values = np.full((2, len(text)), np.nan)
    values[0] = text.cast(pl.Float64, strict=False).to_numpy()
    swapped = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    has_point, has_comma = (text.str.contains(mark, literal=True).to_numpy() for mark in ".,")
    values[1] = np.where(has_point, np.nan, swapped)
    for row, (decimal, thousands, marked) in enumerate(
        (("point", ",", has_comma), ("comma", ".", has_point))
    ):
        places = marked.nonzero()[0]
        places = places[text.gather(places).str.contains(_GROUPED[decimal]).to_numpy()]
        bare = (
            text.gather(places)
            .str.replace_all(thousands, "", literal=True)
            .str.replace(",", ".", literal=True)
        )
        values[row, places] = bare.cast(pl.Float64).to_numpy()
    return values
