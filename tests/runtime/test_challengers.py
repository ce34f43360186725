"""Challengers learn beside the champion, never change it, and can take its place."""

import numpy as np
import pytest

from stream_logit import SettingsError, evaluate
from stream_logit.admin.resharding import reshard
from stream_logit.publishing.history.index import Command, Index
from stream_logit.runtime.challenger import Challenger
from stream_logit.runtime.commands import Executor
from stream_logit.runtime.rollback import rolled_back
from stream_logit.settings.sources import validate_settings
from stream_logit.sharding.lineup import check_champion, lineup_of
from stream_logit.state.common import Origin, Rollback
from tests.observe.test_verdict import gauges
from tests.support import streams
from tests.support.breaks import BREAKS, Shards, orders
from tests.support.engine import Rig, stored_bytes
from tests.support.live_join import LiveJoin
from tests.support.offline import loss_on
from tests.support.oracles import weights_of

RECORDS = streams.curved(24_000)
FRESH = streams.curved(1000, 1)
CURVED = {"challengers.curved.model": {"bins": ["*"], "crosses": [["site", "device"]]}}
NO_AGE = {"challengers.no_age.records.ignore": ["age"]}
BY_COUNT = {"publish.every_records": 1000}


def standings(rig):
    return {each.name: each for each in rig.monitor.view().model_stats.comparisons}


@pytest.mark.long
def test_each_is_judged_as_a_separate_run_would_have_served_it(tmp_path):
    file = streams.write_csv(tmp_path / "a.csv", RECORDS)
    rig = Rig(BY_COUNT | CURVED | NO_AGE | {"publish.every_seconds": None}).send(RECORDS).drain()
    found = standings(rig)
    alone = {"main": {}, "curved": {"model": CURVED["challengers.curved.model"]}}
    alone["no_age"] = {"records.ignore": ["age"]}
    in_one_pass = {each.name: each for each in evaluate(file, CURVED | NO_AGE).challengers}
    for name, settings in alone.items():
        loss = evaluate(file, settings).since_first_version["log_loss"]
        for each in (found[name], in_one_pass[name]):
            assert (each.records, each.log_loss) == (23_000, pytest.approx(loss, rel=1e-6))
    assert [each.verdict for each in found.values()] == ["same", "better", "worse"]
    curved = found["curved"]
    assert curved.low < curved.difference < curved.high
    assert curved.difference == pytest.approx(curved.log_loss - found["main"].log_loss)
    gain = 1 - curved.log_loss / found["main"].log_loss
    assert str(curved).startswith(f"curved is better by {gain:.1%} (")
    exported = gauges(rig.monitor)
    assert exported["challenger_difference", "curved"] == curved.difference
    assert (
        exported["challenger_verdict", "no_age", "worse"]
        == exported["challenger_champion", "main"]
        == 1
    )


@pytest.mark.long
def test_adding_changing_and_removing_one_leaves_the_champion_bit_for_bit():
    def run(each_start):
        rig = None
        live = []
        for number, settings in enumerate(each_start, 1):
            rig = Rig(
                {"publish.every_records": 700} | settings,
                state=rig and rig.state,
                has_threads=False,
            )
            rig.send(RECORDS[: 2000 * number]).idle()
            live += [outcome.live for outcome in rig.monitor.outcomes]
        return np.concatenate(live), rig.models[-1].model_dump(exclude={"time"})

    trees = {"challengers.curved.model.trees": True}
    plain, challenged = run([{}] * 4), run([{}, CURVED | NO_AGE, trees | NO_AGE, {}])
    assert np.array_equal(plain[0], challenged[0]) and plain[1] == challenged[1]


def test_a_new_one_copies_the_champion_and_only_a_changed_one_loses_its_evidence():
    first = Rig(BY_COUNT).send(RECORDS[:3000]).idle()
    second = Rig(BY_COUNT | NO_AGE | {"challengers.twin": None}, state=first.state)
    twin = second.challengers.running["twin"].publishable().to_model(second.settings, {})
    assert weights_of(twin) == weights_of(first.models[-1])
    assert standings(second.send(RECORDS[:12_000]).idle())["twin"].verdict == "same"
    changed = {"challengers.twin": None, "challengers.no_age.records.ignore": ["x"]}
    found = standings(Rig(BY_COUNT | changed, state=second.state).drain())
    assert (found["twin"].records, found["no_age"].records) == (8000, 0)


