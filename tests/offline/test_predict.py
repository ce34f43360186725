"""`predict` gives the same probabilities and warnings for a small file and a large one."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest

from stream_logit import Model, fit
from stream_logit.files import rows
from tests.support import oracles, streams
from tests.support.offline import learned
from tests.support.processes import COMMAND
from tests.support.streams import write_csv

RECORDS = [r | {"note": f"Grüße {n % 9}", "w": 1} for n, r in enumerate(streams.mixed(1500))]
NEW = RECORDS[:150]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = {"records.text": ["note"], "records.weight": "w"}
    learned(RECORDS, settings).live_model().save(file := tmp_path_factory.mktemp("m") / "m.json")
    return file


@pytest.fixture
def predicted(cli, monkeypatch):
    """The probabilities and what was said, which must be the same on the compiled path."""

    def run(file, model):
        results = []
        for large_bytes in (1 << 30, 0):
            monkeypatch.setattr(rows, "_LARGE_BYTES", large_bytes)
            result = cli("predict", file, "--model", model)
            cells = [row["probability"] for row in csv.DictReader(io.StringIO(result.out))]
            said = re.sub(r"(?m)^\S+ \S+ ", "", result.err)  # without the time
            results.append(([float(cell) if cell else None for cell in cells], said))
        (plain, said), (compiled, said_again) = results
        assert compiled == pytest.approx(plain, abs=1e-12) and said_again == said
        return compiled, said

    return run


@pytest.mark.parametrize("change", [{}, {"label": "who knows", "w": -1}, {"label": None, "id": 7}])
def test_it_agrees_with_the_json_whatever_the_label(predicted, model, tmp_path, change):
    records = [r | change for r in NEW] + [NEW[0] | change | {"city": "Lima", "note": "new"}]
    found, said = predicted(write_csv(tmp_path / "a.csv", records), model)
    plain = json.loads(model.read_text())
    expected = [oracles.probability(plain, record) for record in records]
    assert found == pytest.approx(expected, abs=1e-12, rel=0) and not said


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"city": "Total", "age": 61_000}, "'age' is 61000, far outside what was learned"),
        ({"age": -1e300}, "'age' is -1e+300, far outside"),
        ({"age": "41 years"}, "where the model has a number"),
        ({"city": "OSLO"}, "the model spells 'Oslo'"),
        ({"city": 7}, "where the model has categories"),
    ],
)
def test_it_warns_once_with_the_first_line(predicted, model, tmp_path, change, warning):
    records = [*NEW, NEW[0] | {"city": "Lima"}, NEW[1] | change, NEW[2] | change]
    _, said = predicted(write_csv(tmp_path / "a.csv", records), model)
    assert said.count(warning) == said.count("line") == said.count("line 153") == 1


def test_bad_rows_keep_their_places_and_misspelled_fields_are_named(predicted, model, tmp_path):
    odd = [b"{broken", b'{"Age": 3}', b'{"CITY": "Oslo"}', b"[]", b'{"age": 1e999}', b"{}"]
    (file := tmp_path / "a.jsonl").write_bytes(b"\n".join([*streams.encoded(NEW), *odd]))
    found, said = predicted(file, model)
    assert [n for n, chance in enumerate(found, 1) if chance is None] == [151, 154, 155]
    assert "line 152: 'Age'" in said and "line 153: 'CITY'" in said and "3 of 156" in said


@pytest.mark.parametrize("name", ["x", "x" * 300])
def test_a_fitted_model_takes_raw_numbers_and_long_names(predicted, tmp_path, name):
    file = write_csv(tmp_path / "a.csv", [{name: n, "label": n % 2} for n in range(40)])
    (model := fit(file, "plain").model).save(tmp_path / "m.json")
    found, said = predicted(file, tmp_path / "m.json")
    assert found == pytest.approx([model.probability({name: n}) for n in range(40)]) and not said


def test_a_small_file_loads_no_kernels(model, tmp_path):
    words = ["predict", str(write_csv(tmp_path / "a.csv", NEW)), "--model", str(model)]
    code = "import sys; from stream_logit.cli.main import execute; "
    code += f"sys.exit(execute({words!r}) or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("large_bytes", [1 << 30, 0])
def test_explanations_sum_to_each_rows_logit(cli, model, tmp_path, monkeypatch, large_bytes):
    monkeypatch.setattr(rows, "_LARGE_BYTES", large_bytes)
    lines = [*streams.encoded(NEW), b'{"city": "Oslo"}', b"{broken"]
    (file := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    out = cli("predict", file, "--model", model, "--explain", 2, "--keep", "city").out
    *scored, broken = csv.DictReader(io.StringIO(out))
    plain = json.loads(model.read_text())
    for row in scored:
        parts = [float(row[k] or 0) for k in ("contribution_1", "contribution_2", "rest")]
        assert abs(parts[0]) >= abs(parts[1]) and float(row["intercept"]) == plain["intercept"]
        logit = plain["intercept"] + sum(parts)
        assert oracles.sigmoid(logit) == pytest.approx(float(row["probability"]), abs=1e-12)
    assert (scored[-1]["feature_1"], scored[-1]["feature_2"]) == ("city=Oslo", "")
    effect = plain["categorical"]["city"]["Oslo"] - plain["field_means"]["categorical"]["city"]
    assert float(scored[-1]["contribution_1"]) == effect
    assert set(broken.values()) == {""}


def test_a_name_that_is_a_formula_stays_text_in_an_explanation(cli, tmp_path):
    Model(intercept=0, categorical={"=cmd": {"a": -1}}).save(model := tmp_path / "m.json")
    (file := tmp_path / "a.jsonl").write_text('{"=cmd": "a"}')
    assert ",'=cmd=a,-1" in cli("predict", file, "--model", model, "--explain", 1).out


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_from_a_pipe_each_result_comes_before_the_next_row_is_sent(model, tmp_path, form):
    header, *lines = write_csv(tmp_path / "a.csv", NEW[:4]).read_bytes().splitlines()
    lines = [header + b"\n" + lines[0], *lines[1:]] if form == "csv" else streams.encoded(NEW[:4])
    words, pipe = [*COMMAND, "predict", "-", "--model", model], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, bufsize=0) as process:
        for line, record in zip(lines, NEW, strict=False):
            process.stdin.write(line + b"\n")
            assert record is not NEW[0] or process.stdout.readline() == b"probability\n"
            expected = oracles.probability(json.loads(model.read_text()), record)
            assert float(process.stdout.readline()) == pytest.approx(expected)
    assert process.returncode == 0


def test_from_a_pipe_a_bad_rows_reason_comes_before_the_end(model):
    words, pipe = [*COMMAND, "predict", "-", "--model", model], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        process.stdin.write(b"%s\n{broken\n" % streams.as_bytes(NEW[0]))
        assert b"line 2: the message is not valid" in process.stderr.readline()


def test_keep_takes_a_path_in_the_record_or_in_its_envelope(cli, tmp_path):
    numeric = {"u.age": {"weight": 0, "center": 0, "scale": 1}}
    model = Model(intercept=0, numeric=numeric, settings={"records": {"root": "after"}})
    model.save(tmp_path / "m.json")
    (file := tmp_path / "a.jsonl").write_text('{"ts": 7, "after": {"u": {"age": 3}}}')
    words = "predict", file, "--model", tmp_path / "m.json", "--keep"
    assert cli(*words, "u.age", "--keep", "ts").out == "u.age,ts,probability\n3,7,0.5\n"
    assert "Cannot keep 'u.agee'" in cli(*words, "u.agee", expect=2).err
