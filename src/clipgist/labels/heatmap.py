"""Defines a video's curve over time, such as YouTube's replays, and the clip labels that it gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clipgist.labels.downloads import Download, Stretch

TimeUnit = Literal["s", "ms", "percent", "fraction"]
CurveType = Literal["retention", "replay", "rating"]
"""What a curve measures: the audience that is left, how often a moment is replayed, or any other score."""
Mismatch = Literal["skip", "keep", "stretch"]
"""What to do with a heatmap whose length is not its video's."""

# YouTube rounds a video's length to whole seconds, and its picture may end before its sound.
_LENGTH_SLACK = 2.0
_LENGTH_SHARE = 0.005
# Tables with rounded or inclusive times leave up to this between bins that adjoin.
_BIN_SLACK = 1.0
# A bin this narrow pins the curve's value at a cut.
_SLIVER = 1e-5
# A bin that is this close to a clip's length is as wide as the clip.
_ROUNDING = 0.001

Bin = tuple[float, float, float]
BinColumns = tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]


class Length(NamedTuple):
    """Holds a video's duration."""

    seconds: float
    exact: bool
    """If not, the video is at least this long: it is damaged, unfinished or ready-cut."""


@dataclass(frozen=True)
class Heatmap:
    """Holds a video's curve as bins, in order of their centres, with times in seconds."""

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
    curve_type: CurveType | None = None
    """None until it is stored, unless its file says."""
    trend: tuple[float, ...] | None = None
    """The value that each bin would have without bumps and dips. None until it is stored."""
    # The rest is what a file says that helps to place the curve. It is not stored.
    unit: TimeUnit | None = field(default=None, compare=False)
    """The unit of its times, where its file leaves no doubt. A stored curve is always in seconds."""
    download: Download | None = field(default=None, compare=False)
    by_file: bool = field(default=False, compare=False)
    """Whether its name is a file's, rather than an id."""
    other_names: tuple[str, ...] = field(default=(), compare=False)
    """What its video may be called, if no video has its name."""
    positions: tuple[float, float] | None = field(default=None, compare=False)
    """The first and last position, if its file gave no ends. Until it is placed, bins start at positions."""

    @property
    def bins(self) -> list[Bin]:
        """Return the start, end and value of each bin."""
        return list(zip(self.start_s, self.end_s, self.value, strict=True))

    @property
    def length(self) -> float:
        """Return the time at which the curve ends, in seconds."""
        return max(self.end_s)

    @property
    def bin_seconds(self) -> float:
        """Return the median width of a bin, in seconds."""
        return float(np.median(np.subtract(self.end_s, self.start_s)))

    def at(self, times: ArrayLike) -> NDArray[np.float64]:
        """Interpolate the curve at times in seconds, with NaN for a time outside all bins.

        The line runs through the bins' centres, and is level before the first and after the last.
        """
        times = np.asarray(times, float)
        starts, ends = np.array(self.start_s), np.array(self.end_s)
        reach = np.maximum.accumulate(ends)
        runs = np.flatnonzero(starts[1:] - reach[:-1] > min(_BIN_SLACK, self.bin_seconds / 2)) + 1
        firsts, lasts = np.r_[0, runs], np.r_[runs, len(starts)] - 1
        run = np.maximum(np.searchsorted(starts[firsts], times, "right") - 1, 0)
        centres = (starts + ends) / 2
        values = np.interp(times.clip(centres[firsts][run], centres[lasts][run]), centres, self.value)
        begins = np.minimum.reduceat(starts, firsts)
        return np.where((times >= begins[run]) & (times <= reach[lasts][run]), values, np.nan)

    def over(self, starts: ArrayLike, ends: ArrayLike) -> NDArray[np.float64]:
        """Return the label of each clip, or NaN where it has none. The clips are in order of time.

        Where bins are narrower than the clip, it is their mean, weighted by overlap. Elsewhere it is the
        paper's: the line through the bins' centres, at the clip's centre.
        """
        starts, ends = np.asarray(starts, float), np.asarray(ends, float)
        bin_starts, bin_ends, values = np.array([self.start_s, self.end_s, self.value], float)
        widths = bin_ends - bin_starts
        if self.whole:  # Its bins are all of one width, except where a download was cut.
            widths[:] = widths.max()
        at_centres = self.at((starts + ends) / 2)

        # Each pair of a bin and a clip that overlap.
        firsts = np.searchsorted(np.maximum.accumulate(ends), bin_starts, "right")
        counts = np.maximum(np.searchsorted(starts, bin_ends) - firsts, 0)
        bins = np.repeat(np.arange(len(values)), counts)
        clips = np.arange(counts.sum()) + np.repeat(firsts + counts - counts.cumsum(), counts)
        overlaps = np.minimum(bin_ends[bins], ends[clips]) - np.maximum(bin_starts[bins], starts[clips])
        overlaps = overlaps.clip(min=0)

        is_narrow = widths[bins] < (ends - starts)[clips] - _ROUNDING
        averaged = np.bincount(clips[is_narrow], overlaps[is_narrow], len(starts)) > 0
        covered = np.bincount(clips, overlaps, len(starts))
        averaged &= ~np.isnan(at_centres) | (covered >= (ends - starts) / 2)
        # Summing each value's rise over the lowest keeps a level stretch exactly level.
        lowest = np.full(len(starts), values.max())
        np.minimum.at(lowest, clips, values[bins])
        rises = np.bincount(clips, overlaps * (values[bins] - lowest[clips]), len(starts))
        at_centres[averaged] = lowest[averaged] + rises[averaged] / covered[averaged]
        return at_centres

    def scaled(self, factor: float) -> Self:
        """Return this curve with its times multiplied."""
        starts, ends = (np.array([self.start_s, self.end_s]) * factor).tolist()
        positions = self.positions and (self.positions[0] * factor, self.positions[1] * factor)
        return replace(self, start_s=tuple(starts), end_s=tuple(ends), positions=positions)

    def cut_to(self, stretches: Iterable[Stretch]) -> Self:
        """Return the curve of a video that is these stretches of this one's, joined end to end."""
        bins: dict[float, Bin] = {}
        position = 0.0
        for first, last in stretches:
            last = min(last, self.length)
            for start, end, value in self._bins_within(first, last):
                moved = (start - first + position, end - first + position, value)
                if moved[1] - moved[0] > _SLIVER / 2 and not np.isnan(value):
                    bins[moved[0] + moved[1]] = moved
            position += last - first
        if not bins:
            raise ValueError("its heatmap covers none of the section that was downloaded")
        starts, ends, values = ordered_bins(bins.values())
        return replace(self, start_s=starts, end_s=ends, value=values, download=None)

    def _bins_within(self, first: float, last: float) -> Iterator[Bin]:
        """Yield the bins of a stretch. Those at its edges are divided so that the line stays where it was."""
        edge_bins = [(first, first + _SLIVER), (last - _SLIVER, last)] if last - first > _SLIVER else []
        for start, end, value in self.bins:
            if first <= start and end <= last:
                yield start, end, value
            elif start < last and first < end:
                centre = (start + end) / 2
                edges = {max(start, first), min(end, last)}
                reach = min(centre - min(edges), max(edges) - centre)
                if reach > 0:
                    edges |= {centre - reach, centre + reach}
                edge_bins += pairwise(sorted(edges))
        values = self.at([(start + end) / 2 for start, end in edge_bins]).tolist()
        yield from ((start, end, value) for (start, end), value in zip(edge_bins, values, strict=True))

    def weighted(self, heat: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return log(1 + heat * views), or NaN without a view count.

        This is the paper's target before it is standardised.
        """
        return np.log1p(np.where(heat >= 0, heat, np.nan) * (np.nan if self.views is None else self.views))

    def excess(self, seconds: float) -> float:
        """Return the seconds by which the curve runs past a video of that length, or 0 if they agree."""
        difference = self.length - seconds
        return difference if abs(difference) > max(_LENGTH_SLACK, _LENGTH_SHARE * seconds) else 0


def even_bins(values: Sequence[float | None], length: float) -> BinColumns:
    """Return `ordered_bins` for values that divide a length equally. A value of None is a gap."""
    count = len(values)
    return ordered_bins(
        (length * n / count, length * (n + 1) / count, float(value))
        for n, value in enumerate(values)
        if value is not None
    )


def ordered_bins(bins: Iterable[Bin]) -> BinColumns:
    """Return the bins' starts, ends and values in order. Raises ValueError if they make no curve."""
    ordered = sorted(set(bins), key=lambda one: one[0] + one[1])
    if not ordered:
        raise ValueError("it has no value")
    if not np.isfinite(ordered).all():
        raise ValueError("a time or value is not a finite number")
    for (start, end, _), before in zip(ordered, [None, *ordered], strict=False):
        if not 0 <= start < end:
            raise ValueError(f"a bin runs from {start:g} s to {end:g} s; it must end after it starts")
        if before and before[0] + before[1] == start + end:
            raise ValueError(f"the bin from {start:g} s to {end:g} s is given twice, with different values")
    starts, ends, values = zip(*ordered, strict=True)
    return starts, ends, values
