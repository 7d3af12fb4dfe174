"""What the connected cluster has, and what its autoscaler can add."""

import time
from typing import Any

import ray
from ray.core.generated import autoscaler_pb2

from clipgist.errors import UsageError
from clipgist.pipeline.resources import Capacity

_ANSWER_SECONDS = 30


def capacity() -> Capacity:
    """If the cluster has no CPU yet, this waits for the autoscaler's first worker."""
    elastic = any(node.instance_id for node in _status().cluster_resource_state.node_states)
    if not ray.cluster_resources().get("CPU"):
        if not (elastic and _can_add("CPU")):
            raise UsageError("the Ray cluster has no CPU for tasks, and cannot add one; start a worker node")
        ray.get(_request("CPU"))
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [node["CPU"] for node in nodes if node.get("CPU")] or [1]
    gpus = sum(node.get("GPU", 0) for node in nodes) or int(elastic and _can_add("GPU"))
    return Capacity(sum(cpus), gpus, min(cpus), elastic)


def _status() -> Any:
    """The autoscaler's view, for which Ray has no public call."""
    reply = autoscaler_pb2.GetClusterStatusReply()
    reply.ParseFromString(ray._private.worker.global_worker.gcs_client.get_cluster_status(timeout_s=30))
    return reply


def _request(kind: str) -> Any:
    return ray.remote(lambda: None).options(num_cpus=int(kind == "CPU"), num_gpus=int(kind == "GPU")).remote()


def _can_add(kind: str) -> bool:
    """The autoscaler does not publish its node types, so ask for one and see whether it refuses."""
    task, asked_at = _request(kind), None
    deadline = time.monotonic() + _ANSWER_SECONDS
    try:
        while time.monotonic() < deadline:
            if ray.wait([task], timeout=0.2)[0]:
                return bool(ray.cluster_resources().get(kind))
            status = _status()
            cluster, autoscaler = status.cluster_resource_state, status.autoscaling_state
            if asked_at is None:
                if any(
                    kind in demand.request.resources_bundle for demand in cluster.pending_resource_requests
                ):
                    asked_at = cluster.cluster_resource_state_version
            elif autoscaler.last_seen_cluster_resource_state_version > asked_at:
                return not any(
                    kind in request.resources_bundle for request in autoscaler.infeasible_resource_requests
                )
        return False
    finally:
        ray.cancel(task)
