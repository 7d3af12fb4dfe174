"""A running service on loopback, for tests and benchmarks."""

import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2 as httpx
import psutil

from tools.processes import family, free_port, kill, title, wait_for


@dataclass
class Service:
    url: str
    process: psutil.Popen
    log: Path
    temporary: Path
    client: httpx.Client
    readiness: list[int]
    """The statuses of /readyz while it started."""

    def post(self, video: Path, route: str = "/v1/score", **options: object) -> httpx.Response:
        with open(video, "rb") as file:
            return self.client.post(route, files={"file": (video.name, file)}, **options)

    @property
    def jobs(self) -> Path:
        """Where it keeps jobs by default."""
        return self.temporary.parent / "clipgist/jobs"

    def start_job(self, video: Path, **options: object) -> str:
        """Posts a job, and gives its route."""
        response = self.post(video, "/v1/jobs", **options)
        assert response.status_code == 202, response.text
        return f"/v1/jobs/{response.json()['id']}"

    def job_when(self, route: str, *statuses: str, seconds: float = 120) -> dict:
        """Waits for one of these statuses, or by default for the job's end."""
        job = {}

        def has_come() -> bool:
            if (response := self.client.get(route)).status_code != 503:
                job.update(response.raise_for_status().json())
            return job.get("status") in (statuses or ("done", "failed", "cancelled"))

        wait_for(has_come, seconds)
        return job

    @contextmanager
    def sending(self, body: bytes, length: int | None = None) -> Iterator[socket.socket]:
        """A connection that has posted `body` to /v1/score, as all or as the start of `length` bytes."""
        head = f"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n"
        # Serve's proxy would obey this, and let the work go on after the connection has closed.
        head += "X-Request-Disconnect-Disabled: ?1\r\n\r\n"
        with socket.create_connection(("127.0.0.1", self.client.base_url.port), 30) as connection:
            connection.sendall(head.encode() + body)
            yield connection

    def cores_at_work(self, seconds: float = 1) -> float:
        """How many cores its encoder and its decoding processes keep busy, over the next few seconds."""
        workers = self.processes("video.process") + self.processes(":Encoder")

        def used() -> dict[int, float]:
            times = {}
            for process in workers:
                with suppress(psutil.Error):
                    times[process.pid] = sum(process.cpu_times()[:2])
            return times

        before = used()
        time.sleep(seconds)
        return sum(total - before.get(pid, 0) for pid, total in used().items()) / seconds

    def processes(self, name: str) -> list[psutil.Process]:
        return [process for process in family(self.process) if name in title(process)]

    def held_uploads(self) -> list[int]:
        """The sizes of its temporary files, named or not."""
        sizes = {}
        for process in family(self.process):
            with suppress(OSError):
                for link in Path(f"/proc/{process.pid}/fd").iterdir():
                    with suppress(OSError):
                        if (target := os.readlink(link)).startswith(f"{self.temporary}/"):
                            sizes[target] = link.stat().st_size
        named = {str(path): path.stat().st_size for path in self.temporary.rglob("*") if path.is_file()}
        return list((sizes | named).values())


@contextmanager
def launch(
    command: Sequence[object], port: int, *, env: dict | None = None, cwd: Path | None = None
) -> Iterator[Service]:
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        (temporary := Path(folder, "uploads")).mkdir()
        env = (
            os.environ
            | {"TMPDIR": str(temporary), "RAY_TMPDIR": folder, "XDG_DATA_HOME": folder}
            | (env or {})
        )
        with open(log := Path(folder, "log"), "w") as file:
            process = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, env=env, cwd=cwd)
        url, limits = f"http://127.0.0.1:{port}", httpx.Limits(max_connections=None)
        try:
            with httpx.Client(base_url=url, timeout=300, trust_env=False, limits=limits) as client:
                service = Service(url, process, log, temporary, client, [])

                def is_ready() -> bool:
                    assert process.poll() is None, "the service has ended"
                    with suppress(httpx.TransportError):
                        service.readiness.append(client.get("/readyz", timeout=1).status_code)
                    return service.readiness[-1:] == [200]

                try:
                    wait_for(is_ready, 600)
                except AssertionError as error:
                    error.add_note(f"/readyz last gave {service.readiness[-1:]}. The log:\n{log.read_text()}")
                    raise
                yield service
        finally:
            started = family(process)
            with suppress(psutil.Error):
                process.send_signal(signal.SIGTERM)
                process.wait(20)
            kill(started)


def serve(*arguments: object, env: dict | None = None):
    port = free_port()
    return launch([sys.executable, "-m", "clipgist", "serve", "--port", port, *arguments], port, env=env)
