"""The compiled paths of `score`, for kept fields and bare records, against the plain `Model`."""

import json
import random

import numpy as np
import pytest

from stream_logit import Model, RecordError
from stream_logit.model.json_codec import decode_json, encode_json
from stream_logit.model.keeping import kept_from
from stream_logit.publishing.bulk_scoring import BulkScorer
from stream_logit.records.messages import Messages
from stream_logit.scoring import kept
from stream_logit.scoring.kept import KeptFields

KEYS = ['"a"', '"b"', '"a.b"', '"ab"', '"r"', '"s"', '"r.s"', '"é"', '""', '"\\u0061"', '"0"']
SCALARS = ["1", "-0", "2.50", "1e999", "1" * 30, "NaN", "null", "true", '"x"', '"\\n\\"é"', '""']
PATHS = ("a", "a.b", "a.0", "b.a.b", "é", "r", "r.s.a", "a.", "")
ROOTS = [None, "r", "r.s"]


def value(draw, depth):
    kind = draw.random() if depth else 1
    if kind < 0.1:
        return f"[{','.join(value(draw, depth - 1) for _ in range(draw.randrange(3)))}]"
    return an_object(draw, depth - 1) if kind < 0.5 else draw.choice(SCALARS)


def an_object(draw, depth):
    space = draw.choice(["", "", " ", "\n"])
    keys = draw.choices(KEYS, k=draw.randrange(5))
    members = (f"{space}{key}{space}:{space}{value(draw, depth)}{space}" for key in keys)
    return f"{{{','.join(members)}}}"


def generated(count):
    draw = random.Random(0)
    prefixes = [b""] * 8 + [b"\0\0\0\0\1", b"\xef\xbb\xbf", b" "]
    return [draw.choice(prefixes) + an_object(draw, 3).encode() for _ in range(count)]


def model_with(root):
    numeric = {path: {"weight": 0.1, "center": 0, "scale": 1} for path in ("a", "a.b", "r.a")}
    weights = {"numeric": numeric, "categorical": {"b": {"x": 1}, "s": {"x": -1}}, "clip": 5}
    return Model(intercept=0.1, settings={"records": {"root": root}}, **weights)


def chance(model, message):
    try:
        return model.probability(message)
    except RecordError:
        return np.nan


@pytest.mark.parametrize("root", ROOTS)
def test_bare_and_wrapped_records_in_any_mix_are_scored_as_the_model_does(root):
    model, messages = model_with(root), generated(5000)
    scored = BulkScorer(model).score(Messages.of(messages))
    expected = [chance(model, message) for message in messages]
    is_delete = np.isnan(scored.probabilities) & [b"null" in each for each in messages]
    assert scored.probabilities[~is_delete] == pytest.approx(
        np.array(expected)[~is_delete], nan_ok=True
    )
    assert (~np.isnan(scored.probabilities)).sum() > 2500


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize("paths", [*zip(PATHS), PATHS[:2]], ids=str)
def test_kept_fields_are_those_that_the_library_finds(root, paths):
    model = model_with(root)
    messages = [each for each in generated(1500) if not np.isnan(chance(model, each))]
    fields = KeptFields(BulkScorer(model), Messages.of(messages), paths)
    for at, message in enumerate(messages):
        expected = encode_json(kept_from(decode_json(message), model.rules, paths), strict=True)
        assert json.loads(b"{%s}" % fields.text(at)[1:]) == json.loads(expected), message


@pytest.mark.parametrize("also", [(), ("list",)])
def test_a_records_own_null_is_not_replaced_by_its_envelopes_value(also):
    messages = Messages.of([b'{"id":"outer","r":{"id":null,"list":[]}}'])
    fields = KeptFields(BulkScorer(model_with("r")), messages, ("id", *also))
    assert fields.text(0).startswith(b',"id":null') and "id" not in fields.found


def test_plain_records_need_no_library(monkeypatch):
    scorer = BulkScorer(model_with("r"))
    messages = Messages.of([b'{"id":7,"r":{"a":1,"b":"x"}}', b'{"a":2,"b":"y","id":"k"}'])
    monkeypatch.setattr(kept, "decode_json", None)
    reading = scorer.score(messages).reading
    assert reading.kept.tolist() == [0, 1] and not len(reading.slow)
    fields = KeptFields(scorer, messages, ("id", "b", "c"))
    assert [fields.text(at) for at in range(2)] == [
        b',"id":7,"b":"x","c":null',
        b',"id":"k","b":"y","c":null',
    ]
    assert fields.found == {"id", "b"}
