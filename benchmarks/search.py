"""The time and memory of a search, on a store of made-up frames with the default encoder's size."""

import argparse
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

from benchmarks import markdown
from clipgist import search
from clipgist.features.embed import Embed
from tools.isolation import isolated
from tools.synthetic import write_embed_store
from tools.usage import measure

_RUNS = 3
_EXAMPLE = "v0@0"


def time_search(store: Path, name: str, arguments: list[str], **query: str) -> None:
    """Print the median time of a search from Python, and the cost of the whole command."""
    seconds = statistics.median(timeit.repeat(lambda: search(store, **query), number=1, repeat=_RUNS))
    used = measure([sys.executable, "-m", "clipgist", "search", store, *arguments], every=0.1)
    markdown.row(name, f"{seconds:.1f} s", f"{used.seconds:.1f} s", f"{used.driver_mb:,.0f} MB")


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
        Embed().encode_text(["a cat"])
        frames = f"{arguments.videos * arguments.frames:,} frames"
        markdown.header(frames, "From Python", "The whole command", "The command's peak memory")
        time_search(store, "By text", ["a dog"], text="a dog")
        time_search(store, "By example", ["--like", _EXAMPLE], like=_EXAMPLE)


if __name__ == "__main__":
    with isolated():
        main()
