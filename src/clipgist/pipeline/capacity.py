"""Finds the CPUs and GPUs that the connected cluster has, and those that its autoscaler can add."""

import time
from dataclasses import replace
from typing import Any

import ray

from clipgist.errors import UsageError
from clipgist.pipeline.ray_compat import HEAD_RESOURCE, AutoscalerStatus, monitor_only_reports
from clipgist.pipeline.resources import Capacity

_AUTOSCALER_TIMEOUT_SECONDS = 30


def capacity(engine_gpus: int = 1) -> Capacity:
    """Return the cluster's capacity. If it has no CPU yet, wait for the autoscaler's first worker.

    Args:
        engine_gpus: How many GPUs one vLLM engine needs on a single node.

    Raises:
        UsageError: If the cluster has no CPU and cannot add one.
    """
    elastic = _is_elastic()
    if not ray.cluster_resources().get("CPU"):
        if not (elastic and _can_add("CPU")):
            raise UsageError("the Ray cluster has no CPU for tasks, and cannot add one; start a worker node")
        ray.get(_submit_empty_task("CPU"))
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [node["CPU"] for node in nodes if node.get("CPU")] or [1]
    gpus = sum(node.get("GPU", 0) for node in nodes)
    if not gpus and elastic and _can_add("GPU"):
        gpus = 1
    node_gpus = max(node.get("GPU", 0) for node in nodes)
    if elastic and engine_gpus > max(node_gpus, 1) and _can_add("GPU", engine_gpus):
        node_gpus = engine_gpus
    return Capacity(sum(cpus), gpus, min(cpus), elastic, node_gpus)


def present_capacity(capacity: Capacity) -> Capacity:
    """Return the capacity of the nodes that an autoscaling cluster has at this moment."""
    resources = ray.cluster_resources()
    return replace(capacity, cpus=resources.get("CPU", 0), gpus=resources.get("GPU", 0), elastic=False)


def _is_elastic() -> bool:
    """Return whether an autoscaler may add nodes.

    Nodes have instance ids under any provider, and under KubeRay even without an autoscaler. The head of such
    a fixed cluster runs Ray's monitor with no autoscaling config, which only reports.
    """
    if not AutoscalerStatus().has_instance_ids:
        return False
    [head] = [node["NodeID"] for node in ray.nodes() if node["Alive"] and HEAD_RESOURCE in node["Resources"]]
    if head == ray.get_runtime_context().get_node_id():
        return not monitor_only_reports()
    on_head = ray.remote(monitor_only_reports).options(num_cpus=0, resources={HEAD_RESOURCE: 0.001})
    return not ray.get(on_head.remote())


def _submit_empty_task(resource: str, count: int = 1) -> Any:
    """Submit a task that only reserves `count` of "CPU" or "GPU", and return its reference."""
    options = {"num_cpus": 0, "num_gpus": 0} | {f"num_{resource.lower()}s": count}
    return ray.remote(lambda: None).options(**options).remote()


def _can_add(resource: str, count: int = 1) -> bool:
    """Return whether the autoscaler can add a node with `count` of "CPU" or "GPU".

    It does not publish its node types, so this asks for such a node and sees whether it refuses.
    """
    task = _submit_empty_task(resource, count)
    requested_in_version = None
    deadline = time.monotonic() + _AUTOSCALER_TIMEOUT_SECONDS
    try:
        while time.monotonic() < deadline:
            finished, _ = ray.wait([task], timeout=0.2)
            if finished:
                return bool(ray.cluster_resources().get(resource))
            status = AutoscalerStatus()
            if requested_in_version is None:
                if resource in status.pending:
                    requested_in_version = status.version
            elif status.version_seen_by_autoscaler > requested_in_version:
                return resource not in status.infeasible
        return False
    finally:
        ray.cancel(task)