def test_one_that_fails_or_would_reject_records_changes_nothing_else(monkeypatch):
    records = [r | {"x": "none"} if n % 10 == 0 else r for n, r in enumerate(RECORDS[:6000])]
    learn = Challenger.learn

    def failing(self, *arguments):
        if self.name == "no_age" and self.learned > 2000:
            raise MemoryError
        return learn(self, *arguments)

    monkeypatch.setattr(Challenger, "learn", failing)
    rig = (
        Rig(BY_COUNT | NO_AGE | {"challengers.strict.records.numeric": ["x"]}).send(records).idle()
    )
    assert weights_of(rig.models[-1]) == weights_of(Rig(BY_COUNT).send(records).idle().models[-1])
    assert "no_age" in lineup_of(rig.state).challengers
    found = standings(rig)
    assert (found["strict"].rejected, found["strict"].records) == (600, 4500)
    assert "It would have rejected 600 more" in str(found["strict"])
    assert "no_age has stopped" in rig.look()["warnings"][0] and "MemoryError" in str(
        found["no_age"]
    )


def test_a_field_that_main_ignores_stays_out_unless_a_challenger_asks_for_it():
    settings = NO_AGE | {"records.ignore": ["site"]}
    blank = settings | {"challengers.blank.records.ignore": None}
    assert b"csite" not in stored_bytes(Rig(blank).send(RECORDS[:500]).idle().state)
    for asking in ({"ignore": []}, {"categorical": ["site"]}):
        rig = Rig(settings | {"challengers.with_site.records": asking}).send(RECORDS[:500]).idle()
        assert "site" not in rig.models[-1].paths
        assert (
            "site" in rig.challengers.running["with_site"].live().to_model(rig.settings, {}).paths
        )


@pytest.mark.parametrize(
    ("challenger", "said"),
    [
        ({"a.records.label": "y"}, "cannot set records.label"),
        ({"a.kafka.topic": "t"}, "cannot set kafka"),
        ({"a.join.topic": "t"}, "cannot set join"),
        ({"a.model.shards": 2}, "cannot set model.shards"),
        ({"a.model.bin": "*"}, "in the challenger a, bin: no such setting"),
        ({"a.model.l2": -1}, "in the challenger a, l2"),
        ({"a.records.ignore": 5}, "in the challenger a, ignore"),
        ({"main.model.trees": True}, "not main"),
        ({"a b.model.trees": True}, "1 to 40 letters"),
        ({f"c{n}": {} for n in range(9)}, "at most 8"),
    ],
)
def test_bad_settings_are_refused_at_the_start(challenger, said):
    with pytest.raises(SettingsError, match=said):
        validate_settings({"challengers": challenger})


@pytest.mark.parametrize("shards", [1, pytest.param(3, marks=pytest.mark.long)])
def test_a_promotion_publishes_what_the_challenger_learned_and_can_be_taken_back(shards):
    daemon = Shards(CURVED | {"publish.every_seconds": 2}, shards).feed(RECORDS).wait(5)
    plain = daemon.served
    assert all(standings(rig)["curved"].verdict == "better" for rig in daemon.rigs)
    curved = daemon.command("promote", challenger="curved").served
    assert curved.version == plain.version + 1 and curved.records == len(RECORDS)
    assert curved.bins and loss_on(curved, FRESH) < 0.9 * loss_on(plain, FRESH)

    daemon.feed(RECORDS).wait(5).kill().wait(1)
    assert [(each.name, each.verdict) for each in standings(daemon.rigs[-1]).values()] == [
        ("curved", "same"),
        ("main", "worse"),
    ]
    with pytest.raises(SettingsError, match="stream-logit promote main"):
        check_champion(validate_settings({"kafka.topic": "t"}), daemon.leader.state)
    back = daemon.command("promote", challenger="main").served
    assert not back.bins and back.records == 2 * len(RECORDS)
    assert loss_on(back, FRESH) == pytest.approx(loss_on(plain, FRESH), rel=0.02)


def test_a_field_that_only_the_new_champion_reads_is_no_change_upstream():
    daemon = Shards({"records.ignore": ["age"], "challengers.all.records.ignore": []})
    daemon.feed(RECORDS[:12_000]).command("promote", challenger="all").feed(RECORDS[12_000:])
    assert "age" in daemon.served.paths and not daemon.kinds()


