"""A shard's checkpoints. Each is one transaction, so a record is in the model exactly once."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from kafka import OffsetAndMetadata, TopicPartition

from stream_logit.base.errors import SettingsError, UnavailableError
from stream_logit.kafka.client import seams
from stream_logit.kafka.client.clients import discard, kafka_errors
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.client.packing import content, pack
from stream_logit.kafka.store.history_log import HistoryLog
from stream_logit.kafka.store.rejected_log import send_rejections
from stream_logit.kafka.store.state_log import StateReader, StateWriter
from stream_logit.kafka.store.tail import Tail
from stream_logit.kafka.store.topics import Limits, own_topics
from stream_logit.kafka.store.weights_log import (
    Headers,
    WeightsReader,
    WeightsWriter,
    last_writer_before,
    read_weights,
)
from stream_logit.publishing.versions import VersionsState
from stream_logit.runtime.ports import Checkpoint
from stream_logit.settings.schema import Settings
from stream_logit.sharding.roles import LEADER

_VERSION_NOTE = "version="
_MOST_QUEUED_BYTES = 16 << 20


def transactional_id(settings: Settings, shard: int) -> str:
    return f"{settings.model_name}.shard-{shard}"


def read_state(
    cluster: Cluster, topic: str, shard: int, *, settled: bool = False, facts_only: bool = False
) -> StateReader:
    """Read a shard's partition of the state topic to its end."""
    reader = StateReader(f"Partition {shard} of {topic}", facts_only=facts_only)
    with Tail(cluster, topic, [shard], settled=settled) as tail:
        for record in tail.read_to_end(shard):
            reader.add(record.key, record.value)
    return reader


