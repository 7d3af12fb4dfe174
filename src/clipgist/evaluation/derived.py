"""Derives two inputs from what any store already holds: `position` and `context`."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats, Mask
from clipgist.evaluation.timeline import Timeline, position_basis
from clipgist.extraction.spec import CLIPS
from clipgist.store.curves import read_heatmaps, video_lengths
from clipgist.store.reader import Store
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.store.vectors import Matrix, Vectors
from clipgist.video.spans import SECOND, ClipGrid, microseconds

POSITION = "position"
CONTEXT = "context"
# The standard deviation of the Gaussian that weighs a clip's neighbours.
_NEIGHBOUR_STRIDES = 2


def neighbour_seconds(stride_s: float) -> float:
    """Return the width of a clip's neighbourhood, for clips at this stride."""
    return _NEIGHBOUR_STRIDES * stride_s


def lengths_of(store: Store) -> dict[str, float]:
    """Return each video's length in seconds. Ready-cut or damaged ones get the most that is known of it."""
    lengths = video_lengths(store, store.table(CLIPS, ["video_id", "end_s"]))
    seconds = {video_id: length.seconds for video_id, length in lengths.items()}
    if inexact := {video_id for video_id, length in lengths.items() if not length.exact}:
        whole = {file.file_id for file in store.inputs() if file.start is None}
        rows = store.video_rows(["video_id", "file_id", "duration_s"])
        known = [(row["video_id"], row["duration_s"] or 0) for row in rows if row["file_id"] in whole]
        known += [(video_id, stored.heatmap.length) for video_id, stored in read_heatmaps(store).items()]
        for video_id, length in known:
            if video_id in inexact:
                seconds[video_id] = max(seconds[video_id], length)
    return seconds


def timeline_of(
    clips: Mapping[str, NDArray[Any]], lengths_s: Mapping[str, float], grid: ClipGrid | None = None
) -> Timeline:
    """Return the timeline of some clips, from their `video_id`, `start_s`, `end_s` and any `closing`.

    `grid` is that of a model's store, and says which of these clips it would have trimmed away.
    """
    video_ids = clips["video_id"]
    is_first = np.ones(len(video_ids), bool)
    is_first[1:] = video_ids[1:] != video_ids[:-1]
    videos = np.cumsum(is_first) - 1
    lengths = np.array([lengths_s[video_id] for video_id in video_ids[is_first]], float)
    is_trimmed = np.zeros(len(videos), bool)
    if grid and grid.trim and len(videos):
        kept = [grid.indices(microseconds(length)) for length in lengths]
        first, last = np.array([(numbers.start, numbers.stop - 1) for numbers in kept])[videos].T
        numbers = np.round(clips["start_s"] * SECOND / grid.stride)
        is_trimmed = (numbers < first) | (numbers > last)
    return Timeline(
        videos=videos,
        centres_s=(clips["start_s"] + clips["end_s"]) / 2,
        lengths_s=lengths[videos],
        is_closing=clips.get("closing", np.zeros(len(videos), bool)),
        is_trimmed=is_trimmed,
    )


def distances(timeline: Timeline, vectors: Floats, stride_s: float) -> Floats:
    """Return how far each clip's vector is from its neighbours' and from its video's, as clips x 2."""
    around = (timeline.neighbour_mean(vectors, neighbour_seconds(stride_s)), timeline.video_mean(vectors))
    return np.column_stack([np.linalg.norm(vectors - mean, axis=1) for mean in around])


class DerivedVectors(Vectors):
    """Gives a store's pathways, and `position` and `context` as two more.

    Imported vectors of either name take its place. `context` is that of the first stored pathway among
    `features`, or else of the store's own first.
    """

    def __init__(self, store: Store, features: Sequence[str] = ()) -> None:
        super().__init__(store)
        self._features = features

    @cached_property
    def derived(self) -> list[str]:
        """The names of the pathways that are derived."""
        return [name for name in (POSITION, CONTEXT) if name not in self.store.imported()]

    @cached_property
    def clips(self) -> dict[str, NDArray[Any]]:
        """The columns that name all of the store's clips."""
        table = self.store.table(CLIPS, CLIP_COLUMNS)
        return {name: table[name].to_numpy() for name in CLIP_COLUMNS}

    def stored_among(self, names: Sequence[str]) -> list[str]:
        """Return the stored pathways that these names need."""
        stored = [name for name in names if name not in self.derived]
        if CONTEXT in self.derived and CONTEXT in names and not stored:
            return [self._context_source]
        return stored

    def resolve(self, names: Sequence[str]) -> list[str]:
        if not names:
            return super().resolve(names)
        stored = super().resolve
        return list(dict.fromkeys(name if name in self.derived else stored([name])[0] for name in names))

    def have(self, pathways: Sequence[str], clip_ids: Collection[str]) -> Mask:
        return super().have([one for name in pathways for one in self.stored_among([name])], clip_ids)

    def matrix(self, pathway: str, clip_ids: Collection[str]) -> Matrix:
        """Return a clips x dimensions matrix.

        For `context`, a row is the vector less its neighbours', then less its video's, and both lengths.
        """
        if pathway not in self.derived:
            return super().matrix(pathway, clip_ids)
        places = {clip_id: place for place, clip_id in enumerate(self.clips["clip_id"])}
        rows = [places[clip_id] for clip_id in clip_ids]
        timeline = timeline_of(self.clips, lengths_of(self.store))
        if pathway == POSITION:
            return np.asarray(position_basis(timeline.positions[rows]), np.float32)
        stride_s = self.store.card["clips"]["stride_seconds"]
        vectors: Any = self.mapped(self._context_source, self.clips["clip_id"], lambda values: values)
        parts = []
        for mean in (
            timeline.neighbour_mean(vectors, neighbour_seconds(stride_s)),
            timeline.video_mean(vectors),
        ):
            parts.append(np.subtract(vectors[rows], mean[rows], dtype=np.float32))
        return np.hstack([*parts, *(np.linalg.norm(part, axis=1, keepdims=True) for part in parts)])

    @cached_property
    def _context_source(self) -> str:
        return super().resolve([name for name in self._features if name not in self.derived])[0]
