"""Finds each frame's presentation time by demuxing ahead of decoding. Headers are not trusted."""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import av
import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.errors import VideoError
from clipgist.video.container import logged_errors
from clipgist.video.packets import REORDER_DEPTH, Demuxer
from clipgist.video.recording import Recording, TimedPacket
from clipgist.video.refusals import NO_FRAMES
from clipgist.video.spans import FOREVER, SECOND, Span

MAX_HOURS = 48
MAX_DURATION = MAX_HOURS * 3600 * SECOND
MAX_FRAMES = 25_000_000
MAX_FRAME_RATE = 10_000
"""On average over `_RATE_SECONDS`, so a high-speed camera's short burst may be at any rate."""

_RATE_SECONDS = 10
_STRAY = 2 * REORDER_DEPTH
_LOST_PACKETS_GAP = SECOND // 2
_TOO_FAST = (
    f"the video is over the limit of {MAX_FRAME_RATE * _RATE_SECONDS:,} frames in {_RATE_SECONDS} seconds; "
    "save it at the rate at which it is meant to be watched"
)
_TOO_MANY = f"the video is over the limit of {MAX_FRAMES:,} frames; cut it into parts"


@dataclass
class Timeline:
    """Holds the times of the frames in and around a span, in microseconds."""

    pts_us: Sequence[int] = ()
    """Frame `i` is on screen from `pts_us[i]` to `pts_us[i + 1]`."""
    keys: Sequence[int] = ()
    """The times of the key frames, in ascending order."""
    damage: list[Span] = field(default_factory=list)
    """The spans whose frames are missing or corrupt."""
    duration: int = FOREVER
    """Where the video ends, if the scan got that far."""
    unread: str | None = None
    """Why some of the picture was passed over, where that is not for damage."""
    is_anchor: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """Which frames are shown after all that were decoded before them, as I- and P-frames are."""
    is_leaf: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """Which B-frames are shown before the next one to be decoded. Usually no frame is built from these."""
    sizes: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    """The bytes of each frame's packet."""

    @cached_property
    def key_frames(self) -> Indices:
        """The index of each key frame. One that is not shown has that of the next frame."""
        return np.unique(np.searchsorted(self.pts_us, self.keys))

    @cached_property
    def _anchors(self) -> Indices:
        return np.flatnonzero(self.is_anchor)

    def anchors_after(self, indices: Indices) -> Indices:
        """Return the first anchor at or after each frame, which is the last frame that it can depend on."""
        return self._anchors[np.searchsorted(self._anchors, indices)]

    def key_before(self, time: int) -> int:
        """Return the time of the last key frame at or before `time`, or else of the first key frame."""
        return self.keys[max(bisect_right(self.keys, time) - 1, 0)]

    def first_after_anchor(self, index: int) -> int:
        """Return the first of the B-frames just before a frame, or that frame if there are none."""
        while index and not self.is_anchor[index - 1]:
            index -= 1
        return index

    def mark_corrupt(self, time: int) -> None:
        """Mark a frame as damaged, with the B-frames just before it and the rest of its GOP."""
        first = self.first_after_anchor(min(bisect_left(self.pts_us, time), len(self.is_anchor)))
        self.mark_damage(min(time, self.pts_us[first]), time)

    def mark_damage(self, start: int, end: int) -> None:
        """Mark frames as damaged from `start` to the end of the GOP that holds `end`."""
        after = bisect_right(self.keys, end)
        span = Span(start, self.keys[after] if after < len(self.keys) else FOREVER)
        if self.damage and self.damage[-1].start <= start <= self.damage[-1].end:
            span = Span(self.damage[-1].start, max(span.end, self.damage.pop().end))
        self.damage.append(span)


def check_frame_count(count: int, duration: int) -> None:
    """Raise VideoError if `count` frames in `duration` microseconds is over the limit on frames or rate."""
    if count > MAX_FRAMES:
        raise VideoError(_TOO_MANY)
    if count > MAX_FRAME_RATE * max(duration / SECOND, _RATE_SECONDS):
        raise VideoError(_TOO_FAST)


