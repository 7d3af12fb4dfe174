import io
import json
import select
import socket
import subprocess
from contextlib import ExitStack

import av
import cv2
import numpy as np
import pytest

from clipgist import extract, load_model, predict
from clipgist.serving import schemas
from tests.conftest import REAL_VIDEOS
from tests.serving.checks import assert_refused, assert_same, scores
from tools.processes import invoke, wait_for


def test_it_was_not_ready_until_it_could_score(service):
    assert 503 in service.readiness
    assert service.client.get("/healthz").json() == {"status": "ok"}


def test_a_form_a_raw_body_and_chunks_give_what_the_command_gives(service, walk, model):
    expected, data = json.loads(invoke("score", walk, "--model", model, "--json").stdout), walk.read_bytes()
    assert_same(answer := service.post(walk).json(), expected)
    assert answer.keys() == schemas.Score.model_fields.keys()
    for body in (data, iter([data[:999], data[999:]])):
        assert_same(service.client.post("/v1/score", content=body).json(), expected | {"video": "video"})


@pytest.mark.long
@pytest.mark.real_data
def test_curl_the_command_and_the_batch_job_agree_on_real_videos(tmp_path, service, model, inline):
    lines = invoke("score", REAL_VIDEOS, "--model", model, "--json").stdout.splitlines()
    extract(REAL_VIDEOS, tmp_path / "s", progress=False)
    stored = predict(tmp_path / "s", model).table.to_pandas()
    assert len(lines) == len(list(REAL_VIDEOS.iterdir()))
    for expected in map(json.loads, lines):
        path = REAL_VIDEOS / expected["video"]
        curl = ["curl", "-sS", "--noproxy", "*", "-F", f"file=@{path}", f"{service.url}/v1/score"]
        assert_same(answer := json.loads(subprocess.check_output(curl)), expected)
        stored_scores = list(stored[stored.video_id == path.stem].score)
        assert scores(answer)[: len(stored_scores)] == pytest.approx(stored_scores, abs=1e-4)
        assert len(stored_scores) >= len(answer["clips"]) - 1


def test_attention_in_each_form(service, walk, invented):
    def ask(**params):
        return service.post(walk, "/v1/attention", params={"model": "demo", **params})

    answer, expected = ask().json(), load_model(invented, name="demo").attention(walk).as_dict()
    assert_same(answer, expected)
    np.testing.assert_allclose(answer["clips"][2]["spatial"], expected["clips"][2]["spatial"], atol=1e-4)
    assert "invented labels" in answer["warnings"][0]
    moment = schemas.Attention.model_validate(ask(pictures=True).json()).top_moments[0]
    assert len({moment.frame_image, moment.overlay_image, moment.average_image} - {None}) == 3
    assert answer["clips"][0].keys() == schemas.AttendedClip.model_fields.keys()
    assert cv2.imdecode(np.frombuffer(ask(format="png").content, np.uint8), 1).std() > 20
    with av.open(io.BytesIO(ask(format="mp4").content)) as film:
        assert film.duration / 1e6 == pytest.approx(31, abs=0.2)


def test_the_cards_name_no_path_and_no_training_video(service, model):
    response = service.client.get("/v1/models")
    assert [card["name"] for card in response.json()["models"]] == ["replay", "demo", "attention", "vivit"]
    assert response.json()["models"][0]["held_out"]["r2"] > 0.5
    assert str(model.parent) not in response.text
    assert "v0-00" not in response.text


FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nabc'


@pytest.mark.parametrize(
    ("request_options", "status", "text"),
    [
        ({}, 400, "empty"),
        ({"files": {"video": b"abc"}}, 400, "no field `file`"),
        ({"files": [("file", b"a"), ("file", b"b")]}, 400, "more than one"),
        ({"files": {"file": b"a"}, "data": {"model": "demo"}}, 400, "?model="),
        ({"files": {"file": b"a"}, "data": {"caption": "a ball"}}, 400, "?caption="),
        ({"files": {"file": b"a"}, "data": {"modle": "demo"}}, 400, "not 'modle'"),
        ({"content": b"a", "params": {"modle": "demo"}}, 422, "'modle'; this route takes caption, model"),
        ({"content": b"a", "params": {"format": "png"}}, 422, "no parameter 'format'"),
        ({"content": b"a", "params": {"model": ["demo", "replay"]}}, 422, "model is given more than once"),
        ({"content": PART, "headers": FORM}, 400, "cut short"),
        ({"content": b"--b\r\n: \0\r\n", "headers": FORM}, 400, "malformed"),
        ({"content": b"a", "headers": {"Content-Type": "multipart/form-data"}}, 400, "no boundary"),
        ({"content": b"a", "headers": {"Host": "example.test"}}, 403, "call the service as 127.0.0.1"),
        ({"content": b"a", "headers": {"Origin": "https://example.test"}}, 403, "another site"),
        ({"content": b"a", "params": {"model": "../replay"}}, 404, "there are: replay, demo"),
        ({"content": bytes(5_000_001)}, 413, "5 MB"),
        ({"content": [bytes(10**6)] * 6}, 413, "5 MB"),
        ({"files": {"file": bytes(5_000_001)}}, 413, "5 MB"),
        ({"content": bytes(5_000_000)}, 422, "nothing but zeros"),
        ({"files": {"file": ("../a.mp4", b"<html>")}}, 422, "a.mp4: this is a web page"),
        ({"content": b"YUV4MPEG2 W20000 H16 F1:1 C420\nFRAME\n"}, 422, "over the limit"),
        ({"content": b"YUV4MPEG2 W2 H2 F1:1 C420\n" + b"FRAME\n123456" * 181}, 422, "limit of 3 minutes"),
    ],
)
def test_each_refusal_has_its_status_and_cause(service, request_options, status, text):
    assert_refused(service.client.post("/v1/score", **request_options), status, text)
    wait_for(lambda: not service.held_uploads(), 10)


