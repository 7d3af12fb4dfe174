"""A private Ray that stays on loopback, leaves the user's home alone, and is gone afterwards."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader

from clipgist.features.child import KEEP_FREED_MEMORY

# Without this file in its home, Ray's head asks the clouds' metadata addresses where it is running.
_NO_CLOUD_PROBE = "ray_bootstrap_config.yaml"
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray posts one report that statistics are off; this is a closed local port.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Despite its name, this keeps every Ray process on the loopback address on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
}


@contextmanager
def embedded_ray() -> Iterator[None]:
    with ExitStack() as stack:
        # Not TMPDIR, which can be too long for the paths of Ray's sockets.
        parent = os.environ.get("RAY_TMPDIR", "/tmp")
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="clipgist-", dir=parent, ignore_cleanup_errors=True)
        )
        stack.enter_context(_environment(_QUIET | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        stack.enter_context(_private_driver())
        others = set(psutil.Process().children())
        daemons: list[psutil.Process] = []
        stack.callback(_shut_down, daemons)
        try:
            with _environment(KEEP_FREED_MEMORY | {"HOME": _stand_in_home(Path(folder, "home"))}):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=folder,
                )
        finally:
            daemons += set(psutil.Process().children()) - others
        yield


def _stand_in_home(home: Path) -> str:
    """A home for Ray's processes that links to the user's, where workers find weights and credentials."""
    home.mkdir()
    (home / _NO_CLOUD_PROBE).write_text("{}\n")
    with suppress(OSError):
        for entry in Path.home().iterdir():
            if entry.name not in (_NO_CLOUD_PROBE, ".ray"):
                (home / entry.name).symlink_to(entry)
    return str(home)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _private_driver() -> Iterator[None]:
    """Ray read these settings when it was imported, and it keeps the first token that it sees."""
    before = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = before
        AuthenticationTokenLoader.instance().reset_cache()


def _shut_down(daemons: list[psutil.Process]) -> None:
    """Ray's own shutdown leaves workers to notice, some time later, that their node is gone."""
    processes = list(daemons)
    for daemon in daemons:
        with suppress(psutil.NoSuchProcess):
            processes += daemon.children(recursive=True)
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
