"""`builtin:highlights`: how much a frame looks like something happening, judged by text prompts."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.encoders import networks
from clipgist.encoders.weights import Weights
from clipgist.evaluation.timeline import Timeline
from clipgist.models.builtin.base import Builtin, unit
from clipgist.models.builtin.filler import footage_chances, sigmoid
from clipgist.models.scores import Query

SMOOTHING_SECONDS = 1.5
# Each unit of cosine above that of an unrelated text adds this much to the log of the odds.
_QUERY_GAIN = 30
_TITLE_GAIN = 12
_UNRELATED_COSINE = 0.06


def score_frames(
    vectors: NDArray[np.floating], prompts: Mapping[str, NDArray[np.floating]], boosts: Floats | float = 0
) -> Floats:
    """Return a score from 0 to 1 for each of N x D `embed` vectors.

    It is the chance that a frame is eventful and not dull, times the chance that it is footage and not
    filler such as a title. Trained models hold a copy of `prompts`, so this rule must never change.

    Args:
        vectors: The frames' vectors, of any length.
        prompts: A matrix for each group of prompts, scaled so that it gives log odds for a unit vector.
        boosts: What to add to each frame's log odds of being eventful.
    """
    frames = unit(vectors)
    matches = {group: frames @ prompts[group].T for group in ("eventful", "dull")}
    eventful = matches["eventful"].mean(axis=1) - matches["dull"].mean(axis=1) + boosts
    return sigmoid(eventful) * footage_chances(frames, prompts)


def smooth(scores: Floats, timeline: Timeline, seconds: float) -> Floats:
    """Average clips x 1 scores with their neighbours'. None is more than doubled, so filler stays near 0."""
    return np.asarray(np.minimum(timeline.smoothed(scores, seconds), 2 * scores))


class Highlights(Builtin):
    """Holds its prompts' vectors as its weights, so that only a query needs the text encoder."""

    kind: ClassVar = "prompts"
    reads_query: ClassVar = True

    def score_frames(self, vectors: NDArray[np.floating], query: Query | None = None) -> Floats:
        if query is None:
            return score_frames(vectors, self.tensors)
        relevance = unit(vectors) @ _encode(self.encoder, query.text) - _UNRELATED_COSINE
        gain = _TITLE_GAIN if query.is_title else _QUERY_GAIN
        return score_frames(vectors, self.tensors, gain * relevance)

    def in_context(self, scores: Floats, timeline: Timeline) -> Floats:
        return smooth(scores[:, None], timeline, SMOOTHING_SECONDS)[:, 0]


@lru_cache(1024)
def _encode(weights: Weights, query: str) -> Floats:
    return np.asarray(networks.query_encoder(weights).encode([query])[0], float)
