"""How numbers and missing values are spelled."""

import re
from collections.abc import Iterable

from ..base.field_options import USUAL_MISSING

MISSING = frozenset(USUAL_MISSING)
NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
PADDED_NUMBER = re.compile(r"\s*[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?\s*", re.ASCII)
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)


class MissingValues:
    """The values that count as missing: `records.missing`, and also null, NaN and empty text."""

    def __init__(self, listed: Iterable[str]) -> None:
        self.texts = frozenset(("", *listed))
        self.numbers = frozenset(
            float(text)
            for text in self.texts
            if NUMBER.fullmatch(text) or _INFINITY.fullmatch(text)
        )

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str):
            if value in self.texts:
                return True
            return bool(self.numbers and NUMBER.fullmatch(value)) and float(value) in self.numbers
        if self.numbers and isinstance(value, int | float) and not isinstance(value, bool):
            # An integer beyond any float cannot be converted.
            return value != value or (float(value) if abs(value) < 1e308 else value) in self.numbers
        return value is None or value != value
