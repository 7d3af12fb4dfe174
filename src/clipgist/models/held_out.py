"""Figures on one split's reported videos, beside the baselines. Every kind of model can be judged so."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from clipgist.evaluation import metrics
from clipgist.evaluation.corpus import Corpus, Floats
from clipgist.evaluation.duplicates import default_cosine, near_duplicates
from clipgist.evaluation.folds import Folds
from clipgist.evaluation.metrics import Figures
from clipgist.evaluation.ranking import ranking
from clipgist.evaluation.splits import REPORTED, STOP, Split
from clipgist.labels.annotation import TRAIN
from clipgist.models.solver import PENALTIES, Fit, Ridge
from clipgist.models.validation import Pathways, position_features
from clipgist.store.vectors import Matrix

_PAIRS_LISTED = 200


class SplitRidge(NamedTuple):
    fit: Fit
    penalty: float
    predicted: Floats
    """For the reported clips."""


def ridge_on(split: Split, pathways: Pathways, labels: Floats, alpha: float | None = None) -> SplitRidge:
    """Fitted to the training videos, with the penalty that does best on those that say when to stop."""
    ridge = Ridge(pathways, labels, Folds((~split[TRAIN]).astype(np.intp), np.array([split[TRAIN]])))
    penalties = [alpha] if alpha else PENALTIES[::-1]
    fits = ridge.fit(split[TRAIN], penalties, scaled=alpha is None)
    best = int(((ridge.predict(fits, split[STOP]) - labels[split[STOP], None]) ** 2).mean(axis=0).argmin())
    fit = Fit(fits.weights[:, [best]], fits.bias[[best]])
    return SplitRidge(fit, penalties[best], ridge.predict(fit, split[REPORTED])[:, 0])


def figures_of(corpus: Corpus, labels: Floats, predicted: Floats, seed: int) -> Figures:
    (truth, judged), groups = corpus.as_judged(labels, predicted)
    figures = metrics.regression(truth, judged, groups, seed)
    return figures | {"clips": len(corpus), "ranking": ranking(corpus, predicted, seed)}


class Judge:
    """`labels` has one for each clip of the corpus. Predictions are for the reported clips alone."""

    def __init__(self, corpus: Corpus, labels: Floats, split: Split, seed: int) -> None:
        self._corpus, self._labels, self._split, self._seed = corpus, labels, split, seed
        self._reported, self._truth = corpus.where(split[REPORTED]), labels[split[REPORTED]]

    def figures(self, predicted: Floats) -> Figures:
        return figures_of(self._reported, self._truth, predicted, self._seed)

    def verdict(self, predicted: Floats, others: Mapping[str, Floats] = {}) -> dict[str, Any]:
        """The figures, those of the baselines, and the gain over each baseline that learns."""
        figures, rivals = self.figures(predicted), dict(others)
        if not self._corpus.of_videos:
            rivals["position"] = ridge_on(
                self._split, [position_features(self._corpus)], self._labels
            ).predicted
        mean = np.full(len(predicted), self._labels[self._split[TRAIN]].mean())
        (truth, ours, *theirs), groups = self._reported.as_judged(self._truth, predicted, *rivals.values())
        gains = {
            f"against_{name}": metrics.paired(truth, ours, rival, groups, self._seed)
            for name, rival in zip(rivals, theirs, strict=True)
        }
        if "position" in rivals:
            figures["beats_position"] = metrics.is_above_zero(gains["against_position"]["interval"])
        return figures | {
            "split": self._split.describe(self._corpus),
            "signal": metrics.is_above_zero(figures["intervals"]["spearman"]),
            "baselines": {name: self.figures(rival) for name, rival in ({"mean": mean} | rivals).items()},
            **gains,
        }

    def leaks(self, predicted: Floats, pathway: str, looks: Matrix) -> dict[str, Any]:
        """The reported videos that look like one that was learnt from, and the figures without them."""
        used, ids = self._split.learnt | self._split[REPORTED], self._corpus["video_id"]
        sides = dict(zip(ids, np.where(self._split.learnt, "learnt", REPORTED).tolist(), strict=True))
        pairs = near_duplicates(ids[used], looks[used], sides, cosine := default_cosine(pathway))
        leaking = {
            name for pair in pairs for name in (pair.video_id, pair.other_id) if sides[name] == REPORTED
        }
        clean, without = np.array([name not in leaking for name in self._reported["video_id"]]), None
        if leaking and clean.any():
            without = figures_of(
                self._reported.where(clean), self._truth[clean], predicted[clean], self._seed
            )
        listed = [pair._asdict() for pair in pairs[:_PAIRS_LISTED]]
        return {
            "features": pathway,
            "cosine": cosine,
            "videos": len(leaking),
            "pairs": listed,
            "without": without,
        }
