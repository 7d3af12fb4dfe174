"""Generates synthetic footage of a walk down a drawn street, for the demo and the tests."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, islice
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

_PACE = 1.6  # Metres a second.
_PLOT = 7.0
_PLOTS_IN_VIEW = 9
_HALF_STREET = 5.0
_EYE = 1.7
_TREE_LINE = 3.2
_NEAREST = 2  # Metres. Anything closer is drawn as if it were this far.
_SUBPIXEL_BITS = 4
_CROWN = np.linspace(0, 2 * np.pi, 14, endpoint=False)

Colour = tuple[float, ...]
Point = tuple[float, float, float]
Trees = Callable[[float], float]
"""A function from a time in seconds to how green the street is then, from 0 to 1."""


def write_walk(
    path: Path,
    *,
    seconds: float,
    seed: int = 0,
    size: tuple[int, int] = (640, 360),
    rate: int = 30,
    trees: Trees | None = None,
) -> None:
    """Write a walk as a video file. The other arguments are those of `walk_frames`."""
    frames = walk_frames(seed=seed, size=size, rate=rate, trees=trees)
    write_video(path, islice(frames, round(seconds * rate)), size=size, rate=rate)


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]], *, size: tuple[int, int], rate: int) -> None:
    """Write RGB frames of one (width, height) as an H.264 MP4 file, atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    with open(draft, "wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "g": str(2 * rate)})
        stream.width, stream.height = size
        for image in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    draft.replace(path)


def walk_frames(
    *, seed: int, size: tuple[int, int], rate: float, trees: Trees | None = None
) -> Iterator[NDArray[np.uint8]]:
    """Yield (height, width, 3) uint8 RGB frames without end.

    Args:
        seed: Chooses the street. The view at a given time does not depend on the frame rate.
        size: The (width, height) in pixels.
        rate: Frames per second.
        trees: How large the trees are at each time. There are none by default.
    """
    width, height = size
    sky = np.random.default_rng(seed).uniform((90, 130, 170), (230, 190, 240))
    backdrop = np.repeat(np.linspace(sky, (235, 225, 210), height)[:, None], width, axis=1).astype(np.uint8)
    for number in count():
        yield _Camera(backdrop.copy(), number / rate).draw_street(seed, trees)


class _Camera:
    """Projects with plain floats, which for a few corners at a time is several times quicker than NumPy."""

    def __init__(self, image: NDArray[np.uint8], time: float) -> None:
        self._image = image
        self._position = (0.9 * math.sin(time / 3), _EYE + 0.03 * math.sin(time * 11), time * _PACE)
        height, width = image.shape[:2]
        self._centre = (width * (0.5 + 0.06 * math.sin(time / 2)), height * 0.55)
        self._focus = (0.6 * width, -1.07 * height)

    def draw_street(self, seed: int, trees: Trees | None) -> NDArray[np.uint8]:
        here = self._position[2]
        self._fill(_ground(-99, 99, here, here + 999), (150, 145, 138))
        self._fill(_ground(-3, 3, here, here + 999), (82, 84, 90))
        nearest = int(here // _PLOT)
        for plot in reversed(range(nearest, nearest + _PLOTS_IN_VIEW)):
            for corners, colour in _plot_polygons(seed, plot):
                self._fill(corners, colour)
            if trees:
                start = plot * _PLOT
                for x in (-_TREE_LINE, _TREE_LINE):
                    # A tree is most in view a few seconds before it is passed.
                    self._tree(x, start, 2.2 * trees(start / _PACE - 5))
        return self._image

    def _tree(self, x: float, z: float, radius: float) -> None:
        if radius > 0.3:
            self._fill(
                [(x - 0.15, 0, z), (x - 0.15, 2.5, z), (x + 0.15, 2.5, z), (x + 0.15, 0, z)], (90, 60, 35)
            )
            crown = [(x + radius * math.cos(a), 2 + radius * (1 + math.sin(a)), z) for a in _CROWN]
            self._fill(crown, (40, 120 + 30 * math.sin(z), 50))

    def _fill(self, corners: Sequence[Point], colour: Colour) -> None:
        if max(z for _, _, z in corners) - self._position[2] > _NEAREST:
            pixels = np.array([self._project(corner) for corner in corners], np.int32)
            cv2.fillConvexPoly(self._image, pixels, colour, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _project(self, point: Point) -> tuple[int, int]:
        """Return where a point is in the picture, in OpenCV's fixed-point pixels."""
        depth = max(point[2] - self._position[2], _NEAREST)
        column = self._centre[0] + self._focus[0] * (point[0] - self._position[0]) / depth
        row = self._centre[1] + self._focus[1] * (point[1] - self._position[1]) / depth
        return round(column * 2**_SUBPIXEL_BITS), round(row * 2**_SUBPIXEL_BITS)


@lru_cache(2 * _PLOTS_IN_VIEW)
def _plot_polygons(seed: int, plot: int) -> list[tuple[list[Point], Colour]]:
    """Return the road marking and the two houses of one plot of the street, in the order of drawing."""
    start = plot * _PLOT
    random = np.random.default_rng((seed, plot))
    polygons: list[tuple[list[Point], Colour]] = [(_ground(-0.08, 0.08, start, start + 3), (225, 225, 215))]
    for x in (-_HALF_STREET, _HALF_STREET):
        paint = random.uniform(70, 225, 3) * (1, 0.9, 0.85)
        floors = int(random.integers(2, 5))
        roof = 3 * floors
        front: list[Point] = [(x, 0, start), (x, roof, start), (3 * x, roof, start), (3 * x, 0, start)]
        polygons.append((front, tuple(paint * 0.75)))
        polygons.append((_wall(x, 0, roof, start, start + _PLOT), tuple(paint)))
        for floor in range(floors):
            for z in (start + 1, start + 4):
                glass = random.uniform(30, 70) * np.array((1, 1.2, 1.5))
                polygons.append((_wall(x, 3 * floor + 1, 3 * floor + 2.4, z, z + 2), tuple(glass)))
    return polygons


def _ground(left: float, right: float, near: float, far: float) -> list[Point]:
    return [(left, 0, near), (right, 0, near), (right, 0, far), (left, 0, far)]


def _wall(x: float, low: float, high: float, near: float, far: float) -> list[Point]:
    return [(x, low, near), (x, high, near), (x, high, far), (x, low, far)]
