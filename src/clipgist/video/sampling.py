"""Which of a clip's frames are taken as single pictures. Pure rules."""

from typing import Literal, NamedTuple

import numpy as np

from clipgist.video.spans import window_indices
from clipgist.video.stills import Shape

MOMENT_FRAMES = 15


class Sampling(NamedTuple):
    rule: Literal["ends", "centres", "moments"]
    """From the first frame to the last, the centres of equal parts, or 15 frames around each centre."""
    parts: int
    shape: Shape
    kept: int | None = None
    """Of `centres`, only those in the middle of this many equal segments."""

    def picks(self, frame_count: int) -> list[int]:
        if self.rule == "ends":
            return window_indices(frame_count, str(self.parts)) or list(range(frame_count))
        picks = centres(frame_count, self.parts)
        if self.rule == "moments":
            return [index for centre in picks for index in moment_frames(centre, frame_count)]
        return [picks[place] for place in centres(self.parts, self.kept or self.parts)]


def centres(count: int, parts: int) -> list[int]:
    """The middle one of each of so many equal parts."""
    return [(2 * part + 1) * count // (2 * parts) for part in range(parts)]


def moment_frames(centre: int, frame_count: int) -> list[int]:
    """Moved inward at a video's edges. A video of under 15 frames repeats some."""
    if frame_count < MOMENT_FRAMES:
        return centres(frame_count, MOMENT_FRAMES)
    first = int(np.clip(centre - MOMENT_FRAMES // 2, 0, frame_count - MOMENT_FRAMES))
    return list(range(first, first + MOMENT_FRAMES))
