"""Gist: an image encoder's features of a clip's average image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.encoders import networks
from clipgist.encoders.weights import GIST_WEIGHTS, RESNET_CHANNELS, Weights
from clipgist.features.base import (
    DecodedClip,
    Encoder,
    Feature,
    FeatureRequest,
    Needs,
    Row,
    Similarity,
    vector_schema,
)
from clipgist.features.pictures import ImageNetwork, Picture, encode_pictures
from clipgist.video.averaging import SHOWN, WindowMean
from clipgist.video.shrink import CROPPED, RESIZED, resize

if TYPE_CHECKING:
    import pyarrow as pa

_RESNET_SIMILARITY = Similarity(same=0.004, close=0.033, alike=0.06)


@dataclass(frozen=True)
class Gist(Feature):
    """Squashes each average to `resize` pixels a side, and encodes the centre `crop` pixels of that.

    The default is the paper's ResNet-50, which has a fused fast path. Any other encoder sees the whole image.
    """

    kind: ClassVar = "gist"
    options: ClassVar = ("gist_model",)
    part_column: ClassVar = "window"
    is_windowed: ClassVar = True

    model: str = GIST_WEIGHTS.model
    revision: str | None = GIST_WEIGHTS.revision
    resize: int = RESIZED
    crop: int = CROPPED
    size: int = RESNET_CHANNELS

    def __post_init__(self) -> None:
        if not 0 < self.crop <= self.resize:
            raise ValueError("its crop must lie within its resized image")

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return cls.kind, "auto"

    @classmethod
    def from_request(cls, request: FeatureRequest) -> dict[str, Self]:
        model = request.settings.gist_model
        weights = request.pin(networks.hub_name(model)) if model else GIST_WEIGHTS
        if weights == GIST_WEIGHTS:
            return {cls.kind: cls()}
        for stored in request.stored:
            if isinstance(stored, cls) and stored.weights == weights:
                return {cls.kind: stored}
        side, size = networks.measure_image_encoder(weights)
        return {cls.kind: cls(*weights, side, side, size)}

    @property
    def weights(self) -> Weights:
        return Weights(self.model, self.revision)

    @property
    def _is_fused_resnet(self) -> bool:
        return self == Gist()

    @property
    def seen_share(self) -> float:
        return self.crop / self.resize

    @property
    def similarity(self) -> Similarity | None:
        return _RESNET_SIMILARITY if self._is_fused_resnet else None

    def needs(self, parts: Sequence[str]) -> Needs:
        if self._is_fused_resnet:
            return Needs(windows=tuple(parts))
        return Needs(windows=tuple(parts), average_side=SHOWN.side, cost=networks.IMAGE_ENCODER_COST)

    def prepare(self, decoded: DecodedClip) -> list[Picture]:
        """Return a picture for each distinct average. Windows that take every frame share one."""
        pictures: dict[int, Picture] = {}
        for window in decoded.parts:
            mean = decoded.averages[window]
            if id(mean) not in pictures:
                pictures[id(mean)] = Picture(self._view(mean), [], decoded.wants_cells)
            pictures[id(mean)].rows.append({"window": window, "frame_count": mean.frame_count})
        return list(pictures.values())

    def _view(self, mean: WindowMean) -> np.ndarray:
        image = mean.small
        if not self._is_fused_resnet:
            centre = slice((self.resize - self.crop) // 2, (self.resize + self.crop) // 2)
            image = resize(mean.shown(), (self.resize, self.resize))[centre, centre]
        # Half the bytes of float32. Eight bits would band smooth averages and shift their features.
        return image.astype(np.float16)

    def _network(self) -> ImageNetwork:
        return networks.resnet() if self._is_fused_resnet else networks.image_encoder(self.weights)

    def download(self) -> None:
        if self._is_fused_resnet:
            self.weights.fetch()
        else:
            self.weights.folder()

    def load(self) -> Encoder:
        return partial(encode_pictures, self._network())

    def encode_text(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if self._is_fused_resnet:
            return super().encode_text(texts)
        return networks.query_encoder(self.weights).encode(texts)

    def warm_up(self) -> None:
        self._network().encode(np.zeros((1, self.crop, self.crop, 3), np.float16), cells=False)

    def rows(self, value: list[Row]) -> list[Row]:
        return value

    def schema(self) -> "pa.Schema":
        return vector_schema(self.size, window="string", frame_count="int32")

    def paper_differences(self, name: str) -> Iterator[tuple[str, str, str]]:
        yield f"Model of {name}", GIST_WEIGHTS.model, self.model
