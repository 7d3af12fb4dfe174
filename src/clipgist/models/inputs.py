"""Decides what a ridge model may learn from: what `--features` names, or else all that the store offers."""

from typing import NamedTuple

from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.derived import CONTEXT, DerivedVectors
from clipgist.evaluation.ranking import is_rankable
from clipgist.models.card import Start
from clipgist.models.settings import TrainSettings
from clipgist.models.starting import start_for

# A model leaves unscored the clips that lack one of its pathways, so it may choose only one that few lack.
_LEAST_SHARE = 0.9


class Inputs(NamedTuple):
    """Says what a model may learn from."""

    first: list[str]
    """The pathways that it begins with."""
    offered: list[str]
    """Those that validation may add."""
    start: Start | None


def required_pathways(vectors: DerivedVectors, settings: TrainSettings) -> list[str]:
    """Return the stored pathways that a model begins with. Clips that lack one are left out."""
    if settings.features:
        return vectors.stored_among(vectors.resolve(settings.features))
    pathways = vectors.resolve(())
    if settings.alpha or len(pathways) == 1:
        return pathways[:1]
    counts = {name: vectors.have([name], vectors.clips["clip_id"]).sum() for name in pathways}
    common = [name for name in pathways if counts[name] >= _LEAST_SHARE * max(counts.values())]
    start = start_for(vectors.store)
    return [start.pathway] if start and start.pathway in common else common[:1]


def inputs_for(
    vectors: DerivedVectors, corpus: Corpus, required: list[str], settings: TrainSettings
) -> Inputs:
    """Return the inputs for a corpus. A fixed `--alpha` asks for a plain fit, with no choice and no start."""
    start = None if settings.alpha or corpus.has_video_labels else start_for(vectors.store)
    if start and start.pathway not in required:
        start = None
    if settings.features or settings.alpha:
        return Inputs(
            list(dict.fromkeys([*required, *vectors.resolve(settings.features or required)])), [], start
        )
    clip_ids = corpus["clip_id"]
    offered = [
        name
        for name in vectors.main
        if name not in required
        and (have := vectors.have([name], clip_ids)).any()
        and (have | vectors.blank(name, clip_ids)).mean() >= _LEAST_SHARE
    ]
    derived = vectors.derived if is_rankable(corpus) else []
    # With the default encoder, context helps by too little for a few videos to show it, but it does help.
    given = [CONTEXT] if start and CONTEXT in derived else []
    return Inputs([*required, *given], [name for name in (*offered, *derived) if name not in given], start)
