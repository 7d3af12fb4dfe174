"""Works out which rows of a user's vectors each clip takes: its own row, or those of the moments in it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clipgist.arrays import Floats, Indices
from clipgist.errors import UsageError
from clipgist.store.vector_files import GivenVectors
from clipgist.tables.reading import cell_text

_START_TOLERANCE_S = 0.05
# Times in single precision can fall this far short of a clip's edge.
_ROUNDING_S = 0.001


class Pairs(NamedTuple):
    """Holds, side by side, the index of a row and the index of a clip that takes it."""

    rows: Indices
    clips: Indices


class Timed:
    """Holds the times of rows that are keyed by `video_id`, and by `start_s` or `time_s`.

    Attributes:
        times: Each row's start or time, in seconds.
        ends: Each row's end, if the rows have one.
        by_video: The indices of each video's rows, in order of time.
        step: The usual time from one row to the next, or None if no video has two.
    """

    def __init__(self, given: GivenVectors) -> None:
        keys = given.keys
        self._column = "start_s" if "start_s" in keys else "time_s"
        if not keys.keys() >= {"video_id", self._column}:
            raise UsageError(
                f"{given.source} needs clip_id, or video_id and start_s, to say which clip a row is, "
                "or video_id and time_s for vectors at any step"
            )
        self._source = given.source
        self._ids = list(map(cell_text, keys["video_id"]))
        self.times = self._seconds(given, self._column)
        has_ends = self._column == "start_s" and None not in keys.get("end_s", [None])
        self.ends = self._seconds(given, "end_s") if has_ends else None
        rows = defaultdict(list)
        for row in np.argsort(self.times, kind="stable").tolist():
            rows[self._ids[row]].append(row)
        self.by_video = {video_id: np.array(indices, np.intp) for video_id, indices in rows.items()}
        steps = np.concatenate([[], *(np.diff(self.times[indices]) for indices in self.by_video.values())])
        self.step = float(np.median(steps[steps > 0])) if steps.any() else None

    def name(self, row: int) -> str:
        """Return what messages call a row."""
        return f"{self._ids[row]} at {self.times[row]:g} s"

    def duration(self, video_id: str) -> float:
        """Return the time at which a video's last row ends, or 0 if nothing tells."""
        rows = self.by_video[video_id]
        if self.ends is not None:
            return float(self.ends[rows].max())
        return float(self.times[rows[-1]] + self._step_of(rows))

    def are_clips(self, clip_settings: Mapping[str, float], *, has_footage: bool) -> bool:
        """Tell whether each row is one clip, and not a moment to pool.

        Beside footage, rows that are several strides apart are some of its clips.
        """
        if self._column == "time_s":
            return False
        if (
            self.ends is not None
            and abs((self.ends - self.times).max() - clip_settings["clip_seconds"]) < _START_TOLERANCE_S
        ):
            return True
        beyond_stride = (self.step or clip_settings["stride_seconds"]) - clip_settings["stride_seconds"]
        return beyond_stride > -_START_TOLERANCE_S and (has_footage or beyond_stride < _START_TOLERANCE_S)

    def starting(self, clips: pa.Table) -> Pairs:
        """Pair each row with the clip that starts when it does."""
        starts = clips["start_s"].to_numpy()
        pairs = []
        for own, rows in self._shared_videos(clips):
            nearest = own[
                np.searchsorted(starts[own], self.times[rows] - _START_TOLERANCE_S).clip(max=len(own) - 1)
            ]
            matched = np.abs(starts[nearest] - self.times[rows]) < _START_TOLERANCE_S
            pairs.append(Pairs(rows[matched], nearest[matched]))
        return _joined(pairs)

    def within(self, clips: pa.Table) -> Pairs:
        """Pair each clip with the rows that lie in it, or else with the nearest if it is within a step."""
        starts = clips["start_s"].to_numpy()
        ends = clips["end_s"].to_numpy()
        pairs = []
        for own, rows in self._shared_videos(clips):
            if len(repeated := rows[1:][np.diff(self.times[rows]) == 0]):
                raise UsageError(f"{self._source} has more than one row for {self.name(repeated[0])}")
            times = self.times[rows] if self.ends is None else (self.times[rows] + self.ends[rows]) / 2
            firsts = np.searchsorted(times, starts[own] - _ROUNDING_S)
            counts = np.searchsorted(times, ends[own] - _ROUNDING_S) - firsts
            centres = (starts[own] + ends[own]) / 2
            nearest = np.searchsorted((times[1:] + times[:-1]) / 2, centres)
            borrows = (counts == 0) & (np.abs(times[nearest] - centres) < self._step_of(rows))
            firsts[borrows] = nearest[borrows]
            counts[borrows] = 1
            taken = np.arange(counts.sum()) + np.repeat(firsts + counts - counts.cumsum(), counts)
            pairs.append(Pairs(rows[taken], np.repeat(own, counts)))
        return _joined(pairs)

    def _step_of(self, rows: Indices) -> float:
        return float(np.median(np.diff(self.times[rows]))) if len(rows) > 1 else self.step or 0

    def _shared_videos(self, clips: pa.Table) -> list[tuple[Indices, Indices]]:
        """Return the indices of the clips and of the rows of each video that has both."""
        own = defaultdict(list)
        for index, video_id in enumerate(clips["video_id"].to_pylist()):
            own[video_id].append(index)
        return [(np.array(own[name], np.intp), rows) for name, rows in self.by_video.items() if name in own]

    def _seconds(self, given: GivenVectors, column: str) -> Floats:
        for video_id, time in zip(self._ids, given.keys[column], strict=True):
            if not (isinstance(time, int | float) and 0 <= time < np.inf):
                raise UsageError(
                    f"{given.source}: {column} of {video_id} must be a number of seconds, not {time!r}"
                )
        return np.array(given.keys[column], float)


def by_clip_id(clip_ids: list[str], clips: pa.Table) -> Pairs:
    """Pair each row with the clip that it names."""
    by_id = {clip_id: index for index, clip_id in enumerate(clips["clip_id"].to_pylist())}
    indices = np.array([by_id.get(clip_id, -1) for clip_id in clip_ids], np.intp)
    return Pairs(np.flatnonzero(indices >= 0), indices[indices >= 0])


def _joined(pairs: list[Pairs]) -> Pairs:
    none = np.zeros(0, np.intp)
    return Pairs(*(np.concatenate([none, *(pair[side] for pair in pairs)]) for side in range(2)))
