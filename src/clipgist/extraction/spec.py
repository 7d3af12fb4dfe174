"""The plain data that goes into a pass over a video and comes out of it. All of it can cross processes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from clipgist.encoders.keywords.request import Route
from clipgist.features.base import Feature, Needs, Row, steps_of
from clipgist.video.sampling import Sampling, Steps
from clipgist.video.spans import FOREVER, ClipGrid, Span

if TYPE_CHECKING:
    from clipgist.settings.extract import ExtractSettings
    from clipgist.video.flags import Flags
    from clipgist.video.frame_stats import FrameStats
    from clipgist.video.reader import VideoMetadata

CLIPS = "clips"
IMAGES = "images"
"""Averages at full size, as PNGs."""
PREVIEWS = "previews"
"""Averages as small JPEGs, which are never stored."""

_FEWEST_CLIPS = 3

Stage = Literal["encoder", "language_model"]
"""The pool of workers that runs a feature's encoder."""


class Output(NamedTuple):
    """Names one thing that is made for each clip."""

    table: str
    part: str = ""
    """Its window or prompt."""


Stored = Mapping[Output, int]
"""What one file has of each output: bit `i` stands for clip `i`, or for step `i` of a feature with steps."""


def stage_of(feature: Feature) -> Stage:
    """Return the pool that encodes a feature."""
    return "language_model" if feature.route else "encoder"


def outputs_of(table: str, feature: Feature, windows: Sequence[str]) -> list[Output]:
    """Return a feature's outputs. `windows` apply only if it is windowed."""
    return [Output(table, part) for part in (windows if feature.is_windowed else feature.parts)]


