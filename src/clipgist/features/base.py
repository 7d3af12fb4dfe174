"""The `Feature` protocol, and the values that pass through it.

A clip goes through four steps. `needs` tells the decoder what to keep. `prepare` turns that into the
encoder's input. The encoder from `load` turns a batch of inputs into results. `rows` turns a result into
the rows of the feature's table.
"""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.encoders.keywords.request import Route
from clipgist.encoders.weights import Weights
from clipgist.errors import ClipgistError, UsageError
from clipgist.video.averaging import WindowMean
from clipgist.video.sampling import Sampling, Steps
from clipgist.video.spans import Span
from clipgist.video.stills import Pixels

if TYPE_CHECKING:
    import pyarrow as pa

    from clipgist.settings.extract import ExtractSettings

Row = dict[str, Any]
"""The values of a feature's own columns. `features` holds its vector, or None if there is none."""

Encoder = Callable[[Sequence[Any]], Sequence[Any]]
"""Takes the prepared inputs of several clips, and returns a result for each. Threads may share it."""

OK = "ok"
MISSING = "missing"
"""The `status` of a row whose clip has nothing to encode, such as no sound."""
REFUSED = "refused"
"""The `status` of a row whose encoder gave nothing usable. The next run tries again."""
FAILED = "failed"
"""The `status` of a row whose encoder could not be reached. The next run tries again."""

NOT_STORED = {"stored": False}
"""The metadata of a dataclass field that is left out of store.json. Give it `compare=False` too."""


class Needs(NamedTuple):
    """Says what the decoder must keep of a clip for one feature, and what encoding that costs."""

    windows: tuple[str, ...] = ()
    """The averages to make: each is a count of frames, or "full"."""
    average_side: int = 0
    """If set, each average also comes uncropped, with at most this many pixels a side."""
    sampling: Sampling | Steps | None = None
    """The single frames to take. With `Steps`, the table has a row for each frame, which clips share."""
    sound: bool = False
    cost: float = 1
    """The time to encode one picture, or one clip's sound, as a multiple of ResNet-50's for a picture."""


class Frame(NamedTuple):
    """Holds one frame of a video."""

    time_us: int
    """When it is on screen, in microseconds from the file's first frame."""
    image: Pixels
    """Height x width x 3 RGB bytes. A frame that is picked twice has the same array both times."""


class DecodedClip(NamedTuple):
    """Holds what one feature's `needs` asked for, of one clip."""

    span: Span
    parts: Sequence[str]
    """The windows or prompts that are not stored yet."""
    averages: Mapping[str, WindowMean]
    frames: Sequence[Frame]
    """In order of time. With `Steps`, those that another clip has already brought are left out."""
    sound: NDArray[np.float32] | None
    """Mono samples at 16 kHz, or None if the clip has no sound."""
    wants_cells: bool
    """Whether attention is wanted. A row may then add `cells`: rows x columns x `size`, whose mean is
    its vector."""


class Similarity(NamedTuple):
    """Gives the cosine distances at which two clips' vectors show shared footage."""

    same: float
    """Clips this near always match."""
    close: float
    """Clips this near match if they are much nearer to each other than to most videos."""
    alike: float
    """So do these, but only in small numbers: many videos this near are merely of one kind."""


@dataclass(frozen=True)
class FeatureRequest:
    """Holds what a run of `extract` asks for, from which each kind of feature makes its instances."""

    settings: "ExtractSettings"
    has_gpus: Callable[[], bool]
    stored: Sequence["Feature"] = ()
    """The features that the store already has."""

    def pin(self, model: str) -> Weights:
        """Return a model's weights at the store's revision of it, or else at the latest."""
        revisions = (feature.weights for feature in self.stored)
        pinned = next((one for one in revisions if one and one.model == model and one.revision), None)
        return pinned if pinned and not os.path.isabs(model) else Weights.latest(model)


