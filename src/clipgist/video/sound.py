"""Decodes a video's audio in sync with its frames, as mono at 16 kHz or as stereo at 48 kHz."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, Self

import av
import numpy as np
import soxr
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from clipgist import storage
from clipgist.video.container import demux_packets, format_name, logged_errors, open_section, programme_of
from clipgist.video.joins import TRANSPORT, ProgrammeFinder
from clipgist.video.recording import RecordingInfo, is_jump
from clipgist.video.sections import Section, section_at
from clipgist.video.spans import SAMPLE_RATE, SECOND, Span
from clipgist.video.structure import size_of

Samples = NDArray[np.float32]

STEREO_RATE = 48_000

# Pre-roll: a decoder needs a few packets before its output is right.
_PRE_ROLL = SECOND // 2
_WORTH_A_SEEK = 30 * SECOND
# Timestamps that are off by less than this are rounding, and by more, a gap or an overlap.
_SLIP = SECOND // 40
_MARGIN = SECOND // 50
# Tracks that play together are stored within this time of each other.
_INTERLEAVE = 2 * SECOND
_SILENCE = 1e-4  # 80 dB below full scale.
_ABOUT_THE_VIDEO = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions


class _Block(NamedTuple):
    """Holds one decoded audio frame, from `start` to `end` in microseconds.

    Runs of these are mixed down later.
    """

    start: int
    end: int
    form: tuple[int, int, bool]
    """The sample rate, the number of channels, and whether the samples are planar."""
    values: NDArray[Any]
    track: int
    layout: av.AudioLayout


_Tracks = Sequence[Sequence[_Block]]


class Sound:
    """Reads the audio of spans, requested in order. Each packet is decoded once, however they overlap.

    Other audio tracks are read only where the best one is silent.

    Args:
        location: The video's path or URL.
        clock: The video's `VideoDecoder.clock`.
        tick: Called whenever reading makes progress.
        separate: Another file to take the audio from.
    """

    def __init__(
        self,
        location: str,
        clock: Sequence[RecordingInfo],
        tick: Callable[[], None],
        *,
        separate: str | None = None,
    ) -> None:
        self._source = _Source(separate or location, clock, separate is not None, tick)
        self._mixes = [_Mix(self._source, 0)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for mix in self._mixes:
            mix.close()

    def samples(self, span: Span) -> Samples | None:
        """Return a span's audio as float32 mono of shape (samples,), at 16 kHz and with full scale at 1.

        It runs from the first to the last sample that the file has within the span. The result is None if the
        file has audio for less than half the span.
        """
        return self._best(span, _mono_mix)

    def stereo(self, span: Span) -> Samples | None:
        """Return a whole span's audio as float32 of shape (samples, 2) at 48 kHz, or None if it has none.

        It is silent wherever the file has no audio.
        """
        return self._best(span, _stereo_mix)

    def _best(self, span: Span, mix_down: Callable[[_Tracks, Span], Samples | None]) -> Samples | None:
        silence = None
        for mix in self._mixes:
            samples = mix_down(mix.tracks(span), span)
            if samples is not None and _is_audible(samples):
                return samples
            silence = samples if silence is None else silence
            if mix is self._mixes[-1] and mix.has_alternative:
                self._mixes.append(_Mix(self._source, len(self._mixes)))
        return silence


class _Source(NamedTuple):
    location: str
    parts: Sequence[RecordingInfo]
    separate: bool
    tick: Callable[[], None]


class _Mix:
    """Reads the best audio track of each recording in a file, or with a higher `rank`, a worse one."""

    def __init__(self, source: _Source, rank: int) -> None:
        self._source = source
        self._rank = rank
        self._held = deque[_Block]()
        self._blocks: Generator[_Block] | None = None
        self._lookahead = 0
        self.has_alternative = False

    def close(self) -> None:
        if self._blocks:
            self._blocks.close()

    def tracks(self, span: Span) -> _Tracks:
        buffered = self._held
        start = span.start - _MARGIN
        end = span.end + _MARGIN
        far = buffered and start - buffered[-1].end > _WORTH_A_SEEK and self._source.parts[0].indexed
        if self._blocks is None or far:
            self.close()
            self._blocks = self._read(start - _PRE_ROLL)
            buffered.clear()
        while not buffered or buffered[-1].end < end + self._lookahead:
            block = next(self._blocks, None)
            if block is None:
                break
            if block.end > start:
                buffered.append(block)
        while buffered and buffered[0].end <= start:
            buffered.popleft()
        tracks = defaultdict[int, list[_Block]](list)
        for block in buffered:
            if block.start < end and block.end > start:
                tracks[block.track].append(block)
        return list(tracks.values())

    def _read(self, start: int) -> Generator[_Block]:
        parts = self._source.parts
        with storage.open_file(self._source.location) as file:
            if self._source.separate:
                parts = [replace(parts[0], section=section_at(file, 0, size_of(file)))]
            for number, part in enumerate(parts):
                following = parts[number + 1 : number + 2]
                if following and following[0].start <= start:
                    continue
                time = part.start
                for section in _sound_sections(file, part.section):
                    seek = part.indexed and start - part.start > _WORTH_A_SEEK
                    for block in self._read_section(file, section, part, start, time, seek=seek):
                        if number + 1 < len(parts) and block.start >= parts[number + 1].start:
                            break
                        time = block.end
                        yield block

    def _read_section(
        self, file: BinaryIO, section: Section, part: RecordingInfo, start: int, time: int, *, seek: bool
    ) -> Iterator[_Block]:
        try:
            container, streams = self._open(file, section, part)
        except av.FFmpegError:
            if section.broken_fragment is not None:
                whole = replace(section, end=section.broken_fragment, broken_fragment=None)
                yield from self._read_section(file, whole, part, start, time, seek=seek)
            return
        with closing(container):
            if not streams:
                return
            first = None
            with suppress(av.FFmpegError):  # The picture's reader reports a broken container.
                if seek:
                    retiming = section.retimings.get(streams[0].id)
                    container.seek(retiming.normal(start - part.shift) if retiming else start - part.shift)
                blocks = self._decode(container, streams, section, part, start, time)
                first = next(blocks, None)
            if seek and (first is None or first.start > start + _PRE_ROLL):
                yield from self._read_section(file, section, part, start, time, seek=False)
            elif first:
                with suppress(av.FFmpegError):
                    yield from chain([first], blocks)

    def _open(
        self, file: BinaryIO, section: Section, part: RecordingInfo
    ) -> tuple[InputContainer, list[Any]]:
        """Open a section, and choose the streams of this rank."""
        with logged_errors():
            container = open_section(file, section)
            # These formats have no list of streams, so sound that begins late must be searched for.
            unlisted = format_name(container) in ("mpeg", "flv")
            if unlisted and self._rank:
                container.close()
                container = open_section(file, section, thorough=True)
        mixes = _ranked_mixes(container, part.video_stream_id)
        if unlisted:
            self.has_alternative |= len(mixes) > self._rank or not self._rank
            mixes = [*mixes[:1], *mixes]
        else:
            self.has_alternative |= len(mixes) > self._rank + 1
        streams = mixes[self._rank] if self._rank < len(mixes) else []
        for stream in streams:
            stream.codec_context.thread_count = 1
        if len(streams) > 1:
            self._lookahead = _INTERLEAVE
        return container, streams

    def _decode(
        self,
        container: InputContainer,
        channels: list[Any],
        section: Section,
        part: RecordingInfo,
        start: int,
        time: int,
    ) -> Iterator[_Block]:
        shift = part.shift
        scale = float(channels[0].time_base * SECOND)
        for packet in chain(demux_packets(container, channels), _flushes(channels)):
            self._source.tick()
            stream = packet.stream
            retiming = section.retimings.get(stream.id)
            if packet.pts is not None:
                pts = round(packet.pts * scale)
                pts = retiming.played(pts) if retiming else pts
                if len(part.shifts) > 1 and is_jump(pts + shift - time):
                    shift = min(part.shifts, key=lambda other: abs(pts + other - time))
                time = pts + shift
                if time < start - _PRE_ROLL:
                    continue
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                values = frame.to_ndarray()
                rate = frame.sample_rate
                if frame.pts is not None:
                    pts = round(frame.pts * scale)
                    time = (retiming.played(pts) if retiming else pts) + shift
                    if retiming:
                        rate = max(round(rate * retiming.speed_at(pts)), 1)
                form = (rate, values.size // frame.samples, len(values) > 1)
                end = time + frame.samples * SECOND // rate
                yield _Block(time, end, form, values, channels.index(stream), frame.layout)
                time = end


def _flushes(streams: Sequence[Any]) -> Iterator[Any]:
    """Yield the empty packet that makes each stream's decoder give up its last frames."""
    for stream in streams:
        packet: Any = av.Packet()
        packet.stream = stream
        yield packet


