"""Defines model.json, which says what a model is, what it learnt from, and how well it did."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from clipgist.features.base import Feature
from clipgist.features.registry import read_features
from clipgist.models.settings import Architecture
from clipgist.settings.corpus import Target

FORMAT_VERSION = 1
FOOTAGE_TENSORS = "footage."
"""Begins the names of the tensors that hold the signatures of the footage that a model learnt from."""
START = "builtin:start"
"""Names the built-in model that a trained one started from, among the inputs that have weights."""
START_TENSORS = "start."
"""Begins the names of the tensors that are copies of that model's."""
INVENTED = (
    "This model learnt from invented labels, so its scores say nothing about what people replay. "
    "Use the model builtin:highlights, or train one on real labels with `clipgist train`."
)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Cutting(_Part):
    """Says how a video is cut into clips."""

    clip_seconds: float = Field(ge=0.1, le=3600)
    stride_seconds: float = Field(ge=0.1, le=86400)


class SeenVideo(_Part):
    """Names a video that a model learnt from. Its signatures are among the weights."""

    video_id: str
    name: str
    seconds: float
    sample: str | None


class Training(_Part):
    """Says what a model learnt from, and with which settings."""

    videos: int
    clips: int
    invented_labels: bool
    left_out: dict[str, int]
    target_mean: float
    target_std: float
    """The mean and standard deviation are those of the target before any standardising."""
    settings: dict[str, Any]
    grouped: dict[str, Any] | None = None
    """How many videos shared footage, in how many groups. Older cards have none."""
    curve_types: list[str] = []
    """What its curves measured, such as `retention`. Older cards have none."""
    notes: list[str] = []
    choice: dict[str, Any] | None = None
    """If `train` chose the pathways: those `offered` and `chosen`, whether `validated`, and each fold's."""
    learning: dict[str, Any] | None = None
    """A network's count of examples, each epoch's metrics, and the epoch whose weights were kept."""


class About(_Part):
    """Says where a built-in model comes from, and what it may be used for."""

    summary: str
    data: str
    credit: str
    terms: str
    figures: list[str]
    limits: list[str]


class Start(_Part):
    """Names the built-in model that a trained one started from, and has a copy of among its weights."""

    model: str
    id: str
    pathway: str
    """The pathway whose frames it scores."""
    smoothing_seconds: float = Field(gt=0)


class Derived(_Part):
    """Says what a model works out for itself from a video's clips, at no cost in extraction."""

    pathways: list[Literal["position", "context"]]
    """Those of the card's pathways that no store holds."""
    start: Start | None
    trim_seconds: float = Field(ge=0)
    """How much its store left out at each end of a video. Clips there are no part of the others' context."""


class ModelCard(_Part):
    """Holds the contents of model.json."""

    format_version: int = FORMAT_VERSION
    id: str = ""
    """Names this very model in its results. It is a checksum of the weights and the rest of the card."""
    date: str | None = None
    """The day on which it was trained, in UTC. Older cards have none."""
    kind: str
    target: Target | Literal["highlight"]
    warnings: list[str]
    clips: Cutting
    pathways: list[str] = Field(min_length=1)
    features: dict[str, dict[str, Any]]
    network: Architecture | None = None
    derived: Derived | None = None
    held_out: dict[str, Any] | None
    """The metrics on held-out videos, or None where there were too few."""
    trained_on: Training
    seen: list[SeenVideo]
    about: dict[str, About] | None = None
    """For a built-in model, the cards of its `score` and of its `gaze`."""

    @field_validator("warnings")
    @classmethod
    def _update_advice(cls, warnings: list[str]) -> list[str]:
        """Replace the advice of older cards, which named a command that only a git checkout has."""
        opening = INVENTED.partition(". ")[0]
        return [INVENTED if warning.startswith(opening) else warning for warning in warnings]

    @field_validator("features")
    @classmethod
    def _check_variants(cls, features: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        read_features(features)
        return features

    @cached_property
    def variants(self) -> dict[str, Feature]:
        """The feature behind each table that it learnt from."""
        return read_features(self.features)

    @property
    def stored_pathways(self) -> list[str]:
        """The pathways that come from a feature or were imported."""
        return [name for name in self.pathways if not (self.derived and name in self.derived.pathways)]

    @property
    def reads_captions(self) -> bool:
        """Whether a video's captions are among its inputs."""
        return bool(self.network and self.network.captions == "input")

    @property
    def label_std(self) -> float:
        """The standard deviation of what it learnt from, in the units of its scores."""
        return 1 if self.target == "weighted" else self.trained_on.target_std

    @property
    def usual_score(self) -> float:
        """The mean of what it learnt from, in the units of its scores."""
        return 0 if self.target == "weighted" else self.trained_on.target_mean
