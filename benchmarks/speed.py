"""Time gist beside the best peer, decoding alone, and decoding with the encoder, all in one run.

Usage: python -m benchmarks.speed [VIDEO...]

Every method stays loaded throughout, which takes about 3 GB of memory for each core.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from threading import BrokenBarrierError
from unittest.mock import patch

import clipgist
from benchmarks import footage, markdown, peers
from clipgist.synthetic.footage import write_walk
from clipgist.video.process import KEEP_FREED_MEMORY
from tools.isolation import isolated

PEERS = {
    "Daft": peers.daft,
    "decord": peers.decord,
    "torchcodec": peers.torchcodec,
    "the paper's recipe": peers.paper,
}
FLOORS = {"decoding alone": peers.floor, "decoding and the encoder": peers.floor_with_encoder}
NINE_WINDOWS = "1,3,5,7,10,20,50,100,full"
FILES_A_CORE = {"360p": 4, "1080p": 2}
TRIAL_SECONDS = 20
# A short trial has few overlaps, which flatters a peer that decodes them twice by up to this much.
TRIAL_MARGIN = 1.25


def time_command(files: Sequence[Path]) -> float:
    """Time `clipgist extract` as a user runs it, from the start of Python to its exit."""
    with tempfile.TemporaryDirectory() as store:
        began = time.perf_counter()
        subprocess.run(["clipgist", "extract", *files, "--out", store], check=True, capture_output=True)
        return time.perf_counter() - began


def time_call(files: Sequence[Path], windows: str = "full") -> peers.Timing:
    """Time `clipgist.extract` in this process, which keeps its network loaded after the first call."""
    with tempfile.TemporaryDirectory() as store:
        began = time.perf_counter()
        summary = clipgist.extract(files, store, windows=windows, progress=False)
        return peers.Timing(time.perf_counter() - began, summary.clips)


def start_pools(stack: ExitStack, warm_up: Path) -> dict[str, peers.WarmPool]:
    """Start every method that runs here. Only the floors are given clipgist's settings of malloc."""
    with patch.dict(os.environ, KEEP_FREED_MEMORY):
        pools = {name: stack.enter_context(peers.warm_pool(FLOORS[name], warm_up)) for name in FLOORS}
    for name, method in PEERS.items():
        try:
            pools[name] = stack.enter_context(peers.warm_pool(method, warm_up))
        except BrokenBarrierError:
            print(f"{name} does not run here, and is left out.", file=sys.stderr)
    return pools


def contenders(pools: Mapping[str, peers.WarmPool], trial: Path) -> list[str]:
    """Return the peers that may be the fastest, judging by a short video on each core."""
    seconds = {name: pools[name].time([trial] * peers.CORES).seconds for name in PEERS if name in pools}
    return [name for name in seconds if seconds[name] <= TRIAL_MARGIN * min(seconds.values())]


def compare(title: str, files: Sequence[Path], pools: Mapping[str, peers.WarmPool]) -> None:
    """Print a row with start-up and one without it, for the same files."""
    # The others do half before clipgist and half after it, so that a drifting machine favours neither side.
    half = len(files) // (2 * peers.CORES) * peers.CORES
    before = {name: pool.time(files[:half]) for name, pool in pools.items()}
    command_seconds = time_command(files)
    call = time_call(files)
    after = {name: pools[name].time(files[half:]) for name in reversed(list(pools))}
    if {before[name].clips + after[name].clips for name in pools} != {call.clips}:
        raise SystemExit("the methods made different numbers of clips")
    warm = {name: before[name].seconds + after[name].seconds for name in pools}
    whole = {name: warm[name] + pool.start_up for name, pool in pools.items()}
    for start_up, ours, theirs in (("Included", command_seconds, whole), ("Left out", call.seconds, warm)):
        best = min(theirs.keys() - FLOORS.keys(), key=theirs.__getitem__)
        markdown.row(
            f"{title}, {call.clips} clips",
            start_up,
            f"{ours:.1f} s",
            f"{theirs[best]:.1f} s, {best}",
            f"{theirs[best] / ours:.2f}",
            *(f"{theirs[name]:.1f} s ({ours / theirs[name]:.2f})" for name in FLOORS),
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "sources", nargs="*", type=Path, help="videos to make footage of; else a drawn street"
    )
    parser.add_argument("--sizes", nargs="+", choices=list(FILES_A_CORE), default=list(FILES_A_CORE))
    parser.add_argument("--files", type=int, help="for each core; by default 4 of 360p and 2 of 1080p")
    parser.add_argument("--seconds", type=int, default=60, help="the length of each file, at most 60")
    options = parser.parse_args(arguments)
    excerpts = {
        size: [footage.excerpt(size, one) for one in options.sources or [None]] for size in options.sizes
    }
    with tempfile.TemporaryDirectory(dir=footage.CACHE) as name, ExitStack() as stack:
        work = Path(name).resolve()
        warm_up = work / "warm-up.mp4"
        write_walk(warm_up, seconds=10, size=(64, 36))
        time_call(footage.distinct_copies(work / "warm-up", [warm_up] * peers.CORES))
        pools = start_pools(stack, warm_up)
        markdown.header(
            "Footage",
            "Start-up",
            "clipgist",
            "The best peer",
            "clipgist's lead",
            *map(str.capitalize, FLOORS),
        )
        for size, sources in excerpts.items():
            videos = [footage.looped(one, work / one.name, options.seconds) for one in sources]
            count = max((options.files or FILES_A_CORE[size]) * peers.CORES, len(videos))
            count += -count % peers.CORES  # The peers take one video on each core.
            files = footage.distinct_copies(work / size, list(islice(cycle(videos), count)))
            trial = footage.looped(sources[0], work / "trial.mp4", min(TRIAL_SECONDS, options.seconds))
            running = {name: pools[name] for name in [*contenders(pools, trial), *FLOORS]}
            compare(f"{count * options.seconds / 60:.3g} min of {size}", files, running)
        full, nine = (time_call(files[:1], windows).seconds for windows in ("full", NINE_WINDOWS))
    print(
        "\nThe lead is the best peer's time divided by clipgist's. A figure in brackets is clipgist's time "
        "divided by the time beside it.\n"
        f"At {size}, all nine of the paper's windows take {nine / full:.2f} times as long as `full` alone."
    )


if __name__ == "__main__":
    with isolated():
        main()