def _sound_sections(file: BinaryIO, section: Section) -> Iterator[Section]:
    """Cut a transport stream wherever its sound moves to another packet id or codec."""
    if section.format != TRANSPORT:
        yield section
        return
    start = section.start
    while start < section.end:
        cut = Section(start, section.end, TRANSPORT, ProgrammeFinder(sound=True), searched=start)
        yield cut
        cut.search_to(file, cut.end)
        start = cut.end


def _ranked_mixes(container: InputContainer, video_stream_id: int) -> list[list[Any]]:
    """List the decodable soundtracks, best first. Each is one stream, or one mono stream for each channel."""
    best = container.streams.best("audio")
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    programme = programme_of(container, video_stream_id) if len(container.streams.video) > 1 else None
    if programme:
        streams = [stream for stream in streams if stream.id in programme]
    soundtracks = [stream for stream in streams if not stream.disposition & _ABOUT_THE_VIDEO]
    mixes = defaultdict[object, list[Any]](list)
    for stream in sorted(
        soundtracks or streams,
        key=lambda track: (track is not best, not track.disposition & Disposition.default),
    ):
        codec = stream.codec_context
        is_channel = codec.name.startswith("pcm_") and codec.layout.nb_channels == 1
        mixes[(stream.language, stream.time_base) if is_channel else stream.index].append(stream)
    return list(mixes.values())


