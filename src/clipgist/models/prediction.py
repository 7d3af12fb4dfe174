"""Applies a model to the features that a store holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.evaluation.corpus import Corpus, default_target, labelled_corpus, require_target
from clipgist.evaluation.folds import all_held_out
from clipgist.evaluation.footage import Footage
from clipgist.evaluation.metrics import Metrics
from clipgist.models.card import ModelCard
from clipgist.models.evaluator import Evaluator
from clipgist.models.kinds.base import Scores
from clipgist.models.model import Model, load_model
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.models.seen import find_seen
from clipgist.results import short_repr
from clipgist.settings.base import PathLike
from clipgist.settings.builtin import HIGHLIGHTS
from clipgist.settings.corpus import REPLAY_TARGETS, Target
from clipgist.store.card import clip_differences
from clipgist.store.curves import Curves, curve_titles, curve_types
from clipgist.store.output_kinds import PREDICTIONS, VIDEO_PREDICTIONS
from clipgist.store.outputs import OutputFile, claim_file
from clipgist.store.part_files import rows_of
from clipgist.store.reader import Store, open_store
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.tables.writing import to_csv
from clipgist.video.flags import Flags

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOMENT = pa.struct(dict.fromkeys(("start_s", "end_s", "score"), pa.float64()))
_VIDEOS = pa.schema(
    {
        "video_id": pa.string(),
        "score": pa.float64(),
        "clips": pa.int64(),
        "trained_on": pa.bool_(),
        "top_moments": pa.list_(_MOMENT),
    }
)


@dataclass(frozen=True)
class Prediction:
    """Holds the scores of a store's clips, and how well they agree with its labels."""

    table: pa.Table
    """Each clip's `score`, `label` and flags, and whether the model was `trained_on` its video's footage."""
    videos: pa.Table
    """Each video's `score`, its count of `clips`, `trained_on`, and its `top_moments`, best first."""
    model_id: str
    """The `id` in the model's card."""
    target: str
    """The target that `label` holds. If it is not the model's own, the metrics have no R² or MSE."""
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
    target: str | None = None,
    videos: PathLike | None = None,
    force: bool = False,
) -> Prediction:
    """Score every clip of a store from its stored features, and measure the scores against any labels.

    Args:
        store: A store that has the model's features.
        model: A model, the folder that `train` wrote, or the name of a built-in one.
        out: A .parquet or .csv file for the scores.
        query: What to look for, with `builtin:highlights`. By default, each video's title if it has one.
        target: The labels to measure against. By default, those that suit the model.
        videos: A .parquet or .csv file for a row for each video, with its score and top moments.
        force: Whether these may replace a file that is not an earlier prediction.
    """
    opened = open_store(store)
    loaded = load_model(model)
    file = None if out is None else claim_file(out, PREDICTIONS, force=force)
    videos_file = None
    if videos is not None:
        videos_file = claim_file(videos, VIDEO_PREDICTIONS, option="--videos", force=force)
    if file and videos_file and file.location == videos_file.location:
        raise UsageError(f"--out and --videos both name {file.location}; give each its own file")
    card = loaded.card
    measured = require_target(opened, target) if target else target_for(opened, card)
    curves = Curves(opened)
    result = score_clips(opened, curves, loaded, query)
    scores = np.asarray(result.values, float)
    scored = ~np.isnan(scores)
    labels = curves.targets[measured]
    if measured == card.target == "weighted":
        labels = (labels - card.trained_on.target_mean) / card.trained_on.target_std
    curves.targets |= {"label": labels, "predicted": scores}
    corpus = labelled_corpus(curves, measured)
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
    by_video = pa.Table.from_pylist(list(_video_rows(table, card)), _VIDEOS)
    video_scores = np.repeat(by_video["score"].to_numpy(), by_video["clips"].to_numpy())
    table = _with_model(table.append_column("video_score", pa.array(video_scores)), card)
    by_video = _with_model(by_video, card)
    if file:
        _write(table, file)
    if videos_file:
        _write(_with_moments_as_text(by_video) if videos_file.format == "csv" else by_video, videos_file)
    invented = ["The store's labels are invented."] if corpus.invented else []
    warnings = [*card.warnings, *result.warnings, *invented, *(doubts if (~seen).any() else [])]
    return Prediction(
        table=table,
        videos=by_video,
        model_id=card.id,
        target=measured,
        unscored=int((~scored).sum()),
        unseen=_metrics(corpus.where(~seen), card),
        seen=_metrics(corpus.where(seen), card),
        warnings=warnings,
        grouped=footage.describe(corpus),
    )


