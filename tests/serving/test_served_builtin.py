"""The built-in models, as the service has them when no model is named."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import clipgist
from clipgist.synthetic.slides import slides
from tests import media
from tests.browser import open_page, overflows
from tests.serving.driving import download_reel, uploads
from tools.processes import alive, family, wait_for
from tools.service import serve


@pytest.fixture(scope="module")
def builtin():
    with serve() as running:
        yield running


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    images = [slides()[name] for name in ("temple", "flower") for _ in range(4)]
    return media.write(tmp_path_factory.mktemp("film") / "film.mp4", images, rate=2)


def test_the_scores_are_those_of_the_loaded_models(builtin, film):
    listed = builtin.client.get("/v1/models").json()
    assert [(card["name"], card["reads_query"]) for card in listed["models"]] == [
        ("builtin:highlights", True),
        ("builtin:memorability", False),
    ]
    assert "outdoor photographs" in listed["models"][1]["about"]["score"]["summary"]
    for name, query in ("builtin:highlights", "a temple"), ("builtin:memorability", ""):
        served = builtin.post(film, params={"model": name, "query": query}).json()
        expected = [clip.score for clip in clipgist.load_model(name).score(film, query=query).clips]
        assert [clip["score"] for clip in served["clips"]] == pytest.approx(expected, abs=1e-4)
    refused = builtin.post(film, params={"model": "builtin:memorability", "query": "a temple"})
    assert (refused.status_code, "does not take a query" in refused.json()["detail"]) == (422, True)


def test_a_reel_is_cropped_as_by_the_command(tmp_path, builtin, film):
    builtin.job_when(job := builtin.start_job(film))
    [expected] = clipgist.highlights(film, tmp_path / "out", seconds=2, aspect="9:16", progress=False)
    served = builtin.client.get(f"{job}/highlights.json", params={"seconds": 2, "aspect": "9:16"}).json()
    assert [one["crop"] for one in served["segments"]] == [
        one["crop"] for one in expected.plan.as_dict()["segments"]
    ]


def test_the_page_takes_a_query_and_shows_gaze(builtin, film):
    with open_page(375) as page:
        page.goto(builtin.url)
        page.fill("#query", "a temple")
        page.set_input_files("#file", film)
        expect(page.locator("#shown")).to_have_text("Predicted gaze", timeout=60_000)
        expect(page.locator("#moments button")).to_contain_text("In 0:00")
        expect(page.locator("#score")).to_contain_text("looking for “a temple”")
        expect(page.locator(".of-gaze")).to_be_visible()
        assert download_reel(page, 2, "1:1") == (min(slides()["temple"].shape[:2]) // 2 * 2,) * 2
        page.fill("#query", "a flower")
        page.press("#query", "Enter")
        expect(page.locator("#score")).to_contain_text("looking for “a flower”")
        expect(page.locator("#moments button")).to_contain_text("out 0:04")
        page.reload()
        expect(page.locator("#query")).to_have_value("a flower")
        assert len(uploads(page)) == 1
        assert (page.problems, overflows(page)) == ([], False)


def test_a_stop_answers_the_request_in_flight_and_leaves_no_process(builtin, film):
    started = family(builtin.process)
    with ThreadPoolExecutor(1) as pool:
        in_flight = pool.submit(builtin.post, film)
        wait_for(lambda: builtin.held_uploads() or in_flight.done(), every=0.01)
        builtin.process.send_signal(signal.SIGTERM)
    assert (in_flight.result().status_code, builtin.process.wait(60)) == (200, 0)
    wait_for(lambda: not alive(started), 10)
