"""Chooses the segments with the greatest total value within a budget, by dynamic programming."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

# With more cells than this, the budget is counted in coarser units.
_MAX_CELLS = 50_000_000


class Points(NamedTuple):
    """Holds the points at which a segment may begin or end, in order of time."""

    times: Integers
    totals: Integers
    """The value of all the footage before each point."""
    runs: Integers
    """A number that rises wherever unusable footage lies between one point and the next."""
    costs: Integers
    """What it costs, in value, to begin or end a segment there."""


def best_segments(points: Points, budget: int, least: int, most: int, unit: int = 1) -> list[tuple[int, int]]:
    """Return the (first point, last point) of the best segments, in order. No two overlap.

    This is a knapsack over intervals, and the result is exact when each length is rounded up to whole units.
    Of equally good choices, it is the one that ends earliest.

    Args:
        points: Where segments may begin and end.
        budget: The greatest total length. All lengths are in the unit of `points.times`.
        least: The least length of a segment, which is 1 or more.
        most: The greatest length of a segment.
        unit: The steps in which the budget is counted.
    """
    times, totals, runs, costs = points
    unit = max(unit, -(-len(times) * budget // _MAX_CELLS))
    width = budget // unit + 1
    firsts = np.maximum(np.searchsorted(times, times - most), np.searchsorted(runs, runs)).tolist()
    stops = np.searchsorted(times, times - least, side="right").tolist()
    reach = max((end - first for end, first in enumerate(firsts)), default=0) + 2

    def units(start: int, end: int) -> int:
        return int(-((times[start] - times[end]) // unit))

    # best[point % reach, b] is the greatest value of segments that end by that point and take b units at
    # most. choices[point, b] is 0 if none of those ends at the point, and else which start that one has.
    best = np.zeros((reach, width), np.int64)
    choices = np.zeros((len(times), width), np.min_scalar_type(reach))
    for end in range(1, len(times)):
        row = best[end % reach]
        row[:] = best[(end - 1) % reach]
        for choice, start in enumerate(range(firsts[end], stops[end]), 1):
            length = units(start, end)
            if length < width:
                value = totals[end] - totals[start] - costs[start] - costs[end]
                candidates = best[start % reach, : width - length] + value
                choices[end, length:][candidates > row[length:]] = choice
                np.maximum(row[length:], candidates, out=row[length:])

    segments = []
    end = len(times) - 1
    left = width - 1
    while end > 0:
        if choice := int(choices[end, left]):
            start = firsts[end] + choice - 1
            segments.append((start, end))
            left -= units(start, end)
            end = start
        else:
            end -= 1
    return segments[::-1]
