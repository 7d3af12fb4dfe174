"""Declares the settings of `highlights`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from clipgist.settings.base import Force, Location, Locations, Settings
from clipgist.settings.builtin import HIGHLIGHTS

_MIN_SECONDS = 3
_MAX_SECONDS = 10
_WIDEST = 4
# No video is longer than this.
_Seconds = Annotated[float, Field(ge=0.1, le=48 * 3600)]


def _ratio_of(aspect: str) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*[:x/]\s*(\d+(?:\.\d+)?)\s*", aspect)
    if not match or not float(match[2]) or not 1 / _WIDEST <= float(match[1]) / float(match[2]) <= _WIDEST:
        raise ValueError(f"give a width and a height from 1:4 to 4:1, such as 9:16 or 1:1, not {aspect!r}")
    return float(match[1]) / float(match[2])


def _checked_aspect(aspect: str) -> str:
    _ratio_of(aspect)
    return aspect


class ReelSettings(Settings):
    """Holds the settings that decide what is cut from a scored video."""

    seconds: _Seconds = Field(30, description="The greatest length of the reel.")
    min_seconds: _Seconds | None = Field(
        None,
        description=f"The least length of a segment. By default {_MIN_SECONDS}, or less in a short reel.",
    )
    max_seconds: _Seconds | None = Field(
        None, description=f"The greatest length of a segment. By default {_MAX_SECONDS}, or twice the least."
    )
    aspect: Annotated[str, AfterValidator(_checked_aspect)] | None = Field(
        None, description="Crop to this width and height, such as 9:16 or 1:1, by following predicted gaze."
    )

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        for option, limit in (("--seconds", self.seconds), ("--max-seconds", self.max_seconds)):
            if self.min_seconds and limit and self.min_seconds > limit:
                raise ValueError(f"--min-seconds {self.min_seconds:g} is more than {option} {limit:g}")
        return self

    @property
    def segment_seconds(self) -> tuple[float, float]:
        """The least and the greatest length of a segment, with the defaults filled in."""
        most = min(self.max_seconds or max(_MAX_SECONDS, 2 * (self.min_seconds or 0)), self.seconds)
        return self.min_seconds or min(_MIN_SECONDS, most / 2), most

    @property
    def aspect_ratio(self) -> float | None:
        """The width of the crop as a multiple of its height, or None for the whole picture."""
        return _ratio_of(self.aspect) if self.aspect else None


class HighlightSettings(ReelSettings):
    """Holds the settings of `clipgist highlights`: the videos, how they are scored, and where files go."""

    sources: Locations = Field(
        min_length=1, description="Videos: files, folders, globs, s3:// or gs:// prefixes, and manifests."
    )
    out: Location = Field(description="The folder that gets a folder of files for each video.")
    model: Location = Field(
        HIGHLIGHTS, description="A built-in model, or a folder that `clipgist train` wrote."
    )
    query: str | None = Field(None, description="What to look for, in words, with builtin:highlights.")
    force: Force = False
