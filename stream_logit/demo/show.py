"""A local Kafka, a drifting stream and the daemon, in one process."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice, takewhile
from pathlib import Path

from stream_logit.admin.feeding import ensure_input_topic, send_all
from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import log
from stream_logit.daemon.service import Daemon
from stream_logit.daemon.warm_up import warm_up
from stream_logit.demo.broker import LocalBroker
from stream_logit.demo.jars import NoLocalKafkaError
from stream_logit.demo.stream import RATE, demo_records
from stream_logit.engine.pipeline import Pipeline
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.observe.monitor import Monitor
from stream_logit.observe.publication import publish_here
from stream_logit.observe.verdict import operating_verdict
from stream_logit.observe.view import ShardStatus
from stream_logit.quality.advice import Advice
from stream_logit.records.messages import Messages
from stream_logit.records.reader import Reader
from stream_logit.settings.schema import Settings
from stream_logit.web.server import WebServer

_STEP_SECONDS = 0.1


def run_demo(settings: Settings, duration: float | None, stop: threading.Event) -> None:
    """`duration` counts from the first record."""
    with WebServer(Monitor(settings)):  # a port in use is better found before Kafka is started
        log.info("Starting Apache Kafka. The first run also compiles the learner.")
    compiling = threading.Thread(target=warm_up, args=(settings,), daemon=True)
    compiling.start()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-logit-"))
        try:
            broker = stack.enter_context(LocalBroker(Path(folder)))
        except NoLocalKafkaError as error:
            _run_without_kafka(settings, str(error), duration, stop)
            return
        log.info("Kafka is at %s.", broker.address)
        local = settings.kafka.model_copy(
            update={"bootstrap_servers": (broker.address,), "client": {}}
        )
        settings = settings.model_copy(update={"kafka": local})
        cluster = stack.enter_context(Cluster(Clients(local)))
        ensure_input_topic(cluster, settings)
        daemon = Daemon(settings)

        def feed_once_ready() -> None:
            try:
                while not (operating_verdict(daemon.monitor.view()).ready or stop.wait(0.2)):
                    pass
                log.info("Sending %d records a second. Their pattern changes every 30 s.", RATE)
                feed_demo(cluster, settings, duration, stop)
            except StreamLogitError as error:
                log.error("%s", error)
            stop.set()

        threading.Thread(target=feed_once_ready, name="demo feed", daemon=True).start()
        daemon.run(stop)


def feed_demo(
    cluster: Cluster, settings: Settings, duration: float | None, stop: threading.Event
) -> None:
    send_all(cluster, settings, _stream(duration, stop), RATE)


def _stream(duration: float | None, stop: threading.Event) -> Iterator[bytes]:
    records = takewhile(lambda _: not stop.is_set(), demo_records())
    return islice(records, None if duration is None else round(duration * RATE))


def _run_without_kafka(
    settings: Settings, cause: str, duration: float | None, stop: threading.Event
) -> None:
    monitor, reader, pipeline = Monitor(settings), Reader(settings.records), Pipeline(settings)
    instead = "The demo is running the same pipeline on a stream inside this process."
    monitor.advise([Advice("demo", "", f"{cause} {instead}")])
    monitor.has_joined, records, offset = True, _stream(duration, stop), 0
    every = settings.publish.every_seconds
    with WebServer(monitor) as web:
        log.info("Dashboard: %s", web.url)
        next_tick, released = time.monotonic(), time.monotonic()
        while values := list(islice(records, round(RATE * _STEP_SECONDS))):
            reading = reader.read(
                Messages.of(values, range(offset, offset := offset + len(values)))
            )
            for outcome in pipeline.learn(reading):
                monitor.record(outcome)
                if pipeline.is_due or (every and time.monotonic() > released + every):
                    released = time.monotonic()
                    if candidate := pipeline.release():
                        publish_here(
                            monitor, candidate.to_model(settings, monitor.quality().measures)
                        )
            monitor.set_shard(0, ShardStatus.of(pipeline, time.monotonic(), None, False))
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + 0.95
                monitor.tick()
            time.sleep(_STEP_SECONDS)
