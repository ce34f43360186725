"""What a full model writes on a slow stream with default settings, and what waiting costs in loss.

The daemon's loop runs on a fake clock, and its own writers make the messages that are counted.
"""

import argparse

from benchmarks import harness
from tests.support import slow_streams, streams
from tests.support.slow_streams import TICK, CountingStore

FEATURES = 262_144
LEARNED = 400_000
HOURS = {1: 6, 1000: 1}  # by the records in ten seconds
STREAMS = {"steady": streams.clicks, "drifting": slow_streams.drifting_clicks}


def measure(state, a_tick, kind):
    """A start has credit for some versions, so the first quarter of an hour is not counted."""
    ticks = HOURS[a_tick] * 3600 // TICK
    before = streams.clicks(a_tick * 900 // TICK, seed=2)
    records = STREAMS[kind](ticks * a_tick, seed=1)
    rig = slow_streams.serving(state, FEATURES, store=CountingStore)
    slow_streams.play(rig, before, a_tick)
    start = rig.checkpointer.state()
    rig.monitor.outcomes.clear()
    rig.store.written.clear()
    rig.store.versions = 0
    loss = slow_streams.play(rig, records, a_tick)
    eager = slow_streams.play_with_a_version_each_tick(start, FEATURES, records, a_tick)
    days = HOURS[a_tick] / 24
    sizes = [rig.store.written[topic] for topic in ("weights", "state", "history")]
    sizes += [sum(sizes), sum(len(slow_streams.compact(record)) for record in records)]
    gigabytes = (f"{size / days / 1e9:.2f}" for size in sizes)
    versions = f"{rig.store.versions / HOURS[a_tick]:.0f}"
    return f"{a_tick / TICK:g}", kind, versions, *gigabytes, f"{loss / eager:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", choices=HOURS, default=list(HOURS))
    arguments = parser.parse_args()
    state = slow_streams.trained_state(FEATURES, LEARNED)
    rows = [measure(state, a_tick, kind) for a_tick in arguments.records for kind in STREAMS]
    header = ["records a second", "stream", "versions an hour", "GB a day: weights", "state"]
    print(harness.table([*header, "history", "all", "input", "loss ratio"], rows))


if __name__ == "__main__":
    main()
