"""Joins the sound of segments without clicks, and in step with their frames."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from clipgist.editing.plan import Segment
from clipgist.video.sound import STEREO_RATE, Samples, Sound
from clipgist.video.spans import SECOND, Span

_FADE = STEREO_RATE // 100


def soundtrack(sound: Sound, segments: Sequence[Segment], time_base: Fraction) -> Iterator[Samples]:
    """Yield each segment's samples, (samples, 2), which last exactly as long as its frames do.

    The sound fades for 10 ms on each side of a jump. Between segments that follow on, it is unbroken.
    """
    ticks = 0
    done = 0
    overhang = np.zeros((_FADE, 2), np.float32)
    for segment, following in zip(segments, [*segments[1:], None], strict=True):
        ticks += segment.ticks
        count = round(ticks * time_base * STEREO_RATE) - done
        done += count
        end = segment.span.start + (count + _FADE + 1) * SECOND // STEREO_RATE
        samples = sound.stereo(Span(segment.span.start, end))
        if samples is None:
            samples = np.zeros((count + _FADE, 2), np.float32)
        fade = min(_FADE, count // 2)
        rise = (np.sin(np.linspace(0, np.pi / 2, fade, dtype=np.float32)) ** 2)[:, None]
        # A file's times are rounded, so even segments that follow on are blended.
        samples[:fade] = samples[:fade] * rise + overhang[:fade] * (1 - rise)
        if following and following.frames.start == segment.frames.stop:
            overhang = samples[count : count + _FADE].copy()
        else:
            overhang = np.zeros_like(overhang)
            samples[count - fade : count] *= rise[::-1]
        yield samples[:count].clip(-1, 1)
