"""`model.bins` and `model.crosses`."""

import math
import re
from itertools import product

import numpy as np
import pytest

from stream_logit import OnlineLogit, RecordError, SettingsError, evaluate
from stream_logit.features.bins import BinsState
from stream_logit.settings.sources import validate_settings
from tests.support import streams
from tests.support.engine import Rig, stored_bytes
from tests.support.offline import learned, loss_on, unbroken_live_weights
from tests.support.oracles import weights_of

RECORDS, UNSEEN = streams.curved(6000), streams.curved(2000, 1)
BINS, CROSS = {"model.bins": ["age"]}, {"model.crosses": [["site", "device"]]}
ALL = {"model.bins": "*", "model.crosses": [["*", "*"]]}
NUMBERS = {"records.numeric": ["age", "x", "y"]}  # so that no age is also a category


def bounds(name):
    return tuple(map(float, name[1:-1].split(", ")))


def test_a_cross_solves_an_exclusive_or():
    draw = np.random.default_rng(0).integers(2, size=(2000, 2)).tolist()
    records = [{"site": "ab"[s], "device": "pq"[d], "label": s ^ d} for s, d in draw]
    assert loss_on(learned(records).model(), records) > 0.68
    model = learned(records, CROSS).model()
    assert loss_on(model, records) < 0.02 and (model.format, model.needs) == (2, ["crosses"])
    assert model.explain({"site": "a", "device": "q"})[0][0] == "site=a × device=q"


def test_bins_learn_a_hump_and_read_well():
    plain, model = learned(RECORDS, NUMBERS).model(), learned(RECORDS, NUMBERS | BINS).model()
    assert loss_on(model, UNSEEN) < 0.92 * loss_on(plain, UNSEEN)
    assert (plain.format, model.format, list(model.bins)) == (1, 2, ["age"])
    assert b"bins" not in plain.to_json().partition(b'"intercept"')[2]
    names = [name for name, _ in model.reasons({"age": 42}, 10)[0] if name != "age"]
    assert len(names) == 2 and "age in [40, 50)" in names
    assert all(re.fullmatch(r"age in \[\d\d, \d\d\)", name) for name in names)


def test_they_are_learned_as_categories_written_out_would_be():
    fixed = {"model.alpha_floor": 0.01}
    model = learned(RECORDS[:400], fixed | BINS | CROSS).live_model()  # before any quantiles
    steps = list(model.bins["age"])

    def written_out(record):
        (step,) = [name for name in steps if bounds(name)[0] <= record["age"] < bounds(name)[1]]
        return record | {"pair": f"{record['site']} × {record['device']}", "step": step}

    without_words = fixed | {"records.categorical": ["pair", "step"]}
    twin = learned(list(map(written_out, RECORDS[:400])), without_words).live_model()
    assert model.bins["age"] == pytest.approx(twin.categorical["step"], abs=1e-5)
    assert model.crosses["site × device"] == pytest.approx(twin.categorical["pair"], abs=1e-5)


def test_neither_batching_nor_restarts_change_the_model():
    settings, state = ALL | {"model.max_features": 4096}, None
    for stop in (1, 250, 499, 500, 501, 3000):
        rig = Rig(settings, state=state)
        state = rig.send(RECORDS[:stop]).idle().state
    found = weights_of(rig.pipeline.live().to_unpublished_model(rig.settings, {}))
    assert found == unbroken_live_weights(RECORDS[:3000], settings)


def test_the_learner_and_its_model_agree():
    learner = learned(RECORDS, ALL)
    expected = learner.live_model().probabilities(UNSEEN)
    assert learner.probabilities(UNSEEN) == pytest.approx(expected, abs=1e-5)


def test_missing_constant_and_wild_values_have_defined_bins():
    wild = [0, -0.0, 5e-324, -5e-324, 1e-6, -1e-6, 1e12, 1.7e308, -1.7e308, 39.99999999999999, 40]
    records = [
        {"wild": wild[n % len(wild)], "same": 7, "none": None, "far": 1e9 + n % 8, "label": n % 2}
        for n in range(1500)
    ]
    model = (learner := learned(records, ALL)).live_model()
    assert list(model.bins["same"]) == ["[7, 8)"] and "none" not in model.bins
    assert len(model.bins["far"]) > 7  # quantiles part what steps cannot
    of_sentinels = {"[-inf, -9.999999999999998e+99)", "[1e+100, inf)"}
    assert of_sentinels < model.bins["wild"].keys()
    others = model.bins["wild"].keys() - of_sentinels
    for value in wild:
        holding = [name for name in others if bounds(name)[0] <= value < bounds(name)[1]]
        assert len(holding) in (1, 2), value
    chances = model.probabilities(records)
    assert learner.probabilities(records) == pytest.approx(chances, abs=1e-5)