def _is_audible(samples: Samples) -> bool:
    return bool(np.abs(samples).max(initial=0) > _SILENCE)


def _mono_mix(tracks: _Tracks, span: Span) -> Samples | None:
    covered = [
        sum(max(min(block.end, span.end) - max(block.start, span.start), 0) for block in blocks)
        for blocks in tracks
    ]
    if 2 * max(covered, default=0) < span.end - span.start:
        return None
    channels, firsts, lasts = zip(*(_lay_out(blocks, span, stereo=False) for blocks in tracks), strict=True)
    return _average(channels)[min(firsts) : max(lasts)]


def _stereo_mix(tracks: _Tracks, span: Span) -> Samples | None:
    return _average([_lay_out(blocks, span, stereo=True)[0] for blocks in tracks]) if tracks else None


def _average(tracks: Sequence[Samples]) -> Samples:
    """Average tracks as the channels of one. Spare, silent tracks beyond a stereo pair do not count."""
    count = max(sum(map(_is_audible, tracks)), min(len(tracks), 2))
    return np.asarray(np.sum(tracks, axis=0) / np.float32(count))


def _lay_out(blocks: Sequence[_Block], span: Span, *, stereo: bool) -> tuple[Samples, int, int]:
    """Return one track's samples for a whole span, and the indices at which its audio starts and stops.

    Each unbroken run is placed by its first timestamp, so the result does not depend on how the video is
    split into chunks.
    """
    runs: list[list[_Block]] = []
    expected_start = 0
    for block in blocks:
        if not runs or block.form != runs[-1][0].form or abs(block.start - expected_start) > _SLIP:
            runs.append([])
            expected_start = block.start
        runs[-1].append(block)
        expected_start += block.end - block.start
    new_rate = STEREO_RATE if stereo else SAMPLE_RATE
    count = (span.end - span.start) * new_rate // SECOND
    samples = np.zeros((count, 2) if stereo else count, np.float32)
    first = len(samples)
    last = 0
    for run in runs:
        rate = run[0].form[0]
        # Cut at the file's own rate, so that the resampled sound lies exactly on the span's grid.
        early = max(span.start - run[0].start, 0) * rate // SECOND
        values = soxr.resample(_mixed(run, stereo=stereo)[early:], rate, new_rate)
        offset = max(run[0].start - span.start, 0) * new_rate // SECOND
        values = values[: max(len(samples) - offset, 0)]
        if len(values):
            samples[offset : offset + len(values)] = values
            first = min(first, offset)
            last = max(last, offset + len(values))
    return samples, first, last


def _mixed(run: Sequence[_Block], *, stereo: bool) -> Samples:
    """Mix a run's channels to mono, (samples,), or to stereo, (samples, 2), with full scale at 1."""
    _, channels, planar = run[0].form
    values = np.concatenate([block.values for block in run], axis=1)
    rows = values if planar else values.reshape(-1, channels).T
    mixed = rows.T.astype(np.float32) if stereo else rows.mean(axis=0, dtype=np.float32)
    if values.dtype.kind != "f":
        mixed = mixed / np.float32(1 << 8 * values.itemsize - 1)
    if values.dtype.kind == "u":
        mixed -= 1
    mixed = np.nan_to_num(mixed, copy=False, posinf=0, neginf=0)
    return np.asarray(mixed @ _stereo_gains(run[0].layout) if stereo else mixed)


def _stereo_gains(layout: av.AudioLayout) -> Samples:
    """Return each channel's gain to the left and right: ITU-R BS.775's downmix, scaled to keep the power."""
    gains = np.zeros((layout.nb_channels, 2), np.float32)
    for row, channel in zip(gains, layout.channels, strict=True):
        side = {"L": (1, 0), "R": (0, 1)}.get(channel.name[-1], (1, 1))
        if not channel.name.startswith("LFE") or len(gains) == 1:
            row[:] = np.multiply(side, 1 if channel.name in ("FL", "FR") else np.sqrt(0.5))
    return np.asarray(gains / np.linalg.norm(gains, axis=0).max())
