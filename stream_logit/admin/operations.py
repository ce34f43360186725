"""Export, import, reset and replay. All but export need the daemon to be stopped."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from stream_logit.admin.backup_file import Backup
from stream_logit.admin.resharding import reshard
from stream_logit.base.errors import SettingsError, StreamLogitError
from stream_logit.base.state import State
from stream_logit.engine.pipeline import Pipeline
from stream_logit.engine.ports import Checkpoint
from stream_logit.kafka.client.cluster import LATEST, Cluster, Topic
from stream_logit.kafka.input import continuity
from stream_logit.kafka.store.state_log import DamagedStateError
from stream_logit.kafka.store.topics import prepare_topics
from stream_logit.kafka.store.transactions import Store, read_state
from stream_logit.kafka.store.weights_log import read_weights
from stream_logit.model.published import Model
from stream_logit.settings.schema import Settings

Confirm = Callable[[str], None]
_READS_OF_A_MOVING_STATE = 3


def export(cluster: Cluster, settings: Settings) -> Backup:
    """Each shard's last checkpoint. The daemon may be running."""
    topic = cluster.topic(settings.state_topic)
    found = [
        _last_state(cluster, settings, shard) for shard in range(topic.partitions if topic else 0)
    ]
    if not any(found):
        raise StreamLogitError(
            f"There is no checkpoint in {settings.state_topic}. Check name and kafka.topic."
        )
    has_weights = cluster.topic(settings.weights_topic)
    published = read_weights(cluster, settings.weights_topic).model() if has_weights else None
    return Backup([state for state in found if state], published)


def _last_state(cluster: Cluster, settings: Settings, shard: int) -> State | None:
    for _ in range(_READS_OF_A_MOVING_STATE - 1):
        with suppress(DamagedStateError):
            return read_state(cluster, settings.state_topic, shard, settled=False).state()
    return read_state(cluster, settings.state_topic, shard, settled=False).state()


def restore(
    cluster: Cluster,
    settings: Settings,
    backup: Backup,
    confirm: Confirm,
    *,
    keep_offsets: bool,
    new_labels: bool,
) -> bool:
    """Imports it, and publishes its model anew. True if reading goes on from its offsets."""
    topic, states = cluster.existing_topic(settings.input_topic), backup.states
    continuity.check_partitions(settings, topic)
    fixed = states[0].facts["fixed"]
    if fixed["model.standardize"] != settings.model.standardize:
        raise SettingsError(f"The export needs model.standardize: {fixed['model.standardize']}.")
    for key, value in continuity.fixed_settings(settings).items():
        if key.startswith("records.") and fixed[key] != value and not new_labels:
            raise SettingsError(
                f"{key} is {value!r}, but the export was learned with {fixed[key]!r}. Give the "
                "model's settings with -c, or pass --new-labels if the labels were renamed."
            )
    same_topic = keep_offsets or all(state.facts["topic_id"] == topic.id for state in states)
    offsets = {int(p): at for state in states for p, at in state.facts["offsets"].items()}
    if len(states) == fixed["model.shards"] == settings.model.shards:
        for state in states:
            Pipeline(settings).restore(state)  # refuses settings that the daemon would refuse
    else:
        states = list(map(_unjoined, reshard(states, settings)))

    labels = settings.join.topic and cluster.topic(settings.join.topic)
    labels_id = labels.id if labels and same_topic else None
    states = [
        state if state.facts.get("join", {}).get("topic_id") == labels_id else _unjoined(state)
        for state in states
    ]

    _clear_the_way(cluster, settings, confirm)
    with _all_shards(cluster, settings) as (store, _):
        exported = max(state.facts["version"] for state in backup.states)
        version, model = max(store.load_weights().highest_version, exported), backup.published
        if model:
            version, now = version + 1, datetime.now(UTC).isoformat(timespec="milliseconds")
            changes = {"name": settings.model_name, "version": version, "time": now}
            model = model.model_copy(update=changes)
        published = {"version": version, "published_records": model.records if model else 0}
        states = [state.with_facts(**published) for state in states]
        _write(store, settings, states, topic if same_topic else None, offsets, model)
    return same_topic


