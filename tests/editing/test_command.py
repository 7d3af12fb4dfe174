"""`clipgist highlights` and `clipgist.highlights`, with a real model."""

import json
import os
import shutil
import sys

import pytest

import clipgist
from clipgist import UsageError, VideoError, load_model, storage
from clipgist.editing import planning
from clipgist.editing.source import measure_frames
from tests.buckets import reaching, upload
from tests.editing.footage import film, number_of, numbered, shot, watch
from tests.stores import snapshot
from tools.gcs import gcs_server
from tools.processes import invoke

FILES = ["chapters.vtt", "highlights.json", "reel.mp4", "thumbnail.jpg", "timeline.edl", "timeline.otio"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return film(tmp_path_factory.mktemp("video") / "a.mp4", numbered([*shot(1, 50), *shot(2, 50)]))


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_scoring_measures_each_frame_so_that_planning_decodes_none(walk, model, monkeypatch):
    result = load_model(model).score(walk, frame_stats=True)
    expected = vars(measure_frames(str(walk)))
    assert {name: repr(value) for name, value in vars(result.frame_stats).items()} == {
        name: repr(value) for name, value in expected.items()
    }
    assert (result.frame_stats.cells == expected["cells"]).all()
    monkeypatch.delattr(planning, "measure_frames")
    assert planning.plan_highlights(result, planning.ReelSettings(seconds=8)).seconds == 8


def test_a_folder_gives_a_folder_for_each_video_and_a_bad_file_costs_only_itself(tmp_path, video, model):
    for name in ("one/a.mp4", "two/a.mp4"):
        (tmp_path / name).parent.mkdir()
        shutil.copy(video, tmp_path / name)
    (tmp_path / "bad.mp4").write_bytes(b"no video")
    out = tmp_path / "out"
    first = invoke("highlights", tmp_path, "--out", out, "--model", model, "--max-seconds", 5)
    assert (first.exit_code, "Error: bad.mp4: " in first.stderr) == (1, True)
    assert (
        first.stdout.count("a.mp4: 10.0 s in 2 segments")
        == first.stdout.count("the reel holds all of it")
        == 2
    )
    assert names_in(out / "one/a") == sorted([*FILES, "clips/01.mp4", "clips/02.mp4"])

    # The second run takes no reel for a video, and leaves none of the first run's clips but the one renamed.
    shutil.copy(out / "one/a/clips/02.mp4", out / "one/a/clips/mine.txt")
    result = clipgist.highlights(
        tmp_path, out, model=load_model(model), seconds=5, min_seconds=4, progress=False
    )
    assert ([reel.folder for reel in result], len(result.errors)) == ([f"{out}/one/a", f"{out}/two/a"], 1)
    assert names_in(out / "one/a") == sorted([*FILES, "clips/01.mp4", "clips/mine.txt"])
    row = result.to_pandas().iloc[0]
    assert list(map(number_of, watch(row["clip"])[1])) == list(range(row.start_frame, row.end_frame))
    assert len(repr(result) + repr(result[0])) < 900
    with pytest.raises(VideoError, match=r"bad\.mp4"):
        clipgist.highlights(tmp_path / "bad.mp4", out, model=model, progress=False)


def test_nothing_of_the_users_is_lost(tmp_path, video, model):
    command = ["highlights", video, "--out", tmp_path / "out", "--model", model]
    printed = json.loads(invoke(*command, "--json").stdout)
    folder = tmp_path / "out/a"
    assert printed["segments"] == json.loads((folder / "highlights.json").read_text())["segments"]
    for name in [*FILES, "clips/01.mp4", "clips/07.mp4"]:
        ours = (folder / name).read_bytes() if name != "clips/07.mp4" else b""
        (folder / name).write_bytes(
            ours.replace(b"Highlight 1", b"My title") if "vtt" in name else video.read_bytes()
        )
        before = snapshot(folder)
        refused = invoke(*command)
        assert (refused.exit_code, f"{name} is not" in refused.stderr, snapshot(folder)) == (2, True, before)
        (folder / name).write_bytes(ours)
    another = shutil.copy(video, tmp_path / "a.mov")
    assert "highlights of another video" in invoke("highlights", another, *command[2:]).stderr
    assert invoke("highlights", another, *command[2:], "--force").exit_code == 0
    inside = shutil.copy(video, tmp_path / "out/a/reel.mp4")
    assert "is an input of this command" in invoke(*command, inside, "--force").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Only there may a file's name be any bytes.")
def test_a_name_that_is_not_unicode_can_be_cut_again(tmp_path, model):
    video = film(tmp_path / "a.mp4", shot(1, 20)).rename(tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    for _ in range(2):
        run = invoke("highlights", video, "--out", tmp_path / "out", "--model", model)
        assert (run.exit_code, "caf\\xe9.mp4: 2.0 s in 1 segment" in run.stdout) == (0, True)


@pytest.mark.long
def test_from_a_bucket_to_a_bucket(video, model):
    with gcs_server() as env, reaching(env):
        upload("gs://bucket", video, "in/a b#.mp4")
        for _ in range(2):
            [reel] = clipgist.highlights("gs://bucket/in", "gs://bucket/out", model=model, progress=False)
        written = [entry.location for entry in storage.walk("gs://bucket/out")]
        assert written == sorted(f"gs://bucket/out/a b#/{name}" for name in reel.files)
        assert set(reel.files) > set(FILES)
        assert b'"gs://bucket/in/a%20b%23.mp4"' in storage.read(f"{reel.folder}/timeline.otio")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 0}, "--seconds: Input should be greater"),
        ({"seconds": float("nan")}, "--seconds"),
        ({"aspect": "tall"}, "--aspect: give a width and a height"),
        ({"aspect": "9:0"}, "--aspect: give a width and a height"),
        ({"min_seconds": 40}, "--min-seconds 40 is more than --seconds 30"),
        ({"min_seconds": 4, "max_seconds": 3}, "--min-seconds 4 is more than --max-seconds 3"),
        ({"query": "a goal"}, "does not take a query"),
    ],
)
def test_wrong_usage_makes_nothing(tmp_path, video, model, options, message):
    with pytest.raises(UsageError, match=message):
        clipgist.highlights(video, tmp_path, model=model, progress=False, **options)
    assert list(tmp_path.iterdir()) == []
