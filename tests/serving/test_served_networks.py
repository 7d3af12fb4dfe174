import io

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from clipgist import load_model, train
from tests.browser import open_page, overflows
from tools.service import serve


@pytest.mark.parametrize("kind", ["attention", "vivit"])
def test_a_served_network_gives_the_loaded_ones_answers(service, planted, networks, kind):
    video = planted / "videos/00006.mp4"

    def ask(route, **params):
        return service.post(video, route, params={"model": kind, **params})

    expected, answer = load_model(networks[kind]).attention(video).as_dict(), ask("/v1/attention").json()
    assert ask("/v1/score").json()["score"] == pytest.approx(expected["score"], abs=1e-5)
    for name in ("score", "times_s", "temporal", "spatial"):
        assert np.allclose(answer["clips"][0][name], expected["clips"][0][name], atol=1e-5)
    if kind == "attention":
        assert ask("/v1/attention", format="png").content.startswith(b"\x89PNG")
    else:
        with av.open(io.BytesIO(ask("/v1/attention", format="mp4").content)) as film:
            assert film.streams.video[0].frames == 75
    refusal = ask("/v1/score", caption="a ball").json()
    assert (refusal["error"], "does not read captions" in refusal["detail"]) == ("invalid_parameter", True)


def test_the_page_shows_attention_in_step_with_the_player(service, planted, networks):
    video = planted / "videos/00006.mp4"
    [clip] = load_model(networks["attention"]).attention(video).clips
    opacities = "[...cells.getContext('2d').getImageData(0, 0, 7, 7).data].filter((_, n) => n % 4 == 3)"
    with open_page(375) as page:
        page.goto(service.url)
        page.select_option("#model", "attention")
        page.set_input_files("#file", video)
        bars = page.locator("#frames button")
        expect(bars).to_have_count(3, timeout=60_000)
        expect(page.locator("#player")).to_have_js_property("duration", 3)
        assert page.locator("#cells").bounding_box() == page.locator("#player").bounding_box()
        bars.nth(1).click()
        assert page.evaluate("player.currentTime") == pytest.approx(clip.attention.times_s[1], abs=0.01)
        for step in (1, 2):
            expect(bars.nth(step)).to_have_attribute("aria-current", "true", timeout=60_000)
            cells = clip.attention.spatial[step].ravel() / clip.attention.spatial.max()
            assert page.evaluate(opacities) == pytest.approx(255 * 0.65 * cells, abs=1)
            page.evaluate("player.ended || player.play()")
        assert (page.problems, overflows(page)) == ([], False)


@pytest.mark.long
def test_a_caption_reaches_a_model_that_reads_them(tmp_path, planted):
    model = train(planted / "store", tmp_path / "m", kind="attention", segments=3, captions="input", epochs=3)
    video = planted / "videos/00006.mp4"
    with serve("--model", tmp_path / "m") as service, open_page() as page:
        told = service.post(video, params={"caption": ["a ball", "a street"]}).json()["score"]
        assert told == pytest.approx(model.score(video, caption=["a ball", "a street"]).score, abs=1e-5)
        assert told != pytest.approx(service.post(video).json()["score"], abs=1e-5)
        page.goto(service.url)
        page.fill("#caption", "a ball")
        page.set_input_files("#file", video)
        expect(page.locator("#result")).to_be_visible(timeout=60_000)
        expect(page.locator("#warnings")).not_to_contain_text("was given none")
