"""The attention model of the paper's size, trained on a GPU at each precision, and on this machine's CPU.

Usage: python -m benchmarks.gpu_training
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import markdown
from clipgist import load_model
from tools.synthetic import write_grid_store
from tools.usage import measure

VIDEOS, SEGMENTS = 500, 5


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_grid_store(store := Path(folder, "store"), np.linspace(0, 1, VIDEOS), frames=SEGMENTS)
        train = [sys.executable, "-m", "clipgist", "train", store, "--kind=attention", "--preset=paper"]
        markdown.header("Device", "`--precision`", "The whole command", "Held-out Spearman")
        for name, precision in (("GPU", "auto"), ("GPU", "float32"), ("CPU", "auto")):
            os.environ.update({"CUDA_VISIBLE_DEVICES": ""} if name == "CPU" else {})
            usage = measure(
                [*train, "--precision", precision, "--out", out := f"{folder}/{name}-{precision}"]
            )
            spearman = load_model(out).card.held_out["spearman"]
            markdown.row(name, f"`{precision}`", f"{usage.seconds:.0f} s", f"{spearman:.2f}")


if __name__ == "__main__":
    main()
