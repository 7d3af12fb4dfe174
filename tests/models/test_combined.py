"""A study and a model of gist, keywords and audio together."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

import clipgist
from clipgist.settings.keywords import URL
from tests.conftest import run_inline
from tests.media import add_sound, remux, write
from tests.tiny_encoders import write_tiny_ears
from tools.chat_server import ChatServer, completion
from tools.service import serve
from tools.synthetic import info

PATHWAYS = "gist,keywords,keywords.average,audio"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Seven videos of three clips, whose heat is their brightness. One has no sound."""
    folder, random = tmp_path_factory.mktemp("combined"), np.random.default_rng(0)
    (videos := folder / "videos").mkdir()
    for number in range(7):
        heat, path = random.random(3), videos / f"v{number}.mp4"
        images = [np.full((32, 32, 3), 250 * value, np.uint8) for value in np.repeat(heat, 10)]
        mute = write(folder / "mute.mp4" if number else path, images)
        if number:
            add_sound(mute, path, random.normal(size=3 * 48000) * np.repeat(heat, 48000) / 9)
        path.with_suffix(".info.json").write_text(json.dumps(info(path.stem, 3, heat.tolist())))
    with ChatServer() as server, pytest.MonkeyPatch.context() as patch:
        run_inline(patch)
        patch.setenv(URL, server.url)
        cutting = {"clip_seconds": 1, "stride_seconds": 1, "audio_model": write_tiny_ears(folder / "ears")}
        assert clipgist.extract(videos, folder / "store", features=PATHWAYS, **cutting).ok
        clipgist.train(folder / "store", folder / "model", features=PATHWAYS)
        yield folder, server


def test_the_study_compares_every_combination_and_says_what_had_no_sound(world, tmp_path):
    results = clipgist.study(world[0] / "store", tmp_path, experiments="features", alpha=0.01)
    found = {row["features"]: row for row in results["features"]["rows"] if row["target"] == "heat"}
    assert len(found) == 15 + 2
    assert found["keywords"]["r2"] > 0.3 > found["mean only"]["r2"]
    assert (
        "Clips with no sound (3) were left out, and not taken for zeros"
        in (tmp_path / "report.html").read_text()
    )
    assert results["corpus"]["clips"] == 21


def test_a_store_and_a_video_get_the_same_scores(world):
    model = clipgist.load_model(world[0] / "model")
    assert model.card.trained_on.left_out == {"no sound": 3}
    stored = clipgist.predict(world[0] / "store", model).table.to_pandas()
    for name, lacks_sound in [("v0", True), ("v1", False)]:
        result = model.attention(world[0] / f"videos/{name}.mp4")
        scores = [clip.score for clip in result.clips]
        assert scores == pytest.approx(list(stored[stored.video_id == name].score), abs=1e-4)
        assert scores == pytest.approx([clip.attention.spatial.sum() for clip in result.clips])
        assert any("3 clips had no sound" in warning for warning in result.warnings) == lacks_sound


def test_an_unmerged_download_is_scored_with_its_sound(world, tmp_path):
    whole = world[0] / "videos/v1.mp4"
    picture = remux(whole, tmp_path / "v1.f137.mp4")
    (tmp_path / "v1.f140.m4a").write_bytes(whole.read_bytes())
    model = clipgist.load_model(world[0] / "model")
    assert model.score(picture).score == pytest.approx(model.score(whole).score, abs=1e-4)
    assert not any("no sound" in warning for warning in model.attention(picture).warnings)


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        ((200, completion("Sorry, no.")), nullcontext()),
        ((400, b"broken"), pytest.raises(clipgist.ClipgistError, match=r"cannot get the keywords.*broken")),
    ],
)
def test_a_refusal_is_a_warning_and_a_failure_an_error(world, response, outcome):
    world[1].script.append(lambda _: response)
    with outcome:
        result = clipgist.load_model(world[0] / "model").score(world[0] / "videos/v1.mp4")
        assert any("1 clip had no keywords" in warning for warning in result.warnings)


def test_a_model_says_what_it_lacks(world, tmp_path, monkeypatch, made_up):
    hearing = clipgist.train(world[0] / "store", tmp_path, features="audio")
    heard = hearing.attention(world[0] / "videos/v1.mp4")
    assert "its attention is flat" in heard.warnings[-1]
    # It sees no average image, so each moment has only its frame, plain and overlaid.
    assert sum(len(axes.images) for axes in heard.plot().axes) == 2 * len(heard.pictured_clips(3))
    with pytest.raises(clipgist.VideoError, match="no sound, and the model has nothing else"):
        hearing.score(world[0] / "videos/v0.mp4")
    monkeypatch.delenv(URL)
    monkeypatch.setattr("clipgist.encoders.networks.has_gpu", bool)
    with pytest.raises(clipgist.UsageError, match=f"Set {URL}"):
        clipgist.load_model(world[0] / "model").score(world[0] / "videos/v1.mp4")


@pytest.mark.long
def test_it_serves(world):
    folder, chat = world
    model, video = clipgist.load_model(folder / "model"), folder / "videos/v1.mp4"
    clipgist.train(folder / "store", folder / "hearing", features="audio")
    with serve("--model", folder / "model", folder / "hearing") as service:
        assert service.post(video).json()["score"] == pytest.approx(model.score(video).score, abs=1e-4)
        assert service.post(video, "/v1/attention?model=hearing&pictures=true").status_code == 200
        assert service.post(folder / "videos/v0.mp4", "/v1/score?model=hearing").status_code == 422
        chat.script.append(lambda _: (400, b"broken"))
        refused = service.post(video)
        assert refused.status_code == 503
        assert refused.json()["detail"].endswith("answered 400: broken.")
        assert service.post(video).status_code == 200
