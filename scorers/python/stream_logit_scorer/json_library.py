"""The library that parses and writes JSON: here the standard one.

It follows pydantic-core, which the daemon uses, so that a value gives the feature that was learned.
"""

import base64
import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from enum import Enum
from typing import Any

_ESCAPE = re.compile(
    r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(?P<half_pair>u[dD][89a-fA-F])|.)", re.DOTALL
)
_ANY_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# Types that are written as their `str`. Going by their module's name saves importing them all.
_MODULES_OF_TEXTS = frozenset(("decimal", "fractions", "ipaddress", "pathlib", "uuid"))


def parse(text: bytes) -> Any:
    """Parse JSON in UTF-8, with NaN and the infinities as numbers. Raises ValueError."""
    decoded = text.decode()
    try:
        document = json.loads(decoded)
    except RecursionError:
        raise ValueError("recursion limit exceeded") from None
    if _has_half_a_pair(decoded):
        raise ValueError("an escape leaves half a surrogate pair")
    return document


def _has_half_a_pair(text: str) -> bool:
    """Whether an escape leaves half a surrogate pair, which `json` lets pass."""
    if not _ANY_SURROGATE.search(text):
        return False
    return any(escape["half_pair"] for escape in _ESCAPE.finditer(text))


def write(value: object, fallback: Callable[[Any], object], *, strict: bool = False) -> bytes:
    """Write a value as JSON. `fallback` converts one of an unknown type, or raises ValueError.

    If `strict`, NaN and the infinities become null.
    """

    def simplified(item: Any) -> Any:
        if isinstance(item, Enum):
            return simplified(item.value)
        if strict and isinstance(item, float) and not math.isfinite(item):
            return None
        if isinstance(item, str | int | float | None):
            return item
        if isinstance(item, dict):
            return {_as_key(simplified(key)): simplified(each) for key, each in item.items()}
        if isinstance(item, list | tuple | set | frozenset | deque | Iterator):
            return [simplified(each) for each in item]
        if dataclasses.is_dataclass(item):
            names = (field.name for field in dataclasses.fields(item))
            return {name: simplified(getattr(item, name)) for name in names}
        text = _as_text(item)
        return simplified(fallback(item)) if text is None else text

    try:
        return json.dumps(simplified(value), ensure_ascii=False, separators=(",", ":")).encode()
    except RecursionError:
        raise ValueError("it holds itself, or is nested too deeply") from None


def _as_key(key: object) -> str:
    """Spell a simplified value as an object's key."""
    if isinstance(key, list):
        return ",".join(map(_as_key, key))
    return str(key).lower() if isinstance(key, bool) else str(key)


def _as_text(value: object) -> str | None:
    """Spell a value that JSON holds as a string. Return None for any other."""
    if isinstance(value, bytes | bytearray):
        return base64.urlsafe_b64encode(value).decode()
    if isinstance(value, datetime):
        return _as_moment(value, datetime.isoformat(value))
    if isinstance(value, time):
        return _as_moment(value, value.isoformat())
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _as_duration(value)
    package = type(value).__module__.partition(".")[0]
    return str(value) if package in _MODULES_OF_TEXTS else None


def _as_moment(value: datetime | time, text: str) -> str:
    """Return a time's ISO 8601 text, with `Z` for UTC."""
    return text.removesuffix("+00:00") + "Z" if value.utcoffset() == timedelta(0) else text


def _as_duration(value: timedelta) -> str:
    """Spell a duration in ISO 8601, such as `P1Y35DT3H1.5S`. A year has 365 days."""
    if not value:
        return "PT0S"
    size = abs(value)
    years, days = divmod(size.days, 365)
    hours, rest = divmod(size.seconds, 3600)
    minutes, whole_seconds = divmod(rest, 60)
    seconds = f"{whole_seconds}.{size.microseconds:06}".rstrip("0").removesuffix(".")
    calendar = _with_units(Y=str(years), D=str(days))
    clock = _with_units(H=str(hours), M=str(minutes), S=seconds)
    sign = "-" if value < timedelta(0) else ""
    return f"{sign}P{calendar}T{clock}".removesuffix("T")


def _with_units(**amounts: str) -> str:
    return "".join(amount + unit for unit, amount in amounts.items() if amount != "0")
