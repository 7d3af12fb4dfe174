"""The attention model: a transformer over the stored grids of one frame from each segment of a clip."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.encoders import networks
from clipgist.encoders.weights import RESNET_CELLS, RESNET_CHANNELS, TEXT_WEIGHTS
from clipgist.evaluation.derived import DerivedVectors
from clipgist.messages import abbreviate_list
from clipgist.models.kinds.base import ClipColumns, EncodedClip, Scores
from clipgist.models.kinds.network import NetworkKind
from clipgist.models.scores import ScoreOptions
from clipgist.models.settings import ATTENTION_OPTIONS, TrainSettings
from clipgist.store.annotations import read_captions
from clipgist.store.grids import frame_counts, frames_table, grid_sampling, stored_grids
from clipgist.store.reader import Store
from clipgist.store.vectors import Vectors
from clipgist.video.sampling import Sampling, centres

if TYPE_CHECKING:
    from clipgist.models.fitted import TrainingData
    from clipgist.models.neural.dataset import Batch, NetworkInputs
    from clipgist.models.neural.network import Network

_PAPER = {
    "width": 768,
    "heads": 8,
    "feed_forward": 2048,
    "output": "sigmoid",
    "dropout": 0.1,
    "cls_block": "first",
    "learning_rate": 1e-5,
    "batch_size": 32,
    "epochs": 10,
    "patience": 10,
    "weight_decay": 0,
    "schedule": "constant",
}
_POOLED = "This model has one token a frame, so its attention says when it looked and not where."
_NO_CAPTION = "This model reads captions and was given none; its card has its figures `without_captions`."


class AttentionModel(NetworkKind):
    """Reads one table of grids and, if it was trained to, the video's captions."""

    kind: ClassVar = "attention"
    options: ClassVar = ATTENTION_OPTIONS
    paper_tables: ClassVar = {
        "tokens": ("patch", "pooled"),
        "time_embedding": ("learned", "fourier"),
        "space_embedding": ("none", "learned"),
        "sampling": ("random", "middle"),
        "captions": ("none", "input", "predict"),
    }

    @classmethod
    def default_settings(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return _PAPER if given.get("preset") == "paper" else {}

    @classmethod
    def choose_pathways(cls, vectors: DerivedVectors, settings: TrainSettings) -> list[str]:
        return [frames_table(vectors.store, settings.features, settings.segments)]

    @classmethod
    def training_inputs(cls, data: "TrainingData", settings: TrainSettings, cache: str) -> "NetworkInputs":
        from clipgist.models.neural.segments import SegmentInputs

        return SegmentInputs(data.store, data.corpus, settings, cache, data.display)

    def network_class(self) -> "type[Network]":
        from clipgist.models.neural.attention import AttentionNetwork

        return AttentionNetwork

    def check(self) -> None:
        super().check()
        if not self.samplings:
            raise ValueError("it does not say how its frames are made")

    @property
    def samplings(self) -> dict[str, Sampling]:
        """The middle frame of each segment, among those that a store holds."""
        table = self.card.pathways[0]
        stored = grid_sampling(self.feature_of(table))
        return {table: stored._replace(kept=self.architecture.segments)} if stored else {}

    def load(self) -> None:
        super().load()
        if self.card.reads_captions:
            networks.text_encoder(TEXT_WEIGHTS)

    def batch(self, frames: NDArray[Any], captions: Sequence[str]) -> "Batch":
        from clipgist.models.neural.captions import caption_vector
        from clipgist.models.neural.dataset import Batch

        vector = caption_vector(captions)[None] if self.card.reads_captions else None
        return Batch(frames.reshape(1, -1, RESNET_CELLS**2, RESNET_CHANNELS), vector)

    def score_video(self, clips: Sequence[EncodedClip], options: ScoreOptions) -> Scores:
        warnings = []
        if options.attention and self.architecture.tokens == "pooled":
            warnings.append(_POOLED)
        if self.card.reads_captions and not options.captions:
            warnings.append(_NO_CAPTION)
        return super().score_video(clips, options)._replace(warnings=warnings)

    def score_store(self, store: Store, clips: ClipColumns) -> Scores:
        """A model that reads captions gets the store's."""
        pathway = self.card.pathways[0]
        table = Vectors(store).require(pathway, self.feature_of(pathway))
        rows = {clip_id: row for row, clip_id in enumerate(clips["clip_id"])}
        captions = read_captions(store) if self.card.reads_captions else {}
        middles = centres(frame_counts(store)[table], self.architecture.segments)
        scores = np.full(len(rows), np.nan)
        for clip_id, grids in stored_grids(store, table, rows):
            row = rows[clip_id]
            scores[row] = self.score_frames(grids[middles], captions.get(clips["video_id"][row], ()))
        if self.card.reads_captions and (lacking := sorted(set(clips["video_id"]) - captions.keys())):
            warning = f"The model reads captions, and these videos have none: {abbreviate_list(lacking)}."
            return Scores(scores, None, [warning])
        return Scores(scores)
