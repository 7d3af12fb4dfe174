"""Chooses the frames that give a clip's flags and fingerprint, so that those need no full decode.

The choice follows from the file's packets and the clip alone, and never from what else has been decoded.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from clipgist.arrays import Indices, Mask
from clipgist.video.flags import CUT_NEIGHBOURS
from clipgist.video.reader import VideoDecoder
from clipgist.video.spans import FOREVER, SECOND, Span
from clipgist.video.timeline import Timeline

# Three B-frames in a row fit in this at 24 frames a second. A fingerprint's slots are a little longer.
_LONGEST_GAP = 170_000
# In a video of key frames alone, each could be left out, and one is taken in each stretch this long.
_INTRA_STEP = SECOND // 8
# These are the steps of `embed`, so its frames cost the flags nothing.
_FLAG_STEP = 2 * SECOND
MARGIN = _FLAG_STEP
"""For flags without fingerprints, a timeline must reach this far on each side of its clips."""
# The usual length of a GOP is that in this much of the video's start.
_OPENING = 30 * SECOND
# A cut within a GOP makes a packet this many times the size of each anchor just before it.
_CUT_SIZE_RATIO = 2
_SIZE_NEIGHBOURS = 3
# The change up to a key frame that is out of turn is taken to have come within this many frames.
_SUDDEN_STEP = 2


class MeasuredFrames:
    """Chooses the measured frames of each clip of a chunk.

    Args:
        video: The open video.
        timeline: The chunk's frames.
        every_frame: Whether the pass decodes every frame anyway, so that all are measured.
        fingerprints: Whether clips get fingerprints. Those follow a whole clip, while flags alone can go
            without the end of most GOPs (groups of pictures).
    """

    def __init__(
        self, video: VideoDecoder, timeline: Timeline, *, every_frame: bool, fingerprints: bool
    ) -> None:
        self._timeline = timeline
        self._every_frame = every_frame or not video.can_skip
        self.fingerprints = fingerprints
        is_thorough = self._every_frame or fingerprints
        self._early_keys = np.zeros(0, np.intp) if is_thorough else _early_keys(video, timeline)

    def of(self, frames: range, picks: Sequence[int]) -> Indices:
        """Return the measured frames among a clip's `frames`. `picks` are those that its features take."""
        if self._every_frame:
            return np.arange(frames.start, frames.stop)
        spread = np.union1d(_spread(self._timeline, frames), self._around_large_anchors(frames))
        if self.fingerprints:
            return np.union1d(spread, [*frames[:2], *frames[-2:]])
        first, stop = np.searchsorted(self._stops, [frames.start, frames.stop])
        stops = np.union1d(self._stops[first : stop + 1], np.array(picks, np.intp))
        following = np.append(stops, -1)[np.searchsorted(stops, spread)]
        own_gop, following_gop = np.searchsorted(self._timeline.key_frames, [spread, following], "right")
        on_the_way = spread[(following >= spread) & (own_gop == following_gop)]
        chosen = np.union1d(on_the_way, stops[stops < frames.stop])
        # A cut needs a frame before it to be compared with.
        if not len(chosen) or chosen[0] in self._early_keys:
            return np.union1d(chosen, [frames.start])
        return chosen

    def steps(self, measured: Indices) -> Indices:
        """Return over how many frames each measured frame came to differ from the one before."""
        steps = np.diff(measured, prepend=measured[0])
        steps[(steps > _SUDDEN_STEP) & np.isin(measured, self._early_keys)] = _SUDDEN_STEP
        return steps

    def _around_large_anchors(self, frames: range) -> Indices:
        """Return every frame that the rule for cuts looks at, wherever a clip's packets suggest a cut."""
        first, stop = np.searchsorted(self._large_anchors, [frames.start + 1, frames.stop])
        near: list[int] = []
        for anchor in self._large_anchors[first:stop].tolist():
            # The cut may be at any of the B-frames before the anchor.
            start = self._timeline.first_after_anchor(anchor) - 1 - CUT_NEIGHBOURS
            near += range(max(start, frames.start), min(anchor + 1 + CUT_NEIGHBOURS, frames.stop))
        return np.array(near, np.intp)

    @cached_property
    def _large_anchors(self) -> Indices:
        """The anchors whose packets are much larger than those just before them in their GOP."""
        timeline = self._timeline
        anchors = np.setdiff1d(np.flatnonzero(timeline.is_anchor), timeline.key_frames)
        gops = np.searchsorted(timeline.key_frames, anchors)
        sizes = timeline.sizes[anchors].astype(int)
        before = np.zeros(len(sizes), int)
        for shift in range(1, _SIZE_NEIGHBOURS + 1):
            earlier = np.where(gops[shift:] == gops[:-shift], sizes[:-shift], 0)
            before[shift:] = np.maximum(before[shift:], earlier)
        return np.asarray(anchors[(before > 0) & (sizes > _CUT_SIZE_RATIO * before)])

    @cached_property
    def _stops(self) -> Indices:
        """The frames up to which flags have their GOPs decoded."""
        pts_us = np.asarray(self._timeline.pts_us)
        count = len(pts_us) - 1
        keys = self._timeline.key_frames[self._timeline.key_frames < count]
        middles_passed = (pts_us + _FLAG_STEP // 2 - 1) // _FLAG_STEP
        stops = np.concatenate(
            [
                np.flatnonzero(np.diff(middles_passed)),
                keys[_opens_step(pts_us[keys], SECOND)],
                self._early_keys,
                self._large_anchors + CUT_NEIGHBOURS,
            ]
        )
        return np.unique(np.minimum(stops, count - 1))


def _early_keys(video: VideoDecoder, timeline: Timeline) -> Indices:
    """Return the key frames that come out of turn, as an encoder places them where the scene changes."""
    has_opening = timeline.pts_us[0] <= 0 and (timeline.duration < FOREVER or timeline.pts_us[-1] > _OPENING)
    opening = timeline if has_opening else video.timeline(Span(0, _OPENING))
    first_keys = opening.key_frames[opening.key_frames < max(bisect_left(opening.pts_us, _OPENING), 1)]
    lengths, counts = np.unique(np.diff(first_keys, prepend=0), return_counts=True)
    usual = lengths[counts == counts.max()][-1]
    keys = timeline.key_frames
    return np.asarray(keys[1:][np.abs(np.diff(keys) - usual) > 1])


def _spread(timeline: Timeline, frames: range) -> Indices:
    """Return a clip's first and last frames, its anchors, and enough others to leave no long gap."""
    pts_us = np.asarray(timeline.pts_us)[frames.start : frames.stop]
    is_taken = timeline.is_anchor[frames.start : frames.stop].copy()
    first_key, stop_key = np.searchsorted(timeline.key_frames, [frames.start, frames.stop])
    keys = timeline.key_frames[first_key:stop_key] - frames.start
    alone = keys[:-1][np.diff(keys) == 1]
    is_taken[alone] = _opens_step(pts_us, _INTRA_STEP)[alone]
    is_taken[[0, -1]] = True
    while True:
        taken = np.flatnonzero(is_taken)
        is_long = (np.diff(pts_us[taken]) > _LONGEST_GAP) & (np.diff(taken) > 1)
        if not is_long.any():
            return taken + frames.start
        is_taken[(taken[:-1] + taken[1:])[is_long] // 2] = True


def _opens_step(times: Indices, step: int) -> Mask:
    """Say which of some ascending times are the first in their step of the clock."""
    return np.asarray(np.diff(times // step, prepend=-1) > 0)
