"""The share of the daemon's CPU that one part takes, timed inside it.

Two runs, with the part and without, would differ by more than that through noise alone.
"""

import sys
import time
from functools import wraps
from pkgutil import resolve_name

import numpy as np

from benchmarks import harness

PARTS = {
    "field health": [
        "stream_logit.evaluation.health.watch:FieldWatch.watch",
        "stream_logit.evaluation.runs:RunTracker.track",
    ],
    "slices": [
        f"stream_logit.evaluation.slices.tracker:SliceTracker.{name}" for name in ("track", "save")
    ],
    "history": ["stream_logit.kafka.store.history_log:HistoryLog.write"],
}


def report(kafka, counts, folder, repeats):
    """`counts` are records by kind of payload."""
    file, rows = folder / "seconds", []
    for kind, count in counts.items():
        topic, shares = harness.preloaded(kafka, kind, count), []
        for _ in range(repeats):
            command = (sys.executable, "-m", __spec__.name, file)
            run = harness.run_daemon(kafka, topic, count, command=command)
            shares.append(100 * np.fromfile(file) / run.cpu_seconds)
        rows.append([kind, *(harness.spread(each, ".1f") for each in np.transpose(shares))])
    print(harness.table(["% of the daemon's CPU", *PARTS], rows), flush=True)


def timed(function, seconds):
    @wraps(function)
    def wrapper(*arguments, **named):
        started = time.thread_time()
        try:
            return function(*arguments, **named)
        finally:
            seconds[0] += time.thread_time() - started

    return wrapper


def main():
    from stream_logit.cli.main import main as stream_logit
    from stream_logit.daemon import service

    seconds, warm_up = (
        np.memmap(sys.argv.pop(1), np.float64, "w+", shape=len(PARTS)),
        service.warm_up,
    )

    def then_time(settings):
        warm_up(settings)
        for number, places in enumerate(PARTS.values()):
            for holder, name in (place.rsplit(".", 1) for place in places):
                holder = resolve_name(holder)
                setattr(holder, name, timed(getattr(holder, name), np.asarray(seconds)[number:]))

    service.warm_up = then_time
    stream_logit()


if __name__ == "__main__":
    main()
