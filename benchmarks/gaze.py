"""Time the gaze metrics against a loop of scikit-learn and SciPy, and then the whole command."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import markdown
from clipgist.eye_tracking.analysis.density import SIDE, blurred, cells_of, on_grid
from clipgist.eye_tracking.analysis.saliency_metrics import Map, Points, compare
from clipgist.synthetic.footage import write_walk
from clipgist.tables.writing import to_csv
from tools import plain_saliency as plain
from tools.usage import measure

SCREEN, SIGMA, VIEWERS = (1024, 768), 13.35, 20
# Like Memento10k's and VideoMem's: size, seconds, frames a second, and frames that the model sees.
KINDS = (((640, 360), 3, 30, 5), ((1024, 576), 7, 24, 7))
RUNS = {
    "the paper's settings": ["--maps", "sparse.npz", "--preset", "paper"],
    "the defaults": ["--maps", "sparse.npz"],
    "a map for every frame": ["--maps", "dense.npz"],
}


def looks(random: np.random.Generator, size: tuple[int, int], count: int) -> np.ndarray:
    """Fixations around three places in a picture, as x and y."""
    places = random.uniform(0.15, 0.85, (3, 2)) * size
    return (random.choice(places, count) + random.normal(0, 25, (count, 2))).clip(0, np.subtract(size, 1)).T


def compare_metrics(frames: int) -> None:
    """Half are a model's 7x7 map against 20 viewers' eyes, and half are 10 viewers' against 10 others'."""
    random, size, cases = np.random.default_rng(0), KINDS[0][0], []
    for number in range(frames):
        x, y = looks(random, size, 2 * VIEWERS).astype(int)
        if number % 2:
            guess = on_grid(random.random((7, 7), np.float32))
        else:
            guess, x, y = blurred(x[::2], y[::2], size, (SIGMA, SIGMA)), x[1::2], y[1::2]
        cases.append((guess, x, y, cells_of(x, y, size)))

    def ours(guess, x, y, cells):
        truth = blurred(x, y, size, (SIGMA, SIGMA))
        return compare(Map.scaled(guess), Map.scaled(truth), Points.at(cells))

    def theirs(guess, x, y, cells):
        truth = plain.gaze_map(x, y, size, SIGMA)
        return plain.metrics(plain.scaled(guess), plain.scaled(truth), *np.divmod(cells, SIDE))

    seconds = np.zeros(2)
    found = [], []
    for start in range(0, frames, 20):  # In turns, so that a busy machine slows both.
        for side, method in enumerate((ours, theirs)):
            began = time.perf_counter()
            found[side].extend(method(*case) for case in cases[start : start + 20])
            seconds[side] += time.perf_counter() - began
    print(f"The metrics differ by at most {np.abs(np.subtract(*found)).max():.0e}.", file=sys.stderr)
    ours_ms, theirs_ms = 1000 * seconds / frames
    markdown.row("The four metrics of one frame, from its fixations", f"{ours_ms:.2f} ms", "")
    markdown.row("The same by scikit-learn and SciPy", f"{theirs_ms:.0f} ms ({theirs_ms / ours_ms:.0f}x)", "")


def make_experiment(folder: Path, videos: int) -> None:
    """Write drawn videos, an EyeLink report of both eyes, and random maps."""
    random, rows, sparse, dense = np.random.default_rng(0), [], {}, {}
    (folder / "videos").mkdir()
    for number in range(videos):
        size, seconds, rate, seen = KINDS[number % 2]
        name, frames = f"{number}.mp4", seconds * rate
        if number < len(KINDS):
            write_walk(folder / "videos" / name, seconds=seconds, size=size, rate=rate)
        else:
            shutil.copy(folder / f"videos/{number % 2}.mp4", folder / "videos" / name)
        sparse[name], dense[name] = random.random((seen, 7, 7)), random.random((frames, 7, 7))
        starts = np.arange(0, frames, rate // 3).tolist()
        points = looks(random, size, VIEWERS * len(starts)).T + np.subtract(SCREEN, size) / 2
        for place, point in enumerate(points):
            viewer, start = place // len(starts), starts[place % len(starts)]
            for eye in ("LEFT", "RIGHT"):
                x, y = (point + random.normal(0, 4, 2)).round(1).tolist()
                rows.append(
                    {"RECORDING_SESSION_LABEL": viewer, "TRIAL_INDEX": number, "EYE_USED": eye}
                    | {"CURRENT_FIX_X": x, "CURRENT_FIX_Y": y, "video_clip": name}
                    | {"VIDEO_FRAME_INDEX_START": start, "VIDEO_FRAME_INDEX_END": start + rate // 3 - 1}
                )
    (folder / "fixations.csv").write_bytes(to_csv(rows))
    np.savez(folder / "sparse.npz", **sparse)
    np.savez(folder / "dense.npz", **dense)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100, help="for the metrics; 0 skips them")
    parser.add_argument("--videos", type=int, default=280, help="for the command; by default as in the paper")
    parser.add_argument("--runs", nargs="*", choices=RUNS, default=list(RUNS)[:1], help="of the command")
    arguments = parser.parse_args()
    markdown.header("", "Time", "Peak memory")
    if arguments.frames:
        with threadpool_limits(1):
            compare_metrics(arguments.frames)
    with tempfile.TemporaryDirectory() as temporary:
        make_experiment(Path(temporary), arguments.videos)
        command = ["env", "-C", temporary, sys.executable, "-m", "clipgist", "gaze", "fixations.csv"]
        command += ["--videos", "videos", "--out", "out", "--screen", "{}x{}".format(*SCREEN)]
        for name in arguments.runs:
            usage = measure([*command, *RUNS[name]])
            title = f"`clipgist gaze` on {arguments.videos} videos, with {name}"
            markdown.row(title, f"{usage.seconds:.0f} s", f"{usage.total_mb:,.0f} MB")


if __name__ == "__main__":
    main()
