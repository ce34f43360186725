"""`stream_logit_scorer.Model`, against the vectors and the daemon's own `Model`."""

import dataclasses
import json
import pickle
import sys

import pandas as pd
import pytest
from stream_logit_scorer import Model, RecordError, StreamLogitError
from stream_logit_scorer.published import ModelFieldOptions

import stream_logit
from stream_logit.model.parts import split_model
from stream_logit.settings.records import FieldSettings
from tests.model.test_scorers import (
    SCORED,
    VECTORS,
    by_python,
    check,
    generated,
    message_of,
    trained_on,
)
from tests.records.test_scanner import SETTINGS
from tests.support.processes import ROOT

STORED = sorted((ROOT / "tests/formats").glob("*/model.json"))
SMALL = {"format": 1, "intercept": 0, "categorical": {"plan": {"pro": 1}}}
SPLIT = [0, 1.5, True, 0.1, 0, 0.2, 0]


def model_of(case):
    if isinstance(case["model"], list):
        return Model.from_parts(map(json.dumps, reversed(case["model"])))
    return Model.from_json(json.dumps(case["model"]))


def result_of(model, message):
    try:
        return [model.logit(message), model.probability(message), model.explain(message)]
    except RecordError as error:
        return error.reason


def test_it_passes_every_vector():
    for case in SCORED:
        check(case, result_of(model_of(case), message_of(case)))
    for case in [case for case in VECTORS if case not in SCORED]:
        with pytest.raises(StreamLogitError):
            model_of(case)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"format": 3, "intercept": "new"}, "format 3.*Upgrade stream-logit-scorer"),
        ({"format": 2, "needs": ["bins", "splines"]}, "'splines'.*Upgrade stream-logit-scorer"),
        ({"parts": 3}, "one of a model's 3 parts"),
        ({"intercept": float("nan")}, "'intercept': must be a finite number"),
        ({"intercept": 10**400}, "'intercept': must be a finite number"),
        ({"clip": 0}, "'clip': must be above 0"),
        ({"categorical": {"plan": {"pro": None}}}, "'categorical.plan.pro': must be a finite"),
        ({"numeric": {"age": {"weight": 1, "center": 0}}}, "'numeric.age.scale': is missing"),
        ({"bins": {"age": {"young": 1}}}, "'young' is not a range"),
        ({"crosses": {"site": {}}}, "two different fields"),
        ({"trees": [[SPLIT]]}, "an input that tree_inputs lacks"),
        ({"trees": [[SPLIT, SPLIT]]}, "'trees.0': each split but the first"),
        ({"trees": [[SPLIT[:3]]]}, "'trees.0.0': must have 7 items"),
        ({"trees": [[]]}, "from 1 to 31 splits"),
        ({"settings": {"records": {"text": 7}}}, "'settings.records.text': must be a list"),
    ],
)
def test_a_model_that_it_cannot_read_is_refused_with_the_cause(change, said):
    text = json.dumps(SMALL | change)
    with pytest.raises(StreamLogitError, match=said):
        Model.from_json(text)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b"[" * 100_000])
def test_a_file_without_a_model_is_named(tmp_path, content):
    file = tmp_path / "churn.json"
    with pytest.raises(StreamLogitError, match=r"Cannot read the model .*churn\.json"):
        Model.load(file)
    file.write_bytes(content)
    with pytest.raises(StreamLogitError, match=r"churn\.json is not a stream-logit model"):
        Model.load(file)


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.parent.name)
def test_it_reads_each_stored_model_as_the_daemon_does(file):
    ours = Model.load(file)
    daemons = stream_logit.Model.load(file)
    for member in dataclasses.fields(ours):
        assert getattr(ours, member.name) == getattr(daemons, member.name)
    assert vars(ours.rules.settings) == vars(daemons.rules.settings)
    record = dict.fromkeys(ours.paths, 3)
    assert ours.explain(record) == daemons.explain(record) != []


@pytest.mark.long
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_it_gives_the_daemons_results_on_generated_records(request, settings):
    messages = generated(settings, request.config.getoption("seed"), 7500)
    daemons = trained_on(messages[:4000], settings)
    ours = Model.from_parts(split_model(daemons, 20_000))
    scored = 0
    for message in messages[3000:]:
        result = result_of(ours, message)
        assert result == by_python(daemons, message), message
        scored += isinstance(result, list)
    assert scored > 1500


def test_its_field_options_have_the_daemons_defaults():
    assert vars(ModelFieldOptions()) == vars(FieldSettings())


def test_a_model_that_has_scored_can_be_pickled():
    model = Model.from_json(json.dumps(SMALL))
    expected = model.probability({"plan": "pro"})
    assert pickle.loads(pickle.dumps(model)).probability({"plan": "pro"}) == expected


def test_a_frame_is_scored_if_narwhals_is_installed(monkeypatch):
    model = Model.from_json(json.dumps(SMALL))
    records = [{"plan": "pro"}, {"plan": "basic"}]
    frame = pd.DataFrame(records)
    assert model.probabilities(frame) == model.probabilities(records)
    monkeypatch.setitem(sys.modules, "narwhals", None)
    with pytest.raises(StreamLogitError, match="pip install narwhals"):
        model.probabilities(frame)
