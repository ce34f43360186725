"""Warnings about data that is read without error, but probably not as its owner meant."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import quoted
from stream_logit.compiled.jit import Floats
from stream_logit.learning.sentinels import RAW_LIMIT, Sentinel
from stream_logit.model.doubts import folded
from stream_logit.model.features import MAX_NAME_BYTES, Feature, RecordRules, Role
from stream_logit.records.names import Names

SMALLEST, LARGEST = 1e-139, RAW_LIMIT / 4  # usual sizes of a number that can be learned from
_SAMPLE = 2000
_LEAST_LAG = 0.01  # with rare positives, a few records make a smaller difference in loss
_SCRAMBLED = re.compile(r"[a-z0-9][A-Z]")
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ].*)?|\d\d?:\d\d.*")
_FORMATTED_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s?\d[\d.,'\s]*\s?[%$€£]?\s*")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,5}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_CHANGING_PART = re.compile(r"[^._\-:]*\d.*", re.DOTALL)


class Advice(NamedTuple):
    """`kind` is one of a fixed few; a field gets one piece of advice, once."""

    kind: str
    field: str
    message: str


ADVICE_KINDS = ["date", "formatted_number", "base64", "mixed", "id", "overlong"]
ADVICE_KINDS += ["value_case", "sentinel", "magnitude", "third_label", "sparse_vector"]
ADVICE_KINDS += ["one_class", "label_bursts", "published_lags", "no_history"]
ADVICE_KINDS += ["bins", "crosses", "trees"]


def about_features(names: Names, uses: Floats, evicting: bool, rules: RecordRules) -> list[Advice]:
    """Looks at the most used features and at an even spread of all, so its cost is bounded."""
    stride = max(1, len(uses) // _SAMPLE)
    spread = list(map(Feature.decode, names.take(np.arange(1, len(uses), stride)).each()))
    common = np.argpartition(-uses[1:], _SAMPLE)[:_SAMPLE] + 1 if stride > 1 else slice(0)
    numbers, tokens = set(), defaultdict(set)
    for kind, path, token in [*spread, *map(Feature.decode, names.take(common).each())]:
        if kind == "numeric":
            numbers.add(path)
        elif kind == "categorical" and rules.role(path) is Role.AUTO:
            tokens[path].add(token)
    advice = [
        found
        for path, values in tokens.items()
        if (found := about_field(path, sorted(values), path in numbers, bool(rules.root)))
    ]
    spread = [each for each in spread if each.kind not in ("bins", "crosses")]
    return [*advice, *_about_ids(spread, stride, uses[0], evicting)]


def about_field(path: str, values: list[str], has_numbers: bool, enveloped: bool) -> Advice | None:
    def mostly(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.fullmatch(value)) for value in values) >= 0.9 * len(values)

    field, example = quoted(path), quoted(values[len(values) // 2])
    if mostly(_DATE):
        return Advice(
            "date",
            path,
            f"{field} holds dates or times such as {example}, and each is a new category. List it "
            "in records.ignore, and send the hour or the weekday as a field of its own.",
        )
    if mostly(_FORMATTED_NUMBER) and not all(map(str.isdigit, values)):
        return Advice(
            "formatted_number",
            path,
            f"{field} holds formatted numbers such as {example}, which are read as categories. "
            "Send plain numbers like 3.5, or list it in records.categorical.",
        )
    scrambled = enveloped and sum(
        value[1:] != value[1:].lower() != value.lower() for value in values
    )
    if mostly(_BASE64) and (any(value.endswith("=") for value in values) or scrambled > 50):
        return Advice(
            "base64",
            path,
            f"{field} holds base64 such as {example}, which is read as categories. If these are "
            "decimals, set the converter's decimal.format=NUMERIC or Debezium's "
            "decimal.handling.mode=double; otherwise list it in records.categorical.",
        )
    if has_numbers:
        return Advice(
            "mixed",
            path,
            f"{field} holds numbers and also text such as {example}, so it is both a number and "
            "a category. List it in records.categorical for codes, or in records.numeric to "
            "reject the text.",
        )
    return about_case(path, values)


def about_case(path: str, values: Iterable[str]) -> Advice | None:
    """Categories that differ only in case, Unicode form, or the spaces and stops around them."""
    spellings = defaultdict(list)
    for value in sorted(set(values)):
        spellings[folded(value).rstrip(".,;")].append(value)
    twins = [each for each in spellings.values() if len(each) > 1]
    # Among many short codes, some differ only in case by chance.
    scrambled = sum(bool(_SCRAMBLED.search(each[0])) for each in spellings.values())
    if not twins or scrambled > max(50, len(spellings) / 4):
        return None
    one, other = twins[0][:2]
    alike = unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other)
    one, other = (ascii(each[:80]) if alike else quoted(each) for each in (one, other))
    return Advice(
        "value_case",
        path,
        f"{quoted(path)} holds both {one} and {other}, which are learned as two categories. Send "
        "one spelling, or list it in records.text, which reads lower-cased words. If they do "
        "differ, list it in records.categorical.",
    )


def about_sentinels(path: str, sentinels: list[Sentinel]) -> Advice | None:
    """`learning.sentinels.find_sentinels` finds them in a sample."""
    if not sentinels:
        return None
    values = " and ".join(
        f"{value:.15g}" if abs(value) < RAW_LIMIT else f"a number beyond {value:g}"
        for value, _ in sentinels
    )
    return Advice(
        "sentinel",
        path,
        f"{quoted(path)} holds {values} in {sum(each.share for each in sentinels):.1%} of its "
        "values, far from the rest. That is learned as missing, but a published model scores it "
        "like an extreme value. If it means unknown, add it to records.missing or send null.",
    )


def about_magnitude(path: str, size: float) -> Advice | None:
    """`size` is that of the number's usual values."""
    if size == 0 or SMALLEST < size < LARGEST:
        return None
    problem = f"beyond ±{RAW_LIMIT:g}" if size > 1 else f"as small as {size:.0e}"
    return Advice(
        "magnitude",
        path,
        f"{quoted(path)} holds numbers {problem}, which the model cannot tell apart. Send them in "
        "another unit or as logarithms, or list it in records.ignore.",
    )


