"""Messages from a topic or a file, in one buffer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.compiled.jit import Bytes, Ints, kernel
from stream_logit.compiled.words import SLACK, copy_bytes, padded

TOMBSTONE = -1
NO_KEY = -1
NO_TIME = -1
NO_ID = 0


class Messages(NamedTuple):
    """Many messages in one buffer, with an array for each of their properties.

    Message `m` lies in `data` from `key_starts[m]` to `ends[m]`: its key, value and headers.

    The value is `lengths[m]` bytes from `starts[m]`, and the headers follow it as Kafka lays them
    out. In a file, an offset is a line number. Times are in milliseconds: `arrivals` are Kafka's,
    and so are `times` until a Stamper puts the record's own there, and gives it an id. A time is
    known to within its span, which is 0 unless the record has a date alone.
    """

    data: Bytes
    starts: Ints
    lengths: Ints
    offsets: Ints
    partitions: Ints
    times: Ints
    key_starts: Ints
    key_lengths: Ints
    ends: Ints
    arrivals: Ints
    ids: Ints
    time_spans: Ints

    @staticmethod
    def blank(data: Bytes, count: int) -> "Messages":
        """Allocate the arrays for `count` messages in `data`, without filling them."""
        return Messages(data, *np.empty((len(Messages._fields) - 1, count), np.int64))

    @staticmethod
    def of(
        values: Sequence[bytes | None],
        offsets: Sequence[int] | Ints | None = None,
        *,
        partition: int = 0,
        times: Sequence[int] | Ints | int = NO_TIME,
        keys: Sequence[bytes | None] | None = None,
    ) -> "Messages":
        """Pack values of one partition into a buffer. A value of None is a tombstone."""
        parts = (
            [part for pair in zip(keys, values, strict=True) for part in pair] if keys else values
        )
        made = Messages.blank(padded(part for part in parts if part), len(values))
        made.lengths[:] = [TOMBSTONE if value is None else len(value) for value in values]
        made.key_lengths[:] = [NO_KEY if k is None else len(k) for k in keys] if keys else NO_KEY
        sizes = made.lengths.clip(0)
        key_sizes = made.key_lengths.clip(0)
        made.ends[:] = np.cumsum(sizes + key_sizes)
        made.starts[:] = made.ends - sizes
        made.key_starts[:] = made.starts - key_sizes
        made.offsets[:] = np.arange(len(values)) if offsets is None else offsets
        made.partitions[:] = partition
        made.ids[:] = NO_ID
        made.time_spans[:] = 0
        made.times[:] = made.arrivals[:] = times
        return made

    @staticmethod
    def join(pieces: Sequence["Messages"], order: Ints | None = None) -> "Messages":
        """Copy the pieces into one buffer that holds nothing else.

        `order` is as for `take`, and names each message once.
        """
        size = sum(int((piece.ends - piece.key_starts).sum()) for piece in pieces)
        joined = Messages.blank(np.empty(size + SLACK, np.uint8), sum(p.size for p in pieces))
        places = np.arange(joined.size)
        count = 0
        at = 0
        if order is not None:
            places[order] = places.copy()
        for piece in pieces:
            at = _append(piece, joined, places[count:], at)
            count = count + piece.size
        return joined

    @property
    def size(self) -> int:
        return len(self.starts)

    @property
    def value_bytes(self) -> int:
        """About the size of all values together."""
        return int(self.lengths.sum())

    def value(self, position: int) -> bytes | None:
        start = self.starts[position]
        length = self.lengths[position]
        return None if length == TOMBSTONE else self.data[start : start + length].tobytes()

    def values(self) -> list[bytes | None]:
        view = self.data.data
        return [
            None if length == TOMBSTONE else bytes(view[start : start + length])
            for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        ]

    def keys(self) -> list[bytes | None]:
        view = self.data.data
        places = zip(self.key_starts.tolist(), self.key_lengths.tolist(), strict=True)
        return [None if size == NO_KEY else bytes(view[at : at + size]) for at, size in places]

    def headers(self, position: int) -> Mapping[bytes, bytes]:
        """Return a message's headers that are whole. Of two with one name, the later counts."""
        start = self.starts[position] + max(self.lengths[position], 0)
        texts = _texts(self.data[start : self.ends[position]].tobytes())
        return dict(zip(texts, texts, strict=False))

    def cut(self, start: int, stop: int) -> "Messages":
        return self.take(slice(start, stop))

    def take(self, chosen: Ints | slice) -> "Messages":
        return Messages(self.data, *(column[chosen] for column in self[1:]))


def _texts(headers: bytes) -> Iterator[bytes]:
    """Yield the names and values of Kafka's headers, in turn.

    They are laid out as a count, and then each name and value after its length. The numbers are
    zigzag varints.
    """
    at = 0
    is_count = True
    while at < len(headers):
        number = shift = 0
        for byte in headers[at : at + 5]:
            number = number | (byte & 127) << shift
            shift = shift + 7
            at = at + 1
            if byte < 128:
                break
        length = 0 if is_count or number & 1 else number >> 1
        if not is_count and at + length <= len(headers):
            yield headers[at : at + length]
        at = at + length
        is_count = False


@kernel
def _append(source: Messages, target: Messages, places: Ints, at: int) -> int:
    for m in range(np.uint64(len(source.starts))):
        first = source.key_starts[m]
        to = np.uint64(places[m])
        copy_bytes(source.data, first, source.ends[m] - first, target.data, at)
        target.key_starts[to] = at
        target.key_lengths[to] = source.key_lengths[m]
        target.starts[to] = source.starts[m] - first + at
        target.lengths[to] = source.lengths[m]
        target.offsets[to] = source.offsets[m]
        target.partitions[to] = source.partitions[m]
        at += source.ends[m] - first
        target.ends[to] = at
        target.times[to] = source.times[m]
        target.arrivals[to] = source.arrivals[m]
        target.ids[to] = source.ids[m]
        target.time_spans[to] = source.time_spans[m]
    return at
