"""Crops a reel to another aspect, by following predicted gaze.

Each shot has its own crop. It stands still unless the gaze moves far enough to be worth a smooth pan.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.editing.masks import runs_of
from clipgist.editing.plan import Plan, Segment, Size
from clipgist.models import builtin
from clipgist.video.frame_stats import FrameStats
from clipgist.video.frames import read_frames
from clipgist.video.spans import SECOND
from clipgist.video.stills import Pixels, Shape

# The largest frame of H.264's level 5.2, beyond which phones and browsers play nothing.
_MAX_SIZE = (4096, 2304)
_GAZE_SHAPE = Shape(224, square=True)
_GAZE_BATCH = 8
_SAMPLE_SECONDS = 1
_POSITIONS = 65
_BINS = 256
# Gaze at the crop's edge counts for this much less than in its middle, which keeps the subject off the edge.
_TAPER = 0.2
# Gains are shares of the gaze. Moves are in lengths of the crop, and speeds in those a second.
_MOVE_COST = 0.08
_SPEED_COST = 0.05
_MIN_PAN_GAIN = 0.005
_MIN_PAN_LENGTH = 0.4
_MIN_PAN_SECONDS = 1.5
_EASE_SECONDS = 0.35

PredictGaze = Callable[[Pixels], NDArray[np.float32]]
"""A function that does as `builtin.gaze_of`."""


def reel_sizes(shown: tuple[float, float], aspect_ratio: float | None) -> tuple[Size, Size]:
    """Return the size of the whole picture, and of its largest crop to an aspect that has even sides."""
    scale = min(_MAX_SIZE[0] / max(shown), _MAX_SIZE[1] / min(shown), 1)
    width, height = (max(round(side * scale), 2) for side in shown)
    ratio = aspect_ratio or width / height

    def even(wanted: float, limit: int) -> int:
        return max(min(round(wanted / 2), limit // 2), 1) * 2

    return (width, height), (even(height * ratio, width), even(width / ratio, height))


def reframe(plan: Plan, stats: FrameStats, gaze: PredictGaze | None = None) -> Plan:
    """Return the plan with a corner for the crop in each frame of its segments."""
    slack = np.subtract(plan.picture_size, plan.size)
    axis = int(slack.argmax())
    if slack[axis] < 2 or not plan.best_moment:
        return plan
    seconds = stats.pts_us / SECOND
    shots = list(_shots(plan, stats))
    samples = [_sampled_frames(shot, seconds) for shot in shots]
    profiles = _gaze_profiles(plan.location, np.concatenate(samples).tolist(), axis, gaze or builtin.gaze_of)
    share = plan.size[axis] / plan.picture_size[axis]
    corners = {}
    for shot, sampled in zip(shots, samples, strict=True):
        seen = [frame for frame in sampled if frame in profiles]
        path = crop_path([profiles[frame] for frame in seen], seconds[seen], seconds[shot], share)
        for frame, offset in zip(shot, np.rint(path * slack[axis]).astype(int).tolist(), strict=True):
            corners[frame] = (0, offset) if axis else (offset, 0)

    def cropped(segment: Segment) -> Segment:
        return replace(segment, corners=tuple(corners[frame] for frame in segment.frames))

    return replace(plan, segments=list(map(cropped, plan.segments)), best_moment=cropped(plan.best_moment))


def crop_path(profiles: Sequence[Floats], sample_times: Floats, times: Floats, share: float) -> Floats:
    """Return where the crop lies at each time of one shot, from 0 at one end of its travel to 1 at the other.

    Args:
        profiles: For each sampled frame, the share of gaze in equal strips along the crop's travel.
        sample_times: The seconds at which those frames appear, in order.
        times: The seconds at which all the shot's frames appear.
        share: The share of the picture's length that the crop covers.
    """
    if not profiles:
        return np.full(len(times), 0.5)
    positions = np.linspace(0, 1, _POSITIONS)
    # Each frame is blended with its neighbours, so that one stray glance moves nothing.
    padded = np.pad(profiles, ((1, 1), (0, 0)), mode="edge")
    gains = _gains(padded[:-2] + 2 * padded[1:-1] + padded[2:], positions, share)
    # Of equally good places, the one nearest the middle.
    gains -= 1e-6 * np.abs(positions - 0.5)
    still = int(gains.sum(axis=0).argmax())
    if times[-1] - times[0] >= _MIN_PAN_SECONDS:
        places = positions * (1 - share) / share
        steps = _best_pan(gains, np.diff(sample_times), places)
        gain = np.mean(gains[np.arange(len(gains)), steps] - gains[:, still])
        # Each change of direction must earn as much again, so that the crop does not wander.
        directions = [direction for direction in np.sign(np.diff(steps)) if direction]
        pans = 1 + np.count_nonzero(np.diff(directions))
        if gain >= pans * _MIN_PAN_GAIN and np.ptp(places[steps]) >= _MIN_PAN_LENGTH:
            even_times, step = np.linspace(times[0], times[-1], len(times), retstep=True)
            path = np.interp(even_times, sample_times, positions[steps])
            eased = cv2.GaussianBlur(
                path[None], (0, 1), _EASE_SECONDS / step, borderType=cv2.BORDER_REPLICATE
            )
            return np.asarray(np.interp(times, even_times, eased[0]))
    return np.full(len(times), positions[still])


def _shots(plan: Plan, stats: FrameStats) -> Iterator[range]:
    """Yield the shots of the reel. Two segments that follow on in the video have no cut between them."""
    is_chosen = np.zeros(len(stats.is_blank), bool)
    for segment in plan.segments:
        is_chosen[segment.frames.start : segment.frames.stop] = True
    for run in runs_of(is_chosen):
        cuts = stats.cuts[(run.start < stats.cuts) & (stats.cuts < run.stop)].tolist()
        yield from (range(start, stop) for start, stop in pairwise([run.start, *cuts, run.stop]))


def _sampled_frames(shot: range, seconds: Floats) -> list[int]:
    """Return frames about a second apart, from near a shot's start to near its end."""
    duration = seconds[shot.stop] - seconds[shot.start]
    count = int(duration / _SAMPLE_SECONDS + 1.25)
    inset = duration / 2 if count == 1 else _SAMPLE_SECONDS / 4
    times = np.linspace(seconds[shot.start] + inset, seconds[shot.stop] - inset, count)
    return sorted(set((np.searchsorted(seconds, times, side="right") - 1).tolist()))


