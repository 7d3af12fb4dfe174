"""Makes the short signatures of a store's clips by which shared footage is found."""

import hashlib
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipgist.store.reader import Store
from clipgist.store.vectors import Matrix, Vectors

SIZE = 256
# Shorter vectors, such as a few measurements, agree by chance too often to identify footage.
_MIN_VALUES = 32


class Signatures(NamedTuple):
    """Holds a signature of `SIZE` bytes for each clip, in order of video and time."""

    values: NDArray[np.int8]
    videos: NDArray[np.intp]
    """Each row's video, as a number."""


def picture_pathways(store: Store) -> list[str]:
    """List the pathways that describe the picture, with those first whose similarities are known.

    Among those, the widest gist comes first, as it is quick to read.
    """
    tables = Vectors(store).by_table
    pictures = [table for table in tables if store.variants[table].modality == "picture"]
    pictures.sort(key=lambda table: store.variants[table].similarity is None)
    return [pathway for table in pictures for pathway in reversed(tables[table])]


def picture_vectors(store: Store, clip_ids: Collection[str]) -> tuple[str, Matrix] | None:
    """Return the best picture pathway and its vectors, if every clip has it."""
    vectors = Vectors(store)
    best = picture_pathways(store)[:1]
    if not best or not vectors.have(best, clip_ids).all():
        return None
    return best[0], vectors.matrix(best[0], clip_ids)


def comparable_pathways(store: Store) -> list[str]:
    """List every stored pathway, from the best at identifying footage to the worst."""
    tables = Vectors(store).by_table
    sound, text = (
        [
            pathway
            for table in tables
            if store.variants[table].modality == modality
            for pathway in tables[table]
        ]
        for modality in ("sound", "text")
    )
    return [*picture_pathways(store), *store.imported(), *sound, *text]


def read_signatures(vectors: Vectors, pathway: str, clips: pa.Table, videos: NDArray[np.intp]) -> Signatures:
    """Return the signatures of the clips that have a pathway. `videos` numbers each clip's video.

    A flat clip has nothing to recognise. A dark one has little, so counts only if its video has no other.
    """
    values = vectors.mapped(pathway, clips["clip_id"].to_pylist(), _project)
    usable = np.abs(values).max(axis=1) > 0
    usable &= ~clips["covered"].fill_null(False).to_numpy()
    dark = clips["dark"].fill_null(False).to_numpy()
    usable &= ~dark | ~np.isin(videos, videos[usable & ~dark])
    return Signatures(quantise(values[usable].reshape(-1, SIZE)), videos[usable])


def quantise(values: Matrix) -> NDArray[np.int8]:
    """Scale each row to fill a byte. Only its direction matters."""
    return np.asarray(np.rint(127 * values / np.abs(values).max(axis=1, keepdims=True)), np.int8)


def _project(features: Matrix) -> Matrix:
    """Shorten vectors and keep their angles. The square root stops a few large values from deciding those."""
    if features.shape[1] < _MIN_VALUES:
        return np.zeros((len(features), SIZE), np.float32)
    roots = np.copysign(np.sqrt(np.abs(features)), features)
    return np.asarray(roots @ _projection(features.shape[1]), np.float32)


@cache
def _projection(size: int) -> Matrix:
    """Draw random signs from a hash. Models keep signatures, so these must never change."""
    random_bytes = hashlib.shake_256(b"clipgist signatures").digest(size * SIZE // 8)
    bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8)).reshape(size, SIZE)
    return np.where(bits, np.float32(1), np.float32(-1))
