"""Background readers: the input topic's extent, the published model, and the other shards."""

import threading
import time
from contextlib import nullcontext

from stream_logit.base.errors import SettingsError, StreamLogitError, UnavailableError
from stream_logit.base.logs import log
from stream_logit.daemon.context import Context, Held
from stream_logit.daemon.hazards import weights_topic_of
from stream_logit.daemon.takeover import check_fit, log_differences
from stream_logit.kafka.client.cluster import LATEST, Cluster
from stream_logit.kafka.store.follower import follow_weights
from stream_logit.kafka.store.history_log import COMMANDS, is_command
from stream_logit.kafka.store.state_log import DamagedStateError, StateReader
from stream_logit.kafka.store.tail import Tail
from stream_logit.kafka.store.weights_log import WeightsReader
from stream_logit.sharding.exchange import contributions_of
from stream_logit.sharding.roles import LEADER

_WATCH_SECONDS = 1.0
_QUIET_WATCH_SECONDS = 3.0
_TOPIC_CHECK_SECONDS = 5
_LOOKS_FOR_THE_WRITER = 5


def watch_input(context: Context, stop: threading.Event) -> None:
    """Poll the input topics' partitions and end offsets, which give `kafka_up` and the lag."""
    monitor = context.monitor
    name = context.settings.input_topic
    try:
        with Cluster(context.clients) as cluster:
            while not stop.is_set():
                before = monitor.end_offsets
                monitor.note_asking_kafka()
                for each in filter(None, (name, context.settings.join.topic)):
                    context.topics[each] = topic = cluster.topic(each)
                    if topic:
                        ends = cluster.offsets(each, range(topic.partitions), LATEST)
                        context.last_ends[topic.id] = ends
                        if each == name:
                            monitor.note_end_offsets(ends)
                gone = [each for each, topic in context.topics.items() if not topic]
                monitor.note_kafka(is_up=True)
                monitor.trouble("input", f"The topic {gone[0]} was deleted." if gone else None)
                stop.wait(_QUIET_WATCH_SECONDS if monitor.end_offsets == before else _WATCH_SECONDS)
    except UnavailableError:
        monitor.note_kafka(is_up=False)
        raise


def follow_published(context: Context, stop: threading.Event) -> None:
    """Serve each new model from the weights topic, except while this instance owns the leader.

    The leader's owner has the model already. While a change of `publish.topic` rolls out, the topic
    is that of the leader's owner.
    """
    monitor = context.monitor
    settings = context.settings

    def owns_leader() -> bool:
        return LEADER in context.group.shards

    def leaders_topic() -> str:
        held = context.held.get(LEADER)
        return weights_topic_of(held.state, settings) if held else settings.weights_topic

    def should_end() -> bool:
        return owns_leader() or leaders_topic() != topic

    def take(reader: WeightsReader) -> None:
        monitor.trouble("weights", None)
        if reader.whole_version > context.serving.version and (model := reader.model()):
            context.serving.offer(model)

    while not stop.is_set():
        if owns_leader():
            monitor.trouble("weights", None)
            stop.wait(0.5)
        else:
            topic = leaders_topic()
            follow_weights(context.clients, topic, stop, take, settings.model_name, should_end)


def watch_commands(context: Context, stop: threading.Event) -> None:
    """Wake the leader for a command, or for a history that has come or gone.

    Learning does not depend on it, so it leaves it to the leader to report a failure.
    """
    while not stop.wait(0.2):
        try:
            if LEADER in context.group.shards:
                with Cluster(context.clients) as cluster:
                    _watch_history(context, cluster, stop)
        except StreamLogitError as error:
            log.debug("commands: %s", error)
            context.history_news.set()
            stop.wait(_TOPIC_CHECK_SECONDS)


def _watch_history(context: Context, cluster: Cluster, stop: threading.Event) -> None:
    """Watch for commands while the leader holds the same history open, or still has none."""
    name = context.settings.history_topic
    opened = context.history_id
    checked = time.monotonic()
    with Tail(cluster, name, [COMMANDS], start=LATEST) if opened else nullcontext() as tail:
        if tail:
            context.history_news.set()  # for a command that came before this looked
        while LEADER in context.group.shards and context.history_id == opened:
            if stop.wait(0 if tail else 0.2):
                return
            if tail and any(map(is_command, tail.poll(1))):
                context.history_news.set()
            if time.monotonic() > checked + _TOPIC_CHECK_SECONDS:
                topic = cluster.topic(name)
                checked = time.monotonic()
                if (topic.id if topic else None) != opened:
                    context.history_news.set()


def follow_peers(context: Context, stop: threading.Event) -> None:
    """Read the checkpoints of other instances' shards, for their stats and weights."""
    settings = context.settings
    shards = range(context.settings.model.shards)

    checked: set[int] = set()

    def has_others() -> bool:
        return context.group.has_joined and len(context.group.shards) < len(shards)

    while not stop.is_set():
        if not has_others():
            context.monitor.trouble("peers", None)
            stop.wait(0.5)
            continue
        topic = settings.state_topic
        readers = [StateReader(f"Partition {shard} of {topic}") for shard in shards]
        seen = context.own_topics.get(topic)
        with Cluster(context.clients) as cluster, Tail(cluster, topic, shards) as tail:
            context.monitor.trouble("peers", None)
            while has_others() and not stop.is_set() and context.own_topics.get(topic) == seen:
                tail.skip(context.group.shards)
                for record in tail.poll(0.5):
                    readers[record.partition].add(record.key, record.value)
                for shard, reader in enumerate(readers):
                    # What lies before the end may be from before a reset.
                    if not tail.caught_up(shard):
                        continue
                    if reader.is_new:
                        _offer(context, shard, reader, seen, is_first=shard not in checked)
                        checked.add(shard)
                    if heartbeat := reader.take_heartbeat():
                        context.monitor.heard(heartbeat)


def _offer(
    context: Context, shard: int, reader: StateReader, topic_id: str | None, *, is_first: bool
) -> None:
    """Pass a peer's checkpoint on to the monitor and the exchange, and check that it fits.

    Settings that could not take it over end a standby at its start. Later they are only reported as
    a trouble.
    """
    try:
        state = reader.state()
    except DamagedStateError as error:  # torn by compaction; its owner reports any other cause
        log.debug("Passing over a checkpoint: %s", error)
        return
    if not state:
        return
    try:
        check_fit(context, shard, state)
    except SettingsError as error:
        if is_first and not context.group.shards:
            raise
        context.monitor.trouble(f"fit {shard}", f"This instance could not take over. {error}")
    else:
        context.monitor.trouble(f"fit {shard}", None)
        if is_first and shard == LEADER and not context.group.shards:
            log_differences(state, shard, context.settings, owns=False)
    context.monitor.checkpointed(shard, state, None)
    context.hold(shard, Held(state, topic_id, _LOOKS_FOR_THE_WRITER))
    if context.settings.model.shards > 1:
        context.exchange.offer_all(shard, state, contributions_of(state, context.settings))
