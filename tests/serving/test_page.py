"""The web page in Chromium, against the real service."""

import csv
import json
import re
import shutil
from contextlib import closing

import av
import numpy as np
import opentimelineio as otio
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests import media
from tests.browser import new_page, open_browser, overflows
from tests.serving.driving import (
    JOB,
    download,
    download_reel,
    drop,
    linked_id,
    uploads,
    wait_for_picture,
    wait_until,
)
from tools.processes import wait_for

OPACITIES = "[...cells.getContext('2d').getImageData(0, 0, 7, 7).data].filter((_, n) => n % 4 == 3)"
SHOWN_LEVEL = """() => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(player, 0, 0, 1, 1);
  return context.getImageData(0, 0, 1, 1).data[1];
}"""


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def page(browser, service):
    """A page that must end with no script error, having asked nothing of another address."""
    with closing(new_page(browser, 1200, 720)) as opened:
        yield opened
        assert opened.problems == []
        assert all(url.removeprefix("blob:").startswith(service.url) for url in opened.requests_made)


def finish(service, video, model="replay"):
    """Score a video as a job, and return that job."""
    route = f"/v1/jobs/{service.post(video, '/v1/jobs', params={'model': model}).json()['id']}"
    wait_for(lambda: service.client.get(route).json()["expires_at"])
    return service.client.get(route, params={"pictures": True}).json()


@pytest.fixture(scope="module")
def job(service, walk):
    """A finished job that has a top moment. Do not delete it."""
    return finish(service, walk, "demo")


def visit(page, service, job, **changes):
    """Open a job's link, with any changes to its result."""
    if changes:
        changed = job | {"result": job["result"] | changes}
        page.route(JOB, lambda route: route.fulfill(json=changed))
    page.goto(f"{service.url}/#job={job['id']}")
    expect(page.locator("#name")).to_have_text(job["video"])


def hold(page, job):
    """Make every job but this one read as still running, until `page.unroute(JOB)`."""
    running = job | {"status": "running", "progress": 0.42, "seconds_left": 180, "result": None}

    def answer(route):
        asked = JOB.search(route.request.url)[1]
        return route.continue_() if asked == job["id"] else route.fulfill(json=running | {"id": asked})

    page.route(JOB, answer)


