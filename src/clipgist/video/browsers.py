"""Tells whether common browsers can play a file as it is, on the same clock as ours."""

from collections.abc import Callable, Iterator

import av

from clipgist import storage
from clipgist.video.container import format_name, open_media
from clipgist.video.frames import run_guarded
from clipgist.video.spans import SECOND

# For each container, its media type and the codecs that every common browser plays in it.
_PLAYABLE = {
    "mov": ("video/mp4", {"h264", "vp9", "av1", "aac", "mp3", "opus"}),
    "matroska": ("video/webm", {"vp8", "vp9", "av1", "opus", "vorbis"}),
}
_PLAYABLE_PIXELS = ("yuv420p", "yuvj420p")
_SAME_CLOCK = SECOND // 10
_SAME_LENGTH = SECOND // 2


def playable_type(location: str, duration: int) -> str | None:
    """Return a file's media type if browsers can play it. `duration` is ours for it, in microseconds."""
    [media_type] = run_guarded(_playable_type, location, duration)
    return media_type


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
