"""Commands that keep running: run, score, demo and broker."""

import ctypes
import gc
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from stream_logit.cli import options as o
from stream_logit.model.published import Model
from stream_logit.settings.schema import Settings

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_SCORE_SETTINGS = {"http.address": "127.0.0.1:9465"}  # beside a daemon on the same machine
_DEMO_SETTINGS = {
    "kafka.topic": "customers",
    "name": "churn",
    "records.label": "churned",
    "publish.every_seconds": 3,
    "metrics.window": 1000,
    "metrics.slices": ["plan", "region"],
    "challengers.no_usage.records.ignore": ["usage"],
    "log.every_seconds": 5,
}
_LATE_LABELS_SETTINGS = {
    "metrics.window": 1000,
    "log.every_seconds": 5,
    "kafka.topic": "impressions",
    "name": "ads",
    "records.time": "time",
    "join.topic": "clicks",
    "join.id": "impression_id",
    "join.window": "4s",
    "join.grace": "1s",
    "publish.every_seconds": 1,
}


def _stop_on_signals() -> threading.Event:
    """Return an event that SIGTERM or SIGINT sets.

    A second signal ends the process at once, which loses nothing.
    """
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            os._exit(0)
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop


def _tune_interpreter() -> None:
    sys.setswitchinterval(0.001)  # a request waits this long for each turn while Python is busy
    gc.freeze()  # collections then pass over the many objects that imports made
    # glibc would give each batch's buffers back and fault them in anew, yet hoard a model's copies.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 9 << 20)  # above a full reply to a fetch
        mallopt(_M_TRIM_THRESHOLD, 24 << 20)
        mallopt(_M_ARENA_MAX, 1)  # or each thread keeps what it once needed for a checkpoint


@o.takes_settings(*o.OF_A_MODEL, "floor")
def run(
    settings: Settings,
    warm_start: o.WarmStart = None,
) -> None:
    """Learn from a topic, publish the weights, and serve metrics and the dashboard."""
    stop = _stop_on_signals()
    start = Model.load(warm_start) if warm_start else None
    from stream_logit.daemon.service import Daemon

    _tune_interpreter()
    Daemon(settings, start).run(stop)


@o.takes_settings("servers", "name", defaults=_SCORE_SETTINGS)
def score(
    settings: Settings,
    input_topic: Annotated[str, typer.Option(metavar="TOPIC", help="The records to score.")],
    output_topic: Annotated[str, typer.Option(metavar="TOPIC", help="For their probabilities.")],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Copy to the result; repeatable.")
    ] = None,
) -> None:
    """Write the probability of each record of a topic to another, with the published model."""
    stop = _stop_on_signals()
    from stream_logit.scoring.job import Job
    from stream_logit.scoring.service import ScoringService

    _tune_interpreter()
    ScoringService(Job(settings, input_topic, output_topic, tuple(keep or ()))).run(stop)


def demo(
    config: o.Config = None,
    assignments: o.Assignments = None,
    duration: Annotated[
        float | None, typer.Option(min=0, max=1e9, metavar="SECONDS", help="Stop after this long.")
    ] = None,
    feed_only: Annotated[
        bool, typer.Option("--feed-only", help="Only send the stream, to kafka.bootstrap_servers.")
    ] = False,
    late_labels: Annotated[
        bool, typer.Option("--late-labels", help="Impressions, and their clicks on another topic.")
    ] = False,
) -> None:
    """Start a local Kafka, a drifting stream and the daemon."""
    stop = _stop_on_signals()
    defaults = _LATE_LABELS_SETTINGS if late_labels else _DEMO_SETTINGS
    settings = o.settings_from(config, assignments, defaults=defaults)
    from stream_logit.demo.show import feed_demo, run_demo

    _tune_interpreter()
    if feed_only:
        with o.connect(settings) as cluster:
            feed_demo(cluster, settings, duration, stop)
    else:
        run_demo(settings, duration, stop)


def compile_() -> None:
    """Compile the learner now, as when building an image, so that no start waits for it."""
    from stream_logit.daemon.warm_up import compile_all

    compile_all()
    print("Compiled.")


@o.takes_settings()
def broker(
    settings: Settings,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1.")] = 9092,
    data_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the topics here. Default: discard them."),
    ] = None,
) -> None:
    """Run one Apache Kafka node on loopback, in the foreground."""
    from stream_logit.demo.broker import LocalBroker

    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="stream-logit-")
        kafka = stack.enter_context(
            LocalBroker(data_dir or Path(stack.enter_context(scratch)), port)
        )
        stop = _stop_on_signals()
        print(f"Kafka is ready at {kafka.address}", flush=True)
        while not stop.is_set():
            if not kafka.running:
                raise kafka.failure("stopped")
            time.sleep(0.2)
        kafka.stop(grace_seconds=8 if data_dir else 0)
