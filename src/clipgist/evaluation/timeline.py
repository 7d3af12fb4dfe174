"""Says where clips lie in their videos, and averages values over each clip's video or its neighbours.

Training, a store's scores and a file's scores all go through this, so they agree.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipgist.arrays import Floats, Indices, Mask

# Replay curves change fastest near their ends, so the knots are closer there.
_KNOTS = np.array([0, 0.01, 0.02, 0.035, *np.linspace(0.05, 0.95, 19), 0.98, 1])
POSITION_SIZE = len(_KNOTS) - 1
# A Gaussian is cut off this many standard deviations out, which is between two strides of any usual grid.
_REACH = 4.1


def position_basis(positions: Floats) -> Floats:
    """Return shares of a video's length as clips x ramps, each of which rises from one knot to the next.

    A linear model of these can draw any curve over a video's length, and ridge's penalty keeps it smooth.
    """
    return np.asarray((positions[:, None] - _KNOTS[:-1]) / np.diff(_KNOTS)).clip(0, 1)


@dataclass(frozen=True)
class Timeline:
    """Holds the times of the clips of one or more videos. Each array has a value for each clip, in order.

    Its methods take clips x columns values, with a row of NaN for a clip that has none.
    """

    videos: Indices
    """The number of each clip's video, counting up from 0."""
    centres_s: Floats
    lengths_s: Floats
    """The length of each clip's video."""
    is_closing: Mask
    is_trimmed: Mask
    """A model's store holds neither closing nor trimmed clips, so those move the score of no clip in it."""

    @property
    def positions(self) -> Floats:
        """Where each clip's middle lies, as a share of its video's length."""
        return self.centres_s / self.lengths_s

    def video_mean(self, values: Floats) -> Floats:
        """Return for each clip the mean over its video, or NaN if none of that has a value."""
        has_value = ~np.isnan(values[:, 0])
        is_counted = has_value & self._is_stored
        is_counted |= has_value & (np.bincount(self.videos, is_counted) == 0)[self.videos]
        firsts = np.flatnonzero(np.diff(self.videos, prepend=-1))
        sums = np.add.reduceat(np.where(is_counted[:, None], values, 0), firsts, dtype=float)
        counts = np.bincount(self.videos, is_counted)
        return np.asarray(sums / np.where(counts > 0, counts, np.nan)[:, None])[self.videos]

    def neighbour_mean(self, values: Floats, width_s: float) -> Floats:
        """Return the mean over each clip's neighbours, by a Gaussian over time, or its own if it has none."""
        sums, totals = self._neighbour_sums(values, width_s)
        return np.asarray(np.divide(sums, totals, out=np.array(values, float), where=totals > 0))

    def smoothed(self, values: Floats, width_s: float) -> Floats:
        """Return the mean over each clip and its neighbours, by a Gaussian over time."""
        sums, totals = self._neighbour_sums(values, width_s)
        return np.asarray((values + sums) / (1 + totals))

    @cached_property
    def _is_stored(self) -> Mask:
        return ~(self.is_closing | self.is_trimmed)

    def _neighbour_sums(self, values: Floats, width_s: float) -> tuple[Floats, Floats]:
        is_source = ~np.isnan(values[:, 0]) & ~self.is_closing
        values = np.nan_to_num(values)
        sums = np.zeros(values.shape)
        totals = np.zeros(len(values))
        for shift in range(1, len(values)):
            earlier, later = slice(None, -shift), slice(shift, None)
            gaps = (self.centres_s[later] - self.centres_s[earlier]) / width_s
            is_near = (self.videos[later] == self.videos[earlier]) & (gaps < _REACH)
            if not is_near.any():
                break
            for clips, sources in ((earlier, later), (later, earlier)):
                counts = is_near & is_source[sources] & (self._is_stored[sources] | ~self._is_stored[clips])
                weights = np.where(counts, np.exp(-0.5 * gaps**2), 0)
                sums[clips] += weights[:, None] * values[sources]
                totals[clips] += weights
        return sums, totals[:, None]
