"""The rendered entry points, environments and Serve config, on real Ray clusters and a real S3 server.

This plays KubeRay's part: a cluster for each workload and each try, the submitter's shell, and the PUT of the
Serve config. It changes only what one machine forces: addresses, the size of a node, and one proxy for all.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from unittest.mock import patch

import httpx2 as httpx
import psutil
import pytest

from clipgist import load_model, open_store, storage
from clipgist.synthetic.footage import write_walk
from tests.deploy.manifests import cluster_of, render
from tests.programs import needs
from tools.processes import (
    ROOT,
    Cluster,
    assert_loopback,
    family,
    free_port,
    kill,
    listening_addresses,
    wait_for,
)
from tools.s3 import s3_server
from tools.synthetic import info

pytestmark = [pytest.mark.long, needs("kubectl", "weed")]

VIDEOS, CLIPS_EACH = 6, 23
STORE, MODEL = "s3://bucket/store", "s3://bucket/models/replay-1"


class Operator:
    def __init__(self, folder, storage_settings):
        self.manifests = render(AWS_ENDPOINT_URL=storage_settings["AWS_ENDPOINT_URL"])
        self.key, self.folder = secrets.token_hex(16), folder
        self._secrets = {
            "clipgist-ray": {"auth_token": secrets.token_hex(32)},
            "clipgist-api": {"key": self.key},
            "clipgist-credentials": {
                name: value for name, value in storage_settings.items() if "KEY" in name
            },
        }
        # The image's /app.
        for name in ("jobs", "deploy"):
            shutil.copytree(ROOT / name, folder / name)

    def environment(self, container):
        """A pod gets nothing of storage from this process. HOME stays the one that holds Ray to loopback."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        given = self.manifests.environment(container, self._secrets)
        return inherited | given | {"HOME": inherited["HOME"], "AWS_EC2_METADATA_DISABLED": "true"}

    def _environment_of(self, pod):
        return self.environment(self.manifests.pods()[pod]["spec"]["containers"][0])

    @contextmanager
    def cluster(self, kind, name, *options, workers=2):
        head = cluster_of(self.manifests.one(kind, name))["headGroupSpec"]["rayStartParams"]
        # Ray's own health checks, as in a pod. The tests' quick ones can take a busy node for dead.
        options = f"--num-cpus={head['num-cpus']}", "--system-config={}", *options
        cluster = Cluster(*options, cwd=self.folder, dashboard=True)
        cluster.env = self._environment_of(f"{name}-head")
        with cluster:
            for _ in range(workers):
                cluster.add_node(env=self._environment_of(f"{name}-cpu"))
            yield cluster

    def submit(self, cluster, name):
        entry = self.manifests.one("RayJob", name)["spec"]["entrypoint"]
        command = ["bash", "-ec", f"ray job submit --address {cluster.dashboard} -- {entry}"]
        return self.start(command, self._environment_of(f"{name}-submitter"))

    @contextmanager
    def start(self, command, env):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with psutil.Popen(command, env=env, cwd=self.folder, **output) as process:
            try:
                yield process
            finally:
                kill(family(process))


@pytest.fixture
def operator(tmp_path):
    (weed := tmp_path / "weed").mkdir()
    with s3_server(weed) as (_, env), patch.dict(os.environ, env):
        storage._file_system.cache_clear()
        for number in range(VIDEOS):
            write_walk(path := tmp_path / f"v{number}.mp4", seconds=120, seed=number, size=(160, 96), rate=5)
            storage.save(f"s3://bucket/videos/v{number}.mp4", path.read_bytes())
            curve = json.dumps(info(f"v{number}", 120, [0, number / 5, 1, 0.5]))
            storage.save(f"s3://bucket/videos/v{number}.info.json", curve.encode())
        yield Operator(tmp_path / "app", env)
    storage._file_system.cache_clear()


def test_from_videos_in_a_bucket_to_a_scored_post(operator, walk):
    waiting = operator.manifests.pods()["clipgist-head"]["spec"]["initContainers"][-1]
    env = operator.environment(waiting)
    command = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in waiting["command"]]
    with operator.start(command, env) as head_of_the_service:
        assert f"{MODEL}: it has no model.json yet" in head_of_the_service.stdout.readline()
        extract_with_a_retry(operator)
        assert head_of_the_service.poll() is None
        with (
            operator.cluster("RayJob", "clipgist-train", workers=1) as cluster,
            operator.submit(cluster, "clipgist-train") as job,
        ):
            log, _ = job.communicate(timeout=600)
        assert job.returncode == 0, log
        assert head_of_the_service.wait(60) == 0
    assert load_model(MODEL).card.trained_on.videos == VIDEOS
    serve_and_lose_a_node(operator, walk)


