"""Clips that a study may want to leave out, judged from a thumbnail of every frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipgist.video.colour import black_and_range
from clipgist.video.planes import Plane, Planes

# Brightness runs from 0 to 1.
_CUT_CHANGE, _CUT_RATIO, _CUT_NEIGHBOURS = 0.06, 2.0, 3
_DARK_LEVEL, _DARK_SHARE = 0.12, 0.95
_COVERED_CONTRAST = 0.025


class Thumbnail(NamedTuple):
    """A frame's brightness at a grid of points, as coded. It is scaled once a clip, not once a frame."""

    samples: Plane
    levels: tuple[int, int]


class Flags(NamedTuple):
    scene_cut: bool
    dark: bool
    covered: bool


def thumbnail(planes: Planes) -> Thumbnail:
    return Thumbnail(planes.sample(0), black_and_range(planes.layout))


def flag_clip(thumbnails: Sequence[Thumbnail], weights: Sequence[int]) -> Flags:
    """Judge a clip by its own frames alone, so that the answer is the same however a video is split."""
    frames = np.array([samples for samples, _ in thumbnails], np.float32).reshape(len(thumbnails), -1)
    levels = np.array([levels for _, levels in thumbnails], np.float32)
    frames = (frames - levels[:, :1]) / levels[:, 1:]
    dark = np.count_nonzero(frames < _DARK_LEVEL, axis=1) >= _DARK_SHARE * frames.shape[1]
    flat = frames.std(axis=1) < _COVERED_CONTRAST
    return Flags(
        scene_cut=_has_cut(frames),
        dark=bool(np.average(dark, weights=weights) > 0.5),
        covered=bool(np.average(flat, weights=weights) > 0.5),
    )


def _has_cut(frames: NDArray[np.float32]) -> bool:
    """A cut is one large change among smaller ones. Fast motion and flashes change their neighbours too."""
    if len(frames) < 2:
        return False
    change = np.abs(np.diff(frames, axis=0)).mean(axis=1)
    around = sliding_window_view(np.pad(change, _CUT_NEIGHBOURS), 2 * _CUT_NEIGHBOURS + 1)
    neighbours = np.delete(around, _CUT_NEIGHBOURS, axis=1).max(axis=1)
    return bool(np.any((change > _CUT_CHANGE) & (change > _CUT_RATIO * neighbours)))
