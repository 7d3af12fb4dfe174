"""Plans a video's highlights from its scores. Of the file, it reads only what lies around its choice."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from clipgist.arrays import Floats, Indices, Mask
from clipgist.editing.curve import frame_scores
from clipgist.editing.edit_points import edit_points
from clipgist.editing.filler import filler_frames
from clipgist.editing.frame_rate import FrameRate, find_frame_rate
from clipgist.editing.masks import edges_of, runs_of
from clipgist.editing.pauses import find_pauses
from clipgist.editing.plan import Plan, Segment
from clipgist.editing.reframing import PredictGaze, reel_sizes, reframe
from clipgist.editing.repeats import find_repeats, find_still_repeats
from clipgist.editing.selection import Points, best_segments
from clipgist.editing.source import measure_frames
from clipgist.errors import UsageError
from clipgist.inputs.sources import sounds_beside
from clipgist.models.scores import VideoScore
from clipgist.settings.highlights import ReelSettings
from clipgist.video.frame_stats import FrameStats
from clipgist.video.spans import SECOND, Span, microseconds

_STEP = SECOND // 2
_NEAR = SECOND
# To skip less than this between two segments looks like a fault, and not like a cut.
_MIN_GAP_SECONDS = 1
# A shorter blank is a flash, or a quick dip to black, and is part of its shot.
_MIN_BLANK = SECOND // 4
# Values are whole numbers, so that ties are exact. The video's range of scores is worth `_SCALE` a tick, and
# its worst footage `_FLOOR`, so that the budget is used. The smooth curve only settles ties.
_SCALE = 1_000_000
_FLOOR = 10_000
_TIE_BREAK = 100
# The best moment is where the score is within this share of the way from its peak down to the lowest.
_PEAK_SHARE = 0.5
_MAX_MOMENT_SECONDS = 10
_SHORT_REEL = 0.8
_MIN_FOOTAGE = SECOND
_ALL_FILLER = "It looks like titles, slides or a screen throughout, so those were not left out."


def plan_highlights(result: VideoScore, settings: ReelSettings, gaze: PredictGaze | None = None) -> Plan:
    """Choose the segments of a scored video, and how they are cropped.

    Args:
        result: The video's scores. Its file must be at `result.location`. If it has no `frame_stats`, the
            whole video is decoded for them.
        settings: The lengths of the reel and its segments, and its aspect.
        gaze: What predicts the gaze that a crop follows, if not this process's own encoder.

    Raises:
        VideoError: The file cannot be read.
    """
    if not result.location:
        raise UsageError(f"{result.video} was scored from an array; highlights are cut from a file")
    location = result.location
    stats = result.frame_stats or measure_frames(location)
    rate = find_frame_rate(stats.pts_us, stats.header_rate)
    scores, smooth = frame_scores(result, stats.pts_us)
    is_usable = _usable_frames(stats)
    is_footage = is_usable & ~filler_frames(result.filler, stats)
    # A recording of slides or of a screen looks like titles throughout, and has nothing better to show.
    has_footage = np.diff(stats.pts_us)[is_footage].sum() >= _MIN_FOOTAGE or (is_footage == is_usable).all()
    chooser = _Chooser(stats, rate, scores, smooth, is_footage if has_footage else is_usable, settings)
    chosen = chooser.choose()
    sound = None
    if chosen:
        candidate = sounds_beside([location]).get(location, location)
        # An end may move by twice `near`, and must then know of any pause that is near to it.
        heard = [_span(stats, run) for run in runs_of(chooser.around(chosen, 3 * chooser.near))]
        is_quiet = find_pauses(location, candidate, heard, stats.pts_us)
        if is_quiet is not None:
            sound = candidate
            chosen = chooser.choose(chooser.around(chosen, 2 * chooser.near), is_quiet) or chosen
    segments = list(map(chooser.segment, chosen))
    picture_size, size = reel_sizes(stats.size, settings.aspect_ratio)
    plan = Plan(
        video=result.video,
        location=location,
        sound=sound,
        model=result.model,
        model_id=result.model_id,
        query=result.query,
        duration_us=int(stats.pts_us[-1]),
        frame_rate=rate,
        timecode=stats.timecode,
        picture_size=picture_size,
        size=size,
        segments=segments,
        best_moment=chooser.segment(_best_moment(scores, segments, rate)) if segments else None,
        note=None,
        warnings=result.warnings,
    )
    notes = [_note(plan, result, settings, is_usable), _ALL_FILLER if segments and not has_footage else None]
    plan = replace(plan, note=" ".join(filter(None, notes)) or None)
    return reframe(plan, stats, gaze) if settings.aspect else plan


class _Chooser:
    """Chooses segments, as ranges of frames, by all the rules of a reel."""

    def __init__(
        self,
        stats: FrameStats,
        rate: FrameRate,
        scores: Floats,
        smooth: Floats,
        is_usable: Mask,
        settings: ReelSettings,
    ) -> None:
        self._stats = stats
        self._scores = scores
        self._ticks = rate.ticks(stats.pts_us)
        self._fps = float(rate.fps)
        self._is_usable = is_usable
        self._boundaries = np.union1d(stats.cuts, edges_of(self._is_usable))

        least_s, most_s = settings.segment_seconds
        leeway = microseconds(most_s - least_s)
        self._step = max(min(_STEP, leeway), round(SECOND / self._fps / 2), 1000)
        self.near = min(_NEAR, leeway // 3)

        def in_ticks(seconds: float) -> Fraction:
            return Fraction(microseconds(seconds), SECOND) / rate.time_base

        self._budget_us = microseconds(settings.seconds)
        self._unit = max(int(1 / rate.fps / rate.time_base), 1)
        self._budget = min(int(in_ticks(settings.seconds)), 2 * int(self._ticks[-1]))
        self._gap = max(int(in_ticks(min(_MIN_GAP_SECONDS, least_s))), 1)
        self._most = int(in_ticks(most_s))
        longest = max(map(self._length, runs_of(self._is_usable)), default=1)
        self._least = max(min(math.ceil(in_ticks(least_s)), self._most - self._unit + 1, longest), 1)

        shares = (np.stack([scores, smooth]) - scores.min()) / (np.ptp(scores) or np.inf)
        values = np.rint(_FLOOR + _SCALE * shares[0] + _TIE_BREAK * shares[1]).astype(np.int64)
        self._totals = _running_total(values * np.diff(self._ticks))
        min_offset = math.ceil(max(least_s, 1) * self._fps)
        self._repeats_of = cache(lambda frames: find_repeats(stats.cells, frames, self._fps, min_offset))

    def choose(self, within: Mask | None = None, is_quiet: Mask | None = None) -> list[range]:
        """Return the best segments in order, from among some frames and given where the sound pauses."""
        pts_us = self._stats.pts_us
        if len(self._is_usable) == 1:
            return []
        is_quiet = np.zeros(len(pts_us), bool) if is_quiet is None else is_quiet
        points = edit_points(pts_us, self._boundaries, is_quiet, step=self._step, near=self.near)
        is_open = self._is_usable.copy() if within is None else self._is_usable & within
        chosen = self._solve(points, is_open)
        while chosen and not self._close_repeats(chosen, is_open):
            previous = chosen
            chosen = self._solve(points, is_open)
            if not chosen:  # One turn of a short loop is too short for a segment.
                return [max(previous, key=self._mean_score)]
        return chosen

    def around(self, chosen: list[range], margin: int) -> Mask:
        """Say which frames lie within `margin` microseconds of these segments."""
        pts_us = self._stats.pts_us
        is_near = np.zeros(len(self._is_usable), bool)
        for frames in chosen:
            span = _span(self._stats, frames)
            is_near[slice(*np.searchsorted(pts_us, (span.start - margin, span.end + margin)))] = True
        return is_near

    def segment(self, frames: range) -> Segment:
        """Return the segment that these frames make."""
        return Segment(_span(self._stats, frames), frames, self._length(frames), self._mean_score(frames))

    def _length(self, frames: range) -> int:
        return int(self._ticks[frames.stop] - self._ticks[frames.start])

    def _mean_score(self, frames: range) -> float:
        durations = np.diff(self._ticks[frames.start : frames.stop + 1])
        return float(np.average(self._scores[frames.start : frames.stop], weights=durations))

    def _solve(self, points: Indices, is_open: Mask) -> list[range]:
        padded = np.pad(is_open, 1)
        points = points[padded[points] | padded[points + 1]]
        # Of equal choices, that with fewer ends is better, and then that with more of them on boundaries.
        costs = np.where(np.isin(points, self._boundaries), 1, 2)
        problem = Points(self._ticks[points], self._totals[points], _running_total(~is_open)[points], costs)
        budget = self._budget
        while True:
            pairs = best_segments(problem, budget, self._least, self._most, gap=self._gap, unit=self._unit)
            chosen = [range(points[first], points[last]) for first, last in pairs]
            # A file's times are rounded, and so can add up to a little more than their ticks do.
            spans = [_span(self._stats, frames) for frames in chosen]
            if sum(end - start for start, end in spans) <= self._budget_us:
                return chosen
            budget -= self._unit

    def _close_repeats(self, chosen: list[range], is_open: Mask) -> bool:
        """Close the other showings of each segment, from the best down. Return whether all segments stay."""
        is_kept = np.zeros(len(is_open), bool)
        for frames in sorted(chosen, key=lambda frames: -self._mean_score(frames)):
            if is_open[frames.start : frames.stop].any():
                for shot in find_still_repeats(self._stats.cells, self._stats.cuts, frames):
                    is_open[shot.start : shot.stop] &= is_kept[shot.start : shot.stop]
            for shown, offset in self._repeats_of(frames):
                originals = np.arange(shown.start, shown.stop)
                copies = originals[is_open[originals]] + offset
                is_open[copies[~is_kept[copies]]] = False
            is_kept[frames.start : frames.stop] = is_open[frames.start : frames.stop]
        return all(is_open[frames.start : frames.stop].all() for frames in chosen)


def _span(stats: FrameStats, frames: range) -> Span:
    return Span(int(stats.pts_us[frames.start]), int(stats.pts_us[frames.stop]))


def _running_total(values: np.ndarray) -> np.ndarray:
    """Return the sum of the values before each one, and then that of them all."""
    return np.concatenate([[0], np.cumsum(values, dtype=np.int64)])


def _usable_frames(stats: FrameStats) -> Mask:
    is_usable = stats.is_intact.copy()
    for run in runs_of(stats.is_blank):
        start, end = _span(stats, run)
        if end - start >= _MIN_BLANK or run.start == 0 or run.stop == len(is_usable):
            is_usable[run.start : run.stop] = False
    return is_usable


def _best_moment(scores: Floats, segments: list[Segment], rate: FrameRate) -> range:
    """Return the frames around the peak of the best segment in which the score stays near that peak."""
    frames = max(segments, key=lambda segment: segment.score).frames
    inside = scores[frames.start : frames.stop]
    peak = int(inside.argmax())
    threshold = inside[peak] - _PEAK_SHARE * (inside[peak] - scores.min())
    run = next(run for run in runs_of(inside >= threshold) if peak in run)
    most = math.ceil(_MAX_MOMENT_SECONDS * rate.fps)
    first = max(run.start, min(peak, run.stop - most))
    return frames[first : min(run.stop, first + most)]


def _note(plan: Plan, result: VideoScore, settings: ReelSettings, is_usable: Mask) -> str | None:
    """Say why the reel is not the highlights that were asked for, or return None if it is."""
    least, most = settings.segment_seconds
    duration_s = plan.duration_us / SECOND
    if len(is_usable) == 1:
        return "This is a single picture, so it has no highlights."
    if not is_usable.any():
        return "The video is blank or damaged throughout, so it has no highlights."
    if not plan.segments:
        return f"No run of the video's frames lasts from {least:g} to {most:g} s, so it has no highlights."
    if duration_s <= settings.seconds:
        is_whole = sum(len(segment.frames) for segment in plan.segments) == len(is_usable)
        return (
            f"The video lasts {duration_s:.1f} s, so it is no longer than the {settings.seconds:g} s asked "
            f"for, and the reel holds all of it{'' if is_whole else ' that can be used'}. Give fewer "
            "--seconds for its best part."
        )
    sentences = []
    if not result.top_moments():
        sentences.append("No moment stands out, so these segments are little better than any others.")
    if plan.seconds < _SHORT_REEL * settings.seconds:
        sentences.append(
            f"Only {plan.seconds:.1f} s could be used: the rest is titles or other filler, is blank, damaged "
            f"or repeated, or does not fit segments of {least:g} to {most:g} s."
        )
    return " ".join(sentences) or None
