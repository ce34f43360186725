"""feed, export, import, reset and replay."""

import io
import time
from datetime import UTC, datetime

import pytest

from stream_logit import Model, evaluate
from tests.support import audit, streams
from tests.support.offline import loss_on, unbroken_weights
from tests.support.oracles import weights_of

RECORDS = streams.mixed(4000)
FIXED = {"model.alpha_floor": 0.01}


@pytest.fixture
def run(start):
    def until(settings, records):
        daemon = start(FIXED | settings).until_metric("checkpointed_records", records)
        served = daemon.until_published(records)
        daemon.stop()
        return served

    return until


def test_feed_then_run_ends_with_the_weights_of_evaluate(kafka, on, run, cli, tmp_path):
    file, topic = (
        streams.write_csv(tmp_path / "a.csv", RECORDS, delimiter=";"),
        f"fed{time.time_ns()}",
    )
    sent = cli("feed", file, "--topic", topic, "--bootstrap-servers", kafka.address)
    assert "Sent 4,000 rows" in sent.out
    assert weights_of(run(on(topic), 4000)) == weights_of(evaluate(file, FIXED).model)


def test_feed_sends_nothing_of_a_file_with_a_bad_line(kafka, on, cli, tmp_path):
    (file := tmp_path / "a.csv").write_text("x,label\n" + "1,0\n" * 5000 + "1,0,1\n")
    assert "line 5002" in cli("feed", file, on(topic := kafka.create()), expect=1).err
    assert kafka.read(topic) == []


def test_an_import_rolls_back_or_copies_under_another_name(kafka, on, run, cli, tmp_path):
    topic, file = kafka.filled(RECORDS[:2000]), tmp_path / "backup.npz"
    early = run(on(topic), 2000)
    cli("export", file, on(topic))
    kafka.send(topic, RECORDS[2000:])
    late = run(on(topic), 4000)
    cli("import", file, "--yes", on(topic) | FIXED)
    rolled_back = kafka.models(topic)[-1]
    assert weights_of(rolled_back) == weights_of(early) and rolled_back["version"] > late["version"]
    cli("import", file, "--name", f"{topic}-copy", on(topic) | FIXED)
    for name in (topic, f"{topic}-copy"):
        assert weights_of(run(on(topic) | {"name": name}, 4000)) == weights_of(late)
    moved = kafka.filled(RECORDS[2000:])
    assert "topic is another one" in cli("import", file, on(moved) | FIXED).out
    assert weights_of(run(on(moved), 4000)) == weights_of(late)


def test_an_import_says_what_it_reads_again_can_skip_it_and_writes_the_file(
    kafka, on, run, cli, tmp_path
):
    settings = (
        on(topic := kafka.filled(RECORDS[:1000])) | FIXED | {"publish.directory": str(tmp_path)}
    )
    early = run(settings, 1000)
    cli("export", file := tmp_path / "backup.npz", settings)
    kafka.send(topic, [record | {"label": 1} for record in RECORDS[1000:3000]])
    run(settings | {"publish.breaker": False}, 3000)
    said = cli("import", file, "--yes", settings)
    assert (
        "partition 0 from offset 1,000. So about 2,000 records" in said.err
        and "--resume-from" in said.out
    )
    assert weights_of(Model.load(tmp_path / f"{topic}.json")) == weights_of(early)
    assert "topic's end" in cli("import", file, "--yes", "--resume-from", "latest", settings).out
    kafka.send(topic, RECORDS[3000:])
    assert weights_of(run(settings, 2000)) == unbroken_weights(
        RECORDS[:1000] + RECORDS[3000:], FIXED
    )


def test_an_import_changes_label_settings_only_when_told_to(kafka, on, run, cli, tmp_path):
    topic, file = kafka.filled(RECORDS[:100]), tmp_path / "backup.npz"
    run(on(topic), 100)
    cli("export", file, on(topic))
    renamed = on(topic) | FIXED | {"records.label": "won"}
    assert "learned with 'label'" in cli("import", file, "--yes", renamed, expect=2).err
    cli("import", file, "--yes", "--new-labels", renamed)
    kafka.send(topic, [{"won": 1}])
    assert run(renamed, 101)["settings"]["records"]["label"] == "won"


@pytest.mark.parametrize(("old", "new"), [(1, 3), (3, 2)])
def test_export_and_import_change_the_number_of_shards(kafka, on, run, cli, tmp_path, old, new):
    topic, file = kafka.filled(RECORDS[:3990], partitions=3), tmp_path / "backup.npz"
    before, after = (
        on(topic) | {"model": {"shards": n, "alpha_floor": "auto"}} for n in (old, new)
    )
    was = Model(**run(before, 3990))
    cli("export", file, before)
    cli("import", file, "--yes", after)
    after["records.weight"] = "w"  # these make it publish, and teach it nothing
    kafka.send(topic, [record | {"w": 0} for record in RECORDS[3990:]], lambda n: n % 3)
    now = Model(**run(after, 4000))
    assert now.version > was.version and not audit.objections(kafka, topic, RECORDS, new)
    unseen = streams.mixed(5000, seed=1)
    assert loss_on(now, unseen) < 1.01 * loss_on(was, unseen)
    if old == 1:  # several shards are averaged, which moves the weights a little
        assert now.probabilities(unseen) == pytest.approx(was.probabilities(unseen), abs=0.02)


def test_reset_asks_first_needs_a_stopped_daemon_and_keeps_versions_rising(
    kafka, on, start, run, cli, monkeypatch
):
    topic = kafka.filled(RECORDS)
    first = (daemon := start(on(topic))).until_published(4000)
    assert "are running" in cli("reset", "--yes", on(topic), expect=1).err
    daemon.stop()
    for answer, code in (("", 1), ("n\n", 1), ("y\n", 0)):
        assert kafka.saved(topic, "counts")["learned"] == 4000
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert "4,000 records learned" in cli("reset", on(topic), expect=code).err
    second = run(on(topic), 4000)
    assert weights_of(second) == unbroken_weights(RECORDS, FIXED)
    assert second["version"] > first["version"]


def test_replay_reads_again_from_a_time(kafka, on, run, cli):
    producer, topic, first = kafka.producer(), kafka.create(), round(time.time()) - 5000
    for n, value in enumerate(streams.encoded(RECORDS)):
        producer.produce(topic, value, timestamp=(first + n) * 1000)
    producer.flush()
    run(on(topic), 4000)
    moment = datetime.fromtimestamp(first + 3000, UTC).isoformat()
    assert "offset 3,000" in cli("replay", "--from", moment, on(topic)).out
    assert weights_of(run(on(topic), 5000)) == unbroken_weights(RECORDS + RECORDS[3000:], FIXED)
    cli("replay", "--from", moment, "--reset", "--yes", on(topic))
    run(on(topic), 1000)
    assert weights_of(kafka.models(topic)[-1]) == unbroken_weights(RECORDS[3000:], FIXED)
    assert "is no time" in cli("replay", "--from", "yesterday", on(topic), expect=2).err
