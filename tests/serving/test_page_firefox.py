"""The web page in Firefox, against the real service."""

import av
import pytest
from selenium.webdriver.common.by import By

from tests import media
from tests.firefox import open_firefox
from tests.programs import needs
from tools.processes import wait_for


# Firefox plays the preview's H.264 only with the system's FFmpeg, which CI does not install.
@needs("firefox", "geckodriver")
@pytest.mark.parametrize(
    ("name", "codec"), [("walk.webm", "libvpx"), pytest.param("walk.avi", "mjpeg", marks=pytest.mark.long)]
)
def test_from_a_video_to_the_reel_across_reloads(tmp_path, service, name, codec):
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    video = media.write(tmp_path / name, media.street(31, size=(160, 96)), codec=codec, pixels=pixels)
    with open_firefox(tmp_path) as firefox:

        def wait_until(condition):
            wait_for(lambda: firefox.execute_script(f"return Boolean({condition})"))

        def find(selector):
            return firefox.find_element(By.CSS_SELECTOR, selector)

        firefox.get(service.url)
        wait_until("model.options.length")
        find("option[value=demo]").click()
        find("#file").send_keys(str(video))
        wait_until("location.hash")
        for _ in range(2):
            firefox.refresh()
            wait_until("player.readyState >= 2")
        assert (find("#name").text, find("#previewed").is_displayed()) == (name, codec == "mjpeg")

        job = f"/v1/jobs/{firefox.current_url.partition('#job=')[2]}"
        moment = service.client.get(job).json()["result"]["top_moments"][0]
        firefox.execute_script("player.playbackRate = 8")
        find("#moments button").click()
        wait_until(f"player.paused && Math.abs(player.currentTime - {moment['end_s']}) < 0.05")
        assert find("#reading").text.endswith(f"heat {moment['score']:.2f}")

        find("#seconds").clear()
        find("#seconds").send_keys("8")
        firefox.find_element(By.LINK_TEXT, "Download reel").click()
        reel = tmp_path / "walk-reel.mp4"
        wait_for(lambda: reel.exists() and reel.stat().st_size and not list(tmp_path.glob("*.part")))
    planned = service.client.get(f"{job}/highlights.json", params={"seconds": 8}).json()
    with av.open(str(reel)) as film:
        assert len(list(film.decode(video=0))) == pytest.approx(10 * planned["reel_s"])
