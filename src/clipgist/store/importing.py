"""Imports a user's vectors into a store, where they can be used like its features."""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from clipgist import storage
from clipgist.arrays import Indices
from clipgist.errors import UsageError
from clipgist.extraction.spec import CLIPS
from clipgist.in_memory import UNNAMED_INDEX, has_text_index, is_table, table_name, to_arrow
from clipgist.messages import abbreviate_list, plural
from clipgist.progress import Progress
from clipgist.results import ShortRepr
from clipgist.settings.base import PathLike, TableLike
from clipgist.store.reader import Store, open_store
from clipgist.store.schemas import CLIP_COLUMNS, IMPORTED
from clipgist.store.vectors import Matrix
from clipgist.store.writer import open_writer
from clipgist.tables.reading import END, START, cell_text, read_rows

MAX_SIZE, MAX_BYTES = 8192, 8 << 30
_BASELINES = ("position", "mean")
_START_TOLERANCE_S = 0.05
# Columns that come along from the store's tables or from pandas. A label among them would be a leak.
_NOT_FEATURES = re.compile(
    r"heat|weighted|lift|label|score|value|predicted|fold|trained_on|warnings|views|title|window|frame_count|"
    r"scene_cut|dark|covered|(start|end)(_time|_seconds)?|index|unnamed.*|__.*",
    re.IGNORECASE,
)

Keys = Mapping[str, Sequence[Any]]
"""The columns that say which clip each row is of."""


@dataclass(frozen=True, repr=False)
class ImportSummary(ShortRepr):
    """Says how many clips were given a vector, and which rows could not be used."""

    name: str
    size: int
    """The number of values in a vector."""
    clips: int
    clips_without: int
    """Stored clips for which the file has no vector."""
    unmatched: list[str]
    """Rows that match no stored clip."""


def import_vectors(
    store: PathLike, file: TableLike | ArrayLike, *, name: str, clip_ids: Iterable[str] | None = None
) -> ImportSummary:
    """Add vectors to a store as the features `name`, in place of any that it has under that name.

    Args:
        store: The store's folder or prefix.
        file: An .npz, Parquet or CSV file, a DataFrame or an Arrow table, whose rows are keyed by `clip_id`,
            or by `video_id` and `start_s`. It may also be an array of shape (clips, dimensions).
        name: What `features=` is to call the vectors.
        clip_ids: The clip of each row of an array. By default, its rows are those of `store.clips()`.

    Raises:
        UsageError: The vectors cannot be read, are not finite, or match no clip. Nothing is changed.
    """
    opened = open_store(store)
    reserved = [*opened.variants, *_BASELINES]
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) or name in reserved:
        raise UsageError(
            f"--name {name!r} must be up to 40 lower-case letters, digits, - and _, "
            f"and none of {', '.join(reserved)}"
        )
    if clip_ids is not None and (isinstance(file, str | os.PathLike) or is_table(file)):
        raise UsageError("clip_ids is for an array; a file or a table names its clips in a column")
    if isinstance(file, str | os.PathLike):
        source = os.fspath(file)
        keys, matrix = _read_file(storage.absolute(source))
    elif is_table(file):
        source = table_name("vectors")
        with _explaining_errors(source):
            keys, matrix = _read_table(to_arrow(file, source))
    else:
        source = "<vectors array>"
        keys, matrix = _read_array(source, file, clip_ids, opened)
    if not 0 < matrix.shape[1] <= MAX_SIZE:
        raise UsageError(
            f"{source} has vectors of {matrix.shape[1]:,} values; the limit is 1 to {MAX_SIZE:,}"
        )
    with open_writer(opened.location, opened.card, Progress().note) as writer:
        clips = opened.table(CLIPS, CLIP_COLUMNS)
        row_names, clip_indices = _match(source, keys, clips)
        if bad := [row_names[row] for row in np.flatnonzero(~np.isfinite(matrix).all(axis=1))]:
            raise UsageError(
                f"{source} has missing or infinite values for {abbreviate_list(bad)}; leave those rows out"
            )
        matched = clip_indices >= 0
        if not matched.any():
            example = abbreviate_list(clips["clip_id"].to_pylist(), 2)
            raise UsageError(
                f"no row of {source} matches a clip. It has {abbreviate_list(row_names, 2)}; "
                f"the store, {example}"
            )
        if (counts := np.bincount(clip_indices[matched])).max() > 1:
            raise UsageError(f"{source} has more than one row for {clips['clip_id'][int(counts.argmax())]}")
        features = pa.FixedSizeListArray.from_arrays(matrix[matched].ravel(), matrix.shape[1])
        table = clips.take(clip_indices[matched]).append_column("features", features)
        writer.replace(f"{IMPORTED}/{name}", table)
    unmatched = [row_names[row] for row in np.flatnonzero(~matched)]
    return ImportSummary(name, matrix.shape[1], len(features), len(clips) - len(features), unmatched)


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


