"""Finds the messages in Kafka's record batches, without a Python object for each record."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_logit.base.errors import UnavailableError
from stream_logit.compiled.jit import Bytes, Ints, inline, kernel
from stream_logit.compiled.words import byte_at, padded
from stream_logit.records.messages import NO_ID, NO_TIME, Messages

_LEAST_RECORD_BYTES = 7
# The columns of a table of batches. START and END are those of its records in the data.
OFFSET, RECORDS, TIME, STAMPED_WHOLE, START, END, COLUMNS = range(7)


class BatchHeader(NamedTuple):
    """The fields of a record batch's header that are needed to locate its records.

    A record's time is `time` plus its own delta, unless the broker stamped the whole batch.
    """

    offset: int
    records: int
    time: int = NO_TIME
    stamped_whole: bool = False


def split_batches(
    bodies: Sequence[memoryview], headers: Sequence[BatchHeader], partition: int = 0
) -> Messages:
    """Locate the records in uncompressed batch bodies. Raise if a batch is corrupt."""
    sizes = np.array(list(map(len, bodies)), np.int64)
    ends = np.cumsum(sizes)
    batches = np.column_stack([np.array(headers, np.int64), ends - sizes, ends])
    return locate(padded(bodies), batches, partition)


def locate(data: Bytes, batches: Ints, partition: int) -> Messages:
    """Locate the records of a table of uncompressed batches. Raise if a batch is corrupt."""
    counts = batches[:, RECORDS]
    sizes = batches[:, END] - batches[:, START]
    if ((counts >= 0) & (counts * _LEAST_RECORD_BYTES <= sizes)).all():
        messages = Messages.blank(data, counts.sum())
        if _split(batches, messages):
            messages.partitions[:] = partition
            messages.ids[:] = NO_ID
            messages.time_spans[:] = 0
            messages.arrivals[:] = messages.times
            return messages
    raise UnavailableError(f"A record batch at or after offset {batches[0, OFFSET]} is corrupt.")


@inline
def _varint(messages: Messages, at: int, end: int) -> tuple[int, int]:
    """Read a zigzag integer, and return it with the position after it.

    That position is past `end` if the integer is cut short.
    """
    value = shift = 0
    while at < end and shift < 64:
        byte = byte_at(messages.data, at)
        value |= (byte & 127) << shift
        at = at + 1
        shift = shift + 7
        if byte < 128:
            return (value >> 1) ^ -(value & 1), at
    return 0, end + 1


@kernel
def _split(batches: Ints, messages: Messages) -> bool:
    """Fill `messages` with the position of each record. Return False for a corrupt batch.

    A record is: length, attributes, time, offset delta, key, value, headers.
    """
    found = 0
    for batch in range(len(batches)):
        at = batches[batch, START]
        end = batches[batch, END]
        for _ in range(batches[batch, RECORDS]):
            size, at = _varint(messages, at, end)
            if not 0 <= size <= end - at:
                return False
            stop = at + size
            later, at = _varint(messages, at + 1, stop)
            delta, at = _varint(messages, at, stop)
            key_length, at = _varint(messages, at, stop)
            if key_length > stop - at:
                return False
            messages.key_starts[found] = at
            messages.key_lengths[found] = max(key_length, -1)
            length, at = _varint(messages, at + max(key_length, 0), stop)
            if max(length, 0) > stop - at:
                return False
            messages.starts[found] = at
            messages.lengths[found] = max(length, -1)
            messages.offsets[found] = batches[batch, OFFSET] + delta
            later *= 1 - batches[batch, STAMPED_WHOLE]
            messages.times[found] = batches[batch, TIME] + later
            messages.ends[found] = stop
            found = found + 1
            at = stop
        if at != end:
            return False
    return True
