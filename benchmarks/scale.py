"""The parts that the paper's corpus makes, and the driver's rate and memory while it writes them.

Usage: python -m benchmarks.scale

The real ledger and writer get made-up results, in Ray's blocks. The commits follow a clock on which the
results come as fast as 64 cores deliver them at 360p. The grids of `frames` would fill 40 GB, so their rate
is from 2,000 clips, and for the whole corpus their pages are left as holes in the files. Ray's own
scheduling also runs in the driver, and is timed apart.
"""

import io
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import markdown
from clipgist import open_store, storage
from clipgist.encoders.weights import GRID_WEIGHTS
from clipgist.features.base import Feature
from clipgist.features.embed import Embed
from clipgist.features.frames import Frames
from clipgist.features.gist import Gist
from clipgist.pipeline import stages
from clipgist.settings.extract import PAPER_WINDOWS
from clipgist.video.shrink import CROPPED
from tools.isolation import isolated
from tools.made_up_run import MadeUpRun, Results

CORPUS = [826] * 55 + [825] * 6
CLIPS_A_SECOND = 355
TIMED_GRID_CORPUS = [100] * 20
# A row's pages are larger than this, and the other pieces of a part of `frames` are smaller.
PAGES_BYTES = range(20_000, 80_000)


class Case(NamedTuple):
    name: str
    feature: Feature
    clips_a_block: int
    bytes_a_value: int = 1
    """Of the pictures that go to its encoder."""
    windows: str = "full"


class Written(NamedTuple):
    part_bytes: list[int]
    rate: float
    """Clips for each second of the driver's CPU time."""
    peak_mb: float
    rerun_seconds: float


CASES = [
    Case("`gist`", Gist(), 32, 2),
    Case("`gist`, nine windows", Gist(), 3, 2, ",".join(PAPER_WINDOWS)),
    Case("`embed`", Embed(), 12),
    Case("`frames`", Frames(*GRID_WEIGHTS, 15), 2),
]


class Blocks:
    """Carries results in blocks, as Ray does, and counts the CPU time that would be the workers'."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.workers_seconds = 0.0

    def __call__(self, results: Results) -> Results:
        while True:
            began = time.thread_time()
            block = stages.pack(islice(results, self.size))
            self.workers_seconds += time.thread_time() - began
            if not block.num_rows:
                return
            yield from stages.unpack(block)


class HollowFile(io.BufferedWriter):
    """Leaves a hole in place of each row's pages. Sizes, keys and footers stay true."""

    def write(self, data: bytes) -> int:
        if len(data) in PAGES_BYTES and not data.endswith(b"PAR1"):
            self.seek(len(data), os.SEEK_CUR)
            return len(data)
        return super().write(data)


def clips_a_cpu_second(case: Case, corpus: list[int], store: Path) -> float:
    run = MadeUpRun(case.feature, corpus, rate=CLIPS_A_SECOND, windows=case.windows)
    blocks = Blocks(case.clips_a_block)
    began = time.process_time()
    run.write(store, blocks)
    return sum(corpus) / (time.process_time() - began - blocks.workers_seconds)


def write_hollow(case: Case, store: Path) -> None:
    open_draft = storage.open_draft
    with patch.object(storage, "open_draft", lambda staging: HollowFile(open_draft(staging).detach())):
        MadeUpRun(case.feature, CORPUS, rate=CLIPS_A_SECOND).write(store)


def measure(case: Case) -> Written:
    with tempfile.TemporaryDirectory() as folder:
        location = Path(folder, "store")
        if case.feature.stored_grid:
            rate = clips_a_cpu_second(case, TIMED_GRID_CORPUS, Path(folder, "timed"))
            write_hollow(case, location)
        else:
            rate = clips_a_cpu_second(case, CORPUS, location)
        began = time.process_time()
        store = open_store(location)
        stored = store.stored(images=False)
        rerun_seconds = time.process_time() - began
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        if len(stored) != len(CORPUS) or store.table("clips", ["clip_number"]).num_rows != sum(CORPUS):
            raise SystemExit(f"the store of {case.name} does not have each clip once")
        sizes = [entry.size for entry in storage.walk(f"{location}/{case.feature.kind}")]
    return Written(sizes, rate, peak_mb, rerun_seconds)


def main() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        every = list(pool.map(measure, CASES))
    # Importing Ray any sooner would add to the memory of those processes.
    from benchmarks.scheduling import cluster_with_a_gpu, scheduling_seconds

    markdown.header(
        f"{sum(CORPUS):,} clips",
        "Size",
        "Parts",
        "Largest part",
        "Clips a second, writing alone",
        "With Ray's scheduling",
        "Driver's peak memory",
        "A rerun reads the keys in",
    )
    with cluster_with_a_gpu():
        for case, (sizes, rate, peak_mb, rerun_seconds) in zip(CASES, every, strict=True):
            spec = MadeUpRun(case.feature, [], rate=CLIPS_A_SECOND, windows=case.windows).spec
            picture_bytes = 3 * CROPPED**2 * case.bytes_a_value
            scheduling = scheduling_seconds(spec, picture_bytes, sum(sizes) // sum(CORPUS))
            markdown.row(
                case.name,
                f"{sum(sizes) / 1e9:.2f} GB",
                len(sizes),
                f"{max(sizes) / 1e6:,.0f} MB",
                f"{rate:,.0f}",
                f"{1 / (1 / rate + scheduling):,.0f}",
                f"{peak_mb:.0f} MB",
                f"{rerun_seconds:.1f} s",
            )


if __name__ == "__main__":
    with isolated():
        main()
