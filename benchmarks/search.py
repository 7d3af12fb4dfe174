"""The time and memory of a search, on a store of made-up frames with the default encoder's size."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from clipgist import search
from clipgist.features.embed import Embed
from tools.isolation import isolated
from tools.synthetic import write_embed_store
from tools.usage import measure

_RUNS = 3
_EXAMPLE = "v0@0"


def time_searches(store: Path) -> None:
    """Print the median wall and CPU seconds of each kind of query, with the text encoder loaded."""
    Embed().encode_text(["a cat"])
    print("| Query | Seconds | CPU seconds |\n|---|---|---|")
    for name, query in {"Text": {"text": "a dog"}, "`--like`": {"like": _EXAMPLE}}.items():
        runs = []
        for _ in range(_RUNS):
            began = np.array([time.perf_counter(), time.process_time()])
            search(store, **query)
            runs.append([time.perf_counter(), time.process_time()] - began)
        seconds, cpu_seconds = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {seconds:.2f} | {cpu_seconds:.2f} |")


def measure_commands(store: Path) -> None:
    """Print the cost of whole commands, which includes starting Python and loading any encoder."""
    print("\n| Command | Seconds | CPU seconds | Memory |\n|---|---|---|---|")
    for name, arguments in {"Text": ["a dog"], "`--like`": ["--like", _EXAMPLE]}.items():
        used = measure([sys.executable, "-m", "clipgist", "search", store, *arguments], every=0.05)
        print(f"| {name} | {used.seconds:.1f} | {used.cpu_seconds:.1f} | {used.driver_mb:,.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=200)
    parser.add_argument("--frames", type=int, default=500, help="the frames of each video")
    parser.add_argument("--clip-seconds", type=float, default=10)
    parser.add_argument("--stride-seconds", type=float, default=5)
    parser.add_argument("--keep", type=Path, help="a folder in which the store is kept for another run")
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    shape = (arguments.frames, Embed().size)
    videos = ((f"v{number}", random.standard_normal(shape, np.float32)) for number in range(arguments.videos))
    cutting = {"clip_seconds": arguments.clip_seconds, "stride_seconds": arguments.stride_seconds}
    with tempfile.TemporaryDirectory() as temporary:
        if not (store := (arguments.keep or Path(temporary)) / "store").exists():
            write_embed_store(store, Embed(), videos, **cutting)
        frames = arguments.videos * arguments.frames
        print(f"{frames:,} frames, whose vectors take {frames * Embed().size * 4 / 1e6:,.0f} MB\n")
        time_searches(store)
        measure_commands(store)


if __name__ == "__main__":
    with isolated():
        main()
