"""The live page, in Chromium."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import joins, streams
from tests.support.browser import opened, plotted

HOSTILE = [
    '<img src=x onerror="document.title=1">',
    "<script>x</script>",
    'a"\\\nb',
    "=cmd()",
    "東京",
]


def test_the_page_from_no_data_until_the_daemon_is_gone(kafka, on, start):
    daemon = start(on(topic := kafka.create()) | {"rejected.keep_payload": True})
    records = [
        {name: record[f"x{n}"] for n, name in enumerate(HOSTILE)} | {"label": record["label"]}
        for record in streams.flipping(9000, 6000, width=5)
    ]
    with opened(daemon.url, viewport={"width": 375, "height": 800}, color_scheme="dark") as page:
        headline = page.locator("#headline")
        expect(headline).to_have_text("Waiting for records")
        for first in (0, 2000):
            kafka.send(topic, records[first : first + 2000])
            daemon.until_published(first + 2000)
        expect(headline).to_contain_text("beats guessing")
        before = daemon.until(lambda: plotted(page, "lead-chart"))
        kafka.send(topic, [*records[4000:], {"label": HOSTILE[0]}])
        daemon.until(lambda: plotted(page, "lead-chart")[-1] != before[-1])
        for chart in ("loss", "step", "lanes", "calibration", "flow"):
            assert plotted(page, f"{chart}-chart")
        expect(page.locator("#drifts")).to_contain_text("Moved most")
        expect(page.locator("#rejections")).to_contain_text(HOSTILE[0])
        assert set(page.locator("#weights bdi").all_text_contents()) == set(HOSTILE)
        assert page.locator("main img, main script").count() == 0
        assert {s.labels["feature"] for s in daemon.samples() if "feature" in s.labels} == set(
            HOSTILE
        )
        assert all(line[:2] == "20" for line in daemon.log.splitlines())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        page.click("#theme")
        page.reload()
        expect(page.locator("html")).to_have_attribute("data-theme", "light")
        assert daemon.until(lambda: plotted(page, "lead-chart"))[0] == before[0]
        assert page.errors == [] and all(url.startswith(daemon.url) for url in page.requested)
        daemon.stop()
        expect(headline).to_have_text("The daemon is not answering")


def test_the_page_asks_for_the_token(kafka, on, start):
    daemon = start(on(kafka.create()) | {"http.token": "sésame"})
    with opened(daemon.url) as page:
        for token, answer in (("wrong", "token was refused"), ("sésame", "Waiting for records")):
            page.fill("#token", token)
            page.press("#token", "Enter")
            expect(page.locator("#verdict")).to_contain_text(answer)


def joining(kafka, on, events, labels, window):
    topics = [kafka.filled(joins.messages(table)) for table in (events, labels)]
    join = {"topic": topics[1], "id": "id", "window": window, "grace": "1s"}
    return on(topics[0]) | {"join": join, "records.time": "time"}


@pytest.mark.long
def test_it_shows_what_became_of_the_labels(kafka, on, start):
    events, labels = joins.clicks_and_labels(6000)
    daemon = start(joining(kafka, on, events, labels, "1m"))
    counts = joins.joined(events, labels, 60_000, 1 << 60)[1]
    delays = (events.id.map(labels.groupby("id").time.min()) - events.time) / 1000
    with opened(daemon.url, viewport={"width": 320, "height": 800}) as page:
        expect(page.locator("#matched-note")).to_contain_text(f"{counts['matched']:,} of 6,000")
        expect(page.locator("#matched")).to_have_text(f"{counts['matched'] / 6000:.1%}")
        for outcome in ("late", "duplicate"):
            expect(page.locator(f"#{outcome}")).to_have_text(str(counts[outcome]))
        orphans = daemon.metric("join_labels_total", outcome="orphan")
        expect(page.locator("#orphan")).to_have_text(f"{orphans:.0f}")
        assert 0 < orphans <= counts["orphan"]
        shares = np.histogram(delays.dropna() - 1e-6, [-1, 1, 3, 10, 30, 60])[0] / counts["matched"]
        assert plotted(page, "delay-chart") == pytest.approx(shares)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320 and page.errors == []


@pytest.mark.long
def test_it_says_when_the_first_window_closes_and_shows_no_lag(kafka, on, start):
    began = round(time.time()) - 600
    daemon = start(joining(kafka, on, *joins.clicks_and_labels(500, start=1000 * began), "1h"))
    with opened(daemon.url, timezone_id="UTC", locale="en-GB") as page:
        expect(page.locator("#headline")).to_have_text("Waiting for the first window to close")
        due = time.strftime("%H:%M:%S", time.gmtime(began + 3601))
        expect(page.locator("#detail")).to_contain_text(due)
        expect(page.locator("#closing-note")).to_contain_text(due)
        expect(page.locator("#rate-note")).to_have_text("0 behind")


@pytest.mark.long
@pytest.mark.parametrize(
    ("sent", "limit", "setting"), [(500, 9000, "join.on_silence"), (None, 200, "join.max_labels")]
)
def test_it_says_why_a_join_is_on_hold(kafka, on, start, sent, limit, setting):
    events, labels = joins.clicks_and_labels(6000)
    daemon = start(joining(kafka, on, events, labels[:sent], "1m") | {"join.max_labels": limit})
    with opened(daemon.url) as page:
        expect(page.locator("#verdict")).to_contain_text(setting)
        expect(page.locator("#verdict")).to_have_attribute("data-level", "bad")
        expect(page.locator("#closing")).to_have_text("on hold")
        overdue = 6000 - daemon.metric("records_total", outcome="learned")
        expect(page.locator("#rate-note")).to_have_text(f"{overdue:,.0f} overdue")


@pytest.mark.long
def test_totals_charts_and_drifts_survive_a_restart_and_show_on_a_standby(kafka, on, start):
    settings = on(topic := kafka.filled(streams.flipping(9000, 6000)))
    first = start(settings).until_metric("checkpointed_records", 9000)
    first.until(lambda: len(first.get("/static/status.json").json()["history"]) > 2)
    kafka.send(topic, [b"junk"])
    first.until_metric("checkpointed_records", 1, outcome="rejected").stop()
    stopped = time.time()
    heir = start(settings)
    heir.until_state("learning")
    for daemon in (heir, start(settings)):
        with opened(daemon.url) as page:
            expect(page.locator("#learned")).to_have_text("9,000")
            expect(page.locator("#learned-note")).to_have_text("1 rejected")
            expect(page.locator("#drifts")).to_contain_text("Drift at record 6,")
            first = "Date.parse(`${document.getElementById('lead-chart').data[0].x[0]}Z`) / 1000"
            assert page.evaluate(first) < stopped
        assert daemon.metric("model_records", outcome="learned") == 9000
        assert daemon.metric("auc", model="published") == heir.metric("auc", model="published")


@pytest.mark.long
def test_each_instance_shows_a_shard_that_rejects_everything(kafka, on, start):
    topic = kafka.create(partitions=2)
    daemons = [start(on(topic) | {"model.shards": 2}) for _ in range(2)]
    for daemon in daemons:
        daemon.until(lambda daemon=daemon: daemon.metric("shards") == 1)
    kafka.send(topic, streams.steady(3000))
    kafka.send(topic, [{"y": 1}] * 300, lambda _: 1)
    for daemon in daemons:
        with opened(daemon.url) as page:
            expect(page.locator("#headline")).to_contain_text("being rejected (shard 1")
            expect(page.locator("#learned")).to_have_text("3,000")
            expect(page.locator("#learned-note")).to_have_text("300 rejected")


@pytest.mark.long
def test_a_standby_says_that_the_owner_is_paused(kafka, on, start):
    settings = on(kafka.filled([*streams.steady(100), *[{"y": 1}] * 600])) | {
        "rejected.on_flood": "pause"
    }
    start(settings).until_state("paused")
    with opened(start(settings).url) as page:
        expect(page.locator("#headline")).to_have_text(
            "Paused before records that cannot be read (on another instance)"
        )
