"""The service against plain FastAPI with two workers, and against scoring in process, on 10 s clips."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import footage, markdown
from tools.isolation import isolated
from tools.processes import free_port
from tools.service import Service, launch, serve
from tools.synthetic import made_up_model

CLIENTS = 6
TURNS = 5
PEER_WORKERS = 2
LONE_REQUESTS = 3


def timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def poster(service: Service, clip: Path) -> Callable[[], None]:
    def post() -> None:
        # A new connection each time, so that the peer's two workers share the load.
        assert (
            len(service.post(clip, headers={"Connection": "close"}).raise_for_status().json()["clips"]) == 1
        )

    return post


def under_load(call: Callable[[], object], seconds: float) -> tuple[list[float], float]:
    def client(_: int) -> list[float]:
        times = []
        while time.perf_counter() < began + seconds:
            times.append(timed(call))
        return times

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        return [
            one for times in pool.map(client, range(CLIENTS)) for one in times
        ], time.perf_counter() - began


def compare(ours: Callable, peer: Callable, in_process: Callable, seconds: float) -> dict[str, str]:
    """Return one size's column of the table. The sides take turns, so that a slow minute falls on both."""
    in_process()
    for call in (ours, peer):
        under_load(call, seconds)  # Every worker of both sides must have warmed up.
    turns = [[under_load(call, seconds) for call in (ours, peer)] for _ in range(TURNS)]
    rates = []
    slowest = []
    for side in zip(*turns, strict=True):
        times = [one for turn, _ in side for one in turn]
        rates.append(len(times) / sum(elapsed for _, elapsed in side))
        slowest.append(max(times))
    lone = []
    while len(lone) < LONE_REQUESTS or np.sum(lone) < TURNS * seconds:
        lone.append([timed(call) for call in (ours, peer, in_process)])
    alone = np.median(lone, axis=0)
    return {
        "Six clients: clips a second, clipgist": f"{rates[0]:.2f}",
        "Six clients: clips a second, FastAPI": f"{rates[1]:.2f}",
        "Six clients: clipgist's lead": f"{rates[0] / rates[1]:.2f}x",
        "Six clients: the slowest answer, clipgist": f"{slowest[0]:.1f} s",
        "Six clients: the slowest answer, FastAPI": f"{slowest[1]:.1f} s",
        "One client: the median answer, clipgist": f"{alone[0]:.2f} s",
        "One client: the median answer, FastAPI": f"{alone[1]:.2f} s",
        "`model.score` without a service": f"{alone[2]:.2f} s",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help=footage.SOURCE_HELP)
    parser.add_argument("--seconds", type=float, default=3, help="of load in each turn")
    parser.add_argument("--sizes", nargs="+", choices=footage.SIZES, default=list(footage.SIZES))
    arguments = parser.parse_args()
    with ExitStack() as stack:
        stack.enter_context(isolated())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = made_up_model(folder)
        ours = stack.enter_context(serve("--model", folder / "model"))
        port = free_port()
        uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.plain_server:app"]
        peer = stack.enter_context(launch([*uvicorn, "--workers", PEER_WORKERS, "--port", port], port))
        columns = []
        for size in arguments.sizes:
            clip = footage.looped(footage.excerpt(size, arguments.source), folder / f"{size}.mp4", 10)
            calls = poster(ours, clip), poster(peer, clip), partial(model.score, clip)
            columns.append(compare(*calls, arguments.seconds))
        markdown.header("", *arguments.sizes)
        for name in columns[0]:
            markdown.row(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
