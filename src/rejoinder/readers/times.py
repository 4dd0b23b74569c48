"""Times as exports and spreadsheets spell them."""

import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TypeVar

import numpy as np
from dateutil import parser

_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4}) ?[-/.年] ?(\d{1,2}) ?[-/.月] ?(\d{1,4})(?![\d:])[.日]?")
_CLOCK = re.compile(r"(\d{1,2})[:.h](\d{2})(?:[:.](\d{2}(?:[.,]\d+)?))?")
_ZONE = re.compile(r"([+-])(\d{2}):?(\d{2})?$")
_AFTERNOON, _MORNING = re.compile(r"p\.? ?m|下午|晚上|오후|午後|م"), re.compile(r"a\.? ?m|上午|凌晨|오전|午前|ص")
_SPREADSHEET_DAYS = 20_000, 80_000  # 1954 to 2119
_DAYS_TO_1970 = 25_569
_LONGEST = 80
_EPOCH, _EPOCH_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MONTH = re.compile(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_AS_IN_MAIL = re.compile(r"\w{3},? (\d\d? \w{3} \d{4}|\w{3} \d\d) \d\d:\d\d:\d\d [+-]\d{4}( \d{4})?")  # or Twitter
_NUMBER = re.compile(r"'?(\d{1,20}([.,]\d{1,20})?)")
_CLOCK_ALONE, _CLOCK_BESIDE_A_DATE = (
    re.compile(rf"(?i)\d\d?{mark}\d\d({mark}\d\d([.,]\d+)?)?\s*([a-z.\s]{{1,5}}|[+-][\d:]+)?")
    for mark in (":", "[:.h]")
)
_Number = TypeVar("_Number", float, np.ndarray)


def is_only_a_clock(text: str, beside_a_date: bool) -> bool:
    return (_CLOCK_BESIDE_A_DATE if beside_a_date else _CLOCK_ALONE).fullmatch(text) is not None


def is_a_moment(text: str) -> bool:
    """A date with a clock."""
    has_both = re.search(r"\d:\d\d", text) and re.search(r"\d{4}|\d[-/.]\d\d?[-/.]\d", text)
    return bool(has_both) and readings(text) != (None, None)


def as_number(text: str) -> float | None:
    return float(match[1].replace(",", ".")) if (match := _NUMBER.fullmatch(text)) else None


def seconds(text: str, day_first: bool) -> float | None:
    """Since 1970, or None if it is no time. Without a zone it is UTC."""
    text = unicodedata.normalize("NFKC", text).strip()
    if (number := as_number(text)) is not None:
        return from_number(number, typical=number)
    with suppress(ValueError, OverflowError):
        if len(text) <= _LONGEST:
            return _since_1970(_moment(text.lstrip("'"), day_first))
    return None


def readings(text: str) -> tuple[float | None, float | None]:
    """The seconds with the day first, and with the month first."""
    try:
        moment = _since_1970(datetime.fromisoformat(text))
    except ValueError:
        return _readings(text)
    return moment, moment


@lru_cache(maxsize=4096)
def _readings(text: str) -> tuple[float | None, float | None]:
    day_first = seconds(text, day_first=True)
    return day_first, day_first if _MONTH.search(text) else seconds(text, day_first=False)


def from_number(value: _Number, typical: float) -> _Number:
    """Seconds from a count in the unit that a typical value suggests."""
    if _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1]:
        return (value - _DAYS_TO_1970) * 86_400
    while typical > 1e11:  # milliseconds, microseconds or nanoseconds
        value = value / 1000
        typical = typical / 1000
    return value


def _since_1970(moment: datetime) -> float:
    return (moment - (_EPOCH if moment.tzinfo is None else _EPOCH_UTC)).total_seconds()


def _moment(text: str, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if _AS_IN_MAIL.fullmatch(text):  # ten times as fast as dateutil
        return parsedate_to_datetime(text)
    if _MONTH.search(text) or not (date := _NUMERIC_DATE.search(text)):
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
    stamp = f"{year + 2000 if year < 100 else year:04}-{month:02}-{day:02}T{hours:02}:{int(minute):02}:{int(whole):02}"
    return datetime.fromisoformat(f"{stamp}.{fraction or 0}{offset}")
