"""Real Chromium and Firefox, which can reach loopback and nothing else."""

import os
import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import sync_playwright

_PROGRAMS = {
    "Chromium": ("chromium", "chromium-browser", "google-chrome"),
    "Firefox": ("firefox",),
}
# Every name is loopback's, and all that is not for loopback goes to a proxy on a closed port there.
_FIREFOX_PREFERENCES = {
    "network.dns.forceResolve": "127.0.0.1",
    "network.dns.native_https_query": False,
    "network.trr.mode": 5,
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.http_port": 9,
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.ssl_port": 9,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}


@contextmanager
def open_browser(name="Chromium"):
    executable = next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    with sync_playwright() as playwright:
        if name == "Firefox":
            # This channel drives an ordinary Firefox, over WebDriver BiDi.
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=executable,
                firefox_user_prefs=_FIREFOX_PREFERENCES,
                env=os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
            )
        else:
            browser = playwright.chromium.launch(
                executable_path=executable, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            )
        with closing(browser):
            yield browser


def new_page(browser, width=1200, height=900):
    """A page, with `problems` for its script errors and `requests_made` for all that it asks for."""
    page = browser.new_page(viewport={"width": width, "height": height})
    page.problems, page.requests_made = [], []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("request", lambda request: page.requests_made.append(request.url))
    return page


@contextmanager
def open_page(width=1200, height=900, browser="Chromium"):
    """A `new_page` in a browser of its own."""
    with open_browser(browser) as opened:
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
