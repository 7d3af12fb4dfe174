"""Says whether a browser can play a video as it is, and plans a small copy in parts for when it cannot."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import av
import numpy as np

from clipgist import storage
from clipgist.arrays import Indices
from clipgist.editing.frame_rate import find_frame_rate
from clipgist.editing.plan import Plan, Segment
from clipgist.editing.reframing import reel_sizes
from clipgist.models.scores import VideoScore
from clipgist.video.container import format_name, open_media
from clipgist.video.frame_stats import FrameStats
from clipgist.video.frames import run_guarded
from clipgist.video.spans import SECOND, Span

PART_SECONDS = 120
_MAX_SIDE = 640
# For each container, its media type and the codecs that every common browser plays in it.
_PLAYABLE = {
    "mov": ("video/mp4", {"h264", "vp9", "av1", "aac", "mp3", "opus"}),
    "matroska": ("video/webm", {"vp8", "vp9", "av1", "opus", "vorbis"}),
}
_PLAYABLE_PIXELS = ("yuv420p", "yuvj420p")
_SAME_CLOCK = SECOND // 10
_SAME_LENGTH = SECOND // 2


@dataclass(frozen=True)
class Playback:
    """Says how a browser can play a video."""

    original: bool
    """Whether it can play the file itself, on the same clock as the scores."""
    media_type: str | None
    """The file's type, if so."""
    part_starts_s: list[float]
    """The time in the video at which each part of the preview starts."""


def find_playback(location: str, stats: FrameStats) -> Playback:
    """Return how a video can be played. Raise VideoError if it cannot be read."""
    [media_type] = run_guarded(_playable_type, location, int(stats.pts_us[-1]))
    media_type = media_type if stats.is_intact.all() else None
    starts = stats.pts_us[_part_edges(stats)[:-1]] / SECOND
    return Playback(media_type is not None, media_type, starts.tolist())


def plan_preview(result: VideoScore, part: int) -> Plan:
    """Return a plan whose reel is one part of a scored video, at a small size."""
    stats = result.frame_stats
    assert stats is not None
    first, stop = _part_edges(stats)[part : part + 2].tolist()
    rate = find_frame_rate(stats.pts_us, stats.header_rate)
    ticks = rate.ticks(stats.pts_us)
    span = Span(int(stats.pts_us[first]), int(stats.pts_us[stop]))
    scale = min(_MAX_SIDE / max(stats.size), 1)
    _, size = reel_sizes((stats.size[0] * scale, stats.size[1] * scale), None)
    return Plan(
        video=result.video,
        location=result.location,
        sound=result.location,
        model=result.model,
        model_id=result.model_id,
        query=result.query,
        duration_us=int(stats.pts_us[-1]),
        frame_rate=rate,
        timecode=stats.timecode,
        picture_size=size,
        size=size,
        segments=[Segment(span, range(first, stop), int(ticks[stop] - ticks[first]), result.score)],
        best_moment=None,
        note=None,
        warnings=[],
    )


def _part_edges(stats: FrameStats) -> Indices:
    """Return the first frame of each part, and then the number of frames. No part is very short."""
    end = stats.pts_us[-1]
    times = np.linspace(0, end, max(round(end / SECOND / PART_SECONDS), 1) + 1)
    return np.unique(np.searchsorted(stats.pts_us, times))


def _playable_type(location: str, duration: int, tick: Callable[[], None]) -> Iterator[str | None]:
    try:
        with storage.open_file(location) as file, open_media(file) as container:
            media_type, codecs = _PLAYABLE.get(format_name(container), (None, set()))
            pictures = container.streams.video
            contexts = [stream.codec_context for stream in (*pictures, *container.streams.audio)]
            is_known = all(context and context.codec.canonical_name in codecs for context in contexts)
            is_playable = is_known and len(pictures) == 1 and pictures[0].pix_fmt in _PLAYABLE_PIXELS
            # A browser keeps the file's own times, where ours start at the first frame and skip its jumps.
            start = max((float((one.start_time or 0) * (one.time_base or 0)) for one in pictures), default=0)
            is_in_step = (
                abs(start) * SECOND <= _SAME_CLOCK
                and abs((container.duration or 0) - duration) <= _SAME_LENGTH
            )
    except av.FFmpegError:
        yield None
    else:
        yield media_type if is_playable and is_in_step else None
