"""What goes into the pass and what comes out: plain data that can cross processes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.video.spans import FOREVER, ClipGrid, Span

if TYPE_CHECKING:
    from clipgist.settings.extract import ExtractSettings
    from clipgist.video.flags import Flags
    from clipgist.video.reader import VideoFacts


class Output(NamedTuple):
    """One thing that is stored for each clip: a table's row or an image, for one window."""

    kind: str
    window: str = ""


CLIPS, GIST, IMAGES, PREVIEWS = "clips", "gist", "images", "previews"
"""An image is an average at full size, as a PNG. A preview is a small JPEG of it, and is never stored."""

Stored = Mapping[Output, int]
"""For each output, the clips of one file that have it: bit `i` stands for clip `i`."""


def window_of(pathway: str) -> str | None:
    """None for a pathway that is not gist."""
    return pathway.removeprefix(f"{GIST}:") if pathway.startswith(f"{GIST}:") else None


@dataclass(frozen=True, slots=True)
class Recipe:
    """How clips are cut and what is made of each."""

    grid: ClipGrid
    outputs: tuple[Output, ...]
    ending: bool = False
    """Whether to add a last clip that is aligned to the video's end."""

    @classmethod
    def of(cls, settings: "ExtractSettings") -> Self:
        kinds = [*settings.features, *([IMAGES] if settings.save_images else [])]
        return cls(
            ClipGrid.from_seconds(settings.clip_seconds, settings.stride_seconds, settings.trim_seconds),
            (Output(CLIPS), *(Output(kind, window) for kind in kinds for window in settings.windows)),
        )

    def windows(self, kind: str) -> list[str]:
        return [output.window for output in self.outputs if output.kind == kind]


@dataclass(frozen=True, slots=True)
class Piece:
    """The clips of one file from number `first` up to `stop`. A file's last piece is open-ended."""

    file_id: str
    location: str
    first: int = 0
    stop: int | None = None
    blacklist: tuple[Span, ...] = ()
    stored: Stored = field(default_factory=dict)
    threads: int = 1
    """For its decoder. Pieces side by side waste less than threads do, so these are for a lone piece."""
    max_duration: int = FOREVER
    """A longer video is refused before any of it is decoded."""

    def missing(self, recipe: Recipe, number: int, duration: int) -> list[Output]:
        """What one clip still needs."""
        if recipe.grid.span(number, duration).touches(self.blacklist):
            return []
        return [output for output in recipe.outputs if not self.stored.get(output, 0) >> number & 1]

    def clips_to_do(self, recipe: Recipe, duration: int) -> list[int]:
        """The clips that still need something, if the video is this long."""
        every = recipe.grid.indices(duration)
        stop = every.stop if self.stop is None else min(self.stop, every.stop)
        return [n for n in range(max(self.first, every.start), stop) if self.missing(recipe, n, duration)]


@dataclass(slots=True)
class Gist:
    """One average image, which the encoder swaps for its features."""

    windows: list[str]
    frame_count: int
    image: NDArray[np.float16] | None
    features: NDArray[np.float32] | None = None
    """Pooled, or for each of the 7 x 7 cells."""


@dataclass(frozen=True, slots=True)
class Clip:
    file_id: str
    number: int
    span: Span
    frame_count: int
    flags: "Flags"
    gists: list[Gist]
    pictures: dict[str, bytes]
    """Images or previews, by window."""


@dataclass(frozen=True, slots=True)
class PieceEnd:
    """Follows a piece's clips, and says how the reading went."""

    file_id: str
    clip_count: int = 0
    facts: "VideoFacts | None" = None
    duration: int | None = None
    """Set where the piece saw the video's end."""
    damage: tuple[Span, ...] = ()
    lost_clips: tuple[int, ...] = ()
    error: str | None = None
    is_the_machines: bool = False
    """Whether the error is one, such as a lack of memory, that may not be the file's doing."""
