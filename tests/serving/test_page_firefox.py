from playwright.sync_api import expect

from tests.browser import open_page
from tests.serving.driving import download_reel, drop, linked_id, wait_for_picture, wait_until


def test_from_a_drop_to_the_reel_across_reloads(service, walk):
    with open_page(browser="Firefox") as page:
        page.goto(service.url)
        page.select_option("#model", "demo")
        drop(page, {"walk.mp4": walk.read_bytes()})
        job_id = linked_id(page)
        for _ in range(2):
            page.reload()
            expect(page.locator("#name")).to_have_text("walk.mp4")
        wait_for_picture(page)
        page.evaluate("player.playbackRate = 8")
        page.locator("#moments button").first.click()
        moment = service.client.get(f"/v1/jobs/{job_id}").json()["result"]["top_moments"][0]
        wait_until(page, f"player.paused && Math.abs(player.currentTime - {moment['end_s']}) < 0.05")
        assert download_reel(page, 8) == (160, 96)
        assert page.problems == []
