"""Writes a part a row group at a time, out of readers' sight, so that a large one takes little memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clipgist import storage
from clipgist.features.base import Feature
from clipgist.store.part_files import group_sizes, read_group
from clipgist.store.reader import Store
from clipgist.store.schemas import parquet_options
from clipgist.store.splicing import SplicingWriter, is_spliced, read_footer

STAGING = "_staging"

Rows = Sequence[Mapping[str, Any]]


class Draft:
    """Holds an unfinished part of one table. It must be closed, whether or not it was published."""

    def __init__(self, store: Store, schema: pa.Schema, feature: Feature | None = None) -> None:
        """`feature` is the one behind its table, if there is one."""
        self._schema = schema
        self._file = storage.open_draft(f"{store.location}/{STAGING}")
        if feature and is_spliced(feature):
            self._parquet = SplicingWriter(self._file, schema)
        else:
            self._parquet = pq.ParquetWriter(self._file, schema, **parquet_options(schema))
        self.size = 0
        """The bytes written so far."""

    def write_rows(self, rows: Rows) -> None:
        """Add rows that are read together."""
        if isinstance(self._parquet, SplicingWriter):
            self._parquet.write_rows(rows)
        else:
            self.write_table(pa.Table.from_pylist(rows, self._schema))
        self.size = self._file.tell()

    def write_table(self, table: pa.Table) -> None:
        """Add a row group, or else one for each window, so that a reader of one window decodes no other."""
        if "window" not in table.column_names:
            self._parquet.write_table(table)
            return
        windows = table["window"].to_pylist()
        for window in dict.fromkeys(windows):
            self._parquet.write_table(table.filter([name == window for name in windows]))

    def write_kept(self, location: str, keep: pa.BooleanArray) -> None:
        """Add the marked rows of a part, a row group at a time. Whole groups of grids are only copied."""
        with storage.open_file(location) as source:
            footer = read_footer(source) if isinstance(self._parquet, SplicingWriter) else None
            start = 0
            for number, size in enumerate(group_sizes(location)):
                kept = keep.slice(start, size)
                start += size
                if not kept.true_count:
                    continue
                if footer and not kept.false_count and self._parquet.can_copy_from(footer):
                    self._parquet.copy_group(source, footer, number)
                else:
                    self.write_table(read_group(location, number).filter(kept))

    def finish(self) -> None:
        """Write the footer."""
        self._parquet.close()

    def publish(self, location: str) -> None:
        """Put the finished part where readers see it, whole or not at all."""
        storage.put_draft(location, self._file)

    def close(self) -> None:
        """Delete what is left of it."""
        if isinstance(self._parquet, pq.ParquetWriter):
            with suppress(OSError, ValueError):  # It would otherwise try to write when it is collected.
                self._parquet.close()
            self._parquet.is_open = False
        storage.discard_draft(self._file)
