"""Warnings about how a field's categories are spelled. They quote only values that are common."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from stream_logit.base.errors import quoted, quoted_name
from stream_logit.compiled.jit import Flags, Floats
from stream_logit.evaluation.warnings import DataWarning
from stream_logit.model.doubts import folded
from stream_logit.model.features import NUMBER, Feature, RecordRules, Role
from stream_logit.records.names import Names

_SAMPLE = 2000
_SCRAMBLED = re.compile(r"[a-z0-9][A-Z]")
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ].*)?")
_FORMATTED_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s?\d[\d.,'\s]*\s?[%$€£]?\s*")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,5}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


@dataclass
class _Field:
    """A sample of one field's categories that are no numbers. `common` ones may be quoted."""

    path: str
    values: set[str] = field(default_factory=set)
    common: set[str] = field(default_factory=set)
    records: float = 0.0
    has_numbers: bool = False

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        """Return whether at least nine in ten of the values match the pattern."""
        matches = sum(bool(pattern.fullmatch(value)) for value in self.values)
        return matches >= 0.9 * len(self.values)

    @property
    def example(self) -> str:
        """A phrase that quotes a common value, to follow a noun. Empty if none is common."""
        common = sorted(self.common)
        return f" such as {quoted(common[len(common) // 2])}" if common else ""


def about_values(
    names: Names, counts: Floats, is_recent: Flags, least_common: float, rules: RecordRules
) -> list[DataWarning]:
    """Warn of fields whose categories look like numbers, base64 or variant spellings.

    Of the recent features it looks at the commonest and at an even spread, so its cost is bounded.
    """
    recent = np.flatnonzero(is_recent[1:]) + 1
    stride = max(1, len(recent) // _SAMPLE)
    slots = recent[::stride]
    if stride > 1:
        slots = np.union1d(slots, recent[np.argpartition(-counts[recent], _SAMPLE)[:_SAMPLE]])
    fields: dict[str, _Field] = {}
    for name, count in zip(names.take(slots).each(), counts[slots].tolist(), strict=True):
        kind, path, token = Feature.decode(name)
        own = fields.setdefault(path, _Field(path))
        own.records += count
        own.has_numbers |= kind == "numeric"
        if kind == "categorical" and not NUMBER.fullmatch(token):
            own.values.add(token)
            if count >= least_common:
                own.common.add(token)
    # A rare field's path may itself hold an id.
    judged = (own for own in fields.values() if own.values and own.records * stride >= least_common)
    unnamed = (own for own in judged if rules.role(own.path) is Role.AUTO)
    return [warning for own in unnamed if (warning := _about_field(own, bool(rules.root)))]


def _about_field(own: _Field, enveloped: bool) -> DataWarning | None:
    if own.mostly(_DATE):
        return None
    return (
        _about_formatted_numbers(own)
        or _about_infinity(own)
        or _about_base64(own, enveloped)
        or _about_case(own)
    )


def _about_formatted_numbers(own: _Field) -> DataWarning | None:
    if not own.mostly(_FORMATTED_NUMBER) or all(map(str.isdigit, own.values)):
        return None
    return DataWarning(
        "formatted_number",
        own.path,
        f"{quoted_name(own.path)} holds formatted numbers{own.example}, which are read as "
        "categories. Send plain numbers like 3.5, or list it in records.categorical.",
    )


def _about_infinity(own: _Field) -> DataWarning | None:
    spellings = sorted(filter(_INFINITY.fullmatch, own.values))
    if not (spellings and own.has_numbers):
        return None
    listed = " and ".join(map(quoted, spellings))
    return DataWarning(
        "infinity",
        own.path,
        f"{quoted_name(own.path)} holds {listed} among its numbers, which is learned as a "
        f"category and not as a large number. To take it as unknown, add {listed} to "
        "records.missing.",
    )


def _about_base64(own: _Field, enveloped: bool) -> DataWarning | None:
    mixed_case = sum(value[1:] != value[1:].lower() != value.lower() for value in own.values)
    is_padded = any(value.endswith("=") for value in own.values)
    if not (own.mostly(_BASE64) and (is_padded or (enveloped and mixed_case > 50))):
        return None
    return DataWarning(
        "base64",
        own.path,
        f"{quoted_name(own.path)} holds base64{own.example}, which is read as categories. If "
        "these are decimals, set the converter's decimal.format=NUMERIC or Debezium's "
        "decimal.handling.mode=double; otherwise list it in records.categorical.",
    )


def _about_case(own: _Field) -> DataWarning | None:
    """Warn of categories that differ only in case, Unicode form, or outer spaces and stops."""
    spellings = defaultdict(list)
    for value in sorted(own.values):
        if len(value.split()) == 1:  # the words of any other are shared already
            spellings[folded(value).rstrip(".,;")].append(value)
    twins = [each for each in spellings.values() if len(each) > 1]
    # Among many short codes, some differ only in case by chance.
    scrambled = sum(bool(_SCRAMBLED.search(each[0])) for each in spellings.values())
    if not twins or scrambled > max(50, len(spellings) / 4):
        return None
    quotable = ([value for value in each if value in own.common] for each in twins)
    pair = next((each[:2] for each in quotable if len(each) > 1), None)
    shown = _both(*pair) if pair else "values that differ only in letter case, form or spacing"
    return DataWarning(
        "value_case",
        own.path,
        f"{quoted_name(own.path)} holds {shown}, which are learned as two categories. Send one "
        "spelling, or list it in records.text, which reads lower-cased words. If they do differ, "
        "list it in records.categorical.",
    )


def _both(one: str, other: str) -> str:
    """Quote two spellings, with escapes where they would look the same."""
    if unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other):
        return f"both {one[:80]!a} and {other[:80]!a}"
    return f"both {quoted(one)} and {quoted(other)}"
