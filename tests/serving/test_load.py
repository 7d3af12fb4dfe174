"""One service under its default limits: long videos, callers who leave, huge bodies, and a restart."""

import os
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx2 as httpx
import pytest

from benchmarks.footage import four_hour_video, looped, one_clip_video
from clipgist import load_model, storage
from clipgist.serving.uploads import MAX_ARRIVING
from tests import media
from tests.browser import open_page
from tests.buckets import reaching, upload
from tests.programs import needs
from tests.serving.checks import assert_refused, assert_same
from tests.serving.page_key import use_the_page_with_a_key
from tools.processes import assert_loopback, family, kill, listening_addresses, wait_for
from tools.s3 import s3_server
from tools.service import serve

KEY = "s3cret"


@pytest.fixture(scope="module")
def plain(model):
    with serve("--model", model) as running:
        yield running


def in_flight(service):
    return float(service.client.get("/metrics").text.split("\nclipgist_uploads_in_flight ")[1].split()[0])


@pytest.mark.parametrize("long", [four_hour_video, pytest.param(one_clip_video, marks=pytest.mark.long)])
def test_a_short_video_passes_long_ones_whose_work_stops_with_their_callers(
    tmp_path, plain, walk, model, long
):
    long = long(tmp_path)
    expected = load_model(model).attention(walk).as_dict()
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(plain.sending(long.read_bytes()))
        jobs = [plain.start_job(long) for _ in range(4)]
        wait_for(lambda: in_flight(plain) == 4 and plain.cores_at_work() > 0.3)
        assert_same(plain.post(walk, "/v1/attention").json(), expected)
        assert_same(plain.job_when(short := plain.start_job(walk))["result"], expected)
        assert plain.client.get(f"{short}/reel.mp4?seconds=5").status_code == 200
        statuses = [plain.client.get(job).json()["status"] for job in jobs]
        assert (in_flight(plain), set(statuses) <= {"queued", "running"}) == (4, True)
        assert {plain.client.delete(job).status_code for job in jobs} == {204}
    # Each of them had minutes of work left.
    wait_for(lambda: not plain.held_uploads() and plain.cores_at_work() < 0.1, 15)
    wait_for(lambda: len(plain.processes("video.process")) <= min(os.cpu_count(), 4) + 1, 20)


def test_any_number_of_trickling_uploads_keeps_nobody_out(plain, walk):
    with ExitStack() as stack:
        trickling = [stack.enter_context(plain.sending(b"a", 9999)) for _ in range(MAX_ARRIVING)]
        wait_for(lambda: in_flight(plain) == MAX_ARRIVING)
        time.sleep(1.1)
        assert plain.post(walk).status_code == 200
        [displaced] = select.select(trickling, [], [], 10)[0]
        assert displaced.recv(12) == b"HTTP/1.1 429"
    wait_for(lambda: not plain.held_uploads(), 10)


def test_memory_does_not_grow_with_an_upload_or_a_download(plain, walk):
    servers = plain.processes("ProxyActor") + plain.processes(":Api")
    piece, count = bytes(1 << 20), 400
    peaks = []

    def measure():
        peaks.append(sum(server.memory_info().rss for server in servers))

    def padded():
        yield walk.read_bytes() + (count * len(piece) + 8).to_bytes(4) + b"free"
        for number in range(count):
            # A replica that is held up is what lets a body pile up in the proxy.
            if number == 1:
                servers[-1].suspend()
                threading.Timer(1.5, servers[-1].resume).start()
            measure()
            yield piece

    measure()
    route = f"/v1/jobs/{plain.client.post('/v1/jobs', content=padded()).json()['id']}"
    assert plain.job_when(route)["status"] == "done"
    with plain.client.stream("GET", f"{route}/video") as response:
        time.sleep(1.5)
        sizes = [(measure(), len(data))[1] for data in response.iter_bytes(1 << 22)]
    assert sum(sizes) == walk.stat().st_size + 8 + count * len(piece)
    assert max(peaks) - peaks[0] < 150e6
    plain.client.delete(route)


@pytest.mark.parametrize(
    "deployment", ["Decoder", *(pytest.param(name, marks=pytest.mark.long) for name in ("Encoder", "Api"))]
)
def test_a_killed_replica_is_replaced_and_no_request_or_job_is_lost(tmp_path, plain, deployment):
    video = media.write(tmp_path / "a.mp4", media.street(3, size=(160, 96)) * 3, rate=1)
    expected = plain.post(video, "/v1/attention").json()
    assert "clips" in expected, (expected, plain.log.read_text()[-3000:])
    with ThreadPoolExecutor(2) as pool:
        plain.job_when(job := plain.start_job(video), "running")
        responses = [pool.submit(plain.post, video, "/v1/attention", timeout=120) for _ in range(2)]
        wait_for(lambda: len(plain.held_uploads()) == 2, 10, every=0.01)
        kill(victims := plain.processes(f"ServeReplica:clipgist:{deployment}"))
    assert victims
    for response in (future.result() for future in responses):
        if deployment == "Api" and response.status_code != 200:
            assert_refused(response, 503, "")
            assert response.headers["retry-after"]
        else:
            assert_same(response.json(), expected)
    assert_same(plain.job_when(job)["result"], expected)
    wait_for(lambda: plain.client.get("/readyz").status_code == 200)
    wait_for(lambda: not plain.held_uploads(), 20)


