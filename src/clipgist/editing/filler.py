"""Finds the frames of titles, credits and other filler, from the few frames that a model judged."""

from collections.abc import Mapping

import numpy as np

from clipgist.arrays import Mask
from clipgist.video.frame_stats import FrameStats
from clipgist.video.spans import microseconds


def filler_frames(verdicts: Mapping[float, bool], stats: FrameStats) -> Mask:
    """Say which frames may be filler: those for which the judged frame before or after them is.

    A verdict stops at a cut, unless the shot beyond has none of its own. Without a cut, as in a dissolve, all
    the frames between filler and footage are in doubt, and count as filler.

    Args:
        verdicts: Whether each judged frame is filler, by its time in seconds.
        stats: The video's frames and cuts.
    """
    frames = np.arange(len(stats.is_blank))
    if not verdicts:
        return np.zeros(len(frames), bool)
    times_s = sorted(verdicts)
    is_filler = np.array([verdicts[time_s] for time_s in times_s])
    judged = np.searchsorted(stats.pts_us[1:-1], list(map(microseconds, times_s)), side="right")
    before = np.searchsorted(judged, frames, side="right") - 1
    after = np.searchsorted(judged, frames)
    neighbours = np.stack([before, after]).clip(0, len(judged) - 1)
    shots = np.searchsorted(stats.cuts, frames, side="right")
    is_same_shot = shots[judged[neighbours]] == shots
    counts = is_same_shot | ~is_same_shot.any(axis=0)
    return np.asarray((is_filler[neighbours] & counts).any(axis=0))
