"""Latency, idling, restarts, memory, failover, serving, scoring, files and frames."""

import itertools
import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil

from benchmarks import harness
from benchmarks.harness import Usage, compact, daemon_on, payloads, preloaded, run_daemon, spread
from benchmarks.scoring import score_latency
from stream_logit import OnlineLogit
from tests.support import streams
from tests.support.browser import opened
from tests.support.processes import COMMAND, Running

DENSE = 10_000_000


def _note_when_learned(path):
    from stream_logit.observe.monitor import Monitor

    record, notes = Monitor.record, Path(path).open("w", buffering=1)  # noqa: SIM115

    def noted(self, outcome):
        print(time.time(), len(outcome.labels), file=notes)
        record(self, outcome)

    Monitor.record = noted


def latency(kafka, repeats):
    """From before `produce` until learned, at 1,000 click records a second for 40 seconds."""
    values, topic, sent = list(map(compact, payloads("click")[:40_000])), kafka.create(), []
    settings = {
        "kafka.bootstrap_servers": kafka.address,
        "kafka.topic": topic,
        "records.label": "_label",
    }
    with (
        tempfile.NamedTemporaryFile() as notes,
        Running(settings, prepare=partial(_note_when_learned, notes.name)) as daemon,
    ):
        daemon.until_state("learning")
        producer = kafka.producer(enable_idempotence=False, linger_ms=5)
        producer.list_topics(topic)
        started = time.time()
        for n, value in enumerate(values):
            time.sleep(max(0, started + n / 1000 - time.time()))
            sent.append(time.time())
            producer.produce(topic, value)
        producer.flush()
        daemon.until_published(len(values))
        times, counts = np.loadtxt(notes.name).T
        learned = np.repeat(times, counts.astype(int))[-len(sent) :]  # the warm-up's come first
        middle, tail = np.percentile(learned - sent, [50, 99]) * 1000
        print(f"At 1,000 a second: learned within {middle:.0f} ms (median), {tail:.0f} ms (99%)")
        before = (usage := Usage(daemon.process.pid)).cpu_seconds()
        time.sleep(30)
        print(f"Idle: {(usage.cpu_seconds() - before) / 30:.1%} of a core")


def full_model(kafka, repeats, count=50_000_000):
    """Every record has a category never seen before."""
    topic, name = f"ever-new-{count}", {"name": f"full{time.time_ns()}"}
    lines = (
        b"".join(
            b'{"_label":%d,"x":%d,"id":"u%d"}\n' % (n % 3 == 0, n % 7, n)
            for n in range(at, at + 10_000)
        )
        for at in range(0, count, 10_000)
    )
    harness.load_lines(kafka, topic, lines)
    with daemon_on(kafka, topic, name) as daemon:
        daemon.until_logged("starting a new model")
        process, started, resident = (
            psutil.Process(daemon.process.pid),
            time.monotonic(),
            [[] for _ in range(5)],
        )
        while (done := daemon.metric("records_total")) < count:
            resident[int(5 * done / count)].append(process.memory_info().rss / 1e6)
            time.sleep(0.5)
        daemon.until_published(count)
        seconds, usage = daemon.metric("checkpoint_seconds_total"), Usage(process.pid)
        usage.cpu_seconds()
        print(
            f"{count:,} new categories: MB by fifths",
            *(f"{max(each):.0f}" for each in resident),
            f"peak {usage.megabytes:.0f}",
        )
        print(
            f"Checkpoints of {daemon.metric('features'):,.0f} features: "
            f"{seconds / (time.monotonic() - started):.1%} of the time"
        )
        daemon.stop()
    restarts = []
    for _ in range(repeats):
        kafka.send(topic, [b'{"_label":1}'])
        started = time.monotonic()
        with daemon_on(kafka, topic, name) as daemon:
            daemon.until_metric("records_total", 1)
            restarts.append(time.monotonic() - started)
            daemon.stop()
    print(f"Restart with that model: learning after {spread(restarts, '.1f')} s")
    kafka.delete(topic)


def failover(kafka, repeats):
    for ending in (signal.SIGTERM, signal.SIGKILL):
        times = []
        for _ in range(repeats):
            topic = kafka.filled([{"_label": n % 2, "x": n} for n in range(1000)])
            with daemon_on(kafka, topic, {"name": topic}) as owner:
                owner.until_metric("records_total", 1000)
                with daemon_on(kafka, topic, {"name": topic}) as standby:
                    standby.until_state("standby")
                    started = time.monotonic()
                    owner.process.send_signal(ending)
                    owner.process.wait()
                    kafka.send(topic, [{"_label": 1}])
                    standby.until_metric("records_total", 1)
                    times.append(time.monotonic() - started)
        print(f"A standby is learning {spread(times, '.1f')} s after {ending.name}")


