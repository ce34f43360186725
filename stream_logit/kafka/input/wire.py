"""Finds the values in Kafka's record batches, without a Python object for each record."""

from collections.abc import Sequence

import numpy as np

from stream_logit.base.errors import UnavailableError
from stream_logit.compiled.jit import Ints, inline, kernel
from stream_logit.compiled.words import byte_at, padded
from stream_logit.records.messages import Messages

_LEAST_RECORD_BYTES = 7


def split_batches(records: Sequence[memoryview], headers: Sequence[tuple[int, int]]) -> Messages:
    """`headers` holds each batch's base offset and its number of records."""
    batches = np.array([(*h, len(r)) for h, r in zip(headers, records, strict=True)], np.int64)
    counts, sizes = batches[:, 1], batches[:, 2]
    if ((counts >= 0) & (counts * _LEAST_RECORD_BYTES <= sizes)).all():
        starts, lengths, offsets = np.empty((3, counts.sum()), np.int64)
        messages = Messages(padded(records), starts, lengths, offsets)
        if _split(batches, messages):
            return messages
    raise UnavailableError(f"A record batch at or after offset {headers[0][0]} is corrupt.")


@inline
def _varint(messages: Messages, at: int, end: int) -> tuple[int, int]:
    """A zigzag integer and the position after it, which is past `end` if it is cut short."""
    value = shift = 0
    while at < end and shift < 64:
        byte = byte_at(messages.data, at)
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return (value >> 1) ^ -(value & 1), at
    return 0, end + 1


@kernel
def _split(batches: Ints, messages: Messages) -> bool:
    """A record is: length, attributes, time, offset delta, key, value, headers."""
    found = end = 0
    for batch in range(len(batches)):
        at, end = end, end + batches[batch, 2]
        for _ in range(batches[batch, 1]):
            size, at = _varint(messages, at, end)
            if not 0 <= size <= end - at:
                return False
            stop = at + size
            _, at = _varint(messages, at + 1, stop)
            delta, at = _varint(messages, at, stop)
            key_length, at = _varint(messages, at, stop)
            if key_length > stop - at:
                return False
            length, at = _varint(messages, at + max(key_length, 0), stop)
            if max(length, 0) > stop - at:
                return False
            messages.starts[found], messages.lengths[found] = at, max(length, -1)
            messages.offsets[found] = batches[batch, 0] + delta
            found, at = found + 1, stop
        if at != end:
            return False
    return True
