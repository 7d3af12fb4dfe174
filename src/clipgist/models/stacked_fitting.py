"""Fits a ridge model of several inputs: a store's features, position, context and the built-in model.

Each input gets a ridge fit of its own, and a second, small fit weighs their shares. So trying another set of
inputs costs next to nothing, and all of the choosing is done again inside each held-out fold.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clipgist.arrays import Floats, Indices
from clipgist.evaluation.derived import CONTEXT, POSITION, distances, lengths_of, timeline_of
from clipgist.evaluation.folds import Folds, for_tuning
from clipgist.evaluation.metrics import Metrics
from clipgist.evaluation.ranking import is_rankable
from clipgist.evaluation.timeline import Timeline, position_basis
from clipgist.messages import plural
from clipgist.models import context, starting
from clipgist.models.card import START, START_TENSORS, Derived, Start
from clipgist.models.cross_fitting import CrossFit, Problem
from clipgist.models.evaluator import learnt_part, why_not_measurable
from clipgist.models.fitted import Fitted, TrainingData
from clipgist.models.folder import Tensors
from clipgist.models.inputs import Inputs
from clipgist.models.settings import TrainSettings
from clipgist.models.stacking import Stack, Term
from clipgist.store.vectors import Matrix

# An input keeps this share of its expected weight, so that no model gives every clip the same score.
_LEAST = 0.05
# A strong penalty says that an input tells little, and a large weight must not undo that.
_MOST = 2
_RANK_STD = 12**-0.5
# The built-in model is expected to correlate this well with labels, unless its scores hardly vary.
_START_CORRELATION = 0.5
_LEAST_START_STD = 0.05


class _Prior(NamedTuple):
    """Says what is expected of the inputs' weights before any label is seen."""

    videos: float
    """The number of videos whose labels count as much as it does."""
    share: float
    """The weight of a stored pathway's share."""
    in_context: tuple[float, ...]
    """How an input's weight is spread over `context.share_columns`."""


_OWN_FITS = _Prior(videos=2, share=1, in_context=(0, 1, 0, 0))
# With the default encoder more is known: a blend with the built-in model, smoothed a little, does well.
_FROM_START = _Prior(videos=12, share=0.5, in_context=(0, 0.6, 0.5, 0))


def fit_stacked(data: TrainingData, settings: TrainSettings, inputs: Inputs) -> Fitted:
    """Fit to all the clips that may be learnt from, and evaluate the whole procedure on held-out videos."""
    fitter = _Fitter(data, settings, inputs)
    data.display.stage("Weighing the inputs")
    stack = fitter.stack(None)
    chosen = fitter.choose(stack)
    is_validated = stack.can_choose
    scores, tensors = fitter.finish(stack, chosen)
    choices = []
    held_out = None
    if data.split:
        by_position = fitter.finish(stack, {POSITION})[0] if fitter.has_position else None
        held_out = _evaluate(data, settings, scores, by_position)
    elif fitter.problem.held_out:
        by_position = np.zeros(len(scores)) if fitter.has_position else None
        for fold in fitter.problem.held_out:
            stack = fitter.stack(fold)
            choices.append(fitter.choose(stack))
            test = fitter.problem.folds.test(fold)[fitter.rows]
            scores[test] = fitter.scores(stack, choices[-1])[test]
            if by_position is not None:
                by_position[test] = fitter.scores(stack, {POSITION})[test]
        held_out = _evaluate(data, settings, scores, by_position)
    pathways = fitter.in_order(chosen)
    trained_on: dict[str, Any] = {
        "settings": settings.recorded() | {"penalty": fitter.fits[pathways[0]].penalty}
    }
    if inputs.offered:
        trained_on["choice"] = {
            "offered": fitter.in_order([*inputs.first, *inputs.offered]),
            "chosen": pathways,
            "validated": is_validated,
            "folds": list(map(fitter.in_order, choices)),
        }
    derived_pathways: list[Any] = [name for name in pathways if name in data.vectors.derived]
    trim_seconds = data.store.card["clips"]["trim_seconds"]
    derived = Derived(pathways=derived_pathways, start=inputs.start, trim_seconds=trim_seconds)
    is_plain = not derived.pathways and not derived.start
    return Fitted(tensors, pathways, data.learnt, held_out, trained_on, derived=None if is_plain else derived)


