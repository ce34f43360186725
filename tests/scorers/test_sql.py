"""`show --sql`, in a real DuckDB and a real PostgreSQL, against the Python scorer."""

import json
import random
import re
import subprocess
import sys
import unicodedata
from functools import cache
from itertools import combinations

import pyarrow.parquet
import pytest

from stream_logit import Model, RecordError, StreamLogitError, evaluate
from stream_logit.sql.query import scoring_query
from tests.model.test_scorers import SCORED, close, model_of
from tests.scorers.databases import open_duckdb, open_postgres, quoted
from tests.support import streams
from tests.support.manual import blocks
from tests.support.offline import BEYOND_LINEAR, learned
from tests.support.oracles import sigmoid

pytestmark = pytest.mark.xdist_group("sql")
TYPES = {bool: "boolean", int: "bigint", float: "double precision", str: "text"}
HOSTILE = [
    "it's",
    'say "hi"',
    "back\\slash",
    "ends in \\",
    "\\'; DROP TABLE records; --",
    '"; DROP TABLE records; --',
    "$$ $1 ? %s :name",
    "/* open",
    "two\nlines\r\n",
    "\x1b[2J\x7f\x85",
    "{a,b} NULL",
    "no\N{NO-BREAK SPACE}break",
    "東京 🙂",
    "a.b",
    "select",
    "source_row",
    "text_0",
    "weight",
]
ODD_TEXTS = [
    *("", " ", "NA", "n/a", "?", "null", "NaN", "nan", "inf", "-inf", "Infinity", "x", "X y"),
    *("0", "-0", "-0.0", "1", "+1", "1.", "1.0", "1.00", "01", " 1\t", "1\n", ".5", "-.5e1", "1e2"),
    *(
        "-99",
        "-99.0",
        "-099",
        "1_0",
        "0x10",
        "\u0661",
        "1,5",
        "true",
        "TRUE",
        "False",
        "t",
        "e",
        ".",
    ),
    *("1e999", "-1e999", "12e45678", "1e9999999", "0e9999999", "1e-999", "1e-320", "-1e-320"),
    *("1e300", "9007199254740993", "9007199254740993.0", "1" + "0" * 400, "0." + "0" * 400 + "1"),
]
ODD_DOUBLES = [
    *(0.0, -0.0, 1.0, -99.0, 0.1, 1.5e-5, 1e-4, 123456789.25, 1e15, 1e15 + 0.5, 2.0**53, 1e16),
    *(1e300, 5e-324, float("nan"), float("inf"), float("-inf")),
]


@pytest.fixture(scope="module", params=[open_duckdb, open_postgres], ids=["duckdb", "postgres"])
def database(request):
    with request.param() as opened:
        yield opened


def as_text(value):
    return None if value is None else str(value)


def scored(database, model, records, types=None):
    """Put records in a table with a column for each field, and return their probabilities."""
    found = dict.fromkeys(sorted(model.paths), "text")
    for record in records:
        found |= {name: TYPES[type(value)] for name, value in record.items() if value is not None}
    found |= types or {}
    rows = [[str(at), *(as_text(r.get(name)) for name in found)] for at, r in enumerate(records)]
    database.create({"row number": "integer"} | found, rows)
    names, results = database.select(scoring_query(model, database.dialect, "records"))
    assert names == [*database.select("SELECT * FROM records")[0], "probability"]
    return [row[-1] for row in sorted(results, key=lambda row: row[0])]


def expected_of(model, record):
    try:
        return close(model.probability(record))
    except RecordError:
        return None


def check(database, model, records, types=None):
    results = scored(database, model, records, types)
    for record, probability in zip(records, results, strict=True):
        assert probability == expected_of(model, record), record
    return results


def weights_for(tokens, seed=0):
    draw = random.Random(seed)
    return {token: draw.uniform(-1, 1) for token in tokens}


