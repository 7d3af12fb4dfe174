"""Videos that look alike and lie in different splits, so that a model is tested on what it has learnt."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.errors import UsageError
from clipgist.features.work import window_of
from clipgist.settings.base import PathLike
from clipgist.store.annotations import read_splits
from clipgist.store.grids import frame_variants
from clipgist.store.reader import Store, open_store
from clipgist.store.vectors import Matrix, Vectors

# Mean grids are more alike than gist is, even of unrelated videos.
_GIST_COSINE, _FRAMES_COSINE = 0.92, 0.95
_ROWS_AT_ONCE = 1024


class Duplicate(NamedTuple):
    video_id: str
    split: str | None
    other_id: str
    other_split: str | None
    cosine: float


def default_cosine(pathway: str) -> float:
    return _GIST_COSINE if window_of(pathway) else _FRAMES_COSINE


def picture_pathway(store: Store) -> str | None:
    """Gist if the store has it, since that is quick to read, or else frames."""
    return next(iter([*Vectors(store).windows[-1:], *frame_variants(store)]), None)


def picture_vectors(
    store: Store, pathway: str | None, clip_ids: Collection[str]
) -> tuple[str, Matrix] | None:
    """None unless every clip has that pathway."""
    vectors = Vectors(store)
    return (
        (pathway, vectors.matrix(pathway, clip_ids))
        if pathway and vectors.have([pathway], clip_ids).all()
        else None
    )


def near_duplicates(
    video_ids: Sequence[str] | NDArray[np.object_], clips: Matrix, splits: Mapping[str, str], cosine: float
) -> list[Duplicate]:
    """Each video's nearest in another split, if it is that near, most alike first.

    `video_ids` has one for each row of `clips`, which are averaged. Without `splits`, any other counts.
    """
    videos, groups = np.unique(video_ids, return_inverse=True)
    looks = np.zeros((len(videos), clips.shape[1]), np.float32)
    np.add.at(looks, groups, clips)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True).clip(1e-12)
    sides = np.unique([splits.get(v, "") if splits else v for v in videos], return_inverse=True)[1]
    pairs = {}
    for start in range(0, len(videos), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        alike = np.where(sides[rows, None] == sides, -1, looks[rows] @ looks.T)
        for row in np.flatnonzero(alike.max(axis=1) >= cosine):
            one, other = sorted((str(videos[start + row]), str(videos[alike[row].argmax()])))
            pairs[one, other] = round(min(float(alike[row].max()), 1), 4)
    found = (
        Duplicate(one, splits.get(one), other, splits.get(other), near)
        for (one, other), near in pairs.items()
    )
    return sorted(found, key=lambda pair: (-pair.cosine, pair.video_id, pair.other_id))


def find_duplicates(store: PathLike, *, cosine: float | None = None) -> list[Duplicate]:
    """Across a store's official splits, or among all its videos if it has none."""
    if cosine is not None and not 0 < cosine <= 1:
        raise UsageError(f"--cosine is above 0 and at most 1, not {cosine:g}")
    opened = open_store(store)
    clips, pathway = opened.clips(), picture_pathway(opened)
    if not (pathway and clips.num_rows):
        raise UsageError(f"{os.fspath(store)} has neither gist nor frames to compare; extract one of them")
    matrix = Vectors(opened).mapped(pathway, clips["clip_id"].to_pylist(), lambda values: values)
    kept, splits = ~np.isnan(matrix[:, 0]), read_splits(opened)
    splits = splits if len({splits.get(video_id) for video_id in clips["video_id"].to_pylist()}) > 1 else {}
    video_ids = clips["video_id"].to_numpy()[kept]
    return near_duplicates(video_ids, matrix[kept], splits, cosine or default_cosine(pathway))