@pytest.fixture(scope="module")
def restarted(tmp_path_factory, plain, model, walk, long_video):
    """Kills the service outright, and starts another on its jobs: with a key, and short time limits."""
    plain.job_when(finished := plain.start_job(walk))
    result = plain.client.get(finished).json()["result"]
    plain.job_when(
        unfinished := plain.start_job(looped(long_video, plain.log.with_name("a.mp4"), 60)), "running"
    )
    kill(family(plain.process))
    hub = tmp_path_factory.mktemp("hub") / "link"
    hub.symlink_to(Path(os.environ["HF_HOME"]) / "hub")
    env = {"XDG_DATA_HOME": str(plain.jobs.parents[1]), "CLIPGIST_API_KEY": KEY}
    env |= {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}
    with serve("--model", model, "--job-hours", 30 / 3600, "--timeout-seconds", 4, env=env) as service:
        service.client.headers["Authorization"] = f"Bearer {KEY}"
        yield service, finished, result, unfinished, hub


def test_jobs_outlast_a_restart_and_are_guarded_by_the_key(restarted):
    service, finished, result, unfinished, _ = restarted
    assert service.job_when(unfinished)["result"]["duration_s"] == pytest.approx(60, abs=0.1)
    assert service.client.get(finished).json()["result"] == result
    assert service.client.get(f"{finished}/thumbnail.jpg").content.startswith(b"\xff\xd8")
    assert finished[-32:] in [job["id"] for job in service.client.get("/v1/jobs").json()["jobs"]]
    for method, route in [
        *(("GET", f"{finished}/{name}") for name in ("reel.mp4", "video", "preview.mp4", "scores.csv")),
        *(("GET", finished), ("DELETE", finished), ("GET", "/v1/jobs"), ("POST", "/v1/jobs")),
    ]:
        assert_refused(service.client.request(method, route, headers={"Authorization": "Bearer"}), 401, "key")


def test_a_request_past_the_time_limit_is_given_up(tmp_path, restarted):
    service, *_ = restarted
    late = service.post(media.write(tmp_path / "long.mp4", media.street(3, size=(64, 48)) * 90, rate="1/5"))
    assert (late.status_code, late.json()["error"]) == (504, "timeout")
    wait_for(lambda: not service.held_uploads(), 10)


def test_only_the_right_key_is_taken_and_it_listens_only_on_loopback(restarted, walk):
    service, *_ = restarted
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        stranger = replace(service, client=client)
        for headers in ({}, {"Authorization": f"Bearer {KEY[:-1]}"}, {"Authorization": b"Basic \xe9"}):
            assert stranger.post(walk, headers=headers).status_code == 401
            assert client.get("/v1/models", headers=headers).headers["www-authenticate"] == "Bearer"
    with open_page() as page:
        use_the_page_with_a_key(page, service, walk, KEY)
    assert_loopback(listening_addresses(family(service.process)))


def test_it_is_not_ready_once_a_lost_worker_cannot_be_replaced(restarted, walk):
    service, *_, hub = restarted
    hub.unlink()
    kill(service.processes(":Encoder"))
    wait_for(lambda: service.client.get("/readyz").status_code == 503, 60)
    assert_refused(service.post(walk), 503, "No Encoder is running")
    assert service.client.get("/healthz").status_code == 200


def test_a_job_expires_by_the_limit_under_which_it_ended(plain, restarted):
    service, finished, _, unfinished, _ = restarted
    wait_for(lambda: not list(plain.jobs.glob(f"*{unfinished[-32:]}")), 60)
    assert_refused(service.client.get(unfinished), 404, "expired")
    assert service.client.get(finished).status_code == 200


def test_the_key_is_never_logged(restarted):
    """It is stopped first, since its replicas' lines reach the log late."""
    service, *_ = restarted
    service.process.terminate()
    service.process.wait(60)
    assert KEY not in service.log.read_text()


@pytest.mark.long
@needs("weed")
def test_jobs_in_a_bucket_of_a_video_in_a_bucket(tmp_path, model, walk):
    with s3_server(tmp_path) as (_, env), reaching(env):
        for key in ("in/a b.mp4", "secret/a.mp4"):
            upload("s3://bucket", walk, key)
        options = "--jobs", "s3://bucket/jobs", "--allow-source", "s3://bucket/in"
        with serve("--model", model, *options, env=env) as service:

            def name(address):
                return service.client.post("/v1/jobs", params={"source": address})

            assert_refused(name("s3://bucket/secret/a.mp4"), 403, "not under a prefix")
            assert_refused(name("s3://bucket/in/none.mp4"), 422, "no such file")
            named = f"/v1/jobs/{name('s3://bucket/in/a b.mp4').json()['id']}"
            expected = service.post(walk, "/v1/attention").json()
            assert_same(service.job_when(named)["result"], expected | {"video": "a b.mp4"})
            assert_same(service.job_when(uploaded := service.start_job(walk))["result"], expected)
            reels = {service.client.get(f"{job}/reel.mp4?seconds=5").content for job in (named, uploaded)}
            assert [reel[4:8] for reel in reels] == [b"ftyp"]
            assert b"s3://bucket/in/a%20b.mp4" in service.client.get(f"{named}/timeline.otio").content
            storage.put("s3://bucket/in/a b.mp4", b"another", staging="")
            assert_refused(service.client.get(f"{named}/reel.mp4?seconds=6"), 422, "has changed")
            assert {service.client.delete(job).status_code for job in (named, uploaded)} == {204}
        assert [entry.location[12:] for entry in storage.walk("s3://bucket")] == [
            "in/a b.mp4",
            "secret/a.mp4",
        ]
