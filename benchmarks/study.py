"""Time the study on made-up features: its tuning against scikit-learn's, and then the commands."""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import markdown
from clipgist import open_store
from clipgist.evaluation import folds
from clipgist.evaluation.corpus import labelled_corpus
from clipgist.models.solver import PENALTIES, RidgeSolver, predict_held_out
from clipgist.settings.extract import PAPER_WINDOWS
from clipgist.store.curves import Curves
from clipgist.store.vectors import Vectors
from tools.isolation import isolated
from tools.plain_ridge import grid_search
from tools.synthetic import made_up_infos, write_store
from tools.usage import measure


def compare_tuning(path: Path, outer_folds: int) -> None:
    """Time the nested tuning of ridge. scikit-learn runs `outer_folds` of the folds, and is scaled to all."""
    store = open_store(path)
    corpus = labelled_corpus(Curves(store))
    x = Vectors(store).matrix("gist:full", corpus["clip_id"])
    y = corpus["heat"]
    split = folds.by_video(corpus.groups, 0)
    began = time.perf_counter()
    ours, _ = predict_held_out(RidgeSolver([x], y, split), len(split), None)
    middle = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        theirs, _ = grid_search(x, y, split.fold, PENALTIES, held_out=range(outer_folds))
    ours_s = middle - began
    theirs_s = (time.perf_counter() - middle) * len(split) / outer_folds
    print(f"The predictions differ by at most {np.nanmax(abs(ours - theirs)):.1e}.", file=sys.stderr)
    markdown.row("Tuning ridge in five held-out folds", f"{ours_s:.1f} s", "")
    markdown.row("The same by `GridSearchCV`", f"{theirs_s:.0f} s ({theirs_s / ours_s:.1f}x)", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--small", action="store_true", help="use 1,500 clips and one window, not the paper's size"
    )
    parser.add_argument("--folds", type=int, default=1, help="outer folds that scikit-learn runs; 0 skips it")
    arguments = parser.parse_args()
    if arguments.small:
        infos = made_up_infos(10, 755)
    else:
        infos = made_up_infos(55, 4135) + made_up_infos(6, 4130, seed=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        windows = ["full"] if arguments.small else PAPER_WINDOWS
        store = write_store(folder / "store", infos, signal=0.02, windows=windows)
        markdown.header(f"{len(open_store(store).clips()):,} clips", "Time", "Peak memory")
        if arguments.folds:
            compare_tuning(store, arguments.folds)
        for command in ("study", "train"):
            usage = measure([sys.executable, "-m", "clipgist", command, store, "--out", folder / command])
            memory = max(usage.total_mb, usage.driver_mb)
            markdown.row(f"`clipgist {command}`", f"{usage.seconds:.0f} s", f"{memory:,.0f} MB")


if __name__ == "__main__":
    with isolated():
        main()
