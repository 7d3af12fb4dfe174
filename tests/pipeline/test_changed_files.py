"""What a store keeps and drops when its files are touched, copied, replaced, blacklisted or removed."""

import json
import os
import shutil
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest

import clipgist
from clipgist import ClipgistError, UsageError
from clipgist.inputs import content
from tests.media import street, write
from tests.stores import disk_full_after, rows, snapshot
from tests.test_released import RELEASED
from tools.processes import invoke
from tools.synthetic import info

IMPORTED = [("a@0.000", [0.0]), ("a@2.000", [1.0]), ("b@0.000", [2.0])]
LABEL_TABLES = ("heatmaps", "scores", "captions", "responses", "splits", "labels")


def film(path, seconds, seed):
    return write(path, street(seconds, size=(64, 48), seed=seed), container_options={"movflags": "faststart"})


@pytest.fixture
def videos(tmp_path):
    """a.mp4 has two clips of 2 s, and b.mp4 has one."""
    (tmp_path / "videos").mkdir()
    film(tmp_path / "videos/a.mp4", 4, seed=1)
    film(tmp_path / "videos/b.mp4", 2, seed=2)
    return tmp_path / "videos"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def run(inline, videos, store):
    """Extracts, and gives the clips that were decoded."""

    def run(sources=videos, **settings):
        inline.clear()
        clipgist.extract(sources, store, clip_seconds=2, stride_seconds=2, **settings)
        return sorted(f"{clip.file_id}{clip.number}" for clip in inline)

    return run


