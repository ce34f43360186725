"""Sends values to a topic, and counts only what the broker has confirmed."""

from collections import deque
from typing import Any, Self

from stream_logit.kafka.client.clients import Clients, discard, kafka_errors

_MAX_UNCONFIRMED, _MAX_UNCONFIRMED_BYTES = 20_000, 16 << 20
_PATIENCE_SECONDS = 60


class Sender:
    """Deals values to the partitions in turn, so that every shard sees the stream in step."""

    def __init__(self, clients: Clients, topic: str, partitions: int) -> None:
        self._topic, self._partitions = topic, partitions
        self._producer = clients.producer(batch_size=256 << 10, linger_ms=10)
        self._unconfirmed: deque[tuple[Any, int]] = deque()
        self._bytes = self.confirmed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        discard(self._producer)

    def send(self, value: bytes) -> None:
        partition = (self.confirmed + len(self._unconfirmed)) % self._partitions
        with kafka_errors():
            sent = self._producer.send(self._topic, value, partition=partition)
        self._unconfirmed.append((sent, len(value)))
        self._bytes += len(value)
        if len(self._unconfirmed) > _MAX_UNCONFIRMED or self._bytes > _MAX_UNCONFIRMED_BYTES:
            self.confirm(leave=len(self._unconfirmed) // 2)

    def confirm(self, leave: int = 0) -> None:
        with kafka_errors():
            while len(self._unconfirmed) > leave:
                sent, size = self._unconfirmed.popleft()
                sent.get(timeout=_PATIENCE_SECONDS)
                self._bytes, self.confirmed = self._bytes - size, self.confirmed + 1
