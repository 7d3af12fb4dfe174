"""The settings of `train`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from clipgist.errors import UsageError
from clipgist.models.kinds.registry import MODEL_KINDS
from clipgist.settings.base import REPEATED, Force, Location, Preset, Settings, flag, one_or_many
from clipgist.settings.corpus import CorpusSettings, Target

Selection = Literal["multi", "double", "single", "random", "even"]
TUBELET = (3, 16, 16)
MOMENT_THRESHOLD = 0.85
_SNIPPETS = 5
_MAX_SNIPPETS = 64
# The keys under which model cards of format 1 store these settings.
_CARD_KEYS = {"snippets": "windows", "moment_threshold": "alpha"}


class _Layers(Settings):
    width: int = Field(128, ge=4, le=4096, description="The size of a token.")
    heads: int = Field(4, ge=1, le=256, description="Attention heads in a block. For vivit, 8.")
    blocks: int = Field(2, ge=1, le=128, description="Transformer blocks. For vivit, 4.")
    feed_forward: int | None = Field(
        None, ge=1, le=32768, description="The size of a block's hidden layer. By default, twice the width."
    )
    dropout: float = Field(0, ge=0, lt=1, description="The share of values that training drops.")
    output: Literal["linear", "sigmoid"] = Field("linear", description="sigmoid needs labels from 0 to 1.")


class _AttentionLayers(Settings):
    segments: int = Field(5, ge=1, le=128, description="attention: a clip gives a frame from each of these.")
    tokens: Literal["patch", "pooled"] = Field("patch", description="attention: 49 a frame, or one pooled.")
    time_embedding: Literal["learned", "fourier"] = Field("learned", description="attention: or fourier.")
    space_embedding: Literal["none", "learned"] = Field("none", description="attention: or learned.")
    cls_block: Literal["last", "first"] = Field(
        "last", description="attention: where CLS joins. If first, a score can bypass the attention map."
    )
    captions: Literal["none", "input", "predict"] = Field(
        "none", description="attention: input reads captions, and predict learns them as a second task."
    )


class _VivitLayers(Settings):
    size: int = Field(
        112, ge=16, le=448, multiple_of=16, description="vivit: the side of a frame, in pixels."
    )


class Architecture(_VivitLayers, _AttentionLayers, _Layers):
    """All that it takes to build a network again. It is part of a model's card."""

    windows: int = Field(_SNIPPETS, ge=1, le=_MAX_SNIPPETS)
    """The value of `--snippets`, under the key that model cards store it by."""
    tubelet: tuple[int, int, int] = TUBELET
    activation: str = "gelu"
    norm_epsilon: float = 1e-6

    @property
    def hidden(self) -> int:
        """The size of a block's hidden layer."""
        return self.feed_forward or 2 * self.width


class _Learning(Settings):
    epochs: int | None = Field(
        None, ge=1, le=100_000, description="At most this many. By default 20, or more on few videos."
    )
    patience: int | None = Field(
        None,
        ge=1,
        description="Stop after this many epochs without a gain. By default 5, or more on few videos.",
    )
    best_by: Literal["mse", "spearman"] = Field(
        "mse", description="The validation figure that picks the best epoch. For vivit, spearman."
    )
    batch_size: int = Field(16, ge=1, le=4096, description="Examples in a step.")
    learning_rate: float = Field(3e-4, gt=0, le=1, description="AdamW's, at its peak.")
    weight_decay: float = Field(0.05, ge=0, le=1, description="AdamW's.")
    schedule: Literal["cosine", "constant"] = Field(
        "cosine", description="cosine warms up, clips gradients and decays; constant does none of those."
    )
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto", description="Of training. auto is mixed on a GPU, and float32 on a CPU."
    )
    cache: Location | None = Field(
        None, description="A local folder that keeps the network's inputs for later runs."
    )


class _AttentionLearning(Settings):
    sampling: Literal["random", "middle"] = Field(
        "random", description="attention: which frame of a segment is learnt from, random or middle."
    )


