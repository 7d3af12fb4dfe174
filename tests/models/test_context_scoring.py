"""Position and context give a clip one score, from a store, from its file and from the service."""

import json

import numpy as np
import pandas as pd
import pytest

from clipgist import add_labels, extract, load_model, predict, train
from clipgist.reports.attention import draw_attention
from tests import media
from tests.conftest import run_inline
from tests.tiny_encoders import write_tiny_timm
from tools.service import serve
from tools.synthetic import info

SECONDS = 23


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Three videos that each need a closing clip, in a whole store and a trimmed one, and their models."""
    folder, random = tmp_path_factory.mktemp("context"), np.random.default_rng(0)
    (videos := folder / "videos").mkdir()
    for number in range(3):
        shades = random.random(SECONDS)
        images = [(shade * random.integers(256, size=(32, 32, 3))).astype(np.uint8) for shade in shades]
        media.write(videos / f"v{number}.mp4", images, rate=1)
        heat = (shades + np.linspace(0, 1, SECONDS)) / 2
        (videos / f"v{number}.info.json").write_text(json.dumps(info(f"v{number}", SECONDS, heat.tolist())))
    cutting = {"features": "embed", "embed_model": write_tiny_timm(folder / "net"), "clip_seconds": 4}
    cutting |= {"stride_seconds": 2, "progress": False}
    with pytest.MonkeyPatch.context() as patch:
        run_inline(patch)
        for name, trim in (("whole", 0), ("trimmed", 5)):
            extract(videos, folder / name, trim_seconds=trim, **cutting)
            train(folder / name, folder / f"{name}-model", features="embed,position,context", progress=False)
    train(folder / "whole", folder / "position-model", features="position", progress=False)
    return folder, cutting


def stored_scores(store, model):
    return predict(store, model).to_pandas().query("video_id == 'v1'").set_index("start_s").score


@pytest.mark.parametrize(
    ("store", "name"),
    [("whole", "whole"), ("trimmed", "trimmed"), ("whole", "trimmed"), ("trimmed", "position")],
)
def test_a_file_gets_its_stores_scores_and_attention_adds_up(world, store, name):
    model, video = load_model(world[0] / f"{name}-model"), world[0] / "videos/v1.mp4"
    stored = stored_scores(world[0] / store, model)
    result = model.attention(video)
    assert result.clips[-1].closing
    by_start = {clip.start_s: clip.score for clip in result.clips}
    assert [by_start[start] for start in stored.index] == pytest.approx(list(stored), abs=1e-4)
    assert np.ptp(stored) > 0.02
    assert [clip.attention.spatial.sum() for clip in result.clips] == pytest.approx(list(by_start.values()))
    assert result.as_dict()["model_id"] == model.card.id
    if name == "position":
        assert draw_attention(result, "png").startswith(b"\x89PNG")


def test_a_store_that_lacks_a_models_context_says_so(world):
    for name, count in (("whole", 1), ("trimmed", 0), ("position", 0)):
        warnings = predict(world[0] / "trimmed", world[0] / f"{name}-model").warnings
        assert sum("trimmed more" in text for text in warnings) == count


def test_ready_cut_clips_lie_where_they_do_in_their_parent(world, tmp_path, inline):
    folder, cutting = world
    images = [np.full((32, 32, 3), 90, np.uint8)] * 4
    paths = [str(media.write(tmp_path / f"{start}.mp4", images, rate=1)) for start in (4, 12)]
    pd.DataFrame({"path": paths, "video_id": "v1", "start_s": [4, 12]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    extract(tmp_path / "a.csv", tmp_path / "s", **cutting)
    add_labels(tmp_path / "s", folder / "videos/v1.info.json")
    model = load_model(folder / "position-model")
    whole = stored_scores(folder / "whole", model)
    assert list(stored_scores(tmp_path / "s", model)) == pytest.approx([whole[4], whole[12]])
    assert "Score the whole video" in model.score(paths[0]).warnings[-1]


@pytest.mark.long
def test_the_service_gives_the_same_scores(world):
    names = ("trimmed-model", "position-model")
    with serve("--model", *(world[0] / name for name in names)) as service:
        for name in names:
            expected = load_model(world[0] / name).score(video := world[0] / "videos/v1.mp4")
            answer = service.post(video, "/v1/attention", params={"model": name, "pictures": True}).json()
            scores = [clip["score"] for clip in answer["clips"]]
            assert scores == pytest.approx([clip.score for clip in expected.clips], abs=1e-4)
            assert answer["model_id"] == expected.model_id
