"""What a record means: its label, its weight and its features.

This is the definition. The compiled scanner is only a faster way to the same result.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stream_logit.base.errors import RecordError, quoted
from stream_logit.model.frames import as_row
from stream_logit.model.json_codec import MAX_DEPTH, decode_inner, plain, too_deep
from stream_logit.model.labels import LabelRules
from stream_logit.model.paths import DELETED, PathRules
from stream_logit.model.paths import MAX_NAME_BYTES as MAX_NAME_BYTES
from stream_logit.model.paths import Role as Role
from stream_logit.model.paths import glob_regex as glob_regex
from stream_logit.model.spellings import MISSING as MISSING
from stream_logit.model.spellings import NUMBER as NUMBER
from stream_logit.model.spellings import PADDED_NUMBER, MissingValues
from stream_logit.model.vectors import vector_entries
from stream_logit.settings.records import FieldSettings

MAX_FEATURES = 10_000
MAX_WEIGHT = 1e6
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)\.0")
WORD = re.compile(r"\w+")
TIMES = " × "  # between a cross's two fields, and between its two categories


class Feature(NamedTuple):
    """`kind` is numeric, categorical, text, bins or crosses; a number has no token."""

    kind: str
    path: str
    token: str = ""

    def __str__(self) -> str:
        if self.kind == "numeric":
            return self.path
        if self.kind == "crosses":
            return TIMES.join(
                map("{}={}".format, self.path.split(TIMES), self.token.split(TIMES, 1))
            )
        return f"{self.path}{_BEFORE_TOKEN[self.kind]}{self.token}"

    def encode(self) -> bytes:
        """The kind's letter, the path, then 0xFF (which UTF-8 never uses) and the token."""
        name = (_LETTERS[self.kind] + self.path).encode()
        return name if self.kind == "numeric" else name + b"\xff" + self.token.encode()

    @staticmethod
    def decode(name: bytes) -> "Feature":
        path, _, token = name[1:].partition(b"\xff")
        return Feature(_KINDS[name[0]], path.decode(), token.decode())


_LETTERS = {"numeric": "n", "categorical": "c", "text": "t", "bins": "b", "crosses": "x"}
_KINDS = {ord(letter): kind for kind, letter in _LETTERS.items()}
_BEFORE_TOKEN = {"categorical": "=", "text": ": ", "bins": " in "}
TOKEN_KINDS = tuple(_LETTERS)[1:]


@dataclass
class Found:
    """One record's contents. Categories and words have the value NaN."""

    features: dict[Feature, float] = field(default_factory=dict)
    label: Any = None
    weight: Any = None


def is_missing(value: object) -> bool:
    """By the default of `records.missing`. `RecordRules.is_missing` goes by the setting."""
    return value is None or value != value or (isinstance(value, str) and value in MISSING)