@contextmanager
def _repeating(act, every):
    done = threading.Event()

    def repeat():
        while not done.wait(every):
            act()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def page(kafka, repeats):
    """The share of the daemon's CPU that goes to HTTP, and throughput with and without a page."""
    topic, rates, shares = preloaded(kafka, "dense", DENSE), {False: [], True: []}, []

    @contextmanager
    def watched(daemon):
        with opened(daemon.url) as open_page, _repeating(partial(daemon.get, "/metrics"), 1):
            open_page.wait_for_selector("#loss-chart .scatterlayer")
            yield

    @contextmanager
    def unwatched(daemon):
        yield

    for _, is_watched in itertools.product(range(repeats), (False, True)):
        with daemon_on(kafka, topic) as daemon:
            daemon.until_logged("starting a new model")
            with (watched if is_watched else unwatched)(daemon):
                usage = Usage(daemon.process.pid)
                first = daemon.metric("records_total"), time.monotonic(), usage.cpu_seconds()
                time.sleep(6)
                last = daemon.metric("records_total"), time.monotonic(), usage.cpu_seconds()
        assert last[0] < DENSE, "the topic is too short for this machine"
        records, seconds, cpu = np.subtract(last, first)
        rates[is_watched].append((records / seconds, records / cpu))
    shares = 1 - np.divide(rates[True], rates[False])
    print(
        f"A page and a scrape each second cost {spread(shares[:, 0], '.1%')} of records a second,"
    )
    print(f"and {spread(shares[:, 1], '.1%')} of records a CPU-second")


def predict(kafka, repeats):
    """One client, a hundred requests a second, while the daemon learns at full speed."""
    for kind, count in (("dense", DENSE), ("click", 4_000_000)):
        body, times = compact(payloads(kind)[0]), []

        def ask(daemon, body=body, times=times):
            started = time.perf_counter()
            if daemon.http.post(f"{daemon.url}/predict", body).ok:
                times.append(1000 * (time.perf_counter() - started))

        def asking(daemon, ask=ask):
            daemon.get("/healthz")
            return _repeating(partial(ask, daemon), 0.01)

        run_daemon(
            kafka, preloaded(kafka, kind, count), count, {"publish.every_seconds": 5}, asking
        )
        middle, tail = np.percentile(times, [50, 99])
        print(f"/predict, {kind}: {middle:.1f} ms (median), {tail:.1f} ms (99%) of {len(times):,}")


def scaling(kafka, repeats):
    with tempfile.TemporaryDirectory() as folder:
        header, body = (
            streams.write_csv(file := Path(folder, "a.csv"), streams.mixed(100_000))
            .read_bytes()
            .split(b"\n", 1)
        )
        for copies in (2, 20):
            with file.open("wb") as output:
                output.writelines([header, b"\n", *[body] * copies])
            started = time.monotonic()
            process = subprocess.Popen(
                [*COMMAND, "evaluate", file, "--json"], stdout=subprocess.DEVNULL
            )
            usage = Usage(process.pid)
            while not os.waitpid(process.pid, os.WNOHANG)[0]:
                usage.cpu_seconds()
                time.sleep(0.05)
            print(
                f"evaluate, {copies * 100_000:,} rows: "
                f"{time.monotonic() - started:.1f} s, {usage.megabytes:.0f} MB"
            )


def frames(kafka, repeats):
    """A million rows of ten numbers."""
    draw, names = np.random.default_rng(0), [f"x{n}" for n in range(10)]
    x = draw.normal(size=(1_000_000, 10))
    y = (x @ draw.normal(size=10) > draw.logistic(size=len(x))).astype(int)
    columns = dict(zip(names, x.T, strict=True), label=y)
    given = {
        "learn_arrays": (x, y),
        "pandas": [pd.DataFrame(columns)],
        "Polars": [pl.DataFrame(columns)],
    }
    OnlineLogit().learn_arrays(x[:2000], y[:2000])
    rates = {name: [] for name in given}
    for _, name in itertools.product(range(repeats), given):
        learn, started = getattr(OnlineLogit(), name, None) or OnlineLogit().learn, time.monotonic()
        learn(*given[name])
        rates[name].append(len(x) / (time.monotonic() - started))
    for name, own in rates.items():
        ratios = np.divide(own, rates["learn_arrays"])
        print(f"{name}: {spread(own)} rows a second, {spread(ratios, '.2f')} × learn_arrays")


def tree_size(kafka, repeats):
    for kind in ("dense", "click"):
        learner = OnlineLogit({"records.label": "_label", "model.trees": True})
        learner.learn(payloads(kind)[:60_000])
        model = learner.model()
        bare = model.model_copy(update={"trees": [], "tree_inputs": []})
        print(f"Trees add {len(model.to_json()) - len(bare.to_json()):,} bytes to a {kind} model")


def main():
    listed = latency, score_latency, full_model, failover, page, predict, scaling, frames, tree_size
    parts = {part.__name__: part for part in listed}
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with harness.kafka_for(arguments) as kafka:
        for name in arguments.only:
            parts[name](kafka, arguments.repeats)


if __name__ == "__main__":
    main()
