"""Drives the web page as a user does."""

import re

import av
import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

JOB = re.compile(r"/v1/jobs/([^/?]+)\?pictures")
_DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop(page, files):
    """Drop files, given as {name: bytes}, on the page."""
    page.evaluate(_DROP, [[name, list(data)] for name, data in files.items()])


def linked_id(page):
    expect(page).to_have_url(re.compile("#job="))
    return page.evaluate("location.hash").removeprefix("#job=")


def uploads(page):
    return [url for url in page.requests_made if "/v1/jobs?" in url and "video_of" not in url]


def wait_until(page, condition):
    """Playwright's own wait evaluates strings, which the page's security policy forbids."""
    page.evaluate(
        f"""() => new Promise((resolve, reject) => {{
          setTimeout(reject, 60000, new Error({condition!r}));
          const check = () => ({condition}) ? resolve() : setTimeout(check, 20);
          check();
        }})"""
    )


def wait_for_picture(page):
    wait_until(page, "player.readyState >= 2 && !player.seeking && waiting.hidden")


def download(page, name):
    """Click the link of this name, and return the download."""
    with page.expect_download(timeout=60_000) as started:
        page.get_by_role("link", name=name, exact=True).click()
    return started.value


def download_reel(page, seconds, aspect=""):
    """Download a reel, check its length against what the page says, and return its width and height."""
    page.get_by_label("Length in seconds").fill(str(seconds))
    page.get_by_label("Aspect").select_option(aspect)
    expect(page.locator("#reel-note")).to_contain_text("seconds in all")
    stated = float(re.search(r"([\d.]+) seconds", page.inner_text("#reel-note"))[1])
    assert seconds / 2 <= stated <= seconds
    with av.open(str(download(page, "Download reel").path())) as reel:
        frames = list(reel.decode(video=0))
        assert len(frames) / reel.streams.video[0].average_rate == pytest.approx(stated, abs=0.06)
    return frames[0].width, frames[0].height
