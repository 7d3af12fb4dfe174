"""Finds the pauses in a video's sound, at which a cut interrupts no word or loud noise."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipgist.arrays import Mask
from clipgist.editing.source import open_sound
from clipgist.video.frames import run_guarded
from clipgist.video.sound import STEREO_RATE
from clipgist.video.spans import SECOND, Span

_HOP = SECOND // 100
# The silence before a p or a t is shorter than this many hops.
_PAUSE_HOPS = 13
# A pause has a tenth of the power, or less, of the loudest sound among this many hops around it.
_CONTEXT_HOPS = 301
_PAUSE_POWER = 0.1
_SILENT_POWER = 1e-6  # 60 dB below full scale.
_READ_AT_ONCE = 20 * SECOND

Powers = NDArray[np.float32]


def find_pauses(location: str, sound: str, spans: Sequence[Span], times: NDArray[np.int64]) -> Mask | None:
    """Listen to some spans, and say which of these times lie in a pause, or return None if there is no sound.

    Args:
        location: The video.
        sound: The file that holds its sound.
        spans: What to listen to, in order and without overlap.
        times: Ascending times in microseconds.
    """
    is_quiet = np.zeros(len(times), bool)
    has_sound = False
    for span, powers in run_guarded(_powers, location, sound, spans):
        has_sound = True
        heard = slice(*np.searchsorted(times, span))
        hops = np.minimum((times[heard] - span.start) // _HOP, len(powers) - 1)
        is_quiet[heard] = _are_pauses(powers)[hops]
    return is_quiet if has_sound else None


def _are_pauses(powers: Powers) -> Mask:
    # A mean of a few hops, so that a single click is not taken for the level of the sound around it.
    smooth = _windows(powers, 3).mean(axis=1)
    loudest = _windows(smooth, _CONTEXT_HOPS).max(axis=1)
    level = _windows(smooth, _PAUSE_HOPS).max(axis=1)
    return np.asarray(level <= np.maximum(_PAUSE_POWER * loudest, _SILENT_POWER))


def _windows(values: Powers, length: int) -> Powers:
    """Return the odd number of values that are centred on each one."""
    return sliding_window_view(np.pad(values, length // 2, mode="edge"), length)


def _powers(
    location: str, sound: str, spans: Sequence[Span], tick: Callable[[], None]
) -> Iterator[tuple[Span, Powers]]:
    """Yield each span that has sound, with the mean power of each of its hops."""
    hop_values = 2 * STEREO_RATE * _HOP // SECOND
    with open_sound(location, sound, spans[-1].end, tick) as reader:
        for span in spans:
            powers = np.zeros(-((span.start - span.end) // _HOP), np.float32)
            has_sound = False
            for first in range(0, len(powers), _READ_AT_ONCE // _HOP):
                part = powers[first : first + _READ_AT_ONCE // _HOP]
                start = span.start + first * _HOP
                samples = reader.stereo(Span(start, start + len(part) * _HOP))
                if samples is not None:
                    has_sound = True
                    part[:] = np.square(samples).reshape(-1, hop_values).mean(axis=1)
            if has_sound:
                yield span, powers
