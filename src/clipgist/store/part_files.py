"""Reads the Parquet files of a store: whole, or a row group or a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clipgist import storage
from clipgist.arrays import Mask
from clipgist.errors import ClipgistError

T = TypeVar("T")

AT_ONCE = 8
"""How many files or row groups are fetched from a bucket side by side."""

_BUFFER_BYTES = 4 << 20
_PYTHON_ROWS = 4096

Where = Mapping[str, pa.Array]
"""Picks the rows that have one of the given values in each of some columns."""


class _Part:
    """Holds a file open, so that all its row groups come from one version of it. Threads may share it."""

    def __init__(self, location: str, where: Where | None, files: ExitStack) -> None:
        self.location = location
        with _reading(location):
            system, path = storage.resolve(location)
            self._file = files.enter_context(system.open_input_file(path))
            self._metadata = pq.ParquetFile(self._file).metadata
            self._picked = self._pick(where) if where else None
        self.groups = list(range(self._metadata.num_row_groups) if self._picked is None else self._picked)
        """The row groups that hold any picked row."""

    @property
    def sizes(self) -> list[int]:
        """The number of rows in each row group."""
        return [self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups)]

    def read(self, groups: Sequence[int], columns: Sequence[str] | None) -> pa.Table:
        """Return the picked rows of some row groups."""
        with _reading(self.location):
            return _filter(
                self._parquet().read_row_groups(groups, columns, use_threads=False), self._mask(groups)
            )

    def batches(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        """Yield the picked rows, a few at a time."""
        mask = self._mask(self.groups)
        start = 0
        with _reading(self.location):
            parquet = pq.ParquetFile(
                self._file, metadata=self._metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
            for batch in parquet.iter_batches(batch_rows, self.groups, columns, use_threads=False):
                rows = pa.Table.from_batches([batch])
                yield rows if mask is None else _filter(rows, mask[start : start + len(rows)])
                start += len(rows)

    def _parquet(self) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._file, metadata=self._metadata, pre_buffer=storage.is_remote(self.location)
        )

    def _pick(self, where: Where) -> dict[int, Mask]:
        """Return which rows are picked, for each row group that has any."""
        keys = self._parquet().read(list(where), use_threads=False)
        picked = np.ones(len(keys), bool)
        for column, values in where.items():
            picked &= pc.is_in(keys[column], values).to_numpy()
        masks = np.split(picked, np.cumsum(self.sizes, dtype=np.intp)[:-1])
        return {group: mask for group, mask in enumerate(masks) if mask.any()}

    def _mask(self, groups: Sequence[int]) -> Mask | None:
        if self._picked is None or not groups:
            return None
        return np.concatenate([self._picked[group] for group in groups])


def read_part(location: str, columns: Sequence[str] | None = None, *, where: Where | None = None) -> pa.Table:
    """Read one Parquet file of a store. Raise ClipgistError, with its name, if that fails."""
    with ExitStack() as files:
        part = _Part(location, where, files)
        return part.read(part.groups, columns)


def read_schema(location: str) -> pa.Schema:
    """Return the columns that one file has."""
    with ExitStack() as files:
        return _Part(location, None, files).read([], None).schema


def group_sizes(location: str) -> list[int]:
    """Return how many rows each of a file's row groups has."""
    with ExitStack() as files:
        return _Part(location, None, files).sizes


def read_group(location: str, number: int) -> pa.Table:
    """Read one row group of a file."""
    with ExitStack() as files:
        return _Part(location, None, files).read([number], None)


def read_batches(
    location: str, columns: Sequence[str], batch_rows: int, *, where: Where | None = None
) -> Iterator[pa.Table]:
    """Yield what `read_part` returns, a few rows at a time, so that a large part takes little memory."""
    with ExitStack() as files:
        yield from _Part(location, where, files).batches(columns, batch_rows)


def read_groups(
    locations: Sequence[str],
    columns: Sequence[str],
    *,
    where: Where | None = None,
    at_once: int = AT_ONCE,
) -> Iterator[tuple[str, pa.Table]]:
    """Yield each row group of some files, after its file's location. A file with none gives no rows.

    A disk's are read one by one, and a bucket's `at_once` at a time.
    """
    is_remote = any(map(storage.is_remote, locations))
    for some_files in _runs(locations, AT_ONCE if is_remote else 1):
        with ExitStack() as files, ThreadPoolExecutor(at_once) as pool:
            parts = storage.for_each(lambda location: _Part(location, where, files), some_files)
            groups = [(part, group) for part in parts for group in _runs(part.groups, 1) or [[]]]
            for some in _runs(groups, at_once if is_remote else 1):
                tables = (pool.map if is_remote else map)(lambda one: one[0].read(one[1], columns), some)
                yield from zip((part.location for part, _ in some), tables, strict=True)


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Yield a table's rows as dicts, a batch at a time."""
    for batch in table.to_batches(_PYTHON_ROWS):
        yield from batch.to_pylist()


def tuples_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Yield a table's rows as tuples, a batch at a time."""
    for batch in table.to_batches(_PYTHON_ROWS):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _runs(items: Sequence[T], length: int) -> list[Sequence[T]]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _filter(rows: pa.Table, mask: Mask | None) -> pa.Table:
    return rows if mask is None or mask.all() else rows.filter(mask)


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ClipgistError(
            f"{location} cannot be read: {storage.plain_cause(error)}. "
            "If it is damaged, delete it and run extract again"
        ) from error
