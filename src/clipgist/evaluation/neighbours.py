"""Finds each clip's nearest other videos, in time that grows little faster than the number of clips."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices
from clipgist.store.vectors import Matrix

# Up to this many rows, every pair is compared. Past it, only rows that share a leaf of a random tree are.
EXACT_ROWS = 8192
_LEAF_ROWS = 1024
_TREES = 6


class Neighbours(NamedTuple):
    """Holds each row's nearest other videos, nearest first. An unused place has an infinite distance."""

    videos: NDArray[np.int32]
    distances: Matrix
    """1 minus the cosine with the video's nearest row. Both arrays are (rows, count)."""


def nearest_videos(vectors: Matrix, videos: Indices, count: int) -> Neighbours:
    """Find the `count` nearest other videos of each unit vector. `videos` has each row's, in rising order."""
    shape = (len(vectors), count)
    neighbours = Neighbours(np.full(shape, -1, np.int32), np.full(shape, np.inf, np.float32))
    for rows, candidates in _comparisons(vectors, videos):
        others, starts = np.unique(videos[candidates], return_index=True)
        cosines = vectors[rows] @ vectors[candidates].T
        if len(others) < len(candidates):
            cosines = np.maximum.reduceat(cosines, starts, axis=1)
        distances = 1 - cosines
        distances[videos[rows, None] == others] = np.inf
        nearest = np.argpartition(distances, min(count, len(others)) - 1, axis=1)[:, :count]
        _merge(neighbours, rows, others[nearest], np.take_along_axis(distances, nearest, axis=1))
    return neighbours


def _comparisons(vectors: Matrix, videos: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Yield blocks of rows, each with the rows to compare it with."""
    every = np.arange(len(vectors))
    candidates = every
    if len(vectors) > EXACT_ROWS:
        random = np.random.default_rng(0)
        for _ in range(_TREES):
            yield from ((leaf, leaf) for leaf in _leaves(vectors, every, random))
        # A long video can fill its own leaves, so each row also meets a sample that favours no video.
        weights = 1 / np.bincount(videos)[videos]
        candidates = np.sort(random.choice(every, _LEAF_ROWS, replace=False, p=weights / weights.sum()))
    for start in range(0, len(every), _LEAF_ROWS):
        yield every[start : start + _LEAF_ROWS], candidates


def _leaves(vectors: Matrix, rows: Indices, random: np.random.Generator) -> Iterator[Indices]:
    """Halve the rows along the line between two of them, until each part is small."""
    if len(rows) <= _LEAF_ROWS:
        yield np.sort(rows)
        return
    one, other = vectors[random.choice(rows, 2, replace=False)]
    order = np.argpartition(vectors[rows] @ (one - other), len(rows) // 2)
    for half in np.split(rows[order], [len(rows) // 2]):
        yield from _leaves(vectors, half, random)


def _merge(neighbours: Neighbours, rows: Indices, videos: Indices, distances: Matrix) -> None:
    """Add candidates to these rows, keeping each video once, at its least distance."""
    videos = np.hstack([neighbours.videos[rows], videos], dtype=np.int32)
    distances = np.hstack([neighbours.distances[rows], distances.clip(0)], dtype=np.float32)
    videos, distances = _sort_pairs(videos, distances)
    distances[:, 1:][videos[:, 1:] == videos[:, :-1]] = np.inf
    distances, videos = _sort_pairs(distances, videos)
    count = neighbours.videos.shape[1]
    neighbours.videos[rows] = videos[:, :count]
    neighbours.distances[rows] = distances[:, :count]


def _sort_pairs(firsts: NDArray[Any], seconds: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sort each row's pairs of 32-bit values by their bits, which is their order unless they are negative.

    Sorting each pair as one integer is faster than `np.lexsort`.
    """
    keys = np.sort(firsts.view(np.uint32).astype(np.uint64) << 32 | seconds.view(np.uint32))
    return (keys >> 32).astype(np.uint32).view(firsts.dtype), keys.astype(np.uint32).view(seconds.dtype)
