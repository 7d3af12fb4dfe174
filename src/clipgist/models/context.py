"""Sets a pathway's share of a clip's score beside the shares of its neighbours and of its whole video.

A share is linear in the features, so a difference between shares is the share of the difference between
vectors. Context therefore needs one more number for each clip, and not two more vectors.
"""

import numpy as np

from clipgist.arrays import Floats
from clipgist.evaluation.derived import neighbour_seconds
from clipgist.evaluation.timeline import Timeline

# Distances are taken between random projections of this size, which changes them by about 6%.
SKETCH_SIZE = 128
OWN = np.array([0, 1, 0.2, 0.8])
"""About how much of a clip's own share each of `share_columns` holds."""


def share_columns(timeline: Timeline, shares: Floats, stride_s: float) -> Floats:
    """Return four columns for each clip, which are NaN where it has no share.

    They are its video's mean share, its own less that, its neighbourhood's less that, and its own less its
    neighbourhood's. Weights of zero or more can smooth a curve or sharpen it, and cannot turn it upside down.
    """
    own = shares[:, None]
    video = timeline.video_mean(own)
    around = timeline.smoothed(own, neighbour_seconds(stride_s))
    columns = np.hstack([video, own - video, around - video, own - around])
    return np.where(np.isnan(own), np.nan, columns)


def make_sketch(size: int) -> Floats:
    """Return a matrix that shortens vectors of this size and keeps the distances between them."""
    if size <= SKETCH_SIZE:
        return np.eye(size)
    return np.random.default_rng(0).choice(np.array([-1, 1]) * SKETCH_SIZE**-0.5, (size, SKETCH_SIZE))
