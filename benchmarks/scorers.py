"""The scorers' speed: Java beside Python on one record, and DuckDB beside `predict` on a file."""

import argparse
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.harness import spread, table
from stream_logit.model.json_codec import decode_json
from stream_logit.sql.query import scoring_query
from tests.scorers.java import JavaBuild
from tests.support import streams
from tests.support.offline import learned
from tests.support.processes import COMMAND

_LEARNED = 195_000  # so many clicks have about 250,000 distinct values
_LINEAR = {"model.max_features": 500_000, "publish.min_frequency": 1}
_WARM_UP_ROUNDS = 5  # of the ten that Driver.java times


def in_python(model, messages):
    """Return the seconds that scoring takes, and the sum of the probabilities."""
    started = time.perf_counter()
    total = sum(model.probability(decode_json(message)) for message in messages)
    return time.perf_counter() - started, total


def one_record(models, messages, folder, repeats):
    """Print the time from a message's bytes to its probability, on one thread."""
    java = JavaBuild(folder).compile()

    def microseconds(rounds):
        return spread([1e6 * seconds / len(messages) for seconds, _ in rounds], ",.1f")

    rows = []
    for name, model in models.items():
        of_java = java.run("time", java.file_of(model, 1 << 20), messages=messages, options=())
        of_python = [in_python(model, messages) for _ in range(repeats)]
        np.testing.assert_allclose(of_java[0][1], of_python[0][1], rtol=1e-9)
        times = [microseconds(of_java[_WARM_UP_ROUNDS:]), microseconds(of_python)]
        rows.append([name, f"{model.size:,}", len(model.trees), *times])
    print(table(["Model", "Weights", "Trees", "Java, µs", "Python, µs"], rows))


def write_rows(file, records, count):
    """Write a CSV file of so many rows, which repeat the records."""
    header, *lines = streams.write_csv(file, records).read_text().splitlines(keepends=True)
    with file.open("w") as output:
        output.write(header)
        output.writelines(islice(cycle(lines), count))


def by_predict(model_file, rows, output):
    with output.open("w") as file:
        command = [*COMMAND, "predict", rows, "--model", model_file, "--set", "log.level=error"]
        subprocess.run(command, stdout=file, check=True)


def by_duckdb(query, rows, output):
    with duckdb.connect() as connection:
        connection.read_csv(str(rows)).create_view("records")
        connection.execute(f"COPY (SELECT probability FROM ({query})) TO '{output}'")


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def one_file(model, records, count, folder, repeats):
    """Print the time from a CSV file to a file of probabilities, with each one's start-up."""
    rows = folder / "rows.csv"
    write_rows(rows, records, count)
    model.save(folder / "model.json")
    contenders = {
        "predict": (by_predict, folder / "model.json"),
        "DuckDB": (by_duckdb, scoring_query(model, "duckdb", "records")),
    }
    lines = []
    results = []
    for name, (work, scorer) in contenders.items():
        output = folder / f"{name}.csv"
        seconds = [seconds_of(work, scorer, rows, output) for _ in range(repeats)]
        lines.append([name, f"{model.size:,}", f"{count:,}", spread(seconds, ",.1f")])
        results.append(np.sort(np.loadtxt(output, skiprows=1)))  # a join keeps no order
    np.testing.assert_allclose(*results, rtol=0, atol=1e-9)
    print(table(["Scorer", "Weights", "Rows", "Seconds"], lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["java", "sql"])
    parser.add_argument("--learned", type=int, default=_LEARNED, help="records for the models")
    parser.add_argument("--messages", type=int, default=20_000, help="for Java and Python")
    parser.add_argument("--rows", type=int, default=1_000_000, help="for DuckDB and predict")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    records = streams.clicks(arguments.learned)
    linear = learned(records, _LINEAR).model()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if arguments.only != "sql":
            with_trees = learned(records, _LINEAR | {"model.trees": True}).model()
            messages = streams.encoded(streams.clicks(arguments.messages, seed=1))
            models = {"linear": linear, "with trees": with_trees}
            one_record(models, messages, folder, arguments.repeats)
        if arguments.only != "java":
            unseen = streams.clicks(min(arguments.rows, 200_000), seed=1)
            one_file(linear, unseen, arguments.rows, folder, arguments.repeats)


if __name__ == "__main__":
    main()
