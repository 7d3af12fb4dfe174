"""A decoded frame as integer planes that can be summed without converting them."""

from functools import cache
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type
from numpy.typing import NDArray

from clipgist.video.container import check_frame_size

Plane = NDArray[np.uint8] | NDArray[np.uint16]

_SAMPLE_GRID = (32, 32)


class Layout(NamedTuple):
    """How planes are to be read. Frames can share a sum only while this stays the same."""

    width: int
    height: int
    bits: int
    rgb: bool
    full_range: bool
    matrix: int
    primaries: int
    transfer: int
    widths: tuple[int, ...]
    """Of each plane, without the padding at the end of its rows."""
    shapes: tuple[tuple[int, int], ...]


class Planes(NamedTuple):
    """Y, U and V; G, B and R; or grey alone. Rows keep their padding, so that each plane is contiguous."""

    layout: Layout
    arrays: list[Plane]

    def sample(self, plane: int) -> NDArray[Any]:
        """One plane's values at a coarse grid of points."""
        return cv2.resize(self.arrays[plane][:, : self.layout.widths[plane]], _SAMPLE_GRID)


class Orientation(NamedTuple):
    """How stored pixels are turned for display."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def apply(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        turned = image.swapaxes(0, 1) if self.transpose else image
        return np.ascontiguousarray(turned[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1])


class Display(NamedTuple):
    """How a player shows the stored pixels."""

    orientation: Orientation
    pixel_aspect: float

    def size(self, layout: Layout) -> tuple[float, float]:
        """The width and height on screen."""
        size = (layout.width * self.pixel_aspect, layout.height)
        return size[::-1] if self.orientation.transpose else size


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """Read the display matrix, since `frame.rotation` cannot tell a mirror from a turn."""
    side_data = frame.side_data.get(Type.DISPLAYMATRIX)
    if side_data is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(side_data, np.int32)[:5].tolist()
    # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
    return Orientation(True, b < 0, c < 0) if abs(b) > abs(a) else Orientation(False, d < 0, a < 0)


class PlaneReader:
    """Turns frames into planes, working out a layout only when the stream changes."""

    def __init__(self) -> None:
        self._signature: object = None
        self._layout: Layout

    def read(self, frame: av.VideoFrame) -> Planes:
        name = frame.format.name
        if target := _planar_twin(name):
            frame = frame.reformat(format=target, threads=1)
        planes = frame.planes[:3]
        signature = (
            name,
            frame.width,
            frame.height,
            frame.colorspace,
            frame.color_range,
            planes[0].line_size,
        )
        if signature != self._signature:
            self._signature, self._layout = signature, _layout(frame)
        dtype = np.uint8 if self._layout.bits == 8 else np.uint16
        pairs = zip(planes, self._layout.shapes, strict=True)
        return Planes(self._layout, [np.ndarray(shape, dtype, memoryview(plane)) for plane, shape in pairs])


@cache
def _planar_twin(name: str) -> str | None:
    """The format to convert to first, for packed, paletted and other unusual formats."""
    layout = av.VideoFormat(name)
    bits = layout.components[0].bits
    if name.startswith(("yuv", "gbrp", "gray")) and 8 <= bits <= 16 and "f" not in name and "msb" not in name:
        return name.removesuffix("be") + "le" if layout.is_big_endian else None
    return "gbrp" if layout.is_rgb or layout.has_palette or len(layout.components) < 3 else "yuv444p"


def _layout(frame: av.VideoFrame) -> Layout:
    check_frame_size(frame.width, frame.height)
    planes, bits = frame.planes[:3], frame.format.components[0].bits
    rgb, grey = frame.format.is_rgb, len(planes) == 1
    tagged_full, untagged = frame.color_range == 2, frame.color_range == 0
    return Layout(
        width=frame.width,
        height=frame.height,
        bits=bits,
        rgb=rgb,
        full_range=rgb or tagged_full or frame.format.name.startswith("yuvj") or (grey and untagged),
        matrix=frame.colorspace,
        primaries=frame.color_primaries,
        transfer=frame.color_trc,
        widths=tuple(plane.width for plane in planes),
        shapes=tuple((plane.height, plane.line_size // (1 if bits == 8 else 2)) for plane in planes),
    )
