"""The live page, in Chromium."""

from playwright.sync_api import expect

from tests.support import streams
from tests.support.browser import opened, plotted

HOSTILE = [
    '<img src=x onerror="document.title=1">',
    "<script>x</script>",
    'a"\\\nb',
    "=cmd()",
    "東京",
]


def test_the_page_from_no_data_until_the_daemon_is_gone(kafka, on, start):
    daemon = start(on(topic := kafka.create()))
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
        before = daemon.until(lambda: plotted(page, "accuracy-chart"))
        kafka.send(topic, [*records[4000:], {"label": HOSTILE[0]}])
        daemon.until(lambda: plotted(page, "accuracy-chart")[-1] != before[-1])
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
        assert daemon.until(lambda: plotted(page, "accuracy-chart"))[0] == before[0]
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
