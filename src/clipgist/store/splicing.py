"""Builds a Parquet file from pages that were encoded elsewhere.

Encoding the grids of `frames` as Parquet takes many times longer than the rest of the driver's work. So the
workers encode each row's `features` as pages, which do not depend on their place in a file, and the driver
only copies those. PyArrow encodes everything, but it cannot join the pieces: that takes a footer with their
new offsets, which is written here. The result is an ordinary Parquet file.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clipgist.extraction.spec import Clip
from clipgist.features.base import Feature
from clipgist.store import thrift
from clipgist.store.schemas import parquet_options
from clipgist.store.thrift import I64, LIST, STRUCT, Struct, Value

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4

# These are the numbers of fields in parquet.thrift. First those of FileMetaData:
_SCHEMA, _FILE_ROWS, _ROW_GROUPS = 2, 3, 4
# RowGroup:
_COLUMNS, _GROUP_UNCOMPRESSED, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_COMPRESSED, _ORDINAL = 1, 2, 3, 5, 6, 7
# ColumnChunk:
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
# ColumnMetaData, whose first four fields say how a column is encoded:
_ENCODING_FIELDS = (1, 2, 3, 4)
_VALUES, _UNCOMPRESSED, _COMPRESSED, _DATA_OFFSET, _DICTIONARY_OFFSET = 5, 6, 7, 9, 11
_BLOOM_FILTER_OFFSET = 14


class Pages(NamedTuple):
    """Holds one row's `features` as compressed Parquet pages."""

    data: bytes
    uncompressed_bytes: int

    @property
    def nbytes(self) -> int:
        """The memory that it takes once it is read, as for the array that it stands for."""
        return self.uncompressed_bytes


def is_spliced(feature: Feature) -> bool:
    """Say whether a feature's rows are so large that workers encode them."""
    return feature.stored_grid is not None and feature.schema().names[-1] == "features"


def with_pages(clip: Clip, features: Mapping[str, Feature]) -> Clip:
    """Return an encoded clip with the `features` of its large rows turned into Pages."""
    tables = dict(clip.rows)
    for table, rows in clip.rows.items():
        if is_spliced(features[table]):
            field = features[table].schema().field("features")
            tables[table] = [
                row if row["features"] is None else row | {"features": encode_pages(row["features"], field)}
                for row in rows
            ]
    return replace(clip, rows=tables)


def encode_pages(values: NDArray[Any], field: pa.Field) -> Pages:
    """Encode the values of one row of a column of fixed-size lists."""
    file = _one_row_file(values, field)
    chunk = pq.read_metadata(pa.BufferReader(file)).row_group(0).column(0)
    return Pages(
        file.slice(chunk.data_page_offset, chunk.total_compressed_size).to_pybytes(),
        chunk.total_uncompressed_size,
    )


