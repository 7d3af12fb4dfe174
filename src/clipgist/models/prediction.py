"""Applies a model to the features that a store holds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.evaluation.corpus import Corpus, default_target, labelled_corpus
from clipgist.evaluation.folds import all_held_out
from clipgist.evaluation.footage import Footage
from clipgist.evaluation.means import video_means
from clipgist.evaluation.metrics import Metrics
from clipgist.models.evaluator import Evaluator
from clipgist.models.model import Model, load_model
from clipgist.models.seen import find_seen
from clipgist.results import short_repr
from clipgist.settings.base import PathLike
from clipgist.settings.builtin import HIGHLIGHTS, MAX_QUERY_CHARACTERS
from clipgist.store.card import clip_differences
from clipgist.store.curves import Curves, read_heatmaps
from clipgist.store.output_kinds import PREDICTIONS
from clipgist.store.outputs import OutputFile, claim_file
from clipgist.store.reader import Store, open_store
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.tables.writing import to_csv
from clipgist.video.flags import Flags

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Prediction:
    """Holds the scores of a store's clips, and how well they agree with its labels."""

    table: pa.Table
    """Each clip's `score`, `label` and flags, and whether the model was `trained_on` its video's footage."""
    unscored: int
    """The number of clips that lack the model's features."""
    unseen: Metrics | None
    """The metrics on labelled videos that the model did not learn from."""
    seen: Metrics | None
    """The metrics on those that it did, which say nothing of how it does on others."""
    warnings: list[str]
    grouped: dict[str, Any]
    """How many of the labelled videos share footage, in how many groups."""

    def __repr__(self) -> str:
        unseen = {f"unseen_{name}": self.unseen[name] for name in ("r2", "spearman")} if self.unseen else {}
        return short_repr(
            self, clips=self.table.num_rows, unscored=self.unscored, **unseen, warnings=self.warnings
        )

    def to_pandas(self) -> "pd.DataFrame":
        """Return `table` as a DataFrame, with a row for each scored clip."""
        return self.table.to_pandas()

    def plot(self, video_id: str | None = None) -> "Figure":
        """Draw the scores against the labels, or their histogram if there are none, or one video's curve."""
        from clipgist.models.plots.predictions import prediction_figure

        return prediction_figure(self, None if video_id is None else str(video_id))


def predict(
    store: PathLike,
    model: PathLike | Model = HIGHLIGHTS,
    out: PathLike | None = None,
    *,
    query: str | None = None,
    force: bool = False,
) -> Prediction:
    """Score every clip of a store from its stored features, and measure the scores against any labels.

    Args:
        store: A store that has the model's features.
        model: A model, the folder that `train` wrote, or the name of a built-in one.
        out: A .parquet or .csv file for the scores.
        query: What to look for, with `builtin:highlights`. By default, each video's title if it has one.
        force: Whether `out` may replace a file that is not an earlier prediction.
    """
    opened = open_store(store)
    loaded = load_model(model)
    file = None if out is None else claim_file(out, PREDICTIONS, force=force)
    card = loaded.card
    curves = Curves(opened)
    differences = clip_differences(opened.card, {"clip_seconds": card.clips.clip_seconds})
    if differences and not loaded.scorer.suits_any_clips:
        raise UsageError(f"{store} does not suit the model: it was made with {'; '.join(differences)}")
    clips = {name: curves.clips[name].to_numpy() for name in CLIP_COLUMNS}
    if query or loaded.scorer.reads_query:
        clips["query"] = _queries(opened, loaded, query, clips["video_id"])
    result = loaded.scorer.score_store(opened, clips)
    scores = np.asarray(result.values, float)
    scored = ~np.isnan(scores)
    # The built-in highlights are measured against whichever labels the store has.
    target = default_target(opened, replay_first=True) if card.target == "highlight" else card.target
    labels = curves.targets[target]
    if card.target == "weighted":
        labels = (labels - card.trained_on.target_mean) / card.trained_on.target_std
    curves.targets |= {"label": labels, "predicted": scores}
    corpus = labelled_corpus(curves, target)
    corpus = corpus.where(~np.isnan(corpus["label"] + corpus["predicted"]))
    footage = Footage(opened)
    corpus = footage.grouped(corpus)
    seen_ids, doubts = find_seen(opened, footage, card, loaded.tensors)
    seen = np.array([video_id in seen_ids for video_id in corpus["video_id"]], bool)
    columns = {
        "score": pa.array(scores),
        "label": pa.array(labels, mask=np.isnan(labels)),
        "trained_on": pa.array(
            [video_id in seen_ids for video_id in curves.clips["video_id"].to_pylist()], pa.bool_()
        ),
        **{name: curves.clips[name] for name in Flags._fields},
    }
    table = pa.table({name: curves.clips[name] for name in CLIP_COLUMNS} | columns).filter(scored)
    videos = np.unique(table["video_id"].to_numpy(), return_inverse=True)[1]
    is_blank = table["dark"].fill_null(False).to_numpy() | table["covered"].fill_null(False).to_numpy()
    means = video_means(scores[scored], videos, is_blank)
    table = table.append_column("video_score", pa.array(means[videos]))
    if card.warnings:
        table = table.append_column("warnings", pa.repeat(" ".join(card.warnings), table.num_rows))
    if file:
        _write(table, file)
    invented = ["The store's labels are invented."] if corpus.invented else []
    warnings = [*card.warnings, *result.warnings, *invented, *(doubts if (~seen).any() else [])]
    return Prediction(
        table=table,
        unscored=int((~scored).sum()),
        unseen=_metrics(corpus.where(~seen)),
        seen=_metrics(corpus.where(seen)),
        warnings=warnings,
        grouped=footage.describe(corpus),
    )


def _queries(store: Store, model: Model, query: str | None, video_ids: NDArray[Any]) -> NDArray[Any]:
    """Return what to look for in each clip: the query, or without one the title of its video."""
    if query is not None:
        return np.full(len(video_ids), model.options(query=query).query, object)
    titles = {video_id: stored.heatmap.title or "" for video_id, stored in read_heatmaps(store).items()}
    for file in store.inputs():
        if not titles.get(file.video_id):
            titles[file.video_id] = model.default_query(storage.absolute(file.source))
    queries = {
        name: model.options(query=title[:MAX_QUERY_CHARACTERS]).query for name, title in titles.items()
    }
    return np.array([queries.get(video_id, "") for video_id in video_ids], object)


def _metrics(corpus: Corpus) -> dict[str, Any] | None:
    if not len(corpus):
        return None
    evaluator = Evaluator(corpus, corpus.target, 0, folds=all_held_out(len(corpus)), labels=corpus["label"])
    return evaluator.evaluate(corpus["predicted"])


def _write(table: pa.Table, file: OutputFile) -> None:
    if file.format == "csv":
        file.write(to_csv(table.to_pylist()) if table.num_rows else b"")
    else:
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
        file.write(sink.getvalue().to_pybytes())
