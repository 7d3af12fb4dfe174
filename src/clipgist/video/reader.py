"""Decodes a local or remote video into frames with their presentation times. Every reader uses this."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, compress, islice, pairwise
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from clipgist import storage
from clipgist.arrays import Indices, Mask
from clipgist.video.container import MAX_PIXELS
from clipgist.video.display import Crop, Display, Picture, orientation_of
from clipgist.video.packets import REORDER_DEPTH, Demuxer
from clipgist.video.recording import Recording
from clipgist.video.spans import FOREVER, SECOND, Span
from clipgist.video.timeline import MAX_DURATION, Timeline, check_frame_count, scan

# From this many pixels on the shorter side, the encoder's 256-pixel resize hides the block edges that H.264's
# deblocking filter would smooth. It is skipped only on non-reference frames, so the error cannot accumulate.
_SHORTCUT_SIDE = 700
_REFRESH_TIME = 30 * SECOND
# With frame threads, FFmpeg may hand out a frame before the thread that conceals its damage has flagged it.
# H.264 can be made to wait for that thread. These codecs cannot, so they get no frame threads.
_FLAGS_DAMAGE_LATE = {"mpeg4", "rv30", "rv40"}
_H264_MAX_DELAY = 16


@dataclass(frozen=True, slots=True)
class VideoMetadata:
    """Holds what a file's header says. It is good for planning and messages, but not trusted for results."""

    codec: str
    width: int
    height: int
    """Like `width`, in stored pixels after the container's crop and before rotation."""
    frame_rate: float
    duration: int | None
    """In microseconds, or None if the header gives none."""
    indexed: bool
    """Whether the container has an index with which a seek lands exactly on a key frame."""
    splittable: bool
    """Whether decoding can start at any key frame, so that the video can be split into chunks."""


class _Selection(NamedTuple):
    """Says which packets after a key frame need not be decoded."""

    is_skipped: Mask
    """The frames that the decoder is to leave out, if it finds that no other is built from them."""
    awaited: set[int]
    """The times of the last frames that are wanted. Decoding stops once it has had all of their packets."""


def _metadata_of(recording: Recording) -> VideoMetadata:
    stream = recording.stream
    crop = recording.crop
    duration = (
        round((stream.duration or 0) * (stream.time_base or 0) * SECOND) or recording.container.duration
    )
    if recording.format == "mov" and len(index := stream.index_entries):
        # This index has every frame, so the limits need not wait for a scan.
        ticks = index[-1].timestamp - index[0].timestamp
        check_frame_count(
            len(index), FOREVER if recording.retiming else round(ticks * (stream.time_base or 0) * SECOND)
        )
    width = max(stream.width - crop.left - crop.right, 0) or stream.width
    height = max(stream.height - crop.top - crop.bottom, 0) or stream.height
    if grid := recording.part.section.grid:
        width, height = grid.width, grid.height
    return VideoMetadata(
        codec=stream.codec_context.codec.canonical_name,
        width=width,
        height=height,
        frame_rate=float(stream.average_rate or SECOND / recording.nominal_duration),
        duration=duration,
        indexed=recording.indexed,
        splittable=recording.indexed or not recording.lacks_pts,
    )


def _timecode_of(recording: Recording) -> str | None:
    holders: list[Any] = [recording.stream, recording.container, *recording.container.streams.data]
    tags = (tag for holder in holders for tag in holder.metadata.items())
    return next((value for name, value in tags if name.lower() == "timecode"), None)


