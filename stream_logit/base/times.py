"""Times as people and programs write them. Events, labels and command flags all go by this.

`records/times.py` reads the two commonest spellings in compiled code, to the same result.
"""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from dateutil import parser

DAY = 86_400_000  # milliseconds, as are all times here
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
SECONDS_SINCE_1970 = "%s"
# A number is taken for a time only if that would lie from 1980 to 2099.
FIRST_PLAUSIBLE = 315_532_800_000
END_OF_PLAUSIBLE = 4_102_444_800_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LONGEST_TEXT = 100
_CLOCK_SKEW = 60_000
_NUMBER = re.compile(r"(\d+)(?:[.,](\d+))?(?:[eE]\+?(\d\d?))?", re.ASCII)
_CALENDAR_DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR_FIRST = re.compile(r"\d{4}")
_ZONE_AFTER_OFFSET = re.compile(r"([+-]\d\d:?\d\d|\dZ) ?(\[[^]]*\]|\([^)]*\)|[A-Z]{3,5})$")
_UTC_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-]\d)")
_COLON_AFTER_YEAR = re.compile(r"(?<=/\d{4}):")  # as in a web server's log
# What a text leaves out differs between these two.
_DEFAULTS = (datetime(2001, 1, 1, 0), datetime(2004, 3, 3, 1))


class Time(NamedTuple):
    """A time in milliseconds since 1970. A date alone is its day's start, and `is_whole_day`."""

    milliseconds: int
    is_whole_day: bool = False


class UnreadableTimeError(ValueError):
    """A value is no time, or not a plausible one."""


class AmbiguousTimeError(UnreadableTimeError):
    """A value could be either of two times, as when its day and month could be swapped."""


def parse_time(value: Any, time_format: str | None = None) -> Time:
    """Read a decoded value as a time, in UTC unless it names an offset.

    Without a `strptime` format, it must have just one meaning.
    """
    try:
        if isinstance(value, list):
            return _from_list(value)
        if isinstance(value, dict):
            return _from_object(value, time_format)
        return _from_text(str(value).strip(), time_format)
    except UnreadableTimeError:
        raise
    except (ArithmeticError, TypeError, ValueError):
        raise UnreadableTimeError from None


def parse_past(text: str) -> int:
    """Read a time, or an age such as `6h`. The ValueError of any other text says what it is."""
    now = _of(datetime.now(UTC)).milliseconds
    if age := re.fullmatch(r"(\d{1,9})([smhd])", text):
        return max(0, now - 1000 * int(age[1]) * UNIT_SECONDS[age[2]])
    try:
        moment = parse_time(text).milliseconds
    except AmbiguousTimeError:
        raise ValueError("has more than one meaning") from None
    except UnreadableTimeError:
        raise ValueError("is no time") from None
    if moment > now + _CLOCK_SKEW:
        raise ValueError("is in the future, as a time without a zone is read as UTC")
    return moment


def looks_like_a_time(value: Any) -> bool:
    """Return whether a value is a time, even one that has two meanings."""
    try:
        parse_time(value)
    except UnreadableTimeError as error:
        return isinstance(error, AmbiguousTimeError)
    return True


def check_time_format(time_format: str) -> str:
    """Return a `strptime` format, or raise ValueError if it does not give a whole date."""
    if time_format and time_format != SECONDS_SINCE_1970:
        example = datetime(2026, 3, 14, 15, 9, 26, tzinfo=UTC)
        try:
            found = datetime.strptime(example.strftime(time_format), time_format).date()
        except (ValueError, re.error):
            found = date.min
        if found != example.date():
            raise ValueError(
                "must be a strptime format with a year, a month and a day, such as "
                "'%d/%m/%Y %H:%M', or '%s' for seconds from any start"
            )
    return time_format


def _of(moment: datetime, *, is_whole_day: bool = False) -> Time:
    milliseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND
    if milliseconds < 0:
        raise UnreadableTimeError
    return Time(milliseconds, is_whole_day)


