"""Writes the sample data of the manual's walk-throughs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.synthetic.footage import write_video
from clipgist.synthetic.labelled_video import invented_curve, write_invented_walk, write_walk_with_trees
from clipgist.synthetic.slides import slides

_RATE = 5
_SLIDE_SIZE = (640, 480)
_SLIDE_SECONDS = 4
_SEEDS = range(1, 7)
_SECONDS = 50
_PEAKS = 2


class Sample(NamedTuple):
    """Holds the function that fills a folder with one sample, and the text that describes its files."""

    write: Callable[[Path], None]
    about: str


def _write_video(folder: Path) -> None:
    frames = (slide for slide in slides(_SLIDE_SIZE).values() for _ in range(_SLIDE_SECONDS * _RATE))
    write_video(folder / "slides.mp4", frames, size=_SLIDE_SIZE, rate=_RATE)


def _write_audience(folder: Path) -> None:
    (folder / "exports").mkdir()

    def write(seed: int, path: Path) -> None:
        curve = invented_curve(np.random.default_rng((seed, 1)), _PEAKS)
        write_walk_with_trees(path, seed, curve, seconds=_SECONDS, rate=_RATE)
        if seed in _SEEDS:
            (folder / f"exports/{path.stem}.csv").write_text(_retention_export(curve))

    videos = {seed: folder / f"videos/walk-{seed}.mp4" for seed in _SEEDS}
    videos[_SEEDS.stop] = folder / "new-walk.mp4"
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, videos, videos.values()))


def _retention_export(curve: NDArray[np.float64]) -> str:
    """Return a table in YouTube Studio's form, of an audience that dwindles and comes back for the bumps."""
    still_watching = 35 + 65 * np.exp(-np.linspace(0, 4, len(curve)))
    retention = still_watching * (1 + 0.25 * curve)
    rows = (f"{position},{value:.2f}\n" for position, value in enumerate(retention))
    return "".join(["Video position (%),Absolute audience retention (%)\n", *rows])


def _write_replays(folder: Path) -> None:
    def write(seed: int) -> None:
        write_invented_walk(
            folder / f"videos/walk-{seed}.mp4", seed, seconds=_SECONDS, rate=_RATE, peaks=_PEAKS
        )

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, _SEEDS))


SAMPLES = {
    "video": Sample(
        _write_video,
        "slides.mp4 shows colour bars, a title, a temple, a portrait, a flower, credits and black, "
        f"for {_SLIDE_SECONDS} s each.\n"
        "The photographs are the sample images of scikit-learn (CC BY 2.0) and Matplotlib.",
    ),
    "audience": Sample(
        _write_audience,
        f"videos/ holds {len(_SEEDS)} drawn walks, and exports/ holds the audience retention of each. "
        "new-walk.mp4 has none.\n"
        "The retention is invented: it falls with time, and rises where there are trees.",
    ),
    "replays": Sample(
        _write_replays,
        f"videos/ holds {len(_SEEDS)} drawn walks, each with a most-replayed curve in its .info.json file.\n"
        "The curves are invented: they rise where there are trees.",
    ),
}