@pytest.mark.parametrize(
    ("crosses", "made"),
    [
        ([["*", "*"]], ["a × n", "a × u.x", "a × u.y", "n × u.x", "n × u.y", "u.x × u.y"]),
        ([["u", "a"]], ["u.x × a", "u.y × a"]),
        ([["a", "u.x"], ["u.x", "a"], ["a", "n"], ["a", "f"], ["a", "t"]], ["a × n", "a × u.x"]),
    ],
)
def test_each_two_fields_of_categories_are_crossed_once(crosses, made):
    record = {"u": {"y": True, "x": ["p", "q"]}, "a": "z", "n": 3, "f": 0.5, "t": "hi", "label": 1}
    model = learned([record], {"model.crosses": crosses, "records.text": "t"}).live_model()
    assert sorted(model.crosses) == made


def test_too_many_pairs_reject_the_record_and_nothing_else():
    def lists(first, second):
        return {"site": list(map("s{}".format, range(first))), "label": 1} | {
            "device": list(map("d{}".format, range(second)))
        }

    rig = Rig(CROSS | {"model.max_features": 20_000, "publish.min_frequency": 1})
    rig.send([*RECORDS[:5], lists(100, 99), lists(5000, 5000), lists(99, 99), *RECORDS[5:9]]).idle()
    rejections = [each for outcome in rig.monitor.outcomes for each in outcome.reading.rejections]
    assert [(each.offset, each.reason) for each in rejections] == [(n, "too_large") for n in (5, 6)]
    assert rig.pipeline.learned == 10 and "model.crosses" in rejections[0].message
    assert len(rig.models[-1].crosses["site × device"]) > 99 * 99
    with pytest.raises(RecordError, match=r"model\.crosses"):
        rig.models[-1].probability(lists(100, 99))


def test_from_python_too_many_pairs_raise_and_nothing_is_learned():
    learner, names = OnlineLogit(CROSS), list(map("k{}".format, range(100)))
    with pytest.raises(RecordError, match=r"record 3: .*model\.crosses"):
        learner.learn([*RECORDS[:3], {"site": names, "device": names, "label": 1}])
    assert learner.records == 0


@pytest.mark.parametrize("length", [*range(118, 126), 200, 250])
def test_names_at_the_limit_are_whole_or_left_out(length):
    records = [
        {"a": "é" * (length // 2) + "x" * (length % 2), "b": "y" * length, "n" * length: n % 9}
        | {"label": n % 2}
        for n in range(600)
    ]
    model = (learner := learned(records, ALL)).live_model()
    assert bool(model.crosses) == (2 * length + 12 <= 256) and bool(model.bins) == (length < 202)
    assert learner.probabilities(records) == pytest.approx(model.probabilities(records), abs=1e-5)


@pytest.mark.parametrize(
    "crosses",
    [
        ["site", "device"],
        [["site"]],
        [["a", ""]],
        3,
        [["a×b", "c"]],
        [*product("ab" * 51, "cd" * 51)],
    ],
)
def test_unfit_crosses_are_refused_at_start(crosses):
    with pytest.raises(SettingsError, match=r"model\.crosses"):
        validate_settings({"model.crosses": crosses})


def test_a_path_that_matches_nothing_gets_a_warning(tmp_path):
    settings = NUMBERS | {"model.bins": ["Age", "x"], "model.crosses": [["site", "age"]]}
    found = evaluate(streams.write_csv(tmp_path / "a.csv", RECORDS[:500]), settings).warnings
    assert [re.match(r"model\.(\w+) lists '(\w+)'", each).groups() for each in found] == [
        ("bins", "Age"),
        ("crosses", "age"),
    ]


def test_turning_them_on_across_a_restart_gets_no_warning():
    heir = Rig(BINS | CROSS, state=Rig().send(RECORDS[:1000]).idle().state)
    assert heir.idle().send(RECORDS[:2000]).idle().look()["warnings"] == []


def test_with_nothing_to_bin_or_cross_the_published_model_is_the_plain_one():
    records = [{"site": r["site"], "label": r["label"]} for r in RECORDS]
    assert weights_of(learned(records, ALL).model()) == weights_of(learned(records).model())


def test_a_field_that_is_ignored_later_leaves_no_bin_or_pair():
    rig = Rig(ALL).send(RECORDS[:1000]).idle()
    heir = Rig(ALL | {"records.ignore": ["age", "site"]}, state=rig.state)
    model = heir.send(RECORDS[:1001]).idle().models[-1]
    assert model.paths == {"x", "y", "device"}
    assert b"site" not in stored_bytes(heir.state)
    assert "age" not in str(heir.state.get(BinsState))


def test_a_warm_start_goes_on_with_the_same_bins():
    model = learned(RECORDS, ALL).model()
    heir = OnlineLogit(ALL, warm_start=model)
    assert heir.probabilities(UNSEEN) == pytest.approx(model.probabilities(UNSEEN), abs=1e-4)
    heir.learn([record | {"age": math.sqrt(record["age"]) + 40} for record in UNSEEN])
    assert set(heir.model().bins["age"]) == set(model.bins["age"])