def as_row(case):
    """A vector's message as a row, or None if it is no flat record of SQL's types."""
    if case["clause"][0] in "DE" or case.get("rejected") not in (None, "bad_number"):
        return None
    record = json.loads(case["message"])
    values = record.values()
    if any(isinstance(value, dict | list) for value in values):
        return None
    if any(type(value) is int and abs(value) >= 2**63 for value in values):
        return None
    return record


def test_it_passes_the_vectors_that_a_table_can_hold(database):
    passed = 0
    for case in SCORED:
        model = model_of(case)
        record = as_row(case)
        if record is None or {"vectors", "encoded"} & set(model.needs):
            continue
        # A query reads only the columns that have weights, so it rejects a row only for those.
        if "rejected" in case:
            unweighted = {path: {"": 0.0} for path in record if path not in model.paths}
            model = model.model_copy(update={"categorical": model.categorical | unweighted})
        record = {path: value for path, value in record.items() if path in model.paths}
        try:
            scoring_query(model, database.dialect, "records")
        except StreamLogitError as error:
            assert re.search("for one column|items of a list", str(error)), case
            continue
        expected = None if "rejected" in case else close(sigmoid(case["logit"]))
        assert scored(database, model, [record]) == [expected], case
        passed += 1
    assert passed >= 37


@cache
def curved_with_words():
    draw = random.Random(0)
    records = streams.curved(2500)
    for record in records:
        mood = draw.choice(["Free PRIZE", "so-so"] if record["label"] else ["Grüße", "so-so"])
        record["note"] = f"{mood}, number {draw.randrange(30)} of {draw.randrange(3)}"
        record["x"] = record["x"] if draw.random() < 0.9 else None
    return learned(records, BEYOND_LINEAR).model(), records


def test_it_agrees_on_numbers_categories_words_bins_crosses_and_trees(database):
    model, records = curved_with_words()
    assert model.text and model.bins and model.crosses
    assert {kind for kind, _, _ in model.tree_inputs} == {"numeric", "categorical", "text"}
    check(database, model, records[:1000])
    check(database, model, records[:200], dict.fromkeys(model.paths, "text"))


@pytest.mark.parametrize("role", ["auto", "numeric", "categorical", "text"])
@pytest.mark.parametrize("missing", [{}, {"missing": ["n/a", "-99", "inf"]}], ids=["usual", "own"])
def test_it_reads_odd_values_of_each_type_as_python_does(database, role, missing):
    tokens = [*ODD_TEXTS, *(repr(each).removesuffix(".0") for each in ODD_DOUBLES), "100", "false"]
    model = Model(
        intercept=0.1,
        needs=["numbers_as_categories", "strings_as_words"],
        settings={"records": missing | ({} if role == "auto" else {role: ["v"]})},
        clip=2,
        numeric={"v": {"weight": 0.5, "center": 0, "scale": 30}},
        bins={"v": {"[-inf, 0)": 0.2, "[0, 0.1)": 0.3, "[0.1, inf)": 0.7, "[-5, 1)": -0.4}},
        categorical={"v": weights_for(tokens)},
        text={"v": weights_for(re.findall(r"\w+", " ".join(tokens).lower()), seed=1)},
    )
    for values in (ODD_TEXTS, ODD_DOUBLES, [0, -99, 1, 2**53 + 1], [True, False, None]):
        check(database, model, [{"v": value} for value in values])
    check(database, model, [{"v": 0.1}, {"v": 1e15}, {"v": 1.5e-5}], {"v": "real"})
    check(database, model, [{"v": "1.00"}, {"v": "-99.00"}], {"v": "decimal(5, 2)"})


