"""What defines a feature besides gist. Rows can be compared only where all of this is equal."""

from dataclasses import dataclass, field, fields
from typing import Literal

from clipgist.encoders.weights import CELLS, GIST_SIZE, TEXT_SIZE, TEXT_WEIGHTS, Weights

KEYWORDS, AVERAGE, AUDIO, FRAMES = "keywords", "keywords.average", "audio", "frames"
VGGISH = Weights("vggish", "10086976")
"""The revision is the start of the file's SHA-256."""


@dataclass(frozen=True)
class _Pretrained:
    model: str
    revision: str | None

    @property
    def weights(self) -> Weights:
        return Weights(self.model, self.revision)


@dataclass(frozen=True)
class Keywords(_Pretrained):
    prompts: tuple[str, ...]
    source: Literal["frames", "average"]
    frames: int
    layout: Literal["video", "images"]
    decoding: Literal["json", "list", "free"]
    """Held to a schema by vLLM or a server, held to a list by our own decoder, or as the model likes."""
    max_tokens: int
    embedder: str = TEXT_WEIGHTS.model
    embedder_revision: str | None = TEXT_WEIGHTS.revision

    @property
    def size(self) -> int:
        return TEXT_SIZE

    @property
    def text_weights(self) -> Weights:
        return Weights(self.embedder, self.embedder_revision)


@dataclass(frozen=True)
class Audio(_Pretrained):
    size: int
    file: str | None = field(default=None, compare=False)
    """Where VGGish's weights were given."""

    @property
    def is_vggish(self) -> bool:
        return self.model == VGGISH.model


@dataclass(frozen=True)
class Frames(_Pretrained):
    frames: int

    @property
    def size(self) -> int:
        return CELLS * CELLS * GIST_SIZE


Variant = Keywords | Audio | Frames
KINDS: dict[str, type[Variant]] = {KEYWORDS: Keywords, AUDIO: Audio, FRAMES: Frames}


def kind_of(name: str) -> str:
    """A variant is named after its kind, as in `keywords`, `keywords.average` or `audio.2`."""
    return name.partition(".")[0]


def differences(one: Variant, other: Variant) -> str:
    pairs = ((f.name, getattr(one, f.name), getattr(other, f.name)) for f in fields(one) if f.compare)
    found = {name: f"{name} {ours}, not {theirs}" for name, ours, theirs in pairs if ours != theirs}
    return found.get("model") or "; ".join("other prompts" if n == "prompts" else found[n] for n in found)
