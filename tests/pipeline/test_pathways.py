"""Keywords, audio and frames in the one pass."""

import json
import shutil
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist import ClipgistError, UsageError, extract, open_store
from clipgist.encoders import networks
from clipgist.encoders.keywords.request import Route
from clipgist.encoders.weights import TEXT_WEIGHTS
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import VideoChunk
from clipgist.features.base import FeatureRequest
from clipgist.features.registry import choose_features
from clipgist.pipeline import rounds
from clipgist.pipeline.resources import Capacity, plan_resources
from clipgist.pipeline.slow_run import SlowRunWarning
from clipgist.settings.extract import ExtractSettings
from clipgist.video.reader import VideoDecoder
from tests import media
from tests.media import add_sound, street, write
from tests.stores import rows, snapshot
from tools.chat_server import completion, describe
from tools.processes import clipgist, invoke

WHISPER = "openai/whisper-tiny"


def test_every_pathway_on_ray(tmp_path, walk, chat):
    (videos := tmp_path / "videos").mkdir()
    shutil.copy(walk, videos / "mute.mp4")
    add_sound(write(tmp_path / "a.mp4", street()), videos / "loud.mp4", np.sin(np.arange(3 * 48000) / 9))
    together = threading.Barrier(6)  # Every clip must be with the server at once.
    chat.script += [lambda request: (together.wait(60), describe(request))[1]] * 6
    status, output, messages = clipgist(
        *("extract", videos, "--out", store := tmp_path / "store", "--keywords-url", chat.url),
        *("--features", "gist,keywords,keywords.average,audio,frames"),
        *("--audio-model", WHISPER, "--frames-per-clip", 2),
    )
    assert (status, together.broken) == (0, False), messages
    assert "gist, keywords, keywords.average, audio, frames" in output
    keywords, audio, frames = (pd.read_parquet(store / name) for name in ("keywords", "audio", "frames"))
    assert len(keywords) == len(pd.read_parquet(store / "keywords.average")) == 12
    first = keywords.iloc[0]
    assert all(word in first.answer for word in first.keywords)
    np.testing.assert_allclose(
        first.features, networks.text_encoder(TEXT_WEIGHTS)([", ".join(first.keywords)])[0], atol=1e-5
    )
    assert sorted(
        zip(audio.video_id, audio.status, np.isnan(np.stack(audio.features)).all(1), strict=True)
    ) == [
        ("loud", "ok", False),
        *[("mute", "missing", True)] * 5,
    ]
    assert sorted(frames[frames.clip_id == "mute@5.000"].time_s) == [7.5, 12.5]
    assert (frames.features[0].dtype, frames.features[0].shape) == (np.float16, (7 * 7 * 2048,))
    assert "audio by openai/whisper-tiny (rows: " in invoke("status", store).stdout


def test_each_frame_is_decoded_once_and_none_for_sound_alone(walk, chat, monkeypatch):
    everything = "gist,keywords,keywords.average,audio,frames"
    spec = media.spec(features=f"{everything},embed", keywords_url=chat.url)
    decode, decoded = VideoDecoder._decode, []
    monkeypatch.setattr(
        VideoDecoder, "_decode", lambda *args: (decoded.append(f[0]) or f for f in decode(*args))
    )
    assert len(list(decode_chunk(VideoChunk("f", str(walk)), spec))) == 6
    assert decoded == list(range(300))
    stored = {output: -1 for output in spec.outputs if output.table != "audio"}
    assert len(list(decode_chunk(VideoChunk("f", str(walk), stored=stored), spec))) == 6
    assert len(decoded) == 300


def test_a_new_pathway_recomputes_nothing_else(tmp_path, walk, chat, inline):
    extract(walk, tmp_path)
    before = {path: time for path, time in snapshot(tmp_path).items() if path.suffix == ".parquet"}
    inline.clear()
    for _ in range(2):
        assert extract(walk, tmp_path, features="gist,keywords", keywords_url=chat.url).ok
    assert [list(clip.rows) for clip in inline] == [["keywords"]] * 5
    assert len(chat.requests) == 10
    assert before.items() <= snapshot(tmp_path).items()


def test_refusals_and_failures_are_recorded_and_asked_again(tmp_path, walk, chat, inline):
    chat.script += [
        lambda _: (200, completion("I'm sorry, I cannot.")),
        describe,
        lambda _: (400, b"too long"),
    ]
    summary = extract(walk, tmp_path, features="keywords", keywords_url=chat.url, keywords_concurrency=1)
    assert not summary.ok
    assert summary.problems[0].reason.startswith("2 clips got no keywords")
    bad = pd.read_parquet(tmp_path / "keywords").query("status != 'ok'").sort_values("answer")
    assert (list(bad.status), bad.answer.iloc[0]) == (["refused", "failed"], "I'm sorry, I cannot.")
    assert np.isnan(np.stack(bad.features)).all()
    assert extract(walk, tmp_path, features="keywords", keywords_url=chat.url).ok
    assert len(chat.requests) == 12
    assert rows(tmp_path, "keywords", "status") == [("ok",)] * 10


