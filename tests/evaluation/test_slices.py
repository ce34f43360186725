"""The model's quality on each value of a field, against scikit-learn on the same records."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stream_logit import evaluate
from stream_logit.evaluation.slices.table import CELLS
from tests.observe.test_verdict import gauges
from tests.support import streams
from tests.support.breaks import BREAKS, Shards, inverted_in, orders
from tests.support.engine import Rig, stored_bytes
from tests.support.live_join import LiveJoin
from tests.support.oracles import sigmoid

BY_COUNT = {"publish.every_records": 1000}
BAD = ("slice", "country")


def expected_of(labels, chances):
    return {
        "records": len(labels),
        "log_loss": metrics.log_loss(labels, chances),
        "baseline_log_loss": metrics.log_loss(labels, [np.mean(labels)] * len(labels)),
        "auc": metrics.roc_auc_score(labels, chances),
        "calibration_ratio": np.sum(chances) / np.sum(labels),
    }


def scored(rig, records):
    outcomes = [each for each in rig.monitor.outcomes if each.published is not None]
    chances = sigmoid(np.concatenate([each.published for each in outcomes]))
    return pd.DataFrame(records[-len(chances) :]).assign(chance=chances)


@pytest.mark.parametrize("shards", [1, 2])
def test_the_metrics_of_a_named_field_are_those_of_its_records_in_the_window(shards):
    records = orders(30_000)
    records[::7] = [record | {"country": None} for record in records[::7]]
    daemon = Shards({"metrics.slices": ["country"]}, shards).feed(records).wait(11)
    tables = [scored(rig, records[n::shards]) for n, rig in enumerate(daemon.rigs)]
    window = pd.concat([table.tail(10_000 // shards) for table in tables]).fillna("other")
    found = gauges(daemon.rigs[-1].monitor)
    assert len([key for key in found if key[0] == "slice_auc"]) == 6
    for value, own in window.groupby("country"):
        for name, figure in expected_of(own.label, own.chance).items():
            assert found[f"slice_{name}", "country", value] == pytest.approx(figure, rel=1e-4)


def test_ties_count_half_and_sampled_negatives_count_for_those_they_stand_for():
    records = [
        {"country": r["country"], "big": r["weight"] > 75, "label": r["label"]}
        for r in orders(8000)
    ]
    settings = {"metrics.slices": "country", "model.negative_sample_rate": 0.25}
    rig = Rig(settings | {"publish.every_records": 5000, "publish.every_seconds": None})
    own = scored(rig.send(records).drain(), records).query("country == 'US'")
    weights = np.where(own.label, 1, 4)
    found = gauges(rig.monitor)
    assert found["slice_auc", "country", "US"] == pytest.approx(
        metrics.roc_auc_score(own.label, own.chance)
    )
    loss = metrics.log_loss(own.label, own.chance, sample_weight=weights)
    assert found["slice_log_loss", "country", "US"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("shards", [1, *(pytest.param(n, marks=pytest.mark.long) for n in (4, 8))])
def test_one_bad_country_is_named_without_a_setting_across_a_kill_and_clears(shards):
    bad = list(map(inverted_in("FR"), orders(30_000, 1)))
    daemon = Shards({"publish.every_seconds": 2}, shards).feed(orders(30_000))
    assert not daemon.kinds()
    daemon.feed(bad[:4000]).kill().feed(bad[4000:10_000]).wait(3)
    assert daemon.kinds(shards - 1) == {BAD}
    status = daemon.feed(bad[10_000:]).kill().wait(3).leader.look()
    assert status["verdict"]["level"] == "warning" and "'country' is 'FR'" in status["warnings"][0]
    worst = status["slices"][0]
    assert (worst["value"], worst["is_bad"]) == ("FR", True) and worst["auc"] < 0.3
    assert not daemon.feed(orders(40_000, 2)).wait(3).kinds()


@pytest.mark.long
@pytest.mark.parametrize("at", [120_000, 120_700, 121_400])
def test_in_a_long_stream_where_blocks_are_passed_over_all_is_still_named_in_time(at):
    state = Rig().send(orders(at)).idle().state
    changes = {
        BAD: (inverted_in("FR"), 7000),
        ("field_stuck", "price"): (lambda record: record | {"price": 0}, 5000),
        ("breaker", ""): (BREAKS["leak"], 5000),
    }
    for warning, (change, within) in changes.items():
        rig = Rig(state=state).send([None] * at + list(map(change, orders(within, 1)))).idle()
        assert warning in {each[:2] for each in rig.monitor.view().warnings}


@pytest.mark.long
def test_it_is_named_with_a_join_too():
    join = LiveJoin(seconds=110, rate=250)
    events = join.events
    events["country"] = np.where(events.id % 20, "DE", "FR")
    is_bad = (events.country == "FR") & (events.id > 15_000)
    unlabeled = events[is_bad & ~events.id.isin(join.labels.id)][["id", "time"]]
    join.labels = pd.concat([join.labels[~join.labels.id.isin(events.id[is_bad])], unlabeled])
    warnings = join.until(110).rig.monitor.view().warnings
    assert join.counts.learned <= 25_500 and BAD in {each[:2] for each in warnings}


@pytest.mark.long
def test_steady_streams_of_twenty_fields_with_ten_values_seldom_warn():
    def has_warned(seed):
        draw = np.random.default_rng(seed)
        codes = draw.integers(10, size=(30_000, 20))
        effects = draw.normal(0, draw.choice([0, 0.1, 0.3, 0.6]), (20, 10))
        logits = effects[np.arange(20), codes].sum(axis=1) + draw.choice([0, -2, -4])
        labels = draw.random(len(codes)) < sigmoid(logits)
        layout = b"{%s" % b"".join(b'"f%d": "v%%d", ' % n for n in range(20)) + b'"label": %d}'
        rows = np.column_stack([codes, labels]).tolist()
        rig = (
            Rig({"publish.every_records": 5000}).send([layout % tuple(row) for row in rows]).drain()
        )
        return any(each.kind == "slice" for o in rig.monitor.outcomes for each in o.changes)

    warned = sum(map(has_warned, range(200)))
    print(f"{warned} of 200 streams warned")
    assert warned <= 5


def test_a_drift_of_the_whole_blames_no_slice():
    records = orders(20_000) + [r | {"label": 1 - r["label"]} for r in orders(20_000, 1)]
    outcomes = Rig(BY_COUNT).send(records).drain().monitor.outcomes
    assert not [each for o in outcomes for each in o.changes if each.kind == "slice"]


@pytest.mark.long
def test_series_are_bounded_and_name_no_rare_personal_or_ignored_value():
    draw = np.random.default_rng(0)
    records = [
        record
        | {"shop": f"s{int(300 ** draw.random())}", "user": f"u{n}", "email": f"a{n % 3}@b.org"}
        | {f"key{n}": "x", "odd": ["other", 'a"b\\c\n<i>'][n % 2]}
        for n, record in enumerate(orders(30_000))
    ]
    named = {"metrics.slices": ["shop", "user", "email", "odd", "contry"]}
    rig = Rig(BY_COUNT | named).send(records).idle()
    series = [key[1:] for key in gauges(rig.monitor) if key[0] == "slice_records"]
    shops = {value for field, value in series if field == "shop"}
    assert len(shops) == 21 and {"s1", "s2", "s10", "other"} <= shops
    others = {each for each in series if each[0] != "shop"}
    assert others == {("user", "other"), ("odd", "other"), ("odd", 'a"b\\c\n<i>')}
    unmatched = {each.field for each in rig.monitor.view().warnings if each.kind == "slices"}
    assert unmatched == {"email", "contry"}
    assert {each.field for each in rig.monitor.slices()} == {"shop", "user", "odd", "country"}
    assert len(rig.pipeline.stats.slices.save().cells) <= CELLS

    heir = Rig(named | {"records.ignore": ["shop"]}, state=rig.state)
    assert b"cshop" not in stored_bytes(heir.checkpointer.state())


def test_a_value_that_comes_late_is_watched_and_without_the_setting_nothing_is_exported():
    late = [r | {"country": "BR"} if r["country"] == "FR" else r for r in orders(20_000, 1)]
    rig = Rig(BY_COUNT).send(orders(20_000) + late).drain()
    assert {each.value for each in rig.monitor.slices()} == {"DE", "US", "GB", "JP", "BR"}
    assert not [key for key in gauges(rig.monitor) if key[0].startswith("slice_")]


def test_evaluate_gives_the_slices_of_the_whole_file(tmp_path, cli):
    records = list(map(inverted_in("FR"), orders(25_000)))
    file = streams.write_csv(tmp_path / "a.csv", records)
    result = evaluate(file, predictions=tmp_path / "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv").assign(country=[r["country"] for r in records])
    own = rows[1000:].query("country == 'FR'")
    worst = result.slices[0]._asdict()
    assert [worst.pop(key) for key in ("field", "value", "is_bad")] == ["country", "FR", True]
    assert worst == pytest.approx(expected_of(own.label, own.published), rel=1e-4)
    assert (
        json.loads(cli("evaluate", file, "--json").out)["slices"][0] == result.slices[0]._asdict()
    )
    assert f"country=FR    {len(own):,}" in cli("evaluate", file).out
