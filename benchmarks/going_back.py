"""With a full model: the size of the history once Kafka has compacted it, and a rollback's time."""

import itertools
import json
import subprocess
import time

from benchmarks import harness
from benchmarks.harness import compact, daemon_on, payloads, spread
from tests.support.processes import COMMAND, flags
from tests.support.waiting import wait_for

RECORDS, VERSIONS = 600_000, 30


def command(settings, *words):
    return subprocess.run(
        [*COMMAND, *map(str, words), *flags(settings)], capture_output=True, check=True
    ).stdout


def held_bytes(kafka, topic):
    """Of all that a reader still gets."""
    sizes = subprocess.check_output(
        ["kcat", "-Cqe", "-b", kafka.address, "-t", topic, "-f", "%S\n"]
    )
    return sum(max(0, int(size)) for size in sizes.split())


def ever_new(first=0):
    clicks = payloads("click")
    return (
        compact(clicks[n % len(clicks)] | {"C1": f"u{n // 2:x}"}) for n in itertools.count(first)
    )


def full_model(kafka, shards):
    return harness.produced(kafka, "ever-new", ever_new, RECORDS, shards)


def measure(kafka, shards, repeats):
    name, topic = f"back{time.time_ns()}", full_model(kafka, shards)
    kafka.create(
        f"{name}.history",
        2,
        cleanup_policy="compact",
        segment_bytes=50 << 20,
        min_cleanable_dirty_ratio=0,
    )
    place = {"kafka.bootstrap_servers": kafka.address, "name": name}
    settings = place | {"model.shards": shards, "history.every_seconds": 0.001}
    with daemon_on(kafka, topic, settings | {"publish.every_seconds": 1}) as daemon:
        daemon.until(lambda: daemon.metric("published_records") == RECORDS, 600, 1)
        for count in range(RECORDS + 1, RECORDS + VERSIONS):
            kafka.send(topic, payloads("click")[:1])
            daemon.until_metric("published_records", count)
        daemon.stop()
    kept = json.loads(command(place, "versions", "--json"))
    listed = sum(each["bytes"] for each in kept)
    wait_for(lambda: held_bytes(kafka, f"{name}.history") < listed + 60e6, 300, every=5)
    held, seconds = held_bytes(kafka, f"{name}.history"), []
    with daemon_on(kafka, topic, settings) as one, daemon_on(kafka, topic, settings) as other:
        for each in (one, other):
            each.until(lambda e=each: e.get("/readyz").ok and e.metric("published_version"))
        for _ in range(repeats):
            started = time.monotonic()
            version = int(
                command(place, "rollback", "--yes", "--to", kept[-2]["version"]).split()[-1][:-1]
            )
            for each in (one, other):
                each.until_metric("published_version", version)
            seconds.append(time.monotonic() - started)
    kafka.delete(topic)
    sizes = (f"{kept[-1]['features']:,}", len(kept), f"{listed / 1e6:.0f}", f"{held / 1e6:.0f}")
    return shards, *sizes, spread(seconds, ".1f")


def main():
    arguments = harness.parser(__doc__).parse_args()
    with harness.kafka_for(arguments) as kafka:
        rows = [measure(kafka, shards, arguments.repeats) for shards in (1, 4)]
    header = ["shards", "features", "versions", "their MB", "MB in the topic", "rollback, s"]
    print(harness.table(header, rows))


if __name__ == "__main__":
    main()
