"""Wraps everything that clipgist uses of Ray and that Ray does not promise to keep.

No other module may use a private name of Ray's. tests/pipeline/test_ray_compat.py enforces that, and lists
each name used here, so that an upgrade of Ray which changes one fails by name. Ray Serve is imported only
inside the functions that need it, because `extract` imports this module too.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._private import ray_constants, ray_logging, worker
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

HEAD_RESOURCE = "node:__internal_head__"
"""The resource that only a cluster's head node has."""

LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, this variable keeps every Ray process on the loopback address on Linux too."""

PROXY_MIDDLEWARE_VARIABLE = "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"
"""The environment variable that names a function which returns middleware for Serve's HTTP proxy."""

INLINE_BYTES_VARIABLE = "RAY_max_direct_call_object_size"
"""The environment variable that says from what size Ray sends a value through its object store."""

SESSION_LOGS_GLOB = "session_2*/logs"
"""Matches the log folders below Ray's temporary folder, and not the link `session_latest`."""

_STATUS_TIMEOUT_SECONDS = 30


def loopback_driver() -> AbstractContextManager[None]:
    """Keep this process's Ray on loopback, and its workers off `uv run`, until the block ends.

    Ray read both settings from the environment when it was imported, so it is too late to set them there.
    """
    return _override(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)


def start_local_ray(temp_dir: str, *, log_to_driver: bool, **init_options: Any) -> None:
    """Start a one-node Ray in `temp_dir`, without the daemons that it does not need.

    The API server asks the clouds' metadata addresses where it is and posts a usage report, even with the
    dashboard and statistics off, and Ray has no switch for that. The monitors only cost start-up time.
    """
    skipped = {"start_api_server": _do_nothing, "start_monitor": _do_nothing}
    if not log_to_driver:
        skipped["start_log_monitor"] = _do_nothing
    with _override(Node, **skipped):
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=log_to_driver,
            _temp_dir=temp_dir,
            **init_options,
        )


def disconnect_without_waiting() -> None:
    """Call `ray.shutdown()`, but leave the daemons of a local Ray for the caller to kill."""
    with _override(Node, kill_all_processes=_do_nothing):
        ray.shutdown()


def forget_auth_token() -> None:
    """Make Ray read RAY_AUTH_TOKEN again. It otherwise keeps the first token that it sees."""
    AuthenticationTokenLoader.instance().reset_cache()


def count_nvidia_gpus() -> int:
    """Return how many NVIDIA GPUs Ray would find on this machine."""
    return int(NvidiaGPUAcceleratorManager.get_current_node_num_accelerators())


def logs_folder() -> Path:
    """Return the log folder of the connected Ray."""
    return Path(worker.global_worker.node.get_logs_dir_path())


def always_print_worker_lines(pattern: str) -> None:
    """Keep Ray from folding workers' stderr lines that match `pattern` and differ only in their numbers."""
    ray_logging.stderr_deduplicator.allow_re = re.compile(pattern)


def iter_blocks(dataset: Any) -> Iterator[Any]:
    """Run a Ray Data dataset and yield each block as soon as it is made, without batching or prefetching."""
    for bundle in dataset.iter_internal_ref_bundles():
        yield from ray.get(list(bundle.block_refs))


class AutoscalerStatus:
    """Holds a snapshot of what the connected cluster has asked its autoscaler for, and of the answer.

    Attributes:
        has_instance_ids: Whether any node was started by a node provider or by KubeRay.
        pending: The names of the resources that waiting tasks and actors ask for.
        infeasible: The names of the resources in the requests that the autoscaler has refused.
        version: A counter that rises with each snapshot of the cluster's state.
        version_seen_by_autoscaler: The last version that the autoscaler has answered.
    """

    def __init__(self) -> None:
        from ray.core.generated import autoscaler_pb2

        reply = autoscaler_pb2.GetClusterStatusReply()
        gcs_client = worker.global_worker.gcs_client
        reply.ParseFromString(gcs_client.get_cluster_status(timeout_s=_STATUS_TIMEOUT_SECONDS))
        cluster = reply.cluster_resource_state
        autoscaler = reply.autoscaling_state
        self.has_instance_ids = any(node.instance_id for node in cluster.node_states)
        self.pending: set[str] = {
            name for demand in cluster.pending_resource_requests for name in demand.request.resources_bundle
        }
        self.infeasible: set[str] = {
            name for request in autoscaler.infeasible_resource_requests for name in request.resources_bundle
        }
        self.version: int = cluster.cluster_resource_state_version
        self.version_seen_by_autoscaler: int = autoscaler.last_seen_cluster_resource_state_version


def monitor_only_reports() -> bool:
    """Return whether this cluster's monitor runs on this node without an autoscaling config."""
    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    commands = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
    monitor = re.compile(rf"autoscaler/\w+/monitor\.py .*--gcs-address=\S+:{port}\b")
    return any(monitor.search(command) and "--autoscaling-config" not in command for command in commands)


def serve_http_host() -> str:
    """Return the host on which Serve's proxy listens. A Serve config passes it on in no public way."""
    from ray.serve.context import _get_global_client

    host: str = _get_global_client().http_config.host
    return host


def bind_replica_to_loopback() -> None:
    """Make the Serve replica in this process open its gRPC port on loopback instead of every interface."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, "127.0.0.1:0")


@contextmanager
def _override(owner: object, **attributes: object) -> Iterator[None]:
    """Replace attributes until the block ends. Raise AttributeError if Ray no longer has one of them."""
    with ExitStack() as stack:
        for name, value in attributes.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def _do_nothing(*_: object, **__: object) -> None:
    pass
