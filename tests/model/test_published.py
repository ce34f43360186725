"""The published format, its parts, and the Python API around it."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import stream_logit
from stream_logit import Model, OnlineLogit, RecordError, SettingsError, StreamLogitError
from stream_logit.kafka.store.weights_log import WeightsReader, WeightsWriter
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.settings.sources import validate_settings
from stream_logit.sharding.exchange import Exchange
from tests.support import oracles, streams
from tests.support.offline import learn, learned, read


@pytest.mark.parametrize(
    "model",
    [{}, {"alpha_floor": 0.01}, {"standardize": False}, {"negative_sample_rate": 0.1}],
    ids=str,
)
def test_a_few_lines_reproduce_the_learners_probabilities_from_the_json(model):
    records = [r | {"note": f"{r['city']}, {r['age']}!"} for r in streams.mixed(2200)]
    learner = learned(records[:2000], {"model": model, "records.text": ["note"]})
    later = [*records[2000:], records[0] | {"age": 1e9, "city": "unseen"}]
    plain = json.loads(learner.live_model().to_json())
    expected = [oracles.probability(plain, record) for record in later]
    assert learner.probabilities(later) == pytest.approx(expected, abs=1e-6)
    assert Model.from_json(json.dumps(plain)).probabilities(later) == pytest.approx(expected)


@pytest.mark.parametrize("max_features", [300, 100_000], ids=["evicting", "growing"])
@pytest.mark.parametrize("floor", ["auto", 0.01])
@pytest.mark.parametrize("with_peer", [False, True])
def test_published_scores_are_those_of_the_json_as_new_features_come(
    max_features, floor, with_peer
):
    model = {"max_features": max_features, "alpha_floor": floor, "shards": 1 + with_peer}
    settings = validate_settings({"model": model})
    exchange = Exchange()
    own, records = Pipeline(settings, 0, exchange), streams.clicks(900)
    if with_peer:
        peer = Pipeline(settings, 1, exchange)
        learn(peer, read(records[600:]))
        exchange.offer(1, peer.contribution(peer.save()))
    learn(own, read(records[:300]))
    plain = json.loads(
        own.publisher.release(own.learned, {}).candidate.to_model(settings, {}).to_json()
    )
    later = [record | {"w": n % 3} for n, record in enumerate(records[300:])]
    logits = np.concatenate([each.published for each in learn(own, read(later, weight="w"))])
    expected = [oracles.probability(plain, record) for record in later]
    assert oracles.sigmoid(logits) == pytest.approx(expected, abs=1e-6)


def parts_of(model, version):
    messages = WeightsWriter(0, 5000).messages(model.model_copy(update={"version": version}))
    return [SimpleNamespace(key=k, value=v, headers=h) for k, v, h in messages]


def test_parts_fit_their_limit_and_only_all_of_one_version_make_a_model():
    records, everything = streams.clicks(200), {"publish.min_frequency": 1}
    old, new = learned(records[:100], everything).model(), learned(records, everything).model()
    first, second, reader = parts_of(old, 1), parts_of(new, 2), WeightsReader("t")
    assert len(first) > 5 and max(len(part.value) for part in first + second) <= 5000
    for part in first + second[:-1]:
        reader.add(part)
    assert oracles.weights_of(reader.model()) == oracles.weights_of(old)
    reader.add(second[-1])
    assert oracles.weights_of(reader.model()) == oracles.weights_of(new)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"format": 3}', "format 3.*Upgrade"),
        ('{"format": 1, "intercept": 0, "parts": 3}', "one of a model's 3 parts"),
        ('{"format": 1, "intercept": NaN}', "not a stream-logit model"),
        ('{"intercept": 1, "weights": {}}', "--model-out"),
        ("", "not a stream-logit model"),
    ],
)
def test_a_file_that_is_no_whole_model_is_refused(tmp_path, text, said):
    (file := tmp_path / "model.json").write_text(text)
    with pytest.raises(StreamLogitError, match=said):
        Model.load(file)


def test_scoring_and_following_never_import_numba():
    code = """if True:
        import sys
        from stream_logit import Model, ModelFollower
        assert Model(intercept=0).probability({"a": 1}) == 0.5
        assert "numba" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_arrays_and_dicts_give_the_same_model():
    records, names = streams.steady(500, width=3), ["x0", "x1", "x2"]
    x = np.array([[record[name] for name in names] for record in records])
    found = OnlineLogit().learn_arrays(x, oracles.labels_of(records), names=names)
    assert np.array_equal(found, OnlineLogit().learn(records))
    with pytest.raises(SettingsError, match="a row for each label"):
        OnlineLogit().learn_arrays(x, [1])


