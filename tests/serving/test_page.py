import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from tests import media
from tests.browser import open_page, overflows

expect.set_options(timeout=60_000)

DROP = """async ([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.mark.parametrize("width", [1200, 375])
def test_from_a_video_to_its_moments(tmp_path, service, walk, width):
    video = shutil.copy(walk, tmp_path / "<img src=x> 東京.mp4")
    moments = service.post(walk, params={"model": "demo"}).json()["top_moments"]
    with open_page(width) as page:
        page.goto(service.url)
        page.select_option("#model", "demo")
        expect(page.locator("#warnings")).to_contain_text("invented labels")
        page.set_input_files("#file", video)
        expect(page.locator("#stage")).to_contain_text("東京.mp4")
        expect(page.locator("#name")).to_have_text(video.name)
        expect(page.locator("#moments button")).to_have_count(len(moments))
        expect(page.locator("#warnings")).to_contain_text("clipgist train")
        expect(page.locator("#player")).to_have_js_property("duration", 31)
        page.locator("#moments button").last.click()
        expect(page.locator("#player")).to_have_js_property("currentTime", moments[-1]["start_s"])
        page.locator("#curve").click()
        assert page.evaluate("player.currentTime") == pytest.approx(15.5, abs=0.2)
        page.check("#show")
        expect(page.locator("#cells")).to_be_visible()
        assert page.evaluate("[frame, overlay, average].map(image => image.naturalWidth)") == [160] * 3
        assert (page.problems, overflows(page)) == ([], False)
        assert all(url.removeprefix("blob:").startswith(service.url) for url in page.requests_made)


def test_a_black_video_is_flagged_and_has_no_moments(tmp_path, service):
    video = media.write(tmp_path / "black.mp4", [np.zeros((96, 160, 3), np.uint8)] * 15, rate=1)
    with open_page() as page:
        page.goto(service.url)
        page.set_input_files("#file", video)
        expect(page.locator("#no-moments")).to_contain_text("No moment stands out")
        expect(page.locator("#reading")).to_contain_text("dark, covered")
        expect(page.locator("#overlay")).to_have_js_property("naturalWidth", 160)
        expect(page.locator("#blank")).to_be_visible()
        assert (page.locator("#moments button").count(), page.problems) == (0, [])


def test_errors_appear_in_words(tmp_path, service):
    (tmp_path / "big.mp4").write_bytes(bytes(6_000_000))
    with open_page() as page:
        page.goto(service.url)
        page.evaluate(DROP, ["notes.mp4", list(b"not a video")])
        expect(page.get_by_role("alert")).to_contain_text("notes.mp4: not a video")
        page.set_input_files("#file", tmp_path / "big.mp4")
        expect(page.get_by_role("alert")).to_have_text("big.mp4 is over the limit of 5 MB.")
        page.context.set_offline(True)
        page.evaluate(DROP, ["a.mp4", [1]])
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        expect(page.locator("#working")).to_be_hidden()
