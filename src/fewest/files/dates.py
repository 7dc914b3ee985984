"""Dates in their usual spellings."""

import re
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from dateutil import parser

_EITHER_ORDER = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3\d\d|\d\d\.\d\d\.\d\d|\d\d?([-/.])\d\d?\4\d{4}"
    r"|\d\d?\.?[ -]?[a-z]{3,9}\.?[ ,-]*(\d{4}|\d\d)|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"([t ,:]+\d\d?:\d\d[\d:.]*\s*([ap]m)?\s*(z|utc|[-+][\d:]+)?)?",
    re.IGNORECASE,
)
_SPAN = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def read_spans(labels: list[str]) -> list[timedelta]:
    """Hours, minutes and perhaps seconds, if every label is such a time. Ratios such as 1:10 are not."""
    found = list(takewhile(bool, map(_SPAN.fullmatch, labels)))
    if len(found) < len(labels) or all(label.startswith("1:") for label in labels):
        return []
    return [
        timedelta(hours=int(one[1]), minutes=int(one[2]), seconds=float(one[3] or 0)) for one in found if one
    ]


def read_dates(labels: list[str], name: str, order: str | None) -> list[datetime | None]:
    """Each label as a time in UTC, or None. With no zone, it is taken to be in UTC."""
    if 2 * sum(bool(_DATE.fullmatch(label)) for label in labels[:200]) < min(len(labels), 200):
        return [None] * len(labels)
    day_first = _is_day_first(labels, name, order)
    dates, soon = [_read_date(label, day_first) for label in labels], datetime.now().year + 2
    for label, date in zip(labels, dates, strict=True):
        if date is not None and date.year > soon and str(date.year) not in label:
            raise ValueError(
                f"Column {name!r} has the date {label!r}, which could be in {date.year - 100} or "
                f"{date.year}. Write its years in full."
            )
    return dates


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
            moment = parser.parse(
                re.sub(r"(?<=[A-Za-z]{3}\d{4}):", " ", label), dayfirst=day_first and not label[:4].isdigit()
            )
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except ValueError, OverflowError:
        return None