def _evaluate(
    data: TrainingData, settings: TrainSettings, scores: Floats, by_position: Floats | None
) -> Metrics:
    """Evaluate held-out scores. The baseline is the model that `--features position` would give."""
    evaluator = data.evaluator(settings)
    is_held_out = evaluator.folds.fold >= 0
    baselines = {} if by_position is None else {POSITION: by_position[is_held_out]}
    return evaluator.evaluate(scores[is_held_out], baselines)


class _Fitter:
    """Reads each input once, keeps its cross-fitted shares, and blends those as it is asked.

    Attributes:
        rows: The place of each clip of the corpus among all the stored clips of its videos.
        fits: Each input's shares, by its name.
    """

    def __init__(self, data: TrainingData, settings: TrainSettings, inputs: Inputs) -> None:
        self._inputs = inputs
        self._prior = _FROM_START if inputs.start else _OWN_FITS
        self._vectors = data.vectors
        self._stride_s = data.store.card["clips"]["stride_seconds"]
        self._names = [*inputs.first, *inputs.offered]
        video_ids = set(data.corpus["video_id"])
        is_needed = np.array([video_id in video_ids for video_id in data.vectors.clips["video_id"]])
        clips = {name: column[is_needed] for name, column in data.vectors.clips.items()}
        self._clip_ids = clips["clip_id"].tolist()
        places = {clip_id: place for place, clip_id in enumerate(self._clip_ids)}
        self.rows = np.array([places[clip_id] for clip_id in data.corpus["clip_id"]])
        self.problem = _problem(data, settings, timeline_of(clips, lengths_of(data.store)), self.rows)
        self.fits: dict[str, CrossFit] = {}
        self._distances: dict[str, tuple[Floats, Floats]] = {}
        self._sketches: dict[str, Floats] = {}
        self.has_position = POSITION in self._derived(self._names)
        if self.has_position:
            # A few videos' tall peaks would otherwise outweigh what most videos do at the same place.
            problem = self.problem.ranked() if self.problem.ranks_moments else self.problem
            self.fits[POSITION] = problem.cross_fit(position_basis(problem.timeline.positions))
        if inputs.start:
            self.fits[START] = self._fit_start(inputs.start)
        for name in data.vectors.stored_among(self._names):
            data.display.stage(f"Fitting {name} to {plural(len(data.corpus), 'clip')}")
            matrix = data.vectors.mapped(name, self._clip_ids, lambda values: values)
            if CONTEXT in self._derived(self._names):
                self._measure_distances(name, matrix)
            self.fits[name] = self.problem.cross_fit(matrix)

    def in_order(self, names: Collection[str]) -> list[str]:
        """Return some inputs as a card lists them, with the stored ones first."""
        listed = [name for name in self._names if name in names]
        return sorted(listed, key=lambda name: name in self._vectors.derived)

    def stack(self, held_out: int | None) -> Stack:
        """Return what blends the inputs without a fold, or on all the folds if that is None."""
        shares = {name: fit.shares[held_out] for name, fit in self.fits.items()}
        return self._stack(held_out, shares)

    def choose(self, stack: Stack) -> set[str]:
        """Return the inputs that do best within the clips of a stack."""
        first = [*self._inputs.first, *([START] if self._inputs.start else [])]
        return stack.choose(first, self._inputs.offered, keeps_first=bool(self._inputs.start))

    def scores(self, stack: Stack, chosen: Collection[str]) -> Floats:
        """Return the scores of the corpus's clips. Those of the stack's held-out fold have not seen it."""
        scores = stack.scores(chosen, stack.weights(chosen))
        return np.asarray(scores[self.rows] + np.mean((self.problem.labels - scores)[stack.train]))

    def finish(self, stack: Stack, chosen: Collection[str]) -> tuple[Floats, Tensors]:
        """Give the stack's weights to the fits to all the folds. Return the corpus's scores and the model."""
        weights = stack.weights(chosen)
        scores = self._stack(None, {name: fit.final for name, fit in self.fits.items()}).scores(
            chosen, weights
        )
        bias = np.mean((self.problem.labels - scores)[self.problem.learnt])
        tensors: Tensors = {}
        for name, own in weights.items():
            fit = self.fits[name]
            # A term of one column is a plain weighted sum, and its weight goes into the others.
            scale = own[0] if len(own) == 1 else 1
            tensors[f"weights.{name}"] = scale * fit.weights
            tensors[f"usual.{name}"] = np.array([scale * fit.usual])
            if len(own) > 1:
                tensors[f"context.{name}"] = own
            if len(own) > 1 and name in self._distances:
                tensors[f"sketch.{name}"] = self._sketches[name].astype(np.float32)
                tensors[f"distances.{name}"] = self._distances[name][1]
        tensors["bias"] = np.array([bias - sum(tensors[f"usual.{name}"][0] for name in weights)])
        if START in weights:
            tensors |= {START_TENSORS + name: one for name, one in starting.highlights().tensors.items()}
        return (scores + bias)[self.rows], tensors

    def _derived(self, names: Collection[str]) -> set[str]:
        return set(names) & set(self._vectors.derived)

    def _fit_start(self, start: Start) -> CrossFit:
        """Return the built-in model's scores as shares, which no label has a part in."""
        prompts = starting.highlights().tensors
        scores = self._vectors.mapped(start.pathway, self._clip_ids, partial(starting.score_frames, prompts))
        smooth = starting.smoothed(start, scores.astype(float), self.problem.timeline)[:, 0]
        usual = float(np.nanmean(smooth))
        shares = smooth - usual
        return CrossFit(defaultdict(lambda: shares), np.nan_to_num(shares), np.ones(1), None, usual)

    def _measure_distances(self, name: str, matrix: Matrix) -> None:
        self._sketches[name] = context.make_sketch(matrix.shape[1])
        sketched = matrix @ self._sketches[name].astype(np.float32)
        measured = distances(self.problem.timeline, sketched.astype(float), self._stride_s)
        usual = np.ma.masked_invalid(measured[self.problem.learnt]).mean(axis=0).filled(0)
        self._distances[name] = np.nan_to_num(measured - usual), usual

    def _stack(self, held_out: int | None, shares: Mapping[str, Floats]) -> Stack:
        plain = {}
        in_context = {}
        for name, values in shares.items():
            belief = self._belief(name, held_out)
            column = np.nan_to_num(values)[:, None]
            plain[name] = Term(column, np.array([belief]), np.array([[_LEAST * belief, _MOST * belief]]))
            if self._distances and name not in self._vectors.derived:
                in_context[name] = self._term_in_context(name, values, belief)
        return Stack(self.problem, held_out, plain, in_context, self._prior.videos)

    def _term_in_context(self, name: str, shares: Floats, belief: float) -> Term:
        columns = np.nan_to_num(context.share_columns(self.problem.timeline, shares, self._stride_s))
        prior = belief * np.array(self._prior.in_context)
        lowest = _LEAST * prior
        if name in self._distances:
            columns = np.hstack([columns, self._distances[name][0]])
            prior = np.append(prior, [0, 0])
            lowest = np.append(lowest, [-np.inf, -np.inf])
        return Term(columns, prior, np.column_stack([lowest, np.full(len(lowest), np.inf)]))

    def _belief(self, name: str, held_out: int | None) -> float:
        """Return the weight that an input is expected to have, before the stack's clips are seen."""
        problem = self.problem
        rows = problem.learnt & (problem.folds.fold != held_out)
        labels, shares = problem.levelled(np.column_stack([problem.labels, self.fits[name].final]))[rows].T
        if name == START:
            return float(_START_CORRELATION * labels.std() / max(shares.std(), _LEAST_START_STD))
        if problem.ranks_moments and name in self._derived([name]):
            return float(labels.std() / _RANK_STD)
        return self._prior.share


