"""Makes the small and large inputs that are timed, each on first use."""

from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

import clipgist
from benchmarks import footage
from benchmarks.footage import Form
from benchmarks.timings.floors import SEGMENTS
from clipgist.features.embed import Embed
from tools.synthetic import drift, made_up_model, write_curve_store, write_grid_store

SIZES = SMALL, LARGE = "small", "large"

_240P = Form(426, 240, 24, 250_000)
_720P = Form(1280, 720, 24, 2_000_000)
_VP9 = Form(1920, 1080, 30, 2_500_000, "libvpx-vp9")


class Inputs:
    """Each method that takes a size gives the path of that input. docs/performance.md describes them."""

    def __init__(self, source: Path | None, folder: Path, scale: float) -> None:
        self._source = source
        self._folder = folder
        self._scale = scale
        self._numbers = count()
        for name in ("video", "vp9", "files", "store", "grids", "ridge", "network", "trained"):
            setattr(self, name, cache(getattr(self, name)))

    def new(self, suffix: str = "") -> Path:
        """Return a path that nothing has used."""
        return self._folder / f"{next(self._numbers)}{suffix}"

    def video(self, size: str) -> Path:
        if size == SMALL:
            return self._looped(footage.encoded(_720P, self._source, 6), 6)
        return self._looped(footage.excerpt("1080p", self._source), 30 * self._scale)

    def vp9(self, size: str) -> Path:
        if size == SMALL:
            return self.video(SMALL)
        return self._looped(footage.encoded(_VP9, self._source, 5), 60 * self._scale)

    def files(self, size: str) -> Path:
        file = self._looped(footage.encoded(_240P, self._source, 3), 3)
        footage.distinct_copies(folder := self.new(), [file] * self._count(size, 2, 100))
        return folder

    def store(self, size: str) -> Path:
        """Make a labelled store of `embed`, whose made-up vectors follow the labels a little."""
        random = np.random.default_rng(SIZES.index(size))
        return self._curve_store(random, self._count(size, 5, 40), 60 if size == SMALL else 250)

    def grids(self, size: str) -> Path:
        scores = np.linspace(0, 1, self._count(size, 50, 300))
        write_grid_store(path := self.new(), scores, frames=SEGMENTS)
        return path

    def ridge(self) -> Path:
        """Train a model that reads gist."""
        made_up_model(folder := self.new())
        return folder / "model"

    def network(self) -> Path:
        """Train an attention model, which reads `frames`."""
        clipgist.train(self.grids(SMALL), path := self.new(), kind="attention", epochs=1, progress=False)
        return path

    def trained(self) -> Path:
        """Train a model that suits `store`, on other videos."""
        store = self._curve_store(np.random.default_rng(len(SIZES)), 6, 50, name="other")
        clipgist.train(store, path := self.new(), progress=False)
        return path

    def _count(self, size: str, small: int, large: int) -> int:
        return small if size == SMALL else max(small, round(large * self._scale))

    def _looped(self, video: Path, seconds: float) -> Path:
        return footage.looped(video, self.new(".mp4"), seconds)

    def _curve_store(self, random: np.random.Generator, videos: int, clips: int, name: str = "v") -> Path:
        direction = np.random.default_rng(0).normal(size=Embed().size)
        curves = drift(random, clips, videos, 2).T
        vectors = [drift(random, clips, len(direction), 2) + 0.1 * np.outer(c, direction) for c in curves]
        return write_curve_store(self.new(), curves, vectors, name)