def test_other_errors_have_the_same_form(service):
    assert_refused(service.client.get("/v1/score"), 405, "method")
    assert_refused(service.client.get("/v2", headers={"X-Request-ID": b"caf\xe9"}), 404, "no such route")
    assert_refused(service.client.get("/v1/models?name=demo"), 422, "'name'; this route takes none")
    assert_refused(service.client.post("/v1/attention?format=gif"), 422, "format")


def test_nothing_that_a_request_names_is_opened(service, walk):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{address}\n#EXT-X-ENDLIST\n"
        for body in (address, str(walk), playlist, f"ffconcat version 1.0\nfile {walk}\n"):
            assert service.client.post("/v1/score", data={"file": body}).status_code == 422
            assert service.client.post("/v1/score", files={"file": (str(walk), body)}).status_code == 422
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_full_queue_refuses_and_callers_who_leave_free_it(service, walk, long_video):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(service.sending(long_video.read_bytes()))
        wait_for(lambda: service.client.post("/v1/score").status_code == 429, 10)
        assert_refused(response := service.post(walk), 429, "in flight")
        assert response.headers["retry-after"].isdecimal()
        assert (len(service.held_uploads()), service.client.get("/readyz").status_code) == (4, 200)
    wait_for(lambda: not service.held_uploads(), 4)
    assert service.post(walk).status_code == 200


def test_uploads_that_stall_or_trickle_take_no_place_and_are_given_up(service, walk):
    with ExitStack() as stack:
        stalled, *trickling = (stack.enter_context(service.sending(b"half", 9999)) for _ in range(5))
        wait_for(lambda: len(service.held_uploads()) == 5, 5)
        assert service.post(walk).status_code == 200

        def have_answers():
            answered = select.select(trickling, [], [], 0)[0]
            for connection in set(trickling) - set(answered):
                connection.send(b"a")
            return len(answered) == len(trickling)

        wait_for(have_answers, 20)
        assert {connection.recv(12) for connection in (stalled, *trickling)} == {b"HTTP/1.1 408"}


def test_requests_are_counted_and_logged_by_id(service, walk):
    for name in ("mine-1", "mine-2"):
        service.post(walk, headers={"X-Request-ID": name})
    wait_for(
        lambda: all(
            f"request_id=mine-{n} route=/v1/score status=200" in service.log.read_text() for n in (1, 2)
        ),
        10,
    )
    metrics = service.client.get("/metrics").text
    assert 'clipgist_requests_total{route="/v1/score",status="200"}' in metrics
    assert 'clipgist_footage_seconds_total{model="replay"}' in metrics


@pytest.mark.parametrize(
    ("options", "routes"),
    [
        pytest.param(["--exclude-path-regex=^/v1/jobs", "--phases=examples,coverage"], 5, id="boundaries"),
        pytest.param(["--exclude-path-regex=^/v1/jobs"], 5, id="fuzzing", marks=pytest.mark.long),
        pytest.param(["--include-path-regex=^/v1/jobs"], 10, id="fuzzing jobs", marks=pytest.mark.long),
    ],
)
def test_schemathesis_finds_no_fault(tmp_path, service, options, routes):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = ["schemathesis", "run", f"{service.url}/openapi.json", f"--checks={checks}", *options]
    command += ["--seed=1", "--max-examples=40"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout[-4000:]
    assert f"Tested: {routes}" in done.stdout


def test_a_name_sent_in_place_of_the_file_gets_the_right_curl(service):
    answer = service.client.post("/v1/score", files={"file": (None, "clip.mp4")})
    assert (answer.status_code, "use -F file=@clip.mp4" in answer.json()["detail"]) == (422, True)
