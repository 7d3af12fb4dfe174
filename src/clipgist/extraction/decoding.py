"""The decoding half of a pass: a chunk of a video goes in, and clips with their features' inputs come out."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from clipgist.errors import ClipgistError, VideoError
from clipgist.extraction.spec import (
    CLIPS,
    IMAGES,
    PREVIEWS,
    ChunkResult,
    Clip,
    ExtractionSpec,
    Output,
    Prepared,
    VideoChunk,
)
from clipgist.features.base import DecodedClip, Frame, Needs
from clipgist.video.averaging import SHOWN, ClipMeans, ClipRequest, average_clips
from clipgist.video.frame_stats import MAX_MEASURED_FRAMES, FrameMeter
from clipgist.video.measured_frames import MARGIN, MeasuredFrames
from clipgist.video.reader import VideoDecoder, VideoMetadata
from clipgist.video.sampling import Steps
from clipgist.video.sound import Sound
from clipgist.video.spans import FOREVER, FULL, SECOND, Span
from clipgist.video.stills import compress, to_pixels

_PICTURE_SIDES = {IMAGES: FOREVER, PREVIEWS: SHOWN.side}
_PICTURE_FORMATS = {IMAGES: ".png", PREVIEWS: ".jpg"}


def decode_chunk(
    chunk: VideoChunk, spec: ExtractionSpec, tick: Callable[[], None] = lambda: None
) -> Iterator[Clip | ChunkResult]:
    """Yield each clip that still needs something, and then one ChunkResult. `tick` shows progress."""
    grid = spec.grid
    span = Span(
        grid.span(chunk.first).start, FOREVER if chunk.stop is None else grid.span(chunk.stop - 1).end
    )
    with VideoDecoder(chunk.location, tick, threads=chunk.threads) as video:
        margin = 0 if spec.fingerprints else MARGIN
        timeline = video.timeline(
            Span(max(span.start - margin, 0), min(span.end + margin, chunk.max_duration))
        )
        duration = timeline.duration
        if duration > chunk.max_duration:
            raise VideoError(f"the video is over the limit of {chunk.max_duration / SECOND / 60:g} minutes")
        if duration == FOREVER and grid.trim:
            duration = video.duration(horizon=span.end + grid.trim)
        missing = chunk.missing(spec, duration)
        spans = {number: grid.span(number, duration) for number in missing}
        if spec.ending and chunk.stop is None and (ending := grid.ending(Span(*timeline.pts_us[-2:]))):
            number = grid.indices(duration).stop
            spans[number] = ending
            missing[number] = list(spec.outputs)
        requests = [_request(spec, number, spans[number], outputs) for number, outputs in missing.items()]
        # A stored clip that lacks only its sound needs no picture decoded.
        unseen = {number for number, outputs in missing.items() if _is_sound_only(spec, outputs)}
        needs = [_needs(spec, output.table, [output.part]) for output in spec.outputs]
        side = max((one.average_side for one in needs), default=0)
        every_frame = any(FULL in one.windows for one in needs)
        is_measured = spec.frame_stats and len(timeline.pts_us) <= MAX_MEASURED_FRAMES
        meter = FrameMeter(video, timeline) if is_measured else None
        clips = heapq.merge(
            average_clips(
                video,
                timeline,
                grid,
                [one for one in requests if one.number not in unseen],
                MeasuredFrames(video, timeline, every_frame=every_frame, fingerprints=spec.fingerprints),
                side=side,
                meter=meter,
            ),
            (ClipMeans(request, 0, None, {}, {}) for request in requests if request.number in unseen),
            key=lambda means: means.request.number,
        )
        with Sound(chunk.location, video.clock, tick, separate=chunk.sound) as sound:
            builder = _ClipBuilder(chunk, spec, sound)
            for means in clips:
                yield builder.clip(means, missing.pop(means.request.number))
        yield ChunkResult(
            chunk.file_id,
            metadata=video.metadata,
            duration=None if duration == FOREVER else duration,
            damage=tuple(
                damage for damage in timeline.damage if damage.end > span.start and damage.start < span.end
            ),
            lost_clips=tuple(missing),
            unread=timeline.unread,
            frame_stats=meter.finish() if meter else None,
        )


def probe(location: str, tick: Callable[[], None]) -> Iterator[tuple[VideoMetadata, int]]:
    """Yield a file's metadata and its duration in microseconds, without decoding it."""
    with VideoDecoder(location, tick) as video:
        yield video.metadata, video.quick_duration()


