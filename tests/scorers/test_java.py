"""The Java scorer: its own tests, and then against Python and a real daemon."""

import json
import random
import re
import struct
import unicodedata

import pytest

from stream_logit import Model
from tests.model.test_scorers import VECTORS, by_python, close, generated, trained_on
from tests.records.test_scanner import SETTINGS
from tests.scorers.java import QUICK_START, JavaBuild
from tests.support import streams
from tests.support.kafka import Kafka
from tests.support.services import local_broker
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("maven")
RECORDS = streams.clicks(2000)
UNSEEN = streams.clicks(20, seed=1)


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return JavaBuild(tmp_path_factory.mktemp("java")).compile()


@pytest.fixture(scope="module")
def shared_characters(java):
    """Those that both Java and Python know. Java 17 has Unicode 13."""
    (known,) = java.run("characters")
    return {each for each in known if unicodedata.category(each) not in ("Cn", "Co")}


def test_java_passes_the_vectors_its_unit_tests_and_the_streams_example(tmp_path):
    output = JavaBuild(tmp_path).maven("test", f"-DargLine={' '.join(QUICK_START)}")
    passed = re.findall(r"Tests run: (\d+), Failures: 0, Errors: 0, Skipped: 0.*\.(\w+)\n", output)
    counts = {name: int(count) for count, name in passed}
    assert counts["VectorsTest"] == len(VECTORS)
    assert counts["ScoringTopologyTest"] == 1


def letters_in_names(explanation):
    return {each for name in explanation for each in name if each.isalnum()}


@pytest.mark.long
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_java_agrees_with_python_on_generated_records(request, java, shared_characters, settings):
    """Each model is given 10,000 messages, many of which are meant to be rejected."""
    messages = generated(settings, request.config.getoption("seed"), 13_000)
    model = trained_on(messages[:4000], settings)
    messages = messages[3000:]
    scored = 0
    for message, theirs in zip(messages, java.score(model, messages), strict=True):
        ours = by_python(model, message)
        if isinstance(ours, str):
            assert isinstance(theirs, str), message
            continue
        assert not isinstance(theirs, str), message
        explanation = dict(ours[2])
        if letters_in_names(explanation) <= shared_characters:
            assert theirs[:2] == close(ours[:2]), message
            assert theirs[2] == close(explanation), message
            scored += 1
    assert scored > 3300


@pytest.mark.long
def test_java_finds_the_same_words_with_every_character(java, shared_characters):
    """Beside a capital sigma, a character also decides which small sigma that becomes."""
    letters = sorted(shared_characters)
    phrases = [f"a{each}b {n}a{each}Σ {n}{each}Σ" for n, each in enumerate(letters)]
    texts = [" ".join(phrases[at : at + 1500]) for at in range(0, len(phrases), 1500)]
    words = [set(re.findall(r"\w+", text.lower())) for text in texts]
    weights = dict.fromkeys(set().union(*words), 1)
    model = Model(intercept=0, text={"t": weights}, settings={"records": {"text": ["t"]}})
    results = java.score(model, streams.encoded({"t": text} for text in texts))
    for expected, (_, _, explanation) in zip(words, results, strict=True):
        assert {name.removeprefix("t: ") for name in explanation} == expected


@pytest.mark.long
def test_java_spells_doubles_as_python_does(java):
    draw = random.Random(0)
    numbers = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(5000)]
    numbers += [2.0**power for power in range(-1074, 1024)]
    numbers += [float(f"2e{power}") for power in range(-323, 308)]
    numbers = [number for number in numbers if number == number]
    weights = {repr(number).removesuffix(".0"): 1 for number in numbers}
    settings = {"records": {"categorical": ["c"]}}
    model = Model(intercept=0, categorical={"c": weights}, settings=settings)
    ((_, _, explanation),) = java.score(model, streams.encoded([{"c": numbers}]))
    assert {name.removeprefix("c=") for name in explanation} == set(weights)


def until_it_serves(follower, daemon):
    """Wait until the follower has the version that the daemon serves, and return that."""

    def served():
        model = Model.from_json(daemon.get("/model").content)
        return model if follower.version == model.version else None

    model = daemon.until(served)
    assert follower.probabilities(UNSEEN) == close(model.probabilities(UNSEEN))
    return model


@pytest.mark.long
def test_a_java_follower_keeps_up_with_a_daemon(java, start, cli, tmp_path):
    with local_broker(tmp_path) as broker, java.follower("m.weights", broker.address) as follower:
        kafka = Kafka(broker.address)
        place = {"kafka.bootstrap_servers": broker.address, "kafka.topic": kafka.create("m")}
        wait_for(lambda: "does not exist yet" in follower.error)
        # So small a limit makes each version come in several parts.
        kafka.create("m.weights", cleanup_policy="compact", max_message_bytes=30_000)
        challengers = {"binned": {"model": {"bins": ["*"]}}}
        daemon = start(place | {"history.every_seconds": 0.1, "challengers": challengers})

        def learn(records, total):
            kafka.send("m", records)
            daemon.until(lambda: daemon.metric("published_records") == total)
            return until_it_serves(follower, daemon)

        def after(*command):
            """Run a command that makes the daemon publish, and return what is then served."""
            before = follower.version
            cli(*command, "--yes", place)
            daemon.until(lambda: follower.version > before)
            return until_it_serves(follower, daemon)

        good = learn(RECORDS[:1000], 1000)
        assert json.loads(kafka.read("m.weights")[-1].value())["parts"] > 1
        wait_for(lambda: '"records":1000' in cli("versions", "--json", place).out.replace(" ", ""))
        bad = learn([record | {"label": 1 - record["label"]} for record in RECORDS], 3000)
        assert bad.probabilities(UNSEEN) != close(good.probabilities(UNSEEN))

        restored = after("rollback", "--to", good.version)
        assert restored.probabilities(UNSEEN) == good.probabilities(UNSEEN)

        # After a rollback, the challengers start again with the next records.
        assert not learn(RECORDS[1000:1500], 1500).bins
        assert after("promote", "binned").bins

        last = follower.probabilities(UNSEEN)
        broker.stop()
        wait_for(lambda: "Cannot read the topic m.weights" in follower.error)
        assert follower.probabilities(UNSEEN) == last
        broker.start()
        broker.wait_until_started()
        learn(RECORDS[1500:], 2000)
        assert not follower.error


@pytest.mark.long
def test_a_java_follower_takes_only_what_is_committed_known_and_its_own(java, kafka):
    topic = kafka.create()
    producer = kafka.producer(transactional_id=topic)
    producer.init_transactions()

    def publish(version, end=producer.commit_transaction, **members):
        model = {"format": 2, "name": "m", "version": version, "intercept": 0} | members
        producer.begin_transaction()
        headers = {"version": str(version), "parts": "1"}
        producer.produce(topic, json.dumps(model), "0", headers=headers)
        producer.flush()
        end()

    publish(1)
    with java.follower(topic, kafka.address) as follower:
        wait_for(lambda: follower.version == 1)

        publish(2, producer.abort_transaction)
        publish(3, name="other")
        wait_for(lambda: 'now holds the model "other"' in follower.error)
        assert follower.version == 1

        publish(4, needs=["splines"])
        wait_for(lambda: 'the need "splines"' in follower.error)
        assert follower.version == 1

        publish(5)
        wait_for(lambda: follower.version == 5)
        assert not follower.error

        kafka.delete(topic)
        kafka.create(topic)
        producer = kafka.producer(transactional_id=topic)
        producer.init_transactions()
        publish(2, producer.commit_transaction)
        wait_for(lambda: follower.version == 2)
