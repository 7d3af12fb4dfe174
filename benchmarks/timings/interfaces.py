"""Drives each of clipgist's interfaces as a user would. Each function returns work that is ready to time."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools.processes import ROOT, Cluster
from tools.service import Service

COMMAND = "Command"
PYTHON = "Python"
HTTP = "HTTP"
JOB = "HTTP job"
PAGE = "Web page"
RAY_JOB = "`ray job submit`"
# These have their networks loaded before the clock starts, and so have their floors.
RUNNING = (PYTHON, HTTP, JOB, PAGE)
_TIME_LIMIT_SECONDS = 600

Work = Callable[[], object]


def python(module: str, *arguments: object, env: dict | None = None) -> Work:
    """Run a module in a new interpreter. An argument that is a function is called at each run."""

    def run() -> None:
        words = [sys.executable, "-m", module, *(str(one() if callable(one) else one) for one in arguments)]
        done = subprocess.run(
            words, cwd=ROOT, env=env, capture_output=True, text=True, timeout=_TIME_LIMIT_SECONDS
        )
        assert not done.returncode, done.stdout + done.stderr

    return run


command = partial(python, "clipgist")


def submit(cluster: Cluster, *arguments: object) -> Work:
    words = "job", "submit", "--address", cluster.dashboard, "--", "python"
    return python("ray.scripts.scripts", *words, *arguments, env=cluster.env)


def post(service: Service, video: Path, route: str, **parameters: str) -> Work:
    return lambda: service.post(video, route, params=parameters).raise_for_status()


def job(service: Service, video: Path, file: str, **parameters: float) -> Work:
    """Upload a video as a job, wait for its end, and download one of its files."""

    def run() -> None:
        route = service.start_job(video)
        service.job_when(route, seconds=_TIME_LIMIT_SECONDS)
        service.client.get(f"{route}/{file}", params=parameters).raise_for_status()
        service.client.delete(route).raise_for_status()

    return run


def drop(page, service: Service, video: Path) -> Work:
    """Open the web page, give it a video, and wait until it shows the result."""

    def run() -> None:
        page.goto(service.url)
        page.set_input_files("#file", video)
        page.locator("#result:visible, #error:visible").wait_for(timeout=1000 * _TIME_LIMIT_SECONDS)
        assert not page.locator("#error").is_visible(), page.locator("#error").inner_text()
        page.goto("about:blank")  # The page would go on to ask for the reel, and slow the next row.

    return run
