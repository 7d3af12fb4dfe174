"""Turns the scores of a video's clips into a score for each of its frames."""

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.models.scores import VideoScore
from clipgist.video.spans import SECOND


def frame_scores(result: VideoScore, pts_us: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Return each frame's score, and the same curve with its steps smoothed out.

    A frame's score is the mean of the clips that cover it. The smooth curve joins the clips' centres, and
    also scores the frames that no clip covers. What a model makes of a blank clip means nothing, so such a
    clip counts as the video's worst.
    """
    middles = (pts_us[:-1] + pts_us[1:]) / 2 / SECOND
    lowest = min((clip.score for clip in result.clips if not clip.is_blank), default=result.clips[0].score)
    scores = [lowest if clip.is_blank else clip.score for clip in result.clips]
    sums = np.zeros(len(middles))
    counts = np.zeros(len(middles))
    for clip, score in zip(result.clips, scores, strict=True):
        covered = slice(*np.searchsorted(middles, (clip.start_s, clip.end_s)))
        sums[covered] += score
        counts[covered] += 1
    smooth = np.interp(middles, [clip.centre_s for clip in result.clips], scores)
    return np.where(counts > 0, sums / counts.clip(1), smooth), smooth
