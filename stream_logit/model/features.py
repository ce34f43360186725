"""What a record means: its label, its weight and its features.

This is the definition. The compiled scanner is only a faster way to the same result.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..base.errors import RecordError, quoted
from ..base.field_options import FieldOptions
from .frames import as_row
from .json_codec import MAX_DEPTH, decode_inner, plain, too_deep
from .labels import LabelRules
from .paths import DELETED, PathRules
from .paths import MAX_NAME_BYTES as MAX_NAME_BYTES
from .paths import Role as Role
from .paths import glob_regex as glob_regex
from .spellings import MISSING as MISSING
from .spellings import NUMBER as NUMBER
from .spellings import PADDED_NUMBER, MissingValues
from .vectors import vector_entries

MAX_FEATURES = 10_000
MAX_WEIGHT = 1e6
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)\.0")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
_INNER_SPACE = re.compile(r"\S\s+\S", re.ASCII)
WORD = re.compile(r"\w+")
EXACT_INTEGERS = 2.0**53  # below this, a double holds every whole number
# The second readings of a field that no setting names. Each is also the name of a model's need.
NUMBERS_AS_CATEGORIES = "numbers_as_categories"
STRINGS_AS_WORDS = "strings_as_words"
SECOND_READINGS = (NUMBERS_AS_CATEGORIES, STRINGS_AS_WORDS)
TIMES = " × "  # between a cross's two fields, and between its two categories


class Feature(NamedTuple):
    """One input of a model: a number, or a token such as a category or a word of a field.

    `kind` is numeric, categorical, text, bins or crosses; a number has no token.
    """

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
        """Return the feature's name as bytes.

        It is the kind's letter, the path, then 0xFF (which UTF-8 never uses) and the token.
        """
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
    """One record's contents. Categories and words have the value NaN.

    `personal` says, by path, what was left out of the features.
    """

    features: dict[Feature, float] = field(default_factory=dict)
    label: Any = None
    weight: Any = None
    personal: dict[str, str] = field(default_factory=dict)
    _seconds: dict[Feature, None] = field(default_factory=dict)

    def add(self, feature: Feature, value: float = math.nan) -> None:
        self.features[feature] = value
        self._seconds.pop(feature, None)
        if len(self.features) - len(self._seconds) > MAX_FEATURES:
            raise _too_many_features()

    def add_second(self, feature: Feature) -> None:
        """Adds a second reading, which never makes the record too large."""
        if feature not in self.features and len(self._seconds) < MAX_FEATURES:
            self.features[feature] = math.nan
            self._seconds[feature] = None

    def trim(self) -> None:
        """Drops the last second readings, until the features are within the limit."""
        while len(self.features) > MAX_FEATURES:
            del self.features[self._seconds.popitem()[0]]


def is_missing(value: object) -> bool:
    """Whether the value is missing, by the default of `records.missing`.

    `RecordRules.is_missing` goes by the setting.
    """
    return value is None or value != value or (isinstance(value, str) and value in MISSING)


class RecordRules(PathRules):
    """Reads a record's label, weight and features as the `records` settings say.

    `readings` are the second readings to make. A model gives those that it needs. `omitted_label`
    is the class of a record that has no field like the label, if it differs from a blank one's.
    """

    def __init__(
        self,
        settings: FieldOptions,
        readings: Collection[str] = SECOND_READINGS,
        omitted_label: int | None = None,
    ) -> None:
        super().__init__(settings)
        self.reads_numbers_as_categories = NUMBERS_AS_CATEGORIES in readings
        self.reads_strings_as_words = STRINGS_AS_WORDS in readings
        self.missing = MissingValues(settings.missing)
        self.labels = LabelRules(settings, self.missing)
        self.omitted_label = self.labels.absent if omitted_label is None else omitted_label

    @property
    def goes_by_spelling(self) -> bool:
        """Whether a number with a fraction may be a category or missing, so its digits matter."""
        return bool(self.settings.categorical or self.settings.text or self.missing.numbers)

    def is_missing(self, value: object) -> bool:
        return value in self.missing

    def unwrap(self, document: object) -> Mapping[str, Any] | None:
        """Return the record inside its envelope, or None for a delete."""
        record = self._follow_root(self._opened(".", document))
        if record is not None and DELETED in record and self.is_delete(record[DELETED]):
            return None
        return record

    def is_delete(self, mark: object) -> bool:
        """Whether this value of `__deleted` makes its record a delete."""
        return self.skips_deletes and str(mark).strip().lower() in ("true", "1")

    def to_score(self, document: object) -> Mapping[str, Any]:
        """Return the record to be scored, which may come in its envelope or bare."""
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
            record = self._opened(".".join(self.root[:reached]), record)
            done = reached
            if record is None:
                return None
        if not isinstance(record, Mapping):
            raise _not_an_object(record)
        return record

    def _step(self, envelope: Mapping[str, Any], done: int) -> int | None:
        """Find how far along the root the envelope's key leads. A key may itself hold dots."""
        for reached in range(done + 1, len(self.root) + 1):
            if ".".join(self.root[done:reached]) in envelope:
                return reached
        return None

    def _opened(self, place: str, value: object) -> object:
        if isinstance(value, str) and self.is_encoded_envelope(place):
            return decode_inner(place, value)
        return value

    def missing_root(self) -> RecordError:
        """Build the error for a message that lacks `records.root`."""
        return RecordError(
            "missing_root", f"the message has no {quoted(self.settings.root)}; check records.root"
        )

    def read(self, record: Mapping[str, Any]) -> Found:
        """Collect an unwrapped record's features, and the raw values of its label and weight."""
        found = Found()
        self._add_members(found, "", record, 1)
        found.trim()
        return found

    def admits_key(self, found: Found, path: str, key: str) -> bool:
        """Whether the member with this path, which ends in the key, is read. A scorer reads all."""
        return True

    def screened(self, found: Found, path: str, text: str) -> str | None:
        """Return what of a value's text may give features, or None. For a scorer, all may."""
        return text

    def _add_members(self, found: Found, path: str, members: Mapping[str, Any], depth: int) -> None:
        for key, value in members.items():
            member = f"{path}.{key}" if depth > 1 else str(key)
            if self.admits_key(found, member, str(key)):
                self._add(found, member, value, depth)

    def _add(
        self, found: Found, path: str, value: Any, depth: int, listed_in: str | None = None
    ) -> None:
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
                self.add_value(found, path, role, value, listed_in)

    def _add_children(self, found: Found, path: str, role: Role, value: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        if len(path) > MAX_NAME_BYTES:
            raise RecordError("too_large", f"a field's path is over {MAX_NAME_BYTES} characters")
        if isinstance(value, dict):
            self._add_members(found, path, value, depth)
            return
        if len(value) > MAX_FEATURES:
            raise _too_many_features()
        for position, item in enumerate(plain(each, path) for each in value):
            if isinstance(item, dict | list):
                self._add(found, f"{path}.{position}", item, depth)
            elif role in (Role.CATEGORICAL, Role.TEXT):
                self.add_value(found, path, role, item)
            elif role is Role.AUTO and isinstance(item, str | bool):
                if item not in self.missing:
                    self._add_tokens(found, path, role, item)
            else:
                self._add(found, f"{path}.{position}", item, depth, listed_in=path)

    def add_value(
        self,
        found: Found,
        path: str,
        role: Role,
        value: str | float | None,
        listed_in: str | None = None,
    ) -> None:
        """Adds the features of a single value. `listed_in` is the list that it is an item of."""
        if value is None or value in self.missing:
            return
        if role is Role.NUMERIC or (role is Role.AUTO and _is_number(value)):
            self._add_number(found, path, role, value, listed_in)
        else:
            self._add_tokens(found, path, role, value)

    def _add_number(
        self, found: Found, path: str, role: Role, value: str | float, listed_in: str | None
    ) -> None:
        number = _number(path, value)
        if number in self.missing.numbers:
            return
        digits = _digits_if_whole(value, number)
        is_signed = digits and isinstance(value, str) and value.startswith("+")
        spelled = str(value) if is_signed else digits
        if self.screened(found, path, spelled) != spelled:
            return
        found.add(Feature("numeric", path), number)
        if digits and role is Role.AUTO and self.reads_numbers_as_categories:
            found.add_second(
                Feature("categorical", path if listed_in is None else listed_in, digits)
            )

    def _add_tokens(self, found: Found, path: str, role: Role, value: str | float) -> None:
        """Adds a category, words, or both."""
        token = _token(path, value)
        text = self.screened(found, path, token)
        if text is None:
            return
        if role is Role.TEXT:
            for word in WORD.findall(text.lower()):
                found.add(Feature("text", path, word))
            return
        if text == token:
            found.add(Feature("categorical", path, token))
        if role is Role.AUTO and self.reads_strings_as_words and has_words(token):
            for word in WORD.findall(text.lower()):
                found.add_second(Feature("text", path, word))

    def label(self, value: object, record: Mapping[str, Any]) -> int:
        """Return the label's class, 1 or 0. Raises RecordError if it is missing or invalid."""
        meaning = self.labels.meaning(value)
        if value is None and self.omitted_label != meaning:
            name = self.settings.label.lower()
            has_field = any(key.strip().lower() == name for key in record)
            meaning = meaning if has_field else self.omitted_label
        if meaning is None:
            raise self.missing_label(record)
        return meaning

    def missing_label(self, record: Mapping[str, Any]) -> RecordError:
        """Build the error for a record without a label, with a hint at the setting to change."""
        return RecordError("missing_label", self._explain_missing_label(record))

    def _explain_missing_label(self, record: Mapping[str, Any]) -> str:
        name = self.settings.label
        message = f"the label {quoted(name)} is missing"
        if name in record:
            return f"{message}; if a blank one stands for a class, set records.absent_label"
        if inner := find_envelope(record, name.split(".")[0]):
            return f"{message}; set records.root to {quoted('.'.join([*self.root, inner]))}"
        for key in record:
            if key.strip().lower() == name.lower():
                return f"{message}; set records.label to {quoted(key)}"
        return f"{message}; records.label names the field to predict"

    def weight(self, value: object) -> float:
        """Return the record's weight, or 1 if it is missing. Raises RecordError if invalid."""
        if isinstance(value, str) and PADDED_NUMBER.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool):  # noqa: SIM102
            if 0 <= value <= MAX_WEIGHT:
                return value + 0.0
        if value in self.missing and value == value != "NaN":
            return 1.0
        field = f"the weight {quoted(self.settings.weight)}"
        rule = f"must be a number from 0 to {MAX_WEIGHT:,.0f}"
        raise RecordError(
            "bad_weight", f"{field} is {quoted(value)}, but {rule}", f"{field} {rule}"
        )


