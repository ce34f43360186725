"""A broken feed is kept from the served model, with no settings."""

import json

import numpy as np
import pandas as pd
import pytest

from stream_logit import OnlineLogit, evaluate
from stream_logit.publishing.history.index import Index
from stream_logit.state.breaks import Break
from tests.support import streams
from tests.support.breaks import BREAKS, Shards, orders
from tests.support.engine import Rig, stored_bytes
from tests.support.live_join import LiveJoin
from tests.support.offline import loss_on

TRIPPED = ("breaker", "")
GOOD = orders(24_000)
LATER = orders(30_000, 1)
FRESH = orders(2000, 2)


def broken(kind, count=20_000):
    return list(map(BREAKS[kind], orders(count, 3)))


def worst_loss(models):
    return max(loss_on(model, FRESH) for model in models)


@pytest.mark.parametrize("kind", BREAKS)
@pytest.mark.parametrize(
    ("shards", "is_killed"),
    [
        (1, True),
        *(
            pytest.param(*each, marks=pytest.mark.long)
            for each in ((1, False), (4, False), (4, True))
        ),
    ],
)
def test_it_is_named_in_time_never_served_and_undone_once_mended(kind, shards, is_killed):
    daemon = Shards(shards=shards).feed(GOOD)
    before = loss_on(daemon.served, FRESH)
    first = len(daemon.models)
    bad = broken(kind)
    daemon.feed(bad[:7000])
    if is_killed:
        daemon.kill()
    daemon.feed(bad[7000:10_000]).wait(1)
    assert all(TRIPPED in daemon.kinds(shard) for shard in range(shards))
    daemon.feed(bad[10_000:]).wait(11)
    if is_killed:
        daemon.kill().wait(11)
    assert worst_loss(daemon.models[first - 1 :]) <= 1.1 * before
    assert daemon.served.records <= len(GOOD)

    daemon.feed(LATER).wait(21)
    assert not daemon.kinds()
    assert daemon.served.records == len(GOOD) + len(bad) + len(LATER)
    assert worst_loss(daemon.models[first - 1 :]) <= 1.1 * before
    assert "refund" not in daemon.served.paths
    assert daemon.leader.look()["verdict"]["level"] == "good"


def test_after_the_break_it_learns_as_if_those_records_had_never_come():
    rig = Rig().send(GOOD).idle().send(broken("all 0")).idle()
    since = rig.state.get(Break).learned
    rig.send(LATER).idle()
    (_, mended) = rig.look()["marks"]
    undone = int(mended["message"].split("from ")[1].split()[0].replace(",", ""))
    assert len(GOOD) - 3000 <= since <= len(GOOD) and 20_000 <= undone <= 25_000
    oracle = OnlineLogit()
    oracle.learn(GOOD[:since])
    expected = oracle.learn(LATER[since + undone - len(GOOD) - 20_000 :])
    live = rig.monitor.joined(lambda outcome: outcome.live)[-len(expected) :]
    assert np.allclose(1 / (1 + np.exp(-live)), expected)


def test_labels_that_are_respelt_trip_it_and_the_page_says_why_and_what_to_do():
    def spelt(records, positive):
        return [r | {"label": positive if r["label"] else "ok"} for r in records]

    daemon = Shards({"records.positive": "fraud"}).feed(spelt(GOOD, "fraud"))
    status = daemon.feed(spelt(LATER[:10_000], "fraudulent")).leader.look()
    assert status["verdict"]["level"] == "bad" and status["isTripped"]
    for words in ("labels have collapsed", "records.positive", "stream-logit accept"):
        assert words in status["verdict"]["detail"]


@pytest.mark.parametrize("kind", ["all 0", "leak"])
@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.long
def test_accept_publishes_what_was_learned_and_it_does_not_trip_again(kind, shards):
    bad = broken(kind, 40_000)
    daemon = Shards(shards=shards).feed(GOOD).feed(bad[:15_000]).wait(11)
    daemon.command("accept").wait(2)
    assert TRIPPED not in daemon.kinds()
    assert daemon.served.records == len(GOOD) + 15_000
    daemon.feed(bad[15_000:]).wait(21)
    assert TRIPPED not in daemon.kinds() and daemon.served.records == len(GOOD) + 40_000
    assert loss_on(daemon.served, bad[:1000]) < 0.05


