"""Published models in a compacted partition, keyed by part."""

from collections.abc import Iterator
from typing import Any

from stream_logit.kafka.client.cluster import Cluster
from stream_logit.kafka.store.tail import Tail
from stream_logit.model.assembler import VersionAssembler
from stream_logit.model.parts import join_parts, split_model
from stream_logit.model.published import Model

Headers = list[tuple[str, bytes]]


class WeightsReader(VersionAssembler):
    """Builds the newest published model from the records of the weights topic, given in order."""

    def add(self, record: Any) -> None:
        """Take in one of kafka-python's records."""
        self.add_message(record.key, record.value, dict(record.headers))

    def model(self) -> Model | None:
        """Return the newest version whose parts have all arrived, or None."""
        source = f"The topic {self.topic}"
        parts = [Model.from_json(part, source) for part in self.whole_parts]
        return join_parts(parts) if parts else None


def last_writer_before(cluster: Cluster, topic: str, offset: int) -> str | None:
    """Return the name of the last model before an offset, once transactions up to it have ended."""
    reader = WeightsReader(topic)
    with Tail(cluster, topic, [0], end=offset) as tail:
        for record in tail.read_to_end(0):
            reader.add(record)
    return reader.last_writer


def read_weights(
    cluster: Cluster, topic: str, name: str | None = None, *, settled: bool = False
) -> WeightsReader:
    """Read the weights topic to its end, waiting a little for an incomplete last version."""
    reader = WeightsReader(topic, name)
    with Tail(cluster, topic, [0], settled=settled) as tail:
        for record in tail.read_to_end(0):
            reader.add(record)
        for _ in range(50):  # compaction took parts of one version while the next was written
            if reader.whole_version == reader.highest_version:
                break
            for record in tail.poll(0.2):
                reader.add(record)
    return reader


class WeightsWriter:
    """Splits each published model into messages that fit the weights topic."""

    def __init__(self, parts_held: int, max_bytes: int) -> None:
        self._parts_held = parts_held
        self._max_bytes = max_bytes

    def messages(self, model: Model) -> Iterator[tuple[bytes, bytes | None, Headers]]:
        """Yield each part's key, value and headers, then tombstones for leftover parts."""
        parts = split_model(model, self._max_bytes)
        headers = [("version", b"%d" % model.version), ("parts", b"%d" % len(parts))]
        for number in range(max(len(parts), self._parts_held)):
            yield b"%d" % number, parts[number] if number < len(parts) else None, headers
        self._parts_held = len(parts)
