"""Slow streams, on which the daemon is restarted again and again."""

import numpy as np
import pytest

from stream_logit.learning.trees.trainer import TreesState
from stream_logit.publishing.history.index import Index
from stream_logit.runtime.pipeline import Pipeline
from stream_logit.runtime.rollback import without_join
from stream_logit.state.common import Position
from tests.support import joins, streams
from tests.support.engine import Rig, stored_bytes
from tests.support.offline import loss_on


def restarted(before, settings, records):
    """The next instance, with what Kafka would hold: the state, the served model and the topic."""
    rig = Rig(settings, state=before.state, clock=before.clock)
    if served := before.monitor.served:
        rig.serving.offer(served.model)
    rig.store.index = before.store.index
    return rig.send(records)


def in_sessions(settings, records, size, settle=Rig.idle):
    """The rig of each session, of which each takes `size` records."""
    rigs = [settle(Rig(settings).send(records[:size]))]
    for stop in range(2 * size, len(records) + 1, size):
        rigs.append(settle(restarted(rigs[-1], settings, records[:stop])))
    return rigs


def without_restarts(settings, records, size):
    rig = Rig(settings)
    for first in range(0, len(records), size):
        rig.send(records[first : first + size]).idle()
    return rig


STREAMS = {
    "mixed": lambda: streams.mixed(2100),
    "drifting": lambda: streams.flipping(2100, 1000),
    "in bursts": lambda: streams.in_bursts(streams.mixed(4200), 500),
}
FEATURES = [
    {"publish.gate": True},
    {"model.bins": "*"},
    {"model.alpha_floor": 0.01},
    {"model.passes": 3},
    {"model.negative_sample_rate": 0.3},
    {"model.max_features": 16},
]
CASES = [(stream, {}) for stream in STREAMS] + [("mixed", settings) for settings in FEATURES]


@pytest.mark.parametrize(("stream", "settings"), CASES, ids=str)
def test_a_restart_every_seventy_records_changes_no_prediction_and_no_version(stream, settings):
    records = STREAMS[stream]()
    unbroken = without_restarts(settings, records, 70)
    rigs = in_sessions(settings, records, 70)

    live = [rig.monitor.joined(lambda outcome: outcome.live) for rig in rigs]
    assert np.array_equal(np.concatenate(live), unbroken.monitor.joined(lambda each: each.live))
    models = [model for rig in rigs for model in rig.models]
    assert models
    for model, expected in zip(models, unbroken.models, strict=True):
        assert (model.version, model.records) == (expected.version, expected.records)
        assert model.probabilities(records[:50]) == pytest.approx(
            expected.probabilities(records[:50]), abs=1e-9
        )


@pytest.mark.parametrize("more", [{}, {"model.bins": "*"}, {"model.alpha_floor": 0.01}], ids=str)
def test_the_gate_publishes_what_it_would_have_without_restarts(more):
    settings = {"publish.gate": True, "publish.every_records": 600} | more
    records = streams.mixed(6000)
    unbroken = without_restarts(settings, records, 600)
    models = [model for rig in in_sessions(settings, records, 600) for model in rig.models]
    assert len(models) >= 3
    assert [model.records for model in models] == [model.records for model in unbroken.models]
    for model, expected in zip(models, unbroken.models, strict=True):
        assert model.probabilities(records[:50]) == pytest.approx(
            expected.probabilities(records[:50]), abs=1e-4
        )


def test_the_gate_closes_on_noise_across_restarts():
    settings = {"publish.gate": True, "publish.every_records": 600}
    rigs = in_sessions(settings, streams.steady(3000, norm=0), 600)
    assert not any(rig.models for rig in rigs)
    assert rigs[-1].pipeline.publisher.gate.objection


def test_the_gates_candidate_does_not_bring_back_a_field_that_is_now_ignored():
    settings = {"publish.gate": True, "publish.every_records": 600}
    records = streams.mixed(3600)
    before = in_sessions(settings, records[:1200], 600)[-1]
    after = restarted(before, settings | {"records.ignore": ["city"]}, records).idle()
    assert after.models and not any("city" in model.paths for model in after.models)


