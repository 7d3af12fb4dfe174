"""Flags clips that have a scene cut, are dark or have a covered lens, from thumbnails of their frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.video.colour import black_and_range
from clipgist.video.planes import Plane, Planes

# Brightness runs from 0 to 1.
_CUT_CHANGE = 0.06
_CUT_RATIO = 2.0
CUT_NEIGHBOURS = 3
_DARK_LEVEL = 0.12
_DARK_SHARE = 0.95
_COVERED_CONTRAST = 0.025
# Where frames were left out, motion is taken to grow with this power of their number. Since it can also
# start and end unseen, the pictures on each side of a cut must then correlate less than this.
_MOTION_POWER = 0.5
_CUT_CORRELATION = 0.4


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
    frames -= levels[:, :1]
    frames /= levels[:, 1:]
    return frames


def are_dark(frames: NDArray[np.float32]) -> Mask:
    """Say which rows of `brightness` are nearly black."""
    return np.asarray((frames < _DARK_LEVEL).sum(axis=1, dtype=np.int16) >= _DARK_SHARE * frames.shape[1])


def are_flat(frames: NDArray[np.float32]) -> Mask:
    """Say which rows of `brightness` have next to no contrast."""
    variances = np.einsum("ij,ij->i", frames, frames) / frames.shape[1] - frames.mean(axis=1) ** 2
    return np.asarray(variances < _COVERED_CONTRAST**2)


def mean_changes(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the mean absolute change from each row of `brightness` to the next."""
    changes = np.diff(frames, axis=0)
    return np.asarray(np.abs(changes, out=changes).mean(axis=1))


def are_cuts(
    changes: NDArray[np.float32],
    least: float = _CUT_CHANGE,
    ratio: float = _CUT_RATIO,
    steps: Indices | None = None,
) -> Mask:
    """Say which changes between frames are large among smaller ones, as motion and flashes are not.

    The first and last `CUT_NEIGHBOURS` changes serve only as neighbours, and have no place in the result.
    `steps` says how many frames each change spans, if not one. Motion changes more over a longer step.
    """
    steps = np.ones(len(changes), np.intp) if steps is None else steps
    around = sliding_window_view(changes / steps**_MOTION_POWER, 2 * CUT_NEIGHBOURS + 1)
    neighbours = np.delete(around, CUT_NEIGHBOURS, axis=1).max(axis=1)
    is_large = (changes > least)[CUT_NEIGHBOURS:-CUT_NEIGHBOURS]
    return np.asarray(is_large & (around[:, CUT_NEIGHBOURS] > ratio * neighbours))


class FlagMeter:
    """Computes one clip's flags from batches of its frames.

    It sees only that clip's frames, so the result does not depend on how the video is split into chunks.
    """

    def __init__(self) -> None:
        self._last_frame: NDArray[np.float32] | None = None
        self._changes: list[NDArray[np.float32]] = []
        self._steps: list[Indices] = []
        self._could_cut: list[Mask] = []
        self._time = self._dark_time = self._flat_time = 0

    def add(self, frames: NDArray[np.float32], weights: Indices, steps: Indices) -> None:
        """Add the clip's next frames.

        Args:
            frames: Their rows of `brightness`.
            weights: The microseconds for which each counts.
            steps: How many frames each comes after the last one that was added.
        """
        self._time += int(weights.sum())
        self._dark_time += int(weights[are_dark(frames)].sum())
        self._flat_time += int(weights[are_flat(frames)].sum())
        if self._last_frame is not None:
            self._compare(np.stack([self._last_frame, frames[0]]), steps[:1])
        self._compare(frames, steps[1:])
        self._last_frame = frames[-1].copy()

    def _compare(self, frames: NDArray[np.float32], steps: Indices) -> None:
        changes = mean_changes(frames)
        could_cut = changes > _CUT_CHANGE
        for place in np.flatnonzero(could_cut & (steps > 1)):
            one, other = (frame - frame.mean() for frame in frames[place : place + 2])
            could_cut[place] = one @ other <= _CUT_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other)
        self._changes.append(changes)
        self._steps.append(steps)
        self._could_cut.append(could_cut)

    def finish(self) -> Flags:
        """Return the flags. Call it after the clip's last frame has been added."""
        is_cut = np.concatenate(self._could_cut)
        if is_cut.any():
            changes = np.pad(np.concatenate(self._changes), CUT_NEIGHBOURS)
            steps = np.pad(np.concatenate(self._steps), CUT_NEIGHBOURS, constant_values=1)
            is_cut &= are_cuts(changes, steps=steps)
        return Flags(
            scene_cut=bool(is_cut.any()),
            dark=2 * self._dark_time > self._time,
            covered=2 * self._flat_time > self._time,
        )