def find_envelope(record: Mapping[str, Any], label: str) -> str | None:
    """Find the path of a nested object that holds the label.

    A change event's `before` and `schema` never count.
    """
    for key, value in record.items():
        if isinstance(value, dict) and key not in ("before", "schema"):
            if label in value:
                return key
            if inner := find_envelope(value, label):
                return f"{key}.{inner}"
    return None


def has_words(text: str) -> bool:
    """Whether the text has white space inside, as a sentence does."""
    return bool(_INNER_SPACE.search(text))


def _is_number(value: str | float) -> bool:
    """Whether the value is a number, or a string that spells one.

    A string that would be an infinite number is a hash in hex, such as `12e45678`.
    """
    if isinstance(value, str):
        return bool(NUMBER.fullmatch(value)) and math.isfinite(float(value))
    return not isinstance(value, bool)


def _digits_if_whole(value: str | float, number: float) -> str:
    """Return the category of a whole number, or an empty string.

    A large double gets none, since it has lost its last digits.
    """
    if abs(number) < EXACT_INTEGERS:
        return str(int(number)) if number.is_integer() else ""
    is_integer = not isinstance(value, float) and _INTEGER.fullmatch(str(value))
    return str(value) if is_integer else ""


def _number(path: str, value: str | float) -> float:
    if isinstance(value, str) and not PADDED_NUMBER.fullmatch(value):
        field = f"{quoted(path)} is in records.numeric, but holds"
        fix = "if that means unknown, add it to records.missing"
        raise RecordError("bad_number", f"{field} {quoted(value)}; {fix}", f"{field} text; {fix}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise RecordError(
            "bad_number",
            f"{quoted(path)} is infinite or too large for a number; to take that as unknown, "
            "add inf and -inf to records.missing",
        )
    return number + 0.0


def _token(path: str, value: str | float) -> str:
    """Spell a value as a category.

    2, 2.0 and "2" are one category, as are true and "TRUE": all formats give the same model.
    """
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
    """Build the error for a record that its crosses make too large."""
    return RecordError(
        "too_large",
        f"with its pairs the record has over {MAX_FEATURES:,} features; cross fewer fields, or "
        "shorter lists, in model.crosses",
    )


def _not_an_object(value: object) -> RecordError:
    is_single = isinstance(value, str | int | float | None)
    kind = "single value" if is_single else type(value).__name__
    return RecordError("not_an_object", f"a record must be an object, but this is a {kind}")
