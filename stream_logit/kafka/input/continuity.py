"""Whether a checkpoint fits the settings and the topic, and where reading goes on."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from stream_logit.base.errors import SettingsError, StreamLogitError
from stream_logit.base.logs import log
from stream_logit.base.times import parse_past
from stream_logit.kafka.client.cluster import EARLIEST, LATEST, NO_ID, Cluster, Topic
from stream_logit.settings.join import leaving_out
from stream_logit.settings.records import FieldSettings
from stream_logit.settings.schema import Settings
from stream_logit.settings.sources import every_setting, validate_settings
from stream_logit.state.codec import State
from stream_logit.state.common import Counts, Origin, SavedSettings

_NOT_SAVED = (
    "name",
    "http.",
    "log.",
    "records.registry.",
    "publish.directory",
    "kafka.client",
    "kafka.bootstrap_servers",
    "kafka.properties_file",
)
_TO_GO_ON = "To go on from what is there, set kafka.on_data_loss to continue."


def fixed_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that a model cannot change once it has a checkpoint.

    Under other values of these, the saved weights or offsets would mean something else.
    """
    return {
        "kafka.topic": settings.kafka.topic,
        "records.label": settings.records.label,
        "records.positive": settings.records.positive,
        "records.negative": settings.records.negative,
        "model.standardize": settings.model.standardize,
        "model.shards": settings.model.shards,
    }


def saved_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings to store in a checkpoint, by dotted name.

    They are those that shape the model. No secret is among them, nor any instance's own setting.
    """
    values = settings.model_copy(update={"records": settings.features}).model_dump(
        mode="json", exclude={"kafka": {"client"}, "http": True, "records": {"registry"}}
    )
    return {
        key: reduce(getitem, key.split("."), values)
        for key, _ in every_setting()
        if not key.startswith(_NOT_SAVED)
    }


def with_saved_settings(given: Settings, state: State) -> Settings:
    """Merge a checkpoint's settings with the given ones, so a command acts as its daemon would.

    A field is ignored if either of the two ignores it.
    """
    wanted = ("model.", "challengers", "metrics.", "rejected.", "publish.topic")
    keys = [key for key, _ in every_setting() if key.startswith(wanted)]
    keys += [f"records.{name}" for name in FieldSettings.model_fields]
    part = state.find(SavedSettings)
    saved = (part.values if part else {}) | state.get(Origin).fixed_settings
    known = validate_settings({key: saved[key] for key in keys if key in saved})
    more = (path for path in given.records.ignore if path not in known.records.ignore)
    weights = known.publish.topic or given.publish.topic
    changes = {
        "name": given.model_name,
        "kafka": given.kafka.model_copy(update={"topic": saved["kafka.topic"]}),
        "records": leaving_out(known.records, *more),
        "publish": given.publish.model_copy(update={"topic": weights}),
        "history": given.history,
    }
    return known.model_copy(update=changes)


def check_unchanged(state: State, settings: Settings) -> None:
    """Raise if a fixed setting differs from the one in the checkpoint."""
    fixed = state.get(Origin).fixed_settings
    has_learned = state.get(Counts).learned > 0
    for key, value in fixed_settings(settings).items():
        # Until a record is learned, a label setting that was wrong can simply be corrected.
        if fixed[key] != value and (has_learned or not key.startswith("records.")):
            way = "reset it" if key == "model.standardize" else "export and import it"
            raise SettingsError(
                f"{key} is {value!r}, but the model {settings.model_name} was learned with "
                f"{fixed[key]!r}. Set it back, use another name, or {way}."
            )


def check_partitions(settings: Settings, topic: Topic) -> None:
    """Raise if the topic has fewer partitions than the model has shards."""
    if settings.model.shards > topic.partitions:
        raise SettingsError(
            f"model.shards is {settings.model.shards}, but {settings.input_topic} has only "
            f"{topic.partitions} partition(s). Lower it, or add partitions."
        )


def partitions_of(shard: int, settings: Settings, topic: Topic) -> range:
    return range(shard, topic.partitions, settings.model.shards)


def offsets_at(cluster: Cluster, name: str, topic: Topic, at: int) -> dict[int, int]:
    """Return each partition's offset at `at`, which is as for `Cluster.offsets`.

    A partition with no message that late gets its end offset.
    """
    partitions = range(topic.partitions)
    ends, found = (cluster.offsets(name, partitions, each) for each in (LATEST, at))
    return ends | {partition: offset for partition, offset in found.items() if offset >= 0}


def start_of(settings: Settings) -> int:
    """Return `kafka.start` in the form that `Cluster.offsets` takes."""
    start = settings.kafka.start
    return {"earliest": EARLIEST, "latest": LATEST}.get(start) or parse_past(start)


class Bookmark(NamedTuple):
    """A saved place in a topic: the topic's id then, and each partition's offset."""

    topic_id: str | None
    offsets: dict[int, int]


class Resumption(NamedTuple):
    """The offsets at which reading resumes, and how many messages were `lost` unread.

    `is_whole` is true unless reading begins anew, or Kafka has lost messages since the checkpoint.
    """

    offsets: dict[int, int]
    lost: int = 0
    is_whole: bool = False


def resume(
    cluster: Cluster,
    settings: Settings,
    name: str,
    topic: Topic,
    partitions: Sequence[int],
    bookmark: Bookmark | None,
    last_end_offsets: dict[str, dict[int, int]],
    start: int = EARLIEST,
) -> Resumption:
    """Work out where to resume reading a topic, applying `kafka.on_data_loss` to any gap.

    Without a bookmark, reading begins at `start`, which is as for `Cluster.offsets`.
    """
    if bookmark is None or bookmark.topic_id is None:
        offsets = offsets_at(cluster, name, topic, start)
        return Resumption({partition: offsets[partition] for partition in partitions})

    saved = bookmark.offsets
    first = cluster.offsets(name, partitions, EARLIEST)
    if bookmark.topic_id != topic.id and NO_ID not in (bookmark.topic_id, topic.id):
        _allow_loss(settings, f"The topic {name} was deleted and made again since the checkpoint.")
        ends = last_end_offsets.get(bookmark.topic_id, {})
        return Resumption(first, sum(max(0, ends.get(p, 0) - at) for p, at in saved.items()))

    ends = cluster.offsets(name, partitions, LATEST, committed=False)
    lost = 0
    offsets = first | saved
    for partition, offset in saved.items():
        place = f"The saved offset {offset} of {name} partition {partition}"
        if offset < first[partition]:
            gone = first[partition] - offset
            _allow_loss(settings, f"{place} has expired: {gone:,} records were deleted unread.")
            offsets[partition] = first[partition]
            lost = lost + gone
        elif offset > ends[partition]:
            _allow_loss(
                settings, f"{place} is past its end, {ends[partition]}: Kafka lost records."
            )
            offsets[partition] = ends[partition]
    return Resumption(offsets, lost, saved.items() <= offsets.items())


def _allow_loss(settings: Settings, what: str) -> None:
    if settings.kafka.on_data_loss == "stop":
        raise StreamLogitError(f"{what} {_TO_GO_ON}")
    log.error("%s Going on, as kafka.on_data_loss is continue.", what)
