"""Fits a ridge model to a corpus, and evaluates it."""

from collections.abc import Mapping

import numpy as np

from clipgist.evaluation.folds import for_tuning
from clipgist.evaluation.splits import HELD_OUT, Split
from clipgist.messages import plural
from clipgist.models.evaluator import Evaluator, why_not_measurable
from clipgist.models.fitted import Fitted, TrainingData
from clipgist.models.folder import Tensors
from clipgist.models.settings import TrainSettings
from clipgist.models.solver import Fit, RidgeSolver, fit_on_split, predict_held_out
from clipgist.store.vectors import Matrix


def fit_ridge(data: TrainingData, settings: TrainSettings) -> Fitted:
    """Fit to a split's training videos, or else to every clip, with a cross-validation to evaluate it."""
    features = data.matrices()
    data.display.stage(f"Fitting to {plural(len(data.corpus), 'clip')}")
    if data.split:
        return _fit_on(data.split, data, features, settings)
    corpus = data.corpus
    labels = corpus[corpus.target]
    folds = for_tuning(corpus, settings.seed)
    solver = RidgeSolver(list(features.values()), labels, folds)
    held_out = None
    if not why_not_measurable(corpus, corpus.target):
        predicted, _ = predict_held_out(solver, len(folds), settings.alpha)
        evaluator = Evaluator(corpus, corpus.target, settings.seed, folds=folds, preset=settings.preset)
        held_out = evaluator.evaluate(predicted)
    penalty = settings.alpha or solver.best_penalty()
    fit = solver.fit(data.learnt, [penalty], scaled=settings.alpha is None)
    if corpus.target == "weighted":
        fit = Fit(fit.weights / labels.std(), (fit.bias - labels.mean()) / labels.std())
    trained_on = {"settings": settings.recorded() | {"penalty": penalty}}
    return Fitted(_tensors(features, fit), list(features), data.learnt, held_out, trained_on)


def _fit_on(
    split: Split, data: TrainingData, features: Mapping[str, Matrix], settings: TrainSettings
) -> Fitted:
    fit, penalty, predicted = fit_on_split(split, list(features.values()), data.labels, settings.alpha)
    scores = np.full(len(data.corpus), np.nan)
    scores[split[HELD_OUT]] = predicted
    tensors = _tensors({name: matrix[split.learnt] for name, matrix in features.items()}, fit)
    fitted = data.fitted(tensors, scores, settings)
    fitted.trained_on["settings"]["penalty"] = penalty
    return fitted


def _tensors(features: Mapping[str, Matrix], fit: Fit) -> Tensors:
    starts = np.cumsum([matrix.shape[1] for matrix in features.values()])[:-1]
    tensors: Tensors = {"bias": fit.bias}
    for (name, matrix), weights in zip(features.items(), np.split(fit.weights[:, 0], starts), strict=True):
        tensors[f"weights.{name}"] = weights
        # The pathway's mean contribution stands in for a clip that has no sound or no keywords.
        tensors[f"usual.{name}"] = matrix.mean(axis=0, dtype=float)[None] @ weights
    return tensors
