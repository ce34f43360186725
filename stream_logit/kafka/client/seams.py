"""Everything that reaches into kafka-python's private parts. pyproject.toml pins its version."""

import gzip
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol import parser
from kafka.protocol.consumer import FetchResponse
from kafka.protocol.frame import KafkaBytes
from kafka.record import default_records
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.structs import TopicPartition
from numpy.typing import NDArray

from stream_logit.kafka.client.packing import Packed

_FIRST_BYTES = 32 << 10
_WAKE_BYTES = 1 << 20
_LEAST_VIEW_BYTES = 4096  # only records are longer
_ATTRIBUTES = 5  # of the fields in a batch's header
_PRODUCER_ID = 9


class _SafeRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """The library's fetched records, made to tolerate an empty control batch."""

    def _contains_abort_marker(self, batch: Any) -> bool:
        return bool(batch.records_count and super()._contains_abort_marker(batch))


def survive_empty_control_batches(consumer: Any) -> None:
    """Make the consumer tolerate empty control batches.

    Compaction leaves them behind, and the library takes a record from each.
    """
    consumer._fetcher.PartitionRecords = _SafeRecords


class Run(Protocol):
    """Consecutive batches of data in a fetch, up to the position `end`."""

    base_offset: int
    last_offset: int
    leader_epoch: int
    end: int


# Given a fetch's bytes, a position in them, and whether any transaction in them was aborted.
RunFinder = Callable[[NDArray[np.uint8], int, bool], Run | None]


class _RunAsBatch:
    """Stands for a batch that holds one record, and for that record, whose value is a run."""

    magic = 2
    records_count = 1
    is_control_batch = False
    key = checksum = None
    headers = ()
    timestamp = timestamp_type = size_in_bytes = 0

    def __init__(self, run: Run, first_batch: memoryview) -> None:
        header = DefaultRecordBatch.HEADER_STRUCT.unpack_from(first_batch)
        self.value = run
        self.base_offset = run.base_offset
        self.offset = self.last_offset = run.last_offset
        self.next_offset = run.last_offset + 1
        self.leader_epoch = run.leader_epoch
        self.is_transactional = bool(header[_ATTRIBUTES] & DefaultRecordBatch.TRANSACTIONAL_MASK)
        self.producer_id = header[_PRODUCER_ID]

    def has_producer_id(self) -> bool:
        return bool(self.producer_id != DefaultRecordBatch.NO_PRODUCER_ID)

    def validate_crc(self) -> bool:
        return True  # a run holds only batches whose checksums are right

    def __iter__(self) -> Iterator[Self]:
        yield self


class _Runs:
    """Wraps a fetch's batches, and gives each run of batches of data as one."""

    def __init__(self, records: Any, find: RunFinder, may_be_aborted: bool) -> None:
        self._records = records
        self._data = np.require(np.frombuffer(records._buffer, np.uint8), requirements="W")
        self._find = find
        self._may_be_aborted = may_be_aborted

    def next_batch(self) -> Any:
        records = self._records
        first_batch = records._next_slice
        if first_batch is None:
            return None
        run = self._find(self._data, records._pos - len(first_batch), self._may_be_aborted)
        if run is None:
            return records.next_batch()
        records._pos = run.end
        records._cache_next()
        return _RunAsBatch(run, first_batch)


def hand_over_runs(consumer: Any, find: RunFinder) -> None:
    """Make `poll` return one record for each run of batches, with the run as its value.

    The library still drops aborted transactions and keeps the position. Messages in the formats
    from before Kafka 0.11 stay ordinary records.
    """

    def fetched(fetch_offset: int, partition: Any, records: Any, **options: Any) -> _SafeRecords:
        runs = _Runs(records, find, bool(options["aborted_transactions"]))
        return _SafeRecords(fetch_offset, partition, runs, **options)

    consumer._fetcher.PartitionRecords = fetched


def copy_replies_less() -> None:
    """Make the library decode replies without copying them first.

    This affects the whole process, so only the daemon and the commands ask for it.
    """
    parser.KafkaBytes = _Frame
    layout = FetchResponse._struct
    layout.compiled_decode_from = partial(_decoder_with_views, layout)


