"""Accumulates a weighted mean of frames, one frame at a time."""

from collections.abc import Sequence
from contextvars import Context

import numpy as np

from clipgist.video.colour import Image, converts_linearly, to_rgb
from clipgist.video.planes import Planes
from clipgist.video.shrink import resize, rows_seen, shrink
from clipgist.video.spans import SECOND
from clipgist.video.stills import Shape

# Matroska rounds times to a millisecond, so the frames of a constant rate differ by that much.
_ROUNDING = 1001
_JITTER = 0.1
# Frames that must be clipped or tone-mapped are summed only for as long as they look alike.
_NONLINEAR_RUN = SECOND // 3
# NumPy widens bytes through a buffer. At its usual 8,192 values, adding 1080p takes half as long again.
_WIDENED_AT_ONCE = 2048


class _Run:
    """Sums frames of one layout and weight as integers, which is the only work done for every frame."""

    def __init__(self, planes: Planes, weight: int, time: int, *, whole: bool) -> None:
        self.layout = planes.layout
        self.sums = [plane.astype(np.uint16) for plane in planes.arrays]
        self.weight = weight
        self.count = 1
        self._rows = [
            slice(None) if whole else rows_seen(self.layout.height, len(total)) for total in self.sums
        ]
        self._seen = [total[rows] for total, rows in zip(self.sums, self._rows, strict=True)]
        self._most_frames = 0xFFFF // ((1 << self.layout.bits) - 1)
        self._unit = weight
        self._tolerance = max(_ROUNDING, _JITTER * weight)
        self._linear = converts_linearly(planes)
        self._checked = time
        # NumPy keeps its buffer's size in a context variable, and entering a context costs next to nothing.
        self._context = Context()
        self._context.run(np.setbufsize, _WIDENED_AT_ONCE)

    def admits(self, planes: Planes, weight: int, time: int) -> bool:
        if time - self._checked >= _NONLINEAR_RUN:
            if not (self._linear and converts_linearly(planes)):
                return False
            self._checked = time
        return (
            planes.layout == self.layout
            and abs(weight - self._unit) <= self._tolerance
            and self.count < self._most_frames
        )

    def add(self, planes: Planes, weight: int) -> None:
        for total, plane, rows in zip(self._seen, planes.arrays, self._rows, strict=True):
            self._context.run(np.add, total, plane[rows], total)
        self.count += 1
        self.weight += weight


class RunningMean:
    """Averages `count` frames into RGB floats from 0 to 1.

    `small` is the encoder's 224 x 224 view. Unless `side` is 0, `whole` is the uncropped mean, with at most
    `side` pixels a side.
    """

    def __init__(self, count: int, *, side: int) -> None:
        self._remaining = count
        self._side = side
        self._run: _Run | None = None
        self.weight = 0
        self.small: Image | None = None
        self.whole: Image | None = None

    def add(self, planes: Planes, weight: int, time: int) -> None:
        """Add a frame that counts for `weight` and shows at `time`, both in microseconds."""
        if self._run and not self._run.admits(planes, weight, time):
            self._settle(self._run)
        if run := self._run:
            run.add(planes, weight)
        else:
            run = self._run = _Run(planes, weight, time, whole=bool(self._side))
        self._remaining -= 1
        if not self._remaining:
            self._settle(run)

    def _settle(self, run: _Run) -> None:
        """Convert a run to RGB and blend it into the mean."""
        self._run = None
        layout = run.layout
        turn = layout.display.orientation.apply
        sums = [total[:, :width] for total, width in zip(run.sums, layout.widths, strict=True)]
        small = turn(
            to_rgb(
                [shrink(total, layout.width, layout.height) / np.float32(run.count) for total in sums], layout
            )
        )
        self.small = blend([(self.small, self.weight), (small, run.weight)])
        if self._side:
            size = Shape(self._side).size(layout.width * layout.display.pixel_aspect, layout.height)
            whole = turn(
                to_rgb(
                    [resize(total.astype(np.float32) / np.float32(run.count), size) for total in sums],
                    layout,
                )
            )
            self.whole = blend([(self.whole, self.weight), (whole, run.weight)])
        self.weight += run.weight


def blend(parts: Sequence[tuple[Image | None, int]]) -> Image:
    """Return the weighted mean of the images that there are, at the size of the first."""
    images = [(image, weight) for image, weight in parts if image is not None]
    first = images[0][0]
    total = sum(weight for _, weight in images)
    mean = first * np.float32(images[0][1] / total)
    for image, weight in images[1:]:
        mean += resize(image, (first.shape[1], first.shape[0])) * np.float32(weight / total)
    return mean
