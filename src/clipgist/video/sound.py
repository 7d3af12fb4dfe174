"""A video's sound on its picture's clock, as mono at 16 kHz."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any, NamedTuple, Self

import av
import numpy as np
import soxr
from av.stream import Discard
from numpy.typing import NDArray

from clipgist import storage
from clipgist.video.container import open_container
from clipgist.video.packets import Clock, is_jump
from clipgist.video.spans import SAMPLE_RATE, SECOND, Span

Samples = NDArray[np.float32]

# A decoder needs a few packets before its output is right.
_RUN_UP = SECOND // 2
_WORTH_A_SEEK = 30 * SECOND
# Timestamps that are off by less than this are rounding, and by more, a gap or an overlap.
_SLIP = SECOND // 40
_MARGIN = SECOND // 50


class _Block(NamedTuple):
    """One decoded frame. It is mixed down later, together with its neighbours."""

    start: int
    end: int
    form: tuple[int, int, bool]
    """The rate, the channels, and whether each has a row of its own."""
    values: NDArray[Any]


class Sound:
    """Ask for spans in order. Each packet is decoded once, however they overlap."""

    def __init__(self, location: str, clock: Clock, tick: Callable[[], None]) -> None:
        self._location, self._clock, self._tick = location, clock, tick
        self._resources, self._held = ExitStack(), deque[_Block]()
        self._blocks: Iterator[_Block] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def samples(self, span: Span) -> Samples | None:
        """From its first sound to its last. None where there is sound for less than half the span."""
        held, start, end = self._held, span.start - _MARGIN, span.end + _MARGIN
        if self._blocks is None or (self._clock.indexed and held and start - held[-1].end > _WORTH_A_SEEK):
            self._blocks = self._read(start - _RUN_UP, seek=self._clock.indexed and start > _WORTH_A_SEEK)
            held.clear()
        while (not held or held[-1].end < end) and (block := next(self._blocks, None)):
            if block.end > start:
                held.append(block)
        while held and held[0].end <= start:
            held.popleft()
        blocks = [block for block in held if block.start < end and block.end > start]
        if (
            2 * sum(max(min(b.end, span.end) - max(b.start, span.start), 0) for b in blocks)
            < span.end - span.start
        ):
            return None
        return _lay_out(blocks, span)

    def _read(self, start: int, *, seek: bool) -> Iterator[_Block]:
        self._resources.close()
        file = self._resources.enter_context(storage.open_file(self._location))
        try:
            container = self._resources.enter_context(open_container(file)[0])
            stream: Any = container.streams.best("audio")
            if stream is None or stream.codec_context is None:
                return
            for other in container.streams:
                other.discard = Discard.default if other is stream else Discard.all
            stream.codec_context.thread_count = 1
            if seek:
                container.seek(start + self._clock.origin)
            blocks = self._decode(container, stream, start)
            first = next(blocks, None)
        except av.FFmpegError:
            first = None
        if seek and (first is None or first.start > start + _RUN_UP):
            yield from self._read(start, seek=False)
        elif first:
            with suppress(av.FFmpegError):  # The picture's reader reports a broken container.
                yield from chain([first], blocks)

    def _decode(self, container: Any, stream: Any, start: int) -> Iterator[_Block]:
        scale, shift, time = float(stream.time_base * SECOND), -self._clock.origin, 0
        decode = stream.codec_context.decode
        for packet in container.demux(stream):
            self._tick()
            if packet.pts is not None:
                stamp = round(packet.pts * scale)
                if len(self._clock.shifts) > 1 and is_jump(stamp + shift - time):
                    shift = min(self._clock.shifts, key=lambda other: abs(stamp + other - time))
                if (time := stamp + shift) < start - _RUN_UP:
                    continue
            try:
                frames = decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                time = time if frame.pts is None else round(frame.pts * scale) + shift
                values, rate = frame.to_ndarray(), frame.sample_rate
                form = (rate, values.size // frame.samples, len(values) > 1)
                yield _Block(time, time := time + frame.samples * SECOND // rate, form, values)


def _lay_out(blocks: Sequence[_Block], span: Span) -> Samples:
    """Each unbroken run goes where its own first timestamp says, so how a video is split changes nothing."""
    runs: list[list[_Block]] = []
    due = 0
    for block in blocks:
        if not runs or block.form != runs[-1][0].form or abs(block.start - due) > _SLIP:
            runs.append([])
            due = block.start
        runs[-1].append(block)
        due += block.end - block.start
    samples = np.zeros((span.end - span.start) * SAMPLE_RATE // SECOND, np.float32)
    first, last = len(samples), 0
    for run in runs:
        rate = run[0].form[0]
        # Cut at the file's own rate, so that the resampled sound lies exactly on the span's grid.
        early = max(span.start - run[0].start, 0) * rate // SECOND
        values = soxr.resample(_mono(run)[early:], rate, SAMPLE_RATE)
        place = max(run[0].start - span.start, 0) * SAMPLE_RATE // SECOND
        if len(values := values[: max(len(samples) - place, 0)]):
            samples[place : place + len(values)] = values
            first, last = min(first, place), max(last, place + len(values))
    return samples[first:last]


def _mono(run: Sequence[_Block]) -> Samples:
    (_, channels, planar), values = run[0].form, np.concatenate([block.values for block in run], axis=1)
    mean = (values if planar else values.reshape(-1, channels).T).mean(axis=0, dtype=np.float32)
    if values.dtype.kind != "f":
        mean = mean / np.float32(1 << 8 * values.itemsize - 1) - (values.dtype.kind == "u")
    return np.asarray(np.nan_to_num(mean, copy=False, posinf=0, neginf=0))
