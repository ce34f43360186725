"""Whole batches out, as librdkafka reads them; and batches in that unpack to far more."""

import json
import subprocess
import time
import tracemalloc

import pytest

from stream_logit.kafka.client.clients import Clients, using
from stream_logit.kafka.input.consumer import Input
from stream_logit.kafka.input.sender import Sender
from stream_logit.kafka.store.rejected_log import send_rejections
from stream_logit.records.reading import Rejection
from stream_logit.settings.schema import KafkaSettings
from stream_logit.settings.sources import as_settings
from tests.support import streams
from tests.support.processes import COMMAND, ROOT
from tests.support.waiting import wait_for

RECORDS = [{"n": n, "note": "ö" * (1 + n % 90), "label": n % 2} for n in range(7000)]


def clients_of(kafka):
    return Clients(KafkaSettings(bootstrap_servers=kafka.address))


def dealt_back(kafka, topic, partitions):
    held = [kafka.read(topic, partition) for partition in range(partitions)]
    return [held[n % partitions][n // partitions] for n in range(sum(map(len, held)))]


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_feed_deals_rows_in_turn_with_times_that_never_fall(kafka, on, cli, tmp_path, codec):
    topic = kafka.create(partitions=3, max_message_bytes=20_000)
    options = {"kafka.client.compression_type": codec} if codec else {}
    before = time.time() * 1000 - 1
    result = cli("feed", streams.write_csv(tmp_path / "a.csv", RECORDS), on(topic) | options)
    found = dealt_back(kafka, topic, 3)
    assert [json.loads(message.value()) for message in found] == RECORDS
    assert "7,000" in result.out + result.err
    times = [message.timestamp()[1] for message in found]
    assert times == sorted(times) and before <= times[0] and times[-1] <= time.time() * 1000
    assert all(message.key() is None and not message.headers() for message in found)


def test_feed_sends_lines_as_they_are_and_warns_of_one_that_is_not_json(kafka, on, cli, tmp_path):
    lines, topic = [b'{"a": 1}', b"// note", b"{", b'{"a": 2}'], kafka.create()
    (file := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    said = cli("feed", file, on(topic)).err
    assert said.count("will be rejected") == 1 and "line 2" in said
    assert [message.value() for message in kafka.read(topic)] == lines


def test_feed_sends_a_pipes_row_before_the_next_has_come(kafka):
    words = ["feed", "-", "--topic", topic := kafka.create(), "--bootstrap-servers", kafka.address]
    with subprocess.Popen([*COMMAND, *words], stdin=subprocess.PIPE, bufsize=0, cwd=ROOT) as feed:
        feed.stdin.write(b'{"a": 1}\n')
        wait_for(lambda: kafka.read(topic))
    assert feed.returncode == 0


def test_feed_keeps_to_its_rate(kafka, on, cli, tmp_path):
    file, topic = streams.write_csv(tmp_path / "a.csv", RECORDS[:200]), kafka.create()
    before = time.time() * 1000
    cli("feed", file, "--rate", 500, on(topic))
    times = [message.timestamp()[1] for message in kafka.read(topic)]
    assert len(times) == 200
    assert all(at >= before + 2 * n - 25 for n, at in enumerate(times))


def test_feed_counts_the_rows_before_one_that_the_topic_refuses(kafka, on, cli, tmp_path):
    records = [*RECORDS[:501], RECORDS[0] | {"note": "x" * 30_000}]
    topic = kafka.create(partitions=2, max_message_bytes=20_000)
    said = cli("feed", streams.write_csv(tmp_path / "a.csv", records), on(topic), expect=1).err
    assert "The first 501 rows were sent" in said
    assert [json.loads(message.value()) for message in dealt_back(kafka, topic, 2)] == RECORDS[:501]


def test_a_batch_that_the_broker_finds_too_large_is_split_and_waited_for(kafka):
    topic, values = kafka.create(max_message_bytes=20_000), streams.encoded(RECORDS[:200])
    with Sender(clients_of(kafka), topic, 1, 1 << 20) as sender:
        sender.send_many(values)
        sender.confirm()
    assert [message.value() for message in kafka.read(topic)] == values


@pytest.mark.parametrize("keep", [True, False])
def test_rejections_are_in_the_topic_only_once_their_transaction_commits(kafka, keep):
    topic = kafka.create()
    kafka.create(f"{topic}.rejected", max_message_bytes=30_000)
    settings = as_settings({"kafka.topic": topic, "rejected.keep_payload": keep})
    rejections = [
        Rejection(n % 3, n**5, "bad_label", f"é {n}", b"\xff" * n, "labels" if n % 2 else None)
        for n in range(700)
    ]
    with using(clients_of(kafka).producer(transactional_id=topic)) as producer:
        producer.init_transactions()
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for sent in list(send_rejections(producer, settings, rejections, 29_000)):
                sent.get(timeout=30)
            end()
    wait_for(lambda: kafka.read(f"{topic}.rejected"))
    assert [(m.key(), m.value(), m.headers()) for m in kafka.read(f"{topic}.rejected")] == [
        (
            f"{r.partition}:{r.offset}".encode(),
            r.payload * keep,
            [
                ("topic", (r.topic or topic).encode()),
                *((name, str(getattr(r, name)).encode()) for name in r._fields[:3]),
                ("bytes", b"%d" % len(r.payload)),
                *[("message", r.message.encode())] * keep,
            ],
        )
        for r in rejections
    ]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_batch_of_100_mb_is_read_whole_in_little_memory(kafka, codec):
    large = {"batch_size": 200_000_000, "message_max_bytes": 200_000_000, "linger_ms": 30_000}
    topic, sizes = kafka.create(), [50_000] * 1000 + [50_000_000, 7]
    kafka.send(topic, (b" " * size for size in sizes), compression_type=codec, **large)
    found = []

    def reached():
        for _, messages in source.poll(0.1):
            found.extend(zip(messages.offsets.tolist(), messages.lengths.tolist(), strict=True))
        return source.positions[0] == len(sizes)

    with Input(clients_of(kafka), topic) as source:
        source.add({0: 0})
        tracemalloc.start()
        try:
            wait_for(reached, every=0)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert found == [(offset, min(size, 8 << 20)) for offset, size in enumerate(sizes)]
    assert peak < 80e6
