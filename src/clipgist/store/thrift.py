"""Reads and writes Thrift's compact protocol, in which a Parquet file's footer is written.

Fields go by their numbers, so one that this package does not know is written back as it was read.
"""

from io import BytesIO
from typing import Any, NamedTuple

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST = range(1, 10)
STRUCT = 12

# A boolean field is all in its header. In a list, a boolean takes a byte.
_FIXED_SIZES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}
# Half a byte holds a list's length, or the step from one field's number to the next, up to about this.
_NIBBLE = 15


class Value(NamedTuple):
    """Holds a value with its type. A list's value is another Value, of its items' type and its items."""

    type: int
    value: Any


Struct = dict[int, Value]


def loads(data: bytes) -> Struct:
    """Return the struct with which `data` starts."""
    struct: Struct = _read(BytesIO(data), STRUCT)
    return struct


def dumps(struct: Struct) -> bytes:
    """Return the bytes of a struct."""
    data = bytearray()
    _write(data, STRUCT, struct)
    return bytes(data)


def _read(stream: BytesIO, type_: int) -> Any:
    if type_ in _FIXED_SIZES:
        return stream.read(_FIXED_SIZES[type_])
    if type_ in (I16, I32, I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type_ == BINARY:
        return stream.read(_read_varint(stream))
    if type_ == LIST:
        length, item_type = divmod(stream.read(1)[0], 16)
        if length == _NIBBLE:
            length = _read_varint(stream)
        return Value(item_type, [_read(stream, item_type) for _ in range(length)])
    if type_ != STRUCT:
        raise ValueError(f"Parquet does not use the Thrift type {type_}")
    struct = {}
    number = 0
    while header := stream.read(1)[0]:
        step, field_type = divmod(header, 16)
        number = number + step if step else _read(stream, I16)
        struct[number] = Value(field_type, None if field_type in (TRUE, FALSE) else _read(stream, field_type))
    return struct


def _write(data: bytearray, type_: int, value: Any) -> None:
    if type_ in _FIXED_SIZES:
        data += value
    elif type_ in (I16, I32, I64):
        _write_varint(data, (value << 1) ^ (value >> 63))
    elif type_ == BINARY:
        _write_varint(data, len(value))
        data += value
    elif type_ == LIST:
        item_type, items = value
        data.append(min(len(items), _NIBBLE) << 4 | item_type)
        if len(items) >= _NIBBLE:
            _write_varint(data, len(items))
        for item in items:
            _write(data, item_type, item)
    else:
        _write_struct(data, value)


def _write_struct(data: bytearray, struct: Struct) -> None:
    previous = 0
    for number, (field_type, value) in sorted(struct.items()):
        if number - previous <= _NIBBLE:
            data.append((number - previous) << 4 | field_type)
        else:
            data.append(field_type)
            _write(data, I16, number)
        if field_type not in (TRUE, FALSE):
            _write(data, field_type, value)
        previous = number
    data.append(0)


def _read_varint(stream: BytesIO) -> int:
    number = 0
    shift = 0
    while (byte := stream.read(1)[0]) >= 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _write_varint(data: bytearray, number: int) -> None:
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
