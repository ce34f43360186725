"""A shard's partitions as one stream in time order, and how far that has been dealt with."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from stream_logit.base.clock import Clock
from stream_logit.base.errors import UnavailableError
from stream_logit.records.messages import Messages
from stream_logit.records.stamps import Stamper
from stream_logit.source.partitions import Partitions
from stream_logit.source.time_checks import TimeChecks
from stream_logit.source.time_order import LOOKAHEAD, Queue, next_slice

# Python's share of a piece is fixed, and a larger one would leave the processor's cache.
PIECE_BYTES = 2 << 20
PIECE_MESSAGES = 16_384
_QUEUED_BYTES = 6 << 20  # for all partitions
_LEAST_QUEUED_BYTES = 128 << 10  # for each
_FRESH_MS = 2000
_JUST_NOW_SECONDS = 1.5
_TIMEOUT_SECONDS = 5.0  # with a partition that has more, but whose broker does not send it


class SchemaOutageError(UnavailableError):
    """Messages cannot be read until their schema is fetched. A later call retries them."""


@contextmanager
def waiting_for_schemas() -> Iterator[None]:
    """Turn an UnavailableError in the block into a SchemaOutageError."""
    try:
        yield
    except UnavailableError as error:
        raise SchemaOutageError(str(error)) from None


class Ends(NamedTuple):
    """The partitions' end offsets, as the broker confirmed them at some moment after `time`.

    `monotonic` is that same time by the clock that never jumps.
    """

    offsets: dict[int, int]
    time: int
    monotonic: float


class Source:
    """Merges partitions into one stream in time order, and tracks how far it is settled.

    `offsets` holds, by partition, the offset of the first message that is not yet settled.

    A join gives it `time_checks`, and it is then strict. A partition that sends nothing may be slow
    and not at its end, so it merges only up to ends that were all confirmed at once.
    """

    def __init__(
        self,
        partitions: Partitions,
        clock: Clock,
        stamper: Stamper | None = None,
        time_checks: TimeChecks | None = None,
    ) -> None:
        self.partitions = partitions
        self._clock = clock
        self._stamper = stamper
        self._time_checks = time_checks
        self._join = time_checks.settings if time_checks else None
        self.offsets = dict(partitions.positions)
        self._queues: dict[int, Queue] = {}
        self._taken = dict(self.offsets)  # the offset after the last message taken
        self._first_ends: dict[int, int] = {}  # as they were when the first messages were taken
        self._unstamped: dict[int, Messages] = {}
        self._paused: set[int] = set()
        self._starved_since: dict[int, float] = {}
        self._slice: Messages | None = None
        self._confirmed = Ends({}, 0, -math.inf)
        self._at_the_end_when = -math.inf
        self._next_question = -math.inf

    def poll(self, seconds: float) -> Messages | None:
        """Return the next piece of the stream. It waits up to `seconds` only if there is none."""
        merged = self._slice or self._merge()
        if not merged:
            self.partitions.fetch(seconds)
            merged = self._merge()
        if self._time_checks and self._has_fetched_all:
            self._at_the_end_when = self._clock.monotonic()
        if not merged:
            return None
        sizes = np.cumsum(merged.lengths[:PIECE_MESSAGES])
        count = len(sizes) if sizes[-1] < 2 * PIECE_BYTES else sizes.searchsorted(PIECE_BYTES) + 1
        self._slice = merged.cut(int(count), merged.size) if count < merged.size else None
        return merged.cut(0, int(count))

    def settle(self, messages: Messages) -> None:
        """Move `offsets` past these messages, so that the next checkpoint covers them."""
        if len(self.offsets) <= 1:
            last = np.arange(messages.size)[-1:]
        else:
            newest = np.full(max(self.offsets) + 1, -1)
            newest[messages.partitions] = np.arange(messages.size)
            last = newest[newest >= 0]
        after = (messages.offsets[last] + 1).tolist()
        self.offsets.update(zip(messages.partitions[last].tolist(), after, strict=True))

    def pause(self, partition: int) -> None:
        self._paused.add(partition)
        self.partitions.pause(partition)

    @property
    def behind(self) -> int:
        """How many offsets wait in the partitions that are not paused, as far as is known."""
        reading = self.offsets.keys() - self._paused
        return sum(max(0, (self.partitions.end(p) or 0) - self.offsets[p]) for p in reading)

    @property
    def _has_fetched_all(self) -> bool:
        ends = ((self.partitions.end(p), at) for p, at in self.partitions.positions.items())
        return all(end is not None and end <= position for end, position in ends)

    @property
    def is_at_its_end(self) -> bool:
        """Whether every message that is known of has been handed out."""
        is_holding_some = self._slice or any(queue.size for queue in self._queues.values())
        return self._has_fetched_all and not is_holding_some

    def confirm_ends(self) -> Ends:
        """Ask the broker where the partitions end.

        If it is too soon to ask again or no answer comes, it returns the last confirmed ends.
        """
        assert self._join
        if (now := self._clock.monotonic()) >= self._next_question:
            self._next_question = now + self._join.seconds_between_questions
            asked_at = round(self._clock.now() * 1000)
            if (offsets := self.partitions.ends_now()) is not None:
                self._confirmed = Ends(offsets, asked_at, now)
        return self._confirmed

    def _merge(self) -> Messages | None:
        self._pass_over_markers()
        reading = [p for p in self.partitions.positions if p not in self._paused]
        if len(reading) == 1 and not (self._queues or self._join):
            return self._take(reading[0])
        is_strict = self._join is not None and len(self.offsets) > 1
        if is_strict and self._confirmed.offsets.keys() < self.offsets.keys():
            self.confirm_ends()
        end_of = self._confirmed.offsets.get if is_strict else self.partitions.end
        unfinished = []
        finished = []
        is_starved = False
        for partition in reading:
            queue = self._queues.setdefault(partition, Queue())
            is_full = self._fill(partition, queue, len(reading))
            end = end_of(partition)
            has_more = end is None or self.partitions.positions[partition] < end
            if has_more and (is_full or queue.size > 2 * LOOKAHEAD):
                unfinished.append(queue)
            elif has_more and self._is_worth_waiting(partition):
                is_starved = True
            elif queue.size:
                finished.append(queue)
        if is_starved or not (unfinished or finished):
            return None
        limits = self._first_unconfirmed(reading) if is_strict else []
        if self._time_checks and not self._reads_time:
            limits += self._time_checks.limits_for(queue.turns for queue in self._queues.values())
        if not (found := next_slice(unfinished, finished, limits)):
            if is_strict:
                self.confirm_ends()
            return None
        messages, usual = found
        if not self._time_checks:
            return messages
        return self._time_checks.checked(messages, usual, are_own_times=self._reads_time)

    @property
    def _reads_time(self) -> bool:
        return bool(self._stamper and self._stamper.reads_time)

    def _first_unconfirmed(self, partitions: list[int]) -> list[int]:
        """Return, for each queue, the last turn that the confirmed ends allow to be merged.

        Even an old record, if it had only just arrived, may yet be preceded in another partition.
        """
        assert self._join
        ends, time, _ = self._confirmed
        span = min(self._join.grace_ms, _FRESH_MS)
        return [
            self._queues[p].turn_before(ends.get(p, 0), range(time - span, time + span))
            for p in partitions
            if self._queues[p].size
        ]

    def _fill(self, partition: int, queue: Queue, queues: int) -> bool:
        """Top up a partition's queue, and return whether it holds all the bytes that it may."""
        pieces = []
        room = max(_QUEUED_BYTES // queues, _LEAST_QUEUED_BYTES) - queue.bytes
        wanted = 2 * LOOKAHEAD + 1 + PIECE_MESSAGES // queues - queue.size
        try:
            while room > 0 and wanted > 0 and (piece := self._take(partition)):
                pieces.append(piece)
                room -= int(piece.ends[-1] - piece.key_starts[0])
                wanted -= piece.size
        finally:
            if pieces:
                queue.add(pieces)
                self._starved_since.pop(partition, None)
        return room <= 0

    def _take(self, partition: int) -> Messages | None:
        piece = self._unstamped.pop(partition, None) or self.partitions.take(partition)
        if piece:
            self._taken[partition] = int(piece.offsets[-1]) + 1
        if piece and self._time_checks:
            is_fresh = self._clock.monotonic() - self._at_the_end_when <= _JUST_NOW_SECONDS
            may_be_new = self._taken[partition] > self._first_ends.get(partition, 0)
            self._first_ends.setdefault(partition, self.partitions.end(partition) or 0)
            self._time_checks.producers.note(
                piece.arrivals, have_just_arrived=is_fresh, may_be_new=may_be_new
            )
        if piece and self._stamper:
            self._unstamped[partition] = piece
            with waiting_for_schemas():
                piece = self._stamper.stamp(piece)
            del self._unstamped[partition]
        return piece

    def _is_worth_waiting(self, partition: int) -> bool:
        now = self._clock.monotonic()
        since = self._starved_since.setdefault(partition, now)
        return bool(self._join) or now < since + _TIMEOUT_SECONDS

    def _pass_over_markers(self) -> None:
        """Move `offsets` past transaction markers, and take up partitions that were added."""
        for partition, position in self.partitions.positions.items():
            if self.offsets.get(partition, 0) >= self._taken.get(partition, 0):
                self.offsets[partition] = position
