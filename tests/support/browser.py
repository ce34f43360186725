"""The installed Chromium, with an eye on its console and its requests."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.services import program

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=60_000)


@contextmanager
def opened(url, **options):
    """The page has `errors` and `requested`."""
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=[*_QUIET, "--disable-quic"])
        page = browser.new_page(**options)
        page.errors, page.requested = [], []
        page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(url)
        yield page
        browser.close()


def plotted(page, chart, trace=0):
    script = "([id, trace]) => document.getElementById(id).data?.[trace].y ?? []"
    return [value for value in page.evaluate(script, [chart, trace]) if value is not None]
