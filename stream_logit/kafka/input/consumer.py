"""Reads committed records from chosen partitions, many at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Self

from kafka import TopicPartition, errors

from stream_logit.base.errors import UnavailableError
from stream_logit.kafka.client import seams
from stream_logit.kafka.client.clients import Clients, discard, kafka_errors
from stream_logit.kafka.client.cluster import LATEST, Cluster
from stream_logit.kafka.input.runs import BatchRun
from stream_logit.kafka.input.wire import BatchHeader, split_batches
from stream_logit.records.messages import NO_TIME, Messages
from stream_logit.source.source import PIECE_BYTES, PIECE_MESSAGES

# A reply ends each partition with part of a batch, which is sent again, so small shares are dear.
_FETCH_BYTES = 8 << 20
_HELD_BYTES = 16 << 20
_LEAST_SHARE = 256 << 10
# A record ends the wait at once, and empty replies cost CPU. But a broker takes one request at a
# time, so one for partitions at their end must not keep those that are behind waiting.
_IDLE_WAIT_MS = 2000
_BUSY_WAIT_MS = 10


class OffsetGoneError(UnavailableError):
    """The broker no longer has, or never had, the offset to be read next."""


class Input:
    """A consumer of one topic that implements the engine's `Partitions` interface.

    What was fetched stays compressed until it is taken.
    """

    def __init__(
        self, clients: Clients, topic: str, partitions: int = 1, cluster: Cluster | None = None
    ) -> None:
        """Open the consumer. `cluster` is needed only for the offset lookups of a join."""
        self._topic = topic
        self._cluster = cluster
        self._consumer = clients.consumer(
            fetch_max_bytes=_FETCH_BYTES,
            max_partition_fetch_bytes=min(
                max(_HELD_BYTES // partitions, _LEAST_SHARE), _FETCH_BYTES
            ),
            max_poll_records=1 << 30,
        )
        self.positions: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._fetched: dict[int, Iterator[Messages]] = {}
        self._paused: set[int] = set()
        self._not_fetching: set[int] = set()
        seams.hand_over_runs(self._consumer, BatchRun.at)
        seams.note_ends(self._consumer, self._ends)
        seams.copy_replies_less()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        discard(self._consumer)

    def add(self, offsets: Mapping[int, int]) -> None:
        """Start reading these partitions, each from its offset."""
        self.positions |= offsets
        self._consumer.assign(self._places(self.positions))
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def pause(self, partition: int) -> None:
        self._paused.add(partition)

    def end(self, partition: int) -> int | None:
        """Return the partition's last known end offset, or None if none is known yet."""
        return self._ends.get(partition)

    def ends_now(self) -> dict[int, int] | None:
        """Ask the broker for each partition's end offset. Return None if it is unavailable."""
        ends = self._offsets_at(LATEST)
        for partition, end in (ends or {}).items():
            self._ends[partition] = max(end, self._ends.get(partition, 0))
        return ends

    def count_since(self, time: int) -> int | None:
        """Count the offsets from `time` (ms) on. Return None if the broker is unavailable."""
        firsts = self._offsets_at(time)
        ends = self._offsets_at(LATEST)
        if firsts is None or ends is None:
            return None
        return sum(ends[p] - first for p, first in firsts.items() if first >= 0)

    def _offsets_at(self, time: int) -> dict[int, int] | None:
        assert self._cluster
        try:
            return self._cluster.offsets(self._topic, self.positions, time)
        except UnavailableError:  # the watcher of the input reports it
            return None

    @property
    def is_behind(self) -> bool:
        """Whether a partition that is not paused may have more to read."""
        reading = self.positions.keys() - self._paused
        return any(self._ends.get(p, math.inf) > self.positions[p] for p in reading)

    def fetch(self, seconds: float) -> None:
        """Fetch more records, for the partitions whose last fetch has been taken in full."""
        full = self._paused | self._fetched.keys()
        self._consumer.resume(*self._places(self._not_fetching - full))
        self._consumer.pause(*self._places(full - self._not_fetching))
        self._not_fetching = full
        reading = self.positions.keys() - self._paused
        is_behind = self.is_behind
        seams.set_fetch_wait(self._consumer, _BUSY_WAIT_MS if is_behind else _IDLE_WAIT_MS)
        seconds = min(seconds, 5 * _BUSY_WAIT_MS / 1000) if is_behind else seconds
        with kafka_errors():
            try:
                polled = self._consumer.poll(timeout_ms=round(seconds * 1000))
            except errors.OffsetOutOfRangeError:
                raise OffsetGoneError(f"An offset in {self._topic} is out of range.") from None
        for place, records in polled.items():
            self._fetched[place.partition] = self._pieces(records, place.partition)
        for partition in reading - self._fetched.keys():
            self._pass_over_markers(partition)

    def take(self, partition: int) -> Messages | None:
        """Return the next piece of what was fetched for the partition, or None."""
        if partition not in self._fetched:
            return None
        with kafka_errors():
            piece = next(self._fetched[partition], None)
        if piece:
            self.positions[partition] = int(piece.offsets[-1]) + 1
        else:
            del self._fetched[partition]
            self._pass_over_markers(partition)
        return piece

    def poll(self, seconds: float) -> Iterator[tuple[int, Messages]]:
        """Fetch once and yield all of it, partition by partition, not ordered by time."""
        self.fetch(seconds)
        for partition in list(self._fetched):
            while piece := self.take(partition):
                yield partition, piece

    def _pieces(self, records: list[Any], partition: int) -> Iterator[Messages]:
        for messages in _messages(records, partition):
            # A fetch begins at a batch's start, which may lie before our position.
            start = int(messages.offsets.searchsorted(self.positions[partition]))
            for first in range(start, messages.size, PIECE_MESSAGES):
                yield messages.cut(first, first + PIECE_MESSAGES)

    def _pass_over_markers(self, partition: int) -> None:
        self.positions[partition] = seams.position(self._consumer, self._topic, partition)

    def _places(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]


