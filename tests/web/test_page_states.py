"""The page in Chromium, served from the daemon's own loop with an injected clock."""

import re
from contextlib import contextmanager

import pytest
import requests
from playwright.sync_api import expect

from stream_logit.demo.ports import free_port
from stream_logit.web.routes import dashboard
from tests.support import streams
from tests.support.breaks import BREAKS, Shards, inverted_in, orders
from tests.support.browser import opened, plotted
from tests.support.engine import Rig
from tests.support.nginx import LOGIN, proxying

pytestmark = pytest.mark.long


def rig_with(settings=None):
    return Rig({"http.address": f"127.0.0.1:{free_port()}"} | (settings or {}))


@contextmanager
def showing(rig, **options):
    rig.look()
    with dashboard(rig.monitor) as web, opened(web.url, **options) as page:
        yield page


def fed(rig, records, step, seconds=1):
    for first in range(0, len(records), step):
        rig.send(records[first : first + step]).idle(seconds).look()
    return rig


def level_is(page, level, part="#verdict"):
    expect(page.locator(part)).to_have_attribute("data-level", level)


def test_a_thousand_records_of_rare_noise_get_no_verdict():
    rig = rig_with({"publish.every_seconds": None, "publish.every_records": 20_000})
    with showing(rig.send(streams.at_rate(21_000, 0.005, auc=0.5)).drain()) as page:
        expect(page.locator("#verdict")).to_contain_text("It has scored 1,000 records")
        expect(page.locator("#window")).to_contain_text("the last 1,000 records")
        level_is(page, "neutral")
        level_is(page, "", "#loss")


@pytest.mark.parametrize(("auc", "level"), [(0.85, "good"), (0.5, "bad")])
def test_a_backlog_ends_in_a_verdict_that_idleness_does_not_change(auc, level):
    rig = rig_with().send(streams.at_rate(20_000, 0.3, auc=auc)).idle().idle(7200)
    with showing(rig) as page:
        expect(page.locator("#also")).to_contain_text("Idle: no record for 2 hours")
        level_is(page, level)
        expect(page.locator("#lead")).to_contain_text("%")


def test_rare_positives_lead_with_average_precision_and_ticks_differ():
    rig = fed(rig_with(), streams.at_rate(100_000, 0.003), 4000)
    with showing(rig) as page:
        expect(page.locator("#lead-title")).to_have_text("Published average precision")
        expect(page.locator("#lead-note")).to_have_text(re.compile(r"guessing gets 0\.\d\d%"))
        expect(page.locator("#warnings")).to_contain_text("metrics.window holds only")
        expect(page.locator("#thresholds-chart .ytick").first).to_be_visible()
        recall = plotted(page, "thresholds-chart", 1)
        assert recall[0] == 1 and recall == sorted(recall, reverse=True) and len(recall) > 10
        for chart in ("lead", "loss", "calibration"):
            ticks = page.locator(f"#{chart}-chart .ytick").all_text_contents()
            assert len(set(ticks)) == len(ticks) > 2


def test_rejections_show_with_their_meaning_also_without_payloads():
    records = [{"label": "ann"} if n % 7 < 3 else r for n, r in enumerate(streams.steady(7000))]
    with showing(rig_with({"rejected.keep_payload": False}).send(records).idle()) as page:
        expect(page.locator("#headline")).to_have_text("43% of the records are being rejected")
        level_is(page, "warning")
        level_is(page, "good", "#also")
        expect(page.locator("#reasons")).to_contain_text("check records.positive")
        expect(page.locator("#rejections")).to_contain_text("for named labels set records.positive")
        assert "'ann'" not in page.content()


def test_a_pause_shows_the_record_and_the_setting():
    with showing(rig_with({"rejected.on_flood": "pause"}).send([{"y": 1}] * 600).idle()) as page:
        expect(page.locator("#detail")).to_contain_text(
            re.compile("records.label.*rejected.on_flood")
        )
        expect(page.locator("#rejections")).to_contain_text("offset 0, held back")


