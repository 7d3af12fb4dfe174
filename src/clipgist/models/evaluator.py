"""Measures predictions for held-out videos and compares them with baselines, for every command and model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from clipgist.arrays import Floats
from clipgist.evaluation import metrics
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.folds import Folds, by_video, of_split
from clipgist.evaluation.metrics import MIN_VIDEOS, Metrics, part_with
from clipgist.evaluation.ranking import is_rankable, paired_ranking, ranking
from clipgist.evaluation.splits import HELD_OUT, VALIDATION, Split
from clipgist.evaluation.timeline import position_basis
from clipgist.labels.annotation import TRAIN
from clipgist.messages import plural
from clipgist.models.solver import Pathways, RidgeSolver, fit_on_split, predict_held_out
from clipgist.settings.builtin import BUILTIN


class Evaluator:
    """Measures predictions of one target, on the corpus's split if it has one and otherwise on folds.

    Features and `labels` have a row for each clip of the corpus. Predictions have one value for each clip
    of `held_out`, in the units of `labels`.

    Args:
        corpus: All the clips, both those that are learnt from and those that are held out.
        target: The column of the corpus that is predicted.
        seed: Decides the folds and the resamples behind the intervals.
        folds: The folds for a corpus without a split. By default they are five, of whole groups of videos.
        labels: The target in the units of a trained model's scores. Without this, predictions are in the
            target's units, and `weighted` is standardised by the clips that each fold learns from.
        preset: With "paper", a curve is judged by R², as the paper does.
        order_only: Whether the predictions are in other units than the labels, so that R² and MSE are None.

    Attributes:
        held_out: The clips that are measured: the held-out part of a split, or else all.
        truth: The label of each held-out clip.
        fold: The fold that tests each held-out clip.
    """

    def __init__(
        self,
        corpus: Corpus,
        target: str,
        seed: int,
        *,
        folds: Folds | None = None,
        labels: Floats | None = None,
        preset: str | None = None,
        order_only: bool = False,
    ) -> None:
        self._order_only = order_only
        self._preset = preset
        self._corpus = corpus
        self._split = Split.of(corpus)
        self._standardises = target == "weighted" and labels is None
        self.seed = seed
        self.labels: Floats = corpus[target] if labels is None else labels
        self.folds = of_split(self._split) if self._split else folds or by_video(corpus.footage, seed)
        is_held_out = self.folds.fold >= 0
        self.held_out = corpus.where(is_held_out)
        self.truth: Floats = self.labels[is_held_out]
        self.fold = self.folds.fold[is_held_out]

    @cached_property
    def metric(self) -> str:
        """The key of the metric that decides `signal`, and that warnings and headlines quote.

        Whole-video scores are judged by their order, as the memorability papers do. A curve is judged by the
        order of each video's moments, or by R² where the videos are too short for that. This is the only
        place where that is chosen.
        """
        if self._corpus.has_video_labels:
            return "spearman"
        if self._order_only:
            return "kendall" if is_rankable(self.held_out) else "spearman"
        return "kendall" if self._preset != "paper" and is_rankable(self.held_out) else "r2"

    @cached_property
    def baselines(self) -> dict[str, Floats]:
        """The held-out predictions that need no features, by name.

        `mean` is the mean training label. `position`, for replay curves only, is a smooth curve over a clip's
        place in its video. There are none if the folds leave no clip to learn from.
        """
        training = self._training_labels()
        if not all(map(len, training)):
            return {}
        baselines = {"mean": np.array([labels.mean() for labels in training])[self.fold]}
        if not self._corpus.has_video_labels:
            [(baselines["position"], _)] = self.predict_ridge([_position_features(self._corpus)], None)
        return baselines

    def evaluate(self, predicted: Floats, other_baselines: Mapping[str, Floats] | None = None) -> Metrics:
        """Return the full evaluation of predictions, as a model card's `held_out` holds it.

        Args:
            predicted: One value for each held-out clip.
            other_baselines: Predictions to compare with besides `baselines`, by name.

        Returns:
            All that `measure` gives, and: `signal`, whether the metric that `signal_metric` names is better
            than chance; `baselines`, the metrics of each; `against_NAME`, the paired comparison with each
            but the mean; `beats_position` for curves; and `split` if there is one. If the corpus has the
            built-in model's scores, they are a baseline for the `ranking` alone.
        """
        result = self.measure(predicted)
        metric = self.metric
        result["signal_metric"] = metric
        result["signal"] = metrics.has_signal(metric, result)
        baselines = self.baselines | dict(other_baselines or {})
        result["baselines"] = {name: self.measure(baseline) for name, baseline in baselines.items()}
        for name, baseline in baselines.items():
            if name != "mean":
                result[f"against_{name}"] = self.compare(predicted, baseline)
        if "position" in baselines:
            gain = part_with(metric, result["against_position"])
            result["beats_position"] = metrics.is_above_zero(gain["interval"])
        if (builtin := self.held_out.clips.get(BUILTIN)) is not None and np.isfinite(builtin).all():
            result["baselines"][BUILTIN] = {"ranking": ranking(self.held_out, builtin)}
            result[f"against_{BUILTIN}"] = {"ranking": self.compare(predicted, builtin)["ranking"]}
        if self._split:
            result["split"] = self._split.describe(self._corpus)
        return result

    def measure(self, predicted: Floats) -> Metrics:
        """Return the regression metrics, with those of the order within each video under `ranking`."""
        within = ranking(self.held_out, predicted, cross_validated=len(self.folds) > 1)
        return self.regression(predicted) | {"ranking": within}

    def regression(self, predicted: Floats) -> Metrics:
        """Return R², MSE and Spearman's rho with their 95% intervals, and the counts behind them."""
        (truth, predicted), groups = self.held_out.per_label(*self.standardised(self.truth, predicted))
        counts = {"videos": len(self.held_out.videos), "clips": len(self.held_out)}
        result: Metrics = metrics.regression(truth, predicted, groups, self.seed) | counts
        for name in ("r2", "mse") if self._order_only else ():
            result[name] = result["intervals"][name] = None
        return result

    def compare(self, first: Floats, second: Floats) -> Metrics:
        """Return the gain in R² of the first predictions over the second, with a paired test of it.

        The same for tau within videos is under `ranking`.
        """
        within = paired_ranking(self.held_out, first, second, cross_validated=len(self.folds) > 1)
        (truth, first, second), groups = self.held_out.per_label(
            *self.standardised(self.truth, first, second)
        )
        return metrics.paired(truth, first, second, groups, self.seed) | {"ranking": within}

    def predict_ridge(self, pathways: Pathways, *alphas: float | None) -> list[tuple[Floats, list[float]]]:
        """Return ridge's held-out predictions and each fold's penalty, for each alpha. None is tuned."""
        if self._split:
            fits = [fit_on_split(self._split, pathways, self.labels, alpha) for alpha in alphas]
            return [(fit.predicted, [fit.penalty]) for fit in fits]
        solver = RidgeSolver(pathways, self.labels, self.folds)
        return [predict_held_out(solver, len(self.folds), alpha) for alpha in alphas]

    def standardised(self, *columns: Floats) -> tuple[Floats, ...]:
        """Return values of the held-out clips in the units that the metrics use. Only `weighted` changes."""
        if not self._standardises:
            return columns
        learnt = [self.labels[self._split.learnt]] if self._split else self._training_labels()
        mean = np.array([labels.mean() for labels in learnt])[self.fold]
        std = np.array([labels.std() or 1 for labels in learnt])[self.fold]
        return tuple((column - mean) / std for column in columns)

    def _training_labels(self) -> list[Floats]:
        return [self.labels[self.folds.train(fold)] for fold in range(len(self.folds))]


