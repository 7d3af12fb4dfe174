"""Declares the settings of `study`."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field

from clipgist.settings.base import Force, Location, Preset, words
from clipgist.settings.corpus import CorpusSettings

Experiment = Literal["features", "windows", "checks", "per-video", "moments", "pictures"]


class StudySettings(CorpusSettings):
    """Holds the settings of `clipgist study`: its experiments, their sample sizes and its folder."""

    PAPER: ClassVar = CorpusSettings.PAPER | {"window_clips": 1000, "moment_videos": 0, "moment_clips": 0}

    out: Location = Field(description="The folder for report.html, results.json and the tables.")
    force: Force = False
    preset: Preset = None
    experiments: Annotated[tuple[Experiment, ...], BeforeValidator(words)] = Field(
        get_args(Experiment), description="The experiments to run besides the main result."
    )
    report_on: Literal["test", "val"] | None = Field(
        None, description="The official split to measure on. By default test, if it has labels, or else val."
    )
    window_clips: int = Field(
        0, ge=0, description="How many random clips the windows experiment uses. 0 takes all."
    )
    check_clips: int = Field(
        4000,
        ge=100,
        le=20000,
        description="How many random clips the checks experiment fits SVR and XGBoost to.",
    )
    moment_videos: int = Field(
        24, ge=0, description="How many random videos the moments experiment uses. 0 takes all."
    )
    moment_clips: int = Field(
        300,
        ge=0,
        description="How many evenly spaced clips of each video the moments experiment uses. 0 takes all.",
    )
