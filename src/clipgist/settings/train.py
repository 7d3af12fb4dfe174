"""The settings of `train`."""

from typing import Literal

from pydantic import Field

from clipgist.settings.base import Location, Preset
from clipgist.settings.corpus import CorpusSettings


class TrainSettings(CorpusSettings):
    out: Location = Field(description="The model's folder, or an s3:// or gs:// prefix.")
    kind: Literal["ridge"] = Field("ridge", description="The kind of model.")
    preset: Preset = None
