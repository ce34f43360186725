"""Inputs that are easily learned wrongly, taken through the commands as a user would."""

import json

import numpy as np
import pytest

from stream_logit import Model
from tests.support import streams

RECORDS = streams.mixed(1500)


@pytest.fixture
def evaluated(cli, tmp_path):
    """`evaluate`'s figures, with its warnings as one text and its model."""

    def run(records, settings=None):
        file, model = tmp_path / "rows.jsonl", tmp_path / "m.json"
        file.write_bytes(b"\n".join(streams.encoded(records)))
        found = json.loads(
            cli("evaluate", file, "--json", "--model-out", model, settings or {}).out
        )
        return (
            found
            | found["live"]
            | {"said": " ".join(found["warnings"]), "model": Model.load(model)}
        )

    return run


def counts(most):
    draw = np.random.default_rng(0)
    x = draw.poisson(0.3, (1500, 12)).clip(0, most)
    return streams.labelled(x, (x - 0.3) @ draw.normal(0, 1.5, 12), draw)


def without_zeros(records):
    return [{k: v for k, v in record.items() if v or k == "label"} for record in records]


@pytest.mark.parametrize("most", [1, 9])
def test_numbers_that_are_absent_when_zero_need_no_setting(evaluated, most):
    found = evaluated(without_zeros(counts(most)))
    assert found["auc"] > evaluated(counts(most))["auc"] - 0.02 > 0.75
    assert found["model"].format == 1


def test_a_sparse_vector_is_read_by_its_indices(evaluated):
    def packed(record):
        indices = [at for at in range(12) if record[f"x{at}"]]
        vector = {"size": 12, "indices": indices, "values": [record[f"x{at}"] for at in indices]}
        return {"v": vector, "label": record["label"]}

    vectors = list(map(packed, counts(9)))
    assert "records.vectors" in evaluated(vectors)["said"]
    assert evaluated(vectors, {"records.vectors": "v"})["auc"] > evaluated(counts(9))["auc"] - 0.02


def test_a_repeated_sentinel_does_little_harm_and_is_named(evaluated):
    marked, blank = (
        evaluated(r | {"age": r["age"] if n % 20 != 7 else gap} for n, r in enumerate(RECORDS))
        for gap in (-999999, None)
    )
    assert marked["log_loss"] < 1.05 * blank["log_loss"]
    assert "'age' holds -999999" in marked["said"] and not blank["said"]


def test_numbers_too_large_to_learn_from_are_named(evaluated):
    assert "'age'" in evaluated(r | {"age": r["age"] * 1e200} for r in RECORDS)["said"]


def test_a_third_spelling_of_the_label_is_warned_of_or_rejected(evaluated):
    rows = [
        r | {"label": ("paid", "lost" + "." * (n > 1000))[r["label"]]}
        for n, r in enumerate(RECORDS)
    ]
    assert "'lost.'" in evaluated(rows, {"records.positive": "lost"})["said"]
    both = evaluated(rows, {"records.positive": "lost", "records.negative": "paid"})
    assert both["rejected"] == sum(row["label"] == "lost." for row in rows)


def test_flattened_deletes_are_skipped(evaluated):
    rows = (r | {"__deleted": "false" if n % 4 else "true"} for n, r in enumerate(RECORDS))
    found = evaluated(rows)
    kept = evaluated(record for n, record in enumerate(RECORDS) if n % 4)
    assert (found["skipped"], found["log_loss"]) == (375, pytest.approx(kept["log_loss"]))


def test_an_exact_path_beats_a_glob_that_ignores_its_parent(evaluated):
    rows = ({"user": record, "label": record["label"]} for record in RECORDS)
    model = evaluated(rows, {"records.ignore": ["*"], "records.numeric": ["user.age"]})["model"]
    assert (list(model.numeric), model.categorical) == (["user.age"], {})


def test_an_absent_label_can_be_negative(evaluated):
    rows = ({k: v for k, v in record.items() if v or k != "label"} for record in RECORDS)
    found = evaluated(rows, {"records.absent_label": "negative"})
    assert found["log_loss"] == pytest.approx(evaluated(RECORDS)["log_loss"])


def test_rare_positives_are_not_taken_for_drift(evaluated):
    draw = np.random.default_rng(0)
    x = draw.integers(0, 4, (10_000, 1))
    assert not evaluated(streams.labelled(x, 0.3 * x[:, 0] - 6.5, draw))["said"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("+1 1:0.7 2:1\n-1 1:0.5 3:0.3\n", "LIBSVM"),
        ("% note\n@relation t\n@attribute a numeric\n@attribute c {x,y}\n@data\n1,x\n", "ARFF"),
    ],
)
def test_check_names_another_tools_format(cli, tmp_path, text, name):
    (file := tmp_path / "rows.txt").write_text(text)
    result = cli("check", file, expect=1)
    assert name in result.err and not result.out
