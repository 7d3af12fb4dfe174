"""What a job with GPUs meets, on a real cluster that looks like KubeRay's without an autoscaler."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ray.data._internal.cluster_autoscaler import shape_requests
from ray.data._internal.cluster_autoscaler.rate_based_cluster_autoscaler import RateBasedClusterAutoscaler

import clipgist as api
from clipgist import UsageError
from clipgist.encoders.gpu import gpu_problem
from clipgist.encoders.keywords.request import Route
from clipgist.errors import AwaitingNodeError
from clipgist.pipeline import cluster as connection
from clipgist.pipeline import failures, ray_compat, rounds
from clipgist.pipeline.resources import Capacity, plan_resources
from clipgist.settings.keywords import BACKEND
from tests.conftest import stand_in_for_vllm
from tools import engine_faults
from tools.check_vllm import labelled_videos
from tools.processes import Cluster, alive, clipgist, family, wait_for
from tools.service import serve

KUBERAY = {
    "RAY_USAGE_STATS_KUBERAY_IN_USE": "1",
    "RAY_CLOUD_INSTANCE_ID": "pod",
    "RAY_NODE_TYPE_NAME": "group",
}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(BACKEND, "vllm")
        yield stand_in_for_vllm(tmp_path_factory.mktemp("vllm"), patch)


@pytest.fixture(scope="module")
def cluster(vllm):
    with Cluster("--num-cpus=0", "--num-gpus=0", dashboard=True, env=KUBERAY) as cluster:
        cluster.add_node(env=cluster.env | {"RAY_CLOUD_INSTANCE_ID": "other"}, gpus=0)
        yield cluster


@pytest.fixture(scope="module")
def job(vllm, cluster):
    videos = labelled_videos([], vllm.folder / "videos")
    arguments = [videos[0].parent, "--out", vllm.folder / "store", "--features=gist,keywords"]
    arguments += ["--clip-seconds=4", "--stride-seconds=4"]
    with vllm.holding() as release:
        log = engine_faults.extract_through_a_kill(
            cluster, [*arguments, "--keywords-model", vllm.model], release
        )
    return vllm.folder / "store", videos, log


@pytest.mark.long
def test_a_job_goes_on_after_its_engine_is_killed(job):
    store, _, log = job
    assert len(engine_faults.check_stored_once(store)) == 2 * 6
    assert Path(log.partition("Its log is ")[2].split()[0]).is_file()


def test_a_fixed_cluster_is_not_elastic_and_a_standstill_is_explained(cluster, walk):
    script = f"""
import ray
from clipgist.errors import InterruptedRoundError
from clipgist.extraction.spec import VideoChunk
from tests.media import spec
from clipgist.pipeline import capacity, cluster, dataset, ray_compat, resources

with cluster.connect({cluster.address!r}):
    assert ray_compat.AutoscalerStatus().has_instance_ids
    print(capacity.capacity().elastic)
    ray.data.DataContext.get_current().execution_no_progress_timeout_s = 1
    plan = resources.plan_resources(resources.Capacity(1, 1, 1, elastic=True))
    tasks = [[VideoChunk("f", {str(walk)!r})]]
    try:
        list(dataset.run_tasks(tasks, spec(), resources=plan, stall_seconds=60, note=print))
    except InterruptedRoundError as error:
        print(repr(error))
