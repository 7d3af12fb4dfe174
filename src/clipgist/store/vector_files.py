"""Reads the vectors that a user brings, from a file, a table in memory or an array."""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.in_memory import UNNAMED_INDEX, Table, has_text_index, table_name, to_arrow
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.store.vectors import Matrix
from clipgist.tables.reading import END, START, read_rows

MAX_NPZ_BYTES = 8 << 30
_BATCH_ROWS = 8192
_KEYS = (*CLIP_COLUMNS, "time_s")
# Columns that come along from the store's tables or from pandas. A label among them would be a leak.
_NOT_FEATURES = re.compile(
    r"heat|weighted|lift|label|score|value|predicted|fold|trained_on|warnings|views|step|title|window|"
    r"frame_count|scene_cut|dark|covered|(start|end)(_time|_seconds)?|index|unnamed.*|__.*",
    re.IGNORECASE,
)

Keys = Mapping[str, Sequence[Any]]
"""The columns that say which clip, or which moment of which video, each row is of."""


class GivenVectors(NamedTuple):
    """Holds the keys of all the rows, and their vectors in runs that may be read only once."""

    source: str
    """What messages call the file."""
    keys: Keys
    batches: Iterable[Matrix]


def read_vector_file(path: str | os.PathLike[str]) -> GivenVectors:
    """Read an .npz, Parquet or CSV file. Only Parquet is read a part at a time, so it may be of any size."""
    source = os.fspath(path)
    location = storage.absolute(source)
    if not location.lower().endswith((".npz", ".parquet")):
        return GivenVectors(source, *_read_csv(location))
    if not storage.stat(location):
        raise UsageError(f"{location}: no such file")
    with _explaining_errors(location):
        if location.lower().endswith(".parquet"):
            return GivenVectors(source, _parquet_keys(location), _parquet_batches(location))
        with np.load(io.BytesIO(storage.read_given(location, MAX_NPZ_BYTES)), allow_pickle=False) as arrays:
            keys = {name: arrays[name].tolist() for name in _KEYS if name in arrays}
            return GivenVectors(source, keys, [_as_matrix(arrays["features"], keys)])


def read_vector_table(table: Table) -> GivenVectors:
    """Read a DataFrame or an Arrow table."""
    source = table_name("vectors")
    with _explaining_errors(source):
        arrow = to_arrow(table, source)
        return GivenVectors(source, _keys_of(arrow), [_vectors_of(arrow)])


def read_vector_array(array: Any, source: str) -> Matrix:
    """Read an array of shape (clips, dimensions)."""
    with _explaining_errors(source):
        return _as_matrix(np.asarray(array), {})


@contextmanager
def _explaining_errors(source: str) -> Iterator[None]:
    """Turn whatever NumPy or Arrow raises about some vectors into a UsageError that says what is needed."""
    try:
        yield
    except (
        ValueError,
        KeyError,
        TypeError,
        OSError,
        EOFError,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        raise UsageError(
            f"{source} needs `features`, numbers of one length for each clip: {error}"
        ) from error


def _parquet_keys(location: str) -> Keys:
    with storage.open_file(location) as file:
        parquet = pq.ParquetFile(file)
        names = [name for name in parquet.schema_arrow.names if name in (*_KEYS, UNNAMED_INDEX)]
        return _keys_of(parquet.read(names))


def _parquet_batches(location: str) -> Iterator[Matrix]:
    with _explaining_errors(location), storage.open_file(location) as file:
        sizes = set()
        for batch in pq.ParquetFile(file).iter_batches(_BATCH_ROWS):
            vectors = _vectors_of(pa.Table.from_batches([batch]))
            sizes.add(vectors.shape[1])
            if len(sizes) > 1:
                raise ValueError(f"it has vectors of {min(sizes):,} and of {max(sizes):,} values")
            yield vectors


def _keys_of(table: pa.Table) -> Keys:
    keys = {name: table[name].to_pylist() for name in _KEYS if name in table.column_names}
    if not keys.keys() & {"clip_id", "video_id"} and has_text_index(table):
        keys["video_id" if keys.keys() & {"start_s", "time_s"} else "clip_id"] = table[
            UNNAMED_INDEX
        ].to_pylist()
    return keys


def _vectors_of(table: pa.Table) -> Matrix:
    """Read a table that has a column `features` of lists, or else a column for each dimension."""
    if "features" in table.column_names:
        return _as_matrix(np.stack(table["features"].to_numpy()), {})
    columns = [table[name].to_numpy() for name in _feature_columns(table.column_names)]
    return _as_matrix(np.column_stack(columns), {})


def _as_matrix(features: Any, keys: Keys) -> Matrix:
    if features.ndim != 2 or any(len(column) != len(features) for column in keys.values()):
        raise ValueError(f"features of shape {features.shape} are not one row for each clip")
    return np.asarray(features, np.float32)


def _feature_columns(names: Iterable[str]) -> list[str]:
    """Return the columns of features by name, f2 before f10, so that a file's order does not matter."""
    kept = [name for name in names if name not in _KEYS and not _NOT_FEATURES.fullmatch(name)]
    return sorted(kept, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name.lower()))


def _read_csv(location: str) -> tuple[Keys, list[Matrix]]:
    optional = dict.fromkeys(CLIP_COLUMNS, ()) | {"start_s": START, "end_s": END, "time_s": ()}
    rows = list(
        read_rows(
            location,
            required={"clip_id": ()},
            or_else=[{"video_id": (), "start_s": START}, {"video_id": (), "time_s": ()}],
            optional=optional,
            others=True,
        )
    )
    if not rows:
        raise UsageError(f"{location} has no rows")
    values = _feature_columns(rows[0].cells)
    keys: dict[str, list[Any]] = {
        name: [row.seconds(name) if name.endswith("_s") else row.cells[name] for row in rows]
        for name in _KEYS
        if name in rows[0].cells
    }
    return keys, [np.array([[row.number(name) for name in values] for row in rows], np.float32)]
