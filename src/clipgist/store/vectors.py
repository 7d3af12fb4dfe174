"""Reads a store's features as matrices, with a row for each clip.

A pathway is one vector for each clip. It is named after its table, with a window where the table has those,
as in `gist:full`, or else as its vectors were imported. A clip's vector is the mean over its rows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.errors import UsageError
from clipgist.features.base import MISSING, OK, REFUSED, Feature, differences, split_pathway, steps_of
from clipgist.store.reader import Store
from clipgist.store.schemas import IMPORTED
from clipgist.video.sampling import Steps

Matrix = NDArray[np.float32]

NO_FEATURES = "no features"


def as_array(column: pa.ChunkedArray) -> NDArray[Any]:
    """Return a column of N lists of one length D as an N x D array, without converting its values."""
    values: NDArray[Any] = column.combine_chunks().flatten().to_numpy()
    return values.reshape(len(column), column.type.list_size)


class Vectors:
    """Gives the pathways of one store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._counted: dict[str, dict[str, Counter[Any]]] = {}
        self._step_keys: dict[Steps, dict[str, list[Any]]] = {}

    @cached_property
    def by_table(self) -> dict[str, list[str]]:
        """The pathways of each table of features, from the narrowest window. Windowed tables come first."""
        windowed = {
            name: [f"{name}:{window}" for window in self.store.windows(name)] for name in self.store.windowed
        }
        return windowed | {name: [name] for name in self.store.variants if name not in windowed}

    @cached_property
    def main(self) -> list[str]:
        """One pathway of each table, at its widest window. Grids, slow to read, only if they are all."""
        widest = {name: pathways[-1] for name, pathways in self.by_table.items() if pathways}
        quick = [pathway for name, pathway in widest.items() if not self.store.variants[name].stored_grid]
        return [*quick, *self.store.imported()] or list(widest.values())

    def windows_beside(self, pathway: str) -> list[str]:
        """Return every window of a pathway's table, or else of the first table that has windows."""
        table, window = split_pathway(pathway)
        tables = [table] if window else self.store.windowed[:1]
        return [name for table in tables for name in self.by_table[table]]

    def feature(self, pathway: str) -> Feature | None:
        """Return the feature behind a pathway, or None for imported vectors."""
        return self.store.variants.get(split_pathway(pathway)[0])

    def resolve(self, names: Sequence[str]) -> list[str]:
        """Return the pathways that the user means, or else `main`. A table alone means its widest window."""
        known = [name for pathways in self.by_table.values() for name in pathways] + self.store.imported()
        meant = [(self.by_table.get(name) or [name])[-1] for name in names] or self.main
        if not meant:
            raise UsageError(f"{self.store.location} has no features; add some with `clipgist extract`")
        if unknown := [name for name in meant if name not in known]:
            raise UsageError(
                f"{self.store.location} has no features {unknown[0]!r}; it has {', '.join(known) or 'none'}"
            )
        return list(dict.fromkeys(meant))

    def find(self, pathway: str, feature: Feature | None) -> str | None:
        """Return this store's name for a model's pathway. Features are matched by how they were made."""
        if feature is None:
            return pathway
        table = self.store.name_of(feature)
        window = split_pathway(pathway)[1]
        return f"{table}:{window}" if table and window else table

    def require(self, pathway: str, feature: Feature | None) -> str:
        """Return what `find` does. Raise UsageError, with the difference, if the store does not have it."""
        if found := self.find(pathway, feature):
            if feature is None and found in self.store.variants:
                raise UsageError(f"{self.store.location} has no imported vectors {found!r}")
            return self.resolve([found])[0]
        assert feature
        table = split_pathway(pathway)[0]
        stored = self.store.variants.get(table)
        how = f"its {table} were made with {differences(stored, feature)}" if stored else f"it has no {table}"
        raise UsageError(
            f"{self.store.location} does not suit the model: {how}. The model's card has the settings"
        )

    def have(self, pathways: Sequence[str], clip_ids: Collection[str]) -> Mask:
        """Say which clips have all of these pathways."""
        have = np.ones(len(clip_ids), bool)
        for pathway in pathways:
            have &= self._count(pathway, clip_ids, OK) >= self._rows_needed(pathway, clip_ids)
        return have

    def blank(self, pathway: str, clip_ids: Collection[str]) -> Mask:
        """Say which clips were tried and had nothing to give, such as no sound."""
        empty = self._count(pathway, clip_ids, MISSING, REFUSED)
        tried = empty + self._count(pathway, clip_ids, OK)
        return (empty > 0) & (tried >= self._rows_needed(pathway, clip_ids))

    def lacking(self, pathways: Sequence[str], clip_ids: Collection[str]) -> dict[str, int]:
        """Count the clips that do not have all of these pathways, by the reason."""
        reasons = np.where(self.have(pathways, clip_ids), "", NO_FEATURES).astype(object)
        for pathway in pathways:
            if feature := self.feature(pathway):
                reasons[self.blank(pathway, clip_ids)] = feature.blank_reason
        return dict(Counter(filter(None, reasons)))

    def matrix(self, pathway: str, clip_ids: Collection[str]) -> Matrix:
        """Return a clips x dimensions matrix. Every clip must have the pathway."""
        matrix = self.mapped(pathway, clip_ids, lambda values: values)
        if np.isnan(matrix[:, 0]).any():
            raise UsageError(f"{self.store.location} changed while it was read; run the command again")
        return matrix

    def mapped(self, pathway: str, clip_ids: Collection[str], function: Callable[[Matrix], Matrix]) -> Matrix:
        """Return each clip's mean of a function of its rows' vectors, or NaN if it lacks any.

        A store of any size is read a part at a time.
        """
        return self.mapped_by_place(pathway, clip_ids, lambda vectors, _: function(vectors))

    def mapped_by_place(
        self, pathway: str, clip_ids: Collection[str], function: Callable[[Matrix, Indices], Matrix]
    ) -> Matrix:
        """Do as `mapped`. The function also gets, for each row, the place of a clip that holds it."""
        places = defaultdict(list)
        for place, keys in enumerate(self._keys_of_clips(pathway, clip_ids)):
            for key in keys:
                places[key].append(place)
        feature = self.feature(pathway)
        sums = None
        counts = np.zeros(len(clip_ids), np.float32)
        for keys, part in self._parts(pathway, ["features"]):
            values = as_array(part["features"])
            has_vector = (~np.isnan(values[:, 0])).tolist()
            pairs = [
                (row, place)
                for row, key in enumerate(keys)
                if has_vector[row]
                for place in places.get(key, ())
            ]
            rows, clips = np.array(pairs, np.intp).reshape(-1, 2).T
            used, firsts, rows = np.unique(rows, return_index=True, return_inverse=True)
            pooled = feature.pool(values) if feature else np.asarray(values, np.float32)
            vectors = function(pooled[used], clips[firsts])
            if sums is None:
                sums = np.zeros((len(clip_ids), vectors.shape[1]), np.float32)
            np.add.at(counts, clips, 1)
            _add_rows(sums, clips, vectors[rows])
        if sums is None:
            sums = np.zeros((len(clip_ids), 1), np.float32)
        sums /= np.where(counts >= self._rows_needed(pathway, clip_ids), counts, np.nan)[:, None]
        return sums

    def _keys_of_clips(self, pathway: str, clip_ids: Collection[str]) -> list[list[Any]]:
        """Return the keys of each clip's rows: its id, or the file and number of each of its steps."""
        if (feature := self.feature(pathway)) and (steps := steps_of(feature)):
            if steps not in self._step_keys:
                self._step_keys[steps] = {
                    clip["clip_id"]: [(clip["file_id"], step) for step in numbers]
                    for clip, numbers in self.store.clip_steps(steps)
                }
            return [self._step_keys[steps].get(clip_id, [None]) for clip_id in clip_ids]
        return [[clip_id] for clip_id in clip_ids]

    def _parts(self, pathway: str, columns: Sequence[str]) -> Iterator[tuple[list[Any], pa.Table]]:
        """Yield each part of a pathway's table, after the key of each of its rows."""
        table, window = split_pathway(pathway)
        feature = self.feature(pathway)
        if feature and steps_of(feature):
            for _, part in self.store.parts(table, ["file_id", "step", *columns]):
                yield list(zip(part["file_id"].to_pylist(), part["step"].to_pylist(), strict=True)), part
            return
        name = table if feature else f"{IMPORTED}/{pathway}"
        for _, part in self.store.parts(name, ["clip_id", *columns], window=window):
            yield part["clip_id"].to_pylist(), part

    def _rows_needed(self, pathway: str, clip_ids: Collection[str]) -> Indices | int:
        feature = self.feature(pathway)
        if feature and steps_of(feature):
            return np.array(list(map(len, self._keys_of_clips(pathway, clip_ids))), np.intp)
        return len(feature.parts) if feature else 1

    def _count(self, pathway: str, clip_ids: Collection[str], *statuses: str) -> Indices:
        """Count each clip's rows that have one of these statuses."""
        if pathway not in self._counted:
            schema = self.store.schemas.get(split_pathway(pathway)[0]) if self.feature(pathway) else None
            has_status = schema is not None and "status" in schema.names
            by_status: defaultdict[str, Counter[Any]] = defaultdict(Counter)
            for keys, part in self._parts(pathway, ["status"] if has_status else []):
                stated = part["status"].to_pylist() if has_status else [OK] * len(keys)
                for key, status in zip(keys, stated, strict=True):
                    by_status[status][key] += 1
            self._counted[pathway] = by_status
        counters = [counter for status, counter in self._counted[pathway].items() if status in statuses]
        if not counters:
            return np.zeros(len(clip_ids), np.intp)
        every = self._keys_of_clips(pathway, clip_ids)
        return np.array(
            [sum(counter[key] for counter in counters for key in keys) for keys in every], np.intp
        )


def _add_rows(sums: Matrix, places: Indices, values: Matrix) -> None:
    """Do as `np.add.at`, which is many times slower, by adding to each place at most once in a turn."""
    waiting = np.arange(len(places))
    while len(waiting):
        firsts = np.unique(places[waiting], return_index=True)[1]
        sums[places[waiting[firsts]]] += values[waiting[firsts]]
        waiting = np.delete(waiting, firsts)
