"""Reads curves from a table whose rows each give a value for a stretch of a video or a position in it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels.errors import LayoutError
from clipgist.labels.heatmap import Bin, CurveType, Heatmap, TimeUnit, ordered_bins
from clipgist.labels.positions import ends_of
from clipgist.labels.raters import mean_of_raters
from clipgist.tables.cells import Row
from clipgist.tables.reading import END, START, Columns, find_columns


class TimeColumns(NamedTuple):
    """Names the columns that say when a row's value holds."""

    start: str
    end: str | None
    """None where `start` is a position."""
    unit: TimeUnit | None
    """The unit that the headings state. People put any unit under `start_s`, so that states none."""


# The first of these that a table has is used.
_TIMES = (
    TimeColumns("start_s", "end_s", None),
    TimeColumns("start_ms", "end_ms", "ms"),
    TimeColumns("start_percent", "end_percent", "percent"),
    TimeColumns("position_percent", None, "percent"),
    TimeColumns("position_ratio", None, "fraction"),
    TimeColumns("position_ms", None, "ms"),
    TimeColumns("position_s", None, "s"),
    TimeColumns("start_s", None, None),
    TimeColumns("start_ms", None, "ms"),
    TimeColumns("start_percent", None, "percent"),
    TimeColumns("position", None, None),
)
_POSITIONS = ("video_position", "position", "time", "elapsed", "offset")


def _positions_in(*units: str) -> tuple[str, ...]:
    return tuple(f"{word}_{unit}" for word in _POSITIONS for unit in units)


STARTS: Columns = {
    "start_s": START,
    "start_ms": ("start_time_ms", "start_millis"),
    "start_percent": ("start_pct",),
    "position_percent": (*_positions_in("percent", "pct"), "percent", "percentage", "pct"),
    "position_ratio": ("elapsedVideoTimeRatio", *_positions_in("ratio", "fraction"), "ratio", "fraction"),
    "position_ms": (*_positions_in("ms"), "ms", "millisecond", "milliseconds"),
    "position_s": (*_positions_in("s", "sec", "seconds"), "second", "seconds", "sec"),
    "position": (*_POSITIONS, "timestamp", "t"),
}
ENDS: Columns = {"end_s": END, "end_ms": ("end_time_ms", "end_millis"), "end_percent": ("end_pct",)}
VALUES: Columns = {
    "value": ("heat",),
    "retention": (
        *("absolute_audience_retention", "audience_retention", "retention_pct", "audienceWatchRatio"),
        *("number_of_times_each_moment_was_seen", "totalSegmentImpressions"),
    ),
    "rating": ("importance", "saliency", "relativeRetentionPerformance", "relative_audience_retention"),
    "views": ("view_count", "viewers", "plays"),
}
_CURVE_TYPES: dict[str, CurveType] = {"retention": "retention", "views": "retention", "rating": "rating"}
_OF_WHOLE_VIDEOS = ("score", "views")
"""These hold a curve only where they vary within a video."""

LAYOUTS: list[Columns] = [
    {start: STARTS[start], value: VALUES[value]} for value in VALUES for start in STARTS
]
OPTIONAL: dict[str, Sequence[str]] = {
    **ENDS,
    "title": (),
    "rater": (
        "rater_id",
        "annotator",
        "annotator_id",
        "worker",
        "worker_id",
        "user",
        "participant",
        "subject",
    ),
    "other_end": ("to", "stop", "until", "finish", "duration", "length"),
}


def curve_columns(
    rows: Sequence[Row], location: str, headings: Mapping[str, str]
) -> tuple[TimeColumns, str] | None:
    """Return the columns of a table's times and values, or None if its labels are of whole videos."""
    cells = rows[0].cells
    usable = [times for times in _TIMES if times.start in cells and (not times.end or times.end in cells)]
    if "position" in headings:
        usable = [times for times in usable if times.start == position_column(headings["position"])]
    if not usable:
        return None
    times = usable[0]
    present = [name for name in ("value", "retention", "rating", *_OF_WHOLE_VIDEOS) if name in cells]
    values = [name for name in present if name not in _OF_WHOLE_VIDEOS or _varies_within_a_video(rows, name)]
    if times.end and not values:
        advice = "Add value=HEADING to --columns" if headings else "Name it with --columns value=HEADING"
        raise LayoutError(
            f"{location} has a start and an end, but no column named value for the labels of those stretches",
            f"{advice}, or remove the times if the labels are of whole videos",
        )
    if times.end:
        return times, values[0]
    if (
        "rt" in cells
        or not present
        or ("score" in cells and not (values and _varies_within_a_video(rows, times.start)))
    ):
        return None
    if times.start.startswith("start") and cells.keys() & {*ENDS, "other_end"}:
        raise LayoutError(
            f"{location} has a start, but no column named end in the same unit",
            "Name it with --columns end=HEADING, or give --columns position=HEADING "
            "if each value lasts until the next",
        )
    return times, (values or present)[0]


def position_column(heading: str) -> str:
    """Return the column that a user's heading of positions fills, by any unit that it states."""
    stated = find_columns(
        "", [heading], {name: STARTS[name] for name in STARTS if name.startswith("position")}
    )
    return next(iter(stated), "position_percent" if "%" in heading else "position")


