"""Compares the rows of a store's features with a few query vectors, reading a batch at a time.

A row is a frame, or else a clip's one vector, or one of its prompts. Only the rows' cosines are kept.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipgist import storage
from clipgist.arrays import Floats, Indices
from clipgist.cpus import cores
from clipgist.features.base import OK, Feature, split_pathway, steps_of
from clipgist.store.part_files import read_batches
from clipgist.store.reader import Store, in_window
from clipgist.store.schemas import IMPORTED, number_column
from clipgist.store.vectors import Matrix, as_array
from clipgist.video.spans import SECOND, microseconds

_MOST_THREADS = 8
_ROWS_AT_ONCE = 512
_GRIDS_AT_ONCE = 8
# A row's key holds its file above this many bits, and its step or clip number below.
_NUMBER_BITS = 32

Keys = NDArray[np.int64]


class ClipMatches(NamedTuple):
    """Holds how well each clip that has features matches the queries."""

    clips: Indices
    """The clips' places in the table of clips. Each other field has a value for each of these."""
    scores: Floats
    """The weighted mean, over the queries, of the cosine of the clip's best row for that query."""
    means: Floats
    """The same with the mean over the clip's rows, which is higher where more of the clip matches."""
    times_s: Floats
    """When the best frame is shown, or else the clip's middle."""