@pytest.mark.parametrize("count", [3, len(HOSTILE)], ids=["in a CASE", "joined"])
def test_hostile_names_and_values_stay_text(database, count):
    model = Model(
        intercept=0,
        settings={"records": {"missing": ["'\\"]}},
        categorical={
            name: weights_for([*(HOSTILE * 2)[at : at + count], "nul\0"], seed=at)
            for at, name in enumerate(HOSTILE)
        },
        crosses={
            " × ".join(HOSTILE[:2]): weights_for(f"{each} × {each}" for each in HOSTILE[:count])
        },
        tree_inputs=[("categorical", HOSTILE[4], HOSTILE[4])],
        trees=[[(0, 0.5, True, -0.3, 0, 0.3, 0)]],
    )
    records = [dict.fromkeys(HOSTILE, value) for value in [*HOSTILE, "'\\"]]
    assert len(set(check(database, model, records))) == len(records)
    if database.dialect == "postgres":
        with database.connection.transaction(force_rollback=True):
            database.connection.execute("SET LOCAL standard_conforming_strings = off")
            check(database, model, records)


def test_it_scores_more_crosses_than_it_joins(database):
    names = [f"f{n}" for n in range(16)]
    pairs = [f"{a} × {b}" for a in [*HOSTILE, "nul\0"] for b in HOSTILE[:3]]
    crosses = map(" × ".join, combinations(names, 2))
    model = Model(intercept=0, crosses={name: weights_for(pairs, seed=name) for name in crosses})
    draw = random.Random(0)
    records = [{name: draw.choice([*HOSTILE, None]) for name in names} for _ in range(100)]
    check(database, model, [*records, records[0], {}])
    assert scoring_query(model, database.dialect, "records").count("JOIN") <= 1


def words_model(texts):
    words = {word for text in texts for word in re.findall(r"\w+", text.lower())}
    weights = {word: weight / 50 for word, weight in weights_for(sorted(words)).items()}
    return Model(intercept=0, text={"t": weights}, settings={"records": {"text": ["t"]}})


def test_words_do_not_depend_on_the_databases_locale(database):
    texts = ["ÄRGER straße ẞ", "İSTANBUL ISTANBUL", "ΟΔΟΣ ΣΟΦΟΣ. Σ ΔΣ'Δ ΔΣΣ", "x²_½ e\u0301a 東京"]
    check(database, words_model(texts), [{"t": text} for text in texts])


@pytest.mark.long
def test_it_finds_the_same_words_with_every_character(database):
    letters = [chr(n) for n in range(sys.maxunicode) if unicodedata.category(chr(n))[0] != "C"]
    phrases = [f"a{each}b {n}a{each}Σ {n}{each}Σ" for n, each in enumerate(letters)]
    texts = [" ".join(phrases[at : at + 100]) for at in range(0, len(phrases), 100)]
    check(database, words_model(texts), [{"t": text} for text in texts])


@pytest.mark.parametrize("name", ["adult", "sms", "criteo"])
def test_it_agrees_on_public_streams(data, database, name):
    stream = streams.real_streams(data)[name]
    records = streams.real_rows(stream)[-5000:]
    crossed = {"adult": ["*", "*"], "sms": ["*", "*"], "criteo": ["C1", "C2*"]}[name]
    settings = BEYOND_LINEAR | {"records": stream["records"], "model.crosses": [crossed]}
    model = evaluate(stream["file"], settings).model
    assert model.trees and model.size > 1000
    assert None not in check(database, model, records)


def test_a_logit_of_any_size_gives_a_probability(database):
    model = Model(intercept=0, numeric={"x": {"weight": 1, "center": 0, "scale": 1}})
    assert scored(database, model, [{"x": -1e300}, {"x": 1e300}]) == close([0, 1])
    assert scored(database, Model(intercept=0), [{}]) == [0.5]


def test_a_column_of_lists_fails_the_query(database):
    model = Model(intercept=0, categorical={"tags": {"a": 1}})
    listed = "[a]" if database.dialect == "duckdb" else "{a}"
    with pytest.raises(database.error, match="The column 'tags' holds lists"):
        scored(database, model, [{"tags": listed}], {"tags": "text[]"})


