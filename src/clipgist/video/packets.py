"""Demuxes a file's video packets onto one clock, which reads zero at the first shown frame."""

from collections.abc import Callable, Iterator
from itertools import dropwhile
from typing import BinaryIO

import av

from clipgist.errors import VideoError
from clipgist.video.joins import TRANSPORT
from clipgist.video.recording import Recording, RecordingInfo, TimedPacket
from clipgist.video.refusals import NO_FRAMES, SOUND_ONLY
from clipgist.video.sections import Section, section_after, section_at
from clipgist.video.spans import FOREVER, SECOND, Span
from clipgist.video.structure import size_of

REORDER_DEPTH = 17  # No codec holds back more frames than this to reorder them.
_BARE_HEADER = 8192
_WORTH_A_SEEK = 2 * SECOND


class Demuxer:
    """Reads a file's video packets from any time, playing its concatenated recordings one after another.

    Times are in microseconds. `tick` is called for each packet, to show that reading is making progress.
    """

    def __init__(self, file: BinaryIO, tick: Callable[[], None]) -> None:
        self._file = file
        self._tick = tick
        self._size = size_of(file)
        self.parts: list[RecordingInfo] = []
        """The recordings that have been met so far."""
        self.breaks: set[Span] = set()
        """The ends of recordings that are cut short and followed by another."""
        self.unread: str | None = None
        """Why a recording that has been met was passed over."""
        self.recording: Recording
        self._open_first_readable(section_at(file, 0, self._size), 0)
        self._number = 0
        self._latest = FOREVER

    def close(self) -> None:
        """Close the open recording. The file stays open."""
        self.recording.close()

    def packets_from_key(self, key: int) -> Iterator[TimedPacket]:
        """Yield (packet, pts) from the first key frame at or after the time `key`.

        If `key` is a little way ahead, or any way ahead in a file without a seek index, reading just goes on.
        """
        reach = _WORTH_A_SEEK if self.recording.indexed else FOREVER
        packets = self._reading if 0 < key - self._latest < reach else self.packets(key)
        return dropwhile(lambda timed: key > 0 and not (timed[0].is_keyframe and timed[1] >= key), packets)

    def packets(self, time: int) -> Iterator[TimedPacket]:
        """Yield (packet, pts) in decoding order, from a key frame at or before `time` if there is one.

        While this runs, `recording` is the one that the last packet came from.
        """
        self._reading = self._read(time)
        return self._reading

    def _read(self, time: int) -> Iterator[TimedPacket]:
        self._switch_to(max(number for number, part in enumerate(self.parts) if part.start <= max(time, 0)))
        self._latest = -FOREVER
        while True:
            recording = self.recording
            start = recording.part.start
            failure = None
            last = None
            try:
                for timed in recording.packets(max(time, start) if self._number else time):
                    self._latest = max(self._latest, timed[1])
                    if (last is None or timed[1] > last[1]) and not timed[0].is_discard:
                        last = timed
                    yield timed
            except av.FFmpegError as error:
                failure = error
            if last is None and time > start and not failure:
                time = start  # The seek landed past the end of an edit list.
                continue
            end = start if last is None else last[1] + recording.duration_of(last[0])
            if self._number + 1 == len(self.parts):
                cut_short = failure is not None or recording.is_truncated(end)
                following = section_after(self._file, recording.part.section, self._size)
                if following is None or not self._open_first_readable(following, end):
                    self._latest = FOREVER
                    if failure:
                        raise failure
                    return
                recording.close()
                self._number += 1
                if cut_short:
                    self.breaks.add(Span(max(end - 3 * recording.nominal_duration, start), end - 1))
            else:
                self._switch_to(self._number + 1)

    def _switch_to(self, number: int) -> None:
        if number != self._number:
            recording = Recording(self._file, self.parts[number], self._tick)
            self.recording.close()
            self.recording = recording
            self._number = number

    def _open_first_readable(self, first: Section, start: int) -> bool:
        """Open and add the first recording with video from this section on, and return whether there is one.

        Raises:
            VideoError: The whole file has none.
        """
        section: Section | None = first
        errors = []
        while section is not None:
            part = RecordingInfo(section, start)
            try:
                self.recording = Recording(self._file, part, self._tick)
            except VideoError as error:
                errors.append(error)
                # A recorder that restarts at once leaves a bare header, and a broadcast may open with sound.
                section.search_to(self._file, self._size)
                is_small = section.end - section.start < _BARE_HEADER
                is_bare = str(error) == NO_FRAMES and (
                    is_small or (section.format == TRANSPORT and not self.parts)
                )
                is_lead_in = str(error) == SOUND_ONLY and not self.parts
                if not is_bare and not is_lead_in:
                    self.unread = (
                        f"a recording that is joined to it at {start / SECOND:.1f} s was left out: {error}"
                    )
                section = section_after(self._file, section, self._size)
            else:
                self.parts.append(part)
                return True
        if not self.parts:
            raise errors[0]
        return False
