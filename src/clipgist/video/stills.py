"""Decodes single frames as small, upright RGB pictures."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from clipgist.video.colour import to_rgb
from clipgist.video.display import Picture
from clipgist.video.planes import PlaneReader, Planes
from clipgist.video.reader import VideoDecoder
from clipgist.video.shrink import resize
from clipgist.video.timeline import Timeline

Pixels = NDArray[np.uint8]


class Shape(NamedTuple):
    """Limits a picture to `side` pixels a side with its aspect kept, or squashes it to a `square` of that."""

    side: int
    square: bool = False

    def size(self, width: float, height: float) -> tuple[int, int]:
        """Return the (width, height) for a picture of this size. Only a square one is ever enlarged."""
        if self.square:
            return self.side, self.side
        scale = min(self.side / max(width, height), 1)
        return max(round(width * scale), 1), max(round(height * scale), 1)


def still(planes: Planes, size: tuple[int, int]) -> Pixels:
    """Convert a frame to upright RGB bytes, (height, width, 3), at a `size` of (width, height)."""
    display = planes.layout.display
    stored = size[::-1] if display.orientation.transpose else size
    arrays = zip(planes.arrays, planes.layout.widths, strict=True)
    rgb = to_rgb([resize(plane[:, :width], stored) for plane, width in arrays], planes.layout)
    return to_pixels(display.orientation.apply(rgb))


def to_pixels(image: NDArray[np.float32]) -> Pixels:
    """Convert floats from 0 to 1 to bytes."""
    return np.asarray(cv2.convertScaleAbs(image, alpha=255), np.uint8)


def compress(image: Pixels, suffix: str = ".jpg") -> bytes:
    """Encode RGB bytes, (height, width, 3), in the image format that `suffix` names."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def decompress(picture: bytes) -> Pixels:
    """Decode an image file to RGB bytes, (height, width, 3)."""
    return np.asarray(cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)


def read_pictures(
    video: VideoDecoder, timeline: Timeline, indices: Iterable[int]
) -> Iterator[tuple[int, Picture]]:
    """Yield each of these frames once, with its index and in order, decoding only what they depend on.

    One that cannot be decoded is left out.
    """
    return video.frames_at(timeline, np.unique(np.fromiter(indices, np.intp)))


def read_stills(
    video: VideoDecoder, timeline: Timeline, indices: Sequence[int], shape: Shape
) -> Iterator[tuple[int, Pixels]]:
    """Do as `read_pictures`, and yield the frames as RGB bytes at one size."""
    reader = PlaneReader()
    size = None
    for index, picture in read_pictures(video, timeline, indices):
        planes = reader.read(picture)
        size = size or shape.size(*planes.layout.shown_size)
        yield index, still(planes, size)
