"""Every `Stateful` part: stop and restore at any record, and what follows is the same."""

import inspect
import json
from functools import cache

import numpy as np
import pytest

from stream_logit.state.common import Rollback
from stream_logit.state.part import Stateful
from tests.support import joins, streams
from tests.support.engine import Rig
from tests.support.golden import flattened
from tests.support.offline import BEYOND_LINEAR

# No time passes, so only counts publish. The timer is on, since shadow snapshots need it.
BY_COUNT = {"publish.every_records": 700, "publish.every_seconds": 1e9, "metrics.window": 500}
JOIN = {"join": {"topic": "labels", "id": "id", "window": "30s"}, "records.time": "time"}
EVENTS, LABELS = joins.clicks_and_labels(3000, delay=8000)


def troubled():
    """A drift, bad records, and then a field that changes its unit."""
    records = streams.flipping(9000, 2000)
    records[6000:] = [record | {"x0": 1000 * record["x0"]} for record in records[6000:]]
    records[::501] = [{"label": "bad"}] * len(records[::501])
    return records


def collapsed():
    records = streams.mixed(9000)
    return records[:2600] + [record | {"label": 0} for record in records[2600:]]


SETUPS = {
    "collapsed": ({}, collapsed),
    "troubled": ({}, troubled),
    "gate": ({"publish.gate": True}, lambda: streams.mixed(5000)),
    "beyond linear": (BEYOND_LINEAR, lambda: streams.curved(2500)),
    "shuffled": ({"model.shuffle": True, "model.window": 300}, lambda: streams.mixed(2500)),
    "bursts": ({}, lambda: streams.in_bursts(streams.mixed(4000), 500)),
    "few features": ({"model.max_features": 16}, lambda: streams.clicks(2000)),
    # With a join, the snapshots that judge the lanes are too large to save. One floor has no lanes.
    "join": (JOIN | {"model.alpha_floor": 0.01}, lambda: joins.messages(EVENTS)),
}


def started(settings, records, before=None):
    """A rig with the first records in its topic, which goes on from `before` if that is given."""
    state = before.state if before else Rig(settings).pipeline.save().with_parts(Rollback(1, 0, {}))
    rig = Rig(settings, state=state, has_threads=False)
    if before and before.serving.model:
        rig.serving.offer(before.serving.model)
    if rig.settings.join.topic:
        rig.labels.send(joins.messages(LABELS), 0, LABELS.time.tolist())
    return rig.send(records)


def run(setup, *, restarts):
    """Checkpoint at a dozen seeded records. Return all live logits, all models and the last rig."""
    settings, make_records = SETUPS[setup]
    settings = BY_COUNT | settings
    records = make_records()
    stops = sorted({*np.random.default_rng(0).integers(1, len(records), 12).tolist(), len(records)})
    rigs = [started(settings, [])]
    for first, stop in zip([0, *stops], stops, strict=False):
        if restarts and first:
            rigs.append(started(settings, records[:first], rigs[-1]))
        rigs[-1].send(records[first:stop]).drain()
        rigs[-1].loop.checkpoint(release=False)
    live = np.concatenate([rig.monitor.joined(lambda outcome: outcome.live) for rig in rigs])
    return live, [model for rig in rigs for model in rig.models], rigs[-1]


@cache
def both_runs(setup):
    return run(setup, restarts=False), run(setup, restarts=True)


def values_of(state):
    """Each single value of a state, by its path. An array counts as one."""
    facts, arrays, _ = state.stored()
    summary = json.loads(arrays.pop("stats.summary_json").tobytes())
    for drift in summary["drifts"]:
        drift.pop()  # its text compares with weights from before, which are not saved
    return flattened(facts) | flattened(summary, "/stats") | arrays


def concrete_subclasses(base):
    for each in base.__subclasses__():
        if not inspect.isabstract(each) and each.__module__.startswith("stream_logit."):
            yield each
        yield from concrete_subclasses(each)


@pytest.mark.parametrize("setup", SETUPS)
def test_restarts_change_no_prediction_no_version_and_no_part(setup):
    (live, models, unbroken), (restarted_live, restarted_models, restarted) = both_runs(setup)
    assert np.array_equal(live, restarted_live)
    assert len(models) >= 2
    for model, expected in zip(restarted_models, models, strict=True):
        assert (model.version, model.records) == (expected.version, expected.records)
        assert model.intercept == pytest.approx(expected.intercept, abs=1e-9)

    expected = values_of(unbroken.state)
    found = values_of(restarted.state)
    assert found.keys() == expected.keys()
    differing = [path for path in expected if not is_same(found[path], expected[path])]
    assert not differing


def is_same(found, expected):
    """After a restart the published model comes from its JSON, whose numbers are rounded."""
    if isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        return found.shape == expected.shape and np.allclose(found, expected, 1e-5, 1e-5, True)
    if isinstance(expected, float):
        return found == pytest.approx(expected, nan_ok=True)
    return np.array_equal(found, expected)


def test_the_set_ups_cover_every_stateful_class_and_no_two_share_a_name():
    names = [each.state_type.name for each in concrete_subclasses(Stateful)]
    assert len(names) == len(set(names))
    saved = {name for setup in SETUPS for name in both_runs(setup)[0][2].state.stored().facts}
    assert set(names) <= saved


def test_a_change_upstream_is_found_although_no_block_ends_between_two_restarts():
    records = troubled()
    rig = started(BY_COUNT, [])
    for stop in range(600, len(records) + 1, 600):
        rig.loop.checkpoint(release=False)
        rig = started(BY_COUNT, records[:stop], rig).drain()
    assert [each.kind for each in rig.pipeline.stats.summary().changes] == ["field_rescaled"]