def curve_type_of(value: str, headings: Mapping[str, str]) -> CurveType | None:
    """Return the type of curve that the heading of the column `value` stands for, if it stands for any."""
    columns = find_columns("", [headings["value"]], VALUES) if "value" in headings else [value]
    return next((_CURVE_TYPES[name] for name in columns if name in _CURVE_TYPES), None)


def table_heatmaps(
    rows: Sequence[Row], location: str, times: TimeColumns, value: str, *, has_raters: bool
) -> list[Heatmap]:
    """Return one heatmap for each video. A row without a value is a gap in the curve, never a zero.

    With `has_raters`, rows for the same stretch are averaged. Otherwise they must agree.
    """
    # YouTube Studio puts a row of totals above some tables.
    rows = [row for row in rows if row.cells[times.start].lower() != "total"]
    by_video: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_video[row.text("video_id")].append(row)
    unit = _unit_of(rows, times)
    heatmaps = []
    for name, own in by_video.items():
        try:
            bins = _bins(own, times, value, has_raters=has_raters)
            if bins:
                heatmap = Heatmap(
                    name, storage.printable(location), *ordered_bins(bins), whole=False, unit=unit
                )
                heatmaps.append(_described(heatmap, own, times, value))
        except ValueError as error:
            raise UsageError(f"{location}, video {name!r}: {error}") from error
    if not heatmaps:
        lacking = (
            "row with a value" if times.end else "video with values; a curve needs at least two positions"
        )
        raise UsageError(f"{location} has no {lacking}")
    return heatmaps


def _varies_within_a_video(rows: Sequence[Row], column: str) -> bool:
    filled = {(row.cells["video_id"], row.cells[column]) for row in rows if row.has(column)}
    return len(filled) > len(dict(filled))


def _unit_of(rows: Sequence[Row], times: TimeColumns) -> TimeUnit | None:
    """Return the unit that the cells show, as 50% and 1:30 do, or else the one that the headings state."""
    texts = [row.cells[times.end or times.start] for row in rows]
    if any(text.endswith("%") for text in texts):
        return "percent"
    if times.unit == "percent" and _look_like_fractions(rows, times.end or times.start):
        return None
    return "s" if any(":" in text for text in texts) else times.unit


def _look_like_fractions(rows: Sequence[Row], column: str) -> bool:
    """Tell whether many times end at about 1, as a spreadsheet's percentages do once they lose their sign."""
    times = {_time(row, column) or 0 for row in rows}
    return len(times) > 2 and 0.99 <= max(times) <= 1


def _bins(rows: Sequence[Row], times: TimeColumns, value: str, *, has_raters: bool) -> list[Bin]:
    """Return the bins of one video's rows, in the table's own unit."""
    starts = [_time(row, times.start) for row in rows]
    numbers = [_value(row, value) for row in rows]
    if all(number is None for number in numbers):
        return []
    if times.end:
        ends = [_time(row, times.end) for row in rows]
    elif len(positions := {start for start in starts if start is not None}) < 2:
        return []
    else:
        following = ends_of(positions)
        ends = [None if start is None else following[start] for start in starts]
    bins = []
    first_values: dict[tuple[float, float], float] = {}
    for row, start, end, number in zip(rows, starts, ends, numbers, strict=True):
        if number is None:
            continue
        if start is None or end is None or end <= start:
            needed = "a start, and an end that comes after it" if times.end else "a position"
            raise row.error(f"a value needs {needed}")
        if first_values.setdefault((start, end), number) != number and not has_raters:
            raise row.error(
                "this time is given twice, with different values. Keep one curve for each video, or, if "
                "the rows are several people's ratings, give --curve-type rating to have them averaged"
            )
        bins.append((start, end, number))
    return mean_of_raters(bins) if has_raters else bins


def _described(heatmap: Heatmap, rows: Sequence[Row], times: TimeColumns, value: str) -> Heatmap:
    """Return a curve with the title, view count, manner of naming and range of positions of its rows."""
    counts: set[int] = set()
    # Beside positions or another measure, a column of views is likelier the audience of each moment.
    for row in rows if value == "value" and times.end else ():
        if (count := row.count("views")) is not None and row.has(value):
            counts.add(count)
        if len(counts) > 1:
            raise row.error(f"video {heatmap.name!r} has both {min(counts)} and {max(counts)} views")
    positions = [] if times.end else [time for row in rows if (time := _time(row, times.start)) is not None]
    return replace(
        heatmap,
        title=next((row.cells["title"] for row in reversed(rows) if row.cells.get("title")), None),
        views=next(iter(counts), None),
        by_file=rows[-1].cells.get("file") == heatmap.name,
        positions=(min(positions), max(positions)) if positions else None,
    )


def _value(row: Row, column: str) -> float | None:
    """Return a row's value. Among views, 1,234 is a count unless the table uses that mark for decimals."""
    grouped = re.fullmatch(r"[1-9]\d{0,2}([,.])\d{3}", row.cells[column])
    is_count = column == "views" and grouped and grouped[1] not in row.marks
    return row.count(column) if is_count else row.number(column)


def _time(row: Row, column: str) -> float | None:
    """Return a start, end or position in the table's own unit."""
    if row.cells[column].endswith("%"):
        return round(100 * (row.number(column) or 0), 9)
    return row.seconds(column)
