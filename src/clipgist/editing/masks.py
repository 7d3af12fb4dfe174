"""Finds the runs of frames for which something holds."""

import numpy as np

from clipgist.arrays import Indices, Mask


def edges_of(mask: Mask) -> Indices:
    """Return the start and the stop of each run of True, one after another."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False))


def runs_of(mask: Mask) -> list[range]:
    """Return the runs of True, in order."""
    return [range(start, stop) for start, stop in edges_of(mask).reshape(-1, 2).tolist()]
