import json
import shutil
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist import extract, load_model, predict
from clipgist.labels.files import read_labels
from clipgist.models.batch_scoring import name_videos
from clipgist.models.plots.frame_overlay import Tint
from clipgist.models.plots.timeline import timeline_plot
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.reports.attention import draw_attention
from clipgist.video.flags import Flags
from clipgist.video.spans import SECOND, ClipGrid, Span
from tests import media
from tools.processes import invoke
from tools.synthetic import info


def test_a_clip_scores_the_same_from_the_store_and_the_file_and_its_cells_add_up(
    tmp_path, walk, model, inline
):
    extract(walk, tmp_path / "s", progress=False)
    table = predict(tmp_path / "s", model).table
    stored, loaded = table["score"].to_pylist(), load_model(model)
    plain, explained = loaded.score(walk), loaded.attention(walk)
    assert [(c.start_s, c.end_s) for c in plain.clips] == [(s, s + 10) for s in (0, 5, 10, 15, 20, 21)]
    assert [clip.score for clip in plain.clips[:5]] == pytest.approx(stored, abs=1e-4)
    assert np.ptp(stored) > 1e-3
    assert [clip.closing for clip in plain.clips] == [False] * 5 + [True]
    assert plain.score == pytest.approx(np.mean(stored), abs=1e-4)
    assert table["video_score"].to_pylist() == pytest.approx([plain.score] * 5, abs=1e-4)
    sums = [np.sum(clip["spatial"]) for clip in explained.as_dict()["clips"]]
    assert sums == pytest.approx([clip.score for clip in plain.clips], abs=1e-5)


def test_the_last_clip_is_the_videos_last_ten_seconds(tmp_path, model):
    frames, lossless = media.street(13, size=(160, 96)), {"codec": "ffv1", "pixels": "bgr0"}
    frames = [255 - frame for frame in frames[:30]] + frames[30:]
    whole, ending = (media.write(tmp_path / f"{n}.mkv", frames[n:], **lossless) for n in (0, 30))
    first, last = load_model(model).score(whole).clips
    assert (last.start_s, last.end_s) == (3, 13)
    assert last.score == pytest.approx(load_model(model).score(ending).score, abs=5e-4)
    assert abs(first.score - last.score) > 5e-4


@given(st.integers(1, 3000), st.sampled_from([10, 24, 29.97, 60]), st.sampled_from([(10, 5), (4, 4), (2, 7)]))
def test_no_ending_goes_unscored(frames, rate, cutting):
    grid, last = (
        ClipGrid.from_seconds(*cutting),
        Span(*(round(n * SECOND / rate) for n in (frames - 1, frames))),
    )
    on_grid = grid.span(grid.indices(last.end)[-1], last.end)
    ending = grid.ending(last)
    assert (ending or on_grid).end > last.start
    assert ending is None or (
        ending.end == last.end and ending.start > on_grid.start and on_grid.end <= last.start
    )


def test_attention_falls_where_the_picture_changes(tmp_path, model):
    """A patch in the cell of row 1, column 5 of the crop changes that cell, and is drawn over."""
    plain = np.full((256, 512, 3), 128, np.uint8)
    patched, rows, columns = plain.copy(), slice(48, 80), slice(352, 416)
    patched[rows, columns] = np.random.default_rng(0).integers(256, size=(4, 8, 3)).repeat(8, 0).repeat(8, 1)
    cells = []
    for number, image in enumerate((plain, patched)):
        cv2.imwrite(path := str(tmp_path / f"{number}.png"), image)
        cells.append(load_model(model).attention(path).clips[0].attention.spatial[0])
    change = np.abs(cells[1] - cells[0])
    assert change[:4, 4:].sum() > 3 * change[3:, :3].sum()
    one_cell = np.zeros((7, 7))
    one_cell[1, 5] = 1
    drawn = Tint(one_cell, plain.shape[1::-1], 0.875)(plain).astype(int)
    redness = drawn[..., 0] - drawn[..., 2]
    centre = [(axis * redness).sum() / redness.sum() for axis in np.indices(redness.shape)]
    assert centre == pytest.approx([63.5, 383.5], abs=0.5)