def test_show_prints_a_query_for_any_table_and_keeps_its_rows(database, cli, tmp_path):
    model = Model(intercept=0, categorical={"c": weights_for("abcdefghijkl")})
    model.save(tmp_path / "m.json")
    table = "my shop." + quoted('a.b"; --')
    database.connection.execute('CREATE SCHEMA "my shop"')
    database.create({"c": "text"}, [["a"], ["a"], [None]], table.replace("my shop", '"my shop"'))
    query = cli("show", "--sql", database.dialect, "--model", tmp_path / "m.json", "--table", table)
    _, rows = database.select(f"SELECT * FROM ({query.out}) AS scores ORDER BY c NULLS LAST")
    assert rows == [("a", close(model.probability({"c": "a"})))] * 2 + [(None, 0.5)]


def test_the_manuals_example_runs(cli, tmp_path):
    Model(intercept=0, categorical={"plan": {"pro": 1}}).save(tmp_path / "m.json")
    query = cli("show", "--sql", "duckdb", "--model", tmp_path / "m.json", "--table", "visits")
    (tmp_path / "score.sql").write_text(query.out)
    pyarrow.parquet.write_table(pyarrow.table({"plan": ["pro"]}), tmp_path / "visits.parquet")
    (example,) = blocks("scorers.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert f"{sigmoid(1):.9f}"[:-1] in printed


@pytest.mark.parametrize(
    ("members", "dialect", "reason"),
    [
        ({"settings": {"records": {"vectors": ["v"]}}}, "duckdb", "sparse vectors"),
        ({"settings": {"records": {"encoded": ["e"]}}}, "duckdb", "JSON inside strings"),
        ({"text": {"cart.0.title": {"a": 1}}}, "postgres", "a list, such as 'cart.0.title'"),
        ({"text": {"Age": {}, "age": {}}}, "duckdb", "'Age' and 'age' for one column"),
        ({"text": {"x" * 63: {}, "x" * 64: {}}}, "postgres", "for one column"),
        ({"text": {"": {}}}, "postgres", "no column can be named ''"),
        ({"needs": ["splines"]}, "duckdb", "needs 'splines'"),
        ({"format": 3}, "duckdb", "model format 3"),
    ],
)
def test_a_model_that_sql_cannot_score_is_refused(cli, tmp_path, members, dialect, reason):
    (tmp_path / "m.json").write_text(json.dumps({"format": 1, "intercept": 0} | members))
    result = cli("show", "--sql", dialect, "--model", tmp_path / "m.json", expect=1)
    assert reason in result.err
    assert not result.out


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--sql", "duckdb", "--json"], "Give one of them"),
        (["--version", "3"], "Give one of them"),
        (["--table", "t"], "Add --sql"),
        (["--sql", "duckdb", "--table", 'a"b'], "not a table's name"),
        (["--sql", "oracle"], "postgres"),
    ],
)
def test_show_explains_flags_that_do_not_fit(cli, tmp_path, arguments, advice):
    Model(intercept=0).save(tmp_path / "m.json")
    assert advice in cli("show", "--model", tmp_path / "m.json", *arguments, expect=2).err


def test_show_summarizes_a_file_too(cli, tmp_path):
    Model(intercept=0, name="churn", categorical={"plan": {"pro": 1}}).save(tmp_path / "m.json")
    shown = cli("show", "--model", tmp_path / "m.json").out
    assert shown.startswith("churn version 1\n")
    assert "plan=pro" in shown


@pytest.mark.long
def test_show_prints_the_query_of_the_published_model(cli, kafka, on):
    topic = kafka.create()
    model = Model(intercept=0, name=topic, version=4, categorical={"plan": {"pro": 1}})
    producer = kafka.producer()
    headers = {"version": "4", "parts": "1"}
    producer.produce(kafka.create(f"{topic}.weights"), model.to_json(), "0", headers=headers)
    assert producer.flush(60) == 0
    printed = cli("show", "--sql", "postgres", on(topic)).out
    assert printed == scoring_query(model, "postgres", "records") + "\n"
    assert Model.from_json(cli("show", "--json", on(topic)).out).version == 4
