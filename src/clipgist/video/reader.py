"""The one reader: a location in, timed frames out."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self

import av
from av.video.codeccontext import VideoCodecContext

from clipgist import storage
from clipgist.video.container import MAX_PIXELS
from clipgist.video.packets import Demuxer
from clipgist.video.spans import FOREVER, SECOND, Span
from clipgist.video.timeline import MAX_DURATION, Timeline, scan

# From this size up, the encoder's 256-pixel resize hides the block edges that H.264 would smooth away.
# They are left only on frames that no other is built from, so the error cannot accumulate.
_SHORTCUT_SIDE = 700
_REFRESH_TIME = 30 * SECOND
_MAX_PIXEL_ASPECT = 8  # Anything beyond is a broken tag.


@dataclass(frozen=True, slots=True)
class VideoFacts:
    """What a file says about itself. Fit for planning and for messages, not for results."""

    codec: str
    width: int
    height: int
    frame_rate: float
    duration: int | None
    indexed: bool
    splittable: bool


class Video:
    """An open video. `tick` is called whenever reading makes progress."""

    def __init__(self, location: str, tick: Callable[[], None] = lambda: None, *, threads: int = 1) -> None:
        self._threads = threads
        with ExitStack() as stack:
            file = stack.enter_context(storage.open_file(location))
            self._demuxer = demuxer = stack.enter_context(closing(Demuxer(file, tick)))
            self._resources = stack.pop_all()
        stream, self.clock = demuxer.stream, demuxer.clock
        own = (
            round(stream.duration * stream.time_base * SECOND)
            if stream.duration and stream.time_base
            else None
        )
        aspect = float(stream.sample_aspect_ratio or 1)
        self.pixel_aspect = aspect if 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT else 1.0
        self.facts = VideoFacts(
            codec=stream.codec_context.codec.canonical_name,
            width=stream.width,
            height=stream.height,
            frame_rate=float(stream.average_rate or SECOND / demuxer.usual_duration),
            duration=own or demuxer.container.duration,
            indexed=demuxer.indexed,
            splittable=demuxer.indexed or not demuxer.reordered_blindly,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def timeline(self, span: Span) -> Timeline:
        return scan(self._demuxer, span)

    def duration(self, *, horizon: int = FOREVER) -> int:
        """Where the video really ends, or FOREVER if that is past `horizon`."""
        start = horizon if horizon < FOREVER else min(max(self.facts.duration or 0, 0), MAX_DURATION)
        return self.timeline(Span(start, horizon)).duration

    def quick_duration(self) -> int:
        """For planning: a plausible header is believed where checking it means reading everything."""
        claimed = self.facts.duration or 0
        return claimed if not self._demuxer.indexed and 0 < claimed <= MAX_DURATION else self.duration()

    def entry_point(self, timeline: Timeline, index: int) -> int:
        """The time from which to decode in order to get a frame."""
        return timeline.key_before(timeline.edges[index]) if self.facts.splittable else 0

    def frames(self, timeline: Timeline, wanted: range) -> Iterator[av.VideoFrame]:
        """One picture for each wanted frame of the timeline, in order.

        Where a packet gives no picture, the last one stays on screen. Damage is marked on the timeline
        before any picture that it spoils is given.
        """
        start, key = timeline.edges[wanted.start], self.entry_point(timeline, wanted.start)
        position, on_screen = wanted.start, None
        # With gradual refresh, a key frame gives no picture for a while, and an earlier one is needed.
        for entry in (key, key - _REFRESH_TIME):
            decoded = self._decode(timeline, entry)
            first = list(islice(decoded, 1))
            if entry <= 0 or (first and first[0][0] <= wanted.start):
                break
        for index, frame in chain(first, decoded):
            if on_screen is None and index > wanted.start:
                timeline.mark_damage(start, timeline.edges[min(index, len(timeline.edges) - 1)] - 1)
            while position < min(index, wanted.stop):
                yield on_screen or frame
                position += 1
            on_screen = frame
            if position == index < wanted.stop:
                yield frame
                position += 1
            if position == wanted.stop:
                return
        if on_screen is None:
            timeline.mark_damage(start, timeline.edges[wanted.stop] - 1)
            return
        for _ in range(position, wanted.stop):
            yield on_screen

    def _decode(self, timeline: Timeline, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Frames from the first key frame at or after `key`, each with its index in the timeline."""
        packets = self._demuxer.packets_from_key(key)
        decoder, index, earliest = self._decoder(), -1, max(key, timeline.edges[0])
        while True:
            try:
                packet, time = next(packets, (None, timeline.edges[-2]))
            except av.FFmpegError:
                packet, time = None, timeline.edges[-2]  # The scan has marked this already.
            if packet is not None:
                packet.pts, packet.dts = time, None
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                frames = []
                if time >= earliest:
                    timeline.mark_damage(time, time)
            for frame in frames:
                shown = time if frame.pts is None else frame.pts
                if shown < earliest:
                    continue
                if frame.is_corrupt:
                    timeline.mark_damage(shown, shown)
                own = bisect_left(timeline.edges, shown)
                if self._demuxer.reordered_blindly:
                    index = max(index + 1, own if frame.key_frame else 0)
                    yield index, frame
                elif own > index and timeline.edges[own : own + 1] == [shown]:
                    index = own
                    yield index, frame
            if packet is None:
                return

    def _decoder(self) -> VideoCodecContext:
        decoder = self._demuxer.stream.codec_context
        if decoder.is_open:
            decoder.flush_buffers()
        else:
            decoder.thread_count, decoder.thread_type = self._threads, "AUTO"
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            if self.facts.codec == "h264" and min(self.facts.width, self.facts.height) >= _SHORTCUT_SIDE:
                decoder.options["skip_loop_filter"] = "noref"
        return decoder