class Store:
    """A shard's storage in Kafka: it loads the saved state, and commits checkpoints.

    Opening it fences the shard's former owner. After any error it must be dropped.
    """

    def __init__(self, cluster: Cluster, settings: Settings, limits: Limits, shard: int) -> None:
        self._cluster = cluster
        self._settings = settings
        self._limits = limits
        self._states: dict[int, StateWriter] = {}
        self._weights = WeightsWriter(0, limits.weights)
        self._owns_weights = False
        self._version_note = ""
        self.topic_ids = own_topics(cluster, settings)
        if gone := [name for name, topic_id in self.topic_ids.items() if topic_id is None]:
            raise UnavailableError(f"The topic {gone[0]} was deleted.")
        self.history: HistoryLog | None = None
        self._sent: list[Any] = []
        self._queued_bytes = 0
        self._timeout_seconds = 0.0
        self._first_part: Any = None  # of the model that is being sent
        self._producer = cluster.clients.transactional_producer(
            transactional_id(settings, shard), batch_size=min(limits) // 2
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        discard(self._producer)

    def use_history(self, history: HistoryLog | None) -> None:
        """Write savepoints and the index to this history from now on, or to none."""
        self.history = history

    def load_state(self, shard: int) -> StateReader:
        """Read a shard's saved state. This must precede any commit of that shard's state."""
        reader = read_state(self._cluster, self._settings.state_topic, shard, settled=True)
        self._states[shard] = StateWriter(reader.hashes(), self._limits.state)
        return reader

    def load_weights(self) -> WeightsReader:
        """Read the weights topic, and note how many parts the next model must overwrite.

        Raise if another model publishes there.
        """
        name = self._settings.model_name
        reader = read_weights(self._cluster, self._settings.weights_topic, name, settled=True)
        if reader.last_writer not in (None, name):
            raise self._taken_by(reader.last_writer)
        self._owns_weights = reader.last_writer == name
        self._weights = WeightsWriter(reader.most_parts, self._limits.weights)
        return reader

    def _taken_by(self, other: str | None) -> SettingsError:
        settings = self._settings
        return SettingsError(
            f"The topic {settings.weights_topic} holds the model {other}, so {settings.model_name} "
            "may not publish there. Give each model its own publish.topic. To hand the topic "
            f"over, stop {other} and delete the topic, and restart those who follow it."
        )

    def last_noted_version(self) -> int:
        """Return the newest version by the group's offsets, which outlive the model's topics."""
        notes = self._cluster.group_notes(self._settings.model_name)
        found = (re.fullmatch(rf"{_VERSION_NOTE}(\d+)", note) for note in notes)
        return max((int(each[1]) for each in found if each), default=0)

    def commit(self, checkpoint: Checkpoint, membership: Callable[[], Any]) -> None:
        """Write a checkpoint in one transaction.

        The steps are numbered as in docs/failures.md. `membership` returns our identity in the
        consumer group.
        """
        self._timeout_seconds = checkpoint.timeout_seconds
        with kafka_errors():
            self._begin()  # 1
            self._send_states(checkpoint)  # 2
            self._send_model(checkpoint)  # 3
            self._send_rejections(checkpoint)  # 4
            self._confirm_sends()  # 5
            self._confirm_topic(checkpoint)  # 6
            self._confirm_only_writer()
            self._send_offsets(checkpoint, membership)  # 7
            self._end()  # 8

    def _begin(self) -> None:
        self._sent = []
        self._first_part = None
        self._producer.begin_transaction()

    def _send(
        self, topic: str, partition: int, key: bytes, value: bytes | None, headers: Headers
    ) -> Any:
        self._sent.append(self._producer.send(topic, value, key, headers, partition))
        self._limit_the_queue(len(value or b""))
        return self._sent[-1]

    def _limit_the_queue(self, added_bytes: int) -> None:
        """Wait for the broker now and then, or the producer would hold a copy of all the state."""
        self._queued_bytes += added_bytes
        if self._queued_bytes > _MOST_QUEUED_BYTES:
            self._confirm_sends()

    def _send_states(self, checkpoint: Checkpoint) -> None:
        for shard, state in checkpoint.states.items():
            for key, value in self._states[shard].messages(state.stored() if state else None):
                self._send(self._settings.state_topic, shard, key, value, [])
        if heartbeat := checkpoint.heartbeat:
            shard = heartbeat.shard
            if message := self._states[shard].heartbeat_message(heartbeat):
                self._send(self._settings.state_topic, shard, *message, [])

    def _send_model(self, checkpoint: Checkpoint) -> None:
        for message in self._weights.messages(checkpoint.model) if checkpoint.model else ():
            (batch,) = pack([content(*message)], [time.time_ns() // 1_000_000], 0)
            topic = self._settings.weights_topic
            self._sent.append(seams.send_packed(self._producer, topic, 0, batch, compress=True))
            self._first_part = self._first_part or self._sent[-1][0]
        if self.history and (checkpoint.index or checkpoint.savepoint):
            self.confirm_same({self.history.topic.name: self.history.topic.id})
            self.history.write(self._send, checkpoint.index, checkpoint.savepoint)

    def _send_rejections(self, checkpoint: Checkpoint) -> None:
        self._sent += send_rejections(
            self._producer, self._settings, checkpoint.rejections, self._limits.rejected
        )

    def _confirm_sends(self) -> None:
        """Wait for every send, as the library would commit a transaction with failed sends."""
        for sent in self._sent:
            sent.get(timeout=self._timeout_seconds)
        self._queued_bytes = 0

    def _confirm_topic(self, checkpoint: Checkpoint) -> None:
        """Check that no topic of the checkpoint was deleted or made again.

        Neither a fetch nor a send can tell a topic from a new one of the same name.
        """
        self.confirm_same(self.topic_ids | checkpoint.topic_ids)

    def _confirm_only_writer(self) -> None:
        """Check that no other model came before the first one that this store sends.

        Of two that start at once, the later in the topic waits here for the earlier's commit.
        """
        if self._owns_weights or not self._first_part:
            return
        offset = self._first_part.get(timeout=0).offset
        other = last_writer_before(self._cluster, self._settings.weights_topic, offset)
        if other not in (None, self._settings.model_name):
            self._producer.abort_transaction()  # or it would hold up that model's readers
            raise self._taken_by(other)
        self._owns_weights = True

    def confirm_same(self, topic_ids: Mapping[str, str | None]) -> None:
        """Raise unless each topic still exists with the given id."""
        for name, topic in self._cluster.topics(list(topic_ids)).items():
            if topic is None or topic.id != topic_ids[name]:
                raise UnavailableError(f"The topic {name} was deleted.")

    def _send_offsets(self, checkpoint: Checkpoint, membership: Callable[[], Any]) -> None:
        """Add the input offsets to the transaction.

        They are for lag tools, and are a second fence: the broker refuses a former group member.
        The leader's also note the newest version.
        """
        leader = checkpoint.states.get(LEADER)
        if leader:
            self._version_note = f"{_VERSION_NOTE}{leader.get(VersionsState).newest}"
        note = self._version_note if leader or checkpoint.heartbeat else ""
        offsets = {
            TopicPartition(self._settings.input_topic, partition): OffsetAndMetadata(offset, note)
            for partition, offset in checkpoint.offsets.items()
        }
        if offsets:
            self._producer.send_offsets_to_transaction(offsets, membership())

    def _end(self) -> None:
        self._producer.commit_transaction()
