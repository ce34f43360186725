"""What the benchmarks share: a broker, loaded topics, and a watch on a contender's processes."""

import argparse
import itertools
import os
import platform
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.payloads import compact, payloads
from stream_logit.demo.broker import LocalBroker
from tests.support.kafka import Kafka
from tests.support.processes import COMMAND, Running

_RECORDS_A_MILLISECOND = 20


class Run(NamedTuple):
    records: int
    seconds: float
    cpu_seconds: float
    megabytes: float
    start_seconds: float


class Usage:
    """Of a process and all its children."""

    def __init__(self, pid):
        self._root, self._cpu, self.megabytes = psutil.Process(pid), {}, 0.0

    def cpu_seconds(self):
        resident = 0
        with suppress(psutil.Error, StopIteration):
            for process in [self._root, *self._root.children(recursive=True)]:
                times = process.cpu_times()
                self._cpu[process.pid] = times.user + times.system
                status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                resident += next(int(line.split()[1]) for line in status if "VmHWM" in line)
        self.megabytes = max(self.megabytes, resident * 1024 / 1e6)
        return sum(self._cpu.values())


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--bootstrap-servers", help="a running Kafka; default: start one")
    made.add_argument("--repeats", type=int, default=3)
    return made


@contextmanager
def kafka_for(arguments):
    cpu = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line]
    print(f"{len(cpu)} cores of {cpu[0].split(': ')[1]}, Python {platform.python_version()}\n")
    if arguments.bootstrap_servers:
        yield Kafka(arguments.bootstrap_servers)
        return
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        yield Kafka(broker.address)


def load_lines(kafka, topic, chunks, partitions=1, producer=()):
    """Keeps a topic of that name from an earlier run. Partitions get equal shares, in turn."""
    if kafka.partitions(topic):
        return topic
    kafka.create(topic, partitions)
    options = [
        part for each in ("linger.ms=50", "batch.size=256000", *producer) for part in ("-X", each)
    ]
    command = ["kcat", "-P", "-b", kafka.address, "-t", topic, *options]
    senders = [
        subprocess.Popen([*command, f"-p{p}"], stdin=subprocess.PIPE) for p in range(partitions)
    ]
    for sender, chunk in zip(itertools.cycle(senders), chunks):
        sender.stdin.write(chunk)
    for sender in senders:
        sender.communicate()
        assert sender.returncode == 0
    return topic


def preloaded(kafka, kind, count, partitions=1, producer=()):
    def chunks():
        lines = itertools.cycle(compact(record) + b"\n" for record in payloads(kind))
        for first in range(0, count, 10_000):
            yield b"".join(itertools.islice(lines, min(10_000, count - first)))

    topic = "-".join([kind, str(count), str(partitions), *producer]).replace("=", "-")
    return load_lines(kafka, topic, chunks(), partitions, producer)


def produced(kafka, name, values, count, partitions=1):
    """As a producer of keyed records fills a topic: times rise, and partitions come by chance.

    `values` is called only if no earlier run has left the topic, and its result is repeated.
    """
    if kafka.partitions(topic := f"{name}-{count}-{partitions}-timed"):
        return topic
    kafka.create(topic, partitions)
    producer, draw = kafka.producer(linger_ms=50, batch_size=256_000), random.Random(0)
    first = time.time_ns() // 10**6 - count // _RECORDS_A_MILLISECOND
    try:
        for n, value in enumerate(itertools.islice(itertools.cycle(values()), count)):
            while n % 1000 == 0 and len(producer) > 50_000:
                producer.poll(0.01)
            at = first + n // _RECORDS_A_MILLISECOND
            producer.produce(topic, value, partition=int(draw.random() * partitions), timestamp=at)
        assert producer.flush(120) == 0
    except BaseException:
        kafka.delete(topic)  # the next run would wait for ever for the rest
        raise
    return topic


def daemon_on(kafka, topic, settings=None, command=COMMAND):
    basics = {"kafka.bootstrap_servers": kafka.address, "kafka.topic": topic}
    basics |= {"name": f"bench{time.time_ns()}", "records.label": "_label"}
    return Running(basics | (settings or {}), command=(*command, "run"))


def run_daemon(
    kafka, topic, count, settings=None, meanwhile=None, outcome="learned", command=COMMAND
):
    """From its first record until it has stopped, so with its last checkpoint.

    Its metrics are read once a second, and more often near the end.
    """
    launched = time.monotonic()
    with daemon_on(kafka, topic, settings, command) as daemon:
        usage = Usage(daemon.process.pid)
        daemon.until_logged("starting a new model")
        started, cpu_before = time.monotonic(), usage.cpu_seconds()
        with meanwhile(daemon) if meanwhile else nullcontext():
            while (done := daemon.metric("records_total")) < count:
                elapsed = time.monotonic() - started
                time.sleep(min(1, max(0.05, (count - done) * elapsed / max(done, 1) * 0.8)))
            seconds = time.monotonic() - started
        assert daemon.metric("records_total", outcome=outcome) == count, daemon.log
        daemon.process.terminate()
        while psutil.Process(daemon.process.pid).status() != psutil.STATUS_ZOMBIE:
            usage.cpu_seconds()
            time.sleep(0.02)
        cpu = usage.cpu_seconds() - cpu_before
        assert daemon.exit_code() == 0
    return Run(count, seconds, cpu, usage.megabytes, started - launched)


def run_command(count, command, start_up):
    """Less what `start_up` takes: the same command on a few records."""

    def cost(words):
        started = time.monotonic()
        process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
        usage = Usage(process.pid)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            usage.cpu_seconds()
            time.sleep(0.02)
        process.returncode = ended[1]
        assert process.returncode == 0, words
        return time.monotonic() - started, ended[2].ru_utime + ended[2].ru_stime, usage.megabytes

    idle_seconds, idle_cpu, _ = min(cost(start_up), cost(start_up))  # the first may compile
    seconds, cpu, megabytes = cost(command)
    return Run(count, seconds - idle_seconds, cpu - idle_cpu, megabytes, idle_seconds)


def spread(values, layout=",.0f"):
    """The median, then the least and the most."""
    values = sorted(values)
    return f"{statistics.median(values):{layout}} ({values[0]:{layout}}–{values[-1]:{layout}})"


def table(header, rows):
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
