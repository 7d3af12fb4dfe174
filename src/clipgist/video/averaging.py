"""Every window and single frame of every clip from one pass over a video's frames."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clipgist.video.average import Average, blend
from clipgist.video.colour import Image
from clipgist.video.flags import Flags, Thumbnail, flag_clip, thumbnail
from clipgist.video.planes import Display, PlaneReader, Planes, orientation_of
from clipgist.video.reader import Video
from clipgist.video.sampling import Sampling
from clipgist.video.spans import FULL, ClipGrid, Span, window_indices
from clipgist.video.stills import Pixels, follows_on, still
from clipgist.video.timeline import Timeline


class ClipRequest(NamedTuple):
    number: int
    span: Span
    windows: Sequence[str]
    samplings: Mapping[str, Sampling] = {}


class Sampled(NamedTuple):
    times: list[int]
    """Of each pick. In a clip of few frames, some come more than once."""
    images: dict[int, Pixels]


class WindowMean(NamedTuple):
    frame_count: int
    small: Image
    whole: Image | None


@dataclass(frozen=True, slots=True)
class ClipMeans:
    request: ClipRequest
    frame_count: int
    flags: Flags | None
    windows: dict[str, WindowMean]
    """Windows that take every frame share one object."""
    stills: dict[str, Sampled]


def average_clips(
    video: Video,
    timeline: Timeline,
    grid: ClipGrid,
    requests: Sequence[ClipRequest],
    *,
    side: int = 0,
) -> Iterator[ClipMeans]:
    """The means of the requested clips, in order. A clip that touches damage is left out.

    With `side`, each mean also comes as a whole picture of at most that many pixels a side.
    """
    for wanted, stretch in _stretches(video, timeline, grid, requests):
        sweep, reader = None, PlaneReader()
        for index, frame in enumerate(video.frames(timeline, wanted), wanted.start):
            if sweep is None:
                display = Display(orientation_of(frame), video.pixel_aspect)
                sweep = _Sweep(timeline, grid, stretch, display, side)
            for clip in sweep.add(index, reader.read(frame)):
                if not clip.request.span.touches(timeline.damage):
                    yield clip


def _stretches(
    video: Video, timeline: Timeline, grid: ClipGrid, requests: Sequence[ClipRequest]
) -> list[tuple[range, deque[tuple[ClipRequest, int]]]]:
    """Runs of frames to decode, with their clips and each clip's first frame. Gaps between are skipped."""
    stretches: list[tuple[range, deque[tuple[ClipRequest, int]]]] = []
    for request in requests:
        frames, _ = grid.shown(timeline.edges, request.span)
        if not frames or request.span.touches(timeline.damage):
            continue
        if stretches and follows_on(video, timeline, stretches[-1][0], frames.start):
            stretches[-1] = range(stretches[-1][0].start, frames.stop), stretches[-1][1]
        else:
            stretches.append((frames, deque()))
        stretches[-1][1].append((request, frames.start))
    return stretches


class _OpenClip(NamedTuple):
    request: ClipRequest
    frames: range
    weights: list[int]
    parts: dict[str, list[Average]]
    stills: dict[str, Sampled]


class _Sweep:
    """Hands each frame to the averages that want it.

    For `full`, a frame is added once, to its segment, however many clips overlap there.
    """

    def __init__(
        self,
        timeline: Timeline,
        grid: ClipGrid,
        waiting: deque[tuple[ClipRequest, int]],
        display: Display,
        side: int,
    ) -> None:
        self._edges, self._grid, self._waiting = timeline.edges, grid, waiting
        self._display, self._side = display, side
        self._open: deque[_OpenClip] = deque()
        self._due: defaultdict[int, list[tuple[Average, int]]] = defaultdict(list)
        self._picked: defaultdict[int, list[tuple[Sampled, tuple[int, int]]]] = defaultdict(list)
        self._segments: dict[Span, Average] = {}
        self._thumbnails: dict[int, Thumbnail] = {}

    def add(self, index: int, planes: Planes) -> Iterator[ClipMeans]:
        """Take a frame, and give the clips that it completes."""
        if self._open or (self._waiting and self._waiting[0][1] <= index):
            self._thumbnails[index] = thumbnail(planes)
        # One clip opens at a time, since a frame held for an hour starts and ends hundreds.
        while True:
            for average, weight in self._due.pop(index, ()):
                average.add(planes, weight, self._edges[index])
            for sampled, size in self._picked.pop(index, ()):
                sampled.images[self._edges[index]] = still(planes, self._display, size)
            while self._open and self._open[0].frames[-1] <= index:
                yield self._finish(self._open.popleft())
            if not self._waiting or self._waiting[0][1] > index:
                return
            self._open.append(self._begin(self._waiting.popleft()[0], self._display.size(planes.layout)))

    def _begin(self, request: ClipRequest, size: tuple[float, float]) -> _OpenClip:
        frames, weights = self._grid.shown(self._edges, request.span)
        self._segments = {
            span: mean for span, mean in self._segments.items() if span.start >= request.span.start
        }
        parts = {}
        for window in request.windows:
            if picks := window_indices(len(frames), window):
                parts[window] = [self._schedule([frames[pick] for pick in picks], [1] * len(picks))]
            elif FULL not in parts:
                parts[FULL] = [self._segment(span) for span in self._grid.segments(request.span)]
        stills = {}
        for name, sampling in request.samplings.items():
            picked = [frames[pick] for pick in sampling.picks(len(frames))]
            stills[name] = Sampled([self._edges[index] for index in picked], {})
            for index in set(picked):
                self._picked[index].append((stills[name], sampling.shape.size(*size)))
        return _OpenClip(request, frames, weights, parts, stills)

    def _segment(self, span: Span) -> Average:
        if span not in self._segments:
            self._segments[span] = self._schedule(*self._grid.shown(self._edges, span))
        return self._segments[span]

    def _schedule(self, frames: Sequence[int], weights: Sequence[int]) -> Average:
        average = Average(len(frames), self._display, side=self._side)
        for index, weight in zip(frames, weights, strict=True):
            self._due[index].append((average, weight))
        return average

    def _finish(self, clip: _OpenClip) -> ClipMeans:
        means = {
            window: WindowMean(
                len(clip.frames) if window == FULL else int(window),
                blend([(part.small, part.weight) for part in parts]),
                blend([(part.whole, part.weight) for part in parts]) if self._side else None,
            )
            for window, parts in clip.parts.items()
        }
        flags = flag_clip([self._thumbnails[index] for index in clip.frames], clip.weights)
        self._thumbnails = {
            index: image for index, image in self._thumbnails.items() if index >= clip.frames.start
        }
        windows = {window: means.get(window) or means[FULL] for window in clip.request.windows}
        return ClipMeans(clip.request, len(clip.frames), flags, windows, clip.stills)
