"""When each frame is shown, found by demuxing ahead of decoding. Headers are not believed."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

import av
import numpy as np

from clipgist.errors import VideoError
from clipgist.video.container import logged_errors
from clipgist.video.packets import NO_FRAMES, REORDER_DEPTH, Demuxer, Timed
from clipgist.video.spans import FOREVER, SECOND, Span

MAX_HOURS = 48
MAX_DURATION = MAX_HOURS * 3600 * SECOND
_STRAY = 2 * REORDER_DEPTH
_LOST_PACKETS_GAP = SECOND // 2


@dataclass
class Timeline:
    """The frames around a span. Frame `i` is on screen from `edges[i]` to `edges[i + 1]`."""

    edges: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    damage: list[Span] = field(default_factory=list)
    duration: int = FOREVER
    """Where the video ends, if the scan got that far."""

    def key_before(self, time: int) -> int:
        return self.keys[max(bisect_right(self.keys, time) - 1, 0)]

    def mark_damage(self, start: int, end: int) -> None:
        """Frames are spoilt from `start` until the first key frame after `end`."""
        after = bisect_right(self.keys, end)
        span = Span(start, self.keys[after] if after < len(self.keys) else FOREVER)
        if self.damage and self.damage[-1].start <= start <= self.damage[-1].end:
            span = Span(self.damage[-1].start, max(span.end, self.damage.pop().end))
        self.damage.append(span)


def scan(demuxer: Demuxer, span: Span) -> Timeline:
    """Demux a span and a little on each side, noting where the container itself is broken."""
    timeline, breaks = Timeline(), []
    times: list[int] = []
    recent: deque[Timed] = deque(maxlen=_STRAY)
    latest, beyond, since_corrupt = 0, 0, REORDER_DEPTH
    with logged_errors() as errors:
        packets = demuxer.packets(span.start)
        name = demuxer.container.format.name
        try:
            for packet, time in packets:
                if time > MAX_DURATION:
                    raise VideoError(f"the video is over the limit of {MAX_HOURS} hours; cut it into parts")
                if packet.is_keyframe:
                    timeline.keys.append(time)
                since_corrupt = 0 if packet.is_corrupt else since_corrupt + 1
                if demuxer.joinable:
                    # A clean join is flagged as corrupt too; only a loss leaves a gap in time.
                    broken = since_corrupt < REORDER_DEPTH and time - latest > _LOST_PACKETS_GAP
                else:
                    broken = packet.is_corrupt
                if broken or (errors and any(source == name for _, source, _ in errors)):
                    mends_itself = packet.is_keyframe and not packet.is_corrupt
                    breaks.append(Span(min([*times[-3:], time]), time - 1 if mends_itself else time))
                errors.clear()
                if time >= max(timeline.keys[0], 0) and not packet.is_discard:
                    times.append(time)
                    recent.append((packet, time))
                    latest = max(latest, time)
                beyond = beyond + 1 if time >= span.end else 0
                if beyond > REORDER_DEPTH:
                    break
            cut_short = any(source == name for _, source, _ in errors)
        except av.FFmpegError:
            cut_short = True
    if not times:
        if span.start <= 0:
            raise VideoError(NO_FRAMES)
        return scan(demuxer, Span(0, span.end))  # The seek landed past the end of an edit list.
    times, holes = _without_strays(times)
    timeline.edges = sorted(set(times))
    last = next((packet for packet, time in recent if time == timeline.edges[-1]), recent[-1][0])
    timeline.edges.append(timeline.edges[-1] + demuxer.duration_of(last))
    timeline.keys.sort()
    for broken_span in sorted(breaks + holes):
        timeline.mark_damage(*broken_span)
    if beyond <= REORDER_DEPTH:
        timeline.duration = timeline.edges[-1]
        if cut_short or demuxer.lacks_its_end(timeline.duration):
            timeline.mark_damage(min(times[-3:]), FOREVER)
    return timeline


def _without_strays(times: list[int]) -> tuple[list[int], list[Span]]:
    """Drop times that lie further from their place than reordering explains, and say where they were."""
    ranks = np.argsort(np.argsort(times, kind="stable"))
    stray = np.abs(ranks - np.arange(len(times))) > _STRAY
    if not stray.any():
        return times, []
    kept = np.flatnonzero(~stray)
    if not len(kept):
        raise VideoError("its frames' times are in no order; the file is damaged")
    after = np.searchsorted(kept, np.flatnonzero(stray))
    around = {(times[kept[max(n - 1, 0)]], times[kept[min(n, len(kept) - 1)]]) for n in after.tolist()}
    return [times[index] for index in kept], [Span(*sorted(pair)) for pair in around]
