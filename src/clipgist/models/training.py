"""`train`: a store in, a model folder out."""

import json
from typing import Any

import numpy as np

from clipgist import storage
from clipgist.errors import UsageError, plural
from clipgist.evaluation import folds
from clipgist.evaluation.corpus import Corpus, select_corpus
from clipgist.features.work import GIST
from clipgist.models import folder
from clipgist.models.card import INVENTED, Cutting, ModelCard, SeenVideo, Training
from clipgist.models.model import Model, load_model
from clipgist.models.solver import Ridge
from clipgist.models.validation import Pathways, Validation, predict_held_out, too_few
from clipgist.progress import Progress
from clipgist.settings.base import PathLike
from clipgist.settings.train import TrainSettings
from clipgist.store.reader import Store, open_store
from clipgist.store.vectors import Vectors
from clipgist.tables.writing import to_json

_MIN_CLIPS = 5


def train(
    store: PathLike | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Fit a model to a store's labelled clips. The settings are those of `clipgist train`."""
    chosen = TrainSettings.load(config, store=store, out=out, **settings)
    opened, location = open_store(chosen.store), storage.absolute(chosen.out)
    folder.check_free(location)
    with Progress(shown=progress) as display:
        display.stage("Reading the store")
        vectors = Vectors(opened)
        corpus, left_out = select_corpus(opened, chosen, display.note)
        names = vectors.resolve(chosen.features or vectors.main[:1] or [GIST])
        left_out |= vectors.lacking(names, corpus["clip_id"])
        corpus = corpus.where(vectors.have(names, corpus["clip_id"]))
        if len(corpus) < _MIN_CLIPS or not np.ptp(corpus[chosen.target]):
            raise UsageError(
                f"{chosen.store} has {plural(len(corpus), 'clip')} with labels and {', '.join(names)}; "
                f"training takes at least {_MIN_CLIPS}, whose labels are not all the same"
            )
        pathways = [vectors.matrix(name, corpus["clip_id"]) for name in names]
        display.stage(f"Fitting to {plural(len(corpus), 'clip')}")
        tensors, penalty, held_out = _fit_ridge(corpus, dict(zip(names, pathways, strict=True)), chosen)
    target = corpus[chosen.target]
    card = ModelCard(
        kind=chosen.kind,
        target=chosen.target,
        warnings=_warnings(corpus, chosen.target, held_out),
        clips=Cutting.model_validate(opened.card["clips"]),
        pathways=names,
        features={
            feature: made
            for feature, made in opened.card["features"].items()
            if feature in {n.split(":")[0] for n in names}
        },
        held_out=json.loads(to_json(held_out)),
        trained_on=Training(
            videos=len(corpus.videos),
            clips=len(corpus),
            invented_labels=corpus.invented,
            left_out=left_out,
            target_mean=target.mean(),
            target_std=target.std(),
            settings=chosen.model_dump(exclude={"store", "out", "blacklist"}) | {"penalty": penalty},
        ),
        seen=seen_videos(opened, corpus),
    )
    folder.save(location, card, tensors)
    return load_model(location)


def seen_videos(store: Store, corpus: Corpus) -> list[SeenVideo]:
    samples = {file.video_id: file.sample for file in store.inputs()}
    return [
        SeenVideo(video_id=v.video_id, name=v.heatmap.name, seconds=v.seconds, sample=samples.get(v.video_id))
        for v in corpus.videos
    ]


def _fit_ridge(
    corpus: Corpus, named: dict[str, Any], settings: TrainSettings
) -> tuple[folder.Tensors, float, dict[str, Any] | None]:
    pathways: Pathways = list(named.values())
    target, held_out = corpus[settings.target], None
    split = folds.by_video(corpus.groups, settings.seed) if corpus.groups.any() else folds.blocks(corpus, 3)
    ridge = Ridge(pathways, target, split)
    if not too_few(corpus, settings.target):
        predicted, _ = predict_held_out(ridge, len(split), settings.alpha)
        held_out = Validation(corpus, settings.target, settings.seed, split).verdict(predicted)
    penalty = settings.alpha or ridge.best_penalty()
    weights, bias = ridge.fit(np.ones(len(corpus), bool), [penalty], scaled=settings.alpha is None)
    if settings.target == "weighted":
        weights, bias = weights / target.std(), (bias - target.mean()) / target.std()
    parts = np.split(weights[:, 0], np.cumsum([pathway.shape[1] for pathway in pathways])[:-1])
    tensors: folder.Tensors = {"bias": bias}
    for (name, pathway), part in zip(named.items(), parts, strict=True):
        # The usual share stands in for a clip that has no sound or no keywords.
        tensors |= {f"weights.{name}": part, f"usual.{name}": pathway.mean(axis=0, dtype=float)[None] @ part}
    return tensors, penalty, held_out


def _warnings(corpus: Corpus, target: str, held_out: dict[str, Any] | None) -> list[str]:
    warnings = [INVENTED] if corpus.invented else []
    if held_out is None:
        warnings.append(f"This model is untested, and may not beat its baseline. {too_few(corpus, target)}")
    elif not held_out["signal"]:
        warnings.append(
            "This model did not beat its baseline: on held-out videos it was no better than guessing "
            f"the mean (R² {held_out['r2']:.2f})."
        )
    elif not held_out["beats_position"]:
        warnings.append(
            "This model did not beat its baseline: on held-out videos it was no better than position in the "
            f"video alone (R² {held_out['r2']:.2f} against {held_out['baselines']['position']['r2']:.2f})."
        )
    return warnings