@pytest.fixture
def filled(run, videos, store, tmp_path, capsys):
    """The store has features, imported vectors and every kind of label for both videos."""
    (videos / "a.info.json").write_text(json.dumps(info("a", 4, [0, 1])))
    run()
    clip_ids, features = zip(*IMPORTED, strict=True)
    np.savez(tmp_path / "mine.npz", clip_id=clip_ids, features=features)
    clipgist.import_vectors(store, tmp_path / "mine.npz", name="mine")
    tables = {
        "scores.csv": "video_id,score,caption,split\na,0.5,a street,train\nb,0.7,a road,test\n",
        "responses.csv": "video_id,viewer,rt\na,1,1500\nb,1,1200\n",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    assert clipgist.add_labels(store, [tmp_path / name for name in tables]).errors == []
    assert [table for table in LABEL_TABLES if "a" not in labelled(store, table)] == []
    capsys.readouterr()


def labelled(store, table):
    return {video_id for (video_id,) in rows(store, table, "video_id")}


def imported(store):
    return rows(store, "imported/mine", "clip_id", "features")


def as_first_released(store):
    """Take out what format 1 has gained since its first release."""
    (store / "digests.parquet").unlink()
    (store / "blacklist.parquet").unlink(missing_ok=True)
    columns = pq.read_schema(RELEASED / "store/inputs.parquet").names
    pq.write_table(pq.read_table(store / "inputs.parquet", columns=columns), store / "inputs.parquet")


def overwrite_keeping_times(path, offset):
    before = path.stat()
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("is_older_store", [False, True])
def test_touching_copying_and_moving_recompute_nothing(filled, run, videos, store, tmp_path, is_older_store):
    def is_intact(sources, folder):
        if is_older_store:
            as_first_released(store)
        assert run(sources) == []
        assert rows(store, "videos", "video_id", "source") == [(n, f"{folder}/{n}.mp4") for n in "ab"]
        assert all("a" in labelled(store, table) for table in LABEL_TABLES)
        return imported(store) == IMPORTED

    for path in videos.iterdir():
        os.utime(path, (1, 1))
    assert is_intact(videos, videos)
    copy = shutil.copytree(videos, tmp_path / "copy", copy_function=shutil.copy)
    assert is_intact([copy, videos], videos)
    assert is_intact(copy, copy)
    assert is_intact(copy.rename(tmp_path / "moved"), tmp_path / "moved")


def test_a_file_is_read_again_only_after_a_write(run, videos, store, tmp_path, monkeypatch):
    copy = shutil.copytree(videos, tmp_path / "videos copy")
    assert run([videos, copy]) == ["a0", "a1", "b0"]
    read, digest_of = [], content.digest_of
    monkeypatch.setattr(content, "digest_of", lambda location: read.append(location) or digest_of(location))
    before = snapshot(store)
    assert (run([videos, copy]), read, snapshot(store)) == ([], [], before)
    # A letter in the encoder's name: outside the sample, at the same size and the same time.
    overwrite_keeping_times(videos / "a.mp4", (videos / "a.mp4").read_bytes().index(b"Lavf") + 3)
    assert (run(), read) == (["a0", "a1"], [str(videos / "a.mp4")])


UNSAMPLED = pytest.mark.xfail(strict=True, reason="such a store recorded nothing of these bytes")


@pytest.mark.parametrize("share", [0.5, pytest.param(0.1, marks=UNSAMPLED)])
def test_an_older_store_notices_a_change_at_the_same_size(run, videos, store, capsys, share):
    run(path := videos / "b.mp4")
    as_first_released(store)
    overwrite_keeping_times(path, int(path.stat().st_size * share))
    run(path)
    assert "The content of 1 file has changed" in capsys.readouterr().err


def test_other_footage_loses_the_old_labels_and_vectors(filled, run, videos, store, capsys):
    original = (videos / "a.mp4").read_bytes()
    film(videos / "a.mp4", 4, seed=3)
    assert run() == ["a0", "a1"]
    said = capsys.readouterr().err
    assert "Removed the labels (heatmaps, scores, responses, captions, splits) of 1 video" in said
    assert "Removed 2 imported vectors of 'mine'" in said
    assert imported(store) == IMPORTED[2:]
    os.utime(videos / "a.info.json", (1, 1))
    run()
    assert [table for table in LABEL_TABLES if "a" in labelled(store, table)] == []
    assert all(labelled(store, table) == {"b"} for table in LABEL_TABLES[1:])
    (videos / "a.mp4").write_bytes(original)
    run()
    assert labelled(store, "heatmaps") == {"a"}


@pytest.mark.parametrize("is_given_by_hand", [False, True])
def test_new_footage_takes_only_a_new_info_file(run, videos, store, is_given_by_hand):
    (sidecar := videos / "b.info.json").write_text(json.dumps(info("old", 2, [0, 1])))
    run(video := videos / "b.mp4")
    if is_given_by_hand:
        clipgist.add_labels(store, sidecar)
    film(video, 2, seed=3)
    run(video)
    assert rows(store, "heatmaps", "name") == []
    clipgist.add_labels(store, sidecar)
    assert rows(store, "heatmaps", "name") == [("old",)]
    film(video, 2, seed=4)
    sidecar.write_text(json.dumps(info("new", 2, [1, 0])))
    run(video)
    assert rows(store, "heatmaps", "name") == [("new",)]


def test_a_download_that_is_completed_keeps_its_labels(run, videos, store, tmp_path):
    whole = (videos / "a.mp4").read_bytes()
    (videos / "a.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    (videos / "b.mp4").write_text("<html>")
    run()
    (tmp_path / "scores.csv").write_text("video_id,score\na,0.5\nb,0.7\n")
    clipgist.add_labels(store, tmp_path / "scores.csv")
    (videos / "a.mp4").write_bytes(whole)
    film(videos / "b.mp4", 2, seed=2)
    assert run() == ["a0", "a1", "b0"]
    assert rows(store, "labels", "video_id", "score") == [("a", 0.5), ("a", 0.5), ("b", 0.7)]


def test_imported_vectors_follow_swapped_files_through_failed_runs(filled, run, videos, store):
    (videos / "a.mp4").rename(videos / "spare")
    (videos / "b.mp4").rename(videos / "a.mp4")
    (videos / "spare").rename(videos / "b.mp4")
    for allowed in range(1, 4):
        with disk_full_after(4 * allowed - 1), suppress(ClipgistError):
            run()
    run()
    assert imported(store) == [("a@0.000", [2.0]), ("b@0.000", [0.0]), ("b@2.000", [1.0])]


def test_imported_vectors_follow_a_file_that_a_manifest_places_anew(filled, run, videos, store):
    (videos / "cuts.csv").write_text("path,video_id,start_s\na.mp4,tokyo,60\n")
    run(videos / "cuts.csv")
    columns = ("clip_id", "video_id", "start_s", "end_s")
    assert rows(store, "imported/mine", *columns) == rows(store, "clips", *columns)
    assert imported(store) == [("a@60.000", [0.0]), ("a@62.000", [1.0]), IMPORTED[2]]


def test_a_stored_file_that_cannot_be_read_keeps_its_rows(filled, videos, store, monkeypatch):
    os.utime(videos / "a.mp4", (1, 1))
    monkeypatch.setattr(content, "digest_of", lambda _: None)
    [problem] = clipgist.extract(videos, store, clip_seconds=2, stride_seconds=2).problems
    assert "could not be read to see whether it has changed" in problem.reason
    assert (imported(store), len(rows(store, "gist", "clip_id"))) == (IMPORTED, 3)


def test_a_blacklist_put_on_and_taken_off_loses_no_imported_vector(filled, run, store, tmp_path):
    (tmp_path / "bad.csv").write_text("video_id,start_s,end_s\na,0,1\n")
    run(blacklist=tmp_path / "bad.csv")
    assert rows(store, "clips", "clip_id") == [("a@2.000",), ("b@0.000",)]
    (tmp_path / "bad.csv").write_text("video_id,start_s,end_s\n")
    assert run(blacklist=tmp_path / "bad.csv") == ["a0"]
    assert imported(store) == IMPORTED


def test_the_last_blacklist_holds_for_later_files_but_not_for_namesakes(run, videos, tmp_path):
    (tmp_path / "bad.csv").write_text("video_id,start_s,end_s\na,0,1\nb.mp4,,\n")
    assert run(videos / "b.mp4", blacklist=tmp_path / "bad.csv") == []
    (videos / "day2").mkdir()
    film(videos / "day2/b.mp4", 2, seed=3)
    assert run() == ["a1", "b.mp40"]


def test_spans_past_a_videos_end_are_reported(run, tmp_path, capsys):
    (tmp_path / "bad.csv").write_text("video_id,start_s,end_s\na,120,180\na,1,5\nb,1,50\n")
    run(blacklist=tmp_path / "bad.csv")
    outside, reaching = [line for line in capsys.readouterr().err.splitlines() if "video's end" in line]
    assert "span of a from 120 s to 180 s lies past the video's end at 4.0 s" in outside
    assert "reads 0:02 as hours and minutes; if that was meant, write 2" in outside
    assert "span of b from 1 s to 50 s reaches past" in reaching


def test_remove_takes_out_all_of_a_video_and_nothing_else(filled, run, store):
    run(save_images=True)
    before = snapshot(store)
    with pytest.raises(UsageError, match=r"no video 'a\.mp4', so nothing was removed\. Did you mean a\?"):
        clipgist.remove(store, ["b", "a.mp4"])
    assert snapshot(store) == before
    result = invoke("remove", store, "a")
    assert "1 video with 2 clips: a" in result.stdout
    assert "2 vectors of mine" in result.stdout
    for table in ("videos", "clips", "gist", "imported/mine", "inputs.parquet", *LABEL_TABLES[1:]):
        assert labelled(store, table) == {"b"}
    assert (labelled(store, "heatmaps"), list(store.glob("images/a/*"))) == (set(), [])
    assert clipgist.remove(store, "b").imported == {"mine": 1}
    assert clipgist.open_store(store).imported() == []
    assert run() == ["a0", "a1", "b0"]


@pytest.mark.parametrize(
    ("features", "advice"), [("gist", "give --features gist,keywords"), ("auto", "There is no GPU here")]
)
def test_the_papers_preset_says_when_it_makes_no_keywords(run, capsys, monkeypatch, features, advice):
    monkeypatch.setattr("clipgist.encoders.networks.has_gpu", lambda: False)
    run(preset="paper", features=features)
    said = capsys.readouterr().err
    assert "This run makes no keywords" in said
    assert advice in said


def test_a_listed_file_that_cannot_be_opened_fails_for_its_true_cause(videos, store):
    (videos / "link.mp4").symlink_to("gone.mp4")
    (videos / "loop.mp4").symlink_to("loop.mp4")
    (videos / "list.csv").write_text("path\nlink.mp4\nloop.mp4\n../videos\n")
    link, loop, folder = clipgist.extract(videos / "list.csv", store).problems
    assert link.reason == "it is a link to gone.mp4, which is not there"
    assert "symbolic links" in loop.reason
    assert folder.reason.startswith("it is a folder")


@pytest.mark.usefixtures("filled")
def test_a_file_that_is_empty_for_a_while_loses_nothing(run, videos, store):
    footage = (videos / "a.mp4").read_bytes()
    (videos / "a.mp4").write_bytes(b"")
    [problem] = clipgist.extract(videos, store, clip_seconds=2, stride_seconds=2).problems
    assert "now empty" in problem.reason
    (videos / "a.mp4").write_bytes(footage)
    assert run() == []
    assert rows(store, "imported/mine", "clip_id", "features") == IMPORTED
    assert [table for table in LABEL_TABLES if "a" not in labelled(store, table)] == []