class RecordRules(PathRules):
    """The `records` settings, applied."""

    def __init__(self, settings: FieldSettings) -> None:
        super().__init__(settings)
        self.missing = MissingValues(settings.missing)
        self.labels = LabelRules(settings, self.missing)

    def is_missing(self, value: object) -> bool:
        return value in self.missing

    def unwrap(self, document: object) -> Mapping[str, Any] | None:
        """The record inside its envelope; None for a delete."""
        record = self._follow_root(self._opened(".", document))
        if record is not None and DELETED in record and self.is_delete(record[DELETED]):
            return None
        return record

    def is_delete(self, mark: object) -> bool:
        """Whether this value of `__deleted` makes its record a delete."""
        return self.skips_deletes and str(mark).strip().lower() in ("true", "1")

    def to_score(self, document: object) -> Mapping[str, Any]:
        """A record to be scored may come in its envelope or bare."""
        document = self._opened(".", document)
        if not isinstance(document, Mapping):
            document = as_row(document)
        if not isinstance(document, Mapping):
            raise _not_an_object(document)
        if not self.root or self._step(document, 0) is None:
            return document
        record = self._follow_root(document)
        if record is None:
            raise RecordError("missing_root", f"{quoted(self.settings.root)} is null")
        return record

    def _follow_root(self, record: Any) -> Mapping[str, Any] | None:
        done = 0
        while done < len(self.root):
            reached = self._step(record, done) if isinstance(record, Mapping) else None
            if reached is None:
                raise self.missing_root()
            record = record[".".join(self.root[done:reached])]
            record, done = self._opened(".".join(self.root[:reached]), record), reached
            if record is None:
                return None
        if not isinstance(record, Mapping):
            raise _not_an_object(record)
        return record

    def _step(self, envelope: Mapping[str, Any], done: int) -> int | None:
        """How far along the root the envelope's key leads. A key may itself hold dots."""
        for reached in range(done + 1, len(self.root) + 1):
            if ".".join(self.root[done:reached]) in envelope:
                return reached
        return None

    def _opened(self, place: str, value: object) -> object:
        if isinstance(value, str) and self.is_encoded_envelope(place):
            return decode_inner(place, value)
        return value

    def missing_root(self) -> RecordError:
        return RecordError(
            "missing_root", f"the message has no {quoted(self.settings.root)}; check records.root"
        )

    def read(self, record: Mapping[str, Any]) -> Found:
        found = Found()
        for key, value in record.items():
            self._add(found, str(key), value, 1)
        return found

    def _add(self, found: Found, path: str, value: Any, depth: int) -> None:
        role = self.role(path)
        if role is Role.IGNORE and not self.holds_wanted(path):
            return
        value = plain(value, path)
        if isinstance(value, str) and self.is_encoded(path):
            value = None if value in self.missing else decode_inner(path, value)
        if role is Role.LABEL:
            found.label = value
        elif role is Role.WEIGHT:
            found.weight = value
        else:
            if self.settings.vectors and self.is_vector(path) and value not in self.missing:
                value = vector_entries(path, value)
            if isinstance(value, dict | list):
                self._add_children(found, path, role, value, depth + 1)
            elif role is not Role.IGNORE:
                self.add_value(found, path, role, value)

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
        for position, item in enumerate(plain(each, path) for each in value):
            if isinstance(item, dict | list):
                self._add(found, f"{path}.{position}", item, depth)
            elif role in (Role.CATEGORICAL, Role.TEXT):
                self.add_value(found, path, role, item)
            elif role is Role.AUTO and isinstance(item, str | bool):
                self.add_value(found, path, Role.CATEGORICAL, item)
            else:
                self._add(found, f"{path}.{position}", item, depth)

    def add_value(self, found: Found, path: str, role: Role, value: str | float | None) -> None:
        if value is None or value in self.missing:
            return
        features = found.features
        if role is Role.TEXT:
            for word in WORD.findall(_token(path, value).lower()):
                features[Feature("text", path, word)] = math.nan
                if len(features) > MAX_FEATURES:
                    break
        elif role is Role.NUMERIC or (role is Role.AUTO and _is_number(value)):
            if (number := _number(path, value)) not in self.missing.numbers:
                features[Feature("numeric", path)] = number
        else:
            features[Feature("categorical", path, _token(path, value))] = math.nan
        if len(features) > MAX_FEATURES:
            raise _too_many_features()

    def label(self, value: object, record: Mapping[str, Any]) -> int:
        """1 or 0."""
        meaning = self.labels.meaning(value)
        if meaning is None:
            raise self.missing_label(record)
        return meaning

    def missing_label(self, record: Mapping[str, Any]) -> RecordError:
        return RecordError("missing_label", self._explain_missing_label(record))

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
        if isinstance(value, str) and PADDED_NUMBER.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool):  # noqa: SIM102
            if 0 <= value <= MAX_WEIGHT:
                return value + 0.0
        if value in self.missing and value == value != "NaN":
            return 1.0
        raise RecordError(
            "bad_weight",
            f"the weight {quoted(self.settings.weight)} is {quoted(value)}, "
            f"but must be a number from 0 to {MAX_WEIGHT:,.0f}",
        )


def find_envelope(record: Mapping[str, Any], label: str) -> str | None:
    """The path of a nested object that holds the label. A change event's `before` never counts."""
    for key, value in record.items():
        if isinstance(value, dict) and key not in ("before", "schema"):
            if label in value:
                return key
            if inner := find_envelope(value, label):
                return f"{key}.{inner}"
    return None


def _is_number(value: str | float) -> bool:
    return bool(NUMBER.fullmatch(value)) if isinstance(value, str) else not isinstance(value, bool)


def _number(path: str, value: str | float) -> float:
    if isinstance(value, str) and not PADDED_NUMBER.fullmatch(value):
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


def too_many_pairs() -> RecordError:
    return RecordError(
        "too_large",
        f"with its pairs the record has over {MAX_FEATURES:,} features; cross fewer fields, or "
        "shorter lists, in model.crosses",
    )


def _not_an_object(value: object) -> RecordError:
    is_single = isinstance(value, str | int | float | None)
    kind = "single value" if is_single else type(value).__name__
    return RecordError("not_an_object", f"a record must be an object, but this is a {kind}")