@dataclass(frozen=True, slots=True)
class ExtractionSpec:
    """Says how clips are cut, and what is made of each."""

    grid: ClipGrid
    outputs: tuple[Output, ...]
    features: Mapping[str, Feature] = field(default_factory=dict)
    """The feature behind each table that `outputs` may name."""
    ending: bool = False
    """Whether to add a last clip that is aligned to the video's end."""
    samplings: Mapping[str, Sampling] = field(default_factory=dict)
    """The frames that a model wants of a table, where those are fewer than its feature takes."""
    cells: bool = False
    """Whether rows should also hold the features of each cell of the picture, for attention."""
    frame_stats: bool = False
    """Whether the result of a whole video should hold `FrameStats`, from which highlights are cut."""
    fingerprints: bool = True
    """Whether clips should have fingerprints, as a store's must. Without them, fewer frames are decoded."""

    @classmethod
    def of(cls, settings: "ExtractSettings", features: Mapping[str, Feature]) -> Self:
        """Return the spec of a run of `extract`. `features` are by the names of their tables."""
        outputs = [Output(CLIPS)]
        for table, feature in features.items():
            outputs += outputs_of(table, feature, settings.windows)
        if settings.save_images:
            outputs += [Output(IMAGES, window) for window in settings.windows]
        grid = ClipGrid.from_seconds(settings.clip_seconds, settings.stride_seconds, settings.trim_seconds)
        return cls(grid, tuple(outputs), features)

    def parts(self, table: str) -> list[str]:
        """Return the windows or prompts that are made for a table."""
        return [output.part for output in self.outputs if output.table == table]

    def needs(self, table: str, parts: Sequence[str] | None = None) -> Needs:
        """Return what must be decoded for some parts of a feature, or by default for all."""
        needs = self.features[table].needs(parts or self.parts(table))
        return needs._replace(sampling=self.samplings.get(table, needs.sampling))

    def features_at(self, stage: Stage | None = None) -> dict[str, Feature]:
        """Return the features that it has outputs of: those of one stage, or all."""
        used = ((table, feature) for table, feature in self.features.items() if self.parts(table))
        return {table: feature for table, feature in used if stage in (None, stage_of(feature))}

    def steps(self) -> dict[str, Steps]:
        """Return the steps of each table whose rows belong to frames that clips share."""
        return {table: steps for table, feature in self.features.items() if (steps := steps_of(feature))}

    def inputs_a_clip(self, stage: Stage) -> float:
        """Estimate how many pictures and sounds of each clip a stage encodes."""
        return sum(count for count, _ in self._inputs(stage))

    def cost_a_clip(self, stage: Stage) -> float:
        """Estimate a stage's time for each clip, as a multiple of ResNet-50's for one picture."""
        return sum(count * cost for count, cost in self._inputs(stage))

    def clips_a_batch(self, pictures: int) -> int:
        """Return how many clips fill an encoder's batch of so many pictures."""
        return max(int(pictures / max(self.inputs_a_clip("encoder"), 1)), 1)

    @property
    def fewest_clips(self) -> int:
        """How many clips make a chunk worth splitting off.

        Each cut decodes one overlap twice, and encodes it twice too where clips share frames.
        """
        lengths = 3 if self.steps() else 2
        return max(-(-lengths * self.grid.length // self.grid.stride), _FEWEST_CLIPS)

    def _inputs(self, stage: Stage) -> Iterator[tuple[float, float]]:
        for needs in map(self.needs, self.features_at(stage)):
            count: float = len(needs.windows) + needs.sound
            if isinstance(needs.sampling, Steps):
                count += min(self.grid.stride, self.grid.length) / needs.sampling.length
            elif needs.sampling:
                count += needs.sampling.frame_count
            yield count, needs.cost

    @property
    def route(self) -> Route | None:
        """Where its first language model runs, if it has any."""
        return next((feature.route for feature in self.features_at("language_model").values()), None)

    @property
    def concurrency(self) -> int:
        """How many clips its language model may be asked about at once."""
        return self.route.concurrency if self.route else 1


@dataclass(frozen=True, slots=True)
class VideoChunk:
    """Names the clips of one file from number `first` up to `stop`. A file's last chunk is open-ended."""

    file_id: str
    location: str
    first: int = 0
    stop: int | None = None
    blacklist: tuple[Span, ...] = ()
    stored: Stored = field(default_factory=dict)
    threads: int = 1
    """For its decoder. Chunks side by side waste less than threads do, so these are for a lone chunk."""
    max_duration: int = FOREVER
    """In microseconds. A longer video is refused before any of it is decoded."""
    sound: str | None = None
    """Another file that holds its sound, as after a download that was not merged."""

    def missing(self, spec: ExtractionSpec, duration: int) -> dict[int, list[Output]]:
        """Return the outputs that each clip still needs, if the video is this many microseconds long."""
        every = spec.grid.indices(duration)
        stop = every.stop if self.stop is None else min(self.stop, every.stop)
        steps = spec.steps()
        missing = {}
        for number in range(max(self.first, every.start), stop):
            span = spec.grid.span(number, duration)
            outputs = [
                output
                for output in spec.outputs
                if not self.has(
                    output, steps[output.table].within(span) if output.table in steps else [number]
                )
            ]
            if outputs and not span.touches(self.blacklist):
                missing[number] = outputs
        return missing

    def has(self, output: Output, numbers: Iterable[int]) -> bool:
        """Say whether an output is stored for all of these clips or steps."""
        bits = self.stored.get(output, 0)
        return all(bits >> number & 1 for number in numbers)


class Prepared(NamedTuple):
    """Holds a feature's input for one clip, on its way to the encoder."""

    feature: Feature
    value: Any
    frames: Sequence[Row] | None = None
    """For a feature with steps, the `step` and `time_s` of each row to come."""


@dataclass(frozen=True, slots=True)
class Clip:
    """Holds one clip of a video. Encoding turns each of its `inputs` into `rows`."""

    file_id: str
    number: int
    span: Span
    frame_count: int
    flags: "Flags | None"
    """None for a clip that is stored already."""
    fingerprint: bytes | None = None
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    """Images or previews, by window."""
    inputs: Mapping[str, Prepared] = field(default_factory=dict)
    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict, compare=False)
    """How long each stage has worked on it."""

    def waits_for(self, stage: Stage) -> bool:
        """Say whether a stage has any of its inputs to encode."""
        return any(stage_of(prepared.feature) == stage for prepared in self.inputs.values())


@dataclass(frozen=True, slots=True)
class ChunkResult:
    """Follows a chunk's clips, and says how the reading went."""

    file_id: str
    clip_count: int = 0
    metadata: "VideoMetadata | None" = None
    duration: int | None = None
    """Set where the chunk saw the video's end."""
    damage: tuple[Span, ...] = ()
    lost_clips: tuple[int, ...] = ()
    error: str | None = None
    is_transient: bool = False
    """Whether the error is one, such as a lack of memory, that may not be the file's doing."""
    unread: str | None = None
    """Why some of the picture was passed over, where that is not for damage."""
    frame_stats: "FrameStats | None" = None
    seconds: Mapping[str, float] = field(default_factory=dict, compare=False)
    """How long the decoder worked after the chunk's last clip."""