def seek(page, seconds):
    page.focus("#curve")
    for key in ["Home"] + ["ArrowRight"] * (seconds // 5) + ["Shift+ArrowRight"] * (seconds % 5):
        page.keyboard.press(key)


def box(page, selector):
    """Finds and measures in one step, since a redraw between the two would leave a part of no size."""
    measure = """selector => {
      const [part, other] = document.querySelectorAll(selector);
      if (!part || other) return null;
      const {x, y, width, height} = part.getBBox();
      return {x, y, width, height};
    }"""
    return wait_for(lambda: page.evaluate(measure, selector), 30)


def test_from_a_drop_to_the_reel_across_reloads_and_behind_a_prefix(page, service, walk, job):
    prefix = f"{service.url}/tools/clipgist"
    page.route(
        f"{prefix}/**", lambda route: route.continue_(url=route.request.url.replace(prefix, service.url))
    )
    outside = []
    page.route(lambda url: not url.startswith(prefix), lambda route: outside.append(route.request.url))
    hold(page, job)
    page.goto(f"{prefix}/")
    drop(page, {(name := "<img src=x> 東京.mp4"): walk.read_bytes()})
    job_id = linked_id(page)
    for _ in range(2):
        expect(page.locator("#stage")).to_contain_text("42%, about 3 minutes left")
        expect(page.locator("#progress")).to_have_js_property("value", 0.42)
        page.reload()
    page.unroute(JOB)
    for _ in range(2):
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#player")).to_have_js_property("duration", 31)
        expect(page.locator("#expiry")).to_contain_text("expires on")
        page.reload()
    assert download_reel(page, 8) == (160, 96)
    assert page.locator("#link").evaluate("link => link.href") == f"{prefix}/#job={job_id}"
    assert (len(uploads(page)), outside) == (1, [])


def test_every_file_downloads_for_the_chosen_reel(page, service, job):
    visit(page, service, job)
    download_reel(page, 8)
    segments = json.loads(download(page, "Cuts (JSON)").path().read_text())["segments"]
    expect(page.locator("#cuts li")).to_have_count(len(segments))
    clip = download(page, "Clip 1")
    with av.open(str(clip.path())) as opened:
        assert opened.streams.video[0].frames == segments[0]["end_frame"] - segments[0]["start_frame"]
    assert clip.suggested_filename == "walk-clip-01.mp4"
    timeline = otio.adapters.read_from_string(download(page, "Timeline (OTIO)").path().read_text())
    assert len(timeline.video_tracks()[0]) == len(segments)
    assert download(page, "Timeline (EDL)").path().read_text().startswith("TITLE: ")
    assert download(page, "Chapters (VTT)").path().read_text().count("-->") == len(segments)
    assert Image.open(download(page, "Thumbnail").path()).format == "JPEG"
    assert json.loads(download(page, "All data (JSON)").path().read_text())["clips"] == job["result"]["clips"]
    rows = csv.DictReader(download(page, "Scores (CSV)").path().read_text("utf-8-sig").splitlines())
    assert [float(row["score"]) for row in rows] == pytest.approx(
        [c["score"] for c in job["result"]["clips"]]
    )

    page.evaluate("player.playbackRate = 8")
    page.get_by_role("button", name="Play the cuts").click()
    wait_until(page, f"player.paused && Math.abs(player.currentTime - {segments[-1]['end_s']}) < 0.05")
    page.get_by_label("Length in seconds").fill("0")
    expect(page.locator("#reel-note")).to_contain_text("Length: ")
    expect(page.locator("#reel")).to_be_hidden()


def test_a_moments_button_plays_it_with_its_own_score_and_attention(page, service, job):
    clips = [clip | {"score": n / 10} for n, clip in enumerate(job["result"]["clips"])]
    for n, clip in enumerate(clips):
        clip["spatial"] = (np.eye(49)[n] + job["result"]["usual_score"] / 49).reshape(1, 7, 7).tolist()
    visit(page, service, job, clips=clips, top_moments=[job["result"]["top_moments"][0] | clips[2]])
    wait_for_picture(page)
    page.check("#show")
    page.evaluate("""() => {
      player.playbackRate = 8;
      window.readings = [];
      player.addEventListener("timeupdate", () => readings.push(reading.textContent));
    }""")
    page.get_by_role("button", name="In 0:10.0, out 0:20.0").press("Enter")
    wait_until(page, "player.played.length && player.paused && !player.seeking")
    played = page.evaluate("[player.played.start(0), player.currentTime]")
    assert played == pytest.approx([10, 20], abs=0.02)
    assert {reading.rpartition(", ")[2] for reading in page.evaluate("readings")} == {"heat 0.20"}
    assert np.flatnonzero(page.evaluate(OPACITIES)).tolist() == [2]
    expect(page.locator("#moments button")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#reading")).to_contain_text("0:31.0 of 0:31, heat 0.50")
    page.locator("#curve").click()
    assert page.evaluate("player.currentTime") == pytest.approx(15.5, abs=0.2)


def test_the_curve_has_axes_and_marks_and_a_still_picture_is_flat(page, service, job):
    clips = [clip | {"score": 0.785 + 0.006 * (n % 2)} for n, clip in enumerate(job["result"]["clips"])]
    for target in ("heat", "weighted"):
        changes = {"model": "replay", "target": target, "usual_score": 0.5}
        visit(page, service, job, clips=clips, top_moments=[clips[1]], **changes)
        assert box(page, "#line")["height"] < 2
        assert page.locator("#times text").all_text_contents()[:3] == ["0:00", "0:05", "0:10"]
        mark, width = box(page, "#marks rect"), page.locator("#curve").bounding_box()["width"]
        assert [31 * mark[side] / width for side in ("x", "width")] == pytest.approx([5, 10], abs=0.1)
        if target == "heat":
            assert page.locator("#scale text").all_text_contents() == ["0", "0.25", "0.5", "0.75", "1"]
            expect(page.locator("#meaning")).to_contain_text("Heat is how much viewers")
        page.goto("about:blank")


def test_a_damaged_stretch_is_a_gap(tmp_path, page, service):
    def damage(packet):
        if 20 <= packet.pts * packet.time_base < 30:
            packet.update(b"\xff" * packet.size)

    whole = media.write(tmp_path / "whole.mp4", media.street(50, rate=2, size=(64, 48)), rate=2)
    visit(page, service, job := finish(service, media.remux(whole, tmp_path / "a.mp4", change=damage)))
    ends = [clip["end_s"] for clip in job["result"]["clips"] if clip["start_s"] < 20]
    starts = [clip["start_s"] for clip in job["result"]["clips"] if clip["start_s"] >= 20]
    gap, width = box(page, "#gaps"), page.locator("#curve").bounding_box()["width"]
    drawn = 50 * np.array([gap["x"], gap["x"] + gap["width"]]) / width
    assert drawn == pytest.approx([max(ends), min(starts)], abs=0.1)
    assert page.get_attribute("#line", "d").count("M") == 2
    seek(page, round(drawn.mean()))
    expect(page.locator("#reading")).to_contain_text("not scored")
    expect(page.get_by_text("Not scored", exact=True)).to_be_visible()
    assert not any(page.evaluate(OPACITIES))


def test_four_hours_zoom_down_to_a_clip(page, service, job):
    first = job["result"]["clips"][0] | {"spatial": [[[1]]]}
    clips = [first | {"start_s": 2 * n, "end_s": 2 * n + 2, "score": float(n == 3600)} for n in range(7200)]
    visit(page, service, job, clips=clips, duration_s=14400, usual_score=0.5, top_moments=[clips[3600]])
    assert page.locator("#times text").all_text_contents()[-1] == "4:00:00"
    assert box(page, "#range")["height"] == box(page, "#marks rect")["height"]  # The one peak is not lost.
    while page.get_by_role("button", name="Zoom in").is_enabled():
        page.get_by_role("button", name="Zoom in").click()
    assert box(page, "#marks rect")["width"] >= 6
    # This is read at once, since the real video is too short for the player to stay there.
    reading, mark = page.evaluate("""() => {
      moments.firstChild.click();
      const [mark, view] = [marks.firstChild, scroller].map((part) => part.getBoundingClientRect().x);
      return [reading.textContent, mark - view];
    }""")
    assert reading == "2:00:00.0 of 4:00:00, heat 1.00"
    assert 0 < mark < page.locator("#scroller").bounding_box()["width"]
    assert not overflows(page)


def test_only_a_finished_result_replaces_the_one_on_screen(tmp_path, page, service, job, walk):
    def assert_kept():
        expect(page.locator("#working")).to_be_hidden()
        expect(page.locator("#score")).to_contain_text("by demo")
        expect(page.locator("#warnings")).to_contain_text("invented labels")
        assert linked_id(page) == job["id"]

    visit(page, service, job)
    drop(page, {"notes.mp4": b"not a video"})
    expect(page.get_by_role("alert")).to_contain_text("notes.mp4: not a video")
    assert_kept()

    hold(page, job)
    page.set_input_files("#file", shutil.copy(walk, tmp_path / "other.mp4"))
    expect(page.locator("#stage")).to_contain_text("42%")
    cancelled = linked_id(page)
    drop(page, {"third.mp4": b"x"})
    expect(page.get_by_role("alert")).to_contain_text("third.mp4 was not taken")
    page.reload()
    expect(page.locator("#stage")).to_contain_text("42%")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("button", name="Cancel").click()
    after = service.client.get(f"/v1/jobs/{cancelled}").json()
    assert after.get("status") == "cancelled" or after["error"] == "unknown_job"
    assert_kept()

    page.select_option("#model", "replay")
    expect(page.locator("#stage")).to_contain_text("42%")
    expect(page.locator("#score")).to_contain_text("by demo")
    page.unroute(JOB)
    expect(page.locator("#score")).to_contain_text("by replay")
    assert len(uploads(page)) == 2  # These are notes.mp4 and other.mp4.
    page.go_back()
    assert_kept()


def test_a_change_of_model_while_scoring_and_deleting_all_of_an_upload(page, service, job, walk):
    hold(page, job)
    page.goto(service.url)
    page.set_input_files("#file", walk)
    ids = [linked_id(page)]
    with page.expect_response(re.compile("video_of")):
        page.select_option("#model", "demo")
    page.unroute(JOB)
    expect(page.locator("#score")).to_contain_text("by demo")
    ids.append(linked_id(page))
    page.select_option("#model", "replay")
    expect(page.locator("#score")).to_contain_text("by replay")
    ids.append(linked_id(page))
    assert (len(set(ids)), len(uploads(page))) == (3, 1)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete now").click()
    expect(page.locator("#result")).to_be_hidden()
    assert [service.client.get(f"/v1/jobs/{one}").status_code for one in ids] == [404] * 3
    page.goto(f"{service.url}/#job={ids[-1]}")
    expect(page.get_by_role("alert")).to_contain_text("expired or been deleted")


def test_a_slow_upload_has_progress_and_a_lost_service_is_waited_for(page, service, job, walk):
    page.goto(service.url)
    expect(page.locator("#limits")).to_have_text("Up to 5 MB and 3 minutes")
    network = page.context.new_cdp_session(page)
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 100_000}
    network.send("Network.emulateNetworkConditions", slow)
    page.set_input_files("#file", {"name": "a.mp4", "mimeType": "video/mp4", "buffer": bytes(4_000_000)})
    expect(page.locator("#stage")).to_have_text(re.compile(r"Uploading a.mp4: \d+%, about \d+ seconds left"))
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#working")).to_be_hidden()
    page.route(JOB, lambda route: route.abort())
    page.goto(f"{service.url}/#job={job['id']}")
    expect(page.locator("#stage")).to_contain_text("not answering")
    page.unroute(JOB)
    expect(page.locator("#name")).to_have_text("walk.mp4")


@pytest.mark.parametrize(("width", "height"), [(1200, 720), (375, 667)])
def test_the_result_comes_into_view_and_attention_stays_on_the_picture(page, service, job, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.emulate_media(color_scheme="dark")
    visit(page, service, job)
    wait_for_picture(page)
    for part in ("#player", "#curve"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("[frame, overlay, average].map(image => image.naturalWidth)") == [160] * 3
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 28)"
    assert not overflows(page)
    assert "`" not in page.inner_text("body")
    assert page.locator("#warnings code").first.inner_text().startswith("clipgist ")
    page.check("#show")
    for is_full in (False, True):
        if is_full:
            page.get_by_role("button", name="Full screen").click()
            wait_until(page, "document.fullscreenElement?.contains(cells)")
        cells, picture, controls = (
            page.locator(f"#{n}").bounding_box() for n in ("cells", "player", "controls")
        )
        assert picture["width"] / picture["height"] == pytest.approx(160 / 96, abs=0.01)
        assert cells["width"] == pytest.approx(0.875 * picture["width"], abs=1)
        assert cells["y"] + cells["height"] < controls["y"] < height
        assert not page.evaluate("player.controls")


def timed_film(path, seconds, **options):
    """A grey video at a frame a second, whose level is 40 more than its time."""
    frames = [np.full((64, 96, 3), 40 + second, np.uint8) for second in range(seconds)]
    return media.write(path, frames, rate=1, **options)


@pytest.mark.parametrize("name", ["hevc.mp4", "late.mp4", "late.mkv"])
def test_another_codec_or_a_late_clock_shows_the_right_moment(tmp_path, page, service, name):
    if name == "hevc.mp4":
        video = timed_film(tmp_path / name, 12, codec="libx265")
    else:
        video = media.remux(timed_film(tmp_path / "plain.mp4", 12), tmp_path / name, shift=30)
    page.goto(service.url)
    page.set_input_files("#file", video)
    expect(page.locator("#no-moments")).to_contain_text("No moment stands out")
    seek(page, 9)
    wait_for_picture(page)
    assert page.evaluate(SHOWN_LEVEL) == pytest.approx(49, abs=2)
    expect(page.locator("#reading")).to_contain_text(re.compile("0:09.0 of 0:12, heat .*covered"))
    expect(page.locator("#blank")).to_be_visible()
    expect(page.locator("#reel-note")).to_contain_text("has no highlights")
    expect(page.locator("#reel")).to_be_hidden()


@pytest.mark.long
def test_an_avi_plays_on_through_the_parts_of_its_preview(tmp_path, page, service):
    job = finish(service, timed_film(tmp_path / "a.avi", 180, codec="mpeg4", options={"bf": "0"}))
    second_part = round(job["playback"]["part_starts_s"][1])
    visit(page, service, job)
    expect(page.locator("#previewed")).to_be_visible()
    width = page.locator("#curve").bounding_box()["width"]

    def click_at(seconds):
        page.locator("#curve").click(position={"x": width * (seconds + 0.5) / 180, "y": 50})

    click_at(second_part - 1)
    page.keyboard.press("Space")
    wait_until(page, f"curve.ariaValueNow > {second_part + 0.2}")
    page.keyboard.press("Space")
    assert page.evaluate("player.currentTime") < 10
    for seconds in (145, 20):
        click_at(seconds)
        wait_for_picture(page)
        assert page.evaluate(SHOWN_LEVEL) == pytest.approx(40 + seconds, abs=3)


def test_an_original_that_fails_gives_way_to_the_preview(page, service, job):
    page.route("**/video", lambda route: route.fulfill(body=b"not a video", content_type="video/mp4"))
    visit(page, service, job)
    wait_for_picture(page)
    expect(page.locator("#previewed")).to_be_visible()


def test_what_is_wrong_with_a_drop_is_said_in_words(tmp_path, page, service):
    alert = page.get_by_role("alert")
    page.goto(service.url)
    (tmp_path / "big.mp4").write_bytes(bytes(6_000_000))
    page.set_input_files("#file", tmp_path / "big.mp4")
    expect(alert).to_have_text("big.mp4 is over the limit of 5 MB.")

    (tmp_path / "rushes").mkdir()
    devtools = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path / "rushes")], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 150, "data": dragged})
    expect(alert).to_have_text("rushes is a folder. Drop one of the videos in it.")

    film = timed_film(tmp_path / "a.mp4", 2).read_bytes()
    page.context.set_offline(True)
    drop(page, {"a.mp4": film})
    expect(alert).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#name")).to_have_text("a.mp4")

    drop(page, {"b.mp4": film, "c.mp4": film})
    expect(page.locator("#name")).to_have_text("b.mp4")
    expect(alert).to_contain_text("took b.mp4 and left out c.mp4")


def test_the_reference_has_every_route_and_needs_no_other_address(page, service):
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(service.url)
    page.get_by_role("link", name="API reference").click()
    paths = service.client.get("/openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    expect(page.locator("summary > code")).to_have_text(routes)
    page.get_by_text("POST /v1/score").click()
    expect(page.locator("details[open]")).to_contain_text("One of /v1/models")
    page.locator("details[open]").get_by_role("link", name="Score", exact=True).click()
    expect(page.locator("section:target")).to_contain_text("top_moments")
    assert (page.locator("script").count(), overflows(page)) == (0, False)
