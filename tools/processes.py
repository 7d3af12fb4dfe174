"""Starting, watching and ending the processes of a test or benchmark. Only these are ever signalled."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import requests

ROOT = Path(__file__).parents[1]


def wait_for(condition, seconds=120, every=0.1):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(every)
    return value


def free_port():
    """Below those that the system hands out, one of which Ray might get before the caller listens on it."""
    while True:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", 20_000 + secrets.randbelow(12_000))) as server,
        ):
            return server.getsockname()[1]


def is_answering(process, url):
    """Whether a server that this process runs is up."""
    assert process.poll() is None, f"{process} has ended"
    with suppress(requests.RequestException):
        return requests.get(url, timeout=5).ok
    return False


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def connections(processes):
    """Asking each process for its own would read the system's whole table each time."""
    ids = {process.pid for process in processes}
    return [connection for connection in psutil.net_connections() if connection.pid in ids]


def assert_loopback(addresses):
    """There are some of these sockets' addresses, and all are on loopback."""
    ips = {address.ip for address in addresses}
    assert ips, "no socket was found"
    assert ips <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}, ips


def listening_addresses(processes):
    return {one.laddr for one in connections(processes) if one.status == psutil.CONN_LISTEN}


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def alive(processes):
    return [process for process in processes if process.is_running() and title(process)]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def leave_real_time():
    """Run as root, SVT-AV1 gives its caller real-time priority, which all that it starts would inherit."""
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def invoke(*arguments):
    """Runs the command in this process."""
    from typer.testing import CliRunner

    from clipgist.cli.app import app

    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, **options):
    command = [sys.executable, "-m", "clipgist", *map(str, arguments)]
    return psutil.Popen(
        command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    )


def clipgist(*arguments, seconds=300, **options):
    """Runs the command, and gives its exit status, output and messages."""
    with start(*arguments, **options) as process:
        try:
            output, messages = process.communicate(timeout=seconds)
        finally:
            kill(family(process))
    return process.returncode, output, messages


class Cluster:
    """A real Ray head on loopback, to which worker nodes can be added."""

    def __init__(self, *head_options, cwd=ROOT, dashboard=False, env=None, through=list):
        """`through` turns the head's command into the one that is run."""
        self.address, self.dashboard = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.env = os.environ | {"RAY_AUTH_TOKEN": secrets.token_hex(32)} | (env or {})
        self.folder = tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True)
        self.nodes, self._started, self._cwd, self._through = [], [], cwd, through
        self._head_options = [
            "--head",
            "--object-store-memory=400000000",
            f"--dashboard-agent-listen-port={free_port()}",
            "--min-worker-port=0",
            "--max-worker-port=0",
            f"--port={self.address.split(':')[1]}",
            f"--temp-dir={self.folder.name}",
            f"--include-dashboard={dashboard}",
            f"--dashboard-port={self.dashboard.split(':')[2]}",
            f"--ray-client-server-port={free_port()}",
            # A dead node is noticed in seconds, not in half a minute.
            "--system-config="
            + json.dumps({"health_check_period_ms": 500, "health_check_failure_threshold": 4}),
            *head_options,
        ]

    def __enter__(self):
        try:
            self._start(self._through(["ray", "start", "--block", *self._head_options]), ready="--block")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill([member for node in self._started for member in family(node)])
        for node in self._started:
            node.wait()
        self.folder.cleanup()

    def add_node(self, wrapper=(), env=None, cpus=1, gpus=None):
        """`env` is this node's whole environment, in place of the head's."""
        command = [*wrapper, sys.executable, "-P", ROOT / "tests/worker_node.py", self.address, cpus]
        command += [] if gpus is None else [gpus]
        self.nodes.append(self._start(command, ready="Node started.", env=env))

    def processes(self, name):
        return [member for node in self._started for member in family(node) if name in title(member)]

    def _start(self, command, ready, env=None):
        log = Path(self.folder.name, f"start-{len(self._started)}.log")
        with log.open("w") as file:
            env = (env or self.env) | {"PYTHONUNBUFFERED": "1"}
            node = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, env=env, cwd=self._cwd)
        self._started.append(node)
        wait_for(lambda: ready in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node