def _decoder_with_views(layout: Any, *arguments: Any, **options: Any) -> Any:
    """Return the library's generated decoder, with our own function in place of `bytes`."""
    decode = type(layout).compiled_decode_from(layout, *arguments, **options)
    decode.__globals__["bytes"] = _field_of_reply
    return decode


def _field_of_reply(view: memoryview) -> bytes | bytearray | memoryview:
    """Return a field's bytes. A view keeps the whole reply alive, so a lesser part is copied."""
    if len(view) < _LEAST_VIEW_BYTES:
        return bytes(view)
    return view if 2 * len(view) > memoryview(view.obj).nbytes else bytearray(view)


class _Frame(KafkaBytes):  # type: ignore[misc]
    """A reply buffer that hands out a view. The library's own copies a whole reply twice."""

    _idx: int

    def read(self, nbytes: int | None = None) -> Any:
        if nbytes is not None:
            return super().read(nbytes)
        start = self._idx
        self._idx = len(self)
        return memoryview(self)[start:]


def _receive(transport: Any, usual: Callable[[], Any]) -> Any:
    """Read from a broker's socket, in place of the library's own method.

    The library reads 4 KiB at a time, and drops a last reply, such as a refused login.
    """
    if type(transport._sock) is socket.socket:  # not TLS
        replies = transport._protocol.parser
        connection = transport._sock
        try:
            if replies._receiving and replies._rbuffer.tell() < len(replies._rbuffer) - 1:
                if _fill(replies._rbuffer, connection):
                    return b"", None
            elif data := connection.recv(_FIRST_BYTES):
                return data, None
        except BlockingIOError:
            return b"", None
        except OSError:
            pass  # the library finds the connection broken too
    data, error = usual()
    return data, None if data else error


def _fill(frame: Any, connection: socket.socket) -> bool:
    """Reads straight into a reply, but for its last byte, on which the library finishes it."""
    count = connection.recv_into(memoryview(frame)[frame.tell() : -1])
    frame.seek(frame.tell() + count)
    wanted = min(len(frame) - frame.tell(), _WAKE_BYTES)
    with suppress(OSError):  # without it, the network thread wakes for every few packets
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, wanted)
    return count > 0


