"""Makes every window's average and every single frame of every clip, in one pass over a video."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clipgist.video.colour import Image
from clipgist.video.fingerprint import FingerprintMeter
from clipgist.video.flags import FlagMeter, Flags, thumbnail
from clipgist.video.frame_stats import FrameMeter
from clipgist.video.planes import Layout, PlaneReader, Planes
from clipgist.video.reader import VideoDecoder
from clipgist.video.running_mean import RunningMean, blend
from clipgist.video.sampling import Sampling, Steps
from clipgist.video.shrink import resize
from clipgist.video.spans import FULL, ClipGrid, Span, window_indices
from clipgist.video.stills import Pixels, Shape, follows_on, still
from clipgist.video.timeline import Timeline

SHOWN = Shape(640)
"""The size of pictures that are shown to people or to a vision-language model."""


class ClipRequest(NamedTuple):
    """Says which averages and single frames to make of one clip. Each sampling has a name."""

    number: int
    span: Span
    windows: Sequence[str]
    samplings: Mapping[str, Sampling | Steps] = {}


class Sampled(NamedTuple):
    """Holds the frames that one sampling picked."""

    times: list[int]
    """The pts of each pick, in microseconds. In a clip of few frames, some come more than once."""
    images: dict[int, Pixels]
    """Each distinct frame, by its pts."""


class WindowMean(NamedTuple):
    """Holds the average of some of a clip's frames, as RGB floats from 0 to 1."""

    frame_count: int
    small: Image
    """The 224 x 224 centre of the average at 256 x 256."""
    whole: Image | None
    """The uncropped average, if that was asked for."""

    def shown(self) -> Image:
        """Return the uncropped average at the size of `SHOWN`, however large it was made."""
        assert self.whole is not None
        height, width = self.whole.shape[:2]
        return resize(self.whole, SHOWN.size(width, height))


@dataclass(frozen=True, slots=True)
class ClipMeans:
    """Holds all that one pass made of a clip's pictures."""

    request: ClipRequest
    frame_count: int
    flags: Flags | None
    windows: dict[str, WindowMean]
    """Windows that take every frame share one object."""
    stills: dict[str, Sampled]
    fingerprint: bytes | None = None


def average_clips(
    video: VideoDecoder,
    timeline: Timeline,
    grid: ClipGrid,
    requests: Sequence[ClipRequest],
    *,
    side: int = 0,
    meter: FrameMeter | None = None,
) -> Iterator[ClipMeans]:
    """Yield the means of the requested clips, in order. A clip that touches damage is left out.

    With `side`, each mean also comes as a whole picture of at most that many pixels a side.
    A `meter` is given each frame of those clips.
    """
    for wanted, stretch in _stretches(video, timeline, grid, requests):
        sweep = _Sweep(timeline, grid, stretch, side, meter)
        reader = PlaneReader()
        for index, picture in enumerate(video.frames(timeline, wanted), wanted.start):
            for clip in sweep.add(index, reader.read(picture)):
                if not clip.request.span.touches(timeline.damage):
                    yield clip


def _stretches(
    video: VideoDecoder, timeline: Timeline, grid: ClipGrid, requests: Sequence[ClipRequest]
) -> list[tuple[range, deque[tuple[ClipRequest, int]]]]:
    """List the runs of frames to decode, with their clips and each clip's first frame."""
    stretches: list[tuple[range, deque[tuple[ClipRequest, int]]]] = []
    for request in requests:
        frames = grid.frames_in(timeline.pts_us, request.span)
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
    flags: FlagMeter
    fingerprint: FingerprintMeter
    parts: dict[str, list[RunningMean]]
    stills: dict[str, Sampled]


class _Segment(NamedTuple):
    span: Span
    frames: range
    average: RunningMean


