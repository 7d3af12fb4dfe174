import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

import clipgist
from clipgist import UsageError
from clipgist.eye_tracking.analysis.attention import from_model, trained_on
from clipgist.inputs.identity import sample_of
from clipgist.models.scores import Attention, ClipScore, VideoScore
from tests.eye_tracking.lab import save, watch
from tests.media import street


class Canned:
    """Gives a video the attention that it is told to, as a model of any kind would."""

    def __init__(self, kind, *clips, usual=0):
        crop, how = (0.875, ("contribution", False)) if kind == "ridge" else (1, ("attention", True))
        scores = [ClipScore(0, 1, 0, Attention(t, c.sum(axis=(1, 2)).tolist(), c, crop)) for t, c in clips]
        self.result = VideoScore("v", "m", "heat", ["careful"], 1.2, scores, usual, kind, "", 0, *how)

    def attention(self, video, *, pictures, query=None, reverse=False):
        return self.result


@pytest.fixture(scope="module")
def videos(lab):
    return watch(lab / "fixations.csv", lab / "videos")[0]


def peak(values):
    rows, columns = np.nonzero(values > 0.9)
    return pytest.approx(((columns.mean() + 0.5) / 224, (rows.mean() + 0.5) / 224), abs=0.002)


def test_a_ridge_models_cells_count_either_way_and_lie_within_its_crop(videos):
    cells = np.full((1, 7, 7), 0.01)
    cells[0, 1, 5] = -0.3
    looked = from_model(Canned("ridge", ([0.6], cells), usual=0.49), videos[0], warnings := ["careful"])
    assert (looked.is_by_frame, looked.temporal, warnings) == (False, None, ["careful"])
    assert peak(looked.map(0).values) == ((16 + 5.5 * 32) / 256, (16 + 1.5 * 32) / 256)
    flat = from_model(Canned("ridge", ([0.6], np.ones((1, 7, 7)))), videos[0], [])
    assert flat.map(0).spread == 0


@pytest.mark.parametrize(("rows", "columns"), [(14, 14), (16, 16), (4, 8), (28, 16)])
@pytest.mark.parametrize(("kind", "margin"), [("attention", 0), ("ridge", 1 / 16)])
def test_a_models_maps_may_have_any_grid(videos, kind, margin, rows, columns):
    cells = np.full((1, rows, columns), 0.01)
    cells[0, 1, 3] = 0.5
    model = Canned(kind, ([0.6], cells), usual=0.01 * cells.size)
    values = from_model(model, videos[0], []).map(6).values
    centre = margin + (1 - 2 * margin) * np.array([3.5 / columns, 1.5 / rows])
    middles = (np.arange(224) + 0.5) / 224
    centre_of_mass = [np.average(middles, weights=values.sum(axis)) for axis in (0, 1)]
    assert centre_of_mass == pytest.approx(centre, abs=0.002)


def test_maps_of_single_frames_cover_the_picture_and_clips_that_share_a_frame_are_averaged(videos):
    first, second = np.zeros((2, 2, 7, 7))
    first[0, 1, 5], first[1, 2, 2], second[0, 2, 3], second[1, 5, 1] = 0.75, 0.25, 0.75, 0.25
    looked = from_model(Canned("attention", ([0.2, 0.5], first), ([0.5, 0.9], second)), videos[0], [])
    assert (looked.is_by_frame, looked.frames.tolist()) == (True, [2, 5, 9])
    assert [peak(looked.map(frame).values) for frame in (2, 5, 9)] == [
        *((5.5 / 7, 1.5 / 7), (3 / 7, 2.5 / 7), (1.5 / 7, 5.5 / 7))
    ]
    assert looked.temporal.values.tolist() == [1.5, 0.5, 1.5, 0.5]


def test_it_warns_of_videos_that_the_model_learnt_from(lab, videos, model, tmp_path):
    card = json.loads((shutil.copytree(model, tmp_path / "m") / "model.json").read_text())
    card["seen"] = [
        {"video_id": "renamed", "name": "renamed", "seconds": 1.2, "sample": sample_of(videos[0].location)},
        {"video_id": "b", "name": "b", "seconds": 1.25, "sample": "other-footage"},
        {"video_id": "c", "name": "c", "seconds": 300, "sample": None},
    ]
    (tmp_path / "m/model.json").write_text(json.dumps(card))
    assert trained_on(clipgist.load_model(tmp_path / "m"), videos) == [True] + [False] * 5
    chosen = {"model": tmp_path / "m", "where": "video=a.mp4,c.mp4", "frames": 1}
    results = clipgist.gaze(lab / "fixations.csv", lab / "videos", tmp_path / "out", **chosen)
    assert "trained on 1 of these 2 videos (a.mp4)" in results["warnings"][0]
    assert results["model_human_unseen"]["nss"] == results["videos"][1]["model_human"]["nss"]
    assert results["warnings"][0] in (tmp_path / "out/report.html").read_text()
    assert "the ridge model named “m”" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("kind", ["attention", pytest.param("vivit", marks=pytest.mark.long)])
