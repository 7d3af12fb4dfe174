"""Divides clips into cross-validation folds."""

from dataclasses import dataclass

import numpy as np

from clipgist.arrays import Indices, Mask
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.splits import HELD_OUT, Split
from clipgist.labels.annotation import TRAIN

FOLDS = 5
GAP_BINS = 2


@dataclass(frozen=True)
class Folds:
    """Says which clips each fold tests, and which it may learn from."""

    fold: Indices
    """The fold that tests each clip, or -1 if none does, as (clips,)."""
    excluded: Mask
    """The clips that may not be learnt from while each fold is held out, as (folds, clips)."""

    def __len__(self) -> int:
        return len(self.excluded)

    def test(self, fold: int) -> Mask:
        """Return the mask of the clips that a fold tests."""
        return np.asarray(self.fold == fold)

    def train(self, *held_out: int) -> Mask:
        """Return the mask of the clips that may be learnt from while these folds are held out."""
        return np.asarray(~self.excluded[list(held_out)].any(axis=0))


def by_video(groups: Indices, seed: int) -> Folds:
    """Assign whole groups of videos to folds at random.

    `groups` has each clip's group. There are fewer than `FOLDS` folds only if there are fewer groups.
    """
    videos = int(groups.max()) + 1
    return _partition(np.random.default_rng(seed).permutation(videos)[groups] % FOLDS)


def for_tuning(corpus: Corpus, seed: int) -> Folds:
    """Hold out groups of videos. A corpus of one group gets folds that serve only to tune a model."""
    if corpus.footage.any():
        return by_video(corpus.footage, seed)
    if corpus.groups.any():
        return by_video(corpus.groups, seed)
    return blocks(corpus, 3)


def shuffled(clips: int, seed: int, count: int = FOLDS) -> Folds:
    """Assign clips to folds at random. A test clip's neighbours are learnt from, which inflates metrics."""
    return _partition(np.random.default_rng(seed).permutation(clips) % count)


def blocks(clips: Corpus, count: int) -> Folds:
    """Cut one video into contiguous folds. No clip within two heatmap bins of a fold is learnt from."""
    [video] = clips.videos
    start, end = clips["start_s"], clips["end_s"]
    gap = GAP_BINS * video.heatmap.bin_seconds
    fold = np.arange(len(clips)) * count // len(clips)
    tests = [fold == number for number in np.unique(fold)]
    return Folds(fold, np.array([(end > start[t].min() - gap) & (start < end[t].max() + gap) for t in tests]))


def of_split(split: Split) -> Folds:
    """Return one fold, which tests a split's held-out clips and learns from its training clips."""
    return Folds(np.where(split[HELD_OUT], 0, -1), ~split[TRAIN][None])


def all_held_out(clips: int) -> Folds:
    """Return one fold that tests every clip and learns from none, for a model that was trained elsewhere."""
    return _partition(np.zeros(clips, np.intp))


def _partition(fold: Indices) -> Folds:
    return Folds(fold, fold == np.arange(fold.max() + 1)[:, None])