def held_out_part(corpus: Corpus) -> Corpus:
    """Select the clips that get a held-out prediction: the held-out part of a split, or else all."""
    split = Split.of(corpus)
    return corpus.where(split[HELD_OUT]) if split else corpus


def learnt_part(corpus: Corpus) -> Corpus:
    """Select the clips that may be learnt from, and drop the split so that they can be divided anew."""
    split = Split.of(corpus)
    if not split:
        return corpus
    columns = {name: column for name, column in corpus.clips.items() if name != "role"}
    return replace(corpus, clips=columns).where(split.learnt)


def why_not_measurable(corpus: Corpus, target: str) -> str | None:
    """Return a sentence that says why nothing can be measured on held-out videos, or None if it can."""
    split = Split.of(corpus)
    if split and not (split[TRAIN].any() and split[VALIDATION].any()):
        return "Too few videos for a held-out figure: none is left to train on, or none to tune on."
    corpus = held_out_part(corpus)
    videos = len(corpus.videos)
    groups = len(np.unique(corpus.footage))
    if groups < MIN_VIDEOS:
        where = f" in the official {split.reported_on} split" if split else ""
        reason = f"there {'is' if videos == 1 else 'are'} only {plural(videos, 'video')} to use{where}"
        if groups < videos:
            reason = f"the {videos:,} videos{where} share footage, and so count as {groups}"
        return f"Too few videos for a held-out figure: it takes {MIN_VIDEOS} labelled videos, and {reason}."
    if not np.ptp(corpus[target]):
        return "Every clip has the same label, so there is nothing to predict."
    return None


def _position_features(corpus: Corpus) -> Floats:
    seconds = np.array([video.seconds for video in corpus.videos])[corpus.groups]
    return position_basis(corpus["centre_s"] / seconds)
