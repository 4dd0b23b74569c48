"""Times as exports and spreadsheets spell them."""

import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TypeVar

import numpy as np
from dateutil import parser

_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4}) ?[-/.年] ?(\d{1,2}) ?[-/.月] ?(\d{1,4})(?![\d:])[.日]?")
_CLOCK = re.compile(r"(\d{1,2})[:.h](\d{2})(?:[:.](\d{2}(?:[.,]\d+)?))?")
_ZONE = re.compile(r"([+-])(\d{2}):?(\d{2})?$")
_AFTERNOON = re.compile(r"p\.? ?m|下午|晚上|오후|午後|م")
_MORNING = re.compile(r"a\.? ?m|上午|凌晨|오전|午前|ص")
_MONTH = re.compile(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_AS_IN_MAIL = re.compile(r"\w{3},? (\d\d? \w{3} \d{4}|\w{3} \d\d) \d\d:\d\d:\d\d [+-]\d{4}( \d{4})?")  # or Twitter
_NUMBER = re.compile(r"'?(\d{1,20}([.,]\d{1,20})?)")
_CLOCK_SUFFIX = r"\s*([a-z.\s]{1,5}|[+-][\d:]+)?"  # such as "pm" or a zone
_CLOCK_ALONE = re.compile(rf"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)?{_CLOCK_SUFFIX}")
_CLOCK_BESIDE_A_DATE = re.compile(rf"(?i)\d\d?[:.h]\d\d([:.h]\d\d([.,]\d+)?)?{_CLOCK_SUFFIX}")

_MAX_CHARACTERS = 80
# A spreadsheet counts days from 1900. These two are in 1954 and 2119.
_MIN_SPREADSHEET_DAY = 20_000
_MAX_SPREADSHEET_DAY = 80_000
_DAYS_TO_1970 = 25_569
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = datetime(1970, 1, 1, tzinfo=UTC)

_Number = TypeVar("_Number", float, np.ndarray)


def is_only_a_clock(text: str, beside_a_date: bool) -> bool:
    """Whether a cell is a time of day. Only beside a column of dates can `10.30` be taken for one."""
    pattern = _CLOCK_BESIDE_A_DATE if beside_a_date else _CLOCK_ALONE
    return pattern.fullmatch(text) is not None


def is_date_with_clock(text: str) -> bool:
    has_both = re.search(r"\d:\d\d", text) and re.search(r"\d{4}|\d[-/.]\d\d?[-/.]\d", text)
    return bool(has_both) and both_readings(text) != (None, None)


def as_number(text: str) -> float | None:
    match = _NUMBER.fullmatch(text)
    return float(match[1].replace(",", ".")) if match else None


def from_number(value: _Number, typical: float) -> _Number:
    """The seconds since 1970, from a count in the unit that a typical value suggests."""
    if _MIN_SPREADSHEET_DAY < typical < _MAX_SPREADSHEET_DAY:
        return (value - _DAYS_TO_1970) * 86_400
    while typical > 1e11:  # milliseconds, microseconds or nanoseconds
        value = value / 1000
        typical = typical / 1000
    return value


def seconds(text: str, day_first: bool) -> float | None:
    """The seconds since 1970, or None if the text is no time. A time without a zone is in UTC."""
    text = unicodedata.normalize("NFKC", text).strip()
    number = as_number(text)
    if number is not None:
        return from_number(number, typical=number)
    if len(text) > _MAX_CHARACTERS:
        return None
    try:
        return _since_1970(_parse(text.lstrip("'"), day_first))
    except (ValueError, OverflowError):
        return None


def both_readings(text: str) -> tuple[float | None, float | None]:
    """The `seconds` with the day first, and with the month first."""
    try:
        unambiguous = _since_1970(datetime.fromisoformat(text))
    except ValueError:
        return _both_readings_of_other_spellings(text)
    return unambiguous, unambiguous


@lru_cache(maxsize=4096)
def _both_readings_of_other_spellings(text: str) -> tuple[float | None, float | None]:
    day_first = seconds(text, day_first=True)
    month_first = day_first if _MONTH.search(text) else seconds(text, day_first=False)
    return day_first, month_first


def _since_1970(moment: datetime) -> float:
    epoch = _EPOCH if moment.tzinfo is None else _EPOCH_UTC
    return (moment - epoch).total_seconds()


def _parse(text: str, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if _AS_IN_MAIL.fullmatch(text):  # This is ten times as fast as dateutil.
        return parsedate_to_datetime(text)
    date = _NUMERIC_DATE.search(text)
    if date and not _MONTH.search(text):
        return _parse_numeric(text, date, day_first)
    with warnings.catch_warnings(action="ignore"):  # dateutil warns of a zone that it knows only by its letters.
        return parser.parse(text, default=datetime(2000, 1, 1), dayfirst=day_first)


def _parse_numeric(text: str, date: re.Match[str], day_first: bool) -> datetime:
    """Read a date that is all numbers. dateutil would swap day and month where the given order fails."""
    numbers = map(int, date.groups())
    if len(date[1]) == 4:
        year, month, day = numbers
    elif day_first:
        day, month, year = numbers
    else:
        month, day, year = numbers
    if year < 100:
        year += 2000

    rest = f"{text[: date.start()]} {text[date.end() :]}".casefold().strip()
    clock = _CLOCK.search(rest)
    hours, minutes, seconds_with_fraction = clock.groups("0") if clock else ("0", "0", "0")
    hour = int(hours)
    if _AFTERNOON.search(rest):
        hour = hour % 12 + 12
    elif _MORNING.search(rest):
        hour = hour % 12
    second, _, fraction = seconds_with_fraction.replace(",", ".").partition(".")
    microsecond = int(fraction[:6].ljust(6, "0"))
    zone = _zone(rest[clock.end() :]) if clock else None
    return datetime(year, month, day, hour, int(minutes), int(second), microsecond, zone)


def _zone(text: str) -> timezone | None:
    match = _ZONE.search(text)
    if not match:
        return None
    sign, hours, minutes = match.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-offset if sign == "-" else offset)
