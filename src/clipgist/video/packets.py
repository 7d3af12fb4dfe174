"""A stream's packets on one clock, which reads zero at the first shown frame."""

from collections.abc import Callable, Iterator
from itertools import chain, dropwhile
from typing import BinaryIO, NamedTuple

import av
from av.video.stream import VideoStream

from clipgist.errors import VideoError
from clipgist.video import structure
from clipgist.video.container import open_container
from clipgist.video.spans import FOREVER, SECOND

# Formats whose seeks land exactly on a key frame. Others are demuxed from the start.
_INDEXED = ("mov", "matroska")
# Formats that are joined end to end as plain bytes, which makes their clock jump.
_JOINABLE = ("mpegts", "mpeg")
_CLOCK_SLIP, _CLOCK_JUMP = SECOND // 4, 60 * SECOND
_OPENING_PACKETS = 120
REORDER_DEPTH = 17  # No codec holds back more frames than this to reorder them.
NO_FRAMES = "the file has a header but no readable frames; copy or download it again"

Timed = tuple["av.Packet[VideoStream]", int]


class Clock(NamedTuple):
    """How a file's timestamps become the picture's times, for another stream to keep step."""

    origin: int
    shifts: set[int]
    """What is added in each part of a file that was joined from several, as far as it has been read."""
    indexed: bool


def is_jump(step: int) -> bool:
    return not -_CLOCK_SLIP <= step <= _CLOCK_JUMP


class Demuxer:
    """Reads one file's picture packets from any time. `tick` is called for each packet read."""

    def __init__(self, file: BinaryIO, tick: Callable[[], None]) -> None:
        self._file, self._tick = file, tick
        self.container, self.stream = open_container(file)
        self.format = self.container.format.name.split(",")[0]
        self.indexed = self.format in _INDEXED
        self.joinable = self.format in _JOINABLE
        self.usual_duration = round(SECOND / (self.stream.guessed_rate or self.stream.average_rate or 25))
        self._origin, self._shifts = 0, set[int]()
        times = self._opening_times()
        self._origin, self._latest = min(times), FOREVER
        self._shifts = {-self._origin}
        self.clock = Clock(self._origin, self._shifts, self.indexed)
        # Where a stream that reorders frames has ascending times, they tell only the decoding order.
        self.reordered_blindly = bool(self.stream.codec_context.has_b_frames) and times == sorted(times)

    def close(self) -> None:
        self.container.close()

    def duration_of(self, packet: "av.Packet[VideoStream]") -> int:
        return round((packet.duration or 0) * SECOND * packet.time_base) or self.usual_duration

    def lacks_its_end(self, duration: int) -> bool:
        """Whether a file that ended at `duration` shows that there was more, as a half-copied one does."""
        file = self._file
        if self.format == "mpegts":
            return structure.ends_inside_a_transport_packet(file)
        if self.format == "avi":
            claimed = self.stream.frames * self.usual_duration > duration + SECOND
            return structure.shorter_than_its_riff_header(file) or (claimed and structure.ends_in_zeros(file))
        if self.format == "mov" and len(index := self.stream.index_entries):
            past_the_end = index[-1].pos + index[-1].size > structure.size_of(file)
            return past_the_end or structure.broken_fragment(file) is not None
        return False

    def packets_from_key(self, key: int) -> Iterator[Timed]:
        """Packets from the first key frame at or after `key`. A file without an index is read on."""
        packets = self._reading if not self.indexed and self._latest < key else self.packets(key)
        return dropwhile(lambda timed: key > 0 and not (timed[0].is_keyframe and timed[1] >= key), packets)

    def packets(self, time: int) -> Iterator[Timed]:
        """Packets and their times, from a key frame that is shown at or before `time` if there is one."""
        if self.indexed and self.stream.time_base:
            # An index may be in decoding time, and so land just after the frame that is wanted.
            for margin in (0, SECOND):
                try:
                    target = (time - margin + self._origin + 1) / SECOND / self.stream.time_base
                    self.container.seek(int(target), stream=self.stream)
                    packets = self._from_key_frame()
                    first = next(packets, None)
                except av.FFmpegError:
                    break
                if first and first[1] <= time:
                    return chain([first], packets)
        self.container.close()
        self.container, self.stream = open_container(self._file)
        return self._from_key_frame()

    def _opening_times(self) -> list[int]:
        times, first_key = [], None
        try:
            for packet, time in self._from_key_frame():
                first_key = time if first_key is None else first_key
                # Frames before the first key frame lean on pictures that the file lacks.
                if time >= first_key and not packet.is_discard:
                    times.append(time)
                    if len(times) == _OPENING_PACKETS:
                        break
        except av.FFmpegError:
            pass  # The damage is reported by the scan that meets it.
        if not times:
            raise VideoError(NO_FRAMES)
        return times

    def _from_key_frame(self) -> Iterator[Timed]:
        self._reading = dropwhile(lambda timed: not timed[0].is_keyframe, self._timed())
        return self._reading

    def _timed(self) -> Iterator[Timed]:
        base = self.stream.time_base
        scale = float(base * SECOND) if base else 0.0
        shift, latest, previous = -self._origin, None, None
        for packet in self.container.demux(self.stream):
            self._tick()
            if not packet.size:
                continue
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is None:
                time = -self._origin if latest is None else latest + self.duration_of(packet)
            else:
                time = round(stamp * scale) + shift
            if self.joinable and packet.dts is not None:
                clock = round(packet.dts * scale)
                if latest is not None and previous is not None and is_jump(clock - previous):
                    shift += latest + self.usual_duration - time
                    self._shifts.add(shift)
                    time = latest + self.usual_duration
                previous = clock
            self._latest = latest = time if latest is None else max(latest, time)
            yield packet, time
