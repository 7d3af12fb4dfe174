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
    width: int = Field(128, ge=4, le=4096, description="The size of each token's vector in a network.")
    heads: int = Field(
        4, ge=1, le=256, description="The number of attention heads in a block. For vivit the default is 8."
    )
    blocks: int = Field(
        2, ge=1, le=128, description="The number of transformer blocks. For vivit the default is 4."
    )
    feed_forward: int | None = Field(
        None, ge=1, le=32768, description="The size of a block's hidden layer. By default, twice the width."
    )
    dropout: float = Field(0, ge=0, lt=1, description="The dropout rate in training.")
    output: Literal["linear", "sigmoid"] = Field(
        "linear", description="The output's activation: linear, or sigmoid for labels from 0 to 1."
    )


class _AttentionLayers(Settings):
    segments: int = Field(
        5,
        ge=1,
        le=128,
        description="For --kind attention: divide a clip into this many parts, with a frame from each.",
    )
    tokens: Literal["patch", "pooled"] = Field(
        "patch",
        description="For --kind attention: patch makes a token of each of a frame's 49 cells, and pooled "
        "makes one token of the frame.",
    )
    time_embedding: Literal["learned", "fourier"] = Field(
        "learned", description="For --kind attention: how a token's time is encoded, learned or fourier."
    )
    space_embedding: Literal["none", "learned"] = Field(
        "none", description="For --kind attention: how a token's place is encoded, none or learned."
    )
    cls_block: Literal["last", "first"] = Field(
        "last",
        description="For --kind attention: the block at which the class token joins, last or first. With "
        "first, the map may not show all that affects the score.",
    )
    captions: Literal["none", "input", "predict"] = Field(
        "none",
        description="For --kind attention: input gives the model each video's captions, and predict makes "
        "it predict them as a second task.",
    )


class _VivitLayers(Settings):
    size: int = Field(
        112,
        ge=16,
        le=448,
        multiple_of=16,
        description="For --kind vivit: resize frames to this many pixels a side.",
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
        None,
        ge=1,
        le=100_000,
        description="The most epochs to train for. By default 20, or more on a small set.",
    )
    patience: int | None = Field(
        None,
        ge=1,
        description="Stop early after this many epochs without improvement on the validation set. By "
        "default 5, or more on a small set.",
    )
    best_by: Literal["mse", "spearman"] = Field(
        "mse",
        description="The validation metric that picks the best epoch, mse or spearman. For vivit the "
        "default is spearman.",
    )
    batch_size: int = Field(16, ge=1, le=4096, description="The number of examples in a batch.")
    learning_rate: float = Field(3e-4, gt=0, le=1, description="AdamW's peak learning rate.")
    weight_decay: float = Field(0.05, ge=0, le=1, description="AdamW's weight decay.")
    schedule: Literal["cosine", "constant"] = Field(
        "cosine",
        description="cosine warms the learning rate up, decays it and clips gradients. constant does none "
        "of those.",
    )
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto",
        description="The precision of training: float32, bfloat16, float16, or auto, which is mixed "
        "precision on a GPU and float32 on a CPU.",
    )
    cache: Location | None = Field(
        None, description="A local folder that keeps the network's inputs for later runs."
    )


class _AttentionLearning(Settings):
    sampling: Literal["random", "middle"] = Field(
        "random",
        description="For --kind attention: which frame of each segment to train on, random or middle.",
    )


class _VivitLearning(Settings):
    selection: Selection = Field(
        "multi",
        description="For --kind vivit: which 15-frame snippets to train on. multi takes all above "
        "--moment-threshold, single the best and double the best two. random and even are "
        "controls that ignore when viewers responded.",
    )
    moment_threshold: float = Field(
        MOMENT_THRESHOLD,
        gt=0,
        lt=1,
        description="For --kind vivit: --selection multi takes the moments whose count of responses "
        "exceeds this share of the video's highest.",
    )
    snippets: int = Field(
        _SNIPPETS,
        ge=1,
        le=_MAX_SNIPPETS,
        description="For --kind vivit: score a clip as the mean of this many evenly spaced snippets.",
    )
    shift: float = Field(
        0.125,
        ge=0,
        le=0.5,
        description="For --kind vivit: in training, move each snippet in the picture at random, by up to "
        "this share of its side.",
    )
    pretrained: Location | None = Field(
        None, description="For --kind vivit: fine-tune this ViViT, from Hugging Face or a folder."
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
    kind: str = Field(
        "ridge", description="The kind of model: ridge, attention, vivit, or one from another package."
    )
    preset: Preset = None
    target: Target | None = Field(  # type: ignore[assignment]
        None,
        description="What to predict: lift, heat or weighted from a curve, or a whole video's "
        "memorability, memorability_normalized, memorability_long "
        "or score. By default it is chosen from the store's labels.",
    )
    alpha: float | None = Field(
        None,
        gt=0,
        description="For --kind ridge: use this ridge penalty, on unscaled features, and do not tune it.",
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
