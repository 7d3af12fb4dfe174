"""Embed: an image encoder's features of sharp frames, taken at a steady step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.encoders import networks
from clipgist.encoders.weights import EMBED_WEIGHTS, Weights
from clipgist.errors import UsageError
from clipgist.features.base import (
    NOT_STORED,
    DecodedClip,
    Encoder,
    Feature,
    FeatureRequest,
    Needs,
    Row,
    vector_schema,
)
from clipgist.features.pictures import Picture, encode_pictures
from clipgist.video.sampling import Steps
from clipgist.video.spans import microseconds
from clipgist.video.stills import Shape

if TYPE_CHECKING:
    import pyarrow as pa

_SECONDS = 2


@dataclass(frozen=True)
class Embed(Feature):
    """Takes a frame every `seconds`, squashes all of it to `image_size` pixels a side, and encodes it."""

    kind: ClassVar = "embed"
    options: ClassVar = ("embed_model", "embed_seconds")

    model: str = EMBED_WEIGHTS.model
    revision: str | None = EMBED_WEIGHTS.revision
    image_size: int = 224
    size: int = 768
    seconds: float = _SECONDS
    gaze: bool = field(default=False, metadata=NOT_STORED)
    """Whether its `cells` are predicted gaze, as for the built-in models. Only the default encoder has it."""

    def __post_init__(self) -> None:
        if not (self.seconds >= 0.01 and self.image_size > 0):
            raise ValueError("its step and its image size must be positive")

    @classmethod
    def from_request(cls, request: FeatureRequest) -> dict[str, Self]:
        settings = request.settings
        seconds = settings.embed_seconds or min(_SECONDS, settings.clip_seconds)
        if seconds > settings.clip_seconds:
            raise UsageError(
                f"--embed-seconds {seconds:g} would leave some clips without a frame; "
                f"it may be at most --clip-seconds, which is {settings.clip_seconds:g}"
            )
        weights = request.pin(networks.hub_name(settings.embed_model or EMBED_WEIGHTS.model))
        # An encoder that is known needs no loading here.
        for known in (*request.stored, cls()):
            if isinstance(known, cls) and known.weights == weights:
                return {cls.kind: replace(known, seconds=seconds)}
        return {cls.kind: cls(*weights, *networks.measure_image_encoder(weights), seconds)}

    @property
    def weights(self) -> Weights:
        return Weights(self.model, self.revision)

    def needs(self, parts: Sequence[str]) -> Needs:
        steps = Steps(microseconds(self.seconds), Shape(self.image_size, square=True))
        return Needs(sampling=steps, cost=networks.IMAGE_ENCODER_COST)

    def prepare(self, decoded: DecodedClip) -> list[Picture]:
        """Return a picture for each frame. One that stays on screen for several steps is encoded once."""
        pictures: dict[int, Picture] = {}
        for _, image in decoded.frames:
            pictures.setdefault(id(image), Picture(image, [], decoded.wants_cells)).rows.append({})
        return list(pictures.values())

    def download(self) -> None:
        self.weights.folder()

    def load(self) -> Encoder:
        network = networks.gaze_encoder() if self.gaze else networks.image_encoder(self.weights)
        return partial(encode_pictures, network)

    def encode_text(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return networks.query_encoder(self.weights).encode(texts)

    def warm_up(self) -> None:
        black = np.zeros((1, self.image_size, self.image_size, 3), np.uint8)
        networks.image_encoder(self.weights).encode(black, cells=False)

    def rows(self, value: list[Row]) -> list[Row]:
        return value

    def schema(self) -> "pa.Schema":
        return vector_schema(self.size)
