"""A store's features as matrices. A pathway is named `gist:WINDOW`, or as its vectors were imported."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipgist.errors import UsageError
from clipgist.features.work import GIST, window_of
from clipgist.store.reader import Store
from clipgist.store.schemas import IMPORTED

Matrix = NDArray[np.float32]


def as_matrix(column: pa.ChunkedArray) -> Matrix:
    values = column.combine_chunks().flatten().to_numpy()
    return np.asarray(values, np.float32).reshape(len(column), column.type.list_size)


class Vectors:
    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def windows(self) -> list[str]:
        """The gist pathways, from the narrowest window."""
        return [f"{GIST}:{window}" for window in self._store.windows()]

    @cached_property
    def main(self) -> list[str]:
        """Gist at its widest window, then every other pathway."""
        return [*self.windows[-1:], *self._store.imported()]

    def resolve(self, names: Sequence[str]) -> list[str]:
        """The pathways that the user means. `gist` alone is its widest window."""
        known = list(dict.fromkeys(self.windows + self.main))
        meant = [self.windows[-1] if name == GIST and self.windows else name for name in names]
        if unknown := [name for name in meant if name not in known]:
            raise UsageError(
                f"{self._store.location} has no features {unknown[0]!r}; it has {', '.join(known) or 'none'}"
            )
        return list(dict.fromkeys(meant))

    def parts(self, pathway: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        window = window_of(pathway)
        table = GIST if window else f"{IMPORTED}/{pathway}"
        return (part for _, part in self._store.parts(table, columns, window=window))

    def have(self, pathways: Sequence[str], clip_ids: Collection[str]) -> NDArray[np.bool_]:
        """Which clips have all of these."""
        have = np.ones(len(clip_ids), bool)
        for pathway in pathways:
            stored = {key for part in self.parts(pathway, ["clip_id"]) for key in part["clip_id"].to_pylist()}
            have &= np.array([clip_id in stored for clip_id in clip_ids], bool)
        return have

    def matrix(self, pathway: str, clip_ids: Collection[str]) -> Matrix:
        """A row for each clip, all of which must have this pathway."""
        places: Mapping[str, int] = {clip_id: place for place, clip_id in enumerate(clip_ids)}
        matrix = None
        for part in self.parts(pathway, ["clip_id", "features"]):
            values = as_matrix(part["features"])
            if matrix is None:
                matrix = np.full((len(places), values.shape[1]), np.nan, np.float32)
            rows = np.array([places.get(key, -1) for key in part["clip_id"].to_pylist()], int)
            matrix[rows[rows >= 0]] = values[rows >= 0]
        if matrix is None or np.isnan(matrix[:, 0]).any():
            raise UsageError(f"{self._store.location} changed while it was read; run the command again")
        return matrix