def stored():
    return storage.walk(f"{STORE}/gist") and open_store(STORE).gist()["clip_id"].to_pylist()


def extract_with_a_retry(operator):
    """The first try loses its whole cluster. The second loses a worker, as if that were a spot node."""
    with (
        operator.cluster("RayJob", "clipgist-extract") as cluster,
        operator.submit(cluster, "clipgist-extract") as job,
    ):
        wait_for(lambda: stored() or job.poll() is not None, 600)
        assert job.poll() is None, job.stdout.read()
    kept = len(stored())
    assert 0 < kept < VIDEOS * CLIPS_EACH
    with (
        operator.cluster("RayJob", "clipgist-extract") as cluster,
        operator.submit(cluster, "clipgist-extract") as job,
    ):
        wait_for(lambda: cluster.processes("ray::MapWorker") or job.poll() is not None, 600)
        encoders = set(cluster.processes("ray::MapWorker"))
        kill(family(next(node for node in cluster.nodes if encoders & set(family(node)))))
        log, _ = job.communicate(timeout=900)
    assert job.returncode == 0, log
    assert f"of which {VIDEOS * CLIPS_EACH - kept} were worked on" in log
    assert len(stored()) == len(set(stored())) == VIDEOS * CLIPS_EACH


def serve_and_lose_a_node(operator, walk):
    config, port, metrics = operator.manifests.serve_config, free_port(), free_port()
    config |= {"http_options": {"host": "127.0.0.1", "port": port}, "proxy_location": "HeadOnly"}
    expected = pytest.approx(load_model(MODEL).score(walk).score, abs=1e-4)
    with (
        operator.cluster("RayService", "clipgist", f"--metrics-export-port={metrics}") as cluster,
        httpx.Client(trust_env=False, timeout=120) as client,
    ):
        applications = f"{cluster.dashboard}/api/serve/applications/"
        token = {"Authorization": f"Bearer {cluster.env['RAY_AUTH_TOKEN']}"}

        def is_running():
            application = client.get(applications, headers=token).json()["applications"]["clipgist"]
            assert application["status"] != "DEPLOY_FAILED", application
            return application["status"] == "RUNNING"

        def post(key):
            headers = {"Authorization": f"Bearer {key}"}
            return client.post(
                f"http://127.0.0.1:{port}/v1/score", content=walk.read_bytes(), headers=headers
            )

        assert client.put(applications, json=config).status_code == 401
        assert client.put(applications, json=config, headers=token).status_code == 200
        wait_for(is_running, 600)
        # KubeRay moves the traffic at this moment, so there may be no warming up left.
        for answer in [post(operator.key) for _ in range(4)]:
            assert (answer.status_code, answer.json().get("score")) == (200, expected), answer.text
        assert post("wrong").status_code == 401
        for probe in (f"{cluster.dashboard}/api/gcs_healthz", f"http://127.0.0.1:{port}/-/healthz"):
            assert client.get(probe).text == "success"

        for name in ("Api", "Decoder", "Encoder"):
            replicas = set(cluster.processes(f"ServeReplica:clipgist:{name}"))
            assert [len(replicas & set(family(node))) for node in cluster.nodes] == [1, 1]
        assert_loopback(listening_addresses(cluster.processes("")))
        counted = r'ray_serve_num_http_requests_total\{.*route="/v1/score".*status_code="200"'
        wait_for(lambda: re.search(counted, client.get(f"http://127.0.0.1:{metrics}/metrics").text), every=1)

        client.headers["Authorization"] = f"Bearer {operator.key}"
        jobs = f"http://127.0.0.1:{port}/v1/jobs"
        ids = [client.post(jobs, content=walk.read_bytes()).json()["id"] for _ in range(4)]
        kill(family(cluster.nodes[0]))
        wait_for(lambda: post(operator.key).status_code == 200, 300, every=1)
        for job in (f"{jobs}/{job_id}" for job_id in ids):
            assert wait_for(lambda job=job: client.get(job).json().get("result"), 300, 1)["score"] == expected
        assert client.get(f"{job}/reel.mp4?seconds=5").content[4:8] == b"ftyp"
        assert storage.walk("s3://bucket/service-jobs")
        assert [post(operator.key).json().get("score") for _ in range(4)] == [expected] * 4
