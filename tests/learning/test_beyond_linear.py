"""Bins, crosses and trees together: across restarts, with shards and the join, and compared."""

import json

import pytest
import yaml

from stream_logit import evaluate
from stream_logit.features.bins import BinsState
from stream_logit.learning.trees.trainer import TreesState
from tests.support import joins, streams
from tests.support.engine import Rig
from tests.support.offline import BEYOND_LINEAR, loss_on
from tests.support.oracles import weights_of

RECORDS, UNSEEN = streams.curved(6000), streams.curved(1000, 1)


def fed(rig, records):
    """Waits for the trees, which a daemon would not."""
    for start in range(0, len(records), 500):
        rig.send(records[start : start + 500]).idle()
        if rig.pipeline.trees and rig.pipeline.trees.growing:
            rig.pipeline.trees.growing.join()
    return rig


def linear_weights(rig):
    found = rig.pipeline.learner.freeze().by_name()
    return dict(found["numeric"].items()), found["categorical"]


def publishable(rig):
    return rig.pipeline.publishable().to_model(rig.settings, {})


@pytest.fixture(scope="module")
def with_all():
    return fed(Rig(BEYOND_LINEAR), RECORDS)


def test_turning_them_on_moves_no_prediction():
    rig = fed(Rig(), records := streams.mixed(3000))
    heir = Rig(BEYOND_LINEAR, state=rig.state)
    assert linear_weights(heir) == linear_weights(rig)
    before, after = publishable(rig), publishable(heir)
    assert after.probabilities(records) == pytest.approx(before.probabilities(records), abs=1e-6)
    assert not {"bins", "crosses", "trees"} & set(before.needs)
    assert set(after.needs) > set(before.needs)


@pytest.mark.parametrize("kept", [None, *BEYOND_LINEAR])
def test_turning_them_off_keeps_the_linear_weights_and_drops_the_rest(with_all, kept):
    heir = Rig({kept: BEYOND_LINEAR[kept]} if kept else {}, state=with_all.state)
    assert linear_weights(heir) == linear_weights(with_all)
    model = heir.send([*RECORDS, UNSEEN[0]]).idle().models[-1]
    still_on = {kept.removeprefix("model.")} if kept else set()
    assert set(model.needs) == {"numbers_as_categories"} | still_on
    assert model.records == 6001


def test_a_restart_keeps_all_of_them(with_all):
    heir, before = Rig(BEYOND_LINEAR, state=with_all.state), publishable(with_all)
    assert before.bins and before.crosses and before.trees
    assert (weights_of(publishable(heir)), publishable(heir).trees) == (
        weights_of(before),
        before.trees,
    )
    assert len(with_all.state.get(TreesState).sample.keys) <= 100_000


def test_trees_that_ask_for_an_ignored_field_are_dropped(with_all):
    heir = Rig(BEYOND_LINEAR | {"records.ignore": "age"}, state=with_all.state)
    assert "age" not in heir.send([*RECORDS, UNSEEN[0]]).idle().models[-1].paths
    assert "age" not in str(heir.state.get(TreesState).forest)


def test_shards_share_one_set_of_bins_and_trees(with_all):
    settings = BEYOND_LINEAR | {"model.shards": 3}
    rigs = [leader := Rig(settings)]
    rigs += [Rig(settings, shard=shard, beside=leader) for shard in (1, 2)]
    records = RECORDS + streams.curved(9000, 2)
    for start in range(0, len(records), 1500):
        for shard in (2, 1, 0):
            fed(rigs[shard], records[start + shard : start + 1500 : 3])
    model = leader.models[-1]
    assert all(
        r.pipeline.learner.transforms.bins.edges == leader.state.get(BinsState).edges for r in rigs
    )
    assert all(rig.pipeline.trees.forest for rig in rigs) and model.trees
    assert loss_on(model, UNSEEN) < 1.03 * loss_on(with_all.models[-1], UNSEEN)


def test_they_work_with_the_join(with_all, tmp_path):
    events, labels = joins.late_stream(RECORDS, delay=5000)
    events.to_csv(tmp_path / "events.csv", index=False)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    settings = {"join": {"id": "id", "window": "1m"}, "records.time": "time"} | BEYOND_LINEAR
    model = evaluate(tmp_path / "events.csv", settings, labels=tmp_path / "labels.csv").model
    assert model.trees and model.paths == {"age", "x", "y", "site", "device"}
    assert loss_on(model, UNSEEN) < 1.05 * loss_on(with_all.models[-1], UNSEEN)


@pytest.mark.long
def test_compare_prints_each_loss_and_settings_that_give_the_best(cli, tmp_path):
    file = streams.write_csv(tmp_path / "a.csv", RECORDS[:3000])
    table, _, pasted = cli("evaluate", file, "--compare").out.partition("Settings to paste:")
    found = json.loads(cli("evaluate", file, "--compare", "--json").out)
    losses = {", ".join(each["model"]): each["log_loss"] for each in found["variants"]}
    assert losses[""] == pytest.approx(evaluate(file).since_first_version["log_loss"], rel=1e-9)
    assert losses[""] > max(list(losses.values())[1:])
    assert {"bins", "crosses", "trees"} < losses.keys()
    assert all(f"{loss:.4f}" in table for loss in losses.values())
    assert yaml.safe_load(pasted) == {"model": found["best"]}
    best = evaluate(file, yaml.safe_load(pasted)).since_first_version["log_loss"]
    assert best == pytest.approx(losses[", ".join(found["best"])], rel=1e-9)
    assert best < 1.011 * min(losses.values())


def test_compare_suggests_nothing_for_a_straight_line(cli, tmp_path):
    file = streams.write_csv(tmp_path / "a.csv", streams.steady(3000))
    out = cli("evaluate", file, "--compare").out
    assert "None of them is worth" in out and "no two fields of categories" in out
    short = streams.write_csv(tmp_path / "b.csv", RECORDS[:900])
    assert "publish.every_records" in cli("evaluate", short, "--compare", expect=1).err