class _VivitLearning(Settings):
    selection: Selection = Field(
        "multi", description="vivit: the snippets to learn from: multi, double, single, random or even."
    )
    moment_threshold: float = Field(
        MOMENT_THRESHOLD,
        gt=0,
        lt=1,
        description="vivit: multi takes the moments above this share of the best.",
    )
    snippets: int = Field(
        _SNIPPETS,
        ge=1,
        le=_MAX_SNIPPETS,
        description="vivit: evenly spaced 15-frame snippets that score a clip.",
    )
    shift: float = Field(
        0.125,
        ge=0,
        le=0.5,
        description="vivit: move each snippet at random, by up to this share of its side.",
    )
    pretrained: Location | None = Field(
        None, description="vivit: start from this ViViT, on Hugging Face or in a folder."
    )


def _names(*parts: type[Settings]) -> frozenset[str]:
    return frozenset(name for part in parts for name in part.model_fields)


ATTENTION_OPTIONS = _names(_Layers, _Learning, _AttentionLayers, _AttentionLearning) | {"features"}
VIVIT_OPTIONS = _names(_Layers, _Learning, _VivitLayers, _VivitLearning)
_KIND_OPTIONS = ATTENTION_OPTIONS | VIVIT_OPTIONS | {"alpha", "model_option"}
_SHAPE = {"width", "heads", "blocks", "feed_forward"}


def _model_options(value: Any) -> Any:
    if not isinstance(pairs := one_or_many(value), list):
        return value
    if bad := [pair for pair in pairs if "=" not in str(pair)]:
        raise ValueError(f"{bad[0]!r} is not of the form NAME=VALUE")
    return pairs


class _Model(CorpusSettings):
    out: Location = Field(description="The model's folder, or an s3:// or gs:// prefix.")
    force: Force = False
    kind: str = Field("ridge", description="ridge, attention, vivit, or a kind from another package.")
    preset: Preset = None
    target: Target | None = Field(  # type: ignore[assignment]
        None,
        description="lift, heat, weighted, memorability, memorability_normalized, memorability_long "
        "or score. By default, what the store has.",
    )
    alpha: float | None = Field(
        None,
        gt=0,
        description="ridge: a fixed penalty on unscaled features, in place of the tuned one.",
    )
    model_option: Annotated[tuple[str, ...], BeforeValidator(_model_options), REPEATED] = Field(
        (), description="A setting of another package's kind of model, as NAME=VALUE."
    )
    report_on: Literal["test", "val"] | None = Field(
        None, description="The official split to measure on. By default test, if it has labels, or else val."
    )


class TrainSettings(
    _VivitLearning, _AttentionLearning, _Learning, _VivitLayers, _AttentionLayers, _Layers, _Model
):
    """Says what `train` reads, fits and writes. Each kind of model reads only some of these."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        try:
            kind = MODEL_KINDS[str(values.get("kind", cls.model_fields["kind"].default))]
        except UsageError as error:
            raise ValueError(f"--kind: {error}") from error
        if idle := sorted(values.keys() & (_KIND_OPTIONS - kind.options)):
            owners = [other.kind for other in MODEL_KINDS.built_in() if idle[0] in other.options]
            use = f"--kind {' or '.join(owners)}" if owners else "other packages' kinds"
            raise ValueError(f"{flag(idle[0])} does nothing for a {kind.kind} model; it is for {use}")
        if values.get("pretrained") and (fixed := sorted(values.keys() & _SHAPE)):
            raise ValueError(f"{flag(fixed[0])} cannot be set with --pretrained, whose weights decide it")
        return kind.default_settings(values) | values

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"--width {self.width} must be a multiple of --heads {self.heads}")
        if self.tokens == "pooled" and self.space_embedding != "none":
            raise ValueError("--space-embedding does nothing with --tokens pooled")
        if self.cache and "://" in self.cache:
            raise ValueError(f"--cache {self.cache} must be a local folder")
        return self

    @property
    def architecture(self) -> Architecture:
        """The settings that decide the network's shape."""
        return Architecture(windows=self.snippets, **self.model_dump(include=set(Architecture.model_fields)))

    @property
    def model_options(self) -> dict[str, str]:
        """The values of `--model-option`, by name."""
        return dict(pair.split("=", 1) for pair in self.model_option)

    def recorded(self) -> dict[str, Any]:
        """Return the settings that a model's card records: those of its kind, without any location."""
        idle = set(_KIND_OPTIONS - MODEL_KINDS[self.kind].options) | (_SHAPE if self.pretrained else set())
        values = self.model_dump(mode="json", exclude=idle | {"store", "out", "blacklist", "cache"})
        return {_CARD_KEYS.get(name, name): value for name, value in values.items()}
