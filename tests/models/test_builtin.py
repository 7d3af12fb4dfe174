"""The built-in models, with their real encoder."""

import json
import re

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import clipgist
from clipgist.cli.app import app
from clipgist.editing.planning import plan_highlights
from clipgist.encoders import networks
from clipgist.encoders.weights import EMBED_WEIGHTS, packaged
from clipgist.errors import UsageError
from clipgist.settings.highlights import ReelSettings
from clipgist.synthetic.slides import ORDER, slides
from tests.conftest import run_inline
from tests.editing.footage import spans
from tests.slides import FACE, write_slides
from tools.processes import ROOT

FOOTAGE = ("temple", "portrait", "flower")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write_slides(tmp_path_factory.mktemp("film") / "film.mp4")


@pytest.fixture(scope="module")
def result(film):
    """The default model's answer, which must not need the text side of the encoder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(networks, "query_encoder")
        return clipgist.load_model().attention(film)


@pytest.fixture(scope="module")
def store(film):
    with pytest.MonkeyPatch.context() as patch:
        run_inline(patch)
        path = film.parent / "store"
        clipgist.extract(film, path, features="embed", clip_seconds=2, stride_seconds=2, progress=False)
    return path


def by_slide(store, **options):
    return dict(zip(ORDER, clipgist.predict(store, **options).table["score"].to_pylist(), strict=True))


def test_titles_credits_black_and_colour_bars_are_no_highlights(result):
    scores = {name: clip.score for name, clip in zip(ORDER, result.clips, strict=True)}
    filler = max(score for name, score in scores.items() if name not in FOOTAGE)
    assert filler < 0.2 * min(scores[name] for name in FOOTAGE)
    assert {ORDER[round(clip.start_s / 2)] for clip in result.pictured_clips()} <= set(FOOTAGE)


def test_a_reel_with_time_to_spare_takes_no_filler(result):
    assert [name for name, is_filler in zip(ORDER, result.filler.values(), strict=True) if not is_filler] == [
        *FOOTAGE
    ]
    assert spans(plan_highlights(result, ReelSettings())) == [(4, 10)]


def test_gaze_is_named_adds_up_to_one_and_sits_on_a_face(result):
    fields = result.as_dict()
    assert (fields["model"], fields["attention_kind"]) == ("builtin:highlights", "gaze")
    maps = np.array([clip["spatial"] for clip in fields["clips"]])
    assert maps.sum(axis=(1, 2, 3)) == pytest.approx(1, abs=1e-4)
    [shares] = maps[ORDER.index("portrait")]
    rows, columns = (np.indices(shares.shape) + 0.5) / len(shares)
    on_face = np.hypot(columns - FACE[0], rows - FACE[1]) < 0.17
    assert shares[on_face].sum() > 5 * on_face.mean()


def test_a_store_gives_the_scores_of_the_file(result, store):
    assert list(by_slide(store).values()) == pytest.approx([clip.score for clip in result.clips], abs=1e-4)


def test_a_query_moves_the_best_moment_but_not_onto_a_title_that_spells_it(store):
    for query, wanted in (("A red flower", "flower"), ("a Chinese temple by a lake", "temple")):
        scores = by_slide(store, query=query)
        assert max(scores, key=scores.get) == wanted
        assert scores["title"] < 0.2 * scores[wanted]


def test_a_title_is_a_weaker_query_in_a_file_and_in_a_store(tmp_path, film, store):
    plain = by_slide(store)
    sidecar = film.with_suffix(".info.json")
    sidecar.write_text(json.dumps({"title": "A red\nflower"}))
    try:
        printed = json.loads(CliRunner().invoke(app, ["score", str(film), "--json"]).stdout)
        titled = by_slide(store)
        assert by_slide(store, query="") == plain
    finally:
        sidecar.unlink()
    assert printed["query"] == "A red flower"
    assert [clip["score"] for clip in printed["clips"]] == pytest.approx(list(titled.values()), abs=1e-4)
    leads = [one["flower"] - one["temple"] for one in (plain, titled, by_slide(store, query="A red flower"))]
    assert leads[0] < leads[1] < leads[2]


def test_the_weights_are_the_cards_prompts_as_transformers_encodes_them():
    import torch
    from transformers import AutoModel, AutoProcessor

    model = clipgist.load_model()
    settings = model.card.trained_on.settings
    texts = [prompts[-1] for prompts in settings["prompts"].values()]
    tokens = AutoProcessor.from_pretrained(EMBED_WEIGHTS.folder())(
        text=texts, padding="max_length", max_length=64, return_tensors="pt"
    )
    with torch.inference_mode():
        vectors = AutoModel.from_pretrained(EMBED_WEIGHTS.folder()).get_text_features(**tokens).pooler_output
    for (group, prompts), vector in zip(settings["prompts"].items(), vectors.numpy(), strict=True):
        assert len(model.tensors[group]) == len(prompts)
        expected = settings["gains"][group] * vector / np.linalg.norm(vector)
        assert model.tensors[group][-1] == pytest.approx(expected, abs=1e-3)


def test_memorability_scores_a_photograph_as_it_does_a_frame(tmp_path, store):
    scores = by_slide(store, model="builtin:memorability")
    assert all(0 <= score <= 1 for score in scores.values())
    assert scores["flower"] > scores["temple"]
    cv2.imwrite(str(path := tmp_path / "flower.png"), slides()["flower"][..., ::-1])
    photograph = clipgist.load_model("builtin:memorability").attention(path)
    assert photograph.score == pytest.approx(scores["flower"], abs=0.03)
    assert photograph.attention_kind == "gaze"
    bars = clipgist.load_model("builtin:memorability").score(slides()["bars"])
    assert [*photograph.filler.values(), *bars.filler.values()] == [False, True]


def test_a_store_of_longer_clips_and_steps_suits(tmp_path, film, inline):
    options = {"clip_seconds": 7, "stride_seconds": 7, "embed_seconds": 7}
    clipgist.extract(film, tmp_path / "store", features="embed", progress=False, **options)
    title, credits = clipgist.predict(tmp_path / "store").table["score"].to_pylist()
    assert max(title, credits) < 0.1


def test_gaze_is_drawn_on_the_footage_in_its_own_colours(tmp_path, result):
    import av

    from clipgist.reports.attention import draw_attention

    assert draw_attention(result, "png").startswith(b"\x89PNG")
    (path := tmp_path / "gaze.mp4").write_bytes(draw_attention(result, "mp4"))
    with av.open(path) as container:
        frame = next(one for one in container.decode(video=0) if one.time >= 2 * ORDER.index("portrait") + 1)
    drawn = cv2.resize(frame.to_ndarray(format="rgb24")[:480], (320, 240), interpolation=cv2.INTER_AREA)
    change = np.abs(drawn.astype(int) - slides()["portrait"]).mean(axis=2)
    x, y = round(320 * FACE[0]), round(240 * FACE[1])
    assert change[y - 20 : y + 20, x - 20 : x + 20].mean() > 20 > 3 * change[:, :40].mean()


def test_the_service_gives_all_three_pictures_although_the_model_sees_no_average(result):
    from clipgist.serving.answers import answer

    [moment, *_] = json.loads(answer(result, "pictures").body)["top_moments"]
    assert moment["average_image"] == moment["frame_image"] != moment["overlay_image"]


def test_gaze_knows_the_files_that_it_learnt_from(tmp_path, monkeypatch, film):
    from clipgist.inputs.identity import sample_of
    from clipgist.models.builtin import base

    assert len(base.seen_by("gaze")) == 611
    (tmp_path / "images").mkdir()
    for name in FOOTAGE[:2]:
        cv2.imwrite(str(tmp_path / f"images/{name}.png"), slides()[name][..., ::-1])
    (tmp_path / "gaze.seen.json").write_text(
        json.dumps({"x": sample_of(str(tmp_path / "images/temple.png"))})
    )
    monkeypatch.setattr(base, "packaged", lambda name: tmp_path / name)
    rows = [f"{name}.png,{viewer},{160 + viewer},80" for name in FOOTAGE[:2] for viewer in range(4)]
    (tmp_path / "looks.csv").write_text("\n".join(["image,viewer,x,y", *rows]))
    results = clipgist.gaze(
        tmp_path / "looks.csv", tmp_path / "images", tmp_path / "out", model="builtin:highlights"
    )
    assert {row["video"]: row["trained_on"] for row in results["videos"]} == {
        "temple.png": True,
        "portrait.png": False,
    }
    assert results["model_human_unseen"]["nss"] > 2 * results["centre_prior"]["nss"]
    assert "predicted gaze" in (tmp_path / "out/report.html").read_text()


def test_what_does_not_suit_is_named(film, made_up, model):
    with pytest.raises(UsageError, match="the built-in ones are builtin:highlights and builtin:memorability"):
        clipgist.load_model("builtin:replay")
    with pytest.raises(UsageError, match="--features embed"):
        clipgist.predict(made_up)
    for other in (model, "builtin:memorability"):
        with pytest.raises(UsageError, match="does not take a query"):
            clipgist.load_model(other).score(film, query="a dog")
    with pytest.raises(UsageError, match="at most 1,000 characters"):
        clipgist.load_model().score(film, query="dog " * 300)


@pytest.mark.parametrize("name", ["highlights", "memorability"])
def test_the_cards_are_whole_and_quote_the_manuals_figures(name):
    about = clipgist.load_model(f"builtin:{name}").card.about
    page = (ROOT / "docs/accuracy.md").read_text()
    assert about.keys() == {"score", "gaze"}
    for part in about.values():
        assert all(dict(part).values())
        figures = re.findall(r"\d\.\d+ \(\d\.\d+ to \d\.\d+\)", " ".join(part.figures))
        assert figures
        assert [figure for figure in figures if figure not in page] == []
    assert sum(path.stat().st_size for path in packaged("").iterdir()) < 3e6
