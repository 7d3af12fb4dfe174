"""Opening a file safely, and choosing its picture stream."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av
import av.logging
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from clipgist.errors import VideoError
from clipgist.video.structure import broken_fragment

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192

# Only formats that hold their own data. Playlists, concat scripts and the like name other files
# and URLs, and FFmpeg refuses them before it reads their header.
_FORMATS = ",".join(
    (
        "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,rm,nut,ivf,yuv4mpegpipe",
        "h264,hevc,obu,av1,m4v,mpegvideo,mjpeg",
        "gif,apng,gif_pipe,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe",
        "mp3,wav,flac,aac,aiff",  # Opened only to say that they have no picture.
    )
)
_OPTIONS = {
    "format_whitelist": _FORMATS,
    "protocol_whitelist": "none",
    # An AVI is read by its index, so that damage cannot shift the frames after it.
    "fflags": "+sortdts",
    # A transport stream is searched for its next packet across a hole of any likely size.
    "resync_size": str(1 << 30),
}
_STILL_CODECS = ("mjpeg", "png", "bmp")


class _Nameless:
    """A file without its name, so that FFmpeg judges it by content and sees no pattern or protocol."""

    def __init__(self, file: BinaryIO, end: int | None) -> None:
        self._file, self._end = file, end
        self.seek, self.tell = file.seek, file.tell

    def read(self, count: int) -> bytes:
        return self._file.read(count if self._end is None else max(min(count, self._end - self.tell()), 0))


def open_media(file: BinaryIO, end: int | None = None) -> InputContainer:
    """Raises FFmpeg's error for what is not in one of the formats above."""
    return av.open(
        _Nameless(file, end),
        "r",
        container_options=_OPTIONS,
        options={"max_pixels": str(MAX_PIXELS)},
        metadata_errors="replace",
        buffer_size=1 << 17,
    )


def open_container(file: BinaryIO, end: int | None = None) -> tuple[InputContainer, VideoStream]:
    """Open a file from its start. Only its main picture stream will be demuxed."""
    file.seek(0)
    head = file.read(512)
    if not head:
        raise VideoError("the file is empty; copy or download it again")
    file.seek(0)
    try:
        with logged_errors() as errors:
            container = open_media(file, end)
    except av.FFmpegError as error:
        if end is None and (end := broken_fragment(file)):
            return open_container(file, end)  # The fragments before a broken one are good.
        raise VideoError(_why_unreadable(head)) from error
    try:
        stream = _main_stream(container)
        for _, _, text in errors if not stream.width else ():
            if refused := re.match(r"Picture size (\d+)x(\d+)", text):
                check_frame_size(int(refused[1]), int(refused[2]))
    except VideoError:
        container.close()
        raise
    for other in container.streams:
        if other is not stream:
            other.discard = Discard.all
    return container, stream


@contextmanager
def logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg's log as (level, source, text). Some faults, such as damage in Matroska, show nowhere else."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as logs:
            yield logs
    finally:
        av.logging.set_level(level)


def check_frame_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise VideoError(
            f"frames of {width}x{height} are over the limit of {MAX_PIXELS / 1e6:.0f} megapixels "
            f"and {MAX_SIDE} pixels a side; scale the video down"
        )


def _main_stream(container: InputContainer) -> VideoStream:
    """The largest of the moving pictures that are marked as the default. Cover art is never taken."""
    pictures = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not pictures:
        raise VideoError(
            "the file has sound but no picture" if container.streams.audio else "the file has no picture"
        )
    decodable = [stream for stream in pictures if stream.codec_context is not None]
    if not decodable:
        raise VideoError(
            "there is no decoder for its picture; convert it to H.264, or check that it has no DRM"
        )

    def rank(stream: VideoStream) -> tuple[bool, bool, int]:
        moving = stream.frames > 1 or stream.codec_context.name not in _STILL_CODECS
        return moving, bool(stream.disposition & Disposition.default), stream.width * stream.height

    stream = max(decodable, key=rank)
    check_frame_size(stream.width, stream.height)
    return stream


def _why_unreadable(head: bytes) -> str:
    if head[4:8] == b"ftyp":
        return "the MP4 has no readable index, as when a recording or download is cut off; get it again"
    if any(mark in head for mark in (b"#EXTM3U", b"ffconcat", b"<MPD")):
        return "this is a playlist, not a video; give the video files themselves"
    if head.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the video; run `git lfs pull`"
    if b"<html" in head.lower():
        return "this is a web page, not a video; download it again"
    return "not a video or image in a supported format; check that it opens in a player"