def test_one_bad_record_raises_and_nothing_is_learned():
    learner = OnlineLogit()
    with pytest.raises(RecordError, match=r"record 3000: .*maybe") as raised:
        learner.learn([*streams.steady(3000), {"label": "maybe"}])
    assert (learner.records, raised.value.reason) == (0, "bad_label")


def test_paths_serve_as_settings_and_as_a_warm_start(tmp_path):
    (settings := tmp_path / "s.yaml").write_text("records: {label: won}")
    first = OnlineLogit(settings)
    first.learn([{"won": n % 2, "c": "ab"[n % 2]} for n in range(50)])
    first.model().save(tmp_path / "m.json")
    second = OnlineLogit(str(settings), warm_start=tmp_path / "m.json")
    assert second.probabilities({"c": "b"}) == pytest.approx(
        first.model().probabilities({"c": "b"})
    )


def test_numpy_values_are_plain_values():
    record = {"x": np.float32(0.5), "v": np.arange(2), "b": np.bool_(True), "label": np.int8(1)}
    plain = {"x": 0.5, "v": [0, 1], "b": True, "label": 1}
    model = learned([record, {"x": 2, "v": [3, 4], "label": 0}]).live_model()
    assert model.probability(record) == model.probability(plain) != model.probability({})


def test_every_public_name_can_be_imported():
    assert all(getattr(stream_logit, name).__name__ == name for name in stream_logit.__all__)


def test_a_large_model_has_six_decimals_and_negligible_weights_can_be_left_out():
    records = streams.clicks(3000)
    fixed = {"model.alpha_floor": 0.01, "publish.min_frequency": 1}
    learner, pruning = (
        learned(records, fixed),
        learned(records, fixed | {"publish.min_weight": 0.003}),
    )
    model, pruned = learner.model(), pruning.model()
    assert model.probabilities(records[:200]) == pytest.approx(
        learner.probabilities(records[:200]), abs=1e-5
    )
    every, kept = (
        {f: t.weight for f, t in m.terms() if f.kind != "numeric"} for m in (model, pruned)
    )
    assert len(every) > 10_000 and all(weight == round(weight, 6) for weight in every.values())
    assert kept.keys() >= {f for f, w in every.items() if abs(w) > 0.00301} and len(
        kept
    ) < 0.8 * len(every)
    assert min(map(abs, kept.values())) >= 0.003 and pruned.numeric == model.numeric


def test_a_value_is_shown_against_the_average_of_its_field():
    draw = np.random.default_rng(0)
    plans = draw.choice(["basic", "plus", "trial"], 20_000, p=[0.6, 0.3, 0.1])
    labels = draw.random(len(plans)) < np.where(plans == "trial", 0.06, 0.02)
    records = [
        {"plan": p, "label": y} for p, y in zip(plans.tolist(), labels.tolist(), strict=True)
    ]
    model = learned(records).model()
    weights = model.categorical["plan"]
    assert max(weights.values()) < 0
    effect = weights["trial"] - np.mean([weights[plan] for plan in plans])
    for shown in (model.strongest(), model.top_features, model.reasons({"plan": "trial"}, 5)[0]):
        assert shown[0] == ("plan=trial", pytest.approx(effect, abs=1e-5)) and effect > 0.5
    added = sum(each for _, each in model.explain({"plan": "trial"}))
    assert model.intercept + added == pytest.approx(model.logit({"plan": "trial"}))
