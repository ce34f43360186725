"""The peak memory of a daemon with two million features, as it learns, rolls back and restarts."""

import json
import time

import numpy as np

from benchmarks import harness
from benchmarks.going_back import command
from benchmarks.harness import Usage, daemon_on

FIELDS = 20
VALUES = 100_000  # of each field
RECORDS = 2_000_000
_AT_A_TIME = 10_000


def lines():
    """Each value comes about twenty times, so all are published."""
    draw = np.random.default_rng(0)
    layout = b'{"_label":%d' + b"".join(b',"C%d":"v%%05x"' % n for n in range(FIELDS)) + b"}\n"
    for _ in range(RECORDS // _AT_A_TIME):
        values = draw.integers(VALUES, size=(_AT_A_TIME, FIELDS))
        labels = draw.random(_AT_A_TIME) < 0.2 + 0.4 * (values[:, 0] % 2)
        yield b"".join(layout % tuple(row) for row in np.column_stack([labels, values]).tolist())


def peak(daemon):
    usage = Usage(daemon.process.pid)
    usage.cpu_seconds()
    return f"{usage.megabytes:,.0f}"


def main():
    arguments = harness.parser(__doc__).parse_args()
    with harness.kafka_for(arguments) as kafka:
        topic = harness.load_lines(kafka, "two-million-features", lines())
        place = {"kafka.bootstrap_servers": kafka.address, "name": f"large{time.time_ns()}"}
        # Every version is kept, so that there is a full one to go back to.
        settings = place | {"model.max_features": FIELDS * VALUES, "history.every_seconds": 0.001}
        with daemon_on(kafka, topic, settings) as daemon:
            daemon.until(lambda: daemon.metric("published_records") == RECORDS, 600, 1)
            learning = peak(daemon)
            kept = json.loads(command(place, "versions", "--json"))[-2]
            version = daemon.metric("published_version")
            command(place, "rollback", "--yes", "--to", kept["version"])
            daemon.until_metric("published_version", version + 1).until_state("learning")
            rolling_back = peak(daemon)
            daemon.stop()
        with daemon_on(kafka, topic, settings) as daemon:
            daemon.until_state("learning")
            restarting = peak(daemon)
    header = ["features", "peak MB, learning", "then a rollback", "after a restart"]
    print(harness.table(header, [(f"{kept['features']:,}", learning, rolling_back, restarting)]))


if __name__ == "__main__":
    main()
