"""Picks which of a clip's frames are taken as single pictures."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from clipgist.video.spans import FOREVER, ClipGrid, Span, window_indices
from clipgist.video.stills import Shape

MOMENT_FRAMES = 15


class Sampling(NamedTuple):
    """Picks a fixed number of frames from each clip."""

    rule: Literal["ends", "centres", "moments"]
    """From the first frame to the last, the centres of equal parts, or 15 frames around each centre."""
    parts: int
    shape: Shape
    kept: int | None = None
    """Of `centres`, only those in the middle of this many equal segments."""

    @property
    def frame_count(self) -> int:
        """Return the number of frames that it picks."""
        return self.parts * MOMENT_FRAMES if self.rule == "moments" else self.kept or self.parts

    def frame_indices(self, frames: range, span: Span, pts_us: Sequence[int], grid: ClipGrid) -> list[int]:
        """Return the picks among a clip's `frames`, as indices into the video."""
        return [frames[pick] for pick in self.picks(len(frames))]

    def picks(self, frame_count: int) -> list[int]:
        """Return the picks among so many frames, counted from the clip's first."""
        if self.rule == "ends":
            return window_indices(frame_count, str(self.parts)) or list(range(frame_count))
        picks = centres(frame_count, self.parts)
        if self.rule == "moments":
            return [index for centre in picks for index in moment_frames(centre, frame_count)]
        return [picks[place] for place in centres(self.parts, self.kept or self.parts)]


class Steps(NamedTuple):
    """Picks a frame from the middle of each step of a video's time, so that overlapping clips share them."""

    length: int
    """In microseconds."""
    shape: Shape

    def within(self, span: Span) -> range:
        """Return the steps whose middles lie in a span. A video too short to reach one gets the first."""
        return range(*self.bounds(span.start, span.end))

    def bounds(self, start_us: Any, end_us: Any) -> tuple[Any, Any]:
        """Return the start and stop of `within`, for one span or for arrays of many."""
        first, stop = (-((self.length // 2 - time) // self.length) for time in (start_us, end_us))
        return first, stop + (stop == first)  # At least one step. np.maximum is slow on single numbers.

    def frame_indices(self, frames: range, span: Span, pts_us: Sequence[int], grid: ClipGrid) -> list[int]:
        """Return a frame for each step in the span: the one that a clip starting at its middle opens with."""
        middles = (step * self.length + self.length // 2 for step in self.within(span))
        return [min(grid.frames_in(pts_us, Span(middle, FOREVER)).start, frames[-1]) for middle in middles]

    def time_of(self, step: int, pts_us: int) -> int:
        """Return when a step's frame is on screen: its pts, unless it has been held since an earlier step."""
        return max(pts_us, step * self.length)


def centres(count: int, parts: int) -> list[int]:
    """Return the middle index of each of so many equal parts."""
    return [(2 * part + 1) * count // (2 * parts) for part in range(parts)]


def moment_frames(centre: int, frame_count: int) -> list[int]:
    """Return 15 frames around a centre, moved inward at the ends. A shorter video repeats some."""
    if frame_count < MOMENT_FRAMES:
        return centres(frame_count, MOMENT_FRAMES)
    first = int(np.clip(centre - MOMENT_FRAMES // 2, 0, frame_count - MOMENT_FRAMES))
    return list(range(first, first + MOMENT_FRAMES))
