"""Exports and ratings, as their services write them: each value reaches its own moment and video."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist import add_labels, import_vectors, open_store
from clipgist.labels.raters import mean_of_raters
from tests.labels import exports
from tests.labels.exports import STUDIO_HEADER, lines
from tests.stores import rows
from tools.processes import invoke
from tools.synthetic import info, write_store

SECONDS = {"talk": 200, "short": 20, "long": 3000}


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    videos = pd.DataFrame({"video_id": list(SECONDS), "start_s": 0, "end_s": SECONDS.values(), "x": 1})
    import_vectors(
        store := tmp_path_factory.mktemp("s") / "store", videos, name="x", clip_seconds=2, stride_seconds=2
    )
    return store


@pytest.fixture
def store(tmp_path, blank):
    return shutil.copytree(blank, tmp_path / "store")


@pytest.fixture
def run(tmp_path, store):
    def run(name, content, *options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return invoke("labels", store, tmp_path / name, *options)

    return run


def curve_of(store):
    [curve] = open_store(store).table("heatmaps").to_pylist()
    return curve["video_id"], list(zip(curve["bin_start_s"], curve["bin_end_s"], curve["value"], strict=True))


@pytest.mark.parametrize("export", exports.RETENTION + exports.RATINGS)
@pytest.mark.parametrize("name", ["talk", "long"])
def test_each_export_puts_a_ramp_on_its_videos_clock(tmp_path, store, export, name):
    (folder := tmp_path / "exports").mkdir()
    (folder / "notes.csv").write_text("video_id,start_s,end_s,score\nshort,0,2,1\nshort,2,4,2")
    export(folder, name, lambda times: 4000 - times, SECONDS[name])
    summary = add_labels(store, folder)
    assert (summary.errors, summary.unmatched, summary.mismatched) == ([], [], [])
    assert summary.curve_types == {"retention" if export in exports.RETENTION else "rating": 1}
    labels = open_store(store).labels().to_pandas()
    assert (set(labels.video_id), len(labels)) == ({name}, SECONDS[name] // 2)
    inner = labels[10:-10]
    per_unit = inner.heat / (4000 - inner.start_s - 1)
    assert per_unit.tolist() == pytest.approx([per_unit.round(1).median()] * len(inner), rel=1e-4)


QUARTERS = [(0, 5, 9), (5, 10, 7), (10, 15, 6), (15, 20, 2)]
ROWS = [(0, 9), (25, 7), (50, 6), (75, 2)]


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("short.csv", lines("Video position (%),Absolute audience retention (%)", ROWS), [], QUARTERS),
        ("x.csv", lines("Position (%),retention", [("Total", 5), *ROWS]), ["--video", "short"], QUARTERS),
        ("short_retention.csv", lines("ratio,value", [(p / 100 + 0.25, v) for p, v in ROWS]), [], QUARTERS),
        ("Short!.csv", lines("time,viewers", [(f"0:{p // 5:02d}", v) for p, v in ROWS]), [], QUARTERS),
        ("t.csv", lines("video,position,score", [("short", p / 5, v) for p, v in ROWS]), [], QUARTERS),
        ("short.csv", lines("second,views", [(p / 5 + 5, v) for p, v in ROWS]), [], QUARTERS),
        ("short.csv", lines("time_ms,plays", [(p * 200, v) for p, v in ROWS]), [], QUARTERS),
        ("short.csv", lines("position,views", ROWS), ["--time-unit", "percent"], QUARTERS),
        (
            "short.csv",
            lines("Videoposition (%),Bindung", ROWS),
            ["--columns", "position=Videoposition (%),value=Bindung"],
            QUARTERS,
        ),
        (
            "short.csv",
            "Video position (%);Absolute audience retention (%)\r\n"
            "0 %;99,5 %\r\n50 %;40,25 %\r\n100 %;10 %\r\n",
            [],
            [(0, 5, 0.995), (5, 15, 0.4025), (15, 20, 0.1)],
        ),
        (
            "short.csv",
            'second,views\n0,"1,200"\n2,990\n4,\n6,7\n8,6\n10,5\n18,4',
            [],
            [(0, 2, 1200), (2, 4, 990), (6, 8, 7), (8, 10, 6), (10, 12, 5), (18, 20, 4)],
        ),
        ("short.csv", lines("percent,retention", [(0, ""), *ROWS[1:]]), [], QUARTERS[1:]),
        (
            "t.csv",
            lines("video,second,views", [("talk", 0, 1), *(("short", p / 5, v) for p, v in ROWS)]),
            [],
            QUARTERS,
        ),
        ("x.json", {"data": {"video_id": "short", "value": [9, 7, 6, 2]}}, [], QUARTERS),
        (
            "x.json",
            {"total_views": 9, "asset_id": "A", "heatmap": [9, 7, 6, 2]},
            ["--video", "short"],
            QUARTERS,
        ),
        (
            "t.csv",
            "video,annotator,start,end,rating\nshort,a,0,20,1\nshort,b,5,20,4",
            [],
            [(0, 5, 1), (5, 20, 2.5)],
        ),
        ("short.csv", "start,end,value\n0,20,1\n0,20,2", ["--curve-type", "rating"], [(0, 20, 1.5)]),
        (
            "a.tsv",
            "short\tVT\t1,2,3,4\r\nshort\tVT\t1,4,4,1\r\n",
            [],
            [(0, 5, 1), (5, 10, 3), (10, 15, 3.5), (15, 20, 2.5)],
        ),
    ],
)
def test_each_spelling_gives_its_bins(run, store, name, content, options, expected):
    result = run(name, content, *options)
    assert result.exit_code == 0, result.output
    video_id, bins = curve_of(store)
    assert video_id == "short"
    np.testing.assert_allclose(bins, expected)


def test_qvhighlights_unlisted_clips_are_zero_and_a_clip_has_its_best_query(run, store):
    queries = [
        {
            "qid": 1,
            "vid": "short",
            "duration": 20,
            "relevant_clip_ids": [1, 2],
            "saliency_scores": [[4, 1, 1], [4, 4, 1]],
        },
        {
            "qid": 2,
            "vid": "short",
            "duration": 20,
            "relevant_clip_ids": [2, 9],
            "saliency_scores": [[1, 1, 1], [0, 1, 2]],
        },
    ]
    assert run("highlight_val_release.jsonl", "\n".join(map(json.dumps, queries))).exit_code == 0
    assert open_store(store).labels()["heat"].to_pylist() == [0, 2, 3, 0, 0, 0, 0, 0, 0, 1]
    assert rows(store, "splits", "video_id", "split") == [("short", "val")]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 9), st.integers(1, 5)), min_size=1, max_size=30))
def test_a_moment_has_the_mean_of_those_who_rated_it(ratings):
    bins = mean_of_raters([(start, start + length, value) for start, length, value in ratings])
    for time in np.arange(30) + 0.5:
        values = [value for start, length, value in ratings if start < time < start + length]
        assert [v for start, end, v in bins if start < time < end] == ([np.mean(values)] if values else [])


def test_a_table_of_whole_videos_is_not_taken_for_a_curve(run, store):
    assert run("t.csv", "file,score,views,time\ntalk,1,50,12\nshort,2,70,30").exit_code == 0
    assert rows(store, "scores", "video_id", "score") == [("short", 2), ("talk", 1)]


def test_an_export_finds_its_video_by_title(tmp_path):
    titles = {"aaa": "What's new: 1/12?", "Cats & dogs [bbb]": "x", "ccc": "Twins", "ddd": "twins!"}
    store = write_store(
        tmp_path / "s", [info(name, 20, [0], title=title) for name, title in titles.items()], signal=0
    )
    (folder := tmp_path / "exports").mkdir()
    for title in ("What_s new_ 1_12_", "Cats & Dogs", "Twins", "What_s new_ 11_2"):
        exports.studio_zip(folder, title, lambda times: 1 - times / 50, 20)
    first, second = add_labels(store, folder).errors
    assert "Twins (1).zip/All.csv could be of any of the videos ccc, ddd" in first
    assert "11_2 (1).zip/All.csv has no column of videos, and is not named after a video" in second
    assert [
        video for kind, video in rows(store, "heatmaps", "curve_type", "video_id") if kind == "retention"
    ] == [
        "Cats & dogs [bbb]",
        "aaa",
    ]


def test_retention_is_not_squeezed_into_a_downloaded_section(tmp_path):
    store = write_store(tmp_path / "s", [info("a", 20, [0], section_start=60, section_end=80)], signal=0)
    exports.studio_file(tmp_path, "a", lambda times: 1 - times / 500, 300)
    assert "the store has only a section" in add_labels(store, tmp_path / "a.csv").errors[0]


def test_a_bad_table_of_all_viewers_is_not_passed_over_for_another(tmp_path, store):
    with zipfile.ZipFile(tmp_path / "talk.zip", "w") as archive:
        archive.writestr("All.csv", lines(STUDIO_HEADER, [(0, 100, 0), (1, "high", 0)]))
        archive.writestr("Organic.csv", lines(STUDIO_HEADER, [(0, 100, 0), (1, 90, 0)]))
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("Totals.csv", "Date,Views\n2026-01-01,5")
    summary = add_labels(store, [tmp_path / "talk.zip", tmp_path / "other.zip"])
    assert "talk.zip/All.csv, line 3: retention 'high' is not a number" in summary.errors[0]
    assert "other.zip is a zip archive with no JSON file or table of curves" in summary.errors[1]
    assert summary.clips == 0


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("talk.csv", lines("position,views", [(n, 9) for n in range(101)]), "give --time-unit percent"),
        ("talk.csv", lines("time,views", [(n / 10, 9) for n in range(10)]), "give --time-unit fraction"),
        ("talk.csv", lines("time,views", [(n, 9) for n in range(40)]), "their unit is not known"),
        (
            "talk.csv",
            lines(STUDIO_HEADER, [(n / 100, 9, 0) for n in range(100)]),
            "give --time-unit fraction",
        ),
        ("answer.json", {"engagement_data": [9] * 200}, "give --video ID"),
        ("talk.csv", "second,views\n0,9", "needs at least two positions"),
        ("talk.csv", "start,stop,value\n0,5,1\n9,12,2", "--columns end=HEADING"),
        ("talk.csv", "second,who,views\n0,new,9\n0,old,8\n1,new,7", "line 3: this time is given twice"),
        ("nobody.csv", lines(STUDIO_HEADER, [(0, 1, 1), (1, 1, 1)]), "give --video ID"),
        ("talk.json", {"columnHeaders": [{"name": "elapsedVideoTimeRatio"}]}, "has no rows"),
        ("talk.json", {"columnHeaders": [{"name": "day"}], "rows": [[1, 2]]}, "a value for each of its"),
        ("talk.json", {"engagement": 0, "engagement_data": []}, "engagement_data is empty"),
        ("talk.json", {"engagement_data": [1, "many"]}, "is not a list of numbers"),
        ("talk.json", {"engagement_data": [9] * 50}, "no heatmap there fits"),
        ("talk.json", {"data": {"hotspots": [{"start_ms": 0}]}}, "Mux's hotspots"),
        ("q.jsonl", {"qid": 1, "vid": "talk", "duration": 200}, "has no saliency_scores"),
        (
            "q.jsonl",
            {"vid": "talk", "duration": 4, "relevant_clip_ids": [7], "saliency_scores": [[1]]},
            "outside",
        ),
        ("a.tsv", "talk\tVT\t1,2,3\ntalk\t1,2,3", "line 2 is not a video's id"),
        ("talk.zip", "PK", "cannot be unpacked"),
    ],
)
def test_an_export_that_cannot_be_used_is_named_with_the_cause(run, store, name, content, says):
    result = run(name, content)
    assert result.exit_code == 1
    assert says in " ".join(result.stderr.split())
    assert name in "".join(result.stderr.split())
    assert open_store(store).labels().num_rows == 0
