"""`builtin:memorability`: a regression from a frame's `embed` vector to the share who remember it."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.models.builtin.base import Builtin, unit
from clipgist.models.scores import Query


class Memorability(Builtin):
    """Has a `bias` and `weights`."""

    kind: ClassVar = "ridge"

    def score_frames(self, vectors: NDArray[np.floating], query: Query | None = None) -> Floats:
        return np.clip(unit(vectors) @ self.tensors["weights"] + self.tensors["bias"], 0, 1)