def _gaze_profiles(location: str, frames: Sequence[int], axis: int, gaze: PredictGaze) -> dict[int, Floats]:
    """Return each frame's predicted gaze along its width, or with an `axis` of 1 along its height."""
    profiles: dict[int, Floats] = {}
    decoded = read_frames(location, frames, _GAZE_SHAPE)
    while batch := dict(islice(decoded, _GAZE_BATCH)):
        maps = gaze(np.stack(list(batch.values())))
        profiles.update(zip(batch, maps.sum(axis=1 + axis, dtype=np.float64), strict=True))
    return profiles


def _gains(profiles: Floats, positions: Floats, share: float) -> Floats:
    """Return how much of each profile's gaze the crop keeps at each position, as (profiles, positions)."""
    places = (np.arange(_BINS) + 0.5) / _BINS
    strips = (np.arange(profiles.shape[1]) + 0.5) / profiles.shape[1]
    fine = np.array([np.interp(places, strips, profile) for profile in profiles])
    centres = share / 2 + positions * (1 - share)
    distances = np.abs(places[:, None] - centres)
    inside = ((share / 2 - distances) * _BINS + 0.5).clip(0, 1)
    weights = inside * (1 - _TAPER * (2 * distances / share) ** 2)
    return np.asarray(fine / fine.sum(axis=1, keepdims=True) @ weights)


def _best_pan(gains: Floats, gaps: Floats, places: Floats) -> list[int]:
    """Return the position at each sample that gives the most gain less the cost of moving, by Viterbi."""
    moves = np.abs(places[:, None] - places)
    totals = gains[0]
    origins = []
    for gain, gap in zip(gains[1:], gaps, strict=True):
        options = totals - _MOVE_COST * moves - _SPEED_COST * moves**2 / gap
        origins.append(options.argmax(axis=1))
        totals = gain + options.max(axis=1)
    steps = [int(totals.argmax())]
    for origin in reversed(origins):
        steps.append(int(origin[steps[-1]]))
    return steps[::-1]
