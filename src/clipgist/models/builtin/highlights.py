"""`builtin:highlights`: how much a frame looks like something happening, judged by text prompts."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.encoders import networks
from clipgist.encoders.weights import Weights
from clipgist.models.builtin.base import Builtin, unit

# A difference of cosines times this is the log of the odds.
_INTEREST_GAIN = 40
_FILLER_GAIN = 100
_QUERY_GAIN = 30
_UNRELATED_COSINE = 0.03
SMOOTHING_SECONDS = 2


def score_frames(
    vectors: NDArray[np.floating], prompts: Mapping[str, NDArray[np.floating]], query: Floats | None = None
) -> Floats:
    """Return a score from 0 to 1 for each of N x D `embed` vectors.

    Args:
        vectors: The frames' vectors, of any length.
        prompts: The model's tensors. Each holds the unit vectors of one group of prompts.
        query: The unit vector of a text that the frames should show.
    """
    frames = unit(vectors)
    cosines = {group: frames @ matrix.T for group, matrix in prompts.items()}
    odds = _INTEREST_GAIN * (cosines["eventful"].mean(axis=1) - cosines["dull"].mean(axis=1))
    if query is not None:
        odds += _QUERY_GAIN * (frames @ query - _UNRELATED_COSINE)
    is_footage = _sigmoid(_FILLER_GAIN * (cosines["footage"].max(axis=1) - cosines["filler"].max(axis=1)))
    return is_footage * _sigmoid(odds)


def smooth(scores: Floats, centres_s: Floats, is_closing: NDArray[np.bool_]) -> Floats:
    """Average each of one video's clip scores with its neighbours', by a Gaussian over time.

    A store does not hold the closing clip, so that one moves no other's score.
    """
    sums = scores.copy()
    totals = np.ones(len(scores))
    for shift in range(1, len(scores)):
        gaps = (centres_s[shift:] - centres_s[:-shift]) / SMOOTHING_SECONDS
        if gaps.min() > 4:
            break
        weights = np.exp(-0.5 * gaps**2)
        sums[shift:] += weights * scores[:-shift]
        totals[shift:] += weights
        weights[is_closing[shift:]] = 0
        sums[:-shift] += weights * scores[shift:]
        totals[:-shift] += weights
    return sums / totals


class Highlights(Builtin):
    """Holds its prompts' vectors as its weights, so that only a query needs the text encoder."""

    kind: ClassVar = "prompts"
    reads_query: ClassVar = True

    def score_frames(self, vectors: NDArray[np.floating], query: str = "") -> Floats:
        return score_frames(vectors, self.tensors, _encode(self.encoder, query) if query else None)

    def in_context(self, scores: Floats, centres_s: Floats, is_closing: NDArray[np.bool_]) -> Floats:
        return smooth(scores, centres_s, is_closing)


@lru_cache(1024)
def _encode(weights: Weights, query: str) -> Floats:
    return networks.query_encoder(weights).encode([query])[0].astype(float)


def _sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(values / 2)
