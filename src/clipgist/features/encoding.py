"""The encoding half of the pass: each clip's images are swapped for their features."""

from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from clipgist.features.work import Clip

Encoder = Callable[[NDArray[np.float16]], NDArray[np.float32]]


def encode_clips(clips: Iterable[Clip], encoder: Encoder, *, batch_size: int) -> None:
    gists = list(chain.from_iterable(clip.gists for clip in clips))
    for start in range(0, len(gists), batch_size):
        batch = gists[start : start + batch_size]
        images = np.stack([gist.image for gist in batch if gist.image is not None])
        for gist, features in zip(batch, encoder(images), strict=True):
            gist.image, gist.features = None, features