def test_a_misspelt_field_is_not_taken_for_one_that_is_worth_nothing():
    rig = Rig(BY_COUNT | {"challengers.no_age.records.ignore": ["agee"]}).send(RECORDS[:6000])
    assert "check its fields' spelling" in str(standings(rig.drain())["no_age"])


def test_a_pin_or_the_gate_makes_no_challenger_look_better():
    records = streams.drifting("rotating", 30_000)
    twin = {"challengers.twin": None, "publish.every_seconds": 2}
    pinned = Shards(twin).feed(records[:5000]).command("pin").feed(records[5000:])
    gated = Shards(twin | {"publish.gate": True, "publish.gate_records": 5000}).feed(records)
    for daemon in (pinned, gated):
        found = standings(daemon.leader)["twin"]
        assert found.verdict in ("same", "undecided") and abs(found.share(found.difference)) < 0.005
    version = pinned.served.version
    assert pinned.command("promote", challenger="twin").served.version == version


def test_a_break_bars_a_promotion_and_is_undone_for_the_challengers_too():
    daemon = Shards(NO_AGE).feed(orders(15_000)).feed(list(map(BREAKS["leak"], orders(9000, 1))))
    executor = Executor(daemon.leader.settings, daemon.leader.state, daemon.served, None, 0)
    refusal = executor.answer(0, Command(kind="promote", challenger="no_age"), Index())
    assert not refusal.states and "may be broken" in refusal.index.answers[0].text
    served = daemon.feed(orders(15_000, 2)).command("promote", challenger="no_age").served
    assert served.paths == {"weight", "price", "country"}


def test_a_rollback_and_resharding_keep_the_champion_and_start_the_others_from_it():
    daemon = Shards(CURVED).feed(RECORDS[:6000]).command("promote", challenger="curved")
    savepoint = daemon.leader.state
    settings = daemon.feed([r | {"poison": "x"} for r in RECORDS[:4000]]).wait(11).leader.settings
    back = rolled_back(settings, 0, daemon.leader.state, savepoint, Rollback(1, 6000, {0: 10_000}))
    rig = Rig(settings, state=back)
    assert rig.pipeline.name == "curved" and list(rig.challengers.running) == ["main"]
    assert b"poison" not in stored_bytes(rig.checkpointer.state())

    two = validate_settings(CURVED | {"model.shards": 2})
    leader, follower = reshard([savepoint], two.of_model("curved"))
    assert lineup_of(leader).champion == lineup_of(follower).champion == "curved"
    assert Rig(two, state=leader).pipeline.publishable().to_model(two, {}).bins


@pytest.mark.parametrize("kind", ["pin", "rollback"])
def test_a_version_from_before_a_promotion_comes_back_whole(kind):
    daemon = Shards(NO_AGE)
    daemon.leader.store.index = Index()
    checkpoints = daemon.feed(RECORDS[:2000]).leader.store.checkpoints
    kept = next(each.savepoint for each in checkpoints if each.savepoint)
    origin = Origin({}, topic_id=None)
    kept = kept._replace(state=kept.state.with_parts(origin))
    leader = daemon.command("promote", challenger="no_age").leader
    state = leader.state.with_parts(origin)
    executor = Executor(leader.settings, state, daemon.served, lambda _: kept, 0)
    change = executor.answer(0, Command(kind=kind, version=1), Index(kept=[kept.listed()]))
    assert "age" in change.model.paths and weights_of(change.model) == weights_of(kept.model)
    assert lineup_of(change.states[0]).champion == {"pin": "no_age", "rollback": "main"}[kind]


@pytest.mark.long
@pytest.mark.parametrize("shards", [1, 2])
def test_with_a_join_each_is_judged_on_the_events_after_its_version(shards):
    settings = {"challengers.twin": None, "challengers.blind.records.ignore": ["x0", "x1"]}
    join = LiveJoin(settings | {"publish.every_seconds": 2}, seconds=70, rate=200, shards=shards)
    found = standings(join.until(40).restart().until(70).rig)
    assert (found["twin"].verdict, found["blind"].verdict) == ("same", "worse")
    assert 5000 < found["blind"].records < join.counts.learned * shards - 1800