class _Sweep:
    """Hands each frame to the averages that want it, and keeps nothing for each frame.

    For `full`, a frame is added once, to its segment, however many clips overlap there.
    """

    def __init__(
        self,
        timeline: Timeline,
        grid: ClipGrid,
        waiting: deque[tuple[ClipRequest, int]],
        side: int,
        meter: FrameMeter | None,
    ) -> None:
        self._pts_us = timeline.pts_us
        self._grid = grid
        self._waiting = waiting
        self._side = side
        self._meter = meter
        self._open: deque[_OpenClip] = deque()
        self._due: defaultdict[int, list[RunningMean]] = defaultdict(list)
        self._picked: defaultdict[int, list[tuple[Sampled, tuple[int, int]]]] = defaultdict(list)
        self._segments: dict[Span, RunningMean] = {}
        self._segments_due: defaultdict[int, list[_Segment]] = defaultdict(list)

    def add(self, index: int, planes: Planes) -> Iterator[ClipMeans]:
        """Take a frame, and give the clips that it completes."""
        if not self._open and not (self._waiting and self._waiting[0][1] <= index):
            return
        start, end = self._pts_us[index], self._pts_us[index + 1]
        image = thumbnail(planes)
        if self._meter:
            self._meter.add(index, planes, image)
        unmeasured: Sequence[_OpenClip] = self._open
        # One clip opens at a time, since a frame held for an hour starts and ends hundreds.
        while True:
            for clip in unmeasured:
                weight = self._grid.weight(start, end, clip.request.span)
                clip.flags.add(image, weight)
                clip.fingerprint.add(image, weight)
            for segment in self._segments_due.pop(index, ()):
                segment.average.add(planes, self._grid.weight(start, end, segment.span), start)
                if index + 1 in segment.frames:
                    self._segments_due[index + 1].append(segment)
            for average in self._due.pop(index, ()):
                average.add(planes, 1, start)
            for sampled, size in self._picked.pop(index, ()):
                sampled.images[start] = still(planes, size)
            while self._open and self._open[0].frames[-1] <= index:
                yield self._finish(self._open.popleft())
            if not self._waiting or self._waiting[0][1] > index:
                return
            unmeasured = [self._begin(self._waiting.popleft()[0], planes.layout)]
            self._open.extend(unmeasured)

    def _begin(self, request: ClipRequest, layout: Layout) -> _OpenClip:
        frames = self._grid.frames_in(self._pts_us, request.span)
        self._segments = {
            span: mean for span, mean in self._segments.items() if span.start >= request.span.start
        }
        parts = {}
        for window in request.windows:
            if picks := window_indices(len(frames), window):
                average = RunningMean(len(picks), side=self._side)
                parts[window] = [average]
                for pick in picks:
                    self._due[frames[pick]].append(average)
            elif FULL not in parts:
                parts[FULL] = [self._segment(span) for span in self._grid.segments(request.span)]
        stills = {}
        for name, sampling in request.samplings.items():
            picked = sampling.frame_indices(frames, request.span, self._pts_us, self._grid)
            stills[name] = Sampled([self._pts_us[index] for index in picked], {})
            for index in set(picked):
                self._picked[index].append((stills[name], sampling.shape.size(*layout.shown_size)))
        return _OpenClip(
            request, frames, FlagMeter(), FingerprintMeter(layout.display.orientation), parts, stills
        )

    def _segment(self, span: Span) -> RunningMean:
        if span not in self._segments:
            frames = self._grid.frames_in(self._pts_us, span)
            self._segments[span] = average = RunningMean(len(frames), side=self._side)
            if frames:
                self._segments_due[frames.start].append(_Segment(span, frames, average))
        return self._segments[span]

    def _finish(self, clip: _OpenClip) -> ClipMeans:
        means = {
            window: WindowMean(
                len(clip.frames) if window == FULL else int(window),
                blend([(part.small, part.weight) for part in parts]),
                blend([(part.whole, part.weight) for part in parts]) if self._side else None,
            )
            for window, parts in clip.parts.items()
        }
        windows = {window: means.get(window) or means[FULL] for window in clip.request.windows}
        return ClipMeans(
            clip.request,
            len(clip.frames),
            clip.flags.finish(),
            windows,
            clip.stills,
            clip.fingerprint.finish(),
        )