def _about_ids(spread: list[Feature], stride: int, records: float, full: bool) -> Iterator[Advice]:
    by_field = Counter(feature.path for feature in spread if feature.kind != "text")
    by_pattern = Counter(_pattern_of(path) for path, count in by_field.items() if count == 1)
    for field, count in (by_field + by_pattern).most_common(3):
        if count >= 0.3 * len(spread) if full else count * stride >= 0.9 * records >= 900:
            outcome = "fill model.max_features" if full else "will fill model.max_features"
            yield Advice(
                "id",
                field,
                f"{quoted(field)} keeps bringing new values or names, as an id does, and they "
                f"{outcome}. The least used make room. List it in records.ignore.",
            )


def _pattern_of(path: str) -> str:
    parent, dot, last = path.rpartition(".")
    return (
        f"{parent}.*"
        if dot
        else _CHANGING_PART.sub("*", last)
        if any(map(str.isdigit, last))
        else "*"
    )


def about_overlong(fields: set[str]) -> list[Advice]:
    return [
        Advice(
            "overlong",
            field,
            f"{quoted(field)} with its value is over {MAX_NAME_BYTES} bytes, and such values are "
            "left out. List it in records.text to learn from its words, or in records.ignore.",
        )
        for field in sorted(fields)
    ]


def about_labels(records: int, positives: int) -> Advice | None:
    if records < 1000 or 0 < positives < records:
        return None
    return Advice(
        "one_class",
        "",
        f"Every label so far is {'positive' if positives else 'negative'}, so there is nothing "
        "to tell apart. Check records.label and records.positive.",
    )


def about_flattery(
    live: float, published: float, baselines: dict[str, float], unpublished: float = 0.0
) -> Advice | None:
    """`live` and `published` are log losses over the same records.

    `unpublished` is the share of those that came before the first version, and were scored 0.5.
    """
    base = baselines["log_loss"]
    if not (unpublished < 1 and live < base):  # a model that knows nothing cannot go stale
        return None
    published = (published - unpublished * math.log(2)) / (1 - unpublished)
    if not (published > 1.5 * live and published - live > max(0.15 * base, _LEAST_LAG)):
        return None
    start = f"Live log loss ({live:.3f}) is far better than the published model's ({published:.3f})"
    rate = baselines["positive_rate"]
    if 1 - baselines["previous_label"] < 0.5 * 2 * rate * (1 - rate):
        return Advice(
            "label_bursts",
            "",
            f"{start}, because labels arrive in bursts of one class and the live model echoes "
            "them. Go by the published figures. Set model.shuffle with a model.window that spans "
            "a burst of each class, or mix the labels upstream.",
        )
    return Advice(
        "published_lags",
        "",
        f"{start}: the data changes faster than models are published. Lower "
        "publish.every_seconds, or set publish.every_records.",
    )
