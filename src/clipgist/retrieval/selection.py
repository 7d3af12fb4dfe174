"""Picks distinct moments from a ranked list of clips, by non-maximum suppression in time."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

APART_SECONDS = (10, 5, 0)
"""How far apart two results of one video are by default. Each is tried only if places are left to fill."""


class Candidates(NamedTuple):
    """Holds some clips as columns, from the best clip to the worst."""

    video_ids: Sequence[str]
    starts_s: Sequence[float]
    ends_s: Sequence[float]
    times_s: Sequence[float]
    """When each clip's best frame is shown."""


def pick_distinct(candidates: Candidates, count: int, apart_seconds: Sequence[float]) -> list[int]:
    """Return the places of up to `count` candidates, in order, of which no two overlap.

    Each of `apart_seconds` is one pass. It takes every clip, best first, whose best frame is at least that
    far from those of the clips that have been taken from its video.
    """
    picked: list[int] = []
    taken: defaultdict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for apart in apart_seconds:
        for place, (video_id, start, end, time) in enumerate(zip(*candidates, strict=True)):
            if len(picked) == count:
                return sorted(picked)
            of_video = taken[video_id]
            position = bisect(of_video, (start, end, time))
            neighbours = of_video[max(position - 1, 0) : position + 1]
            if all(
                (end <= other_start or other_end <= start) and _distance(time, other_time) >= apart
                for other_start, other_end, other_time in neighbours
            ):
                of_video.insert(position, (start, end, time))
                picked.append(place)
    return sorted(picked)


def _distance(time_s: float, other_s: float) -> float:
    """Return the seconds between two times, without the error that would make 16.1 - 6.1 other than 10."""
    return round(abs(time_s - other_s), 6)
