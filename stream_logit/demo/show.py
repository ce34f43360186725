"""A local Kafka, a drifting stream and the daemon, in one process."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, islice, takewhile
from pathlib import Path

from stream_logit.admin.feeding import Pace, ensure_topic, sending
from stream_logit.base.clock import Clock
from stream_logit.base.errors import StreamLogitError
from stream_logit.base.logs import log
from stream_logit.daemon.model_file import ModelFile
from stream_logit.daemon.service import Daemon
from stream_logit.daemon.warm_up import warm_up
from stream_logit.demo.broker import LocalBroker
from stream_logit.demo.clicks import CONCEPT_SECONDS, impressions_and_clicks
from stream_logit.demo.jars import NoLocalKafkaError
from stream_logit.demo.stream import RATE, Step, demo_records
from stream_logit.kafka.client.clients import Clients
from stream_logit.kafka.client.cluster import Cluster
from stream_logit.observe.activity import readiness
from stream_logit.observe.monitor import Monitor
from stream_logit.publishing.served import Serving
from stream_logit.runtime.challengers import Challengers
from stream_logit.runtime.checkpointer import Checkpointer
from stream_logit.runtime.loop import Loop
from stream_logit.runtime.memory import MemoryPartitions, MemoryStore
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.challengers import MAIN
from stream_logit.settings.schema import Settings
from stream_logit.source.intake import Intake
from stream_logit.source.join.stage import LabelInput
from stream_logit.web.routes import dashboard

_TURNS_A_SECOND = 5


def run_demo(settings: Settings, duration: float | None, stop: threading.Event) -> None:
    """Run the daemon on a made-up stream, with a local Kafka or, failing that, in memory.

    `duration` is in seconds, and counts from the first record.
    """
    # A port in use is better found before Kafka is started.
    with dashboard(Monitor(settings, Serving(settings.model))):
        log.info("Starting Apache Kafka. The first run also compiles the learner.")
    compiling = threading.Thread(target=warm_up, args=(settings,), daemon=True)
    compiling.start()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-logit-"))
        try:
            broker = stack.enter_context(LocalBroker(Path(folder)))
        except NoLocalKafkaError as error:
            compiling.join()  # or the first events would wait for it, and outlive their window
            _run_without_kafka(settings, str(error), duration, stop)
            return
        log.info("Kafka is at %s.", broker.address)
        local = settings.kafka.model_copy(
            update={"bootstrap_servers": (broker.address,), "client": {}}
        )
        settings = settings.model_copy(update={"kafka": local})
        cluster = stack.enter_context(Cluster(Clients(local)))
        for topic in filter(None, (settings.input_topic, settings.join.topic)):
            ensure_topic(cluster, settings, topic)
        daemon = Daemon(settings)

        def feed_once_ready() -> None:
            try:
                while not (readiness(daemon.monitor.view()).ready or stop.wait(0.2)):
                    pass
                feed_demo(cluster, settings, duration, stop)
            except StreamLogitError as error:
                log.error("%s", error)
            stop.set()

        threading.Thread(target=feed_once_ready, name="demo feed", daemon=True).start()
        daemon.run(stop)


def feed_demo(
    cluster: Cluster, settings: Settings, duration: float | None, stop: threading.Event
) -> None:
    """Send the demo's stream to Kafka, for `duration` seconds or until `stop` is set."""
    with ExitStack() as stack:
        records = stack.enter_context(sending(cluster, settings, settings.input_topic))
        if settings.join.topic:
            labels = stack.enter_context(sending(cluster, settings, settings.join.topic))
        pace = Pace(RATE)
        for step in _stream(settings, duration, stop):
            pace.wait(1)
            records.send(step.record)
            for label in step.labels:
                labels.send(label)


def _stream(settings: Settings, duration: float | None, stop: threading.Event) -> Iterator[Step]:
    if settings.join.topic:
        log.info(
            "Sending %d impressions a second to %s, and their clicks to %s. Some clicks are late, "
            "come twice or have no impression. What is clicked changes after %d s.",
            *(RATE, settings.input_topic, settings.join.topic, CONCEPT_SECONDS),
        )
        steps = impressions_and_clicks()
    else:
        log.info("Sending %d records a second. Their pattern changes every 30 s.", RATE)
        steps = map(Step, demo_records())
    steps = takewhile(lambda _: not stop.is_set(), steps)
    return islice(steps, None if duration is None else round(duration * RATE))


def _run_without_kafka(
    settings: Settings, cause: str, duration: float | None, stop: threading.Event
) -> None:
    settings = settings.model_copy(
        update={"model": settings.model.model_copy(update={"shards": 1})}
    )
    clock = Clock()
    pipeline = Pipeline(settings.of_model(MAIN), clock=clock)
    challengers = Challengers(pipeline, settings, clock)
    challengers.start()
    monitor = Monitor(settings, pipeline.serving)
    pipeline.serving.before_serving(ModelFile(settings, monitor).write)
    records = MemoryPartitions()
    labels = MemoryPartitions()
    instead = "The demo is running the same pipeline on a stream inside this process."
    monitor.show_notice("demo", f"{cause} {instead}")
    monitor.note_membership(has_joined=True)
    joined = LabelInput(labels) if settings.join.topic else None
    intake = Intake(settings, records, pipeline.role, clock, joined, monitor.flooded)
    checkpointer = Checkpointer(
        intake, pipeline, MemoryStore(1), monitor, clock, challengers=challengers
    )
    loop = Loop(intake, pipeline, monitor, clock, checkpointer, challengers=challengers)
    with dashboard(monitor) as web:
        log.info("Dashboard: %s  Metrics: %smetrics", web.url, web.url)
        stream = _stream(settings, duration, stop)
        for turn in count():
            began = clock.monotonic()
            if not (steps := list(islice(stream, RATE // _TURNS_A_SECOND))):
                break
            records.send([step.record for step in steps])
            if due := [label for step in steps for label in step.labels]:
                labels.send(due)
            while loop.turn() and clock.monotonic() < began + 1 / _TURNS_A_SECOND:
                pass
            if turn % _TURNS_A_SECOND == 0:
                monitor.tick()
            clock.sleep(max(0, began + 1 / _TURNS_A_SECOND - clock.monotonic()))
