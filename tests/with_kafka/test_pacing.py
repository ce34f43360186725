"""A large model on a slow stream, with the default interval, a standby and a kill."""

import pytest

from stream_logit.publishing import budget
from stream_logit.runtime import pacing
from tests.support import audit, streams
from tests.support.offline import unbroken_weights
from tests.support.oracles import weights_of

pytestmark = pytest.mark.long
RECORDS = streams.clicks(5010)
FIXED = {"model.alpha_floor": 0.01}
AUTO = {"publish.every_seconds": "auto"}


def page(daemon):
    return daemon.get("/static/status.json").json()


def without_a_budget():
    pacing._CREDIT = 0
    budget._BYTES_A_SECOND = 0


def waiting(kafka, start, settings):
    """A daemon that has published 5,005 records, and has been sent five more."""
    topic = settings["kafka.topic"]
    kafka.send(topic, RECORDS[:5000])
    start(settings).until_metric("published_records", 5000).stop()
    kafka.send(topic, RECORDS[5000:5005])
    daemon = start(settings | AUTO, prepare=without_a_budget)
    daemon.until_metric("published_records", 5005)
    kafka.send(topic, RECORDS[5005:])
    return daemon


def test_while_a_version_waits_the_lag_is_0_a_standby_knows_and_a_kill_loses_nothing(
    kafka, on, start
):
    settings = on(topic := kafka.create()) | FIXED
    owner = waiting(kafka, start, settings)
    standby = start(settings | AUTO)
    owner.until(lambda: kafka.committed(topic, topic) == 5010)
    standby.until(lambda: (page(standby)["records"] or {}).get("learned") == 5010)
    standby.until(lambda: (page(standby)["published"] or {}).get("isUnchanged"))
    assert audit.checkpointed(kafka, topic).total() == kafka.models(topic)[-1]["records"] == 5005
    assert owner.metric("publish_waiting") == standby.metric("publish_waiting") == 1
    owner.kill()
    assert weights_of(standby.until_published(5010)) == unbroken_weights(RECORDS, FIXED)


@pytest.mark.parametrize("retention", [{"retention_ms": 80_000}, {"retention_bytes": 10**8}])
def test_no_checkpoint_waits_for_longer_than_the_input_is_surely_kept(kafka, on, start, retention):
    daemon = waiting(kafka, start, on(kafka.create(**retention)))
    assert daemon.until_published(5010)["records"] == 5010
