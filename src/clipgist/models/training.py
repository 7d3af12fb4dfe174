"""Trains a model on a store, and saves it in a folder."""

import json
from datetime import UTC, datetime
from typing import Any

import numpy as np

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.evaluation.corpus import Corpus, default_target
from clipgist.evaluation.derived import DerivedVectors
from clipgist.evaluation.splits import Split, apply_split, official_splits, split_videos
from clipgist.evaluation.usable import usable_clips
from clipgist.features.base import split_pathway
from clipgist.messages import plural
from clipgist.models import folder
from clipgist.models.card import Cutting, ModelCard, Training
from clipgist.models.fitted import Fitted, TrainingData, model_warnings
from clipgist.models.kinds.registry import MODEL_KINDS
from clipgist.models.model import Model, load_model
from clipgist.models.seen import footage_tensors, seen_videos
from clipgist.models.settings import TrainSettings
from clipgist.models.starting import with_builtin_scores
from clipgist.progress import Progress
from clipgist.settings.base import PathLike
from clipgist.settings.signatures import keywords_from
from clipgist.store.annotations import read_splits
from clipgist.store.reader import Store, open_store
from clipgist.tables.writing import to_json

_MIN_CLIPS = 5


@keywords_from(TrainSettings)
def train(
    store: PathLike | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Fit a model to a store's labelled clips, save it and return it.

    The other keywords are the options of `clipgist train`. Their defaults can differ by `kind` and `preset`.

    Args:
        store: A store with labels.
        out: The model's folder, or an s3:// or gs:// prefix.
        config: A TOML file of settings, which the other arguments override.
        progress: Whether to show progress on standard error.
    """
    chosen = TrainSettings.load(config, store=store, out=out, **settings)
    with Progress(shown=progress) as display:
        train_with(chosen, display)
    return load_model(chosen.out)


def train_with(settings: TrainSettings, display: Progress) -> ModelCard:
    """Train and save a model, and return its card."""
    store = open_store(settings.store)
    location = storage.absolute(settings.out)
    folder.check_free(location, force=settings.force)
    display.stage("Reading the store")
    settings = with_target(settings, store)
    kind = MODEL_KINDS[settings.kind]
    vectors = DerivedVectors(store, settings.features)
    names = kind.choose_pathways(vectors, settings)
    corpus, left_out, footage = usable_clips(vectors, names, settings, display)
    _check_learnable(corpus, names, settings)
    corpus = with_builtin_scores(corpus, vectors)
    grouped = footage.describe(corpus)
    official = official_splits(corpus, read_splits(store), settings.report_on, display.note)
    if official or not kind.cross_validates:
        corpus, unused = apply_split(
            corpus, split_videos(corpus, official, settings.seed, settings.report_on)
        )
        left_out |= unused
    data = TrainingData(store, vectors, corpus, Split.of(corpus), names, display)
    with folder.replacing(location, display.note, force=settings.force) as save:
        fitted = kind.fit(data, settings)
        card = _card(store, corpus, fitted, settings, left_out, grouped)
        needed = [name for name in card.stored_pathways if name in (*names, *vectors.main)]
        needed += vectors.stored_among(names)
        return save(card, fitted.tensors | footage_tensors(footage, card.seen, needed[:1]))


def with_target(settings: TrainSettings, store: Store) -> TrainSettings:
    """Return the settings with their target filled in, from what the store has and the kind prefers."""
    target = settings.target or default_target(store, replay_first=MODEL_KINDS[settings.kind].prefers_replay)
    return settings.model_copy(update={"target": target})


def _check_learnable(corpus: Corpus, pathways: list[str], settings: TrainSettings) -> None:
    """Raise UsageError if the clips are too few, or their labels do not differ."""
    clips = f"{plural(len(corpus), 'clip')} with {' and '.join(['labels', *pathways])}"
    if len(corpus) < _MIN_CLIPS:
        raise UsageError(f"{settings.store} has {clips}; training takes at least {_MIN_CLIPS}")
    if np.ptp(corpus[corpus.target]):
        return
    if corpus.target == "lift" and np.ptp(corpus["heat"]):
        raise UsageError(
            f"no moment of {settings.store} stands out: every curve follows its own trend, with no bump or "
            "dip, so the target, lift, is 0 throughout. To learn the curves as given, use --target heat"
        )
    raise UsageError(
        f"{settings.store} has {clips}, and the labels are all the same; there is nothing to learn"
    )


def _card(
    store: Store,
    corpus: Corpus,
    fitted: Fitted,
    settings: TrainSettings,
    left_out: dict[str, int],
    grouped: dict[str, Any],
) -> ModelCard:
    learnt = corpus.where(fitted.learnt)
    used = {split_pathway(name)[0] for name in fitted.pathways}
    return ModelCard(
        date=datetime.now(UTC).date().isoformat(),
        kind=settings.kind,
        target=corpus.target,
        warnings=model_warnings(corpus, fitted.held_out),
        clips=Cutting.model_validate(store.card["clips"]),
        pathways=fitted.pathways,
        features={table: feature for table, feature in store.card["features"].items() if table in used},
        network=fitted.network,
        derived=fitted.derived,
        held_out=json.loads(to_json(fitted.held_out)),
        trained_on=Training(
            videos=len(learnt.videos),
            clips=len(learnt),
            invented_labels=corpus.invented,
            left_out=left_out,
            grouped=grouped,
            curve_types=sorted({video.raw.curve_type for video in learnt.videos if video.raw.curve_type}),
            target_mean=learnt[corpus.target].mean(),
            target_std=learnt[corpus.target].std(),
            **json.loads(to_json(fitted.trained_on)),
        ),
        seen=seen_videos(store, learnt),
    )
