"""What is written follows what was learned: a large model that barely changes waits."""

from datetime import datetime

import numpy as np
import pytest

from stream_logit.kafka.store.state_log import StateReader, StateWriter
from stream_logit.runtime.shard_stats import StatsState
from stream_logit.state.common import Counts
from tests.support import slow_streams, streams
from tests.support.engine import Rig, Watching
from tests.support.oracles import weights_of
from tests.support.slow_streams import TICK, CountingStore, play, serving

FEATURES = 30_000
LEARNED = 10_000
LATER = streams.clicks(3000, seed=1)


@pytest.fixture(scope="module")
def state():
    return slow_streams.trained_state(FEATURES, LEARNED)


def waiting(state, settings=None):
    """A rig whose credit for versions is used up, and whose next one has just been put off."""
    rig = serving(state, FEATURES, settings)
    play(rig, LATER[:1000], 40)
    assert rig.store.checkpoints[-1].heartbeat
    return rig


def gaps(rig):
    return np.diff([datetime.fromisoformat(model.time).timestamp() for model in rig.models])


def test_a_small_model_goes_out_every_ten_seconds_for_a_fraction_of_its_state():
    records = streams.mixed(12_060)
    rig = Rig(store=CountingStore).send(records[:12_000]).idle()
    versions = rig.store.versions
    rig.store.written.clear()
    play(rig, records[12_000:], 1)
    assert rig.store.versions == versions + 60
    assert rig.store.written["state"] / 60 < rig.checkpointer.state().size / 4


def test_a_large_model_that_barely_changes_waits_but_never_beyond_twelve_minutes(state):
    rig = waiting(state)
    versions = len(rig.models)
    play(rig, LATER[1000:1001], 1)
    assert len(rig.models) == versions
    for _ in range(72):
        rig.idle(TICK)
    assert [model.records for model in rig.models[versions:]] == [LEARNED + 1001]
    assert 60 < gaps(rig)[-1] <= 12 * 60 + TICK


@pytest.mark.parametrize(
    "given", [{"publish.every_seconds": 10}, {"publish.every_records": 100}], ids=str
)
def test_a_setting_that_was_given_is_obeyed(state, given):
    rig = serving(state, FEATURES, given)
    play(rig, LATER[:2400], 100)
    assert [model.records - LEARNED for model in rig.models] == list(range(0, 2401, 100))


@pytest.mark.parametrize(("every_seconds", "kept"), [("auto", 1), (30, 5)])
def test_the_history_gets_its_versions_as_often_as_was_asked(state, every_seconds, kept):
    rig = serving(state, FEATURES, {"history.every_seconds": every_seconds}, store=CountingStore)
    play(rig, LATER[:1200], 100)
    assert len(rig.store.index.kept) == kept


def test_after_a_drift_a_version_goes_out_before_the_interval_is_over(state):
    rig = waiting(state)
    flipped = [record | {"label": 1 - record["label"]} for record in LATER[1000:]]
    rig.send(flipped[:80]).idle(TICK)
    assert rig.store.checkpoints[-1].heartbeat
    versions = len(rig.models)
    for first in range(80, 600, 10):  # a few at a time, since a backlog has versions of its own
        rig.send(flipped[first : first + 10]).drain()
    assert len(rig.models) == versions + 1
    assert gaps(rig)[-1] % TICK < 1


def test_a_drift_in_one_batch_is_published_though_no_record_follows(state):
    rig = waiting(state)
    rig.send([record | {"label": 1 - record["label"]} for record in LATER[1000:1300]]).idle(TICK)
    assert rig.models[-1].records == LEARNED + 1300
    assert not rig.state.get(StatsState).summary.condition.is_version_waiting


@pytest.mark.long
def test_a_version_that_the_gate_has_long_kept_waiting_goes_out_with_its_verdict(state):
    gate = {"publish.gate": True, "publish.gate_records": 400}
    rigs = [serving(state, FEATURES, gate | more) for more in ({}, {"publish.every_seconds": 10})]
    for rig in rigs:
        for first in range(0, 1300, 5):
            rig.send(LATER[first : first + 5]).idle(TICK)
    paced, eager = ([model.records for model in rig.models] for rig in rigs)
    assert paced == eager and len(paced) >= 3
    # Nothing waits until there is a version to serve.
    paced_states, eager_states = (
        [each for each in rig.states if each.get(Counts).learned > paced[1]] for rig in rigs
    )
    assert len(paced_states) < len(eager_states) / 3


