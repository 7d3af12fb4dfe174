"""Finds where a video shows the same footage again, as in a replay, a teaser or a loop.

Frames match if they are much more alike than either is to the frames just around it, so a fixed camera's
quiet stretches are not taken for copies of each other. A still picture repeats only as a whole shot.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.editing.masks import runs_of
from clipgist.video.fingerprint import CELLS

# Distances are sums of squares over the cells, whose brightness runs from 0 to 255.
_NOISE = CELLS * 1.0**2
_NOISE_MARGIN = 4
_MAX_DISTANCE = CELLS * 2.5**2
_MIN_MOTION = CELLS * 1.0**2
_SHARE_OF_MOTION = 0.1
_STILL_LEVELS = 3
_MOTION_SECONDS = 0.5
_PROBE_SECONDS = 0.25
_MIN_MOVING_SECONDS = 1
_DISTANCES_AT_ONCE = 1 << 20

Cells = NDArray[np.uint8]


class Repeat(NamedTuple):
    """Says that some frames are shown again, `offset` frames later or, if that is negative, earlier."""

    frames: range
    offset: int


def find_repeats(cells: Cells, frames: range, fps: float, min_offset: int) -> list[Repeat]:
    """Return the repeats of any part of some frames, with later ones first.

    Args:
        cells: Every frame's brightness on a fingerprint's grid.
        frames: The frames to look for.
        fps: The video's frames a second.
        min_offset: How many frames apart two showings must be.
    """
    indices = np.arange(frames.start, frames.stop)
    gap = max(round(_MOTION_SECONDS * fps), 1)
    # The lesser of the two, since a cut changes the picture on only one side.
    motion = np.minimum(_distances(cells, indices, -gap), _distances(cells, indices, gap))
    limits = np.minimum(_SHARE_OF_MOTION * motion, _MAX_DISTANCE)
    is_moving = motion >= _MIN_MOTION
    step = max(round(_PROBE_SECONDS * fps), 1)
    min_moving = max(round(_MIN_MOVING_SECONDS * fps), 2)
    probes = np.flatnonzero(is_moving)[::step]
    if not len(probes):
        return []
    offsets, votes = np.unique(
        np.concatenate(list(_matching_offsets(cells, indices[probes], limits[probes]))), return_counts=True
    )
    is_candidate = (np.abs(offsets) >= min_offset) & (votes >= min_moving // step // 2)
    repeats = []
    for offset in offsets[is_candidate][::-1].tolist():
        distances = _distances(cells, indices, offset)
        distances[(indices + offset < 0) | (indices + offset >= len(cells))] = np.inf
        is_match = is_moving & (distances <= limits)
        if is_match.sum() < min_moving:
            continue
        # Where little moves, two showings may differ by as much as encoding made their moving frames differ.
        noise = np.clip(_NOISE_MARGIN * np.median(distances[is_match]), _NOISE, _MAX_DISTANCE)
        is_alike = _majority(distances <= np.maximum(limits, noise), step)
        for run in runs_of(is_alike & np.isfinite(distances)):
            if is_match[run.start : run.stop].sum() >= min_moving:
                repeats.append(Repeat(frames[run.start : run.stop], offset))
    return repeats


def find_still_repeats(cells: Cells, cuts: Indices, frames: range) -> Iterator[range]:
    """Yield the other shots that show the same still picture as a shot in which some of these frames lie."""
    edges = np.concatenate([[0], cuts, [len(cells)]])
    first_frames = cells[edges[:-1]].astype(np.float32)

    def is_still(shot: int) -> bool:
        return bool(np.ptp(cells[edges[shot] : edges[shot + 1]], axis=0).max() <= _STILL_LEVELS)

    shots: list[int] = np.flatnonzero((edges[:-1] < frames.stop) & (edges[1:] > frames.start)).tolist()
    for shot in filter(is_still, shots):
        is_same = np.square(first_frames - first_frames[shot]).sum(axis=1) <= _NOISE
        for other in np.flatnonzero(is_same).tolist():
            if other != shot and is_still(other):
                yield range(edges[other], edges[other + 1])


def _majority(mask: Mask, reach: int) -> Mask:
    """Say where most values within `reach` are True. This fills small holes and moves no edge."""
    return np.convolve(np.pad(mask, reach, mode="edge"), np.ones(2 * reach + 1), "valid") > reach


def _distances(cells: Cells, indices: Indices, offset: int) -> NDArray[np.float32]:
    """Return the distance from each of some frames to the one `offset` later, or else to the video's edge."""
    others = cells[(indices + offset).clip(0, len(cells) - 1)]
    return np.asarray(np.square(cells[indices].astype(np.float32) - others).sum(axis=1))


def _matching_offsets(cells: Cells, probes: Indices, limits: NDArray[np.float32]) -> Iterator[Indices]:
    """Yield, in batches, the offset from each probe to the best of each run of frames within its limit."""
    ours = cells[probes].astype(np.float32)
    room = (limits - np.square(ours).sum(axis=1))[:, None]
    batch = max(_DISTANCES_AT_ONCE // max(len(probes), CELLS), 1)
    for first in range(0, len(cells), batch):
        theirs = cells[first : first + batch].astype(np.float32)
        excess = np.square(theirs).sum(axis=1) - 2 * ours @ theirs.T - room
        probe, other = np.nonzero(excess <= 0)
        before = excess[probe, np.maximum(other - 1, 0)]
        after = excess[probe, np.minimum(other + 1, len(theirs) - 1)]
        is_best = excess[probe, other] <= np.minimum(before, after)
        yield (first + other - probes[probe])[is_best]
