"""What a record means: its label, its weight and its features.

This is the definition. The compiled scanner is only a faster way to the same result.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from stream_logit.base.errors import RecordError, quoted
from stream_logit.model.json_codec import MAX_DEPTH, plain, too_deep
from stream_logit.settings.records import FieldSettings

MAX_FEATURES = 10_000
MAX_NAME_BYTES = 256
MAX_WEIGHT = 1e6
MISSING = frozenset(("", "NA", "N/A", "null", "NaN", "?"))
NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_PADDED_NUMBER = re.compile(r"\s*[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?\s*", re.ASCII)
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)\.0")
_WORD = re.compile(r"\w+")
_TRUTHS = {"1": 1, "true": 1, "yes": 1, "0": 0, "-1": 0, "false": 0, "no": 0}


class Role(Enum):
    AUTO = "auto"
    IGNORE = "ignore"
    TEXT = "text"
    CATEGORICAL = "categorical"
    NUMERIC = "numeric"
    LABEL = "label"
    WEIGHT = "weight"


class Feature(NamedTuple):
    """`kind` is numeric, categorical or text; a number has no token."""

    kind: str
    path: str
    token: str = ""

    def __str__(self) -> str:
        if self.kind == "numeric":
            return self.path
        return f"{self.path}{'=' if self.kind == 'categorical' else ': '}{self.token}"

    def encode(self) -> bytes:
        """The kind's initial, the path, then 0xFF (which UTF-8 never uses) and the token."""
        name = (self.kind[0] + self.path).encode()
        return name if self.kind == "numeric" else name + b"\xff" + self.token.encode()

    @staticmethod
    def decode(name: bytes) -> "Feature":
        path, _, token = name[1:].partition(b"\xff")
        return Feature(_KINDS[name[0]], path.decode(), token.decode())


_KINDS = {ord(kind[0]): kind for kind in ("numeric", "categorical", "text")}


@dataclass
class Found:
    """One record's contents. Categories and words have the value NaN."""

    features: dict[Feature, float] = field(default_factory=dict)
    label: Any = None
    weight: Any = None


def is_missing(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and value in MISSING)


class RecordRules:
    """The `records` settings, applied."""

    def __init__(self, settings: FieldSettings) -> None:
        self.settings = settings
        self.root = settings.root.split(".") if settings.root else []
        listed = [
            (pattern, role)
            for role in (Role.IGNORE, Role.TEXT, Role.CATEGORICAL, Role.NUMERIC)
            for pattern in getattr(settings, role.value)
        ]
        self._exact = dict(listed)
        self._globs = [(glob_regex(pattern), role) for pattern, role in listed if "*" in pattern]
        self._positive = self._label_key(settings.positive)
        self._negative = self._label_key(settings.negative)
        self._cached_role: Callable[[str], Role] = lru_cache(maxsize=16_384)(self._role)

    def role(self, path: str) -> Role:
        return self._cached_role(path) if len(path) <= MAX_NAME_BYTES else self._role(path)

    def _role(self, path: str) -> Role:
        if path == self.settings.label:
            return Role.LABEL
        if path == self.settings.weight:
            return Role.WEIGHT
        role, prefix = Role.AUTO, ""
        # A field takes its parent's role unless it has one of its own.
        for part in path[:MAX_NAME_BYTES].split("."):
            prefix += part
            globbed = (role for glob, role in self._globs if glob.fullmatch(prefix))
            role = self._exact.get(prefix) or next(globbed, role)
            if role is Role.IGNORE:
                break
            prefix += "."
        return role

    def holds_label_or_weight(self, path: str) -> bool:
        inside = path + "."
        return any(
            (p or "").startswith(inside) for p in (self.settings.label, self.settings.weight)
        )

    def unwrap(self, document: object) -> Mapping[str, Any] | None:
        """The record inside its envelope; None for an envelope that holds null (a delete)."""
        record = document
        for key in self.root:
            if not isinstance(record, Mapping) or key not in record:
                raise RecordError(
                    "missing_root",
                    f"the message has no {quoted(self.settings.root)}; check records.root",
                )
            record = record[key]
            if record is None:
                return None
        if not isinstance(record, Mapping):
            raise _not_an_object(record)
        return record

    def to_score(self, document: object) -> Mapping[str, Any]:
        """A record to be scored may come in its envelope or bare."""
        if not isinstance(document, Mapping):
            raise _not_an_object(document)
        if not self.root or self.root[0] not in document:
            return document
        record = self.unwrap(document)
        if record is None:
            raise RecordError("missing_root", f"{quoted(self.settings.root)} is null")
        return record

    def read(self, record: Mapping[str, Any]) -> Found:
        found = Found()
        for key, value in record.items():
            self._add(found, str(key), value, 1)
        return found

    def _add(self, found: Found, path: str, value: Any, depth: int) -> None:
        role = self.role(path)
        if role is Role.LABEL:
            found.label = plain(value)
        elif role is Role.WEIGHT:
            found.weight = plain(value)
        elif role is not Role.IGNORE or self.holds_label_or_weight(path):
            value = plain(value)
            if isinstance(value, dict | list):
                self._add_children(found, path, role, value, depth + 1)
            elif role is not Role.IGNORE:
                _add_value(found, path, role, value)

    def _add_children(self, found: Found, path: str, role: Role, value: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        if len(path) > MAX_NAME_BYTES:
            raise RecordError("too_large", f"a field's path is over {MAX_NAME_BYTES} characters")
        if isinstance(value, dict):
            for key, item in value.items():
                self._add(found, f"{path}.{key}", item, depth)
            return
        if len(value) > MAX_FEATURES:
            raise _too_many_features()
        for position, item in enumerate(map(plain, value)):
            if isinstance(item, dict | list):
                self._add(found, f"{path}.{position}", item, depth)
            elif role in (Role.CATEGORICAL, Role.TEXT):
                _add_value(found, path, role, item)
            elif role is Role.AUTO and isinstance(item, str | bool):
                _add_value(found, path, Role.CATEGORICAL, item)
            else:
                self._add(found, f"{path}.{position}", item, depth)

    def label(self, value: object, record: Mapping[str, Any]) -> int:
        """1 or 0."""
        name = self.settings.label
        key = self._label_key(value)
        if key is None or (is_missing(value) and key not in (self._positive, self._negative)):
            raise RecordError("missing_label", self._explain_missing_label(record))
        if not isinstance(value, dict | list) and value not in (math.inf, -math.inf):
            if self._positive is None:
                if key in _TRUTHS:
                    return _TRUTHS[key]
            elif _same_label(key, self._positive):
                return 1
            elif self._negative is None or _same_label(key, self._negative):
                return 0
        wanted = (
            "neither records.positive nor records.negative"
            if self._positive
            else "not 1/0, 1/-1, true/false or yes/no; for named labels set records.positive"
        )
        raise RecordError("bad_label", f"the label {quoted(name)} is {quoted(value)}: {wanted}")

    @staticmethod
    def _label_key(value: object) -> str | None:
        if value is None:
            return None
        text = str(value).strip().lower()
        if len(text) < 16 and NUMBER.fullmatch(text) and float(text).is_integer():
            return str(int(float(text)))
        return text or None

    def _explain_missing_label(self, record: Mapping[str, Any]) -> str:
        name = self.settings.label
        message = f"the label {quoted(name)} is missing"
        if name in record:
            return message
        if inner := find_envelope(record, name.split(".")[0]):
            return f"{message}; set records.root to {quoted('.'.join([*self.root, inner]))}"
        for key in record:
            if key.strip().lower() == name.lower():
                return f"{message}; set records.label to {quoted(key)}"
        return f"{message}; records.label names the field to predict"

    def weight(self, value: object) -> float:
        if value is None or (isinstance(value, str) and value in MISSING and value != "NaN"):
            return 1.0
        if isinstance(value, str) and _PADDED_NUMBER.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool):  # noqa: SIM102
            if 0 <= value <= MAX_WEIGHT:
                return value + 0.0
        raise RecordError(
            "bad_weight",
            f"the weight {quoted(self.settings.weight)} is {quoted(value)}, "
            f"but must be a number from 0 to {MAX_WEIGHT:,.0f}",
        )


