"""The service against plain FastAPI with two workers, and against scoring in process, on 10 s clips."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import footage
from tools.isolation import isolated
from tools.processes import free_port
from tools.service import Service, launch, serve
from tools.synthetic import made_up_model

CLIENTS, TURNS = 6, 3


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


def spread(times: list[float]) -> str:
    return (
        "p50 {:,.0f} ms, p99 {:,.0f} ms".format(*1000 * np.quantile(times, [0.5, 0.99])) + f" of {len(times)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="a video to make the clips from")
    parser.add_argument("--seconds", type=float, default=10, help="of load in each turn")
    parser.add_argument("--lone", type=int, default=20, help="requests, one at a time")
    parser.add_argument("--sizes", nargs="+", default=list(footage.SIZES))
    arguments = parser.parse_args()
    with ExitStack() as stack:
        stack.enter_context(isolated())
        model = made_up_model(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        ours, port = stack.enter_context(serve("--model", folder / "model")), free_port()
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "benchmarks.plain_server:app",
            "--workers",
            2,
            "--port",
            port,
        ]
        peer = stack.enter_context(launch(command, port))
        for size in arguments.sizes:
            clip = footage.excerpt(size, arguments.source, 10)
            calls = {"clipgist": poster(ours, clip), "FastAPI": poster(peer, clip)}
            for call in calls.values():
                under_load(call, 3)
            # They take turns, so that a slow minute of the machine's falls on both.
            turns = [
                {name: under_load(call, arguments.seconds) for name, call in calls.items()}
                for _ in range(TURNS)
            ]
            calls["In process"] = lambda clip=clip: model.score(clip)
            calls["In process"]()
            lone = [{name: timed(call) for name, call in calls.items()} for _ in range(arguments.lone)]
            rates, medians = {}, {}
            for name in calls:
                medians[name] = np.median(times := [one[name] for one in lone])
                print(f"{size} {name}: alone {spread(times)}")
                if name in turns[0]:
                    times = [one for turn in turns for one in turn[name][0]]
                    rates[name] = len(times) / sum(turn[name][1] for turn in turns)
                    print(f"{size} {name}: {CLIENTS} clients {rates[name]:.2f} a second, {spread(times)}")
            print(
                f"{size}: throughput {rates['clipgist'] / rates['FastAPI']:.2f}x, "
                f"a lone request {medians['clipgist'] / medians['FastAPI']:.2f} of the peer's time, "
                f"Serve adds {1000 * (medians['clipgist'] - medians['In process']):.0f} ms"
            )


if __name__ == "__main__":
    main()
