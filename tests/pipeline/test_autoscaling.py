"""Ray's own autoscaler on its fake node provider, with GPUs that exist only as numbers."""

import json
import os
from itertools import groupby

import pytest

from tests.stores import vectors
from tools.processes import Cluster, clipgist, family, kill, start, wait_for

STEPS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
HEAD = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"

# A worker refuses a GPU that PyTorch cannot use. These workers skip that one check, and encode on the CPU.
ACCEPT_FAKE_GPUS = """
import sys

if any(argument.endswith("default_worker.py") for argument in sys.orig_argv):
    from clipgist.pipeline import failures

    failures.gpu_problem = lambda: None
"""
ENCODERS_A_GPU = 4


def autoscaling_cluster(tmp_path, head_cpus, worker):
    """A head, and up to two workers with the given resources."""
    config = {
        "cluster_name": "test",
        **{f"{step}_commands": [] for step in STEPS},
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "max_workers": 2,
        "idle_timeout_minutes": 0.1,
        "provider": {
            # Named by its class, since Ray's wheel lacks the defaults file of the type fake_multinode.
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": HEAD,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": head_cpus}, "node_config": {}, "max_workers": 0},
            "worker": {
                "resources": worker | {"object_store_memory": 200_000_000},
                "node_config": {},
                "min_workers": 0,
                "max_workers": 2,
            },
        },
    }
    env = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    if worker.get("GPU"):
        (tmp_path / "site").mkdir()
        (tmp_path / "site/sitecustomize.py").write_text(ACCEPT_FAKE_GPUS)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.getenv("PYTHONPATH")]))
    cluster = Cluster(f"--num-cpus={head_cpus}", f"--autoscaling-config={tmp_path / 'cluster.json'}", env=env)
    config["provider"]["gcs_address"] = cluster.address
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    return cluster


@pytest.mark.long
def test_a_cluster_that_can_add_only_cpus_runs_on_them(tmp_path, walk):
    with autoscaling_cluster(tmp_path, 0, {"CPU": 1}) as cluster:
        arguments = ["extract", walk, "--out", tmp_path / "s", "--address", cluster.address]
        status, _, messages = clipgist(*arguments, env=cluster.env)
    assert (status, len(vectors(tmp_path / "s"))) == (0, 5), messages


@pytest.mark.long
def test_a_job_gets_gpu_workers_grows_its_pool_and_releases_them(tmp_path, walk):
    with autoscaling_cluster(tmp_path, 2, {"CPU": 0, "GPU": 1}) as cluster:

        def gpu_nodes():
            return len(cluster.processes("raylet/raylet")) - 1

        assert gpu_nodes() == 0
        arguments = [
            "--windows",
            "1,3,5",
            "--clip-seconds",
            1,
            "--stride-seconds",
            0.1,
            "--address",
            cluster.address,
        ]
        sizes = []
        with start("extract", walk, "--out", tmp_path / "s", *arguments, env=cluster.env) as driver:

            def watch():
                sizes.append((gpu_nodes(), len(cluster.processes("ray::MapWorker"))))
                assert sizes[-1][0] >= 0, "the head died"
                return driver.poll() is not None

            try:
                wait_for(watch, 400, every=0.5)
            finally:
                kill(family(driver))
            assert driver.returncode == 0, driver.stderr.read()
        print("GPU nodes and encoders:", [size for size, _ in groupby(sizes)])
        assert {(0, 0), (1, 1)} <= set(sizes)
        # More encoders than one GPU takes, so the second node had work.
        assert any(nodes == 2 and encoders > ENCODERS_A_GPU for nodes, encoders in sizes)
        assert len(vectors(tmp_path / "s")) == 3 * 306
        wait_for(lambda: gpu_nodes() == 0, every=1)