def test_every_output_of_score(tmp_path, walk, model):
    files = {
        name: tmp_path / file for name, file in (("csv", "s.csv"), ("plot", "p.png"), ("heatmap", "h.json"))
    }
    options = [part for name, file in files.items() for part in (f"--{name}", file)]
    found = json.loads(invoke("score", walk, "--model", model, "--json", *options).stdout)
    assert (found["video"], found["model"], found["target"]) == ("walk.mp4", "replay", "heat")
    assert found["score"] == pytest.approx(np.mean([clip["score"] for clip in found["clips"][:5]]))
    assert list(pd.read_csv(files["csv"]).score) == pytest.approx([clip["score"] for clip in found["clips"]])
    assert cv2.imread(str(files["plot"])).std() > 5
    [heatmap] = read_labels(str(files["heatmap"]))
    assert (len(heatmap.value), heatmap.length, min(heatmap.value), max(heatmap.value)) == (100, 31, 0, 1)
    assert heatmap.invented
    assert "Top moments: " in invoke("score", walk, "--model", model).stdout
    files["heatmap"].write_text(real := json.dumps(info("a", 31, [0, 1])))
    assert invoke("score", walk, "--model", model, *options).exit_code == 2
    assert files["heatmap"].read_text() == real
    assert invoke("score", "--model", model, "--csv", tmp_path / "a.mp4", walk).exit_code == 2


def test_a_bad_video_fails_alone_and_a_cut_one_warns(tmp_path, walk, model):
    shutil.copy(walk, tmp_path / "a.mp4")
    (tmp_path / "b.mp4").write_text("<html>")
    whole = media.remux(walk, tmp_path / "c.mp4", container_options={"movflags": "faststart"}).read_bytes()
    (tmp_path / "c.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    result = invoke("score", tmp_path, "--model", model, "--json")
    good, cut = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, good["warnings"]) == (1, [])
    assert "b.mp4: this is a web page" in result.stderr
    assert "In c.mp4, the file is" in cut["warnings"][0]
    assert cut["clips"][:2] == good["clips"][:2]


def test_attention_as_a_sheet_and_a_video(tmp_path, walk, model):
    for name in ("a.png", "a.mp4"):
        assert invoke("attention", walk, "--model", model, "--out", tmp_path / name).exit_code == 0
    assert cv2.imread(str(tmp_path / "a.png")).std() > 20
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert container.duration / 1e6 == pytest.approx(31, abs=0.2)
        frames = [(frame.time, frame.width) for frame in container.decode()]
    assert frames == [(number / 10, 640 + 320) for number in range(310)]


def test_a_moment_is_shown_as_a_real_frame_before_its_average(walk, model):
    result = load_model(model).attention(walk)
    clip = result.pictured_clips()[0]
    frame, _, average = [axes.images[0].get_array() for axes in result.plot().axes if axes.images][:3]
    with av.open(str(walk)) as container:
        real = next(one for one in container.decode() if one.time >= clip.centre_s).to_ndarray(format="rgb24")
    assert np.abs(frame - real.astype(float)).mean() < 3 < np.abs(average - real.astype(float)).mean()


def curve(scores, *, usual=0, label_std=0, blank=()):
    clips = [
        ClipScore(5 * n, 5 * n + 10, score, flags=Flags(False, n in blank, n in blank))
        for n, score in enumerate(scores)
    ]
    return VideoScore("", "", "", [], clips[-1].end_s, clips, usual, "ridge", label_std=label_std)


@pytest.mark.parametrize(
    ("result", "starts"),
    [
        (curve([7, 1, 7, 8, 9, 8, 1, 2, 7.5, 7.5, 0, 0]), [20, 40, 0]),
        (curve([3, 1, 7, 8, 9, 8, 7, 2, 4, 4]), [20]),
        (curve([0, 3, 0, 0, 9, 0], usual=4), [20]),
        (curve([0, 3, 0, 0, 9, 0], usual=10), []),
        (curve([0.5, 0.501, 0.5, 0.5, 0.502], label_std=0.25), []),
        (curve([0.5] * 4), []),
        (curve([0.9]), []),
        (curve([0, 5, 0, 8, 9, 9, 8, 0, 0], blank=(4, 5)), [5]),
        (curve([1, 9, 1], blank=(0, 1, 2)), []),
    ],
)
def test_top_moments_are_separate_peaks_that_stand_out(result, starts):
    assert [clip.start_s for clip in result.top_moments()] == starts


