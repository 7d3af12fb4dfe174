"""Finds whether a store suits `builtin:highlights`, which is where training starts and is a baseline."""

from dataclasses import replace

import numpy as np

from clipgist.arrays import Floats
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.derived import DerivedVectors
from clipgist.evaluation.timeline import Timeline
from clipgist.models import builtin
from clipgist.models.builtin import highlights as prompts
from clipgist.models.builtin.base import Builtin
from clipgist.models.card import Start
from clipgist.models.folder import Tensors
from clipgist.settings.builtin import BUILTIN, HIGHLIGHTS
from clipgist.store.reader import Store
from clipgist.store.vectors import Matrix


def highlights() -> Builtin:
    """Return the scorer of `builtin:highlights`."""
    return builtin.KINDS[HIGHLIGHTS](*builtin.load(HIGHLIGHTS))


def start_for(store: Store) -> Start | None:
    """Return the start for a model of this store, or None if the built-in model cannot read it."""
    scorer = highlights()
    if not (table := scorer.table_in(store)):
        return None
    return Start(
        model=HIGHLIGHTS, id=scorer.card.id, pathway=table, smoothing_seconds=prompts.SMOOTHING_SECONDS
    )


def score_frames(tensors: Tensors, vectors: Matrix) -> Matrix:
    """Return the N x 1 scores of N frames, by a copy of the built-in model's tensors."""
    return np.asarray(prompts.score_frames(vectors, tensors)[:, None], np.float32)


def smoothed(start: Start, scores: Floats, timeline: Timeline) -> Floats:
    """Return clips x 1 scores from `score_frames`, averaged over time as the built-in model's are."""
    return prompts.smooth(scores, timeline, start.smoothing_seconds)


def with_builtin_scores(corpus: Corpus, vectors: DerivedVectors) -> Corpus:
    """Add the built-in model's scores, without a query, to a corpus of curves whose store it can read."""
    scorer = highlights()
    if corpus.has_video_labels or not scorer.table_in(vectors.store):
        return corpus
    scores = scorer.score_store(vectors.store, vectors.clips).values
    by_clip = dict(zip(vectors.clips["clip_id"], scores, strict=True))
    column = np.array([by_clip[clip_id] for clip_id in corpus["clip_id"]])
    return replace(corpus, clips=corpus.clips | {BUILTIN: column})
