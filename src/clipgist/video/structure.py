"""Signs in a file's bytes that its end is missing, where FFmpeg would stop and say nothing."""

import os
from typing import BinaryIO

_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_SYNC = 0x47
_SECTOR = 512


def _peek(file: BinaryIO, offset: int, count: int) -> bytes:
    """Read without moving the position that the demuxer is at."""
    position = file.tell()
    file.seek(offset)
    data = file.read(count)
    file.seek(position)
    return data


def size_of(file: BinaryIO) -> int:
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(position)
    return size


def broken_fragment(file: BinaryIO) -> int | None:
    """Where the fragment starts in which a fragmented MP4's chain of boxes breaks, if it does."""
    size, offset, fragment = size_of(file), 0, None
    while offset < size:
        header = _peek(file, offset, 16)
        length, kind = int.from_bytes(header[:4]), header[4:8]
        length = {0: size - offset, 1: int.from_bytes(header[8:])}.get(length, length)
        fragment = offset if kind == b"moof" else fragment
        if not kind.isalnum() or not 8 <= length <= size - offset:
            return fragment
        offset += length
    return None


def shorter_than_its_riff_header(file: BinaryIO) -> bool:
    return int.from_bytes(_peek(file, 4, 4), "little", signed=True) + 8 > size_of(file)


def ends_inside_a_transport_packet(file: BinaryIO) -> bool:
    tail = _peek(file, max(size_of(file) - 4 * _SECTOR, 0), 4 * _SECTOR)
    # Blu-ray's 192-byte packets have their extra four bytes first, and the 204-byte kind has them last.
    return not any(
        set(tail[-(188 if step == 192 else step) :: -step]) == {_SYNC} for step in _TRANSPORT_PACKET_BYTES
    )


def ends_in_zeros(file: BinaryIO) -> bool:
    """As a download does that took its space first."""
    return not any(_peek(file, max(size_of(file) - _SECTOR, 0), _SECTOR))
