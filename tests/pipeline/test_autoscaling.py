"""Ray's own autoscaler on its fake node provider, with GPUs that exist only as numbers."""

import json

import pytest

from tests.processes import Cluster, family, kill, start, wait_for
from tests.stores import vectors

HEAD = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"


@pytest.mark.long
def test_a_job_gets_gpu_workers_grows_its_pool_and_releases_them(tmp_path, walk):
    gpu_node = {"CPU": 0, "GPU": 1, "object_store_memory": 200_000_000}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "idle_timeout_minutes": 0.1,
        "provider": {
            "type": "fake_multinode",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": HEAD,
        },
        "head_node_type": "head",
        "available_node_types": {
            "head": {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": gpu_node, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
    }
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    env = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    with Cluster("--num-cpus=2", f"--autoscaling-config={tmp_path / 'cluster.json'}", env=env) as cluster:

        def gpu_nodes():
            return len(cluster.processes("raylet/raylet")) - 1

        assert gpu_nodes() == 0
        arguments = [
            "--windows",
            "1,3",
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
                return driver.poll() is not None

            try:
                wait_for(watch, 400, every=0.5)
            finally:
                kill(family(driver))
            assert driver.returncode == 0, driver.stderr.read()
        assert {(0, 0), (2, 2)} <= set(sizes)
        assert 1 in {actors for _, actors in sizes}
        assert len(vectors(tmp_path / "s")) == 2 * 306
        wait_for(lambda: gpu_nodes() == 0, every=1)
