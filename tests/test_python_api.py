"""The Python API as a notebook uses it."""

import inspect
import io
import json
import pickle
import pydoc
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from PIL import Image
from threadpoolctl import threadpool_limits

import clipgist
from clipgist import UsageError, add_labels, import_vectors, load_dataset, load_model, open_store
from clipgist.eye_tracking.settings import GazeSettings
from clipgist.inputs.blacklist import read_blacklist
from clipgist.inputs.sources import find_files
from clipgist.models.ablations import GridCell, table_rows
from clipgist.models.settings import TrainSettings
from clipgist.settings.corpus import DatasetSettings
from clipgist.settings.extract import ExtractSettings
from clipgist.settings.fetch import FetchSettings
from clipgist.settings.highlights import HighlightSettings
from clipgist.settings.study import StudySettings
from clipgist.store.vectors import Vectors
from clipgist.video.frames import read_frame_index
from clipgist.video.from_array import save_frames
from tests.eye_tracking.lab import SPOTS, blob, make_lab
from tools.processes import ROOT
from tools.synthetic import info, write_grid_store, write_store

VALUES = np.arange(8, dtype=np.float32).reshape(4, 2)
CLIP_IDS = ["7@0.000", "7@5.000", "8@0.000", "8@5.000"]


@pytest.fixture
def store(tmp_path):
    return open_store(write_store(tmp_path / "store", [info(name, 15, [0, 1]) for name in "78"], signal=0))


def assert_shows(result, figure):
    """Check that a result has a short repr, and that its figure gives a notebook a picture."""
    assert len(repr(result)) < 900
    assert isinstance(figure, Figure)
    assert np.asarray(Image.open(io.BytesIO(figure._repr_png_()))).std() > 5


def test_listing_the_package_loads_nothing():
    script = "import sys, clipgist; print(clipgist.__version__, *dir(clipgist)); print(*sys.modules)"
    names, loaded = map(
        str.split, subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    )
    assert f'version = "{names[0]}"' in (ROOT / "pyproject.toml").read_text()
    assert [name for name in names[1:] if not name.startswith("__")] == sorted(clipgist.__all__)
    assert not {"numpy", "pydantic", "pandas"} & set(loaded)


def test_every_listed_name_is_there_and_documented():
    for name in clipgist.__all__:
        assert getattr(clipgist, name).__name__ == name
        assert getattr(clipgist, name).__doc__


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("extract", ExtractSettings),
        ("fetch", FetchSettings),
        ("gaze", GazeSettings),
        ("grid", TrainSettings),
        ("highlights", HighlightSettings),
        ("load_dataset", DatasetSettings),
        ("study", StudySettings),
        ("train", TrainSettings),
    ],
)
def test_every_setting_is_in_the_signature_and_the_help(name, settings):
    function = getattr(clipgist, name)
    parameters = inspect.signature(function).parameters
    declared = function.__code__.co_varnames[
        : function.__code__.co_argcount + function.__code__.co_kwonlyargcount
    ]
    text = " ".join(pydoc.plain(pydoc.render_doc(function)).split())
    assert parameters.keys() == {*declared, *settings.model_fields}
    assert "Annotated" not in text
    for option, field in settings.model_fields.items():
        if option in declared:
            assert f" {option}: " in function.__doc__
        else:
            assert parameters[option].default == field.default
            assert f"{option} (default {field.default!r}): {field.description}" in text


def test_a_mistyped_keyword_is_explained():
    with pytest.raises(UsageError, match=r"'clip_second' is not a setting; .* clip_seconds"):
        clipgist.extract("videos", "store", clip_second=4)


def test_a_store_and_a_model_stand_for_their_paths(store, model, tmp_path):
    loaded = load_model(model)
    assert load_model(loaded) is loaded
    assert GazeSettings.load(fixations="f", videos="v", out="o", model=loaded).model == str(model)
    assert clipgist.predict(store, loaded).table == clipgist.predict(store.location, model).table
    remote = replace(store, location="s3://bucket/store")
    assert TrainSettings.load(store=remote, out="m").store == "s3://bucket/store"
    with pytest.raises(UsageError, match=f"^{re.escape(store.location)} has no video '9'"):
        clipgist.remove(store, "9")