class SplicingWriter:
    """Writes a Parquet file, a row group at a time. The last column must be `features`."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._file = file
        self._field = schema.field("features")
        self._other_columns = schema.remove(len(schema) - 1)
        self._footer = read_footer(BytesIO(_encode(schema.empty_table())))
        example = read_footer(
            BytesIO(_one_row_file(np.zeros(self._field.type.list_size, np.float32), self._field))
        )
        [chunk] = _items(_items(example, _ROW_GROUPS)[0], _COLUMNS)
        self._encoding = {number: chunk[_CHUNK_METADATA].value[number] for number in _ENCODING_FIELDS}
        self._groups: list[Struct] = []
        file.write(_MAGIC)

    def write_rows(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add a row group. Each row's `features` are Pages, or else an array that is encoded here."""
        self.write_table(pa.Table.from_pylist(rows, self._other_columns))
        group = self._groups[-1]

        offset = self._file.tell()
        uncompressed = 0
        for values in (row["features"] for row in rows):
            pages = values if isinstance(values, Pages) else encode_pages(values, self._field)
            self._file.write(pages.data)
            uncompressed += pages.uncompressed_bytes
        compressed = self._file.tell() - offset

        metadata = self._encoding | {
            _VALUES: Value(I64, len(rows) * self._field.type.list_size),
            _UNCOMPRESSED: Value(I64, uncompressed),
            _COMPRESSED: Value(I64, compressed),
            _DATA_OFFSET: Value(I64, offset),
        }
        _items(group, _COLUMNS).append(
            {_CHUNK_OFFSET: Value(I64, 0), _CHUNK_METADATA: Value(STRUCT, metadata)}
        )
        _increase(group, _GROUP_UNCOMPRESSED, uncompressed)
        _increase(group, _GROUP_COMPRESSED, compressed)

    def write_table(self, table: pa.Table) -> None:
        """Add a table as a row group."""
        source = BytesIO(_encode(table))
        for group in _items(read_footer(source), _ROW_GROUPS):
            self._copy(source, group)

    def can_copy_from(self, footer: Struct) -> bool:
        """Say whether the file with this footer lays its columns out as this one does."""
        return footer[_SCHEMA] == self._footer[_SCHEMA]

    def copy_group(self, source: IO[bytes], footer: Struct, number: int) -> None:
        """Add a row group of another file, without decoding it."""
        self._copy(source, _items(footer, _ROW_GROUPS)[number])

    def close(self) -> None:
        """Write the footer. The file stays open."""
        self._footer[_FILE_ROWS] = Value(I64, sum(group[_GROUP_ROWS].value for group in self._groups))
        self._footer[_ROW_GROUPS] = Value(LIST, Value(STRUCT, self._groups))
        footer = thrift.dumps(self._footer)
        self._file.write(footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + _MAGIC)

    def _copy(self, source: IO[bytes], group: Struct) -> None:
        start, end = _extent(group)
        _move(group, self._file.tell() - start)
        source.seek(start)
        self._file.write(source.read(end - start))
        self._groups.append(group)


def _one_row_file(values: NDArray[Any], field: pa.Field) -> pa.Buffer:
    flat = pa.array(np.reshape(values, field.type.list_size)).cast(field.type.value_type)
    return _encode(pa.table([pa.FixedSizeListArray.from_arrays(flat, type=field.type)], pa.schema([field])))


def _encode(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **parquet_options(table.schema))
    return sink.getvalue()


def read_footer(file: IO[bytes]) -> Struct:
    """Return the footer of a Parquet file."""
    end = file.seek(-_LENGTH_BYTES - len(_MAGIC), os.SEEK_END)
    length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
    file.seek(end - length)
    return thrift.loads(file.read(length))


def _extent(group: Struct) -> tuple[int, int]:
    """Return where in its file a row group starts and ends."""
    chunks = [chunk[_CHUNK_METADATA].value for chunk in _items(group, _COLUMNS)]
    starts = [chunk.get(_DICTIONARY_OFFSET, chunk[_DATA_OFFSET]).value for chunk in chunks]
    return starts[0], starts[-1] + chunks[-1][_COMPRESSED].value


def _move(group: Struct, distance: int) -> None:
    """Change the footer's entry of a row group that now lies further on in a file."""
    group.pop(_ORDINAL, None)
    _increase(group, _GROUP_OFFSET, distance)
    for chunk in _items(group, _COLUMNS):
        for number in chunk.keys() - {_CHUNK_METADATA}:  # These point to indexes, which are left behind.
            del chunk[number]
        chunk[_CHUNK_OFFSET] = Value(I64, 0)  # The format asks for 0 in this deprecated field.
        metadata = chunk[_CHUNK_METADATA].value
        metadata.pop(_BLOOM_FILTER_OFFSET, None)
        _increase(metadata, _DATA_OFFSET, distance)
        _increase(metadata, _DICTIONARY_OFFSET, distance)


def _items(struct: Struct, number: int) -> list[Struct]:
    items: list[Struct] = struct[number].value.value
    return items


def _increase(struct: Struct, number: int, amount: int) -> None:
    if number in struct:
        struct[number] = Value(I64, struct[number].value + amount)
