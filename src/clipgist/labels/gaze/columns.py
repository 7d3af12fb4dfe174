"""What a fixation table's columns may be called, and what one row of them says."""

import math
import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple

from clipgist.errors import UsageError
from clipgist.labels.gaze.names import tidy
from clipgist.settings.gaze import CONDITION, GazeSettings
from clipgist.tables.cells import Row
from clipgist.tables.reading import HeaderError, read_rows

Clock = Literal["frames", "seconds"]

_REQUIRED = {
    "video": (
        *("video_clip", "video_name", "video_id", "video_file", "VIDEO_NAME_START", "image", "image_name"),
        *("image_file", "stimulus", "movie", "clip", "file", "filename"),
    ),
    "viewer": (
        "RECORDING_SESSION_LABEL",
        "subject",
        "subject_id",
        "participant",
        "participant_id",
        "observer",
    ),
    "x": ("CURRENT_FIX_X", "fix_x", "fixation_x", "gaze_x", "x_px"),
    "y": ("CURRENT_FIX_Y", "fix_y", "fixation_y", "gaze_y", "y_px"),
}
# CURRENT_FIX_START is not among these, since it counts from the trial's start and not the video's.
_OPTIONAL = {
    "start_frame": ("VIDEO_FRAME_INDEX_START", "frame_start", "first_frame", "frame", "frame_index"),
    "end_frame": ("VIDEO_FRAME_INDEX_END", "frame_end", "last_frame"),
    "start": ("start_time", "onset", "time", "t", "timestamp"),
    "start_s": ("start_seconds", "start_time_s", "onset_s", "time_s"),
    "start_ms": ("start_time_ms", "onset_ms", "time_ms"),
    "end": ("end_time", "offset"),
    "end_s": ("end_seconds", "end_time_s", "offset_s"),
    "end_ms": ("end_time_ms", "offset_ms"),
    "duration": (),
    "duration_s": (),
    "duration_ms": ("CURRENT_FIX_DURATION",),
    "eye": ("EYE_USED",),
    "trial": ("TRIAL_INDEX", "trial_number"),
    "repeat": (),
    "VIDEO_NAME_START": (),
    "VIDEO_NAME_END": (),
    "CURRENT_FIX_X": (),
}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class When(NamedTuple):
    """On the video's clock. An end that is not known is infinite, and with neither known both are NaN."""

    clock: Clock | None
    start: float
    end: float


class Layout:
    """Reads rows by role, whatever the lab calls its columns."""

    def __init__(self, settings: GazeSettings) -> None:
        self._settings, named = settings, settings.headings
        # A column that the user names gets a key that no other heading answers to.
        self._keys = {role: f"{role}={heading}" for role, heading in named.items()}
        self._required = {role: spelt for role, spelt in _REQUIRED.items() if role not in named}
        self._required |= {self._keys[role]: (heading,) for role, heading in named.items()}
        replaced = {role + unit for role in named for unit in ("", "_s", "_ms")}
        replaced |= {"start_frame", "end_frame"} if "start" in named else set()
        self._conditions = [found.groups() for text in settings.where if (found := CONDITION.fullmatch(text))]
        self._optional = {role: spelt for role, spelt in _OPTIONAL.items() if role not in replaced}
        self._optional |= {f"where {column}": (column,) for column, _, _ in self._conditions}

    def rows(self, location: str) -> Iterator[Row]:
        try:
            yield from read_rows(location, required=self._required, optional=self._optional)
        except HeaderError as error:
            lacking = [name.partition("=")[0] for name in error.lacking]
            hint = ",".join(f"{role}=HEADING" for role in lacking)
            raise HeaderError(f"{error}. Name your own with --columns {hint}", lacking) from error

    def key(self, role: str) -> str:
        return self._keys.get(role, role)

    def text(self, row: Row, role: str) -> str:
        """Empty where it is missing. Only Data Viewer's dot marks that, as NA may be a viewer's initials."""
        text = row.cells.get(self.key(role), "")
        return "" if text == "." else tidy(text)

    def video(self, row: Row) -> str:
        """A fixation that began before the video names it only at its end."""
        return self.text(row, "video") or self.text(row, "VIDEO_NAME_END")

    def when(self, row: Row) -> When:
        clock: Clock
        if (first := self.key("start_frame")) in row.cells:
            clock, start = "frames", row.number(first)
            end = row.number(last) if (last := self.key("end_frame")) in row.cells else start
            began_on, ended_on = self.text(row, "VIDEO_NAME_START"), self.text(row, "VIDEO_NAME_END")
            if began_on and ended_on and began_on != ended_on:
                end = None  # It is a frame of the next video.
        elif self._time_key(row, "start"):
            clock, start = "seconds", self._seconds(row, "start")
            if self._time_key(row, "end"):
                end = self._seconds(row, "end")
            else:
                end = None if start is None else start + (self._seconds(row, "duration") or 0)
        else:
            return When(None, math.nan, math.nan)
        if start is None and end is None:
            return When(clock, math.nan, math.nan)
        return When(clock, -math.inf if start is None else start, math.inf if end is None else end)

    def objection(self, row: Row) -> str | None:
        """The filter that a row fails, if any."""
        for column, test, wanted in self._conditions:
            if (key := f"where {column}") not in row.cells and (key := self.key(column)) not in row.cells:
                raise row.error(f"--where names the column {column!r}, which this table does not have")
            if not _holds(row, key, test, wanted):
                return f"not {column}{test}{wanted}"
        if (eye := self._settings.eye) != "both":
            if self.key("eye") not in row.cells:
                raise row.error("--eye needs a column EYE_USED; name your own with --columns eye=HEADING")
            if self.text(row, "eye").lower() not in (eye, eye[0]):
                return f"not the {eye} eye"
        return None

    def viewing(self, row: Row) -> tuple[float, float]:
        """The row's trial and its count of repeats. What the table has no column for is 0."""
        keys = self.key("trial"), self.key("repeat")
        if not row.cells.keys() & keys:
            raise row.error(
                "--first-viewings needs a column TRIAL_INDEX or repeat; "
                "name your own with --columns trial=HEADING"
            )
        trial, repeat = (_ordinal(row, key) if key in row.cells else 0 for key in keys)
        return trial, repeat

    def _time_key(self, row: Row, role: str) -> str | None:
        return next((key for key in (f"{role}_s", f"{role}_ms", self.key(role)) if key in row.cells), None)

    def _seconds(self, row: Row, role: str) -> float | None:
        if (key := self._time_key(row, role)) is None:
            return None
        if ":" in row.cells[key]:
            return row.seconds(key)
        in_ms = key.endswith("_ms") or (self._settings.time_unit == "ms" and not key.endswith("_s"))
        number = row.number(key)
        return number / 1000 if number and in_ms else number


def _ordinal(row: Row, key: str) -> float:
    number = {"false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0}.get(row.cells[key].lower())
    number = row.number(key) if number is None else number
    return math.inf if number is None else number


def _holds(row: Row, key: str, test: str, wanted: str) -> bool:
    if test in _ORDER:
        return (number := row.number(key)) is not None and _ORDER[test](number, float(wanted))
    return any(_equals(row, key, value.strip()) for value in wanted.split(",")) != (test == "!=")


def _equals(row: Row, key: str, value: str) -> bool:
    if row.cells[key].casefold() == value.casefold():
        return True
    try:
        return float(value) == row.number(key)
    except (ValueError, UsageError):
        return False
