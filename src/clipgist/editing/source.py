"""Reads the original video: the frames and the sound of some spans, or the statistics of every frame."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from clipgist.cpus import MAX_THREADS, cores
from clipgist.errors import VideoError
from clipgist.video.display import Picture
from clipgist.video.flags import thumbnail
from clipgist.video.frame_stats import MAX_MEASURED_FRAMES, FrameMeter, FrameStats
from clipgist.video.frames import run_guarded
from clipgist.video.planes import PlaneReader
from clipgist.video.reader import VideoDecoder
from clipgist.video.refusals import NO_FRAMES
from clipgist.video.sound import Sound
from clipgist.video.spans import FOREVER, SECOND, Span
from clipgist.video.stills import read_pictures

CHANGED = "it no longer has the frames that were scored; score it again"
# Spans that are further apart than this are sought one by one, in a file that has an index.
_WORTH_A_SEEK = 10 * SECOND


class SourceFrame(NamedTuple):
    """Holds one decoded frame of one of the spans that were asked for."""

    span_number: int
    number: int
    """Its place within that span."""
    picture: Picture
    shown: Span
    """When it is on screen."""


def read_spans(location: str, spans: Sequence[Span], tick: Callable[[], None]) -> Iterator[SourceFrame]:
    """Yield the frames that appear in some spans, which are in order. Call it in a decoder process."""
    with VideoDecoder(location, tick, threads=min(cores(), MAX_THREADS), exact=True) as video:
        groups: list[list[int]] = []
        for number, span in enumerate(spans):
            if not number or (video.metadata.indexed and span.start - spans[number - 1].end > _WORTH_A_SEEK):
                groups.append([])
            groups[-1].append(number)
        for group in groups:
            timeline = video.timeline(Span(spans[group[0]].start, spans[group[-1]].end))
            pts_us = timeline.pts_us
            places: dict[int, tuple[int, int]] = {}
            for number in group:
                first, stop = (min(bisect_left(pts_us, time), len(pts_us) - 1) for time in spans[number])
                places |= {index: (number, index - first) for index in range(first, stop)}
            for index, picture in read_pictures(video, timeline, places):
                number, place = places[index]
                yield SourceFrame(number, place, picture, Span(pts_us[index], pts_us[index + 1]))


@contextmanager
def open_sound(location: str, sound: str, end: int, tick: Callable[[], None]) -> Iterator[Sound]:
    """Open a video's sound, from the file `sound`, up to the time `end`. Call it in a decoder process."""
    with VideoDecoder(location, tick) as video:
        video.timeline(Span(end, end))  # This finds the joins and jumps that the sound must follow.
    with Sound(location, video.clock, tick, separate=None if sound == location else sound) as reader:
        yield reader


def measure_frames(location: str) -> FrameStats:
    """Decode a whole video in a decoder process, for scores that came without its statistics.

    Raises:
        VideoError: The file cannot be read, or has too many frames.
    """
    [stats] = run_guarded(_measure, location)
    return stats


def _measure(location: str, tick: Callable[[], None]) -> Iterator[FrameStats]:
    with VideoDecoder(location, tick, threads=min(cores(), MAX_THREADS)) as video:
        timeline = video.timeline(Span(0, FOREVER))
        if len(timeline.pts_us) > MAX_MEASURED_FRAMES:
            raise VideoError(
                f"highlights are cut from {MAX_MEASURED_FRAMES:,} frames at most; cut it into parts"
            )
        meter = FrameMeter(video, timeline)
        reader = PlaneReader()
        for index, picture in enumerate(video.frames(timeline, range(len(timeline.pts_us) - 1))):
            planes = reader.read(picture)
            meter.add(index, planes, thumbnail(planes))
    stats = meter.finish()
    if stats is None:
        raise VideoError(NO_FRAMES)
    yield stats
