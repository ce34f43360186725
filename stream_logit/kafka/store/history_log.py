"""`<name>.history`: commands and the index in one partition, and kept versions in the other."""

import uuid
from collections.abc import Callable, Iterator
from typing import Any

import zstandard
from pydantic import ValidationError

from stream_logit.base.errors import StreamLogitError
from stream_logit.kafka.client.clients import using
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.store.state_log import (
    MANIFEST_KEY,
    DamagedStateError,
    StateReader,
    StateWriter,
)
from stream_logit.kafka.store.tail import Tail
from stream_logit.kafka.store.topics import HistoryTopic
from stream_logit.kafka.store.weights_log import Headers
from stream_logit.publishing.history.index import HISTORY_FORMAT, Command, Index, Kept
from stream_logit.publishing.history.savepoint import Savepoint
from stream_logit.settings.schema import Settings
from stream_logit.state.codec import State

COMMANDS, VERSIONS = range(2)
_COMMAND_KEY = b"command/"
_INDEX_KEY = b"index"
_TIMEOUT_SECONDS = 30
Send = Callable[[str, int, bytes, bytes | None, Headers], Any]


class HistoryLog:
    """Reads and writes the history topic: operators' commands, the index and savepoints.

    `waiting` holds the commands without an answer, by offset, with None for one that is not
    understood.
    """

    def __init__(self, cluster: Cluster, settings: Settings, topic: HistoryTopic) -> None:
        self._cluster = cluster
        self._settings = settings
        self.topic = topic
        self.index = Index()
        self.waiting = dict[int, Command | None]()

    def read(self, *, settled: bool = False) -> "HistoryLog":
        """Refresh `index` and `waiting` from the topic, and return this log."""
        index = None
        commands = {}
        with Tail(self._cluster, self.topic.name, [COMMANDS], settled=settled) as tail:
            for record in tail.read_to_end(COMMANDS):
                if record.key == _INDEX_KEY:
                    index = record.value
                elif is_command(record):
                    commands[record.offset] = record.value
        self.index = self._checked(index) if index else Index()
        self.waiting = {
            at: _command(text) for at, text in commands.items() if at > self.index.answered
        }
        return self

    def _checked(self, text: bytes) -> Index:
        try:
            if (index := Index.model_validate_json(text)).format == HISTORY_FORMAT:
                return index
        except ValidationError:
            pass
        raise StreamLogitError(
            f"{self.topic.name} holds no history of format {HISTORY_FORMAT}. Upgrade stream-logit, "
            "or delete that topic."
        )

    def give(self, command: Command) -> int:
        """Append a command to the topic, and return its offset."""
        key = _COMMAND_KEY + uuid.uuid4().hex.encode()
        value = command.model_dump_json().encode()
        with using(self._cluster.clients.producer()) as producer:
            sent = producer.send(self.topic.name, value, key, partition=COMMANDS)
            return int(sent.get(timeout=_TIMEOUT_SECONDS).offset)

    def load(self, kept: Kept) -> Savepoint:
        """Read the savepoint of a kept version. Raise if it is no longer whole."""
        return Savepoint.unpacked(self._read_packed(kept))

    def _read_packed(self, kept: Kept) -> State:
        reader = StateReader(self.topic.name)
        prefix = b"%d/" % kept.version
        try:
            with Tail(self._cluster, self.topic.name, [VERSIONS], start=kept.offset) as tail:
                for record in tail.read_to_end(VERSIONS):
                    if not (record.key.startswith(prefix) and record.value):
                        break
                    block = dict(record.headers)["block"]
                    reader.add(block, zstandard.decompress(record.value))
                    if block == MANIFEST_KEY and (state := reader.state()):
                        return state
        except (DamagedStateError, KeyError, zstandard.ZstdError):
            pass
        raise StreamLogitError(
            f"Version {kept.version} is no longer whole in {self.topic.name}. Choose another."
        )

    def write(self, send: Send, index: Index | None, savepoint: Savepoint | None) -> None:
        """Send the index and any new savepoint, and delete the versions no longer kept.

        Call it within a transaction, so that the index never lists what is not there.
        """
        name = self.topic.name
        index = index or self.index
        if savepoint:
            kept = savepoint.listed()
            sent = []
            for number, (block, value) in enumerate(self._pieces(savepoint)):
                key = b"%d/%d" % (kept.version, number)
                sent.append(send(name, VERSIONS, key, value, [("block", block)]))
                kept.bytes += len(value)
            kept.offset = sent[0].get(timeout=_TIMEOUT_SECONDS).offset
            kept.pieces = len(sent)
            before = index.kept
            index = index.with_kept(kept, self._settings.history)
            for gone in (each for each in before if each not in index.kept):
                for number in range(gone.pieces):
                    send(name, VERSIONS, b"%d/%d" % (gone.version, number), None, [])
        send(name, COMMANDS, _INDEX_KEY, index.model_dump_json().encode(), [])
        self.index = index
        self.waiting = {at: each for at, each in self.waiting.items() if at > index.answered}

    def _pieces(self, savepoint: Savepoint) -> Iterator[tuple[bytes, bytes]]:
        packer = zstandard.ZstdCompressor(level=1)
        writer = StateWriter({}, self.topic.max_bytes)
        for block, value in writer.messages(savepoint.packed().stored()):
            yield block, packer.compress(value or b"")


def is_command(record: Any) -> bool:
    return bool(record.value and (record.key or b"").startswith(_COMMAND_KEY))


def _command(text: bytes) -> Command | None:
    try:
        return Command.model_validate_json(text)
    except ValidationError:
        return None
