"""compare and promote against real daemons, and evaluate on a topic."""

import json
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from playwright.sync_api import expect

from stream_logit import Model, evaluate
from stream_logit.learning.trees.trainer import TreeTrainer
from tests.support import streams
from tests.support.browser import opened, plotted
from tests.support.manual import blocks
from tests.support.offline import unbroken_weights
from tests.support.oracles import weights_of
from tests.support.waiting import wait_for

RECORDS = streams.curved(20_000)
FIXED = {"model.alpha_floor": 0.01}
BINNED = {"challengers.binned.model.bins": ["*"]}


def compared(cli, settings):
    return {each["name"]: each for each in json.loads(cli("compare", "--json", settings).out)}


@pytest.mark.long
def test_the_how_to_page_runs_and_the_page_shows_the_comparison(kafka, on, start, cli, tmp_path):
    (file := tmp_path / "churn.yaml").write_text(blocks("challengers.md", "yaml")[0])
    place = on(kafka.filled(RECORDS)) | {"publish.every_records": 1000}
    _, compare, promote, go_back = (
        shlex.split(block.replace("churn.yaml", str(file)))[1:]
        for block in blocks("challengers.md", "sh")
    )
    daemon = start(place, "-c", file)
    assert not daemon.until_published(20_000).get("bins")
    said = cli(*compare, place).out
    assert "curved is better by" in said and "no_age is worse by" in said
    with opened(daemon.url, viewport={"width": 320, "height": 700}) as page:
        expect(page.locator("#models")).to_contain_text("curved is better by")
        expect(page.locator("#difference-chart .ytick").first).to_be_visible()
        assert max(plotted(page, "difference-chart")) < 0 and page.errors == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 320

    said = cli(*promote, "--yes", place)
    assert said.err.startswith("curved needs a scorer that knows format 2 with bins and crosses")
    assert "Promoted curved" in said.out
    daemon.until(lambda: daemon.get("/model").json().get("bins"))
    assert "needs a scorer" not in cli(*go_back, "--yes", place).err
    daemon.until(lambda: not daemon.get("/model").json().get("bins"))
    assert "there are main, " in cli("promote", "curvy", place, expect=1).err
    assert set(yaml.safe_load(file.read_text())["challengers"]) < set(compared(cli, place))


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.long
def test_a_promotion_under_load_with_a_kill_fails_no_request_and_loses_no_record(
    kafka, on, start, cli, shards
):
    topic = kafka.filled(RECORDS[:2000], partitions=shards)
    settings = (
        on(topic) | FIXED | {"challengers.no_y.records.ignore": ["y"], "model.shards": shards}
    )
    daemons = [start(settings)]
    daemons[0].until_published(2000)
    daemons.append(start(settings))
    daemons[1].until_published(2000)
    wait_for(lambda: sorted(each.metric("shards") for each in daemons) == [shards - 1, 1])
    leader, other = sorted(daemons, key=lambda each: not each.metric("history_versions") >= 0)
    is_over = threading.Event()

    def ask():
        versions = []
        while not is_over.wait(0.02):
            answer = other.http.post(f"{other.url}/predict", json=RECORDS[0], timeout=30)
            versions.append(answer.json()["version"] if answer.ok else None)
        return versions

    def feed():
        for first in range(2000, len(RECORDS), 500):
            kafka.send(topic, RECORDS[first : first + 500], lambda n: n % shards)

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            feeding = pool.submit(feed)
            promoting = pool.submit(cli, "promote", "no_y", "--yes", on(topic))
            leader.until_logged("Promoted no_y")
            leader.kill()
            feeding.result()
            assert "Promoted no_y" in promoting.result().out
            promoted = other.until_published(len(RECORDS))
            cli("promote", "main", "--yes", on(topic))
            other.until_metric("published_version", promoted["version"] + 1)
        finally:
            is_over.set()
    answered = asking.result()
    assert None not in answered and answered == sorted(answered) and len(set(answered)) > 1
    versions = [each["version"] for each in kafka.models(topic)]
    assert versions == sorted(set(versions))
    main = other.until(
        lambda: "y" in (model := Model(**other.get("/model").json())).paths and model
    )
    assert "y" not in promoted["numeric"] and promoted["records"] == main.records == len(RECORDS)
    if shards == 1:
        assert weights_of(main) == unbroken_weights(RECORDS, FIXED)
        assert weights_of(promoted) == unbroken_weights(RECORDS, FIXED | {"records.ignore": "y"})


@pytest.mark.long
def test_settings_that_lack_the_champion_are_refused_with_the_command_that_mends_it(
    kafka, on, start, cli, tmp_path
):
    place = on(kafka.filled(RECORDS[:2000]))
    daemon = start(place | BINNED)
    daemon.until_published(2000)
    cli("promote", "binned", "--yes", place)
    daemon.stop()
    cli("export", tmp_path / "a.npz", place)
    copy = on(kafka.create())
    assert "promote main" in cli("import", tmp_path / "a.npz", "--yes", copy, expect=2).err
    cli("import", tmp_path / "a.npz", "--yes", copy | BINNED)
    assert start(copy | BINNED).until_metric("challenger_champion", 1, challenger="binned")

    refused = start(place)
    assert refused.exit_code() == 2 and "stream-logit promote main" in refused.log
    cli("promote", "main", "--yes", place)
    daemon = start(place)
    daemon.until(lambda: "bins" not in daemon.until_published(2000))


def test_evaluate_reads_a_topic_as_it_does_a_file_and_writes_nothing(kafka, on, cli, tmp_path):
    topic = kafka.filled([*RECORDS[:3000], b"bad"])
    found = json.loads(cli("evaluate", "--json", on(topic) | BINNED).out)
    expected = evaluate(streams.write_csv(tmp_path / "a.csv", RECORDS[:3000]), BINNED)
    assert (found["records"], found["rejected"]) == (3000, 1)
    assert found["challengers"][1]["log_loss"] == pytest.approx(expected.challengers[1].log_loss)
    assert "There is no checkpoint" in cli("compare", on(topic), expect=1).err
    assert "--topic" in cli("evaluate", expect=2).err


def wait_for_trees():
    """Trees keep up with live traffic, but a backlog of seconds would race their thread."""
    build = TreeTrainer.__init__

    def without_a_clock(self, settings, learner, clock, *, grows):
        build(self, settings, learner, None, grows=grows)

    TreeTrainer.__init__ = without_a_clock


@pytest.mark.long
@pytest.mark.timeout(1200)  # ten streams, each learned four times
def test_on_public_streams_a_daemon_compares_as_separate_runs_do(data, kafka, on, start, cli):
    curved = {"bins": ["*"], "trees": True}
    # Bank changes suddenly, so its loss depends on where versions fall. No timer may move them.
    challenged = {"challengers.curved.model": curved, "publish.every_seconds": "null"}
    for name, stream in streams.real_streams(data, "nonlinear.yaml").items():
        given = {"records": stream["records"], "publish.every_records": stream["publish_every"]}
        results = [evaluate(stream["file"], given | {"model": model}) for model in ({}, curved)]
        plain, changed = (each.since_first_version["log_loss"] for each in results)
        place = on(kafka.create())
        cli("feed", stream["file"], place | given)
        daemon = start(place | given | challenged, prepare=wait_for_trees)
        daemon.until_metric("records_total", results[0].records, outcome="learned").stop()
        found = compared(cli, place)["curved"]
        assert found["difference"] == pytest.approx(changed - plain, rel=0.01), name
