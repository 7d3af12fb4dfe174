"""The built-in models, as the service has them when no model is named."""

import pytest
from playwright.sync_api import expect

import clipgist
from clipgist.synthetic.slides import slides
from tests import media
from tests.browser import open_page, overflows
from tests.serving.driving import download_reel, uploads
from tools.service import serve


def test_with_no_model_named(tmp_path):
    pictures = [slides()[name] for name in ("temple", "flower")]
    film = media.write(tmp_path / "film.mp4", [image for image in pictures for _ in range(4)], rate=2)
    with serve() as service, open_page(375) as page:
        listed = service.client.get("/v1/models").json()
        assert [(card["name"], card["reads_query"]) for card in listed["models"]] == [
            ("builtin:highlights", True),
            ("builtin:memorability", False),
        ]
        assert "outdoor photographs" in listed["models"][1]["about"]["score"]["summary"]
        for name, query in ("builtin:highlights", "a temple"), ("builtin:memorability", ""):
            served = service.post(film, params={"model": name, "query": query}).json()
            expected = [clip.score for clip in clipgist.load_model(name).score(film, query=query).clips]
            assert [clip["score"] for clip in served["clips"]] == pytest.approx(expected, abs=1e-4)
        refused = service.post(film, params={"model": "builtin:memorability", "query": "a temple"})
        assert (refused.status_code, "does not take a query" in refused.json()["detail"]) == (422, True)

        service.job_when(job := service.start_job(film))
        [expected] = clipgist.highlights(film, tmp_path / "out", seconds=2, aspect="9:16", progress=False)
        served = service.client.get(f"{job}/highlights.json", params={"seconds": 2, "aspect": "9:16"}).json()
        assert [one["crop"] for one in served["segments"]] == [
            one["crop"] for one in expected.plan.as_dict()["segments"]
        ]

        page.goto(service.url)
        page.fill("#query", "a temple")
        page.set_input_files("#file", film)
        expect(page.locator("#shown")).to_have_text("Predicted gaze", timeout=60_000)
        expect(page.locator("#moments button")).to_contain_text("In 0:00")
        expect(page.locator("#score")).to_contain_text("looking for “a temple”")
        expect(page.locator(".of-gaze")).to_be_visible()
        assert download_reel(page, 2, "1:1") == (min(pictures[0].shape[:2]) // 2 * 2,) * 2
        page.fill("#query", "a flower")
        page.press("#query", "Enter")
        expect(page.locator("#score")).to_contain_text("looking for “a flower”")
        expect(page.locator("#moments button")).to_contain_text("out 0:04")
        page.reload()
        expect(page.locator("#query")).to_have_value("a flower")
        assert len(uploads(page)) == 1
        assert (page.problems, overflows(page)) == ([], False)
