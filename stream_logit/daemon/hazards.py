"""The changes of settings that could lose records, or expose what they hold."""

from collections.abc import Iterator
from typing import Any

from stream_logit.kafka.input import continuity
from stream_logit.model.features import Feature
from stream_logit.records.personal.rules import LearningRules, Privacy
from stream_logit.runtime.shard_stats import StatsState
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import lineup_of
from stream_logit.state.codec import State
from stream_logit.state.common import SavedSettings

# With another value of one of these, good records may be rejected, skipped or mislabelled.
_ANY_CHANGE = (
    "records.root",
    "records.encoded",
    "records.format",
    "records.message",
    "records.bare",
    "records.weight",
    "records.absent_label",
    "records.time",
    "records.time_format",
    "join.topic",
    "join.id",
    "join.key_format",
    "join.unmatched",
    "join.label_id",
    "join.label_key_format",
    "join.label_time",
    "join.label_time_format",
    "join.label_root",
    "join.label_format",
    "join.label_message",
)
_STRICT_LISTS = ("records.numeric", "records.vectors")  # a value of another kind is rejected
_NAMING_LISTS = ("records.categorical", "records.text")


def weights_topic_of(state: State, settings: Settings) -> str:
    """Return the topic that the writer of a checkpoint publishes to."""
    saved = state.find(SavedSettings)
    if not saved:
        return settings.weights_topic
    return saved.values.get("publish.topic") or f"{settings.model_name}.weights"


def hazards(state: State, settings: Settings) -> list[str]:
    """Describe each hazardous difference between these settings and a checkpoint's."""
    saved = state.find(SavedSettings)
    here = continuity.saved_settings(settings)
    there = here | (saved.values if saved else {})
    if here == there:
        return []
    champion = lineup_of(state).champion
    if champion in settings.challengers:
        theirs = continuity.with_saved_settings(settings, state).of_model(champion)
        settings = settings.of_model(champion)
        here |= _field_settings(settings)
        there |= _field_settings(theirs)
    keys = [key for key in _ANY_CHANGE if here[key] != there[key]]
    keys += [key for key in _STRICT_LISTS if set(here[key]) - set(there[key])]
    if here["publish.min_frequency"] < there["publish.min_frequency"]:
        keys.append("publish.min_frequency")
    if here["rejected.keep_payload"] and not there["rejected.keep_payload"]:
        keys.append("rejected.keep_payload")
    found = [_difference(key, here[key], there[key]) for key in keys]
    if (topic := weights_topic_of(state, settings)) != settings.weights_topic:
        found.append(_difference("publish.topic", settings.weights_topic, topic))
    return found + list(_exposed_fields(state, settings, here, there))


def _field_settings(settings: Settings) -> dict[str, Any]:
    fields = settings.features.fields().model_dump(mode="json")
    return {f"records.{key}": value for key, value in fields.items()}


def _difference(key: str, here: object, there: object) -> str:
    shown = ["not set" if value is None else repr(value) for value in (here, there)]
    return f"{key} is {shown[0]} here, and {shown[1]} there"


def _exposed_fields(
    state: State, settings: Settings, here: dict[str, Any], there: dict[str, Any]
) -> Iterator[str]:
    """Name the fields that are ignored there, or left out as personal, and learned here."""
    ours = LearningRules(settings.features)
    fields = {key: there[f"records.{key}"] for key in ("ignore", "categorical", "numeric", "text")}
    as_there = settings.features.model_copy(update={k: tuple(v) for k, v in fields.items()})
    theirs = LearningRules(as_there)

    def learns(rules: LearningRules, path: str) -> bool:
        kinds = ("numeric", "categorical", "text")
        return any(rules.learns(Feature(kind, path, "any")) for kind in kinds)

    for path in there["records.ignore"]:
        if learns(ours, path) and not learns(theirs, path):
            yield f"{path!r} is in records.ignore there, and is learned here"
    for key in _NAMING_LISTS:
        for path in here[key]:
            if learns(ours, path) and not learns(theirs, path):
                yield f"{path!r} is left out there, and {key} has it learned here"
    warnings = state.get(StatsState).summary.warnings
    for path in (warning.field for warning in warnings if warning.kind == "personal"):
        if ours.privacy(path) is Privacy.ALL and theirs.privacy(path) is not Privacy.ALL:
            yield f"{path!r} is personal, and only here in records.categorical or records.text"
