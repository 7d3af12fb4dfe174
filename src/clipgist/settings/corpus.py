"""Declares which videos and clips count, and what is predicted from what."""

from typing import ClassVar, Literal, get_args

from pydantic import Field

from clipgist.settings.base import Location, Preset, Settings, TableLocation, Words
from clipgist.settings.extract import PAPER_TRIM_SECONDS

ReplayTarget = Literal["heat", "weighted", "lift"]
VideoTarget = Literal["memorability", "score", "memorability_normalized", "memorability_long"]
"""These label a video as a whole, and each of its clips alike."""
Target = Literal[ReplayTarget, VideoTarget]
REPLAY_TARGETS = get_args(ReplayTarget)
VIDEO_TARGETS = get_args(VideoTarget)


class VideoRules(Settings):
    """Holds the rules by which a video is left out, for its length or its heatmap."""

    PAPER: ClassVar = {"min_minutes": 20, "min_heat_sum": 10}

    min_minutes: float = Field(0, ge=0, description="Leave out videos that are not longer than this.")
    min_heat_sum: float = Field(
        0, ge=0, description="Leave out videos whose curve's values add up to less than this."
    )

    def objection(self, seconds: float, heat_sum: float) -> str | None:
        """Return the reason why a video is left out, or None if it is kept."""
        if seconds <= 60 * self.min_minutes:
            return f"not longer than {self.min_minutes:g} minutes"
        if self.min_heat_sum and heat_sum < self.min_heat_sum:
            return f"heatmap adds up to less than {self.min_heat_sum:g}"
        return None


class ClipSelection(VideoRules):
    """Says which of a store's clips are used, with which label and features."""

    PAPER: ClassVar = VideoRules.PAPER | {
        "trim_seconds": PAPER_TRIM_SECONDS,
        "skip_flagged": True,
        "target": "weighted",
    }

    store: Location = Field(description="A store with labels: a folder, or an s3:// or gs:// prefix.")
    trim_seconds: float = Field(0, ge=0, description="Leave out clips this near to either end of a video.")
    skip_flagged: bool = Field(False, description="Leave out clips with a scene cut or a covered lens.")
    blacklist: TableLocation | None = Field(
        None, description="A table of time spans to leave out, with the columns video_id, start_s and end_s."
    )
    target: ReplayTarget = Field(
        "lift",
        description="What to predict. lift is the curve's rise over its video's trend. heat is the curve "
        "as given, and is the "
        "default for YouTube's replay heatmaps. weighted is log1p(heat * views), standardised.",
    )
    features: Words = Field(
        (),
        description="The inputs to use, with commas between them: a feature such as gist or embed, gist "
        "at one window such as gist:10, position, context, or imported vectors.",
    )


class DatasetSettings(ClipSelection):
    """Holds the settings of `load_dataset`."""

    target: Target | None = Field(  # type: ignore[assignment]
        None, description=f"One of {', '.join(get_args(Target))}. By default, what the store has."
    )
    preset: Preset = None


class CorpusSettings(ClipSelection):
    """Holds the settings that `study` and `train` share."""

    PAPER: ClassVar = ClipSelection.PAPER | {"alpha": 1}

    alpha: float | None = Field(
        None, gt=0, description="Use this ridge penalty, on unscaled features, and do not tune it."
    )
    seed: int = Field(0, ge=0, lt=1 << 32, description="The random seed for folds, splits and samples.")
