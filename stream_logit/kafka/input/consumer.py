"""Reads committed records from chosen partitions, many at a time."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, Self

import numpy as np
from kafka import TopicPartition, errors

from stream_logit.base.errors import UnavailableError
from stream_logit.kafka.client import seams
from stream_logit.kafka.client.clients import Clients, discard, kafka_errors
from stream_logit.kafka.input.wire import BatchHeader, split_batches
from stream_logit.records.messages import NO_TIME, Messages

_FETCH_BYTES = 4 << 20
# Python's share of a piece is fixed, and a larger one would leave the processor's cache.
_PIECE_BYTES, _PIECE_MESSAGES = 1 << 20, 8192


class OffsetGoneError(UnavailableError):
    """The broker no longer has, or never had, the offset to be read next."""


class Input:
    def __init__(self, clients: Clients, topic: str, partitions: int = 1) -> None:
        self._topic = topic
        self._consumer = clients.consumer(
            fetch_max_bytes=_FETCH_BYTES,
            max_partition_fetch_bytes=max(_FETCH_BYTES // partitions, 256 << 10),
            max_poll_records=1 << 30,
            fetch_max_wait_ms=2000,  # a record ends the wait at once; empty replies cost CPU
        )
        seams.hand_over_whole_batches(self._consumer)
        seams.copy_replies_less()
        self.positions: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        discard(self._consumer)

    def add(self, offsets: Mapping[int, int]) -> None:
        self.positions |= offsets
        self._consumer.assign([TopicPartition(self._topic, p) for p in self.positions])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def pause(self, partition: int) -> None:
        self._consumer.pause(TopicPartition(self._topic, partition))

    def poll(self, seconds: float) -> Iterator[tuple[int, Messages]]:
        """Once exhausted, `positions` is also past markers and aborted records."""
        with kafka_errors():
            try:
                polled = self._consumer.poll(timeout_ms=round(seconds * 1000))
            except errors.OffsetOutOfRangeError:
                raise OffsetGoneError(f"An offset in {self._topic} is out of range.") from None
            while polled:
                place, records = polled.popitem()
                for messages in _messages(records, place.partition):
                    # A fetch begins at a batch's start, which may lie before our position.
                    start = int(np.searchsorted(messages.offsets, self.positions[place.partition]))
                    for first in range(start, messages.size, _PIECE_MESSAGES):
                        yield place.partition, messages.cut(first, first + _PIECE_MESSAGES)
            for partition in self.positions:
                self.positions[partition] = seams.position(self._consumer, self._topic, partition)


def _messages(records: list[Any], partition: int) -> Iterator[Messages]:
    for whole, run in groupby(_drain(records), lambda r: type(r.value) is seams.WholeBatch):
        if not whole:
            old = ((r.value, r.offset, r.timestamp or NO_TIME, r.key) for r in run)
            values, offsets, times, keys = zip(*old, strict=True)
            yield Messages.of(values, offsets, partition=partition, times=times, keys=keys)
            continue
        bodies, headers, size, count = [], [], 0, 0
        for record in run:
            batch = record.value
            bodies.append(batch.records())
            stamped_whole = batch.timestamp_type == batch.LOG_APPEND_TIME
            time = batch.max_timestamp if stamped_whole else batch.first_timestamp
            headers.append(BatchHeader(batch.base_offset, batch.records_count, time, stamped_whole))
            size, count = size + len(bodies[-1]), count + headers[-1].records
            if size >= _PIECE_BYTES or count + headers[-1].records > _PIECE_MESSAGES:
                yield split_batches(bodies, headers, partition)
                bodies, headers, size, count = [], [], 0, 0
        if bodies:
            yield split_batches(bodies, headers, partition)


def _drain(records: list[Any]) -> Iterator[Any]:
    """Lets go of each record, so that a fetch is never held uncompressed as a whole."""
    records.reverse()
    while records:
        yield records.pop()
