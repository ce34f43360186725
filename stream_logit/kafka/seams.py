"""Everything that reaches into kafka-python's private parts. pyproject.toml pins its version."""

import logging
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.protocol import parser
from kafka.protocol.frame import KafkaBytes
from kafka.record.default_records import DefaultRecordBatch

_RECEIVE_BYTES = 1 << 20


class _SafeRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        return bool(batch.records_count and super()._contains_abort_marker(batch))


def survive_empty_control_batches(consumer: Any) -> None:
    """Compaction leaves them behind, and the library takes a record from each."""
    consumer._fetcher.PartitionRecords = _SafeRecords


class WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    """A record batch that seems to hold one record, whose value is the batch itself."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter((_AsRecord(self),))

    def __len__(self) -> int:
        return int(self.size_in_bytes)

    def records(self) -> memoryview:
        """The records as they are on the wire, uncompressed."""
        self._maybe_uncompress()
        return memoryview(self._buffer)[self._pos :]


class _AsRecord:
    __slots__ = ("offset", "value")
    key = checksum = None
    headers = ()
    timestamp = timestamp_type = size_in_bytes = 0

    def __init__(self, batch: WholeBatch) -> None:
        self.value, self.offset = batch, batch.last_offset

    def validate_crc(self) -> bool:
        return True  # the batch's checksum, which the library has checked, covers its records


class _WholeBatches:
    def __init__(self, records: Any) -> None:
        self._next_batch = records.next_batch

    def next_batch(self) -> Any:
        batch = self._next_batch()
        if type(batch) is DefaultRecordBatch and not batch.is_control_batch:
            batch.__class__ = WholeBatch
        return batch


class _BatchRecords(_SafeRecords):
    def __init__(self, fetch_offset: int, partition: Any, records: Any, **options: Any) -> None:
        super().__init__(fetch_offset, partition, _WholeBatches(records), **options)


def hand_over_whole_batches(consumer: Any) -> None:
    """Each record that `poll` returns then has a WholeBatch as its value.

    The library still checks checksums, drops aborted transactions and keeps the position.
    Messages in the formats from before Kafka 0.11 stay ordinary records.
    """
    consumer._fetcher.PartitionRecords = _BatchRecords


def receive_in_large_pieces(consumer: Any) -> None:
    """The library reads 4 KiB at a time, and copies a reply twice on its way in and out."""
    manager = consumer._manager
    build = manager._build_transport

    async def build_transport(*arguments: Any, **options: Any) -> Any:
        transport = await build(*arguments, **options)
        transport._sock_recv = partial(_receive, transport, transport._sock_recv)
        return transport

    manager._build_transport = build_transport
    for connection in manager._conns.values():
        if transport := connection.transport:
            transport._sock_recv = partial(_receive, transport, transport._sock_recv)
    parser.KafkaBytes = _Frame


def _receive(transport: Any, usual: Callable[[], Any]) -> Any:
    """TLS, the end of the connection and every failure are left to the library."""
    if type(transport._sock) is socket.socket:
        try:
            if data := transport._sock.recv(_RECEIVE_BYTES):
                return data, None
        except OSError:
            pass
    return usual()


class _Frame(KafkaBytes):  # type: ignore[misc]
    _idx: int

    def read(self, nbytes: int | None = None) -> bytes:
        start = self._idx
        self._idx = len(self) if nbytes is None else min(start + nbytes, len(self))
        return bytes(memoryview(self)[start : self._idx])

    def write(self, data: bytes) -> None:
        start, self._idx = self._idx, self._idx + len(data)
        memoryview(self)[start : self._idx] = data


class Connecting(logging.Handler):
    """A client's constructor only logs why it could not connect, and leaks its network thread."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.failure: BaseException | None = None
        self._networks: list[Any] = []

    def network(self, **options: Any) -> Any:
        self._networks.append(KafkaNetClient(**options))
        return self._networks[-1]

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.failure = next((a for a in record.args if isinstance(a, BaseException)), None)

    def __enter__(self) -> Self:
        logging.getLogger("kafka.net.manager").addHandler(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        logging.getLogger("kafka.net.manager").removeHandler(self)
        for network in self._networks if kind else ():
            network.close()


def force_close(producer: Any) -> None:
    """`close` flushes first, even with no time to do so, and then fails before closing."""
    producer._unregister_cleanup()
    producer._closed = True
    producer._sender.force_close()


def position(consumer: Any, topic: str, partition: int) -> int:
    """The public method first calls on the network thread, which costs more than a small poll."""
    return int(consumer._subscription.assignment[topic, partition].position.offset)
