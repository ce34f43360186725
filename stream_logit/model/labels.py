"""Which class a label's value means."""

import math

from ..base.errors import RecordError, quoted
from ..base.field_options import FieldOptions
from .spellings import NUMBER, MissingValues

_TRUTHS = {"1": 1, "true": 1, "yes": 1, "0": 0, "-1": 0, "false": 0, "no": 0}
_SYNONYMS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class LabelRules:
    """Turns a label's value into a class, as the `records` settings say."""

    def __init__(self, settings: FieldOptions, missing: MissingValues) -> None:
        self._name = settings.label
        self._missing = missing
        self._positive = _key(settings.positive)
        self._negative = _key(settings.negative)
        self.absent = {None: None, "negative": 0, "positive": 1}[settings.absent_label]

    def meaning(self, value: object) -> int | None:
        """Return the label's class, 1 or 0. Raises RecordError for a value that is neither.

        A missing label gives None, unless `records.absent_label` gives it a class.
        """
        key = _key(value)
        if key is None or self._is_missing(value, key):
            return self.absent
        if not isinstance(value, dict | list) and value not in (math.inf, -math.inf):
            if self._positive is None:
                if key in _TRUTHS:
                    return _TRUTHS[key]
            elif _same(key, self._positive):
                return 1
            elif self._negative is None or _same(key, self._negative):
                return 0
        wanted = (
            "neither records.positive nor records.negative"
            if self._positive
            else "not 1/0, 1/-1, true/false or yes/no; for named labels set records.positive"
        )
        field = f"the label {quoted(self._name)} is"
        raise RecordError("bad_label", f"{field} {quoted(value)}: {wanted}", f"{field} {wanted}")

    def presumed_negative(self, value: object) -> str | None:
        """Return what a label says if it is negative only by not being positive, else None."""
        if self._positive is None or self._negative is not None:
            return None
        key = _key(value)
        if key is None or self._is_missing(value, key) or _same(key, self._positive):
            return None
        return _SYNONYMS.get(key, key)

    def _is_missing(self, value: object, key: str) -> bool:
        """Whether the label counts as missing.

        A class stays one, though `records.missing` lists it for the features' sake.
        """
        is_class = key in _TRUTHS or key in (self._positive, self._negative)
        return not is_class and value in self._missing


def _key(value: object) -> str | None:
    if value is None:
        return None
    text = str(value).strip().lower()
    if len(text) < 16 and NUMBER.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text or None


def _same(key: str, wanted: str) -> bool:
    return _SYNONYMS.get(key, key) == _SYNONYMS.get(wanted, wanted)