def reset(cluster: Cluster, settings: Settings, confirm: Confirm) -> None:
    """The published model stays in place until the new one replaces it, with a higher version."""
    if cluster.topic(settings.state_topic) is None:
        raise StreamLogitError(f"There is no topic {settings.state_topic}, so nothing to reset.")
    _clear_the_way(cluster, settings, confirm)
    with _all_shards(cluster, settings) as (store, _):
        store.commit(Checkpoint(dict.fromkeys(range(settings.model.shards))), lambda: None)


def replay(
    cluster: Cluster, settings: Settings, at: int, confirm: Confirm | None
) -> dict[int, int]:
    """`at` is as for `Cluster.offsets`. With `confirm`, the model is forgotten as well."""
    name, topic = settings.input_topic, cluster.existing_topic(settings.input_topic)
    continuity.check_partitions(settings, topic)
    partitions = range(topic.partitions)
    ends = cluster.offsets(name, partitions, LATEST)
    offsets = ends | {p: o for p, o in cluster.offsets(name, partitions, at).items() if o >= 0}
    if confirm:
        _clear_the_way(cluster, settings, confirm)
    with _all_shards(cluster, settings) as (store, load):
        held = [None if confirm else load(shard) for shard in range(settings.model.shards)]
        for state in filter(None, held):
            continuity.check_unchanged(state.facts, settings)
        states = [_unjoined(state) if state else Pipeline(settings).save() for state in held]
        _write(store, settings, states, topic, offsets)
    return offsets


def _unjoined(state: State) -> State:
    """For another place in the events. The labels are then read from their start."""
    dropped = ("join", "known_until", "kept", "kept_for")
    return State(
        {key: fact for key, fact in state.facts.items() if key not in dropped}, state.arrays
    )


def _require_stopped(cluster: Cluster, settings: Settings) -> None:
    if members := cluster.group_members(settings.model_name):
        raise StreamLogitError(
            f"{members} instance(s) of {settings.model_name} are running. Stop them first. One "
            "that was killed counts until its session times out."
        )


def _clear_the_way(cluster: Cluster, settings: Settings, confirm: Confirm) -> None:
    """Asks before a model is lost, and never lets state of a newer format be overwritten."""
    _require_stopped(cluster, settings)
    topic = cluster.topic(settings.state_topic)
    if topic is None:
        return
    learned, occupied = 0, False
    for shard in range(topic.partitions):
        try:
            state = _last_state(cluster, settings, shard)
            learned += state.facts["learned"] if state else 0
            occupied |= bool(state)
        except DamagedStateError:
            occupied = True
    if occupied:
        confirm(f"This discards the model {settings.model_name} ({learned:,} records learned).")
        _require_stopped(cluster, settings)
    if topic.partitions != settings.model.shards:  # Kafka cannot take partitions away
        cluster.delete_topic(settings.state_topic)


@contextmanager
def _all_shards(
    cluster: Cluster, settings: Settings
) -> Iterator[tuple[Store, Callable[[int], State | None]]]:
    """Fences every shard. One store then writes them all, in one transaction."""
    _require_stopped(cluster, settings)
    limits, shards = prepare_topics(cluster, settings), range(settings.model.shards)
    with ExitStack() as stack:
        stores = [stack.enter_context(Store(cluster, settings, limits, shard)) for shard in shards]
        readers = [stores[0].load_state(shard) for shard in shards]
        yield stores[0], lambda shard: readers[shard].state()


def _write(
    store: Store,
    settings: Settings,
    states: list[State],
    topic: Topic | None,
    offsets: dict[int, int],
    model: Model | None = None,
) -> None:
    """Without a topic, the daemon will begin at `kafka.start`."""
    offsets = {p: at for p, at in offsets.items() if topic and p < topic.partitions}
    placed: dict[int, State | None] = {
        shard: state.with_facts(
            fixed=continuity.fixed_settings(settings),
            topic_id=topic.id if topic else None,
            offsets={str(p): at for p, at in offsets.items() if p % len(states) == shard},
        )
        for shard, state in enumerate(states)
    }
    store.commit(Checkpoint(placed, model, offsets=offsets), lambda: settings.model_name)