@pytest.mark.parametrize("kind", ["all 0", "leak"])
@pytest.mark.long
def test_a_version_that_went_out_in_the_first_moments_of_a_break_is_replaced(kind):
    rig = Rig({"publish.every_records": 20}).send(GOOD[:6000] + broken(kind, 7000)).drain()
    assert rig.models[-2].records > 6000 >= rig.models[-1].records > 3000
    assert [model.version for model in rig.models] == list(range(1, len(rig.models) + 1))


@pytest.mark.long
def test_a_break_within_a_backlog_is_undone_or_ends_in_a_version_from_before():
    before = loss_on(Rig().send(GOOD).idle().models[-1], FRESH)
    assert worst_loss(Rig().send(GOOD + broken("all 1")).idle().models) <= 1.1 * before
    assert worst_loss(Rig().send(GOOD + broken("leak") + LATER).idle().models) <= 1.1 * before


@pytest.mark.long
def test_a_break_in_one_shard_holds_all_and_is_undone_in_that_one():
    def is_us(position, record):
        return record["country"] == "US"

    daemon = Shards(shards=2).feed(GOOD, is_us)
    before = loss_on(daemon.served, FRESH)
    daemon.feed([r | {"label": 0} if is_us(0, r) else r for r in LATER], is_us)
    assert TRIPPED in daemon.kinds()
    daemon.feed(GOOD, is_us).wait(21)
    assert worst_loss(daemon.models[1:]) <= 1.1 * before and TRIPPED not in daemon.kinds()
    assert daemon.served.records == 2 * len(GOOD) + len(LATER)


def test_ignoring_the_leak_mends_the_feed_and_takes_the_field_from_the_savepoint_too():
    daemon = Shards().feed(GOOD).feed(broken("leak in an old field")).wait(11)
    before = loss_on(daemon.served, FRESH)
    daemon.kill({"records.ignore": ["age"]})
    assert b"nage" not in stored_bytes(daemon.leader.checkpointer.state())
    daemon.feed(broken("leak in an old field", 5000)).wait(11)
    assert TRIPPED not in daemon.kinds() and "age" not in daemon.served.paths
    assert loss_on(daemon.served, FRESH) <= 1.1 * before


@pytest.mark.long
def test_a_pin_and_the_gate_keep_their_version_and_the_history_holds_nothing_of_the_break():
    pinned = Shards().feed(GOOD).command("pin")
    versions = len(pinned.models)
    assert len(pinned.feed(broken("all 0")).feed(LATER).models) == versions
    gated = Shards({"publish.gate": True}).feed(GOOD).feed(broken("leak")).feed(LATER).wait(11)
    assert worst_loss(gated.models[1:]) <= 1.1 * loss_on(pinned.served, FRESH)
    assert gated.served.records > len(GOOD) + 20_000

    rig = Rig({"publish.every_records": 20})
    rig.store.index = Index()
    rig.send(GOOD[:3000] + broken("all 0", 7000)).drain()
    kept = [each.savepoint for each in rig.store.checkpoints if each.savepoint]
    assert kept[-1].model.records <= 3000 and not any(each.state.find(Break) for each in kept)


@pytest.mark.long
@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("kind", ["all 1", "leak"])
def test_with_a_join_and_a_kill(kind, shards):
    join = LiveJoin(seconds=200, rate=300, shards=shards)
    events = join.events
    is_broken = events.id.between(18_000, 36_000)
    if kind == "leak":
        events["refund"] = events.id.isin(join.labels.id).astype(int).where(is_broken)
    else:
        join.labels = pd.concat([join.labels, events[is_broken][["id", "time"]]])
    before = join.until(65).served_loss()
    losses = [join.until(second).served_loss() for second in range(70, 105, 5)]
    assert "breaker" in {each.kind for each in join.rig.monitor.view().warnings}
    join.restart()
    losses += [join.until(second).served_loss() for second in range(105, 200, 5)]
    assert max(losses) <= 1.1 * before
    assert join.rig.serving.model.records > 45_000 and not join.rig.look()["isTripped"]