def _messages(records: list[Any], partition: int) -> Iterator[Messages]:
    for are_runs, group in groupby(_drain(records), lambda each: type(each.value) is BatchRun):
        if are_runs:
            yield from _messages_in((each.value for each in group), partition)
        else:
            old = ((r.value, r.offset, r.timestamp or NO_TIME, r.key) for r in group)
            values, offsets, times, keys = zip(*old, strict=True)
            yield Messages.of(values, offsets, partition=partition, times=times, keys=keys)


def _messages_in(runs: Iterable[BatchRun], partition: int) -> Iterator[Messages]:
    """Yield each run as a piece where it lies, or else gather its records into pieces."""
    gathered = _Gathered(partition)
    for run in runs:
        if messages := run.in_place(partition):
            yield from gathered.take()
            yield messages
            continue
        for body, header in run.bodies():
            gathered.add(body, header)
            if gathered.is_full:
                yield from gathered.take()
    yield from gathered.take()


class _Gathered:
    """The uncompressed bodies of some batches, until they make a piece."""

    def __init__(self, partition: int) -> None:
        self._partition = partition
        self._begin()

    def _begin(self) -> None:
        self._bodies: list[memoryview] = []
        self._headers: list[BatchHeader] = []
        self._bytes = 0
        self._records = 0
        self.is_full = False

    def add(self, body: memoryview, header: BatchHeader) -> None:
        self._bodies.append(body)
        self._headers.append(header)
        self._bytes += len(body)
        self._records += header.records
        has_room = self._records + header.records <= PIECE_MESSAGES  # for another like it
        self.is_full = self._bytes >= PIECE_BYTES or not has_room

    def take(self) -> Iterator[Messages]:
        """Yield the piece, if there is any, and begin the next."""
        if self._bodies:
            messages = split_batches(self._bodies, self._headers, self._partition)
            self._begin()
            yield messages


def _drain(records: list[Any]) -> Iterator[Any]:
    """Yield and release each record, so that a fetch is never held uncompressed as a whole."""
    records.reverse()
    while records:
        yield records.pop()
