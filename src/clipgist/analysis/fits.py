"""Fits ridge across videos for the study. Each fit is made once, however many experiments show it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.evaluation import folds
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.metrics import Metrics, r2
from clipgist.evaluation.splits import Split
from clipgist.features.base import split_pathway
from clipgist.models.evaluator import Evaluator, learnt_part
from clipgist.models.solver import PAPER_ALPHA, Pathways
from clipgist.settings.study import StudySettings
from clipgist.store.vectors import Vectors

_MAX_CACHED_BYTES = 3 << 29


def display_name(pathways: Sequence[str]) -> str:
    """Return a set of pathways as the report shows it."""
    return " + ".join(
        f"{table} (W = {window})" if window else table for table, window in map(split_pathway, pathways)
    )


class RidgeRun(NamedTuple):
    """Holds a ridge fit's prediction for each of its evaluator's held-out clips, and their metrics."""

    evaluator: Evaluator
    predicted: Floats
    metrics: Metrics


class RidgeFits:
    """Caches a study's feature matrices and ridge runs."""

    def __init__(self, vectors: Vectors, settings: StudySettings, show_stage: Callable[[str], None]) -> None:
        self.vectors = vectors
        self._settings = settings
        self._show_stage = show_stage
        self._matrices: dict[tuple[Any, ...], NDArray[np.floating]] = {}
        self._runs: dict[tuple[Any, ...], RidgeRun] = {}

    def matrix(self, pathway: str, corpus: Corpus) -> NDArray[np.floating]:
        """Return a pathway's clips x dimensions matrix. The least recently used leave the cache first."""
        key = (pathway, *corpus["clip_id"])
        matrix = self._matrices.pop(key, None)
        if matrix is None:
            while sum(kept.nbytes for kept in self._matrices.values()) > _MAX_CACHED_BYTES:
                del self._matrices[next(iter(self._matrices))]
            matrix = self.vectors.matrix(pathway, corpus["clip_id"])
        self._matrices[key] = matrix
        return matrix

    def run(self, pathways: Sequence[str], corpus: Corpus, target: str) -> RidgeRun:
        """Evaluate ridge on held-out videos at the study's penalty.

        The metrics also have `alpha_1`, at the paper's penalty, and `shuffled`, on shuffled folds.
        """
        key = (tuple(pathways), target, *corpus["clip_id"])
        if key not in self._runs:
            self._show_stage(f"Fitting {display_name(pathways)} to {target}")
            self._runs[key] = self._run(pathways, corpus, target)
        return self._runs[key]

    def _run(self, pathways: Sequence[str], corpus: Corpus, target: str) -> RidgeRun:
        seed = self._settings.seed
        matrices = [self.matrix(name, corpus) for name in pathways]
        evaluator = Evaluator(corpus, target, seed, preset=self._settings.preset)
        (predicted, penalties), (at_alpha_1, _) = evaluator.predict_ridge(
            matrices, self._settings.alpha, PAPER_ALPHA
        )
        metrics = evaluator.measure(predicted) | {
            "features": display_name(pathways),
            "target": target,
            "penalties": penalties,
            "over_folds": _over_folds(evaluator, predicted),
            "alpha_1": evaluator.regression(at_alpha_1) | {"over_folds": _over_folds(evaluator, at_alpha_1)},
            "shuffled": _shuffled_metrics(corpus, matrices, target, seed),
        }
        return RidgeRun(evaluator, predicted, metrics)


def _shuffled_metrics(corpus: Corpus, matrices: Pathways, target: str, seed: int) -> Metrics:
    """Measure on shuffled folds of the clips that may be learnt from."""
    if split := Split.of(corpus):
        matrices = [matrix[split.learnt] for matrix in matrices]
        corpus = learnt_part(corpus)
    evaluator = Evaluator(corpus, target, seed, folds=folds.shuffled(len(corpus), seed))
    [(predicted, _)] = evaluator.predict_ridge(matrices, PAPER_ALPHA)
    return evaluator.regression(predicted) | {"over_folds": _over_folds(evaluator, predicted)}


def _over_folds(evaluator: Evaluator, predicted: Floats) -> Metrics:
    """Return the mean and standard deviation of the folds' own R², and their mean MSE, as in the paper.

    A fold whose labels are all alike has no R². There is no deviation unless two folds have one.
    """
    truth, predicted = evaluator.standardised(evaluator.truth, predicted)
    tests = [evaluator.fold == fold for fold in np.unique(evaluator.fold)]
    scores = [r2(truth[test], predicted[test]) for test in tests if np.ptp(truth[test])]
    return {
        "r2_mean": float(np.mean(scores)) if scores else None,
        "r2_std": float(np.std(scores)) if len(scores) > 1 else None,
        "mse_mean": float(np.mean([np.mean((truth[test] - predicted[test]) ** 2) for test in tests])),
    }
