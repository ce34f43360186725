"""The breaker and the slices in a real daemon."""

import pytest

from stream_logit import Model
from tests.support.breaks import BREAKS, inverted_in, orders
from tests.support.offline import loss_on

FRESH = orders(2000, 9)


@pytest.mark.parametrize(("kind", "shards"), [("all 0", 1), ("leak", 2)])
@pytest.mark.long
def test_a_break_is_kept_out_across_a_kill_undone_and_then_accepted(
    kafka, on, start, cli, kind, shards
):
    topic = kafka.create(partitions=shards)
    settings = on(topic) | {"model.shards": shards}

    def send(records):
        kafka.send(topic, records, lambda n: n % shards)

    daemon = start(settings)
    send(orders(16_000))
    before = loss_on(Model(**daemon.until_published(16_000)), FRESH)
    send(list(map(BREAKS[kind], orders(10_000, 1))))
    daemon.until_metric("warnings", 1, kind="breaker")
    assert "The breaker tripped" in daemon.log
    daemon.until_metric("checkpointed_records", 26_000, outcome="learned").kill()

    daemon = start(settings).until_metric("warnings", 1, kind="breaker")
    send(orders(12_000, 2))
    daemon.until_published(38_000)
    assert daemon.metric("warnings", kind="breaker") == 0
    later = [Model(**each) for each in kafka.models(topic) if each["records"] > 12_000]
    assert max(loss_on(model, FRESH) for model in later) <= 1.1 * before

    send(broken := list(map(BREAKS[kind], orders(14_000, 3))))
    daemon.until_metric("warnings", 1, kind="breaker")
    daemon.until_metric("checkpointed_records", 52_000, outcome="learned")
    said = cli("accept", on(topic))
    assert "This publishes what the breaker holds back" in said.err and "Accepted" in said.out
    assert loss_on(Model(**daemon.until_published(52_000)), broken[:1000]) < 0.1
    daemon.until(lambda: daemon.metric("warnings", kind="breaker") == 0)
    assert "holds nothing back" in cli("accept", on(topic)).err


def test_a_standby_exports_the_slices_and_the_warning(kafka, on, start):
    settings = on(topic := kafka.create()) | {"metrics.slices": "country"}
    owner = start(settings)
    kafka.send(topic, orders(10_000))
    owner.until_published(10_000)
    standby = start(settings)
    standby.until_state("standby")
    kafka.send(topic, list(map(inverted_in("FR"), orders(10_000, 1))))
    standby.until_metric("warnings", 1, kind="slice")
    standby.until(lambda: 0 < standby.metric("slice_auc", field="country", value="FR") < 0.3)
    assert standby.metric("slice_auc", field="country", value="DE") > 0.75
