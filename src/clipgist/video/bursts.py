"""Decodes frames a few at a time, before any of them is used.

Decoding and summing push each other's code and data out of the processor's caches, so both are faster when
they take turns less often.
"""

from collections.abc import Iterable, Iterator

from clipgist.video.display import Picture

_MOST_FRAMES = 8
_MOST_PIXELS = _MOST_FRAMES * 1920 * 1080


def in_bursts(pictures: Iterable[tuple[int, Picture]]) -> Iterator[tuple[int, Picture]]:
    """Yield the same numbered pictures, but take several from the decoder before passing them on.

    A picture that follows a gap is passed on at once, since each of those can take long to reach.
    """
    previous = -1
    burst = []
    pixels = 0
    for index, picture in pictures:
        burst.append((index, picture))
        pixels += picture.frame.width * picture.frame.height
        if len(burst) == _MOST_FRAMES or pixels >= _MOST_PIXELS or index > previous + 1:
            yield from burst
            burst = []
            pixels = 0
        previous = index
    yield from burst