class VideoDecoder:
    """Decodes an open video, to be used as a context manager. Times are in microseconds.

    Args:
        location: A path or URL.
        tick: Called whenever reading makes progress.
        threads: The number of FFmpeg's decoding threads.
        exact: Whether to take no shortcut in decoding, as for frames that are to be shown at full size.

    Raises:
        VideoError: The file is not a readable video or image, or is over a limit.
    """

    def __init__(
        self, location: str, tick: Callable[[], None] = lambda: None, *, threads: int = 1, exact: bool = False
    ) -> None:
        self._threads = threads
        self._exact = exact
        self._displays: dict[int, Display] = {}
        self._has_false_keys = False
        """Whether a key frame has turned out to be no whole picture, as with intra refresh."""
        self.tick = tick
        with ExitStack() as stack:
            file = stack.enter_context(storage.open_file(location))
            self._demuxer = demuxer = stack.enter_context(closing(Demuxer(file, tick)))
            self.metadata = _metadata_of(demuxer.recording)
            self.can_skip = not demuxer.recording.lacks_pts and not demuxer.recording.part.section.grid
            """Whether frames are known by their timestamps, so that some can be left out."""
            self.timecode = _timecode_of(demuxer.recording)
            """The SMPTE timecode at which the video starts, as cameras and editors write it, or None."""
            self._resources = stack.pop_all()
        self.clock = demuxer.parts
        """The place in time of each recording in the file, with which audio is kept in sync."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def timeline(self, span: Span) -> Timeline:
        """Demux a span without decoding it, and return the times of its frames and key frames."""
        return scan(self._demuxer, span)

    def duration(self, *, horizon: int = FOREVER) -> int:
        """Demux the end of the video and return its true duration, or FOREVER if that is past `horizon`."""
        start = horizon if horizon < FOREVER else min(max(self.metadata.duration or 0, 0), MAX_DURATION)
        return self.timeline(Span(start, horizon)).duration

    def quick_duration(self) -> int:
        """Return a duration for planning. A plausible header is trusted if the file has no seek index.

        Checking it in such a file would mean demuxing everything.
        """
        claimed = self.metadata.duration or 0
        return claimed if not self.metadata.indexed and 0 < claimed <= MAX_DURATION else self.duration()

    def entry_point(self, timeline: Timeline, index: int) -> int:
        """Return the time from which to decode to get frame `index`: the start of its GOP, if possible."""
        return timeline.key_before(timeline.pts_us[index]) if self.metadata.splittable else 0

    def frames(self, timeline: Timeline, wanted: range) -> Iterator[Picture]:
        """Yield one picture for each frame of the timeline whose index is in `wanted`, in order.

        Where a packet gives no picture, the last one is repeated. Damage is marked on the timeline before any
        picture that it spoils is yielded. If nothing at all can be decoded, nothing is yielded.
        """
        start = timeline.pts_us[wanted.start]
        key = self.entry_point(timeline, wanted.start)
        position = wanted.start
        on_screen = None
        # With intra refresh, a key frame gives no picture for a while, and an earlier one is needed.
        for entry in (key, key - _REFRESH_TIME):
            decoded = self._decode(timeline, entry)
            first = list(islice(decoded, 1))
            if entry <= 0 or (first and first[0][0] <= wanted.start):
                break
        for index, frame in chain(first, decoded):
            if on_screen is None and index > wanted.start:
                timeline.mark_damage(start, timeline.pts_us[min(index, len(timeline.pts_us) - 1)] - 1)
            if index > position:
                _mark_if_frozen(timeline, position, index)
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
            timeline.mark_damage(start, timeline.pts_us[wanted.stop] - 1)
            return
        _mark_if_frozen(timeline, position, len(timeline.pts_us) - 1)
        for _ in range(position, wanted.stop):
            yield on_screen

    def frames_at(self, timeline: Timeline, indices: Indices) -> Iterator[tuple[int, Picture]]:
        """Yield these frames with their indices, which ascend, and decode only what they depend on.

        The pictures are exactly those of `frames`. At the first sign of damage or of an unusual stream, the
        rest are taken from `frames`, which marks the damage. One that cannot be decoded is left out.
        """
        given = 0
        if self.can_skip:
            for decoded in self._decode_sparsely(timeline, indices):
                yield decoded
                given += 1
        rest = indices[given:]
        lead_in = _REFRESH_TIME // self._demuxer.recording.nominal_duration if self._has_false_keys else 0
        for run in self._runs(timeline, rest, rest + lead_in + REORDER_DEPTH):
            stretch = range(max(int(run[0]) - lead_in, 0), int(run[-1]) + 1)
            is_wanted = np.zeros(len(stretch), bool)
            is_wanted[run - stretch.start] = True
            yield from compress(enumerate(self.frames(timeline, stretch), stretch.start), is_wanted)

    def _runs(self, timeline: Timeline, indices: Indices, reached: Indices) -> Iterator[Indices]:
        """Split frames wherever the next one's key frame lies beyond what decoding this one has `reached`."""
        if len(indices):
            keys = timeline.key_frames
            entries = keys[np.maximum(np.searchsorted(keys, indices, "right") - 1, 0)]
            is_apart = (entries[1:] > reached[:-1] + 1) & self.metadata.splittable
            bounds = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(indices)]
            yield from (indices[start:stop] for start, stop in pairwise(bounds))

    def _decode_sparsely(self, timeline: Timeline, indices: Indices) -> Iterator[tuple[int, Picture]]:
        """Yield these frames as `frames_at` does, but stop at anything that could make one inexact."""
        is_skipped = timeline.is_leaf.copy()
        is_skipped[indices] = False
        trial = replace(timeline, damage=[])
        for run in self._runs(timeline, indices, timeline.anchors_after(indices)):
            key = self.entry_point(timeline, run[0])
            awaited = {timeline.pts_us[index] for index in run[-2 * REORDER_DEPTH :]}
            decoded = self._decode(trial, key, _Selection(is_skipped, awaited))
            first = list(islice(decoded, 1))
            if key > 0 and not any(timeline.pts_us[at] == key and one.frame.key_frame for at, one in first):
                self._has_false_keys = True
                return
            given = 0
            for index, picture in chain(first, decoded):
                # The two fields of an interlaced frame may be two packets.
                is_unusual = picture.frame.interlaced_frame or self._demuxer.recording.lacks_pts
                if trial.damage or is_unusual or index > run[given]:
                    return
                if index == run[given]:
                    yield index, picture
                    given += 1
                    if given == len(run):
                        break
            if given < len(run):
                return

    def _decode(
        self, timeline: Timeline, key: int, selection: _Selection | None = None
    ) -> Iterator[tuple[int, Picture]]:
        """Yield (index in the timeline, picture), from the first key frame at or after `key`."""
        first = self._demuxer.recording
        if grid := first.part.section.grid:
            yield 0, Picture(first.assemble(grid), Display(grid.orientation, 1.0, Crop()))
            return
        index = -1
        earliest = max(key, timeline.pts_us[0])
        for recording, frame, pts in self._decoded(timeline, key, earliest, selection):
            if pts < earliest:
                continue
            if not (display := self._displays.get(recording.part.start)):
                display = Display(orientation_of(frame), recording.pixel_aspect, recording.crop)
                self._displays[recording.part.start] = display
            if frame.is_corrupt:
                timeline.mark_corrupt(pts)
            position = bisect_left(timeline.pts_us, pts)
            if recording.lacks_pts:
                index = max(index + 1, position if frame.key_frame else 0)
                yield index, Picture(frame, display)
            elif index < position < len(timeline.pts_us) and timeline.pts_us[position] == pts:
                index = position
                yield index, Picture(frame, display)

    def _decoded(
        self, timeline: Timeline, key: int, earliest: int, selection: _Selection | None
    ) -> Iterator[tuple[Recording, av.VideoFrame, int]]:
        """Decode each recording's packets with its decoder, and yield (recording, frame, pts)."""

        def decode(
            packet: "av.Packet[VideoStream] | None", time: int
        ) -> Iterator[tuple[Recording, av.VideoFrame, int]]:
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                frames = []
                for suspect in sorted(in_flight):
                    if suspect >= earliest:
                        timeline.mark_corrupt(suspect)
            for frame in frames:
                yield recording, frame, time if frame.pts is None else frame.pts

        def drain(time: int) -> Iterator[tuple[Recording, av.VideoFrame, int]]:
            if decoder.codec.canonical_name == "h264":
                # Packets that are thrown away make each thread finish its frame, and flag any damage, first.
                decoder.skip_frame = "ALL"
                for _ in range(self._threads - 1):
                    yield from decode(sent, time)
            yield from decode(None, time)

        packets = self._demuxer.packets_from_key(key)
        recording = self._demuxer.recording
        latest = None
        sent = None
        # Each thread holds a packet, so an error comes to light up to that many packets late.
        in_flight: deque[int] = deque(maxlen=self._threads)
        with suppress(av.FFmpegError):  # The scan has marked this already.
            for packet, time in packets:
                if latest is None or self._demuxer.recording is not recording:
                    if latest is not None:
                        yield from drain(latest)
                    recording = self._demuxer.recording
                    decoder = self._decoder(recording)
                    # Settings that changed in packets which were skipped must still reach the decoder.
                    if recording.extradata:
                        packet.set_sidedata(recording.extradata)
                latest, sent = time, packet
                in_flight.append(time)
                packet.pts = time
                packet.dts = None
                if selection:
                    index = min(bisect_left(timeline.pts_us, time), len(selection.is_skipped) - 1)
                    is_skipped = selection.is_skipped[index] and timeline.pts_us[index] == time
                    decoder.skip_frame = "NONREF" if is_skipped else "DEFAULT"
                yield from decode(packet, time)
                if selection and not packet.is_discard:
                    selection.awaited.discard(time)
                    if not selection.awaited:
                        break
        if latest is not None:
            yield from drain(timeline.pts_us[-2])

    def _decoder(self, recording: Recording) -> VideoCodecContext:
        decoder = recording.stream.codec_context
        decoder.skip_frame = "DEFAULT"
        if decoder.is_open:
            decoder.flush_buffers()
        else:
            codec = decoder.codec.canonical_name
            decoder.thread_count = self._threads
            decoder.thread_type = "SLICE" if codec in _FLAGS_DAMAGE_LATE else "AUTO"
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            if codec == "h264" and self._threads > 1:
                # A frame that is held back for one more round of the threads has been flagged by then.
                decoder.reorder_depth = min(decoder.reorder_depth + self._threads, _H264_MAX_DELAY)
            if codec == "h264" and not self._exact and min(decoder.width, decoder.height) >= _SHORTCUT_SIDE:
                decoder.options["skip_loop_filter"] = "noref"
        return decoder


def _mark_if_frozen(timeline: Timeline, first: int, stop: int) -> None:
    """Mark frames that gave no picture as damaged if key frames are among them, as when a codec changes."""
    start = timeline.pts_us[first]
    end = timeline.pts_us[min(stop, len(timeline.pts_us) - 1)]
    if end - start > SECOND and bisect_left(timeline.keys, end) - bisect_left(timeline.keys, start) > 1:
        timeline.mark_damage(start, end - 1)
