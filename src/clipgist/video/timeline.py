"""When each frame is shown, found by demuxing ahead of decoding. Headers are not believed."""

from bisect import bisect_right
from dataclasses import dataclass, field

import av

from clipgist.errors import VideoError
from clipgist.video.container import logged_errors
from clipgist.video.packets import Demuxer
from clipgist.video.spans import FOREVER, SECOND, Span

MAX_HOURS = 48
MAX_DURATION = MAX_HOURS * 3600 * SECOND
# No codec holds back more frames than this to reorder them.
_REORDER_DEPTH = 17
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
    latest, beyond, since_corrupt = 0, 0, _REORDER_DEPTH
    with logged_errors() as complaints:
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
                    broken = since_corrupt < _REORDER_DEPTH and time - latest > _LOST_PACKETS_GAP
                else:
                    broken = packet.is_corrupt
                if broken or (complaints and any(source == name for _, source, _ in complaints)):
                    breaks.append(
                        Span(min([*times[-3:], time]), time - (packet.is_keyframe and not packet.is_corrupt))
                    )
                complaints.clear()
                if time >= max(timeline.keys[0], 0) and not packet.is_discard:
                    times.append(time)
                    if time >= latest:
                        latest, last = time, packet
                beyond += time >= span.end
                if beyond > _REORDER_DEPTH:
                    break
            cut_short = any(source == name for _, source, _ in complaints)
        except av.FFmpegError:
            cut_short = True
    if not times:
        if span.start <= 0:
            raise VideoError("the file has a header but no readable frames; copy or download it again")
        return scan(demuxer, Span(0, span.end))  # The seek landed past the end of an edit list.
    timeline.edges = [*sorted(set(times)), latest + demuxer.duration_of(last)]
    timeline.keys.sort()
    for broken_span in breaks:
        timeline.mark_damage(*broken_span)
    if beyond <= _REORDER_DEPTH:
        timeline.duration = timeline.edges[-1]
        if cut_short or demuxer.lacks_its_end():
            timeline.mark_damage(min(times[-3:]), FOREVER)
    return timeline