def scan(demuxer: Demuxer, span: Span) -> Timeline:
    """Demux a span and a little on each side into a timeline, marking where the container is damaged.

    Raises:
        VideoError: The video has no frames, has timestamps in no order, or is over a limit.
    """
    timeline = Timeline()
    breaks = []
    times = array("q")
    sizes = array("i")
    keys = array("q")
    recent: deque[tuple[TimedPacket, Recording]] = deque(maxlen=_STRAY)
    shown_keys: deque[int] = deque(maxlen=2)
    latest = 0
    packets_past_end = 0
    since_corrupt = REORDER_DEPTH
    burst = MAX_FRAME_RATE * _RATE_SECONDS
    restarted = False
    with logged_errors() as errors:
        try:
            for packet, time in demuxer.packets(span.start):
                recording = demuxer.recording
                if time > MAX_DURATION:
                    raise VideoError(f"the video is over the limit of {MAX_HOURS} hours; cut it into parts")
                if packet.is_keyframe and not packet.is_discard and recording.indexed:
                    # One key frame with a wrong time may be later than the next, but two are not.
                    restarted = bool(shown_keys) and time < latest - SECOND and time <= min(shown_keys)
                    if restarted:
                        break
                    shown_keys.append(time)
                if packet.is_keyframe:
                    keys.append(time)
                since_corrupt = 0 if packet.is_corrupt else since_corrupt + 1
                if recording.joinable:
                    # A clean join is flagged as corrupt too; only a loss leaves a gap in time.
                    broken = since_corrupt < REORDER_DEPTH and time - latest > _LOST_PACKETS_GAP
                else:
                    broken = packet.is_corrupt
                if broken or (errors and any(source == recording.log_name for _, source, _ in errors)):
                    mends_itself = packet.is_keyframe and not packet.is_corrupt
                    breaks.append(Span(min([*times[-3:], time]), time - 1 if mends_itself else time))
                errors.clear()
                if time >= max(keys[0], 0) and not packet.is_discard:
                    times.append(time)
                    sizes.append(packet.size)
                    recent.append(((packet, time), recording))
                    latest = max(latest, time)
                    if len(times) > burst:
                        check_frame_count(len(times), FOREVER)
                        check_frame_count(burst + 1, latest - times[-burst - 1])
                packets_past_end = packets_past_end + 1 if time >= span.end else 0
                if packets_past_end > REORDER_DEPTH:
                    break
            cut_short = any(source == demuxer.recording.log_name for _, source, _ in errors)
        except av.FFmpegError:
            cut_short = True
    if not times:
        if span.start <= 0:
            raise VideoError(NO_FRAMES)
        return scan(demuxer, Span(0, span.end))  # The seek landed in damage at the end.
    is_kept, holes = _find_strays(np.frombuffer(times, np.int64))
    kept = np.frombuffer(times, np.int64)[is_kept]
    shown, places = np.unique(kept, return_index=True)
    pts_us = timeline.pts_us = array("q", shown.tobytes())
    is_anchor = kept == np.maximum.accumulate(kept)
    timeline.is_anchor = is_anchor[places]
    timeline.is_leaf = (~is_anchor & np.append(kept[1:] > kept[:-1], True))[places]
    timeline.sizes = np.frombuffer(sizes, np.int32)[is_kept][places]
    (last, _), recording = next((entry for entry in recent if entry[0][1] == pts_us[-1]), recent[-1])
    pts_us.append(pts_us[-1] + recording.duration_of(last))
    timeline.keys = array("q", np.sort(keys).tobytes())
    other_track = sorted(span for part in demuxer.parts for span in part.other_track)
    gaps = [Span(gap.start, gap.end - 1) for gap in other_track if gap.end - gap.start > _LOST_PACKETS_GAP]
    for broken_span in sorted([*breaks, *holes, *gaps, *demuxer.breaks]):
        timeline.mark_damage(*broken_span)
    if packets_past_end <= REORDER_DEPTH:
        timeline.duration = pts_us[-1]
        if not restarted and (cut_short or demuxer.recording.is_truncated(timeline.duration)):
            timeline.mark_damage(int(kept[-3:].min()), FOREVER)
    timeline.unread = demuxer.unread
    if restarted:
        timeline.unread = (
            f"its clock starts again at {pts_us[-1] / SECOND:.1f} s, where another recording is "
            "joined to it, and the rest was left out; convert it with `ffmpeg -i FILE -c copy out.ts`"
        )
    elif other_track:
        timeline.unread = (
            f"its picture changes to or from another stream at {other_track[0].start / SECOND:.1f} s, "
            "which was left out; save each stream with `ffmpeg -i FILE -map 0:v:N out.mp4`, for N from 0"
        )
    return timeline


def _find_strays(times: NDArray[np.int64]) -> tuple[Mask, list[Span]]:
    """Say which timestamps are no further out of order than B-frames explain, and list the others' gaps."""
    order = np.argsort(times, kind="stable")
    strays = order[np.abs(order - np.arange(len(times))) > _STRAY]
    is_kept = np.ones(len(times), bool)
    if not len(strays):
        return is_kept, []
    is_kept[strays] = False
    kept = np.flatnonzero(is_kept)
    if not len(kept):
        raise VideoError("its frames' times are in no order; the file is damaged")
    after = np.unique(np.searchsorted(kept, strays))
    around = {(int(times[kept[max(n - 1, 0)]]), int(times[kept[min(n, len(kept) - 1)]])) for n in after}
    return is_kept, [Span(*sorted(pair)) for pair in around]
