"""Connects to Ray: joins a cluster, or starts a private Ray that stays on loopback and leaves no trace."""

import logging
import math
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from clipgist import storage
from clipgist.encoders.gpu import gpu_problem
from clipgist.errors import ClipgistError, UsageError
from clipgist.inputs.sources import ListedFile
from clipgist.messages import strerror
from clipgist.pipeline import ray_compat
from clipgist.pipeline.address import named_cluster
from clipgist.pipeline.failures import KEEP_LOGS
from clipgist.video.process import KEEP_FREED_MEMORY

_MAX_CHECKED_FILES = 32
_CONNECT_SECONDS = 20
_PRIVATE_RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    **ray_compat.LOOPBACK_ENVIRONMENT,
}

log = logging.getLogger(__name__)


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Connect to Ray for the length of the block.

    This uses the Ray that the process is already in, or else the cluster at `address` or RAY_ADDRESS, or else
    a private Ray. The address `local` asks for a private one.
    """
    address = named_cluster(address)
    if ray.is_initialized():
        yield
    elif address and address != "local":
        _join(address)
        try:
            yield
        finally:
            ray.shutdown()
    else:
        with embedded_ray(KEEP_FREED_MEMORY):
            yield


def _join(address: str) -> None:
    if "://" in address:
        raise UsageError(
            f"{address} is not a Ray head's HOST:PORT. To run on a remote cluster, "
            "use `ray job submit --address http://HEAD:8265 -- clipgist extract ARGS`"
        )
    try:
        host, _, port = address.rpartition(":")
        if host:  # If nothing listens there, Ray itself would retry for many minutes without a message.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise ClipgistError(f"cannot join the Ray cluster at {address}: {error}") from error


@contextmanager
def embedded_ray(
    environment: Mapping[str, str], *, logs: bool = False, object_store_bytes: int | None = None
) -> Iterator[None]:
    """Run a private, one-node Ray for the length of the block.

    It listens on and contacts loopback only, and writes nothing into the user's home. Its processes and its
    temporary folder are gone afterwards.

    Args:
        environment: Environment variables for all its processes.
        logs: Whether to show what its workers print.
        object_store_bytes: The size of its object store. By default, Ray chooses.
    """
    with ExitStack() as stack:
        # Not TMPDIR, which can be too long for the paths of Ray's sockets.
        folder = tempfile.mkdtemp(prefix="clipgist-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
        stack.callback(_remove_temp_folder, Path(folder))
        stack.callback(ray_compat.forget_auth_token)
        # Given a token, Ray writes none into the home folder.
        session = {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        stack.enter_context(_temporary_environment({**environment, **_PRIVATE_RAY_ENVIRONMENT, **session}))
        ray_compat.forget_auth_token()
        stack.enter_context(ray_compat.loopback_driver())
        if problem := _why_gpu_is_unusable():
            log.warning("This machine's GPU cannot be used, so the work is done on its CPUs: %s.", problem)
        earlier_children = set(psutil.Process().children())
        daemons: list[psutil.Process] = []
        stack.callback(_shut_down, daemons)
        try:
            ray_compat.start_local_ray(
                folder,
                log_to_driver=logs,
                logging_level=logging.ERROR,
                object_store_memory=object_store_bytes,
                num_gpus=0 if problem else None,
            )
        finally:
            daemons += set(psutil.Process().children()) - earlier_children
        yield


@contextmanager
def _temporary_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and afterwards undo every change to the environment, Ray's included."""
    original = dict(os.environ)
    try:
        os.environ.update(variables)
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)


def _why_gpu_is_unusable() -> str | None:
    """Return the reason if this machine has a GPU that Ray would count and PyTorch cannot use."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    return gpu_problem() if ray_compat.count_nvidia_gpus() and not is_hidden else None


def _remove_temp_folder(folder: Path) -> None:
    """Delete a private Ray's folder, except for its logs if a worker has failed."""
    kept_logs = {marker.parent for marker in folder.glob(f"{ray_compat.SESSION_LOGS_GLOB}/{KEEP_LOGS}")}
    if not kept_logs:
        shutil.rmtree(folder, ignore_errors=True)
    for logs in kept_logs:
        for path in {*folder.iterdir(), *logs.parent.iterdir()} - {logs, logs.parent}:
            shutil.rmtree(path, ignore_errors=True)


def _shut_down(daemons: list[psutil.Process]) -> None:
    """Disconnect from a private Ray, and kill its daemons and their workers.

    Ray's shutdown would wait for daemons that have nothing to save, and leave workers running for a while.
    """
    processes = list(daemons)
    for daemon in daemons:
        with suppress(psutil.NoSuchProcess):
            processes += daemon.children(recursive=True)
    try:
        ray_compat.disconnect_without_waiting()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(daemons, timeout=5)


def check_shared(files: Sequence[ListedFile]) -> None:
    """Check that every worker node sees the files that the driver sees, by one file of each folder.

    Raises:
        UsageError: If a node cannot see a file.
        ClipgistError: If a node cannot run clipgist.
    """
    sample = list({os.path.dirname(file.location): file for file in files}.values())
    sample = sample[:: math.ceil(len(sample) / _MAX_CHECKED_FILES)]
    driver_node = ray.get_runtime_context().get_node_id()
    cpu_nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    placements = [
        NodeAffinitySchedulingStrategy(node, soft=True) for node in cpu_nodes if node != driver_node
    ]
    task = ray.remote(_describe_first_missing)
    checks = [
        task.options(num_cpus=0, scheduling_strategy=placement).remote(sample) for placement in placements
    ]
    for check in checks:
        try:
            missing = ray.get(check)
        except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
            problem = str(error).strip().splitlines()[-1]
            raise ClipgistError(
                f"a worker cannot run clipgist; install it on every node. {problem}"
            ) from error
        except ray.exceptions.RayError:
            continue  # That node is gone, and will take no work.
        if missing:
            raise UsageError(
                f"{missing}. Every node must see the videos at the same path: "
                "use a shared mount, or s3:// or gs:// with credentials on each node"
            )


def _describe_first_missing(files: Sequence[ListedFile]) -> str | None:
    for file in files:
        problem = f"the worker node {ray.util.get_node_ip_address()} cannot see {file.location}"
        try:
            entry = storage.stat(file.location)
        except OSError as error:
            return f"{problem}: {strerror(error)}"
        if entry is None or entry.size != file.size:
            return problem
    return None