def usual_streams():
    yield from (streams.drifting(kind, 40_000) for kind in streams.DRIFTS)
    yield streams.flipping(30_000, 15_000)
    yield from (streams.in_bursts(GOOD + LATER, size) for size in (500, 5000))
    yield [r | {"sure": r["label"]} for r in GOOD]
    for rate in (0.3, 0.002):
        labels = streams.seasonal_labels(54_000, rate).tolist()
        yield [r | {"label": y} for r, y in zip(GOOD + LATER, labels, strict=True)]


@pytest.mark.long
def test_drift_seasons_bursts_and_a_field_that_always_told_never_trip_it():
    for records in usual_streams():
        rig = Rig({"publish.every_records": 1000}).send(records).idle()
        assert not rig.look()["marks"] and rig.models[-1].records == len(records)


@pytest.mark.long
@pytest.mark.parametrize("listing", ["streams.yaml", "raw/raw.yaml", "nonlinear.yaml"])
def test_no_public_stream_trips_it(data, listing):
    for stream in streams.real_streams(data, listing).values():
        warnings = evaluate(stream["file"], {"records": stream.get("records", {})}).warnings
        assert not [each for each in warnings if "breaker" in each]


@pytest.mark.long
def test_evaluate_shows_what_the_daemon_would_serve_and_a_learner_takes_all_records(tmp_path):
    records = GOOD + broken("all 0")
    file = tmp_path / "a.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    result = evaluate(file)
    assert any("The breaker tripped" in each for each in result.warnings)
    assert result.records == len(records) and loss_on(result.model, FRESH) < 0.55
    assert loss_on(evaluate(file, {"publish.breaker": False}).model, FRESH) > 1
    learner = OnlineLogit()
    learner.learn(records)
    assert loss_on(learner.model(), FRESH) > 1


@pytest.mark.parametrize("is_accepted", [False, True])
@pytest.mark.long
def test_earlier_outages_do_not_excuse_the_next(is_accepted):
    daemon = Shards().feed(GOOD)
    before = loss_on(daemon.served, FRESH)
    if is_accepted:
        daemon.feed(broken("all 0", 10_000)).command("accept").feed(GOOD)
    else:
        daemon.feed(broken("all 0", 4000)).feed(GOOD).feed(broken("all 0", 4000))
    daemon.feed(LATER).feed(broken("all 0", 25_000)).wait(11)
    assert loss_on(daemon.served, FRESH) <= 1.1 * before


def test_a_field_that_is_ignored_during_a_break_leaves_the_served_model():
    daemon = Shards().feed(GOOD).feed(broken("all 0", 8000)).wait(11)
    daemon.kill({"records.ignore": ["country"]}).feed(broken("all 0", 1000)).wait(11)
    assert TRIPPED in daemon.kinds() and daemon.served.paths == {"weight", "price", "age"}
    assert loss_on(daemon.served, FRESH) < 0.6


@pytest.mark.long
def test_a_leader_that_goes_quiet_in_doubt_does_not_hold_the_others_back():
    daemon = Shards(shards=2).feed(GOOD).feed(broken("all 0", 400), lambda *_: 0)
    daemon.feed(LATER, lambda *_: 1).wait(31)
    assert daemon.served.records > len(GOOD) + len(LATER) - 2000
    assert loss_on(daemon.served, FRESH) < 0.55


def test_a_field_that_always_told_the_label_may_go_and_come_back():
    sure = [record | {"sure": record["label"]} for record in GOOD]
    assert not Rig().send(sure + LATER[:6000] + sure).idle().look()["marks"]
