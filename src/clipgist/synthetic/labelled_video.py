"""Writes drawn walks, with invented curves that rise where trees line the street."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clipgist.labels.youtube import INVENTED, SIDECAR
from clipgist.synthetic.footage import write_walk

SECONDS = 160
_SIZE = (384, 216)
_RATE = 10
_BINS = 100
_PEAKS = 3


def write_invented_walk(
    path: Path, seed: int, *, seconds: int = SECONDS, rate: int = _RATE, peaks: int = _PEAKS
) -> None:
    """Write a video and its info file. The info file comes last, so a walk that has one is whole."""
    random = np.random.default_rng((seed, 1))
    curve = invented_curve(random, peaks)
    write_walk_with_trees(path, seed, curve, seconds=seconds, rate=rate)
    edges = np.linspace(0, seconds, _BINS + 1)
    bins = zip(edges[:-1].tolist(), edges[1:].tolist(), curve.tolist(), strict=True)
    info = {
        "id": path.stem,
        "title": f"Drawn walk {seed}",
        "duration": seconds,
        "view_count": int(10 ** random.uniform(4, 5)),
        INVENTED: True,
        "heatmap": [{"start_time": start, "end_time": end, "value": value} for start, end, value in bins],
    }
    path.with_suffix(SIDECAR).write_text(json.dumps(info))


def invented_curve(random: np.random.Generator, peaks: int) -> NDArray[np.float64]:
    """Return a value from 0 to 1 for each hundredth of a video, with one bump in each of `peaks` parts."""
    places = (np.arange(peaks) + random.uniform(0, 1, peaks)) / peaks
    widths = random.uniform(6, 12, peaks) / SECONDS
    bumps = np.exp(-0.5 * ((_bin_centres()[:, None] - places) / widths) ** 2)
    curve = bumps @ random.uniform(0.6, 1, peaks)
    return np.asarray((curve - curve.min()) / np.ptp(curve))


def write_walk_with_trees(
    path: Path, seed: int, curve: NDArray[np.float64], *, seconds: int, rate: int
) -> None:
    """Write a walk whose trees are largest where the curve is highest."""
    times = _bin_centres() * seconds
    write_walk(
        path,
        seconds=seconds,
        seed=seed,
        size=_SIZE,
        rate=rate,
        trees=lambda time: float(np.interp(time, times, curve)),
    )


def _bin_centres() -> NDArray[np.float64]:
    return (np.arange(_BINS, dtype=np.float64) + 0.5) / _BINS