def glob_regex(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)


def find_envelope(record: Mapping[str, Any], label: str) -> str | None:
    """The path of a nested object that holds the label. A change event's `before` never counts."""
    for key, value in record.items():
        if isinstance(value, dict) and key not in ("before", "schema"):
            if label in value:
                return key
            if inner := find_envelope(value, label):
                return f"{key}.{inner}"
    return None


def _same_label(key: str, wanted: str) -> bool:
    synonyms = ({"1", "true", "yes"}, {"0", "false", "no"})
    return key == wanted or any({key, wanted} <= group for group in synonyms)


def _add_value(found: Found, path: str, role: Role, value: str | float | None) -> None:
    if value is None or is_missing(value):
        return
    features = found.features
    if role is Role.TEXT:
        for word in _WORD.findall(_token(path, value).lower()):
            features[Feature("text", path, word)] = math.nan
            if len(features) > MAX_FEATURES:
                break
    elif role is Role.NUMERIC or (role is Role.AUTO and _is_number(value)):
        features[Feature("numeric", path)] = _number(path, value)
    else:
        features[Feature("categorical", path, _token(path, value))] = math.nan
    if len(features) > MAX_FEATURES:
        raise _too_many_features()


def _is_number(value: str | float) -> bool:
    return bool(NUMBER.fullmatch(value)) if isinstance(value, str) else not isinstance(value, bool)


def _number(path: str, value: str | float) -> float:
    if isinstance(value, str) and not _PADDED_NUMBER.fullmatch(value):
        raise RecordError(
            "bad_number", f"{quoted(path)} is in records.numeric, but holds {quoted(value)}"
        )
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise RecordError(
            "bad_number",
            f"{quoted(path)} is infinite or too large for a number; send null for a missing "
            "value, or list a field of codes in records.categorical",
        )
    return number + 0.0


def _token(path: str, value: str | float) -> str:
    """2, 2.0 and "2" are one category, as are true and "TRUE": all formats give the same model."""
    if isinstance(value, bool) or (isinstance(value, str) and value.lower() in ("true", "false")):
        return str(value).lower()
    if not isinstance(value, str):
        _number(path, value)
        value = repr(value)
    return value[:-2] if _WHOLE.fullmatch(value) else value


def _too_many_features() -> RecordError:
    return RecordError(
        "too_large", f"the record has over {MAX_FEATURES:,} features; list some in records.ignore"
    )


def _not_an_object(value: object) -> RecordError:
    kind = "list" if isinstance(value, list) else "single value"
    return RecordError("not_an_object", f"a record must be an object, but this is a {kind}")
