"""The data and the result of fitting any kind of model, and the warnings that its evaluation calls for."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clipgist.arrays import Floats, Mask
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.derived import DerivedVectors
from clipgist.evaluation.metrics import METRIC_NAMES, MIN_VIDEOS, Metrics, part_with
from clipgist.evaluation.splits import HELD_OUT, Split
from clipgist.messages import plural
from clipgist.models.card import INVENTED, Derived
from clipgist.models.evaluator import Evaluator, why_not_measurable
from clipgist.models.folder import Tensors
from clipgist.models.settings import Architecture, TrainSettings
from clipgist.progress import Progress
from clipgist.settings.builtin import BUILTIN
from clipgist.store.reader import Store
from clipgist.store.vectors import Matrix

_UNTESTED = "This model is untested, and may not beat its baseline. "
_BEATEN = "This model did not beat its baseline: on held-out videos it was "


@dataclass(frozen=True)
class TrainingData:
    """Holds the labelled clips that a kind of model is fitted to, in order of video and time."""

    store: Store
    vectors: DerivedVectors
    corpus: Corpus
    """Its columns, such as `corpus["video_id"]` and `corpus["start_s"]`, have a value for each clip."""
    split: Split | None
    """Which clips are for training, for validation and held out. It is None only if `cross_validates`."""
    pathways: list[str]
    display: Progress

    @property
    def learnt(self) -> Mask:
        """Which clips may have a bearing on the weights: those for training and for validation."""
        return self.split.learnt if self.split else np.ones(len(self.corpus), bool)

    @property
    def labels(self) -> Floats:
        """Each clip's label, in the units of a model's scores."""
        return labels_of(self.corpus, self.learnt)

    def matrices(self) -> dict[str, Matrix]:
        """Read each pathway as a clips x dimensions matrix."""
        return {name: self.vectors.matrix(name, self.corpus["clip_id"]) for name in self.pathways}

    def evaluator(self, settings: TrainSettings) -> Evaluator:
        """Return what measures a model's scores of the held-out clips."""
        corpus = self.corpus
        return Evaluator(corpus, corpus.target, settings.seed, labels=self.labels, preset=settings.preset)

    def fitted(self, tensors: Tensors, scores: Floats, settings: TrainSettings) -> "Fitted":
        """Wrap up a fit to a split. `scores` has a value for every clip; the held-out ones are evaluated."""
        assert self.split
        held_out = self.evaluator(settings).evaluate(np.asarray(scores, float)[self.split[HELD_OUT]])
        return Fitted(tensors, self.pathways, self.learnt, held_out, {"settings": settings.recorded()})


class Fitted(NamedTuple):
    """A fitted model's weights, and what its card says of the fit."""

    tensors: Tensors
    pathways: list[str]
    learnt: Mask
    """Which clips of the corpus had a bearing on the weights."""
    held_out: Metrics | None
    """What `Evaluator.evaluate` gave, or None if there were too few videos."""
    trained_on: dict[str, Any]
    """The settings, and anything else that the card's `trained_on` should hold."""
    network: Architecture | None = None
    derived: Derived | None = None


def labels_of(corpus: Corpus, learnt: Mask) -> Floats:
    """Return each clip's label in the units of a model's scores: `weighted` is standardised by `learnt`."""
    labels: Floats = corpus[corpus.target]
    if corpus.target != "weighted":
        return labels
    return (labels - float(labels[learnt].mean())) / float(labels[learnt].std() or 1)


def model_warnings(corpus: Corpus, held_out: Metrics | None) -> list[str]:
    """Return the warnings that go with every score of a model that was trained on the corpus."""
    warnings = [INVENTED] if corpus.invented else []
    if not held_out:
        warnings.append(f"{_UNTESTED}{why_not_measurable(corpus, corpus.target)}")
    elif shortcoming := _shortcoming(held_out):
        warnings.append(shortcoming)
    return warnings


def _shortcoming(held_out: Metrics) -> str | None:
    """Name the first test that the model fails, quoting the metric that `signal` goes by."""
    groups = held_out["groups"]
    if groups < MIN_VIDEOS:
        noun = "video" if groups == held_out["videos"] else "separate video"
        return f"{_UNTESTED}Only {plural(groups, noun)} could be held out, and it takes {MIN_VIDEOS}."
    metric = held_out["signal_metric"]
    value = part_with(metric, held_out)[metric]
    baselines = {name: part_with(metric, one).get(metric) for name, one in held_out["baselines"].items()}

    def beaten_by(rival: str, name: str = "") -> str:
        other = baselines.get(name)
        against = f" against {_rounded(other)}" if name else ""
        is_ahead = value is not None and other is not None and value > other
        relation = "not clearly better than" if is_ahead else "no better than"
        return f"{_BEATEN}{relation} {rival} ({METRIC_NAMES[metric]} {_rounded(value)}{against})."

    if not held_out["signal"]:
        return beaten_by("guessing the mean")
    if "position" in baselines and not held_out["beats_position"]:
        return beaten_by("position in the video alone", "position")
    if "ridge" in baselines and value <= baselines["ridge"]:
        return beaten_by("a ridge model", "ridge")
    if baselines.get(BUILTIN) is not None and value <= baselines[BUILTIN]:
        return beaten_by("the built-in model", BUILTIN)
    return None


def _rounded(value: float | None) -> str:
    return "undefined" if value is None or math.isnan(value) else f"{value:.2f}"
