"""`predict`: a model applied to the features that a store holds."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.evaluation.corpus import Corpus, Floats, labelled_corpus
from clipgist.evaluation.metrics import Figures, regression
from clipgist.evaluation.ranking import ranking
from clipgist.models.model import Model, load_model
from clipgist.models.training import seen_videos
from clipgist.settings.base import PathLike
from clipgist.store.card import card_differences
from clipgist.store.curves import Curves
from clipgist.store.reader import Store, open_store
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.store.vectors import Vectors, as_matrix
from clipgist.tables.writing import to_csv

_SAME_LENGTH = 2.0


@dataclass(frozen=True)
class Prediction:
    table: pa.Table
    """Each clip's `score`, and where it has a label, that and whether the model was `trained_on` it."""
    unscored: int
    """Clips that lack the model's features."""
    unseen: Figures | None
    """On labelled videos that the model did not learn from."""
    seen: Figures | None
    """On those that it did, which says nothing of how it does on others."""
    warnings: list[str]


def predict(store: PathLike, model: PathLike | Model, out: PathLike | None = None) -> Prediction:
    """Score every stored clip. `out` is a .parquet or .csv file."""
    opened, loaded = open_store(store), model if isinstance(model, Model) else load_model(model)
    if out is not None and not os.fspath(out).lower().endswith((".parquet", ".csv")):
        raise UsageError(f"--out {out} must end in .parquet or .csv")
    card, curves = loaded.card, Curves(opened)
    wanted = {"clips": {"clip_seconds": card.clips.clip_seconds}, "features": card.features}
    if differences := list(card_differences(opened.card, wanted)):
        raise UsageError(f"{store} does not suit the model: it was made with {'; '.join(differences)}")
    scores = _scores(opened, loaded, curves.clips["clip_id"].to_pylist())
    labels, scored = curves.targets[card.target], ~np.isnan(scores)
    if card.target == "weighted":
        labels = (labels - card.trained_on.target_mean) / card.trained_on.target_std
    curves.targets |= {"label": labels, "score": scores}
    corpus = labelled_corpus(curves)
    corpus = corpus.where(~np.isnan(corpus["label"] + corpus["score"]))
    known = _known_videos(opened, corpus, loaded)
    seen = np.array([video_id in known for video_id in corpus["video_id"]], bool)
    columns = {
        "score": pa.array(scores),
        "label": pa.array(labels, mask=np.isnan(labels)),
        "trained_on": pa.array([v in known for v in curves.clips["video_id"].to_pylist()], pa.bool_()),
    }
    table = pa.table({name: curves.clips[name] for name in CLIP_COLUMNS} | columns).filter(scored)
    if card.warnings:
        table = table.append_column("warnings", pa.repeat(" ".join(card.warnings), table.num_rows))
    if out is not None:
        _write(table, storage.absolute(os.fspath(out)))
    invented = ["The store's labels are invented."] if corpus.invented else []
    figures = _figures(corpus.where(~seen)), _figures(corpus.where(seen))
    return Prediction(table, int((~scored).sum()), *figures, card.warnings + invented)


def _scores(store: Store, model: Model, clip_ids: list[str]) -> Floats:
    """A part at a time, so that a store of any size fits in memory. NaN where a pathway is missing."""
    vectors, places = Vectors(store), {clip_id: place for place, clip_id in enumerate(clip_ids)}
    scores = np.full(len(places), model.tensors["bias"][0])
    for pathway in vectors.resolve(model.card.pathways):
        weights, shares = model.tensors[f"weights.{pathway}"], np.full(len(places) + 1, np.nan)
        for part in vectors.parts(pathway, ["clip_id", "features"]):
            if (size := (matrix := as_matrix(part["features"])).shape[1]) != len(weights):
                raise UsageError(f"{pathway} has {size} values in the store, and {len(weights)} in the model")
            shares[[places.get(key, -1) for key in part["clip_id"].to_pylist()]] = matrix @ weights
        scores += shares[:-1]
    return scores


def _known_videos(store: Store, corpus: Corpus, model: Model) -> set[str]:
    """The same file, or a video of the same id and length."""
    samples = {video.sample for video in model.card.seen if video.sample}
    lengths = {video.name: video.seconds for video in model.card.seen}
    return {file.video_id for file in store.inputs() if file.sample in samples} | {
        video.video_id
        for video in seen_videos(store, corpus)
        if abs(lengths.get(video.name, np.inf) - video.seconds) < _SAME_LENGTH
    }


def _figures(corpus: Corpus) -> dict[str, Any] | None:
    if not len(corpus):
        return None
    figures = regression(corpus["label"], corpus["score"], corpus.groups, seed=0)
    return figures | {"ranking": ranking(corpus, corpus["score"], seed=0)}


def _write(table: pa.Table, location: str) -> None:
    if location.lower().endswith(".csv"):
        storage.save(location, to_csv(table.to_pylist()))
    else:
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
        storage.save(location, sink.getvalue().to_pybytes())