"""
    done = subprocess.run([sys.executable, "-c", script], env=cluster.env, capture_output=True, text=True)
    # On a slow machine, Ray has time to print its own warning that no node fits.
    printed = [line for line in done.stdout.splitlines() if line and "(raylet)" not in line]
    assert printed[0] == "False", done.stderr
    assert printed[1].startswith("AwaitingNodeError('the cluster has had no node with a GPU"), done.stdout


@pytest.mark.long
@pytest.mark.skipif(not gpu_problem(), reason="this machine's GPU works")
def test_a_worker_that_cannot_use_its_gpu_says_why(cluster, job, walk, tmp_path):
    cluster.add_node(env=cluster.env | {"RAY_CLOUD_INSTANCE_ID": "third"}, gpus=1)
    status, _, messages = clipgist(
        "extract", walk, "--out", tmp_path, "--address", cluster.address, env=cluster.env
    )
    assert status == 1
    assert "was given a GPU and cannot use it: " in messages
    assert "PyTorch" in messages


@pytest.mark.long
def test_the_service_replaces_its_engine_and_is_not_ready_when_it_cannot(job, vllm, tmp_path):
    store, videos, _ = job
    api.train(store, tmp_path, features="gist,keywords", progress=False)
    with serve("--model", tmp_path) as service:
        expected = service.post(videos[0]).json()
        with vllm.holding() as release:
            assert engine_faults.score_through_a_kill(service, videos[0], release) == expected
        (vllm.folder / "cannot-start").touch()
        [server] = engine_faults.vllm_servers(started := family(service.process))
        server.kill()
        wait_for(lambda: service.client.get("/readyz").status_code == 503, every=0.5)
        assert "No KeywordDeployment is running" in service.post(videos[0]).json()["detail"]
        assert "fallen off the bus" in service.log.read_text()
    wait_for(lambda: not alive(started), 20)


def test_a_wait_for_a_node_outlasts_any_number_of_timeouts(tmp_path, walk, inline, monkeypatch, capsys):
    run, waits = rounds.run_local, [AwaitingNodeError("the cluster has had no node with a GPU")] * 5

    def wait_and_then_run(*arguments, **options):
        if waits:
            raise waits.pop()
        yield from run(*arguments, **options)

    monkeypatch.setattr(rounds, "run_local", wait_and_then_run)
    assert api.extract(walk, tmp_path).new_clips == 5
    assert capsys.readouterr().err.count("Still waiting: the cluster has had no node with a GPU") == 5


@pytest.mark.parametrize(("encoders", "nodes"), [(1, 1), (3, 1), (4, 2)])
def test_ray_asks_for_a_second_gpu_only_when_the_first_is_full(encoders, nodes):
    """By the functions that Ray Data's autoscaler calls."""
    active = [{"GPU": plan_resources(Capacity(8, 1, 8, elastic=True)).encoder_gpus}] * encoders
    thresholds = RateBasedClusterAutoscaler.DEFAULT_CLUSTER_SCALING_UP_UTIL_THRESHOLD
    busy = shape_requests.select_over_utilized_shapes(active, {"node": {"GPU": 1}}, thresholds)
    plan = shape_requests.build_request(
        active_requests_by_op={"encode": active}, bundle_counts={}, over_utilized_shapes=busy
    )
    assert nodes - 1 < sum(bundle["GPU"] for bundle in plan.request) <= nodes


def test_an_engine_that_spreads_over_cards_takes_them_whole():
    route = Route("vllm", vllm_options=("-tp", "2"))
    plan = plan_resources(Capacity(32, 4, 16, node_gpus=2), route)
    assert (plan.keyword_pool.gpus, plan.keyword_pool.most, plan.encoder_gpus, plan.max_encoders) == (
        2,
        2,
        0,
        8,
    )
    for elastic in (False, True):
        with pytest.raises(UsageError, match="over 2 GPUs, and no node has over 1"):
            plan_resources(Capacity(32, 4, 8, elastic, node_gpus=1), route)


def test_an_actor_without_a_gpu_keeps_off_the_engines_cards(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(failures.ray, "get_gpu_ids", list)
    failures.keep_to_given_gpus()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


def test_a_private_ray_works_on_the_cpus_if_the_gpu_cannot_be_used(monkeypatch, caplog):
    seen = {}
    monkeypatch.delitem(os.environ, "CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(
        ray_compat.NvidiaGPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 1
    )
    monkeypatch.setattr(connection, "gpu_problem", lambda: "the driver is too old")
    monkeypatch.setattr(ray_compat.ray, "init", seen.update)
    with connection.embedded_ray({}):
        assert seen["num_gpus"] == 0
    assert "the work is done on its CPUs: the driver is too old" in caplog.text
