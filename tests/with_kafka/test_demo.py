"""The demo, the local broker and installed packages."""

import json
import math
import re
import shutil
import socket
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from stream_logit.base.errors import StreamLogitError
from stream_logit.demo.ports import free_port
from tests.support import streams
from tests.support.browser import opened, plotted
from tests.support.kafka import Kafka
from tests.support.processes import COMMAND, ROOT, Running
from tests.support.prometheus import scraping
from tests.support.services import local_broker
from tests.support.waiting import wait_for


def grafana_queries(name="churn", *, of_the_join=False):
    dashboard = json.loads((ROOT / "config/grafana/dashboards/stream-logit.json").read_text())
    *panels, join = dashboard["panels"]
    targets = [t for panel in (join["panels"] if of_the_join else panels) for t in panel["targets"]]
    listed = dashboard["templating"]["list"][1]["query"]
    queries = [each["expr"] for each in targets + dashboard["annotations"]["list"]]
    queries.append(re.fullmatch(r"label_values\((\w+), name\)", listed)[1] + '{name="$name"}')
    values = {"$name": name, "$__rate_interval": "20s", "$__range": "15m"}
    return [re.sub(r"\$\w+", lambda found: values[found[0]], query) for query in queries]


def gone(processes):
    return not any(
        each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes
    )


@pytest.mark.long
def test_the_demo_tells_its_story_and_every_grafana_query_has_data(tmp_path):
    local_broker(tmp_path)
    with Running({}, command=(*COMMAND, "demo")) as demo, scraping(demo, tmp_path) as query:
        demo.until_metric("drift_events_total", 1)
        for expression in grafana_queries():
            values = wait_for(lambda e=expression: query(e), explain=expression.__str__)
            assert all(map(math.isfinite, values)), expression
        with opened(demo.url) as page:

            def dropped_and_recovered():
                shown = plotted(page, "lead-chart")
                low = next((at for at, value in enumerate(shown) if value < 0.7), None)
                return low and max(shown[:low]) > 0.82 and max(shown[low:]) > 0.82

            demo.until(dropped_and_recovered, every=1)
            expect(page.locator("#drifts")).to_contain_text("Drift at record 12,")
            expect(page.locator("#rejections")).to_contain_text("offset")
            assert len(set(plotted(page, "step-chart"))) > 2 and page.errors == []
        children = psutil.Process(demo.process.pid).children(recursive=True)
        assert "java" in [child.name() for child in children]
        demo.stop()
        assert gone(children)


@pytest.mark.long
def test_the_demo_of_late_labels_shows_every_fate_of_a_label(tmp_path):
    local_broker(tmp_path)
    command = (*COMMAND, "demo", "--late-labels")
    with Running({}, command=command) as demo, scraping(demo, tmp_path) as query:
        for outcome in ("matched", "late", "duplicate", "orphan", "rejected"):
            demo.until_metric("join_labels_total", 1, outcome=outcome)
        demo.until_metric("drift_events_total", 1)
        for expression in grafana_queries("ads", of_the_join=True):
            values = wait_for(lambda e=expression: query(e), explain=expression.__str__)
            assert all(map(math.isfinite, values)), expression
        with opened(demo.url) as page:
            expect(page.locator("#headline")).to_contain_text("beats guessing")
            expect(page.locator("#rejections")).to_contain_text("clicks, partition 0")
            assert sum(plotted(page, "delay-chart")) == pytest.approx(1)
            assert 0.2 < plotted(page, "match-chart")[-1] < 0.4 and page.errors == []
        demo.stop()


def without_jars():
    import jgo

    def unreachable(_):
        raise OSError("no network")

    jgo.resolve = unreachable
    sys.argv[1] = "demo"


def test_without_kafkas_jars_the_demo_says_why_and_runs_in_process(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    with Running({}, env=env, prepare=without_jars) as demo:
        assert demo.until_published(500)["name"] == "churn"
        assert "no network" in demo.log and "inside this process" in demo.log
        assert 0 < demo.post("/predict", json={"plan": "pro"}).json()["probability"] < 1
        demo.stop()


@pytest.mark.long
def test_the_demo_of_late_labels_also_runs_in_process(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    with Running({}, "--late-labels", env=env, prepare=without_jars) as demo:
        assert demo.until_published(500)["name"] == "ads"
        assert demo.metric("join_events_total", outcome="matched") > 50
        demo.stop()


@pytest.mark.long
def test_the_broker_keeps_its_data_and_leaves_no_jvm_even_when_killed(tmp_path):
    local_broker(tmp_path)
    arguments = ("--port", port := free_port(), "--data-dir", tmp_path / "daten ü")
    for ending in ("stop", "kill"):
        with Running({}, *arguments, command=(*COMMAND, "broker")) as broker:
            broker.until_logged("Kafka is ready")
            kafka, children = (
                Kafka(f"127.0.0.1:{port}"),
                psutil.Process(broker.process.pid).children(),
            )
            if ending == "stop":
                topic = kafka.filled([b"kept"])
            assert [message.value() for message in kafka.read(topic)] == [b"kept"]
            getattr(broker, ending)()
            wait_for(lambda children=children: gone(children))


def test_a_broker_that_cannot_start_names_the_cause(tmp_path):
    broker = local_broker(tmp_path)
    with (
        socket.create_server(("127.0.0.1", broker.port)),
        pytest.raises(StreamLogitError, match="Address already in use"),
        broker,
    ):
        pass


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.long
def test_it_installs_outside_the_checkout_and_runs(kafka, on, tmp_path, source):
    def call(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    uv, copy = (sys.executable, "-m", "uv", "--quiet"), tmp_path / "copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if source == "wheel":
        call(*uv, "build", "--wheel", "--out-dir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost")
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
            call(*git, *words)
        package = f"git+{copy.as_uri()}"
    call(*uv, "venv", "--python", sys.executable, "env")
    call(*uv, "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", package)
    settings = on(kafka.filled(streams.mixed(500))) | {"publish.every_seconds": 1}
    settings["model.alpha_floor"] = "auto" if source == "wheel" else 0.01  # less to compile
    compiled = None
    if source == "wheel":
        call(tmp_path / "env/bin/stream-logit", "compile")
        compiled = set(tmp_path.glob("env/**/*.nbc"))
    with Running(
        settings, command=(tmp_path / "env/bin/stream-logit", "run"), cwd=tmp_path
    ) as daemon:
        daemon.until(lambda: daemon.metric("published_records") == 500, 300, every=0.5)
        assert all(
            daemon.get(path).ok for path in ("/", "/static/page.js", "/static/plotly.min.js")
        )
        daemon.stop()
    assert compiled is None or set(tmp_path.glob("env/**/*.nbc")) == compiled != set()