SCORES = pd.DataFrame({"video_id": [7, 8], "score": [0.25, 0.5]})


@pytest.mark.parametrize(
    "table",
    [
        SCORES,
        pa.Table.from_pandas(SCORES),
        SCORES.set_index("video_id"),
        SCORES.set_index("video_id", drop=False),
        SCORES.set_index("video_id")["score"],
        SCORES.set_axis(["first", "second"]),
        SCORES.astype({"video_id": "category"}),
        SCORES.convert_dtypes(),
        pd.DataFrame({"score": [0.25, 0.5]}, index=["7", "8"]),
        pd.DataFrame({"video_id": [7, None, 8], "score": [0.25, np.nan, 0.5]}),
        pd.DataFrame({"video_id": [7, "8", 9], "score": ["25%", 0.5, pd.NA]}),
        [SCORES[:1], SCORES[1:]],
    ],
)
def test_labels_in_memory(store, table):
    assert add_labels(store, table).errors == []
    assert store.labels()["score"].to_pylist() == [0.25, 0.25, 0.5, 0.5]


@pytest.mark.parametrize(
    "table",
    [
        SCORES.assign(score=["high", "low"]),
        SCORES.rename(columns={"score": "stars"}),
        SCORES.drop(columns="video_id"),
        SCORES[:0],
        pd.DataFrame({"video_id": [7], "start_s": [5], "end_s": [2], "value": [1]}),
    ],
)
def test_a_table_in_memory_has_the_errors_of_its_file(store, tmp_path, table):
    table.to_parquet(path := tmp_path / "labels.parquet")
    [error] = add_labels(store, path).errors
    assert add_labels(store, table).errors == [error.replace(str(path), "<labels table>")]


@pytest.mark.parametrize(
    ("vectors", "clip_ids"),
    [
        (VALUES, None),
        (VALUES[::-1], pa.chunked_array([CLIP_IDS[::-1]])),
        (pd.DataFrame(VALUES, index=CLIP_IDS)[::-1], None),
        (pd.DataFrame({"clip_id": pd.Categorical(CLIP_IDS), "features": list(VALUES)}), None),
        (
            pd.DataFrame(VALUES, pd.MultiIndex.from_product([[7, 8], [0, 5]], names=["video_id", "start_s"])),
            None,
        ),
        (pa.table({"clip_id": CLIP_IDS, "features": VALUES.tolist()}), None),
    ],
)
def test_vectors_in_memory(store, vectors, clip_ids):
    assert import_vectors(store, vectors, name="mine", clip_ids=clip_ids).clips == 4
    np.testing.assert_array_equal(Vectors(store).matrix("mine", CLIP_IDS), VALUES)


@pytest.mark.parametrize(
    ("vectors", "clip_ids", "message"),
    [
        (VALUES[:3], None, "has 3 rows, and the store has 4 clips; give clip_ids"),
        (VALUES, CLIP_IDS[:2], "has 4 rows, and clip_ids has 2"),
        (VALUES[0], None, "not one row for each clip"),
        (np.where(VALUES == 2, np.nan, VALUES), None, "missing or infinite values for 7@5.000"),
        (pd.DataFrame(VALUES), None, "<vectors table> needs clip_id"),
        (pd.DataFrame(VALUES), CLIP_IDS, "clip_ids is for an array"),
    ],
)
def test_wrong_vectors_in_memory_are_refused(store, vectors, clip_ids, message):
    with pytest.raises(UsageError, match=message):
        import_vectors(store, vectors, name="mine", clip_ids=clip_ids)
    assert store.imported() == []


def test_a_blacklist_in_memory_reaches_a_worker(tmp_path):
    spans = pd.DataFrame({"video_id": [7, 8], "start_s": [1.5, None], "end_s": [np.nan, 3]})
    spans.to_csv(path := tmp_path / "spans.csv", index=False)
    settings = pickle.loads(pickle.dumps(TrainSettings.load(store="s", out="m", blacklist=spans)))
    assert read_blacklist(settings.blacklist) == read_blacklist(str(path))
    with pytest.raises(UsageError, match=r"--out: .*, not a table$"):
        TrainSettings.load(store="s", out=spans)


