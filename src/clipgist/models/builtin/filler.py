"""Tells footage from filler, such as titles and colour bars, by the prompts of `builtin:highlights`."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from clipgist.arrays import Floats, Mask
from clipgist.encoders.weights import packaged

# Where the prompts for footage and for filler are tied, a frame is more likely footage.
_FOOTAGE_LOG_ODDS = 1
# A frame that is less likely than this to be footage is kept out of reels.
_FILLER_BELOW = 0.3


def sigmoid(log_odds: Floats) -> Floats:
    """Turn the logs of odds into chances."""
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def footage_chances(frames: Floats, prompts: Mapping[str, NDArray[np.floating]]) -> Floats:
    """Return the chance that each of N x D unit vectors shows footage and not filler."""
    footage, filler = ((frames @ prompts[group].T).max(axis=1) for group in ("footage", "filler"))
    return sigmoid(footage - filler + _FOOTAGE_LOG_ODDS)


def is_filler(frames: Floats) -> Mask:
    """Say which of N x D unit vectors show filler."""
    return footage_chances(frames, _prompts()) < _FILLER_BELOW


@cache
def _prompts() -> Mapping[str, NDArray[np.floating]]:
    return safetensors.numpy.load(packaged("highlights.safetensors").read_bytes())
