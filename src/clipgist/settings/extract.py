"""The settings of `extract`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from clipgist.settings.base import Location, Locations, Preset, Settings, flag, words
from clipgist.settings.keywords import KeywordSettings

# Every clip that is open at one moment holds full-size sums.
MAX_OVERLAP = 100
PAPER_WINDOWS = ("1", "3", "5", "7", "10", "20", "50", "100", "full")
PAPER_TRIM_SECONDS = 300
STALL_SECONDS = 60


def _windows(value: Any) -> list[str]:
    given = words(value)
    for word in given:
        if word != "full" and not (word.isdecimal() and int(word) > 0):
            raise ValueError(f"{word!r} is not a window; use frame counts or 'full', as in 1,10,full")
    counts = sorted({int(word) for word in given if word != "full"})
    return [*map(str, counts), *(["full"] if "full" in given else [])]


Feature = Literal["gist", "keywords", "keywords.average", "audio", "frames", "auto"]


class _PassSettings(Settings):
    sources: Locations = Field(
        min_length=1, description="Files, folders, globs, s3:// or gs:// prefixes, CSV or Parquet manifests."
    )
    out: Location = Field(description="The store to make or add to: a folder, or an s3:// or gs:// prefix.")
    preset: Preset = None
    features: Annotated[tuple[Feature, ...], BeforeValidator(words)] = Field(
        ("gist",),
        min_length=1,
        description="Any of gist, keywords, keywords.average, audio and frames. "
        "auto is gist, with keywords where there are GPUs.",
    )
    windows: Annotated[tuple[str, ...], BeforeValidator(_windows)] = Field(
        ("full",), min_length=1, description="Frames to average in each clip, as in 1,10,full."
    )
    clip_seconds: float = Field(10, ge=0.1, le=3600, description="The length of a clip.")
    stride_seconds: float = Field(5, ge=0.1, le=86400, description="The time between the starts of clips.")
    trim_seconds: float = Field(0, ge=0, le=86400, description="Leave out this much at each end of a video.")
    blacklist: Location | None = Field(
        None, description="A table of video_id, start_s, end_s. Clips that touch a span are left out."
    )
    save_images: bool = Field(False, description="Also write each average as a full-size PNG.")
    max_failures: int = Field(0, ge=0, description="Succeed with up to this many failed or partial files.")
    stall_seconds: float = Field(
        STALL_SECONDS,
        ge=1,
        le=86400,
        description="Give up on a file when its decoder makes no progress for this long.",
    )
    address: str | None = Field(
        None,
        description="The Ray cluster to join, or RAY_ADDRESS. 'local' is a private Ray, whatever the size.",
    )
    audio_model: Location = Field(
        "vggish", description="vggish, a file of its weights, or an audio encoder on Hugging Face."
    )
    frames_per_clip: int = Field(
        15, ge=1, le=128, description="How many grids `frames` stores for each clip."
    )


class ExtractSettings(KeywordSettings, _PassSettings):
    """What `extract` reads, computes and writes."""

    PAPER: ClassVar = {"windows": PAPER_WINDOWS, "trim_seconds": PAPER_TRIM_SECONDS, "free_text": True}

    def wants(self, feature: str) -> bool:
        return feature in self.features or (feature == "gist" and "auto" in self.features)

    @model_validator(mode="after")
    def _refuse_idle_settings(self) -> Self:
        """A setting for a feature that was not asked for would be passed over in silence."""
        owners = {"audio_model": ("audio",), "frames_per_clip": ("frames",)} | dict.fromkeys(
            KeywordSettings.model_fields.keys() - {"free_text"}, ("keywords", "keywords.average", "auto")
        )
        for name, features in owners.items():
            if name in self.model_fields_set and not set(features) & set(self.features):
                raise ValueError(f"{flag(name)} does nothing without {features[0]} in --features")
        return self

    @model_validator(mode="after")
    def _limit_overlap(self) -> Self:
        if self.clip_seconds > MAX_OVERLAP * self.stride_seconds:
            raise ValueError(f"--clip-seconds may be at most {MAX_OVERLAP} times --stride-seconds")
        return self
