"""The shard's loop and its checkpoints, without a broker."""

import numpy as np
import pytest

from stream_logit import UnavailableError
from stream_logit.state.common import Counts, offsets_of
from tests.support import audit, streams
from tests.support.engine import Rig
from tests.support.offline import unbroken_live_weights
from tests.support.oracles import weights_of

RECORDS = streams.mixed(3000)
MESSAGES = audit.with_bad_ones(RECORDS)


def test_a_version_goes_out_each_interval_and_only_with_news():
    rig = Rig().send(RECORDS[:100]).idle(9)
    assert rig.models == []
    assert [model.records for model in rig.idle(1).idle(100).models] == [100]
    assert [model.version for model in rig.send(RECORDS[:1]).idle().models] == [1, 2]
    assert rig.monitor.served.model is rig.models[-1] and len(rig.store.checkpoints) == 2


def test_by_count_alone_it_still_checkpoints_by_the_clock():
    rig = Rig({"publish.every_seconds": None, "publish.every_records": 1000})
    rig.send(RECORDS[:2500]).idle()
    assert [(m.records, m.offsets) for m in rig.models] == [(n, {"0": n}) for n in (1000, 2000)]
    assert rig.state.get(Counts).learned == 2500


def test_a_restart_from_any_checkpoint_takes_each_message_once():
    def filled(rig):
        for partition in range(3):
            rig.send(MESSAGES[partition::3], partition, range(partition, 3000, 3))
        return rig.idle()

    first = filled(Rig(settings := {"publish.every_records": 700}, 3))
    checkpoints, expected = (
        list(first.store.checkpoints),
        unbroken_live_weights(audit.good_ones(MESSAGES)),
    )
    for number, checkpoint in enumerate(checkpoints[:-1], 1):
        heir = filled(Rig(settings, 3, state=checkpoint.states[0]))
        assert weights_of(heir.pipeline.live().to_unpublished_model(heir.settings, {})) == expected
        both = [*checkpoints[:number], *heir.store.checkpoints]
        rejected = [r.offset * 3 + r.partition for each in both for r in each.rejections]
        assert rejected == list(range(50, 3000, 97))


def test_nothing_is_served_before_its_commit_and_learning_goes_on_meanwhile():
    rig = Rig(run=(commits := []).append).send(RECORDS[:100]).idle()
    rig.send(RECORDS[100:200]).idle()
    assert (rig.pipeline.learned, len(commits), rig.monitor.served) == (200, 1, None)
    commits.pop()()
    assert rig.monitor.served.model.records == 100


def test_a_commit_that_stalls_is_given_up_after_half_a_minute():
    rig = Rig(run=lambda work: None).send(RECORDS[:100]).idle().idle(29)
    with pytest.raises(UnavailableError, match="did not confirm"):
        rig.idle(2)
    assert rig.monitor.view().totals.events["failed_checkpoint"] == 1


def test_a_commit_that_fails_ends_the_loop_and_publishes_nothing():
    def refuse(checkpoint):
        raise UnavailableError("fenced")

    (rig := Rig()).store.commit = refuse
    with pytest.raises(UnavailableError, match="fenced"):
        rig.send(RECORDS[:100]).idle().drain()
    assert rig.monitor.served is None


@pytest.mark.parametrize("looks", range(12))
def test_no_version_is_dropped_whenever_a_peers_checkpoint_arrives(looks):
    leader = Rig(settings := {"model.shards": 2}).idle()
    follower = Rig(settings, shard=1, beside=leader, run=(commits := []).append)
    follower.send(RECORDS[:100]).idle()
    exchange, seen = leader.exchange, []

    def peers_of(shard, epoch, usual=exchange.peers_of):
        seen.append(shard)
        if len(seen) > looks and commits:
            commits.pop()()
        return usual(shard, epoch)

    exchange.peers_of = peers_of
    leader.drain().idle().idle().idle()
    assert [(model.version, model.records) for model in leader.models] == [(1, 100)]


def test_a_flood_in_one_partition_pauses_that_one_alone():
    rig = Rig({"rejected.on_flood": "pause"}, 3)
    for partition in range(3):
        flood = [{"y": 1}] * 900 if partition == 1 else []
        rig.send([*RECORDS[:200], *flood, *RECORDS[200:]], partition, np.arange(3000 + len(flood)))
    assert offsets_of(rig.idle().state) == {0: 3000, 1: 200, 2: 3000}
    assert rig.state.get(Counts).rejected == 0 and list(rig.intake.paused) == [1]


def test_the_time_of_each_phase_and_the_slow_path_are_counted():
    twice = b'{"label": 1, "x": 1, "x": 2}'
    totals = Rig().send([*streams.steady(50), twice]).idle().monitor.view().totals
    assert totals.events["slow_record"] == 1 and totals.phase_seconds["fetch"] > 0


def test_each_model_in_the_loop_learns_what_it_would_alone():
    records = streams.curved(3000)
    rig = Rig({"publish.every_records": 700, "challengers.binned.model.bins": "*"})
    binned = rig.send(records).drain().challengers.running["binned"]
    for pipeline, settings in ((rig.pipeline, {}), (binned, {"model.bins": "*"})):
        found = weights_of(pipeline.live().to_unpublished_model(pipeline.settings, {}))
        assert found == unbroken_live_weights(records, settings)