def test_the_paths_of_a_manifest_in_memory_start_from_the_working_folder(walk, monkeypatch):
    monkeypatch.chdir(walk.parent)
    manifest = pd.DataFrame({"path": [Path(walk.name)], "video_id": [7]})
    [file] = find_files(ExtractSettings.load(sources=manifest, out="s").sources).files.values()
    assert (file.location, file.placement.video_id) == (str(walk), "7")


def test_extract_from_memory(walk, tmp_path, inline):
    manifest = pd.DataFrame({"path": [walk], "video_id": [7]})
    blacklist = pd.DataFrame({"video_id": [7], "start_s": [12], "end_s": [None]})
    summary = clipgist.extract(manifest, tmp_path / "store", blacklist=blacklist, progress=False)
    assert open_store(summary.out).table("clips", ["video_id", "start_s"]).to_pylist() == [
        {"video_id": "7", "start_s": 0}
    ]


def test_gaze_from_memory(tmp_path):
    lab = make_lab(tmp_path)
    maps = {name: blob(*spot) for name, spot in SPOTS.items()}
    scores = pd.DataFrame({"file": [f"{name}.mp4" for name in SPOTS], "score": np.linspace(0.4, 0.9, 6)})
    fixations = pd.read_csv(lab / "fixations.csv", dtype={"viewer": "category"}).set_index("video")
    result = clipgist.gaze(fixations, lab / "videos", lab / "out", maps=maps, scores=scores, frames=2)
    assert result["model_human"]["nss"] > 2
    assert [video["score"] for video in result["videos"]] == scores["score"].tolist()
    assert result["settings"]["fixations"] == "<fixations table>"
    assert result.to_pandas().set_index("comparison")["nss"]["model_human"] == result["model_human"]["nss"]
    assert_shows(result, result.plot("memorability"))


def test_frames_score_as_their_file_does(model, tmp_path, monkeypatch):
    loaded = load_model(model)
    image = np.random.default_rng(0).integers(0, 256, (49, 65, 3), np.uint8)
    Image.fromarray(image).save(tmp_path / "image.png")
    expected = loaded.score(tmp_path / "image.png").score
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert loaded.score(image).score == expected
    result = loaded.attention([image] * 20, fps=10)
    assert result.duration_s == 2
    assert result.score == pytest.approx(expected, abs=1e-4)
    assert_shows(result, result.plot())
    del result
    assert list(scratch.glob("clipgist-*")) == []
    with pytest.raises(UsageError, match="fps is for an array"):
        loaded.score(tmp_path / "image.png", fps=10)


def test_frames_are_saved_without_loss(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (30, 17, 33, 3), np.uint8)[..., ::-1]
    path = save_frames(frames, 30000 / 1001, str(tmp_path))
    with av.open(path) as container:
        np.testing.assert_array_equal([frame.to_ndarray() for frame in container.decode()], frames)
    assert read_frame_index(path).pts_us[-1] == 1_001_000


@pytest.mark.parametrize(
    ("frames", "fps", "message"),
    [
        (np.zeros((2, 8, 8, 3), np.uint8), None, "frames need their rate"),
        (np.zeros((2, 8, 8, 3), np.uint8), 0, "frames need their rate"),
        (np.zeros((8, 8, 3), np.uint8), 30, "this array is one image"),
        (np.zeros((2, 3, 8, 8), np.uint8), 30, r"not uint8 of shape \(2, 3, 8, 8\)"),
        (np.zeros((0, 8, 8, 3), np.uint8), 30, r"not uint8 of shape \(0, 8, 8, 3\)"),
        (np.zeros((2, 8, 8, 3)), 30, "not float64"),
    ],
)
def test_wrong_frames_are_refused(model, frames, fps, message):
    with pytest.raises(UsageError, match=message):
        load_model(model).score(frames, fps=fps)


