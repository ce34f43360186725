"""A local Kafka, a drifting stream and the daemon, in one process."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, islice, takewhile
from pathlib import Path

from stream_logit.admin.feeding import ensure_topic, send_all
from stream_logit.base.clock import Clock
from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import log
from stream_logit.daemon.service import Daemon
from stream_logit.daemon.warm_up import warm_up
from stream_logit.demo.broker import LocalBroker
from stream_logit.demo.jars import NoLocalKafkaError
from stream_logit.demo.stream import RATE, demo_records
from stream_logit.engine.checkpointer import Checkpointer
from stream_logit.engine.driver import Driver
from stream_logit.engine.memory import MemoryPartitions, MemoryStore
from stream_logit.engine.pipeline import Pipeline
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.observe.monitor import Monitor
from stream_logit.observe.verdict import operating_verdict
from stream_logit.quality.advice import Advice
from stream_logit.settings.schema import Settings
from stream_logit.web.server import WebServer

_STEPS_A_SECOND = 10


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
        ensure_topic(cluster, settings, settings.input_topic)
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
    settings = settings.model_copy(
        update={"model": settings.model.model_copy(update={"shards": 1})}
    )
    monitor, partitions, clock = Monitor(settings), MemoryPartitions(), Clock()
    instead = "The demo is running the same pipeline on a stream inside this process."
    monitor.advise([Advice("demo", "", f"{cause} {instead}")])
    monitor.has_joined, records = True, _stream(duration, stop)
    pipeline = Pipeline(settings, 0, monitor.exchange)
    checkpointer = Checkpointer(settings, pipeline, MemoryStore(1), monitor, clock)
    driver = Driver(settings, pipeline, partitions, monitor, checkpointer, clock)
    with WebServer(monitor) as web:
        log.info("Dashboard: %s", web.url)
        for step in count():
            if not (values := list(islice(records, RATE // _STEPS_A_SECOND))):
                break
            partitions.send(values)
            driver.turn()
            if step % _STEPS_A_SECOND == 0:
                monitor.tick()
            clock.sleep(1 / _STEPS_A_SECOND)