def test_an_answer_of_repeats_is_asked_again_and_never_stored_as_ok(tmp_path, chat, inline):
    def answer(*words):
        return lambda _: (200, completion(json.dumps({"keywords": words})))

    def run(name):
        extract(video, tmp_path / name, features="keywords", keywords_url=chat.url, prompts="What?")
        return pd.read_parquet(tmp_path / name / "keywords").iloc[0]

    video = write(tmp_path / "a.mp4", street())
    chat.script += [
        answer(*["bicycle"] * 5),
        lambda _: (200, completion('{"keywords":' + " " * 60, "length")),
    ]
    chat.usual = answer("road", "Bicycle", "car", "tree", "sky")
    row = run("mended")
    assert (row.status, list(row.keywords)) == ("ok", ["bicycle", "road", "car", "tree", "sky"])
    assert [(one["temperature"] > 0, one.get("seed")) for one in chat.requests] == [
        (False, None),
        (True, 1),
        (True, 2),
    ]
    chat.usual = answer(*["bicycle"] * 5)
    row = run("stuck")
    assert (row.status, list(row.keywords)) == ("refused", [])
    assert "answers had only 1 distinct keyword" in row.reason


def test_a_server_that_only_fails_stops_the_run(tmp_path, walk, chat, inline, monkeypatch):
    monkeypatch.setattr(rounds, "_FAILURES_IN_A_ROW", 4)
    chat.usual = lambda _: (404, b"no such model")
    with pytest.raises(ClipgistError, match=r"4 requests .* no such model"):
        extract(walk, tmp_path, features="keywords", keywords_url=chat.url, prompts="Mistake?")
    assert rows(tmp_path, "keywords", "status") == [("failed",)] * 4
    chat.usual = describe
    assert extract(walk, tmp_path, features="keywords", keywords_url=chat.url).features == ["keywords"]
    assert rows(tmp_path, "keywords", "status") == [("ok",)] * 10


def test_another_prompt_is_another_variant(tmp_path, walk, chat, inline):
    def run(*options):
        return invoke(
            "extract", walk, "--out", tmp_path, "--features=keywords", "--keywords-url", chat.url, *options
        )

    run()
    assert (
        "other prompts. The new ones are kept apart, as keywords.2"
        in run("--prompt", "Colours, please").stderr
    )
    assert "keywords.2\n" in run("--prompt", "Colours, please").stdout
    assert rows(tmp_path, "keywords.2", "prompt") == [("Colours, please",)] * 5
    assert (len(open_store(tmp_path).keywords()), len(chat.requests)) == (10, 15)


def test_a_changed_file_loses_its_old_keywords(tmp_path, walk, chat, inline):
    shutil.copy(walk, video := tmp_path / "a.mp4")
    extract(video, tmp_path / "store", features="keywords", keywords_url=chat.url)
    extract(write(video, street()), tmp_path / "store")
    assert not len(open_store(tmp_path / "store").keywords())


def test_wrong_usage_leaves_no_store(tmp_path, walk):
    for settings, message in [
        ({"prompts": "What?"}, "--prompts does nothing without keywords"),
        ({"features": "keywords", "keywords_url": "localhost:8001"}, "must be an address"),
        ({"features": "audio", "audio_model": tmp_path / "no.pth"}, "no.pth: no such file"),
    ]:
        with pytest.raises(UsageError, match=message):
            extract(walk, tmp_path / "store", **settings)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(("gpus", "expected"), [(False, []), (True, ["keywords"])])
def test_auto_adds_keywords_where_there_are_gpus(monkeypatch, gpus, expected):
    monkeypatch.setattr("clipgist.encoders.weights.Weights.fetch", lambda *_: "/revision/config.json")
    monkeypatch.setattr("clipgist.encoders.weights.Weights.config", lambda _: {})
    request = FeatureRequest(ExtractSettings(sources="-", out="-", features="auto"), lambda: gpus)
    backends = {name: one.route and one.route.backend for name, one in choose_features(request).items()}
    assert backends == {"gist": None} | dict.fromkeys(expected, "vllm")


@pytest.mark.parametrize(("clips", "notes"), [(20, 0), (2000, 1)])
def test_a_run_of_hours_says_so_at_its_start(clips, notes):
    said = []
    SlowRunWarning(media.spec(features="keywords"), Capacity(2, 0, 2), clips, said.append)
    assert sum("hours. Faster: a GPU" in note for note in said) == notes


@given(st.integers(1, 64), st.integers(0, 8), st.sampled_from(["vllm", "server", "transformers"]))
def test_one_of_each_worker_fits_any_machine(cpus, gpus, backend):
    plan = plan_resources(Capacity(cpus, gpus, cpus), Route(backend))
    assert plan.decoder_cpus + plan.encoder_cpus + plan.keyword_pool.cpus <= cpus
    assert plan.max_encoders * plan.encoder_gpus + plan.keyword_pool.most * plan.keyword_pool.gpus <= gpus
    assert plan.keyword_pool.most == gpus or not plan.keyword_pool.gpus