@given(st.lists(st.floats(-1, 2), min_size=1, max_size=30), st.sets(st.integers(0, 29), max_size=5))
def test_no_top_moment_is_blank_or_ordinary(scores, blank):
    result = curve(scores, usual=0.4, label_std=0.2, blank=blank)
    for moment in result.top_moments():
        assert moment.score > 0.4
        assert not {moment.start_s // 5 + step for step in (-1, 0, 1)} & blank & set(range(len(scores)))
    assert result.pictured_clips()


def test_a_black_screen_is_flagged_and_no_top_moment_even_where_it_scores_best(tmp_path, model):
    street = media.street(3, size=(160, 96))
    video = media.write(tmp_path / "a.mp4", street[:20] + [street[0] * 0] * 10, rate=1)
    loaded = load_model(model)
    *real, _, black = loaded.score(video).clips
    if black.score < real[0].score:
        loaded = replace(loaded, tensors={name: -values for name, values in loaded.tensors.items()})
    result = replace(loaded.attention(video), usual_score=-99, label_std=0)
    assert max(result.clips, key=lambda clip: clip.score).end_s > 20
    assert {moment.end_s <= 20 for moment in result.top_moments()} == {True}
    clips = result.as_dict()["clips"]
    assert [(clip["dark"], clip["covered"]) for clip in clips] == [(False, False)] * 4 + [(True, True)]
    assert b"Dark or covered" in timeline_plot(result, "svg")
    assert "dark, covered" in invoke("score", video, "--model", model, "--csv", tmp_path / "a.csv").stdout
    table = pd.read_csv(tmp_path / "a.csv")
    assert (list(table.dark), table.scene_cut[3]) == ([False] * 4 + [True], True)


def test_a_still_picture_has_no_top_moment_and_can_still_be_drawn(tmp_path, model):
    video = media.write(tmp_path / "a.mp4", media.street(1, size=(160, 96))[:1] * 25, rate=1)
    result = replace(load_model(model).attention(video), usual_score=-99)
    assert (len(result.clips), result.top_moments()) == (4, [])
    assert b"No moment stands out" in timeline_plot(result, "svg")
    assert cv2.imdecode(np.frombuffer(draw_attention(result, "png"), np.uint8), 1).std() > 20
    assert "Top moments: none stands out" in invoke("score", video, "--model", model).stdout


def test_a_videos_name_does_not_depend_on_the_other_arguments(tmp_path, model):
    paths = [tmp_path / name for name in ("a/x.png", "a/deep/y.png", "b/x.png")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), np.zeros((16, 16, 3), np.uint8))
    (tmp_path / "list.csv").write_text("path\na/deep/y.png\n")
    for source, names in (
        (paths[1], ["y.png"]),
        (tmp_path / "a", ["deep/y.png", "x.png"]),
        (tmp_path / "a/*/*.png", ["deep/y.png"]),
        (tmp_path / "list.csv", ["a/deep/y.png"]),
    ):
        assert list(name_videos([str(source)]).values()) == names
        assert list(name_videos([str(source), str(paths[2])]).values()) == [*names, "x.png"]
    lines = invoke("score", paths[0], paths[2], "--model", model, "--json").stdout.splitlines()
    named = [(line["video"], line["source"]) for line in map(json.loads, lines)]
    assert named == [("x.png", str(paths[0])), ("x.png", str(paths[2]))]


def test_scoring_needs_no_ray(walk, model):
    script = (
        f"import sys, clipgist; clipgist.load_model({str(model)!r}).score({str(walk)!r}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=100).split()
    assert not {"ray", "sklearn", "scipy", "matplotlib"} & set(loaded)


def test_blank_clips_count_only_in_the_score_of_a_blank_video():
    assert (curve([1, 3, 11], blank=(2,)).score, curve([1, 3, 11], blank=(0, 1, 2)).score) == (2, 5)


def test_predict_leaves_blank_clips_out_of_a_videos_score_too(tmp_path, model, inline):
    street = media.street(2, size=(160, 96))
    video = media.write(tmp_path / "a.mp4", street[:15] + [street[0] * 0] * 10, rate=1)
    extract(video, tmp_path / "store")
    table = predict(tmp_path / "store", model).table.to_pandas()
    assert list(table.dark) == [False, False, False, True]
    assert table.video_score[0] == pytest.approx(table.score[:3].mean())
    assert load_model(model).score(video).score == pytest.approx(table.video_score[0], abs=1e-4)


def test_a_black_screen_is_no_peak_of_the_heatmap():
    values = [one["value"] for one in curve([1, 5, 2, 8, 9, 9], blank=(4, 5)).heatmap()]
    assert (np.argmax(values) in (28, 29), max(values[60:])) == (True, 0)
