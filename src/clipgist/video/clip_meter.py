"""Makes a clip's flags and fingerprint from the thumbnails of some or all of its frames."""

from collections.abc import Sequence

import numpy as np

from clipgist.arrays import Indices
from clipgist.video.display import Orientation
from clipgist.video.fingerprint import FingerprintMeter
from clipgist.video.flags import FlagMeter, Flags, Thumbnail, brightness
from clipgist.video.spans import ClipGrid, Span

_BATCH = 256


def frame_weights(grid: ClipGrid, pts_us: Sequence[int], span: Span, measured: Indices) -> Indices:
    """Return the microseconds for which each measured frame counts. Its neighbours share one that is not."""
    frames = grid.frames_in(pts_us, span)
    weights = np.diff(pts_us[frames.start : frames.stop + 1])
    for index in (frames[0], frames[-1]):
        weights[index - frames.start] = grid.weight(pts_us[index], pts_us[index + 1], span)
    ends = weights.cumsum()
    places = measured - frames.start
    bounds = (ends[places[:-1]] + ends[places[1:] - 1]) // 2
    return np.asarray(np.diff(bounds, prepend=0, append=ends[-1]))


class ClipMeter:
    """Takes a clip's thumbnails as they arrive, and holds at most a batch of them.

    Args:
        measured: The indices of the frames that it is to be given, in order.
        weights: The microseconds for which each of those counts.
        steps: Over how many frames each of them came to differ from the one before.
        orientation: How to turn a fingerprint upright, or None to make no fingerprint.
    """

    def __init__(
        self, measured: Indices, weights: Indices, steps: Indices, orientation: Orientation | None
    ) -> None:
        self._measured = measured
        self._weights = weights
        self._steps = steps
        self._flags = FlagMeter()
        self._fingerprint = None if orientation is None else FingerprintMeter(orientation)
        self._thumbnails: list[Thumbnail] = []
        self._count = 0
        self.awaited: int = measured.item(0)
        """The index of the frame that it needs next, or -1 once it has had them all."""

    def add(self, image: Thumbnail) -> None:
        """Take the thumbnail of the `awaited` frame."""
        self._thumbnails.append(image)
        self._count += 1
        is_last = self._count == len(self._measured)
        self.awaited = -1 if is_last else self._measured.item(self._count)
        if is_last or len(self._thumbnails) == _BATCH:
            batch = slice(self._count - len(self._thumbnails), self._count)
            frames = brightness(self._thumbnails)
            self._flags.add(frames, self._weights[batch], self._steps[batch])
            if self._fingerprint:
                self._fingerprint.add(frames, self._weights[batch])
            self._thumbnails.clear()

    def finish(self) -> tuple[Flags, bytes | None]:
        """Return the flags and the fingerprint, after the last frame has been added."""
        return self._flags.finish(), self._fingerprint.finish() if self._fingerprint else None
