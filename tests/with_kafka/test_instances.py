"""More than one instance: standbys, fences and shards."""

import signal
from functools import partial
from itertools import islice

import psutil
import pytest

from stream_logit import Model
from tests.support import audit, sabotage, streams
from tests.support.offline import learned, loss_on, unbroken_weights
from tests.support.oracles import weights_of

FIXED = {"model.alpha_floor": 0.01}
MESSAGES = audit.with_bad_ones(streams.mixed(6000))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_standby_says_so_serves_the_model_and_takes_over(kafka, on, start, ending):
    topic, half = kafka.filled(MESSAGES[:3000]), len(audit.good_ones(MESSAGES[:3000]))
    settings = on(topic) | FIXED | audit.PAYLOADS
    served = (owner := start(settings)).until_published(half)
    standby = start(settings)
    assert standby.until_state("standby")["ready"] and standby.metric("standby") == 1
    assert standby.until_published(half) == served and "giving it up" not in owner.log
    status = standby.get("/static/status.json").json()
    assert "Standing by" in (status["verdict"]["headline"], status["also"]["headline"])
    owner.process.send_signal(ending)
    owner.exit_code()  # else it may learn the rest itself, for its last checkpoint
    kafka.send(topic, MESSAGES[3000:])
    served = standby.until_published(len(good := audit.good_ones(MESSAGES)))
    assert weights_of(served) == unbroken_weights(good, FIXED) and standby.metric("standby") == 0
    assert not audit.objections(kafka, topic, MESSAGES)


@pytest.mark.parametrize("generation", [True, False])
@pytest.mark.parametrize("transactional_id", [True, False])
def test_either_fence_stops_a_former_owner_and_without_both_the_audit_fails(
    kafka, on, start, transactional_id, generation
):
    topic = kafka.filled(MESSAGES)
    settings = on(topic) | {"publish.every_records": 1000, "publish.every_seconds": 3}
    settings |= {"kafka.client.transaction_timeout_ms": 5000} | audit.PAYLOADS
    fences = {"transactional_id": transactional_id, "generation": generation}
    former = start(settings, prepare=partial(sabotage.freeze_before_commit, **fences))
    former.until(lambda: psutil.Process(former.process.pid).status() == psutil.STATUS_STOPPED)
    heir = start(settings)
    heir.until_published(len(audit.good_ones(MESSAGES)))
    former.process.send_signal(signal.SIGCONT)
    if transactional_id or generation:
        former.until_metric("checkpoint_failures_total", 1)
        # The group may give the shard back to it, and then the heir stands by.
        former.until(lambda: former.metric("standby") + heir.metric("standby") == 1)
        assert not audit.objections(kafka, topic, MESSAGES)
    else:
        former.until_metric("checkpoints_total", 3)
        assert len(audit.objections(kafka, topic, MESSAGES)) >= 2


@pytest.mark.long
def test_shards_spread_over_instances_and_one_merged_model_is_published(kafka, on, start):
    records, topic = streams.mixed(21_000), kafka.create(partitions=6)
    records, unseen = records[:20_000], records[20_000:]
    settings = on(topic) | {"model.shards": 4, "publish.every_records": 1000}
    first, second = start(settings), start(settings)
    first.until(lambda: first.metric("shards") == second.metric("shards") == 2)
    cities = sorted({record["city"] for record in records})
    for at in range(0, 20_000, 1000):  # each shard sees only some of the cities
        some = records[at : at + 1000]
        kafka.send(topic, some, lambda n, some=some: cities.index(some[n]["city"]))
        first.until_published(at + 1000)
        if at == 10_000:
            second.stop()
    served = first.until_published(20_000)
    assert first.metric("shards") == 4 and sum(served["offsets"].values()) == served["records"]
    assert loss_on(Model(**served), unseen) < 1.03 * loss_on(learned(records).model(), unseen)
    assert not audit.objections(kafka, topic, records, shards=4)


def test_shard_0_publishes_when_only_the_others_learned(kafka, on, start):
    records, topic = streams.mixed(2000), kafka.create(partitions=2)
    kafka.send(topic, records, lambda _: 1)
    served = start(on(topic) | FIXED | {"model.shards": 2}).until_published(2000)
    assert loss_on(Model(**served), records) < 1.03 * loss_on(learned(records).model(), records)


def test_an_idle_shard_0_opens_the_gate_on_the_others_verdict(kafka, on, start):
    topic, records = kafka.create(partitions=2), iter(streams.mixed(100_000))
    settings = {"model.shards": 2, "publish.gate": True, "publish.gate_records": 300}
    daemon = start(on(topic) | settings)

    def has_published_twice():
        kafka.send(topic, list(islice(records, 100)), lambda _: 1)
        return daemon.metric("published_version") >= 2

    daemon.until(has_published_twice)
    assert daemon.metric("checkpointed_records", shard="0", outcome="learned") == 0
