"""Using the weights: /model, /predict and ModelFollower."""

import json
import socket

import pytest

from stream_logit import ModelFollower, UnavailableError
from stream_logit.kafka.store.weights_log import WeightsWriter
from tests.support import oracles, streams
from tests.support.offline import learned
from tests.support.oracles import weights_of
from tests.support.waiting import wait_for

RECORDS = streams.mixed(2000)


def test_predict_and_the_follower_agree_with_the_published_json(kafka, on, start):
    daemon = start(on(topic := kafka.filled(RECORDS)))
    model = daemon.until_published(2000)
    expected = [oracles.probability(model, record) for record in RECORDS[:500]]
    one, many = (daemon.post("/predict", json=body).json() for body in (RECORDS[0], RECORDS[:500]))
    assert one == {"probability": pytest.approx(expected[0]), "version": model["version"]}
    assert many == {"probabilities": pytest.approx(expected), "version": model["version"]}
    assert "No field" in daemon.post("/predict", json={"record": RECORDS[0]}).json()["warning"]
    with ModelFollower(f"{topic}.weights", kafka.address) as follower:
        assert follower.probabilities(RECORDS[:500]) == pytest.approx(expected)

    known = {"If-None-Match": daemon.get("/model").headers["ETag"]}
    assert daemon.get("/model", headers=known).status_code == 304
    kafka.send(topic, RECORDS[:1])
    daemon.until_published(2001)
    assert daemon.get("/model", headers=known).status_code == 200


def test_predict_explains_a_record_or_a_list(kafka, on, start):
    daemon = start(on(kafka.filled(RECORDS)))
    model = daemon.until_published(2000)
    one = daemon.post("/predict?explain=9", json={"city": "Oslo"}).json()
    mean = model["field_means"]["categorical"]["city"]
    assert one["explanation"] == [["city=Oslo", model["categorical"]["city"]["Oslo"] - mean]]
    assert (one["rest"], one["intercept"]) == (mean, model["intercept"])
    many = daemon.post("/predict?explain=2", json=RECORDS[:50]).json()
    for record, pairs, rest in zip(RECORDS, many["explanations"], many["rests"], strict=False):
        logit = many["intercept"] + rest + pairs[0][1] + pairs[1][1]
        assert oracles.sigmoid(logit) == pytest.approx(oracles.probability(model, record))
        assert len(pairs) == 2 and abs(pairs[0][1]) >= abs(pairs[1][1])
    for bad in ("", "-1", "all", "1e9", "10001", "²"):
        assert "explain takes" in daemon.post(f"/predict?explain={bad}", json={}).json()["error"]


def test_bad_and_stalled_requests_are_refused_while_learning_goes_on(kafka, on, start):
    daemon = start(on(topic := kafka.filled(RECORDS[:10])) | {"http.max_request_bytes": 1000})
    daemon.until_published(10)
    for body, said in ((b"{", "JSON"), (b"[{}, 3]", "item 1"), (b'{"age": 1e999}', "'age'")):
        reply = daemon.post("/predict", data=body)
        assert reply.status_code == 400 and said in reply.json()["error"]
    for body in (b" " * 1001, iter([b" " * 600] * 2)):
        assert daemon.post("/predict", data=body).status_code == 413
    with socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2]))) as stalled:
        stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
        kafka.send(topic, RECORDS[10:])
        daemon.until_published(2000)
    daemon.stop()


def test_a_token_guards_all_data_and_shows_nowhere(kafka, on, start):
    env = {"STREAM_LOGIT_HTTP__TOKEN": "hunter2"}
    daemon = start(on(kafka.filled(RECORDS)) | {"log.level": "debug"}, env=env)
    guarded, unguarded = ["/metrics", "/model", "/static/status.json"], ["/", "/healthz", "/readyz"]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}):
        assert {daemon.get(path, headers=headers).status_code for path in guarded} == {401}
        assert daemon.post("/predict", json={}, headers=headers).status_code == 401
    daemon.until(lambda: all(daemon.get(path).ok for path in unguarded))
    daemon.http.headers["Authorization"] = "Bearer hunter2"
    daemon.until_published(2000)
    assert "hunter2" not in daemon.log + "".join(daemon.get(p).text for p in guarded + unguarded)


def test_a_follower_sees_later_versions_and_never_a_mix_of_two(kafka):
    topic, records = kafka.create(cleanup_policy="compact"), streams.clicks(300)
    writer, producer = WeightsWriter(0, 5000), kafka.producer()
    rare_too = {"publish.min_frequency": 1}  # so that even the smallest model has parts
    models = [
        learned(records[:size], rare_too).model().model_copy(update={"version": version})
        for version, size in enumerate((100, 300, 20), 1)
    ]
    with ModelFollower(topic, kafka.address) as follower:
        with pytest.raises(UnavailableError, match="no version 1"):
            follower.wait(timeout=0)
        for model in models:
            for key, value, headers in writer.messages(model):  # without a transaction
                assert value is None or json.loads(value)["parts"] > 1
                producer.produce(topic, value, key, headers=headers)
                producer.flush()
                if seen := follower.model:
                    assert weights_of(seen) == weights_of(models[seen.version - 1])
            assert weights_of(follower.wait(model.version)) == weights_of(model)


def test_a_follower_waits_for_its_topic_to_appear(kafka, on, start):
    topic = kafka.filled(RECORDS)
    with ModelFollower(f"{topic}.weights", kafka.address) as follower:
        assert "does not exist yet" in str(wait_for(lambda: follower.error))
        start(on(topic))
        assert follower.wait(timeout=90).name == topic


def test_predictions_are_counted_and_timed_beside_the_process(kafka, on, start):
    daemon = start(on(kafka.filled(streams.mixed(300))))
    daemon.until_published(300)
    for body in ({"age": 1}, [{"age": 2}] * 3, 7):
        daemon.post("/predict", json=body)
    assert [daemon.metric("predict_requests_total", code=code) for code in ("200", "400")] == [2, 1]
    assert (daemon.metric("predict_records_total"), daemon.metric("predict_seconds_count")) == (
        4,
        3,
    )
    assert "process_resident_memory_bytes " in daemon.get("/metrics").text