def test_a_network_is_compared_at_its_own_frames_and_fed_them_in_reverse(planted, networks, tmp_path, kind):
    shutil.copy(video := planted / "videos/00001.mp4", tmp_path)
    Image.fromarray(street()[0]).save(tmp_path / "still.png")
    rows = [[name, viewer, 50 * viewer, 90, 0, 74] for name in ("00001", "still") for viewer in (1, 2)]
    save(tmp_path / "f.csv", ["video", "viewer", "x", "y", "start_frame", "end_frame"], rows)
    results = clipgist.gaze(tmp_path / "f.csv", tmp_path, tmp_path / "out", model=networks[kind])
    model = clipgist.load_model(networks[kind])
    curves = {}
    for order in ("reversed", "forward"):
        looked = model.attention(video, reverse=order == "reversed").clips[0].attention
        curves[order] = [row["attention"] for row in results["time"]["attention"] if row["order"] == order]
        assert curves[order] == pytest.approx(np.multiply(looked.temporal, len(looked.temporal)))
    assert curves["reversed"] != pytest.approx(curves["forward"], rel=1e-6)
    maps = [cv2.resize(cells, (224, 224)) for cells in looked.spatial]
    nss = np.mean([stats.zscore(frame_map, axis=None)[90, [50, 100]] for frame_map in maps])
    assert results["videos"][0]["model_human"]["nss"] == pytest.approx(nss, abs=1e-3)
    assert [video["frames"] for video in results["videos"]] == [len(maps), 1]


def tiny_maskformer(folder, classes, favourite):
    """Random, but for a last layer that makes its one query claim the whole picture for one class."""
    import transformers

    torch.manual_seed(0)
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_features=[f"stage{n}" for n in range(1, 5)]
    )
    decoder = transformers.DetrConfig(
        d_model=32, decoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=32, num_queries=1
    )
    config = transformers.MaskFormerConfig(
        backbone_config=backbone,
        decoder_config=decoder,
        fpn_feature_size=32,
        mask_feature_size=32,
        id2label={number: f"class {number}" for number in range(classes)},
    )
    network = transformers.MaskFormerForInstanceSegmentation(config)
    with torch.no_grad():
        network.class_predictor.bias[favourite] = 50
        network.model.pixel_level_module.decoder.mask_projection.bias.fill_(10)
        list(network.mask_embedder.parameters())[-1].fill_(10)
    network.save_pretrained(folder)
    transformers.MaskFormerImageProcessor(size={"shortest_edge": 64, "longest_edge": 96}).save_pretrained(
        folder
    )
    return folder


@pytest.mark.long
@pytest.mark.parametrize(
    ("favourite", "kind", "objects"), [(79, "things", 1), (80, "stuff", 0), (133, None, 0)]
)
def test_maskformer_finds_things_and_stuff(lab, tmp_path, favourite, kind, objects):
    chosen = {"segment": True, "segmenter": tiny_maskformer(tmp_path / "m", 133, favourite), "frames": 2}
    results = clipgist.gaze(
        lab / "fixations.csv", lab / "videos", tmp_path / "out", where="video=a.mp4", **chosen
    )
    found = {row["kind"]: (row["pixels"], row["gaze"]) for row in results["things_and_stuff"]["kinds"]}
    assert found[kind or "unlabelled"] == pytest.approx((1, 1))
    assert [row["class"] for row in results["things_and_stuff"]["classes"]] == [f"class {favourite}"] * bool(
        kind
    )
    assert results["videos"][0]["objects"] == objects


def test_a_maskformer_with_other_classes_needs_their_table(lab, tmp_path):
    chosen = {"segment": True, "segmenter": tiny_maskformer(tmp_path / "m", 3, 2), "frames": 1}
    arguments = lab / "fixations.csv", lab / "videos", tmp_path / "out"
    with pytest.raises(UsageError, match="has 3 classes and not COCO's 133"):
        clipgist.gaze(*arguments, **chosen)
    classes = save(tmp_path / "c.csv", ["id", "name", "isthing"], [[2, "ball", 1]])
    results = clipgist.gaze(*arguments, **chosen, classes=classes, where="video=a.mp4")
    [ball] = results["things_and_stuff"]["classes"]
    assert (ball["class"], ball["pixels"], results["videos"][0]["objects"]) == ("ball", 1, 1)
    (tmp_path / "m/config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UsageError, match="is a bert model, not a MaskFormer"):
        clipgist.gaze(*arguments, **chosen)
