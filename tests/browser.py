"""Real Chromium, which can reach loopback and nothing else."""

import os
import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import sync_playwright

# The headless shell has no windows to draw, and opens a page with a fifth of the work.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@contextmanager
def open_browser():
    executable = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with closing(playwright.chromium.launch(executable_path=executable, args=[only_loopback])) as browser:
            yield browser


def new_page(browser, width=1200, height=900):
    """A page, with `problems` for its script errors and `requests_made` for all that it asks for."""
    page = browser.new_page(viewport={"width": width, "height": height})
    page.problems, page.requests_made = [], []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("request", lambda request: page.requests_made.append(request.url))
    return page


@contextmanager
def open_page(width=1200, height=900):
    """A `new_page` in a browser of its own."""
    with open_browser() as opened:
        yield new_page(opened, width, height)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")


def cut_off(page):
    """The start of each chart, table or cell that reaches past the window's side, with every section open."""
    return page.evaluate("""() => {
      for (const details of document.querySelectorAll("details")) details.open = true;
      const isCut = (one) =>
        one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1;
      const parts = [...document.querySelectorAll("img, table, td, .scroll")];
      return parts.filter(isCut).map((one) => one.outerHTML.slice(0, 80));
    }""")
