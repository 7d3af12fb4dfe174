"""Narrows a corpus to the clips that can be learnt from, for `train`, `study` and `load_dataset` alike."""

from collections.abc import Sequence
from typing import NamedTuple

from clipgist.errors import UsageError
from clipgist.evaluation.corpus import Corpus, select_corpus
from clipgist.evaluation.footage import Footage
from clipgist.progress import Progress
from clipgist.settings.corpus import ClipSelection
from clipgist.store.vectors import Vectors


class Usable(NamedTuple):
    """Holds the labelled clips that have some pathways, grouped by the footage that their videos share."""

    corpus: Corpus
    left_out: dict[str, int]
    """How many of the store's clips are not in the corpus, by the reason."""
    footage: Footage


def usable_clips(
    vectors: Vectors, pathways: Sequence[str], settings: ClipSelection, display: Progress
) -> Usable:
    """Select the clips that pass the corpus rules and have all the pathways. Raise UsageError if none do."""
    store = vectors.store
    corpus, left_out = select_corpus(store, settings, display.note)
    left_out |= vectors.lacking(pathways, corpus["clip_id"])
    corpus = corpus.where(vectors.have(pathways, corpus["clip_id"]))
    if not len(corpus):
        raise UsageError(f"no labelled clip of {store.location} has {' and '.join(pathways)}")
    display.stage("Looking for videos that share footage")
    footage = Footage(store, vectors=vectors)
    return Usable(footage.grouped(corpus), left_out, footage)
