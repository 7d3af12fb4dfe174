"""Lists the frames before which a segment may begin or end. The video's end counts as one more frame."""

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.editing.masks import edges_of


def edit_points(
    pts_us: NDArray[np.int64], boundaries: Indices, is_quiet: Mask, *, step: int, near: int
) -> Indices:
    """Return the shot boundaries, the pauses, and regular points wherever neither is near.

    Only a boundary may lie near a boundary, so no segment holds just a flash of another shot.

    Args:
        pts_us: The frames' times, and the video's end.
        boundaries: The frames at which shots begin and end, in order.
        is_quiet: Whether the sound pauses at each of those times.
        step: The microseconds between regular points.
        near: How many microseconds count as near.
    """
    regular = _nearest(pts_us, np.arange(0, pts_us[-1], step))
    is_clear = _distances(pts_us, pts_us[boundaries]) >= near
    is_pause = is_quiet & is_clear
    is_open = is_clear & (is_pause | (_distances(pts_us, pts_us[is_pause]) >= near))
    pause_starts, pause_stops = edges_of(is_pause).reshape(-1, 2).T
    return np.unique(np.concatenate([boundaries, pause_starts, pause_stops - 1, regular[is_open[regular]]]))


def _nearest(times: NDArray[np.int64], wanted: NDArray[np.int64]) -> Indices:
    """Return the index of the nearest of some ascending times to each wanted one."""
    return np.searchsorted((times[:-1] + times[1:]) // 2, wanted)


def _distances(times: NDArray[np.int64], marks: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return how far each time lies from the nearest mark."""
    if not len(marks):
        return np.full(len(times), np.inf)
    return np.asarray(np.abs(times - marks[_nearest(marks, times)]), np.float64)
