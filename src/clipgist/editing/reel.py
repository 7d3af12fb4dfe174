"""Writes a plan's reel, and its segments as clips, as H.264 and AAC in MP4.

The picture is encoded once. Each segment opens with an IDR frame, so a clip copies the reel's own packets.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import accumulate, islice
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from clipgist.editing.plan import MARK, Plan, Segment
from clipgist.editing.rendering import PIXEL_FORMAT, Renderer, deinterlaced
from clipgist.editing.soundtrack import soundtrack
from clipgist.editing.source import CHANGED, open_sound, read_spans
from clipgist.errors import ClipgistError, VideoError
from clipgist.video.frames import run_guarded
from clipgist.video.sound import STEREO_RATE, Sound
from clipgist.video.spans import SECOND

X264_OPTIONS = {"preset": "veryfast", "crf": "20", "forced-idr": "1"}
AAC_OPTIONS = {"b": "160k", "aac_coder": "fast"}
KEY_FRAME_SECONDS = 2
# The index goes first, so that a browser can play the file while it downloads.
_MP4_OPTIONS = {"movflags": "+faststart", "movie_timescale": str(STEREO_RATE)}

Packets = Iterator[Any]
Tick = Callable[[], None]


def write_reel(plan: Plan, path: str, on_progress: Callable[[float], None] = lambda _: None) -> None:
    """Write all of a plan's segments to one local file, and report the share that is done as it goes.

    Raises:
        VideoError: The video can no longer be read, or is not the one that was planned.
    """
    for share in run_guarded(_write_reel, plan.location, plan, path):
        on_progress(share)


def write_clips(plan: Plan, reel: str, paths: Sequence[str]) -> None:
    """Write each of a plan's segments to a local file of its own, given the file that `write_reel` made."""
    for _ in run_guarded(_write_clips, plan.location, plan, reel, paths):
        pass


def _write_reel(location: str, plan: Plan, path: str, tick: Tick) -> Iterator[float]:
    with _sound_of(plan, tick) as sound, _new_mp4(path) as container:
        picture = container.add_stream("libx264", plan.frame_rate.fps, _x264_options(plan))
        tracks = [_encode_picture(picture, plan, tick), *_sound_tracks(container, sound, plan, plan.segments)]
        for second in _mux(container, tracks):
            yield min(second / plan.seconds, 1)


def _write_clips(location: str, plan: Plan, reel: str, paths: Sequence[str], tick: Tick) -> Iterator[int]:
    with _sound_of(plan, tick) as sound, av.open(f"file:{reel}") as whole:
        packets = whole.demux(video=0)
        for segment, path in zip(plan.segments, paths, strict=True):
            with _new_mp4(path) as container:
                picture = container.add_stream_from_template(whole.streams.video[0])
                copied = _from_zero(islice(packets, len(segment.frames)), picture)
                yield from _mux(container, [copied, *_sound_tracks(container, sound, plan, [segment])])


@contextmanager
def _sound_of(plan: Plan, tick: Tick) -> Iterator[Sound | None]:
    with ExitStack() as stack:
        end = plan.segments[-1].span.end
        yield stack.enter_context(open_sound(plan.location, plan.sound, end, tick)) if plan.sound else None


@contextmanager
def _new_mp4(path: str) -> Iterator[OutputContainer]:
    try:
        with av.open(f"file:{path}", "w", format="mp4", container_options=_MP4_OPTIONS) as container:
            # Unlike a comment, this tag is not carried into a video that is edited from this one.
            container.metadata["encoding_tool"] = MARK
            yield container
    except av.FFmpegError as error:
        raise ClipgistError(f"cannot write {path}: {error.strerror}") from error


def _mux(container: OutputContainer, tracks: Iterable[Packets]) -> Iterator[int]:
    """Interleave some tracks' packets into a file, and yield each whole second that is reached."""
    reached = 0
    for packet in heapq.merge(*tracks, key=lambda packet: packet.dts * packet.time_base):
        second = int(packet.dts * packet.time_base)
        container.mux(packet)
        if second > reached:
            reached = second
            yield second


def _x264_options(plan: Plan) -> dict[str, str]:
    options = X264_OPTIONS | {"g": str(max(round(KEY_FRAME_SECONDS * plan.frame_rate.fps), 1))}
    # MP4 stores how long frames last in decoding order, which B-frames would make untrue at a varying rate.
    return options if plan.frame_rate.is_constant else options | {"bf": "0"}


def _encode_picture(stream: Any, plan: Plan, tick: Tick) -> Packets:
    time_base = plan.frame_rate.time_base
    context = stream.codec_context
    stream.width, stream.height = plan.size
    stream.pix_fmt = PIXEL_FORMAT
    stream.time_base = context.time_base = time_base
    context.thread_type = "FRAME"
    context.color_range = ColorRange.MPEG
    renderer = Renderer(plan.picture_size, plan.size)
    durations: dict[int, int] = {}

    def timed(packets: Iterable[Any]) -> Packets:
        for packet in packets:
            packet.duration = durations.pop(packet.pts)
            yield packet

    starts = [0, *accumulate(segment.ticks for segment in plan.segments)]
    pts = 0
    count = 0
    for source in deinterlaced(read_spans(plan.location, [segment.span for segment in plan.segments], tick)):
        segment = plan.segments[source.span_number]
        following = len(segment.frames) - source.number - 1
        if following < 0:
            raise VideoError(CHANGED)
        frame = renderer.render(source.picture, segment.corner(source.number))
        if not count:
            assert renderer.tags
            context.colorspace, context.color_primaries, context.color_trc = renderer.tags
        # Every frame gets a tick at least, and the last ends with its segment.
        latest = starts[source.span_number + 1] - following
        end = starts[source.span_number] + round((source.shown.end - segment.span.start) / time_base / SECOND)
        end = min(max(end, pts + 1), latest) if following else latest
        frame.pts = pts
        frame.time_base = time_base
        frame.pict_type = PictureType.NONE if source.number else PictureType.I
        durations[pts] = end - pts
        yield from timed(stream.encode(frame))
        pts = end
        count += 1
    if count != sum(len(segment.frames) for segment in plan.segments):
        raise VideoError(CHANGED)
    yield from timed(stream.encode())


def _from_zero(packets: Iterable[Any], stream: Any) -> Packets:
    """Move packets, of which the first is shown first, to the start of another stream."""
    start = None
    for packet in packets:
        start = packet.pts if start is None else start
        packet.pts -= start
        packet.dts -= start
        packet.stream = stream
        yield packet


def _sound_tracks(
    container: OutputContainer, sound: Sound | None, plan: Plan, segments: Sequence[Segment]
) -> list[Packets]:
    """Add a sound track to a file and return its packets in a list, which is empty for a silent video."""
    if sound is None:
        return []
    stream = container.add_stream("aac", STEREO_RATE, AAC_OPTIONS, layout="stereo")
    return [_encode_sound(stream, soundtrack(sound, segments, plan.frame_rate.time_base))]


def _encode_sound(stream: Any, pieces: Iterable[np.ndarray]) -> Packets:
    done = 0
    for samples in pieces:
        if len(samples):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", "stereo")
            frame.sample_rate = STEREO_RATE
            frame.time_base = Fraction(1, STEREO_RATE)
            frame.pts = done
            done += len(samples)
            yield from stream.encode(frame)
    yield from stream.encode()