def _by_table(outputs: Sequence[Output]) -> Mapping[str, list[str]]:
    parts = defaultdict(list)
    for table, part in outputs:
        parts[table].append(part)
    return parts


def _needs(spec: ExtractionSpec, table: str, parts: Sequence[str]) -> Needs:
    if table in spec.features:
        return spec.needs(table, parts)
    return Needs(tuple(parts), _PICTURE_SIDES[table]) if table in _PICTURE_SIDES else Needs()


def _is_sound_only(spec: ExtractionSpec, outputs: Sequence[Output]) -> bool:
    every = (_needs(spec, table, parts) for table, parts in _by_table(outputs).items())
    return all(needs.sound and not (needs.windows or needs.sampling) for needs in every)


def _request(spec: ExtractionSpec, number: int, span: Span, outputs: Sequence[Output]) -> ClipRequest:
    every = {table: _needs(spec, table, parts) for table, parts in _by_table(outputs).items()}
    windows = {window for needs in every.values() for window in needs.windows}
    samplings = {table: needs.sampling for table, needs in every.items() if needs.sampling}
    return ClipRequest(number, span, sorted(windows), samplings, is_measured=CLIPS in every)


class _ClipBuilder:
    """Has each feature prepare its input, for the clips of one chunk in order."""

    def __init__(self, chunk: VideoChunk, spec: ExtractionSpec, sound: Sound) -> None:
        self._chunk = chunk
        self._spec = spec
        self._sound = sound
        self._steps_sent: defaultdict[str, set[int]] = defaultdict(set)

    def clip(self, means: ClipMeans, outputs: Sequence[Output]) -> Clip:
        pictures = {
            window: compress(to_pixels(image), _PICTURE_FORMATS[table])
            for table, window in outputs
            if table in _PICTURE_FORMATS and (image := means.windows[window].whole) is not None
        }
        inputs = {
            table: prepared
            for table, parts in _by_table(outputs).items()
            if table in self._spec.features and (prepared := self._prepare(means, table, parts))
        }
        number, span, *_ = means.request
        return Clip(
            self._chunk.file_id,
            number,
            span,
            means.frame_count,
            means.flags,
            means.fingerprint,
            pictures,
            inputs,
        )

    def _prepare(self, means: ClipMeans, table: str, parts: Sequence[str]) -> Prepared | None:
        """Return a feature's input, or None if other clips have brought all of its frames."""
        needs = self._spec.needs(table, parts)
        span = means.request.span
        frames = []
        if sampled := means.stills.get(table):
            frames = [Frame(time, sampled.images[time]) for time in sampled.times]
        keys = None
        if isinstance(needs.sampling, Steps):
            by_step = self._new_frames(table, needs.sampling, span, frames)
            if not by_step:
                return None
            frames = list(by_step.values())
            keys = [{"step": step, "time_s": frame.time_us / SECOND} for step, frame in by_step.items()]
        averages = {window: means.windows[window] for window in needs.windows}
        samples = self._sound.samples(span) if needs.sound else None
        feature = self._spec.features[table]
        try:
            value = feature.prepare(DecodedClip(span, parts, averages, frames, samples, self._spec.cells))
        except (MemoryError, ClipgistError):
            raise
        except Exception as error:
            raise VideoError(f"the feature {table} failed at {span.start / SECOND:g} s: {error!r}") from error
        return Prepared(feature, value, keys)

    def _new_frames(self, table: str, steps: Steps, span: Span, frames: Sequence[Frame]) -> dict[int, Frame]:
        """Return, by step, a clip's frames that are neither stored nor part of an earlier clip."""
        new = {
            step: frame._replace(time_us=steps.time_of(step, frame.time_us))
            for step, frame in zip(steps.within(span), frames, strict=True)
            if step not in self._steps_sent[table] and not self._chunk.has(Output(table), [step])
        }
        self._steps_sent[table].update(new)
        return new
