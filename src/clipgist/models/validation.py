"""Predictions for videos that were held out, beside the baselines. The study and `train` share these."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipgist.errors import plural
from clipgist.evaluation import folds, metrics
from clipgist.evaluation.corpus import Corpus, Floats, Mask
from clipgist.evaluation.metrics import MIN_VIDEOS, Figures
from clipgist.evaluation.ranking import ranking
from clipgist.models.solver import Ridge

PAPER_ALPHA = 1.0
# Replay curves change fastest near their ends.
_KNOTS = np.array([0, 0.01, 0.02, 0.035, *np.linspace(0.05, 0.95, 19), 0.98, 1])

Pathways = Sequence[NDArray[np.floating]]


def too_few(corpus: Corpus, target: str) -> str | None:
    """Why no figure can be measured on held-out videos, if none can."""
    if (count := len(corpus.videos)) < MIN_VIDEOS:
        return (
            f"Too few videos for a held-out figure: it takes {MIN_VIDEOS} labelled videos, "
            f"and there {'is' if count == 1 else 'are'} only {plural(count, 'video')} to use."
        )
    return (
        None if np.ptp(corpus[target]) else "Every clip has the same label, so there is nothing to predict."
    )


def position_features(corpus: Corpus) -> Floats:
    """Where each clip lies in its video, in a form from which a linear model can draw any smooth curve."""
    seconds = np.array([video.seconds for video in corpus.videos])[corpus.groups]
    return np.column_stack(
        [np.interp(corpus["centre_s"] / seconds, _KNOTS, hat) for hat in np.eye(len(_KNOTS))]
    )


def pathway_scaled(pathways: Pathways, train: Mask) -> NDArray[np.float32]:
    """Side by side and centred, each with a total variance of 1 in the training set, as `Ridge` sees them."""
    centred = (pathway - pathway[train].mean(axis=0, dtype=float) for pathway in pathways)
    return np.hstack(
        [one / (np.sqrt(one[train].var(axis=0).sum()) or 1) for one in centred], dtype=np.float32
    )


def predict_held_out(ridge: Ridge, count: int, alpha: float | None) -> tuple[Floats, list[float]]:
    """Predictions and each fold's penalty: the one given, or else tuned within the training folds."""
    penalties = ridge.nested_penalties() if alpha is None else [alpha] * count
    return ridge.held_out(penalties, scaled=alpha is None), penalties


class Validation:
    """One corpus and target under one set of folds. Predictions go in in the target's own units."""

    def __init__(self, corpus: Corpus, target: str, seed: int, split: folds.Folds | None = None) -> None:
        self.corpus, self.seed, self.groups = corpus, seed, corpus.groups
        self.target: Floats = corpus[target]
        self.folds = split or folds.by_video(self.groups, seed)
        training = [self.target[self.folds.train(fold)] for fold in range(len(self.folds))]
        self.mean_only = np.array([values.mean() for values in training])[self.folds.fold]
        self._offset, self._scale = np.zeros(len(corpus)), np.ones(len(corpus))
        if target == "weighted":
            self._offset = self.mean_only
            self._scale = np.array([values.std() or 1 for values in training])[self.folds.fold]

    def ridge(self, pathways: Pathways) -> Ridge:
        return Ridge(pathways, self.target, self.folds)

    @cached_property
    def position_only(self) -> Floats:
        return predict_held_out(self.ridge([position_features(self.corpus)]), len(self.folds), None)[0]

    def figures(self, predicted: Floats) -> Figures:
        (truth, predicted), groups = self.corpus.as_judged(*self.standardised(self.target, predicted))
        return metrics.regression(truth, predicted, groups, self.seed) | {"clips": len(self.corpus)}

    def ranked_figures(self, predicted: Floats) -> Figures:
        return self.figures(predicted) | {"ranking": ranking(self.corpus, predicted, self.seed)}

    def compare(self, first: Floats, second: Floats) -> Figures:
        (truth, first, second), groups = self.corpus.as_judged(*self.standardised(self.target, first, second))
        return metrics.paired(truth, first, second, groups, self.seed)

    def verdict(self, predicted: Floats) -> dict[str, Any]:
        """The figures, and whether they show anything: above chance, and above position alone."""
        figures, gain = self.ranked_figures(predicted), self.compare(predicted, self.position_only)
        return figures | {
            "signal": metrics.is_above_zero(figures["intervals"]["r2"]),
            "beats_position": metrics.is_above_zero(gain["interval"]),
            "against_position": gain,
            "baselines": {
                "mean": self.ranked_figures(self.mean_only),
                "position": self.ranked_figures(self.position_only),
            },
        }

    def standardised(self, *values: Floats) -> tuple[Floats, ...]:
        """As the figures see them: `weighted` by the mean and spread of each fold's training clips."""
        return tuple((one - self._offset) / self._scale for one in values)
