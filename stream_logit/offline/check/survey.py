"""How a sample of messages would be read, and the settings that would read it better."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stream_logit.base.errors import RecordError, quoted
from stream_logit.model.features import RecordRules, find_envelope, is_missing
from stream_logit.model.json_codec import decode_json, has_registry_prefix
from stream_logit.offline.check.field_survey import FieldSummary, survey_fields
from stream_logit.records.reader import Reader
from stream_logit.settings.records import FieldSettings, RecordSettings

_LABEL_WORDS = ("label", "target", "class", "outcome", "churn", "click", "fraud", "convert", "spam")
_DOCUMENTS_FOR_ENVELOPES = 200


@dataclass(frozen=True)
class Survey:
    """Outcomes go by the settings given; labels and fields by the suggested root and label."""

    outcomes: Counter[str]
    rejections: dict[str, tuple[int, str]]
    records: int
    label: str
    labels: list[tuple[str, int, str]]
    fields: dict[str, FieldSummary]
    notes: list[str]
    suggested: dict[str, Any]


def survey(values: Sequence[bytes | None], settings: RecordSettings) -> Survey:
    reader, documents = Reader(settings), []
    outcomes, rejections = Counter[str](), dict[str, tuple[int, str]]()
    for value in values:
        try:
            payload = None if value is None else reader.to_json(value)
            if payload is not None:
                documents.append(decode_json(payload))
            outcomes["learned" if reader.example(payload) else "skipped"] += 1
        except RecordError as error:
            outcomes["rejected"] += 1
            count, message = rejections.get(error.reason, (0, str(error)))
            rejections[error.reason] = count + 1, message

    notes, suggested = list[str](), dict[str, Any]()
    prefixed = sum(has_registry_prefix(value or b"") for value in values)
    if settings.format == "json" and prefixed > len(values) / 2 > len(documents):
        notes.append("These look like Avro or Protobuf. Set records.format and the registry's URL.")
        suggested |= {"format": "avro", "registry": {"url": "http://localhost:8081"}}
    fields = settings.fields()
    if outcomes["learned"] <= len(documents) / 2 and (root := _likely_root(documents, fields)):
        notes.append(f"The records seem to be inside an envelope, at {quoted(root)}.")
        suggested["root"] = root
        fields = fields.model_copy(update={"root": root})
    records = _unwrapped(documents, RecordRules(fields))
    fields = fields.model_copy(update=_label_settings(records, fields, notes, suggested))
    rules = RecordRules(fields)
    summaries = survey_fields(records, rules)
    for path, summary in summaries.items():
        if summary.setting:
            suggested.setdefault(summary.setting, [*getattr(fields, summary.setting)]).append(path)
    labels = _labels(records, rules)
    return Survey(
        outcomes, rejections, len(records), fields.label, labels, summaries, notes, suggested
    )


def _likely_root(documents: list[Any], fields: FieldSettings) -> str | None:
    roots = Counter[str | None]()
    for document in documents[:_DOCUMENTS_FOR_ENVELOPES]:
        if isinstance(document, dict):
            path, inner, label = list[str](), document, fields.label.split(".")[0]
            for key, sibling in (("payload", "schema"), ("after", "before")):
                if isinstance(inner.get(key), dict) and sibling in inner:
                    path, inner = [*path, key], inner[key]
            holder = None if label in document else find_envelope(document, label)
            roots[holder or ".".join(path) or None] += 1
    best = roots.most_common(1)[0][0] if roots else None
    return best if best != fields.root else None


def _unwrapped(documents: list[Any], rules: RecordRules) -> list[Mapping[str, Any]]:
    records = []
    for document in documents:
        with suppress(RecordError):
            records.append(rules.unwrap(document))
    return [record for record in records if record is not None]


def _label_values(records: list[Mapping[str, Any]], rules: RecordRules) -> list[Any]:
    values = []
    for record in records:
        with suppress(RecordError):
            values.append(rules.read(record).label)
    return values


def _label_settings(
    records: list[Mapping[str, Any]],
    fields: FieldSettings,
    notes: list[str],
    suggested: dict[str, Any],
) -> dict[str, str]:
    changes: dict[str, str] = {}
    if records and all(map(is_missing, _label_values(records, RecordRules(fields)))):
        summaries = survey_fields(records, RecordRules(fields))
        paired = [path for path, summary in summaries.items() if summary.distinct == 2]
        named = [path for path in paired if any(word in path.lower() for word in _LABEL_WORDS)]
        choices = (
            f" Fields with two values: {', '.join(map(quoted, paired[-8:]))}." if paired else ""
        )
        notes.append(f"No record has the label {quoted(fields.label)}.{choices}")
        if paired:
            changes["label"] = (named or paired)[-1]
            notes.append(f"{quoted(changes['label'])} is a guess at the label.")
    rules = RecordRules(fields.model_copy(update=changes))
    found = [label for label in _labels(records, rules) if label[0]]
    unread = sum(count for _, count, meaning in found if meaning == "rejected")
    if len(found) == 1 and found[0][1] > 1:
        notes.append("The sample has only one label. If the data is sorted by label, shuffle it.")
    if fields.positive is None and found and unread > len(records) / 4:
        changes["positive"] = found[:2][-1][0]
        notes.append(
            f"The labels have names. {quoted(changes['positive'])} is a guess at positive."
        )
    elif len({meaning for *_, meaning in found} - {"rejected"}) == 1 and len(found) > 1:
        notes.append("Every label is read as the same class. Check records.positive.")
    suggested |= changes
    return changes


def _labels(records: list[Mapping[str, Any]], rules: RecordRules) -> list[tuple[str, int, str]]:
    """Each spelling, its count and its meaning, commonest first. A missing one is spelled ""."""
    found = Counter[tuple[str, str]]()
    for value in _label_values(records, rules):
        try:
            meaning = ("negative", "positive")[rules.label(value, {})]
        except RecordError:
            meaning = "rejected"
        found["" if is_missing(value) else str(value), meaning] += 1
    return [(spelling, count, meaning) for (spelling, meaning), count in found.most_common()]
