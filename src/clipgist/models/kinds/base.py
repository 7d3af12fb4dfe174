"""The `ModelKind` protocol, and the values that pass through it.

The class trains. An instance is one trained model, which scores.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.evaluation.derived import DerivedVectors, lengths_of
from clipgist.features.base import Feature, Row, split_pathway, steps_of
from clipgist.models.card import ModelCard, SeenVideo
from clipgist.models.folder import Tensors
from clipgist.models.scores import Attention, AttentionKind, ScoreOptions
from clipgist.models.settings import TrainSettings
from clipgist.store.reader import Store
from clipgist.store.vectors import Vectors
from clipgist.video.sampling import Sampling

if TYPE_CHECKING:
    from clipgist.models.fitted import Fitted, TrainingData

ClipColumns = Mapping[str, NDArray[Any]]
"""The columns that name a store's clips, such as `video_id` and `start_s`, in order of video and time."""


@dataclass(frozen=True)
class EncodedClip:
    """Holds what the encoders made of one clip, for each of a model's pathways."""

    start_s: float
    end_s: float
    vectors: Mapping[str, NDArray[np.float32] | None]
    """Its vector, or None where it had nothing to encode, such as no sound."""
    rows: Mapping[str, Sequence[Row]]
    """What `reduce` kept. When a store is scored, there are none."""
    closing: bool = False
    """Whether it is the extra clip that is aligned to the video's end, which a store does not hold."""
    video_length_s: float = 0


def columns_of(clips: Sequence[EncodedClip]) -> ClipColumns:
    """Return the times of one video's clips as a store gives them, with "" as the video's id."""
    columns = {
        name: np.array([getattr(clip, name) for clip in clips]) for name in ("start_s", "end_s", "closing")
    }
    return columns | {"video_id": np.full(len(clips), "")}


class Scores(NamedTuple):
    """Holds a score for each clip, in the units of the model's target."""

    values: Sequence[float] | Floats
    attention: Sequence[Attention] | None = None
    """Where the model looked in each clip. If it is asked for and not given, it is flat."""
    warnings: Sequence[str] = ()


class ModelKind(Protocol):
    """Describes one way of learning scores from features.

    A subclass must give `kind`, `fit` and `score_video`; the rest have defaults. Its module is imported
    whenever a model is opened, so it should import heavy libraries only inside the methods that use them.
    """

    kind: ClassVar[str]
    """Its name in `--kind` and in a model's card."""
    options: ClassVar[frozenset[str]] = frozenset({"features", "model_option"})
    """The settings of `train` that it reads, among those that not every kind does."""
    uses_torch: ClassVar[bool] = False
    """Whether its training should get a GPU, or else PyTorch's threads, on a cluster."""
    cross_validates: ClassVar[bool] = False
    """Whether `fit` can do without a split, where the labels come with no official one."""
    prefers_replay: ClassVar[bool] = True
    """Whether its default target is replay or memorability, in a store that has both."""
    attention_kind: ClassVar[AttentionKind] = "contribution"
    reads_query: ClassVar[bool] = False
    """Whether it takes a `Query`: `options.query`, or the column `query` of a store's clips."""
    suits_any_clips: ClassVar[bool] = False
    """Whether it can score a store whose clips are not as long as its own."""
    paper_tables: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """The values of each setting that its paper compares, for `clipgist grid`."""

    card: ModelCard
    tensors: Tensors

    def __init__(self, card: ModelCard, tensors: Tensors) -> None:
        self.card = card
        self.tensors = tensors

    @classmethod
    @abstractmethod
    def fit(cls, data: "TrainingData", settings: TrainSettings) -> "Fitted":
        """Learn from a store's labelled clips, and measure the result on those that are held out."""

    @abstractmethod
    def score_video(self, clips: Sequence[EncodedClip], options: ScoreOptions) -> Scores:
        """Score all the clips of one video, which come in order of time."""

    @classmethod
    def default_settings(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return its own defaults for the settings of `train`, which may depend on those that were given."""
        return {}

    @classmethod
    def choose_pathways(cls, vectors: DerivedVectors, settings: TrainSettings) -> list[str]:
        """Return the stored pathways that it will learn from. Clips that lack one are left out."""
        return Vectors.resolve(vectors, settings.features or vectors.main[:1])

    def check(self) -> None:
        """Raise ValueError, with the reason, if the card and the weights do not fit each other."""
        return

    @property
    def features(self) -> Mapping[str, Feature]:
        """The features that it needs of a video, by their tables."""
        return self.card.variants

    @property
    def samplings(self) -> Mapping[str, Sampling]:
        """The frames that it wants of a table, where those are fewer than its feature takes."""
        return {}

    @property
    def wants_cells(self) -> bool:
        """Whether, for attention, `reduce` needs the features of each cell of a picture."""
        return False

    @property
    def attends_by_frame(self) -> bool:
        """Whether its attention belongs on the video's frames, and not on each clip's average image."""
        return any(map(steps_of, self.features.values()))

    def attention_learnt_from(self) -> Sequence[SeenVideo]:
        """Return the videos to which its maps were fitted, which are usually those of its scores."""
        return self.card.seen

    def load(self) -> None:
        """Build now whatever its first `reduce` would wait for."""
        return

    def reduce(self, pathway: str, rows: Sequence[Row], options: ScoreOptions) -> Sequence[Row]:
        """Shrink one clip's rows to what `score_video` needs, so that a long video fits in memory.

        This runs beside the encoders, and so on their GPU. Rows with a `step` must keep it.
        """
        return rows

    def find_filler(self, clips: Sequence[EncodedClip]) -> Mapping[float, bool]:
        """Say whether frames are filler, such as titles, by their times in seconds. No reel takes filler."""
        return {}

    def video_tensors(self) -> Tensors:
        """Return the tensors that `score_video` reads. The service sends its decoders only these."""
        return self.tensors

    def score_store(self, store: Store, clips: ClipColumns) -> Scores:
        """Score a store's clips. One that lacks a pathway gets NaN, and so does a wholly blank video."""
        vectors = Vectors(store)
        stored = {name: vectors.require(name, self.feature_of(name)) for name in self.card.pathways}
        clip_ids = clips["clip_id"].tolist()
        usable = np.ones(len(clip_ids), bool)
        for name in stored.values():
            usable &= vectors.have([name], clip_ids) | vectors.blank(name, clip_ids)
        matrices = {name: vectors.mapped(stored[name], clip_ids, lambda values: values) for name in stored}
        lengths = lengths_of(store)

        def encoded(row: int) -> EncodedClip:
            found = {name: None if np.isnan(one[row, 0]) else one[row] for name, one in matrices.items()}
            length_s = lengths[clips["video_id"][row]]
            return EncodedClip(clips["start_s"][row], clips["end_s"][row], found, {}, video_length_s=length_s)

        scores = np.full(len(clip_ids), np.nan)
        warnings: list[str] = []
        rows = np.flatnonzero(usable)
        video_ids = clips["video_id"][rows]
        for video in np.split(rows, np.flatnonzero(video_ids[1:] != video_ids[:-1]) + 1) if len(rows) else ():
            video_clips = list(map(encoded, video))
            if all(vector is None for clip in video_clips for vector in clip.vectors.values()):
                continue
            scores[video], _, notes = self.score_video(video_clips, ScoreOptions())
            warnings += notes
        return Scores(scores, None, list(dict.fromkeys(warnings)))

    def feature_of(self, pathway: str) -> Feature | None:
        """Return the feature behind one of its pathways, or None for imported vectors."""
        return self.features.get(split_pathway(pathway)[0])
