"""Headless Chromium with no network, for tests and for the README's pictures."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "opening a report needs Chromium on PATH, as from `apt-get install chromium`"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, width=1000):
    """The page with its charts drawn. It must log no error and request nothing."""
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.is_navigation_request() or complaints.append(r.url))
    page.goto(path.resolve().as_uri())
    for chart in page.locator(".chart").all():
        chart.locator(".trace path, .hm image").first.wait_for(state="attached")
    yield page
    assert complaints == []
    page.close()


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))