def _problem(data: TrainingData, settings: TrainSettings, timeline: Timeline, rows: Indices) -> Problem:
    """Spread the corpus's labels and folds over all the clips of its videos."""
    corpus = data.corpus
    learnt = rows[data.learnt]
    labels = np.zeros(len(timeline.videos))
    labels[learnt] = data.labels[data.learnt]
    folds = for_tuning(learnt_part(corpus), settings.seed)
    fold = np.full(len(labels), -1)
    fold[learnt] = folds.fold
    excluded = np.ones((len(folds), len(labels)), bool)
    excluded[:, learnt] = folds.excluded
    groups = np.zeros(len(labels), np.intp)
    groups[rows] = corpus.footage
    # A clip in no fold goes with the next one of its video that is in one, or else with the last.
    places = np.searchsorted(learnt, np.arange(len(labels)))
    after = learnt[places.clip(max=len(learnt) - 1)]
    nearest = np.where(timeline.videos[after] == timeline.videos, after, learnt[places - 1])
    is_measured = not data.split and not why_not_measurable(corpus, corpus.target)
    return Problem(
        timeline=timeline,
        labels=labels,
        groups=groups,
        folds=Folds(fold, excluded),
        scored_with=fold[nearest],
        held_out=range(len(folds)) if is_measured else (),
        ranks_moments=is_rankable(corpus),
        alpha=settings.alpha,
    )