def _from_list(parts: list[Any]) -> Time:
    """Read Jackson's list: year, month, day, and perhaps hour, minute, second, nanosecond."""
    if len(parts) not in (3, 5, 6, 7):
        raise UnreadableTimeError
    if len(parts) == 7:
        parts = [*parts[:6], parts[6] // 1000]
    return _of(datetime(*parts), is_whole_day=len(parts) == 3)


def _from_object(members: dict[str, Any], time_format: str | None) -> Time:
    """Read seconds and nanoseconds, or a time in a wrapper such as `{"$date": …}`."""
    for seconds, nanos in (("seconds", "nanos"), ("epochSecond", "nano")):
        if seconds in members and members.keys() <= {seconds, nanos}:
            whole = parse_time(members[seconds]).milliseconds
            return Time(whole + int(members.get(nanos, 0)) // 10**6)
    (wrapped,) = members.values()
    return parse_time(wrapped, time_format)


@lru_cache(maxsize=4096)
def _from_text(text: str, time_format: str | None) -> Time:
    if len(text) > _LONGEST_TEXT:
        raise UnreadableTimeError
    if time_format:
        return _by_format(text, time_format)
    if _NUMBER.fullmatch(text):
        return _from_number(text)
    return _by_the_library(text)


def _by_format(text: str, time_format: str) -> Time:
    """Read a text by a format. ISO 8601 is read too, as the other topic of a join may use that."""
    try:
        if time_format == SECONDS_SINCE_1970:
            return _of(_EPOCH + int(Decimal(text) * 1000) * _MILLISECOND)
        has_hour = any(directive in time_format for directive in ("%H", "%I", "%X", "%c"))
        return _of(datetime.strptime(text, time_format), is_whole_day=not has_hour)
    except (ArithmeticError, ValueError):
        if time_format.startswith("%Y-%d") or not re.match(r"\d{4}-\d\d-\d\d", text):
            raise
        return _by_the_library(text)


def _from_number(text: str) -> Time:
    """Read a date's digits such as 20260301, or else seconds or their thousandths since 1970.

    Ten digits can be both. Seconds then win, unless that would be over a year from now.
    """
    since_1970 = _since_1970(Decimal(text.replace(",", ".")))
    by_calendar = _from_calendar_digits(text)
    next_year = _of(datetime.now(UTC)).milliseconds + 365 * DAY
    if since_1970 and not (by_calendar and since_1970.milliseconds > next_year):
        return since_1970
    if not by_calendar:
        raise UnreadableTimeError
    return by_calendar


def _since_1970(number: Decimal) -> Time | None:
    in_each_unit = (int(number.scaleb(power)) for power in (3, 0, -3, -6))
    return next((Time(each) for each in in_each_unit if _is_plausible(each)), None)


def _from_calendar_digits(text: str) -> Time | None:
    digits, _, fraction = text.partition(".")
    if len(digits) == 17:
        fraction = digits[14:]
        digits = digits[:14]
    try:
        moment = datetime.strptime(digits, _CALENDAR_DIGITS[len(digits)])
        thousandths = int(fraction.ljust(3, "0")[:3]) if len(digits) == 14 else 0
        found = _of(moment + thousandths * _MILLISECOND, is_whole_day=len(digits) == 8)
    except (KeyError, ValueError):
        return None
    return found if _is_plausible(found.milliseconds) else None


def _is_plausible(milliseconds: int) -> bool:
    return FIRST_PLAUSIBLE <= milliseconds < END_OF_PLAUSIBLE


def _by_the_library(text: str) -> Time:
    """Read a text in each order of day, month and year that it could have. All must agree."""
    text = _ZONE_AFTER_OFFSET.sub(r"\1", text)
    text = _UTC_BEFORE_OFFSET.sub("", text)  # which the library would take to turn the sign round
    text = _COLON_AFTER_YEAR.sub(" ", text)
    orders: list[dict[str, Any]] = [{"yearfirst": True}]
    if not _YEAR_FIRST.match(text):
        orders += [{}, {"dayfirst": True}]
    meanings = set()
    for order in orders:
        one, other = (parser.parse(text, default=d, tzinfos=_offset, **order) for d in _DEFAULTS)
        if one.date() != other.date():
            raise UnreadableTimeError
        meanings.add(_of(one, is_whole_day=one.hour != other.hour))
    if len(meanings) > 1:
        raise AmbiguousTimeError
    return meanings.pop()


def _offset(name: str | None, seconds: int | None) -> int | None:
    """Return a zone's offset. A name alone is refused, since CST or IST can be several zones."""
    if name and seconds is None:
        raise AmbiguousTimeError
    return seconds
