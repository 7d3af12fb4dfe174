"""Compares two models on the labelled videos that neither of them learnt from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clipgist.errors import UsageError
from clipgist.evaluation import metrics
from clipgist.evaluation.corpus import Corpus, default_target, labelled_corpus, require_target, stored_targets
from clipgist.evaluation.footage import Footage
from clipgist.evaluation.metrics import METRIC_NAMES, MIN_VIDEOS, Metrics
from clipgist.evaluation.ranking import is_rankable, paired_ranking, ranking
from clipgist.messages import plural
from clipgist.models.model import Model, load_model
from clipgist.models.prediction import score_clips, target_for
from clipgist.models.seen import find_seen
from clipgist.results import short_repr
from clipgist.settings.base import PathLike
from clipgist.settings.corpus import REPLAY_TARGETS, VIDEO_TARGETS, Target
from clipgist.store.curves import Curves
from clipgist.store.reader import Store, open_store

_SEED = 0
_COLUMNS = ("first", "second")


@dataclass(frozen=True)
class Comparison:
    """Holds how two models did on the same clips, and whether the difference is more than chance."""

    verdict: str
    winner: str | None
    """The name of the better model, or None if the interval includes zero or there is none."""
    target: str
    metric: str
    """`kendall` is tau within videos. `spearman` is over all labels, where there is no curve to rank."""
    gain: float
    """The first model's metric less the second's."""
    interval: list[float] | None
    """The paired 95% interval of the gain. It takes five videos that share no footage."""
    videos: int
    clips: int
    models: list[Metrics]
    """Each model's `name`, `id`, metrics and their `intervals`."""
    left_out: dict[str, int]
    """How many labelled videos were not compared on, by the reason."""
    warnings: list[str]

    def __repr__(self) -> str:
        return short_repr(self, verdict=self.verdict, warnings=self.warnings)


def compare(
    store: PathLike, first: PathLike | Model, second: PathLike | Model, *, target: str | None = None
) -> Comparison:
    """Say which of two models is better, on the store's labelled videos that neither learnt from.

    Only the order of each model's scores counts, so the two may differ in their scale and their features.

    Args:
        store: A store with labels, and the features of both models.
        first: A model, its folder, or the name of a built-in one.
        second: The model that it is compared with.
        target: The labels to go by. By default, those that the models predict.

    Raises:
        UsageError: The store does not suit a model, or has no labelled video that is new to both.
    """
    opened = open_store(store)
    models = [load_model(first), load_model(second)]
    names = [model.name for model in models]
    if names[0] == names[1]:
        names = [os.fspath(first), os.fspath(second)]
    curves = Curves(opened)
    corpus_target = _target(opened, models, target)
    footage = Footage(opened)
    seen: set[str] = set()
    warnings = []
    for column, name, model in zip(_COLUMNS, names, models, strict=True):
        try:
            scores = score_clips(opened, curves, model)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from error
        curves.targets[column] = np.asarray(scores.values, float)
        seen_ids, doubts = find_seen(opened, footage, model.card, model.tensors)
        seen |= seen_ids
        warnings += [f"{name}: {text}" for text in (*model.card.warnings, *scores.warnings, *doubts)]
    labelled = labelled_corpus(curves, corpus_target)
    labelled = labelled.where(~np.isnan(labelled[corpus_target]))
    unseen = labelled.where(np.array([video_id not in seen for video_id in labelled["video_id"]], bool))
    corpus = footage.grouped(unseen.where(~np.isnan(unseen["first"] + unseen["second"])))
    counts = {
        "whose footage a model learnt from": len(labelled.videos) - len(unseen.videos),
        "without a model's features": len(unseen.videos) - len(corpus.videos),
    }
    left_out = {why: count for why, count in counts.items() if count}
    if not len(corpus):
        reasons = " and ".join(f"{plural(count, 'video')} {why}" for why, count in left_out.items())
        raise UsageError(
            f"{store} has no labelled video to compare on, only {reasons}. "
            "Add and label videos that neither model learnt from"
        )
    metric, measured, paired = _measure(corpus)
    comparison = Comparison(
        verdict="",
        winner=_winner(names, paired["interval"]),
        target=corpus_target,
        metric=metric,
        gain=paired[f"{metric}_gain"],
        interval=paired["interval"],
        videos=measured[0]["videos"],
        clips=len(corpus),
        models=[
            {"name": name, "id": model.card.id} | figures
            for name, model, figures in zip(names, models, measured, strict=True)
        ],
        left_out=left_out,
        warnings=[*(["The store's labels are invented."] if corpus.invented else []), *warnings],
    )
    return replace(comparison, verdict=_verdict(comparison))


def _target(store: Store, models: Sequence[Model], given: str | None) -> Target:
    """Return the target that was given, or else the models' own. Where they have none, it is the store's."""
    stored = stored_targets(store)
    if not stored:
        raise UsageError(f"{store} has no labels to compare on; add some with `clipgist labels`")
    predicted = sorted(
        {target_for(store, model.card) for model in models if model.card.target != "highlight"}
    )
    if given:
        wanted = given
    elif len(predicted) == 1:
        wanted = predicted[0]
    elif set(predicted) <= set(REPLAY_TARGETS):
        wanted = default_target(store, replay_first=True)
    elif set(predicted) <= set(VIDEO_TARGETS):
        wanted = default_target(store, replay_first=False)
    else:
        raise UsageError(
            f"the models predict {' and '.join(predicted)}; name the labels to go by with --target. "
            f"{store} has {', '.join(stored)}"
        )
    return require_target(store, wanted)


def _measure(corpus: Corpus) -> tuple[str, list[Metrics], Metrics]:
    """Return the metric that decides, each model's figures, and the paired gain of the first."""
    scores = [corpus[column] for column in _COLUMNS]
    if is_rankable(corpus):
        return "kendall", [ranking(corpus, one) for one in scores], paired_ranking(corpus, *scores)
    (truth, first, second), groups = corpus.per_label(corpus[corpus.target], *scores)
    measured = []
    for predicted in (first, second):
        figures = metrics.regression(truth, predicted, groups, _SEED)
        spearman = (figures["spearman"], figures["intervals"]["spearman"])
        measured.append(metrics.with_intervals({"spearman": spearman}) | {"videos": len(corpus.videos)})
    return "spearman", measured, metrics.paired_spearman(truth, first, second, groups, _SEED)


def _winner(names: Sequence[str], interval: Sequence[float] | None) -> str | None:
    if metrics.is_above_zero(interval):
        return names[0]
    return names[1] if metrics.is_below_zero(interval) else None


def _verdict(comparison: Comparison) -> str:
    """Return a sentence that claims no more than the interval shows, with the winner first."""
    metric = comparison.metric
    first, second = comparison.models
    videos = f"{plural(comparison.videos, 'video')} that neither learnt from"
    if np.isnan(comparison.gain):
        return f"No verdict: on the {videos}, the labels or a model's scores do not vary."
    sign = 1
    if metrics.is_below_zero(comparison.interval):
        first, second = second, first
        sign = -1
    figures = f"{METRIC_NAMES[metric]} {first[metric]:.3f} against {second[metric]:.3f}"
    if not comparison.interval:
        return (
            f"Too few videos for a verdict, which takes {MIN_VIDEOS} separate ones: {figures}, on {videos}."
        )
    low, high = sorted(sign * end for end in comparison.interval)
    relation = "is better than" if comparison.winner else "is not shown to differ from"
    return (
        f"{first['name']} {relation} {second['name']} on {videos}: {figures}, "
        f"a difference of {sign * comparison.gain:.3f} (95% interval {low:.3f} to {high:.3f})."
    )
