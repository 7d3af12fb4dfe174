"""Makes bins of a curve that gives a position for each value, and no end."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from clipgist.labels.heatmap import Heatmap, TimeUnit

# If this share of the steps are alike, a longer one is a gap, and otherwise it is one long bin.
_REGULAR_SHARE = 0.75
_LONG_STEP = 1.5
# With steps this short, a position is where its count begins, even if the last is at the very end.
_SHORT_STEP_SECONDS = 2


def ends_of(positions: Collection[float]) -> dict[float, float]:
    """Return where the bin that starts at each of two or more positions ends."""
    starts = np.unique(list(positions))
    steps = np.diff(starts)
    step = np.median(steps)
    is_long = steps > _LONG_STEP * step
    is_regular = np.mean(~is_long & (steps > step / _LONG_STEP)) >= _REGULAR_SHARE
    ends = np.r_[np.where(is_long & is_regular, starts[:-1] + step, starts[1:]), starts[-1] + step]
    return dict(zip(starts.tolist(), ends.tolist(), strict=True))


def aligned(heatmap: Heatmap, video_end: float, unit: TimeUnit) -> Heatmap:
    """Return a curve of positions with its bins where they were meant. All times are in `unit`.

    Positions that run 0 to 99 of 100 start their bins, 1 to 100 end them, and 0 to 100 are their middles.
    """
    if not heatmap.positions:
        return heatmap
    first, last = heatmap.positions
    positions = np.array(heatmap.start_s)
    ends = np.array(heatmap.end_s)
    step = heatmap.bin_seconds
    reaches_end = abs(last - video_end) <= (min(step / 2, 1) if unit == "s" else step / 10)
    share_before = 0.0
    # YouTube's ratios end their bins even in an answer that stops short.
    if step / _LONG_STEP < first < step * _LONG_STEP and (reaches_end or unit == "fraction"):
        share_before = 1
    elif reaches_end and (step > _SHORT_STEP_SECONDS or unit != "s"):
        share_before = 0.5
    before = np.r_[step, np.where(ends[:-1] == positions[1:], np.diff(positions), step)]
    starts = (positions - share_before * before).clip(min=0)
    ends -= share_before * (ends - positions)
    if starts[-1] < video_end - step / 10:
        ends[-1] = min(ends[-1], video_end)
    return replace(
        heatmap,
        start_s=tuple(starts.round(12).tolist()),
        end_s=tuple(ends.round(12).tolist()),
        positions=None,
    )
