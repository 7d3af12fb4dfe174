import json
import re
from bisect import bisect
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist import UsageError
from clipgist.labels.files import read_labels
from clipgist.labels.heatmap import Heatmap, ordered_bins
from tests.conftest import REAL_DATA
from tools.synthetic import info

VALUES = [0.25, 1, 0, 0.5]
OLDER = [
    {
        "heatMarkerRenderer": {
            "timeRangeStartMillis": n * 2500,
            "markerDurationMillis": 2500,
            "heatMarkerIntensityScoreNormalized": v,
        }
    }
    for n, v in enumerate(VALUES)
]
NEWER = {
    "markerType": "MARKER_TYPE_HEATMAP",
    "markers": [
        {"startMillis": str(n * 2500), "durationMillis": "2500", "intensityScoreNormalized": v}
        for n, v in enumerate(VALUES)
    ],
}


def by_hand(bins, times):
    """Linear between bin centres, in exact fractions."""
    points = [((Fraction(b["start_time"]) + Fraction(b["end_time"])) / 2, Fraction(b["value"])) for b in bins]
    values = []
    for time in map(Fraction, times):
        passed = bisect(points, time, key=lambda point: point[0])
        (t0, v0), (t1, v1) = points[max(passed - 1, 0)], points[min(passed, len(points) - 1)]
        values.append(float(v0 if t0 == t1 else v0 + (v1 - v0) * (time - t0) / (t1 - t0)))
    return values


@pytest.fixture
def read(tmp_path):
    def read(content, name="abc.json"):
        data = (
            content
            if isinstance(content, bytes)
            else (content if isinstance(content, str) else json.dumps(content)).encode()
        )
        (tmp_path / name).write_bytes(data)
        return read_labels(str(tmp_path / name))

    return read


@given(st.lists(st.floats(0, 1), min_size=1, max_size=100), st.floats(1, 9000), st.floats(0, 0.999))
def test_a_label_lies_on_the_line_through_the_bin_centres(values, seconds, share):
    bins = info("a", seconds, values)["heatmap"]
    heatmap = Heatmap("a", "", *ordered_bins(tuple(b.values()) for b in reversed(bins)))
    assert heatmap.at([share * seconds]) == pytest.approx(by_hand(bins, [share * seconds]), abs=1e-9)


def test_a_gap_has_no_label_and_does_not_lean_on_what_lies_beyond_it(read):
    [heatmap] = read("video_id,start,end,value\na,10,20,1\na,20,30,3\na,30,60,\na,60,70,9\n", "t.csv")
    found = heatmap.at([5, 10, 20, 29, 45, 61, 71])
    np.testing.assert_array_equal(found, [np.nan, 1, 2, 3, np.nan, 9, np.nan])


@pytest.mark.parametrize(
    "content",
    [
        info("abc", 10, VALUES),
        json.dumps(info("abc", 10, VALUES)).encode("utf-16"),
        json.dumps(info("abc", 10, VALUES)).encode("utf-8-sig"),
        json.dumps({"id": "x", "heatmap": None}) + "\r\n" + json.dumps(info("abc", 10, VALUES)) + "\r\n",
        {"_type": "playlist", "entries": [None, info("abc", 10, VALUES)]},
        info("abc", 10, VALUES)["heatmap"],
        OLDER,
        {"playerOverlays": {"markersMap": [{"value": {"heatMarkers": OLDER}}]}},
        NEWER,
        {
            "mutations": [
                {"markersList": {"markerType": "MARKER_TYPE_TIMESTAMPS", "markers": [{}]}},
                {"markersList": NEWER},
            ]
        },
    ],
)
def test_every_json_form_gives_the_same_curve(read, content):
    [found] = read(content)
    assert (found.name, found.start_s, found.length, found.value) == (
        "abc",
        (0, 2.5, 5, 7.5),
        10,
        tuple(VALUES),
    )


@pytest.mark.parametrize(
    "text",
    [
        "video_id,start,end,value,views\na,0,41.5,0.5,1200\na,41.5,83,1,1200\n",
        "\ufeffReplays\r\n\r\nVIDEO ID;Start;End;Value;Views\r\n"
        "a;41,5;83;1,000;1.200\r\na;0;41,5;0,500;\r\n;;;;\r\n",
        'value,End time,Start time,video,view_count\n50%,0:41.5,0:00,a,"1,200"\n100%,1:23,0:41.5,a,\n',
    ],
)
def test_every_table_gives_the_same_curve(read, text):
    [found] = read(text, "t.csv")
    assert (found.start_s, found.end_s, found.value, found.views) == ((0, 41.5), (41.5, 83), (0.5, 1), 1200)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"heatmap": [', "is not valid JSON"),
        ("a.json", "[" * 100_000, "is not valid JSON"),
        ("a.json", "7", "neither a yt-dlp info file"),
        ("a.json", {"heatmap": [{"start_time": 0, "value": 1}]}, "has no 'end_time'"),
        ("a.json", info("a", 10, [0, float("nan")]), "not a finite number"),
        ("a.json", info("a", -10, [0, 1]), "must end after it starts"),
        ("a.csv", "video_id,start,end,value\na,5,5,1", "line 2: a value needs a start"),
        ("a.csv", "video_id,start,end,value\na,0,5,1\na,0,5,2", "given twice, with different values"),
        ("a.csv", "video_id,start,end\na,0,5", "needs a header row with video_id, start_s, end_s, value"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_the_cause(read, name, content, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read(content, name)


@pytest.mark.real_data
def test_every_real_curve_loads_and_labels_its_clips():
    paths = sorted((REAL_DATA / "heatmaps").rglob("*.json"))
    loaded = {path: read_labels(str(path)) for path in paths}
    assert [path.name for path in paths if not loaded[path]] == ["bwRHIkYqYJo.info.json"]
    for path, [heatmap] in ((path, found) for path, found in loaded.items() if found):
        text = path.read_text()
        if path.parent.name == "markers":
            values = list(map(float, re.findall(r'ScoreNormalized": ?([-\d.e]+)', text)))
            raw = info(
                path.name.split(".")[1],
                int(re.search(r'(?:markerD|"d)urationMillis": ?"?(\d+)', text)[1]) / 10,
                values,
            )
            assert f'"{heatmap.views:,} views"' in text
        else:
            raw = json.loads(text)
            assert (heatmap.title, heatmap.views) == (raw["title"], raw.get("view_count"))
        centres = range(5, int(raw["duration"]) - 4, 5)[:200]
        assert (heatmap.name, len(heatmap.value), heatmap.excess(raw["duration"])) == (raw["id"], 100, 0)
        assert heatmap.at(centres) == pytest.approx(by_hand(raw["heatmap"], centres))
