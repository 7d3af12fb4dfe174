"""Converts a curve's times to seconds, and notices when they are in another unit."""

import math
from collections.abc import Sequence
from dataclasses import replace

from clipgist.labels.heatmap import Heatmap, Length, TimeUnit
from clipgist.labels.positions import aligned

_WHOLE: dict[TimeUnit, float] = {"percent": 100, "fraction": 1}
_DAY = 86_400
# Read as seconds, even the bins of a coarse curve of a 12-hour video are narrower than this.
_WIDEST_BIN = 500
# Read as milliseconds, a curve with a narrower bin and an earlier end is too fine and too brief to be meant.
_NARROWEST_BIN_MS = 100
_EARLIEST_END_MS = 5000


def in_seconds(heatmap: Heatmap, unit: TimeUnit, length: Length | None) -> Heatmap:
    """Convert a curve's times. Raises ValueError for shares of a video whose length is not known."""
    if unit not in _WHOLE:
        heatmap = replace(heatmap.scaled(0.001) if unit == "ms" else heatmap, unit="s")
        return aligned(heatmap, length.seconds if length and length.exact else math.inf, "s")
    heatmap = aligned(heatmap, _WHOLE[unit], unit)
    if heatmap.length > 1.02 * _WHOLE[unit]:
        raise ValueError(f"its times run to {heatmap.length:,g}, so their unit is not {unit}")
    if not (length and length.exact):
        raise ValueError(
            "its times are shares of a length that the store does not know, since the video is ready-cut, "
            "damaged or unfinished; write them in seconds"
        )
    return replace(heatmap.scaled(length.seconds / _WHOLE[unit]), unit="s")


def suspected_unit(curves: Sequence[tuple[Heatmap, Length]]) -> tuple[TimeUnit, Heatmap, Length] | None:
    """Return the other unit that one file's curves seem to have, and the curve that shows it."""
    longest = max((last_time(heatmap) for heatmap, _ in curves), default=0)
    for heatmap, length in curves:
        if _looks_like_milliseconds(heatmap, length):
            return "ms", heatmap, length
        for unit, whole in _WHOLE.items():
            # A video that is about 100 s long gets the same labels either way.
            same_either_way = length.exact and abs(length.seconds - whole) <= 0.02 * whole
            could_be = not heatmap.whole or (length.exact and heatmap.excess(length.seconds))
            if could_be and 0.99 * whole <= heatmap.length and longest <= whole and not same_either_way:
                return unit, heatmap, length
    return None


def last_time(heatmap: Heatmap) -> float:
    """Return the latest time that a curve's file gives."""
    return heatmap.positions[1] if heatmap.positions else heatmap.length


def spans_video(heatmap: Heatmap, length: Length) -> bool:
    """Tell whether a curve's positions, read as seconds, end within a step of where its video does."""
    return length.exact and abs(last_time(heatmap) - length.seconds) <= heatmap.bin_seconds + 1


def _looks_like_milliseconds(heatmap: Heatmap, length: Length) -> bool:
    ratio = heatmap.length / length.seconds
    # A table may cover only part of its video, and ready-cut clips may too, so the ratio need not be 1,000.
    is_plausible = heatmap.bin_seconds >= _NARROWEST_BIN_MS or heatmap.length >= _EARLIEST_END_MS
    too_coarse = (
        is_plausible and not heatmap.whole and heatmap.bin_seconds >= min(length.seconds, _WIDEST_BIN)
    )
    if length.exact and not heatmap.whole:
        return ratio > 100 or (ratio > 10 and too_coarse)
    return ratio > 900 or (ratio > 10 and (too_coarse or heatmap.length > _DAY))
