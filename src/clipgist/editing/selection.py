"""Chooses the segments with the greatest total value within a budget, by dynamic programming."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.video.process import keep_pace

Integers = NDArray[np.int64]

# With more cells than this, the budget is counted in coarser units.
_MAX_CELLS = 30_000_000
_IMPOSSIBLE = -1


class Points(NamedTuple):
    """Holds the points at which a segment may begin or end, in order of time."""

    times: Integers
    totals: Integers
    """The value of all the footage before each point."""
    runs: Integers
    """A number that rises wherever unusable footage lies between one point and the next."""
    costs: Integers
    """What it costs, in value, to begin or end a segment there."""


def best_segments(
    points: Points, budget: int, least: int, most: int, *, gap: int = 1, unit: int = 1
) -> list[tuple[int, int]]:
    """Return the (first point, last point) of the best segments, in order. No two overlap.

    This is a knapsack over intervals, and the result is exact when each length is rounded up to whole units.
    Of equally good choices, it is the one that ends earliest.

    Args:
        points: Where segments may begin and end.
        budget: The greatest total length. All lengths are in the unit of `points.times`.
        least: The least length of a segment, which is 1 or more.
        most: The greatest length of a segment.
        gap: The least length of usable footage that is skipped between two segments, if any is.
        unit: The steps in which the budget is counted.
    """
    times, totals, runs, costs = points
    unit = max(unit, -(-len(times) * budget // _MAX_CELLS))
    width = budget // unit + 1
    run_starts = np.searchsorted(runs, runs)
    # A segment that ends at a point may start at those from `firsts` up to `stops`. The one before a segment
    # that starts at a point ends there, or by the point in `earlier`.
    firsts = np.maximum(np.searchsorted(times, times - most), run_starts).tolist()
    stops = np.searchsorted(times, times - least, side="right").tolist()
    earlier = (np.maximum(np.searchsorted(times, times - gap, side="right"), run_starts) - 1).tolist()
    reach = max((point - min(firsts[point], earlier[point]) for point in range(len(times))), default=0) + 2

    def units(start: int, end: int) -> int:
        return int(-((times[start] - times[end]) // unit))

    # For each number of units, `best` has the greatest value of segments that end by a point, and `before`
    # that of those which one that starts there may follow. Only the last `reach` points' rows are kept.
    best = np.zeros((reach, width), np.int64)
    before = np.zeros((reach, width), np.int64)
    choices = np.zeros((len(times), width), np.min_scalar_type(reach))
    is_end = np.zeros((len(times), width), bool)
    is_join = np.zeros((len(times), width), bool)
    for end in range(1, len(times)):
        keep_pace()
        ending = np.full(width, _IMPOSSIBLE)
        for choice, start in enumerate(range(firsts[end], stops[end])):
            length = units(start, end)
            if length < width:
                value = totals[end] - totals[start] - costs[start] - costs[end]
                candidates = before[start % reach, : width - length] + value
                choices[end, length:][candidates > ending[length:]] = choice
                np.maximum(ending[length:], candidates, out=ending[length:])
        apart = best[max(earlier[end], 0) % reach]
        is_join[end] = ending > apart
        before[end % reach] = np.maximum(ending, apart)
        is_end[end] = ending > best[(end - 1) % reach]
        best[end % reach] = np.maximum(ending, best[(end - 1) % reach])

    segments = []
    end = len(times) - 1
    left = width - 1
    is_joined = False
    while end > 0:
        if is_joined or is_end[end, left]:
            start = firsts[end] + int(choices[end, left])
            segments.append((start, end))
            left -= units(start, end)
            is_joined = is_join[start, left]
            end = start if is_joined else earlier[start]
        else:
            end -= 1
    return segments[::-1]