class Feature(Protocol):
    """Describes one way of turning a clip into a vector.

    Subclass it as a frozen dataclass. The fields are its entry in store.json and in a model's card, and
    two instances' rows can be compared only if the instances are equal. A subclass must give `kind`,
    `size`, `needs`, `prepare` and `load`; the rest have defaults. Its module is imported by every decoder
    process, so it should import torch only inside `load`.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    kind: ClassVar[str]
    """Its name in `--features`, and that of its table."""
    modality: ClassVar[str] = "picture"
    """What its vectors are made from: "picture", "sound" or "text"."""
    options: ClassVar[tuple[str, ...]] = ()
    """The settings of `extract` that no other feature reads."""
    part_column: ClassVar[str | None] = None
    """The column that tells apart the parts of a clip which are computed and resumed separately."""
    is_windowed: ClassVar[bool] = False
    """Whether its parts are the run's `--windows`. Each window is then a pathway of its own."""
    blank_reason: ClassVar[str] = "nothing to encode"
    """Says in a few words why a row can have no vector."""
    words_column: ClassVar[str | None] = None
    """The column with a list of words that describe the clip, which `search` and `status` print."""

    # A subclass may give this as a field, which must not find a property here to take as its default.
    if TYPE_CHECKING:

        @property
        def size(self) -> int:
            """The length of a clip's vector."""

    @abstractmethod
    def needs(self, parts: Sequence[str]) -> Needs:
        """Say what must be decoded to compute these parts of a clip."""

    @abstractmethod
    def prepare(self, decoded: DecodedClip) -> Any:
        """Return the encoder's input for one clip. This runs in the decoder's process, and is pickled."""

    @abstractmethod
    def load(self) -> Encoder:
        """Build the encoder. This runs once in each process that encodes."""

    def rows(self, value: Any) -> Iterable[Row]:
        """Turn the encoder's result for one clip into rows.

        By default the result is the clip's vector, or None if it has nothing to encode, or else a matrix
        with a vector for each frame. With `Steps` there must be one row for each frame of `prepare`,
        unless the result is None.
        """
        if value is None:
            return [{"status": MISSING, "features": None}]
        expected = f"the feature {self.kind} must give a vector, a matrix or None for each clip"
        try:
            matrix = np.atleast_2d(np.asarray(value, np.float32))
        except (TypeError, ValueError) as error:
            raise ClipgistError(f"{expected}: {error}") from error
        if matrix.ndim > 2:
            raise ClipgistError(f"{expected}, and gave an array of shape {matrix.shape}")
        return [{"status": OK, "features": vector} for vector in matrix]

    def schema(self) -> "pa.Schema":
        """Return the columns of `rows`. The store puts those that name the clip before them."""
        return vector_schema(self.size, status="string")

    def pool(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Turn N rows' `features` into N x `size` vectors. A clip's vector is the mean over its rows.

        Reading a store and scoring a video both go through this.
        """
        return np.asarray(values, np.float32)

    def encode_text(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return N x `size` vectors of N texts, which `search` compares by cosine with the rows' vectors.

        Raises:
            UsageError: Its encoder has no text side, which is the default.
        """
        raise UsageError(f"{self.kind} has no text encoder")

    @classmethod
    def from_request(cls, request: FeatureRequest) -> dict[str, Self]:
        """Return the instances that a run asks for, by their names in `--features`.

        By default there is one, whose fields come from `--feature-option KIND.FIELD=VALUE`.
        """
        if cls.kind not in request.settings.features:
            return {}
        return {cls.kind: request.settings.with_feature_options(cls)}

    @classmethod
    def names(cls) -> tuple[str, ...]:
        """Return the words in `--features` that may ask for it."""
        return (cls.kind,)

    @property
    def parts(self) -> tuple[str, ...]:
        """The values of `part_column` that together make a clip's vector."""
        return ("",)

    @property
    def weights(self) -> Weights | None:
        """The pretrained network behind it, if there is one."""
        return None

    @property
    def route(self) -> Route | None:
        """Where its language model runs. A feature that has one is encoded by a pool of its own."""
        return None

    def routed(self, has_gpus: Callable[[], bool]) -> Self:
        """Return a feature that was read from a card, made ready to run on these machines."""
        return self

    @property
    def seen_share(self) -> float:
        """The centred share of the picture's width and height that its `cells` tile."""
        return 1

    @property
    def stored_grid(self) -> tuple[int, int] | None:
        """The cells and channels of a row, if each row stores a frame's whole grid and not one vector."""
        return None

    @property
    def similarity(self) -> Similarity | None:
        """The distances by which its vectors identify footage, if those have been measured."""
        return None

    def download(self) -> None:
        """Fetch the weights, so that workers neither race for them nor wait unseen."""
        return

    def warm_up(self) -> None:
        """Run the loaded encoder once on this thread, if its first call is slow."""
        return

    def check_health(self) -> None:
        """Mend the loaded encoder if it has died. Raise ClipgistError if that cannot be done."""
        return

    def paper_differences(self, name: str) -> Iterable[tuple[str, str, str]]:
        """List its settings for the study's report, each as a title, the paper's value and its own."""
        return ()


def vector_schema(size: int, **columns: str) -> "pa.Schema":
    """Return a schema of some columns, given by the names of their Arrow types, and then `features`."""
    import pyarrow as pa

    types = {name: pa.type_for_alias(alias) for name, alias in columns.items()}
    return pa.schema(types | {"features": pa.list_(pa.float32(), size)})


def row_size(feature: Feature) -> int:
    """Return the length of a row's `features`. That is `size`, unless `pool` changes it."""
    return int(feature.schema().field("features").type.list_size)


def steps_of(feature: Feature) -> Steps | None:
    """Return a feature's steps, if its rows belong to frames that clips share and not to single clips."""
    sampling = feature.needs(feature.parts).sampling
    return sampling if isinstance(sampling, Steps) else None


def entry_of(feature: Feature) -> dict[str, Any]:
    """Return a feature's entry in store.json."""
    stored = (field.name for field in fields(feature) if field.metadata.get("stored", True))
    return {name: getattr(feature, name) for name in stored}


def differences(stored: Feature, wanted: Feature) -> str:
    """Say how two features of one kind differ. Where the models do, the rest goes without saying."""
    compared = (field.name for field in fields(stored) if field.compare)
    pairs = {name: (getattr(stored, name), getattr(wanted, name)) for name in compared}
    phrases = {
        name: f"other {name}" if isinstance(old, tuple) else f"{name} {old}, not {new}"
        for name, (old, new) in pairs.items()
        if old != new
    }
    return phrases.get("model") or "; ".join(phrases.values())


def split_pathway(pathway: str) -> tuple[str, str | None]:
    """Split a pathway such as `gist.2:full` into its table and its window, if it has one."""
    table, _, window = pathway.partition(":")
    return table, window or None
