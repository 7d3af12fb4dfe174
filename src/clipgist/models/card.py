"""model.json: what a model is, what it learnt from, and how well it did."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from clipgist.encoders.variants import Variant
from clipgist.store.card import variants_in

FORMAT_VERSION = 1
INVENTED = (
    "This model learnt from invented labels, so its scores say nothing about what people replay. "
    "Train a real one from YouTube links with `make model LINKS=FILE`."
)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Cutting(_Part):
    clip_seconds: float = Field(ge=0.1, le=3600)
    stride_seconds: float = Field(ge=0.1, le=86400)


class SeenVideo(_Part):
    """Enough to know a video again in another store."""

    video_id: str
    name: str
    seconds: float
    sample: str | None


class Training(_Part):
    videos: int
    clips: int
    invented_labels: bool
    left_out: dict[str, int]
    target_mean: float
    target_std: float
    """Of the target before any standardising."""
    settings: dict[str, Any]


class ModelCard(_Part):
    format_version: int = FORMAT_VERSION
    kind: Literal["ridge"]
    target: Literal["heat", "weighted"]
    warnings: list[str]
    clips: Cutting
    pathways: list[str] = Field(min_length=1)
    features: dict[str, dict[str, Any]]
    held_out: dict[str, Any] | None
    """Figures on videos that were held out. None where there were too few."""
    trained_on: Training
    seen: list[SeenVideo]

    @field_validator("features")
    @classmethod
    def _check_variants(cls, features: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        variants_in(features)
        return features

    @cached_property
    def variants(self) -> dict[str, Variant]:
        """How its keywords, audio and frames are made."""
        return variants_in(self.features)

    @property
    def usual_score(self) -> float:
        return 0 if self.target == "weighted" else self.trained_on.target_mean
