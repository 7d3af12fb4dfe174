"""`builtin:memorability`: a regression from a frame's `embed` vector to the share who remember it."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.models.builtin.base import Builtin, unit
from clipgist.models.scores import Query


def kernel(points: Floats, anchors: Floats) -> Floats:
    """Return the Gaussian kernel between N x K points and M x K anchors, as N x M."""
    lengths = (points**2).sum(axis=1)[:, None] + (anchors**2).sum(axis=1)
    return np.asarray(np.exp(2 * points @ anchors.T - lengths))


def score_frames(vectors: NDArray[np.floating], tensors: Mapping[str, Floats]) -> Floats:
    """Return a score from 0 to 1 for each of N x D `embed` vectors, by kernel ridge regression."""
    points = (unit(vectors) - tensors["mean"]) @ tensors["projection"]
    return np.asarray(kernel(points, tensors["anchors"]) @ tensors["weights"] + tensors["bias"]).clip(0, 1)


class Memorability(Builtin):
    """Holds a `projection` of the vectors, and a weight for each of the `anchors` that it learnt from."""

    kind: ClassVar = "kernel ridge"

    def score_frames(self, vectors: NDArray[np.floating], query: Query | None = None) -> Floats:
        return score_frames(vectors, self._widened)

    @cached_property
    def _widened(self) -> dict[str, Floats]:
        """Its tensors, of which the large ones are stored as float16."""
        return {name: tensor.astype(float) for name, tensor in self.tensors.items()}
