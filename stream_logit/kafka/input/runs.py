"""Consecutive record batches of a fetch, taken as one, so that small batches cost little Python."""

from collections.abc import Iterator

import numpy as np
from kafka.record.util import calc_crc32c

from stream_logit.compiled.jit import Bytes, Ints, inline, kernel
from stream_logit.compiled.words import SLACK, byte_at
from stream_logit.kafka.client.unpacking import unpack
from stream_logit.kafka.input import wire
from stream_logit.kafka.input.wire import BatchHeader
from stream_logit.records.messages import Messages
from stream_logit.source.source import PIECE_BYTES, PIECE_MESSAGES

# Where a batch's header has its fields, in Kafka's message format 2.
_LENGTH_AT = 8
_EPOCH_AT = 12
_MAGIC_AT = 16
_CHECKSUM_AT = 17
_ATTRIBUTES_AT = 21
_LAST_DELTA_AT = 23
_FIRST_TIME_AT = 27
_MAX_TIME_AT = 35
_COUNT_AT = 57
_HEADER_BYTES = 61
# Its attributes.
_CODEC_BITS = 0x07
_STAMPED_BY_BROKER = 0x08
_TRANSACTIONAL = 0x10
_CONTROL = 0x20

_CODEC, _CHECKSUM, _LAST_OFFSET, _EPOCH, _COLUMNS = range(wire.COLUMNS, wire.COLUMNS + 5)
_MOST_BATCHES = 4096


class BatchRun:
    """Batches of data that lie next to each other in a fetch, with a row in `table` for each."""

    def __init__(self, data: Bytes, table: Ints) -> None:
        self._data = data
        self._table = table
        last = table[-1].tolist()
        self.base_offset = int(table[0, wire.OFFSET])
        self.last_offset: int = last[_LAST_OFFSET]
        self.leader_epoch: int = last[_EPOCH]
        self.end: int = last[wire.END]

    def __len__(self) -> int:
        """Return the number of batches. The library asks each value for a length."""
        return len(self._table)

    @staticmethod
    def at(data: Bytes, start: int, may_be_aborted: bool) -> "BatchRun | None":
        """Return the run from `start`, of about a piece at most, or None if no data begins there.

        It ends before a marker, an older format or a wrong checksum. If a transaction
        `may_be_aborted`, each batch of a transaction is a run of its own.
        """
        table = np.empty((_MOST_BATCHES, _COLUMNS), np.int64)
        count = _find(data, start, may_be_aborted, PIECE_BYTES, PIECE_MESSAGES, table)
        count = _count_intact(data, table[:count])
        return BatchRun(data, table[:count].copy()) if count else None

    def in_place(self, partition: int) -> Messages | None:
        """Locate the messages without a copy, unless they are compressed or too few for a piece."""
        records = self._table[:, wire.RECORDS].sum()
        size = self.end - self._table[0, wire.START]
        is_a_piece = size >= PIECE_BYTES // 4 or records >= PIECE_MESSAGES // 4
        has_slack = self.end + SLACK <= len(self._data)
        if not (is_a_piece and has_slack) or self._table[:, _CODEC].any():
            return None
        return wire.locate(self._data, self._table, partition)

    def bodies(self) -> Iterator[tuple[memoryview, BatchHeader]]:
        """Yield runs of uncompressed records in wire format, each with its header."""
        view = self._data.data
        for offset, records, time, stamped, start, end, codec, *_ in self._table.tolist():
            body = view[start:end]
            pieces = unpack(codec, body, records, offset) if codec else [(body, records)]
            for piece, held in pieces:
                yield piece, BatchHeader(offset, held, time, stamped)


def _count_intact(data: Bytes, table: Ints) -> int:
    """Count the batches before the first whose checksum is wrong."""
    starts = table[:, wire.START] - (_HEADER_BYTES - _ATTRIBUTES_AT)
    spans = map(slice, starts.tolist(), table[:, wire.END].tolist())
    checksums = list(map(calc_crc32c, map(data.data.__getitem__, spans)))
    wrong = np.flatnonzero(table[:, _CHECKSUM] != checksums)
    return int(wrong[0]) if len(wrong) else len(table)


@inline
def _integer(data: Bytes, at: int, size: int) -> int:
    """Read a signed big-endian integer of `size` bytes."""
    value = (byte_at(data, at) ^ 128) - 128
    for place in range(at + 1, at + size):
        value = value << 8 | byte_at(data, place)
    return int(value)


@kernel
def _find(
    data: Bytes, start: int, may_be_aborted: bool, most_bytes: int, most_records: int, table: Ints
) -> int:
    """Fill a row for each whole batch of the run from `start`, and return how many there are."""
    at = start
    records = 0
    for row in range(len(table)):
        if at + _HEADER_BYTES > len(data) or at - start >= most_bytes:
            return row
        end = at + _EPOCH_AT + _integer(data, at + _LENGTH_AT, 4)
        attributes = _integer(data, at + _ATTRIBUTES_AT, 2)
        is_whole = at + _HEADER_BYTES <= end <= len(data)
        if not is_whole or byte_at(data, at + _MAGIC_AT) != 2 or attributes & _CONTROL:
            return row
        count = _integer(data, at + _COUNT_AT, 4)
        stands_alone = may_be_aborted and attributes & _TRANSACTIONAL != 0
        records += count
        if row > 0 and (stands_alone or records > most_records):
            return row
        is_stamped = attributes & _STAMPED_BY_BROKER != 0
        time_at = _MAX_TIME_AT if is_stamped else _FIRST_TIME_AT
        table[row, wire.OFFSET] = offset = _integer(data, at, 8)
        table[row, wire.RECORDS] = count
        table[row, wire.TIME] = _integer(data, at + time_at, 8)
        table[row, wire.STAMPED_WHOLE] = is_stamped
        table[row, wire.START] = at + _HEADER_BYTES
        table[row, wire.END] = end
        table[row, _CODEC] = attributes & _CODEC_BITS
        table[row, _CHECKSUM] = _integer(data, at + _CHECKSUM_AT, 4) & 0xFFFFFFFF
        table[row, _LAST_OFFSET] = offset + _integer(data, at + _LAST_DELTA_AT, 4)
        table[row, _EPOCH] = _integer(data, at + _EPOCH_AT, 4)
        if stands_alone:
            return 1
        at = end
    return len(table)
