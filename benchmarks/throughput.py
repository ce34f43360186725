"""Records a second, from Kafka and from a file: stream-logit beside its peers."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import harness, joins, parts, payloads, scoring
from benchmarks.harness import Run, Usage, preloaded, produced, run_command, run_daemon, spread
from stream_logit import OnlineLogit
from tests.support.processes import COMMAND
from tests.support.streams import write_csv

PEERS = (sys.executable, str(Path(__file__).with_name("peers.py")))
VW, RIVER, EARLIER = "Vowpal Wabbit", "confluent-kafka with River", "the earlier release"
FW = "Fwumious Wabbit from a file"
SCORE = "score, plain"
AUTO, ONE_PARTITION = "stream-logit, auto", "auto, 1 partition"
BINS, TREES = {"model.bins": "*"}, {"model.trees": True}
CHALLENGED = {"challengers.other.model.l2": 1e-6}
IGNORING = {"challengers.other.records.ignore": ["x0", "C1"]}
RIVER_SHARE = 25  # it reads this part of the topic, or a run would take minutes
# With a full queue, librdkafka stops fetching for a second.
KCAT_OPTIONS = ("fetch.message.max.bytes=4194304", "queued.min.messages=1000000")
KCAT_OPTIONS += ("queued.max.messages.kbytes=131072",)


class Target(NamedTuple):
    """`times` the records for each CPU-second of the best row whose name starts with `of`.

    That row is in the same table, unless `table` names another. `known` stands in for a row that
    was not run. With `per_byte`, bytes are compared instead of records.
    """

    times: float | None
    of: str
    table: str | None = None
    known: float | None = None
    per_byte: bool = False


class Row(NamedTuple):
    name: str
    run: Callable[[], Run]
    target: Target | None = None


class Table(NamedTuple):
    """Contenders on the same records, which `values` gives as JSON."""

    name: str
    values: Callable
    rows: list[Row]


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


class Bench:
    """Makes the tables. A topic or a file is filled only when a row that needs it is run."""

    def __init__(self, kafka, folder, earlier, fwumious_wabbit):
        self._kafka, self._folder, self._earlier = kafka, folder, earlier
        self._fw = fwumious_wabbit

    def tables(self, dense, click):
        return [
            *([self._plain("dense", dense, 2.5, 2)] if dense else []),
            *([self._plain("click", click, 3, 1.5), *self._hard(click // 4)] if click else []),
            *([self._join(click // 2)] if click else []),
            *(self._files(dense // 25) if dense else []),
        ]

    def _daemon(self, name, values, count, settings=None, partitions=1, **options):
        topic = produced(self._kafka, name, values, count, partitions)
        return run_daemon(self._kafka, topic, count, settings, **options)

    def _kcat(self, topic, count):
        options = [part for option in KCAT_OPTIONS for part in ("-X", option)]
        return ["kcat", "-Cq", "-b", self._kafka.address, "-t", topic, f"-c{count}", *options]

    def _vowpal_wabbit(self, topic, count):
        """`topic` is called for its name."""

        def run(*options):
            command = [*PEERS, "vowpal_wabbit", str(count), *options]
            return run_peers(count, command, self._kcat(topic(), count))

        return [Row(f"{VW} from kcat", run), Row(f"{VW} from kcat, SGD", partial(run, "--sgd"))]

    def _fwumious_wabbit(self, count):
        """With AdaGrad, as in its own benchmark, and as many weights as our model holds."""

        def command(size):
            if not (file := self._folder / f"{size}.vw").exists():
                with file.open("wb") as lines:
                    lines.writelines(islice(cycle(payloads.for_fwumious_wabbit()), size))
            (self._folder / "vw_namespace_map.csv").write_text("I,numbers\nC,categories\n")
            options = "--keep I --keep C -b 18 --adaptive --sgd --hash all"
            options += " --loss_function logistic --link logistic"
            return ["env", "LOG_LEVEL=error", self._fw, "--data", file, *options.split()]

        return run_command(count, command(count + 10), command(10))

    def _with_earlier(self, name, run, known):
        """`run` takes a command. `known` is what the first release gave on the docs' machine."""
        ours = Row(name, partial(run, command=COMMAND), Target(5, EARLIER, known=known))
        earlier = Row(EARLIER, partial(run, command=(self._earlier,)))
        return [ours, earlier] if self._earlier else [ours]

    def _plain(self, kind, count, json_target, avro_target):
        kafka, values, short = self._kafka, partial(payloads.plain, kind), count // 4
        topic = partial(preloaded, kafka, kind, count)

        def daemon(settings=None, size=count, producer=()):
            return run_daemon(kafka, preloaded(kafka, kind, size, 1, producer), size, settings)

        def river(size=count // RIVER_SHARE):
            return run_peers(size, [*PEERS, "river", kafka.address, topic(), str(size)])

        def binary(form, suffix, schema, encoded):
            (file := self._folder / f"{kind}.{suffix}").write_text(schema)
            settings = {"records.format": form, "records.schema_file": str(file)}
            return partial(self._daemon, f"{kind}-{form}", encoded, short, settings)

        avro_schema = json.dumps(payloads.nullable_avro_schema(kind))
        avro = binary("avro", "avsc", avro_schema, partial(payloads.as_avro, kind))
        messages = partial(payloads.as_protobuf, kind, self._folder)
        protobuf = binary("protobuf", "proto", payloads.proto_schema(kind), messages)
        timed = partial(self._daemon, kind, values, short)
        rows = [
            # First, which also brings the topic into the page cache for the others.
            Row("kcat to nowhere", lambda: run_peers(count, None, self._kcat(topic(), count))),
            Row("stream-logit, floor 0.01", partial(daemon, {"model.alpha_floor": 0.01})),
            Row(AUTO, daemon, Target(json_target, VW)),
            *self._vowpal_wabbit(topic, count),
            Row(RIVER, river),
            Row("with bins", partial(daemon, BINS), Target(0.6, AUTO)),
            Row("with trees", partial(daemon, TREES), Target(0.25, AUTO)),
            Row("with bins and trees", partial(daemon, BINS | TREES), Target(1.2, VW)),
            Row("with a linear challenger", partial(daemon, CHALLENGED), Target(0.667, AUTO)),
            Row(
                "with a challenger that ignores a field",
                partial(daemon, IGNORING),
                Target(0.667, AUTO),
            ),
            Row("auto, zstd", partial(daemon, None, short, ("compression.type=zstd",))),
            Row(
                "auto, batches of ten",
                partial(daemon, None, short // 2, ("batch.num.messages=10",)),
                Target(1.6, VW),
            ),
            Row("auto, Avro with nullable unions", avro, Target(avro_target, VW)),
            Row("auto, Protobuf", protobuf, Target(1, VW)),
            Row(ONE_PARTITION, timed),
            Row("auto, 12 partitions", partial(timed, partitions=12), Target(None, ONE_PARTITION)),
        ]
        if kind == "click":
            crosses = {"model.crosses": [["C1", "C2"], ["C1", "C3"], ["C2", "C3"]]}
            score = partial(scoring.backlog, kafka, count)
            fastest = Row(FW, partial(self._fwumious_wabbit, count))
            rows += [fastest] if self._fw else []
            rows += [
                Row("with three crosses", partial(daemon, crosses), Target(None, AUTO)),
                Row(SCORE, score, Target(0.5, AUTO)),
                Row("score --keep", partial(score, None, "--keep", "C1"), Target(0.7, SCORE)),
                Row(
                    "score, bare records with records.root",
                    partial(score, {"records.root": "after"}),
                    Target(0.7, SCORE),
                ),
                Row("score, bins and trees", partial(score, BINS | TREES), Target(None, AUTO)),
            ]
        return Table(kind, values, rows)

    def _hard(self, count):
        """Clicks that are harder to read. Plain ones are compared at the same length."""

        def peer(name, values, size=count // 2):
            return self._vowpal_wabbit(partial(produced, self._kafka, name, values, size), size)

        def table(name, values, target, settings=None):
            ours = Row("auto", partial(self._daemon, name, values, count, settings), target)
            topic = partial(produced, self._kafka, name, values, count)
            return Table(name, values, [ours, *self._vowpal_wabbit(topic, count // 2)])

        def flood(name, values, known, **options):
            run = partial(self._daemon, name, values, count // 4, **options)
            rows = [*self._with_earlier("auto", run, known), *peer(name, values, count // 4)]
            return Table(name, values, rows)

        per_byte = Target(0.7, ONE_PARTITION, "click", per_byte=True)
        nested = table(
            "nested", payloads.in_debezium_envelopes, per_byte, {"records.root": "after"}
        )
        return [
            table("escapes", payloads.escaped, Target(0.8, ONE_PARTITION, "click")),
            table("text", payloads.with_text, Target(1.5, VW), {"records.text": "_text"}),
            nested._replace(rows=[nested.rows[0], *peer("unnested", payloads.unnested)]),
            flood("rejected", payloads.unlabelled, 11_400, outcome="rejected"),
            flood("new-names", payloads.with_new_names, 18_800),
        ]

    def _join(self, count):
        run, target = partial(joins.run, self._kafka, count), Target(0.7, "without a join")
        by_kafka = joins.SETTINGS | {"records.ignore": "time"}
        rows = [
            Row("without a join", partial(run, joins.CARRIED)),
            Row("by an id field and Kafka's time", partial(run, by_kafka), target),
            Row(
                "by id and time fields",
                partial(run, joins.SETTINGS | {"records.time": "time"}),
                target,
            ),
        ]
        return Table("join", partial(payloads.plain, "click"), rows)

    def _files(self, count):
        """Dense rows. kcat, which `feed` is compared with, gets them as JSON Lines."""
        kafka, model = self._kafka, self._folder / "model.json"

        def timed(suffix, words):
            files = (self._dense_file(size, suffix) for size in (count + 10, 10))
            return run_command(count, *([*words, file] for file in files))

        def predict(command):
            learner = OnlineLogit({"records.label": "_label"})
            learner.learn(payloads.payloads("dense")[:2000])
            learner.model().save(model)
            return timed("csv", [*command, "predict", "--model", model])

        def sending(suffix, words):
            topic = kafka.create()
            try:
                return timed(suffix, [*words, topic, *(["-l"] if suffix == "jsonl" else [])])
            finally:
                kafka.delete(topic)

        def feed(command):
            flags = ["--set", "records.label=_label", "--bootstrap-servers", kafka.address]
            return sending("csv", [*command, "feed", *flags, "--topic"])

        scoring = Row(VW, partial(timed, "csv", [*PEERS, "vowpal_wabbit_scoring"]))
        kcat = Row("kcat", partial(sending, "jsonl", ["kcat", "-P", "-b", kafka.address, "-t"]))
        values = partial(payloads.plain, "dense")
        return [
            Table("predict", values, [*self._with_earlier("a CSV file", predict, 21_000), scoring]),
            Table("feed", values, [*self._with_earlier("a CSV file", feed, 13_000), kcat]),
        ]

    def _dense_file(self, count, suffix):
        if not (file := self._folder / f"{count}.{suffix}").exists():
            records = list(islice(cycle(payloads.payloads("dense")), count))
            if suffix == "csv":
                write_csv(file, records)
            else:
                file.write_bytes(b"".join(payloads.compact(record) + b"\n" for record in records))
        return file


class Results:
    def __init__(self, tables):
        self.runs = {table.name: defaultdict(list) for table in tables}
        self._tables = {table.name: table for table in tables}

    def _bytes(self, table):
        return statistics.mean(map(len, islice(self._tables[table].values(), 1000)))

    def _best(self, table, start):
        """Records for each CPU-second."""
        found = [each for name, each in self.runs[table].items() if name.startswith(start)]
        return max(map(_per_cpu, found), default=None)

    def _against(self, table, rate, target):
        other = target.table or table
        theirs, of = self._best(other, target.of), f"{target.table or ''} {target.of}".strip()
        if theirs is None and target.known:
            theirs, of = target.known, f"{target.known:,}/CPU-s"
        if theirs and target.per_byte:
            theirs, of = theirs * self._bytes(other) / self._bytes(table), f"{of}, per byte"
        goal = f" (target {target.times})" if target.times else ""
        return f"{_ratio(rate, theirs)} × {of}{goal}"

    def report(self, table):
        name, rows = table.name, []
        for row in table.rows:
            if runs := self.runs[name].get(row.name):
                rate = _per_cpu(runs)
                rows.append(
                    (
                        row.name,
                        spread(run.records / run.seconds / 1000 for run in runs),
                        spread(run.records / run.cpu_seconds / 1000 for run in runs),
                        _ratio(rate, self._best(name, VW)),
                        _ratio(rate, self._best(name, FW)),
                        _ratio(rate, self._best(name, RIVER), ".1f"),
                        f"{statistics.median(run.megabytes for run in runs):.0f}",
                        f"{statistics.median(run.start_seconds for run in runs):.1f}",
                        self._against(name, rate, row.target) if row.target else "",
                    )
                )
        if rows:
            header = [f"{name}, {self._bytes(name):.0f} B", "k/s", "k/CPU-s", "× best VW"]
            header += ["× FW", "× River", "peak MB", "start-up s", "compared"]
            print(harness.table(header, rows), flush=True)


def _per_cpu(runs):
    return statistics.median(run.records / run.cpu_seconds for run in runs)


def _ratio(ours, theirs, layout=".2f"):
    return format(ours / theirs, layout) if theirs else "–"


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--dense", type=int, default=10_000_000, help="records; 0 leaves it out")
    parser.add_argument("--click", type=int, default=4_000_000, help="other rows take a share")
    parser.add_argument("--only", nargs="+", default=[""], help="by part of 'table: row'")
    parser.add_argument("--earlier", metavar="COMMAND", help="an earlier release's stream-logit")
    parser.add_argument("--fw", metavar="PROGRAM", help="a build of Fwumious Wabbit")
    arguments = parser.parse_args()
    with harness.kafka_for(arguments) as kafka, tempfile.TemporaryDirectory() as folder:
        bench = Bench(kafka, Path(folder), arguments.earlier, arguments.fw)
        tables = bench.tables(arguments.dense, arguments.click)
        results = Results(tables)
        for table in tables:
            named = {f"{table.name}: {row.name}": row for row in table.rows}
            chosen = {n: row for n, row in named.items() if any(p in n for p in arguments.only)}
            for name, row in [*chosen.items()] * arguments.repeats:
                results.runs[table.name][row.name].append(run := row.run())
                print(f"{name}: {run}", file=sys.stderr)
            results.report(table)
        if arguments.click and any(part in "join: memory" for part in arguments.only):
            joins.memory(kafka, arguments.click // 2)
        if any(part in "parts" for part in arguments.only):
            counts = {kind: n for kind in ("dense", "click") if (n := getattr(arguments, kind))}
            parts.report(kafka, counts, Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
