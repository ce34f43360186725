"""What a full model writes at 100 records a second, and what `publish.min_weight` costs."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import gmean

from benchmarks import harness
from benchmarks.going_back import RECORDS, ever_new, full_model
from stream_logit import evaluate
from stream_logit.demo.broker import LocalBroker
from tests.support.kafka import Kafka
from tests.support.streams import real_streams

RATE, LEAST_WEIGHTS = 100, (0, 0.001, 0.01, 0.03)


def stored(broker, topic):
    return sum(file.stat().st_size for file in broker.directory.glob(f"data/{topic}-*/*.log"))


def traffic(broker, seconds):
    """On the broker's disk, with its cleaner off. Every second record brings a new category."""
    kafka = Kafka(broker.address)
    topic, name, values = full_model(kafka, 1), f"traffic{time.time_ns()}", ever_new(RECORDS)
    topics = [f"{name}.{suffix}" for suffix in ("weights", "state")]
    with harness.daemon_on(kafka, topic, {"name": name}) as daemon:
        daemon.until(lambda: daemon.metric("published_records") == RECORDS, 600, 1)
        before, started, producer = (
            [stored(broker, each) for each in topics],
            time.monotonic(),
            kafka.producer(),
        )
        for count in range(RATE * seconds):
            time.sleep(max(0, started + count / RATE - time.monotonic()))
            producer.produce(topic, next(values))
        hours = (time.monotonic() - started) / 3600
        rates = [
            (stored(broker, each) - was) / hours / 1e9
            for each, was in zip(topics, before, strict=True)
        ]
        row = [
            f"{daemon.metric('features'):,.0f}",
            *(f"{rate:.2f}" for rate in (*rates, sum(rates))),
        ]
    print(harness.table(["features", "weights, GB/h", "state, GB/h", "both"], [row]))


def cost_in_loss(data):
    def run(stream, least):
        result = evaluate(
            stream["file"], {"records": stream["records"], "publish.min_weight": least}
        )
        return result.published["log_loss"], result.model.size

    found = {
        name: [run(stream, least) for least in LEAST_WEIGHTS]
        for name, stream in real_streams(data).items()
    }
    rows = []
    for at, least in enumerate(LEAST_WEIGHTS[1:], 1):
        losses = [runs[at][0] / runs[0][0] for runs in found.values()]
        kept = (f"{found[name][at][1] / found[name][0][1]:.0%}" for name in ("criteo", "spam"))
        rows.append([least, f"{gmean(losses):.4f}", f"{max(losses):.4f}", *kept])
    print(
        harness.table(
            ["min_weight", "loss, mean", "at worst", "weights kept, criteo", "spam"], rows
        )
    )


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--seconds", type=int, default=420)
    parser.add_argument("--data", type=Path, help="public streams, for the cost in loss")
    arguments = parser.parse_args()
    if arguments.data:
        cost_in_loss(arguments.data)
    with (
        TemporaryDirectory() as folder,
        LocalBroker(Path(folder), properties={"log.cleaner.enable": "false"}) as broker,
    ):
        traffic(broker, arguments.seconds)


if __name__ == "__main__":
    main()
