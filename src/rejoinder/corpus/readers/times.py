"""Times as exports and spreadsheets spell them."""

import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4}) ?[-/.年] ?(\d{1,2}) ?[-/.月] ?(\d{1,4})(?![\d:])[.日]?")
_CLOCK = re.compile(r"(\d{1,2})[:.h](\d{2})(?:[:.](\d{2}(?:[.,]\d+)?))?")
_ZONE = re.compile(r"([+-])(\d{2}):?(\d{2})?$")
_AFTERNOON, _MORNING = re.compile(r"p\.? ?m|下午|晚上|오후|午後|م"), re.compile(r"a\.? ?m|上午|凌晨|오전|午前|ص")
_SPREADSHEET_DAYS = 20_000, 80_000  # 1954 to 2119
_DAYS_TO_1970 = 25_569
_LONGEST = 80


def is_only_a_clock(text: str, beside_a_date: bool) -> bool:
    mark = "[:.h]" if beside_a_date else ":"
    return (
        re.fullmatch(rf"(?i)\d\d?{mark}\d\d({mark}\d\d([.,]\d+)?)?\s*([a-z.\s]{{1,5}}|[+-][\d:]+)?", text) is not None
    )


def is_a_moment(text: str) -> bool:
    """A date with a clock."""
    has_both = re.search(r"\d:\d\d", text) and re.search(r"\d{4}|\d[-/.]\d\d?[-/.]\d", text)
    return bool(has_both) and any(seconds(text, day_first) is not None for day_first in (True, False))


def as_number(text: str) -> float | None:
    return float(match[1].replace(",", ".")) if (match := re.fullmatch(r"'?(\d{1,20}([.,]\d{1,20})?)", text)) else None


def seconds(text: str, day_first: bool, typical: float | None = None) -> float | None:
    """Since 1970, or None if it is no time. Without a zone it is UTC. A number has the unit that `typical` suggests."""
    text = unicodedata.normalize("NFKC", text).strip()
    if (number := as_number(text)) is not None:
        return _from_number(number, number if typical is None else typical)
    with suppress(ValueError, OverflowError):
        if len(text) <= _LONGEST:
            moment = _moment(text.lstrip("'"), day_first)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None


def _from_number(value: float, typical: float) -> float:
    if _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1]:
        return (value - _DAYS_TO_1970) * 86_400
    while typical > 1e11:  # milliseconds, microseconds or nanoseconds
        value, typical = value / 1000, typical / 1000
    return value


def _moment(text: str, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if re.search(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text) or not (
        date := _NUMERIC_DATE.search(text)
    ):
        with warnings.catch_warnings(action="ignore"):  # of a zone known only by its letters
            return parser.parse(text, default=datetime(2000, 1, 1), dayfirst=day_first)
    # dateutil would swap day and month where one order fails, so numeric dates are read here.
    first, second, third = map(int, date.groups())
    year, month, day = (
        (first, second, third) if len(date[1]) == 4 else (third, *((second, first) if day_first else (first, second)))
    )
    rest = f"{text[: date.start()]} {text[date.end() :]}".casefold().strip()
    hour, minute, second_of_minute = clock.groups("0") if (clock := _CLOCK.search(rest)) else "000"
    hours = int(hour) % 12 + 12 if _AFTERNOON.search(rest) else int(hour) % 12 if _MORNING.search(rest) else int(hour)
    zone = _ZONE.search(rest[clock.end() :]) if clock else None
    offset = f"{zone[1]}{zone[2]}:{zone[3] or '00'}" if zone else ""
    whole, _, fraction = second_of_minute.replace(",", ".").partition(".")
    stamp = f"{year + 2000 * (year < 100):04}-{month:02}-{day:02}T{hours:02}:{int(minute):02}:{int(whole):02}"
    return datetime.fromisoformat(f"{stamp}.{fraction or 0}{offset}")
