"""Joins a store's features to its labels as NumPy arrays, for users who fit their models themselves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats, Indices
from clipgist.evaluation.corpus import default_target
from clipgist.evaluation.derived import DerivedVectors
from clipgist.evaluation.usable import usable_clips
from clipgist.progress import Progress
from clipgist.results import data_frame, short_repr
from clipgist.settings.base import PathLike
from clipgist.settings.corpus import DatasetSettings
from clipgist.settings.signatures import keywords_from
from clipgist.store.annotations import read_splits
from clipgist.store.reader import open_store
from clipgist.store.vectors import Matrix

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Dataset:
    """Holds the features and labels of N clips. Every array has a row for each, by video and then time."""

    X: Matrix
    """The features, as N x dimensions float32."""
    y: Floats
    """The labels. A label of a whole video is repeated for each of its clips."""
    groups: Indices
    """A number that is the same for all the clips of videos that share footage, as `GroupKFold` takes it."""
    clip_id: NDArray[np.object_]
    video_id: NDArray[np.object_]
    start_s: Floats
    end_s: Floats
    split: NDArray[np.object_]
    """The official split of each clip's video, or None."""
    target: str
    features: dict[str, slice]
    """The columns of `X` that each pathway fills."""
    left_out: dict[str, int]
    """How many of the store's clips are not here, by the reason."""
    invented_labels: bool

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return short_repr(
            self,
            shape=self.X.shape,
            features=list(self.features),
            target=self.target,
            groups=len(np.unique(self.groups)),
            left_out=self.left_out,
            invented_labels=self.invented_labels,
        )

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each row of `X`, with the clip's ids, times, split, group and label."""
        columns = {name: getattr(self, name) for name in ("clip_id", "video_id", "start_s", "end_s", "split")}
        return data_frame(columns | {"group": self.groups, self.target: self.y})


@keywords_from(DatasetSettings)
def load_dataset(store: PathLike, **settings: Any) -> Dataset:
    """Return the features of a store's labelled clips, joined to their labels, as NumPy arrays.

    The clips are chosen as `train` chooses them. One that lacks a label or any of the features is left out.

    Args:
        store: A store with labels.

    Raises:
        UsageError: The store lacks the target or the features, or no clip has both.
    """
    chosen = DatasetSettings.load(store=store, **settings)
    opened = open_store(chosen.store)
    target = chosen.target or default_target(opened, replay_first=True)
    vectors = DerivedVectors(opened, chosen.features)
    pathways = vectors.resolve(chosen.features)
    corpus, left_out, _ = usable_clips(
        vectors, pathways, chosen.model_copy(update={"target": target}), Progress()
    )
    matrices = [vectors.matrix(pathway, corpus["clip_id"]) for pathway in pathways]
    edges = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)]).tolist()
    splits = read_splits(opened)
    return Dataset(
        X=matrices[0] if len(matrices) == 1 else np.hstack(matrices),
        y=corpus[target],
        groups=corpus.footage,
        clip_id=corpus["clip_id"],
        video_id=corpus["video_id"],
        start_s=corpus["start_s"],
        end_s=corpus["end_s"],
        split=np.array([splits.get(video_id) for video_id in corpus["video_id"]], object),
        target=target,
        features=dict(zip(pathways, map(slice, edges, edges[1:]), strict=True)),
        left_out=left_out,
        invented_labels=corpus.invented,
    )
