"""Reads and writes SMPTE timecodes, at any frame rate."""

import re
from fractions import Fraction
from typing import NamedTuple, Self

_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.,])(\d{1,3})")


class Timecodes(NamedTuple):
    """Counts frames as a video's own timecode does."""

    frames_a_second: int
    """The frame rate, rounded: timecode at 29.97 counts to 30."""
    dropped: int
    """How many numbers drop-frame timecode skips at the start of each minute but every tenth. Otherwise 0."""
    first: int
    """The number of the video's first frame."""

    @classmethod
    def of(cls, start: str | None, fps: Fraction) -> Self:
        """Return the timecodes of a video that starts at `start`, or at zero if that is not a timecode."""
        rate = max(round(fps), 1)
        match = _TIMECODE.fullmatch(start or "")
        if not match:
            return cls(rate, 0, 0)
        dropped = rate // 15 if match[4] != ":" and rate % 30 == 0 else 0
        minutes = 60 * int(match[1]) + int(match[2])
        first = (60 * minutes + int(match[3])) * rate + int(match[5]) - dropped * (minutes - minutes // 10)
        return cls(rate, dropped, first)

    def text(self, frame: int) -> str:
        """Return the timecode of a frame, counted from 00:00:00:00."""
        minute = 60 * self.frames_a_second - self.dropped
        tens, rest = divmod(frame, 10 * minute + self.dropped)
        frame += self.dropped * (9 * tens + max(rest - self.dropped, 0) // minute)
        seconds, frames = divmod(frame, self.frames_a_second)
        separator = ";" if self.dropped else ":"
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{frames:02}"
