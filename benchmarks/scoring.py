"""`score`: its rate on a backlog, and its delay on a live stream."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.harness import Run, Usage, daemon_on, preloaded, produced
from benchmarks.payloads import plain, wrapped
from tests.support.processes import COMMAND, Running

_LEARNED, _LIVE, _RATE = 400_000, 40_000, 1000


@contextmanager
def scorer_on(kafka, topic, settings=None, *flags):
    """With a model of the clicks' full size. With `records.root`, it learned them in envelopes."""
    name = {"name": f"scored{time.time_ns()}"} | (settings or {})
    if root := name.get("records.root"):
        lessons = produced(kafka, f"click-in-{root}", partial(wrapped, root), _LEARNED)
    else:
        lessons = preloaded(kafka, "click", _LEARNED)
    with daemon_on(kafka, lessons, name) as daemon:
        daemon.until_metric("records_total", _LEARNED).stop()
    words = ["--input-topic", topic, "--output-topic", output := kafka.create()]
    place = {"kafka.bootstrap_servers": kafka.address, "name": name["name"]}
    with Running(place, *words, *flags, command=(*COMMAND, "score")) as scorer:
        yield scorer, output
    kafka.delete(output)


def backlog(kafka, count, settings=None, *flags):
    with scorer_on(kafka, preloaded(kafka, "click", count), settings, *flags) as (scorer, _):
        launched, usage = time.monotonic(), Usage(scorer.process.pid)
        scorer.until_logged("Scoring with version")
        started, before = time.monotonic(), usage.cpu_seconds()
        while scorer.metric("score_records_total", outcome="scored") < count:
            time.sleep(0.25)
        cpu = usage.cpu_seconds() - before
        return Run(count, time.monotonic() - started, cpu, usage.megabytes, started - launched)


def score_latency(kafka, repeats):
    """From before `produce` until a read_committed consumer in another process has the result."""
    values = [value for value, _ in zip(plain("click"), range(_LIVE), strict=False)]
    for _ in range(repeats):
        with scorer_on(kafka, topic := kafka.create()) as (scorer, output):
            scorer.until_state("scoring")
            command = [sys.executable, "-m", __name__, kafka.address, output]
            reader, sent = subprocess.Popen(command, stdout=subprocess.PIPE), []
            reader.stdout.readline()
            (producer := kafka.producer(enable_idempotence=False, linger_ms=5)).list_topics(topic)
            started = time.time()
            for n, value in enumerate(values):
                time.sleep(max(0, started + n / _RATE - time.time()))
                sent.append(time.time())
                producer.produce(topic, value)
            producer.flush()
            delays = 1000 * (np.array(json.loads(reader.communicate()[0])) - sent)
        middle, tail, most = np.percentile(delays, [50, 99, 100])
        print(f"score at 1,000 a second: {middle:.0f} ms (median), {tail:.0f} (99%), {most:.0f}")


def _note_arrivals(address, topic):
    from tests.support.kafka import Kafka

    consumer, times = Kafka(address).consumer(**{"enable.partition.eof": False}), []
    consumer.assign([TopicPartition(topic, 0, 0)])
    consumer.poll(1)
    print("ready", flush=True)
    while len(times) < _LIVE:
        if consumer.poll(1):
            times.append(time.time())
    print(times)


if __name__ == "__main__":
    _note_arrivals(*sys.argv[1:])
