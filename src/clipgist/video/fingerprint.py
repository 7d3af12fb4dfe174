"""Makes a clip's fingerprint: its brightness on a coarse grid, four times a second."""

from functools import cache
from math import isqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices
from clipgist.video.display import Orientation
from clipgist.video.spans import SECOND

# Stores and models keep fingerprints, so these must never change.
SIDE = 6
CELLS = SIDE * SIDE
SLOT = SECOND // 4
EDGE_FRAMES = 4
"""A fingerprint opens with the clip's first two frames and its last two. The mean of each slot follows."""


class FingerprintMeter:
    """Makes one clip's fingerprint from batches of its frames.

    A frame counts for as long as it is on screen, so the frame rate hardly changes the result.
    """

    def __init__(self, orientation: Orientation) -> None:
        self._orientation = orientation
        self._first_frames = np.empty((0, CELLS))
        self._last_frames = np.empty((0, CELLS))
        self._time = 0
        self._integral = np.zeros(CELLS)
        self._slot_integrals = [np.zeros((1, CELLS))]

    def add(self, pictures: NDArray[np.float32], weights: Indices) -> None:
        """Take the clip's next frames as rows of `brightness`, each on screen for so many microseconds."""
        side = isqrt(pictures.shape[1])
        frames = cell_means(pictures.reshape(-1, side, side)).astype(float)
        self._first_frames = np.concatenate([self._first_frames, frames[:2]])[:2]
        self._last_frames = np.concatenate([self._last_frames, frames[-2:]])[-2:]

        ends = self._time + weights.cumsum()
        integrals = self._integral + (frames * weights[:, None]).cumsum(axis=0)
        slot_ends = SLOT * np.arange(self._time // SLOT + 1, ends[-1] // SLOT + 1)
        shown = np.searchsorted(ends, slot_ends)
        self._slot_integrals.append(integrals[shown] - frames[shown] * (ends[shown] - slot_ends)[:, None])
        self._time = int(ends[-1])
        self._integral = integrals[-1]

    def finish(self) -> bytes:
        """Return the fingerprint, after the clip's last frame has been added.

        It is the bytes of a uint8 array of shape (EDGE_FRAMES + slots, CELLS), with the grids upright.
        """
        means = np.diff(np.concatenate(self._slot_integrals), axis=0) / SLOT
        if (rest := self._time % SLOT) > SLOT // 2:
            last_mean = (self._integral - SLOT * means.sum(axis=0)) / rest
            means = np.vstack([means, last_mean])
        rows = np.concatenate([self._first_frames[[0, -1]], self._last_frames[[0, -1]], means])
        grids = rows.T.reshape(SIDE, SIDE, -1).astype(np.float32)
        upright = self._orientation.apply(grids).reshape(CELLS, -1).T
        return np.rint(255 * upright).clip(0, 255).astype(np.uint8).tobytes()


def cell_means(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Average square pictures, (..., side, side), into a fingerprint's cells, (..., CELLS)."""
    pooling = _pooling(samples.shape[-1])
    return np.asarray((pooling @ samples @ pooling.T).reshape(*samples.shape[:-2], CELLS))


@cache
def _pooling(size: int) -> NDArray[np.float32]:
    """Give the matrix that averages a line of `size` samples into a line of cells."""
    identity = np.eye(size, dtype=np.float32)
    return np.asarray(cv2.resize(identity, (size, SIDE), interpolation=cv2.INTER_AREA), np.float32)
