"""The study's ridge fits across videos. Each is made once, however many experiments show it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.evaluation import folds
from clipgist.evaluation.corpus import Corpus, Floats
from clipgist.evaluation.metrics import Figures
from clipgist.features.work import window_of
from clipgist.models.validation import PAPER_ALPHA, Validation, position_features, predict_held_out
from clipgist.settings.study import StudySettings
from clipgist.store.vectors import Vectors

POSITION = "position"
_MATRICES_KEPT = 3 << 29


def label(pathways: Sequence[str]) -> str:
    """How a set of pathways is shown."""
    return " + ".join(f"gist (W = {window})" if (window := window_of(name)) else name for name in pathways)


class Run(NamedTuple):
    validation: Validation
    predicted: Floats
    figures: Figures


class Fits:
    def __init__(self, vectors: Vectors, settings: StudySettings, say: Callable[[str], None]) -> None:
        self._vectors, self._settings, self._say = vectors, settings, say
        self._matrices: dict[tuple[Any, ...], NDArray[np.floating]] = {}
        self._runs: dict[tuple[Any, ...], Run] = {}

    def matrix(self, pathway: str, corpus: Corpus) -> NDArray[np.floating]:
        key = (pathway, *corpus["clip_id"])
        matrix = self._matrices.pop(key, None)
        if matrix is None:
            while sum(kept.nbytes for kept in self._matrices.values()) > _MATRICES_KEPT:
                del self._matrices[next(iter(self._matrices))]
            is_position = pathway == POSITION
            matrix = (
                position_features(corpus) if is_position else self._vectors.matrix(pathway, corpus["clip_id"])
            )
        self._matrices[key] = matrix
        return matrix

    def run(self, pathways: Sequence[str], corpus: Corpus, target: str) -> Run:
        """Held-out videos at our penalty, and beside that the paper's penalty and shuffled folds."""
        key = (tuple(pathways), target, *corpus["clip_id"])
        if key not in self._runs:
            self._say(f"Fitting {label(pathways)} to {target}")
            self._runs[key] = self._run(pathways, corpus, target)
        return self._runs[key]

    def _run(self, pathways: Sequence[str], corpus: Corpus, target: str) -> Run:
        seed, matrices = self._settings.seed, [self.matrix(name, corpus) for name in pathways]
        videos = Validation(corpus, target, seed)
        clips = Validation(corpus, target, seed, folds.shuffled(len(corpus), seed))
        ridge, count = videos.ridge(matrices), len(videos.folds)
        predicted, penalties = predict_held_out(ridge, count, self._settings.alpha)
        figures = videos.ranked_figures(predicted) | {
            "features": label(pathways),
            "target": target,
            "penalties": penalties,
            "alpha_1": videos.figures(predict_held_out(ridge, count, PAPER_ALPHA)[0]),
            "shuffled": clips.figures(predict_held_out(clips.ridge(matrices), count, PAPER_ALPHA)[0]),
        }
        return Run(videos, predicted, figures)
