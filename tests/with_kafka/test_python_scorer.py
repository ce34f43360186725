"""`stream_logit_scorer.ModelFollower`, against a real broker."""

import pytest
from stream_logit_scorer import ModelFollower, SettingsError, StreamLogitError, UnavailableError

from stream_logit import Model
from stream_logit.kafka.store.weights_log import WeightsWriter
from tests.support import oracles, streams
from tests.support.kafka import Kafka
from tests.support.services import local_broker
from tests.support.waiting import wait_for


def model(version, name="ours", size=1):
    weights = {f"u{number}": float(version) for number in range(size)}
    return Model(name=name, version=version, intercept=0, categorical={"user": weights})


def messages_of(published):
    return list(WeightsWriter(0, 2000).messages(published))


def send(producer, topic, messages):
    for key, value, headers in messages:
        producer.produce(topic, value, key, headers=headers)
    assert producer.flush(60) == 0


def publish(kafka, topic, published):
    send(kafka.producer(), topic, messages_of(published))


@pytest.mark.long
def test_it_waits_for_a_daemons_topic_and_follows_its_versions(kafka, on, start):
    records = streams.mixed(1000)
    topic = kafka.filled(records[:500])
    with ModelFollower(f"{topic}.weights", kafka.address) as follower:
        assert "does not exist yet" in str(wait_for(lambda: follower.error))
        assert not kafka.partitions(f"{topic}.weights")
        daemon = start(on(topic))
        assert follower.wait(timeout=300).name == topic
        kafka.send(topic, records[500:])
        published = daemon.until_published(1000)
        follower.wait(published["version"])
        expected = [oracles.probability(published, record) for record in records]
        assert follower.probabilities(records) == pytest.approx(expected)


def test_it_takes_only_whole_and_committed_versions(kafka):
    topic = kafka.create(cleanup_policy="compact")
    second = model(2, size=500)
    assert len(messages_of(second)) > 2
    publish(kafka, topic, model(1))
    send(kafka.producer(), topic, messages_of(second)[:-1])
    with ModelFollower(topic, [kafka.address]) as follower:
        assert follower.wait().version == 1
        producer = kafka.producer(transactional_id=topic)
        producer.init_transactions()
        producer.begin_transaction()
        send(producer, topic, messages_of(model(9)))
        producer.abort_transaction()
        send(kafka.producer(), topic, messages_of(second)[-1:])
        assert follower.wait(2).categorical == second.categorical


def test_it_keeps_to_its_model(kafka):
    topic = kafka.create(cleanup_policy="compact")
    publish(kafka, topic, model(90, "retired"))
    publish(kafka, topic, model(1))
    with ModelFollower(topic, client={"bootstrap.servers": kafka.address}) as follower:
        assert follower.wait().name == "ours"
        publish(kafka, topic, model(7, "theirs"))
        assert "holds the model theirs" in str(wait_for(lambda: follower.error))
        publish(kafka, topic, model(2))
        assert follower.wait(2).name == "ours" and follower.error is None


def test_it_keeps_its_model_when_a_version_has_an_unknown_need(kafka):
    topic = kafka.create(cleanup_policy="compact")
    publish(kafka, topic, model(1))
    with ModelFollower(topic, kafka.address) as follower:
        follower.wait()
        publish(kafka, topic, model(2).model_copy(update={"needs": ["splines"]}))
        with pytest.raises(StreamLogitError, match="needs 'splines'"):
            follower.wait(2)
        assert follower.model.version == 1


def test_a_topic_of_other_messages_and_a_bad_property_are_named(kafka):
    with (
        ModelFollower(kafka.filled([{"age": 1}]), kafka.address) as follower,
        pytest.raises(StreamLogitError, match="not stream-logit models"),
    ):
        follower.wait()
    with pytest.raises(SettingsError, match=r"security_protocol.*security\.protocol"):
        ModelFollower("t", kafka.address, client={"security_protocol": "SSL"})


@pytest.mark.long
def test_it_starts_again_when_its_topic_is_made_again(kafka):
    topic = kafka.create(cleanup_policy="compact")
    publish(kafka, topic, model(5))
    with ModelFollower(topic, kafka.address) as follower:
        follower.wait(5)
        kafka.delete(topic)
        kafka.create(topic, cleanup_policy="compact")
        publish(kafka, topic, model(1))
        assert wait_for(lambda: follower.model.version == 1)


@pytest.mark.long
def test_it_keeps_its_model_while_kafka_is_away(tmp_path):
    with local_broker(tmp_path) as broker:
        kafka = Kafka(broker.address)
        topic = kafka.create(cleanup_policy="compact")
        publish(kafka, topic, model(1))
        with ModelFollower(topic, kafka.address) as follower:
            follower.wait()
            broker.stop()
            assert isinstance(wait_for(lambda: follower.error), UnavailableError)
            assert follower.probability({"user": "u0"}) == pytest.approx(oracles.sigmoid(1))
            broker.start()
            broker.wait_until_started()
            publish(kafka, topic, model(2))
            assert follower.wait(2, timeout=90).version == 2 and follower.error is None
