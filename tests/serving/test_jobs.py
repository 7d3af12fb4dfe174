"""Jobs, from the upload to the files of their highlights."""

import csv
import io
import json
import shutil
import stat

import av
import numpy as np
import opentimelineio as otio
import pytest

import clipgist
from clipgist.serving import schemas
from tests import media
from tests.serving.checks import assert_refused, assert_same
from tools.processes import wait_for


@pytest.fixture(scope="module")
def done(service, walk, tmp_path_factory):
    video = shutil.copy(walk, tmp_path_factory.mktemp("named") / "=東京 walk.mp4")
    route = service.start_job(video, params={"model": "demo"})
    assert service.job_when(route)["status"] == "done"
    return route


def files_of(service, route):
    return sorted(path.name for path in service.jobs.glob(f"*{route[-32:]}/**/*") if path.is_file())


def frames_of(data):
    with av.open(io.BytesIO(data)) as container:
        return {frame.time: frame.to_ndarray(format="gray") for frame in container.decode(video=0)}


def test_the_result_is_that_of_the_attention_route(service, walk, done):
    for pictures in (False, True):
        job = service.client.get(done, params={"pictures": pictures}).json()
        expected = service.post(walk, "/v1/attention", params={"model": "demo", "pictures": pictures}).json()
        assert_same(job["result"], expected | {"video": "=東京 walk.mp4"})
        assert [one.keys() for one in job["result"]["top_moments"]] == [
            one.keys() for one in expected["top_moments"]
        ]
        np.testing.assert_allclose(
            job["result"]["clips"][2]["spatial"], expected["clips"][2]["spatial"], atol=1e-4
        )
    job = schemas.JobWithResult.model_validate(job)
    assert (job.progress, job.error, job.model) == (1, None, "demo")
    assert (job.expires_at - job.created_at).total_seconds() == pytest.approx(24 * 3600, abs=120)
    assert service.client.get(f"{done}/result.json").json() == service.client.get(done).json()["result"]
    rows = list(
        csv.DictReader(io.StringIO(service.client.get(f"{done}/scores.csv").content.decode("utf-8-sig")))
    )
    assert [float(row["score"]) for row in rows] == [clip.score for clip in job.result.clips]
    assert rows[0]["video"] == "'=東京 walk.mp4"


def test_the_files_are_those_of_the_highlights_command(tmp_path, service, walk, invented, done):
    video = shutil.copy(walk, tmp_path / "=東京 walk.mp4")
    model = clipgist.load_model(invented, name="demo")
    [reel] = clipgist.highlights(
        video, tmp_path / "out", model=model, seconds=9, max_seconds=4, progress=False
    )
    assert len(reel.segments) > 1
    for name in reel.files:
        response = service.client.get(f"{done}/{name}", params={"seconds": 9, "max_seconds": 4})
        with open(f"{reel.folder}/{name}", "rb") as file:
            served, written = response.raise_for_status().content, file.read()
        assert b"clipgist-job" not in served
        assert response.headers["content-disposition"].startswith("attachment; filename*=UTF-8''%3D%E6%9D%B1")
        if name == "highlights.json":
            ours, theirs = (
                json.loads(text, parse_float=lambda n: round(float(n), 3)) for text in (served, written)
            )
            assert ours == theirs | {"source": video.name}
        elif name == "timeline.otio":
            ours, theirs = (
                otio.adapters.read_from_string(text.decode()).find_clips() for text in (served, written)
            )
            assert [clip.source_range for clip in ours] == [clip.source_range for clip in theirs]
            assert ours[0].media_reference.target_url == "%3D%E6%9D%B1%E4%BA%AC%20walk.mp4"
        elif name.endswith(".mp4"):
            ours, theirs = frames_of(served), frames_of(written)
            assert list(ours) == list(theirs)
            assert np.abs(np.subtract(list(ours.values()), list(theirs.values()), dtype=float)).mean() < 2
        else:
            assert served == written, name
    assert max(frames_of(service.client.get(f"{done}/reel.mp4?seconds=4").content)) < 4