def test_a_dataset_is_the_join_of_features_and_labels(store):
    import_vectors(store, VALUES[:0:-1], name="mine", clip_ids=CLIP_IDS[:0:-1])
    blacklist = pd.DataFrame({"video_id": [8], "start_s": [12], "end_s": [13]})
    data = load_dataset(store, features=["mine", "gist"], blacklist=blacklist)
    joined = store.labels().to_pandas().merge(store.gist("full").to_pandas(), on="clip_id")[1:3]
    assert (data.X.dtype, data.clip_id.tolist()) == (np.float32, CLIP_IDS[1:3])
    np.testing.assert_array_equal(data.X[:, data.features["mine"]], VALUES[1:3])
    np.testing.assert_array_equal(data.X[:, data.features["gist:full"]], np.stack(joined["features"]))
    np.testing.assert_allclose(data.y, joined["heat"], rtol=1e-6)
    assert data.left_out == {"blacklisted": 1, "no features": 1}
    assert data.to_pandas()[["video_id", "start_s"]].to_numpy().tolist() == [["7", 5], ["8", 0]]
    with pytest.raises(UsageError, match="has no memorability labels; it has heat"):
        load_dataset(store, target="memorability")


def test_copies_share_a_group(tmp_path):
    write_grid_store(tmp_path / "store", [0.2, 0.5, 0.8], copies=2)
    data = load_dataset(tmp_path / "store")
    assert (data.target, data.groups.tolist()) == ("score", [0, 0, 1, 1, 2, 2])
    pairs = clipgist.find_duplicates(tmp_path / "store")
    assert sorted(pairs.to_pandas()["other_id"]) == ["v001", "v003", "v005"]
    assert list(clipgist.Duplicates().to_pandas()) == list(pairs.to_pandas())


def test_a_grid_as_a_table_and_a_plot(model):
    runs = [TrainSettings.load(store="s", out=out, target="heat") for out in "ab"]
    cells = [GridCell("alpha", "1", runs[:1]), GridCell("alpha", "2", runs[1:])]
    result = clipgist.GridResult(table_rows(cells, {"a": load_model(model).card, "b": "no memory"}))
    assert result.to_pandas()["r2"].isna().tolist() == [False, True]
    assert_shows(result, figure := result.plot())
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == ["alpha: 1", "alpha: 2 (failed)"]


def test_moments_as_a_table_and_a_plot(walk):
    edges_s = [frame / 10 for frame in range(6)]
    result = clipgist.Moments(
        "walk", str(walk), 3, "double", 0.85, edges_s, [0, 3, 2, 1, 0], [[1, 2], [2, 3]]
    )
    assert result.to_pandas()["snippet"].fillna(0).tolist() == [0, 1, 1, 2, 0]
    assert_shows(result, result.plot())


def test_the_manual(made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(made_up, "demo/store")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    with threadpool_limits(1):  # On a busy machine, threads make these small fits many times slower.
        exec("\n".join(blocks), names := {})
    assert names["r2"].min() > 0.5
    assert names["labelled"].errors == []
    assert names["timeline"][["start_s", "end_s", "score"]].to_numpy().tolist() == [
        [0, 3, names["result"].score]
    ]
    assert Path("notebook/attention.png").stat().st_size
    assert max(len(repr(names[name])) for name in ("store", "model", "data", "result", "labelled")) < 400
    prediction = names["prediction"]
    assert len(prediction.to_pandas()) == len(names["clips"])
    assert_shows(prediction, prediction.plot())
    with pytest.raises(UsageError, match="no clip of 'other' was scored"):
        prediction.plot("other")
    report = pickle.loads(pickle.dumps(names["report"]))
    assert report == json.loads(Path("notebook/study/results.json").read_text())
    saved = pd.read_csv("notebook/study/tables/predictions.csv")
    pd.testing.assert_frame_equal(report.to_pandas("predictions"), saved)
    assert_shows(report, report.plot())
    with pytest.raises(
        UsageError, match="no chart 'windows'; it has features, targets, curve-spread, curves"
    ):
        report.plot("windows")
