"""Finds a video's frame rate from its frames' times, and counts time at that rate."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.video.spans import SECOND

_USUAL_RATES = (
    *map(Fraction, (24, 25, 30, 48, 50, 60, 100, 120, 240)),
    *(Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60, 120, 240)),
)
# Matroska and FLV round every time to a millisecond, the first frame's included.
_ROUNDING_US = 1001
_USUAL_WITHIN = 0.05
_FINE_TIME_BASE = Fraction(1, 90_000)


class FrameRate(NamedTuple):
    """Holds a video's frames a second. If the rate varies, that is the rate of a typical frame."""

    fps: Fraction
    is_constant: bool

    @property
    def time_base(self) -> Fraction:
        """The seconds in a tick of the reel's clock. At a constant rate, a tick is a frame."""
        return 1 / self.fps if self.is_constant else _FINE_TIME_BASE

    def ticks(self, pts_us: NDArray[np.int64]) -> NDArray[np.int64]:
        """Convert the times of consecutive frames to ticks, with at least one from each to the next."""
        steps = np.arange(len(pts_us))
        nearest = np.rint(pts_us / float(SECOND * self.time_base)).astype(np.int64)
        return np.asarray(np.maximum.accumulate(nearest - steps) + steps)

    def position(self, time_us: int) -> float:
        """Convert a time to a number of frames. Only a varying rate gives one that is not whole."""
        frames = float(time_us * self.fps / SECOND)
        is_whole = self.is_constant or abs(frames - round(frames)) * SECOND <= _ROUNDING_US * self.fps
        return round(frames) if is_whole else frames


def find_frame_rate(pts_us: NDArray[np.int64], header_rate: float) -> FrameRate:
    """Return the rate that fits the frames' times, which end with the video's end. The header is a hint."""
    starts = pts_us[:-1]
    typical = SECOND / float(np.median(np.diff(pts_us)))
    average = SECOND * (len(starts) - 1) / int(starts[-1] - starts[0]) if len(starts) > 1 else typical
    others = (Fraction(rate).limit_denominator(1001) for rate in (round(average), header_rate, average))
    for candidates in (_USUAL_RATES, *([rate] for rate in others if rate > 0)):
        error, fps = min((_drift(starts, fps), fps) for fps in candidates)
        if error <= min(_ROUNDING_US, SECOND / float(fps) / 4):
            return FrameRate(fps, is_constant=True)
    near = [fps for fps in _USUAL_RATES if abs(typical / fps - 1) <= _USUAL_WITHIN]
    # A file that only lacks some frames has the rest on the grid of its true rate.
    on_grid = [fps for fps in near if _drift(starts, fps, gaps=True) <= _ROUNDING_US]
    fps = min(on_grid or near, key=lambda fps: abs(typical - fps), default=Fraction(max(round(typical), 1)))
    return FrameRate(fps, is_constant=False)


def _drift(starts: NDArray[np.int64], fps: Fraction, *, gaps: bool = False) -> float:
    """Return how far, in microseconds, any frame lies from its place at a rate."""
    duration = float(SECOND / fps)
    places = np.rint(starts / duration) if gaps else np.arange(len(starts))
    return float(np.abs(starts - places * duration).max())
