import json
import shutil

import numpy as np
import pytest

from clipgist import UsageError, add_labels, extract, open_store
from clipgist.synthetic.footage import write_walk
from tests.stores import rows, snapshot
from tools.processes import invoke
from tools.synthetic import info, made_up_infos, write_store


@pytest.fixture
def store(tmp_path):
    """Videos a and b of 40 s, whose sidecars rise from 0 to 1 between 10 s and 30 s."""
    return write_store(tmp_path / "store", [info(name, 40, [0, 1]) for name in "ab"], signal=0)


def heat(store, video="a"):
    return [value for name, _, value in rows(store, "labels", "video_id", "start_s", "heat") if name == video]


def save(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_extract_picks_up_sidecars_and_a_missing_heatmap_is_not_zero(tmp_path, walk, inline, capsys):
    sidecars = {"Walk [abc]": info("abc", 31, [0, 1]), "none": {"heatmap": None}, "broken": "{"}
    for name, content in sidecars.items():
        shutil.copy(walk, tmp_path / f"{name}.mp4")
        save(tmp_path / f"{name}.info.json", content)
    store = tmp_path / "store"
    assert extract(tmp_path, store).ok
    expected = [0, 2.25 / 15.5, 7.25 / 15.5, 12.25 / 15.5, 1]
    labels = open_store(store).labels().to_pydict()
    assert set(labels["video_id"]) == {"Walk [abc]"}
    assert labels["heat"] == pytest.approx(expected)
    assert labels["weighted"] == pytest.approx(np.log1p(1000 * np.array(expected)))
    messages = capsys.readouterr().err
    assert "Unlabelled videos (2): broken, none" in messages
    assert "broken.info.json is not valid JSON" in messages

    save(tmp_path / "broken.info.json", info("x", 31, [0.5]))
    table = save(tmp_path.parent / "given.csv", "video_id,start,end,value\nabc,0,31,0.25")
    assert add_labels(store, table).changed == 2
    inline.clear()
    before = snapshot(store)
    extract(tmp_path, store)
    assert (heat(store, "Walk [abc]"), heat(store, "broken")) == ([0.25] * 5, [0.5] * 5)
    assert (inline, snapshot(store)) == ([], before)


def test_the_command_reports_what_does_not_fit_and_keeps_the_rest(tmp_path, store):
    files = [
        save(tmp_path / "t.csv", "video_id,start,end,value\na.mp4,0,20,7\nnobody,0,5,1"),
        save(tmp_path / "long.json", info("b", 400, [1, 0])),
        save(tmp_path / "bad.json", "{"),
    ]
    result = invoke("labels", store, *files)
    assert result.exit_code == 1
    assert "Labels that match no video (1): nobody" in result.stdout
    assert "b's heatmap, 400.0 s, disagrees with the video's 40.0 s: it is not used" in result.stdout
    assert "a's heatmap, 20.0 s, disagrees with the video's 40.0 s: clips are labelled where" in result.stdout
    assert "bad.json is not valid JSON" in result.stderr
    assert (heat(store), heat(store, "b")) == ([7] * 4, [0, 0, 0.25, 0.5, 0.75, 1, 1])


@pytest.mark.parametrize(
    ("action", "expected"),
    [("skip", []), ("keep", [0, 0, 0, 0, 0.125, 0.25, 0.375]), ("stretch", [0, 0, 0.25, 0.5, 0.75, 1, 1])],
)
def test_a_heatmap_of_another_length_is_used_only_as_told(tmp_path, action, expected):
    store = write_store(tmp_path / "s", [info("a", 80, [0, 1]) | {"duration": 40}], signal=0)
    assert heat(store) == []
    [found] = add_labels(store, on_mismatch=action).mismatched
    assert (found.heatmap_s, found.video_s, heat(store)) == (80, 40, expected)
    add_labels(store)
    assert heat(store) == expected


def test_a_choice_about_a_bad_file_touches_no_other_video(tmp_path):
    store = write_store(tmp_path / "s", [info("a", 80, [0, 1]) | {"duration": 40}], signal=0)
    assert add_labels(store, save(tmp_path / "bad.csv", "x"), on_mismatch="stretch").clips == 0


def test_labels_follow_their_sidecar_and_a_table_keeps_the_views(tmp_path, store):
    save(tmp_path / "store-videos/b.info.json", {"id": "other", "heatmap": None})
    summary = add_labels(store, save(tmp_path / "t.csv", "video_id,start,end,value\na,0,12,1"))
    assert summary.replaced == {"a": (7, 2), "b": (7, 0)}
    assert rows(store, "labels", "weighted") == [(np.log1p(1000),)] * 2
    add_labels(store, save(tmp_path / "ms.csv", "video_id,start,end,value\nb,0,40000,1"))
    save(tmp_path / "store-videos/b.info.json", info("b", 40, [0.5]))
    add_labels(store)
    assert heat(store, "b") == [0.5] * 7


def test_two_files_that_disagree_change_nothing(tmp_path, store):
    before = heat(store)
    summary = add_labels(store, [save(tmp_path / f"{n}.json", info("a", 40, [n])) for n in (0, 1)])
    assert "give a different heatmaps" in summary.errors[0]
    assert heat(store) == before


def test_ready_cut_clips_are_labelled_on_their_parents_clock(tmp_path, walk, inline):
    manifest = save(tmp_path / "m.csv", f"path,video_id,start_s\n{walk},tokyo,100")
    extract(manifest, store := tmp_path / "s", progress=False)
    assert not add_labels(store, save(tmp_path / "t.json", info("tokyo", 200, [0, 1]))).mismatched
    assert heat(store, "tokyo") == pytest.approx([0.55, 0.6, 0.65, 0.7, 0.75])


def test_a_store_from_before_labels_opens_and_takes_them(tmp_path):
    store = write_store(tmp_path / "s", made_up_infos(1, 40), signal=0)
    for name in ("labels", "heatmaps"):
        shutil.rmtree(store / name)
    assert "Labelled none" in invoke("status", store).stdout
    assert add_labels(store).clips == 7


def test_a_second_extract_cuts_clips_as_the_store_does(tmp_path, walk, inline):
    store = tmp_path / "store"
    extract(walk, store, clip_seconds=4, stride_seconds=12, trim_seconds=1, progress=False)
    write_walk(later := tmp_path / "later.mp4", seconds=18, size=(64, 48), rate=2)
    assert invoke("extract", later, "--out", store, "--clip-seconds", "4").exit_code == 0
    assert rows(store, "clips", "video_id", "start_s", "end_s") == [
        ("later", 12, 16),
        ("walk", 12, 16),
        ("walk", 24, 28),
    ]
    with pytest.raises(UsageError, match="made with --stride-seconds 12, not 5"):
        extract(later, store, stride_seconds=5)