@pytest.mark.parametrize(
    ("asked", "part"),
    [("0-9", slice(10)), ("100-", slice(100, None)), ("-7", slice(-7, None)), ("5-99999999", slice(5, None))],
)
def test_a_range_of_a_file(service, walk, done, asked, part):
    response, data = (
        service.client.get(f"{done}/video", headers={"Range": f"bytes={asked}"}),
        walk.read_bytes(),
    )
    assert (response.status_code, response.content) == (206, data[part])
    places = range(len(data))[part]
    assert response.headers["content-range"] == f"bytes {places[0]}-{places[-1]}/{len(data)}"


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/reel.mp4?seconds=0", 422, "seconds: Input should be greater"),
        ("/reel.mp4?seconds=nan", 422, "seconds"),
        ("/reel.mp4?seconds=5&min_seconds=6", 422, "min_seconds 6 is more than seconds 5"),
        ("/reel.mp4?aspect=wide", 422, "aspect: give a width"),
        ("/reel.mp4?length=5", 422, "no parameter 'length'"),
        ("/clips/99.mp4", 404, "the last clip is"),
        ("/preview.mp4?part=1", 404, "1 part"),
        ("/job.json", 404, "no such file"),
        ("/..%2Fvideo", 404, "no such"),
        ("0", 404, "no such job"),
    ],
)
def test_what_a_job_does_not_have_is_refused(service, done, path, status, text):
    assert_refused(service.client.get(done + path), status, text)


def test_jobs_are_private(service, done):
    assert_refused(service.client.get("/v1/jobs"), 403, "API key")
    assert_refused(service.client.get(done, headers={"Origin": "https://example.test"}), 403, "another site")
    assert_refused(service.client.get(f"{done}/video", headers={"Range": "bytes=99999999-"}), 416, "bytes")
    assert_refused(service.client.post("/v1/jobs?source=s3://bucket/a.mp4"), 403, "only uploads")
    assert_refused(service.client.post(f"/v1/jobs?video_of={done[-32:]}", content=b"a"), 400, "only one")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (service.jobs, *service.jobs.iterdir())} == {0o700}
    assert done[-32:] not in service.log.read_text() + service.client.get("/metrics").text


def test_the_other_routes_keep_nothing(service, walk):
    before = set(service.jobs.iterdir()) if service.jobs.exists() else set()
    assert service.post(walk, "/v1/attention").status_code == 200
    assert set(service.jobs.glob("*")) == before


def test_a_video_is_scored_again_without_an_upload_and_outlives_the_first_job(service, walk):
    first = service.start_job(walk, params={"model": "demo"})
    second = f"/v1/jobs/{service.client.post('/v1/jobs', params={'video_of': first[-32:]}).json()['id']}"
    service.job_when(first)
    assert service.client.delete(first).status_code == 204
    assert_refused(service.client.get(first), 404, "expired, or been deleted")
    assert not list(service.jobs.glob(f"*{first[-32:]}"))
    assert_same(service.job_when(second)["result"], service.post(walk, "/v1/attention").json())
    assert service.client.get(f"{second}/video").content == walk.read_bytes()


def test_a_bad_file_fails_with_its_cause_and_is_not_kept(tmp_path, service):
    (video := tmp_path / "notes.mp4").write_text("<html>")
    job = service.job_when(route := service.start_job(video))
    assert (job["status"], job["result"]) == ("failed", None)
    assert job["error"].startswith("notes.mp4: this is a web page")
    assert_refused(service.client.get(f"{route}/reel.mp4"), 409, "failed")
    wait_for(lambda: "video" not in files_of(service, route), 5)


def test_a_blank_video_has_scores_and_no_reel(tmp_path, service):
    video = media.write(tmp_path / "black.mp4", [np.zeros((96, 160, 3), np.uint8)] * 15, rate=1)
    service.job_when(route := service.start_job(video))
    assert service.client.get(f"{route}/highlights.json").json()["segments"] == []
    assert_refused(service.client.get(f"{route}/reel.mp4"), 404, "blank or damaged throughout")


def test_progress_rises_and_a_cancelled_job_leaves_only_its_status(service, long_video):
    route = service.start_job(long_video)
    seen = []

    def has_moved():
        seen.append(service.client.get(route).json())
        return len({job["progress"] for job in seen}) > 2

    wait_for(has_moved)
    shares = [job["progress"] for job in seen]
    assert (shares == sorted(shares), shares[-1] < 1, seen[-1]["status"]) == (True, True, "running")
    assert seen[-1]["seconds_left"] > 0
    assert_refused(service.client.get(f"{route}/reel.mp4"), 409, "running")
    assert service.client.delete(route).status_code == 204
    job = service.client.get(route).json()
    assert (job["status"], job["video"], job["result"]) == ("cancelled", None, None)
    wait_for(lambda: files_of(service, route) == ["ending.json"], 10)