def test_a_backlog_after_a_start_is_published_to_its_last_record():
    rig = Rig({"model.max_features": FEATURES}).send(streams.clicks(LEARNED)).idle()
    assert rig.models[-1].records == LEARNED


def test_no_page_calls_a_waiting_model_stale_idle_or_stalled(state):
    rig = waiting(state)
    standby = Watching(rig.settings, rig.clock, rig.serving)
    standby.checkpointed(0, rig.state, None)
    for record in LATER[1000:1009]:
        rig.send([record]).idle(TICK).look()
        standby.heard(rig.store.checkpoints[-1].heartbeat)
        standby.note_end_offsets(rig.topic.ends_now())
        standby.tick()
    page = rig.send(LATER[1009:1010]).drain().look()
    assert page["published"]["isUnchanged"]
    assert "Learning" in (page["verdict"]["headline"], page["also"]["headline"])
    for view in (rig.monitor.view(), standby.view()):
        assert view.model_stats.counts["learned"] >= LEARNED + 1009
        assert view.model_stats.is_version_waiting and not view.stalled
    assert rig.monitor.view().checkpointed[0]["learned"] == rig.models[-1].records


def test_a_crash_during_the_wait_loses_and_repeats_nothing(state):
    rig = waiting(state).send([b"bad", *LATER[1000:1005]]).idle(TICK)
    assert not any(each.rejections for each in rig.store.checkpoints)
    heir = Rig(rig.settings, state=rig.state).send([*LATER[:1000], b"bad", *LATER[1000:1005]])
    heir.idle(TICK)
    live = [each.pipeline.live().to_unpublished_model(each.settings, {}) for each in (rig, heir)]
    assert weights_of(live[0]) == weights_of(live[1])
    assert heir.models[-1].records == heir.state.get(Counts).learned == LEARNED + 1005
    assert [r.offset for each in heir.store.checkpoints for r in each.rejections] == [1000]


def test_a_heartbeat_is_read_once_leaves_the_state_alone_and_goes_with_the_next_checkpoint(state):
    heartbeat = waiting(state).store.checkpoints[-1].heartbeat
    writer, reader = StateWriter({}, 1 << 20), StateReader("The topic")
    for message in [*writer.messages(state.stored()), writer.heartbeat_message(heartbeat)]:
        reader.add(*message)
    assert reader.state().get(Counts).learned == LEARNED
    assert reader.take_heartbeat().offsets == {0: 1000} and reader.take_heartbeat() is None
    for message in [writer.heartbeat_message(heartbeat), *writer.messages(state.stored())]:
        reader.add(*message)
    assert reader.take_heartbeat() is None


@pytest.mark.long
@pytest.mark.parametrize("stream", [streams.clicks, slow_streams.drifting_clicks])
@pytest.mark.parametrize(("a_tick", "ticks"), [(1, 720), (200, 180)])
def test_waiting_costs_under_half_a_percent_of_loss(state, stream, a_tick, ticks):
    records = stream(a_tick * ticks, seed=1)
    rig = serving(state, FEATURES)
    eager = slow_streams.play_with_a_version_each_tick(state, FEATURES, records, a_tick)
    assert play(rig, records, a_tick) < 1.005 * eager
    assert len(rig.models) < ticks / 2


@pytest.mark.long
def test_a_full_model_writes_less_than_its_input_at_100_records_a_second():
    rig = serving(slow_streams.trained_state(262_144, 300_000), 262_144, store=CountingStore)
    records = streams.clicks(170_000, seed=1)
    play(rig, records[:26_000], 1000)
    rig.store.written.clear()
    rig.store.versions = 0
    play(rig, records[26_000:], 1000)
    read = sum(len(slow_streams.compact(record)) for record in records[26_000:])
    assert rig.store.versions >= 2 and rig.store.written.total() < read