async def _build_transport(usual: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    transport = await usual(*arguments, **options)
    transport._sock_recv = partial(_receive, transport, transport._sock_recv)
    return transport


def _await_ready(usual: Callable[..., bool], *arguments: Any, **options: Any) -> bool:
    """Call the library's `await_ready`, and return False for a connection error.

    The producer expects False for a dead coordinator. On an error it drops its request.
    """
    try:
        return usual(*arguments, **options)
    except KafkaConnectionError:
        return False


class Connecting(logging.Handler):
    """A context for constructing a client, which collects its connection failures.

    The constructor only logs why it could not connect, and leaks its network thread. So this
    listens to the log, and closes the network clients on an error.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.failures: list[BaseException] = []
        self._networks: list[Any] = []

    def network(self, **options: Any) -> Any:
        """Make a network client with our fixes, and remember it for closing."""
        self._networks.append(KafkaNetClient(**options))
        network = self._networks[-1]
        manager = self._networks[-1]._manager
        network.await_ready = partial(_await_ready, network.await_ready)
        manager._build_transport = partial(_build_transport, manager._build_transport)
        return network

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.failures += [each for each in record.args if isinstance(each, BaseException)]

    def __enter__(self) -> Self:
        logging.getLogger("kafka.net.manager").addHandler(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        logging.getLogger("kafka.net.manager").removeHandler(self)
        for network in self._networks if kind else ():
            network.close()


def send_packed(
    producer: Any, topic: str, partition: int, packed: Packed, *, compress: bool = False
) -> "_Outcome":
    """Queue a whole batch on the producer, as `send` does one record, and return its future.

    The library still numbers, compresses and retries it. With `compress`, a producer without a
    codec of its own uses gzip, which every client reads.
    """
    if producer._metadata.partitions_for_topic(topic) is None:
        producer._wait_on_metadata(topic, producer.config["max_block_ms"])
    place = TopicPartition(topic, partition)
    queues = producer._accumulator
    # With a size of 0 it counts as full: it leaves at once, and nothing is added to it.
    codec = queues.config["compression_attrs"] or compress * DefaultRecordBatch.CODEC_GZIP
    default_records.gzip_encode = _gzip_quickly
    records = MemoryRecordsBuilder(2, codec, batch_size=0)
    builder = records._builder
    builder._buffer += packed.records
    builder._first_timestamp = packed.first_time
    builder._max_timestamp = packed.last_time
    builder._num_records = records._next_offset = packed.size
    builder._last_offset = packed.size - 1
    batch = ProducerBatch(place, records)
    batch._record_futures = outcome = _Outcome(batch.produce_future, packed.size)
    if (manager := producer._transaction_manager) and manager.is_transactional():
        manager.maybe_add_partition_to_transaction(place)
    with queues._tp_lock(place):
        queues._batches[place].append(batch)
        queues._incomplete.add(batch)
    producer._sender.wakeup()
    return outcome


def _gzip_quickly(data: bytes) -> bytes:
    """Compress at level 1. The library's level 9 takes many times as long for little gain."""
    return gzip.compress(data, 1)


class _Outcome:
    """Stands for the list of a batch's futures, one for each record.

    The library looks into that list only to split a batch that the broker found too large. Until
    then, the first record's fate is that of all.
    """

    def __init__(self, result: Any, size: int) -> None:
        self._result = result
        self._size = size
        self._futures = dict[int, Any]()
        self._first = self[0]

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> Any:
        if index not in self._futures:
            self._futures[index] = FutureRecordMetadata(self._result, index, None, None, -1, -1, -1)
        return self._futures[index]

    def get(self, timeout: float) -> None:
        self._first.get(timeout)  # any split is over before a part of the batch is sent
        for future in self._futures.values():
            future.get(timeout)


class _MskIam(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """The AWS_MSK_IAM mechanism, signing with the credentials given to `sign_with`."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._identity = config.get("sasl_oauth_token_provider")

    def _build_client(self) -> Any:
        if not self._identity:  # a client of the program that we are part of
            return super()._build_client()
        credentials, region = self._identity
        now = credentials.get_frozen_credentials()
        return AwsMskIamClient(self.host, now.access_key, now.secret_key, region, now.token)


def sign_with(options: dict[str, Any], credentials: Any, region: str) -> None:
    """Set up `options` so that AWS_MSK_IAM logins use these credentials and this region.

    The library takes both from the environment, and hands a mechanism only its own options.
    """
    register_sasl_mechanism("AWS_MSK_IAM", _MskIam, overwrite=True)
    options["sasl_oauth_token_provider"] = credentials, region


def force_close(producer: Any) -> None:
    """Close a producer without flushing it.

    `close` flushes first, even with no time to do so, and then fails before closing.
    """
    producer._unregister_cleanup()
    producer._closed = True
    producer._sender.force_close()


def position(consumer: Any, topic: str, partition: int) -> int:
    """Return the next offset that the consumer will read from a partition.

    The public method first calls on the network thread, which costs more than a small poll.
    """
    return int(consumer._subscription.assignment[topic, partition].position.offset)


def committed(consumer: Any, places: list[TopicPartition], seconds: float) -> Any:
    """Fetch committed offsets in one request. The public method asks one partition at a time."""
    return consumer._coordinator.fetch_committed_offsets(places, timeout_ms=seconds * 1000)


def creating_no_topics(make: Any, **options: Any) -> Any:
    """Make a network client whose metadata requests never create a topic.

    The library takes `allow_auto_create_topics`, but its metadata requests always allow it.
    """
    network = make(**options)
    network._manager.cluster.config["allow_auto_create_topics"] = False
    return network


def rejoin_with_fresh_metadata(consumer: Any) -> None:
    consumer._coordinator._cluster.request_update()
    consumer._coordinator.request_rejoin()


def set_fetch_wait(consumer: Any, milliseconds: int) -> None:
    consumer._fetcher.config["fetch_max_wait_ms"] = milliseconds


def note_ends(consumer: Any, ends: dict[int, int]) -> None:
    """Keeps each partition's last stable offset in `ends`. The library drops it from a reply."""
    usual = consumer._fetcher._parse_fetched_data

    def parse(fetch: Any) -> Any:
        if fetch.partition_data.last_stable_offset >= 0:
            ends[fetch.topic_partition.partition] = fetch.partition_data.last_stable_offset
        return usual(fetch)

    consumer._fetcher._parse_fetched_data = parse
