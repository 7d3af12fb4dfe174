"""Print the time of each feature through each interface, on a small and a large input, beside its floor."""

import argparse
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks import footage, markdown
from benchmarks.timings import floors
from benchmarks.timings.inputs import SIZES, SMALL, Inputs
from benchmarks.timings.interfaces import RUNNING, Work, python
from benchmarks.timings.rows import GROUPS, Row
from benchmarks.timings.servers import Servers
from tools.isolation import isolated

FAILED = "failed"
# Quick work is run again until this long has passed, and its least time counts.
_REPEAT_SECONDS = 1


def least_seconds(work: Work, turns: int) -> float:
    times = []
    while len(times) < turns or sum(times) < _REPEAT_SECONDS:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def floor_seconds(floor: Callable[[str], None], source: Path, running: bool, turns: int) -> float:
    """Time a floor in this process if the interface is already running, and otherwise as a command.

    It is timed anew for each cell, since a shared machine's speed wanders from minute to minute.
    """
    command = python("benchmarks.timings.floors", floor.__name__, source)
    return least_seconds(partial(floors.run, floor, source) if running else command, turns)


def cell(row: Row, size: str) -> str:
    """Time a row on one size of input. A failure is printed to standard error, and costs only this cell."""
    if size not in row.sizes:
        return ""
    running = row.interface in RUNNING
    # The first turn loads the networks.
    turns = 2 if running and size == SMALL else 1
    try:
        source = row.source(size)
        work = row.prepare(source)
        floor = floor_seconds(row.floor, source, running, turns)
        seconds = least_seconds(work, turns)
    except Exception:
        print(f"{row.feature}, {row.interface}, {size}:", traceback.format_exc(), file=sys.stderr)
        return FAILED
    return f"{seconds:.{1 if seconds >= 1 else 2}f} s ({seconds / floor:.2f})"


def print_rows(rows: Iterable[Row], pattern: str) -> int:
    """Time and print the rows that match, and return the number of cells that failed."""
    failures = 0
    for row in rows:
        if re.search(pattern, f"{row.feature}, {row.interface}"):
            cells = [cell(row, size) for size in SIZES]
            failures += cells.count(FAILED)
            markdown.row(row.feature, row.interface, *cells)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.timings", description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help=footage.SOURCE_HELP)
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 'query|train, Python'")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the large inputs")
    options = parser.parse_args()
    footage.CACHE.mkdir(exist_ok=True)
    markdown.header("Feature", "Interface", "Small input", "Large input")
    failures = 0
    with isolated(), tempfile.TemporaryDirectory(dir=footage.CACHE) as folder:
        inputs = Inputs(options.source, Path(folder).resolve(), options.scale)
        for group in GROUPS:
            with Servers(inputs) as servers:
                failures += print_rows(group(inputs, servers), options.only)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
