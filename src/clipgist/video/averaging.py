"""Makes every window's average and every single frame of every clip, in one pass over a video."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from clipgist.video.bursts import in_bursts
from clipgist.video.clip_meter import ClipMeter, frame_weights
from clipgist.video.colour import Image
from clipgist.video.flags import Flags, thumbnail
from clipgist.video.frame_stats import FrameMeter
from clipgist.video.measured_frames import MeasuredFrames
from clipgist.video.planes import Layout, PlaneReader, Planes
from clipgist.video.reader import VideoDecoder
from clipgist.video.running_mean import RunningMean, blend
from clipgist.video.sampling import Sampling, Steps
from clipgist.video.shrink import resize
from clipgist.video.spans import FULL, ClipGrid, Span, window_indices
from clipgist.video.stills import Pixels, Shape, still
from clipgist.video.timeline import Timeline

SHOWN = Shape(640)
"""The size of pictures that are shown to people or to a vision-language model."""


class ClipRequest(NamedTuple):
    """Says which averages and single frames to make of one clip. Each sampling has a name."""

    number: int
    span: Span
    windows: Sequence[str]
    samplings: Mapping[str, Sampling | Steps] = {}
    is_measured: bool = True
    """Whether it needs its flags, which a stored clip has already."""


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
    measured: MeasuredFrames,
    *,
    side: int = 0,
    meter: FrameMeter | None = None,
) -> Iterator[ClipMeans]:
    """Yield the means of the requested clips, in order. A clip that touches damage is left out.

    Only the frames that the clips take are decoded, with those that they depend on. With `side`, each mean
    also comes as a whole picture of at most that many pixels a side. A `meter` is given each frame of those
    clips, so that all are decoded.
    """
    is_needed = np.zeros(len(timeline.is_anchor), bool)
    waiting: deque[_Waiting] = deque()
    for request in requests:
        video.tick()
        frames = grid.frames_in(timeline.pts_us, request.span)
        if not frames or request.span.touches(timeline.damage):
            continue
        picks = _Picks.of(request, frames, timeline, grid)
        if meter or not video.can_skip or None in picks.windows.values():
            last = timeline.anchors_after(np.array([frames[-1]])).item()
            is_needed[frames.start : last + 1] = True
        else:
            taken = np.array(picks.frames, np.intp)
            if request.is_measured:
                taken = np.append(taken, measured.of(frames, picks.frames))
            if not len(taken) or any(not sampling.shape.square for sampling in request.samplings.values()):
                taken = np.append(taken, frames.start)  # The first frame sets the size of the pictures.
            # A clip waits for the last frame that its own depend on, since that may turn out to be damaged.
            anchors = timeline.anchors_after(taken)
            last = int(anchors.max())
            is_needed[taken] = is_needed[anchors] = True
        waiting.append(_Waiting(request, frames, last))
    sweep = _Sweep(timeline, grid, waiting, measured, side, meter)
    reader = PlaneReader()
    for index, picture in in_bursts(video.frames_at(timeline, np.flatnonzero(is_needed))):
        yield from sweep.add(index, reader.read(picture))


class _Picks(NamedTuple):
    """Holds the indices of the frames that a clip's features take."""

    windows: dict[str, list[int] | None]
    """None for a window that takes every frame."""
    stills: dict[str, list[int]]

    @classmethod
    def of(cls, request: ClipRequest, frames: range, timeline: Timeline, grid: ClipGrid) -> Self:
        places = {window: window_indices(len(frames), window) for window in request.windows}
        return cls(
            {window: some and [frames[place] for place in some] for window, some in places.items()},
            {
                name: sampling.frame_indices(frames, request.span, timeline.pts_us, grid)
                for name, sampling in request.samplings.items()
            },
        )

    @property
    def frames(self) -> list[int]:
        return [index for picks in (*self.windows.values(), *self.stills.values()) for index in picks or ()]


class _Waiting(NamedTuple):
    request: ClipRequest
    frames: range
    last: int
    """The frame after which it is complete."""


class _OpenClip(NamedTuple):
    request: ClipRequest
    frames: range
    last: int
    meter: ClipMeter | None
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
        waiting: deque[_Waiting],
        measured: MeasuredFrames,
        side: int,
        meter: FrameMeter | None,
    ) -> None:
        self._timeline = timeline
        self._pts_us = timeline.pts_us
        self._measured = measured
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
        """Take a frame, and give the clips that it completes, unless they touch damage."""
        start, end = self._pts_us[index], self._pts_us[index + 1]
        image = None
        stills: dict[tuple[int, int], Pixels] = {}
        if self._meter:
            image = thumbnail(planes)
            self._meter.add(index, planes, image)
        # One clip opens at a time, since a frame held for an hour starts and ends hundreds.
        while True:
            for clip in self._open:
                if clip.meter and clip.meter.awaited == index:
                    image = image or thumbnail(planes)
                    clip.meter.add(image)
            for segment in self._segments_due.pop(index, ()):
                segment.average.add(planes, self._grid.weight(start, end, segment.span), start)
                if index + 1 in segment.frames:
                    self._segments_due[index + 1].append(segment)
            for average in self._due.pop(index, ()):
                average.add(planes, 1, start)
            for sampled, size in self._picked.pop(index, ()):
                if size not in stills:
                    stills[size] = still(planes, size)
                sampled.images[start] = stills[size]
            while self._open and self._open[0].last <= index:
                clip = self._open.popleft()
                if not clip.request.span.touches(self._timeline.damage):
                    yield self._finish(clip)
            if not self._waiting or self._waiting[0].frames.start > index:
                return
            self._open.append(self._begin(self._waiting.popleft(), planes.layout))

    def _begin(self, waiting: _Waiting, layout: Layout) -> _OpenClip:
        request, frames, last = waiting
        picks = _Picks.of(request, frames, self._timeline, self._grid)
        self._segments = {
            span: mean for span, mean in self._segments.items() if span.start >= request.span.start
        }
        parts = {}
        for window, picked in picks.windows.items():
            if picked:
                average = RunningMean(len(picked), side=self._side)
                parts[window] = [average]
                for index in picked:
                    self._due[index].append(average)
            elif FULL not in parts:
                parts[FULL] = [self._segment(span) for span in self._grid.segments(request.span)]
        stills = {}
        for name, sampling in request.samplings.items():
            picked = picks.stills[name]
            stills[name] = Sampled([self._pts_us[index] for index in picked], {})
            for index in set(picked):
                self._picked[index].append((stills[name], sampling.shape.size(*layout.shown_size)))
        meter = None
        if request.is_measured:
            measured = self._measured.of(frames, picks.frames)
            weights = frame_weights(self._grid, self._pts_us, request.span, measured)
            orientation = layout.display.orientation if self._measured.fingerprints else None
            meter = ClipMeter(measured, weights, self._measured.steps(measured), orientation)
        return _OpenClip(request, frames, last, meter, parts, stills)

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
        flags, fingerprint = clip.meter.finish() if clip.meter else (None, None)
        return ClipMeans(clip.request, len(clip.frames), flags, windows, clip.stills, fingerprint)