def target_for(store: Store, card: ModelCard) -> Target:
    """Return the labels of a store that a model is measured against, which are usually of its own target."""
    if card.target == "highlight":
        return default_target(store, replay_first=True)
    # Raw retention is mostly decay, which only a model that learnt from such curves can be asked to follow.
    if card.target in REPLAY_TARGETS and "retention" not in card.trained_on.curve_types:
        return "lift" if "retention" in curve_types(store) else card.target
    return card.target


def _queries(store: Store, model: Model, query: str | None, video_ids: NDArray[Any]) -> NDArray[Any]:
    """Return what to look for in each clip: the query, or without one the title of its video."""
    if query is not None:
        return np.full(len(video_ids), model.options(query=query).query, object)
    titles = curve_titles(store)
    queries = {
        file.video_id: model.title_query(storage.absolute(file.source), titles.get(file.video_id))
        for file in store.inputs()
    }
    return np.array([queries.get(video_id) for video_id in video_ids], object)


def score_clips(store: Store, curves: Curves, model: Model, query: str | None = None) -> Scores:
    """Score all the clips of `curves`. Raise UsageError if the store does not suit the model."""
    differences = clip_differences(store.card, {"clip_seconds": model.card.clips.clip_seconds})
    if differences and not model.scorer.suits_any_clips:
        raise UsageError(f"{store} does not suit the model: it was made with {'; '.join(differences)}")
    clips = {name: curves.clips[name].to_numpy() for name in CLIP_COLUMNS}
    if query or model.scorer.reads_query:
        clips["query"] = _queries(store, model, query, clips["video_id"])
    return model.scorer.score_store(store, clips)


def _video_rows(table: pa.Table, card: ModelCard) -> Iterator[dict[str, Any]]:
    """Yield each video's score and top moments, by the rules that scoring its file follows."""
    for video_id, group in groupby(rows_of(table), itemgetter("video_id")):
        rows = list(group)
        clips = [
            ClipScore(
                row["start_s"],
                row["end_s"],
                row["score"],
                flags=Flags._make(bool(row[name]) for name in Flags._fields),
            )
            for row in rows
        ]
        video = VideoScore(
            video=video_id,
            model=card.id,
            target=card.target,
            warnings=[],
            duration_s=clips[-1].end_s,
            clips=clips,
            usual_score=card.usual_score,
            kind=card.kind,
            label_std=card.label_std,
        )
        yield {
            "video_id": video_id,
            "score": video.score,
            "clips": len(clips),
            "trained_on": rows[0]["trained_on"],
            "top_moments": [clip.as_dict() for clip in video.top_moments()],
        }


def _with_model(table: pa.Table, card: ModelCard) -> pa.Table:
    """Add the model's warnings and id to every row, so that they stay with any part of the table."""
    if card.warnings:
        table = table.append_column("warnings", pa.repeat(" ".join(card.warnings), table.num_rows))
    return table.append_column("model_id", pa.repeat(card.id, table.num_rows))


def _with_moments_as_text(videos: pa.Table) -> pa.Table:
    texts = [
        "; ".join(f"{moment['start_s']:.10g} to {moment['end_s']:.10g}" for moment in moments)
        for moments in videos["top_moments"].to_pylist()
    ]
    place = videos.column_names.index("top_moments")
    return videos.set_column(place, "top_moments", pa.array(texts, pa.string()))


def _metrics(corpus: Corpus, card: ModelCard) -> dict[str, Any] | None:
    if not len(corpus):
        return None
    evaluator = Evaluator(
        corpus,
        corpus.target,
        0,
        folds=all_held_out(len(corpus)),
        labels=corpus["label"],
        preset=card.trained_on.settings.get("preset"),
        order_only=corpus.target != card.target,
    )
    return evaluator.evaluate(corpus["predicted"])


def _write(table: pa.Table, file: OutputFile) -> None:
    if file.format == "csv":
        file.write(to_csv(table.to_pylist()) if table.num_rows else b"")
    else:
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
        file.write(sink.getvalue().to_pybytes())
