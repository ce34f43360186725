"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import json
import re
import subprocess

import pyarrow
import pyarrow.parquet
import pytest

from tests.support import streams
from tests.support.offline import unbroken_weights
from tests.support.oracles import weights_of
from tests.support.processes import COMMAND

RECORDS = streams.mixed(300)
LINES = b"\n".join(streams.encoded(RECORDS))


def table(**dialect):
    writer = csv.DictWriter(text := io.StringIO(), [*RECORDS[0]], lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(RECORDS)
    return text.getvalue()


def parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), file := io.BytesIO())
    return file.getvalue()


CLEAN = table()
HEADER, BODY = CLEAN.split("\n", 1)
COMMAS = table(delimiter=";").replace(".", ",")
SAME = {
    "clean.csv": CLEAN,
    "semicolons.csv": table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "bars.txt": table(delimiter="|"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "byte-order-mark.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "title.csv": 'Customers, by "label"\nExported on Monday,,,,\n\n' + CLEAN,
    "excel-separator.csv": "sep=;\n" + table(delimiter=";"),
    "capital.csv": CLEAN.replace("label", "Label"),
    "padded.csv": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "trailing-commas.csv": CLEAN.replace("\n", ",\n"),
    "index.csv": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "joined.csv": "\n".join([*CLEAN.split("\n")[:100], HEADER, *CLEAN.split("\n")[100:]]),
    "gaps.csv": CLEAN.replace(",,", ",NA,"),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": LINES,
    "windows.jsonl": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n"),
    "zipped.jsonl.gz": gzip.compress(LINES),
    "table.parquet": parquet(),
    "zipped.parquet.gz": gzip.compress(parquet()),
}
REFUSED = {
    "decimal-commas.csv": (COMMAS, "line 2.*--decimal-comma"),
    "percent.csv": (re.sub(r"\n(\d+)", r"\n\1%", CLEAN), "line 2.*'age'.*formatted number"),
    "latin-1.csv": (CLEAN.encode("latin-1", "replace"), "not UTF-8"),
    "utf-16.csv": (CLEAN.encode("utf-16"), "not UTF-8"),
    "utf-16.jsonl": (LINES.decode().encode("utf-16"), "UTF-8"),
    "no-label.csv": (CLEAN.replace("label", "churned"), "records.label"),
    "named-labels.csv": (re.sub(r",[01]\n", ",up\n", CLEAN), "records.positive"),
    "twice.csv": (CLEAN.replace("noise", "age"), "two columns 'age'"),
    "short-row.csv": (CLEAN + "1,2\n", "line 302.*2 cells"),
    "long-row.csv": (CLEAN + "1,2,3,New,York,1\n", "line 302.*6 cells"),
    "open-quote.csv": (CLEAN + '1,2,3,"Oslo,1\n' + BODY, "line 302.*quote"),
    "empty.csv": ("", "no rows"),
    "header-only.csv": (HEADER, "no rows"),
    "huge-line.csv": (CLEAN + "x" * 2_000_000, "1 MiB"),
    "list.json": (json.dumps(RECORDS), "JSON Lines"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-50], "cut-off gzip"),
    "cut.parquet": (parquet()[:-50], "Parquet"),
}


def saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.fixture
def weights_from(cli, tmp_path):
    def run(*arguments):
        cli("evaluate", *arguments, "--alpha-floor", 0.01, "--model-out", tmp_path / "m.json")
        return weights_of(json.loads((tmp_path / "m.json").read_text()))

    return run


@pytest.fixture(scope="module")
def expected():
    return unbroken_weights(RECORDS, {"model.alpha_floor": 0.01})


@pytest.mark.parametrize("name", SAME)
def test_it_gives_the_clean_files_model(tmp_path, weights_from, expected, name):
    assert weights_from(saved(tmp_path, name, SAME[name])) == expected


def test_a_file_of_one_row_is_read(cli, tmp_path):
    assert "1 records" in cli("evaluate", saved(tmp_path, "a.csv", "x,label\n1,0")).out


def test_decimal_commas_are_read_when_asked_for(tmp_path, weights_from, expected):
    assert weights_from(saved(tmp_path, "a.csv", COMMAS), "--decimal-comma") == expected


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_its_cause_and_leaves_outputs_alone(cli, tmp_path, name):
    (content, cause), old = REFUSED[name], saved(tmp_path, "out.csv", "old")
    result = cli("evaluate", saved(tmp_path, name, content), "--predictions", old, expect=1)
    assert re.search(cause, result.err) and not result.out
    assert old.read_text() == "old"


def test_without_a_header_the_last_column_is_the_label(tmp_path, weights_from, expected):
    found = weights_from(saved(tmp_path, "a.csv", BODY))
    assert found["numeric"]["x1"] == expected["numeric"]["age"]
    assert found["categorical"]["x4"] == expected["categorical"]["city"]


@pytest.mark.parametrize("name", ["clean.csv", "zipped.jsonl.gz", "table.parquet"])
def test_standard_input_is_read_like_a_file(cli, tmp_path, name):
    file = saved(tmp_path, name, SAME[name])
    command = [*COMMAND, "evaluate", "-", "--json"]
    piped = subprocess.run(command, input=file.read_bytes(), capture_output=True, check=True)
    assert piped.stdout.decode() == cli("evaluate", file, "--json").out


def test_an_output_never_replaces_the_input(cli, tmp_path):
    file = saved(tmp_path, "a.csv", CLEAN)
    assert "overwritten" in cli("evaluate", file, "--predictions", file, expect=2).err
    assert file.read_text(encoding="utf-8") == CLEAN
