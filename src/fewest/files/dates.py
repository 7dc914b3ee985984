"""Dates in their usual spellings."""

import re
from datetime import UTC, datetime

from dateutil import parser

_EITHER_ORDER = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3\d\d|\d\d\.\d\d\.\d\d|\d\d?([-/.])\d\d?\4\d{4}"
    r"|\d\d?\.?[ -]?[a-z]{3,9}\.?[ ,-]*(\d{4}|\d\d)|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"([t ,]+\d\d?:\d\d[\d:.]*\s*([ap]m)?\s*(z|utc|[-+][\d:]+)?)?",
    re.IGNORECASE,
)


def read_dates(labels: list[str], name: str, order: str | None) -> list[datetime | None]:
    """Each label as a time in UTC, or None. With no zone, it is taken to be in UTC."""
    if 2 * sum(bool(_DATE.fullmatch(label)) for label in labels[:200]) < min(len(labels), 200):
        return [None] * len(labels)
    day_first = _is_day_first(labels, name, order)
    return [_read_date(label, day_first) for label in labels]


def _is_day_first(labels: list[str], name: str, order: str | None) -> bool:
    found = [
        match
        for label in labels
        if (match := _EITHER_ORDER.match(label)) and match[1].lstrip("0") != match[3].lstrip("0")
    ]
    days, months = ([match[0] for match in found if int(match[place]) > 12] for place in (1, 3))
    if days and months:
        raise ValueError(
            f"Column {name!r} has dates with the day first, as {days[0]!r}, and the month first, as "
            f"{months[0]!r}."
        )
    if days or months or order or all(match[2] == "." for match in found):
        return bool(days) or (not months and order != "month-first")
    raise ValueError(
        f"Column {name!r} has dates such as {found[0][0]!r}, which could start with the day or the month. "
        "Give --dates day-first or --dates month-first."
    )


def _read_date(label: str, day_first: bool) -> datetime | None:
    if not _DATE.fullmatch(label):
        return None
    try:
        if (
            label[4:5] == label[7:8] == "-"
            and label[:4].isdigit()
            and label[8:10].isdigit()
            and label[-1] not in "MmCc"
        ):
            # The standard library is fifty times as fast, on the spelling that large files use.
            moment = datetime.fromisoformat(label)
        else:
            moment = parser.parse(label, dayfirst=day_first and not label[:4].isdigit())
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