class PathwayRows:
    """Reads the rows of one pathway."""

    def __init__(self, store: Store, pathway: str, feature: Feature | None) -> None:
        """`feature` is None for imported vectors."""
        self.pathway = pathway
        self.feature = feature
        table, self._window = split_pathway(pathway)
        self._store = store
        self._table = table if feature else f"{IMPORTED}/{pathway}"
        self._columns = store.schemas[table].names if feature else []
        self._number = number_column(feature) if feature else "clip_number"

    @cached_property
    def _files_by_part(self) -> dict[str, pa.Array]:
        """The input files that have a vector in each part of the table."""
        columns = ["file_id", "status"] if "status" in self._columns else ["file_id"]
        files = {}
        for location, part in self._store.parts(self._table, columns, window=self._window):
            usable = part.filter(pc.equal(part["status"], OK)) if "status" in columns else part
            files[location] = pc.unique(usable["file_id"])
        return files

    def file_count(self) -> int:
        """Count the input files that have any vector."""
        return len(pc.unique(pa.chunked_array(self._files_by_part.values(), pa.string())))

    def vectors_of(self, clip: pa.Table) -> list[Matrix]:
        """Return the unit vector of each row of the one clip in a table, in order of time."""
        file_id = clip["file_id"][0]
        [first], [stop] = self._number_ranges(clip)
        where = {"file_id": pa.array([file_id]), self._number: pa.array(range(first, stop), pa.int32())}
        found: list[tuple[int, Matrix]] = []
        for location, file_ids in self._files_by_part.items():
            if pc.index(file_ids, file_id).as_py() >= 0:
                for rows in self._batches(location, **where):
                    found += zip(rows[self._number].to_pylist(), unit(self._vectors(rows)), strict=True)
        found.sort(key=lambda row: row[0])
        return [vector for _, vector in found if np.isfinite(vector).all()]

    def match(self, clips: pa.Table, queries: Matrix, weights: Floats) -> ClipMatches:
        """Compare clips with Q x D unit vectors, which count by Q weights that add up to 1."""
        files = clips["file_id"].combine_chunks().dictionary_encode()
        keys, cosines, times_s = self._scan(files.dictionary, queries)
        firsts, stops = (
            np.searchsorted(keys, _keys(files.indices, numbers)) for numbers in self._number_ranges(clips)
        )
        found = np.flatnonzero(stops > firsts)
        firsts = firsts[found]
        stops = stops[found]
        row_scores = cosines @ weights
        rising = np.argsort(row_scores)
        best_rows = rising[_reduce(np.maximum, np.argsort(rising), firsts, stops)]
        middles = (clips["start_s"].to_numpy() + clips["end_s"].to_numpy())[found] / 2
        return ClipMatches(
            clips=found,
            scores=(_reduce(np.maximum, cosines, firsts, stops) * weights).sum(axis=1),
            means=_reduce(np.add, row_scores, firsts, stops) / (stops - firsts),
            times_s=np.where(np.isnan(times_s[best_rows]), middles, times_s[best_rows]),
        )

    def _scan(self, file_ids: pa.Array, queries: Matrix) -> tuple[Keys, Matrix, Floats]:
        """Return the key, the Q cosines and the time or NaN of each row with a vector, in order of key."""

        def compare(location: str) -> list[tuple[pa.Table, Matrix]]:
            return [
                (batch.drop_columns("features"), _cosines(self._vectors(batch), queries))
                for batch in self._batches(location)
            ]

        # The time goes to decoding Parquet or to waiting for a bucket, and both let other threads run.
        threads = _MOST_THREADS if storage.is_remote(self._store.location) else min(cores(), _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            batches = list(chain(*pool.map(compare, self._store.part_locations(self._table))))
        if not batches:
            return np.empty(0, np.int64), np.empty((0, len(queries)), np.float32), np.empty(0)
        rows = pa.concat_tables(batch for batch, _ in batches)
        cosines = np.concatenate([some for _, some in batches])
        # A run that is under way may have added files since the clips were read. No clip has their keys.
        files = pc.index_in(rows["file_id"], file_ids).fill_null(len(file_ids))
        keys = _keys(files, rows[self._number].to_numpy())
        times_s = rows["time_s"].to_numpy() if "time_s" in self._columns else np.full(len(keys), np.nan)
        usable = np.flatnonzero(np.isfinite(cosines).all(axis=1))
        order = usable[np.argsort(keys[usable], kind="stable")]
        return keys[order], cosines[order], times_s[order]

    def _batches(self, location: str, **where: pa.Array) -> Iterator[pa.Table]:
        columns = ["file_id", self._number, "features", *{"time_s"}.intersection(self._columns)]
        batch_rows = _GRIDS_AT_ONCE if self.feature and self.feature.stored_grid else _ROWS_AT_ONCE
        return filter(
            len, read_batches(location, columns, batch_rows, where={**where, **in_window(self._window)})
        )

    def _vectors(self, rows: pa.Table) -> Matrix:
        values = as_array(rows["features"])
        return self.feature.pool(values) if self.feature else np.asarray(values, np.float32)

    def _number_ranges(self, clips: pa.Table) -> tuple[Keys, Keys]:
        """Return the number of each clip's first row within its file, and the number after its last."""
        numbers = clips["clip_number"].to_numpy().astype(np.int64)
        if not (self.feature and (steps := steps_of(self.feature))):
            return numbers, numbers + 1
        starts_us = numbers * microseconds(self._store.card["clips"]["stride_seconds"])
        lengths_us = np.round((clips["end_s"].to_numpy() - clips["start_s"].to_numpy()) * SECOND)
        return steps.bounds(starts_us, starts_us + lengths_us.astype(np.int64))


def unit(vectors: Matrix) -> Matrix:
    """Scale N x D vectors to a length of 1. One that is all zeros has no direction, and becomes NaN."""
    return vectors / _lengths(vectors)


def _cosines(vectors: Matrix, queries: Matrix) -> Matrix:
    # BLAS would start threads for these small products, and gain nothing by them.
    products: Matrix = np.einsum("nd,qd->nq", vectors, queries)
    return products / _lengths(vectors)


def _lengths(vectors: Matrix) -> Matrix:
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors))
    return np.where(lengths > 0, lengths, np.float32("nan"))[:, None]


def _keys(files: pa.Array, numbers: NDArray[np.integer]) -> Keys:
    return (np.asarray(files, np.int64) << _NUMBER_BITS) + numbers


def _reduce(operation: np.ufunc, values: np.ndarray, firsts: Indices, stops: Indices) -> np.ndarray:
    """Reduce `values[first:stop]` for each pair of bounds. The ranges may overlap, and none is empty."""
    # `reduceat` takes no bound past the last value, and also reduces what lies between two ranges.
    padded = np.concatenate([values, values[:1]])
    return operation.reduceat(padded, np.column_stack([firsts, stops]).ravel())[::2]
