"""How long a short video takes behind long ones, and how soon their work stops once their callers leave."""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import footage, markdown
from benchmarks.serve import timed
from tools.isolation import isolated
from tools.service import Service, serve
from tools.synthetic import made_up_model

LONG_REQUESTS = 4
LONG_JOBS = 4
TRIES = 3
# Less of a core than this is Ray's own housekeeping.
IDLE_SHARE = 0.15
GLANCE_SECONDS = 0.25


def answer_times(service: Service, video: Path, model: str) -> list[float]:
    def post() -> None:
        service.post(video, params={"model": model}).raise_for_status()

    return [timed(post) for _ in range(TRIES)]


def behind(service: Service, short: Path, long: Path, models: list[str]) -> tuple[dict[str, float], float]:
    """Return the slowest answer of each model while the first is busy, and the seconds until work stops."""
    with ExitStack() as stack:
        for _ in range(LONG_REQUESTS):
            stack.enter_context(service.sending(long.read_bytes()))
        jobs = [service.start_job(long) for _ in range(LONG_JOBS)]
        time.sleep(3)
        answers = {model: max(answer_times(service, short, model)) for model in models}
        assert not any(service.client.get(job).json()["expires_at"] for job in jobs)
        began = time.perf_counter()
        for job in jobs:
            service.client.delete(job).raise_for_status()
    while True:
        stopped = time.perf_counter()
        if service.cores_at_work(GLANCE_SECONDS) < IDLE_SHARE:
            return answers, stopped - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help=footage.SOURCE_HELP)
    source = parser.parse_args().source
    with isolated(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        made_up_model(folder)
        short = footage.looped(footage.excerpt("1080p", source), folder / "short.mp4", 3)
        loads = {
            "Four hours of tiny frames": footage.four_hour_video(folder),
            "One clip of 30,000 frames": footage.one_clip_video(folder),
            "An hour of 360p": footage.looped(footage.excerpt("360p", source), folder / "hour.mp4", 3600),
        }
        models = ["builtin:highlights", "gist"]
        with serve("--model", models[0], f"gist={folder / 'model'}") as service:
            alone = {model: statistics.median(answer_times(service, short, model)) for model in models}
            markdown.header("Ahead of it", *(f"`{model}`" for model in models), "Their work stops after")
            markdown.row("Nothing", *(f"{alone[model]:.1f} s" for model in models), "")
            for load, video in loads.items():
                answers, stopped = behind(service, short, video, models)
                markdown.row(load, *(f"{answers[model]:.1f} s" for model in models), f"{stopped:.1f} s")
                time.sleep(3)


if __name__ == "__main__":
    main()
