"""What the built-in models share: they score each frame's `embed` vector, and show predicted gaze."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats, Indices
from clipgist.encoders import networks
from clipgist.encoders.weights import Weights, packaged
from clipgist.errors import UsageError
from clipgist.evaluation.derived import timeline_of
from clipgist.evaluation.timeline import Timeline
from clipgist.features.base import Feature, Row, steps_of
from clipgist.features.registry import read_features
from clipgist.models.builtin.filler import is_filler
from clipgist.models.card import SeenVideo
from clipgist.models.kinds.base import ClipColumns, EncodedClip, ModelKind, Scores, columns_of
from clipgist.models.scores import Attention, Query, ScoreOptions
from clipgist.models.settings import TrainSettings
from clipgist.store.reader import Store
from clipgist.store.vectors import Matrix, Vectors
from clipgist.video.stills import Pixels

if TYPE_CHECKING:
    from clipgist.models.fitted import Fitted, TrainingData


def gaze_of(images: Pixels) -> NDArray[np.float32]:
    """Predict where people look in N x 224 x 224 x 3 RGB pictures, each a whole frame that was squashed.

    Returns:
        N x rows x columns shares of the gaze. Each picture's add up to 1.
    """
    network = networks.gaze_encoder()
    starts = range(0, len(images), network.batch_size)
    return np.concatenate([network.predict(images[at : at + network.batch_size])[1] for at in starts])


def unit(vectors: NDArray[np.floating]) -> Floats:
    """Scale each of N x D vectors to a length of 1."""
    vectors = np.asarray(vectors, float)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def seen_by(name: str) -> list[SeenVideo]:
    """Return the files to which some built-in weights were fitted."""
    samples = json.loads(packaged(f"{name}.seen.json").read_bytes())
    return [SeenVideo(video_id=file, name=file, seconds=0, sample=sample) for file, sample in samples.items()]


class Builtin(ModelKind):
    """Gives a clip the mean score of its frames. So it suits a store with clips and steps of any length."""

    attention_kind: ClassVar = "gaze"
    suits_any_clips: ClassVar = True

    @abstractmethod
    def score_frames(self, vectors: NDArray[np.floating], query: Query | None = None) -> Floats:
        """Return a score for each of N x D `embed` vectors."""

    def in_context(self, scores: Floats, timeline: Timeline) -> Floats:
        """Return the clips' scores, once each has been seen beside its neighbours."""
        return scores

    @classmethod
    def fit(cls, data: "TrainingData", settings: TrainSettings) -> "Fitted":
        raise UsageError("a built-in model is not trained from a store")

    @cached_property
    def features(self) -> Mapping[str, Feature]:
        return read_features({table: entry | {"gaze": True} for table, entry in self.card.features.items()})

    @property
    def wants_cells(self) -> bool:
        return True

    def reduce(self, pathway: str, rows: Sequence[Row], options: ScoreOptions) -> list[Row]:
        vectors = np.stack([row["features"] for row in rows])
        judged = zip(
            self.score_frames(vectors, options.query), is_filler(unit(vectors)).tolist(), strict=True
        )
        return [
            {name: value for name, value in row.items() if name != "features"}
            | {"score": score, "is_filler": filler}
            for row, (score, filler) in zip(rows, judged, strict=True)
        ]

    def find_filler(self, clips: Sequence[EncodedClip]) -> dict[float, bool]:
        return {row["time_s"]: row["is_filler"] for clip in clips for row in clip.rows[self.card.pathways[0]]}

    def attention_learnt_from(self) -> Sequence[SeenVideo]:
        return seen_by("gaze")

    def video_tensors(self) -> dict[str, NDArray[np.floating]]:
        return {}

    def score_video(self, clips: Sequence[EncodedClip], options: ScoreOptions) -> Scores:
        frames = [clip.rows[self.card.pathways[0]] for clip in clips]
        means = np.array([np.mean([row["score"] for row in rows]) for rows in frames])
        scores = self.in_context(means, _timeline(columns_of(clips)))
        return Scores(scores, list(map(_gaze, frames)) if options.attention else None)

    def score_store(self, store: Store, clips: ClipColumns) -> Scores:
        table = self.table_in(store)
        if table is None:
            raise UsageError(
                f"{store.location} has no embed of {self.encoder.model}, which the built-in models "
                f"read. Add it with `clipgist extract VIDEOS --out {store.location} --features embed`"
            )
        scores = self._clip_scores(Vectors(store), table, clips)
        return Scores(self.in_context(scores, _timeline(clips)))

    def table_in(self, store: Store) -> str | None:
        """Return the table of a store that it can read, at the step nearest to its own, if there is one."""
        [ours] = self.card.variants.values()
        wanted = steps_of(ours)
        assert wanted
        distances = {
            table: abs(steps.length - wanted.length)
            for table, feature in store.variants.items()
            if (feature.kind, feature.weights) == (ours.kind, ours.weights) and (steps := steps_of(feature))
        }
        return min(distances, key=distances.__getitem__, default=None)

    @property
    def encoder(self) -> Weights:
        """The image encoder whose vectors it reads."""
        [feature] = self.card.variants.values()
        assert feature.weights
        return feature.weights

    def _clip_scores(self, vectors: Vectors, table: str, clips: ClipColumns) -> Floats:
        clip_ids = clips["clip_id"].tolist()
        queries = clips.get("query", np.full(len(clip_ids), None))

        def score(frames: Matrix, places: Indices) -> Matrix:
            scores = np.empty((len(frames), 1), np.float32)
            for query in set(queries[places]):
                asked = queries[places] == query
                scores[asked, 0] = self.score_frames(frames[asked], query)
            return scores

        return vectors.mapped_by_place(table, clip_ids, score)[:, 0].astype(float)


def _timeline(clips: ClipColumns) -> Timeline:
    """Return the clips' times without their videos' lengths, since no built-in model goes by position."""
    return timeline_of(clips, dict.fromkeys(clips["video_id"], np.nan))


def _gaze(rows: Sequence[Row]) -> Attention:
    maps = np.stack([row["cells"] for row in rows]).astype(float)
    return Attention([row["time_s"] for row in rows], [1 / len(rows)] * len(rows), maps / len(rows))
