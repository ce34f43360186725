"""What each field of a sample holds, and which setting it probably needs."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from stream_logit.base.errors import RecordError
from stream_logit.model.features import RecordRules, Role
from stream_logit.offline.check.outline import words_of
from stream_logit.quality.advice import about_field

_LEAST_TO_JUDGE = 20
_SECONDS_NOW = (9e8, 4e9)
_ID_WORDS = {"id", "uuid", "guid", "key", "seq", "index", "offset"}
_CODE_WORDS = {"id", "code", "zip", "postcode", "sku"}


@dataclass
class FieldSummary:
    """`setting` is the `records` list that it belongs in, if it is not read well as it is."""

    present: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    numbers: list[float] = field(default_factory=list)
    tokens: Counter[str] = field(default_factory=Counter)
    unused: str = ""
    note: str = ""
    setting: str | None = None

    @property
    def distinct(self) -> int:
        return len(set(self.numbers)) + len(self.tokens)

    @property
    def example(self) -> str:
        if self.tokens and self.kinds.most_common(1)[0][0] != "numeric":
            return self.tokens.most_common(1)[0][0]
        return f"{min(self.numbers):g} to {max(self.numbers):g}" if self.numbers else ""


def survey_fields(
    records: Sequence[Mapping[str, Any]], rules: RecordRules, wrappers: Container[str]
) -> dict[str, FieldSummary]:
    """`wrappers` are the paths whose one key, such as a type's name, says little of the field."""
    fields: dict[str, FieldSummary] = defaultdict(FieldSummary)
    for record in records:
        try:
            features = rules.read(record).features
        except RecordError:
            continue
        for (kind, path, token), value in features.items():
            fields[path].kinds[kind] += 1
            if kind == "numeric":
                fields[path].numbers.append(value)
            else:
                fields[path].tokens[token] += 1
        for path in {feature.path for feature in features}:
            fields[path].present += 1
        for key, value in record.items():  # those that are ignored, or always missing
            if rules.role(key) is Role.IGNORE and not rules.holds_wanted(key):
                fields[key].unused = "ignored"
            elif rules.is_missing(value) and rules.role(key) not in (Role.LABEL, Role.WEIGHT):
                fields[key].unused = "always missing"
    for path, summary in fields.items():
        if rules.role(path) is Role.AUTO and summary.present:
            parent, _, last = path.rpartition(".")
            name = f"{parent.rpartition('.')[2]} {last}" if parent in wrappers else last
            summary.note, summary.setting = _judge(path, name, summary, bool(rules.root))
    return dict(fields)


def is_epoch_time(*numbers: float) -> bool:
    """They are times of our age, in one unit."""
    first, last = _SECONDS_NOW
    return any(all(first < n / unit < last for n in numbers) for unit in (1, 1e3, 1e6, 1e9))


def names_an_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words_of(name))


def _judge(path: str, name: str, summary: FieldSummary, enveloped: bool) -> tuple[str, str | None]:
    numbers, tokens = summary.numbers, summary.tokens
    words = set(words_of(name))
    unique = summary.distinct >= 0.9 * summary.present >= 0.9 * _LEAST_TO_JUDGE
    if tokens:
        advice = about_field(path, sorted(tokens), bool(numbers), enveloped)
        if advice and advice.kind == "date":
            return "looks like a timestamp", "ignore"
        if sum(len(token.split()) for token in tokens) >= 3 * len(tokens) >= 1.5 * summary.present:
            return "looks like free text", "text"
        if advice and advice.kind in ("base64", "formatted_number"):
            return advice.message, None
        if unique and tokens.total() <= summary.present:
            return "looks like an id", "ignore"
        mostly_names = len(tokens) > 2 and tokens.total() > len(numbers)  # hex may spell a number
        if numbers and (mostly_names or words & _CODE_WORDS or all(map(str.isdigit, tokens))):
            return "looks like a code, not a quantity", "categorical"
        return advice.message if advice else "", None
    whole = all(number.is_integer() for number in numbers)
    rising = len(numbers) >= _LEAST_TO_JUDGE and sum(
        a < b for a, b in pairwise(numbers)
    ) > 0.9 * len(numbers)
    if is_epoch_time(min(numbers), max(numbers)):
        return "looks like a timestamp", "ignore"
    if whole and unique and (rising or names_an_id(name)):
        return "looks like an id", "ignore"
    if whole and words & _CODE_WORDS:
        return "looks like a code, not a quantity", "categorical"
    return "", None
