"""Export, import, reset and replay. All but export need the daemon to be stopped."""

import time
from collections.abc import Callable
from dataclasses import replace

from stream_logit.admin.resharding import reshard
from stream_logit.admin.saved import (
    States,
    all_shards,
    last_state,
    no_checkpoint,
    require_stopped,
    settled,
    waiting_between,
)
from stream_logit.base.errors import SettingsError, StreamLogitError
from stream_logit.files.backup import Backup
from stream_logit.kafka.client.cluster import LATEST, Cluster, Topic
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.state_log import DamagedStateError
from stream_logit.kafka.store.transactions import Store
from stream_logit.kafka.store.weights_log import read_weights
from stream_logit.model.directory import write_to_directory
from stream_logit.model.published import Model
from stream_logit.publishing.republishing import published_anew
from stream_logit.publishing.versions import VersionsState
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.ports import Checkpoint
from stream_logit.runtime.rollback import without_join
from stream_logit.settings.schema import Settings
from stream_logit.sharding.lineup import Lineup, champion_settings, check_champion
from stream_logit.sharding.roles import LEADER
from stream_logit.source.overlap import WarmStart
from stream_logit.state.codec import State
from stream_logit.state.common import Counts, Origin, Position, epoch_of, offsets_of
from stream_logit.state.migrations import with_sample_rate

Confirm = Callable[[str], None]
_SHOWN_PARTITIONS = 6


def export(cluster: Cluster, settings: Settings) -> Backup:
    """Make a backup of each shard's last checkpoint and the published model.

    The daemon may be running.
    """
    topic = cluster.topic(settings.state_topic)
    shards = range(topic.partitions if topic else 0)
    found = {shard: last_state(cluster, settings, shard) for shard in shards}
    if not any(found.values()):
        raise no_checkpoint(settings)
    if (leader := found[LEADER]) and (epoch_of(leader) or leader.find(Lineup)):
        found = settled(found, continuity.with_saved_settings(settings, leader))
    has_weights = cluster.topic(settings.weights_topic)
    published = _published(cluster, settings) if has_weights else None
    return Backup([state for state in found.values() if state], published)


def _published(cluster: Cluster, settings: Settings) -> Model | None:
    return read_weights(cluster, settings.weights_topic, settings.model_name).model()


def restore(
    cluster: Cluster,
    settings: Settings,
    backup: Backup,
    confirm: Confirm,
    resume_at: int | None,
    *,
    keep_offsets: bool,
    new_labels: bool,
) -> str:
    """Import a backup, publish its model anew, and return text on where reading goes on."""
    topic = cluster.existing_topic(settings.input_topic)
    model = backup.published
    states = [with_sample_rate(state, model.settings if model else {}) for state in backup.states]
    continuity.check_partitions(settings, topic)
    check_champion(settings, states[0])
    fixed = states[0].get(Origin).fixed_settings
    if fixed["model.standardize"] != settings.model.standardize:
        raise SettingsError(f"The export needs model.standardize: {fixed['model.standardize']}.")
    for key, value in continuity.fixed_settings(settings).items():
        if key.startswith("records.") and fixed[key] != value and not new_labels:
            raise SettingsError(
                f"{key} is {value!r}, but the export was learned with {fixed[key]!r}. Give the "
                "model's settings with -c, or pass --new-labels if the labels were renamed."
            )
    same_topic = keep_offsets or all(state.get(Origin).topic_id == topic.id for state in states)
    offsets = {p: offset for state in states for p, offset in offsets_of(state).items()}
    if resume_at is not None:
        offsets = continuity.offsets_at(cluster, settings.input_topic, topic, resume_at)
        same_topic = True
        states = list(map(without_join, states))
    if len(states) == fixed["model.shards"] == settings.model.shards:
        for state in states:
            # This refuses the settings that the daemon would refuse.
            Pipeline(champion_settings(settings, state)).restore(state)
    else:
        states = list(map(without_join, reshard(states, champion_settings(settings, states[0]))))

    labels = settings.join.topic and cluster.topic(settings.join.topic)
    labels_id = labels.id if labels and same_topic else None
    states = [
        state if _label_topic_id(state) == labels_id else without_join(state) for state in states
    ]

    reading = _about_reading(cluster, settings, topic, offsets if same_topic else None, resume_at)
    _clear_the_way(cluster, settings, lambda what: confirm(f"{what} {reading}"))
    with all_shards(cluster, settings) as (store, _):
        exported = max(state.get(VersionsState).newest for state in backup.states)
        version = max(store.load_weights().highest_version, store.last_noted_version(), exported)
        if model:
            version += 1
            model = published_anew(model, settings, version, time.time())
        versions = VersionsState(version, model.records if model else 0, pin=None)
        states = [state.with_parts(versions) for state in states]
        _write(store, settings, states, topic if same_topic else None, offsets, model)
    if model:
        write_to_directory(settings, model)
    return reading


