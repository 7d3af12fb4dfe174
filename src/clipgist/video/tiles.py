"""Reads photographs that are stored as a grid of tiles, as phones write HEIC and AVIF.

FFmpeg gives each tile as a stream of its own, and PyAV has no way to ask how they fit together.
"""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.video.stream import VideoStream

from clipgist.errors import VideoError
from clipgist.video.boxes import Box, children, find
from clipgist.video.display import Orientation
from clipgist.video.structure import peek

BROKEN_TILES = "this HEIC or AVIF image lacks some of its tiles; copy or download it again"
_LONGEST_TABLE = 1 << 22


class TileGrid(NamedTuple):
    """Holds the item ids of an image's tiles, row by row, its stored size in pixels and its orientation."""

    tiles: list[int]
    width: int
    height: int
    orientation: Orientation


def read_grid(file: BinaryIO, meta: Box) -> TileGrid | None:
    """Read a file's `meta` box. Return None unless its primary image is made of tiles."""
    data = peek(file, meta.body + 4, min(meta.end - meta.body - 4, _LONGEST_TABLE))
    table = BytesIO(data)
    root = Box(meta.kind, 0, 0, len(data))
    primary_box = find(table, root, b"pitm")
    references = find(table, root, b"iref")
    if primary_box is None or references is None:
        return None
    primary = int.from_bytes(data[primary_box.body + 4 : primary_box.end])
    id_bytes = 4 if data[references.body : references.body + 1] == b"\1" else 2
    tiles: list[int] = []
    for box in children(table, references._replace(body=references.body + 4), b"dimg"):
        if int.from_bytes(data[box.body : box.body + id_bytes]) == primary:
            offsets = range(box.body + id_bytes + 2, box.end, id_bytes)
            tiles = [int.from_bytes(data[offset : offset + id_bytes]) for offset in offsets]
    if not tiles:
        return None
    name = primary.to_bytes(4 if primary > 0xFFFF else 2) + b"\0\0grid"
    names = find(table, root, b"iinf")
    if not names or name not in data[names.body : names.end]:
        raise VideoError(
            "this HEIC or AVIF image is composed in a way that cannot be read; "
            "convert it with ImageMagick's `magick FILE out.png`"
        )
    size = None
    orientation = Orientation()
    for box in _properties(table, root, primary):
        value = data[box.body : box.end]
        if box.kind == b"ispe" and len(value) >= 12:
            size = struct.unpack_from(">4xII", value)
        elif box.kind == b"irot":
            for _ in range(int.from_bytes(value[:1]) & 3):  # Each is a quarter turn anticlockwise.
                orientation = Orientation(
                    not orientation.transpose, not orientation.flip_columns, orientation.flip_rows
                )
        elif box.kind == b"imir" and int.from_bytes(value[:1]) & 1:
            orientation = orientation._replace(flip_columns=not orientation.flip_columns)
        elif box.kind == b"imir":
            orientation = orientation._replace(flip_rows=not orientation.flip_rows)
    if size is None or not all(size):
        raise VideoError(BROKEN_TILES)
    return TileGrid(tiles, size[0], size[1], orientation)


def _properties(table: BytesIO, root: Box, item: int) -> Iterator[Box]:
    """Yield the boxes that describe one item, in the order in which they apply."""
    boxes = find(table, root, b"iprp", b"ipco")
    links = find(table, root, b"iprp", b"ipma")
    if boxes is None or links is None:
        return
    properties = dict(enumerate(children(table, boxes), 1))
    header = peek(table, links.body, 8)
    id_bytes = 4 if header[:1] == b"\1" else 2
    link_bytes = 1 + (int.from_bytes(header[:4]) & 1)
    while table.tell() < links.end:
        owner = int.from_bytes(table.read(id_bytes))
        for _ in range(int.from_bytes(table.read(1))):
            number = int.from_bytes(table.read(link_bytes)) & ((1 << 8 * link_bytes - 1) - 1)
            if owner == item and number in properties:
                yield properties[number]


def assemble(grid: TileGrid, packets: Iterator["av.Packet[VideoStream]"]) -> av.VideoFrame:
    """Decode a grid's tiles into one frame, leaving out what overhangs the picture."""
    image = None
    missing = dict(enumerate(grid.tiles))
    for packet in packets:
        positions = [position for position, tile in missing.items() if tile == packet.stream.id]
        decoder = packet.stream.codec_context
        decoder.thread_count = 1
        for frame in [*decoder.decode(packet), *decoder.decode(None)][:1]:
            if image is None:
                image = av.VideoFrame(grid.width, grid.height, frame.format.name)
                for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
                    setattr(image, tag, getattr(frame, tag))
                shape = (frame.width, frame.height, frame.format.name)
                columns = -(-grid.width // frame.width)
            fits = len(grid.tiles) == columns * -(-grid.height // frame.height)
            if not fits or (frame.width, frame.height, frame.format.name) != shape or frame.is_corrupt:
                raise VideoError(BROKEN_TILES)
            for position in positions:
                _paste(frame, image, *divmod(position, columns))
                del missing[position]
        decoder.flush_buffers()
    if image is None or missing:
        raise VideoError(BROKEN_TILES)
    return image


def _paste(tile: av.VideoFrame, image: av.VideoFrame, row: int, column: int) -> None:
    dtype = np.uint8 if tile.format.components[0].bits <= 8 else np.uint16
    for source, target in zip(tile.planes, image.planes, strict=True):
        values = np.frombuffer(memoryview(source), dtype).reshape(source.height, -1)
        canvas = np.frombuffer(memoryview(target), dtype).reshape(target.height, -1)[:, : target.width]
        window = canvas[row * source.height :, column * source.width :][: source.height, : source.width]
        window[:] = values[: window.shape[0], : window.shape[1]]
