"""Turns decoded frames into the reel's: progressive, upright, in square pixels, cropped, and 8-bit SDR."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import IO, NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.filter.context import FilterContext

from clipgist.editing.plan import Corner, Size
from clipgist.editing.source import SourceFrame
from clipgist.video.colour import is_beyond_standard_range, to_standard_range
from clipgist.video.display import Picture
from clipgist.video.planes import Layout, PlaneReader

PIXEL_FORMAT = "yuv420p"

# These are code points of ITU-T H.273.
_BT709 = 1
_UNTAGGED = 2
_BT601 = 6
_PLAYABLE_MATRICES = (_BT709, _UNTAGGED, 5, _BT601)
_LUT_SIDE = 65

_Filter = tuple[str, dict[str, object]]


class ColourTags(NamedTuple):
    """Holds the code points of ITU-T H.273 with which a stream is tagged."""

    matrix: int
    primaries: int
    transfer: int


class Renderer:
    """Converts frames with FFmpeg's filters. One that needs no change passes through without a copy.

    Args:
        picture_size: The size of the whole picture. A frame of another shape is fitted into it with bars.
        size: The size of the crop.
    """

    def __init__(self, picture_size: Size, size: Size) -> None:
        self._picture_size = picture_size
        self._size = size
        self._signature: object = None
        self._graph: Graph
        self._crop: FilterContext
        self._corner = (0, 0)
        self.tags: ColourTags | None = None
        """The colours of the result, which the first frame decides. Ordinary video keeps its own."""

    def render(self, picture: Picture, corner: Corner) -> av.VideoFrame:
        """Return the crop of a frame that has its top left at `corner`."""
        if (signature := _signature(picture)) != self._signature:
            self._signature = signature
            self._build(picture)
        for name, now, before in zip("xy", corner, self._corner, strict=True):
            if now != before:
                self._crop.process_command(name, str(now))
        self._corner = corner
        self._graph.vpush(picture.frame)
        return self._graph.vpull()

    def _build(self, picture: Picture) -> None:
        layout = PlaneReader().read(picture).layout
        self.tags = self.tags or _tags_for(layout)
        matrix = _BT601 if self.tags.matrix == _UNTAGGED else self.tags.matrix
        filters = [*_upright(picture, layout), *self._fitted(layout)]
        crop_place = len(filters)
        filters.append(("crop", {"w": self._size[0], "h": self._size[1], "x": 0, "y": 0, "exact": 1}))
        with tempfile.NamedTemporaryFile("w", suffix=".cube") as lut:
            if is_beyond_standard_range(layout):
                _write_lut(lut, layout)
                filters += [
                    ("scale", {}),
                    ("format", {"pix_fmts": "gbrp12le"}),
                    ("lut3d", {"file": lut.name}),
                ]
            filters.append(("scale", {"out_color_matrix": matrix, "out_range": "tv"}))
            filters.append(("format", {"pix_fmts": PIXEL_FORMAT}))
            self._graph, contexts = _graph_of(picture.frame, filters)
        self._crop = contexts[crop_place]
        self._corner = (0, 0)

    def _fitted(self, layout: Layout) -> Iterator[_Filter]:
        stored = (layout.width, layout.height)
        if self._picture_size == (stored[::-1] if layout.display.orientation.transpose else stored):
            return
        shown = np.array(layout.shown_size)
        fitted = shown * (self._picture_size / shown).min()
        # Bars of a pixel or two would come only from rounding.
        has_bars = (self._picture_size - fitted).max() > 2
        width, height = np.maximum(fitted // 2 * 2, 2).astype(int) if has_bars else self._picture_size
        yield "scale", {"w": width, "h": height}
        if has_bars:
            padded = [side + side % 2 for side in self._picture_size]
            yield "pad", {"w": padded[0], "h": padded[1], "x": -1, "y": -1}


def deinterlaced(frames: Iterable[SourceFrame]) -> Iterator[SourceFrame]:
    """Yield one progressive frame for each of these. Browsers and phones would show the fields as combs."""

    def kind(frame: SourceFrame) -> tuple[bool, int, object]:
        return frame.picture.frame.interlaced_frame, frame.span_number, _signature(frame.picture)

    for (is_interlaced, *_), run in groupby(frames, kind):
        yield from (_deinterlace if is_interlaced else iter)(run)


def _deinterlace(frames: Iterator[SourceFrame]) -> Iterator[SourceFrame]:
    waiting = deque([next(frames)])
    graph, _ = _graph_of(waiting[0].picture.frame, [("bwdif", {"mode": "send_frame"})])

    def ready() -> Iterator[SourceFrame]:
        with suppress(av.BlockingIOError, av.EOFError):
            while waiting:
                picture = waiting[0].picture._replace(frame=graph.vpull())
                yield waiting.popleft()._replace(picture=picture)

    graph.vpush(waiting[0].picture.frame)
    for frame in frames:
        waiting.append(frame)
        graph.vpush(frame.picture.frame)
        yield from ready()
    graph.vpush(None)
    yield from ready()


def _signature(picture: Picture) -> object:
    """Return all that decides which filters a frame needs."""
    frame = picture.frame
    colours = (frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc)
    return frame.format.name, frame.width, frame.height, colours, picture.display


def _tags_for(layout: Layout) -> ColourTags:
    if layout.rgb or layout.matrix not in _PLAYABLE_MATRICES or is_beyond_standard_range(layout):
        return ColourTags(_BT709, _BT709, _BT709)
    return ColourTags(layout.matrix, layout.primaries, layout.transfer)


def _upright(picture: Picture, layout: Layout) -> Iterator[_Filter]:
    """Yield the filters that apply the container's crop and the frame's orientation."""
    orientation, _, crop = picture.display
    if (layout.width, layout.height) != (picture.frame.width, picture.frame.height):
        yield "crop", {"w": layout.width, "h": layout.height, "x": crop.left, "y": crop.top, "exact": 1}
    if orientation.transpose:
        yield "transpose", {"dir": "cclock_flip"}
    if orientation.flip_rows:
        yield "vflip", {}
    if orientation.flip_columns:
        yield "hflip", {}


def _write_lut(file: IO[str], layout: Layout) -> None:
    """Write the tone mapping as a .cube lookup table, which is many times faster than computing it."""
    levels = np.linspace(0, 1, _LUT_SIDE, dtype=np.float32)
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    table = to_standard_range(np.stack([red, green, blue], axis=-1), layout)
    file.write(f"LUT_3D_SIZE {_LUT_SIDE}\n")
    file.write("%.4f %.4f %.4f\n" * _LUT_SIDE**3 % tuple(table.ravel().tolist()))
    file.flush()


def _graph_of(frame: av.VideoFrame, filters: Sequence[_Filter]) -> tuple[Graph, list[FilterContext]]:
    """Return a chain of filters for frames like this one, and each filter's context."""
    graph = Graph()
    source: dict[str, object] = {
        "video_size": f"{frame.width}x{frame.height}",
        "pix_fmt": frame.format.name,
        "time_base": "1/1000000",
        "colorspace": int(frame.colorspace),
        "range": int(frame.color_range),
    }
    contexts = [
        graph.add(name, **{key: str(value) for key, value in options.items()})
        for name, options in (("buffer", source), *filters, ("buffersink", {}))
    ]
    graph.link_nodes(*contexts).configure()
    return graph, contexts[1:-1]
