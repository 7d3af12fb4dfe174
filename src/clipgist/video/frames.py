"""Reads single frames by index in a decoder process, for training snippets, overlays and reports.

As in extraction, a decoder that crashes or hangs costs one file and not the caller's process.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from clipgist import storage
from clipgist.errors import VideoError
from clipgist.settings.extract import STALL_SECONDS
from clipgist.video.process import DecoderLostError, decoder_pool, describe_failure
from clipgist.video.reader import VideoDecoder
from clipgist.video.refusals import NO_FRAMES
from clipgist.video.spans import FOREVER, SECOND, Span, microseconds
from clipgist.video.stills import Pixels, Shape, read_stills

T = TypeVar("T")


class FrameIndex(NamedTuple):
    """Holds the presentation times of a video's frames, and their size. A still image has one frame."""

    pts_us: list[int]
    """Frame `i` is on screen from `pts_us[i]` to `pts_us[i + 1]`, in microseconds."""
    width: int
    height: int
    """Like `width`, in pixels as a player shows the frame."""

    @property
    def frame_count(self) -> int:
        """Return the number of frames."""
        return len(self.pts_us) - 1

    def frame_at(self, seconds: float) -> int:
        """Return the index of the frame on screen at a time, clamped to the first and last frames."""
        return min(max(bisect_right(self.pts_us, microseconds(seconds)) - 1, 0), self.frame_count - 1)

    def time_s(self, index: int) -> float:
        """Return a frame's presentation time in seconds."""
        return self.pts_us[index] / SECOND


def read_frame_index(location: str) -> FrameIndex:
    """Demux a whole video for its frames' times, and decode its first frame for their size.

    Raises:
        VideoError: The file cannot be read. The message names it.
    """
    [frame_index] = run_guarded(_frame_index, location)
    return frame_index


def read_frames(location: str, indices: Sequence[int], shape: Shape) -> Iterator[tuple[int, Pixels]]:
    """Yield (index, image) once for each of these frames, in order of index.

    An image is (height, width, 3) uint8 RGB, sized by `shape`. A frame that cannot be decoded is left out.

    Raises:
        VideoError: The file cannot be read. The message names it.
    """
    return run_guarded(_frames, location, indices, shape)


def run_guarded(function: Callable[..., Iterator[T]], location: str, *args: object) -> Iterator[T]:
    """Run the generator `function(location, *args, tick)` in a decoder process, and yield its items.

    Raises:
        VideoError: The file cannot be read, or it crashed or stalled the decoder. The message names it.
    """
    try:
        with decoder_pool.borrow() as process:
            yield from process.stream(function, location, *args, stall_seconds=STALL_SECONDS)
    except (VideoError, DecoderLostError, OSError) as error:
        raise VideoError(f"{storage.printable(location)}: {describe_failure(error)}") from error


def _frame_index(location: str, tick: Callable[[], None]) -> Iterator[FrameIndex]:
    with VideoDecoder(location, tick) as video:
        timeline = video.timeline(Span(0, FOREVER))
        for _, image in read_stills(video, timeline, [0], Shape(FOREVER)):
            yield FrameIndex(list(timeline.pts_us), image.shape[1], image.shape[0])
            return
    raise VideoError(NO_FRAMES)


def _frames(
    location: str, indices: Sequence[int], shape: Shape, tick: Callable[[], None]
) -> Iterator[tuple[int, Pixels]]:
    with VideoDecoder(location, tick) as video:
        yield from read_stills(video, video.timeline(Span(0, FOREVER)), indices, shape)
