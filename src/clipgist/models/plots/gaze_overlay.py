"""Draws predicted gaze over a video's own frames, and carries it along between the frames that have a map."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from clipgist.video.stills import Pixels

LEGEND = "Predicted gaze: the redder a place, the more people are likely to look at it."

Heat = NDArray[np.float32]
"""Rows x columns values from 0 to 1."""

_FLOW_SIDE = 112
_OPACITY = 0.5
# Two frames have a cut between them if, once motion is undone, they differ by this much of the grey scale.
_CUT_ERROR = 0.08
# In violent motion all frames do, so a cut must also differ this many times as much as the frames near it.
_CUT_RATIO = 2


def heat_of(shares: NDArray[np.floating]) -> Heat:
    """Enlarge one frame's shares of gaze smoothly, and scale them so that the greatest is 1."""
    heat = cv2.resize(shares.astype(np.float32), (_FLOW_SIDE, _FLOW_SIDE), interpolation=cv2.INTER_CUBIC)
    return np.asarray(heat.clip(0) / heat.max(), np.float32)


def draw(image: Pixels, heat: Heat) -> Pixels:
    """Return an image in its own colours, under a heat map that runs from clear through blue to red."""
    strength = cv2.resize(heat, (image.shape[1], image.shape[0]))
    glow = cv2.applyColorMap(cv2.convertScaleAbs(strength, alpha=205, beta=20), cv2.COLORMAP_TURBO)
    weights = np.clip(4 * strength - 0.2, 0, 1) * np.float32(_OPACITY)
    return np.asarray(cv2.blendLinear(cv2.cvtColor(glow, cv2.COLOR_BGR2RGB), image, weights, 1 - weights))


def follow(
    frames: Iterable[tuple[int, Pixels]], maps: Mapping[int, NDArray[np.floating]]
) -> Iterator[tuple[int, Pixels, Heat]]:
    """Yield each frame with its heat. `frames` come in order, each after its index, and some have `maps`.

    A frame between two maps gets a blend of both, each moved along the optical flow. No map crosses a
    cut, so a shot that has none stays clear. The frames from one map to the next are held at once.
    """
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    held: list[tuple[int, Pixels]] = []
    for index, image in frames:
        held.append((index, image))
        if index in maps:
            yield from _between(held, maps, flow)[:-1]
            held = held[-1:]
    yield from _between(held, maps, flow) if held else ()


def _between(
    frames: Sequence[tuple[int, Pixels]], maps: Mapping[int, NDArray[np.floating]], flow: cv2.DISOpticalFlow
) -> list[tuple[int, Pixels, Heat]]:
    greys = [
        cv2.cvtColor(
            cv2.resize(image, (_FLOW_SIDE, _FLOW_SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY
        )
        for _, image in frames
    ]
    forwards = _carry(maps.get(frames[0][0]), greys, flow)
    backwards = _carry(maps.get(frames[-1][0]), greys[::-1], flow)[::-1]
    shares = np.linspace(0, 1, len(frames))
    blended = []
    for (index, image), earlier, later, share in zip(frames, forwards, backwards, shares, strict=True):
        if earlier is None or later is None:
            heat = later if earlier is None else earlier
        else:
            heat = earlier + np.float32(share) * (later - earlier)
        blended.append((index, image, np.zeros((1, 1), np.float32) if heat is None else heat))
    return blended


def _carry(
    shares: NDArray[np.floating] | None, greys: Sequence[NDArray[Any]], flow: cv2.DISOpticalFlow
) -> list[Heat | None]:
    """Move the first frame's map to each of the others, as far as the first cut."""
    carried: list[Heat | None] = [None] * len(greys)
    if shares is None:
        return carried
    carried[0] = heat = heat_of(shares)
    places = np.indices((_FLOW_SIDE, _FLOW_SIDE), np.float32)[::-1].transpose(1, 2, 0)
    backs = [
        places + flow.calc(grey, before, np.zeros_like(places, order="C")) for before, grey in pairwise(greys)
    ]
    errors = [
        cv2.absdiff(_moved(before, back), grey).mean() / 255
        for (before, grey), back in zip(pairwise(greys), backs, strict=True)
    ]
    sources = np.zeros_like(places)
    for step, (back, error) in enumerate(zip(backs, errors, strict=True), 1):
        near = errors[max(step - 3, 0) : step - 1] + errors[step : step + 2]
        if error > max(_CUT_ERROR, _CUT_RATIO * np.median(near or [0])):
            break
        # Moving the offsets, and not the map, keeps it from blurring a little with each frame.
        sources = back - places + _moved(sources, back)
        carried[step] = _moved(heat, places + sources)
    return carried


def _moved(values: NDArray[Any], sources: NDArray[Any]) -> NDArray[Any]:
    """Return, for each pixel, the value at the (x, y) that `sources` gives it."""
    columns, rows = cv2.split(np.ascontiguousarray(sources))
    return cv2.remap(values, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
