"""Flags clips that have a scene cut, are dark or have a covered lens, from a thumbnail of every frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipgist.arrays import Mask
from clipgist.video.colour import black_and_range
from clipgist.video.planes import Plane, Planes

# Brightness runs from 0 to 1.
_CUT_CHANGE = 0.06
_CUT_RATIO = 2.0
CUT_NEIGHBOURS = 3
_DARK_LEVEL = 0.12
_DARK_SHARE = 0.95
_COVERED_CONTRAST = 0.025
_BATCH = 256


class Thumbnail(NamedTuple):
    """Holds a frame's first plane (luma) on a coarse grid.

    It is normalised in batches, not frame by frame.
    """

    samples: Plane
    """Code values, of shape (32, 32)."""
    levels: tuple[int, int]
    """The code value for black, and the range from black to white."""


class Flags(NamedTuple):
    """Holds the reasons for which a study may leave a clip out.

    `dark` and `covered` mean for over half of it.
    """

    scene_cut: bool
    dark: bool
    covered: bool


def thumbnail(planes: Planes) -> Thumbnail:
    """Sample a frame's first plane into a thumbnail."""
    return Thumbnail(planes.sample(0), black_and_range(planes.layout))


def brightness(thumbnails: Sequence[Thumbnail]) -> NDArray[np.float32]:
    """Return a row of samples for each thumbnail, from 0 for black to 1 for white."""
    frames = np.array([samples for samples, _ in thumbnails], np.float32).reshape(len(thumbnails), -1)
    levels = np.array([levels for _, levels in thumbnails], np.float32)
    return np.asarray((frames - levels[:, :1]) / levels[:, 1:])


def are_dark(frames: NDArray[np.float32]) -> Mask:
    """Say which rows of `brightness` are nearly black."""
    return np.asarray(np.count_nonzero(frames < _DARK_LEVEL, axis=1) >= _DARK_SHARE * frames.shape[1])


def are_flat(frames: NDArray[np.float32]) -> Mask:
    """Say which rows of `brightness` have next to no contrast."""
    return np.asarray(frames.std(axis=1) < _COVERED_CONTRAST)


def are_cuts(changes: NDArray[np.float32], least: float = _CUT_CHANGE, ratio: float = _CUT_RATIO) -> Mask:
    """Say which changes between frames are large among smaller ones, as motion and flashes are not.

    The first and last `CUT_NEIGHBOURS` changes serve only as neighbours, and have no place in the result.
    """
    around = sliding_window_view(changes, 2 * CUT_NEIGHBOURS + 1)
    change = around[:, CUT_NEIGHBOURS]
    neighbours = np.delete(around, CUT_NEIGHBOURS, axis=1).max(axis=1)
    return np.asarray((change > least) & (change > ratio * neighbours))


class FlagMeter:
    """Computes one clip's flags from its frames as they arrive, holding at most a batch of thumbnails.

    It sees only that clip's frames, so the result does not depend on how the video is split into chunks.
    """

    def __init__(self) -> None:
        self._thumbnails: list[Thumbnail] = []
        self._weights: list[int] = []
        self._last_frame: NDArray[np.float32] | None = None
        self._changes = np.zeros(CUT_NEIGHBOURS, np.float32)
        self._scene_cut = False
        self._time = self._dark_time = self._flat_time = 0

    def add(self, image: Thumbnail, weight: int) -> None:
        """Add the clip's next frame, which is on screen for `weight` microseconds."""
        if len(self._thumbnails) == _BATCH:
            self._measure()
        self._thumbnails.append(image)
        self._weights.append(weight)

    def finish(self) -> Flags:
        """Return the flags. Call it after the clip's last frame has been added."""
        self._measure()
        self._look_for_cut(np.zeros(CUT_NEIGHBOURS, np.float32))
        return Flags(
            scene_cut=self._scene_cut,
            dark=2 * self._dark_time > self._time,
            covered=2 * self._flat_time > self._time,
        )

    def _measure(self) -> None:
        frames = brightness(self._thumbnails)
        weights = np.array(self._weights)
        self._time += int(weights.sum())
        self._dark_time += int(weights[are_dark(frames)].sum())
        self._flat_time += int(weights[are_flat(frames)].sum())
        if self._last_frame is not None:
            frames = np.concatenate([self._last_frame, frames])
        self._look_for_cut(np.abs(np.diff(frames, axis=0)).mean(axis=1))
        self._last_frame = frames[-1:].copy()
        self._thumbnails.clear()
        self._weights.clear()

    def _look_for_cut(self, new_changes: NDArray[np.float32]) -> None:
        changes = np.concatenate([self._changes, new_changes])
        self._changes = changes[-2 * CUT_NEIGHBOURS :]
        if len(changes) > 2 * CUT_NEIGHBOURS:
            self._scene_cut |= bool(are_cuts(changes).any())
