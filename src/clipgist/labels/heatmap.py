"""A video's replay curve, and the labels that it gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Mismatch = Literal["skip", "keep", "stretch"]
"""What to do with a heatmap whose length is not its video's."""

# YouTube rounds a video's length to whole seconds, and its picture may end before its sound.
_LENGTH_SLACK, _LENGTH_SHARE = 2.0, 0.005
# Tables with rounded or inclusive times leave up to this between bins that adjoin.
_BIN_SLACK = 1.0

Bin = tuple[float, float, float]


@dataclass(frozen=True)
class Heatmap:
    """Bins in order of their centres, in seconds."""

    name: str
    """The video's id, as its labels give it."""
    origin: str
    start_s: tuple[float, ...]
    end_s: tuple[float, ...]
    value: tuple[float, ...]
    title: str | None = None
    views: int | None = None
    invented: bool = False
    whole: bool = True
    """Whether it is meant to cover the whole video, as YouTube's are and a table need not be."""

    @property
    def length(self) -> float:
        return max(self.end_s)

    @property
    def bin_seconds(self) -> float:
        return float(np.median(np.subtract(self.end_s, self.start_s)))

    def at(self, times: ArrayLike) -> NDArray[np.float64]:
        """The line through the bins' centres, level before the first and after the last. NaN outside all."""
        times, starts, ends = np.asarray(times, float), np.array(self.start_s), np.array(self.end_s)
        reach = np.maximum.accumulate(ends)
        runs = np.flatnonzero(starts[1:] - reach[:-1] > min(_BIN_SLACK, self.bin_seconds / 2)) + 1
        firsts, lasts = np.r_[0, runs], np.r_[runs, len(starts)] - 1
        run = np.maximum(np.searchsorted(starts[firsts], times, "right") - 1, 0)
        centres = (starts + ends) / 2
        values = np.interp(times.clip(centres[firsts][run], centres[lasts][run]), centres, self.value)
        begins = np.minimum.reduceat(starts, firsts)
        return np.where((times >= begins[run]) & (times <= reach[lasts][run]), values, np.nan)

    def weighted(self, heat: NDArray[np.float64]) -> NDArray[np.float64]:
        """The paper's target, before it is standardised. NaN without a view count."""
        return np.log1p(np.where(heat >= 0, heat, np.nan) * (np.nan if self.views is None else self.views))

    def excess(self, seconds: float) -> float:
        """How far this runs past a video of that length, or 0 where they agree."""
        difference = self.length - seconds
        return difference if abs(difference) > max(_LENGTH_SLACK, _LENGTH_SHARE * seconds) else 0


def ordered_bins(bins: Iterable[Bin]) -> tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]:
    """Starts, ends and values for a heatmap. Raises ValueError for bins that make no curve."""
    ordered = sorted(set(bins), key=lambda one: one[0] + one[1])
    if not np.isfinite(ordered).all():
        raise ValueError("a time or value is not a finite number")
    for (start, end, _), before in zip(ordered, [None, *ordered], strict=False):
        if not 0 <= start < end:
            raise ValueError(f"a bin runs from {start:g} s to {end:g} s; it must end after it starts")
        if before and before[0] + before[1] == start + end:
            raise ValueError(f"the bin from {start:g} s to {end:g} s is given twice, with different values")
    starts, ends, values = zip(*ordered, strict=True)
    return starts, ends, values
