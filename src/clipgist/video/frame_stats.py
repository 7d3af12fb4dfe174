"""Measures every frame of a video during a pass, so that editing need not decode the whole video again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.video.fingerprint import CELLS, cell_means
from clipgist.video.flags import (
    CUT_NEIGHBOURS,
    Thumbnail,
    are_cuts,
    are_dark,
    are_flat,
    brightness,
    mean_changes,
)
from clipgist.video.planes import Layout, Plane, Planes
from clipgist.video.reader import VideoDecoder
from clipgist.video.timeline import Timeline

MAX_MEASURED_FRAMES = 5_000_000
"""The statistics take about 50 bytes a frame. This many frames are 23 hours at 60 a second."""

# Motion changes coarse cells less than it does samples, so they show the cuts within an action scene.
_COARSE_CUT_CHANGE = 0.05
_COARSE_CUT_RATIO = 1.6
_NEARLY_SQUARE = 0.01
_BATCH = 256


@dataclass(frozen=True, eq=False, repr=False)
class FrameStats:
    """Holds what editing needs to know of a video: its frames' times, its cuts and its unusable frames."""

    pts_us: NDArray[np.int64]
    """Frame `i` is on screen from `pts_us[i]` to `pts_us[i + 1]`, in microseconds."""
    cuts: Indices
    """The first frame of each shot but the first."""
    is_intact: Mask
    """Whether each frame was decoded, and is not damaged."""
    is_blank: Mask
    """Whether each frame is nearly black or nearly flat."""
    cells: NDArray[np.uint8]
    """Each frame's brightness on a fingerprint's grid, as (frames, CELLS)."""
    size: tuple[float, float]
    """The (width, height) in pixels as a player shows the first frame."""
    header_rate: float
    """The frames a second that the file claims."""
    timecode: str | None
    """The first frame's SMPTE timecode, if the file has one."""


class FrameMeter:
    """Makes a video's `FrameStats` from its frames as they come, holding at most a batch of thumbnails."""

    def __init__(self, video: VideoDecoder, timeline: Timeline) -> None:
        count = len(timeline.pts_us) - 1
        self._timeline = timeline
        self._header_rate = video.metadata.frame_rate
        self._timecode = video.timecode
        self._size: tuple[float, float] | None = None
        self._indices: list[int] = []
        self._thumbnails: list[Thumbnail] = []
        self._chroma: list[list[Plane]] = []
        self._is_measured = np.zeros(count, bool)
        self._is_blank = np.zeros(count, bool)
        self._cells = np.zeros((count, CELLS), np.uint8)
        self._fine_changes = np.zeros(count, np.float32)
        self._coarse_changes = np.zeros(count, np.float32)

    def add(self, index: int, planes: Planes, image: Thumbnail) -> None:
        """Take a frame, with its index in the timeline and its thumbnail."""
        self._size = self._size or _size_of(planes.layout)
        self._indices.append(index)
        self._thumbnails.append(image)
        is_grey = len(planes.arrays) == 1
        self._chroma.append([0 * image.samples if is_grey else planes.sample(plane) for plane in (1, 2)])
        if len(self._indices) == _BATCH:
            self._measure()

    def finish(self) -> FrameStats | None:
        """Return the statistics after the last frame has been added, or None if there was no frame."""
        if self._size is None:
            return None
        self._measure()
        pts_us = np.array(self._timeline.pts_us, np.int64)
        is_intact = self._is_measured
        for damage in self._timeline.damage:
            is_intact &= (pts_us[1:] <= damage.start) | (pts_us[:-1] >= damage.end)
        is_cut = are_cuts(np.pad(self._fine_changes, CUT_NEIGHBOURS))
        is_cut |= are_cuts(
            np.pad(self._coarse_changes, CUT_NEIGHBOURS), _COARSE_CUT_CHANGE, _COARSE_CUT_RATIO
        )
        return FrameStats(
            pts_us=pts_us,
            cuts=np.flatnonzero(is_cut),
            is_intact=is_intact,
            is_blank=self._is_blank,
            cells=self._cells,
            size=self._size,
            header_rate=self._header_rate,
            timecode=self._timecode,
        )

    def _measure(self) -> None:
        indices = self._indices
        frames = brightness(self._thumbnails)
        luma = cell_means(frames.reshape(-1, *self._thumbnails[0].samples.shape))
        extents = np.array([image.levels[1] for image in self._thumbnails], np.float32)
        chroma = cell_means(np.array(self._chroma, np.float32)) / extents[:, None, None]
        colours = np.concatenate([luma[:, None], chroma], axis=1)
        self._is_measured[indices] = True
        self._is_blank[indices] = are_dark(frames) | are_flat(frames)
        self._cells[indices] = np.rint(255 * luma).clip(0, 255)
        self._fine_changes[indices[1:]] = mean_changes(frames)
        self._coarse_changes[indices[1:]] = np.abs(np.diff(colours, axis=0)).mean(axis=2).sum(axis=1)
        # The last frame stays, for the next one to be compared with.
        for batch in (self._indices, self._thumbnails, self._chroma):
            del batch[:-1]


def _size_of(layout: Layout) -> tuple[float, float]:
    """Return a frame's size on screen. Pixels that rounding has left nearly square count as square."""
    if abs(layout.display.pixel_aspect - 1) <= _NEARLY_SQUARE:
        layout = layout._replace(display=layout.display._replace(pixel_aspect=1.0))
    return layout.shown_size