def with_its_trees(rig):
    """Lets the rig learn all its records, and waits for the trees that they made due."""
    trainer = rig.drain().pipeline.trees
    while True:
        if trainer.growing:
            trainer.growing.join()
        joined = trainer.growing
        rig.idle()
        if trainer.growing is joined and trainer.records_to_go > 0:
            return rig


def test_trees_grow_and_grow_again():
    records = streams.curved(6000)
    rigs = in_sessions({"model.trees": True}, records[:4000], 400, with_its_trees)
    assert rigs[-1].pipeline.trees.forest.rows >= 3000
    linear = Rig().send(records[:4000]).idle().models[-1]
    assert loss_on(rigs[-1].models[-1], records[4000:]) < 0.85 * loss_on(linear, records[4000:])


@pytest.mark.long
def test_trees_whose_sample_is_too_large_to_save_are_postponed_only_once():
    settings = {"model.trees": True}
    records = streams.steady(8000, width=100)
    rig = with_its_trees(Rig(settings).send(records[:4000]))
    first = rig.pipeline.trees.forest
    assert len(rig.state.get(TreesState).sample.labels) < 1000 < first.rows // 2
    for stop in range(4400, 8001, 400):
        rig = with_its_trees(restarted(rig, settings, records[:stop]))
    assert rig.pipeline.trees.forest.grown_at > first.grown_at


@pytest.mark.parametrize("gate", [False, True])
def test_the_last_version_before_a_quiet_spell_is_kept_after_a_restart(gate):
    settings = {"publish.gate": gate, "publish.every_records": 1000}
    records = streams.mixed(3000)
    rig = Rig(settings)
    rig.store.index = Index()
    rig.send(records[:2000]).idle()
    first = next(each.savepoint for each in rig.store.checkpoints if each.savepoint)
    rig.store.index = Index(kept=[first.listed()])
    last = rig.send(records[2000:]).idle().models[-1]

    heir = restarted(rig, settings, records).idle(700)
    kept = next(each.savepoint for each in heir.store.checkpoints if each.savepoint)
    assert kept.model.version == last.version > first.model.version
    pipeline = Pipeline(heir.settings)
    pipeline.restore(kept.state)
    restored = pipeline.publishable().to_model(heir.settings, {})
    assert restored.probabilities(records[:50]) == pytest.approx(
        last.probabilities(records[:50]), abs=1e-4
    )


JOIN = {"join": {"topic": "labels", "id": "id", "window": "30s"}, "records.time": "time"}


def with_labels(rig, labels):
    rig.labels.send(joins.messages(labels), 0, labels.time.tolist())
    return rig


@pytest.mark.parametrize("gate", [False, True])
def test_a_joins_past_versions_do_not_keep_a_field_that_is_now_ignored(gate):
    settings = JOIN | {"publish.every_records": 1000, "publish.gate": gate}
    events, labels = joins.clicks_and_labels(6500)
    records = joins.messages(events.rename(columns={"x0": "secret"}))
    before = with_labels(Rig(settings), labels).send(records[:6000]).idle()
    assert b"nsecret" in stored_bytes(before.state)
    after = restarted(before, settings | {"records.ignore": ["secret"]}, records)
    assert b"nsecret" not in stored_bytes(with_labels(after, labels).idle().state)


def test_a_replayed_join_is_scored_by_models_that_have_not_yet_seen_its_events_again():
    events, labels = joins.clicks_and_labels(4000)
    before = with_labels(Rig(JOIN), labels).send(joins.messages(events)).idle()
    state = without_join(before.state).with_parts(Position({0: 0}))
    again = with_labels(Rig(JOIN, state=state), labels).send(joins.messages(events)).drain()
    assert again.pipeline.learned == 8000
    assert len({each.since for each in again.pipeline.publisher.evaluator.served.kept}) > 1


def test_a_drift_after_a_restart_between_releases_names_the_weights_that_moved():
    settings = {"publish.every_records": 3000, "publish.every_seconds": None}
    records = streams.flipping(5900, 4500)
    after = restarted(Rig(settings).send(records[:4000]).idle(), settings, records).drain()
    assert "weight of" in after.pipeline.stats.summary().drifts[0].message
