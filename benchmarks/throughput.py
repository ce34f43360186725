"""Records a second from Kafka: this daemon, Vowpal Wabbit, River, and kcat alone."""

import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import fastavro
import psutil

from benchmarks import harness
from benchmarks.harness import Run, Usage, compact, payloads, preloaded, run_daemon, spread

PEERS = (sys.executable, str(Path(__file__).with_name("peers.py")))
VW, RIVER = "kcat into Vowpal Wabbit", "confluent-kafka with River"
RIVER_SHARE = 25  # it reads this part of the topic, or a run would take minutes
# With a full queue, librdkafka stops fetching for a second.
KCAT_OPTIONS = ("fetch.message.max.bytes=4194304", "queued.min.messages=1000000")
KCAT_OPTIONS += ("queued.max.messages.kbytes=131072",)


def run_peers(count, command=None, source=None):
    """`source` is piped into `command`, or to nowhere."""
    launched, processes = time.monotonic(), []
    if command:
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert processes[0].stdout.readline() == b"ready\n"
    usages = [Usage(process.pid) for process in processes]
    started, before = time.monotonic(), sum(usage.cpu_seconds() for usage in usages)
    if source:
        sink = processes[0].stdin if command else subprocess.DEVNULL
        processes.append(subprocess.Popen(source, stdout=sink))
        usages.append(Usage(processes[-1].pid))
    if command:
        processes[0].stdin.close()
    while any(psutil.Process(each.pid).status() != psutil.STATUS_ZOMBIE for each in processes):
        time.sleep(0.05)
        sum(usage.cpu_seconds() for usage in usages)
    seconds, cpu = time.monotonic() - started, sum(usage.cpu_seconds() for usage in usages) - before
    assert not any(process.wait() for process in processes)
    return Run(count, seconds, cpu, sum(usage.megabytes for usage in usages), started - launched)


def avro_schema(kind):
    types = {int: "long", float: "double", str: "string"}
    fields = [{"name": key, "type": types[type(value)]} for key, value in payloads(kind)[0].items()]
    return {"type": "record", "name": "Event", "fields": fields}


def avro_topic(kafka, kind, count):
    def values():
        schema = fastavro.parse_schema(avro_schema(kind))
        for record in payloads(kind):
            fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
            yield b"\0\0\0\0\1" + body.getvalue()

    if not kafka.partitions(topic := f"{kind}-{count}-avro"):
        kafka.send(kafka.create(topic), islice(cycle(values()), count), linger_ms=50)
    return topic


def contenders(kafka, kind, count, folder):
    topic = preloaded(kafka, kind, count)

    def daemon(settings=None, size=count, producer=()):
        return run_daemon(kafka, preloaded(kafka, kind, size, producer=producer), size, settings)

    def kcat():
        options = [part for option in KCAT_OPTIONS for part in ("-X", option)]
        return ["kcat", "-Cq", "-b", kafka.address, "-t", topic, f"-c{count}", *options]

    def vowpal_wabbit(*options):
        return run_peers(count, [*PEERS, "vowpal_wabbit", str(count), *options], kcat())

    def river(size=count // RIVER_SHARE):
        return run_peers(size, [*PEERS, "river", kafka.address, topic, str(size)])

    schema = folder / f"{kind}.avsc"
    schema.write_text(json.dumps(avro_schema(kind)))
    avro = {"records.format": "avro", "records.schema_file": str(schema)}
    return {
        # First, which also brings the topic into the page cache for the others.
        "kcat to nowhere": lambda: run_peers(count, None, kcat()),
        "stream-logit, floor 0.01": partial(daemon, {"model.alpha_floor": 0.01}),
        "stream-logit, auto": daemon,
        VW: vowpal_wabbit,
        f"{VW}, plain SGD": partial(vowpal_wabbit, "--sgd"),
        RIVER: river,
        "auto, zstd": partial(daemon, producer=("compression.type=zstd",)),
        "auto, batches of ten": partial(daemon, None, count // 4, ("batch.num.messages=10",)),
        "auto, Avro": lambda: run_daemon(
            kafka, avro_topic(kafka, kind, count // 10), count // 10, avro
        ),
    }


def report(kind, runs):
    def per_cpu(name):
        return statistics.median(run.records / run.cpu_seconds for run in runs[name])

    best_vw = max((per_cpu(name) for name in runs if name.startswith(VW)), default=float("nan"))
    river = per_cpu(RIVER) if RIVER in runs else float("nan")
    rows = [
        (
            name,
            spread(run.records / run.seconds / 1000 for run in each),
            spread(run.records / run.cpu_seconds / 1000 for run in each),
            f"{per_cpu(name) / best_vw:.2f}",
            f"{per_cpu(name) / river:.1f}",
            f"{statistics.median(run.megabytes for run in each):.0f}",
            f"{statistics.median(run.start_seconds for run in each):.1f}",
        )
        for name, each in runs.items()
    ]
    header = [kind, "k/s", "k/CPU-s", "× best VW", "× River", "peak MB", "start-up s"]
    print(harness.table(header, rows), flush=True)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--dense", type=int, default=10_000_000, help="records; 0 leaves it out")
    parser.add_argument("--click", type=int, default=4_000_000)
    parser.add_argument("--only", nargs="+", default=[""], help="contenders, by part of the name")
    arguments = parser.parse_args()
    with harness.kafka_for(arguments) as kafka, tempfile.TemporaryDirectory() as folder:
        for kind in ("dense", "click"):
            if count := getattr(arguments, kind):
                runs, field = defaultdict(list), contenders(kafka, kind, count, Path(folder))
                for _ in range(arguments.repeats):
                    for name, run in field.items():
                        if any(part in name for part in arguments.only):
                            runs[name].append(run())
                            print(f"{kind}, {name}: {runs[name][-1]}", file=sys.stderr)
                size = statistics.mean(len(compact(record)) for record in payloads(kind)[:1000])
                report(f"{kind}, {size:.0f} B", runs)


if __name__ == "__main__":
    main()