def test_a_day_has_its_drifts_with_dates_and_no_line_through_a_gap():
    angles = [3.14 * (n // 3000) for n in range(21_600)]
    records, rig = streams.turning(angles), rig_with()
    fed(rig, records[:10_800], 15, 60).clock.sleep(7200)
    fed(rig, records[10_800:], 15, 60)
    with showing(rig, locale="en-GB", timezone_id="Asia/Tokyo") as page:
        page.select_option("#range", "86400")
        page.reload()
        expect(page.locator("#range")).to_have_value("86400")
        expect(page.locator("#drifts li")).to_have_count(7)
        expect(page.locator("#drifts time").last).to_have_text(re.compile(r"2027-01-15 .* UTC"))
        expect(page.locator("#lead-chart .shapelayer path")).to_have_count(7)
        trace = page.evaluate(
            "() => { const {x, y} = document.getElementById('lead-chart').data[1];"
            " return x.map((time, at) => [Date.parse(`${time}Z`) / 1000, y[at]]); }"
        )
        expect(page.locator("#drifts-note")).to_have_text("7 entries; scroll for older ones")
        assert trace[-1][0] == pytest.approx(rig.clock.now(), abs=120)
        assert 86_400 - 300 < trace[-1][0] - trace[0][0] <= 86_400
        (gap,) = [
            at
            for at, (_, value) in enumerate(trace)
            if value is None and trace[at][0] - trace[at - 1][0] > 600
        ]
        assert trace[gap][0] - trace[gap - 1][0] == pytest.approx(7260, abs=1)


def test_a_daemon_that_is_gone_stays_gone_whatever_is_clicked_and_a_401_ends_nothing():
    rig = rig_with().send(streams.steady(5000)).idle()
    with showing(rig) as page:
        level_is(page, "good")
        for fail in (lambda route: route.abort(), lambda route: route.fulfill(status=401)):
            page.route("**/status.json*", fail)
            expect(page.locator("#headline")).to_have_text("The daemon is not answering")
            page.select_option("#range", "120")
            page.click("#theme")
            assert page.get_attribute("#verdict", "data-level") == "bad"
            page.unroute("**/status.json*")
            level_is(page, "good")
        rig.monitor.kafka_up = False
        expect(page.locator("#rate-note")).to_have_text("lag unknown")


def test_an_empty_topic_shows_no_floors_and_sampling_is_explained():
    rig = rig_with({"model.negative_sample_rate": 0.1, "metrics.threshold": 0.2}).idle()
    with showing(rig) as page:
        expect(page.locator("#lanes-chart")).to_have_attribute("data-empty", "No records yet")
        rig.send(streams.steady(4000)).idle()
        expect(page.locator("#weighting")).to_contain_text("counts 10 times")
        expect(page.locator("#measures")).to_contain_text("%")
        found, false = (int(page.inner_text(f"#cell-{y}1").replace(",", "")) for y in (1, 0))
        assert f"Precision {found / (found + false):.1%}" in page.inner_text("#measures")


def test_long_and_right_to_left_names_can_be_read_at_320_pixels():
    names = [f"customer.billing.account.history.previous.{end}" for end in ("amount", "term")]
    records = [
        dict(zip([*names, "עמודה 1", "عمر", "label"], record.values(), strict=True))
        for record in streams.flipping(9000, 6000, width=4, seed=2)
    ]
    rig = rig_with({"name": "churn-of-customers"}).send(records).idle()
    with showing(rig, viewport={"width": 320, "height": 700}) as page:
        expect(page.locator("#weights bdi")).to_have_count(4)
        assert page.locator("#weights bdi").evaluate_all(
            "all => all.every(e => e.scrollWidth <= e.clientWidth)"
        )
        isolated = page.locator("#drifts bdi").all_text_contents()
        assert {"'עמודה 1'", "'عمر'"} & set(isolated)
        assert page.locator("#drifts li").evaluate("e => getComputedStyle(e).direction") == "ltr"
        assert page.locator("#name").evaluate("e => e.getClientRects().length") == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def shards_with(settings=None):
    return Shards({"http.address": f"127.0.0.1:{free_port()}"} | (settings or {}))


@pytest.mark.parametrize("width", [1280, 320])
def test_the_worst_slice_comes_first_as_text_and_calibration_has_its_chart(width):
    def named(record):
        return record | {"country": "<img src=x>"} if record["country"] == "FR" else record

    daemon = shards_with().feed(list(map(named, orders(15_000))))
    for seed in range(1, 16):
        daemon.feed([named(inverted_in("FR")(r)) for r in orders(1000, seed)]).leader.look()
    with showing(daemon.leader, viewport={"width": width, "height": 800}) as page:
        worst = page.locator("#slice-rows tr").first
        expect(worst.locator("th")).to_have_text("country = <img src=x>")
        expect(worst).to_have_attribute("data-level", "bad")
        expect(page.locator("#slice-rows tr")).to_have_count(5)
        expect(page.locator("#headline")).to_contain_text("but it is bad on some records")
        expect(page.locator("#ratio-chart .ytick").first).to_be_visible()
        assert 0.8 < plotted(page, "ratio-chart")[-1] < 1.25
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#slices").evaluate("e => e.offsetWidth < e.parentNode.offsetWidth")
        assert page.errors == []


def test_the_breaker_leads_the_banner_and_marks_the_charts_until_the_feed_is_mended():
    daemon = shards_with().feed(orders(15_000))
    daemon.leader.look()
    daemon.feed(list(map(BREAKS["all 0"], orders(8000, 1))))
    with showing(daemon.leader, viewport={"width": 320, "height": 700}) as page:
        expect(page.locator("#headline")).to_contain_text("The feed is broken")
        level_is(page, "bad")
        expect(page.locator("#version-note")).to_contain_text("held by the breaker")
        expect(page.locator("#loss-chart")).to_contain_text("Breaker")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        daemon.feed(orders(15_000, 2)).leader.look()
        level_is(page, "good")
        expect(page.locator("#drifts")).to_contain_text("The feed is mended")


def test_a_pin_shows_beside_rejections_and_its_figures_go_with_it():
    records = streams.flipping(30_000, 12_000)
    records[12_000::10] = [{"label": "bad"}] * 1800
    daemon = shards_with().feed(records[:12_000]).command("pin").feed(records[12_000:])
    with showing(daemon.leader) as page:
        for words in ("is pinned", "10% of the records are being rejected", "no better than"):
            expect(page.locator("#verdict")).to_contain_text(words)
        expect(page.locator("#version-note")).to_contain_text("pinned")
        expect(page.locator("#read-again")).to_contain_text("stream-logit replay")
    with showing(daemon.command("unpin").leader) as page:
        expect(page.locator("#verdict")).to_contain_text("It has scored 0 records")
        expect(page.locator("#loss-note")).to_have_text("not judged yet")
        expect(page.locator("#version-note")).not_to_contain_text("pinned")


def test_before_a_checkpoint_is_read_nothing_is_denied_and_a_frozen_broker_is_not_idle():
    with showing(rig := rig_with()) as page:
        expect(page.locator("#version-note")).to_have_text("not known yet")
        expect(page.locator("#loss-note")).to_have_text("not known yet")
        expect(page.locator("#verdict")).not_to_contain_text("No model")
        rig.send(streams.steady(5000)).idle().monitor.note_asking_kafka()
        rig.clock.sleep(12)
        expect(page.locator("#headline")).to_have_text("Kafka is not answering")


def test_behind_nginx_with_tls_a_password_and_a_prefix_without_its_slash(tmp_path):
    rig = rig_with({"http.token": "sésame"}).send(streams.steady(5000)).idle()
    with dashboard(rig.monitor) as web, proxying(web.url, tmp_path) as url:
        with opened(url, http_credentials=LOGIN, ignore_https_errors=True) as page:
            expect(page.locator("#token")).to_be_focused()
            page.keyboard.type("wrong\n")
            expect(page.locator("#headline")).to_have_text("That token was refused")
            level_is(page, "bad")
            expect(page.locator("#token")).to_be_focused()
            page.keyboard.insert_text("sésame")
            page.keyboard.press("Enter")
            level_is(page, "good")
            assert page.url == f"{url}/"
        with requests.Session() as http:
            http.trust_env, http.verify = False, tmp_path / "ca.pem"
            headers, login = {"Stream-Logit-Token": "sésame".encode()}, tuple(LOGIN.values())
            codes = [
                http.post(f"{url}/predict", json={"x0": 1}, **given).status_code
                for given in (
                    {"headers": headers},
                    {"auth": login},
                    {"headers": headers, "auth": login},
                )
            ]
            assert codes == [401, 401, 200]