def _about_reading(
    cluster: Cluster,
    settings: Settings,
    topic: Topic,
    offsets: dict[int, int] | None,
    at: int | None,
) -> str:
    if offsets is None:
        start = settings.kafka.start
        place = f"its {start} offset" if start.isalpha() else f"kafka.start, {start}"
        return f"The topic is another one, so reading will begin at {place}."
    ends = continuity.offsets_at(cluster, settings.input_topic, topic, LATEST)
    spans = [
        f"partition {p} from offset {o:,}" for p, o in sorted(offsets.items()) if o < ends.get(p, 0)
    ]
    if not spans:
        return "Reading will go on from the topic's end."
    start = "the exported offsets" if at is None else "--resume-from"
    shown = ", ".join(spans[:_SHOWN_PARTITIONS]) + ", …" * (len(spans) > _SHOWN_PARTITIONS)
    return (
        f"Reading will go on from {start}: {shown}. So about {waiting_between(offsets, ends):,} "
        "records will be learned, also any bad ones. To pass over them, import with "
        "--resume-from latest."
    )


def reset(cluster: Cluster, settings: Settings, confirm: Confirm) -> None:
    """Discard the state of every shard, after confirmation.

    The published model stays in place until the new one replaces it, with a higher version.
    """
    if not (cluster.topic(settings.state_topic) or cluster.topic(settings.weights_topic)):
        raise StreamLogitError(f"There is no topic {settings.state_topic}, so nothing to reset.")
    _clear_the_way(cluster, settings, confirm)
    with all_shards(cluster, settings) as (store, _):
        store.commit(Checkpoint(dict.fromkeys(range(settings.model.shards))), lambda: None)


def replay(
    cluster: Cluster, settings: Settings, at: int, confirm: Confirm | None
) -> dict[int, int]:
    """Move the saved offsets to `at`, which is as for `Cluster.offsets`, and return them.

    With `confirm`, the model is forgotten as well.
    """
    name = settings.input_topic
    topic = cluster.existing_topic(settings.input_topic)
    continuity.check_partitions(settings, topic)
    offsets = continuity.offsets_at(cluster, name, topic, at)
    if confirm:
        _clear_the_way(cluster, settings, confirm)
    with all_shards(cluster, settings) as (store, load):
        found = {shard: None if confirm else load(shard) for shard in range(settings.model.shards)}
        for state in filter(None, found.values()):
            continuity.check_unchanged(state, settings)
        held = settled(found, settings).values()
        states = [_to_read_again(state) if state else Pipeline(settings).save() for state in held]
        _write(store, settings, states, topic, offsets)
    return offsets


def _to_read_again(state: State) -> State:
    """Drop what a replay would trip over: the join's place, and a warm start's skipping."""
    if start := state.find(WarmStart):
        state = state.with_parts(WarmStart(start.digest))
    return without_join(state)


def _label_topic_id(state: State) -> str | None:
    origin = state.find(Origin)
    return origin.label_topic_id if origin else None


def _clear_the_way(cluster: Cluster, settings: Settings, confirm: Confirm) -> None:
    """Prepare to overwrite the saved state, asking first if a model would be lost.

    State of a newer format is never overwritten. A state topic for another number of shards is
    deleted.
    """
    require_stopped(cluster, settings)
    topic = cluster.topic(settings.state_topic)
    if topic is None:
        return
    learned = 0
    occupied = False
    for shard in range(topic.partitions):
        try:
            state = last_state(cluster, settings, shard)
            learned += state.get(Counts).learned if state else 0
            occupied |= bool(state)
        except DamagedStateError:
            occupied = True
    if occupied:
        confirm(f"This discards the model {settings.model_name} ({learned:,} records learned).")
        require_stopped(cluster, settings)
    if topic.partitions != settings.model.shards:  # Kafka cannot take partitions away
        cluster.delete_topic(settings.state_topic)


def _write(
    store: Store,
    settings: Settings,
    states: list[State],
    topic: Topic | None,
    offsets: dict[int, int],
    model: Model | None = None,
) -> None:
    """Commit the shards' states, their offsets and any model in one transaction.

    Without a topic, the daemon will begin at `kafka.start`.
    """
    offsets = {p: at for p, at in offsets.items() if topic and p < topic.partitions}
    origin = Origin(continuity.fixed_settings(settings), topic.id if topic else None)
    placed: States = {}
    for shard, state in enumerate(states):
        own = {p: offset for p, offset in offsets.items() if p % len(states) == shard}
        own_origin = replace(origin, label_topic_id=_label_topic_id(state))
        placed[shard] = state.with_parts(own_origin, Position(own))
    store.commit(Checkpoint(placed, model, offsets=offsets), lambda: settings.model_name)