def _read_file(location: str) -> tuple[Keys, Matrix]:
    if not location.lower().endswith((".npz", ".parquet")):
        return _read_csv(location)
    data = storage.read_given(location, MAX_BYTES)
    with _explaining_errors(location):
        if location.lower().endswith(".parquet"):
            return _read_table(pq.ParquetFile(pa.BufferReader(data)).read())
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            keys = {name: arrays[name].tolist() for name in CLIP_COLUMNS if name in arrays}
            return keys, _as_matrix(arrays["features"], keys)


def _read_table(table: pa.Table) -> tuple[Keys, Matrix]:
    """Read a table that has a column `features` of lists, or else a column for each dimension."""
    keys = {name: table[name].to_pylist() for name in CLIP_COLUMNS if name in table.column_names}
    if not keys.keys() & {"clip_id", "video_id"} and has_text_index(table):
        keys["video_id" if "start_s" in keys else "clip_id"] = table[UNNAMED_INDEX].to_pylist()
    if "features" in table.column_names:
        features = np.stack(table["features"].to_numpy())
    else:
        features = np.column_stack([table[name].to_numpy() for name in _feature_columns(table.column_names)])
    return keys, _as_matrix(features, keys)


def _read_array(source: str, array: Any, clip_ids: Iterable[str] | None, store: Store) -> tuple[Keys, Matrix]:
    with _explaining_errors(source):
        matrix = _as_matrix(np.asarray(array), {})
    if clip_ids is None:
        ids = store.table(CLIPS, ["clip_id"])["clip_id"].to_pylist()
        expected = f"the store has {plural(len(ids), 'clip')}; give clip_ids to say which clip each row is of"
    else:
        ids = list(map(str, clip_ids))
        expected = f"clip_ids has {len(ids):,}"
    if len(ids) != len(matrix):
        raise UsageError(f"{source} has {plural(len(matrix), 'row')}, and {expected}")
    return {"clip_id": ids}, matrix


def _as_matrix(features: Any, keys: Keys) -> Matrix:
    if features.ndim != 2 or any(len(column) != len(features) for column in keys.values()):
        raise ValueError(f"features of shape {features.shape} are not one row for each clip")
    return np.asarray(features, np.float32)


def _feature_columns(names: Iterable[str]) -> list[str]:
    """Return the columns of features by name, f2 before f10, so that a file's order does not matter."""
    kept = [name for name in names if name not in CLIP_COLUMNS and not _NOT_FEATURES.fullmatch(name)]
    return sorted(kept, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name.lower()))


def _read_csv(location: str) -> tuple[Keys, Matrix]:
    optional = dict.fromkeys(CLIP_COLUMNS, ()) | {"start_s": START, "end_s": END}
    rows = list(
        read_rows(
            location,
            required={"clip_id": ()},
            or_else=[{"video_id": (), "start_s": START}],
            optional=optional,
            others=True,
        )
    )
    if not rows:
        raise UsageError(f"{location} has no rows")
    values = _feature_columns(rows[0].cells)
    keys: dict[str, list[Any]] = {
        name: [row.seconds(name) if name == "start_s" else row.cells[name] for row in rows]
        for name in CLIP_COLUMNS
        if name in rows[0].cells
    }
    return keys, np.array([[row.number(name) for name in values] for row in rows], np.float32)


def _match(source: str, keys: Keys, clips: pa.Table) -> tuple[list[str], Indices]:
    """Return what messages call each row, and the index of its clip in `clips`, or -1 if it has none."""
    if "clip_id" in keys:
        by_id = {clip_id: index for index, clip_id in enumerate(clips["clip_id"].to_pylist())}
        row_names = list(map(str, keys["clip_id"]))
        return row_names, np.array([by_id.get(clip_id, -1) for clip_id in row_names], np.intp)
    if not {"video_id", "start_s"} <= keys.keys():
        raise UsageError(f"{source} needs clip_id, or video_id and start_s, to say which clip a row is")
    starts = clips["start_s"].to_numpy()
    videos: dict[str, list[int]] = {}
    for index, video_id in enumerate(clips["video_id"].to_pylist()):
        videos.setdefault(video_id, []).append(index)
    row_names = []
    indices = []
    for video_id, start in zip(map(cell_text, keys["video_id"]), keys["start_s"], strict=True):
        if not isinstance(start, int | float):
            raise UsageError(f"{source}: start_s of {video_id} must be a number of seconds, not {start!r}")
        rows = videos.get(video_id, [0, -1])
        index = rows[0] + int(np.searchsorted(starts[rows[0] : rows[-1] + 1], start - _START_TOLERANCE_S))
        row_names.append(f"{video_id} at {start:g} s")
        indices.append(index if index <= rows[-1] and starts[index] < start + _START_TOLERANCE_S else -1)
    return row_names, np.array(indices, np.intp)
